//! Tests of the remote cache and remote execution, against real servers.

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

/// A simulated user, with their own checkout and local cache.
struct Account {
    bench: Workbench,
    variables: Variables,
}

impl Account {
    fn new(remote: Variables) -> Self {
        Self::on(Workbench::new(&[&WHEELS_13]), remote)
    }

    /// Creates an account on `bench`, and writes the C files `0.c` to `5.c`, which are quick to
    /// compile.
    fn on(bench: Workbench, mut variables: Variables) -> Self {
        write(bench.path("shared.h"), "enum { SHARED = 1 };");
        for number in 0..6 {
            write(
                bench.path(&format!("{number}.c")),
                format!("#include \"shared.h\"\nint n = SHARED + {number};"),
            );
        }
        // Other tests keep the machine busy, so even a healthy server may be slow to answer.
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

    /// Runs a shell script under `cudascout run OPTIONS`, asserts that it succeeds, and returns its
    /// standard error.
    ///
    /// In the script, `compile 1 2` compiles `1.c` and `2.c`, and checks each object against plain
    /// gcc's.
    #[track_caller]
    fn run(&self, options: &str, script: &str) -> String {
        let compile = "compile() { for n; do cc -c $n.c; /usr/bin/cc -c $n.c -o plain.o; cmp $n.o plain.o; done; }";
        let mut command = self.cudascout(format!("run {options}").trim());
        let run = Run::of(command.args(["--", "bash", "-ec", &format!("{compile}; {script}")]));
        assert_eq!(run.status, Some(0), "{script}\n{}{}", run.stdout, run.stderr);
        run.stderr
    }

    /// Returns the named counters of `cache stats`, and resets all the counters to zero.
    fn take_counts<const N: usize>(&self, names: [&str; N]) -> [u64; N] {
        let stats: Value = json(&Run::of(&mut self.cudascout("cache stats --zero --json")));
        names.map(|name| stats[name].as_u64().unwrap())
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.bench.path(name)).unwrap()
    }
}

/// Returns the environment variables that configure a remote cache in the folder `path`.
fn in_folder(path: &std::path::Path) -> Variables {
    vec![("CUDASCOUT_REMOTE", format!("file://{}", path.display()))]
}

fn warnings(stderr: &str) -> Vec<&str> {
    stderr.lines().filter_map(|line| line.strip_prefix("warning: ")).collect()
}
