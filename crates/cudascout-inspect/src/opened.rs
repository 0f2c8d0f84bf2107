//! What a file opens while it runs, by the names that it holds as strings.

use std::cmp::Reverse;
use std::path::PathBuf;

use cudascout_base::{System, Via, distinct, files};
use cudascout_binary::graph::{Module, Modules, Need, Node, Resolver};
use cudascout_binary::{Binary, Candidate, companions};
use cudascout_catalog::{LibraryName, Tie, identify_library};
use cudascout_engine::site_packages_of;

use crate::file_names::{is_named_like_a_module, original_stem};

/// A resolver for files that may go on to open libraries and plug-ins.
pub struct Opener<R> {
    /// What finds the file for a name.
    pub loader: R,
    /// The CUDA major to prefer where a file names a library of several.
    pub major: Option<u32>,
    /// Whether to follow plug-ins. That is off when every file of a folder is checked anyway.
    pub follows_plug_ins: bool,
}

impl<R: Resolver> Resolver for Opener<R> {
    fn system(&self) -> &System {
        self.loader.system()
    }

    fn modules(&self) -> &Modules {
        self.loader.modules()
    }

    fn preloads(&self) -> Vec<String> {
        self.loader.preloads()
    }

    fn candidates(&self, nodes: &[Node], parent: usize, need: &Need) -> Option<Vec<Candidate>> {
        match need {
            Need::PlugIn(path) => Some(vec![Candidate {
                path: path.clone(),
                via: Via::FolderOf(nodes[parent].name.clone()),
            }]),
            _ => self.loader.candidates(nodes, parent, need),
        }
    }

    fn opened_by(&self, nodes: &[Node], parent: usize) -> Vec<Need> {
        // The catalog says what NVIDIA's own libraries open.
        let module = nodes[parent].module.as_ref().filter(|_| nodes[parent].cuda.is_none());
        let Some(module) = module.filter(|module| site_packages_of(&module.real).is_none()) else {
            return Vec::new();
        };
        let linked_major = nodes.iter().find_map(|node| node.cuda?.cuda());
        let is_new = |name: &LibraryName| {
            nodes.iter().all(|node| node.cuda.is_none_or(|known| known.entry != name.entry))
                && name.cuda().zip(linked_major).is_none_or(|(ours, theirs)| ours == theirs)
        };
        let named: Vec<_> = cuda_names(module).filter(|(_, name)| is_new(name)).collect();
        // Several names of one library are tried in turn, so the best of them stands for all.
        let best_of = |part: &str| {
            let is_in_reach = |text: &String| {
                self.loader
                    .candidates(nodes, parent, &Need::Opened(text.clone()))
                    .is_some_and(|files| !files.is_empty())
            };
            let names = named.iter().filter(|(_, name)| name.entry.name == part);
            let best = names.max_by_key(|(text, name)| {
                (is_in_reach(text), name.cuda() == self.major, name.version)
            });
            best.map(|(text, _)| Need::Opened((*text).clone()))
        };
        let parts = distinct(named.iter().map(|(_, name)| name.entry.name));
        let plug_ins = if self.follows_plug_ins { self.plug_ins(module) } else { Vec::new() };
        plug_ins
            .into_iter()
            .map(Need::PlugIn)
            .chain(parts.into_iter().filter_map(best_of))
            .chain(companions_of_renamed(module).into_iter().map(Need::Opened))
            .collect()
    }
}

impl<R: Resolver> Opener<R> {
    /// The files beside a module that it names and that use CUDA. The largest is the main one, and
    /// comes first.
    fn plug_ins(&self, module: &Module) -> Vec<PathBuf> {
        let is_other = |name: &&String| identify_library(name, module.platform.os()).is_none();
        let beside = module
            .library_names()
            .iter()
            .filter(is_other)
            .map(|name| module.real.with_file_name(name));
        let uses_cuda = |path: &PathBuf| {
            self.modules().open_for(self.system(), path).is_ok_and(|it| names_cuda(&it))
        };
        let mut plug_ins: Vec<_> = beside.filter(uses_cuda).collect();
        plug_ins.sort_by_key(|path| Reverse(path.metadata().map_or(0, |file| file.len())));
        plug_ins
    }
}

/// A copy of cuDNN that a wheel repair tool has renamed still opens its other parts by their own names.
fn companions_of_renamed(module: &Module) -> Vec<String> {
    let of_original = || {
        let (name, os) = (files::name_of(&module.real), module.platform.os());
        let major = name.split_once(".so.")?.1.split('.').next()?;
        let original = format!("{}.so.{major}", original_stem(name)?);
        let entry = identify_library(&original, os)?.entry;
        Some(companions::expected_paths(&module.real.with_file_name(original), entry, os))
    };
    of_original().unwrap_or_default().iter().map(|path| files::name_of(path).to_owned()).collect()
}

/// The CUDA libraries that a module links.
pub fn linked_cuda(module: &Module) -> impl Iterator<Item = LibraryName> {
    module.links.needed.iter().filter_map(|name| identify_library(name, module.platform.os()))
}

/// Whether a module opens the driver to run kernels, as those do that need no other part of CUDA.
pub fn launches_kernels(module: &Module) -> bool {
    let is_driver = |name: &String| {
        identify_library(name, module.platform.os()).is_some_and(|name| name.entry.name == "cuda")
    };
    // A library that a wheel only carries along, such as FFmpeg, does not count.
    is_named_like_a_module(files::name_of(&module.real))
        && module.library_names().iter().any(is_driver)
        && Binary::open(&module.real)
            .is_ok_and(|binary| !binary.words_with("cuLaunchKernel").is_empty())
}

/// Whether a module links a CUDA library, or may open one.
pub fn names_cuda(module: &Module) -> bool {
    linked_cuda(module).next().is_some() || cuda_names(module).next().is_some()
}

/// The CUDA sonames among a module's strings. It skips names without a version, which are only
/// fallbacks, and the driver, which code for the CPU probes for too.
pub fn cuda_names(module: &Module) -> impl Iterator<Item = (&String, LibraryName)> {
    let os = module.platform.os();
    let names = module
        .library_names()
        .iter()
        .filter_map(move |text| Some((text, identify_library(text, os)?)));
    names.filter(|(_, name)| name.version.is_some() && name.entry.tie != Tie::Driver)
}
