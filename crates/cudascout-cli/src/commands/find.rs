use cudascout_base::{Error, Result};
use cudascout_catalog as catalog;
use cudascout_engine::{Found, Request};
use serde_json::json;

use crate::args::Find;
use crate::json;
use crate::output::Output;

pub fn run(request: &Request, find: &Find, output: &Output) -> Result<()> {
    let entry = catalog::lookup(find.kind.parse()?, &find.name)?;
    let toolkit = request.toolkit_for(entry)?;
    let all = find.all.then(|| toolkit.locate_all(entry.kind, entry.name)).transpose()?;
    let found = match (toolkit.locate_entry(entry), &all) {
        (Err(not_found), Some(others)) if !others.is_empty() => {
            return print_other_copies(&not_found, others, output);
        }
        (found, _) => found?,
    };

    output.warnings(found.warnings());
    let os = toolkit.system().target().os();
    let major_in_name = |name: &str| Some(entry.parse(name, os)?.version?.major());
    let file_name = found.path().file_name().unwrap_or_default().to_string_lossy();
    if major_in_name(find.name.trim())
        .zip(major_in_name(&file_name))
        .is_some_and(|(typed, selected)| typed != selected)
    {
        output.note(format_args!("the selected toolkit has {file_name}; `--cuda` selects another"));
    }

    if output.is_json {
        let mut fields = json::found(&found)?;
        if let Some(all) = &all {
            fields["matches"] = all.iter().map(json::found).collect::<Result<_>>()?;
        }
        return output.json(json::merge(fields, json!({ "trail": json::trail(found.trail()) })));
    }
    if find.explain {
        output.trail(found.trail());
    } else if found.is_borrowed() {
        let anchor = toolkit.anchor().root().display();
        output.note(format_args!(
            "{entry} is borrowed from another installation, found by {}; the selected toolkit is \
             in {anchor}",
            found.via()
        ));
    }
    all.unwrap_or(vec![found]).iter().map(Found::path).try_for_each(|path| output.path(path))
}

/// Prints the copies that `--all` found in other toolkits, when the selected toolkit has none.
fn print_other_copies(not_found: &Error, others: &[Found], output: &Output) -> Result<()> {
    if !output.is_json {
        output.note(format_args!(
            "{}; the copies listed belong to other toolkits",
            not_found.message()
        ));
        return others.iter().try_for_each(|other| output.path(other.path()));
    }
    let mut fields = json::found(&others[0])?;
    for field in ["path", "version", "cuda", "source", "via", "borrowed"] {
        fields[field].take();
    }
    fields["matches"] = others.iter().map(json::found).collect::<Result<_>>()?;
    output.json(json::merge(fields, json!({ "trail": json::trail(not_found.trail()) })))
}
