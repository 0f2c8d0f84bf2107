//! Tests that a result which one account uploads is a cache hit for another.

use std::fs;

use cudascout_testkit::fixtures::WHEELS_13;
use cudascout_testkit::{Run, assert_says, files_below, scratch};

use super::{Account, in_folder};
use crate::support::Workbench;

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn an_account_with_its_own_home_checkout_toolkit_and_locale_runs_no_compiler() {
        let folder = scratch();
        let script =
            "nvcc -c $PWD/version.cu -lineinfo -MD -o k.o; cc -c -g -march=native $PWD/0.c";
        let first = Account::new(in_folder(folder.path())).writing().with("LC_ALL", "C");
        assert_eq!(first.run("--portable", script), "");

        let second = Account::on(Workbench::with_own_copy(&[&WHEELS_13]), in_folder(folder.path()));
        let second = second.with("LC_ALL", "C.UTF-8");
        let log = second.run("--portable -vv --timings page.html", script);
        assert!(!log.contains(": running ["), "{log}");
        assert_eq!(second.take_counts(["hits", "remote_hits", "misses"]), [2, 2, 0]);
        assert!(["k.o", "0.o"].iter().all(|name| first.read(name) == second.read(name)));
        assert_says(
            String::from_utf8(second.read("k.d")).unwrap(),
            &second.bench.path("version.cu").display().to_string(),
        );
        assert_says(String::from_utf8(second.read("page.html")).unwrap(), "<b>2</b>remote hits");

        // The downloaded results are now in the local cache, so they hit offline. Adding an
        // architecture misses, but reuses the first architecture's steps from the remote.
        second.run("--portable --offline", script);
        assert_eq!(second.take_counts(["hits", "remote_hits", "remote_bytes_read"]), [2, 0, 0]);
        let both =
            "-gencode arch=compute_75,code=[sm_75,compute_75] -gencode arch=compute_90,code=sm_90";
        second.run(
            "--portable",
            &format!("CUDASCOUT_VERIFY=1 nvcc -c $PWD/version.cu -lineinfo {both}"),
        );
        let [misses, steps] = second.take_counts(["misses", "remote_steps_reused"]);
        assert!(misses == 1 && steps >= 2, "{misses} {steps}");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn only_a_writer_writes_and_its_local_hits_fill_a_new_remote() {
        let folder = scratch();
        let first = Account::new(in_folder(folder.path()));
        first.run("", "compile 0 1");
        let first = first.writing();
        first.run("--offline", "compile 2");
        first.run("", "CUDASCOUT_OFFLINE=1 compile 3; CUDASCOUT_REMOTE_WRITE=0 compile 4");
        assert_eq!(files_below(folder.path()).len(), 0);

        first.take_counts([]);
        first.run("", "compile 0 1");
        assert!(matches!(first.take_counts(["hits", "remote_bytes_written"]), [2, (1..)]));
        first.run("", "compile 0 1");
        assert_eq!(first.take_counts(["hits", "remote_bytes_written"]), [2, 0]);

        let second = Account::new(in_folder(folder.path())).with("CUDASCOUT_CACHE_SIZE", 0);
        assert_eq!(second.run("-v", "compile 0 1 2").matches("remote hit").count(), 2);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn each_version_of_a_header_has_its_own_result() {
        let folder = scratch();
        let script = |versions: &str| {
            format!(
                "for version in {versions}; do echo \"enum {{ SHARED = $version }};\" >shared.h; compile 0; done"
            )
        };
        Account::new(in_folder(folder.path())).writing().run("", &script("1 2 3"));
        let second = Account::new(in_folder(folder.path()));
        second.run("", &script("2 4 1 3"));
        assert_eq!(second.take_counts(["remote_hits", "misses"]), [3, 1]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn compile_and_a_launcher_outside_run_share_too() {
        let folder = scratch();
        let [first, second] = [(); 2].map(|()| Account::new(in_folder(folder.path())));
        let compile = "compile version.cu --emit ptx --arch 80 -o out";
        let first = first.writing();
        Run::ok(&mut first.cudascout(compile));
        first.run("", "compile 0");

        Run::ok(&mut second.cudascout(compile));
        let wrapped = Run::of(&mut second.cudascout("wrap cc -c 0.c"));
        assert_eq!((wrapped.status, &*wrapped.stderr), (Some(0), ""));
        assert_eq!(second.read("out/version.ptx"), first.read("out/version.ptx"));
        assert_eq!(second.take_counts(["hits", "remote_hits"])[1], 1);

        // The upload continues in the background after `wrap` has exited.
        let count = || files_below(&folder.path().join("cudascout-v1/ac")).len();
        let (before, start) = (count(), std::time::Instant::now());
        Run::ok(&mut first.cudascout("wrap cc -c 1.c"));
        while count() == before {
            assert!(start.elapsed().as_secs() < 300, "nothing was uploaded");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }

        // `run` waits for an upload, even if the build has changed the remote's settings.
        second.run("", "CUDASCOUT_REMOTE_WRITE=1 cc -c 2.c");
        assert_eq!(count(), before + 2);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_build_script_reaches_the_remote_under_run() {
        let script = "fn main() { cudascout_build::Kernels::new().file(\"version.cu\").default_arch(\"80\").ptx().unwrap(); }";
        let (folder, package) = (
            scratch(),
            crate::compile::cargo::Package::new("shared", &[&WHEELS_13], "", "fn main() {}"),
        );
        fs::write(package.bench.path("build.rs"), script).unwrap();
        let cargo = package.cargo("build");
        let build = |writes: &str| {
            Run::ok(&mut package.bench.cudascout("cache clean"));
            fs::write(package.bench.path("build.rs"), format!("{script} // {writes}")).unwrap();
            let mut run = package.bench.cudascout("run --");
            run.envs(cargo.get_envs().filter_map(|(name, value)| Some((name, value?))));
            run.envs(in_folder(folder.path()))
                .env("CUDASCOUT_REMOTE_WRITE", writes)
                .env("CUDASCOUT_REMOTE_TIMEOUT", "60");
            Run::ok(run.arg(cargo.get_program()).args(cargo.get_args()));
            crate::json(&Run::of(&mut package.bench.cudascout("cache stats --json")))["remote_hits"]
                .clone()
        };
        assert_eq!([build("1"), build("0")], [0, 1]);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_project_file_cannot_name_a_remote() {
        let (folder, account) = (scratch(), Account::new(Vec::new()).writing());
        let project =
            format!("cuda = \"13\"\ncache = true\nremote = \"file://{}\"", folder.path().display());
        fs::write(account.bench.path("cudascout.toml"), project).unwrap();
        let run = Run::of(&mut account.cudascout("run -- cc -c 0.c"));
        assert_says(&run.stderr, "unknown key `remote`");
        assert_eq!((run.status, files_below(folder.path()).len()), (Some(2), 0));
    }
}
