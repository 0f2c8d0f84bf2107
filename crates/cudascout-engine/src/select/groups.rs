//! Parts that must match come from one release.

use std::sync::Arc;

use cudascout_base::{Reason, Trail, Verdict, Version};
use cudascout_catalog::{self as catalog, Entry, Group, Kind, Tie};

use super::Selection;
use crate::site::{File, Installation};

/// The installation that a group comes from, and why those before it were passed over.
#[derive(Default)]
pub struct Provider {
    pub installation: Option<Installation>,
    pub trail: Trail,
}

impl Selection {
    /// The first complete group; else the first with its leading part; else the first with any.
    pub(super) fn provider(&self, group: Group) -> Arc<Provider> {
        self.providers.get(group, || {
            let lead = group.complete_sets()[0][0];
            if let Some(named) = self.named_for(lead).find(|named| named.file(lead).is_some()) {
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
                let objection = libraries
                    .find_map(|entry| self.symbol_objection(&candidate, &candidate.file(entry)?));
                // Comparing the compiler's versions reads package metadata, which is slow, and
                // changes nothing unless another installation could take its place.
                let is_rival =
                    |other: Installation| other != candidate && other.file(lead).is_some();
                let is_moot =
                    || group == Group::Compiler && !self.anchor_then_lenders(lead).any(is_rival);
                let flaw = (objection.clone().or_else(|| gap(&candidate, group)))
                    .or_else(|| (!is_moot()).then(|| mismatch(&candidate, group))?);
                let Some(flaw) = flaw else {
                    return Arc::new(Provider { installation: Some(candidate), trail });
                };
                match objection {
                    Some(_) => trail.push(candidate.step(Verdict::Skipped, flaw)),
                    None => {
                        trail.push(candidate.step(Verdict::Note, flaw));
                        partial.push(candidate);
                    }
                }
            }
            let installation =
                partial.into_iter().min_by_key(|partial| partial.file(lead).is_none());
            Arc::new(Provider { installation, trail })
        })
    }

    /// Why `file` cannot fill a gap in a partial group.
    pub(super) fn release_objection(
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

fn members(installation: &Installation, group: Group) -> impl Iterator<Item = File> {
    let lead = group.complete_sets()[0][0];
    let others =
        catalog::entries().filter(move |entry| entry.tie == Tie::Member(group) && *entry != lead);
    [lead].into_iter().chain(others).filter_map(|entry| installation.file(entry))
}

/// The complete set that the installation comes closest to, and what it lacks of that.
fn closest_set(installation: &Installation, group: Group) -> (Vec<Entry>, Vec<String>) {
    let with_gaps = |set: Vec<Entry>| {
        let absent = set.iter().filter(|entry| installation.file(**entry).is_none());
        let absent: Vec<_> = absent.map(ToString::to_string).collect();
        (set, absent)
    };
    let sets = group.complete_sets().into_iter().map(with_gaps);
    sets.min_by_key(|(_, absent)| absent.len()).unwrap_or_default()
}

/// What the installation's group lacks.
pub(super) fn gap(installation: &Installation, group: Group) -> Option<Reason> {
    let (_, absent) = closest_set(installation, group);
    (!absent.is_empty()).then(|| Reason::GroupLacks { group: group.name(), parts: absent })
}

/// Two parts of the installation's group that are of different releases.
pub(super) fn mismatch(installation: &Installation, group: Group) -> Option<Reason> {
    let (set, _) = closest_set(installation, group);
    // The parts of one component come in one package, so only their names can disagree.
    let is_one_component = set.iter().all(|entry| entry.component.name == set[0].component.name);
    let version = |file: File| match is_one_component {
        true => file.numbers(),
        false => installation.site.version(&file),
    };
    let versions =
        || set.iter().filter_map(|entry| Some((entry, version(installation.file(*entry)?)?)));
    let (lead, expected) = versions().next()?;
    let (odd, version) = versions().find(|(_, version)| !version.agrees_with(&expected))?;
    let parts = Box::new([(lead.to_string(), expected), (odd.to_string(), version)]);
    Some(Reason::GroupMixes { group: group.name(), parts })
}
