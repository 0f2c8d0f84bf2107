//! Doing nvcc's work for it, one step at a time, so that each step can come from the cache.

mod assemble;
mod fp8;
mod front_end;
mod host;
mod names;
mod path_use;
mod preprocessed;
mod runner;
mod script;
mod texts;
mod threads;

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::SystemTime;

use self::front_end::{FrontEnds, Runs};
use self::host::Host;
#[cfg(feature = "invariants")]
pub use self::preprocessed::Preprocessed;
pub use self::runner::{Runner, Stop};
pub use self::script::Script;
use self::script::{Kind, Step};
use self::texts::Texts;
use crate::cache::{Key, Manifest, Observed, Observer, Read, Roots, SearchPath, depfile};
use crate::call::{Call, Role, Uncached};

/// Makes the call's output and its Make rule. Gives what they depend on, and why that may not be
/// all. No file that is newer than `start` is trusted.
pub fn run(
    runner: &Runner<'_>,
    key: &Key,
    roots: &Roots,
    start: SystemTime,
) -> Result<(Manifest, Option<Uncached>), Stop> {
    let (call, script) = (runner.call, runner.script);
    let texts = Texts::get(runner, roots, key)?;
    let rule = call.rule();
    let lists_all = rule.as_ref().is_none_or(|rule| rule.lists_system_headers);
    let prerequisites =
        files(call, texts.headers().filter(|(_, is_system)| lists_all || !is_system));
    if let Some(rule) = &rule {
        fs::write(&rule.file, depfile::render(rule, &prerequisites))?;
    }
    let listing = script.listing_folders(call).ok_or(Uncached::Steps)?.output()?.stderr;
    let search = SearchPath::parse(&String::from_utf8_lossy(&listing)).ok_or(Uncached::Steps)?;
    let observer = Observer::new(&runner.cache.disk, roots, start);
    let Observed { mut inputs, mut pins, doubt } =
        observer.observe(call, &files(call, texts.headers()), &search);
    inputs.programs = script.programs().iter().map(|program| Read::program(program)).collect();
    if doubt.is_none() {
        texts.keep(&inputs);
    }

    pins.extend(texts.iter().flat_map(|text| &text.device_pins));
    if call.has(Role::DeviceDebug) {
        pins = roots.all();
    }
    let front_ends = FrontEnds { runner, roots, pins: &pins, texts: &texts };
    let runs = front_ends.start()?;
    // Debug information would record the marker, and the flags that are changed for it.
    let host = Host::of(runner).filter(|_| doubt.is_none() && !call.has(Role::HostDebug));
    compile(runner, key, &runs, host.as_ref())?;

    // A fat binary may be compressed, so the PTX that went into it is looked at too.
    let ptx = script.of(Kind::FrontEnd).filter_map(Step::output).map(PathBuf::from);
    let (names, mut output_pins) = (runs.names(), pins.clone());
    for file in ptx.chain([call.output()]) {
        let bytes = fs::read(file)?;
        let is_tied = names.has_module_id(&bytes) || call.has(Role::HostDebug);
        output_pins.extend(if is_tied { roots.all() } else { names.roots_in(&bytes) });
    }
    output_pins
        .extend(texts.iter().flat_map(|text| &text.host_pins).filter(|_| script.has_host_code()));
    Ok((Manifest { inputs, prerequisites, pins: output_pins }, doubt))
}

/// cicc, ptxas, fatbinary and the host compiler. ptxas waits only for its own PTX and, with `host`, the
/// host compiler only for cicc, so that the last file of a build still keeps several cores busy.
fn compile(
    runner: &Runner<'_>,
    key: &Key,
    runs: &Runs<'_>,
    host: Option<&Host<'_>>,
) -> Result<(), Stop> {
    let (script, assembly) = (runner.script, OnceLock::new());
    let back_ends = script.of(Kind::Assemble).chain(host.map(|host| host.compile));
    let steps = Vec::from_iter(runs.steps().chain(back_ends));
    let is_ready = |step: &&Step| step.kind == Kind::FrontEnd || runs.is_complete(step);
    runner.each(&steps, is_ready, |step| {
        runs.complete(step)?;
        match step.kind {
            Kind::Assemble => assemble::run(runner, step, &runs.names())?,
            Kind::Host => _ = assembly.get_or_init(|| host?.compile_ahead(key.tools())),
            _ => {}
        }
        Ok(())
    })?;
    let run_all =
        |kind| script.of(kind).try_for_each(|step| runner.run(step, &step.line, &[]).map(drop));
    run_all(Kind::Pack)?;
    let finished =
        host.zip(assembly.into_inner().flatten()).and_then(|(host, code)| host.finish(&code));
    finished.map_or_else(|| run_all(Kind::Host), Ok)
}

/// The source and then each header, once and in the order of reading.
fn files<'a>(call: &Call, headers: impl Iterator<Item = &'a (PathBuf, bool)>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    let all = [call.source().to_owned()].into_iter().chain(headers.map(|(path, _)| path.clone()));
    all.filter(|path| seen.insert(path.as_os_str().to_owned())).collect()
}
