use cudascout_base::Result;
use cudascout_engine::Request;
use cudascout_install::Pruned;
use serde_json::json;

use crate::json;
use crate::output::{Output, counted, mebibytes};

pub fn run(request: &Request, is_dry_run: bool, output: &Output) -> Result<()> {
    let Pruned { removed, bytes, kept } =
        cudascout_install::prune(&request.machine()?, is_dry_run)?;
    if output.is_json {
        return output.json(json!({ "removed": json::paths(&removed)?, "bytes": bytes, "kept": json::paths(&kept)? }));
    }
    removed.iter().try_for_each(|path| output.path(path))?;
    kept.iter().for_each(|file| {
        output.note(format_args!("kept {}, which cudascout did not create", file.display()))
    });
    let (items, size) = (counted(removed.len(), "item", "items"), mebibytes(bytes));
    match (removed.len(), is_dry_run) {
        (0, _) => output.note("there is nothing to remove"),
        (_, true) => output.note(format_args!("would remove {items} ({size})")),
        (_, false) => output.note(format_args!("removed {items} ({size})")),
    }
    Ok(())
}
