//! `cudascout install`: working out what is missing, for the user or for a project.

use std::path::PathBuf;

use cudascout_base::{Error, Requirement, Result, Source, System, Version};
use cudascout_catalog::{self as catalog, Entry};
use cudascout_engine::{Lock, Need, Project, Request, Toolkit};
use cudascout_hardware::Hardware;

use crate::fetcher::Announce;
use crate::installed::{Installed, Plan};
use crate::locking::Update;
use crate::pin::Edit;
use crate::project::{LockUse, ProjectWork, no_project};
use crate::release::default_release;
use crate::toolkit::ALL;
use crate::user::UserWork;

/// The licence of what is installed.
pub const LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

/// An installation that needs no root: the compiler, the runtime, CCCL, NVRTC, and what is named.
pub struct Install<'a> {
    /// It selects the toolkit to complete, and names the machine and the project.
    pub request: &'a Request,
    /// How the version must start. With one, the toolkit is whole, whatever else is installed.
    pub version: Option<Version>,
    /// More needs, or `all` of the toolkit's own components, as the user typed them.
    pub with: Vec<String>,
    /// The needs that the project is to lose.
    pub without: Vec<Need>,
    /// The locked packages that are to move to their newest versions.
    pub update: Update,
    /// What may be done with the project's lock.
    pub lock_use: LockUse,
    /// Asks the driver, which is slow, so only when a release has to be chosen.
    pub hardware: &'a dyn Fn() -> Result<Hardware>,
    /// Hears of each slow stage before it starts.
    pub announce: Announce<'a>,
}

/// Whom an install is for.
enum Target<'a> {
    /// It holds the folder of a project that asks for another release, if there is one.
    User(Option<PathBuf>),
    Project(Box<ProjectWork<'a>>),
}

impl<'a> Install<'a> {
    /// One that names no version and no further need.
    pub fn new(
        request: &'a Request,
        hardware: &'a dyn Fn() -> Result<Hardware>,
        announce: Announce<'a>,
    ) -> Self {
        Self {
            request,
            version: None,
            with: Vec::new(),
            without: Vec::new(),
            update: Update::Nothing,
            lock_use: LockUse::Update,
            hardware,
            announce,
        }
    }

    /// Installs what is not there yet. If it is interrupted, nothing of it shows.
    pub fn run(&self) -> Result<Installed> {
        let system = &self.machine()?;
        match self.target(system)? {
            Target::Project(work) => work.install(),
            Target::User(other_project) => Ok(Installed {
                other_project,
                ..self.work_for_user(system)?.install(self.announce)?
            }),
        }
    }

    /// Says what [`Self::run`] would do. It may ask the indexes, and changes nothing.
    pub fn dry_run(&self) -> Result<Plan> {
        let system = &self.machine()?;
        match self.target(system)? {
            Target::Project(work) => work.dry_run(),
            Target::User(_) => self.work_for_user(system)?.dry_run(),
        }
    }

    /// Puts into the store all that the same install needs on a bare machine, a host compiler included.
    pub fn download(&self) -> Result<Plan> {
        let system = &self.machine()?;
        match self.target(system)? {
            Target::Project(work) => work.download(),
            Target::User(_) if self.version.is_some() => {
                self.work_for_user(system)?.download(self.announce)
            }
            Target::User(_) => Err(Error::invalid(
                "outside a project, --download-only needs a version, as in 13.0",
            )),
        }
    }

    /// Like [`Self::run`], but it is an error if the install would not be the project's.
    pub fn run_for_project(&self) -> Result<Installed> {
        self.project_work(&self.machine()?)?.install()
    }

    /// Brings the project's lock up to date, and installs nothing.
    pub fn lock(&self) -> Result<Plan> {
        self.project_work(&self.machine()?)?.write_only()
    }

    fn project_work<'s>(&'s self, system: &'s System) -> Result<ProjectWork<'s>> {
        match self.target(system)? {
            Target::Project(work) => Ok(*work),
            Target::User(None) => Err(no_project("a lock")),
            Target::User(Some(_)) => Err(Error::invalid(
                "--cuda or CUDASCOUT_CUDA asks for another release than the project has",
            )
            .with_help("leave it out, or change the project's with `cudascout pin`".to_owned())),
        }
    }

    fn machine(&self) -> Result<System> {
        let system = self.request.machine()?;
        if system.is_cross() {
            let (target, host) = (system.target(), system.host());
            return Err(Error::invalid(format!(
                "packages for {target} cannot be installed on {host}"
            )));
        }
        Ok(system)
    }

