//! A remote cache and its workers, on real servers.

mod access;
mod execution;
mod faults;
mod sharing;
mod untrusted;

use std::fs;
use std::process::Command;

use cudascout_testkit::fixtures::WHEELS_13;
use cudascout_testkit::servers::Variables;
use cudascout_testkit::{Run, write};
use serde_json::Value;

use crate::json;
use crate::support::Workbench;

/// A user, with a checkout and a local cache of their own.
struct Account {
    bench: Workbench,
    variables: Variables,
}

impl Account {
    fn new(remote: Variables) -> Self {
        Self::on(Workbench::new(&[&WHEELS_13]), remote)
    }

    /// The checkout has the C files `0.c` to `5.c`, which are quick to compile.
    fn on(bench: Workbench, mut variables: Variables) -> Self {
        write(bench.path("shared.h"), "enum { SHARED = 1 };");
        for number in 0..6 {
            write(
                bench.path(&format!("{number}.c")),
                format!("#include \"shared.h\"\nint n = SHARED + {number};"),
            );
        }
        // Other tests keep the machine busy, so a sound server may be slow to answer.
        variables.insert(0, ("CUDASCOUT_REMOTE_TIMEOUT", "60".to_owned()));
        variables.push(("HOME", bench.path("").display().to_string()));
        Self { bench, variables }
    }

    fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    fn writing(self) -> Self {
        self.with("CUDASCOUT_REMOTE_WRITE", 1)
    }

    fn cudascout(&self, arguments: &str) -> Command {
        let mut command = self.bench.cudascout(arguments);
        command.envs(self.variables.clone());
        command
    }

    /// Runs a script that must succeed under `cudascout run OPTIONS`, and gives its standard error.
    ///
    /// In the script, `compile 1 2` compiles `1.c` and `2.c`, and checks each object against plain gcc's.
    #[track_caller]
    fn run(&self, options: &str, script: &str) -> String {
        let compile = "compile() { for n; do cc -c $n.c; /usr/bin/cc -c $n.c -o plain.o; cmp $n.o plain.o; done; }";
        let mut command = self.cudascout(format!("run {options}").trim());
        let run = Run::of(command.args(["--", "bash", "-ec", &format!("{compile}; {script}")]));
        assert_eq!(run.status, Some(0), "{script}\n{}{}", run.stdout, run.stderr);
        run.stderr
    }

    /// Some counts of `cache stats`, since this was last called.
    fn take_counts<const N: usize>(&self, names: [&str; N]) -> [u64; N] {
        let stats: Value = json(&Run::of(&mut self.cudascout("cache stats --zero --json")));
        names.map(|name| stats[name].as_u64().unwrap())
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.bench.path(name)).unwrap()
    }
}

/// The variables for a remote in a folder.
fn in_folder(path: &std::path::Path) -> Variables {
    vec![("CUDASCOUT_REMOTE", format!("file://{}", path.display()))]
}

fn warnings(stderr: &str) -> Vec<&str> {
    stderr.lines().filter_map(|line| line.strip_prefix("warning: ")).collect()
}
