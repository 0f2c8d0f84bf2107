//! Symbols that nothing loaded defines, and which library should have.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Os, Version, files};
use cudascout_binary::Import;
use cudascout_engine::Found;
use cudascout_engine::prelude::*;

use super::faults::Faults;
use super::model::Object;
use crate::finding::{Code, Finding, some_of};
use crate::fix::{add_to_path, quote, run_with};

impl Faults<'_> {
    /// The symbols of `object` that nothing loaded defines.
    pub fn undefined<'o>(&self, object: &'o Object) -> Vec<&'o Import> {
        let Some(image) = &object.image else { return Vec::new() };
        let is_windows = image.platform.os() == Os::Windows;
        let loaded = || {
            self.objects.iter().filter_map(|object| Some((&object.name, object.image.as_ref()?)))
        };
        let is_defined = |import: &&Import| match import.library.as_ref().filter(|_| is_windows) {
            Some(library) => loaded()
                .filter(|(name, _)| name.eq_ignore_ascii_case(library))
                .all(|(_, image)| image.exports(&import.name)),
            None => loaded().any(|(_, image)| image.exports(&import.name)),
        };
        image.imports().iter().filter(|import| !is_defined(import)).collect()
    }

    pub(super) fn of_symbols(&self, object: &Object) -> Vec<Finding> {
        // With a library missing, all of its symbols are, and that says nothing new.
        let is_unloaded = |name: &String| {
            self.objects.iter().any(|other| other.name == *name && other.image.is_none())
        };
        let has_gap = self
            .objects
            .iter()
            .any(|other| other.image.is_none() && (object.is_late || !other.is_late));
        let is_pythons = |name: &str| name.starts_with("Py") || name.starts_with("_Py");
        let is_siblings = |name: &str| {
            // A plug-in may use the symbols of the program that loads it.
            let is_host =
                |sibling: &&PathBuf| !super::is_named_like_a_library(files::name_of(sibling));
            let suppliers =
                self.siblings.iter().filter(|sibling| self.is_in_python || is_host(sibling));
            suppliers.filter_map(|sibling| self.open(sibling)).any(|image| image.exports(name))
        };

        let mut by_library = BTreeMap::<Option<usize>, Vec<&str>>::new();
        for import in self.undefined(object) {
            let name = import.name.as_str();
            if import.library.as_ref().map_or(has_gap, is_unloaded) || is_pythons(name) {
                continue;
            }
            // Without a symbol version, the name tells: `cublasLtMatmul` is cuBLASLt's.
            let claim = |other: &Object| match &import.library {
                Some(library) => other.name.eq_ignore_ascii_case(library).then_some(0),
                None => other
                    .cuda
                    .map(|cuda| cuda.entry.name)
                    .filter(|own| name.contains(own))
                    .map(str::len),
            };
            let has_it = |other: &Object| {
                other
                    .losers
                    .iter()
                    .filter_map(|loser| self.open(&loser.path))
                    .any(|image| image.exports(name))
            };
            let claims = self
                .objects
                .iter()
                .enumerate()
                .filter_map(|(index, other)| Some((claim(other)?, index)));
            let owner = self
                .objects
                .iter()
                .position(has_it)
                .or_else(|| claims.max().map(|(_, index)| index));
            if owner.is_some() || !is_siblings(name) {
                by_library.entry(owner).or_default().push(name);
            }
        }
        by_library
            .into_iter()
            .flat_map(|(owner, symbols)| {
                self.of_missing(object, owner.map(|index| &self.objects[index]), &symbols)
            })
            .collect()
    }

    fn of_missing(
        &self,
        object: &Object,
        owner: Option<&Object>,
        symbols: &[&str],
    ) -> Vec<Finding> {
        let (user, listed) = (&object.name, some_of(symbols));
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
        let on_disk = owner.cuda.map(|cuda| self.copies_on_disk(cuda)).unwrap_or_default();
        let mut others = owner
            .losers
            .iter()
            .map(|loser| loser.path.as_path())
            .chain(on_disk.iter().map(Found::path));
        let has_all = |path: &&Path| {
            self.has_soname(path, &owner.name)
                && self
                    .open(path)
                    .is_some_and(|image| symbols.iter().all(|symbol| image.exports(symbol)))
        };
        let Some(good) = others.find(has_all) else {
            let major = owner.cuda.and_then(|cuda| cuda.cuda()).map(|major| Version::new(&[major]));
            let upgrade = owner.cuda.and_then(|cuda| self.machine.install(cuda.entry, major));
            return vec![missing.fix(
                upgrade.map(|install| install.replace("pip install", "pip install --upgrade")),
            )];
        };
        let good = &super::tidy(good);
        let message = format!(
            "{} wins by {}, and hides {}, which has the symbols that {user} needs",
            winner.path.display(),
            winner.via,
            good.display()
        );
        let is_toolkits = on_disk.first().is_some_and(|own| {
            self.open(own.path()).zip(self.open(good)).is_some_and(|(a, b)| a.real == b.real)
        });
        let fix = match () {
            () if winner.via.contains("RPATH") || winner.via == "LD_PRELOAD" => {
                format!("export LD_PRELOAD={}", quote(good))
            }
            () if is_toolkits => run_with(self.machine, None),
            () => add_to_path(good),
        };
        vec![Code::LibraryShadowed.error(message).fix(fix.clone()), missing.fix(fix)]
    }

    /// The two string types of libstdc++ give the same function two names.
    fn of_other_abi(&self, user: &str, symbols: &[&str]) -> Option<Finding> {
        const OLD: &str = "Ss";
        const NEW: &str = "NSt7__cxx1112basic_string";
        let exported = || {
            self.objects
                .iter()
                .filter_map(|object| object.image.as_ref())
                .flat_map(|image| image.exported())
        };
        let has_twin = |symbol: &str, ours: &str, theirs: &str| {
            symbol.match_indices(ours).any(|(at, _)| {
                let twin = format!("{}{theirs}", &symbol[..at]);
                exported().any(|other| other.starts_with(twin.as_bytes()))
            })
        };
        let (symbol, wanted) =
            symbols.iter().take(8).filter(|symbol| symbol.starts_with("_Z")).find_map(
                |symbol| {
                    let wanted = if symbol.contains(NEW) {
                        has_twin(symbol, NEW, OLD).then_some(0)
                    } else {
                        has_twin(symbol, OLD, NEW).then_some(1)
                    };
                    Some((symbol, wanted?))
                },
            )?;
        let message = format!(
            "{user} needs {symbol}, which exists only for the other C++ string ABI; this is no CUDA fault"
        );
        Some(
            Code::AbiMismatch
                .error(message)
                .advice(format_args!("get a build of it with _GLIBCXX_USE_CXX11_ABI={wanted}")),
        )
    }
}
