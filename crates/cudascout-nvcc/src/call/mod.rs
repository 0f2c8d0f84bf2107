//! One command line of nvcc, as far as it is understood.

mod flags;
mod host_flags;
mod uncached;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use cudascout_base::{System, files};
use cudascout_engine::prelude::*;

pub use self::flags::Role;
use self::flags::Word;
pub use self::uncached::Uncached;
use crate::jobs::core_count;

/// nvcc puts their words before and after those of its command line.
pub const FLAG_VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// Files of options may name each other.
const MOST_OPTIONS_FILES: usize = 64;

#[derive(Debug)]
pub struct Flag {
    pub role: Role,
    pub name: String,
    pub value: String,
}

/// A command line, with the flags of its variables and of its files of options.
#[derive(Default)]
pub struct Call {
    pub words: Vec<OsString>,
    pub flags: Vec<Flag>,
    /// The first thing in it that is not understood.
    doubt: Option<Uncached>,
}

impl Call {
    pub fn read(words: &[OsString], system: &System) -> Self {
        let mut call = Self { words: words.to_vec(), ..Self::default() };
        let [before, after] = FLAG_VARIABLES
            .map(|name| split(&system.var(name).unwrap_or_default().to_string_lossy()));
        let own = words.iter().map(|word| word.to_string_lossy().into_owned());
        call.add_words(before.into_iter().chain(own).chain(after));
        if words.iter().any(|word| word.to_str().is_none()) {
            call.doubt = Some(Uncached::Characters);
        }
        call
    }

    /// Whether it turns source into code, however that is done.
    pub fn is_compile(&self) -> bool {
        let is_stream = |path: &str| {
            path == "-"
                || path.starts_with("/dev/") && !path.starts_with("/dev/shm/")
                || Path::new(path).metadata().is_ok_and(|file| !file.is_file())
        };
        self.has(Role::Mode) && !self.has(Role::Query) && !self.values(Role::Source).any(is_stream)
    }

    /// Whether all that its flags read and write is known.
    pub fn check_flags(&self) -> Result<(), Uncached> {
        self.doubt.clone().map_or(Ok(()), Err)
    }

    /// Whether it makes one file from one source, in a way that is understood.
    pub fn check(&self) -> Result<(), Uncached> {
        self.check_flags()?;
        // How it combines with a named output, or with a Make rule, is left to nvcc.
        if self.has(Role::OutputFolder) && (self.has(Role::Output) || self.has(Role::Rule)) {
            return Err(Uncached::Flag("--output-directory".to_owned()));
        }
        for role in [Role::Mode, Role::OutputFolder, Role::Output, Role::RuleFile, Role::RuleTarget]
        {
            // CMake has both `-c` and `-ptx`, but no flag twice.
            let mut given = self.flags.iter().filter(|flag| flag.role == role);
            if let Some(second) = given.nth(if role == Role::Mode { 2 } else { 1 }) {
                return Err(Uncached::Flag(format!("-{}", second.name)));
            }
        }
        let output = self.output();
        if self.values(Role::Source).count() != 1 {
            Err(Uncached::Sources)
        } else if output == Path::new("-") || output.metadata().is_ok_and(|old| !old.is_file()) {
            Err(Uncached::Output)
        } else {
            Ok(())
        }
    }

    pub fn values(&self, role: Role) -> impl Iterator<Item = &str> {
        self.flags.iter().filter(move |flag| flag.role == role).map(|flag| &*flag.value)
    }

    pub fn has(&self, role: Role) -> bool {
        self.values(role).next().is_some()
    }

    fn has_switch(&self, names: &[&str]) -> bool {
        self.flags.iter().any(|flag| names.contains(&&*flag.name))
    }

    pub fn source(&self) -> &Path {
        Path::new(self.values(Role::Source).next().unwrap_or_default())
    }

    pub fn output(&self) -> PathBuf {
        let kind = ["ptx", "cubin", "fatbin"].into_iter().find(|kind| self.has_switch(&[kind]));
        self.stated_output_or(kind.unwrap_or("o"))
    }

