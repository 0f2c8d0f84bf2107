//! Chooses the file for each library, header set and tool: from the selected installation (the
//! anchor), or else borrowed from another of the same CUDA major.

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

    /// Chooses the file for `entry`, and caches the choice. It tries the component's own variable,
    /// then the installation that provides the entry's group, then the anchor, then other
    /// installations.
    pub fn choose(&self, entry: Entry) -> Arc<Choice> {
        self.choices.get(entry.key(), || {
            let mut choice = Choice::default();
            if entry.tie == Tie::Driver {
                choice.trail.append(&self.search.driver().trail);
                let mut drivers = self.search.driver().sites.iter();
                drivers.any(|site| {
                    self.try_installation(&Installation::new(site, None), entry, &mut choice)
                });
                return Arc::new(choice);
            }
            if entry.component.variable.is_some() {
                choice.trail.append(&self.search.components().trail);
            }
            // Choosing an installation for the whole group is wasted work if no installation has
            // this part.
            let exists =
                || self.anchor_then_lenders(entry).any(|any| !any.site.files(entry).is_empty());
            let group_installation = if entry.tie != Tie::Free && exists() {
                self.group_installation(entry, &mut choice)
            } else {
                None
            };
            let mut order = self
                .named_by_variable(entry)
                .chain(group_installation)
                .chain(self.anchor_then_lenders(entry));
            if !order.any(|installation| self.try_installation(&installation, entry, &mut choice)) {
                let lookups = std::mem::take(&mut choice.trail);
                self.search
                    .source_results()
                    .for_each(|results| choice.trail.append(&results.trail));
                choice.trail.append(&lookups);
            }
            Arc::new(choice)
        })
    }

    /// Returns the installations named by the component's own variable, such as `CUDNN_PATH`.
    pub(super) fn named_by_variable(&self, entry: Entry) -> impl Iterator<Item = Installation> {
        let sites = entry.component.variable.map(|_| &self.search.components().sites);
        let ours = sites.into_iter().flatten().filter(move |site| site.serves(entry));
        ours.map(|site| Installation::new(site, self.anchor.major))
    }

    /// Returns the installation to try first for `entry`, because it provides the parts that
    /// `entry` must match.
    fn group_installation(&self, entry: Entry, choice: &mut Choice) -> Option<Installation> {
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

    /// Returns the selected installation, and then the others of the same CUDA major, nearest minor
    /// first. The others are searched for only if the iterator gets past the first item.
    pub(super) fn anchor_then_lenders(&self, entry: Entry) -> impl Iterator<Item = Installation> {
        let lenders = move || {
            let sites = self.search.source_results().flat_map(|results| &results.sites);
            let mut lenders: Vec<_> = sites
                .map(|site| Installation::new(site, self.anchor.major))
                .filter(|lender| *lender != self.anchor)
                .map(|lender| (self.distance(&lender, entry), lender))
                .collect();
            lenders.sort_by_key(|(distance, _)| *distance);
            lenders.into_iter().map(|(_, lender)| lender)
        };
        iter::once(self.anchor.clone()).chain(iter::once_with(lenders).flatten())
    }

    /// Returns a sort key for how far `lender`'s CUDA minor is from the selected installation's. At
    /// equal distance, the newer comes first.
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
            // A toolkit component of unknown minor comes last. An add-on with no toolkit around it
            // was built for the whole major, so it counts as an exact match.
            (Some(_), None) if matches!(versioning, Versioning::Release | Versioning::Own) => {
                (u32::MAX, Reverse(0))
            }
            _ => (0, Reverse(0)),
        }
    }

    /// Stores `installation`'s copy of `entry` in `choice` and returns `true`, or else adds to the
    /// trail why it has no acceptable copy.
    fn try_installation(
        &self,
        installation: &Installation,
        entry: Entry,
        choice: &mut Choice,
    ) -> bool {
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
                    .at(file.result_path())
                    .of_cuda(file.cuda.and(owner.cuda()))
            };
            if let Some((rejection, remedy)) = self.rejection(installation, file) {
                choice.trail.push(step(Verdict::Skipped, rejection));
                choice.remedy.get_or_insert(remedy);
                continue;
            }
            let verdict =
                if self.is_borrowed(installation) { Verdict::Borrowed } else { Verdict::Found };

            choice.trail.push(step(
                verdict,
                Reason::Has { part: entry.to_string(), via: site.via_for_messages() },
            ));
            choice.pick = Some((installation.clone(), file.clone()));
            return true;
        }
        false
    }

    pub fn is_borrowed(&self, installation: &Installation) -> bool {
        *installation != self.anchor && !installation.site.layout.is_driver
    }

    /// Returns a reason to reject a borrowed `libcudart_static.a` whose release matches neither the
    /// shared runtime nor the headers. They must agree, since a program may be linked with either
    /// runtime.
    fn runtime_mismatch(&self, installation: &Installation, file: &File) -> Option<Reason> {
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

    /// Returns why an undamaged file cannot be used in this toolkit, and the option that would
    /// select it, or `None` if it can be used.
    fn rejection(&self, installation: &Installation, file: &File) -> Option<(Reason, Remedy)> {
        if let Some(major) = file.cuda
            && !file.fits(installation.major)
        {
            return Some((Reason::OtherMajor, Remedy::Cuda(major)));
        }
        let rejection = (self.release_mismatch(installation, file))
            .or_else(|| self.runtime_mismatch(installation, file))
            .or_else(|| self.symbol_mismatch(installation, file))?;
        Some((rejection, Remedy::Need(file.entry)))
    }
}
