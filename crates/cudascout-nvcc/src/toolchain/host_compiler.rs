//! Identifies a host compiler (gcc or clang) for the cache, and finds its include path.
//!
//! `gcc` is only a driver, and may itself be a wrapper, such as `mpicxx` or Nix's. With `-###` it
//! prints the commands that it would run. A cached result depends on the contents of every file
//! that those commands name.

use std::path::Path;
use std::process::Stdio;
use std::sync::OnceLock;

use cudascout_action::{Arg, Digest, Fact, FactContext, ProbeCommand, Tool};
use cudascout_base::{System, distinct, files};

use super::libraries::Libraries;
use super::programs::{self, added_by_nvcc, contents, digests_among, is_script};
use super::variables;
use crate::byte_search;
use crate::call::{Call, Role};
use crate::headers::SearchPath;
use crate::plan::Step;
use crate::uncached::Uncached;

/// A string from the specs that are built into gcc's driver. clang and wrappers do not contain it.
const GCC_SPEC: &str = "%(invoke_as)";
/// From this release on, clang applies `-ffile-prefix-map` to every path that code can see.
const CLANG_MAPS_ALL_PATHS: u32 = 17;
/// The roles of the flags that name a compile's inputs and outputs or select its mode. They are
/// removed when the compiler is run only to query it or to preprocess.
pub const FILE_ROLES: [Role; 7] = [
    Role::Mode,
    Role::Query,
    Role::Source,
    Role::Output,
    Role::Depfile,
    Role::DepfilePath,
    Role::DepfileTarget,
];

pub struct HostCompiler {
    pub tool: Tool,
    pub family: Family,
    /// The arguments that the driver passes to the actual compiler (such as `cc1plus`), including
    /// any that a wrapper adds.
    pub real_args: Vec<String>,
    /// The compile whose flags the compiler was queried with.
    call: Call,
    system: System,
    include_paths: OnceLock<Option<IncludePaths>>,
}

/// The kind of host compiler, which decides how far its handling of paths can be trusted.
#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// gcc's own driver.
    Gcc,
    /// clang's own driver, of a release that applies `-ffile-prefix-map` to all paths.
    Clang,
    /// A wrapper, or any other compiler. It may put any path into its output.
    Other,
}

/// The include paths of a host compiler.
pub struct IncludePaths {
    /// The include path with the call's flags and environment variables.
    pub of_call: SearchPath,
    /// The compiler's default include path, without folders from flags or environment variables.
    pub built_in: SearchPath,
}

impl HostCompiler {
    /// Identifies the host compiler that one of nvcc's steps runs, given that step's flags.
    pub fn of_step(step: &Step, context: &FactContext<'_>) -> Result<Self, Uncached> {
        let without_files = |arg: &Arg| match arg {
            // The architecture macros would make the `-###` output differ for the same compiler.
            Arg::Text(flag) if flag.starts_with("-D__CUDA_ARCH") => None,
            Arg::Text(flag) => Some(flag.into()),
            Arg::InFolder { before, .. } if !before.is_empty() => None,
            Arg::InFolder { .. } => Some("/dev/null".into()),
        };
        let args = Vec::from_iter(step.args.iter().filter_map(without_files));
        Self::new(&step.program, Call::read_for_host(&args, &step.system), &step.system, context)
    }

