//! Groups findings by their cause, and decides from them whether the GPU will be used.

use std::fmt;

use cudascout_base::distinct;

use crate::finding::{Code, Finding, short_list};
use crate::machine::Machine;
use crate::python::Distribution;
use crate::severity::Severity;

/// A group of findings that have the same code and the same fix.
pub struct Cause<'a> {
    /// What is wrong, in a sentence.
    pub summary: String,
    /// The findings, most severe first. There is at least one.
    pub findings: Vec<&'a Finding>,
}

impl<'a> Cause<'a> {
    /// Groups findings into causes, in the order of each cause's first finding.
    pub fn all(findings: &'a [Finding]) -> Vec<Self> {
        let key =
            |finding: &'a Finding| (finding.code, &finding.fix, finding.severity == Severity::Info);
        let mut groups = Vec::<Vec<_>>::new();
        for finding in findings {
            match groups.iter_mut().find(|group| key(group[0]) == key(finding)) {
                Some(group) => group.push(finding),
                None => groups.push(vec![finding]),
            }
        }
        groups
            .into_iter()
            .map(|findings| Self { summary: summarize(&findings), findings })
            .collect()
    }

    /// Returns the most severe of the findings.
    pub fn first(&self) -> &'a Finding {
        self.findings[0]
    }

    /// Returns the findings' messages, except one that is the same as the summary.
    pub fn evidence(&self) -> Vec<&'a str> {
        let messages = self.findings.iter().map(|finding| finding.message.as_str());
        messages.filter(|message| *message != self.summary).collect()
    }
}

fn summarize(findings: &[&Finding]) -> String {
    let components = distinct(findings.iter().filter_map(|finding| finding.component));
    let packages = distinct(findings.iter().filter_map(|finding| finding.package.as_deref()));
    let Finding { code, severity, message, .. } = findings[0];
    let state = match code {
        _ if findings.len() == 1 || components.is_empty() || *severity == Severity::Info => None,
        Code::LibraryMissing => Some("not installed"),
        Code::LibraryUnreachable => Some("on disk, but not on the loader's search path"),
        _ => None,
    };
    let Some(state) = state else { return message.clone() };
    let (parts, verb) = (components.join(", "), if components.len() == 1 { "is" } else { "are" });
    match packages.len() {
        0 => format!("{parts} {verb} {state}"),
        1 => format!("{} needs {parts}, which {verb} {state}", packages[0]),
        _ => format!("{} need {parts}, which {verb} {state}", short_list(&packages)),
    }
}

/// Whether what was checked will use the GPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UsesGpu {
    /// Nothing was found that would prevent the use of the GPU.
    Yes,
    /// The answer depends on something that could not be checked.
    Maybe,
    /// A fault must be fixed first.
    No,
}

impl UsesGpu {
    /// Returns the answer's name in the JSON output.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Yes => "yes",
            Self::Maybe => "maybe",
            Self::No => "no",
        }
    }
}

/// The overall result of `doctor`.
pub struct Verdict {
    /// Whether the GPU will be used.
    pub uses_gpu: UsesGpu,
    /// The code and the summary of the cause to fix first, unless `uses_gpu` is `Yes`.
    pub cause: Option<(Code, String)>,
}

