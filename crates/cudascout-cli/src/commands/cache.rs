use cudascout_base::Result;
use cudascout_engine::Request;
use cudascout_engine::prelude::*;
use cudascout_nvcc::KernelCache;
use serde_json::json;

use crate::args::CacheAction;
use crate::json;
use crate::output::{Output, mebibytes};

pub fn run(request: &Request, action: CacheAction, output: &Output) -> Result<()> {
    let cache = KernelCache::new(&request.machine()?)?;
    let bytes = match action {
        CacheAction::Dir => return output.path_result(cache.path()),
        CacheAction::Size => cache.size(),
        CacheAction::Clean => cache.clean()?,
    };
    match action {
        _ if output.is_json => {
            output.json(json!({ "path": json::path(cache.path())?, "bytes": bytes }))
        }
        CacheAction::Size => output.text(format_args!("{bytes}\n")),
        _ => {
            output.note(format_args!("removed {}", mebibytes(bytes)));
            Ok(())
        }
    }
}
