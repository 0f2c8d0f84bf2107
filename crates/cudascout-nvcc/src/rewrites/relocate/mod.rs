//! Lets the result of a whole call serve when the project or the toolkit is in another folder.
//!
//! The folders that a call names are its *roots*. Its key and its facts give each path relative to a root,
//! so they match in a copy elsewhere. Nothing in a result is ever changed. If a path can have reached the
//! result, the result is *pinned*: it gets the fact that those folders are where they were.
//!
//! **Why it is right.** With the same files at the same relative paths, the preprocessor gives the same
//! source but for the roots in it. A root can then matter in these ways and no others, and each pins:
//!
//! - It stands outside the line markers, as after `__FILE__`.
//! - Code reads the line markers, with `__builtin_FILE` or `__builtin_source_location`.
//! - A compiler reads them, for debug information or for a message.
//! - fatbinary gets it as an argument.
//! - The module ID, which is a hash of the source's real path, is in the name of a symbol.
//! - A file was reached in a way that would not move with its root, as by an absolute `#include`.
//!
//! That list is known for gcc and for PTX. With another host compiler, or binary IR, all is pinned.
//!
//! A root that has a fixed name reaches the output by that name, so its pin holds wherever it is. Only where
//! its real path can matter, as for an absolute `#include`, is the result pinned *in place*.

mod pins;

use std::path::{Component, Path, PathBuf};

use cudascout_action::{Key, Roots};
use cudascout_base::files::{self, Identity};
use cudascout_base::{System, storage};

use super::fixed_names::FixedNames;
use crate::call::{Call, Driver, Role};
use crate::toolchain::{Toolchain, variables};

pub const NAME: &str = "relocate 2";

/// Where a call's files are.
pub struct Folders {
    /// The toolkit's come first.
    pub roots: Roots,
    toolkit_count: usize,
    pub names: FixedNames,
    /// The current folder, as the shell spells it. Debug information has it so.
    pub working_folder: String,
    real_source: String,
    /// The folders that the call and its variables give to include from, in order.
    included: Vec<String>,
    included_by_flags: usize,
    /// The `OLD` of each `-ffile-prefix-map=OLD=NEW`.
    mapped: Vec<String>,
}

impl Folders {
    /// With `can_name`, some of them may get fixed names.
    pub fn of(call: &Call, toolchain: &Toolchain, can_name: bool) -> Self {
        let in_flags =
            call.flags.iter().filter(|f| matches!(f.role, Role::Folder | Role::SystemFolder));
        let in_variables =
            variables::FOLDERS.iter().flat_map(|name| toolchain.system.entries(name));
        let mut included = Vec::from_iter(in_flags.map(|flag| flag.value.clone()));
        let included_by_flags = included.len();
        included.extend(in_variables.map(text_of));
        let old = |map: &str| map.split('=').next().unwrap_or_default().to_owned();
        let mapped = Vec::from_iter(call.values(Role::PrefixMap).map(old));

        // The home of `--cache` links into the plain one.
        let with_real = |folder: String| [real_text(&folder), folder].into_iter().rev();
        let spellings = Vec::from_iter(included.iter().cloned().flat_map(with_real));
        let homes = spellings.iter().filter_map(|folder| storage::home_around(folder.as_ref()));
        let toolkits = (call.driver == Driver::Nvcc).then(|| toolkits_around(&toolchain.program));
        let mut roots = topmost(toolkits.into_iter().flatten().chain(homes.map(text_of)).collect());
        let toolkit_count = roots.len();

        let files = call.values(Role::Source).chain(call.values(Role::PreInclude));
        let named = files.filter_map(|file| Path::new(file).parent()).map(text_of);
        let named = named.chain(included.clone()).chain(mapped.clone());
        let absolute =
            Vec::from_iter(named.filter(|folder| folder.starts_with('/')).flat_map(with_real));

        let (working_folder, real_source) =
            (working_folder(&toolchain.system), real_text(&text_of(call.source())));
        let mut names = FixedNames::default();
        if can_name {
            let relative = Path::new(&real_source).parent().map(text_of).into_iter();
            let all =
                absolute.iter().cloned().chain(with_real(working_folder.clone())).chain(relative);
            names = FixedNames::choose(&roots, &Vec::from_iter(all), call, &toolchain.system);
        }
        let is_new = |folder: &&str| !roots.iter().any(|known| known == folder);
        roots.extend(Vec::from_iter(names.real_folders().filter(is_new).map(str::to_owned)));
        let known = Roots::new(roots.clone());
        roots.extend(topmost(
            absolute.into_iter().filter(|own| known.containing(own).is_none()).collect(),
        ));
        Self {
            roots: Roots::new(roots),
            toolkit_count,
            names,
            working_folder,
            real_source,
            included,
            included_by_flags,
            mapped,
        }
    }

