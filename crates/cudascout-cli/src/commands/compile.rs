use std::path::PathBuf;

use cudascout_action::interrupt;
use cudascout_base::{Result, vars};
use cudascout_compile::{Compilation, Emit, Event, FileOptions, Session, Sources};
use cudascout_engine::Request;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::args::{self, Compile};
use crate::json;
use crate::output::Output;
use crate::process::Process;
use crate::remote::Relay;

pub fn run(request: Request, compile: &Compile, process: &Process, output: &Output) -> Result<()> {
    let system = request.machine()?;
    let Some(relay) = Relay::start(&system, process, output)? else {
        return compile_all(request, compile, process, output);
    };
    let (name, folder) = relay.variable();
    let compiled =
        compile_all(request.system(system.with_var(name, folder)), compile, process, output);
    relay.finish(output);
    compiled
}

fn compile_all(
    request: Request,
    compile: &Compile,
    process: &Process,
    output: &Output,
) -> Result<()> {
    let system = request.machine()?;
    let user_path =
        |path: &PathBuf| system.parse_user_path(path.as_os_str()).unwrap_or(path.clone());
    let compilation = compilation(compile, compile.includes.iter().map(user_path));
    compilation.check()?;
    let toolkit = request.clone().for_compiling().find()?;
    output.warnings(toolkit.trail().warnings());

    let explains = compile.explain || toolkit.system().is_on(vars::EXPLAIN);
    let style = ProgressStyle::with_template("{bar:30.cyan} {pos}/{len} {elapsed} {wide_msg}");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is well formed"));
    let on_event = |event: Event<'_>| match event {
        Event::Planned(count) => {
            bar.set_length(count as u64);
            bar.enable_steady_tick(std::time::Duration::from_secs(1));
        }
        Event::Note(text) => bar.suspend(|| output.note(text)),
        Event::Warning(text) => bar.suspend(|| output.warn(text)),
        Event::Compiling(source, reason) => {
            bar.set_message(source.file_name().unwrap_or_default().display().to_string());
            if explains {
                bar.suspend(|| output.note(reason.explain(source)));
            }
        }
        Event::Finished(_, diagnostics) => {
            bar.inc(1);
            bar.suspend(|| output.stderr_line(diagnostics));
        }
    };
    let emit = match compile.emit {
        args::Emit::Ptx => Emit::Ptx,
        args::Emit::Cubin => Emit::Cubin,
        args::Emit::Fatbin => Emit::Fatbin,
        args::Emit::Obj => Emit::Objects,
        args::Emit::Lib => Emit::Library("kernels".to_owned()),
    };
    let session = Session::new(
        &toolkit,
        &user_path(&compile.out_dir),
        compile.jobs.map(usize::from),
        &on_event,
    )?;
    let query_hardware = || process.hardware(&request).ok();
    let compiled = interrupt::deferred_during(|| {
        session.with_hardware_query(&query_hardware).compile(&compilation, &emit)
    });
    bar.finish_and_clear();
    let (mut compiled, _) = compiled?;

    if output.is_json {
        let outputs = compiled.iter().map(|compiled| {
            Ok(json!({ "input": json::path(&compiled.input)?, "path": json::path(&compiled.path)?, "cached": compiled.is_cached }))
        });
        return output.json(json!({ "outputs": outputs.collect::<Result<Value>>()? }));
    }
    compiled.dedup_by(|a, b| a.path == b.path);
    compiled.iter().try_for_each(|compiled| output.path(&compiled.path))
}

fn compilation(compile: &Compile, includes: impl Iterator<Item = PathBuf>) -> Compilation {
    let (folders, files) = compile.files.iter().cloned().partition(|path| path.is_dir());
    let define = |options: FileOptions, text: &String| match text.split_once('=') {
        Some((name, value)) => options.define(name, value),
        None => options.define(text, None),
    };
    let mut common = includes.fold(FileOptions::default(), FileOptions::include);
    common = compile.defines.iter().fold(common, define);
    common = compile.flags.iter().fold(common, FileOptions::flag);
    if !compile.arch.is_empty() {
        common = common.arch(&compile.arch.join(";"));
    }
    let sources = Sources { files, folders, ..Sources::default() };
    Compilation { sources, common, ..Compilation::default() }
}
