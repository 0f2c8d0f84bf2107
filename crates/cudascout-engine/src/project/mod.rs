//! A project's `cudascout.toml`, and the `cudascout.lock` beside it.

mod document;
mod lock;
mod need;

use std::path::{Path, PathBuf};

use cudascout_base::{Error, Requirement, Result, System, files};
use cudascout_catalog::arch;

use self::document::{Document, items};
pub use self::lock::{ExactPackage, Lock, LockedPlatform};
pub use self::need::{Need, Needs, Versions};

/// The settings in a project's `cudascout.toml`.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// The folder that contains the project file.
    pub folder: PathBuf,
    /// The CUDA releases that the project accepts.
    pub cuda: Requirement,
    /// The components that the toolkit must have.
    pub needs: Needs,
    /// The GPU architectures to compile for. It is empty if the project does not specify any.
    pub arch: Vec<arch::Item>,
    /// The project's Python environment, which may not exist yet.
    pub python: Option<PathBuf>,
    /// Whether `cudascout run` and `cudascout env` send compiles through the cache.
    pub cache: bool,
    /// Whether folder paths are replaced with fixed names in compiled output, as with `--portable`.
    pub portable: bool,
    /// Where the `cuda` key is, as in `cudascout.toml:3`, for error messages.
    cuda_location: Option<String>,
    /// Where the `need` key is, as in `cudascout.toml:4`, for error messages.
    need_location: Option<String>,
}

impl Project {
    /// The name of the project file.
    pub const FILE: &str = "cudascout.toml";

    /// Reads the project file in a folder.
    pub fn read(folder: &Path, system: &System) -> Result<Self> {
        let document = Document::read(&folder.join(Self::FILE))?.ok_or_else(|| {
            Error::not_found(format!("{} has no {}", folder.display(), Self::FILE))
        })?;
        let root = document.root()?;
        document.allow_keys(&root, &["cuda", "need", "arch", "python", "cache", "portable"])?;

        let [cuda_location, need_location] =
            ["cuda", "need"].map(|key| root.get(key).map(|value| document.location_of(value)));
        let mut project =
            Self { folder: folder.to_owned(), cuda_location, need_location, ..Self::default() };
        if let Some(cuda) = root.get("cuda") {
            project.cuda = document.parsed(cuda, str::parse)?;
        }
        for names in items(root.get("need")) {
            for need in document.parsed(names, Need::parse_list)? {
                project.needs.add(need);
            }
        }
        for list in items(root.get("arch")) {
            project.arch.extend(document.parsed(list, arch::parse)?);
        }
        if let Some(python) = root.get("python") {
            let path = system.parse_user_path(document.text(python)?.as_ref());
            project.python = path.map(|path| files::absolute(&folder.join(path)));
        }
        for (key, switch) in [("cache", &mut project.cache), ("portable", &mut project.portable)] {
            let Some(value) = root.get(key) else { continue };
            let not_a_switch = || document.error(value, "expected true or false");
            *switch = value.get_ref().as_bool().ok_or_else(not_a_switch)?;
        }
        Ok(project)
    }

    /// Returns the path of the project's lock file, whether or not it exists.
    pub fn lock_file(&self) -> PathBuf {
        self.folder.join(Lock::FILE)
    }

    /// Reads the project's lock file, if it has one. Fails if the lock file is out of date, or if
    /// there is none though the `need` list requires one.
    pub fn current_lock(&self) -> Result<Option<Lock>> {
        let lock = Lock::read(&self.lock_file())?;
        if lock.is_none() && self.needs.requires_lock() {
            let location = self.need_location.clone().unwrap_or_default();
            let message = format!(
                "{location}: a version or gcc in `need` requires a lock file, but there is no {}",
                Lock::FILE
            );
            return Err(
                Error::not_found(message).with_help("make it: cudascout install".to_owned())
            );
        }
        lock.map(|lock| self.check(&lock).map(|()| lock)).transpose()
    }

    /// Returns whether the lock file's CUDA version satisfies the project's `cuda` requirement.
    pub fn allows(&self, lock: &Lock) -> bool {
        self.cuda.allows(Some(lock.cuda)) == Some(true)
            && self.cuda.exact_with_patch().is_none_or(|exact| exact.shares_prefix_with(&lock.cuda))
    }

    /// Fails if the lock file does not match the project's current `cuda` and `need` settings.
    pub fn check(&self, lock: &Lock) -> Result<()> {
        let (location, difference) = if !self.allows(lock) {
            (&self.cuda_location, format!("it was made for CUDA {}", lock.cuda))
        } else if self.needs != lock.needs {
            (
                &self.need_location,
                format!("it was made for need = [{}]", lock.needs.to_strings().join(", ")),
            )
        } else {
            return Ok(());
        };
        let location =
            location.clone().unwrap_or(self.folder.join(Self::FILE).display().to_string());
        let message =
            format!("{location}: {} no longer matches this setting: {difference}", Lock::FILE);
        Err(Error::not_found(message)
            .with_help("bring it up to date: cudascout install".to_owned()))
    }
}
