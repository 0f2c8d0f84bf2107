//! `cudascout install`: working out what is missing, for the user or for a project.

use std::path::PathBuf;

use cudascout_base::{Error, Requirement, Result, Source, System, Version};
use cudascout_catalog::{self as catalog, Entry};
use cudascout_engine::{Lock, Need, Project, Request, Toolkit};
use cudascout_hardware::Hardware;

use crate::fetcher::OnProgress;
use crate::installed::{InstallPlan, Installed};
use crate::locking::Update;
use crate::pin::ProjectEdit;
use crate::project::{LockMode, ProjectInstall, no_project};
use crate::release::default_release;
use crate::toolkit::ALL;
use crate::user::UserInstall;

/// The URL of the licence of NVIDIA's packages.
pub const LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

/// A request to install CUDA without root: the compiler, the runtime, CCCL, NVRTC, and any further
/// components that are named.
pub struct Install<'a> {
    /// The search for the existing toolkit, to which the install adds what is missing. It also
    /// identifies the machine and the project.
    pub request: &'a Request,
    /// The version to install, which may be a prefix such as `13`. If it is given, a complete
    /// toolkit is installed, whatever else the machine has.
    pub version: Option<Version>,
    /// Further components as the user typed them, or `all` for every component of the toolkit
    /// itself.
    pub with: Vec<String>,
    /// The entries to remove from the `need` list in `cudascout.toml`, as `cudascout remove` does.
    pub without: Vec<Need>,
    /// Which locked packages to update to their newest versions.
    pub update: Update,
    /// Whether the project's lock file may be changed.
    pub lock_mode: LockMode,
    /// Detects the GPUs and the driver. That is slow, so it is called only when a release has to be
    /// chosen.
    pub hardware: &'a dyn Fn() -> Result<Hardware>,
    /// The callback that is given a progress message before each slow stage.
    pub on_progress: OnProgress<'a>,
}

/// Whether an install is for the user or for a project.
enum Target<'a> {
    /// The install is outside any project. The path is that of a project which was ignored because
    /// it is pinned to another release.
    User(Option<PathBuf>),
    Project(Box<ProjectInstall<'a>>),
}

impl<'a> Install<'a> {
    /// Returns an install with no version and no further components.
    pub fn new(
        request: &'a Request,
        hardware: &'a dyn Fn() -> Result<Hardware>,
        on_progress: OnProgress<'a>,
    ) -> Self {
        Self {
            request,
            version: None,
            with: Vec::new(),
            without: Vec::new(),
            update: Update::Nothing,
            lock_mode: LockMode::Update,
            hardware,
            on_progress,
        }
    }

    /// Installs whatever is missing. An interrupted install leaves nothing half-installed.
    pub fn run(&self) -> Result<Installed> {
        let system = &self.machine()?;
        match self.target(system)? {
            Target::Project(project) => project.install(),
            Target::User(other_project) => {
                Ok(Installed { other_project, ..self.for_user(system)?.install(self.on_progress)? })
            }
        }
    }

    /// Returns what [`Self::run`] would do. It may query the package indexes, but installs nothing.
    pub fn dry_run(&self) -> Result<InstallPlan> {
        let system = &self.machine()?;
        match self.target(system)? {
            Target::Project(project) => project.dry_run(),
            Target::User(_) => self.for_user(system)?.dry_run(),
        }
    }

    /// Downloads into the store everything that this install would need on a machine with no CUDA,
    /// including a host compiler.
    pub fn download(&self) -> Result<InstallPlan> {
        let system = &self.machine()?;
        match self.target(system)? {
            Target::Project(project) => project.download(),
            Target::User(_) if self.version.is_some() => {
                self.for_user(system)?.download(self.on_progress)
            }
            Target::User(_) => Err(Error::invalid(
                "outside a project, --download-only needs a version, as in 13.0",
            )),
        }
    }

    /// Like [`Self::run`], but fails instead of installing for the user when no project applies.
    pub fn run_for_project(&self) -> Result<Installed> {
        self.require_project(&self.machine()?)?.install()
    }

    /// Brings the project's lock up to date, and installs nothing.
    pub fn lock(&self) -> Result<InstallPlan> {
        self.require_project(&self.machine()?)?.write_only()
    }

