use std::path::Path;

use cudascout_base::{Error, Result, Source, System, Version};
use cudascout_catalog::arch::{Sm, parse_gpus};
use cudascout_catalog::{self as catalog, Entry, Package};
use cudascout_engine::prelude::*;
use cudascout_engine::{Found, Request, Survey};

/// What the user says of the machine that the code will run on, in place of this one.
#[derive(Clone, Debug, Default)]
pub struct Assumed {
    pub(crate) gpus: Vec<Sm>,
    pub(crate) driver: Option<Version>,
}

impl Assumed {
    /// Reads the values of `--gpu` and `--driver`.
    pub fn parse(gpu: Option<&str>, driver: Option<&str>) -> Result<Self> {
        let branch = |text: &str| {
            let version = text
                .trim_matches([' ', '"', '\''])
                .trim_start_matches(['r', 'R', 'v'])
                .parse::<Version>()
                .ok();
            version.filter(|version| version.major() >= 100).ok_or_else(|| {
                Error::invalid(format!(
                    "--driver: `{text}` is not a driver version such as 570 or 570.124.06"
                ))
            })
        };
        let gpus = gpu.map(parse_gpus).transpose().map_err(|error| error.within("--gpu"))?;
        Ok(Self { gpus: gpus.unwrap_or_default(), driver: driver.map(branch).transpose()? })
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
    pub(crate) assumed: Assumed,
}

impl Machine {
    /// Surveys the machine that a request is for.
    pub fn new(request: &Request, assumed: Assumed) -> Result<Self> {
        let survey = request.survey()?;
        Ok(Self { system: request.machine()?, driver: survey.driver().ok(), survey, assumed })
    }

    /// The conda environment that CUDA comes from, if it does.
    pub(crate) fn conda_prefix(&self) -> Option<&Path> {
        let anchor = self.survey.toolkit().ok()?.anchor();
        (anchor.source() != Source::Wheels && anchor.root().join("conda-meta").is_dir())
            .then(|| anchor.root())
    }

    /// The package that holds a part, for the tool that CUDA was installed with.
    pub(crate) fn package_for(&self, entry: Entry, release: Option<Version>) -> Option<Package> {
        catalog::package_for(entry, release, self.conda_prefix().is_some())
    }

    /// The release of the selected toolkit.
    pub(crate) fn release(&self) -> Option<Version> {
        self.survey.toolkit().ok()?.cuda()
    }

    pub(crate) fn driver_version(&self) -> Option<Version> {
        self.assumed.driver.or_else(|| self.driver.as_ref()?.version())
    }
}
