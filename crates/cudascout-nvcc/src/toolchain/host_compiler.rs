//! What a host compiler consists of.
//!
//! `gcc` is only a driver, and may itself be a wrapper, such as `mpicxx` or Nix's. With `-###` it prints
//! the commands that it would run. Every file that those name counts by its contents.

use std::path::Path;

use cudascout_action::{Arg, Context, Digest, Fact, Tool};
use cudascout_base::prelude::Variables;
use cudascout_base::{System, distinct, files};

use super::programs::{self, added_by_nvcc, contents, digests_among, is_script};
use super::variables;
use crate::plan::Step;
use crate::text;
use crate::uncached::Uncached;

/// Text from the specs that are built into gcc's driver. clang and wrappers do not contain it.
const GCC_SPEC: &str = "%(invoke_as)";

pub struct HostCompiler {
    pub tool: Tool,
    /// Whether it is gcc's own driver, and neither clang nor a wrapper.
    pub is_gcc_itself: bool,
    /// The arguments that the compiler proper gets, with any that a wrapper adds.
    pub real_args: Vec<String>,
}

impl HostCompiler {
    /// The compiler of a step, as it acts on that step's flags.
    pub fn of(step: &Step, context: &Context<'_>) -> Result<Self, Uncached> {
        let source = step.args.iter().position(|arg| arg.text() == Some("-o")).map(|at| at - 1);
        let without_files = |(place, arg): (usize, &Arg)| match arg {
            // The architectures would make the answer differ where the compiler is the same.
            Arg::Text(flag) if flag.starts_with("-D__CUDA_ARCH") => None,
            Arg::Text(flag) if Some(place) != source => Some(flag.clone()),
            Arg::InFolder { before, .. } if !before.is_empty() => None,
            _ => Some("/dev/null".to_owned()),
        };
        let args = step.args.iter().enumerate().filter_map(without_files).collect();
        Self::asked_with(&step.program, args, &step.system, context)
    }

    /// `of_step` has the variables that the program gets from nvcc.
    pub fn asked_with(
        named: &str,
        args: Vec<String>,
        of_step: &System,
        context: &Context<'_>,
    ) -> Result<Self, Uncached> {
        let mut facts = Vec::new();
        let program = programs::find("PATH", named, of_step, context, &mut facts);
        let program = program.ok_or(Uncached::HostCompiler)?;
        let is_for_this_cpu =
            args.iter().any(|arg| arg.starts_with("-m") && arg.contains("native"));
        // Without `-pipe`, the commands would name a new temporary file each time.
        let command = [vec![program.clone(), "-###".into(), "-pipe".into()], args].concat();
        let first_on_path = added_by_nvcc("PATH", of_step, context.system);
        let answer = context.ask(&command, &first_on_path).ok_or(Uncached::HostCompiler)?;
        let (stderr, answer) = (Digest::of(&answer), String::from_utf8_lossy(&answer));

        let commands = commands_in(&answer);
        let mut files = vec![program.clone()];
        for name in commands.iter().map(|command| &command[0]) {
            let found = programs::find("PATH", name, of_step, context, &mut facts);
            let found = found.ok_or(Uncached::HostCompiler)?;
            files.extend(libraries_of(&found, of_step, context, &mut facts));
            files.push(found);
        }
        let real_args = commands.into_iter().next().ok_or(Uncached::HostCompiler)?;
        for file in distinct(files.into_iter().chain(files_named_in(&answer))) {
            facts.push(contents(&file, context)?);
        }
        let identity = digests_among(&facts);

        let is_gcc_itself = !is_script(program.as_ref())
            && files::read(program.as_ref()).is_ok_and(|bytes| text::contains(&bytes, GCC_SPEC));
        // gcc's own answer follows from its files and flags, so a hit need not ask again.
        let is_steered = variables::GCC_SEARCH.iter().any(|name| of_step.var(name).is_some());
        if is_gcc_itself && !is_steered && !is_for_this_cpu {
            facts.extend(absent_from_gccs_folders(&answer));
        } else {
            facts.push(Fact::Prints { command, first_on_path, stderr });
        }
        let (name, variables) = ("the host compiler".to_owned(), variables::HOST_COMPILER);
        let tool = Tool {
            name,
            program: program.into(),
            identity,
            commands: Some(stderr),
            variables,
            facts,
        };
        Ok(Self { tool, is_gcc_itself, real_args })
    }
}

/// gcc and clang print each command on a line that starts with a space.
fn commands_in(answer: &str) -> Vec<Vec<String>> {
    let lines = answer.lines().filter(|line| line.starts_with(' ') && !line.starts_with(" ("));
    lines.filter_map(shlex::split).filter(|command| !command.is_empty()).collect()
}

/// Such as a plug-in, or a file of specs or settings.
fn files_named_in(answer: &str) -> impl Iterator<Item = String> {
    let words = answer.lines().flat_map(|line| shlex::split(line).unwrap_or_default());
    let paths = words.map(|word| word.rsplit('=').next().unwrap_or_default().to_owned());
    paths.filter(|path| path.contains('/') && Path::new(path).is_file())
}

/// gcc would take a `specs` file or an assembler from its own folders, if one were put there.
fn absent_from_gccs_folders(answer: &str) -> Vec<Fact> {
    let folders = answer.lines().filter_map(|line| line.strip_prefix("COMPILER_PATH="));
    let paths = folders.flat_map(|list| list.split(':')).flat_map(|folder| {
        ["specs", "as"].map(|name| format!("{}/{name}", folder.trim_end_matches('/')))
    });
    paths.filter(|path| !Path::new(path).exists()).map(Fact::Absent).collect()
}

/// Most of clang is in shared libraries, and so are gcc's arithmetic and the assembler's ELF code.
fn libraries_of(
    program: &str,
    of_step: &System,
    context: &Context<'_>,
    facts: &mut Vec<Fact>,
) -> Vec<String> {
    // With this variable, glibc's loader lists the libraries and does not start the program.
    let mut command = of_step.command(program);
    let listed = command.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").output();
    let listed =
        String::from_utf8_lossy(&listed.map(|run| run.stdout).unwrap_or_default()).into_owned();
    let library = |line: &str| {
        let (name, rest) = line.trim().split_once(" => ")?;
        programs::find("LD_LIBRARY_PATH", name, of_step, context, facts);
        Some(rest.rsplit_once(" (")?.0.to_owned())
    };
    listed.lines().filter_map(library).collect()
}
