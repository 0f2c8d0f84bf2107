//! Checks what `cudascout run` reports when a build has ended, and how it passes on signals and the
//! exit status.

use cudascout_testkit::{Machine, Run, assert_says};

use crate::{CUDASCOUT, run};

fn with_nvcc() -> Machine {
    Machine::linux().toolkit("/opt/cuda", "13.0").copying_nvcc("/opt/cuda")
}

#[test]
fn the_command_keeps_its_status_and_gets_the_signals() {
    let machine = with_nvcc();
    let status_of = |script: &str| {
        let mut command = machine.command(CUDASCOUT);
        command
            .arg("--sysroot")
            .arg(machine.path("/"))
            .args(["run", "--cache", "--", "/bin/sh", "-c", script]);
        command.status().unwrap()
    };
    assert_eq!(status_of("exit 7").code(), Some(7));
    assert_eq!(
        std::os::unix::process::ExitStatusExt::signal(&status_of("kill -TERM $$")),
        Some(15)
    );
    let ignoring = format!(
        "unset CUDASCOUT_JOURNAL; exec /usr/bin/env --ignore-signal=CHLD {CUDASCOUT} run -- /bin/sh -c 'exit 5'"
    );
    assert_eq!(status_of(&ignoring).code(), Some(5));
    let relayed =
        "trap 'kill $!; exit 9' TERM; /bin/sleep 60 & /bin/sleep 0.5; kill -TERM $PPID; wait";
    assert_eq!(status_of(relayed).code(), Some(9));
}

#[test]
fn a_page_that_cannot_be_written_is_refused_before_the_build() {
    for (page, expected_text) in
        [("Makefile", "must end with .html"), ("gone/t.html", "its folder does not exist")]
    {
        let Run { status, stdout, stderr } =
            run(&with_nvcc(), &format!("run --timings {page} -- /bin/echo built"));
        assert_eq!((status, &*stdout), (Some(2), ""));
        assert_says(stderr, expected_text);
    }
}

mod pip {
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::write;

    use super::*;
    use crate::cache::oracle::Nvcc;

    #[test]
    #[ignore = "fetches wheels"]
    fn a_terminal_gets_one_line_that_offers_portable_only_for_paths() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let last_line = |folder: &str, value: u32| {
            write(
                nvcc.bench.path(folder).join("k.c"),
                "#include \"v.h\"\nconst char *place = __FILE__;",
            );
            write(nvcc.bench.path(folder).join("v.h"), format!("int v = {value};"));
            let mut script = nvcc.bench.command("script");
            script.args([
                "-qec",
                &format!("{CUDASCOUT} run --cache -- cc -c $PWD/{folder}/k.c"),
                "/dev/null",
            ]);
            Run::ok(script.env("NO_COLOR", "1"))
        };
        assert_eq!(last_line("first", 1), "note: cache: 0 hits, 1 miss, 0.0 s saved");
        assert!(last_line("first", 1).starts_with("note: cache: 1 hit, 0 misses, "));
        assert_says(
            last_line("second", 1),
            "different paths caused 1 miss, which `--portable` avoids",
        );
        assert_eq!(last_line("third", 2), "note: cache: 0 hits, 1 miss, 0.0 s saved");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_build_that_goes_round_the_cache_is_told_why() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let script =
            format!("{:?} -c version.cu; cc -c version.c --coverage; cc -c version.c", nvcc.path);
        let said = Run::of(nvcc.bench.cudascout("run --cache -- sh -ec").arg(script)).stderr;
        assert_eq!(said.lines().count(), 2, "{said}");
        assert_says(
            &said,
            &format!("version.cu bypassed the cache: the build starts {}", nvcc.path.display()),
        );
        assert_says(&said, "version.c bypassed the cache: the flag --coverage is not understood");
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_page_has_steps_reasons_and_headers_and_keeps_names_as_text() {
        let nvcc = Nvcc::new(&WHEELS_13);
        write(nvcc.bench.path("<b>&.c"), "#include <stdio.h>");
        let script = "cc -c ./'<b>&.c'; cc -c ./'<b>&.c' '-DX=<script>'; nvcc -c version.cu; nvcc -c version.cu; exit 3";
        let built = Run::of(nvcc.bench.cudascout("run --timings t.html -- sh -ec").arg(script));
        assert_eq!(built.status, Some(3));
        let page = std::fs::read_to_string(nvcc.bench.path("t.html")).unwrap();
        for expected_text in [
            "&lt;b&gt;&amp;.c</div>",
            "the flags changed: `-DX=&lt;script&gt;` is new",
            "title=\"ptxas for sm_75: ",
            "<td>sm_75<td",
            "<td>/usr/include/stdio.h<td",
            "<b>1</b>hits",
            "<svg",
        ] {
            assert_says(&page, expected_text);
        }
        assert!(!page.contains("<script") && !page.contains("<b>&") && !page.contains("://"));
    }
}
