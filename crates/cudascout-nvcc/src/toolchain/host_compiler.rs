//! What a host compiler consists of, and where it looks for headers.
//!
//! `gcc` is only a driver, and may itself be a wrapper, such as `mpicxx` or Nix's. With `-###` it prints
//! the commands that it would run. Every file that those name counts by its contents.

use std::path::Path;
use std::process::Stdio;
use std::sync::OnceLock;

use cudascout_action::{Arg, Context, Digest, Fact, Question, Tool};
use cudascout_base::{System, distinct, files};

use super::libraries::Libraries;
use super::programs::{self, added_by_nvcc, contents, digests_among, is_script};
use super::variables;
use crate::call::{Call, Role};
use crate::headers::SearchPath;
use crate::plan::Step;
use crate::text;
use crate::uncached::Uncached;

/// Text from the specs that are built into gcc's driver. clang and wrappers do not contain it.
const GCC_SPEC: &str = "%(invoke_as)";
/// From this release on, clang applies a prefix map to every path that code can see.
const CLANG_MAPS_ALL_PATHS: u32 = 17;
/// The flags of a compile that say what to do with which file.
pub const FILE_ROLES: [Role; 7] = [
    Role::Mode,
    Role::Query,
    Role::Source,
    Role::Output,
    Role::Rule,
    Role::RuleFile,
    Role::RuleTarget,
];

pub struct HostCompiler {
    pub tool: Tool,
    pub family: Family,
    /// The arguments that the compiler proper gets, with any that a wrapper adds.
    pub real_args: Vec<String>,
    /// The compile that it was asked about.
    call: Call,
    system: System,
    searches: OnceLock<Option<Searches>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    /// gcc's own driver.
    Gcc,
    /// clang's own driver, of a release that maps all paths.
    Clang,
    /// A wrapper, or any other compiler. It may do anything with a path.
    Other,
}

/// Where a host compiler looks for headers.
pub struct Searches {
    pub of_call: SearchPath,
    /// With no folder from a flag or a variable.
    pub built_in: SearchPath,
}

impl HostCompiler {
    /// The compiler of one of nvcc's steps, as it acts on that step's flags.
    pub fn of_step(step: &Step, context: &Context<'_>) -> Result<Self, Uncached> {
        let without_files = |arg: &Arg| match arg {
            // The architectures would make the answer differ where the compiler is the same.
            Arg::Text(flag) if flag.starts_with("-D__CUDA_ARCH") => None,
            Arg::Text(flag) => Some(flag.into()),
            Arg::InFolder { before, .. } if !before.is_empty() => None,
            Arg::InFolder { .. } => Some("/dev/null".into()),
        };
        let args = Vec::from_iter(step.args.iter().filter_map(without_files));
        Self::new(&step.program, Call::read_for_host(&args, &step.system), &step.system, context)
    }

