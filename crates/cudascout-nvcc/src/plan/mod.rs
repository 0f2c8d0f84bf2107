//! The steps that nvcc would run for a call, and the files that pass between them.

mod dry_run;
mod graph;
mod shell;

use cudascout_action::Arg;
use cudascout_base::{System, Version};

pub use self::dry_run::DryRun;
use crate::call::{Call, asks_for_debug_information};

/// How the names of nvcc's temporary files start. Its process number follows.
pub const TEMPORARY: &str = "tmpxft_";
/// The step with this flag makes up the module ID, which the others read.
pub const MAKES_MODULE_ID: &str = "--gen_module_id_file";

/// What nvcc would do for a call.
pub enum Planned {
    /// Compile a CUDA source.
    Cuda(Plan),
    /// Hand a C or C++ source to the host compiler. The last step is that compile.
    Host(Sequence),
    /// Link the device code of objects. The last step compiles the result into an object.
    DeviceLink(Sequence),
}

/// Steps that are not run one by one.
pub struct Sequence {
    pub steps: Vec<Step>,
    /// What nvcc itself had to say.
    pub warnings: Vec<u8>,
}

/// A graph of steps. nvcc runs them in the order of the list.
#[derive(Clone)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The name of the call's output among those of the step that writes it.
    pub result: StepOutput,
    /// The source's name without its extension, as it stands in the names of temporary files.
    pub stem: String,
    /// What nvcc itself had to say, such as that a GPU is deprecated.
    pub warnings: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The host compiler with `-E`: once for each virtual architecture, and once for the host.
    Preprocess,
    /// It writes the host's half of the source.
    Cudafe,
    /// It writes PTX for one virtual architecture, and the stub that launches the kernels.
    Cicc,
    /// It writes a cubin for one real architecture.
    Ptxas,
    /// It links the device code of objects, for one real architecture.
    Nvlink,
    /// It packs the GPU code of all the architectures.
    Fatbinary,
    /// The host compiler with `-c`.
    HostCompile,
}

#[derive(Clone)]
pub struct Step {
    /// Its place in nvcc's order.
    pub index: usize,
    pub kind: Kind,
    /// A path, or a name to find on `PATH`.
    pub program: String,
    pub args: Vec<Arg>,
    /// The build's variables, and those that nvcc sets.
    pub system: System,
    /// The files that it reads, each by the name that it has for this step.
    pub inputs: Vec<(String, StepOutput)>,
    /// The files that it writes, less those that nothing ever reads.
    pub outputs: Vec<String>,
}

/// One output of one step.
#[derive(Clone, Debug, PartialEq)]
pub struct StepOutput {
    pub step: usize,
    pub output: String,
}

impl Planned {
    /// `None` unless the steps fit together in one of the ways that are known.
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

    /// Whether some step records file names for a debugger, a profiler or a sanitizer.
    pub fn has_debug_information(&self) -> bool {
        self.steps.iter().any(Step::has_debug_information)
    }

    /// The release of nvcc, as it tells the preprocessor.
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
    /// What the log and `CUDASCOUT_VERIFY` call it, such as `ptxas for sm_80`.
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

    /// The architecture that it works for, such as `80` or `90a`.
    pub fn architecture(&self) -> Option<String> {
        let named = match self.kind {
            Kind::Preprocess => self.joined_value("-D__CUDA_ARCH__=")?.strip_suffix('0'),
            Kind::Cicc => self.value("-arch")?.strip_prefix("compute_"),
            Kind::Ptxas => self.joined_value("-arch=")?.strip_prefix("sm_"),
            _ => None,
        };
        named.map(str::to_owned)
    }

    /// Its arguments, less those that name temporary files.
    pub fn literal_args(&self) -> impl Iterator<Item = &str> {
        self.args.iter().filter_map(Arg::text)
    }

    pub fn has(&self, flag: &str) -> bool {
        self.literal_args().any(|arg| arg == flag)
    }

    /// The argument after a flag. For a temporary file, that is its name.
    pub fn value(&self, flag: &str) -> Option<&str> {
        match self.args.iter().skip_while(|arg| arg.text() != Some(flag)).nth(1)? {
            Arg::Text(text) | Arg::InFolder { after: text, .. } => Some(text),
        }
    }

    /// The rest of the argument that starts with `start`. For a temporary file, that is its name.
    pub fn joined_value(&self, start: &str) -> Option<&str> {
        self.args.iter().find_map(|arg| match arg {
            Arg::Text(text) => text.strip_prefix(start),
            Arg::InFolder { before, after } => (before == start).then_some(after),
        })
    }

    /// The file with the module ID, which cudafe++ or cicc writes or reads.
    pub fn module_id_file(&self) -> Option<&str> {
        self.value("--module_id_file_name")
    }

    /// The input whose name ends so, such as `.ii`.
    pub fn input(&self, ending: &str) -> Option<&StepOutput> {
        self.inputs.iter().find(|(name, _)| name.ends_with(ending)).map(|(_, source)| source)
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

    /// Whether it is a run of cicc that writes LTO IR or OptiX IR. No name can be read in those.
    pub fn writes_binary_ir(&self) -> bool {
        let starts = ["-lto", "-olto", "-gen-lto", "--emit-optix-ir"];
        self.kind == Kind::Cicc
            && self.literal_args().any(|arg| starts.iter().any(|start| arg.starts_with(start)))
    }
}
