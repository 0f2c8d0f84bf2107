//! Parses a command line as nvcc does, including flags from environment variables and options
//! files.

use std::ffi::OsString;
use std::path::Path;

use cudascout_base::{System, files, vars};

use super::flags::{self, ArgKind};
use super::{Call, Flag, RawArg, Role, host_flags};
use crate::uncached::Uncached;

/// The environment variables whose flags nvcc passes to the host compiler.
pub const HOST_FLAG_VARIABLES: [&str; 2] = ["INCLUDES", "SYSTEM_INCLUDES"];
/// The environment variables whose flags nvcc passes to its own programs, such as ptxas.
pub const TOOL_FLAG_VARIABLES: [&str; 6] =
    ["CUDAFE_FLAGS", "PTXAS_FLAGS", "NVVM_FLAGS", "OCG_FLAGS", "LLVMC_FLAGS", "NVASM_FLAGS"];
/// The environment variables that make gcc or clang write a file that no flag names.
const WRITING_VARIABLES: [&str; 6] = [
    "DEPENDENCIES_OUTPUT",
    "SUNPRO_DEPENDENCIES",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_PROC_STAT",
    "CC_LOG_DIAGNOSTICS",
];
/// Options files may include each other, so this limit ends a cycle.
const MAX_OPTIONS_FILES: usize = 64;

impl Call {
    /// Parses the arguments of nvcc, with the options files that they name and the flags from
    /// environment variables.
    pub fn read(args: &[OsString], system: &System) -> Self {
        let mut call = Self { args: args.to_vec(), ..Self::default() };
        let args_in_variable =
            |name| split(&system.var(name).unwrap_or_default().to_string_lossy());
        let [before, after] = vars::NVCC_FLAGS.map(args_in_variable);
        let command_line = args.iter().map(|arg| arg.to_string_lossy().into_owned());
        call.add_args(before.into_iter(), false);
        call.add_args(command_line, true);
        call.add_args(after.into_iter(), false);
        call.add_for_host(&HOST_FLAG_VARIABLES.map(args_in_variable).concat());
        call.add_for_tool("", &TOOL_FLAG_VARIABLES.map(args_in_variable).concat());
        call.check_environment_and_encoding(system);
        call
    }

    /// Marks the call as uncacheable if an environment variable makes the compiler write an extra
    /// file, or an argument is not UTF-8.
    pub(super) fn check_environment_and_encoding(&mut self, system: &System) {
        if let Some(name) = WRITING_VARIABLES.into_iter().find(|name| system.has_var(name)) {
            self.uncached_reason = Some(Uncached::Variable(name));
        }
        if self.args.iter().any(|arg| arg.to_str().is_none()) {
            self.uncached_reason = Some(Uncached::Characters);
        }
    }

    pub(super) fn add(&mut self, role: Role, name: &str, value: &str) {
        if role == Role::Unknown {
            let flag = name.split('=').next().unwrap_or(name).to_owned();
            self.uncached_reason.get_or_insert(Uncached::Flag(flag));
        }
        // nvcc and its shell drop some quotes and backslashes, so the compiler would open a
        // different path than the one written here.
        let quoting: &[char] = if cfg!(windows) { &['"'] } else { &['"', '\'', '\\'] };
        if role.has_path() && value.contains(quoting) {
            self.uncached_reason.get_or_insert(Uncached::Characters);
        }
        self.flags.push(Flag { role, name: name.to_owned(), value: value.to_owned() });
    }

    fn add_args(&mut self, mut args: impl Iterator<Item = String>, is_on_command_line: bool) {
        while let Some(arg) = args.next() {
            let (mut spelling, first_flag) = (vec![arg.clone()], self.flags.len());
            let role = match flags::classify(&arg) {
                ArgKind::Switch(role) => {
                    self.add(role, arg.trim_start_matches('-'), "");
                    role
                }
                ArgKind::WithValue { role, name, value } => {
                    spelling.extend(value.is_none().then(|| args.next()).flatten());
                    let next = spelling.get(1).map_or("", String::as_str);
                    self.add_with_value(role, name, value.unwrap_or(next));
                    role
                }
                ArgKind::Unrecognised => {
                    self.add_for_host(&spelling);
                    Role::ForHost
                }
            };
            let flags = first_flag..self.flags.len();
            self.raw_args.push(RawArg { role, spelling, flags, is_on_command_line });
        }
    }

