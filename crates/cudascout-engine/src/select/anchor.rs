//! Chooses the *anchor*: the installation that fixes the toolkit's CUDA major.

use std::path::Path;
use std::sync::Arc;

use cudascout_base::{
    Error, Reason, Result, Source, Step, Trail, Verdict, Version, Via, distinct, files,
};
use cudascout_catalog::{self as catalog, Entry, Kind, Tie};

use super::Selection;
use crate::settings::{Options, Setting, Settings};
use crate::site::{Installation, Site, major_of_library};
use crate::sources::{PythonNeed, Search, layouts_around_library, locked_root};

/// Selects the toolkit for a search, or returns an error that lists what was tried.
pub fn select(search: &Arc<Search>) -> Result<Selection> {
    locked_root(search).transpose()?;
    let mut anchor_search = AnchorSearch::new(search);
    let mut chosen = anchor_search.run().ok_or_else(|| anchor_search.not_found_error())?;
    if let Some(need) = unmet_python_need(search, &chosen) {
        let mut narrower_search =
            AnchorSearch { python_need: Some(need), ..AnchorSearch::new(search) };
        if let Some(fitting) = narrower_search.toolkits() {
            (anchor_search, chosen) = (narrower_search, fitting);
        }
    }
    let (mut selection, reason) = chosen;
    anchor_search.trail.push(selection.anchor.step(Verdict::Selected, reason));
    selection.trail = anchor_search.trail;
    Ok(selection)
}

/// Returns the CUDA major that the Python environment's packages need, if the winning installation
/// has another major and may be replaced. A lock file, a loaded library and the environment's own
/// wheels are never overruled.
fn unmet_python_need(search: &Search, (selection, reason): &Winner) -> Option<PythonNeed> {
    let is_fixed = search.settings.lock.is_some()
        || selection.anchor.source() == Source::Wheels
        || matches!(reason, Reason::OwnsLoaded { .. });
    if is_fixed {
        return None;
    }
    search
        .python_need()
        .filter(|need| selection.anchor.major.is_some_and(|major| major != need.major))
}

/// The toolkit that a search chose, and why its main installation won.
type Winner = (Selection, Reason);

/// The state of the search for an anchor (the installation that fixes the CUDA major). It tries
/// installations in turn, and keeps the rejected ones for fallbacks and error messages.
struct AnchorSearch<'a> {
    search: &'a Arc<Search>,
    trail: Trail,
    /// The CUDA releases of the installations tried so far.
    seen_releases: Vec<Option<Version>>,
    /// Installations whose release is not known precisely enough to say whether it satisfies the
    /// request.
    uncertain: Vec<Installation>,
    /// The first installation that satisfied the request, except that it has no nvcc and cannot
    /// borrow one.
    without_compiler: Option<Selection>,
    /// The first required component that an installation of the right release lacked, with the help
    /// line for it.
    unmet_need: Option<(Entry, Option<String>)>,
    /// If set, only installations of the CUDA major that this Python package needs are accepted.
    python_need: Option<PythonNeed>,
}

impl<'a> AnchorSearch<'a> {
    fn new(search: &'a Arc<Search>) -> Self {
        let (mut trail, seen_releases, uncertain): (Trail, _, _) = Default::default();
        if search.is_replay {
            trail.push(Step::new(Verdict::Note, Source::Variable, Reason::Replay));
        }
        let Settings { cuda, lock, project, .. } = &search.settings;
        if lock.is_none()
            && let Some(patch) = cuda.patch()
        {
            trail.push(Step::new(
                Verdict::Warning,
                Source::Variable,
                Reason::PatchNotCompared(patch),
            ));
        }
        let python = project.as_ref().and_then(|project| project.python.as_ref());
        if search.settings.python.is_none()
            && let Some(absent) = python
        {
            trail.push(
                Step::new(Verdict::Warning, Source::Wheels, Reason::ProjectPythonAbsent).at(absent),
            );
        }
        Self {
            search,
            trail,
            seen_releases,
            uncertain,
            without_compiler: None,
            unmet_need: None,
            python_need: None,
        }
    }

    /// Chooses the installation of an already loaded CUDA library if there is one. Otherwise any
    /// toolkit is preferred to an installation with only add-ons, such as a lone cuDNN.
    fn run(&mut self) -> Option<Winner> {
        self.loaded().or_else(|| self.best_toolkit()).or_else(|| self.best_add_on())
    }