    /// The compiler `named`, as it acts on a call that states its language. `system` has its variables.
    pub fn new(
        named: &str,
        call: Call,
        system: &System,
        context: &Context<'_>,
    ) -> Result<Self, Uncached> {
        let mut facts = Vec::new();
        let program = programs::find("PATH", named, system, context, &mut facts);
        let program = program.ok_or(Uncached::HostCompiler)?;
        let ask = |family| {
            let question = question(&program, family, &call, system, context);
            context.ask(&question).map(|answer| (family, question, answer))
        };
        let is_right = |(family, _, answer): &(Family, _, Vec<u8>)| {
            *family != Family::Clang || is_recent_clang(&String::from_utf8_lossy(answer), &program)
        };
        let asked = ask(likely_family(&program)).filter(is_right).or_else(|| ask(Family::Other));
        let (family, question, answer) = asked.ok_or(Uncached::HostCompiler)?;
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

        // gcc's own answer follows from its files and flags, so a hit need not ask again.
        let is_steered = variables::GCC_SEARCH.iter().any(|name| system.var(name).is_some());
        let depends_on_machine =
            |arg: &String| arg.starts_with("-m") && arg.contains("native") || arg.starts_with("-B");
        if family == Family::Gcc && !is_steered && !question.command.iter().any(depends_on_machine)
        {
            facts.extend(absent_from_gccs_folders(&answer));
        } else {
            facts.push(Fact::Prints(question, digest));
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
            searches: OnceLock::new(),
        })
    }

    /// Whether the compiler proper is gcc's, perhaps behind a wrapper.
    pub fn runs_gcc(&self) -> bool {
        files::name_of(self.real_args[0].as_ref()).starts_with("cc1")
    }

    pub fn searches(&self) -> Result<&Searches, Uncached> {
        let searches = self.searches.get_or_init(|| {
            Some(Searches {
                of_call: self.list_folders(true)?,
                built_in: self.list_folders(false)?,
            })
        });
        searches.as_ref().ok_or(Uncached::HostCompiler)
    }

    /// Has the compiler list the folders that it searches, and read nothing.
    fn list_folders(&self, with_calls_folders: bool) -> Option<SearchPath> {
        let mut command = self.system.command(&self.tool.program);
        let mut left_out = [&FILE_ROLES[..], &[Role::PreInclude]].concat();
        if !with_calls_folders {
            left_out.extend([Role::Folder, Role::SystemFolder]);
            variables::FOLDERS.iter().for_each(|name| _ = command.env_remove(name));
        }
        command.args(self.call.without(&left_out)).args(["-E", "-v", "/dev/null"]);
        let listed = command.env("LC_ALL", "C").stdin(Stdio::null()).output().ok()?.stderr;
        SearchPath::parse(&String::from_utf8_lossy(&listed))
    }
}

/// Whether a driver compiles a `.c` file as C++, as `g++` does under any name.
pub fn takes_c_for_cxx(program: &str, source: &Path, system: &System) -> Result<bool, Uncached> {
    let mut command = system.command(program);
    let answer = command.args(["-###", "-c"]).arg(source).stdin(Stdio::null()).output()?.stderr;
    let first = commands_in(&String::from_utf8_lossy(&answer)).into_iter().next();
    let first = first.ok_or(Uncached::HostCompiler)?;
    Ok(first[0].ends_with("cc1plus") || first.windows(2).any(|pair| pair == ["-x", "c++"]))
}

/// The command that makes the compiler print what it would run for a call.
fn question(
    program: &str,
    family: Family,
    call: &Call,
    system: &System,
    context: &Context<'_>,
) -> Question {
    let mode = if call.has(Role::Query) { "-E" } else { "-c" };
    // Without `-pipe`, the commands would name a new temporary file each time.
    let mut command = vec![program, "-###", "-pipe", mode];
    let (mut left_out, mut unset) = (FILE_ROLES.to_vec(), Vec::new());
    // gcc and clang only hand include folders on. Without them, the answer is the same in another checkout.
    if family != Family::Other {
        left_out.extend([Role::Folder, Role::SystemFolder, Role::PrefixMap]);
        unset.extend(variables::FOLDERS.map(str::to_owned));
    }
    command.extend((family == Family::Clang).then_some("-ffile-compilation-dir=."));
    command.extend(call.without(&left_out));
    command.extend(["/dev/null", "-o", "/dev/null"]);
    let first_on_path = added_by_nvcc("PATH", system, context.system);
    // gcc repeats the linker's folders, which have the toolkit's path. A `specs` file in one gets its own line.
    let ignored = vec!["LIBRARY_PATH=".to_owned()];
    Question {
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
    } else if files::read(program).is_ok_and(|bytes| text::contains(&bytes, GCC_SPEC)) {
        Family::Gcc
    } else {
        Family::Other
    }
}

/// clang's own driver starts itself again as the compiler.
fn is_recent_clang(answer: &str, program: &str) -> bool {
    let version = answer.split_once("clang version ").and_then(|(_, rest)| rest.split('.').next());
    let is_itself = |command: &Vec<String>| {
        files::real_or_same(command[0].as_ref()) == files::real_or_same(program.as_ref())
    };
    version.and_then(|major| major.parse().ok()) >= Some(CLANG_MAPS_ALL_PATHS)
        && commands_in(answer).first().is_some_and(is_itself)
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
