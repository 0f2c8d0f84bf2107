//! Checks that `--only-arch` compiles only the code that the named GPUs would run.

use cudascout_testkit::fleet;
use cudascout_testkit::{Machine, assert_says};

use crate::run;

fn with_nvcc() -> Machine {
    Machine::linux().toolkit("/opt/cuda", "13.0").copying_nvcc("/opt/cuda")
}

#[test]
fn native_means_this_machines_gpus_and_the_result_is_said_to_serve_only_those() {
    let set = run(&fleet::RTX_4090.install_on(with_nvcc()), "env --only-arch native");
    assert_says(set.stdout, "CUDASCOUT_ONLY_ARCH=89;");
    assert_says(set.stderr, "this build is only for sm_89");

    for (list, expected_text) in
        [("native", "--only-arch: `native` needs a GPU"), ("8x6", "--only-arch: ")]
    {
        let refused = run(&with_nvcc(), &format!("env --only-arch {list}"));
        assert_eq!(refused.stdout, "");
        assert_says(refused.stderr, expected_text);
    }
}

mod pip {
    use cudascout_testkit::fixtures::{PYTHON_BUILDERS, UV, WHEELS_13};
    use cudascout_testkit::{Run, files_below, write};

    use crate::cache::oracle::{Nvcc, gencodes};

    #[test]
    #[ignore = "fetches wheels"]
    fn a_build_gets_only_the_code_that_the_gpu_would_have_run() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let many = gencodes(&[75, 80, 90]) + " -gencode arch=compute_90,code=compute_90";
        for (gpus, call, expected) in [
            ("86", format!("nvcc -c{many}"), "sm_80.cubin"),
            ("7.5,120", format!("nvcc -fatbin{many}"), "sm_75.cubin sm_90.ptx"),
            ("86", "nvcc -c -arch=all-major".to_owned(), "sm_80.cubin"),
            ("86", format!("nvcc -c{}", gencodes(&[90, 100])), "sm_90.cubin sm_100.cubin"),
            ("86", format!("nvcc -rdc=true{many}"), "sm_80.cubin"),
            // The link chooses among relocatable code. Here it asks for sm_80, so that must be kept
            // beside sm_86.
            (
                "86",
                format!(
                    "nvcc -dc version.cu{}; nvcc -arch=sm_80 version.o -o out; :",
                    gencodes(&[80, 86, 90])
                ),
                "sm_80.cubin",
            ),
        ] {
            let script = format!(
                "CUDASCOUT_VERIFY=1 {call} version.cu -o out; cuobjdump -sass out | grep -q Function; cuobjdump -lelf -lptx out | grep -o 'sm_.*' | uniq | xargs"
            );
            assert_eq!(
                nvcc.bench.shell(&format!("--only-arch {gpus}"), &script),
                expected,
                "{call}"
            );
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_variable_alone_narrows_nothing_that_another_cache_would_keep() {
        let nvcc = Nvcc::new(&WHEELS_13);
        for (above, cubins) in [("", "1"), ("PIP_BUILD_TRACKER=/t", "2"), ("CCACHE_DISABLE=1", "2")]
        {
            let call = format!(
                "{above} CUDASCOUT_ONLY_ARCH=86 nvcc -fatbin version.cu{}",
                gencodes(&[80, 90])
            );
            assert_eq!(
                nvcc.bench
                    .shell("--cache", &format!("{call}; cuobjdump -lelf version.fatbin | wc -l")),
                cubins
            );
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn no_wheel_of_such_a_build_reaches_the_cache_of_pip_or_uv() {
        let nvcc = Nvcc::new(&WHEELS_13);
        write(
            nvcc.bench.path("app/setup.py"),
            "import setuptools; setuptools.setup(name='app', version='1')",
        );
        Run::ok(nvcc.bench.command("tar").args(["-czf", "app-1.tar.gz", "app"]));
        let (python, uv) = (PYTHON_BUILDERS.python(), UV.prefix().join("bin/uv"));
        let arguments =
            "install --no-build-isolation --no-index --find-links . app --target $(mktemp -d -p .)";
        let script =
            format!("{python:?} -m pip {arguments}; {uv:?} pip {arguments} --python {python:?}");
        let caches = [("PIP_CACHE_DIR", "pip"), ("UV_CACHE_DIR", "uv")]
            .map(|(name, at)| (name, nvcc.bench.path(at)));
        caches.iter().for_each(|(_, folder)| write(folder.join("mine"), ""));
        let wheels_in = |folder| {
            files_below(folder)
                .iter()
                .filter(|file| file.is_file() && file.extension().is_some_and(|own| own == "whl"))
                .count()
        };
        for (options, expected) in [("--only-arch 86", 1), ("--cache", 2), ("--cache", 2)] {
            Run::ok(
                nvcc.bench
                    .cudascout(&format!("run {options} -- bash -ec"))
                    .arg(&script)
                    .envs(caches.clone()),
            );
            caches.iter().for_each(|(name, folder)| {
                assert_eq!(wheels_in(folder), expected, "{name} under {options}")
            });
        }
        Run::ok(nvcc.bench.cudascout("cache clean").envs(caches.clone()));
        caches.iter().for_each(|(_, folder)| {
            assert!(wheels_in(folder) == 0 && folder.join("mine").exists())
        });
    }
}
