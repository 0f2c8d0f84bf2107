//! Checks the log from `-v` and `CUDASCOUT_LOG`, and the counts in `cache stats`.

use std::fs;

use cudascout_testkit::{Machine, assert_says};

use crate::run;

#[test]
fn the_search_is_logged_on_standard_error_or_in_a_file() {
    let machine = Machine::linux().toolkit("/usr/local/cuda", "12.4");
    let [quiet, once, twice] =
        ["", "-v", "-vv"].map(|flag| run(&machine, &format!("find tool nvcc {flag}")));
    assert!(quiet.stderr.is_empty() && quiet.stdout == twice.stdout);
    assert_says(&once.stderr, "search: selected  system    /usr/local/cuda (CUDA 12.4)");
    assert!(!once.stderr.contains("search: empty") && twice.stderr.contains("search: empty"));

    let machine = machine.var("CUDASCOUT_LOG", "DEBUG").var("CUDASCOUT_LOG_FILE", "/log");
    assert_eq!(run(&machine, "find tool nvcc").stderr, "");
    assert_says(fs::read_to_string(machine.path("/log")).unwrap(), "search: selected");
    let refused = run(&machine.var("CUDASCOUT_LOG", "loud"), "list");
    assert_says(refused.stderr, "CUDASCOUT_LOG: `loud` is not debug, trace or off");
}

mod pip {
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::{Run, write};

    use super::*;
    use crate::cache::oracle::Nvcc;

    #[test]
    #[ignore = "fetches wheels"]
    fn a_builds_log_says_what_differed_from_the_last_time() {
        let nvcc = Nvcc::new(&WHEELS_13);
        write(nvcc.bench.path("k.cu"), "#include \"v.h\"\n__global__ void k(int *p) { *p = V; }");
        for (script, said) in [
            (
                "echo '#define V 1' > v.h; nvcc -ptx k.cu",
                &["k.cu to k.ptx: cache miss for key", "it is not in the cache"][..],
            ),
            ("nvcc -ptx k.cu", &["k.cu to k.ptx: hit for key"]),
            (
                "nvcc -ptx k.cu -DNEW",
                &["the flags changed: `-DNEW` is new", "cicc for compute_75: hit for key"],
            ),
            (
                "SOURCE_DATE_EPOCH=7 nvcc -ptx k.cu -DNEW",
                &["the variable SOURCE_DATE_EPOCH changed: `7`"],
            ),
            (
                "echo '#define V 2' > v.h; nvcc -ptx k.cu",
                &["v.h changed", "cicc for compute_75: cache miss", "k.cpp1.ii changed"],
            ),
            (
                "nvcc -ptx k.cu --keep",
                &["k.cu: compiling without the cache: the flag --keep is not understood"],
            ),
        ] {
            let log = Run::of(nvcc.bench.cudascout("run -v --cache -- sh -ec").arg(script)).stderr;
            said.iter().for_each(|expected_text| assert_says(&log, expected_text));
        }

        assert_says(Run::ok(&mut nvcc.bench.cudascout("cache stats --zero")), "1 of 5 compiles");
        assert_says(Run::ok(&mut nvcc.bench.cudascout("cache stats")), "0 of 0 compiles");
        assert!(nvcc.uncached().is_empty());
        Run::ok(&mut nvcc.bench.cudascout("run --cache -- nvcc -ptx k.cu"));
        assert_eq!(nvcc.stats()["hits"], 1);
    }
}
