//! The *plan* of a call: the subprocesses, or *steps*, that nvcc would run, and the files that pass
//! between them.

mod dry_run;
mod graph;
mod shell;

use cudascout_action::Arg;
use cudascout_base::{System, Version};

pub use self::dry_run::DryRun;
use crate::call::{Call, asks_for_debug_information};

/// The prefix of nvcc's temporary file names. nvcc's process ID follows it.
pub const TEMPORARY_PREFIX: &str = "tmpxft_";
/// The flag of the step that generates the module ID, a string that the other steps read and put
/// into the names of private symbols.
pub const GEN_MODULE_ID_FLAG: &str = "--gen_module_id_file";

/// What nvcc would do for a call.
pub enum Planned {
    /// Compile a CUDA source.
    Cuda(Plan),
    /// Hand a C or C++ source to the host compiler. The last step is that compile.
    Host(Sequence),
    /// Link the device code of objects. The last step compiles the result into an object.
    DeviceLink(Sequence),
}

/// Commands that are cached together as one result, rather than step by step.
pub struct Sequence {
    pub steps: Vec<Step>,
    /// The warnings that nvcc itself printed.
    pub warnings: Vec<u8>,
}

/// The steps that compile one CUDA source, in the order in which nvcc would run them.
#[derive(Clone)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The file, written by one of the steps, that becomes nvcc's output, such as the object file.
    pub result: StepOutput,
    /// The source's name without its extension, as it appears in the names of temporary files.
    pub stem: String,
    /// The warnings that nvcc itself printed, such as that an architecture is deprecated.
    pub warnings: Vec<u8>,
}

/// The program that a [`Step`] runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The host compiler with `-E`: once for each virtual architecture, and once for the host.
    Preprocess,
    /// cudafe++, which extracts the host code from the source.
    Cudafe,
    /// cicc, which writes PTX for one virtual architecture, and the stub that launches the kernels.
    Cicc,
    /// ptxas, which writes a cubin for one real architecture.
    Ptxas,
    /// nvlink, which links the device code of objects for one real architecture.
    Nvlink,
    /// fatbinary, which packs the GPU code of all the architectures into one file.
    Fatbinary,
    /// The host compiler with `-c`.
    HostCompile,
}

/// One subprocess that nvcc would run.
#[derive(Clone)]
pub struct Step {
    /// The step's position in nvcc's order.
    pub index: usize,
    pub kind: Kind,
    /// The program's path, or a name to find on `PATH`.
    pub program: String,
    pub args: Vec<Arg>,
    /// The step's environment: the build's variables, and those that nvcc sets.
    pub system: System,
    /// The temporary files that the step reads: the name that it opens, and the step output that
    /// supplies the contents.
    pub inputs: Vec<(String, StepOutput)>,
    /// The temporary files that the step writes, except those that are never read.
    pub outputs: Vec<String>,
}

/// One file that one of nvcc's subprocesses writes, such as the PTX from cicc.
#[derive(Clone, Debug, PartialEq)]
pub struct StepOutput {
    pub step: usize,
    pub output: String,
}

impl Planned {
    /// Classifies the steps of a dry run. Returns `None` if they match none of the known patterns.
    pub fn of(call: &Call, steps: Vec<Step>, warnings: Vec<u8>) -> Option<Self> {
        match Vec::from_iter(steps.iter().map(|step| step.kind))[..] {
            [Kind::HostCompile] | [Kind::Preprocess, Kind::HostCompile] => {
                Some(Self::Host(Sequence { steps, warnings }))
            }
            [ref links @ .., Kind::Fatbinary, Kind::HostCompile]
                if links.iter().all(|kind| *kind == Kind::Nvlink) =>
            {
                Some(Self::DeviceLink(Sequence { steps, warnings }))
            }
            _ => graph::connect(call, steps, warnings).map(Self::Cuda),
        }
    }

    pub fn steps(&self) -> &[Step] {
        match self {
            Self::Cuda(plan) => &plan.steps,
            Self::Host(sequence) | Self::DeviceLink(sequence) => &sequence.steps,
        }
    }

    pub fn warnings(&self) -> &[u8] {
        match self {
            Self::Cuda(plan) => &plan.warnings,
            Self::Host(sequence) | Self::DeviceLink(sequence) => &sequence.warnings,
        }
    }
}

