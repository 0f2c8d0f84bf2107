mod attach;
mod available;
mod bundle;
mod cache;
mod compile;
mod completions;
mod doctor;
mod environment;
mod find;
mod install;
mod list;
mod load;
mod needs;
mod pin;
mod prune;
mod run;
mod why;
mod why_wheel;
mod wrap;

use cudascout_base::{Result, vars};

use crate::args::{Cli, Command, Doctor, Install, Pin};
use crate::output::{Output, SUCCESS};
use crate::{Process, remote};

/// Runs the command, and returns its exit status.
pub fn run(cli: Cli, process: &Process, output: &Output) -> Result<u8> {
    let command = cli.command.unwrap_or(Command::List { explain: false, available: false });
    let system = match process.system.clone() {
        Ok(system) if cli.options.offline => {
            Ok(cli.options.start_log(system.with_var(vars::OFFLINE, "1"))?)
        }
        Ok(system) => Ok(cli.options.start_log(system)?),
        unsupported => unsupported,
    };
    let request = || cli.options.request(system.clone()?, output);
    let request_to_write = || cli.options.request_to_write(system.clone()?, output);
    match command {
        Command::List { available: true, .. } => available::run(&request()?, process, output)?,
        Command::List { explain, .. } => list::run(&request()?, explain, output)?,
        Command::Find(find) => find::run(&request()?, &find, output)?,
        Command::Load { names } => load::run(&request()?, &names, output)?,
        Command::Home => environment::home(&request()?, output)?,
        Command::Env { shell, build_options } => {
            environment::env(&request()?, shell.as_deref(), &build_options, process, output)?
        }
        Command::Run(run) => {
            let request = cli
                .options
                .request(run::with_environment_of(&run.command, system.clone()?), output)?;
            return run::run(&request, &run, process, output);
        }
        Command::Wrap { command } => return wrap::run(system.clone()?, &command, process, output),
        Command::Install(arguments) => {
            let arguments = Install { with: cli.options.with_needs(&arguments.with), ..arguments };
            install::install(&request_to_write()?, &arguments, process, output)?
        }
        Command::Pin(Pin { version, with, arch }) => {
            let (version, with) =
                (version.or(cli.options.version()), cli.options.with_needs(&with));
            pin::run(&request_to_write()?, &Pin { version, with, arch }, process, output)?
        }
        Command::Add { .. } if cli.options.ignores_project() => {
            return Err(needs::outside_a_project());
        }
        Command::Add { needs } => {
            needs::add(&request_to_write()?, &cli.options.with_needs(&needs), process, output)?
        }
        Command::Remove { names } => needs::remove(&request_to_write()?, &names, process, output)?,
        Command::Lock { check: true } => needs::check_lock(&request()?, output)?,
        Command::Lock { check: false } => needs::lock(&request_to_write()?, process, output)?,
        Command::Update { names } => needs::update(&request_to_write()?, &names, process, output)?,
        Command::Attach => attach::attach(&request()?, process, output)?,
        Command::Detach => attach::detach(&request()?, output)?,
        Command::Prune { dry_run } => prune::run(&request()?, dry_run, output)?,
        Command::Uninstall { version } => install::uninstall(&request()?, &version, output)?,
        Command::Compile(compile) => compile::run(request()?, &compile, process, output)?,
        Command::Why { path, assumed } if cudascout_wheel::is_wheel(&path) => {
            return why_wheel::run(&process.examine(&request()?, &assumed)?, &path, output);
        }
        Command::Why { path, assumed } => {
            return why::run(&request()?, &path, &assumed, process, output);
        }
        Command::Doctor(Doctor { probe: Some(probe), .. }) => {
            output.bytes(cudascout_doctor::run_probe(&request()?, &probe)?.as_bytes())?
        }
        Command::Doctor(doctor) => return doctor::run(&request()?, &doctor, process, output),
        Command::Bundle(bundle) => bundle::run(&request()?, bundle, output)?,
        Command::Cache { action } => cache::run(&request()?, action, output)?,
        Command::Relay { shared } => remote::serve(&system.clone()?, shared.as_deref())?,
        Command::Completions { shell } => completions::run(shell, output)?,
    }
    Ok(SUCCESS)
}
