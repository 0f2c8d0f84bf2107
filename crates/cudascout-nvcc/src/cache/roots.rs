//! The folders that a call names, which a build of the same files elsewhere would name differently.

use std::collections::BTreeSet;
use std::path::Path;

use cudascout_base::{System, files, storage};
use cudascout_engine::prelude::*;

use super::mask::{Mask, holds};
use crate::call::{Call, Role};

/// The variables that list folders to include from.
pub const FOLDER_VARIABLES: [&str; 2] = ["CPATH", "CPLUS_INCLUDE_PATH"];

/// Absolute folders, none within another. A path below one is stored by the folder's number.
pub struct Roots {
    folders: Vec<String>,
    /// The current folder, which relative paths start from.
    here: String,
    toolkit: String,
}

/// The numbers of the roots that a result depends on. The one after the last is the current folder.
pub type Pins = BTreeSet<usize>;

impl Roots {
    pub fn of(call: &Call, nvcc: &Path, system: &System) -> Self {
        let text = |path: &Path| path.to_string_lossy().trim_end_matches('/').to_owned();
        let toolkit = nvcc.ancestors().nth(2).map(text).unwrap_or_default();
        let mut named = vec![toolkit.clone()];
        for flag in &call.flags {
            let path = Path::new(&flag.value);
            match flag.role {
                Role::Source | Role::PreInclude => named.extend(path.parent().map(text)),
                Role::Folder => named.push(text(path)),
                Role::SystemFolder => named.extend([text(path), text(&files::real_or_same(path))]),
                Role::PrefixMap => {
                    named.extend(flag.value.split('=').next().map(Path::new).map(text))
                }
                _ => {}
            }
        }
        let listed = FOLDER_VARIABLES.iter().flat_map(|name| system.entries(name));
        named.extend(listed.map(Path::new).map(text));
        named.retain(|folder| folder.starts_with('/'));

        // If two roots held one file, it could not be told which of them the file moves with.
        let is_topmost = |(index, folder): &(usize, &String)| {
            let covers = |(at, other): (usize, &String)| {
                below(folder, other).is_some_and(|rest| !rest.is_empty() || at < *index)
            };
            !named.iter().enumerate().any(covers)
        };
        let folders = named.iter().enumerate().filter(is_topmost).map(|(_, folder)| folder.clone());
        // Debug information has the current folder as the shell spells it.
        let here = files::absolute(Path::new("."));
        let spelled =
            system.var("PWD").map(Path::new).filter(|path| files::real_or_same(path) == here);
        Self { folders: folders.collect(), here: text(spelled.unwrap_or(&here)), toolkit }
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &str)> {
        self.folders.iter().map(String::as_str).enumerate()
    }

    /// The root that a path is below, and the rest of the path.
    pub fn split<'a>(&self, path: &'a str) -> Option<(usize, &'a str)> {
        self.iter().find_map(|(number, folder)| Some((number, below(path, folder)?)))
    }

    /// Whether a file moves with the project, and so is neither the system's nor the toolkit's.
    pub fn is_projects(&self, path: &Path) -> bool {
        let is_toolkits = path.starts_with(&self.toolkit) || storage::home_around(path).is_some();
        path.is_relative() || !is_toolkits && self.split(&path.to_string_lossy()).is_some()
    }

    pub fn hide(&self, path: &str) -> String {
        match self.split(path) {
            Some((number, rest)) => format!("{number}>{rest}"),
            None => format!(">{path}"),
        }
    }

    pub fn reveal(&self, hidden: &str) -> Option<String> {
        match hidden.split_once('>')? {
            ("", path) => Some(path.to_owned()),
            (number, rest) => Some(self.folders.get(number.parse::<usize>().ok()?)?.clone() + rest),
        }
    }

    /// Hides them in any text.
    pub fn mask(&self) -> Mask {
        let add =
            |mask: Mask, (number, folder)| mask.with_folder(&format!("root {number}"), folder);
        self.iter().fold(Mask::default(), add)
    }

    /// Those that `bytes` spell out.
    pub fn named_in(&self, bytes: &[u8]) -> Pins {
        self.iter().filter(|(_, folder)| holds(bytes, folder)).map(|(number, _)| number).collect()
    }

    /// Ties a result to this very place.
    pub fn all(&self) -> Pins {
        (0..=self.folders.len()).collect()
    }

    /// A line for each pin. Another call may share a result if its own lines are the same.
    pub fn describe(&self, pins: &Pins) -> String {
        let line =
            |pin: &usize| format!("{pin} {}\n", self.folders.get(*pin).unwrap_or(&self.here));
        pins.iter().map(line).collect()
    }
}

/// What follows `folder` in `path`. A prefix map goes on with `=`.
fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    path.strip_prefix(folder).filter(|rest| rest.is_empty() || rest.starts_with(['/', '=']))
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    fn roots(line: &str) -> Roots {
        let (words, system): (Vec<_>, _) =
            (line.split(' ').map(Into::into).collect(), Machine::linux().system());
        Roots::of(&Call::read(&words, &system), Path::new("/cuda/bin/nvcc"), &system)
    }

    #[test]
    fn a_path_moves_with_its_topmost_folder() {
        let first = roots("-I/a/src/inc -I/env/torch/ -Irelative -c /a/src/k.cu");
        let second = roots("-I/bb/src/inc -I/other/torch -Irelative -c /bb/src/k.cu");
        for (path, moved) in [
            ("/a/src/inc/h.h", "/bb/src/inc/h.h"),
            ("/env/torch/../x.h", "/other/torch/../x.h"),
            ("/a/src2/h.h", "/a/src2/h.h"),
            ("relative/0>h.h", "relative/0>h.h"),
        ] {
            assert_eq!(second.reveal(&first.hide(path)).unwrap(), moved);
        }
        let apart = roots("-I/c/inc -I/env/torch -Irelative -c /a/src/k.cu");
        assert_ne!(apart.hide("/c/inc"), first.hide("/a/src/inc"));
    }
}