    /// Identifies the compiler with the name or path `named`, given the flags of `call` and the
    /// environment `system`. `call` must set its language with `-x`.
    pub fn new(
        named: &str,
        call: Call,
        system: &System,
        context: &FactContext<'_>,
    ) -> Result<Self, Uncached> {
        let mut facts = Vec::new();
        let program = programs::find("PATH", named, system, context, &mut facts);
        let program = program.ok_or(Uncached::HostCompiler)?;
        let ask = |family| {
            let probe = probe(&program, family, &call, system, context);
            context.run_probe(&probe).map(|answer| (family, probe, answer))
        };
        let is_right = |(family, _, answer): &(Family, _, Vec<u8>)| {
            *family != Family::Clang || is_recent_clang(&String::from_utf8_lossy(answer), &program)
        };
        let asked = ask(likely_family(&program)).filter(is_right).or_else(|| ask(Family::Other));
        let (family, probe, answer) = asked.ok_or(Uncached::HostCompiler)?;
        let (digest, answer) = (Digest::of(&answer), String::from_utf8_lossy(&answer));

        let commands = commands_in(&answer);
        let mut files = vec![program.clone()];
        for name in commands.iter().map(|command| &command[0]) {
            let found = programs::find("PATH", name, system, context, &mut facts);
            let found = found.ok_or(Uncached::HostCompiler)?;
            files.extend(
                Libraries::of(&found, system, context, &mut facts).paths().map(str::to_owned),
            );
            files.push(found);
        }
        let real_args = commands.into_iter().next().ok_or(Uncached::HostCompiler)?;
        for file in distinct(files.into_iter().chain(files_named_in(&answer))) {
            facts.push(contents(&file, context)?);
        }
        let identity = digests_among(&facts);

        // What gcc itself prints for `-###` depends only on its files and flags, so a cache hit
        // need not run it again.
        let has_search_override =
            variables::GCC_SEARCH.iter().any(|name| system.var(name).is_some());
        let depends_on_machine =
            |arg: &String| arg.starts_with("-m") && arg.contains("native") || arg.starts_with("-B");
        if family == Family::Gcc
            && !has_search_override
            && !probe.command.iter().any(depends_on_machine)
        {
            facts.extend(absent_from_gcc_folders(&answer));
        } else {
            facts.push(Fact::Prints(probe, digest));
        }
        let (name, variables) = ("the host compiler".to_owned(), variables::HOST_COMPILER);
        let tool = Tool {
            name,
            program: program.into(),
            identity,
            commands: Some(digest),
            variables,
            facts,
            package: None,
        };
        Ok(Self {
            tool,
            family,
            real_args,
            call,
            system: system.clone(),
            include_paths: OnceLock::new(),
        })
    }

    /// Returns whether the actual compiler is gcc's `cc1` or `cc1plus`, possibly behind a wrapper.
    pub fn runs_gcc(&self) -> bool {
        files::name_of(self.real_args[0].as_ref()).starts_with("cc1")
    }

    pub fn include_paths(&self) -> Result<&IncludePaths, Uncached> {
        let include_paths = self.include_paths.get_or_init(|| {
            Some(IncludePaths {
                of_call: self.list_folders(true)?,
                built_in: self.list_folders(false)?,
            })
        });
        include_paths.as_ref().ok_or(Uncached::HostCompiler)
    }

    /// Runs the compiler on an empty file with `-E -v`, and returns the include path that it
    /// prints.
    fn list_folders(&self, with_call_folders: bool) -> Option<SearchPath> {
        let mut command = self.system.command(&self.tool.program);
        let mut left_out = [&FILE_ROLES[..], &[Role::PreInclude]].concat();
        if !with_call_folders {
            left_out.extend([Role::IncludeFolder, Role::SystemFolder]);
            variables::FOLDERS.iter().for_each(|name| _ = command.env_remove(name));
        }
        command.args(self.call.without(&left_out)).args(["-E", "-v", "/dev/null"]);
        let listed = command.env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?.stderr;
        SearchPath::parse(&String::from_utf8_lossy(&listed))
    }
}

/// Returns whether a driver compiles a `.c` file as C++, as `g++` does under any name.
pub fn compiles_c_as_cxx(program: &str, source: &Path, system: &System) -> Result<bool, Uncached> {
    let mut command = system.command(program);
    let answer = command.args(["-###", "-c"]).arg(source).stdin(Stdio::null()).output()?.stderr;
    let first = commands_in(&String::from_utf8_lossy(&answer)).into_iter().next();
    let first = first.ok_or(Uncached::HostCompiler)?;
    Ok(first[0].ends_with("cc1plus") || first.windows(2).any(|pair| pair == ["-x", "c++"]))
}

