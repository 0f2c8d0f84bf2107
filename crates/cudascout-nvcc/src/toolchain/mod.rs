//! A compiler and the programs that it runs, each known by its contents.

mod host_compiler;
mod libraries;
mod programs;
mod toolkits_tool;
pub mod variables;

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_action::{Context, Executor, Fact, Key, Tool};
use cudascout_base::{Os, System, files, vars};

pub use self::host_compiler::{FILE_ROLES, Family, HostCompiler, takes_c_for_cxx};
pub use self::programs::contents;
pub use self::toolkits_tool::toolkits_tool;
use crate::call::{Call, FLAG_VARIABLES, Role, without};
use crate::plan::{DryRun, Kind, Plan, Planned, Step};
use crate::uncached::Uncached;

/// An nvcc, gcc or clang, and the variables that it gets.
#[derive(Clone)]
pub struct Toolchain {
    /// Its path.
    pub program: PathBuf,
    /// The variables.
    pub system: System,
    /// A program to run nvcc through, such as sccache.
    pub(crate) launcher: Option<PathBuf>,
    /// All the programs and files of the toolkit's compiler, if the caller knows them. A call can then
    /// be cached whole even where its steps are not recognised, as on Windows.
    pub(crate) known_files: Option<Vec<PathBuf>>,
}

/// The tools of a plan's steps.
pub struct Tools {
    /// By the index of the step.
    of_steps: Vec<Tool>,
    /// The host compiler, as it preprocesses.
    pub preprocessor: HostCompiler,
    /// The host compiler, as it compiles host code. `None` if the plan has none.
    pub host_compiler: Option<HostCompiler>,
    /// While these hold, nvcc and all of the tools are the same.
    pub facts: Vec<Fact>,
}

impl Toolchain {
    /// An nvcc of which nothing else is known.
    pub fn new(nvcc: PathBuf, system: System) -> Self {
        Self { program: nvcc, launcher: launcher(&system), system, known_files: None }
    }

    /// gcc or clang. A launcher is only for nvcc.
    pub(crate) fn of_host(program: PathBuf, system: System) -> Self {
        Self { program, system, launcher: None, known_files: None }
    }

    /// Says which programs and files the toolkit's compiler consists of.
    pub fn consisting_of(self, files: Vec<PathBuf>) -> Self {
        Self { known_files: Some(files), ..self }
    }

    /// A command that starts the compiler itself.
    pub fn command(&self) -> Command {
        self.system.command(&self.program)
    }

    pub(crate) fn through_launcher(&self) -> Command {
        let mut command = self.system.command(self.launcher.as_ref().unwrap_or(&self.program));
        command.args(self.launcher.as_ref().map(|_| &self.program));
        command
    }

    /// The program that nvcc will hand host code to, if `-ccbin` has the value `named`.
    pub fn host_compiler(&self, named: Option<&Path>) -> PathBuf {
        let named = self.host_compiler_as_named(named);
        self.system.on_path(&named).unwrap_or(named)
    }

    /// The same, but a bare name stays one.
    pub(crate) fn host_compiler_as_named(&self, named: Option<&Path>) -> PathBuf {
        let default = if self.system.host().os() == Os::Windows { "cl" } else { "gcc" };
        match named.map(Path::to_owned).or_else(|| self.system.path_var("NVCC_CCBIN")) {
            Some(folder) if folder.is_dir() => folder.join(self.system.program_name(default)),
            named => named.unwrap_or_else(|| self.system.program_name(default).into()),
        }
    }

    /// The part of a call's key that stands for the compiler. Its programs are facts of the result.
    pub(crate) fn key(&self, context: &Context<'_>) -> Result<Key, Uncached> {
        let profile = context.digests.of(&self.program.with_file_name("nvcc.profile")).ok();
        let digests = [context.digests.of(&self.program)?].into_iter().chain(profile);
        // A home's generated `ptxas` script has the toolkit's path in it, so its contents are no fact: a
        // moved toolkit would miss. The key says instead whether it is unmodified.
        let ptxas = programs::real_program_behind_shim(&self.program.with_file_name("ptxas"));
        // clang goes by its name too, as in `clang++`.
        let key = Key::default().with("the compiler's name", [files::name_of(&self.program)]);
        Ok(key.with("the compiler", digests).with("ptxas", ptxas.map(|_| "behind a script")))
    }

    /// Whether `nvcc` is a script, which may start any nvcc with any further flags.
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

    /// What `nvcc --dryrun` prints for a call whose temporary files go into this folder.
    pub(crate) fn dry_run(&self, call: &Call, temporary: &Path) -> Result<String, Uncached> {
        if self.system.host().os() != Os::Linux {
            return Err(Uncached::UnknownSteps);
        }
        // With `--threads`, nvcc does not print all its steps.
        let mut command = self.command();
        command.arg("--dryrun").args(call.without(&[Role::Threads])).env("TMPDIR", temporary);
        for name in FLAG_VARIABLES {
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
    pub fn of(plan: &Plan, context: &Context<'_>) -> Result<Self, Uncached> {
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
                (None, ..) => toolkits_tool(step, context)?,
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

/// The contents of the nvcc that gave a step these variables. It may be behind a script.
pub fn facts_of_real_nvcc(of_step: &System, context: &Context<'_>) -> Vec<Fact> {
    let folder = of_step.text_var(variables::NVCC_FOLDER);
    let own =
        folder.iter().flat_map(|at| ["nvcc", "nvcc.profile"].map(|name| format!("{at}/{name}")));
    own.flat_map(|path| contents(&path, context)).collect()
}

/// A wrapper of rustc need not know nvcc, so only sccache is taken from there.
fn launcher(system: &System) -> Option<PathBuf> {
    // Behind a launcher no folder can have a fixed name, and that wrapper was not set with nvcc in mind.
    let of_rustc = || {
        system
            .path_var("RUSTC_WRAPPER")
            .filter(|own| is_sccache(own) && !system.is_on(vars::PORTABLE))
    };
    system.path_var("CUDASCOUT_LAUNCHER").or_else(of_rustc)
}

pub fn is_sccache(program: &Path) -> bool {
    files::name_of(program).trim_end_matches(".exe") == "sccache"
}
