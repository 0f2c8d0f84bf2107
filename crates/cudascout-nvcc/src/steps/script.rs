//! The commands that nvcc would run for a call, as `--dryrun` prints them.

use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_base::{System, Version, distinct, files, storage};
use cudascout_engine::prelude::*;

use crate::call::Call;

/// How nvcc's temporary files start. Its process number follows, in eight digits.
pub const TEMPORARY: &str = "tmpxft_";
/// The step that has it makes up the module's ID, which the others read.
pub const MAKES_MODULE_ID: &str = "--gen_module_id_file";
/// The flags of cicc and cudafe++ that name a temporary file, besides the input and the output.
const FILE_FLAGS: [&str; 5] = [
    "--include_file_name",
    "--module_id_file_name",
    "--gen_c_file_name",
    "--stub_file_name",
    "--gen_device_file_name",
];
/// With a flag that starts so, cicc writes code in which neither the architecture nor a path shows.
const BINARY_OUTPUT: [&str; 4] = ["-lto", "-olto", "-gen-lto", "--emit-optix-ir"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// The host compiler with `-E`: once for each virtual architecture, and once for the host.
    Preprocess,
    /// cudafe++, which writes the host's half of the source.
    HostFrontEnd,
    /// cicc, which writes PTX.
    FrontEnd,
    /// ptxas.
    Assemble,
    /// fatbinary, which packs the code of all the architectures.
    Pack,
    /// The host compiler with `-c`.
    Host,
}

impl Kind {
    pub fn is_nvidias_compiler(self) -> bool {
        matches!(self, Self::HostFrontEnd | Self::FrontEnd | Self::Assemble)
    }
}

pub struct Step {
    /// Its place in nvcc's order.
    pub index: usize,
    pub kind: Kind,
    /// For a shell.
    pub line: String,
    pub words: Vec<String>,
    pub program: PathBuf,
}

pub struct Script {
    /// What nvcc itself had to say, such as that a GPU is deprecated.
    pub warnings: Vec<u8>,
    /// With the variables that nvcc sets for its programs.
    system: System,
    pub steps: Vec<Step>,
}

impl Script {
    /// `None` unless every line is one that is known.
    pub fn parse(printed: &str, call: &Call, system: &System) -> Option<Self> {
        // The number would end up in an object's symbols, and make each build differ.
        let process = printed.split_once(TEMPORARY)?.1.get(..8)?;
        let printed =
            printed.replace(&format!("{TEMPORARY}{process}"), &format!("{TEMPORARY}00000000"));

        let mut script = Self { warnings: Vec::new(), system: system.clone(), steps: Vec::new() };
        let mut rule = None;
        for line in printed.lines() {
            let Some(line) = line.strip_prefix("#$ ") else {
                script.warnings.extend(line.bytes().chain([b'\n']));
                continue;
            };
            let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name)) {
                script.system = script.system.with_var(name, value);
            } else if let Some(file) = line.strip_prefix("-- Filter Dependencies -- > ") {
                rule = Some(PathBuf::from(file.trim_matches('"')));
            } else if !line.starts_with("rm ") {
                script.steps.push(Step::parse(script.steps.len(), line, &script.system)?);
            }
        }
        (rule == call.rule().map(|rule| rule.file) && script.has_known_shape(call))
            .then_some(script)
    }

    fn has_known_shape(&self, call: &Call) -> bool {
        let is_fed_by =
            |step: &Step, kind| self.of(kind).any(|earlier| earlier.output() == step.input());
        let is_fed = |step: &Step| match step.kind {
            Kind::HostFrontEnd | Kind::FrontEnd => is_fed_by(step, Kind::Preprocess),
            Kind::Assemble => is_fed_by(step, Kind::FrontEnd),
            Kind::Preprocess => step.output().is_some_and(is_temporary),
            Kind::Pack | Kind::Host => true,
        };
        let output = call.output();
        let writes_output = |step: &Step| {
            step.output()
                .or(step.joined_value("--create="))
                .is_some_and(|file| output == Path::new(file))
        };
        self.steps.iter().all(is_fed)
            && self.steps.iter().filter(|step| step.makes_module_id()).count() == 1
            && self.of(Kind::HostFrontEnd).all(Step::makes_module_id)
            && self.steps.iter().any(writes_output)
    }

    pub fn of(&self, kind: Kind) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.kind == kind)
    }

    pub fn has_host_code(&self) -> bool {
        self.of(Kind::HostFrontEnd).next().is_some()
    }

    /// The release of nvcc.
    pub fn release(&self) -> Option<Version> {
        let step = self.of(Kind::Preprocess).next()?;
        let number = |start| step.joined_value(start)?.parse().ok();
        Some(Version::new(&[
            number("-D__CUDACC_VER_MAJOR__=")?,
            number("-D__CUDACC_VER_MINOR__=")?,
        ]))
    }

    /// cicc holds several versions of itself, and a variable can choose among them.
    pub fn front_end_version(&self) -> String {
        self.system.text_var("NV_NVVM_VERSION").unwrap_or_default()
    }

    /// The maths library that cicc links in.
    pub fn libdevice(&self) -> PathBuf {
        self.system.path_var("NVVMIR_LIBRARY_DIR").unwrap_or_default().join("libdevice.10.bc")
    }

    /// The files that the compilers consist of.
    pub fn programs(&self) -> Vec<PathBuf> {
        distinct(self.steps.iter().map(|step| step.program.clone()).chain([self.libdevice()]))
    }

    /// Runs a line as nvcc does.
    pub fn shell(&self, line: &str) -> Command {
        let mut shell = self.system.command("/bin/sh");
        shell.args(["-c", line]);
        shell
    }

    /// Makes the host compiler list the folders that it searches, and read nothing. Flags, variables
    /// and its own defaults all add folders.
    pub fn listing_folders(&self, call: &Call) -> Option<Command> {
        let step = self.of(Kind::Preprocess).next()?;
        let mut command = self.system.command(&step.program);
        let mut words = step.words[1..].iter();
        while let Some(word) = words.next() {
            match word.as_str() {
                "-include" | "-o" => _ = words.next(),
                _ if call.source() == Path::new(word) => {}
                _ => _ = command.arg(word),
            }
        }
        command.args(["-v", "/dev/null"]).env("LC_ALL", "C");
        Some(command)
    }
}

