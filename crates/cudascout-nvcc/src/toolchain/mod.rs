//! A compiler and the programs that it runs. The cache identifies each by a checksum of its
//! contents.

mod host_compiler;
mod libraries;
mod nvidia_tool;
mod programs;
pub mod variables;

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_action::{Executor, Fact, FactContext, Key, Tool};
use cudascout_base::{Os, System, files, vars};

pub use self::host_compiler::{FILE_ROLES, Family, HostCompiler, compiles_c_as_cxx};
pub use self::nvidia_tool::nvidia_tool;
pub use self::programs::contents;
use crate::call::{Call, Role, without};
use crate::plan::{DryRun, Kind, Plan, Planned, Step};
use crate::uncached::Uncached;

/// An nvcc, gcc or clang, and the environment that it runs in.
#[derive(Clone)]
pub struct Toolchain {
    /// The compiler's path.
    pub program: PathBuf,
    /// The environment variables that the compiler runs with.
    pub system: System,
    /// A program to run nvcc through, such as sccache.
    pub(crate) launcher: Option<PathBuf>,
    /// All the programs and files of the toolkit's compiler, if the caller knows them. A call can
    /// then be cached as a whole even where nvcc's steps are not recognised, as on Windows.
    pub(crate) known_files: Option<Vec<PathBuf>>,
}

/// The programs that nvcc would run for one source, such as cicc, ptxas and gcc.
pub struct Tools {
    /// The program of each step, by the step's index.
    of_steps: Vec<Tool>,
    /// The host compiler, identified with the flags of the preprocessing steps.
    pub preprocessor: HostCompiler,
    /// The host compiler, identified with the flags that compile the host code. It is `None` if the
    /// plan has no such step, as with `-ptx`.
    pub host_compiler: Option<HostCompiler>,
    /// The conditions, such as file checksums, under which nvcc and all these programs are
    /// unchanged.
    pub facts: Vec<Fact>,
}

impl Toolchain {
    /// Creates a toolchain for the nvcc at this path.
    pub fn new(nvcc: PathBuf, system: System) -> Self {
        Self { program: nvcc, launcher: launcher(&system), system, known_files: None }
    }

    /// Creates a toolchain for gcc or clang. It has no launcher, since that is only used for nvcc.
    pub(crate) fn of_host(program: PathBuf, system: System) -> Self {
        Self { program, system, launcher: None, known_files: None }
    }

    /// Declares all the programs and files of the toolkit's compiler, so that calls can be cached
    /// even where nvcc's steps are not recognised.
    pub fn with_known_files(self, files: Vec<PathBuf>) -> Self {
        Self { known_files: Some(files), ..self }
    }

    /// Returns a command that starts the compiler directly, without any launcher.
    pub fn command(&self) -> Command {
        self.system.command(&self.program)
    }

    pub(crate) fn through_launcher(&self) -> Command {
        let mut command = self.system.command(self.launcher.as_ref().unwrap_or(&self.program));
        command.args(self.launcher.as_ref().map(|_| &self.program));
        command
    }

    /// Returns the path of the host compiler that nvcc will use. `named` is the value of `-ccbin`,
    /// if any.
    pub fn host_compiler(&self, named: Option<&Path>) -> PathBuf {
        let named = self.host_compiler_as_named(named);
        self.system.on_path(&named).unwrap_or(named)
    }

    /// Returns the host compiler that nvcc will use, without resolving a bare name such as `gcc` on
    /// `PATH`. `named` is the value of `-ccbin`, if any.
    pub(crate) fn host_compiler_as_named(&self, named: Option<&Path>) -> PathBuf {
        let default = if self.system.host().os() == Os::Windows { "cl" } else { "gcc" };
        match named.map(Path::to_owned).or_else(|| self.system.path_var("NVCC_CCBIN")) {
            Some(folder) if folder.is_dir() => folder.join(self.system.program_name(default)),
            named => named.unwrap_or_else(|| self.system.program_name(default).into()),
        }
    }

    /// Returns the part of a call's cache key that identifies the compiler driver. The programs
    /// that it starts are not in the key; they are checked when a result is looked up.
    pub(crate) fn key(&self, context: &FactContext<'_>) -> Result<Key, Uncached> {
        let profile = context.digests.of(&self.program.with_file_name("nvcc.profile")).ok();
        let digests = [context.digests.of(&self.program)?].into_iter().chain(profile);
        // In a home (a `CUDA_HOME` that cudascout generates), `ptxas` may be a script that contains
        // the toolkit's path. Depending on its contents would make a moved toolkit miss, so the key
        // only says whether the script is unmodified.
        let ptxas = programs::real_program_behind_shim(&self.program.with_file_name("ptxas"));
        // clang's behaviour depends on its file name too, as with `clang++`.
        let key = Key::default().with("the compiler's name", [files::name_of(&self.program)]);
        Ok(key.with("the compiler", digests).with("ptxas", ptxas.map(|_| "behind a script")))
    }