    /// Returns the first toolkit that satisfies the whole request, or else one that
    /// [`Self::try_anchor`] set aside. A toolkit without nvcc is preferred to one that may be the
    /// wrong release.
    fn best_toolkit(&mut self) -> Option<Winner> {
        self.toolkits().or_else(|| self.first_without_compiler()).or_else(|| self.first_uncertain())
    }

    /// Returns the best installation among those with only add-ons. Add-ons seldom reveal their
    /// CUDA release, so here an unknown release is preferred to a missing nvcc.
    fn best_add_on(&mut self) -> Option<Winner> {
        self.add_ons().or_else(|| self.first_uncertain()).or_else(|| self.first_without_compiler())
    }

    fn loaded(&mut self) -> Option<Winner> {
        let (library, owner) = loaded_owner(self.search)?;
        let selection = self.try_anchor(owner)?;
        Some((selection, Reason::OwnsLoaded { library: files::name_of(library).to_owned() }))
    }

    fn toolkits(&mut self) -> Option<Winner> {
        for results in self.search.source_results() {
            self.trail.append(&results.trail);
            for site in &results.sites {
                for step in site.core_files().filter_map(|file| site.defect_step(&file)) {
                    self.trail.push(step);
                }
                for installation in Installation::toolkits_in(site) {
                    if installation.foreign_library().is_some() {
                        let reason = Reason::NoLibrariesFor(self.search.system.target());
                        self.trail.push(installation.step(Verdict::Skipped, reason));
                    } else if let Some(selection) = self.try_anchor(installation) {
                        return Some((selection, Reason::FirstThatFits(site.via_for_messages())));
                    }
                }
            }
        }
        None
    }

    /// Tries the installations that are not toolkits, such as a lone cuDNN. They are considered
    /// only if no toolkit of the right release exists.
    fn add_ons(&mut self) -> Option<Winner> {
        if self.unmet_need.is_some() {
            return None;
        }
        self.trail.append(&self.search.components().trail);
        let has_toolkits = !self.seen_releases.is_empty();
        let mut others: Vec<_> = (self.search.sites().flat_map(Installation::all_in))
            .filter(|other| {
                !other.site.core_majors().contains(&other.major)
                    || other.foreign_library().is_some()
            })
            .filter(|other| other.major.is_some() || !has_toolkits)
            .collect();
        others.sort_by_key(|other| other.major.is_none());
        let selection = others.into_iter().find_map(|other| self.try_anchor(other))?;
        Some((selection, Reason::FirstAddOn))
    }

    fn first_without_compiler(&mut self) -> Option<Winner> {
        let selection = self.without_compiler.take()?;
        Some((selection, Reason::FirstWithoutCompiler))
    }

    fn first_uncertain(&mut self) -> Option<Winner> {
        let uncertain = std::mem::take(&mut self.uncertain);
        let selection =
            uncertain.into_iter().find_map(|anchor| self.select_if_needs_met(anchor))?;
        let reason = Reason::UnknownRelease(self.search.settings.cuda.clone());
        self.trail.push(selection.anchor.step(Verdict::Warning, reason));
        Some((selection, Reason::LastResort))
    }

    /// Returns a selection based on `anchor` if it satisfies the whole request. Otherwise records
    /// why not, and keeps a near miss as a fallback.
    fn try_anchor(&mut self, anchor: Installation) -> Option<Selection> {
        let settings = &self.search.settings;
        if settings.lock.is_some() && anchor.source() != Source::Managed {
            self.trail.push(anchor.step(Verdict::Skipped, Reason::NotLocked));
            return None;
        }
        if let Some(PythonNeed { package, major }) = self.python_need.clone()
            && anchor.major != Some(major)
        {
            self.trail
                .push(anchor.step(Verdict::Skipped, Reason::NotForPackage { package, major }));
            return None;
        }
        self.seen_releases.push(anchor.cuda());
        match settings.cuda.allows(anchor.cuda()) {
            Some(true) => {}
            Some(false) => {
                let reason = Reason::UnwantedRelease(settings.cuda.clone());
                self.trail.push(anchor.step(Verdict::Skipped, reason));
                return None;
            }
            None => {
                self.uncertain.push(anchor);
                return None;
            }
        }
        let selection = self.select_if_needs_met(anchor)?;
        if settings.prefers_compiler && !selection.has(catalog::entry(Kind::Tool, "nvcc")) {
            self.trail.push(selection.anchor.step(Verdict::Skipped, Reason::NoCompiler));
            self.without_compiler.get_or_insert(selection);
            return None;
        }
        Some(selection)
    }

