//! The GitHub action's script, with the variables that a runner gives it.

mod pip {
    use std::process::Command;

    use cudascout_testkit::{Run, assert_says, workspace, write};

    use crate::CUDASCOUT;
    use crate::support::Mirror;

    #[test]
    #[ignore = "fetches the installers"]
    fn it_installs_the_command_and_the_locked_toolkit_once_and_sets_up_later_steps() {
        let mirror = Mirror::start();
        Run::ok(&mut mirror.command("one", "install"));
        let path = |name: &str| mirror.machine.path(name);
        let cargo = format!(
            "#!/bin/sh\necho \"$PWD $@\" >> {:?}; mkdir -p \"$4/bin\"; ln -s {CUDASCOUT:?} \"$4/bin\"",
            path("/cargo-log")
        );
        write(path("/runner/cargo"), cargo);
        Run::ok(Command::new("chmod").arg("+x").arg(path("/runner/cargo")));

        let step_with = |name: &str, program: &str| {
            let ours = mirror.command("cache/cudascout/data", "");
            let mut step = Command::new("/bin/bash");
            step.env_clear().envs(ours.get_envs().filter_map(|(name, value)| Some((name, value?))));
            let python = cudascout_testkit::fixtures::PATHFINDER_ALONE.prefix().join("bin");
            step.env(
                "PATH",
                format!("{}:{}:/usr/bin:/bin", path("/runner").display(), python.display()),
            );
            step.envs(
                ["GITHUB_OUTPUT", "GITHUB_ENV", "GITHUB_PATH"].map(|name| (name, path(name))),
            );
            step.envs([("RUNNER_OS", "Linux"), ("RUNNER_ARCH", "X64"), ("PROJECT", "app")])
                .env_remove("CUDASCOUT_DIR");
            step.envs([("CACHE", "true"), ("CACHE_SIZE", "2G"), ("PROGRAM", program)]);
            step.env("RUNNER_TOOL_CACHE", path("/cache")).env("GITHUB_ACTION_PATH", workspace());
            Run::of(step.current_dir(path("/")).arg(workspace().join("action/setup.sh")).arg(name))
        };
        let step = |name| step_with(name, "");
        assert_says(step_with("install", "absent").stderr, "neither a file nor a program");
        assert_eq!(step_with("install", CUDASCOUT).status, Some(0));
        assert!(!path("/cargo-log").exists(), "a given program needs no Rust");

        for name in ["keys", "install", "install"] {
            let step = step(name);
            assert_eq!(step.status, Some(0), "{step:?}");
        }
        assert_eq!(mirror.read("/cargo-log").lines().count(), 1);
        assert_says(mirror.read("/cargo-log"), "/crates/cudascout-cli");
        assert!(mirror.read("/cargo-log").starts_with("/ "));
        let outputs = mirror.read("/GITHUB_OUTPUT");
        let home = outputs.lines().find_map(|line| line.strip_prefix("cuda-home=")).unwrap();
        assert_says(mirror.read("/GITHUB_ENV"), &format!("CUDACXX={home}-cached/bin/nvcc\n"));
        assert_says(mirror.read("/GITHUB_ENV"), "CUDASCOUT_CACHE_SIZE=2G\n");

        assert!(mirror.read("/GITHUB_PATH").ends_with(&format!("{home}-cached/bin\n")));
        assert!(!mirror.read("/GITHUB_ENV").contains("\nPATH="));

        // The folder that the action caches must be the one that cudascout uses for its cache.
        let folder = Run::ok(&mut mirror.command("cache/cudascout/data", "cache dir"));
        let ours = outputs.lines().find_map(|line| line.strip_prefix("folder=")).unwrap();
        let below_cache = folder.strip_prefix(ours).unwrap();
        let action = std::fs::read_to_string(workspace().join("action.yml")).unwrap();
        assert_says(action, &format!("path: ${{{{ steps.keys.outputs.folder }}}}{below_cache}\n"));

        write(path("/app/cudascout.toml"), "cuda = 12.6");
        assert_says(step("install").stderr, "no longer matches");
        step("keys");
        let outputs = mirror.read("/GITHUB_OUTPUT");
        let keys = |name| {
            cudascout_base::distinct(outputs.lines().filter(|line| line.starts_with(name))).len()
        };
        assert_eq!((keys("command="), keys("toolkit="), keys("kernels=")), (1, 2, 1));
    }
}
