//! `cudascout install`: working out what is missing, for the user or for a project.

use cudascout_base::{Error, Requirement, Result, Source, System, Version, storage};
use cudascout_catalog::{self as catalog, Entry, Group, Kind};
use cudascout_engine::prelude::*;
use cudascout_engine::{Lock, Project, Request, Toolkit};
use cudascout_hardware::Hardware;
use cudascout_store::disk;

use crate::installed::Installed;
use crate::layer::Layer;
use crate::release::default_release;
use crate::toolkit::{self, ALL, Managed};
use crate::{gcc, locking, order, pin};

/// The licence of what is installed.
pub const LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

/// An installation that needs no root: the compiler, the runtime, CCCL, NVRTC, and what is named.
pub struct Install<'a> {
    /// It selects the toolkit to complete, and names the machine and the project.
    pub request: &'a Request,
    /// How the version must start. With one, the toolkit is whole, whatever else is installed.
    pub version: Option<Version>,
    /// More components, or `all` of the toolkit's own, as the user typed them.
    pub with: Vec<&'a str>,
    /// The project's lock must be used as it is.
    pub is_locked: bool,
    /// Asks the driver, which is slow, so only when a release has to be chosen.
    pub hardware: &'a dyn Fn() -> Result<Hardware>,
    /// Hears of each download before it starts.
    pub announce: &'a dyn Fn(&str),
}

impl Install<'_> {
    /// Installs what is not there yet. If it is interrupted, nothing of it shows.
    pub fn run(&self) -> Result<Installed> {
        let system = &self.request.machine()?;
        if system.is_cross() {
            let (target, host) = (system.target(), system.host());
            return Err(Error::invalid(format!(
                "packages for {target} cannot be installed on {host}"
            )));
        }
        let Some(folder) = self.request.project_folder()? else {
            return match self.is_locked {
                true => Err(Error::not_found(format!(
                    "--locked needs a project, and no {} was found",
                    Project::FILE
                ))),
                false => self.for_user(system),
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
            true => self.for_project(system, project),
            false if self.is_locked => Err(Error::invalid(format!(
                "--locked cannot give CUDA {named}, which the project does not have"
            ))),
            false => Ok(Installed { other_project: Some(folder), ..self.for_user(system)? }),
        }
    }

    fn for_user(&self, system: &System) -> Result<Installed> {
        let (all, names): (Vec<&str>, Vec<_>) =
            self.with.iter().partition(|name| name.eq_ignore_ascii_case(ALL));
        let needs = catalog::lookup_needs(&names.join(","))?;
        let folder = storage::toolkits(system)?;
        let _lock = disk::take_over(&folder)?;

        let (version, selected, needs) = match self.version {
            Some(version) => (version, None, needs),
            None => self.what_the_request_lacks(needs)?,
        };
        let existing = Managed::find(&folder, version)?;
        let version = existing.as_ref().map_or(version, |toolkit| toolkit.version);
        let mut repaired = Vec::new();
        for layer in existing.iter().flat_map(|toolkit| Layer::all_in(&toolkit.root)) {
            repaired.extend(layer.repair(system, &folder)?);
        }

        let own = existing.as_ref().and_then(|toolkit| toolkit::select(system, &toolkit.root).ok());
        let lacking_of = |parts: &[Entry]| {
            toolkit::lacking(selected.as_ref(), &toolkit::lacking(own.as_ref(), parts))
        };
        let mut lacking = lacking_of(&order::wanted(&needs, version, system.host().os())?);
        if lacking.contains(&catalog::entry(Kind::Tool, "nvcc")) {
            lacking.extend(lacking_of(&order::with_compiler(version)));
        }
        let has_wheels_of =
            |name| existing.as_ref().is_some_and(|toolkit| toolkit.has_wheels_of(name));
        // Headers that a wheel did not have the first time, it will not have the second.
        let is_vain = |part: &Entry| {
            part.kind == Kind::Header
                && part.group() != Some(Group::Compiler)
                && has_wheels_of(part.component.name)
        };
        lacking.retain(|part| !is_vain(part));
        let with_all = !all.is_empty() && !has_wheels_of(ALL);
        let is_new = !lacking.is_empty() || with_all;
        let toolkit = match own.or(selected.clone()).filter(|_| !is_new) {
            Some(toolkit) => toolkit,
            None => {
                (self.announce)(&format!("CUDA {version}"));
                toolkit::select(
                    system,
                    &toolkit::add(system, existing.as_ref(), version, &lacking, with_all)?,
                )?
            }
        };
        let compiler = selected.filter(|selected| selected.tool("nvcc").is_ok());
        let gcc = gcc::ensure(system, compiler.as_ref().unwrap_or(&toolkit), None, self.announce)?;
        Ok(Installed::new(toolkit, is_new, repaired, gcc))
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

    fn for_project(&self, system: &System, mut project: Project) -> Result<Installed> {
        let (before, file) = (project.need.clone(), project.lock_file());
        if self.with.iter().any(|name| name.eq_ignore_ascii_case(ALL)) {
            let help = "name them, or add --no-project to install all for yourself".to_owned();
            return Err(Error::invalid(
                "a project lists the components that it needs, and cannot have `all`",
            )
            .with_help(help));
        }
        project.add_needs(catalog::lookup_needs(&self.with.join(","))?);
        let old = Lock::read(&file)?;
        let fits =
            |lock: &&Lock| project.check(lock).is_ok() && lock.platform(system.host()).is_some();
        let (lock, unresolved) = match old.as_ref().filter(fits) {
            Some(lock) => (lock.clone(), Vec::new()),
            None if self.is_locked => return Err(locking::refusal(&project, old.as_ref(), system)),
            None => {
                let version = match old.as_ref().filter(|lock| project.allows(lock)) {
                    Some(lock) => lock.cuda,
                    None => self.projects_release(&project)?,
                };
                (self.announce)(&format!("the list of packages for CUDA {version}"));
                locking::resolve(system, &project, version, old.as_ref())?
            }
        };
        let mut installed = locking::install(system, &project, &lock, self.announce)?;
        if project.need != before {
            installed.written.push(pin::pin(&project.folder, None, &self.with, system)?);
        }
        if old.as_ref() != Some(&lock) {
            locking::write(&file, &lock)?;
            installed.written.push(file);
        }
        Ok(Installed { unresolved, ..installed })
    }

    fn projects_release(&self, project: &Project) -> Result<Version> {
        if let Some(exact) = project.cuda.exact_in_full().filter(|exact| exact.minor().is_some()) {
            return Ok(exact);
        }
        let mut required = self.request.stated_cuda()?;
        required.intersect(&project.cuda);
        let selected = self.request.without_needs()?.find().ok().and_then(|toolkit| toolkit.cuda());
        default_release(&required, selected, &(self.hardware)()?)
    }
}