impl Plan {
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.kind == kind)
    }

    /// Returns whether any step records file names for a debugger, a profiler or a sanitizer.
    pub fn has_debug_information(&self) -> bool {
        self.steps.iter().any(Step::has_debug_information)
    }

    /// Returns nvcc's release, read from the `__CUDACC_VER_*__` macros that it passes to the
    /// preprocessor.
    pub fn release(&self) -> Option<Version> {
        let args = || self.of_kind(Kind::Preprocess).flat_map(Step::literal_args);
        let number = |flag| args().find_map(|arg| arg.strip_prefix(flag)?.parse().ok());
        Some(Version::new(&[
            number("-D__CUDACC_VER_MAJOR__=")?,
            number("-D__CUDACC_VER_MINOR__=")?,
        ]))
    }
}

impl Step {
    /// Returns the step's name for the log and for `CUDASCOUT_VERIFY`, such as `ptxas for sm_80`.
    pub fn title(&self) -> String {
        match self.kind {
            Kind::Preprocess => match self.joined_value("-D__CUDA_ARCH__=") {
                Some(arch) => format!("the preprocessor for __CUDA_ARCH__={arch}"),
                None => "the preprocessor for the host".to_owned(),
            },
            Kind::Cudafe => "cudafe++".to_owned(),
            Kind::Cicc => format!("cicc for {}", self.value("-arch").unwrap_or_default()),
            Kind::Ptxas => format!("ptxas for {}", self.joined_value("-arch=").unwrap_or_default()),
            Kind::Nvlink => "nvlink".to_owned(),
            Kind::Fatbinary => "fatbinary".to_owned(),
            Kind::HostCompile => "the host compiler".to_owned(),
        }
    }

    /// Returns the GPU architecture that the step compiles for, such as `80` or `90a`.
    pub fn architecture(&self) -> Option<String> {
        let named = match self.kind {
            Kind::Preprocess => self.joined_value("-D__CUDA_ARCH__=")?.strip_suffix('0'),
            Kind::Cicc => self.value("-arch")?.strip_prefix("compute_"),
            Kind::Ptxas => self.joined_value("-arch=")?.strip_prefix("sm_"),
            _ => None,
        };
        named.map(str::to_owned)
    }

    /// Returns the step's arguments, except those that name temporary files.
    pub fn literal_args(&self) -> impl Iterator<Item = &str> {
        self.args.iter().filter_map(Arg::text)
    }

    pub fn has(&self, flag: &str) -> bool {
        self.literal_args().any(|arg| arg == flag)
    }

    /// Returns the argument after `flag`. For a temporary file, it returns the name without the
    /// folder.
    pub fn value(&self, flag: &str) -> Option<&str> {
        match self.args.iter().skip_while(|arg| arg.text() != Some(flag)).nth(1)? {
            Arg::Text(text) | Arg::InFolder { after: text, .. } => Some(text),
        }
    }

    /// Returns the rest of the argument that starts with `prefix`, such as `sm_80` for `-arch=`.
    /// For a temporary file, it returns the name without the folder.
    pub fn joined_value(&self, prefix: &str) -> Option<&str> {
        self.args.iter().find_map(|arg| match arg {
            Arg::Text(text) => text.strip_prefix(prefix),
            Arg::InFolder { before, after } => (before == prefix).then_some(after),
        })
    }

    /// Returns the name of the module ID file that cudafe++ or cicc writes or reads.
    pub fn module_id_file(&self) -> Option<&str> {
        self.value("--module_id_file_name")
    }

    /// Returns the step output that supplies the input whose name ends with `suffix`, such as
    /// `.ii`.
    pub fn input(&self, suffix: &str) -> Option<&StepOutput> {
        self.inputs.iter().find(|(name, _)| name.ends_with(suffix)).map(|(_, source)| source)
    }

    pub fn has_debug_information(&self) -> bool {
        match self.kind {
            Kind::Preprocess | Kind::HostCompile => {
                self.literal_args().any(asks_for_debug_information)
            }
            _ => ["-g", "--debug_mode", "-generate-line-info", "-lineinfo", "--generate-line-info"]
                .iter()
                .any(|flag| self.has(flag)),
        }
    }

    /// Returns whether this is a run of cicc that writes LTO IR or OptiX IR. Those formats are
    /// binary, so they cannot be searched for paths or symbol names.
    pub fn writes_binary_ir(&self) -> bool {
        let prefixes = ["-lto", "-olto", "-gen-lto", "--emit-optix-ir"];
        self.kind == Kind::Cicc
            && self.literal_args().any(|arg| prefixes.iter().any(|prefix| arg.starts_with(prefix)))
    }
}
