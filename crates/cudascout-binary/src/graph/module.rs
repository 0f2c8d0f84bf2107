//! The files of a graph, each read once.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Defect, Platform, System};

use crate::format::{Binary, Import, Links, Refusal, SymbolVersions};

/// A binary's headers. Its symbols are read when they are first wanted.
pub struct Module {
    /// Its path, with links followed.
    pub real: PathBuf,
    /// What it is built for.
    pub platform: Platform,
    /// What it needs, and where it says to look.
    pub links: Links,
    /// What may make glibc refuse it.
    pub refusals: Vec<Refusal>,
    symbols: OnceCell<Symbols>,
    versions: OnceCell<SymbolVersions>,
    library_names: OnceCell<BTreeSet<String>>,
}

#[derive(Default)]
struct Symbols {
    imports: Vec<Import>,
    /// C++ names are long, and each is looked for in dozens of libraries, so the hash must be quick.
    exports: foldhash::HashSet<Box<[u8]>>,
}

impl Module {
    fn symbols(&self) -> &Symbols {
        let read = || {
            let binary = Binary::open(&self.real).ok()?;
            let exports = binary.exports().ok()?.into_iter().collect();
            Some(Symbols { imports: binary.imports().ok()?, exports })
        };
        self.symbols.get_or_init(|| read().unwrap_or_default())
    }

    /// The libraries that it names in its strings, and so may open.
    pub fn library_names(&self) -> &BTreeSet<String> {
        let read = || Binary::open(&self.real).map(|binary| binary.library_names());
        self.library_names.get_or_init(|| read().unwrap_or_default())
    }

    /// The symbols that it needs.
    pub fn imports(&self) -> &[Import] {
        &self.symbols().imports
    }

    /// Whether it defines a symbol.
    pub fn exports(&self, symbol: &str) -> bool {
        self.symbols().exports.contains(symbol.as_bytes())
    }

    /// Whether it defines a symbol in the version that is asked for.
    pub fn defines(&self, import: &Import) -> bool {
        self.exports(&import.name) && self.versions().binds(&import.name, import.version.as_deref())
    }

    /// The symbol versions that it needs and defines.
    pub fn versions(&self) -> &SymbolVersions {
        let read = || Binary::open(&self.real)?.symbol_versions();
        self.versions.get_or_init(|| read().unwrap_or_default())
    }

    /// Every symbol that it defines.
    pub fn exported(&self) -> impl Iterator<Item = &[u8]> {
        self.symbols().exports.iter().map(AsRef::as_ref)
    }
}

/// Each binary is read once, however many files need it.
#[derive(Default)]
pub struct Modules(RefCell<HashMap<PathBuf, Result<Rc<Module>, Defect>>>);

impl Modules {
    /// The module at a path, whatever it is built for.
    pub fn open(&self, system: &System, path: &Path) -> Result<Rc<Module>, Defect> {
        let real = system.real_path(path)?;
        let read = |real: &PathBuf| {
            let binary = Binary::open(real)?;
            Ok(Rc::new(Module {
                real: real.clone(),
                platform: binary.platform(),
                links: binary.links()?,
                refusals: binary.refusals()?,
                symbols: OnceCell::new(),
                versions: OnceCell::new(),
                library_names: OnceCell::new(),
            }))
        };
        self.0.borrow_mut().entry(real).or_insert_with_key(read).clone()
    }

    /// The same, for a file that must be built for the system's target.
    pub fn open_for(&self, system: &System, path: &Path) -> Result<Rc<Module>, Defect> {
        match self.open(system, path)? {
            module if module.platform == system.target() => Ok(module),
            module => Err(Defect::Foreign(Some(module.platform))),
        }
    }
}
