//! Lets a cached result be reused after the project or the toolkit has moved to another folder.
//!
//! The folders that a call names are its *roots*. The cache key and the facts store each path
//! relative to a root, so they also match in a copy elsewhere. A result's contents are never
//! patched. If a path may have ended up in the result, the result gets a *path fact*: the condition
//! that those folders have not moved.
//!
//! **Why it is right.** With the same files at the same relative paths, the preprocessor's output
//! is the same except for the roots in it. A root can then matter in these ways and no others, and
//! each adds a path fact:
//!
//! - It appears outside the line markers, as after `__FILE__`.
//! - Code reads the line markers, with `__builtin_FILE` or `__builtin_source_location`.
//! - A compiler reads them, for debug information or for a message.
//! - fatbinary gets it as an argument.
//! - The module ID, which has a hash of the source's real path, is in the name of a symbol.
//! - A file was found by a path that would not move with its root, as with an absolute `#include`.
//!
//! That list is known to be complete for gcc and for PTX. With another host compiler, or with
//! binary IR, no folder may move.
//!
//! A root with a fixed name such as `/cudascout/project` appears in the output under that name, so
//! it may still move. The result depends on its real path only where that can matter, as for an
//! absolute `#include`.

mod path_facts;

use std::path::{Component, Path, PathBuf};

use cudascout_action::{Key, Roots};
use cudascout_base::files::{self, Identity};
use cudascout_base::{System, storage};

use super::fixed_names::FixedNames;
use crate::call::{Call, Driver, Role};
use crate::toolchain::{Toolchain, variables};

pub const NAME: &str = "relocate 2";

/// The folders that one compile uses: those of the toolkit, the source and the include path.
pub struct Folders {
    /// The folders, such as the checkout, that may have other paths in a later build that reuses
    /// the result. The first `toolkit_count` belong to the toolkit.
    pub roots: Roots,
    toolkit_count: usize,
    pub fixed_names: FixedNames,
    /// The current folder as `PWD` spells it, symlinks included. Debug information records this
    /// spelling.
    pub working_folder: String,
    real_source: String,
    /// The include folders, in order: first the `included_by_flags` from flags, then those from
    /// environment variables.
    included: Vec<String>,
    included_by_flags: usize,
    /// The `OLD` of each `-ffile-prefix-map=OLD=NEW`.
    mapped: Vec<String>,
}

impl Folders {
    /// Collects the folders of a call. If `allows_fixed_names` is set, some may get fixed names
    /// such as `/cudascout/project`.
    pub fn of(call: &Call, toolchain: &Toolchain, allows_fixed_names: bool) -> Self {
        let in_flags = call
            .flags
            .iter()
            .filter(|f| matches!(f.role, Role::IncludeFolder | Role::SystemFolder));
        let in_variables =
            variables::FOLDERS.iter().flat_map(|name| toolchain.system.entries(name));
        let mut included = Vec::from_iter(in_flags.map(|flag| flag.value.clone()));
        let included_by_flags = included.len();
        included.extend(in_variables.map(path_string));
        let old = |map: &str| map.split('=').next().unwrap_or_default().to_owned();
        let mapped = Vec::from_iter(call.values(Role::PrefixMap).map(old));

        // The `CUDA_HOME` that `--cache` generates has symlinks into the one without `--cache`, so
        // both paths of a folder are kept.
        let with_real = |folder: String| [real_path_string(&folder), folder].into_iter().rev();
        let spellings = Vec::from_iter(included.iter().cloned().flat_map(with_real));
        let homes = spellings.iter().filter_map(|folder| storage::home_containing(folder.as_ref()));
        let toolkits = (call.driver == Driver::Nvcc).then(|| toolkits_around(&toolchain.program));
        let mut roots =
            topmost(toolkits.into_iter().flatten().chain(homes.map(path_string)).collect());
        let toolkit_count = roots.len();

        let files = call.values(Role::Source).chain(call.values(Role::PreInclude));
        let named = files.filter_map(|file| Path::new(file).parent()).map(path_string);
        let named = named.chain(included.clone()).chain(mapped.clone());
        let absolute =
            Vec::from_iter(named.filter(|folder| folder.starts_with('/')).flat_map(with_real));

        let (working_folder, real_source) =
            (working_folder(&toolchain.system), real_path_string(&path_string(call.source())));
        let mut fixed_names = FixedNames::default();
        if allows_fixed_names {
            let relative = Path::new(&real_source).parent().map(path_string).into_iter();
            let all =
                absolute.iter().cloned().chain(with_real(working_folder.clone())).chain(relative);
            fixed_names = FixedNames::choose(&roots, &Vec::from_iter(all), call, &toolchain.system);
        }
        let is_new = |folder: &&str| !roots.iter().any(|known| known == folder);
        roots.extend(Vec::from_iter(fixed_names.real_folders().filter(is_new).map(str::to_owned)));
        let known = Roots::new(roots.clone());
        roots.extend(topmost(
            absolute.into_iter().filter(|folder| known.containing(folder).is_none()).collect(),
        ));
        Self {
            roots: Roots::new(roots),
            toolkit_count,
            fixed_names,
            working_folder,
            real_source,
            included,
            included_by_flags,
            mapped,
        }
    }

