//! Standing in for nvcc in any build.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use cudascout_base::{Result, System, files, storage, vars};
use cudascout_engine::prelude::*;

use crate::cache::Miss;
use crate::call::{Call, Uncached};
use crate::compiler::{Compiler, Outcome};
use crate::toolchain::Toolchain;

/// What became of a call.
pub enum Wrapped {
    /// It is over.
    Done(Outcome),
    /// It is no compile. The caller runs this in its own place, with its own streams.
    Passed(Command),
}

/// Does what `nvcc` would with `words`. `on_miss` hears of a source that has to be compiled.
pub fn wrap(
    nvcc: &Path,
    words: &[OsString],
    system: &System,
    on_miss: &dyn Fn(&Path, &Miss),
) -> Result<Wrapped> {
    let nvcc = storage::plain_nvcc(system.on_path(nvcc).unwrap_or_else(|| files::absolute(nvcc)));
    let is_off = system.text_var(vars::CACHE).is_some() && !system.is_on(vars::CACHE);
    // A launcher or a script may well start the stand-in again.
    let system = system.clone().without_var(vars::WRAPPER);

    let files = [nvcc.clone(), nvcc.with_file_name("nvcc.profile")];
    let compiler = Compiler::new(Toolchain::new(nvcc, &files, system), false)?;
    let call = Call::read(words, &compiler.toolchain.system);
    if call.is_compile() && !is_off {
        return compiler
            .compile(&call, &[], &|miss| on_miss(call.source(), miss))
            .map(Wrapped::Done);
    }
    if !is_off {
        compiler.count_uncached(&Uncached::NotACompile);
    }
    let mut command = compiler.toolchain.command();
    command.args(words);
    Ok(Wrapped::Passed(command))
}
