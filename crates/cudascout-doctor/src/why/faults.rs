//! What would go wrong, given what the loader would do.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Os, Version, files};
use cudascout_catalog::{Kind, LibraryName, Tie, compat, identify_library};
use cudascout_engine::Found;
use cudascout_engine::prelude::*;

use super::model::{BY_PACKAGE, Image, Images, Object};
use crate::Machine;
use crate::finding::{Code, Finding, Severity, some_of};
use crate::fix::{add_to_path, run_with, stub_in_reach};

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
        let code =
            if cuda.entry.tie == Tie::Driver { Code::DriverStub } else { Code::LibraryShadowed };
        if let Some(stub) = stub_in_reach(self.machine, code, &winner.path, via) {
            return Some(stub);
        }
        if via == BY_PACKAGE {
            let message = format!(
                "{} needs {name}, and finds {path} only if its package has loaded that first",
                self.asker(object).name
            );
            return Some(Code::LibraryUnreachable.info(message).fix(add_to_path(&winner.path)));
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
            // Wheels carry plug-ins for networks and launchers that few machines have.
            let is_nvidias =
                self.objects[0].path().is_some_and(|root| root.iter().any(|part| part == "nvidia"));
            let is_plug_in = self.is_one_of_many && (self.is_in_python || is_nvidias);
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
            (None, None) => {
                // A companion of another generation has another name, but its leader has not.
                let leader =
                    self.asker(object).cuda.filter(|_| object.is_late && copies.is_empty());
                return self.of_nowhere(
                    &needs,
                    cuda,
                    major,
                    &leader.map_or(copies, |leader| self.copies_on_disk(leader)),
                );
            }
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
        let selected = self.machine.release();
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
        // cuDNN 8 ended with CUDA 12.
        let release = release
            .filter(|release| generation != Some(8) || release.major() <= 12)
            .or(generation.map(|_| Version::new(&[12])));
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

    pub(super) fn copies_on_disk(&self, cuda: LibraryName) -> Vec<Found> {
        let toolkit = self.machine.survey.toolkit().ok();
        toolkit
            .and_then(|toolkit| toolkit.locate_all(Kind::Lib, cuda.entry.name).ok())
            .unwrap_or_default()
    }

    pub(super) fn open(&self, path: &Path) -> Option<Rc<Image>> {
        self.images.open(&self.machine.system, path).ok()
    }

    pub(super) fn has_soname(&self, path: &Path, name: &str) -> bool {
        let soname = self.open(path).and_then(|image| image.links.soname.clone());
        soname.as_deref().unwrap_or(files::name_of(path)).eq_ignore_ascii_case(name)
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
