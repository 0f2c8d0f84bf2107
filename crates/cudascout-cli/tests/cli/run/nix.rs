//! The setup hook in real Nix builds, with `nix/tests` standing in for nixpkgs.

mod full {
    use std::fs;
    use std::path::{Path, PathBuf};
    use std::process::Command;

    use cudascout_testkit::fixtures::{self, BUILD_TOOLS, WHEELS_13};
    use cudascout_testkit::{Run, assert_says, bare_command, workspace};

    use crate::CUDASCOUT;

    /// Builds a Nix expression with the attributes of `nix/tests` in scope. No earlier result is
    /// reused.
    fn nix_build(expression: &str) -> Run {
        let folder = fixtures::folder().join("nix");
        let arguments = [
            ("command", PathBuf::from(CUDASCOUT)),
            ("wheels", WHEELS_13.site_packages()),
            ("tools", BUILD_TOOLS.prefix().join("bin")),
        ];
        let arguments: String =
            arguments.map(|(name, path)| format!("{name} = {path:?}; ")).concat();
        let (tests, now) = (workspace().join("nix/tests"), std::time::SystemTime::now());
        let expression = format!(
            "with import {tests:?} {{ {arguments} }}; let fresh = {{ time = \"{now:?}\"; }}; in {expression}"
        );

        let mut command = bare_command("nix-build");
        let variables = ["NIX_STORE_DIR", "NIX_STATE_DIR", "NIX_LOG_DIR", "XDG_CACHE_HOME"];
        command.envs(
            variables
                .into_iter()
                .zip(["store", "state", "log", "cache"].map(|name| folder.join(name))),
        );
        command.env("NIX_CONFIG", "sandbox = false\nsubstituters =\nbuild-users-group =");
        // Nix cannot set up a new store from two processes at once.
        static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock();
        let run = Run::of(command.args(["--no-out-link", "--expr", &expression]));
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        run
    }

    /// Returns the log of a build with these attributes, with each store path shortened to its
    /// name.
    fn log_of(attributes: &str, script: &str) -> String {
        let fakes = r#"let
            rt = marked "cuda12.9-cuda_cudart-12.9.79" "" "mkdir include lib; touch include/cuda_runtime.h";
            blas = marked "cuda12.9-libcublas-12.9.1.4-lib" "libcublas-lib" "";
            compiler = marked "cuda12.9-cuda_nvcc-12.9.86" "" "mkdir bin; echo '#!/bin/sh' >bin/nvcc; chmod +x bin/nvcc";
            usual = { nativeBuildInputs = [ hook compiler ]; buildInputs = [ rt blas ]; strictDeps = true; };"#;
        let log = nix_build(&format!("{fakes} in mkDerivation \"test\" (fresh // usual // {{ {attributes} }}) ''{script}\nfor name in $(getAllOutputNames); do mkdir -p ''${{!name}}; done''")).stderr;
        let store = format!("{}/", fixtures::folder().join("nix/store").display());
        let ours = &log[log.rfind("building '").unwrap()..];
        let names = ours.split(&store).enumerate().map(|(index, part)| &part[index.min(1) * 33..]);
        names.collect::<String>().replace("cuda12.9-", "").split_once('\n').unwrap().1.to_owned()
    }

    const SHOW: &str = "printenv CUDAToolkit_ROOT CUDAToolkit_INCLUDE_DIR CUDAHOSTCXX NVCC_PREPEND_FLAGS || true; echo ''${cmakeFlags[*]-}";
    const ROOTS: &str = "cuda_cudart-12.9.79;libcublas-12.9.1.4-lib;cuda_nvcc-12.9.86";

    #[test]
    #[ignore = "needs Nix"]
    fn cmake_builds_through_the_hook_and_no_temporary_path_is_left() {
        for strict in ["true", "false"] {
            let built = nix_build(&format!(
                "cmakeProject (fresh // {{ strictDeps = {strict}; nativeBuildInputs = [ hook nvcc ]; buildInputs = [ cudart nvfatbin ]; }})"
            ));
            assert_eq!(
                Run::ok(&mut bare_command(Path::new(built.stdout.trim()).join("bin/versions"))),
                "13000 13.0"
            );
        }
    }

    #[test]
    #[ignore = "needs Nix"]
    fn split_outputs_are_one_toolkit_that_loads_and_compiles_with_no_home_folder() {
        let script = r#"export PATH=$PATH:${cudascout}/bin
            cudascout list --json | grep -c '"source": "nix"' >$out
            cudascout find lib nvfatbin --json | grep -m1 '"version"' >>$out
            cudascout load cudart nvfatbin | grep -c ' nix ' >>$out
            echo '__global__ void k() {}' >k.cu
            cudascout compile k.cu --emit ptx -o .
            grep -c entry k.ptx >>$out
            test ! -e $HOME"#;
        for hook in ["", "hook"] {
            let built = nix_build(&format!(
                "mkDerivation \"use\" (fresh // {{ nativeBuildInputs = [ {hook} nvcc ]; buildInputs = [ cudart nvfatbin ]; }}) ''{script}''"
            ));
            let printed = fs::read_to_string(built.stdout.trim()).unwrap();
            assert_eq!(printed, "1\n  \"version\": \"13.0.85\",\n2\n1\n");
            assert!(!built.stderr.contains("warning"), "{}", built.stderr);
        }
    }

