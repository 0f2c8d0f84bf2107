//! Runs a call through the cache and through the plain compiler, and compares their exit status,
//! messages and files. It does not use the comparison code of `CUDASCOUT_VERIFY`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_action::Digest;
use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, shared_library};
use serde_json::Value;

use crate::support::Workbench;
use crate::{CUDASCOUT, json};

/// A toolkit's nvcc, or a host compiler in its place, which can be run directly or through
/// `cudascout wrap`.
pub struct Nvcc {
    pub bench: Workbench,
    pub path: PathBuf,
    /// The path of the cudascout binary that wraps the compiler.
    pub cudascout: String,
    /// Whether calls run with `CUDASCOUT_PORTABLE=1`. The plain compiler then records different
    /// paths, so a call is compared with a wrapped call that has an empty cache.
    pub is_portable: bool,
}

/// The exit status, messages and files that one call produced.
#[derive(Debug, PartialEq)]
struct Effects {
    status: Option<i32>,
    printed: [String; 2],
    rule: Option<String>,
    output: Option<Vec<u8>>,
}

impl Nvcc {
    pub fn new(fixture: &'static Fixture) -> Self {
        let bench = Workbench::new(&[fixture]);
        let path = PathBuf::from(Run::ok(&mut bench.cudascout("home"))).join("bin/nvcc");
        Self { bench, path, cudascout: CUDASCOUT.to_owned(), is_portable: false }
    }

    /// Sets up `/usr/bin/NAME` (gcc or clang) as the compiler. Test scripts still call it `nvcc`.
    pub fn host(name: &str) -> Self {
        let (bench, path) = (Workbench::new(&[]), Path::new("/usr/bin").join(name));
        Self { bench, path, cudascout: CUDASCOUT.to_owned(), is_portable: false }
    }

    /// Returns a command that runs the shell script `line` in `folder`. In the script, `nvcc` goes
    /// through the cache and `$0` is the plain compiler.
    pub fn wrapped(&self, folder: &str, line: &str) -> Command {
        self.shell(folder, &format!("nvcc() {{ {} wrap \"$0\" \"$@\"; }}; {line}", self.cudascout))
    }

    pub fn shell(&self, folder: &str, script: &str) -> Command {
        let mut shell = self.bench.command("bash");
        shell.args(["-ec", script]).arg(&self.path).current_dir(self.bench.path(folder));
        shell.envs(self.is_portable.then_some(("CUDASCOUT_PORTABLE", "1")));
        shell
    }

    /// Asserts that `nvcc ARGUMENTS -o out` gives the same result through the cache as with the
    /// plain compiler. Any dependency file must be named `out.d`.
    #[track_caller]
    pub fn assert_as_plain(&self, folder: &str, arguments: &str) {
        self.assert_as_plain_after(":", folder, arguments);
    }

    /// Like [`Self::assert_as_plain`], but runs the shell command `first` before each compile.
    #[track_caller]
    pub fn assert_as_plain_after(&self, first: &str, folder: &str, arguments: &str) {
        if let Err(difference) = self.compare(first, folder, arguments) {
            panic!("in {folder}, for {arguments}: {difference}");
        }
    }

    /// Runs `first; nvcc ARGUMENTS -o out` through the cache and with the plain compiler, and
    /// returns any difference as the error.
    pub fn compare(&self, first: &str, folder: &str, arguments: &str) -> Result<(), String> {
        let effects = |mut command: Command| {
            let Run { status, stdout, stderr } = Run::of(&mut command);
            let [output, rule] = ["out", "out.d"].map(|name| self.bench.path(folder).join(name));
            let effects = Effects {
                status,
                printed: [stdout, stderr].map(|text| without_temporary_names(&text)),
                // gcc wraps a dependency file's lines by path length, and a cached file may come
                // from a folder with other lengths.
                rule: fs::read_to_string(&rule).ok().map(|rule| match self.is_nvcc() {
                    true => rule,
                    false => rule.replace(" \\\n ", " ").replace("  ", " "),
                }),
                output: contents(&output, arguments),
            };
            _ = (fs::remove_file(output), fs::remove_file(rule));
            effects
        };
        let ours = effects(self.wrapped(folder, &format!("{first}; nvcc {arguments} -o out")));
        let compiler = if self.is_portable { "CUDASCOUT_CACHE_SIZE=0 nvcc" } else { "\"$0\"" };
        let plain =
            effects(self.wrapped(folder, &format!("{first}; {compiler} {arguments} -o out")));
        let is_same_output = ours.output == plain.output;
        let [ours, plain] = [ours, plain].map(|effects| Effects { output: None, ..effects });
        match ours == plain {
            true if is_same_output => Ok(()),
            true => Err("another output".to_owned()),
            false => Err(format!("\nours:  {ours:?}\nplain: {plain:?}")),
        }
    }