impl Verdict {
    pub(crate) fn of(
        machine: &Machine,
        findings: &[Finding],
        cuda_packages: &[&Distribution],
    ) -> Self {
        let causes = Cause::all(findings);
        let first_of = |answer| {
            let cause =
                causes.iter().find(|cause| effect_of(cause.first(), cuda_packages) == answer)?;
            Some(Self {
                uses_gpu: answer,
                cause: Some((cause.first().code, cause.summary.clone())),
            })
        };
        // If the project's `.venv` was not checked, warnings about the rest of the machine say
        // nothing about the environment that the user probably meant.
        let is_unchecked_venv = |cause: &&Cause<'_>| {
            (cause.first().code, cause.first().severity)
                == (Code::EnvironmentUnchecked, Severity::Warning)
        };
        let has_error = findings.iter().any(|finding| finding.severity == Severity::Error);
        if !has_error && let Some(cause) = causes.iter().find(is_unchecked_venv) {
            return Self {
                uses_gpu: UsesGpu::Maybe,
                cause: Some((cause.first().code, cause.summary.clone())),
            };
        }
        // An environment with only NVIDIA's wheels is just a toolkit, so no package needs to use
        // CUDA.
        let is_ordinary_package = |package: &Distribution| {
            !package.is_cuda_component()
                && !["pip", "setuptools", "cudascout"].contains(&package.name.as_str())
        };
        let is_environment = machine.environment().is_some();
        let uncertainty = match cuda_packages {
            _ if machine.hardware.gpus.is_empty() => Some("no GPU is known; name one with --gpu"),
            [] if machine.survey.toolkit().is_err() => {
                Some("nothing that uses CUDA is installed yet")
            }
            [] if is_environment && machine.distributions().iter().any(is_ordinary_package) => {
                Some("CUDA works, but no package here was seen to use it")
            }
            _ => None,
        };
        first_of(UsesGpu::No).or_else(|| first_of(UsesGpu::Maybe)).unwrap_or(Self {
            uses_gpu: if uncertainty.is_some() { UsesGpu::Maybe } else { UsesGpu::Yes },
            cause: uncertainty.map(|uncertainty| (Code::Unchecked, uncertainty.to_owned())),
        })
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.uses_gpu {
            UsesGpu::Yes => "will use the GPU",
            UsesGpu::Maybe => "may not use the GPU",
            UsesGpu::No => "will not use the GPU",
        })?;
        self.cause.iter().try_for_each(|(_, summary)| write!(f, ": {summary}"))
    }
}

/// Returns what the verdict would be if this were the only finding. `cuda_packages` are the
/// packages that use CUDA.
fn effect_of(finding: &Finding, cuda_packages: &[&Distribution]) -> UsesGpu {
    use Code::{
        AbiMismatch, CompileFailed, CompilerPartsMismatch, CpuOnlyBuild, DriverMissing,
        GlibcUnsupported, GpuMissing, GpuUnsupported, HostCompilerUnsupported, ImportFailed,
        KernelFailed, LibraryMissing, LibraryRefused, LibraryTooOld, LibraryUnreachable,
        PackageMissing, RuntimeCompileFails, SymbolMissing, ToolkitMissing, TorchMismatch,
        Unchecked, VersionMissing,
    };
    // Triton does not count, since only other packages use it.
    let has_other_cuda_package = || {
        cuda_packages.iter().any(|package| {
            Some(&package.name) != finding.package.as_ref() && !package.name.ends_with("triton")
        })
    };
    match (finding.code, finding.severity) {
        (Unchecked, _) => UsesGpu::Maybe,
        (_, Severity::Info) => UsesGpu::Yes,
        // These faults only prevent compiling, not running on the GPU.
        (CompilerPartsMismatch | HostCompilerUnsupported | GlibcUnsupported, _) => UsesGpu::Yes,
        (CompileFailed, _) => UsesGpu::Maybe,
        (CpuOnlyBuild, _)
            if finding.package.as_deref() != Some("torch") && has_other_cuda_package() =>
        {
            UsesGpu::Maybe
        }
        (_, Severity::Error) | (CpuOnlyBuild | DriverMissing | GpuMissing, _) => UsesGpu::No,
        (
            PackageMissing | LibraryMissing | LibraryTooOld | LibraryUnreachable | GpuUnsupported
            | KernelFailed | ToolkitMissing | TorchMismatch | LibraryRefused | VersionMissing
            | SymbolMissing | AbiMismatch | ImportFailed | RuntimeCompileFails,
            _,
        ) => UsesGpu::Maybe,
        _ => UsesGpu::Yes,
    }
}
