//! Chooses the file to bundle for each library: the toolkit's copy, or else the one that the
//! program loads now.

use std::path::Path;

use cudascout_base::{Error, Result, System, Via, files};
use cudascout_binary::graph::{Modules, Need, Node, Resolver, SystemLoader};
use cudascout_binary::{Candidate, is_stub, loader_name};
use cudascout_catalog::{Entry, Tie, identify_library};
use cudascout_engine::{Found, Toolkit};
use cudascout_inspect::identify_copy;

use crate::options::Inputs;

/// The help for a file that was built with another toolkit than the selected one.
pub const OTHER_TOOLKIT: &str =
    "select the toolkit that it was built with, by `--cuda` or `--toolkit`";

/// Resolves library names to the files to bundle.
pub struct BundleResolver<'a> {
    pub inputs: &'a Inputs,
    /// The selected toolkit. An error is reported only when a library is missing, because a program
    /// may need no toolkit, or have an rpath to its own.
    pub toolkit: Result<Toolkit>,
    pub loader: SystemLoader<'a>,
}

impl BundleResolver<'_> {
    /// Returns a library's version, CUDA release and package, as far as the files around it show
    /// them.
    pub fn identify(&self, entry: Entry, path: &Path) -> Option<Found> {
        identify_copy(self.system(), entry, &files::real_or_same(path), self.pick(entry))
    }

    /// Returns the error for a library that was not found. `need` starts the message, as in "app
    /// needs libcublas.so.12".
    pub fn not_found_error(&self, need: &str, entry: Entry) -> Error {
        let in_toolkit = self.toolkit.clone().and_then(|toolkit| toolkit.locate_entry(entry));
        match in_toolkit {
            Ok(other) => Error::not_found(format!(
                "{need}, but the toolkit has only {}",
                other.path().display()
            ))
            .with_help(OTHER_TOOLKIT.to_owned()),
            Err(error) => error.prefixed_with(need),
        }
    }

    /// Returns the selected toolkit's copy of a library.
    pub fn pick(&self, entry: Entry) -> Option<Found> {
        self.toolkit.as_ref().ok()?.pick(entry)
    }
}

impl Resolver for BundleResolver<'_> {
    fn system(&self) -> &System {
        self.loader.system()
    }

    fn modules(&self) -> &Modules {
        self.loader.modules()
    }

    fn candidates(&self, nodes: &[Node], asker: usize, need: &Need) -> Option<Vec<Candidate>> {
        let (name, target) = (need.name(), self.system().target());
        let file = |path: &Path| Some(vec![Candidate { path: path.to_owned(), via: Via::Caller }]);
        if let Some((_, own)) = self
            .inputs
            .own
            .iter()
            .find(|(own, path)| own.eq_ignore_ascii_case(name) || files::name_of(path) == name)
        {
            return file(own);
        }
        let named = identify_library(files::name_of(Path::new(name)), target.os());
        let entry = if let Need::Listed(entry) = need {
            Some(*entry)
        } else {
            named.map(|named| named.entry)
        };
        let is_left_out =
            |entry| !matches!(need, Need::Linked(_)) && self.inputs.without.contains(&entry);
        if entry.is_some_and(|entry| entry.tie == Tie::Driver || is_left_out(entry)) {
            return None;
        }
        let selected = entry.and_then(|entry| self.pick(entry));
        let is_any_version = named.is_none_or(|named| named.version.is_none());
        match (need, selected) {
            (Need::Companion(path), _) if path.exists() => file(path),
            (_, Some(found))
                if is_any_version || loader_name(found.path()).eq_ignore_ascii_case(name) =>
            {
                file(found.path())
            }
            _ => {
                let loader_candidates =
                    self.loader.candidates(nodes, asker, need).into_iter().flatten();
                Some(
                    loader_candidates
                        .filter(|file| entry.is_none() || !is_stub(&file.path))
                        .take(1)
                        .collect(),
                )
            }
        }
    }
}
