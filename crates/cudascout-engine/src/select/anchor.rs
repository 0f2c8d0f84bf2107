//! Choosing the installation that fixes the CUDA major.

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

pub fn select(search: &Arc<Search>) -> Result<Selection> {
    locked_root(search).transpose()?;
    let mut contest = Contest::new(search);
    let mut winner = contest.run().ok_or_else(|| contest.failure())?;
    if let Some(need) = unmet_python_need(search, &winner) {
        let mut narrower = Contest { python_need: Some(need), ..Contest::new(search) };
        if let Some(fitting) = narrower.toolkits() {
            (contest, winner) = (narrower, fitting);
        }
    }
    let (mut selection, reason) = winner;
    contest.trail.push(selection.anchor.step(Verdict::Selected, reason));
    selection.trail = contest.trail;
    Ok(selection)
}

/// The major that the Python environment needs, if the winner has another and nothing holds the search to it.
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

/// A selection, and why its anchor won.
type Winner = (Selection, Reason);

/// The installations as they are tried in turn, and what became of those that did not win.
struct Contest<'a> {
    search: &'a Arc<Search>,
    trail: Trail,
    /// The releases of all that were tried.
    seen: Vec<Option<Version>>,
    /// Too little is known of their release to say whether they fit.
    uncertain: Vec<Installation>,
    /// The first that met the request, but could not get a compiler.
    without_compiler: Option<Selection>,
    /// The first need that an installation of the right release did not meet, and what to do.
    unmet: Option<(Entry, Option<String>)>,
    /// With this, only installations of its major are admitted.
    python_need: Option<PythonNeed>,
}

impl<'a> Contest<'a> {
    fn new(search: &'a Arc<Search>) -> Self {
        let (mut trail, seen, uncertain): (Trail, _, _) = Default::default();
        if search.is_replay {
            trail.push(Step::new(Verdict::Note, Source::Variable, Reason::Replay));
        }
        let Settings { cuda, lock, project, .. } = &search.settings;
        if let Some(patch) = cuda.patch().filter(|_| lock.is_none()) {
            trail.push(Step::new(
                Verdict::Warning,
                Source::Variable,
                Reason::PatchNotCompared(patch),
            ));
        }
        let python = project.as_ref().and_then(|project| project.python.as_ref());
        if let Some(absent) = python.filter(|_| search.settings.python.is_none()) {
            trail.push(
                Step::new(Verdict::Warning, Source::Wheels, Reason::ProjectPythonAbsent).at(absent),
            );
        }
        Self {
            search,
            trail,
            seen,
            uncertain,
            without_compiler: None,
            unmet: None,
            python_need: None,
        }
    }

    /// A loaded library decides. Otherwise any toolkit anchors before add-ons such as a lone cuDNN.
    fn run(&mut self) -> Option<Winner> {
        self.loaded().or_else(|| self.best_toolkit()).or_else(|| self.best_add_on())
    }

    /// If no toolkit meets the whole request, one that [`Self::admit`] set aside must do. Lacking
    /// nvcc is better than perhaps being the wrong release.
    fn best_toolkit(&mut self) -> Option<Winner> {
        self.toolkits().or_else(|| self.first_without_compiler()).or_else(|| self.first_uncertain())
    }

    /// Add-ons seldom tell their release, so here that counts less against one than lacking nvcc.
    fn best_add_on(&mut self) -> Option<Winner> {
        self.add_ons().or_else(|| self.first_uncertain()).or_else(|| self.first_without_compiler())
    }

    fn loaded(&mut self) -> Option<Winner> {
        let (library, owner) = loaded_owner(self.search)?;
        let selection = self.admit(owner)?;
        Some((selection, Reason::OwnsLoaded { library: files::name_of(library).to_owned() }))
    }

    fn toolkits(&mut self) -> Option<Winner> {
        for leads in self.search.leads() {
            self.trail.append(&leads.trail);
            for site in &leads.sites {
                for step in site.core_files().filter_map(|file| site.defect_step(&file)) {
                    self.trail.push(step);
                }
                for installation in Installation::toolkits_in(site) {
                    if installation.foreign_library().is_some() {
                        let reason = Reason::NoLibrariesFor(self.search.system.target());
                        self.trail.push(installation.step(Verdict::Skipped, reason));
                    } else if let Some(selection) = self.admit(installation) {
                        return Some((selection, Reason::FirstThatFits(site.by())));
                    }
                }
            }
        }
        None
    }

