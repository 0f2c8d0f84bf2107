//! Which files a bundle holds.

mod doubts;
mod majors;
mod symbols;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cudascout_base::{Error, ErrorKind, Os, Platform, Result, Version, Via, files};
use cudascout_binary::graph::{Graph, Modules, Need, Node, SystemLoader};
use cudascout_binary::{Binary, Candidate, loader_name};
use cudascout_catalog::{self as catalog, Entry, Group, Kind, Tie, identify_library};
use cudascout_doctor::Opener;
use cudascout_engine::prelude::*;
use cudascout_engine::{Found, Request};

use self::majors::Majors;
use crate::order::Order;
use crate::supply::Supply;

pub struct Contents {
    pub platform: Platform,
    /// The CUDA major of all of it, if anything tells one.
    pub major: Option<u32>,
    pub programs: Vec<Program>,
    /// By their names in the bundle.
    pub libraries: BTreeMap<String, Library>,
    /// The libraries that it links and does not hold, less the driver's.
    pub others: BTreeSet<String>,
    /// The toolkit's static runtime, if a program holds one. Its licence goes along.
    pub static_runtime: Option<Found>,
    pub warnings: Vec<String>,
}

pub struct Program {
    pub source: PathBuf,
    /// The libraries that it must load itself, or else another copy could win.
    pub must_link: Vec<String>,
}

pub struct Library {
    pub source: PathBuf,
    /// What it is, or is a companion of. The user's own have none.
    pub entry: Option<Entry>,
    pub found: Option<Found>,
    /// The other names that it may be opened by.
    pub aliases: BTreeSet<String>,
}

impl Contents {
    pub fn of(request: &Request, order: &Order) -> Result<Self> {
        let inputs = order.read()?;
        let (system, modules) =
            (request.machine()?.with_target(inputs.platform), Modules::default());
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
            loader: Supply { inputs: &inputs, toolkit, loader },
            major,
            follows_plug_ins: false,
        };
        let supply = &opener.loader;