    /// The part of a key for what the include folders' names do not show: where their links lead, which of
    /// them are one folder, and how much of each root a prefix map covers.
    pub fn key(&self) -> Key {
        let identity = |folder: &String| {
            let entry = Path::new(".").join(folder).metadata().ok().filter(|entry| entry.is_dir());
            entry.map(|entry| Identity::of(folder.as_ref(), &entry))
        };
        let identities = Vec::from_iter(self.included.iter().map(identity));
        let described = self.included.iter().zip(&identities).map(|(folder, identity)| {
            let first_same =
                identities.iter().position(|other| other.is_some() && other == identity);
            let real = real_text(folder);
            let has_link = identity.is_some() && Path::new(&real) != without_dots(folder);
            format!("{first_same:?} {:?}", has_link.then(|| self.roots.hide(&real)))
        });
        let unmapped = self.mapped.iter().flat_map(|old| {
            self.roots.folders().iter().map(move |root| format!("{:?}", root.strip_prefix(old)))
        });
        let named = self.roots.folders().iter().enumerate();
        let named =
            named.filter_map(|(at, root)| Some(format!("{at} {}", self.names.fixed(root)?)));
        Key::default()
            .with("`--portable`", self.names.is_portable.then_some("--portable"))
            .with("the fixed names of the folders", named)
            .with("the include folders", described.chain(unmapped))
    }

    /// Whether a file is the project's, and neither the toolkit's nor the system's.
    pub fn is_projects(&self, path: &str) -> bool {
        Path::new(path).is_relative() || self.roots.containing(path) >= Some(self.toolkit_count)
    }

    /// The include folders that come from variables.
    pub fn in_variables(&self) -> impl Iterator<Item = &str> {
        self.included[self.included_by_flags..].iter().map(String::as_str)
    }
}

/// In a home, nvcc is a link into the real toolkit, whose headers gcc may name by their real paths.
fn toolkits_around(nvcc: &Path) -> Vec<String> {
    let real_nvcc = files::real_or_same(nvcc);
    let managed = real_nvcc.ancestors().find(|folder| storage::is_toolkit(folder));
    let toolkits = [nvcc.ancestors().nth(2), managed.or(real_nvcc.ancestors().nth(2))];
    toolkits.into_iter().flatten().map(text_of).collect()
}

/// The folders that are in no other, each once and in their order. `/` is no root: it cannot move.
fn topmost(mut folders: Vec<String>) -> Vec<String> {
    folders.iter_mut().for_each(|folder| folder.truncate(folder.trim_end_matches('/').len()));
    folders.retain(|folder| !folder.is_empty());
    let is_topmost = |&(place, folder): &(usize, &String)| {
        !folders.iter().enumerate().any(|(at, other)| match folder.strip_prefix(other) {
            Some("") => at < place,
            rest => rest.is_some_and(|rest| rest.starts_with('/')),
        })
    };
    folders.iter().enumerate().filter(is_topmost).map(|(_, folder)| folder.clone()).collect()
}

fn working_folder(system: &System) -> String {
    let real = files::absolute(Path::new("."));
    let spelled = system.var("PWD").map(Path::new).filter(|path| files::real_or_same(path) == real);
    text_of(spelled.unwrap_or(&real))
}

/// The absolute path, as it would be if nothing in it were a link.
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

fn real_text(path: &str) -> String {
    text_of(files::real_or_same(&Path::new(".").join(path)))
}

fn text_of(path: impl AsRef<Path>) -> String {
    path.as_ref().display().to_string()
}
