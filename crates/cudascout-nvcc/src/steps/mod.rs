//! Doing nvcc's work for it, one step at a time, so that each step can come from the cache.

mod assemble;
mod front_end;
mod names;
mod path_use;
mod preprocessed;
mod runner;
mod script;

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::SystemTime;

use self::front_end::FrontEnds;
use self::names::Names;
pub use self::preprocessed::Preprocessed;
pub use self::runner::{Runner, Stop};
pub use self::script::Script;
use self::script::{Kind, Step};
use crate::cache::{Manifest, Observed, Observer, Read, Roots, SearchPath, depfile};
use crate::call::{Call, Role, Uncached};

/// Makes the call's output and its Make rule. Gives what they depend on, and why that may not be
/// all. No file that is newer than `start` is trusted.
pub fn run(
    runner: &Runner<'_>,
    roots: &Roots,
    start: SystemTime,
) -> Result<(Manifest, Option<Uncached>), Stop> {
    let (call, script) = (runner.call, runner.script);
    let of = |kind| script.of(kind).collect::<Vec<&Step>>();

    let texts = runner.each(&of(Kind::Preprocess), |step| {
        let file = step.output().ok_or(Uncached::Steps)?;
        Ok((file, Preprocessed::read(&runner.run(step, &step.line, &[file])?.files[0], roots)?))
    })?;
    let headers = || texts.iter().flat_map(|(_, text)| &text.headers);
    let rule = call.rule();
    let lists_all = rule.as_ref().is_none_or(|rule| rule.lists_system_headers);
    let prerequisites = files(call, headers().filter(|(_, is_system)| lists_all || !is_system));
    if let Some(rule) = &rule {
        fs::write(&rule.file, depfile::render(rule, &prerequisites))?;
    }
    let observer = Observer::new(&runner.cache.disk, roots, start);
    let Observed { mut inputs, mut pins, doubt } =
        observer.observe(call, &files(call, headers()), &search_path(runner)?);
    inputs.programs = script.programs().iter().map(|program| Read::program(program)).collect();

    pins.extend(texts.iter().flat_map(|(_, text)| &text.device_pins));
    if call.has(Role::DeviceDebug) {
        pins = roots.all();
    }
    let module_id = FrontEnds { runner, roots, pins: &pins, texts: &texts }.run()?;
    let names = Names { roots, module_id: module_id.as_deref() };
    runner.each(&of(Kind::Assemble), |step| assemble::run(runner, step, &names))?;
    for step in script.of(Kind::Finish) {
        runner.run(step, &step.line, &[])?;
    }

    // A fat binary may be compressed, so the PTX that went into it is looked at too.
    let ptx = script.of(Kind::FrontEnd).filter_map(Step::output).map(PathBuf::from);
    for file in ptx.chain([call.output()]) {
        let bytes = fs::read(file)?;
        let is_tied = names.has_module_id(&bytes) || call.has(Role::HostDebug);
        pins.extend(if is_tied { roots.all() } else { names.roots_in(&bytes) });
    }
    pins.extend(
        texts.iter().flat_map(|(_, text)| &text.host_pins).filter(|_| script.has_host_code()),
    );
    Ok((Manifest { inputs, prerequisites, pins }, doubt))
}

/// The source and then each header, once and in the order of reading.
fn files<'a>(call: &Call, headers: impl Iterator<Item = &'a (PathBuf, bool)>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    let all = [call.source().to_owned()].into_iter().chain(headers.map(|(path, _)| path.clone()));
    all.filter(|path| seen.insert(path.as_os_str().to_owned())).collect()
}

/// Asks the host compiler, since flags, variables and its own defaults all add folders.
fn search_path(runner: &Runner<'_>) -> Result<SearchPath, Stop> {
    let listed = runner.script.listing_folders(runner.call).ok_or(Uncached::Steps)?.output()?;
    Ok(SearchPath::parse(&String::from_utf8_lossy(&listed.stderr)).ok_or(Uncached::Steps)?)
}
