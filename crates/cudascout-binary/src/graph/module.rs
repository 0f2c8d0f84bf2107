//! The programs and libraries in a dependency graph, and a cache so that each is read once.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Defect, Platform, System};

use crate::format::{Binary, Import, Links, Refusal, SymbolVersions};

/// A binary's headers. Its symbols are read on first use.
pub struct Module {
    /// The binary's path, with symlinks resolved.
    pub real: PathBuf,
    /// The platform that the binary is built for.
    pub platform: Platform,
    /// The libraries that the binary links, and its search paths.
    pub links: Links,
    /// The properties of the headers that may make glibc refuse to load the binary.
    pub refusals: Vec<Refusal>,
    symbols: OnceCell<Symbols>,
    versions: OnceCell<SymbolVersions>,
    library_names: OnceCell<BTreeSet<String>>,
}

#[derive(Default)]
struct Symbols {
    imports: Vec<Import>,
    /// The exported symbols. The hasher must be fast: C++ names are long, and each import is looked
    /// up in dozens of libraries.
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

    /// Returns the library names among the binary's strings, which it may open at run time.
    pub fn library_names(&self) -> &BTreeSet<String> {
        let read = || Binary::open(&self.real).map(|binary| binary.library_names());
        self.library_names.get_or_init(|| read().unwrap_or_default())
    }

    /// Returns the symbols that the binary imports.
    pub fn imports(&self) -> &[Import] {
        &self.symbols().imports
    }

    /// Returns whether the binary exports a symbol, in any version.
    pub fn exports(&self, symbol: &str) -> bool {
        self.symbols().exports.contains(symbol.as_bytes())
    }

    /// Returns whether the binary exports a symbol in the version that `import` requires.
    pub fn defines(&self, import: &Import) -> bool {
        self.exports(&import.name) && self.versions().binds(&import.name, import.version.as_deref())
    }

    /// Returns the symbol versions that the binary needs and defines.
    pub fn versions(&self) -> &SymbolVersions {
        let read = || Binary::open(&self.real)?.symbol_versions();
        self.versions.get_or_init(|| read().unwrap_or_default())
    }

    /// Returns the name of every symbol that the binary exports.
    pub fn exported(&self) -> impl Iterator<Item = &[u8]> {
        self.symbols().exports.iter().map(AsRef::as_ref)
    }
}

/// A cache of [`Module`]s by real path, so that a binary is read once however many files need it.
#[derive(Default)]
pub struct Modules(RefCell<HashMap<PathBuf, Result<Rc<Module>, Defect>>>);

impl Modules {
    /// Returns the module at `path`, whatever platform it is built for.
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

    /// Returns the module at `path`, or [`Defect::Foreign`] if it is not for the system's target.
    pub fn open_for(&self, system: &System, path: &Path) -> Result<Rc<Module>, Defect> {
        match self.open(system, path)? {
            module if module.platform == system.target() => Ok(module),
            module => Err(Defect::Foreign(Some(module.platform))),
        }
    }
}
