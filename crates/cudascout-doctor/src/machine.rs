use std::cell::OnceCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, Source, System, Version, files};
use cudascout_catalog::compat::{self, Driver};
use cudascout_catalog::{self as catalog, Entry, Package};
use cudascout_engine::{Found, Request, Survey};
use cudascout_hardware::{Gpu, Hardware, Misfit, kernel};
use cudascout_inspect::{copies_in, identify_copy};
use cudascout_install::Attachment;

use crate::probe::{DriverReport, Prober};
use crate::python::{self, Distribution, Manager, PythonEnvironment};
use crate::severity::Severity;

/// What the user says of the machine that the code will run on, in place of this one.
#[derive(Clone, Debug, Default)]
pub struct Assumed {
    /// The compute capabilities that `--gpu` names.
    pub gpus: Vec<u32>,
    /// What `--driver` names.
    pub driver: Option<Driver>,
}

impl Assumed {
    /// Whether the user asks about another machine than this one.
    pub(crate) fn is_another_machine(&self) -> bool {
        !self.gpus.is_empty() || self.driver.is_some()
    }

    /// Reads the values of `--gpu` and `--driver`.
    pub fn parse(gpu: Option<&str>, driver: Option<&str>) -> Result<Self> {
        let gpus =
            gpu.map(compat::parse_gpus).transpose().map_err(|error| error.within("--gpu"))?;
        let driver =
            driver.map(str::parse).transpose().map_err(|error: Error| error.within("--driver"))?;
        Ok(Self { gpus: gpus.unwrap_or_default(), driver })
    }
}

/// All that is installed, and what the code must run on.
pub struct Machine {
    /// Its variables and platform.
    pub system: System,
    /// Its installations, and the toolkit that is selected.
    pub survey: Survey,
    /// The driver's library.
    pub driver: Option<Found>,
    /// What is known of that library.
    pub own_driver: Option<Driver>,
    /// What the code must run on: this machine's own, less what is assumed in its place.
    pub hardware: Hardware,
    /// What the user has put in its place.
    pub assumed: Assumed,
    /// The Python environment, if there is any.
    pub python: Option<PythonEnvironment>,
    distributions: OnceCell<Vec<Distribution>>,
    /// The names that those require.
    required: OnceCell<HashSet<String>>,
    pub(crate) prober: Prober,
    /// What this machine's driver said, if there is one that can be loaded here.
    pub(crate) report: Option<DriverReport>,
}

impl Machine {
    /// Surveys the machine that a request is for, and asks its driver in a child process.
    /// `command` is the words that start the command anew.
    pub fn new(request: &Request, assumed: Assumed, command: &[OsString]) -> Result<Self> {
        let (survey, system) = (request.survey()?, request.machine()?);
        let (driver, prober) = (
            survey.driver().ok(),
            Prober::new(command, survey.options().flags(&system), kernel::count_gpus(&system)),
        );
        let report = (driver.is_some() && !system.is_cross()).then(|| prober.driver());

        let mut hardware = Hardware::from_files(&system, driver.as_ref());
        if let Some(report) = &report {
            hardware = hardware.told(report.cuda(), report.gpus().ok());
        }
        if !assumed.gpus.is_empty() {
            hardware.gpus = assumed.gpus.iter().copied().map(Gpu::of).collect();
        }
        let (own_driver, distributions) = (hardware.driver, OnceCell::new());
        let python = survey
            .python_prefix()
            .map(|prefix| PythonEnvironment::at(prefix, &survey.site_packages(), &system));
        let mut machine = Self {
            system,
            survey,
            driver,
            own_driver,
            hardware,
            assumed,
            python,
            distributions,
            required: OnceCell::new(),
            prober,
            report,
        };
        // A library that cannot start will be taken out of the way, so the rest is judged without it.
        let next = machine.driver_for_module().and_then(|next| next.version());
        machine.hardware.driver =
            machine.assumed.driver.or(next.map(Driver::of_version)).or(own_driver);
        Ok(machine)
    }

    /// Where the driver's library does not match the kernel module, another copy that may.
    pub(crate) fn driver_for_module(&self) -> Option<Found> {
        let driver = self.driver.as_ref()?;
        self.report.as_ref()?.gpus().err().filter(|failure| failure.is_mismatch())?;
        let (real, module) =
            (|path: &Path| self.system.real_path(path).ok(), kernel::module_version(&self.system));
        let may_match = |copy: &&Found| {
            real(copy.path()) != real(driver.path())
                && copy.version().zip(module).is_none_or(|(ours, module)| ours == module)
        };
        self.copies_of(driver.entry()).iter().find(may_match).cloned()
    }

    /// The installed packages, in the order that Python imports from their folders.
    pub fn distributions(&self) -> &[Distribution] {
        self.distributions.get_or_init(|| {
            python::installed(
                &self.survey.site_packages(),
                self.system.target(),
                self.python_version(),
            )
        })
    }

    /// The Python environment, if conda's packages can be installed into it.
    pub(crate) fn conda_python(&self) -> Option<&PythonEnvironment> {
        self.python
            .as_ref()
            .filter(|python| matches!(python.manager, Manager::Conda | Manager::Pixi(_)))
    }

    /// The Python environment, unless that is an installation which all of a user's programs share.
    pub(crate) fn environment(&self) -> Option<&PythonEnvironment> {
        self.python.as_ref().filter(|python| !python.is_system())
    }

