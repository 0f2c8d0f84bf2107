//! Choosing each part: from the anchor, or borrowed within its major.

use std::cmp::Reverse;
use std::iter;
use std::sync::Arc;

use cudascout_base::{Reason, Step, Verdict};
use cudascout_catalog::{self as catalog, Entry, Group, Kind, Tie, Versioning};

use super::{Choice, Remedy, Selection};
use crate::site::{File, Installation};

impl Selection {
    pub fn has(&self, entry: Entry) -> bool {
        self.choose(entry).pick.is_some()
    }

    pub fn choose(&self, entry: Entry) -> Arc<Choice> {
        self.choices.get(entry.key(), || {
            let mut choice = Choice::default();
            if entry.tie == Tie::Driver {
                choice.trail.append(&self.search.driver().trail);
                let mut drivers = self.search.driver().sites.iter();
                drivers
                    .any(|site| self.try_from(&Installation::new(site, None), entry, &mut choice));
                return Arc::new(choice);
            }
            if entry.component.variable.is_some() {
                choice.trail.append(&self.search.components().trail);
            }
            // Finding a group's provider is wasted on a part that nobody has.
            let exists =
                || self.anchor_then_lenders(entry).any(|any| !any.site.files(entry).is_empty());
            let leader = (entry.tie != Tie::Free && exists())
                .then(|| self.leader(entry, &mut choice))
                .flatten();
            let mut order =
                self.named_for(entry).chain(leader).chain(self.anchor_then_lenders(entry));
            if !order.any(|installation| self.try_from(&installation, entry, &mut choice)) {
                let lookups = std::mem::take(&mut choice.trail);
                self.search.leads().for_each(|leads| choice.trail.append(&leads.trail));
                choice.trail.append(&lookups);
            }
            Arc::new(choice)
        })
    }

    /// The installations that the component's own variable names.
    pub(super) fn named_for(&self, entry: Entry) -> impl Iterator<Item = Installation> {
        let sites = entry.component.variable.map(|_| &self.search.components().sites);
        let ours = sites.into_iter().flatten().filter(move |site| site.serves(entry));
        ours.map(|site| Installation::new(site, self.anchor.major))
    }

    /// The installation that `entry` follows, because it provides the rest of a group.
    fn leader(&self, entry: Entry, choice: &mut Choice) -> Option<Installation> {
        let group = match entry.tie {
            Tie::Member(group) | Tie::Follower(group) => group,
            Tie::CompilerHeaders | Tie::Runtime if self.compiles => Group::Compiler,
            _ => return None,
        };
        let provider = self.provider(group);
        let installation = provider.installation.clone()?;
        let has_nvcc = || installation.file(catalog::entry(Kind::Tool, "nvcc")).is_some();
        let follows = match entry.tie {
            Tie::CompilerHeaders => has_nvcc(),
            Tie::Runtime => has_nvcc() && installation.cuda() > self.anchor.cuda(),
            _ => true,
        };
        follows.then(|| {
            choice.trail.append(&provider.trail);
            installation
        })
    }

    /// The anchor, then the other installations of its major, nearest minor first. Those are
    /// searched for only if the caller goes past the anchor.
    pub(super) fn anchor_then_lenders(&self, entry: Entry) -> impl Iterator<Item = Installation> {
        let lenders = move || {
            let sites = self.search.leads().flat_map(|leads| &leads.sites);
            let mut lenders: Vec<_> = (sites
                .map(|site| Installation::new(site, self.anchor.major)))
            .filter(|lender| *lender != self.anchor)
            .map(|lender| (self.distance(&lender, entry), lender))
            .collect();
            lenders.sort_by_key(|(distance, _)| *distance);
            lenders.into_iter().map(|(_, lender)| lender)
        };
        iter::once(self.anchor.clone()).chain(iter::once_with(lenders).flatten())
    }

    /// How far a lender's minor is from the anchor's. Of two as near, the newer comes first.
    fn distance(&self, lender: &Installation, entry: Entry) -> (u32, Reverse<u32>) {
        let versioning = entry.component.versioning;
        let theirs = lender.file(entry).and_then(|file| {
            let own = || lender.site.release(&file).filter(|_| versioning == Versioning::Release);
            lender.cuda().and_then(|release| release.minor()).or_else(|| own()?.minor())
        });
        match (self.anchor.cuda().and_then(|release| release.minor()), theirs) {
            (Some(ours), Some(theirs)) => {
                (ours.abs_diff(theirs), Reverse(theirs.saturating_sub(ours)))
            }
            // An add-on without a toolkit around it was made for the whole major.
            (Some(_), None) if matches!(versioning, Versioning::Release | Versioning::Own) => {
                (u32::MAX, Reverse(0))
            }
            _ => (0, Reverse(0)),
        }
    }

    /// Takes `entry` from `installation`, or says in the trail why not.
    fn try_from(&self, installation: &Installation, entry: Entry, choice: &mut Choice) -> bool {
        let site = &installation.site;
        let copies = site.files(entry);
        if copies.is_empty() {
            choice.trail.push(
                Step::new(Verdict::Empty, site.source, Reason::Lacks { part: entry.to_string() })
                    .at(site.root()),
            );
        }
        for file in copies.iter() {
            if let Some(step) = site.defect_step(file) {
                choice.trail.push(step);
                continue;
            }
            let owner = Installation::new(site, file.cuda.or(installation.major));
            let step = |verdict, reason| {
                Step::new(verdict, site.source, reason)
                    .at(file.answer())
                    .of_cuda(file.cuda.and(owner.cuda()))
            };
            if let Some((objection, remedy)) = self.objection(installation, file) {
                choice.trail.push(step(Verdict::Skipped, objection));
                choice.remedy.get_or_insert(remedy);
                continue;
            }
            let verdict =
                if self.is_borrowed(installation) { Verdict::Borrowed } else { Verdict::Found };

            choice
                .trail
                .push(step(verdict, Reason::Has { part: entry.to_string(), via: site.by() }));
            choice.pick = Some((installation.clone(), file.clone()));
            return true;
        }
        false
    }

    pub fn is_borrowed(&self, installation: &Installation) -> bool {
        *installation != self.anchor && !installation.site.layout.is_driver
    }

    /// A borrowed `libcudart_static.a` must be of the same release as the shared runtime or the
    /// headers, since a program may be linked with either runtime.
    fn runtime_objection(&self, installation: &Installation, file: &File) -> Option<Reason> {
        if (file.entry.kind, file.entry.tie) != (Kind::Static, Tie::Runtime)
            || !self.is_borrowed(installation)
        {
            return None;
        }
        let release_of = |kind| self.choose(catalog::entry(kind, "cudart")).pick.as_ref()?.0.cuda();
        let (ours, theirs) = (installation.cuda()?, [Kind::Lib, Kind::Header].map(release_of));
        let other = theirs.into_iter().flatten().next()?;
        let fits = theirs.iter().flatten().any(|theirs| theirs.agrees_with(&ours));
        (!fits).then_some(Reason::OtherReleaseThanRuntime { release: ours, rest: other })
    }

    /// Why a sound file does not belong in this toolkit, and the option that would select it.
    fn objection(&self, installation: &Installation, file: &File) -> Option<(Reason, Remedy)> {
        if let Some(major) = file.cuda.filter(|_| !file.fits(installation.major)) {
            return Some((Reason::OtherMajor, Remedy::Cuda(major)));
        }
        let objection = (self.release_objection(installation, file))
            .or_else(|| self.runtime_objection(installation, file))
            .or_else(|| self.symbol_objection(installation, file))?;
        Some((objection, Remedy::Need(file.entry)))
    }
}
