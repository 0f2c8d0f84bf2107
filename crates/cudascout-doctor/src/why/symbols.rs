//! Symbols that nothing loaded defines, and which library should have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Version, Via, files};
use cudascout_binary::Import;
use cudascout_binary::graph::{Node, owner_of};
use cudascout_catalog::Tie;
use cudascout_engine::Found;
use cudascout_inspect::demangled;
use cudascout_inspect::file_names::is_named_like_a_library;

use super::faults::Faults;
use crate::driver;
use crate::finding::{Code, Finding, some_of};
use crate::fix::Fix;

impl Faults<'_> {
    pub(super) fn of_symbols(&self, node: &Node) -> Vec<Finding> {
        // With a library missing, all of its symbols are, and that says nothing new.
        let is_unloaded = |name: &String| {
            self.graph.nodes.iter().any(|other| other.name == *name && other.module.is_none())
        };
        let has_gap = self
            .graph
            .nodes
            .iter()
            .any(|other| other.module.is_none() && (node.is_late || !other.is_late));
        let is_pythons = |name: &str| name.starts_with("Py") || name.starts_with("_Py");
        let is_siblings = |name: &str| {
            // A plug-in may use the symbols of the program that loads it.
            let is_host = |sibling: &&PathBuf| !is_named_like_a_library(files::name_of(sibling));
            let suppliers =
                self.siblings.iter().filter(|sibling| self.is_in_python || is_host(sibling));
            suppliers.filter_map(|sibling| self.open(sibling)).any(|module| module.exports(name))
        };

        let unmet = self.graph.unmet_versions(node);
        let lacks_version = |import: &Import| {
            unmet.iter().any(|(need, _)| Some(&need.library) == import.library.as_ref())
        };
        let is_global = |import: &Import| self.globals.iter().any(|module| module.defines(import));

        let mut by_library = BTreeMap::<Option<usize>, Vec<&Import>>::new();
        for import in self.graph.undefined(node) {
            let name = import.name.as_str();
            if import.library.as_ref().map_or(has_gap, is_unloaded)
                || is_pythons(name)
                || lacks_version(import)
                || is_global(import)
            {
                continue;
            }
            let has_it = |other: &Node| {
                other
                    .losers
                    .iter()
                    .filter_map(|loser| self.open(&loser.path))
                    .any(|module| module.defines(import))
            };
            let names = self.graph.nodes.iter().map(|other| (other.name.as_str(), other.cuda));
            let owner =
                self.graph.nodes.iter().position(has_it).or_else(|| owner_of(import, names));
            if owner.is_some() || !is_siblings(name) {
                by_library.entry(owner).or_default().push(import);
            }
        }
        by_library
            .into_iter()
            .flat_map(|(owner, symbols)| {
                self.of_missing(node, owner.map(|index| &self.graph.nodes[index]), &symbols)
            })
            .collect()
    }

    fn of_missing(&self, node: &Node, owner: Option<&Node>, symbols: &[&Import]) -> Vec<Finding> {
        let (user, listed) = (
            &node.name,
            some_of(&Vec::from_iter(symbols.iter().map(|symbol| demangled(&symbol.name)))),
        );
        let Some((owner, winner)) = owner.and_then(|owner| Some((owner, owner.winner.as_ref()?)))
        else {
            return vec![self.of_other_abi(user, symbols).unwrap_or_else(|| {
                Code::SymbolMissing
                    .error(format!("{user} needs {listed}, which no library that it loads defines"))
                    .advice("get a build that matches the libraries it loads")
            })];
        };
        let missing = Code::SymbolMissing
            .error(format!("{user} needs {listed}, which {} lacks", winner.path.display()));
        let on_disk = owner.cuda.map(|cuda| self.machine.copies_of(cuda.entry)).unwrap_or_default();
        let mut others = owner
            .losers
            .iter()
            .map(|loser| loser.path.as_path())
            .chain(on_disk.iter().map(Found::path));
        let has_all = |path: &&Path| {
            self.has_soname(path, &owner.name)
                && self
                    .open(path)
                    .is_some_and(|module| symbols.iter().all(|symbol| module.defines(symbol)))
        };
        let Some(good) = others.find(has_all) else {
            if owner.cuda.is_some_and(|cuda| cuda.entry.tie == Tie::Driver) {
                let too_old = Finding { code: Code::DriverTooOld, ..missing };
                return vec![too_old.advice(driver::upgrade(self.machine))];
            }
            let major = owner.cuda.and_then(|cuda| cuda.cuda()).map(|major| Version::new(&[major]));
            let package = owner
                .cuda
                .zip(major.or(self.machine.release()))
                .and_then(|(cuda, release)| self.machine.package_for(cuda.entry, release));
            return vec![missing.fix(package.as_ref().map(Fix::upgrade))];
        };
        let good = &super::reader::tidy(good);
        let message = format!(
            "{} wins by {}, and hides {}, which has the symbols that {user} needs",
            winner.path.display(),
            winner.via,
            good.display()
        );
        let fix = self.fix_to_prefer(good, owner);
        vec![Code::LibraryShadowed.error(message).fix(fix.clone()), missing.fix(fix)]
    }

    /// Makes the loader take `good` in place of the copy that wins now.
    pub(super) fn fix_to_prefer(&self, good: &Path, node: &Node) -> Fix {
        let selected =
            node.cuda.and_then(|cuda| self.machine.survey.toolkit().ok()?.pick(cuda.entry));
        let real = |path: &Path| self.open(path).map(|module| module.real.clone());
        match node.winner.as_ref().map(|winner| &winner.via) {
            // These beat `LD_LIBRARY_PATH`.
            Some(Via::Rpath(_) | Via::Preload | Via::Import(_)) => Fix::Preload(good.to_owned()),
            _ if selected.is_some_and(|own| real(own.path()) == real(good)) => {
                Fix::use_toolkit(self.machine, None)
            }
            _ => Fix::reach(good),
        }
    }

    /// The two string types of libstdc++ give the same function two names.
    fn of_other_abi(&self, user: &str, symbols: &[&Import]) -> Option<Finding> {
        const OLD: &str = "Ss";
        const NEW: &str = "NSt7__cxx1112basic_string";
        let exported = || {
            self.graph
                .nodes
                .iter()
                .filter_map(|node| node.module.as_ref())
                .flat_map(|module| module.exported())
        };
        let has_twin = |symbol: &str, ours: &str, theirs: &str| {
            symbol.match_indices(ours).any(|(at, _)| {
                let twin = format!("{}{theirs}", &symbol[..at]);
                exported().any(|other| other.starts_with(twin.as_bytes()))
            })
        };
        let (symbol, wanted) = symbols
            .iter()
            .take(8)
            .map(|symbol| &symbol.name)
            .filter(|symbol| symbol.starts_with("_Z"))
            .find_map(|symbol| {
                let wanted = if symbol.contains(NEW) {
                    has_twin(symbol, NEW, OLD).then_some(0)
                } else {
                    has_twin(symbol, OLD, NEW).then_some(1)
                };
                Some((symbol, wanted?))
            })?;
        let message = format!(
            "{user} needs {}, which exists only for the other C++ string ABI; this is no CUDA fault",
            demangled(symbol)
        );
        Some(
            Code::AbiMismatch
                .error(message)
                .advice(format_args!("get a build of it with _GLIBCXX_USE_CXX11_ABI={wanted}")),
        )
    }
}
