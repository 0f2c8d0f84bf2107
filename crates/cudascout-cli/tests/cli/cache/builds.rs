//! Builds unmodified projects under `cudascout run --cache`, and together with sccache and ccache.

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::{Run, write};

use crate::support::Workbench;
use crate::{CUDASCOUT, json};

/// A script for each build system that compiles `version.cu` once and runs the program.
const BUILDS: [(&str, &str); 4] = [
    ("cmake", "cmake -G Ninja -B out >&2; cmake --build out >&2; out/app"),
    ("meson", "meson setup out >&2; meson compile -C out >&2; out/app"),
    ("make", "make -s; ./app"),
    ("cc", "cd cc; CARGO_TARGET_DIR=../../target cargo run -q"),
];

fn checkout(bench: &Workbench, folder: &str) {
    let file = |name: &str, text: &str| write(bench.path(folder).join(name), text);
    file(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.24)\nproject(app CUDA)\nadd_executable(app version.cu)",
    );
    file(
        "meson.build",
        "project('app', 'cuda', default_options: ['buildtype=release'])\nexecutable('app', 'version.cu')",
    );
    file(
        "Makefile",
        "app: version.o\n\t$(NVCC) -o $@ $<\nversion.o: version.cu\n\t$(CUDA_HOME)/bin/nvcc -c $(abspath $<)",
    );
    Run::ok(bench.command("cp").args(["-r", "version.cu", "cc", folder]));
}

fn count(bench: &Workbench, name: &str) -> u64 {
    json(&Run::of(&mut bench.cudascout("cache stats --json")))[name].as_u64().unwrap()
}

fn each_build_system_reuses_a_first_checkouts_work(fixture: &'static Fixture, version: u32) {
    let bench = Workbench::new(&[fixture]);
    for (name, script) in BUILDS {
        let [_, hits] = ["first", "second"].map(|which| {
            let (folder, before) = (format!("{which}-{name}"), count(&bench, "hits"));
            checkout(&bench, &folder);
            let printed = bench.shell("--cache", &format!("cd {folder}; {script}"));
            assert_eq!(printed, format!("runtime {version}, headers {version}"));
            count(&bench, "hits") - before
        });
        assert!(hits > 0, "{name}: {}", Run::ok(&mut bench.cudascout("cache stats")));
    }
}

mod pip {
    use fixtures::WHEELS_13;

    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn on_13_0() {
        each_build_system_reuses_a_first_checkouts_work(&WHEELS_13, 13000);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_build_folder_outlives_the_option_and_wrap_is_a_launcher() {
        let bench = Workbench::new(&[&WHEELS_13]);
        checkout(&bench, "app");
        let compiles = || count(&bench, "hits") + count(&bench, "misses");
        bench.shell("--cache", "cd app; cmake -B out");
        let before = compiles();
        Run::ok(bench.command("make").args(["-C", "app/out"]));
        assert_eq!(compiles(), before);

        let launcher = format!("'-DCMAKE_CUDA_COMPILER_LAUNCHER={CUDASCOUT};wrap'");
        for options in ["", "--cache"] {
            let before = compiles();
            bench
                .shell(options, &format!("cd app; cmake -B out {launcher}; make -C out clean app"));
            assert_eq!(compiles(), before + 1);
        }
    }
}

mod full {
    use std::net::TcpListener;
    use std::process::{Child, Command, Stdio};

    use super::*;

    #[test]
    #[ignore = "fetches conda packages"]
    fn on_12_4() {
        each_build_system_reuses_a_first_checkouts_work(&fixtures::CONDA_12_4, 12040);
    }

    /// A server process that the test started. It is killed when this value is dropped.
    struct Server(Child);

    impl Server {
        fn start(command: &mut Command, is_ready: impl Fn() -> bool) -> Self {
            let mut server = Self(command.stdout(Stdio::null()).spawn().unwrap());
            while !is_ready() {
                assert_eq!(server.0.try_wait().unwrap(), None);
                std::thread::sleep(std::time::Duration::from_millis(20));
            }
            server
        }
    }

    impl Drop for Server {
        fn drop(&mut self) {
            _ = self.0.kill().and_then(|()| self.0.wait());
        }
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn a_team_shares_through_sccache_and_redis_and_either_cache_may_stand_in_front() {
        let bench = Workbench::new(&[&fixtures::CONDA_12]);
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let mut redis =
            bench.command(fixtures::REDIS.prefix().join("bin/redis-server").to_str().unwrap());
        redis.args(["--bind", "127.0.0.1", "--save", "", "--port", &address.port().to_string()]);
        let _redis = Server::start(&mut redis, || std::net::TcpStream::connect(address).is_ok());

        let [sccache, ccache] =
            [(fixtures::SCCACHE, "bin/sccache"), (fixtures::CCACHE, "bin/ccache")]
                .map(|(fixture, name)| fixture.prefix().join(name).display().to_string());
        // Runs `script` as if on a new machine, with a fresh sccache server and an empty local
        // cache. Returns the number of sccache hits.
        let on_new_machine = |name: &str, script: &str| {
            let socket = bench.path(&format!("{name}.socket"));
            let mut server = bench.command(&sccache);
            server
                .env("SCCACHE_REDIS_ENDPOINT", format!("redis://{address}"))
                .env("SCCACHE_SERVER_UDS", &socket);
            server.envs([("SCCACHE_START_SERVER", "1"), ("SCCACHE_NO_DAEMON", "1")]);
            let _server = Server::start(&mut server, || socket.exists());
            Run::ok(&mut bench.cudascout("cache clean"));
            let stats = bench.shell(
                "--cache",
                &format!("export SCCACHE_SERVER_UDS={socket:?} CCACHE_DIR=$PWD/ccache; {{ {script}; }} >&2; {sccache} -s --stats-format json"),
            );
            let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
            stats["stats"]["cache_hits"]["counts"]["CUDA"].as_u64().unwrap_or(0)
        };
        let build = |compiler: &str| {
            format!(
                "rm -f version.o; {compiler} -c version.cu -o version.o; nvcc version.o; ./a.out"
            )
        };
        let behind = build(&format!("CUDASCOUT_LAUNCHER={sccache} nvcc"));
        assert_eq!(on_new_machine("mine", &behind), 0);
        assert_eq!(on_new_machine("yours", &format!("{behind}; {behind}")), 1);
        assert_eq!(count(&bench, "hits"), 1);

        let by_cargo = format!(
            "RUSTC_WRAPPER={sccache} {CUDASCOUT} compile version.cu --emit obj --arch 80 -o out"
        );
        assert_eq!(["first", "second"].map(|name| on_new_machine(name, &by_cargo)), [0, 1]);

        on_new_machine(
            "front",
            &[&sccache, &ccache].map(|cache| build(&format!("{cache} $NVCC -DFRONT"))).join("; "),
        );
        assert_eq!(
            count(&bench, "misses"),
            1,
            "ccache hands its miss on, and sccache runs the steps itself"
        );
    }

    mod repeats {
        use super::*;

        #[test]
        #[ignore = "fetches conda packages"]
        fn on_12_9() {
            each_build_system_reuses_a_first_checkouts_work(&fixtures::CONDA_12_9, 12090);
        }

        #[test]
        #[ignore = "fetches wheels"]
        fn on_the_newest_release() {
            each_build_system_reuses_a_first_checkouts_work(&fixtures::NEWEST_COMPILER, 13050);
        }
    }
}