    /// Returns the part of the cache key for what the include folders' names do not show: where
    /// their symlinks lead, which of them are the same folder, and how much of each root a prefix
    /// map covers.
    pub fn key(&self) -> Key {
        let identity = |folder: &String| {
            let entry = Path::new(".").join(folder).metadata().ok().filter(|entry| entry.is_dir());
            entry.map(|entry| Identity::of(folder.as_ref(), &entry))
        };
        let identities = Vec::from_iter(self.included.iter().map(identity));
        let described = self.included.iter().zip(&identities).map(|(folder, identity)| {
            let first_same =
                identities.iter().position(|other| other.is_some() && other == identity);
            let real = real_path_string(folder);
            let has_link = identity.is_some() && Path::new(&real) != without_dots(folder);
            format!("{first_same:?} {:?}", has_link.then(|| self.roots.to_stored_path(&real)))
        });
        let unmapped = self.mapped.iter().flat_map(|old| {
            self.roots.folders().iter().map(move |root| format!("{:?}", root.strip_prefix(old)))
        });
        let named = self.roots.folders().iter().enumerate();
        let named =
            named.filter_map(|(at, root)| Some(format!("{at} {}", self.fixed_names.fixed(root)?)));
        Key::default()
            .with("`--portable`", self.fixed_names.is_portable.then_some("--portable"))
            .with("the fixed names of the folders", named)
            .with("the include folders", described.chain(unmapped))
    }

    /// Returns whether a file belongs to the project, rather than to the toolkit or the system.
    pub fn is_project_file(&self, path: &str) -> bool {
        Path::new(path).is_relative() || self.roots.containing(path) >= Some(self.toolkit_count)
    }

    /// Returns the include folders that come from environment variables such as `CPATH`.
    pub fn in_variables(&self) -> impl Iterator<Item = &str> {
        self.included[self.included_by_flags..].iter().map(String::as_str)
    }
}

/// Returns the toolkit folder that contains `nvcc`, and the one that contains its symlink target.
/// In a `CUDA_HOME` that cudascout generates they differ, and gcc may name headers by either path.
fn toolkits_around(nvcc: &Path) -> Vec<String> {
    let real_nvcc = files::real_or_same(nvcc);
    let managed = real_nvcc.ancestors().find(|folder| storage::is_toolkit(folder));
    let toolkits = [nvcc.ancestors().nth(2), managed.or(real_nvcc.ancestors().nth(2))];
    toolkits.into_iter().flatten().map(path_string).collect()
}

/// Returns the folders that are not inside another, in order and without duplicates. `/` is
/// dropped, since it cannot move.
fn topmost(mut folders: Vec<String>) -> Vec<String> {
    folders.iter_mut().for_each(|folder| folder.truncate(folder.trim_end_matches('/').len()));
    folders.retain(|folder| !folder.is_empty());
    let is_topmost = |&(index, folder): &(usize, &String)| {
        !folders.iter().enumerate().any(|(at, other)| match folder.strip_prefix(other) {
            Some("") => at < index,
            rest => rest.is_some_and(|rest| rest.starts_with('/')),
        })
    };
    folders.iter().enumerate().filter(is_topmost).map(|(_, folder)| folder.clone()).collect()
}

fn working_folder(system: &System) -> String {
    let real = files::absolute(Path::new("."));
    let spelled = system.var("PWD").map(Path::new).filter(|path| files::real_or_same(path) == real);
    path_string(spelled.unwrap_or(&real))
}

/// Returns the absolute path with `..` resolved lexically, without following symlinks.
fn without_dots(path: &str) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in files::absolute(&Path::new(".").join(path)).components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            _ => plain.push(part),
        }
    }
    plain
}

fn real_path_string(path: &str) -> String {
    path_string(files::real_or_same(&Path::new(".").join(path)))
}

fn path_string(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}
