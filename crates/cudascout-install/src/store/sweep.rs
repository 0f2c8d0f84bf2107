//! Finding the downloaded files that no toolkit uses any more.

use std::collections::HashSet;
use std::path::PathBuf;

use cudascout_action::Digest;
use cudascout_base::files;
use cudascout_store::disk;

use super::{ANSWERS, FILES, Manifest, PACKAGES, Store, read_manifest};

impl Store {
    /// Returns the store's files that can be deleted. `in_use` has the digests of the files in all
    /// installed toolkits.
    ///
    /// `uninstalled` has the digests of a toolkit that was just removed. If it is given, only that
    /// toolkit's packages are candidates, so packages from `--download-only` are kept.
    pub fn unused(
        &self,
        in_use: &HashSet<Digest>,
        uninstalled: Option<&HashSet<Digest>>,
    ) -> Vec<PathBuf> {
        // A file with conda's placeholder has a different digest in each toolkit, so it is not
        // compared.
        let is_within = |manifest: &Manifest, digests: &HashSet<Digest>| {
            manifest
                .stored_files()
                .all(|file| file.placeholder.is_some() || digests.contains(&file.digest))
        };
        let (mut unused, mut needed, mut freed) = (Vec::new(), in_use.clone(), HashSet::new());
        for path in self.named_by_digests(PACKAGES) {
            let manifest = read_manifest(&path).unwrap_or_default();
            let digests = manifest.stored_files().map(|file| file.digest);
            let is_used = !manifest.files.is_empty() && is_within(&manifest, in_use);
            if is_used || uninstalled.is_some_and(|uninstalled| !is_within(&manifest, uninstalled))
            {
                needed.extend(digests);
            } else {
                freed.extend(digests);
                unused.push(path);
            }
        }

        let is_unused = |path: &PathBuf| {
            digest_in_name(files::name_of(path)).is_some_and(|digest| {
                !needed.contains(&digest) && (uninstalled.is_none() || freed.contains(&digest))
            })
        };
        unused.extend(self.named_by_digests(FILES).into_iter().filter(is_unused));
        if uninstalled.is_none() && needed.is_empty() {
            unused.extend(self.named_by_digests(ANSWERS));
        }
        unused
    }

    /// Returns the files in `subfolder` that are named by a digest. Any other file there is the
    /// user's.
    fn named_by_digests(&self, subfolder: &str) -> Vec<PathBuf> {
        let paths = disk::walk(&self.folder.join(subfolder)).into_iter().map(|(path, _)| path);
        paths.filter(|path| digest_in_name(files::name_of(path)).is_some()).collect()
    }
}

fn digest_in_name(name: &str) -> Option<Digest> {
    name.strip_suffix('x').unwrap_or(name).parse().ok()
}