    fn stated_output_or(&self, extension: &str) -> PathBuf {
        let folder = Path::new(self.values(Role::OutputFolder).next().unwrap_or_default());
        let default = || folder.join(files::name_of(self.source())).with_extension(extension);
        self.values(Role::Output).next().map_or_else(default, PathBuf::from)
    }

    /// The Make rule that it asks for.
    pub fn rule(&self) -> Option<Rule> {
        let is_whole = self.has_switch(&["MD", "generate-dependencies-with-compile"]);
        let is_own = self.has_switch(&["MMD", "generate-nonsystem-dependencies-with-compile"]);
        let stated = |role| self.values(role).next().map(PathBuf::from);
        (is_whole || is_own).then(|| Rule {
            file: stated(Role::RuleFile).unwrap_or_else(|| self.output().with_extension("d")),
            target: stated(Role::RuleTarget).unwrap_or_else(|| self.stated_output_or("o")),
            lists_system_headers: !is_own,
            has_empty_rules: self.has_switch(&["MP", "generate-dependency-targets"]),
        })
    }

    /// Its own words, less the flags of some roles.
    pub fn without(&self, roles: &[Role]) -> Vec<&str> {
        without(roles, self.words.iter().filter_map(|word| word.to_str()))
    }

    /// How many steps may run at once, if it says.
    pub fn threads(&self) -> Option<usize> {
        match self.values(Role::Threads).last()?.parse().unwrap_or(1) {
            0 => Some(core_count()),
            count => Some(count),
        }
    }

    fn add(&mut self, role: Role, name: &str, value: &str) {
        if role == Role::Unknown {
            let flag = name.split('=').next().unwrap_or(name).to_owned();
            self.doubt.get_or_insert(Uncached::Flag(flag));
        }
        self.flags.push(Flag { role, name: name.to_owned(), value: value.to_owned() });
    }

    fn add_words(&mut self, mut words: impl Iterator<Item = String>) {
        while let Some(word) = words.next() {
            if word == "-" || !word.starts_with('-') {
                self.add_valued(Role::Source, "", &word);
                continue;
            }
            match flags::classify(&word) {
                Word::Switch(role) => self.add(role, word.trim_start_matches('-'), ""),
                Word::Valued { role, name, value } => {
                    let value = value.map(str::to_owned).or_else(|| words.next());
                    self.add_valued(role, name, &value.unwrap_or_default());
                }
                Word::Foreign => self.add_for_host(&[word]),
            }
        }
    }

    fn add_valued(&mut self, role: Role, name: &str, value: &str) {
        // nvcc hands its arguments to a shell, which would expand these.
        let is_expanded = |(at, _)| !value[..at].ends_with('\\');
        if value.contains(['\n', '\u{fffd}']) || value.match_indices(['$', '`']).any(is_expanded) {
            self.doubt.get_or_insert(Uncached::Characters);
        }
        let listed = || split_at(value, |c| c == ',');
        let forwarded =
            || listed().iter().flat_map(|list| split(unquoted(list))).collect::<Vec<_>>();
        match role {
            Role::ForHost => self.add_for_host(&forwarded()),
            Role::ForTool => forwarded().iter().for_each(|word| match word {
                _ if flags::is_plain_for_tools(word) => self.add(Role::Plain, name, word),
                _ => self.add(Role::Unknown, word, ""),
            }),
            Role::OptionsFile => listed().iter().for_each(|file| self.add_file(unquoted(file))),
            Role::Folder | Role::SystemFolder | Role::PreInclude => {
                listed().iter().for_each(|path| self.add(role, name, unquoted(path)));
            }
            Role::HostCompiler => self.add(role, name, unquoted(value)),
            _ => self.add(role, name, value),
        }
    }

    fn add_for_host(&mut self, words: &[String]) {
        let mut words = words.iter().flat_map(|word| match word.starts_with("-W") {
            true => vec![unquoted(word)],
            false => unquoted(word).split(',').collect(),
        });
        while let Some(word) = words.next() {
            let (role, name, mut value) = host_flags::classify(word);
            if value.is_empty() && matches!(role, Role::Folder | Role::SystemFolder) {
                value = words.next().unwrap_or_default();
            }
            self.add(role, name, value);
        }
    }

