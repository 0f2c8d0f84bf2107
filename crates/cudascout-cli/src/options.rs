//! The options that every command takes, and their conversion to a [`Request`].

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
    /// Use the wheels of this interpreter or environment [env: CUDASCOUT_PYTHON]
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
    /// Use the cudascout.toml in this folder [default: the nearest] [env: CUDASCOUT_PROJECT]
    #[arg(long, global = true, value_name = "DIR", value_hint = ValueHint::DirPath)]
    project: Option<OsString>,
    /// Ignore any cudascout.toml
    #[arg(long, global = true, conflicts_with = "project")]
    no_project: bool,
    /// Do not use the network, for package indexes or for a remote cache [env: CUDASCOUT_OFFLINE]
    #[arg(long, global = true, help_heading = None)]
    pub offline: bool,
    /// Print one JSON object, also on failure
    #[arg(long, global = true, help_heading = None)]
    pub json: bool,
    /// Log each decision; -vv adds cache keys and commands [env: CUDASCOUT_LOG]
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = None)]
    verbose: u8,
}

impl GlobalOptions {
    /// Starts logging. Returns `system` with the log settings as environment variables, so that the
    /// compiles of a build inherit them. The log file's path is made absolute, because they may run
    /// in other folders.
    pub fn start_log(&self, mut system: System) -> Result<System> {
        if self.verbose > 0 {
            system = system.with_var(vars::LOG, if self.verbose == 1 { "debug" } else { "trace" });
        }
        if let Some(file) = system.path_var(vars::LOG_FILE) {
            system = system.with_var(vars::LOG_FILE, files::absolute(&file));
        }
        logging::start(&system).map(|()| system)
    }

    /// Returns the request for a command that writes project files. Fails if the shell is set up
    /// for another project than the current folder's, and no option says which one to change.
    pub fn request_to_write(&self, system: System, output: &Output) -> Result<Request> {
        let is_project_named = self.project.is_some() || self.no_project;
        if !is_project_named && let Some(folder) = project::other_project_of_shell(&system) {
            let message = format!(
                "this shell's CUDASCOUT_PROJECT names another project, in {}",
                folder.display()
            );
            let help = "choose the project with `--project DIR` or `--no-project`";
            return Err(Error::invalid(message).with_help(help.to_owned()));
        }
        self.request(system, output)
    }

    /// Returns whether `--no-project` was given.
    pub fn ignores_project(&self) -> bool {
        self.no_project
    }

    /// Returns the value of `--cuda`, for a command that also takes a version as an argument.
    pub fn version(&self) -> Option<String> {
        self.cuda.as_ref().map(|text| text.to_string_lossy().into_owned())
    }

    /// Returns the components in `with`, followed by those of `--need`.
    pub fn with_needs(&self, with: &[String]) -> Vec<String> {
        let needs = self.need.iter().map(|list| list.to_string_lossy().into_owned());
        with.iter().cloned().chain(needs).collect()
    }

    /// Builds the request from the options, and decides which project applies.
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
        // The project is stored in an environment variable, so that child processes inherit it.
        if let Some(folder) = options.project.take() {
            system = system.with_var(vars::PROJECT, files::absolute(&folder));
        } else if self.no_project {
            system = system.with_var(vars::PROJECT, "");
        } else if !system.has_var(vars::PROJECT) {
            if let Some(folder) = project::nearest(output) {
                system = system.with_var(vars::PROJECT, folder);
            }
        } else if let Some(folder) = project::other_project_of_shell(&system)
            && project::nearest(output).is_some()
        {
            let folder = folder.display();
            output.warn(format_args!(
                "this shell's CUDASCOUT_PROJECT names the project in {folder}; for the one in \
                 the current folder, add `--project`"
            ));
        }
        Ok(Request::overriding_variables(options, system))
    }
}
