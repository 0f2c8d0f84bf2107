//! Finds extensions that were built for another PyTorch than the installed one.

mod built_for;
mod fixes;

use std::path::PathBuf;

use cudascout_base::{Os, Version, files};
use cudascout_catalog::compat::pytorch;
use cudascout_catalog::{Tie, component_of_wheel, identify_library};
use cudascout_inspect::demangled;

use cudascout_inspect::torch::{is_torch_library, is_torch_symbol};

use self::built_for::BuiltFor;
use crate::finding::{Code, Finding};
use crate::fix::Fix;
use crate::machine::Machine;
use crate::python::{Distribution, TorchVersions};
use crate::severity::Severity;
use crate::why::FileReport;

/// The installed PyTorch.
pub struct Torch<'a> {
    pub package: &'a Distribution,
    pub version: Version,
    /// The CUDA release that PyTorch is built for, or `None` for a CPU build.
    pub cuda: Option<Version>,
    os: Os,
}

/// How an extension conflicts with the installed PyTorch.
pub struct Mismatch {
    built_for: BuiltFor,
    /// Why the extension will fail, as a clause for the message. It is `None` if the only evidence
    /// is that the package requires another version.
    failure: Option<String>,
    /// The extension's files that cannot be loaded.
    unloadable: Vec<PathBuf>,
    severity: Severity,
}