    pub fn is_nvcc(&self) -> bool {
        self.path.ends_with("nvcc")
    }

    pub fn stats(&self) -> Value {
        let mut command = self.bench.command(&self.cudascout);
        json(&Run::of(command.args(["cache", "stats", "--json"])))
    }

    /// Returns the names of the reasons why calls were not cached, from `cache stats`.
    pub fn uncached(&self) -> Vec<String> {
        let causes = self.stats()["uncached"].as_array().unwrap().clone();
        causes.iter().map(|cause| cause["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Checks a call against plain nvcc. Returns its number of cache hits, and how many times it
    /// ran cudafe++, cicc and ptxas.
    #[track_caller]
    pub fn work(&self, folder: &str, arguments: &str) -> [u64; 2] {
        let before = self.stats();
        self.assert_as_plain(folder, arguments);
        let after = self.stats();
        ["hits", "steps_run"]
            .map(|name| after[name].as_u64().unwrap() - before[name].as_u64().unwrap())
    }
}

pub fn gencodes(gpus: &[u32]) -> String {
    gpus.iter().map(|gpu| format!(" -gencode arch=compute_{gpu},code=sm_{gpu}")).collect()
}

/// Returns the environment variables that inject one of the faults in `faults.c` into a command.
pub fn fault_variables(fault: &str) -> [(&'static str, String); 2] {
    let source = include_str!("faults.c");
    let folder = fixtures::once("faults", &Digest::of(source).to_string(), |folder| {
        shared_library(&folder.join("faults.so"), source, &[]);
    });
    [("LD_PRELOAD", folder.join("faults.so").display().to_string()), ("FAULT", fault.to_owned())]
}

/// Returns the shell assignments to put before a command to inject one of the faults in `faults.c`.
pub fn with_fault(fault: &str) -> String {
    fault_variables(fault).map(|(name, value)| format!("{name}={value:?}")).join(" ")
}

/// Returns an output in a form that can be compared. An object, and GPU code with `-G`, contain the
/// names of nvcc's temporary files, so they are compared by their listings from objdump or
/// cuobjdump.
fn contents(output: &Path, arguments: &str) -> Option<Vec<u8>> {
    let bytes = fs::read(output).ok()?;
    let has = |flags: &[&str]| arguments.split(' ').any(|word| flags.contains(&word));
    let script = if has(&["-G"]) && !has(&["-ptx"]) {
        "cuobjdump -sass -ptx \"$0\""
    } else if has(&["-c", "-dc"]) {
        // Source files are compared by name instead of by index, since a temporary file may have
        // two indices.
        "readelf -W --debug-dump=info,decodedline \"$0\" | sed '/_file *:/d; s/offset: [0-9a-fx]*//; s/  */ /g'
        readelf -p .debug_line_str \"$0\" | sed 's/.*]//; /tmpxft_/d' | sort -u
        objcopy --strip-debug \"$0\"; objdump --full-contents --reloc --syms \"$0\""
    } else {
        return Some(bytes);
    };
    let tools = script.starts_with("cuobjdump").then(|| fixtures::WHEELS_13.site_packages());
    let script = format!("PATH=$PATH:{:?}/nvidia/cu13/bin; {script}", tools.unwrap_or_default());
    let listed = Run::of(Command::new("sh").args(["-c", &script]).arg(output));
    Some(without_temporary_names(&(listed.stdout + &listed.stderr)).into())
}

fn without_temporary_names(text: &str) -> String {
    let words = text.split_inclusive([' ', '\n', '\t']);
    words.map(|word| if word.contains("tmpxft_") { "TEMPORARY " } else { word }).collect()
}
