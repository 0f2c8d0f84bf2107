//! Checks that the scheduler starts a compile only when there is memory for it.

use std::fs;
use std::process::{Child, Stdio};
use std::time::Duration;

use cudascout_testkit::{Machine, assert_says};

use crate::{CUDASCOUT, run};

/// Returns a machine with a fake nvcc that logs its start, runs its source as a shell script, and
/// logs its end. The memory limit allows only one compile at a time.
fn machine() -> Machine {
    let nvcc = r#"[ "$1" = -c ] || exit; cd "${2%/*}"; echo "start ${2##*/}" >> log; . "$2"; echo "end ${2##*/}" >> log"#;
    Machine::linux().script("/bin/nvcc", nvcc).var("CUDASCOUT_MEMORY", "40M")
}

fn start(machine: &Machine, source: &str) -> Child {
    let mut command = machine.command(CUDASCOUT);
    command.arg("wrap").arg(machine.path("/bin/nvcc")).arg("-c").arg(machine.path(source));
    command.env("PATH", "/usr/bin:/bin").stderr(Stdio::null()).spawn().unwrap()
}

fn log(machine: &Machine) -> String {
    fs::read_to_string(machine.path("/log")).unwrap_or_default().replace('\n', ", ")
}

fn wait_until(is_so: impl Fn() -> bool) {
    while !is_so() {
        std::thread::sleep(Duration::from_millis(10));
    }
}

const UNTIL_TOLD: &str = "while [ -e log ] && [ ! -e go ]; do sleep 0.02; done";

#[test]
fn one_job_always_runs_and_a_killed_one_holds_nothing() {
    let machine = machine().file("/a", UNTIL_TOLD).file("/b", "");
    let mut first = start(&machine, "/a");
    wait_until(|| log(&machine) == "start a, ");
    let mut second = start(&machine, "/b");
    wait_until(|| fs::read_dir(machine.path("/data/queue-v1")).unwrap().count() == 2);
    std::thread::sleep(Duration::from_millis(300));
    assert_eq!(log(&machine), "start a, ");

    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(second.wait().unwrap().success());
    assert_eq!(log(&machine), "start a, start b, end b, ");
}

#[test]
fn a_job_that_is_killed_is_tried_again_alone() {
    let killed_once = "[ -e killed ] || { touch killed; kill -9 $$; }";
    let machine =
        machine().var("CUDASCOUT_MEMORY", "").file("/a", UNTIL_TOLD).file("/b", killed_once);
    let first = start(&machine, "/a");
    wait_until(|| log(&machine) == "start a, ");
    let second = start(&machine, "/b");
    wait_until(|| machine.path("/killed").exists());
    std::thread::sleep(Duration::from_millis(300));
    fs::write(machine.path("/go"), "").unwrap();
    assert!([first, second].iter_mut().all(|job| job.wait().unwrap().success()));
    assert_eq!(log(&machine), "start a, start b, end a, start b, end b, ");
}

#[test]
fn a_job_that_outgrows_its_history_makes_room_for_an_older_one() {
    let machine = machine().var("CUDASCOUT_MEMORY", "100M").file("/a", "");
    assert!(start(&machine, "/a").wait().unwrap().success());
    let holding = |size| format!("held=$(head -c {size} /dev/zero | tr '\\0' x); {UNTIL_TOLD}");
    let machine = machine.without("/log").file("/a", holding("10M")).file("/b", holding("120M"));
    let first = start(&machine, "/a");
    wait_until(|| log(&machine) == "start a, ");
    let second = start(&machine, "/b");
    // A job's file in the queue has the bytes that it claims and the bytes that it uses. The second
    // number is 0 while the job waits.
    let is_waiting = |ticket: fs::DirEntry| {
        let text = fs::read_to_string(ticket.path()).unwrap_or_default();
        let numbers: Vec<u64> = text.split(' ').flat_map(str::parse).collect();
        matches!(numbers[..], [claim, 0] if claim > 100 << 20)
    };
    wait_until(|| fs::read_dir(machine.path("/data/queue-v1")).unwrap().flatten().any(is_waiting));
    fs::write(machine.path("/go"), "").unwrap();
    assert!([first, second].iter_mut().all(|job| job.wait().unwrap().success()));
    assert_eq!(log(&machine), "start a, start b, end a, start b, end b, ");
}

#[test]
fn a_limit_that_is_no_size_is_named() {
    for (limit, expected_text) in [("lots", "`lots` is not a size"), ("12", "`12` has no unit")] {
        let refused = run(&machine().var("CUDASCOUT_MEMORY", limit), "wrap /bin/nvcc -c /a");
        assert_says(refused.stderr, &format!("CUDASCOUT_MEMORY: {expected_text}"));
    }
}

mod full {
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::heavy_build::{self, SLOTS};

    use crate::support::Workbench;

    #[test]
    #[ignore = "compiles large files"]
    fn sixteen_slots_stay_within_the_limit() {
        let bench = Workbench::new(&[&WHEELS_13]);
        heavy_build::write_into(&bench.path("heavy"));
        let mut make = bench.cudascout(&format!("run --cache -- make -s -j{SLOTS}"));
        let peak =
            heavy_build::peak_mebibytes(make.env("CUDASCOUT_MEMORY", "2G"), &bench.path("heavy"));
        assert!((600..=2048 * 115 / 100).contains(&peak), "{peak} MiB");
    }
}
