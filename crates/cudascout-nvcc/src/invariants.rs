//! Properties of this crate's parsers that the fuzzer checks. Each function panics if a property is
//! violated, and returns whether the parser accepted the input.

use std::ffi::OsString;

use cudascout_action::Arg;
use cudascout_base::{Arch, Os, Platform, System};

use crate::call::{Call, Role};
use crate::headers::{
    Directives, Markers, SearchPath, assembly, depfile, executed, preprocessed, probes, sizes,
};
use crate::plan::{DryRun, Planned};
use crate::rewrites::relocate::Folders;
use crate::rewrites::{only_arch, stable_names};
use crate::toolchain::Toolchain;

fn system() -> System {
    System::new(Platform::new(Os::Linux, Arch::X86_64))
}

fn call_of(line: &str) -> (Call, Folders) {
    let call = Call::read(&Vec::from_iter(line.split(' ').map(OsString::from)), &system());
    let folders = Folders::of(&call, &Toolchain::new("/cuda/bin/nvcc".into(), system()), true);
    (call, folders)
}

fn usual_call() -> (Call, Folders) {
    call_of("-ptx /src/k.cu -I/include")
}

/// Parses `line` as nvcc arguments, and checks that every path survives the round trip through the
/// form that the cache stores.
pub fn command_line(line: &str) -> bool {
    let (call, Folders { roots, .. }) = call_of(line);
    for flag in &call.flags {
        assert_eq!(
            roots.resolve_stored_path(&roots.to_stored_path(&flag.value)).as_ref(),
            Some(&flag.value)
        );
    }
    assert_eq!(call.without(&[]).len(), call.args.len());
    let _ = (call.depfile(), call.threads(), call.without(&[Role::Threads]));
    assert_eq!(Call::read_for_host(&call.args, &system()).without(&[]).len(), call.args.len());
    _ = only_arch::narrowed(&call, &[86], &|| None);
    call.is_compile() && call.check().is_ok()
}

/// Parses `printed` as the output of `nvcc --dryrun` or `gcc -v`, and checks that no step reads a
/// file before it is written.
pub fn printed(printed: &str) -> bool {
    let (call, system) = (&usual_call().0, &system());
    let steps = DryRun { printed, temporary_folder: "/t", call, system }.steps().ok();
    let mut plan = steps.and_then(|(steps, warnings)| Planned::of(call, steps, warnings));
    if let Some(Planned::Cuda(plan)) = &mut plan {
        stable_names::apply(plan);
        for step in &plan.steps {
            _ = (step.title(), step.args.iter().map(Arg::to_string).count());
            for (_, source) in &step.inputs {
                assert!(
                    source.step <= step.index
                        && plan.steps[source.step].outputs.contains(&source.output)
                );
            }
        }
    }
    plan.is_some()
        || SearchPath::parse(printed).inspect(|search| _ = search.folders_for(false)).is_some()
}

/// Runs the C++ source scanners on `bytes`, and checks that the list of headers found survives the
/// round trip through the form that the cache stores.
pub fn source(bytes: &[u8]) -> bool {
    _ = (probes(&[&Directives::read(bytes)]), stable_names::with_stable_folder(bytes));
    _ = (
        assembly::reads_files(bytes),
        executed::includes(bytes, "k.cu"),
        sizes::fractions_by_header(bytes),
    );
    assert_eq!(preprocessed::with_paths(bytes, |path| Some(path.to_owned())), bytes);
    let Ok(Markers { prerequisites, .. }) = Markers::read(bytes) else { return false };
    let roots = &usual_call().1.roots;
    assert_eq!(depfile::unpack(&depfile::pack(&prerequisites, roots), roots), Some(prerequisites));
    true
}
