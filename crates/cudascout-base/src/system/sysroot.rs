//! Paths under a sysroot: a folder that holds another machine's root file system.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use super::System;
use crate::files;

/// The most symlinks that are followed in one path. Linux has the same limit.
const MAX_LINKS: usize = 40;

/// Path resolution that takes the sysroot into account.
///
/// These methods are for cudascout's own crates, and are not part of the public API.
#[doc(hidden)]
impl System {
    /// Returns the folder that is searched in place of `/`, if one is set.
    pub fn sysroot(&self) -> Option<&Path> {
        self.sysroot.as_deref()
    }

    /// Moves an absolute path below the sysroot, so `/etc` becomes `<sysroot>/etc`. The path is
    /// unchanged if there is no sysroot or it is already inside.
    pub fn under_sysroot(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        match &self.sysroot {
            Some(sysroot) if !path.starts_with(sysroot) => {
                let is_name = |part: &Component| matches!(part, Component::Normal(_));
                sysroot.components().chain(path.components().skip_while(|c| !is_name(c))).collect()
            }
            _ => path.to_owned(),
        }
    }

    /// Returns the path with its symlinks resolved. Inside the sysroot, an absolute symlink is
    /// resolved against the sysroot and not against `/`.
    pub fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        match &self.sysroot {
            Some(sysroot) if path.starts_with(sysroot) => {
                files::real(&self.follow_rooted_links(sysroot, path))
            }
            _ => files::real(path),
        }
    }

    /// Returns a path by which the operating system can open the file. That is `path` itself,
    /// unless it goes through an absolute symlink in the sysroot, which only [`Self::real_path`]
    /// resolves correctly.
    pub fn openable_path(&self, path: PathBuf) -> PathBuf {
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
            let mut followed = if !target.has_root() {
                link.with_file_name(target)
            } else if self.under_sysroot(&target).symlink_metadata().is_err() && target.exists() {
                // If the target exists on the host but not in the sysroot, the symlink probably
                // means the host's file.
                target
            } else {
                self.under_sysroot(target)
            };
            followed.extend(path.strip_prefix(link).into_iter().flatten());
            path = followed;
        }
        path
    }
}
