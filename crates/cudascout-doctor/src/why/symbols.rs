//! Findings for symbols that no loaded library defines.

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
use crate::finding::{Code, Finding, short_list};
use crate::fix::Fix;

impl Faults<'_> {
    /// Reports the undefined symbols of `node`, grouped by the library that should define them.
    pub(super) fn check_symbols(&self, node: &Node) -> Vec<Finding> {
        // The symbols of a library that is missing or damaged are skipped, since that library has
        // its own finding.
        let is_unloaded = |name: &String| {
            self.graph.nodes.iter().any(|other| other.name == *name && other.module.is_none())
        };
        let has_missing_library = self
            .graph
            .nodes
            .iter()
            .any(|other| other.module.is_none() && (node.is_lazy || !other.is_lazy));
        let is_python_api = |name: &str| name.starts_with("Py") || name.starts_with("_Py");
        let is_defined_by_sibling = |name: &str| {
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
            if import.library.as_ref().map_or(has_missing_library, is_unloaded)
                || is_python_api(name)
                || lacks_version(import)
                || is_global(import)
            {
                continue;
            }
            let has_hidden_definition = |other: &Node| {
                other
                    .shadowed
                    .iter()
                    .filter_map(|copy| self.open(&copy.path))
                    .any(|module| module.defines(import))
            };
            let names = self.graph.nodes.iter().map(|other| (other.name.as_str(), other.cuda));
            let owner = self
                .graph
                .nodes
                .iter()
                .position(has_hidden_definition)
                .or_else(|| owner_of(import, names));
            if owner.is_some() || !is_defined_by_sibling(name) {
                by_library.entry(owner).or_default().push(import);
            }
        }
        by_library
            .into_iter()
            .flat_map(|(owner, symbols)| {
                self.explain_undefined(node, owner.map(|index| &self.graph.nodes[index]), &symbols)
            })
            .collect()
    }

    /// Returns the findings for `symbols`, which `node` needs and `owner` should define. If another
    /// copy of `owner` defines them all, the fix makes the loader use that copy.
    fn explain_undefined(
        &self,
        node: &Node,
        owner: Option<&Node>,
        symbols: &[&Import],
    ) -> Vec<Finding> {
        let (importer, listed) = (
            &node.name,
            short_list(&Vec::from_iter(symbols.iter().map(|symbol| demangled(&symbol.name)))),
        );
        let Some((owner, chosen)) = owner.and_then(|owner| Some((owner, owner.chosen.as_ref()?)))
        else {
            return vec![self.check_string_abi(importer, symbols).unwrap_or_else(|| {
                Code::SymbolMissing
                    .error(format!(
                        "{importer} needs {listed}, which no library that it loads defines"
                    ))
                    .advice("get a build that matches the libraries it loads")
            })];
        };
        let missing = Code::SymbolMissing
            .error(format!("{importer} needs {listed}, which {} lacks", chosen.path.display()));
        let on_disk = owner.cuda.map(|cuda| self.machine.copies_of(cuda.entry)).unwrap_or_default();
        let mut others = owner
            .shadowed
            .iter()
            .map(|copy| copy.path.as_path())
            .chain(on_disk.iter().map(Found::path));
        let has_all = |path: &&Path| {
            self.has_soname(path, &owner.name)
                && self
                    .open(path)
                    .is_some_and(|module| symbols.iter().all(|symbol| module.defines(symbol)))
        };
        let Some(good_copy) = others.find(has_all) else {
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
        let good_copy = &super::reader::without_dot_dot(good_copy);
        let message = format!(
            "{} is found first, by {}, and hides {}, which has the symbols that {importer} needs",
            chosen.path.display(),
            chosen.via,
            good_copy.display()
        );
        let fix = self.fix_to_prefer(good_copy, owner);
        vec![Code::LibraryShadowed.error(message).fix(fix.clone()), missing.fix(fix)]
    }

    /// Returns the fix that makes the loader pick `good_copy` for `node`, in place of its current
    /// pick.
    pub(super) fn fix_to_prefer(&self, good_copy: &Path, node: &Node) -> Fix {
        let selected =
            node.cuda.and_then(|cuda| self.machine.survey.toolkit().ok()?.pick(cuda.entry));
        let real = |path: &Path| self.open(path).map(|module| module.real.clone());
        match node.chosen.as_ref().map(|chosen| &chosen.via) {
            // These take precedence over `LD_LIBRARY_PATH`, so only `LD_PRELOAD` can override them.
            Some(Via::Rpath(_) | Via::Preload | Via::Import(_)) => {
                Fix::Preload(good_copy.to_owned())
            }
            _ if selected.is_some_and(|selected| real(selected.path()) == real(good_copy)) => {
                Fix::use_toolkit(self.machine, None)
            }
            _ => Fix::add_to_search_path(good_copy),
        }
    }

    /// Reports a symbol that is defined only for the other C++ string ABI. libstdc++ has two
    /// `std::string` types, so one function can have two mangled names.
    fn check_string_abi(&self, importer: &str, symbols: &[&Import]) -> Option<Finding> {
        const OLD_STRING: &str = "Ss";
        const NEW_STRING: &str = "NSt7__cxx1112basic_string";
        let exported = || {
            self.graph
                .nodes
                .iter()
                .filter_map(|node| node.module.as_ref())
                .flat_map(|module| module.exported())
        };
        let has_counterpart = |symbol: &str, needed_abi: &str, other_abi: &str| {
            symbol.match_indices(needed_abi).any(|(at, _)| {
                let counterpart = format!("{}{other_abi}", &symbol[..at]);
                exported().any(|other| other.starts_with(counterpart.as_bytes()))
            })
        };
        let (symbol, wanted) = symbols
            .iter()
            .take(8)
            .map(|symbol| &symbol.name)
            .filter(|symbol| symbol.starts_with("_Z"))
            .find_map(|symbol| {
                let wanted = if symbol.contains(NEW_STRING) {
                    has_counterpart(symbol, NEW_STRING, OLD_STRING).then_some(0)
                } else {
                    has_counterpart(symbol, OLD_STRING, NEW_STRING).then_some(1)
                };
                Some((symbol, wanted?))
            })?;
        let message = format!(
            "{importer} needs {}, which exists only for the other C++ string ABI; this is no \
             CUDA fault",
            demangled(symbol)
        );
        Some(
            Code::AbiMismatch
                .error(message)
                .advice(format_args!("get a build of it with _GLIBCXX_USE_CXX11_ABI={wanted}")),
        )
    }
}
