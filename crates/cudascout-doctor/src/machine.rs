//! The machine that `why` and `doctor` examine: its CUDA installations, Python packages and
//! hardware.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Result, Source, System, Version, files};
use cudascout_catalog::compat::{self, Driver};
use cudascout_catalog::{self as catalog, Entry, Package};
use cudascout_engine::{Found, Request, Survey};
use cudascout_hardware::{Gpu, Hardware, Incompatibility, kernel};
use cudascout_inspect::{copies_in, identify_copy};
use cudascout_install::Attachment;

use crate::probe::{DriverReport, Prober};
use crate::python::{self, Distribution, Manager, PythonEnvironment, TorchVersions};
use crate::severity::Severity;

/// The GPUs and the driver that the user names, to check against in place of this machine's.
#[derive(Clone, Debug, Default)]
pub struct Assumed {
    /// The compute capabilities that `--gpu` names.
    pub gpus: Vec<u32>,
    /// The driver that `--driver` names.
    pub driver: Option<Driver>,
}

impl Assumed {
    /// Returns whether the user asks about another machine, with `--gpu` or `--driver`.
    pub(crate) fn is_another_machine(&self) -> bool {
        !self.gpus.is_empty() || self.driver.is_some()
    }

    /// Reads the values of `--gpu` and `--driver`.
    pub fn parse(gpu: Option<&str>, driver: Option<&str>) -> Result<Self> {
        let gpus = gpu
            .map(compat::parse_gpus)
            .transpose()
            .map_err(|error| error.prefixed_with("--gpu"))?;
        let driver = driver
            .map(str::parse)
            .transpose()
            .map_err(|error: Error| error.prefixed_with("--driver"))?;
        Ok(Self { gpus: gpus.unwrap_or_default(), driver })
    }
}

/// What is installed on a machine, and the GPUs and driver that the code must run on.
pub struct Machine {
    /// The machine's environment variables and platform.
    pub system: System,
    /// The CUDA installations that were found, and the selected toolkit.
    pub survey: Survey,
    /// The driver's library.
    pub driver: Option<Found>,
    /// The version of this machine's own driver, whatever `--driver` says.
    pub own_driver: Option<Driver>,
    /// The GPUs and driver to check against: this machine's, unless `assumed` replaces them.
    pub hardware: Hardware,
    /// The GPUs and driver from `--gpu` and `--driver`.
    pub assumed: Assumed,
    /// The Python environment, if there is any.
    pub python: Option<PythonEnvironment>,
    distributions: OnceCell<Vec<Distribution>>,
    /// The names of all packages that an installed package requires.
    required: OnceCell<HashSet<String>>,
    torch_versions: OnceCell<Option<TorchVersions>>,
    pub(crate) prober: Prober,
    /// What the driver reported in a child process, if there is a driver that can be loaded here.
    pub(crate) driver_report: Option<DriverReport>,
}

impl Machine {
    /// Examines the machine that `request` describes, and queries its driver in a child process.
    /// `command` is the program and arguments that start cudascout.
    pub fn new(request: &Request, assumed: Assumed, command: &[OsString]) -> Result<Self> {
        let (survey, system) = (request.survey()?, request.machine()?);
        let (driver, prober) = (
            survey.driver().ok(),
            Prober::new(command, survey.options().flags(&system), kernel::count_gpus(&system)),
        );
        let driver_report = (driver.is_some() && !system.is_cross()).then(|| prober.driver());

        let mut hardware = Hardware::from_files(&system, driver.as_ref());
        if let Some(driver_report) = &driver_report {
            hardware = hardware.with_driver_report(driver_report.cuda(), driver_report.gpus().ok());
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
            torch_versions: OnceCell::new(),
            prober,
            driver_report,
        };
        // A driver library that does not match the kernel module gets a fix that removes it. So the
        // other checks use the version of the copy that would be loaded after that fix.
        let replacement = machine.driver_matching_kernel_module().and_then(|copy| copy.version());
        machine.hardware.driver =
            machine.assumed.driver.or(replacement.map(Driver::of_version)).or(own_driver);
        Ok(machine)
    }

    /// If the driver's library does not match the kernel module, returns another copy that may.
    pub(crate) fn driver_matching_kernel_module(&self) -> Option<Found> {
        let driver = self.driver.as_ref()?;
        self.driver_report.as_ref()?.gpus().err().filter(|failure| failure.is_mismatch())?;
        let (real, module) =
            (|path: &Path| self.system.real_path(path).ok(), kernel::module_version(&self.system));
        let may_match = |copy: &&Found| {
            real(copy.path()) != real(driver.path())
                && copy.version().zip(module).is_none_or(|(library, module)| library == module)
        };
        self.copies_of(driver.entry()).iter().find(may_match).cloned()
    }

    /// Returns the installed packages, in the order of Python's import path.
    pub fn distributions(&self) -> &[Distribution] {
        self.distributions.get_or_init(|| {
            python::installed(
                &self.survey.site_packages(),
                self.system.target(),
                self.python_version(),
            )
        })
    }

    /// Returns the versions of the installed PyTorch. Many checks ask, so they are read only once.
    pub(crate) fn torch_versions(&self) -> Option<TorchVersions> {
        *self.torch_versions.get_or_init(|| TorchVersions::read(self.distribution("torch")?))
    }

    /// Returns the Python environment, if conda packages can be installed into it.
    pub(crate) fn conda_python(&self) -> Option<&PythonEnvironment> {
        self.python
            .as_ref()
            .filter(|python| matches!(python.manager, Manager::Conda | Manager::Pixi(_)))
    }

