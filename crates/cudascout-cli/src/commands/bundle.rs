use cudascout_base::{Result, files};
use cudascout_bundle::{Bundle, GpuRecord, Order, Record, bundle};
use cudascout_engine::Request;
use serde_json::json;

use crate::output::{Output, mebibytes};
use crate::table::{Cell, Table};
use crate::{args, json};

pub fn run(request: &Request, arguments: args::Bundle, output: &Output) -> Result<()> {
    let args::Bundle { programs, out_dir, with, without } = arguments;
    let folder = files::absolute(&out_dir);
    let path = output.is_json.then(|| json::path(&folder)).transpose()?;
    let Bundle { record, warnings } =
        bundle(request, &Order { programs, with, without, folder: out_dir.clone() })?;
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
    let (mut files, mut needs) = (Table::indented(), Table::indented());
    record.programs.iter().for_each(|program| files.row([Cell::plain(program)]));
    for library in &record.libraries {
        let size = Cell::plain(mebibytes(library.bytes));
        files.row([Cell::plain(&library.path), Cell::optional(library.version.as_ref()), size]);
    }
    let mut need = |title: &str, what: String| needs.row([Cell::plain(title), Cell::plain(what)]);
    if let Some(driver) = &record.driver {
        need("driver", format!("{driver} or later"));
        let mut by_driver: Vec<_> = record.gpus.iter().collect();
        by_driver.sort_by_key(|gpu| &gpu.driver);
        for gpus in by_driver.chunk_by(|a, b| a.driver == b.driver) {
            let GpuRecord { driver: theirs, .. } = gpus[0];
            let names = Vec::from_iter(gpus.iter().map(|gpu| &*gpu.arch)).join(", ");
            match theirs == driver {
                true => need("GPU", names),
                false => need("", format!("or with driver {theirs}: {names}")),
            }
        }
        if record.gpus.is_empty() {
            need("GPU", "no desktop or server GPU suits all of its code".to_owned());
        }
    }
    if record.driver.is_none() {
        need(
            "driver",
            "one for the CUDA that it was built with, if any; its files do not tell".to_owned(),
        );
    }
    let libraries = Some(record.system_libraries.join(", ")).filter(|list| !list.is_empty());
    need("libraries", libraries.unwrap_or("none".to_owned()));
    format!("{files}The machine that runs it needs:\n{needs}")
}
