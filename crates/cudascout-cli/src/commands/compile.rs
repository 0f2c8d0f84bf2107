use std::path::PathBuf;

use cudascout::internal::vars;
use cudascout::{Request, Result};
use cudascout_build::Kernels;
use cudascout_build::internal::{Emit, Event, Session};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::{Value, json};

use crate::args::{self, Compile};
use crate::json;
use crate::output::Output;

pub fn run(request: Request, compile: &Compile, output: &Output) -> Result<()> {
    let system = request.machine()?;
    let typed = |path: &PathBuf| system.typed_path(path.as_os_str()).unwrap_or(path.clone());
    let kernels = compile.includes.iter().map(typed).fold(kernels(compile), Kernels::include);
    kernels.check()?;
    let toolkit = request.for_compiling().find()?;
    output.warnings(toolkit.trail().warnings());

    let explains = compile.explain || toolkit.system().is_on(vars::EXPLAIN);
    let style = ProgressStyle::with_template("{bar:30.cyan} {pos}/{len} {elapsed} {wide_msg}");
    let bar = ProgressBar::no_length().with_style(style.expect("the template is well formed"));
    let observe = |event: Event<'_>| match event {
        Event::Planned(count) => {
            bar.set_length(count as u64);
            bar.enable_steady_tick(std::time::Duration::from_secs(1));
        }
        Event::Note(text) => bar.suspend(|| output.note(text)),
        Event::Stale(source, reason) => {
            bar.set_message(source.file_name().unwrap_or_default().display().to_string());
            if explains {
                bar.suspend(|| {
                    output.note(format_args!("compiling {}: {reason}", source.display()))
                });
            }
        }
        Event::Finished(_, diagnostics) => {
            bar.inc(1);
            bar.suspend(|| output.aside(diagnostics));
        }
    };
    let emit = match compile.emit {
        args::Emit::Ptx => Emit::Ptx,
        args::Emit::Cubin => Emit::Cubin,
        args::Emit::Fatbin => Emit::Fatbin,
        args::Emit::Obj => Emit::Objects,
        args::Emit::Lib => Emit::Library("kernels".to_owned()),
    };
    let session =
        Session::new(&toolkit, &typed(&compile.out_dir), compile.jobs.map(usize::from), &observe)?;
    let made = session.compile(&kernels, &emit);
    bar.finish_and_clear();
    let mut made = made?;

    if output.is_json {
        let outputs = made.iter().map(|made| {
            Ok(json!({ "input": json::path(&made.input)?, "path": json::path(&made.path)?, "cached": made.is_cached }))
        });
        return output.json(json!({ "outputs": outputs.collect::<Result<Value>>()? }));
    }
    made.dedup_by(|a, b| a.path == b.path);
    made.iter().try_for_each(|made| output.path(&made.path))
}

fn kernels(compile: &Compile) -> Kernels {
    let source = |kernels: Kernels, path: &PathBuf| {
        if path.is_dir() { kernels.dir(path) } else { kernels.file(path) }
    };
    let define = |kernels: Kernels, text: &String| match text.split_once('=') {
        Some((name, value)) => kernels.define(name, value),
        None => kernels.define(text, None),
    };
    let kernels = compile.files.iter().fold(Kernels::new(), source);
    let kernels = compile.defines.iter().fold(kernels, define);
    let kernels = compile.flags.iter().fold(kernels, Kernels::flag);
    if compile.arch.is_empty() { kernels } else { kernels.exact_arch(&compile.arch.join(";")) }
}
