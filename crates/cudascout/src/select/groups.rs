//! Parts that must match come from one release.

use std::sync::Arc;

use super::Selection;
use crate::catalog::{self, Group, Tie};
use crate::site::File;
use crate::trail::{Trail, Verdict};
use crate::{Installation, Version};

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
                let present = members(&candidate, group);
                if present.is_empty() {
                    continue;
                }
                let objection =
                    present.iter().find_map(|file| self.symbol_objection(&candidate, file));
                let Some(reason) = objection.clone().or_else(|| shortfall(&candidate, group))
                else {
                    return Arc::new(Provider { installation: Some(candidate), trail });
                };
                trail.push(candidate.step(Verdict::Skipped, reason));
                partial.extend(objection.is_none().then_some(candidate));
            }
            let installation =
                partial.into_iter().min_by_key(|partial| partial.file(lead).is_none());
            let mut trail = Trail::default();
            if let Some((chosen, reason)) =
                installation.as_ref().and_then(|i| Some((i, shortfall(i, group)?)))
            {
                trail.push(
                    chosen.step(Verdict::Note, format!("{reason}, but no other is complete")),
                );
            }
            Arc::new(Provider { installation, trail })
        })
    }

    /// Why `file` cannot fill a gap in a partial group.
    pub(super) fn release_objection(
        &self,
        installation: &Installation,
        file: &File,
    ) -> Option<String> {
        let Tie::Member(group) = file.entry.tie else { return None };
        let provider = self.provider(group);
        let provider =
            provider.installation.as_ref().filter(|provider| *provider != installation)?;
        let theirs = members(provider, group).into_iter().next()?;
        let precise =
            |version: Option<Version>| version.filter(|version| version.minor().is_some());
        let (ours, theirs) = (precise(file.version).zip(precise(theirs.version)))
            .or_else(|| installation.cuda().zip(provider.cuda()))?;
        (!ours.agrees_with(&theirs))
            .then(|| format!("is of release {ours}, and the rest of the {group} group of {theirs}"))
    }
}

fn members(installation: &Installation, group: Group) -> Vec<File> {
    let lead = group.complete_sets()[0][0];
    let others =
        catalog::entries().filter(|entry| entry.tie == Tie::Member(group) && *entry != lead);
    [lead].into_iter().chain(others).filter_map(|entry| installation.file(entry)).collect()
}

/// What keeps the installation's group from being complete.
pub(super) fn shortfall(installation: &Installation, group: Group) -> Option<String> {
    let absent = |set: &Vec<catalog::Entry>| -> Vec<String> {
        let absent = set.iter().filter(|entry| installation.file(**entry).is_none());
        absent.map(ToString::to_string).collect()
    };
    let set = group.complete_sets().into_iter().min_by_key(|set| absent(set).len())?;
    if !absent(&set).is_empty() {
        return Some(format!("its {group} group lacks {}", absent(&set).join(", ")));
    }
    let versions =
        || set.iter().filter_map(|entry| Some((entry, installation.file(*entry)?.version?)));
    let (lead, expected) = versions().next()?;
    let (odd, version) = versions().find(|(_, version)| !version.agrees_with(&expected))?;
    Some(format!("its {group} group mixes {lead} {expected} with {odd} {version}"))
}
