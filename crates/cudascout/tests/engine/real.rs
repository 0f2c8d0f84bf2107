//! Tests on NVIDIA's real packages, with cuda-pathfinder's results as the reference.

use std::path::Path;

use cudascout::{ErrorKind, Kind, Library, Platform, Request, System};
use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, assert_says, bare_command, in_fresh_process, scratch};

#[path = "../../examples/nvrtc.rs"]
#[expect(dead_code, reason = "its `main`")]
mod example;

/// Returns a request that sees the fixture as the active environment, and none of this machine's
/// own CUDA.
fn request_for(fixture: &Fixture) -> Request {
    let system =
        System::new(Platform::current().unwrap()).with_var(fixture.variable(), fixture.prefix());
    Request::new().system(system.with_sysroot(fixtures::empty()))
}

fn load(request: Request, name: &str) -> Library {
    // SAFETY: NVIDIA's initialisers are sound.
    unsafe { request.load(name) }.unwrap()
}

fn this_process() -> Request {
    Request::new().system(System::current().unwrap().with_sysroot(fixtures::empty()))
}

/// Checks that cudascout finds the same file as cuda-pathfinder for each name that cuda-pathfinder
/// knows. Returns how many files were compared.
fn agree_with_pathfinder(fixture: &Fixture, python: &Path) -> usize {
    let mut oracle = bare_command(python);
    let answers = Run::ok(
        oracle.args(["-c", include_str!("oracle.py")]).env(fixture.variable(), fixture.prefix()),
    );
    let toolkit = request_for(fixture).find().unwrap();
    let mut found = 0;
    for line in answers.lines() {
        let [kind, name, theirs] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let ours = toolkit.locate(kind.parse().unwrap(), name);
        assert!(
            !ours.as_ref().is_err_and(|error| error.kind() == ErrorKind::InvalidInput),
            "{line}"
        );
        // Ignore results outside the fixture: cuda-pathfinder cannot be stopped from finding this
        // machine's own driver and toolkit.
        if Path::new(theirs).starts_with(fixture.prefix().canonicalize().unwrap()) {
            let ours = ours.unwrap().path().canonicalize().unwrap();
            assert_eq!(ours, Path::new(theirs).canonicalize().unwrap(), "{line}");
            found += 1;
        }
    }
    assert!(answers.lines().count() >= 50 + 31 + 16 + 6, "{answers}");
    found
}

fn compiles_a_kernel(fixture: &Fixture, release: &str) {
    in_fresh_process(&[(fixture.variable(), &fixture.prefix())], || {
        let ptx = example::compile(&load(this_process(), "nvrtc")).unwrap();
        assert_says(&ptx, ".entry saxpy");
        assert_says(&ptx, release);
    });
}

mod pip {
    use super::*;
    use fixtures::{OLD_NVJITLINK, WHEELS_12, WHEELS_13, WHEELS_BOTH};