impl Step {
    fn parse(index: usize, line: &str, system: &System) -> Option<Self> {
        let words = shlex::split(line)?;
        let named =
            words.first()?.replace("$CICC_PATH", &system.text_var("CICC_PATH").unwrap_or_default());
        let program =
            if named.contains('/') { named.into() } else { system.programs(&named).next()? };
        let has = |flag: &str| words.iter().any(|word| word == flag);
        let kind = match files::name_of(&program) {
            _ if has(">") || has("|") => return None,
            "cudafe++" => Kind::HostFrontEnd,
            "cicc" => Kind::FrontEnd,
            "ptxas" => Kind::Assemble,
            "fatbinary" => Kind::Pack,
            _ if has("-E") => Kind::Preprocess,
            _ if has("-c") => Kind::Host,
            _ => return None,
        };
        // A script in a home stays the same when the program behind it is replaced.
        let program = Some(program.with_extension(storage::BEHIND_SCRIPT))
            .filter(|real| real.exists())
            .unwrap_or(program);
        let step = Self { index, kind, line: line.to_owned(), words, program };

        // Any other file might be one that the step writes, and that the cache would not restore.
        let known =
            FILE_FLAGS.iter().map(|flag| step.value(flag)).chain([step.input(), step.output()]);
        let known: Vec<_> = known.flatten().collect();
        let has_flag_from = |start: &&str| step.words.iter().any(|word| word.starts_with(start));
        let writes_ptx = step.output().is_some() && !BINARY_OUTPUT.iter().any(has_flag_from);
        let is_plain = step.temporaries().all(|file| known.contains(&file))
            && (kind != Kind::FrontEnd || writes_ptx);
        (is_plain || !kind.is_nvidias_compiler()).then_some(step)
    }

    /// The word after a flag.
    pub fn value(&self, flag: &str) -> Option<&str> {
        self.words.iter().skip_while(|word| *word != flag).nth(1).map(String::as_str)
    }

    /// The rest of the word that has this start.
    pub fn joined_value(&self, start: &str) -> Option<&str> {
        self.words.iter().find_map(|word| word.strip_prefix(start))
    }

    /// The preprocessed text or the PTX that it reads.
    pub fn input(&self) -> Option<&str> {
        let end = if self.kind == Kind::Assemble { ".ptx" } else { ".ii" };
        self.temporaries().find(|file| file.ends_with(end))
    }

    /// ptxas has none when it only checks the PTX.
    pub fn output(&self) -> Option<&str> {
        self.value("-o")
    }

    pub fn makes_module_id(&self) -> bool {
        self.words.iter().any(|word| word == MAKES_MODULE_ID)
    }

    pub fn temporaries(&self) -> impl Iterator<Item = &str> {
        self.words.iter().map(String::as_str).filter(|word| is_temporary(word))
    }
}

fn is_temporary(path: &str) -> bool {
    files::name_of(Path::new(path)).starts_with(TEMPORARY)
}
