//! Tests of remote execution, on workers that have neither CUDA nor any other file of this machine.

use cudascout_testkit::servers::{Buildbox, Server};
use cudascout_testkit::{Run, assert_says, write};

use super::{Account, warnings};

/// A kernel whose PTX is long enough for ptxas to be sent to a worker. It also causes a warning,
/// and has constants for cicc to fold.
const KERNEL: &str = "__global__ void k(double *p) { int unused; *p = pow(p[1], sin(0.5)) + tgamma(p[2]) + j1(p[3]); }";

fn account(server: &Buildbox) -> Account {
    let account = Account::new(server.variables("first")).with("CUDASCOUT_REMOTE_EXEC", 1);
    write(account.bench.path("k.cu"), KERNEL);
    account
}

/// Runs `call` once with the workers and once locally without any cache, and asserts that the
/// outputs and messages are equal. Returns the warnings about the remote, and the number of steps
/// that ran remotely.
fn compare(account: &Account, options: &str, call: &str) -> (Vec<String>, u64) {
    let here = "CUDASCOUT_OFFLINE=1 CUDASCOUT_CACHE_SIZE=0";
    let script = format!(
        "{call} -o there 2>said-there; {here} {call} -o here 2>said-here; cmp here there; cmp said-here said-there"
    );
    let said = account.run(options, &script);
    let [steps] = account.take_counts(["steps_run_remotely"]);
    (warnings(&said).into_iter().map(str::to_owned).collect(), steps)
}

mod full {
    use super::*;

    #[test]
    #[ignore = "fetches buildbox, and needs bubblewrap"]
    fn outputs_and_messages_are_the_local_ones_and_what_would_differ_stays_here() {
        let server = Buildbox::start(2);
        let account = account(&server).with("CUDASCOUT_TEST_SECRET", "hush-variable");
        for (options, call, steps) in [
            (
                "",
                "nvcc -c k.cu -gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90",
                5,
            ),
            ("--portable", "nvcc -cubin k.cu -lineinfo", 2),
            // With `-lineinfo`, ptxas records the source's modification time, so it runs locally.
            // For a relative path, cicc records the working directory, so it does too.
            ("", "nvcc -cubin $PWD/k.cu -lineinfo", 1),
            ("", "nvcc -cubin k.cu -lineinfo", 0),
            ("", "nvcc -ptx k.cu -G", 0),
            // This file's ptxas step is too short to be worth sending to a worker.
            ("", "nvcc -cubin version.cu", 1),
        ] {
            assert_eq!(compare(&account, options, call), (Vec::new(), steps), "{call}");
        }

        // The compilers are now on the server, so little more is uploaded. An error in the source
        // is reported by the local compiler.
        write(account.bench.path("k.cu"), "__global__ void k() { mistake; }");
        let failed = Run::of(&mut account.cudascout("run -- nvcc -ptx k.cu"));
        assert_says(&failed.stderr, "identifier \"mistake\" is undefined");
        assert!(failed.status != Some(0) && warnings(&failed.stderr).is_empty(), "{failed:?}");
        assert!(matches!(
            account.take_counts(["remote_errors", "remote_bytes_written"]),
            [0, 0..5_000_000]
        ));

        let mut grep = std::process::Command::new("grep");
        assert_eq!(
            Run::of(grep.args(["-r", "hush-variable"]).arg(server.process().path("data"))).status,
            Some(1)
        );
    }

    #[test]
    #[ignore = "fetches buildbox, and needs bubblewrap"]
    fn a_damaged_output_of_a_worker_is_made_here() {
        let server = Buildbox::start(1);
        assert_eq!(compare(&account(&server), "", "nvcc -ptx k.cu"), (Vec::new(), 1));
        // Corrupt the stored PTX. The server has cached the step, and will serve that output again.
        for path in cudascout_testkit::files_below(&server.process().path("data/cas/objects")) {
            if let Ok(ptx) = std::fs::read_to_string(&path)
                && ptx.contains(".entry _Z1kPd")
            {
                std::fs::remove_file(&path).unwrap();
                write(&path, ptx.replace("add.", "sub."));
            }
        }
        let (said, steps) = compare(&account(&server), "", "nvcc -ptx k.cu");
        assert!(steps == 0 && said[0].contains("sent damaged data"), "{steps} {said:?}");
    }

    #[test]
    #[ignore = "fetches buildbox, and needs bubblewrap"]
    fn a_step_that_no_worker_finishes_runs_here() {
        let fails_with = |server: &Buildbox, problem: &str| {
            let account = account(server).with("CUDASCOUT_REMOTE_TIMEOUT", 5);
            let (said, steps) = compare(&account, "", "nvcc -cubin k.cu");
            assert!(steps == 0 && said.len() == 1 && said[0].contains(problem), "{steps} {said:?}");
        };
        fails_with(&Buildbox::start(0), "does not offer remote execution");
        let broken = Buildbox::with_arguments(0, &["--buildbox-run=/bin/false"]);
        fails_with(&broken, "; steps run locally");

        // This worker kills or suspends its own server when it gets an action, and then hangs.
        for (signal, problem) in [("KILL", "cannot be reached"), ("STOP", "did not answer in time")]
        {
            let folder = cudascout_testkit::scratch();
            let runner = folder.path().join("runner");
            write(
                &runner,
                format!("#!/bin/sh\ncase $* in *--action*) kill -{signal} $PPID; sleep 600;; esac"),
            );
            Run::ok(std::process::Command::new("chmod").arg("+x").arg(&runner));
            fails_with(
                &Buildbox::with_arguments(0, &[&format!("--buildbox-run={}", runner.display())]),
                problem,
            );
        }
    }
}
