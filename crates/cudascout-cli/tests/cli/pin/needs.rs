//! `add`, `remove`, `lock`, `update`, and a `run` that installs, with the real installers and a
//! small mirror.

mod pip {
    use std::fs;

    use cudascout_testkit::{Machine, Run, assert_says, write};

    use crate::support::Mirror;

    const FILE: &str = "/app/cudascout.toml";
    const LOCK: &str = "/app/cudascout.lock";

    fn with_cudnn(machine: Machine) -> Machine {
        ["9.7.1", "9.8.0", "9.10.2"].iter().fold(machine, |machine, version| {
            machine.files(
                &format!("/packages/wheels/nvidia_cudnn_cu12-{version}/nvidia/cudnn"),
                "lib/libcudnn.so.9 include/cudnn.h",
            )
        })
    }

    /// Returns the versions of a package in the lock, one for each platform.
    fn locked(mirror: &Mirror, package: &str) -> Vec<String> {
        let start = format!("name = \"{package}\", version = \"");
        mirror
            .read(LOCK)
            .split(&start)
            .skip(1)
            .map(|rest| rest.split('"').next().unwrap().to_owned())
            .collect()
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_need_gets_its_version_keeps_it_until_an_update_and_goes_when_it_is_removed() {
        let mirror = Mirror::with(with_cudnn);
        let cudascout = |arguments| Run::of(&mut mirror.with_uv("one", arguments));
        let cudnn = || locked(&mirror, "nvidia-cudnn-cu12");
        assert_eq!(cudascout("add cudnn>=9.8,<9.10 cufft").status, Some(0));
        assert_eq!(
            mirror.read(FILE),
            "cuda = 12.4 # ours\nneed = [\"cudnn>=9.8,<9.10\", \"cufft\"]\n"
        );
        assert_eq!(cudnn(), ["9.8.0"; 3]);

        write(mirror.machine.path(FILE), mirror.read(FILE).replace(">=9.8,<9.10", ""));
        assert_says(cudascout("lock --check").stderr, "no longer matches");
        assert_says(cudascout("lock").stdout, "cudascout.lock");
        assert_eq!(
            (cudascout("lock --check").status, cudnn()),
            (Some(0), vec!["9.8.0".to_owned(); 3])
        );
        cudascout("update cudnn");
        assert_eq!(cudnn(), ["9.10.2"; 3]);

        let before = [FILE, LOCK].map(|file| mirror.read(file));
        for (refused, expected_text) in [
            ("add cudnn==8", "nvidia-cudnn-cu12"),
            ("remove nccl", "does not list `nccl`"),
            ("update nccl", "does not list `nccl`"),
        ] {
            assert_says(cudascout(refused).stderr, expected_text);
            assert_eq!([FILE, LOCK].map(|file| mirror.read(file)), before);
        }
        cudascout("remove cuDNN");
        assert_eq!(mirror.read(FILE), "cuda = 12.4 # ours\nneed = [\"cufft\"]\n");
        assert!(cudnn().is_empty() && cudascout("find lib cudnn").status == Some(1));
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_lock_whose_package_is_outside_its_bounds_on_any_platform_is_out_of_date() {
        let mirror = Mirror::with(with_cudnn);
        Run::ok(&mut mirror.with_uv("one", "add cudnn==9.8"));
        write(mirror.machine.path(LOCK), mirror.read(LOCK).replacen("9.8.0", "9.7.1", 1));
        assert_says(Run::of(&mut mirror.with_uv("one", "lock --check")).stderr, "aarch64-linux");
        Run::ok(&mut mirror.with_uv("one", "lock"));
        assert_eq!(locked(&mirror, "nvidia-cudnn-cu12"), ["9.8.0"; 3]);
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn the_cache_of_wheels_that_a_shell_was_given_follows_the_projects_toolkit() {
        let mirror = Mirror::start();
        let cudascout = |arguments| {
            Run::ok(
                mirror
                    .with_uv("one", arguments)
                    .env_remove("PIP_NO_CACHE_DIR")
                    .env("PIP_CACHE_DIR", mirror.machine.path("/pip")),
            )
        };
        let pin = |command| [command, "install"].map(cudascout);
        pin("pin --arch 80");
        let built = std::path::PathBuf::from(cudascout("run -- /usr/bin/printenv PIP_CACHE_DIR"))
            .join("wheels/built.whl");
        write(&built, "");
        pin("pin --arch 90");
        assert!(!built.exists());
        pin("pin --arch 80");
        assert!(built.exists());
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn gcc_may_have_a_version() {
        let mirror = Mirror::with(|machine| {
            machine.files("/packages/conda/linux-64/gxx_impl_linux-64-13.3.0", "bin/g++")
        });
        for (need, version) in [("gcc>=11", "12.4.0"), ("gcc==13", "13.3.0")] {
            Run::ok(&mut mirror.with_uv("one", &format!("pin --with {need}")));
            Run::ok(&mut mirror.with_uv("one", "lock"));
            assert_eq!(locked(&mirror, "gxx_impl_linux-64"), [version]);
        }
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_dry_run_and_a_failed_first_add_write_nothing() {
        let mirror = Mirror::start();
        let planned = Run::ok(&mut mirror.with_uv("one", "install --dry-run --with cufft"));
        assert_says(planned, "would fetch nvidia-cufft-cu12 11.2.1");
        assert_eq!([FILE, LOCK].map(|file| mirror.read(file)), ["cuda = 12.4 # ours\n", ""]);
        assert!(!mirror.machine.path("/one/locked-v1").exists());

        fs::remove_file(mirror.machine.path(FILE)).unwrap();
        assert_eq!(Run::of(&mut mirror.with_uv("one", "add nccl --cuda 12.4")).status, Some(1));
        assert!(!mirror.machine.path(FILE).exists());
        Run::ok(&mut mirror.with_uv("one", "add cufft --cuda 12.4"));
        assert_eq!(mirror.read(FILE), "cuda = \"12.4\"\nneed = [\"cufft\"]\n");
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_platform_that_the_mirror_lacks_keeps_its_packages() {
        let mirror = Mirror::with(|machine| {
            machine.files("/packages/conda/linux-64/cuda-cuobjdump-12.4.127", "bin/cuobjdump")
        });
        Run::ok(&mut mirror.with_uv("one", "lock"));
        assert_says(
            Run::of(&mut mirror.with_uv("one", "add cuobjdump")).stderr,
            "keeps its old packages for aarch64-linux",
        );
        assert_eq!(
            (locked(&mirror, "cuda-nvcc-impl").len(), locked(&mirror, "cuda-cuobjdump").len()),
            (3, 1)
        );
        assert_says(
            Run::of(&mut mirror.with_uv("one", "lock --check")).stderr,
            "no packages for aarch64-linux, or not all",
        );
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn run_installs_a_lock_as_it_is_but_no_package_of_a_strangers() {
        let mirror = Mirror::with(|machine| {
            machine.files("/packages/conda/linux-64/stranger-1.0", "bin/nvprune")
        });
        Run::ok(&mut mirror.with_uv("one", "lock"));
        let lock = mirror.read(LOCK);
        let first = Run::of(&mut mirror.with_uv("one", "run -- nvcc"));
        assert_says(first.stderr, "installing the toolkit that cudascout.lock names");
        assert_eq!((first.status, mirror.read(LOCK)), (Some(0), lock.clone()));
        assert!(!Run::of(&mut mirror.with_uv("one", "run -- nvcc")).stderr.contains("installing"));

        let index: serde_json::Value =
            serde_json::from_str(&mirror.read("/served/conda/linux-64/repodata.json")).unwrap();
        let hash = &index["packages"]["stranger-1.0-0.tar.bz2"]["sha256"];
        let line = format!(
            r#"{{ name = "stranger", version = "1.0", build = "0", subdir = "linux-64", format = "tar.bz2", sha256 = {hash} }},"#
        );
        write(mirror.machine.path(LOCK), lock.replace("conda = [", &format!("conda = [{line}")));
        assert_says(
            Run::of(&mut mirror.with_uv("one", "run -- nvcc")).stderr,
            "names `stranger`, which is neither a CUDA package",
        );
        assert!(!mirror.read("/requests").contains("stranger"));
        Run::ok(&mut mirror.with_uv("one", "install --locked"));

        write(mirror.machine.path(LOCK), &lock);
        write(mirror.machine.path(FILE), "cuda = 12.4\nneed = [\"cufft\"]");
        assert_says(
            Run::of(&mut mirror.with_uv("one", "run -- nvcc")).stderr,
            "bring it up to date: cudascout install",
        );
        assert_eq!(mirror.read(LOCK), lock);
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn locking_heeds_pips_extra_index_and_leaves_out_a_wheels_python_libraries() {
        let mirror = Mirror::with(|machine| {
            (machine.files("/packages/wheels/numpy-2.0", "numpy/__init__.py")).file(
                "/packages/wheels/nvidia_cufft_cu12-11.2.1/REQUIRES",
                "Requires-Dist: numpy\n",
            )
        });
        let mut lock = mirror.command("one", "add cufft");
        lock.env("PIP_INDEX_URL", format!("{}/nothing", mirror.address));
        Run::ok(lock.env("PIP_EXTRA_INDEX_URL", format!("{}/simple", mirror.address)));
        assert_eq!(
            (locked(&mirror, "nvidia-cufft-cu12").len(), locked(&mirror, "numpy").len()),
            (3, 0)
        );
        assert_says(
            Run::of(&mut mirror.command("one", "--toolkit /usr install")).stderr,
            "--toolkit",
        );
    }
}
