use cudascout_base::{Error, Result, files};
use cudascout_bundle::{Bundle, BundleOptions, BundledWheel, Record, bundle, bundle_wheel};
use cudascout_engine::Request;
use cudascout_wheel::is_wheel;
use serde_json::json;

use crate::needs::NeedsTable;
use crate::output::{Output, mebibytes};
use crate::table::{Cell, Table};
use crate::{args, json};

pub fn run(request: &Request, arguments: args::Bundle, output: &Output) -> Result<()> {
    let args::Bundle { programs, out_dir, with, without } = arguments;
    let options = BundleOptions { programs, with, without, folder: out_dir };
    match options.programs.iter().filter(|path| is_wheel(path)).count() {
        0 => bundle_programs(request, &options, output),
        wheels if wheels == options.programs.len() => bundle_wheels(request, &options, output),
        _ => Err(Error::invalid("wheels and programs cannot be bundled in one command")),
    }
}

fn bundle_wheels(request: &Request, options: &BundleOptions, output: &Output) -> Result<()> {
    let mut results = Vec::new();
    for input in &options.programs {
        let BundledWheel { path, requirements, search_paths, warnings } =
            bundle_wheel(request, input, options)?;
        warnings.iter().for_each(|warning| output.warn(warning));
        if output.is_json {
            let files =
                search_paths.iter().map(|(file, rpath)| json!({ "path": file, "rpath": rpath }));
            results.push(json!({
                "path": json::path(&files::absolute(&path))?,
                "requirements": requirements,
                "files": Vec::from_iter(files),
                "warnings": warnings,
            }));
            continue;
        }
        let mut changes = Table::indented();
        for requirement in &requirements {
            changes.row([Cell::plain("requires"), Cell::plain(requirement)]);
        }
        for (file, rpath) in &search_paths {
            let rpath = if rpath.is_empty() { "none" } else { rpath };
            changes.row([Cell::plain("rpath"), Cell::plain(format!("{file}: {rpath}"))]);
        }
        output.text(format_args!("{}\n{changes}", path.display()))?;
    }
    if output.is_json { output.json(json!({ "wheels": results })) } else { Ok(()) }
}

fn bundle_programs(request: &Request, options: &BundleOptions, output: &Output) -> Result<()> {
    let out_dir = &options.folder;
    let folder = files::absolute(out_dir);
    let path = output.is_json.then(|| json::path(&folder)).transpose()?;
    let Bundle { record, warnings } = bundle(request, options)?;
    warnings.iter().for_each(|warning| output.warn(warning));
    match path {
        Some(path) => {
            output.json(json::merge(json!({ "path": path, "warnings": warnings }), json!(record)))
        }
        None => output.text(format_args!(
            "{}: {}\n{}",
            out_dir.display(),
            mebibytes(record.bytes),
            to_text(&record)
        )),
    }
}

fn to_text(record: &Record) -> String {
    let mut files = Table::indented();
    record.programs.iter().for_each(|program| files.row([Cell::plain(program)]));
    for library in &record.libraries {
        let size = Cell::plain(mebibytes(library.bytes));
        files.row([Cell::plain(&library.path), Cell::optional(library.version.as_ref()), size]);
    }
    let mut needs = NeedsTable::new();
    match &record.driver {
        Some(driver) => needs.add_gpus(driver, &record.gpus, &record.partial_gpus),
        None => needs.add(
            "driver",
            "unknown: the bundled files do not show which CUDA they were built with, if any",
        ),
    }
    needs.add_system(record.glibc.as_ref(), &record.libstdcxx);
    let libraries = record.system_libraries.join(", ");
    needs.add("libraries", if libraries.is_empty() { "none" } else { &libraries });
    format!("{files}{needs}")
}