    /// Returns a selection based on `anchor` if it has, or can borrow, every required component.
    fn select_if_needs_met(&mut self, anchor: Installation) -> Option<Selection> {
        let selection = Selection::new(self.search, anchor);
        let Some(&need) = self.search.settings.needs.iter().find(|need| !selection.has(**need))
        else {
            return Some(selection);
        };
        let choice = selection.choose(need);
        let rejections =
            choice.trail.steps().iter().filter(|step| step.verdict() != Verdict::Empty);
        rejections.for_each(|step| self.trail.push(step.clone()));
        let reason = Reason::UnmetNeed { part: need.to_string() };
        self.trail.push(selection.anchor.step(Verdict::Skipped, reason));
        self.unmet_need.get_or_insert_with(|| (need, selection.help(need)));
        None
    }

    /// Returns the `cudascout install` command that would satisfy the request. The project file's
    /// settings are left out, since the command reads them itself.
    fn install_command(&self) -> String {
        let Options { cuda, need, .. } = &self.search.settings.stated;
        let release = match cuda.exact_if_unrestricted() {
            Some(release) => format!(" {release}"),
            None if cuda.is_any() => String::new(),
            None => format!(" --cuda '{cuda}'"),
        };
        let needs = if need.is_empty() { &[][..] } else { &self.search.settings.needs };
        let names: Vec<_> = needs.iter().filter_map(|need| catalog::install_name(*need)).collect();
        let with = if names.is_empty() { "" } else { " --with " };
        format!("cudascout install{release}{with}{}", names.join(","))
    }

    /// Builds the error for a search in which no installation was accepted.
    fn not_found_error(&self) -> Error {
        let settings = &self.search.settings;
        let wanted = if settings.cuda.is_any() {
            "CUDA".to_owned()
        } else {
            format!("CUDA {}", settings.cuda)
        };
        let releases = distinct(self.seen_releases.iter().flatten());
        let releases: Vec<_> = releases.iter().rev().map(ToString::to_string).collect();

        let install = self.install_command();
        let (message, help) = match (&self.unmet_need, releases.first()) {
            (Some((need, help)), _) => (format!("no {wanted} toolkit has {need}"), help.clone()),
            (None, Some(newest)) => (
                format!("{wanted} is required, but only {} was found", releases.join(", ")),
                Some(format!(
                    "use the installed release with `{}`, or add it: {install}",
                    settings.format_setting(Setting::Cuda, newest)
                )),
            ),
            (None, None) => (
                format!("no {wanted} was found for {}", self.search.system.target()),
                Some(format!(
                    "name a toolkit's folder with `{}`, or install one: {install}",
                    settings.format_setting(Setting::Toolkit, "DIR")
                )),
            ),
        };
        let mut trail = self.trail.clone();
        for site in self.search.sites().filter(|site| site.all_majors().is_empty()) {
            site.defects().for_each(|step| trail.push(step));
            trail.push(Installation::new(site, None).step(Verdict::Empty, Reason::NothingUsable));
        }
        Error::not_found(message).with_trail(trail).with_help(help)
    }
}

/// Finds a loaded CUDA library whose CUDA major is known, preferring the runtime. Returns its path
/// and the installation that it belongs to.
fn loaded_owner(search: &Search) -> Option<(&Path, Installation)> {
    let system = &search.system;
    let identify =
        |path: &Path| catalog::identify_library(files::name_of(path), system.host().os());
    let mut libraries: Vec<_> = (system.loaded().iter())
        .filter_map(|path| Some((path.as_path(), identify(path)?.entry)))
        .filter(|(_, entry)| entry.tie != Tie::Driver)
        .collect();
    libraries.sort_by_key(|(_, entry)| entry.name != "cudart");

    libraries.into_iter().find_map(|(library, entry)| {
        let real = system.real_path(library).ok()?;
        let owner = |site: &Arc<Site>| {
            let copies = site.files(entry);
            let same =
                copies.iter().find(|copy| system.real_path(&copy.path).is_ok_and(|p| p == real));
            Some(Installation::new(site, Some(same?.cuda?)))
        };
        let outside_sources = || match search.settings.pin {
            // `--toolkit` still limits the search, but if its folders have several majors, the one
            // that is already loaded is chosen.
            Some(_) => {
                let major = major_of_library(library, system.host());
                search
                    .sites()
                    .flat_map(Installation::toolkits_in)
                    .find(|pinned| pinned.major == major)
            }
            None => layouts_around_library(system, library).into_iter().find_map(|layout| {
                let via = Via::Path(library.to_owned());
                owner(&Arc::new(Site::new(system, Source::Loaded, via, layout)))
            }),
        };
        Some((library, search.sites().find_map(owner).or_else(outside_sources)?))
    })
}
