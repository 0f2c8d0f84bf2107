//! Lock files and failed installs, with the real installers and a small mirror.

mod pip {
    use std::process::{Command, Stdio};

    use cudascout_testkit::{Machine, Run, assert_says, files_below, write};

    use crate::support::Mirror;

    const LOCK: &str = "/app/cudascout.lock";

    /// Asserts that `install` fails with `cause` in its message, installs nothing, and leaves the
    /// lock file unchanged.
    #[track_caller]
    fn assert_fails(mirror: &Mirror, data: &str, install: &mut Command, cause: &str) {
        let lock = mirror.read(LOCK);
        _ = std::fs::remove_dir_all(mirror.machine.path(&format!("/{data}/store-v1")));
        let failed = Run::of(install);
        assert_eq!(failed.status, Some(1), "{failed:?}");
        assert_says(failed.stderr.to_lowercase(), cause);
        let left = files_below(&mirror.machine.path(&format!("/{data}/locked-v1")));
        assert!(left.iter().all(|file| file.ends_with(".lock")), "{left:?}");
        assert_eq!(mirror.read(LOCK), lock);
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_need_that_is_named_by_its_file_matches_its_lock() {
        let mirror = Mirror::start();
        for arguments in ["install --with cuda_runtime.h", "install --locked"] {
            Run::ok(&mut mirror.command("one", arguments));
        }
        assert_says(mirror.read(LOCK), r#"need = ["cuda_runtime.h"]"#);
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_lock_has_three_platforms_and_no_address_and_then_needs_no_network() {
        let mirror = Mirror::start();
        Run::ok(&mut mirror.command("one", "install"));
        let lock = mirror.read(LOCK);
        for expected_text in [
            "cuda = \"12.4.1\"",
            "[platform.aarch64-linux]",
            "[platform.x86_64-linux]",
            "[platform.x86_64-windows]",
            "subdir = \"win-64\"",
            "gxx_impl_linux-aarch64",
        ] {
            assert_says(&lock, expected_text);
        }
        assert!(!lock.contains("127.0.0.1") && !lock.contains("gxx_impl_win"));

        let requests = mirror.read("/requests");
        for arguments in ["install", "install --locked", "install 12.4", "run -- nvcc"] {
            Run::ok(&mut mirror.command("one", arguments));
        }
        assert_eq!((mirror.read("/requests"), mirror.read(LOCK)), (requests, lock));
        Run::ok(&mut mirror.with_uv("two", "install --locked"));
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn the_locked_toolkit_borrows_only_from_the_projects_python_and_keeps_its_home() {
        let mirror = Mirror::start();
        let find = |what: &str| {
            Run::of(
                mirror
                    .command("one", &format!("find {what}"))
                    .env("VIRTUAL_ENV", mirror.machine.path("/app/.venv")),
            )
        };
        let others = Machine::linux()
            .toolkit("/opt/cuda", "12.4")
            .files("/opt/cuda/lib64", "libcufft.so.11")
            .venv("/app/.venv");
        let others = others.wheel(
            &Machine::site("/app/.venv"),
            "nvidia_curand_cu12-10.3.5",
            "nvidia/curand",
            "lib/libcurand.so.10",
        );
        Run::ok(
            Command::new("cp").arg("-r").arg(others.root().join(".")).arg(mirror.machine.root()),
        );
        assert_says(find("tool nvcc").stdout, "/opt/cuda/bin/nvcc");

        let first = Run::ok(&mut mirror.command("one", "install"));
        let home = Run::ok(&mut mirror.command("one", "home"));
        assert_says(find("tool nvcc").stdout, &first);
        assert_eq!(find("lib curand").status, Some(1));
        assert_says(find("lib cufft").stderr, "add it: cudascout install --with cufft\n");

        let second = Run::ok(&mut mirror.command("one", "install --with cufft"));
        assert_eq!(mirror.read("/app/cudascout.toml"), "cuda = 12.4 # ours\nneed = [\"cufft\"]\n");
        assert_says(find("lib cufft").stdout, &second);
        assert_eq!(Run::ok(&mut mirror.command("one", "home")), home);
        assert!(!std::path::Path::new(&first).exists());

        write(
            mirror.machine.path("/app/cudascout.toml"),
            mirror.read("/app/cudascout.toml") + "python = \".venv\"",
        );
        assert_says(find("lib curand").stdout, "/app/.venv/");
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_wrong_hash_a_lost_mirror_and_a_full_disk_are_named_and_change_nothing() {
        let mirror = Mirror::start();
        Run::ok(&mut mirror.command("one", "install"));
        let lock = mirror.read(LOCK);
        for package in ["cuda-nvcc-impl", "nvidia-cuda-nvrtc-cu12"] {
            let spoil = |line: &str| match line
                .split_once("sha256 = ")
                .filter(|_| line.contains(package))
            {
                Some((start, _)) => format!("{start}sha256 = \"{}\" }},\n", "0".repeat(64)),
                None => format!("{line}\n"),
            };
            write(mirror.machine.path(LOCK), String::from_iter(lock.lines().map(spoil)));
            assert_fails(&mirror, "two", &mut mirror.command("two", "install --locked"), "hash");
            assert_fails(&mirror, "two", &mut mirror.with_uv("two", "install --locked"), "hash");
        }
        write(mirror.machine.path(LOCK), &lock);

        let mut lost = mirror.command("two", "install --locked");
        assert_fails(
            &mirror,
            "two",
            lost.env("CUDASCOUT_CONDA_MIRROR", "http://127.0.0.1:1/conda"),
            "connect",
        );

        let install = mirror.command("two", "install --locked");
        let mut full = Command::new("/bin/sh");
        full.args(["-c", "trap '' XFSZ; ulimit -f 500; exec \"$@\"", "sh"])
            .arg(install.get_program())
            .args(install.get_args());
        full.env_clear().envs(install.get_envs().filter_map(|(name, value)| Some((name, value?))));
        assert_fails(
            &mirror,
            "two",
            full.current_dir(mirror.machine.path("/app")),
            "file too large",
        );

        write(mirror.machine.path("/app/cudascout.toml"), "cuda = 12.4\nneed = \"cufft\"");
        assert_fails(
            &mirror,
            "two",
            &mut mirror.command("two", "install --locked"),
            "cudascout.toml:2: cudascout.lock no longer matches",
        );
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn of_installs_at_once_one_is_interrupted_and_the_others_share_one_toolkit() {
        use std::os::unix::process::CommandExt;
        cudascout_testkit::heed_interrupts();
        let mirror = Mirror::start();
        Run::ok(&mut mirror.command("one", "install"));
        let start = || {
            mirror
                .command("two", "install --locked")
                .process_group(0)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        };
        let folder = mirror.machine.path("/two/locked-v1");
        let names = || cudascout_base::files::names(&folder, |name| name != ".lock").unwrap();

        let mut victim = start();
        while names().is_empty() {
            std::thread::yield_now();
        }
        let others = [start(), start()];
        Run::ok(Command::new("bash").args(["-c", &format!("kill -INT -- -{}", victim.id())]));
        assert!(!victim.wait().unwrap().success());
        for mut other in others {
            assert!(other.wait().unwrap().success());
        }
        assert_eq!(names().len(), 1);
        Run::ok(&mut mirror.command("two", "run -- nvcc"));
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_new_need_keeps_the_pins_and_a_moved_project_its_toolkit() {
        let mirror = Mirror::start();
        Run::ok(&mut mirror.command("one", "install"));
        write(mirror.machine.path(LOCK), mirror.read(LOCK).replace("\"12.4.0\"", "\"12.3.0\""));
        let toolkit = Run::ok(&mut mirror.command("one", "install --need cufft"));
        assert_says(mirror.read(LOCK), "\"12.3.0\"");
        assert_says(mirror.read(LOCK), "nvidia-cufft-cu12");

        std::fs::rename(mirror.machine.path("/app"), mirror.machine.path("/moved")).unwrap();
        let moved = |arguments| {
            Run::of(mirror.command("one", arguments).current_dir(mirror.machine.path("/moved")))
        };
        assert_eq!(moved("home").status, Some(0));
        assert!(!moved("prune").stdout.contains(&toolkit));
        assert_says(moved("install --locked --cuda 13").stderr, "--locked cannot install CUDA 13");
        assert_says(moved("install --with all").stderr, "cannot have `all`");

        for file in ["/moved/cudascout.lock", "/moved/cudascout.toml"] {
            let text = mirror
                .read(file)
                .replace("cuda = \"12.4.1\"", "cuda = \"12.9\"")
                .replace("= 12.4", "= 12.9");
            write(mirror.machine.path(file), text);
        }
        assert_says(
            moved("install --locked").stderr,
            "says CUDA 12.9, but has the packages of 12.4.1",
        );
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn neither_a_repair_nor_uninstalling_loses_a_file_of_the_users() {
        let mirror = Mirror::start();
        let cudascout = |arguments: &str| {
            Run::ok(&mut mirror.command("one", &format!("{arguments} --no-project")))
        };
        let layer = "/one/toolkits-v1/12.4/2";
        cudascout("install 12.4");
        for file in ["include/crt/host_config.h", "bin/cudafe++", "lib64/libmine.so"] {
            write(mirror.machine.path(&format!("{layer}/{file}")), "mine");
        }
        cudascout("install 12.4");
        assert_eq!(mirror.read(&format!("{layer}/include/crt/host_config.h")), "mine");
        assert_ne!(mirror.read(&format!("{layer}/bin/cudafe++")), "mine");

        cudascout("uninstall 12.4");
        let kept = files_below(&mirror.machine.path("/one/set-aside"));
        let kept: Vec<_> = kept.iter().map(|file| mirror.machine.unroot(file.display())).collect();
        let expected = [
            "1/12.4/2/bin/cudafe++",
            "2/12.4/2/include/crt/host_config.h",
            "2/12.4/2/lib64/libmine.so",
        ];
        assert_eq!(kept, expected.map(|file| format!("/one/set-aside/{file}")));
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_proxy_applies() {
        let mirror = Mirror::start();
        let mut install = mirror.command("one", "install 12.4 --no-project");
        install
            .env("http_proxy", &mirror.address)
            .env("CUDASCOUT_CONDA_MIRROR", "http://mirror.invalid/conda");
        Run::ok(install.env("no_proxy", "127.0.0.1"));
        assert_says(
            mirror.read("/requests"),
            "http://mirror.invalid/conda/linux-64/cuda-nvcc-impl",
        );
    }
}