    #[test]
    #[ignore = "fetches wheels"]
    fn cuda_12_wheels_agree_with_pathfinder() {
        assert_eq!(agree_with_pathfinder(&WHEELS_12, &WHEELS_12.python()), 50);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cuda_13_wheels_agree_with_pathfinder() {
        assert_eq!(agree_with_pathfinder(&WHEELS_13, &WHEELS_13.python()), 55);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn nvrtc_of_cuda_12_wheels_compiles_a_kernel() {
        compiles_a_kernel(&WHEELS_12, "V12.6.85");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn nvrtc_of_cuda_13_wheels_compiles_a_kernel() {
        compiles_a_kernel(&WHEELS_13, "V13.0.88");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn nvrtc_13_0_48_compiles_a_kernel_though_it_cannot_find_its_builtins() {
        compiles_a_kernel(&WHEELS_BOTH, "V13.0.48");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cusolver_loads_its_whole_chain_past_an_old_nvjitlink() {
        let old = OLD_NVJITLINK.site_packages().join("nvidia/nvjitlink/lib");
        let cusolver = WHEELS_12.site_packages().join("nvidia/cusolver/lib/libcusolver.so.11");
        let mut plain = bare_command(WHEELS_12.python());
        plain.args(["-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])"]).arg(cusolver);
        assert_says(
            Run::of(plain.env("LD_LIBRARY_PATH", &old)).stderr,
            "undefined symbol: __nvJitLink",
        );

        in_fresh_process(
            &[("VIRTUAL_ENV", &WHEELS_12.prefix()), ("LD_LIBRARY_PATH", &old)],
            || {
                let chain = load(this_process(), "cusolver").dependencies().to_vec();
                assert_eq!(
                    chain.iter().map(Library::name).collect::<Vec<_>>(),
                    ["nvJitLink", "cusparse", "cublasLt", "cublas"]
                );
                assert!(chain.iter().all(|library| library.path().starts_with(WHEELS_12.prefix())));
            },
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn an_old_nvjitlink_is_not_borrowed_for_a_newer_cusparse() {
        let cusparse = WHEELS_12.site_packages().join("nvidia/cusparse");
        let request = request_for(&WHEELS_12).toolkit(cusparse).toolkit(OLD_NVJITLINK.prefix());
        assert_says(
            request.locate(Kind::Lib, "nvJitLink").unwrap_err(),
            "_12_6, which cusparse needs",
        );
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cudnn_loads_with_its_whole_family() {
        in_fresh_process(&[("VIRTUAL_ENV", &WHEELS_12.prefix())], || {
            let cudnn = load(this_process(), "cudnn");
            let family =
                cudnn.dependencies().iter().filter(|library| library.name().starts_with("cudnn_"));
            assert_eq!(family.count(), 7);
            // SAFETY: this is the signature of `cudnnGetVersion` in `cudnn_graph.h`.
            let version = unsafe {
                cudnn.symbol::<unsafe extern "C" fn() -> usize>("cudnnGetVersion").unwrap()()
            };
            assert_eq!(version, 91002);
        });
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn with_both_majors_installed_every_kind_answers_from_one() {
        for (requirement, wants_13) in [(">=11", true), ("13", true), ("12", false)] {
            let toolkit = request_for(&WHEELS_BOTH).cuda(requirement).unwrap().find().unwrap();
            for kind in Kind::ALL {
                let found: Vec<_> =
                    kind.names().filter_map(|name| toolkit.locate(*kind, name).ok()).collect();
                assert!(!found.is_empty(), "{kind}");
                for found in found {
                    assert_eq!(
                        found.path().to_str().unwrap().contains("/cu13/"),
                        wants_13,
                        "{found:?}"
                    );
                }
            }
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_process_that_has_cudart_12_gets_nvrtc_12() {
        let cudart = WHEELS_BOTH.site_packages().join("nvidia/cuda_runtime/lib/libcudart.so.12");
        in_fresh_process(
            &[("VIRTUAL_ENV", &WHEELS_BOTH.prefix()), ("LD_PRELOAD", &cudart)],
            || {
                assert_says(example::compile(&load(this_process(), "nvrtc")).unwrap(), "V12.9.86");
                assert_says(
                    this_process().locate(Kind::Header, "cudart").unwrap().path().display(),
                    "cuda_runtime",
                );
            },
        );
    }
}

mod full {
    use super::*;
    use fixtures::{CONDA_12, CONDA_13, PATHFINDER_ALONE};

    #[test]
    #[ignore = "fetches conda packages"]
    fn conda_12_6_agrees_with_pathfinder() {
        assert_eq!(agree_with_pathfinder(&CONDA_12, &PATHFINDER_ALONE.python()), 23);
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn conda_13_2_agrees_with_pathfinder() {
        assert_eq!(agree_with_pathfinder(&CONDA_13, &PATHFINDER_ALONE.python()), 21);
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn nvrtc_of_conda_12_6_compiles_a_kernel() {
        compiles_a_kernel(&CONDA_12, "V12.6.85");
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn nvrtc_of_conda_13_2_compiles_a_kernel() {
        compiles_a_kernel(&CONDA_13, "V13.2.51");
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn a_copy_of_the_stub_is_not_the_driver_but_the_compatibility_driver_is() {
        let folder = scratch();
        std::fs::copy(
            CONDA_13.prefix().join("lib/stubs/libcuda.so"),
            folder.path().join("libcuda.so.1"),
        )
        .unwrap();
        let compat = CONDA_13.prefix().join("cuda-compat");
        let path = std::env::join_paths([folder.path(), &compat]).unwrap();
        let system = System::new(Platform::current().unwrap()).with_var("LD_LIBRARY_PATH", path);

        let driver = Request::new()
            .system(system.with_sysroot(fixtures::empty()))
            .locate(Kind::Lib, "cuda")
            .unwrap();
        assert_eq!(driver.path(), compat.join("libcuda.so.1"));
        assert_eq!(driver.version().unwrap().major(), 595);
        assert_says(&driver.trail().steps()[0], "is a stub");
    }
}
