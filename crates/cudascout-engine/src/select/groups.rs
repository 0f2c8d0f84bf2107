//! Chooses one installation for each *group*: a set of parts whose versions must match, such as
//! cuBLAS and cuBLASLt.

use std::sync::Arc;

use cudascout_base::{Reason, Trail, Verdict, Version};
use cudascout_catalog::{self as catalog, Entry, Group, Kind, Tie};

use super::Selection;
use crate::site::{File, Installation};

/// The installation that provides a group of files whose versions must match, such as cuBLAS and
/// cuBLASLt, and the reasons why earlier candidates were skipped.
#[derive(Default)]
pub struct Provider {
    pub installation: Option<Installation>,
    pub trail: Trail,
}

impl Selection {
    /// Chooses the installation that provides `group`: the first that has all of its parts in one
    /// release, or else the first with its main part, or else the first with any part.
    pub(super) fn provider(&self, group: Group) -> Arc<Provider> {
        self.providers.get(group, || {
            let lead = group.complete_sets()[0][0];
            if let Some(named) =
                self.named_by_variable(lead).find(|named| named.file(lead).is_some())
            {
                return Arc::new(Provider { installation: Some(named), ..Provider::default() });
            }
            let mut trail = Trail::default();
            let mut partial = Vec::new();
            for candidate in self.anchor_then_lenders(lead) {
                if members(&candidate, group).next().is_none() {
                    continue;
                }
                let mut libraries = catalog::entries()
                    .filter(|entry| entry.kind == Kind::Lib && entry.tie == Tie::Member(group));
                let rejection = libraries
                    .find_map(|entry| self.symbol_mismatch(&candidate, &candidate.file(entry)?));
                // Comparing the versions of the compiler's parts reads package metadata, which is
                // slow. Skip that unless another installation has an nvcc that could be used
                // instead.
                let is_alternative =
                    |other: Installation| other != candidate && other.file(lead).is_some();
                let is_only_compiler = || {
                    group == Group::Compiler && !self.anchor_then_lenders(lead).any(is_alternative)
                };
                let problem = (rejection.clone().or_else(|| missing_parts(&candidate, group)))
                    .or_else(|| {
                        if is_only_compiler() { None } else { mixed_releases(&candidate, group) }
                    });
                let Some(problem) = problem else {
                    return Arc::new(Provider { installation: Some(candidate), trail });
                };
                match rejection {
                    Some(_) => trail.push(candidate.step(Verdict::Skipped, problem)),
                    None => {
                        trail.push(candidate.step(Verdict::Note, problem));
                        partial.push(candidate);
                    }
                }
            }
            let installation =
                partial.into_iter().min_by_key(|partial| partial.file(lead).is_none());
            Arc::new(Provider { installation, trail })
        })
    }

    /// Returns a reason to reject `file` if it would complete a group whose other parts are from a
    /// different release.
    pub(super) fn release_mismatch(
        &self,
        installation: &Installation,
        file: &File,
    ) -> Option<Reason> {
        let Tie::Member(group) = file.entry.tie else { return None };
        let provider = self.provider(group);
        let provider =
            provider.installation.as_ref().filter(|provider| *provider != installation)?;
        let theirs = members(provider, group).next()?;
        let precise =
            |version: Option<Version>| version.filter(|version| version.minor().is_some());
        let (ours, theirs) = (precise(installation.site.release(file))
            .zip(precise(provider.site.release(&theirs))))
        .or_else(|| installation.cuda().zip(provider.cuda()))?;
        (!ours.agrees_with(&theirs)).then(|| Reason::OtherReleaseThanGroup {
            release: ours,
            group: group.name(),
            rest: theirs,
        })
    }
}

/// Returns the installation's files that are members of `group`, starting with the group's main
/// part.
fn members(installation: &Installation, group: Group) -> impl Iterator<Item = File> {
    let lead = group.complete_sets()[0][0];
    let others =
        catalog::entries().filter(move |entry| entry.tie == Tie::Member(group) && *entry != lead);
    [lead].into_iter().chain(others).filter_map(|entry| installation.file(entry))
}

/// Returns the set of parts for `group` that the installation is closest to having in full, and the
/// names of the parts that it lacks.
fn closest_set(installation: &Installation, group: Group) -> (Vec<Entry>, Vec<String>) {
    let with_absent = |set: Vec<Entry>| {
        let absent = set.iter().filter(|entry| installation.file(**entry).is_none());
        let absent: Vec<_> = absent.map(ToString::to_string).collect();
        (set, absent)
    };
    let sets = group.complete_sets().into_iter().map(with_absent);
    sets.min_by_key(|(_, absent)| absent.len()).unwrap_or_default()
}

/// Returns a reason that lists the parts of `group` that the installation lacks, or `None` if it
/// has them all.
pub(super) fn missing_parts(installation: &Installation, group: Group) -> Option<Reason> {
    let (_, absent) = closest_set(installation, group);
    (!absent.is_empty()).then(|| Reason::GroupLacks { group: group.name(), parts: absent })
}

/// Returns a reason that names two parts of `group` whose releases differ in this installation, or
/// `None` if all match.
pub(super) fn mixed_releases(installation: &Installation, group: Group) -> Option<Reason> {
    let (set, _) = closest_set(installation, group);
    // The parts of one component come in one package, so its version is the same for all. Only the
    // versions in their file names can differ.
    let is_one_component = set.iter().all(|entry| entry.component.name == set[0].component.name);
    let version = |file: File| {
        if is_one_component { file.numbers() } else { installation.site.version(&file) }
    };
    let versions =
        || set.iter().filter_map(|entry| Some((entry, version(installation.file(*entry)?)?)));
    let (lead, expected) = versions().next()?;
    let (other_part, version) = versions().find(|(_, version)| !version.agrees_with(&expected))?;
    let parts = Box::new([(lead.to_string(), expected), (other_part.to_string(), version)]);
    Some(Reason::GroupMixes { group: group.name(), parts })
}