    /// Returns the Python environment, unless it is a system-wide Python installation.
    pub(crate) fn environment(&self) -> Option<&PythonEnvironment> {
        self.python.as_ref().filter(|python| !python.is_system())
    }

    /// Returns whether a file is in an environment that only a project file names. Such a project
    /// may come from a stranger, so nothing in its environment is run.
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

    /// Returns whether `PYTHONPATH` has a relative entry. Such entries are not followed, so some
    /// packages may be missed.
    pub(crate) fn has_relative_python_path(&self) -> bool {
        self.system
            .entries("PYTHONPATH")
            .iter()
            .any(|entry| !entry.is_empty() && Path::new(entry).is_relative())
    }

    pub(crate) fn python_version(&self) -> Option<Version> {
        self.python.as_ref()?.version
    }

    /// Returns the system with the environment variables that Python code would see: those of the
    /// activated environment, and any that `cudascout attach` sets at start-up.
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

    /// Returns a library with this file name from any installed package.
    pub(crate) fn installed_library(&self, name: &str) -> Option<PathBuf> {
        let mut all = self.distributions().iter().flat_map(Distribution::libraries);
        all.find(|path| files::name_of(path) == name && path.exists()).cloned()
    }

    /// Returns whether another installed package requires `package`.
    pub(crate) fn is_dependency(&self, package: &Distribution) -> bool {
        let all = || self.distributions().iter().flat_map(Distribution::requirements);
        self.required
            .get_or_init(|| all().map(|it| it.name.clone()).collect())
            .contains(&package.name)
    }

    pub(crate) fn distribution(&self, name: &str) -> Option<&Distribution> {
        self.distributions().iter().find(|installed| installed.name == name)
    }

    /// Returns whether there is a Python that pip may install into.
    pub(crate) fn can_install_wheels(&self) -> bool {
        self.python
            .as_ref()
            .is_some_and(|python| python.manager != Manager::System { is_locked: true })
    }

    /// Returns whether a CUDA major is unusable here: the driver is too old for it, or it supports
    /// none of the GPUs.
    pub(crate) fn cannot_run_cuda(&self, major: u32) -> bool {
        self.hardware.incompatibilities(Version::new(&[major])).iter().any(|incompatibility| {
            match incompatibility {
                Incompatibility::Dropped(gpus) => gpus.len() == self.hardware.gpus.len(),
                incompatibility => incompatibility.is_fatal(),
            }
        })
    }

    /// Returns the severity of code not running on `gpus`. It is a warning if this machine has
    /// another GPU, since the program may use only that one, and otherwise an error.
    pub(crate) fn severity_on(&self, gpus: &[u32]) -> Severity {
        let is_any_left =
            self.hardware.compute_capabilities().iter().any(|number| !gpus.contains(number));
        if is_any_left && self.assumed.gpus.is_empty() {
            Severity::Warning
        } else {
            Severity::Error
        }
    }

    /// Returns every usable copy of a library that was found, the selected toolkit's first.
    pub(crate) fn copies_of(&self, library: Entry) -> Vec<Found> {
        copies_in(&self.survey, library)
    }

    /// Works out the version, CUDA release and package of the library at `real`, from the files
    /// around it.
    pub(crate) fn identify(&self, library: Entry, real: &Path) -> Option<Found> {
        identify_copy(&self.system, library, real, self.copies_of(library))
    }

    /// Returns the conda environment that the selected toolkit comes from, if any.
    pub(crate) fn conda_prefix(&self) -> Option<&Path> {
        let anchor = self.survey.toolkit().ok()?.anchor();
        (anchor.source() != Source::Wheels && cudascout_engine::is_conda_environment(anchor.root()))
            .then(|| anchor.root())
    }

    /// Returns the conda environment to install into: the toolkit's, or else Python's.
    pub(crate) fn conda_environment(&self) -> Option<&Path> {
        self.conda_prefix().or(self.conda_python().map(|python| python.prefix.as_path()))
    }

    /// Returns the package that provides `entry`, in a version that supports the GPUs. It is a
    /// conda package if the toolkit comes from conda.
    pub(crate) fn package_for(&self, entry: Entry, release: Version) -> Option<Package> {
        let package = catalog::package_for(entry, Some(release), self.conda_prefix().is_some())?;
        let oldest_gpu = self.hardware.compute_capabilities().first().copied();
        let series = oldest_gpu.and_then(|gpu| compat::last_series_for(entry.component.name, gpu));
        Some(Package { series: series.or(package.series), ..package })
    }

    /// Returns the selected toolkit's release, or else the best one for the hardware, if known.
    pub(crate) fn wanted_release(&self) -> Option<Version> {
        self.release()
            .or_else(|| self.hardware.best_release(None).filter(|_| self.hardware.is_known()))
    }

    /// Returns the release to install a component of a CUDA major from: the selected toolkit's if
    /// it has that major, and otherwise just the major.
    pub(crate) fn release_of(&self, major: Option<u32>) -> Option<Version> {
        let selected =
            self.release().filter(|release| major.is_none_or(|major| major == release.major()));
        selected.or(major.map(|major| Version::new(&[major])))
    }

    /// Returns the CUDA release of the selected toolkit.
    pub(crate) fn release(&self) -> Option<Version> {
        self.survey.toolkit().ok()?.cuda()
    }
}