    /// Whether a file is in an environment that only a project file names. That may be a stranger's, so none of it is run.
    pub(crate) fn is_in_untrusted_environment(&self, file: &Path) -> bool {
        let is_untrusted =
            self.survey.options().python.is_some() && !self.survey.is_python_chosen_by_user();
        let mut folders = self
            .survey
            .site_packages()
            .into_iter()
            .chain(self.python.iter().map(|python| python.prefix.clone()));
        is_untrusted && folders.any(|folder| file.starts_with(folder))
    }

    /// Nothing is taken from the current directory, so what such an entry leads to is not seen.
    pub(crate) fn has_relative_python_path(&self) -> bool {
        self.system
            .entries("PYTHONPATH")
            .iter()
            .any(|entry| !entry.is_empty() && Path::new(entry).is_relative())
    }

    pub(crate) fn python_version(&self) -> Option<Version> {
        self.python.as_ref()?.version
    }

    /// The variables that Python code sees, once the environment is activated and any attachment has done its work.
    pub(crate) fn as_seen_by_python(&self) -> System {
        let mut system = self.system.clone();
        if let Some(bin) =
            self.environment().and_then(|python| python.interpreter().parent().map(Path::to_owned))
            && !system.search_path("PATH").contains(&bin)
        {
            let path = system.join_paths([vec![bin.as_os_str()], system.entries("PATH")].concat());
            system = system.with_var("PATH", path);
        }
        self.survey
            .site_packages()
            .iter()
            .fold(system, |system, site| Attachment::in_site(site).applied_to(system))
    }

    /// A library of this name in any installed package.
    pub(crate) fn installed_library(&self, name: &str) -> Option<PathBuf> {
        let mut all = self.distributions().iter().flat_map(Distribution::libraries);
        all.find(|path| files::name_of(path) == name && path.exists()).cloned()
    }

    /// Whether another installed package requires this one.
    pub(crate) fn is_brought(&self, package: &Distribution) -> bool {
        let all = || self.distributions().iter().flat_map(Distribution::requirements);
        self.required
            .get_or_init(|| all().map(|it| it.name.clone()).collect())
            .contains(&package.name)
    }

    pub(crate) fn distribution(&self, name: &str) -> Option<&Distribution> {
        self.distributions().iter().find(|installed| installed.name == name)
    }

    /// Whether there is a Python that pip may install into.
    pub(crate) fn takes_wheels(&self) -> bool {
        self.python
            .as_ref()
            .is_some_and(|python| python.manager != Manager::System { is_locked: true })
    }

    /// Whether nothing of a CUDA major can run here, on any GPU.
    pub(crate) fn rules_out(&self, major: u32) -> bool {
        self.hardware.misfits(Version::new(&[major])).iter().any(|misfit| match misfit {
            Misfit::Dropped(gpus) => gpus.len() == self.hardware.gpus.len(),
            misfit => misfit.is_fatal(),
        })
    }

    /// How bad it is that something cannot run on these GPUs. If another of this machine's is
    /// left, a program may never come to use them.
    pub(crate) fn severity_on(&self, gpus: &[u32]) -> Severity {
        let is_any_left = self.hardware.numbers().iter().any(|number| !gpus.contains(number));
        if is_any_left && self.assumed.gpus.is_empty() {
            Severity::Warning
        } else {
            Severity::Error
        }
    }

    /// Every usable copy of a library that the search knows of, the toolkit's first.
    pub(crate) fn copies_of(&self, library: Entry) -> Vec<Found> {
        copies_in(&self.survey, library)
    }

    /// What the files around a library tell of its version, its release and its package.
    pub(crate) fn identify(&self, library: Entry, real: &Path) -> Option<Found> {
        identify_copy(&self.system, library, real, self.copies_of(library))
    }

    /// The conda environment that CUDA comes from, if it does.
    pub(crate) fn conda_prefix(&self) -> Option<&Path> {
        let anchor = self.survey.toolkit().ok()?.anchor();
        (anchor.source() != Source::Wheels && cudascout_engine::is_conda_environment(anchor.root()))
            .then(|| anchor.root())
    }

    /// The conda environment to install into: the one that CUDA comes from, or else that of Python.
    pub(crate) fn conda_environment(&self) -> Option<&Path> {
        self.conda_prefix().or(self.conda_python().map(|python| python.prefix.as_path()))
    }

    /// The package that holds a part, for the tool that CUDA was installed with, in a version that
    /// suits the GPUs.
    pub(crate) fn package_for(&self, entry: Entry, release: Version) -> Option<Package> {
        let package = catalog::package_for(entry, Some(release), self.conda_prefix().is_some())?;
        let oldest_gpu = self.hardware.numbers().first().copied();
        let series = oldest_gpu.and_then(|gpu| compat::last_series_for(entry.component.name, gpu));
        Some(Package { series: series.or(package.series), ..package })
    }

    /// The selected release, or else the best for the hardware, if that is known.
    pub(crate) fn wanted_release(&self) -> Option<Version> {
        self.release()
            .or_else(|| self.hardware.best_release(None).filter(|_| self.hardware.is_known()))
    }

    /// The release to install a part of a CUDA major from: the selected one, if it is of that major.
    pub(crate) fn release_of(&self, major: Option<u32>) -> Option<Version> {
        let selected =
            self.release().filter(|ours| major.is_none_or(|major| major == ours.major()));
        selected.or(major.map(|major| Version::new(&[major])))
    }

    /// The release of the selected toolkit.
    pub(crate) fn release(&self) -> Option<Version> {
        self.survey.toolkit().ok()?.cuda()
    }
}
