//! Where a bundle's libraries come from: the toolkit, or else wherever the program finds them now.

use std::path::Path;

use cudascout_base::{Error, Result, System, Via, files};
use cudascout_binary::graph::{Modules, Need, Node, Resolver, SystemLoader};
use cudascout_binary::{Candidate, is_stub, loader_name};
use cudascout_catalog::{Entry, Tie, identify_library};
use cudascout_engine::{Found, Toolkit};
use cudascout_inspect::identify_copy;

use crate::order::Inputs;

pub const OTHER_TOOLKIT: &str =
    "select the toolkit that it was built with, by `--cuda` or `--toolkit`";

pub struct Supply<'a> {
    pub inputs: &'a Inputs,
    /// A program may well need no toolkit, or carry the path to its own.
    pub toolkit: Result<Toolkit>,
    pub loader: SystemLoader<'a>,
}

impl Supply<'_> {
    /// What the files around a library tell of its version, its release and its package.
    pub fn identify(&self, entry: Entry, path: &Path) -> Option<Found> {
        identify_copy(self.system(), entry, &files::real_or_same(path), self.pick(entry))
    }

    /// The error for a library that is nowhere. `need` says who needs which.
    pub fn lack(&self, need: &str, entry: Entry) -> Error {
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

    pub fn pick(&self, entry: Entry) -> Option<Found> {
        self.toolkit.as_ref().ok()?.pick(entry)
    }
}

impl Resolver for Supply<'_> {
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
        let is_declined =
            |entry| !matches!(need, Need::Linked(_)) && self.inputs.without.contains(&entry);
        if entry.is_some_and(|entry| entry.tie == Tie::Driver || is_declined(entry)) {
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
                let reached = self.loader.candidates(nodes, asker, need).into_iter().flatten();
                Some(
                    reached
                        .filter(|file| entry.is_none() || !is_stub(&file.path))
                        .take(1)
                        .collect(),
                )
            }
        }
    }
}
