//! The store of packages: sharing between toolkits, offline installs, and data folders that root
//! filled, as in a container image.

mod pip {
    use std::fs;
    use std::os::unix::fs::MetadataExt;
    use std::os::unix::process::CommandExt;
    use std::path::PathBuf;
    use std::process::Command;

    use cudascout_testkit::{Run, assert_says, files_below, write};

    use crate::support::Mirror;

    const NVRTC: &str = "1/nvidia/cuda_nvrtc/lib/libnvrtc.so.12";
    const HEADER: &str = "1/nvidia/cuda_nvrtc/include/nvrtc.h";

    #[test]
    #[ignore = "fetches the installers"]
    fn toolkits_share_their_packages_but_no_edit_and_prune_empties_the_store() {
        let mirror = Mirror::start();
        let in_project = |folder: &str, arguments| {
            Run::of(mirror.with_uv("one", arguments).current_dir(mirror.machine.path(folder)))
        };
        let first = PathBuf::from(in_project("/app", "install").stdout.trim());
        for file in ["cudascout.toml", "cudascout.lock"] {
            write(mirror.machine.path("/other").join(file), mirror.read(&format!("/app/{file}")));
        }
        write(mirror.machine.path("/requests"), "");
        let second = PathBuf::from(in_project("/other", "add cufft").stdout.trim());
        assert!(
            !mirror.read("/requests").contains(".tar.bz2") && first != second && first.exists()
        );

        let original = fs::read(second.join(HEADER)).unwrap();
        fs::write(first.join(HEADER), "mine").unwrap();
        assert_eq!(fs::read(second.join(HEADER)).unwrap(), original);
        let [ours, theirs] = [&first, &second].map(|root| root.join(NVRTC).metadata().unwrap());
        let is_clone = ours.nlink() == 1 && !ours.permissions().readonly();
        assert!(is_clone || ours.ino() == theirs.ino() && ours.permissions().readonly());

        // Flip one bit, so that the library's size is unchanged and only its checksum differs.
        Run::ok(Command::new("chmod").arg("u+w").arg(second.join(NVRTC)));
        let mut library = fs::read(second.join(NVRTC)).unwrap();
        *library.last_mut().unwrap() ^= 1;
        fs::write(second.join(NVRTC), &library).unwrap();
        assert_says(
            in_project("/other", "doctor --quick").stdout,
            "gone or changed: libnvrtc.so.12",
        );
        assert_says(in_project("/other", "install").stderr, "set-aside");
        assert_ne!(fs::read(second.join(NVRTC)).unwrap(), library);

        fs::remove_dir_all(second.join("2")).unwrap();
        assert_says(in_project("/other", "doctor --quick").stdout, "is damaged");
        assert_eq!(in_project("/other", "run -- nvcc").status, Some(0));

        in_project("/app", "install");
        fs::write(first.join(HEADER), original).unwrap();
        ["/app", "/other"]
            .iter()
            .for_each(|folder| fs::remove_dir_all(mirror.machine.path(folder)).unwrap());
        _ = fs::remove_dir_all(mirror.machine.path("/one/compilers-v1"));
        in_project("/", "prune");
        assert!(!first.exists() && !second.exists());
        assert_eq!(
            files_below(&mirror.machine.path("/one/store-v1")),
            [mirror.machine.path("/one/store-v1/.lock")]
        );
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_store_that_was_only_downloaded_installs_where_there_is_no_network() {
        let mirror = Mirror::start();
        for install in ["install", "install 12.4 --no-project"] {
            Run::ok(&mut mirror.with_uv("one", &format!("{install} --download-only")));
        }
        assert!(!mirror.machine.path("/one/locked-v1").exists());
        let closed = |arguments: &str| {
            Run::of(mirror.command("two", &format!("--offline {arguments}")).env("PATH", ""))
        };
        assert_says(closed("install").stderr, "the download cache lacks cuda-");

        write(mirror.machine.path("/requests"), "");
        Run::ok(
            Command::new("cp")
                .arg("-r")
                .args(["/one/store-v1", "/two"].map(|at| mirror.machine.path(at))),
        );
        for arguments in ["run -- nvcc", "install 12.4 --no-project"] {
            let run = closed(arguments);
            assert_eq!(run.status, Some(0), "{run:?}");
        }
        assert_eq!(mirror.read("/requests"), "");
    }

    #[test]
    #[ignore = "fetches the installers"]
    fn a_folder_that_root_filled_serves_another_user_who_has_no_home() {
        let mirror = Mirror::start();
        let (root, program) = (mirror.machine.root(), mirror.machine.path("/cudascout"));
        Run::ok(&mut mirror.with_uv("one", "install"));
        fs::remove_dir_all(root.join("one/homes-v1")).unwrap();
        fs::copy(crate::CUDASCOUT, &program).unwrap();
        Run::ok(
            Command::new("sh")
                .args(["-ec", "chmod -R a+rX .; chmod -R a-w one; mkdir -m 1777 tmp"])
                .current_dir(root),
        );

        let before = files_below(&root.join("one"));
        for arguments in ["install --locked", "run -- nvcc", "run --cache -- nvcc", "home"] {
            let mut job = Command::new(&program);
            job.env_clear()
                .envs([("CUDASCOUT_DIR", root.join("one")), ("TMPDIR", root.join("tmp"))]);
            // Root ignores permissions, so run as `nobody` instead.
            if root.metadata().unwrap().uid() == 0 {
                job.uid(65534).gid(65534);
            }
            let printed = Run::ok(
                job.current_dir(root.join("app"))
                    .arg("--sysroot")
                    .arg(root)
                    .args(arguments.split(' ')),
            );
            assert!(
                arguments != "home" || printed.starts_with(root.join("tmp").to_str().unwrap()),
                "{printed}"
            );
        }
        assert_eq!(files_below(&root.join("one")), before);
        Run::ok(Command::new("chmod").args(["-R", "u+w"]).arg(root));
    }
}
