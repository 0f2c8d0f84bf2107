//! Reading a command line as nvcc does, with its variables and its files of options.

use std::ffi::OsString;
use std::path::Path;

use cudascout_base::{System, files};

use super::flags::{self, Word};
use super::{Call, Flag, Role, TypedArg, host_flags};
use crate::uncached::Uncached;

/// nvcc puts their flags before and after those of its command line.
pub const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// nvcc hands their flags to the host compiler.
pub const HOST_FLAG_VARIABLES: [&str; 2] = ["INCLUDES", "SYSTEM_INCLUDES"];
/// nvcc hands their flags to its own programs.
pub const TOOL_FLAG_VARIABLES: [&str; 6] =
    ["CUDAFE_FLAGS", "PTXAS_FLAGS", "NVVM_FLAGS", "OCG_FLAGS", "LLVMC_FLAGS", "NVASM_FLAGS"];
/// With one of these set, gcc or clang writes a file that no flag names.
const WRITING_VARIABLES: [&str; 6] = [
    "DEPENDENCIES_OUTPUT",
    "SUNPRO_DEPENDENCIES",
    "CC_PRINT_OPTIONS",
    "CC_PRINT_HEADERS",
    "CC_PRINT_PROC_STAT",
    "CC_LOG_DIAGNOSTICS",
];
/// Files of options may name each other.
const MOST_OPTIONS_FILES: usize = 64;

impl Call {
    /// Reads the arguments of nvcc, and the files of options that they name.
    pub fn read(args: &[OsString], system: &System) -> Self {
        let mut call = Self { args: args.to_vec(), ..Self::default() };
        let words_of = |name| split(&system.var(name).unwrap_or_default().to_string_lossy());
        let [before, after] = FLAG_VARIABLES.map(words_of);
        let own = args.iter().map(|arg| arg.to_string_lossy().into_owned());
        call.add_words(before.into_iter(), false);
        call.add_words(own, true);
        call.add_words(after.into_iter(), false);
        call.add_for_host(&HOST_FLAG_VARIABLES.map(words_of).concat());
        call.add_for_tool("", &TOOL_FLAG_VARIABLES.map(words_of).concat());
        call.check_surroundings(system);
        call
    }

    /// Finds the obstacles that no single flag shows.
    pub(super) fn check_surroundings(&mut self, system: &System) {
        if let Some(name) = WRITING_VARIABLES.into_iter().find(|name| system.has_var(name)) {
            self.obstacle = Some(Uncached::Variable(name));
        }
        if self.args.iter().any(|arg| arg.to_str().is_none()) {
            self.obstacle = Some(Uncached::Characters);
        }
    }

    pub(super) fn add(&mut self, role: Role, name: &str, value: &str) {
        if role == Role::Unknown {
            let flag = name.split('=').next().unwrap_or(name).to_owned();
            self.obstacle.get_or_insert(Uncached::Flag(flag));
        }
        // nvcc and its shell drop some quotes and backslashes, so the path that is meant would be another.
        let quoting: &[char] = if cfg!(windows) { &['"'] } else { &['"', '\'', '\\'] };
        if role.has_path() && value.contains(quoting) {
            self.obstacle.get_or_insert(Uncached::Characters);
        }
        self.flags.push(Flag { role, name: name.to_owned(), value: value.to_owned() });
    }

    fn add_words(&mut self, mut words: impl Iterator<Item = String>, is_on_command_line: bool) {
        while let Some(word) = words.next() {
            let (mut spelling, first_flag) = (vec![word.clone()], self.flags.len());
            let role = match flags::classify(&word) {
                Word::Switch(role) => {
                    self.add(role, word.trim_start_matches('-'), "");
                    role
                }
                Word::Valued { role, name, value } => {
                    spelling.extend(value.is_none().then(|| words.next()).flatten());
                    let next = spelling.get(1).map_or("", String::as_str);
                    self.add_valued(role, name, value.unwrap_or(next));
                    role
                }
                Word::Foreign => {
                    self.add_for_host(&spelling);
                    Role::ForHost
                }
            };
            let flags = first_flag..self.flags.len();
            self.typed.push(TypedArg { role, spelling, flags, is_on_command_line });
        }
    }

    fn add_valued(&mut self, role: Role, name: &str, value: &str) {
        // nvcc hands its arguments to a shell, which would expand these.
        let is_expanded = |(at, _)| !value[..at].ends_with('\\');
        if value.contains(['\n', '\u{fffd}']) || value.match_indices(['$', '`']).any(is_expanded) {
            self.obstacle.get_or_insert(Uncached::Characters);
        }
        let listed = || split_at(value, |c| c == ',');
        let forwarded =
            || listed().iter().flat_map(|list| split(unquoted(list))).collect::<Vec<_>>();
        match role {
            Role::ForHost => self.add_for_host(&forwarded()),
            Role::ForTool => self.add_for_tool(name, &forwarded()),
            Role::Threads if value.parse::<u32>().is_err() => self.add(Role::Unknown, "-t", ""),
            Role::OptionsFile => listed().iter().for_each(|file| self.add_file(unquoted(file))),
            Role::Folder | Role::SystemFolder | Role::PreInclude => {
                listed().iter().for_each(|path| self.add(role, name, unquoted(path)));
            }
            Role::HostCompiler => self.add(role, name, unquoted(value)),
            _ => self.add(role, name, value),
        }
    }

    fn add_for_tool(&mut self, name: &str, words: &[String]) {
        for word in words {
            match flags::is_plain_for_tools(word) {
                true => self.add(Role::Plain, name, word),
                false => self.add(Role::Unknown, word, ""),
            }
        }
    }

    fn add_for_host(&mut self, words: &[String]) {
        let mut words = words.iter().flat_map(|word| match word.starts_with("-W") {
            true => vec![unquoted(word)],
            false => unquoted(word).split(',').collect(),
        });
        while let Some(word) = words.next() {
            let (role, name, mut value) = host_flags::classify(word);
            // The shell drops quoting, and `-Wp\,-MD` reaches gcc as `-Wp,-MD`.
            let plain = word.replace(['"', '\'', '\\'], "");
            if host_flags::classify(&plain).0 != role {
                self.add(Role::Unknown, &plain, "");
            }
            if value.is_empty()
                && matches!(role, Role::Folder | Role::SystemFolder | Role::PreInclude)
            {
                value = words.next().unwrap_or_default();
            }
            self.add(role, name, value);
        }
    }

    fn add_file(&mut self, path: &str) {
        self.add(Role::OptionsFile, "", path);
        let is_past_limit = self.values(Role::OptionsFile).count() > MOST_OPTIONS_FILES;
        match files::read(Path::new(path)).ok().filter(|_| !is_past_limit) {
            Some(text) => self.add_words(split(&String::from_utf8_lossy(&text)).into_iter(), false),
            None => self.add(Role::Unknown, "--options-file", ""),
        }
    }
}

/// Parts text at blanks. Quotes stay in the words, so that unlike texts give unlike words.
fn split(text: &str) -> Vec<String> {
    split_at(text, char::is_whitespace)
}

fn split_at(text: &str, is_separator: impl Fn(char) -> bool) -> Vec<String> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let words = text.split(|character| {
        let is_plain = !std::mem::replace(&mut is_escaped, character == '\\');
        is_quoted ^= character == '"' && is_plain;
        is_separator(character) && is_plain && !is_quoted
    });
    words.filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn unquoted(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text)
}