    fn target<'s>(&'s self, system: &'s System) -> Result<Target<'s>> {
        let Some(folder) = self.request.project_folder()? else {
            return match self.lock_use {
                LockUse::Update | LockUse::Complete => Ok(Target::User(None)),
                _ => Err(no_project("--locked")),
            };
        };
        let project = Project::read(&folder, system)?;
        let named = self.version.map(Requirement::exactly).unwrap_or(self.request.stated_cuda()?);
        let locked = Lock::read(&project.lock_file())?.filter(|lock| project.allows(lock));
        let held = locked.map(|lock| lock.cuda).or(project.cuda.exact_in_full());
        let is_projects = match self.version {
            Some(version) => held.is_some_and(|held| held.starts_like(&version)),
            None => {
                !named.excludes(&project.cuda)
                    && held.is_none_or(|held| named.allows(Some(held)) != Some(false))
            }
        };
        match is_projects {
            true => Ok(Target::Project(self.work_for_project(system, project)?.into())),
            false if matches!(self.lock_use, LockUse::Update | LockUse::Complete) => {
                Ok(Target::User(Some(folder)))
            }
            false => Err(Error::invalid(format!(
                "--locked cannot give CUDA {named}, which the project does not have"
            ))),
        }
    }

    fn work_for_user<'s>(&self, system: &'s System) -> Result<UserWork<'s>> {
        let (needs, wants_all) = self.users_needs()?;
        let (version, selected, needs) = match self.version {
            Some(version) => (version, None, needs),
            None => self.what_the_request_lacks(needs)?,
        };
        Ok(UserWork { system, version, selected, needs, wants_all })
    }

    /// The needs that were typed, and whether `all` was among them.
    fn typed_needs(&self) -> Result<(Vec<Need>, bool)> {
        let words = self.with.iter().flat_map(|list| list.split_whitespace());
        let (all, names): (Vec<&str>, Vec<_>) =
            words.partition(|name| name.eq_ignore_ascii_case(ALL));
        Ok((Need::parse_list(&names.join(" "))?, !all.is_empty()))
    }

    fn users_needs(&self) -> Result<(Vec<Entry>, bool)> {
        let (needs, wants_all) = self.typed_needs()?;
        let part = |need: &Need| {
            let help = format!("make one, and add it there: cudascout add '{need}'");
            let refusal =
                || Error::invalid(format!("only a project can ask for `{need}`")).with_help(help);
            need.part.filter(|_| need.versions.is_any()).ok_or_else(refusal)
        };
        Ok((needs.iter().map(part).collect::<Result<_>>()?, wants_all))
    }

    /// With no version named: the release, the selected toolkit if it is the one to complete, and
    /// all that is needed of it.
    fn what_the_request_lacks(
        &self,
        mut needs: Vec<Entry>,
    ) -> Result<(Version, Option<Toolkit>, Vec<Entry>)> {
        let options = self.request.survey()?.options();
        needs.extend(catalog::lookup_needs(&options.need.join(","))?);
        let selected = self.request.without_needs()?.find().ok();
        let version = default_release(
            &options.cuda,
            selected.as_ref().and_then(Toolkit::cuda),
            &(self.hardware)()?,
        )?;
        let is_completed = |toolkit: &Toolkit| {
            toolkit.anchor().source() != Source::Managed
                && toolkit.cuda().is_some_and(|release| release.agrees_with(&version))
        };
        Ok((version, selected.filter(is_completed), needs))
    }

    fn work_for_project<'s>(
        &'s self,
        system: &'s System,
        project: Project,
    ) -> Result<ProjectWork<'s>> {
        let (add, wants_all) = self.typed_needs()?;
        if wants_all {
            let help = "name them, or add --no-project to install all for yourself".to_owned();
            return Err(Error::invalid(
                "a project lists the components that it needs, and cannot have `all`",
            )
            .with_help(help));
        }
        if !self.request.survey()?.options().toolkit.is_empty() {
            let help = "leave it out, or add --no-project to complete that toolkit".to_owned();
            return Err(Error::invalid(
                "--toolkit and CUDASCOUT_TOOLKIT cannot be used to install a project",
            )
            .with_help(help));
        }
        if let Update::Only(needs) = &self.update {
            // It is an error to name a need that the project does not have.
            Edit { remove: needs.clone(), ..Edit::default() }.applied_to(&project.needs)?;
        }
        let edit = Edit { add, remove: self.without.clone(), ..Edit::default() };
        let release = &|project: &Project| self.projects_release(project);
        ProjectWork::new(system, project, edit, self.lock_use, &self.update, release, self.announce)
    }

    fn projects_release(&self, project: &Project) -> Result<Version> {
        if let Some(exact) = project.cuda.exact_in_full().filter(|exact| exact.minor().is_some()) {
            return Ok(exact);
        }
        let mut required = self.request.stated_cuda()?;
        required.intersect(&project.cuda);
        let selected =
            self.request.without_needs()?.find().ok().filter(|toolkit| toolkit.locked().is_none());
        // An update moves on from the releases that cudascout has installed itself.
        let selected = selected
            .filter(|own| !self.update.has_cuda() || own.anchor().source() != Source::Managed);
        default_release(&required, selected.and_then(|toolkit| toolkit.cuda()), &(self.hardware)()?)
    }
}
