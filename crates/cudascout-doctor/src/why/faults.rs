//! What would go wrong, given what the loader would do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout::internal::binary::{Binary, Import};
use cudascout::internal::catalog::{LibraryName, Tie, identify_library};
use cudascout::internal::{compat, files};
use cudascout::{Found, Kind, Os, Version};

use super::model::{Image, Images, Object};
use crate::Machine;
use crate::finding::{Code, Finding, Severity, some_of};
use crate::fix::{quote, run_with};

/// One root file's objects, and what is known around them.
pub struct Faults<'a> {
    pub machine: &'a Machine,
    pub images: &'a Images,
    pub objects: &'a [Object],
    /// The other binaries of the folder or the Python package that the root is in.
    pub siblings: &'a [PathBuf],
    pub is_in_python: bool,
    /// The root may never be loaded, or only after code that prepares for it.
    pub is_one_of_many: bool,
}

impl Faults<'_> {
    pub fn all(&self) -> Vec<Finding> {
        let mut findings: Vec<_> =
            self.objects.iter().skip(1).filter_map(|object| self.of_file(object)).collect();
        findings.extend(self.objects.iter().flat_map(|object| self.of_symbols(object)));
        findings.extend(self.of_majors());
        findings
    }

    fn asker(&self, object: &Object) -> &Object {
        &self.objects[object.needed_by.unwrap_or(0)]
    }

    fn of_file(&self, object: &Object) -> Option<Finding> {
        let name = &object.name;
        let Some(winner) = &object.winner else { return Some(self.of_absence(object)) };
        let (path, via) = (winner.path.display(), &winner.via);
        if let Some(defect) = &object.defect {
            let message = format!("{path}, which the loader takes for {name} by {via}, {defect}");
            return Some(Code::FileDamaged.error(message).advice("install it again, or remove it"));
        }
        let cuda = object.cuda?;
        let in_stubs = winner.path.ancestors().skip(1).take(2).any(|at| at.ends_with("stubs"));
        if in_stubs || Binary::open(&winner.path).is_ok_and(|library| library.is_stub()) {
            let code = if cuda.entry.tie == Tie::Driver {
                Code::DriverStub
            } else {
                Code::LibraryShadowed
            };
            let finding = code.error(format!(
                "{path} is a stub, which is for linking only, but {via} leads the loader to it"
            ));
            return Some(without_folder(self.machine, finding, &winner.path, via));
        }
        let soname = object.image.as_ref()?.links.soname.as_ref()?;
        let real = identify_library(soname, Os::Linux);
        let generation = |name: LibraryName| name.version.map(|version| version.major());
        let is_same = real.is_some_and(|real| {
            real.entry == cuda.entry
                && generation(cuda).is_none_or(|ours| Some(ours) == generation(real))
        });
        let message = format!("{path} is really {soname}, under another library's name");
        (!is_same).then(|| {
            Code::SonameMismatch
                .error(message)
                .advice(format_args!("remove it, and install the real {name}"))
        })
    }

    /// Tells a library that is nowhere from one that is only out of reach.
    fn of_absence(&self, object: &Object) -> Finding {
        let (name, asker) = (&object.name, &self.asker(object).name);
        let needs = if object.is_late {
            format!("{asker} opens {name} on first use")
        } else {
            format!("{asker} needs {name}")
        };
        let Some(cuda) = object.cuda else {
            let finding = match self.siblings.iter().find(|sibling| files::name_of(sibling) == name)
            {
                Some(copy) => Code::LibraryUnreachable
                    .error(format!("{needs}; {} is out of the loader's reach", copy.display()))
                    .fix(add_to_path(copy)),
                None => Code::LibraryMissing
                    .error(format!("{needs}, which is no CUDA library, and was not found")),
            };
            // NVIDIA's wheels carry plug-ins for networks and launchers that few machines have.
            let is_plug_in = self.is_one_of_many
                && self.objects[0]
                    .path()
                    .is_some_and(|root| root.iter().any(|part| part == "nvidia"));
            return finding.at_most(if is_plug_in { Severity::Info } else { Severity::Error });
        };
        if cuda.entry.tie == Tie::Driver {
            return match &self.machine.driver {
                Some(driver) => Code::LibraryUnreachable
                    .error(format!(
                        "the driver in {} is out of the loader's reach",
                        driver.path().display()
                    ))
                    .fix(add_to_path(driver.path())),
                None => crate::checks::driver_missing(self.machine),
            };
        }
        let copies = self.copies_on_disk(cuda);
        let major =
            cuda.cuda().or_else(|| self.objects.iter().find_map(|object| object.cuda?.cuda()));
        let beside = self
            .asker(object)
            .path()
            .map(|asker| asker.with_file_name(name))
            .filter(|beside| beside.exists());
        let is_it = |copy: &&Found| {
            self.has_soname(copy.path(), name)
                && copy.cuda().zip(major).is_none_or(|(ours, theirs)| ours.major() == theirs)
        };
        let (path, fix) = match (
            copies.iter().find(is_it),
            beside.or_else(|| self.siblings.iter().find(|s| files::name_of(s) == name).cloned()),
        ) {
            (Some(copy), _) if !name.contains(".so") => {
                (copy.path().to_owned(), add_to_path(copy.path()))
            }
            (Some(copy), _) => (
                copy.path().to_owned(),
                run_with(self.machine, copy.cuda().map(|release| release.major())),
            ),
            (None, Some(beside)) => (beside.clone(), add_to_path(&beside)),
            (None, None) => return self.of_nowhere(&needs, cuda, major, &copies),
        };
        let finding = Code::LibraryUnreachable.error(format!(
            "{needs}; {} is on disk, but out of the loader's reach",
            path.display()
        ));
        // A package's Python code often loads such libraries by path before they are needed.
        finding.fix(fix).at_most(if self.is_one_of_many && object.is_late {
            Severity::Info
        } else {
            Severity::Error
        })
    }

    fn of_nowhere(
        &self,
        needs: &str,
        cuda: LibraryName,
        major: Option<u32>,
        others: &[Found],
    ) -> Finding {
        let others: Vec<_> = others.iter().map(|copy| copy.path().display()).collect();
        let others = if others.is_empty() {
            String::new()
        } else {
            format!("; there is only {}", some_of(&others))
        };
        let finding =
            Code::LibraryMissing.error(format!("{needs}, which is not on this machine{others}"));
        let selected = self.machine.survey.toolkit().ok().and_then(|toolkit| toolkit.cuda());
        let release = selected
            .filter(|ours| major.is_none_or(|major| major == ours.major()))
            .or(major.map(|major| Version::new(&[major])));
        let oldest = major.and_then(compat::oldest_driver_for);
        if let Some(driver) = self
            .machine
            .driver_version()
            .filter(|driver| oldest.is_some_and(|oldest| driver.major() < oldest))
        {
            return finding.advice(format_args!(
                "driver {driver} cannot run CUDA {}: get a build for an older CUDA",
                major.unwrap_or_default()
            ));
        }
        let generation = cuda
            .version
            .filter(|_| cuda.entry.component.name == "cudnn")
            .map(|version| version.major());
        let fix = self.machine.install(cuda.entry, release);
        finding.fix(match generation {
            Some(generation) => fix.map(|fix| {
                if fix.contains("conda install") {
                    fix.replace(" cudnn ", &format!(" cudnn={generation} "))
                } else {
                    format!("{fix}'=={generation}.*'")
                }
            }),
            None => fix,
        })
    }

    fn copies_on_disk(&self, cuda: LibraryName) -> Vec<Found> {
        let toolkit = self.machine.survey.toolkit().ok();
        toolkit
            .and_then(|toolkit| toolkit.locate_all(Kind::Lib, cuda.entry.name).ok())
            .unwrap_or_default()
    }

    fn open(&self, path: &Path) -> Option<Rc<Image>> {
        self.images.open(&self.machine.system, path).ok()
    }

    fn has_soname(&self, path: &Path, name: &str) -> bool {
        let soname = self.open(path).and_then(|image| image.links.soname.clone());
        soname.as_deref().unwrap_or(files::name_of(path)).eq_ignore_ascii_case(name)
    }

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

    fn of_symbols(&self, object: &Object) -> Vec<Finding> {
        // With a library missing, all of its symbols are, and that says nothing new.
        let is_unloaded = |name: &String| {
            self.objects.iter().any(|other| other.name == *name && other.image.is_none())
        };
        let has_gap = self.objects.iter().any(|other| other.image.is_none() && !other.is_late);
        let is_pythons = |name: &str| name.starts_with("Py") || name.starts_with("_Py");
        let is_siblings = |name: &str| {
            self.is_in_python
                && self
                    .siblings
                    .iter()
                    .filter_map(|sibling| self.open(sibling))
                    .any(|image| image.exports(name))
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

    fn of_majors(&self) -> Vec<Finding> {
        let by_major: BTreeMap<_, _> = self
            .objects
            .iter()
            .rev()
            .filter_map(|object| Some((object.cuda?.cuda()?, object)))
            .collect();
        let mut findings = Vec::new();
        if by_major.len() > 1 {
            let each: Vec<_> = by_major
                .iter()
                .map(|(major, object)| {
                    format!("CUDA {major} ({} for {})", object.name, self.asker(object).name)
                })
                .collect();
            let message = format!("one process would hold {}", each.join(" and "));
            findings.push(
                Code::MixedVersions
                    .warning(message)
                    .advice("get builds that are all for one CUDA major"),
            );
        }
        findings.extend(by_major.last_key_value().and_then(|(major, object)| {
            crate::checks::driver_too_old(self.machine, *major, &object.name)
        }));
        findings
    }
}

fn add_to_path(library: &Path) -> String {
    let folder = library.parent().unwrap_or(library);
    match files::name_of(library).to_ascii_lowercase().ends_with(".dll") {
        true => format!(
            "# add {} to PATH, or in Python call os.add_dll_directory on it",
            folder.display()
        ),
        false => format!(
            "export LD_LIBRARY_PATH={}${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}",
            quote(folder)
        ),
    }
}

/// Gives a finding the fix that takes a file's folder out of the loader's reach.
pub fn without_folder(machine: &Machine, finding: Finding, file: &Path, via: &str) -> Finding {
    let folder = file.parent().unwrap_or(file);
    if via != "LD_LIBRARY_PATH" {
        return finding.advice(format_args!(
            "take {} out of {}",
            folder.display(),
            via.replace("ld.so.cache", "ld.so.conf.d, and run ldconfig")
        ));
    }
    let rest = machine.system.search_path(via).into_iter().filter(|entry| entry != folder);
    finding.fix(format!("export LD_LIBRARY_PATH={}", quote(machine.system.join_paths(rest))))
}
