//! Loads a library together with its dependencies.
//!
//! The system loader reuses a loaded library for any later request of the same name. So each
//! dependency is loaded first, by its full path, which leaves the loader no chance to pick a wrong
//! copy.

mod failure;
mod library;
mod os;

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use cudascout_base::{Error, ErrorKind, Platform, Result, Source, Via, files, process};
use cudascout_binary::Candidate;
use cudascout_binary::graph::{Need, Node};
use cudascout_catalog::{Entry, Group, Tie};

use crate::select::{FromToolkit, Selection};
use crate::site::major_of_library;

pub use library::Library;

/// Serialises loading. Otherwise two threads could both see that no CUDA is loaded, and then load
/// different majors.
static LOAD_LOCK: Mutex<()> = Mutex::new(());

/// Loads the toolkit's copy of `entry`, after its dependencies.
///
/// # Safety
///
/// The initialisers of the libraries must be sound to run.
pub unsafe fn load(selection: &Selection, entry: Entry) -> Result<Library> {
    let (platform, target) = (Platform::current()?, selection.search.system.target());
    if platform != target {
        let message =
            format!("libraries for {target} cannot be loaded into a process on {platform}");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let _guard = LOAD_LOCK.lock().unwrap_or_else(PoisonError::into_inner);
    let toolkit = FromToolkit::to_load(selection, process::loaded_modules());
    if entry.tie != Tie::Driver {
        check_no_other_major(&toolkit, entry)?;
    }
    let graph = toolkit.graph(entry)?;
    let mut loading =
        Loading { toolkit: &toolkit, nodes: &graph.nodes, started: Vec::new(), done: Vec::new() };
    loading.load(0)?;
    Ok(Library::from_load_order(loading.done))
}

fn check_no_other_major(toolkit: &FromToolkit<'_>, entry: Entry) -> Result<()> {
    let (selection, platform) = (toolkit.selection, toolkit.selection.search.system.target());
    let majors =
        || toolkit.already_loaded.iter().map(|(_, path)| (path, major_of_library(path, platform)));
    let Some(ours) = selection.anchor.major else { return Ok(()) };
    // If the process already has a library of this major, another adds no new conflict, even if
    // majors are already mixed.
    if majors().any(|(_, major)| major == Some(ours)) {
        return Ok(());
    }
    let Some((path, Some(theirs))) = majors().find(|(_, major)| major.is_some()) else {
        return Ok(());
    };
    let message = format!(
        "cannot load {entry} for CUDA {ours}: this process already has {}, of CUDA {theirs}",
        path.display()
    );
    Err(Error::new(ErrorKind::Load, message)
        .with_trail(selection.trail.clone())
        .with_help(format!("select CUDA {theirs}, or load CUDA {ours} in another process")))
}

/// The state of one call of [`load`], which loads a CUDA library and its dependencies. Only that
/// function creates this value, so its methods can rely on that function's safety contract.
struct Loading<'a> {
    toolkit: &'a FromToolkit<'a>,
    nodes: &'a [Node],
    started: Vec<usize>,
    done: Vec<Library>,
}

impl Loading<'_> {
    /// Loads the library at `nodes[index]`, after its dependencies.
    fn load(&mut self, index: usize) -> Result<()> {
        let node = &self.nodes[index];
        let Some(Candidate { path, via: Via::Toolkit(source) }) = &node.chosen else {
            return Ok(());
        };
        if self.started.contains(&index) {
            return Ok(());
        }
        self.started.push(index);
        os::add_to_dll_search_path(path);
        for (need, next) in &node.needs {
            let outcome = self.check(path, &self.nodes[*next]).and_then(|()| self.load(*next));
            if outcome.is_err() && self.is_essential(node, need, &self.nodes[*next]) {
                return outcome;
            }
        }

        let entry = node.cuda.map(|name| name.entry);
        // SAFETY: the caller of `load` vouched for the libraries' initialisers.
        let handle = unsafe { os::open(path, entry.is_some_and(|entry| entry.deep_bind)) }
            .map_err(|loader_error| failure::explain(self.toolkit.selection, path, loader_error))?;
        let name = entry.map_or_else(|| stem(path), |entry| entry.name.to_owned());
        self.done.push(Library::new(name, path, *source, handle));
        Ok(())
    }

    /// Fails if a dependency would crash the system loader, or belongs to another CUDA major.
    fn check(&self, dependant: &Path, dependency: &Node) -> Result<()> {
        let Some(Candidate { path, via }) = &dependency.chosen else { return Ok(()) };
        let other_major = match via {
            Via::Toolkit(Source::Loaded) => return Ok(()),
            Via::Toolkit(_) => None,
            _ => self.toolkit.other_major_of(path),
        };
        match (other_major, &dependency.defect) {
            (Some(major), _) => {
                Err(failure::unusable(dependant, path, format_args!("belongs to CUDA {major}")))
            }
            (None, Some(defect)) => {
                Err(failure::unusable(dependant, path, defect).caused_by(defect.clone()))
            }
            (None, None) => Ok(()),
        }
    }

    /// Returns whether failing to load `dependency` must also fail `library`.
    fn is_essential(&self, library: &Node, need: &Need, dependency: &Node) -> bool {
        let Need::Companion(_) = need else { return matches!(need, Need::Linked(_)) };
        let group = library.cuda.and_then(|name| name.entry.group());
        let family = group.map(Group::complete_sets).unwrap_or_default().concat();
        // A companion (a library that is opened at run time) that needs the driver is optional if
        // there is no driver: there is no GPU to use it on, and the other libraries still work.
        let mut needed = dependency.needs.iter().filter_map(|(_, next)| self.nodes[*next].cuda);
        let lacks_driver = needed
            .any(|name| name.entry.tie == Tie::Driver && self.toolkit.choose(name.entry).is_none());
        dependency.cuda.is_some_and(|name| family.contains(&name.entry)) && !lacks_driver
    }
}

/// Returns a library's name from its path: `cudnn_new` for `libcudnn_new.so.9` or
/// `cudnn_new64_9.dll`.
fn stem(path: &Path) -> String {
    let name = files::name_of(path).trim_start_matches("lib");
    name.split('.').next().and_then(|stem| stem.split("64_").next()).unwrap_or(name).to_owned()
}
