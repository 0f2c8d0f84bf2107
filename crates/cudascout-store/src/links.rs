//! Links that an unprivileged user can create: symlinks on Unix, and hard links or copies on
//! Windows.

pub use imp::{identity_of, identity_of_link_to, make, points_to};

#[cfg(unix)]
mod imp {
    use std::path::Path;

    use crate::Digest;

    /// Returns a hash of the symlink's target path, or `None` if `link` is not a symlink.
    pub fn identity_of(link: &Path) -> Option<Digest> {
        link.read_link().ok().as_deref().map(identity_of_link_to)
    }

    /// Returns the hash that [`identity_of`] would return for a new link to `target`.
    pub fn identity_of_link_to(target: &Path) -> Digest {
        Digest::default().text(target)
    }

    /// Creates a symlink at `link` that points to `target`.
    pub fn make(target: &Path, link: &Path) -> std::io::Result<()> {
        std::os::unix::fs::symlink(target, link)
    }

    /// Returns whether `link` is a symlink that points to exactly `target`.
    pub fn points_to(link: &Path, target: &Path) -> bool {
        link.read_link().is_ok_and(|actual| actual.as_os_str() == target.as_os_str())
    }
}

/// Few Windows users may create symlinks, so each file becomes a hard link, or a copy if it is on
/// another drive.
#[cfg(not(unix))]
mod imp {
    use std::fs;
    use std::path::Path;

    use crate::Digest;

    /// Returns a hash of the sizes and modification times of the files at or below `link`, or
    /// `None` if nothing is there.
    pub fn identity_of(link: &Path) -> Option<Digest> {
        link.exists().then(|| identity_of_link_to(link))
    }

    /// Returns the hash that [`identity_of`] would return for a new link to `target`.
    pub fn identity_of_link_to(target: &Path) -> Digest {
        let Ok(entries) = fs::read_dir(target) else {
            return target.metadata().iter().fold(Digest::default(), Digest::size_and_mtime);
        };
        let below = entries.flatten().map(|entry| identity_of_link_to(&entry.path()).hex());
        cudascout_base::distinct(below).iter().fold(Digest::default(), Digest::text)
    }

    /// Recreates the file or folder `target` at `link`, from hard links or copies.
    pub fn make(target: &Path, link: &Path) -> std::io::Result<()> {
        if !target.is_dir() {
            return fs::hard_link(target, link).or_else(|_| fs::copy(target, link).map(drop));
        }
        fs::create_dir(link)?;
        fs::read_dir(target)?.try_for_each(|entry| {
            let entry = entry?;
            make(&entry.path(), &link.join(entry.file_name()))
        })
    }

    /// Returns whether `link` still has the same files as `target`, judging by their names, sizes
    /// and modification times.
    pub fn points_to(link: &Path, target: &Path) -> bool {
        let (Ok(of_link), Ok(of_target)) = (link.metadata(), target.metadata()) else {
            return false;
        };
        if !of_target.is_dir() {
            return of_link.len() == of_target.len()
                && of_link.modified().ok() == of_target.modified().ok();
        }
        let entries = |folder| fs::read_dir(folder).into_iter().flatten().flatten();
        entries(link).count() == entries(target).count()
            && entries(target).all(|entry| points_to(&link.join(entry.file_name()), &entry.path()))
    }
}
