//! Compiles as if some folders had *fixed names*, such as `/cudascout/project`, so that their real
//! paths do not end up in the output.
//!
//! The temporary build folders of pip, uv and `build` get such names. Under `--portable`, so do the
//! project, the Python environment and the toolkit. A compiler's output is never patched.
//!
//! **Why it is right.** A compiler learns a path in these ways and no others, and each gets the
//! fixed name:
//!
//! - gcc and clang open the real files. A prefix map changes every path that they pass on: to
//!   `__FILE__`, to `__builtin_FILE` and to debug information. If an object still contains a real
//!   path, it is reused only while that folder has not moved.
//! - cudafe++ and cicc open no source file. They see the line markers of their input, the arguments
//!   that name the source, and their current folder.
//! - ptxas looks up the time and size of each source, unless the PTX states them.
//! - fatbinary gets the source's path as an argument.
//!
//! A path written in a macro's value or in a source file is none of these, and is not changed. Code
//! that opens a file by the name in `__FILE__` cannot be preprocessed with fixed names, and is left
//! to the plain compiler.

mod choose;
mod messages;
mod steps;
mod throwaway;
pub mod twins;

use std::borrow::Cow;

pub use self::choose::find_project_folder;
pub use self::steps::{apply, with_fixed_times};
use crate::byte_search::is_identifier_byte;

pub const NAME: &str = "fixed-names 2";

/// The `PWD` that gcc is given, so that a prefix map can rename the current folder `/app` without
/// also matching `/app-deps`.
const CURRENT_FOLDER: &str = "/proc/self/cwd";

const MACRO_MAP: &str = "-fmacro-prefix-map=";
const DEBUG_MAP: &str = "-fdebug-prefix-map=";
const BOTH_MAPS: &str = "-ffile-prefix-map=";
const LONGEST_PATH: usize = 4096;

/// Maps the real folders of one call to fixed names such as `/cudascout/project`, which the
/// compiler records instead.
#[derive(Default)]
pub struct FixedNames {
    /// A folder that has two paths, as through a symlink, is listed twice with the same name.
    folders: Vec<NamedFolder>,
    /// Whether the user asked for fixed names, as with `--portable`.
    pub is_portable: bool,
    /// The prefix maps that the build passes itself, as pairs such as
    /// `("-ffile-prefix-map=", OLD)`.
    build_prefix_maps: Vec<(String, String)>,
}

struct NamedFolder {
    real: String,
    name: String,
}

impl FixedNames {
    pub fn is_empty(&self) -> bool {
        self.folders.is_empty()
    }

    pub fn real_folders(&self) -> impl Iterator<Item = &str> {
        self.folders.iter().map(|folder| &*folder.real)
    }

    /// Returns `path` with its folder replaced by the fixed name, or `None` if it is in no such
    /// folder.
    pub fn fixed(&self, path: &str) -> Option<String> {
        let containing =
            self.folders.iter().filter_map(|folder| Some((folder, below(path, &folder.real)?)));
        let (innermost, rest) = containing.min_by_key(|(_, rest)| rest.len())?;
        Some([&innermost.name, rest].concat())
    }

    /// Returns `path` as it appears in the compiler's output: with its folder's fixed name, or else
    /// unchanged.
    pub fn fixed_or_same<'a>(&self, path: &'a str) -> Cow<'a, str> {
        self.fixed(path).map_or(Cow::Borrowed(path), Cow::Owned)
    }

    /// Returns the real path for a path under a fixed name, or `None` for any other path.
    pub fn real(&self, path: &str) -> Option<String> {
        self.folders
            .iter()
            .find_map(|folder| Some([&folder.real, below(path, &folder.name)?].concat()))
    }

    /// Returns whether the path at offset `at` in `bytes` is only the tail of a fixed name. A
    /// project in `/project` must not match `/cudascout/project`, nor one in `/src` match
    /// `/cudascout/project/src`.
    pub fn is_part_of_name(&self, bytes: &[u8], at: usize) -> bool {
        let is_in_path = |byte: &&u8| is_identifier_byte(**byte) || b"/.-+".contains(byte);
        let start = at - bytes[..at].iter().rev().take(LONGEST_PATH).take_while(is_in_path).count();
        start < at
            && self.folders.iter().any(|folder| bytes[start..].starts_with(folder.name.as_bytes()))
    }

    /// Returns the prefix-map flags that make gcc or clang use the fixed names. They must go before
    /// the build's flags, and inner folders come last, since the last matching map wins.
    pub fn host_flags(&self, working_folder: &str, is_gcc: bool) -> Vec<String> {
        let mut folders = Vec::from_iter(&self.folders);
        folders.sort_by_key(|folder| folder.real.len());
        let mut flags = Vec::new();
        for flag in [MACRO_MAP, DEBUG_MAP] {
            // Without the `/`, a map for `/app` would change `/app-deps` too.
            let maps = folders.iter().map(|folder| (format!("{}/", folder.real), &folder.name));
            let unmapped = maps.filter(|(real, _)| !self.is_mapped_by_build(real, flag));
            flags.extend(unmapped.map(|(real, name)| format!("{flag}{real}={name}/")));
        }
        if let Some((pwd, name)) = self.pwd(working_folder).zip(self.fixed(working_folder)) {
            flags.push(format!("{DEBUG_MAP}{pwd}={name}"));
        }
        // Otherwise gcc resolves symlinks in a system header's path if that makes it shorter, which
        // differs between machines.
        if self.is_portable && is_gcc {
            flags.push("-fno-canonical-system-headers".to_owned());
        }
        flags
    }

    /// Returns the `PWD` to give gcc or clang, if the current folder needs renaming. They take the
    /// folder's name for debug information from that variable.
    pub fn pwd(&self, working_folder: &str) -> Option<&'static str> {
        let is_ours = self.fixed(working_folder).is_some()
            && !self.is_mapped_by_build(working_folder, DEBUG_MAP);
        is_ours.then_some(CURRENT_FOLDER)
    }

    /// Returns whether the build's own prefix maps already cover `path` for the kind of map in
    /// `flag`. The build's map must win.
    fn is_mapped_by_build(&self, path: &str, flag: &str) -> bool {
        self.build_prefix_maps.iter().any(|(build_flag, old)| {
            [flag, BOTH_MAPS].contains(&&**build_flag) && path.starts_with(old)
        })
    }
}

/// Returns the rest of `path` after `folder`, if `path` is that folder or inside it.
fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

#[cfg(test)]
impl FixedNames {
    fn of(folders: &[(&str, &str)]) -> Self {
        let named = |(real, name): &(&str, &str)| NamedFolder {
            real: (*real).into(),
            name: (*name).into(),
        };
        Self { folders: folders.iter().map(named).collect(), ..Self::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_gets_the_name_of_its_innermost_folder() {
        let names = FixedNames::of(&[("/app/.venv", "/python"), ("/app", "/project")]);
        let shown = ["/app", "/app/k.cu", "/app/.venv/a.h", "/app-deps/a.h", "k.cu"];
        assert_eq!(
            shown.map(|path| names.fixed_or_same(path)),
            ["/project", "/project/k.cu", "/python/a.h", "/app-deps/a.h", "k.cu"]
        );
        assert_eq!(names.real("/python/a.h").unwrap(), "/app/.venv/a.h");
    }
}
