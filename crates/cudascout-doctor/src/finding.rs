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
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in the output.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }
    };
}

// Causes come before their effects, which is the order that findings are shown in.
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
    /// How bad it is.
    pub severity: Severity,
    /// What kind of fault it is.
    pub code: Code,
    /// What is wrong, with its evidence.
    pub message: String,
    /// What would mend it.
    pub fix: Option<Fix>,
    /// The Python package that it is about.
    pub package: Option<String>,
    /// The component that is missing, or out of reach.
    pub component: Option<&'static str>,
    /// The program or library whose loading it is about.
    pub file: Option<PathBuf>,
    /// The name of the library that the loader would not find.
    pub library: Option<String>,
    /// The CUDA library that is on disk, and that the loader would not find.
    pub out_of_reach: Option<PathBuf>,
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
            out_of_reach: None,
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

    pub(crate) fn about(self, part: Entry) -> Self {
        // CUDA 12's wheel of nvcc has ptxas alone.
        let name = if part.kind == Kind::Tool { part.name } else { part.component.name };
        Self { component: Some(name), ..self }
    }

    /// Whether a component is missing that something cannot do without.
    pub(crate) fn is_lack(&self) -> bool {
        self.code == Code::LibraryMissing
            && self.component.is_some()
            && self.severity != Severity::Info
    }

    /// Names the Python package that it is about, in the message too.
    pub(crate) fn in_package(self, name: &str) -> Self {
        Self {
            message: format!("{name}: {}", self.message),
            package: Some(name.to_owned()),
            ..self
        }
    }

    pub(crate) fn advice(self, advice: impl fmt::Display) -> Self {
        self.fix(Fix::Advice(advice.to_string()))
    }

    pub(crate) fn at_most(self, severity: Severity) -> Self {
        Self { severity: self.severity.max(severity), ..self }
    }
}

/// Worst first, and each once.
pub(crate) fn sorted(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings
        .sort_by(|a, b| (a.severity, a.code, &a.message).cmp(&(b.severity, b.code, &b.message)));
    findings.dedup_by(|later, first| later.message == first.message);
    findings
}

/// Gives all missing components one fix, which installs them together.
pub(crate) fn with_one_install(mut findings: Vec<Finding>) -> Vec<Finding> {
    let installs = |fix: &Fix| fix.clone().into_steps().iter().any(Fix::is_installation);
    let lacks = findings.iter_mut().filter(|finding| finding.is_lack());
    let mut fixes: Vec<_> =
        lacks.filter_map(|lack| lack.fix.as_mut()).filter(|fix| installs(fix)).collect();
    if let Some(merged) = Fix::merged(fixes.iter().map(|fix| (**fix).clone())) {
        fixes.iter_mut().for_each(|fix| **fix = merged.clone());
    }
    findings
}

/// The first few of many things, and how many more there are.
pub(crate) fn some_of(items: &[impl fmt::Display]) -> String {
    const SHOWN: usize = 3;
    let mut shown: Vec<_> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    shown.extend((items.len() > SHOWN).then(|| format!("{} more", items.len() - SHOWN)));
    match shown.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => shown.concat(),
    }
}
