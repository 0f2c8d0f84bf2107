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

/// What a project file asks for.
#[derive(Clone, Debug, Default)]
pub struct Project {
    /// The folder of the file.
    pub folder: PathBuf,
    /// The releases that will do.
    pub cuda: Requirement,
    /// What the toolkit must have.
    pub needs: Needs,
    /// The GPUs to compile for. It is empty if the project leaves that open.
    pub arch: Vec<arch::Item>,
    /// The project's Python environment, which may not exist yet.
    pub python: Option<PathBuf>,
    /// Whether `run` and `env` put the cache in front of the compilers.
    pub cache: bool,
    /// Whether they also give folders fixed names in what is compiled.
    pub portable: bool,
    /// The file and the line of `cuda`, and of `need`.
    places: [Option<String>; 2],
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

        let places =
            ["cuda", "need"].map(|key| root.get(key).map(|value| document.place_of(value)));
        let mut project = Self { folder: folder.to_owned(), places, ..Self::default() };
        if let Some(cuda) = root.get("cuda") {
            project.cuda = document.parsed(cuda, str::parse)?;
        }
        for names in items(root.get("need")) {
            document
                .parsed(names, Need::parse_list)?
                .into_iter()
                .for_each(|need| project.needs.add(need));
        }
        for list in items(root.get("arch")) {
            project.arch.extend(document.parsed(list, arch::parse)?);
        }
        if let Some(python) = root.get("python") {
            let path = system.typed_path(document.text(python)?.as_ref());
            project.python = path.map(|path| files::absolute(&folder.join(path)));
        }
        for (key, switch) in [("cache", &mut project.cache), ("portable", &mut project.portable)] {
            let Some(value) = root.get(key) else { continue };
            let not_a_switch = || document.error(value, "expected true or false");
            *switch = value.get_ref().as_bool().ok_or_else(not_a_switch)?;
        }
        Ok(project)
    }

    /// Where its lock file is, or would be.
    pub fn lock_file(&self) -> PathBuf {
        self.folder.join(Lock::FILE)
    }

    /// Its lock, if it has one. It is an error if that no longer matches, or if it must have one.
    pub fn current_lock(&self) -> Result<Option<Lock>> {
        let lock = Lock::read(&self.lock_file())?;
        if lock.is_none() && self.needs.need_a_lock() {
            let place = self.places[1].clone().unwrap_or_default();
            let message = format!(
                "{place}: only a lock can give a need its version, and there is no {}",
                Lock::FILE
            );
            return Err(
                Error::not_found(message).with_help("make it: cudascout install".to_owned())
            );
        }
        lock.map(|lock| self.check(&lock).map(|()| lock)).transpose()
    }

    /// Whether a lock's version is one that the project asks for.
    pub fn allows(&self, lock: &Lock) -> bool {
        self.cuda.allows(Some(lock.cuda)) == Some(true)
            && self.cuda.exact_in_full().is_none_or(|exact| exact.starts_like(&lock.cuda))
    }

    /// An error, unless the lock was made for what the project asks for now.
    pub fn check(&self, lock: &Lock) -> Result<()> {
        let (place, difference) = if !self.allows(lock) {
            (&self.places[0], format!("it holds CUDA {}", lock.cuda))
        } else if self.needs != lock.needs {
            (
                &self.places[1],
                format!("it was made for the needs [{}]", lock.needs.texts().join(", ")),
            )
        } else {
            return Ok(());
        };
        let place = place.clone().unwrap_or(self.folder.join(Self::FILE).display().to_string());
        let message = format!("{place}: {} no longer matches this: {difference}", Lock::FILE);
        Err(Error::not_found(message)
            .with_help("bring it up to date: cudascout install".to_owned()))
    }
}
