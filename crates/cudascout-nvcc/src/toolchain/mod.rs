//! An nvcc and the programs that it runs, each known by its contents.

mod host_compiler;
mod programs;
pub mod variables;

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_action::{Context, Executor, Fact, Key, Tool};
use cudascout_base::prelude::Variables;
use cudascout_base::{Os, System, files};

pub use self::host_compiler::HostCompiler;
pub use self::programs::contents;
use crate::call::{Call, FLAG_VARIABLES, Role, without};
use crate::plan::{DryRun, Kind, Plan, Step};
use crate::uncached::Uncached;

/// An nvcc, and the variables that it gets.
#[derive(Clone)]
pub struct Toolchain {
    /// Its path.
    pub nvcc: PathBuf,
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
        Self { nvcc, launcher: launcher(&system), system, known_files: None }
    }

    /// Says which programs and files the toolkit's compiler consists of.
    pub fn consisting_of(self, files: Vec<PathBuf>) -> Self {
        Self { known_files: Some(files), ..self }
    }

    /// A command that starts nvcc itself.
    pub fn command(&self) -> Command {
        self.system.command(&self.nvcc)
    }

    pub(crate) fn through_launcher(&self) -> Command {
        let mut command = self.system.command(self.launcher.as_ref().unwrap_or(&self.nvcc));
        command.args(self.launcher.as_ref().map(|_| &self.nvcc));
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

    /// The part of a call's key that stands for nvcc. Its programs are facts of the result.
    pub(crate) fn key(&self, context: &Context<'_>) -> Result<Key, Uncached> {
        let profile = context.digests.of(&self.nvcc.with_file_name("nvcc.profile")).ok();
        let digests = [context.digests.of(&self.nvcc)?].into_iter().chain(profile);
        // A home's generated `ptxas` script has the toolkit's path in it, so its contents are no fact: a
        // moved toolkit would miss. The key says instead whether it is unmodified.
        let ptxas = programs::real_program_behind_shim(&self.nvcc.with_file_name("ptxas"));
        Ok(Key::default().with("nvcc", digests).with("ptxas", ptxas.map(|_| "behind a script")))
    }

    /// Whether `nvcc` is a script, which may start any nvcc with any further flags.
    pub(crate) fn is_script(&self) -> bool {
        programs::is_script(&self.nvcc)
    }

    /// Asks nvcc for the steps of a call.
    pub(crate) fn plan(&self, call: &Call, executor: &Executor) -> Result<Plan, Uncached> {
        let system = &self.system;
        if system.host().os() != Os::Linux {
            return Err(Uncached::UnknownSteps);
        }
        let temporary = executor.new_folder()?;
        // With `--threads`, nvcc does not print all its steps.
        let mut command = self.command();
        command
            .arg("--dryrun")
            .args(call.without(&[Role::Threads]))
            .env("TMPDIR", temporary.path());
        for name in FLAG_VARIABLES {
            if let Some(flags) = system.var(name).and_then(|flags| flags.to_str()) {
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
        let printed = str::from_utf8(&output.stderr).map_err(|_| Uncached::Characters)?;
        let temporary_folder = temporary.path().to_str().ok_or(Uncached::Characters)?;
        let mut plan = DryRun { printed, temporary_folder, call, system }.plan()?;
        if call.repeats_threads() {
            let mut command = self.command();
            let whole = command
                .arg("--dryrun")
                .args(&call.args)
                .env("TMPDIR", temporary.path())
                .output()?;
            let lines = whole.stderr.split_inclusive(|byte| *byte == b'\n');
            plan.warnings =
                lines.filter(|line| line.starts_with(b"nvcc ")).flatten().copied().collect();
        }
        Ok(plan)
    }
}

impl Tools {
    pub fn of(plan: &Plan, context: &Context<'_>) -> Result<Self, Uncached> {
        let identify = |kind| plan.of_kind(kind).next().map(|step| HostCompiler::of(step, context));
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
                (None, ..) => programs::toolkits_tool(step, context)?,
            });
        }
        let mut facts = Vec::from_iter(of_steps.iter().flat_map(|tool| tool.facts.iter().cloned()));
        // Behind a script, this is the real nvcc.
        if let Some(folder) = plan.steps[0].system.text_var("_HERE_") {
            let own = ["nvcc", "nvcc.profile"].map(|name| format!("{folder}/{name}"));
            facts.extend(own.iter().flat_map(|path| contents(path, context)));
        }
        Ok(Self { of_steps, preprocessor, host_compiler, facts })
    }

    pub fn of_step(&self, step: &Step) -> &Tool {
        &self.of_steps[step.index]
    }
}

/// A wrapper of rustc need not know nvcc, so only sccache is taken from there.
fn launcher(system: &System) -> Option<PathBuf> {
    let is_sccache =
        |wrapper: &PathBuf| files::name_of(wrapper).trim_end_matches(".exe") == "sccache";
    system
        .path_var("CUDASCOUT_LAUNCHER")
        .or_else(|| system.path_var("RUSTC_WRAPPER").filter(is_sccache))
}
