//! Works out which files go into a bundle.

mod exposed;
mod gather;
mod symbols;
mod warnings;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cudascout_base::{ErrorKind, Os, Platform, Result};
use cudascout_binary::graph::{Modules, Node, SystemLoader};
use cudascout_catalog::Entry;
use cudascout_engine::{Found, Request};
use cudascout_inspect::Opener;

use self::gather::Gatherer;
use crate::majors::Majors;
use crate::options::BundleOptions;
use crate::plug_ins::{self, PlugIn};
use crate::resolver::BundleResolver;

pub struct Contents {
    pub platform: Platform,
    /// The CUDA major version of all the files, if it is known.
    pub major: Option<u32>,
    pub programs: Vec<Program>,
    /// The libraries, keyed by their names in the bundle.
    pub libraries: BTreeMap<String, Library>,
    /// The libraries that are opened from a path, and so need a second name there.
    pub plug_ins: Vec<PlugIn>,
    /// The libraries that are linked but not bundled, apart from the driver's.
    pub others: BTreeSet<String>,
    /// The toolkit's static runtime, if a program contains one. Its licence is bundled too.
    pub static_runtime: Option<Found>,
    pub warnings: Vec<String>,
}

pub struct Program {
    pub source: PathBuf,
    /// The libraries that the program must link directly, so that a copy on `LD_LIBRARY_PATH`
    /// cannot override them.
    pub must_link: Vec<String>,
}

pub struct Library {
    pub source: PathBuf,
    /// The catalog entry of the library, or of the library that it accompanies. `None` for the
    /// user's own libraries.
    pub entry: Option<Entry>,
    pub found: Option<Found>,
    /// The other names by which the library may be opened.
    pub aliases: BTreeSet<String>,
}

impl Contents {
    pub fn of(request: &Request, options: &BundleOptions) -> Result<Self> {
        let mut inputs = options.validate()?;
        let (system, modules) =
            (request.machine()?.with_target(inputs.platform), Modules::default());
        let (plug_ins, warnings) = plug_ins::add_to(&mut inputs, &system);
        let mut majors = Majors::default();
        for file in inputs.programs.iter().chain(inputs.own.iter().map(|(_, path)| path)) {
            majors.add_file(file)?;
        }
        let mut request = request.clone().system(system.clone());
        if let Some(major) = majors.only() {
            request = request.cuda(&major.to_string())?;
        }
        let toolkit = match request.find() {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            toolkit => toolkit.map(|toolkit| toolkit.for_building()),
        };
        let major = majors.only().or_else(|| Some(toolkit.as_ref().ok()?.cuda()?.major()));
        let loader = SystemLoader::new(&system, &modules, &|_| false);
        let opener = Opener {
            loader: BundleResolver { inputs: &inputs, toolkit, loader },
            major,
            follows_plug_ins: false,
        };
        let (programs, libraries, others, static_runtime) = Default::default();
        let contents = Self {
            platform: inputs.platform,
            major,
            programs,
            libraries,
            plug_ins,
            others,
            static_runtime,
            warnings,
        };
        Gatherer { contents, opener: &opener, majors }.finish()
    }

    /// Returns the bundle's folder for libraries. Windows looks for them beside the program.
    pub fn library_folder(&self) -> &'static str {
        if self.platform.os() == Os::Windows { "bin" } else { "lib" }
    }

    /// Returns the programs, and the libraries that are not NVIDIA's.
    pub fn users_files(&self) -> impl Iterator<Item = &Path> {
        let own = self.libraries.values().filter(|library| library.entry.is_none());
        self.programs
            .iter()
            .map(|program| &*program.source)
            .chain(own.map(|library| &*library.source))
    }

    /// Returns the name in the bundle of a node's file, or `None` if it is not a bundled library.
    fn name_of(&self, node: &Node) -> Option<&String> {
        let real = &node.module.as_ref()?.real;
        self.libraries.iter().find(|(_, library)| library.source == *real).map(|(name, _)| name)
    }
}
