//! *Wrappers* are scripts that take the place of compilers. Under `--cache` a wrapper
//! runs its compiler through the cache; otherwise it runs the compiler directly. So a build folder
//! that has recorded a wrapper's path works either way.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use cudascout_base::Context;
use cudascout_base::{Error, Result, System, files, is_host_compiler, storage, vars};
use cudascout_store::Digest;

use super::item::Item;
use super::plan::Plan;
use super::sync::{self, in_writable_homes};

/// The subfolder with the wrapper scripts for gcc and clang, which goes on `PATH`. If it were
/// called `bin`, CMake would search the folders beside it for packages.
const PROGRAMS: &str = "programs";
/// clang-scan-deps and clangd look for clang's built-in headers in these folders, next to the
/// compiler's folder.
const BESIDE_PROGRAMS: [&str; 3] = ["lib", "lib64", "include"];

/// Creates a folder with a wrapper for each gcc and clang in `folder`, and returns its path.
/// Returns `None` if `folder` has no such compiler.
pub fn for_folder(folder: &Path, system: &System) -> Result<Option<PathBuf>> {
    let names = files::names(folder, is_host_compiler).unwrap_or_default();
    let paths = names.iter().map(|name| folder.join(name));
    let compilers = Vec::from_iter(
        paths.filter(|path| path.metadata().is_ok_and(|file| files::is_executable(&file))),
    );
    (!compilers.is_empty()).then(|| make(folder, &compilers, Plan::default(), system)).transpose()
}

/// Creates a wrapper for the gcc or clang at an absolute path, and returns the wrapper's path.
pub fn for_compiler(compiler: &Path, system: &System) -> Result<PathBuf> {
    let mut plan = Plan::default();
    link_neighbours(&mut plan, PROGRAMS, compiler)?;
    Ok(make(compiler, &[compiler.to_owned()], plan, system)?.join(files::name_of(compiler)))
}

/// Adds wrappers for `compilers` to `plan`, writes the plan to disk, and returns the folder of the
/// wrappers. Builds record that path, so it depends only on `owner`.
fn make(owner: &Path, compilers: &[PathBuf], mut plan: Plan, system: &System) -> Result<PathBuf> {
    for compiler in compilers {
        let name = files::name_of(compiler);
        plan.add(
            format!("{}/{name}", storage::REAL_COMPILERS_FOLDER),
            Item::Link(compiler.clone()),
        );
        // CMake looks for tools both beside a compiler and beside the target of its symlink. So the
        // wrapper is a symlink too, into a folder that mirrors the target's.
        plan.add(format!("{PROGRAMS}/{name}"), Item::Link(format!("../real/{name}/{name}").into()));
        plan.add(format!("real/{name}/{name}"), script(compiler)?);
        let real = files::real_or_same(compiler);
        if real.parent() != compiler.parent().map(files::real_or_same).as_deref() {
            link_neighbours(&mut plan, &format!("real/{name}"), &real.with_file_name(name))?;
        }
    }
    let prefix = compilers[0].ancestors().nth(2).unwrap_or(owner);
    for name in BESIDE_PROGRAMS.into_iter().filter(|name| prefix.join(name).is_dir()) {
        plan.add(name, Item::Link(prefix.join(name)));
    }
    // `prune` removes the folder once the compiler, or the folder of compilers, is gone.
    plan.roots.push(owner.to_owned());
    let name =
        format!("{}{}", storage::HOST_WRAPPERS_PREFIX, &Digest::default().text(owner).hex()[..16]);
    in_writable_homes(system, |homes| {
        let folder = homes.join(&name);
        sync::bring_up_to_date(&folder, &plan, b"").map(|_| folder.join(PROGRAMS))
    })
}

/// Adds links to the other programs in the compiler's folder, because CMake looks for `ar` and
/// similar tools beside the compiler.
fn link_neighbours(plan: &mut Plan, subfolder: &str, compiler: &Path) -> Result<()> {
    let folder = compiler.parent().unwrap_or(compiler);
    // CMake searches `/usr/bin` anyway, and it has thousands of programs.
    if files::real_or_same(folder) != Path::new("/usr/bin") {
        let others =
            files::names(folder, |name| name != files::name_of(compiler)).cannot("read", folder)?;
        others.iter().for_each(|name| plan.link_into(subfolder, &folder.join(name)));
    }
    Ok(())
}

/// Returns the wrapper script for `compiler`.
pub(super) fn script(compiler: &Path) -> Result<Item> {
    let not_utf8 = || {
        Error::unsupported(format!(
            "cannot write a wrapper script for {compiler:?}: the path is not UTF-8"
        ))
    };
    let quoted = compiler.to_str().ok_or_else(not_utf8)?.replace('\'', r"'\''");
    // ccache identifies a compiler by its size and modification time, so the script must change
    // whenever the compiler does.
    let metadata = compiler.metadata().cannot("read", compiler)?;
    let time = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let (size, seconds, wrapper) =
        (metadata.len(), time.unwrap_or_default().as_secs(), vars::WRAPPER);
    // When ccache is started as `gcc`, it runs the first other `gcc` on `PATH`. The script removes
    // its own folder from `PATH`, so that the two do not call each other forever.
    let leave_path = r#"case $0:$PATH in */programs/*:*"${0%/*}:"*) PATH=${PATH%%"${0%/*}:"*}${PATH#*"${0%/*}:"} ;; esac"#;
    Ok(Item::Script(format!(
        r#"#!/bin/sh
# Made by cudascout, for a compiler of size {size} and time {seconds}.
# Under `cudascout run --cache` it goes through the cache; elsewhere it is that compiler.
{leave_path}
set -- '{quoted}' "$@"
eval "exec ${wrapper}" '"$@"'
"#
    )))
}