/// Returns the `-###` command that makes the compiler print what it would run for `call`.
fn probe(
    program: &str,
    family: Family,
    call: &Call,
    system: &System,
    context: &FactContext<'_>,
) -> ProbeCommand {
    let mode = if call.has(Role::Query) { "-E" } else { "-c" };
    // Without `-pipe`, the commands would name a new temporary file each time.
    let mut command = vec![program, "-###", "-pipe", mode];
    let (mut left_out, mut unset) = (FILE_ROLES.to_vec(), Vec::new());
    // gcc and clang only pass include folders through. Leaving them out keeps the output the same
    // in another checkout.
    if family != Family::Other {
        left_out.extend([Role::IncludeFolder, Role::SystemFolder, Role::PrefixMap]);
        unset.extend(variables::FOLDERS.map(str::to_owned));
    }
    command.extend((family == Family::Clang).then_some("-ffile-compilation-dir=."));
    command.extend(call.without(&left_out));
    command.extend(["/dev/null", "-o", "/dev/null"]);
    let first_on_path = added_by_nvcc("PATH", system, context.system);
    // gcc prints the linker's folders, which contain the toolkit's path, so that line is ignored. A
    // `specs` file in one of those folders is printed on a line of its own.
    let ignored = vec!["LIBRARY_PATH=".to_owned()];
    ProbeCommand {
        command: command.into_iter().map(str::to_owned).collect(),
        first_on_path,
        unset,
        ignored,
    }
}

fn likely_family(program: &str) -> Family {
    let program = Path::new(program);
    if is_script(program) {
        Family::Other
    } else if files::name_of(&files::real_or_same(program)).starts_with("clang") {
        Family::Clang
    } else if files::read(program).is_ok_and(|bytes| byte_search::contains(&bytes, GCC_SPEC)) {
        Family::Gcc
    } else {
        Family::Other
    }
}

/// Returns whether the `-###` output shows a recent clang that is not a wrapper. clang's own driver
/// runs itself as the compiler.
fn is_recent_clang(answer: &str, program: &str) -> bool {
    let version = answer.split_once("clang version ").and_then(|(_, rest)| rest.split('.').next());
    let is_itself = |command: &Vec<String>| {
        files::real_or_same(command[0].as_ref()) == files::real_or_same(program.as_ref())
    };
    version.and_then(|major| major.parse().ok()) >= Some(CLANG_MAPS_ALL_PATHS)
        && commands_in(answer).first().is_some_and(is_itself)
}

/// Returns the commands in `-###` output. gcc and clang print each on a line that starts with a
/// space.
fn commands_in(answer: &str) -> Vec<Vec<String>> {
    let lines = answer.lines().filter(|line| line.starts_with(' ') && !line.starts_with(" ("));
    lines.filter_map(shlex::split).filter(|command| !command.is_empty()).collect()
}

/// Returns the existing files that `-###` output mentions, such as plug-ins, specs files and
/// configuration files.
fn files_named_in(answer: &str) -> impl Iterator<Item = String> {
    let args = answer.lines().flat_map(|line| shlex::split(line).unwrap_or_default());
    let paths = args.map(|arg| arg.rsplit('=').next().unwrap_or_default().to_owned());
    paths.filter(|path| path.contains('/') && Path::new(path).is_file())
}

/// Returns facts that gcc's program folders have no `specs` file or assembler. gcc would use one
/// that appeared there later.
fn absent_from_gcc_folders(answer: &str) -> Vec<Fact> {
    let folders = answer.lines().filter_map(|line| line.strip_prefix("COMPILER_PATH="));
    let paths = folders.flat_map(|list| list.split(':')).flat_map(|folder| {
        ["specs", "as"].map(|name| format!("{}/{name}", folder.trim_end_matches('/')))
    });
    paths.filter(|path| !Path::new(path).exists()).map(Fact::Absent).collect()
}