    fn require_project<'s>(&'s self, system: &'s System) -> Result<ProjectInstall<'s>> {
        match self.target(system)? {
            Target::Project(project) => Ok(*project),
            Target::User(None) => Err(no_project("a lock file")),
            Target::User(Some(_)) => Err(Error::invalid(
                "--cuda or CUDASCOUT_CUDA asks for another release than the project has",
            )
            .with_help(
                "drop that setting, or change the project's release with `cudascout pin`"
                    .to_owned(),
            )),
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

    /// Decides whom the install is for: the project, unless there is none or another release was
    /// requested.
    fn target<'s>(&'s self, system: &'s System) -> Result<Target<'s>> {
        let Some(folder) = self.request.project_folder()? else {
            return match self.lock_mode {
                LockMode::Update | LockMode::Complete => Ok(Target::User(None)),
                _ => Err(no_project("--locked")),
            };
        };
        let project = Project::read(&folder, system)?;
        let requested =
            self.version.map(Requirement::exactly).unwrap_or(self.request.stated_cuda()?);
        let locked = Lock::read(&project.lock_file())?.filter(|lock| project.allows(lock));
        let pinned = locked.map(|lock| lock.cuda).or(project.cuda.exact_with_patch());
        let matches_project = match self.version {
            Some(version) => pinned.is_some_and(|pinned| pinned.shares_prefix_with(&version)),
            None => {
                !requested.excludes(&project.cuda)
                    && pinned.is_none_or(|pinned| requested.allows(Some(pinned)) != Some(false))
            }
        };
        if matches_project {
            Ok(Target::Project(self.for_project(system, project)?.into()))
        } else if matches!(self.lock_mode, LockMode::Update | LockMode::Complete) {
            Ok(Target::User(Some(folder)))
        } else {
            Err(Error::invalid(format!(
                "--locked cannot install CUDA {requested}: the project is not pinned to it"
            )))
        }
    }

    fn for_user<'s>(&self, system: &'s System) -> Result<UserInstall<'s>> {
        let (needs, wants_all) = self.users_needs()?;
        let (version, selected, needs) = match self.version {
            Some(version) => (version, None, needs),
            None => self.plan_without_version(needs)?,
        };
        Ok(UserInstall { system, version, selected, needs, wants_all })
    }

    /// Parses [`Self::with`]. Returns the needs, and whether `all` was among them.
    fn typed_needs(&self) -> Result<(Vec<Need>, bool)> {
        let typed = self.with.iter().flat_map(|list| list.split_whitespace());
        let (all, names): (Vec<&str>, Vec<_>) =
            typed.partition(|name| name.eq_ignore_ascii_case(ALL));
        Ok((Need::parse_list(&names.join(" "))?, !all.is_empty()))
    }

    /// Returns the components to install outside a project, where a need cannot have version bounds
    /// or be `gcc`, and whether `all` was requested.
    fn users_needs(&self) -> Result<(Vec<Entry>, bool)> {
        let (needs, wants_all) = self.typed_needs()?;
        let part = |need: &Need| {
            let help = format!("create a project with this need: cudascout add '{need}'");
            let refusal =
                || Error::invalid(format!("only a project can ask for `{need}`")).with_help(help);
            need.part.filter(|_| need.versions.is_any()).ok_or_else(refusal)
        };
        Ok((needs.iter().map(part).collect::<Result<_>>()?, wants_all))
    }

    /// Plans an install that names no version. Returns the release to install, the selected toolkit
    /// if the install is to complete it, and all the components that are needed.
    fn plan_without_version(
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

    fn for_project<'s>(
        &'s self,
        system: &'s System,
        project: Project,
    ) -> Result<ProjectInstall<'s>> {
        let (add, wants_all) = self.typed_needs()?;
        if wants_all {
            let help =
                "name each component, or add --no-project to install all outside the project"
                    .to_owned();
            return Err(Error::invalid(
                "a project lists the components that it needs, and cannot have `all`",
            )
            .with_help(help));
        }
        if !self.request.survey()?.options().toolkit.is_empty() {
            let help = "drop that setting, or add --no-project to install what that toolkit lacks"
                .to_owned();
            return Err(Error::invalid(
                "--toolkit and CUDASCOUT_TOOLKIT cannot be used to install a project",
            )
            .with_help(help));
        }
        if let Update::Only(needs) = &self.update {
            // This trial removal fails if the user asks to update a need that the project does not
            // have.
            ProjectEdit { remove: needs.clone(), ..ProjectEdit::default() }
                .applied_to(&project.needs)?;
        }
        let edit = ProjectEdit { add, remove: self.without.clone(), ..ProjectEdit::default() };
        let release = &|project: &Project| self.projects_release(project);
        ProjectInstall::new(
            system,
            project,
            edit,
            self.lock_mode,
            &self.update,
            release,
            self.on_progress,
        )
    }

    /// Chooses the release for a project whose lock file does not decide it.
    fn projects_release(&self, project: &Project) -> Result<Version> {
        if let Some(exact) = project.cuda.exact_with_patch().filter(|exact| exact.minor().is_some())
        {
            return Ok(exact);
        }
        let mut required = self.request.stated_cuda()?;
        required.intersect(&project.cuda);
        let selected =
            self.request.without_needs()?.find().ok().filter(|toolkit| toolkit.locked().is_none());
        // An update must be able to move past a release that cudascout installed itself, so such a
        // toolkit does not count.
        let selected = selected.filter(|toolkit| {
            !self.update.includes_release() || toolkit.anchor().source() != Source::Managed
        });
        default_release(&required, selected.and_then(|toolkit| toolkit.cuda()), &(self.hardware)()?)
    }
}