    /// Returns whether `nvcc` is a script, which may start any nvcc with any extra flags.
    pub(crate) fn is_script(&self) -> bool {
        programs::is_script(&self.program)
    }

    /// Asks nvcc for the steps of a call.
    pub(crate) fn plan(&self, call: &Call, executor: &Executor) -> Result<Planned, Uncached> {
        let temporary = executor.new_folder()?;
        let printed = &self.dry_run(call, temporary.path())?;
        let temporary_folder = temporary.path().to_str().ok_or(Uncached::Characters)?;
        let (steps, mut warnings) =
            DryRun { printed, temporary_folder, call, system: &self.system }.steps()?;
        if call.repeats_threads() {
            let mut command = self.command();
            command.arg("--dryrun").args(&call.args).env("TMPDIR", temporary.path());
            let whole = command.output()?.stderr;
            let lines = whole.split_inclusive(|byte| *byte == b'\n');
            warnings = lines.filter(|line| line.starts_with(b"nvcc ")).flatten().copied().collect();
        }
        Planned::of(call, steps, warnings).ok_or(Uncached::UnknownSteps)
    }

    /// Returns what `nvcc --dryrun` prints for `call`, with `temporary` as its folder for temporary
    /// files.
    pub(crate) fn dry_run(&self, call: &Call, temporary: &Path) -> Result<String, Uncached> {
        if self.system.host().os() != Os::Linux {
            return Err(Uncached::UnknownSteps);
        }
        // With `--threads`, nvcc does not print all its steps.
        let mut command = self.command();
        command.arg("--dryrun").args(call.without(&[Role::Threads])).env("TMPDIR", temporary);
        for name in vars::NVCC_FLAGS {
            if let Some(flags) = self.system.var(name).and_then(|flags| flags.to_str()) {
                command.env(name, without(&[Role::Threads], flags.split(' ')).join(" "));
            }
        }
        let output = command.output()?;
        if !output.status.success() {
            return Err(Uncached::Refused);
        }
        if !output.stdout.is_empty() {
            return Err(Uncached::UnknownSteps);
        }
        String::from_utf8(output.stderr).map_err(|_| Uncached::Characters)
    }
}

impl Tools {
    pub fn of(plan: &Plan, context: &FactContext<'_>) -> Result<Self, Uncached> {
        let identify =
            |kind| plan.of_kind(kind).next().map(|step| HostCompiler::of_step(step, context));
        let preprocessor = identify(Kind::Preprocess).ok_or(Uncached::UnknownSteps)??;
        let host_compiler = identify(Kind::HostCompile).transpose()?;

        let mut of_steps = Vec::<Tool>::new();
        for step in &plan.steps {
            let earlier = plan.steps[..step.index].iter().find(|earlier| earlier.kind == step.kind);
            of_steps.push(match (earlier, step.kind, &host_compiler) {
                (Some(earlier), ..) if earlier.program != step.program => {
                    return Err(Uncached::UnknownSteps);
                }
                (Some(earlier), ..) => of_steps[earlier.index].clone(),
                (None, Kind::Preprocess, _) => preprocessor.tool.clone(),
                (None, Kind::HostCompile, Some(compiler)) => compiler.tool.clone(),
                (None, ..) => nvidia_tool(step, context)?,
            });
        }
        let mut facts = Vec::from_iter(of_steps.iter().flat_map(|tool| tool.facts.iter().cloned()));
        facts.extend(facts_of_real_nvcc(&plan.steps[0].system, context));
        Ok(Self { of_steps, preprocessor, host_compiler, facts })
    }

    pub fn of_step(&self, step: &Step) -> &Tool {
        &self.of_steps[step.index]
    }
}

/// Returns the checksums of the nvcc binary and `nvcc.profile` that produced a step's environment.
/// That finds the real nvcc even behind a script.
pub fn facts_of_real_nvcc(step_env: &System, context: &FactContext<'_>) -> Vec<Fact> {
    let folder = step_env.text_var(variables::NVCC_FOLDER);
    let paths = folder
        .iter()
        .flat_map(|folder| ["nvcc", "nvcc.profile"].map(|name| format!("{folder}/{name}")));
    paths.flat_map(|path| contents(&path, context)).collect()
}

/// Returns the program to run nvcc through: `CUDASCOUT_LAUNCHER`, or else `RUSTC_WRAPPER` if that
/// is sccache. Other rustc wrappers may not support nvcc.
fn launcher(system: &System) -> Option<PathBuf> {
    // `--portable` does not work behind a launcher, and `RUSTC_WRAPPER` was not set with nvcc in
    // mind, so `--portable` wins.
    let of_rustc = || {
        system
            .path_var("RUSTC_WRAPPER")
            .filter(|wrapper| is_sccache(wrapper) && !system.is_on(vars::PORTABLE))
    };
    system.path_var("CUDASCOUT_LAUNCHER").or_else(of_rustc)
}

pub fn is_sccache(program: &Path) -> bool {
    files::name_of(program).trim_end_matches(".exe") == "sccache"
}
