use cudascout_base::{Error, Result};
use cudascout_catalog::{self as catalog, Kind, Tie};
use cudascout_engine::{Library, Request};
use serde_json::{Value, json};

use crate::json;
use crate::output::{GOOD, Output};
use crate::table::{Cell, Table};

pub fn run(request: &Request, names: &[String], output: &Output) -> Result<()> {
    let names = names.iter().flat_map(|list| list.split(',')).filter(|name| !name.is_empty());
    let entries = names.map(|name| catalog::lookup(Kind::Lib, name)).collect::<Result<Vec<_>>>()?;
    // Select the toolkit for a library other than the driver, if one is named. Only the driver
    // loads without a toolkit.
    let most_demanding = entries.iter().min_by_key(|entry| entry.tie == Tie::Driver);
    let toolkit =
        request.toolkit_for(*most_demanding.ok_or(Error::invalid("no library is named"))?)?;
    output.warnings(toolkit.trail().warnings());

    let mut loaded: Vec<Library> = Vec::new();
    for entry in entries {
        // SAFETY: the user asked to load these libraries, and this process does nothing else.
        let library = unsafe { toolkit.load(entry.name) }?;
        for library in library.dependencies().iter().chain([&library]) {
            if loaded.iter().all(|known| known.handle() != library.handle()) {
                loaded.push(library.clone());
            }
        }
    }

    if output.is_json {
        let loaded = loaded.iter().map(|library| {
            let path = json::path(library.path())?;
            Ok(json!({ "name": library.name(), "path": path, "source": library.source().as_str() }))
        });
        return output.json(json!({ "loaded": loaded.collect::<Result<Value>>()? }));
    }
    let mut table = Table::default();
    for library in &loaded {
        let path = Cell::plain(library.path().display());
        table.row([Cell::styled(library.name(), GOOD), Cell::plain(library.source()), path]);
    }
    output.text(table)
}
