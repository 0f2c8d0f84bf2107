//! The *store*: one copy of each downloaded package, which all toolkits share.
//!
//! `files/` has each file once, read-only and named by its digest. `packages/` has a [`Manifest`]
//! for each package. `answers/` has the solvers' latest results, for installs without a network. A
//! process must hold the store's lock to change it.

mod manifest;
mod placing;
mod sweep;

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_action::Digest;
use cudascout_base::{Context, Error, Result, System, files, storage};
use cudascout_store::disk::{self, Partial};

pub use self::manifest::{Content, Manifest, StoredFile};
use crate::digest_cache::DigestCache;

const FILES: &str = "files";
const PACKAGES: &str = "packages";
const ANSWERS: &str = "answers";
/// As in git, a file counts as text if this many bytes at its start have no null byte.
const TEXT_SAMPLE: u64 = 8000;

pub struct Store {
    pub folder: PathBuf,
    pub digest_cache: DigestCache,
}

impl Store {
    /// Returns the user's store, whose folder need not exist yet.
    pub fn new(system: &System) -> Result<Self> {
        Ok(Self { folder: storage::store(system)?, digest_cache: DigestCache::of_user(system) })
    }

    /// Creates a temporary folder to unpack packages in. It is inside the store, so that files can
    /// be renamed into place.
    pub fn staging(&self) -> Result<Partial> {
        let folder = Partial::new_in(&self.folder);
        disk::create_folder(folder.path()).map(|()| folder)
    }

    /// Returns the manifest that was saved under `key`, if all its files are in the store and
    /// undamaged.
    pub fn package(&self, key: &str) -> Option<Manifest> {
        let manifest = read_manifest(&self.entry(PACKAGES, key))?;
        let is_whole = manifest.stored_files().all(|file| self.has(file));
        is_whole.then_some(manifest)
    }

    pub fn save_package(&self, key: &str, manifest: &Manifest) -> Result<()> {
        self.save(PACKAGES, key, &serde_json::json!(manifest).to_string())
    }

    /// Returns the solver's result that [`Self::save_solution`] last saved for `question`.
    pub fn cached_solution(&self, question: &str) -> Option<String> {
        files::read_text(&self.entry(ANSWERS, question))
    }

    pub fn save_solution(&self, question: &str, answer: &str) -> Result<()> {
        self.save(ANSWERS, question, answer)
    }

    /// Moves the files of a [staging](Self::staging) folder into the store, and returns their
    /// manifest.
    pub fn import_folder(&self, folder: &Path) -> Result<Manifest> {
        let mut manifest = Manifest::default();
        for (path, metadata) in disk::walk(folder) {
            let name = path.strip_prefix(folder).ok().and_then(Path::to_str);
            let name = name.ok_or_else(|| {
                Error::unsupported(format!(
                    "a package has the file {path:?}, whose name is not UTF-8"
                ))
            })?;
            let content = match path.read_link() {
                Ok(target) => Content::Link(target.display().to_string()),
                Err(_) => Content::File(self.import_file(&path, &metadata).cannot("store", &path)?),
            };
            manifest.files.insert(name.replace(std::path::MAIN_SEPARATOR, "/"), content);
        }
        Ok(manifest)
    }

    fn import_file(&self, path: &Path, metadata: &fs::Metadata) -> std::io::Result<StoredFile> {
        let file = StoredFile {
            digest: Digest::of_file(path)?,
            size: metadata.len(),
            is_executable: cfg!(unix) && files::is_executable(metadata),
            is_text: !files::read_start(path, TEXT_SAMPLE)?.contains(&0),
            placeholder: None,
        };
        if !self.has(&file) {
            let stored = self.path_of(&file);
            fs::create_dir_all(stored.parent().unwrap_or(&self.folder))?;
            placing::set_mode(path, &file, false)?;
            // If the store's file was edited through a toolkit's hard link, the rename replaces
            // only the store's name, so the toolkit keeps the edit.
            fs::rename(path, &stored)?;
            self.digest_cache.remember(&stored, file.digest);
        }
        Ok(file)
    }

    fn has(&self, file: &StoredFile) -> bool {
        self.digest_cache.digest(&self.path_of(file)).is_ok_and(|digest| digest == file.digest)
    }

    fn path_of(&self, file: &StoredFile) -> PathBuf {
        let name = file.name();
        self.folder.join(FILES).join(&name[..2]).join(name)
    }

    fn entry(&self, subfolder: &str, key: &str) -> PathBuf {
        self.folder.join(subfolder).join(Digest::of(key).to_string())
    }

    fn save(&self, subfolder: &str, key: &str, text: &str) -> Result<()> {
        disk::create_folder(&self.folder.join(subfolder))?;
        disk::write(&self.entry(subfolder, key), text.as_bytes())
    }
}

fn read_manifest(path: &Path) -> Option<Manifest> {
    serde_json::from_str(&files::read_text(path)?).ok()
}