        let (programs, libraries, others, static_runtime, warnings) = Default::default();
        let mut contents = Self {
            platform: inputs.platform,
            major,
            programs,
            libraries,
            others,
            static_runtime,
            warnings,
        };
        let mut named = Vec::new();
        for entry in &inputs.with {
            let found = supply.toolkit.clone().and_then(|toolkit| toolkit.locate_entry(*entry))?;
            let file = Candidate { path: found.path().to_owned(), via: Via::Caller };
            named.push(Graph::of_part(*entry, file, &opener));
        }
        named.extend(inputs.own.iter().map(|(_, path)| Graph::of_file(path, &opener)));
        for graph in &named {
            contents.add(graph, supply, &mut majors)?;
        }
        for graph in named.iter().filter(|graph| graph.nodes[0].cuda.is_none()) {
            contents.warnings.extend(doubts::about(graph, &contents, supply)?);
        }
        for source in &inputs.programs {
            let graph = Graph::of_file(source, &opener);
            contents.add(&graph, supply, &mut majors)?;
            let exposed =
                [&graph].into_iter().chain(&named).flat_map(|graph| contents.exposed(graph));
            let must_link = cudascout_base::distinct(exposed);
            contents.programs.push(Program { source: source.clone(), must_link });
            contents.warnings.extend(doubts::about(&graph, &contents, supply)?);
        }
        contents.others.retain(|name| !contents.libraries.contains_key(name));
        contents.warnings = cudascout_base::distinct(std::mem::take(&mut contents.warnings));
        contents.major = majors.only();
        contents.static_runtime = supply
            .pick(catalog::entry(Kind::Static, "cudart_static"))
            .filter(|_| majors.has_static_runtime);
        Ok(contents)
    }

    /// The folder of the libraries. Windows looks for them beside the program.
    pub fn library_folder(&self) -> &'static str {
        if self.platform.os() == Os::Windows { "bin" } else { "lib" }
    }

    /// The programs and the libraries that are not NVIDIA's.
    pub fn users_files(&self) -> impl Iterator<Item = &Path> {
        let own = self.libraries.values().filter(|library| library.entry.is_none());
        self.programs
            .iter()
            .map(|program| &*program.source)
            .chain(own.map(|library| &*library.source))
    }

    /// The name in the bundle of a node's file.
    fn name_of(&self, node: &Node) -> Option<&String> {
        let real = &node.module.as_ref()?.real;
        self.libraries.iter().find(|(_, library)| library.source == *real).map(|(name, _)| name)
    }

    fn add(&mut self, graph: &Graph, supply: &Supply<'_>, majors: &mut Majors) -> Result<()> {
        for node in &graph.nodes {
            let (need, asker) = (graph.need_for(node), &graph.nodes[node.needed_by.unwrap_or(0)]);
            let leader = asker.cuda.filter(|_| matches!(need, Some(Need::Companion(_))));
            let entry = node.cuda.or(leader).map(|name| name.entry);
            let is_own = supply.inputs.own.iter().any(|(_, own)| Some(&**own) == node.path());
            if let Some((path, defect)) = node.path().zip(node.defect.as_ref()) {
                return Err(Error::new(ErrorKind::Load, format!("{} {defect}", path.display())));
            }
            match (&node.module, entry) {
                (Some(_), None) if !is_own => {}
                (Some(module), _) => {
                    self.add_library(node, &module.real, entry, asker, supply, majors)?
                }
                (None, Some(entry)) => self.add_absence(node, entry, graph, supply)?,
                (None, None) => {}
            }
            let is_asked_directly = asker.needed_by.is_none() || self.name_of(asker).is_some();
            if need.is_some() && entry.is_none() && is_asked_directly {
                self.others.insert(node.name.clone());
            }
        }
        graph.nodes.iter().try_for_each(|node| symbols::check(self, graph, node))
    }

    fn add_library(
        &mut self,
        node: &Node,
        real: &Path,
        entry: Option<Entry>,
        asker: &Node,
        supply: &Supply<'_>,
        majors: &mut Majors,
    ) -> Result<()> {
        let (os, path) = (self.platform.os(), node.path().unwrap_or(real));
        let is_driver = entry.is_some_and(|entry| entry.tie == Tie::Driver);
        if is_driver || entry.is_some() && Binary::open(real).is_ok_and(|it| it.is_stub_at(real)) {
            return Err(Error::invalid(format!(
                "{} is the driver or a stub, which are never bundled",
                path.display()
            )));
        }
        if node.name.contains('/') {
            let message = format!(
                "{} links {} by its path, which a bundle cannot change",
                asker.name, node.name
            );
            return Err(Error::unsupported(message));
        }
        let name = loader_name(path);
        let found = node.cuda.and_then(|known| supply.identify(known.entry, path));
        let by_name = identify_library(&name, os).and_then(|name| name.cuda());
        if let Some(major) = by_name.or_else(|| Some(found.as_ref()?.cuda()?.major())) {
            majors.add(major, &name)?;
        }
        let library = self.libraries.entry(name.clone());
        let library = library.or_insert(Library {
            source: real.to_owned(),
            entry,
            found,
            aliases: BTreeSet::new(),
        });
        if library.source != real {
            let message = format!(
                "the programs find two copies of {name}: {} and {}",
                library.source.display(),
                real.display()
            );
            return Err(Error::invalid(message).with_help("choose one with `--toolkit`".to_owned()));
        }
        if os == Os::Linux {
            let mut names = vec![if node.needed_by.is_some() {
                node.name.clone()
            } else {
                files::name_of(path).to_owned()
            }];
            match entry {
                // Programs that make up a library's name as they run often try the linker's first.
                Some(entry) if node.needed_by.is_none() => names = entry.file_names(os),
                // cuDNN tries the name with its whole version first.
                Some(entry)
                    if entry.companions.is_none() && entry.group() == Some(Group::Cudnn) =>
                {
                    let version = library.found.as_ref().and_then(Found::version);
                    if let Some([_, minor, patch, ..]) = version.as_ref().map(Version::numbers) {
                        names.push(format!("{name}.{minor}.{patch}"));
                    }
                }
                _ => {}
            }
            library.aliases.extend(names.into_iter().filter(|alias| *alias != name));
        }
        Ok(())
    }

    fn add_absence(
        &mut self,
        node: &Node,
        entry: Entry,
        graph: &Graph,
        supply: &Supply<'_>,
    ) -> Result<()> {
        let (name, asker) = (&node.name, &graph.nodes[node.needed_by.unwrap_or(0)].name);
        match graph.need_for(node) {
            Some(Need::Opened(_)) if entry.component.is_optional() => {
                self.warnings
                    .push(format!("{asker} may open {name}, which is not here, and is left out"));
                Ok(())
            }
            Some(Need::Opened(_)) => {
                let error = supply.lack(&format!("{asker} opens {name}"), entry);
                let add = error.help().map(|help| format!("{help}; or "));
                Err(error.with_help(format!(
                    "{}leave it out with `--without {entry}`",
                    add.unwrap_or_default()
                )))
            }
            _ => Err(supply.lack(&format!("{asker} needs {name}"), entry)),
        }
    }

    /// The bundle's libraries that a file with a `RUNPATH` asks for, as NVIDIA's do. The loader then
    /// ignores the program's rpath and tries `LD_LIBRARY_PATH` first, unless the library is loaded.
    fn exposed(&self, graph: &Graph) -> Vec<String> {
        let has_runpath = |node: &&Node| {
            // The programs and the user's own libraries lose theirs.
            let keeps_it = self
                .name_of(node)
                .map_or(node.needed_by.is_some(), |name| self.libraries[name].entry.is_some());
            keeps_it && node.module.as_ref().is_some_and(|module| module.links.runpath.is_some())
        };
        let asked = graph.nodes.iter().filter(has_runpath).flat_map(|node| &node.needs);
        let asked = asked.map(|(_, index)| &graph.nodes[*index]);
        // Linking one that needs the driver would keep the program from starting without a GPU.
        let harmless = asked.filter(|node| !links_driver(graph, node));
        let names = harmless.filter_map(|node| self.name_of(node));
        names
            .flat_map(|name| [name].into_iter().chain(&self.libraries[name].aliases))
            .cloned()
            .collect()
    }
}

/// Whether loading a node loads the driver.
fn links_driver(graph: &Graph, node: &Node) -> bool {
    let (mut pending, mut seen) = (vec![node], BTreeSet::new());
    while let Some(node) = pending.pop() {
        let names = node.module.iter().flat_map(|module| &module.links.needed);
        if names
            .filter_map(|name| identify_library(name, Os::Linux))
            .any(|name| name.entry.tie == Tie::Driver)
        {
            return true;
        }
        let linked = node
            .needs
            .iter()
            .filter(|(need, next)| matches!(need, Need::Linked(_)) && seen.insert(*next));
        pending.extend(linked.map(|(_, next)| &graph.nodes[*next]));
    }
    false
}
