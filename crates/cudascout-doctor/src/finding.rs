//! Findings: the problems and notes that `why` and `doctor` report, each with a code and a fix.

use std::fmt;
use std::path::PathBuf;

use cudascout_catalog::{Entry, Kind};

use crate::fix::Fix;
use crate::severity::Severity;

macro_rules! codes {
    ($($variant:ident = $name:literal,)*) => {
        /// A kind of fault. The names are stable, and `docs/doctor.md` explains each.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[allow(missing_docs)]
        pub enum Code { $($variant),* }

        impl Code {
            /// Every code, in the order that findings of one severity are shown.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Returns the code's name in the output, such as `library-missing`.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }
    };
}

// Findings of one severity are shown in this order, so causes are listed before their effects.
codes! {
    EnvironmentUnchecked = "environment-unchecked",
    CpuOnlyBuild = "cpu-only-build",
    WheelFilesMissing = "wheel-files-missing",
    WheelOverlap = "wheel-overlap",
    FileDamaged = "file-damaged",
    DriverStub = "driver-stub",
    DriverMismatch = "driver-mismatch",
    DriverFailed = "driver-failed",
    DriverTooOld = "driver-too-old",
    DriverMissing = "driver-missing",
    GpuMissing = "gpu-missing",
    GpuUnsupported = "gpu-unsupported",
    KernelFailed = "kernel-failed",
    TorchMismatch = "torch-mismatch",
    PackageMissing = "package-missing",
    LibraryMissing = "library-missing",
    LibraryTooOld = "library-too-old",
    LibraryUnreachable = "library-unreachable",
    LibraryShadowed = "library-shadowed",
    LibraryRefused = "library-refused",
    VersionMissing = "version-missing",
    SonameMismatch = "soname-mismatch",
    AbiMismatch = "abi-mismatch",
    SymbolMissing = "symbol-missing",
    MixedVersions = "mixed-versions",
    NoGpuCode = "no-gpu-code",
    PartialGpuCode = "partial-gpu-code",
    ImportFailed = "import-failed",
    RuntimeCompileFails = "runtime-compile-fails",
    FittingBuild = "fitting-build",
    ToolkitMissing = "toolkit-missing",
    CompilerMissing = "compiler-missing",
    CompilerPartsMismatch = "compiler-parts-mismatch",
    HostCompilerUnsupported = "host-compiler-unsupported",
    GlibcUnsupported = "glibc-unsupported",
    CompileFailed = "compile-failed",
    RemoteFailed = "remote-failed",
    VariableInvalid = "variable-invalid",
    VariablesDisagree = "variables-disagree",
    Unchecked = "unchecked",
}

/// One thing that is wrong, or worth knowing.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Whether this is an error, a warning or a note.
    pub severity: Severity,
    /// The kind of fault.
    pub code: Code,
    /// What is wrong, with its evidence.
    pub message: String,
    /// What would fix the problem, if that is known.
    pub fix: Option<Fix>,
    /// The Python package that the finding is about.
    pub package: Option<String>,
    /// The CUDA component that is missing, or that the loader would not find.
    pub component: Option<&'static str>,
    /// The program or library that was being checked when the problem was found.
    pub file: Option<PathBuf>,
    /// The name of the library that the loader would not find.
    pub library: Option<String>,
    /// The path of a CUDA library that is on disk, but not on the loader's search path.
    pub unreachable_copy: Option<PathBuf>,
}

impl Code {
    pub(crate) fn error(self, message: impl Into<String>) -> Finding {
        Finding {
            severity: Severity::Error,
            code: self,
            message: message.into(),
            fix: None,
            package: None,
            component: None,
            file: None,
            library: None,
            unreachable_copy: None,
        }
    }

    pub(crate) fn warning(self, message: impl Into<String>) -> Finding {
        self.error(message).at_most(Severity::Warning)
    }

    pub(crate) fn info(self, message: impl Into<String>) -> Finding {
        self.error(message).at_most(Severity::Info)
    }
}

impl Finding {
    pub(crate) fn fix(self, fix: impl Into<Option<Fix>>) -> Self {
        Self { fix: fix.into(), ..self }
    }

    /// Records the CUDA component that the finding is about.
    pub(crate) fn for_component(self, part: Entry) -> Self {
        // A tool is recorded by its own name, since CUDA 12's nvcc wheel has ptxas but no nvcc.
        let name = if part.kind == Kind::Tool { part.name } else { part.component.name };
        Self { component: Some(name), ..self }
    }

    /// Returns whether this is an error or a warning about a CUDA component that is not installed.
    pub(crate) fn is_missing_component(&self) -> bool {
        self.code == Code::LibraryMissing
            && self.component.is_some()
            && self.severity != Severity::Info
    }

    /// Records the Python package that the finding is about, and puts its name before the message.
    pub(crate) fn in_package(self, name: &str) -> Self {
        Self {
            message: format!("{name}: {}", self.message),
            package: Some(name.to_owned()),
            ..self
        }
    }

    /// Sets a fix that is only advice, with no command to run.
    pub(crate) fn advice(self, advice: impl fmt::Display) -> Self {
        self.fix(Fix::Advice(advice.to_string()))
    }

    /// Lowers the severity to `severity`, if it is more severe than that.
    pub(crate) fn at_most(self, severity: Severity) -> Self {
        Self { severity: self.severity.max(severity), ..self }
    }
}

/// Sorts findings with the most severe first, and removes repeated messages.
pub(crate) fn sorted(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings
        .sort_by(|a, b| (a.severity, a.code, &a.message).cmp(&(b.severity, b.code, &b.message)));
    findings.dedup_by(|later, first| later.message == first.message);
    findings
}

/// Gives all findings about missing components the same fix, which installs them together.
pub(crate) fn merge_install_fixes(mut findings: Vec<Finding>) -> Vec<Finding> {
    let installs = |fix: &Fix| fix.clone().into_steps().iter().any(Fix::is_installation);
    let missing = findings.iter_mut().filter(|finding| finding.is_missing_component());
    let mut fixes: Vec<_> =
        missing.filter_map(|finding| finding.fix.as_mut()).filter(|fix| installs(fix)).collect();
    if let Some(merged) = Fix::merged(fixes.iter().map(|fix| (**fix).clone())) {
        fixes.iter_mut().for_each(|fix| **fix = merged.clone());
    }
    findings
}

/// Lists up to three items and counts the rest, as in "a, b, c and 2 more".
pub(crate) fn short_list(items: &[impl fmt::Display]) -> String {
    const SHOWN: usize = 3;
    let mut shown: Vec<_> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    shown.extend((items.len() > SHOWN).then(|| format!("{} more", items.len() - SHOWN)));
    match shown.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => shown.concat(),
    }
}