/// The package or file that was built for another PyTorch.
#[derive(Clone, Copy)]
pub enum Extension<'a> {
    Package(&'a Distribution),
    /// A file that belongs to no package, by its name.
    File(&'a str),
}

impl<'a> Torch<'a> {
    pub fn installed(machine: &'a Machine) -> Option<Self> {
        let package = machine.distribution("torch")?;
        let TorchVersions { version, cuda } = machine.torch_versions()?;
        Some(Self { package, version, cuda, os: machine.system.target().os() })
    }

    /// Returns whether a package's requirement on torch excludes the installed version.
    pub fn is_excluded_by(&self, package: &Distribution) -> bool {
        package
            .requirement_on("torch")
            .is_some_and(|requirement| !requirement.allows(&self.package.version))
    }

    /// Returns how the files in `reports` conflict with this PyTorch, if they do. `package` is the
    /// package that they belong to, if any.
    pub fn mismatch_of(
        &self,
        package: Option<&Distribution>,
        reports: &[FileReport],
    ) -> Option<Mismatch> {
        let mut built_for = package.map(BuiltFor::stated_by).unwrap_or_default();
        let is_excluded = package.is_some_and(|package| self.is_excluded_by(package));
        let mut failing = Vec::from_iter(
            reports
                .iter()
                .filter_map(|report| Some((report, self.why_unloadable(package, report)?))),
        );
        failing.sort_by_key(|(report, _)| !report.is_needed);
        let unloadable = failing.iter().map(|(report, _)| report.path.clone()).collect();

        let (failure, severity) = if let Some((report, failure)) = failing.into_iter().next() {
            let linked_major = self.other_major_in(report).map(|(_, major)| Version::new(&[major]));
            built_for.cuda = built_for.cuda.or(linked_major);
            (
                Some(failure),
                if report.is_needed || is_excluded { Severity::Error } else { Severity::Warning },
            )
        } else if package.is_some_and(|package| self.is_refused_by(package, &built_for)) {
            (
                Some("its import rejects a torch with another CUDA version".to_owned()),
                Severity::Error,
            )
        } else if is_excluded {
            (None, Severity::Warning)
        } else {
            return None;
        };
        Some(Mismatch { built_for, failure, unloadable, severity })
    }

    /// Returns the mismatch for a package whose import failed on an undefined symbol, if that
    /// symbol is PyTorch's.
    pub fn mismatch_by_symbol(package: &Distribution, symbol: &str) -> Option<Mismatch> {
        is_torch_symbol(symbol).then(|| Mismatch {
            built_for: BuiltFor::stated_by(package),
            failure: Some(format!("it needs {}, which this torch lacks", demangled(symbol))),
            unloadable: Vec::new(),
            severity: Severity::Error,
        })
    }

    /// Returns whether the package compares its CUDA version with PyTorch's on import, and would
    /// reject this one.
    fn is_refused_by(&self, package: &Distribution, built_for: &BuiltFor) -> bool {
        match (Version::find_in(&package.version), built_for.cuda, self.cuda) {
            (Some(version), Some(package_cuda), Some(torch_cuda)) => {
                pytorch::rejects_cuda_mismatch(&package.name, version, package_cuda, torch_cuda)
            }
            _ => false,
        }
    }

    /// Returns why the file in `report` cannot be loaded with this PyTorch, if it cannot.
    fn why_unloadable(
        &self,
        package: Option<&Distribution>,
        report: &FileReport,
    ) -> Option<String> {
        let name = files::name_of(&report.path);
        if let Some(library) =
            report.missing_libraries().find(|library| is_torch_library(&library.name))
        {
            // If PyTorch is a CPU build, that is the real fault, and it has its own finding.
            let has_cuda = self.package.code_files().any(|file| file.contains("torch_cuda"));
            return has_cuda
                .then(|| format!("{name} needs {}, which this torch lacks", library.name));
        }
        if let Some(symbol) = report.undefined.iter().find(|symbol| is_torch_symbol(symbol)) {
            return Some(format!("{name} needs {}, which this torch lacks", demangled(symbol)));
        }
        let (library, major) = self.other_major_in(report)?;
        // A package that itself requires wheels of that CUDA major does not rely on PyTorch's.
        let mut wheels = package
            .into_iter()
            .flat_map(Distribution::requirements)
            .filter_map(|it| component_of_wheel(&it.name));
        wheels
            .all(|(_, required_major)| required_major != major)
            .then(|| format!("{name} needs {library}, which this torch does not bring"))
    }

    /// Returns the name and CUDA major of a missing library whose major is not PyTorch's.
    fn other_major_in<'r>(&self, report: &'r FileReport) -> Option<(&'r str, u32)> {
        report.missing_libraries().find_map(|library| {
            let major = identify_library(&library.name, self.os)
                .filter(|name| name.entry.tie != Tie::Driver)?
                .cuda()?;
            (major != self.cuda?.major()).then_some((library.name.as_str(), major))
        })
    }

    /// Returns the single finding that reports a mismatch.
    pub fn finding(
        &self,
        machine: &Machine,
        extension: Extension<'_>,
        mismatch: &Mismatch,
    ) -> Finding {
        let Mismatch { built_for, failure, severity, .. } = mismatch;
        let (name, package, fix) = match extension {
            Extension::Package(package) => (
                package.name_and_version(),
                Some(package),
                self.fix_for(machine, package, built_for),
            ),
            Extension::File(name) => (name.to_owned(), None, Fix::rebuild_by_hand(false)),
        };
        let bound = package
            .filter(|package| self.is_excluded_by(package))
            .and_then(|package| package.requirement_on("torch"));
        let wanted_torch = match (built_for.torch, bound) {
            (Some(version), _) => format!("torch {version}"),
            (None, Some(bound)) => bound.to_string(),
            (None, None) => "another torch".to_owned(),
        };
        let with_cuda = |cuda: Option<Version>| {
            cuda.map(|cuda| format!(" with CUDA {cuda}")).unwrap_or_default()
        };
        let message = format!(
            "{name} was built for {wanted_torch}{}, but torch is {}{}; {}",
            with_cuda(built_for.cuda),
            self.package.version,
            with_cuda(self.cuda),
            failure.as_deref().unwrap_or("it loads, but may fail when it is used"),
        );
        let finding = Code::TorchMismatch.error(message).fix(fix).at_most(*severity);
        Finding { package: package.map(|package| package.name.clone()), ..finding }
    }
}

impl Mismatch {
    /// Returns whether `finding` is only a symptom of this mismatch: it is about CUDA or PyTorch,
    /// in a file that cannot be loaded anyway.
    pub fn is_cause_of(&self, finding: &Finding) -> bool {
        let is_about_cuda_or_torch =
            finding.component.is_some() || finding.library.as_deref().is_some_and(is_torch_library);
        let is_effect = match finding.code {
            Code::AbiMismatch | Code::MixedVersions | Code::SymbolMissing => true,
            Code::LibraryMissing | Code::LibraryUnreachable => is_about_cuda_or_torch,
            // The replacement build will have different GPU code.
            Code::NoGpuCode => return self.severity == Severity::Error,
            _ => false,
        };
        is_effect && finding.file.as_ref().is_some_and(|file| self.unloadable.contains(file))
    }
}