    fn add_with_value(&mut self, role: Role, name: &str, value: &str) {
        // nvcc passes its arguments through a shell, which would expand an unescaped `$` or
        // backtick.
        let is_expanded = |(at, _)| !value[..at].ends_with('\\');
        if value.contains(['\n', '\u{fffd}']) || value.match_indices(['$', '`']).any(is_expanded) {
            self.uncached_reason.get_or_insert(Uncached::Characters);
        }
        let listed = || split_at(value, |c| c == ',');
        let forwarded =
            || listed().iter().flat_map(|list| split(unquoted(list))).collect::<Vec<_>>();
        match role {
            Role::ForHost => self.add_for_host(&forwarded()),
            Role::ForTool => self.add_for_tool(name, &forwarded()),
            Role::Threads if value.parse::<u32>().is_err() => self.add(Role::Unknown, "-t", ""),
            Role::OptionsFile => {
                listed().iter().for_each(|file| self.add_options_file(unquoted(file)))
            }
            Role::IncludeFolder | Role::SystemFolder | Role::PreInclude => {
                listed().iter().for_each(|path| self.add(role, name, unquoted(path)));
            }
            Role::HostCompiler => self.add(role, name, unquoted(value)),
            _ => self.add(role, name, value),
        }
    }

    fn add_for_tool(&mut self, name: &str, args: &[String]) {
        for arg in args {
            if flags::is_plain_for_tools(arg) {
                self.add(Role::Plain, name, arg);
            } else {
                self.add(Role::Unknown, arg, "");
            }
        }
    }

    fn add_for_host(&mut self, args: &[String]) {
        let mut args = args.iter().flat_map(|arg| {
            if arg.starts_with("-W") {
                vec![unquoted(arg)]
            } else {
                unquoted(arg).split(',').collect()
            }
        });
        while let Some(arg) = args.next() {
            let (role, name, mut value) = host_flags::classify(arg);
            // The shell drops quoting, and `-Wp\,-MD` reaches gcc as `-Wp,-MD`.
            let plain = arg.replace(['"', '\'', '\\'], "");
            if host_flags::classify(&plain).0 != role {
                self.add(Role::Unknown, &plain, "");
            }
            if value.is_empty()
                && matches!(role, Role::IncludeFolder | Role::SystemFolder | Role::PreInclude)
            {
                value = args.next().unwrap_or_default();
            }
            self.add(role, name, value);
        }
    }

    fn add_options_file(&mut self, path: &str) {
        self.add(Role::OptionsFile, "", path);
        let is_past_limit = self.values(Role::OptionsFile).count() > MAX_OPTIONS_FILES;
        match files::read(Path::new(path)).ok().filter(|_| !is_past_limit) {
            Some(contents) => {
                self.add_args(split(&String::from_utf8_lossy(&contents)).into_iter(), false)
            }
            None => self.add(Role::Unknown, "--options-file", ""),
        }
    }
}

/// Splits `text` into arguments at unquoted whitespace. The quotes are kept, so that `"a b"` and
/// `a b` stay different in the cache key.
fn split(text: &str) -> Vec<String> {
    split_at(text, char::is_whitespace)
}

/// Splits `text` at each separator that is not inside double quotes or escaped by a backslash.
fn split_at(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let parts = text.split(|character| {
        let is_plain = !std::mem::replace(&mut is_escaped, character == '\\');
        is_quoted ^= character == '"' && is_plain;
        is_separator(character) && is_plain && !is_quoted
    });
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text)
}
