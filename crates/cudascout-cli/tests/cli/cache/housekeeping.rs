//! Checks the cache's folder on unusual disks: behind a symlink, without `flock`, or full.

use std::fs;
use std::os::unix::fs::symlink;

use cudascout_testkit::{Machine, Run, WHOLE_PTX, files_below};

use super::oracle::fault_variables;
use crate::{CUDASCOUT, run};

fn machine() -> Machine {
    Machine::linux()
        .toolkit("/usr/local/cuda", "12.4")
        .copying_nvcc("/usr/local/cuda")
        .folder("/data")
}

/// Compiles a source of 20 KB that LZ4 cannot shrink much.
fn compile(machine: &Machine, number: u32) {
    let noise =
        (0..300).map(|line| cudascout_action::Digest::of(format!("{number} {line}")).to_string());
    fs::write(machine.path("/k.cu"), String::from_iter(noise) + WHOLE_PTX).unwrap();
    let compiled = run(machine, "compile /k.cu --emit ptx --arch 80 -o /out");
    assert_eq!(compiled.status, Some(0), "{compiled:?}");
}

#[test]
fn a_link_to_a_larger_disk_keeps_its_limit_and_is_cleaned_of_nothing_else() {
    let machine = machine().file("/large/mine", "kept").var("CUDASCOUT_CACHE_SIZE", "100K");
    symlink(machine.path("/large"), machine.path("/data/kernels-v3")).unwrap();
    (0..10).for_each(|number| compile(&machine, number));
    let size = run(&machine, "cache size").stdout.trim().parse().unwrap();
    assert!((20_000..=102_400).contains(&size), "{size}");
    run(&machine, "cache clean");
    assert_eq!(files_below(&machine.path("/large")), [machine.path("/large/mine")]);
    assert!(machine.path("/data/kernels-v3").is_symlink());
}

#[test]
fn earlier_formats_go_at_the_first_compile_and_their_link_is_taken_over() {
    let machine =
        machine().file("/data/kernels-v1/a", "").file("/large/steps/a", "").file("/large/mine", "");
    symlink(machine.path("/large"), machine.path("/data/kernels-v2")).unwrap();
    compile(&machine, 0);
    let is_there = |path| machine.path(path).symlink_metadata().is_ok();
    assert_eq!(["/data/kernels-v1", "/data/kernels-v2", "/large/steps"].map(is_there), [false; 3]);
    assert_eq!(["/large/mine", "/large/blobs"].map(is_there), [true; 2]);
}

#[test]
fn a_file_system_without_flock_serves_too() {
    let machine = machine().file("/k.cu", WHOLE_PTX);
    let without_flock = |arguments: &str| {
        let mut command = machine.command(CUDASCOUT);
        command.envs(fault_variables("no-flock")).current_dir(machine.root());
        Run::ok(command.args(arguments.split(' ')))
    };
    let compile = "compile k.cu --emit ptx --arch 80 -o out";
    let [.., stats] = ["run -- /bin/true", compile, compile, "cache stats"].map(without_flock);
    assert!(stats.starts_with("hits          1 of 2"), "{stats}");
}

mod full {
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::write;

    use super::*;
    use crate::cache::oracle::Nvcc;

    #[test]
    #[ignore = "mounts a small disk, in a namespace of its own"]
    fn nothing_is_stored_from_a_temporary_folder_that_fills() {
        let nvcc = Nvcc::new(&WHEELS_13);
        write(nvcc.bench.path("k.cu"), "__global__ void k(int *p) { *p = 1; }");
        let script = "mkdir small; for size in 1400 2600 2700 2800 4000; do mount -t tmpfs -o size=${size}k tmpfs small
            TMPDIR=$PWD/small \"$@\" -c k.cu || true; umount small; done";
        let mut starved = nvcc.bench.command("unshare");
        Run::ok(
            starved.args(["-rm", "sh", "-ec", script, "sh", CUDASCOUT, "wrap"]).arg(&nvcc.path),
        );
        assert!(nvcc.uncached().contains(&"disk-full".to_owned()), "{}", nvcc.stats());
        nvcc.assert_as_plain("", "-c k.cu");
    }
}