    fn add_file(&mut self, path: &str) {
        self.add(Role::OptionsFile, "", path);
        let is_past_limit = self.values(Role::OptionsFile).count() > MOST_OPTIONS_FILES;
        match files::read(Path::new(path)).ok().filter(|_| !is_past_limit) {
            Some(text) => self.add_words(split(&String::from_utf8_lossy(&text)).into_iter()),
            None => self.add(Role::Unknown, "--options-file", ""),
        }
    }
}

/// Where and how to write the Make rule for an output.
pub struct Rule {
    pub file: PathBuf,
    pub target: PathBuf,
    pub lists_system_headers: bool,
    /// Whether each header gets a rule too, so that Make survives its removal.
    pub has_empty_rules: bool,
}

/// The words less the flags of some roles, and their values.
pub fn without<'a>(roles: &[Role], mut words: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        let (role, next) = match word.starts_with('-').then(|| flags::classify(word)) {
            Some(Word::Valued { role, value: None, .. }) => (role, words.next()),
            Some(Word::Valued { role, .. } | Word::Switch(role)) => (role, None),
            Some(Word::Foreign) => (Role::Unknown, None),
            None => (Role::Source, None),
        };
        kept.extend([word].into_iter().chain(next).filter(|_| !roles.contains(&role)));
    }
    kept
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

#[cfg(test)]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    fn read(line: &str) -> Call {
        let words: Vec<_> = line.split('|').map(OsString::from).collect();
        Call::read(&words, &Machine::linux().system())
    }

    #[test]
    fn the_lines_of_cmake_pytorch_and_cc_are_understood() {
        for line in [
            "-forward-unknown-to-host-compiler|-DA=\"b c\"|-isystem=/i|-O3|-std=c++17|\
             --generate-code=arch=compute_80,code=[sm_80]|-Xcompiler=-fPIC|-Wall|-MD|-MT|k.o|\
             -MF|k.o.d|-x|cu|-c|k.cu|-o|k.o",
            "--generate-dependencies-with-compile|--dependency-output|k.d|-I/i|-c|-c|k.cu|\
             --compiler-options|'-fPIC'|--expt-relaxed-constexpr|--threads|4|-Xptxas|-v,-O3",
            "-ccbin=c++|-Xcompiler|-O0|-Xcompiler|-ffunction-sections|-G|-Xcompiler|-gdwarf-4|\
             -m64|-o|k.o|--device-c|k.cu",
        ] {
            assert_eq!((read(line).check(), read(line).source()), (Ok(()), "k.cu".as_ref()));
        }
    }

    #[test]
    fn a_flag_that_may_read_or_write_another_file_is_named() {
        for (flags, named) in [
            ("--keep", "--keep"),
            ("-time=t.csv", "-time"),
            ("-Xcompiler|-O2 @o.txt -Wall", "@o.txt"),
            ("-Xcompiler=-P", "-P"),
            ("-Xcompiler=-fprofile-use=p", "-fprofile-use"),
            ("-Wp,-include,h.h", "-Wp,-include,h.h"),
            ("-Xptxas|--options-file=o", "--options-file"),
            ("--options-file|/gone", "--options-file"),
        ] {
            let call = read(&format!("-c|k.cu|{flags}"));
            assert_eq!(call.check(), Err(Uncached::Flag(named.to_owned())));
        }
        assert_eq!(read("-c|k.cu|-DT=$(date)").check(), Err(Uncached::Characters));
    }

    #[test]
    fn threads_go_but_a_value_that_looks_like_them_stays() {
        let words = "-t4 -c --threads 2 -Xcompiler -t --threads=0 k.cu".split(' ');
        assert_eq!(without(&[Role::Threads], words), ["-c", "-Xcompiler", "-t", "k.cu"]);
    }
}