    #[test]
    #[ignore = "needs Nix"]
    fn a_shell_gets_every_variable_and_the_phases_add_nothing_twice() {
        let expected = format!(
            "{ROOTS}\ncuda_cudart-12.9.79/include\ngcc-wrapper/bin/c++\n\
             --compiler-bindir=gcc-wrapper/bin -Xfatbin=-compress-all -Icuda_cudart-12.9.79/include -Lcuda_cudart-12.9.79/lib\n\
             -DOURS=1 -DCUDAToolkit_INCLUDE_DIR=cuda_cudart-12.9.79/include -DCUDAToolkit_ROOT={ROOTS} \
             -DCUDA_HOST_COMPILER=gcc-wrapper/bin/c++ -DCMAKE_CUDA_HOST_COMPILER=gcc-wrapper/bin/c++\n"
        );
        for structured in ["false", "true"] {
            let attributes =
                format!("__structuredAttrs = {structured}; cmakeFlags = [ \"-DOURS=1\" ];");
            let log = log_of(&attributes, &format!("{SHOW}; runHook preConfigure; {SHOW}"));
            assert_eq!(log.matches(&expected).count(), 2, "{log}");
        }
    }

    #[test]
    #[ignore = "needs Nix"]
    fn the_users_values_are_kept_and_their_compiler_is_named_everywhere() {
        let log = log_of(
            r#"CUDAHOSTCXX = "/my/g++-11"; CUDAToolkit_ROOT = "/mine"; NVCC_PREPEND_FLAGS = "-G";"#,
            SHOW,
        );
        assert_says(&log, &format!("/mine;{ROOTS}\n"));
        assert_says(&log, "\n/my/g++-11\n-G --compiler-bindir=/my/g++-11 -Xfatbin");
        assert_says(&log, "-DCMAKE_CUDA_HOST_COMPILER=/my/g++-11\n");
    }

    #[test]
    #[ignore = "needs Nix"]
    fn the_native_nvcc_comes_before_the_targets_and_cudascout_is_no_root() {
        let targets = r#"(marked "arm-nvcc" "" "mkdir bin; touch bin/nvcc")"#;
        let log = log_of(&format!("buildInputs = [ rt {targets} cudascout ];"), SHOW);
        assert_says(log, "\ncuda_nvcc-12.9.86;cuda_cudart-12.9.79;arm-nvcc\n");
    }

    #[test]
    #[ignore = "needs Nix"]
    fn each_opt_out_leaves_out_its_part() {
        for (name, gone, kept) in [
            ("dontSetupCUDAToolkitCompilers", "gcc-wrapper", ROOTS),
            ("dontCompressFatbin", "-Xfatbin", "-Lcuda_cudart"),
            ("nvccDontPrependCudartFlags", "-Icuda_cudart", "-Xfatbin"),
        ] {
            let log = log_of(&format!("{name} = \"0\"; __structuredAttrs = true;"), SHOW);
            assert!(log.contains(kept) && !log.contains(gone), "{log}");
        }
    }

    #[test]
    #[ignore = "needs Nix"]
    fn it_runs_once_and_only_as_a_native_input() {
        assert_eq!(log_of("nativeBuildInputs = [ ]; buildInputs = [ hook rt ];", SHOW).trim(), "");
        let twice =
            log_of("nativeBuildInputs = [ hook (bare \"copy\" { } \"cp -r ${hook} $out\") ];", "");
        assert_eq!(
            (twice.matches("Sourcing").count(), twice.matches("Skipping").count()),
            (1, 1),
            "{twice}"
        );
    }

    #[test]
    #[ignore = "needs Nix"]
    fn it_warns_of_a_repeated_marker_a_missing_cudart_and_another_major() {
        let log =
            log_of(r#"buildInputs = [ blas (marked "other" "libcublas-lib" "") crt ];"#, SHOW);
        assert_says(&log, "both libcublas-12.9.1.4-lib and other are libcublas-lib");
        assert_says(&log, "cudart is missing");
        assert_says(&log, "cuda13.0-cuda_crt-13.0.88 is left out: it is for CUDA 13, not 12");
        let silenced = log_of("buildInputs = [ ]; nvccDontPrependCudartFlags = true;", "");
        assert!(!silenced.contains("warning"), "{silenced}");
    }

    #[test]
    #[ignore = "needs Nix"]
    fn nix_debug_traces_each_step() {
        let attributes = r#"cudaPropagateToOutput = "out";"#;
        let (quiet, loud) = (
            log_of(attributes, "runHook postFixup"),
            log_of(&format!("{attributes} NIX_DEBUG = 1;"), "runHook postFixup"),
        );
        for expected_text in
            ["hostOffset=-1", "is CUDA's cuda_cudart-out", "CUDAToolkit_ROOT is", "propagating"]
        {
            assert!(
                loud.contains(expected_text) && !quiet.contains(expected_text),
                "{expected_text}: {loud}"
            );
        }
    }

    #[test]
    #[ignore = "needs Nix"]
    fn a_dependant_gets_the_hook_the_paths_and_the_siblings_that_make_no_cycle() {
        let library = r#"mkDerivation "library" (fresh // usual // { outputs = [ "out" "lib" "dev" "doc" ]; cudaPropagateToOutput = "out"; })
            "mkdir $lib $dev $doc; ln -s $dev $doc/refers; runHook postFixup""#;
        let log = log_of(
            &format!("nativeBuildInputs = [ ]; buildInputs = [ ({library}) ];"),
            "printenv CUDAToolkit_ROOT; cat $buildInputs/nix-support/propagated-build-inputs",
        );
        assert_says(
            &log,
            "\ncuda_cudart-12.9.79;libcublas-12.9.1.4-lib\n cuda_cudart-12.9.79 libcublas-12.9.1.4-lib library-lib\n",
        );
    }

    #[test]
    #[ignore = "needs shellcheck"]
    fn the_bash_passes_shellcheck() {
        Run::ok(Command::new("shellcheck").current_dir(workspace()).args([
            "nix/setup-hook.sh",
            "nix/tests/setup.sh",
            ".ci/run",
            "crates/cudascout-testkit/src/unpack-debian.sh",
        ]));
    }
}
