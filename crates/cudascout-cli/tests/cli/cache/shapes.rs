//! Checks nvcc calls other than one source to one output, such as several sources or a device link.

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, write};

use super::oracle::Nvcc;

fn with_sources(fixture: &'static Fixture) -> Nvcc {
    let nvcc = Nvcc::new(fixture);
    for (name, code) in [
        ("a.cu", "__global__ void k(int *p) { *p = 1; } int a() { return 1; }"),
        ("b.cu", "__device__ int twice(int x) { return 2 * x; } int b() { return 20; }"),
        ("main.cpp", "#include <cstdio>\nint a(), b();\nint main() { printf(\"%d\", a() + b()); }"),
    ] {
        write(nvcc.bench.path(name), code);
    }
    nvcc
}

/// Runs a script twice. Returns the hits and misses of the second run, which is checked against
/// plain nvcc.
fn second_run(nvcc: &Nvcc, script: &str) -> [u64; 2] {
    Run::ok(&mut nvcc.wrapped("", script));
    Run::ok(&mut nvcc.bench.cudascout("cache stats --zero"));
    Run::ok(nvcc.wrapped("", script).env("CUDASCOUT_VERIFY", "1"));
    ["hits", "misses"].map(|name| nvcc.stats()[name].as_u64().unwrap())
}

fn each_shape_hits(fixture: &'static Fixture, more: &[&str]) {
    let nvcc = with_sources(fixture);
    let shapes = [
        ("nvcc -c a.cu b.cu -MD; rm a.o b.o a.d b.d", 2),
        ("nvcc a.cu b.cu main.cpp -o app; test $(./app) = 21", 3),
        ("nvcc -rdc=true -x cu a.cu b.cu main.cpp; test $(./a.out) = 21", 3),
        ("nvcc -dc a.cu b.cu; nvcc -dlink a.o b.o; rm a_dlink.o", 3),
        ("nvcc -dc -dlto -arch=sm_80 a.cu; nvcc -dlink -dlto -arch=sm_80 a.o -o link.o", 2),
        ("nvcc -c a.cu -arch=native", 1),
        ("nvcc -c a.cu -g -Xcompiler -gsplit-dwarf; rm a.dwo", 1),
        ("nvcc -c main.cpp -MD -g; rm main.d", 1),
        ("nvcc -ptx a.cu -lineinfo -src-in-ptx", 1),
    ];
    for (script, hits) in shapes.into_iter().chain(more.iter().map(|script| (*script, 1))) {
        assert_eq!(second_run(&nvcc, script), [hits, 0], "{script}: {:?}", nvcc.uncached());
    }
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn on_the_newest_release() {
        let flags =
            "nvcc -c a.cu --jobserver -t2 -device-stack-protector=true --skip-ptx-semantics-check";
        each_shape_hits(&fixtures::NEWEST_COMPILER, &[flags]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_call_in_parts_says_and_leaves_what_nvcc_does() {
        let nvcc = with_sources(&fixtures::WHEELS_13);
        write(nvcc.bench.path("bad.cu"), "nonsense");
        for arguments in
            ["-c -arch=native a.cu bad.cu b.cu", "a.cu main.cpp", "-c a.cu b.cu -o both.o"]
        {
            let [ours, plain] = ["nvcc", "\"$0\""].map(|compiler| {
                let run = Run::of(&mut nvcc.wrapped(
                    "",
                    &format!("rm -f *.o; {compiler} {arguments} || echo $?; echo *.o"),
                ));
                let messages = run.stderr.lines().filter(|line| !line.contains("tmpxft_"));
                (run.stdout, String::from_iter(messages))
            });
            assert_eq!(ours, plain, "{arguments}");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_device_link_sees_a_change_in_any_library() {
        let nvcc = with_sources(&fixtures::WHEELS_13);
        write(
            nvcc.bench.path("a.cu"),
            "extern __device__ int value(); __global__ void k(int *p) { *p = value(); }",
        );
        Run::ok(&mut nvcc.wrapped("", "nvcc -dc a.cu; mkdir early late"));
        for (folder, value) in [("late", 1), ("late", 2), ("early", 3)] {
            write(nvcc.bench.path("b.cu"), format!("__device__ int value() {{ return {value}; }}"));
            let script = format!(
                "nvcc -dc b.cu; ar rc {folder}/libv.a b.o; nvcc -dlink a.o -Learly -Llate -lv"
            );
            Run::ok(nvcc.wrapped("", &script).env("CUDASCOUT_VERIFY", "1"));
        }
        assert_eq!((&nvcc.stats()["hits"], nvcc.uncached().len()), (&0.into(), 0));
    }
}

mod repeats {
    #[test]
    #[ignore = "fetches conda packages"]
    fn on_12_4() {
        super::each_shape_hits(&super::fixtures::CONDA_12_4, &[]);
    }
}
