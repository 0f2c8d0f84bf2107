//! The options that every command takes, and the request that they make.

use std::ffi::OsString;

use clap::{Args, ValueHint};
use cudascout_base::{Error, Result, System, files, logging, vars};
use cudascout_engine::{Options, Request, Setting};

use crate::output::Output;
use crate::project;

#[derive(Args)]
#[command(next_help_heading = "Selection")]
pub struct GlobalOptions {
    /// Allow only these releases: 12, 12.4 or '>=12.4,<13' [env: CUDASCOUT_CUDA]
    #[arg(long, global = true, value_name = "REQ")]
    cuda: Option<OsString>,
    /// Search only this folder, or list of folders [env: CUDASCOUT_TOOLKIT]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    toolkit: Option<OsString>,
    /// Take the wheels of this interpreter or environment [env: CUDASCOUT_PYTHON]
    #[arg(long, global = true, value_name = "PATH", value_hint = ValueHint::AnyPath)]
    python: Option<OsString>,
    /// Require these components [env: CUDASCOUT_NEED]
    #[arg(long, global = true, value_name = "NAME,...")]
    need: Vec<OsString>,
    /// Select libraries for another OS or architecture
    #[arg(long, global = true, value_name = "TRIPLE")]
    target: Option<OsString>,
    /// Look for well-known folders, /etc, /proc and /sys below this folder
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    sysroot: Option<OsString>,
    /// Follow the cudascout.toml in this folder [default: the nearest] [env: CUDASCOUT_PROJECT]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    project: Option<OsString>,
    /// Follow no cudascout.toml
    #[arg(long, global = true, conflicts_with = "project")]
    no_project: bool,
    /// Use no network: neither the indexes of packages nor a remote cache [env: CUDASCOUT_OFFLINE]
    #[arg(long, global = true, help_heading = None)]
    pub offline: bool,
    /// Print one JSON object, also on failure
    #[arg(long, global = true, help_heading = None)]
    pub json: bool,
    /// Log each decision; twice, also each key and command [env: CUDASCOUT_LOG]
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = None)]
    verbose: u8,
}

impl GlobalOptions {
    /// Starts the log. The result has its settings as variables, so that they reach the compiles of a
    /// build, in whichever folder those run.
    pub fn start_log(&self, mut system: System) -> Result<System> {
        if self.verbose > 0 {
            system = system.with_var(vars::LOG, if self.verbose == 1 { "debug" } else { "trace" });
        }
        if let Some(file) = system.path_var(vars::LOG_FILE) {
            system = system.with_var(vars::LOG_FILE, files::absolute(&file));
        }
        logging::start(&system).map(|()| system)
    }

    /// The request for a command that writes a project's files, which must not be another's.
    pub fn request_to_write(&self, system: System, output: &Output) -> Result<Request> {
        match project::left_behind(&system).filter(|_| self.project.is_none() && !self.no_project) {
            Some(folder) => Err(Error::invalid(format!(
                "this shell follows the project in {}",
                folder.display()
            ))
            .with_help("say which is meant with `--project DIR` or `--no-project`".to_owned())),
            None => self.request(system, output),
        }
    }

    /// Whether `--no-project` was given.
    pub fn ignores_project(&self) -> bool {
        self.no_project
    }

    /// What `--cuda` says, for a command that also takes a version.
    pub fn version(&self) -> Option<String> {
        self.cuda.as_ref().map(|text| text.to_string_lossy().into_owned())
    }

    /// The components of `--with`, and those of `--need`.
    pub fn with_needs(&self, with: &[String]) -> Vec<String> {
        let needs = self.need.iter().map(|list| list.to_string_lossy().into_owned());
        with.iter().cloned().chain(needs).collect()
    }

    /// The request that the options make.
    pub fn request(&self, mut system: System, output: &Output) -> Result<Request> {
        let mut options = Options::default();
        for setting in Setting::ALL {
            let values = match setting {
                Setting::Cuda => self.cuda.as_slice(),
                Setting::Need => &self.need,
                Setting::Toolkit => self.toolkit.as_slice(),
                Setting::Python => self.python.as_slice(),
                Setting::Target => self.target.as_slice(),
                Setting::Sysroot => self.sysroot.as_slice(),
                Setting::Project => self.project.as_slice(),
            };
            for value in values {
                options
                    .add(setting, value, &system)
                    .map_err(|error| error.prefixed_with(setting.flag()))?;
            }
        }
        // As a variable, the choice reaches the programs that the command starts.
        if let Some(folder) = options.project.take() {
            system = system.with_var(vars::PROJECT, files::absolute(&folder));
        } else if self.no_project {
            system = system.with_var(vars::PROJECT, "");
        } else if !system.has_var(vars::PROJECT) {
            system = project::nearest(output)
                .into_iter()
                .fold(system, |system, folder| system.with_var(vars::PROJECT, folder));
        } else if let Some(folder) =
            project::left_behind(&system).filter(|_| project::nearest(output).is_some())
        {
            let folder = folder.display();
            output.warn(format_args!(
                "this shell follows the project in {folder}; for the one here, add `--project`"
            ));
        }
        Ok(Request::overriding_variables(options, system))
    }
}
