//! Scripts that stand in for compilers. Under `--cache` each goes through the cache, and elsewhere it is the
//! compiler, so a build folder that has recorded one always works.

use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use cudascout_base::Context;
use cudascout_base::{Error, Result, System, files, is_host_compiler, storage, vars};
use cudascout_store::Digest;

use super::item::Item;
use super::plan::Plan;
use super::sync::{self, in_writable_homes};

/// Not `bin`: CMake would then search the folders beside it for packages.
const PROGRAMS: &str = "programs";
/// clang-scan-deps and clangd look for clang's own headers in these, beside the folder of the compiler.
const BESIDE_PROGRAMS: [&str; 3] = ["lib", "lib64", "include"];

/// A folder with a stand-in for each gcc and clang in `folder`, if that has any.
pub fn for_folder(folder: &Path, system: &System) -> Result<Option<PathBuf>> {
    let names = files::names(folder, is_host_compiler).unwrap_or_default();
    let paths = names.iter().map(|name| folder.join(name));
    let compilers = Vec::from_iter(
        paths.filter(|path| path.metadata().is_ok_and(|file| files::is_executable(&file))),
    );
    (!compilers.is_empty()).then(|| make(folder, &compilers, Plan::default(), system)).transpose()
}

/// A stand-in for the gcc or clang at an absolute path.
pub fn for_compiler(compiler: &Path, system: &System) -> Result<PathBuf> {
    let mut plan = Plan::default();
    link_neighbours(&mut plan, PROGRAMS, compiler)?;
    Ok(make(compiler, &[compiler.to_owned()], plan, system)?.join(files::name_of(compiler)))
}

/// Adds the stand-ins to a plan, and gives their folder. Builds keep its path, which depends on `owner` alone.
fn make(owner: &Path, compilers: &[PathBuf], mut plan: Plan, system: &System) -> Result<PathBuf> {
    for compiler in compilers {
        let name = files::name_of(compiler);
        plan.add(format!("{}/{name}", storage::BEHIND_STAND_INS), Item::Link(compiler.clone()));
        // As the compiler may be a link into another folder, so is its stand-in. CMake looks in both.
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
    let name = format!("{}{}", storage::HOST_STAND_INS, &Digest::default().text(owner).hex()[..16]);
    in_writable_homes(system, |homes| {
        let folder = homes.join(&name);
        sync::bring_up_to_date(&folder, &plan, b"").map(|_| folder.join(PROGRAMS))
    })
}

/// CMake looks for `ar` and the like beside a compiler, so this links to the other programs of its folder.
fn link_neighbours(plan: &mut Plan, within: &str, compiler: &Path) -> Result<()> {
    let folder = compiler.parent().unwrap_or(compiler);
    // CMake searches this one anyway, and it has thousands.
    if files::real_or_same(folder) != Path::new("/usr/bin") {
        let others =
            files::names(folder, |name| name != files::name_of(compiler)).cannot("read", folder)?;
        others.iter().for_each(|name| plan.link_into(within, &folder.join(name)));
    }
    Ok(())
}

pub(super) fn script(compiler: &Path) -> Result<Item> {
    let unfit =
        || Error::unsupported(format!("a script cannot name {compiler:?}: it is not UTF-8"));
    let quoted = compiler.to_str().ok_or_else(unfit)?.replace('\'', r"'\''");
    // ccache knows a compiler by its size and time, so the script must change when the compiler does.
    let file = compiler.metadata().cannot("read", compiler)?;
    let time = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    let (size, seconds, wrapper) = (file.len(), time.unwrap_or_default().as_secs(), vars::WRAPPER);
    // ccache, started as `gcc`, starts the first other `gcc` on `PATH`. That must not be this script again.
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
