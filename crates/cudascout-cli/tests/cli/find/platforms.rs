//! Tests on other platforms: Arm under qemu, and Debian's CUDA packages in a sysroot.

mod full {
    use cudascout_testkit::fixtures::{self, ARM_13, WHEELS_13};
    use cudascout_testkit::{Run, assert_says, bare_command, cross, scratch, workspace};

    use crate::{CUDASCOUT, json};

    /// Returns a `PYTHONPATH` with wheels for the host and for Arm. The host's come first, so that
    /// only their architecture can rule them out.
    fn both_architectures() -> String {
        format!("{}:{}", WHEELS_13.site_packages().display(), ARM_13.prefix().display())
    }

    #[test]
    #[ignore = "needs qemu and a cross compiler"]
    fn the_arm_build_loads_the_arm_runtime() {
        let mut cargo = cross::cargo("run", cross::ARM);
        cargo.args(["--package", "cudascout-cli", "--", "load", "cudart", "--json"]);
        let loaded = json(&Run::of(cargo.env("PYTHONPATH", both_architectures())));
        let cudart = ARM_13.prefix().join("nvidia/cu13/lib/libcudart.so.13");
        assert_eq!(loaded["loaded"][0]["path"], cudart.to_str().unwrap());
    }

    #[test]
    #[ignore = "needs qemu and a cross compiler"]
    fn the_example_cross_builds_with_the_hosts_nvcc_and_runs_under_qemu() {
        let (mut cargo, data) = (cross::cargo("run", cross::ARM), scratch());
        cargo.args(["--package", "kernels"]).current_dir(workspace().join("examples"));
        cargo.env("PYTHONPATH", both_architectures()).env("CUDASCOUT_DIR", data.path());
        assert_says(Run::ok(cargo.env("CUDASCOUT_ARCH", "sm_90")), "CUDA runtime 13.0");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_library_of_the_hosts_architecture_is_never_borrowed_for_arm() {
        let mut find = bare_command(CUDASCOUT);
        find.args(["find", "lib", "cublas", "--target", cross::ARM, "--sysroot"])
            .arg(fixtures::empty());
        let run = Run::of(find.env("PYTHONPATH", both_architectures()));
        assert_eq!(run.status, Some(1));
        assert_says(run.stderr, "libcublas.so.13: is built for x86_64-linux");
    }

    #[test]
    #[ignore = "fetches Debian's packages"]
    fn debians_toolkit_is_found_whole_and_its_false_root_misleads_nothing() {
        let root = fixtures::debian();
        let mut doctor = bare_command(CUDASCOUT);
        // The exit code is not checked: it depends on whether this machine has a gcc old enough for
        // Debian's nvcc.
        assert_says(
            Run::of(doctor.arg("doctor").arg("--sysroot").arg(&root)).stdout,
            "NVRTC compiles a kernel",
        );

        let routes = [
            ("PATH", "/none"),
            ("PATH", "usr/bin"),
            ("CUDA_HOME", "usr/lib/cuda"),
            ("CUDASCOUT_TOOLKIT", "usr/lib/cuda"),
        ];
        for (variable, path) in routes {
            let ask = |arguments: &str| {
                let mut command = bare_command(CUDASCOUT);
                command
                    .env_remove("PATH")
                    .env(variable, root.join(path))
                    .arg("--sysroot")
                    .arg(&root);
                json(&Run::of(command.args(arguments.split(' ')).arg("--json")))
            };
            let list = ask("list");
            assert_eq!(list["installations"].as_array().unwrap().len(), 1, "{list:#}");
            assert_eq!(list["driver"]["version"], "535.261.03");
            for (what, expected) in [
                ("lib cudart", "lib/x86_64-linux-gnu/libcudart.so.11.0"),
                ("lib nvrtc", "lib/x86_64-linux-gnu/libnvrtc.so.11.2"),
                ("lib nvrtc-builtins", "lib/x86_64-linux-gnu/libnvrtc-builtins.so.11.8"),
                ("lib nvvm", "lib/x86_64-linux-gnu/libnvvm.so.4"),
                ("lib nvjpeg", "lib/x86_64-linux-gnu/libnvjpeg.so.11"),
                ("static cudadevrt", "lib/x86_64-linux-gnu/libcudadevrt.a"),
                ("header cudart", "include"),
                ("header crt", "include"),
                ("tool nvcc", "bin/nvcc"),
                ("tool ptxas", "bin/ptxas"),
                ("tool cicc", "lib/nvidia-cuda-toolkit/bin/cicc"),
                ("bitcode device", "lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc"),
            ] {
                let found = ask(&format!("find {what}"));
                assert_eq!(
                    found["path"],
                    root.join("usr").join(expected).to_str().unwrap(),
                    "{variable}"
                );
                assert_eq!((&found["cuda"], &found["borrowed"]), (&"11.8".into(), &false.into()));
            }
        }
    }
}