    /// With no toolkit of the right release, whatever else there is may anchor.
    fn add_ons(&mut self) -> Option<Winner> {
        if self.unmet.is_some() {
            return None;
        }
        self.trail.append(&self.search.components().trail);
        let has_toolkits = !self.seen.is_empty();
        let mut others: Vec<_> = (self.search.sites().flat_map(Installation::all_in))
            .filter(|other| {
                !other.site.core_majors().contains(&other.major)
                    || other.foreign_library().is_some()
            })
            .filter(|other| other.major.is_some() || !has_toolkits)
            .collect();
        others.sort_by_key(|other| other.major.is_none());
        let selection = others.into_iter().find_map(|other| self.admit(other))?;
        Some((selection, Reason::FirstAddOn))
    }

    fn first_without_compiler(&mut self) -> Option<Winner> {
        let selection = self.without_compiler.take()?;
        Some((selection, Reason::FirstWithoutCompiler))
    }

    fn first_uncertain(&mut self) -> Option<Winner> {
        let uncertain = std::mem::take(&mut self.uncertain);
        let selection = uncertain.into_iter().find_map(|anchor| self.meeting_needs(anchor))?;
        let reason = Reason::UnknownRelease(self.search.settings.cuda.clone());
        self.trail.push(selection.anchor.step(Verdict::Warning, reason));
        Some((selection, Reason::LastResort))
    }

    /// The selection around `anchor`, if that meets the whole request.
    fn admit(&mut self, anchor: Installation) -> Option<Selection> {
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
        self.seen.push(anchor.cuda());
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
        let selection = self.meeting_needs(anchor)?;
        if settings.prefers_compiler && !selection.has(catalog::entry(Kind::Tool, "nvcc")) {
            self.trail.push(selection.anchor.step(Verdict::Skipped, Reason::NoCompiler));
            self.without_compiler.get_or_insert(selection);
            return None;
        }
        Some(selection)
    }

    fn meeting_needs(&mut self, anchor: Installation) -> Option<Selection> {
        let selection = Selection::new(self.search, anchor);
        let Some(&need) = self.search.settings.needs.iter().find(|need| !selection.has(**need))
        else {
            return Some(selection);
        };
        let choice = selection.choose(need);
        let obstacles = choice.trail.steps().iter().filter(|step| step.verdict() != Verdict::Empty);
        obstacles.for_each(|step| self.trail.push(step.clone()));
        let reason = Reason::UnmetNeed { part: need.to_string() };
        self.trail.push(selection.anchor.step(Verdict::Skipped, reason));
        self.unmet.get_or_insert_with(|| (need, selection.help(need)));
        None
    }

    /// The command that installs what was asked for. It reads a project's keys by itself.
    fn install_command(&self) -> String {
        let Options { cuda, need, .. } = &self.search.settings.stated;
        let release = match cuda.exact_and_whole() {
            Some(release) => format!(" {release}"),
            None if cuda.is_any() => String::new(),
            None => format!(" --cuda '{cuda}'"),
        };
        let needs = self.search.settings.needs.iter().filter(|_| !need.is_empty());
        let names: Vec<_> = needs.filter_map(|need| catalog::install_name(*need)).collect();
        let with = if names.is_empty() { "" } else { " --with " };
        format!("cudascout install{release}{with}{}", names.join(","))
    }

    fn failure(&self) -> Error {
        let settings = &self.search.settings;
        let wanted = match settings.cuda.is_any() {
            true => "CUDA".to_owned(),
            false => format!("CUDA {}", settings.cuda),
        };
        let releases = distinct(self.seen.iter().flatten());
        let releases: Vec<_> = releases.iter().rev().map(ToString::to_string).collect();

        let install = self.install_command();
        let (message, help) = match (&self.unmet, releases.first()) {
            (Some((need, help)), _) => (format!("no {wanted} toolkit has {need}"), help.clone()),
            (None, Some(newest)) => (
                format!("{wanted} is required, but only {} was found", releases.join(", ")),
                Some(format!(
                    "use what is there with `{}`, or add it: {install}",
                    settings.spell(Setting::Cuda, newest)
                )),
            ),
            (None, None) => (
                format!("no {wanted} was found for {}", self.search.system.target()),
                Some(format!(
                    "name its folder with `{}`, or add it: {install}",
                    settings.spell(Setting::Toolkit, "DIR")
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

/// A CUDA library in the process that has a major, the runtime before others, and its owner.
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
        let stranger = || match search.settings.pin {
            // The pin stands, but where it has several majors the loaded one is taken.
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
        Some((library, search.sites().find_map(owner).or_else(stranger)?))
    })
}
