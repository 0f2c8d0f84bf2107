//! A folder that stands for the root of another machine.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::System;
use crate::files;

/// Linux gives up after as many.
const MAX_LINKS: usize = 40;

/// Paths on a [`System`] that may have a sysroot.
/// These methods serve cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl System {
    /// The folder that stands for `/`.
    pub fn sysroot(&self) -> Option<&Path> {
        self.sysroot.as_deref()
    }

    /// A well-known absolute path, moved below the sysroot if there is one.
    pub fn rooted(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match &self.sysroot {
            Some(sysroot) if !path.starts_with(sysroot) => {
                let is_name = |part: &Component| matches!(part, Component::Normal(_));
                sysroot.components().chain(path.components().skip_while(|c| !is_name(c))).collect()
            }
            _ => path.to_owned(),
        }
    }

    /// The path with its links followed. Below the sysroot, absolute links stay below it.
    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        match &self.sysroot {
            Some(sysroot) if path.starts_with(sysroot) => {
                files::real(&self.follow_rooted_links(sysroot, path))
            }
            _ => files::real(path),
        }
    }

    /// The path as it is, unless only [`Self::real_path`] can follow its links.
    pub fn reachable(&self, path: PathBuf) -> PathBuf {
        match self.sysroot.as_ref().map(|_| self.real_path(&path)) {
            Some(Ok(real)) if files::real(&path).ok().as_ref() != Some(&real) => real,
            _ => path,
        }
    }
}

impl System {
    fn follow_rooted_links(&self, sysroot: &Path, path: &Path) -> PathBuf {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            let inside =
                path.ancestors().take_while(|at| at.starts_with(sysroot) && *at != sysroot);
            let Some((link, target)) =
                inside.filter_map(|at| Some((at, fs::read_link(at).ok()?))).last()
            else {
                break;
            };
            let mut followed = match target.has_root() {
                // A link that leads to nothing in the sysroot may well mean the host's file.
                true if self.rooted(&target).symlink_metadata().is_err() && target.exists() => {
                    target
                }
                true => self.rooted(target),
                false => link.with_file_name(target),
            };
            followed.extend(path.strip_prefix(link).into_iter().flatten());
            path = followed;
        }
        path
    }
}
