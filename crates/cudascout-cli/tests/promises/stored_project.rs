//! A project, its lock, its toolkit, its gcc and its homes still work as commit 18b5e62 left them.
//!
//! `stored_project.json` has what that commit's command wrote, with `--sysroot /tmp/m` and no gcc, for
//! `install --with cufft`, `home` and `env --cache`. It must never be made again with newer code.

use std::collections::BTreeMap;
use std::fs;

use cudascout_testkit::{Machine, Run, assert_says, files_below};

use crate::stored::{CUDASCOUT, Home, LISTED_ROOT};

const TOOLKIT: &str = "/data/locked-v1/72c77b489902fd1e02723cac7b211970";
const GCC: &str = "/data/compilers-v1/gcc-12-2317fc0239ccdff0";
const HOME: Home = Home {
    listed_name: "cuda12-29f1f3f8beaa4e77",
    target: "x86_64-linux",
    is_pinned: false,
    major: "12",
    roots: &["/app"],
};

/// It has no installer, so nothing can be fetched again.
fn released() -> Machine {
    let (wheels, conda) = (&format!("{TOOLKIT}/1"), &format!("{TOOLKIT}/2"));
    let machine = (Machine::linux().wheels(wheels, "12.4").conda(conda, "12.4"))
        .file(
            &format!("{conda}/targets/x86_64-linux/include/crt/host_config.h"),
            "#if __GNUC__ > 13\n#error -- unsupported GNU version!\n",
        )
        .files(
            GCC,
            "bin/x86_64-conda-linux-gnu-g++ bin/x86_64-conda-linux-gnu-gcc conda-meta/history",
        )
        .wheel(
            wheels,
            "nvidia_cuda_profiler_api_cu12-12.4.127",
            "nvidia/cuda_profiler_api",
            "include/cuda_profiler_api.h",
        )
        .wheel(
            wheels,
            "nvidia_cufft_cu12-11.2.1",
            "nvidia/cufft",
            "lib/libcufft.so.11 include/cufft.h",
        )
        .file(&format!("{wheels}/cuda_toolkit-12.4.1.dist-info/METADATA"), "");
    let root = machine.root().to_str().unwrap().to_owned();
    let listing = include_str!("stored_project.json")
        .replace(LISTED_ROOT, &root)
        .replace(HOME.listed_name, &HOME.name(&root));
    let files: BTreeMap<String, String> = serde_json::from_str(&listing).unwrap();
    files.iter().fold(machine, |machine, (path, text)| {
        match (text.strip_prefix("-> "), text.strip_prefix("#!/bin/sh\n")) {
            (Some(target), _) => machine.link(path, target),
            (_, Some(_)) => machine.script(path, "").file(path, text),
            _ => machine.file(path, text),
        }
    })
}

fn in_project(machine: &Machine, arguments: &str) -> Run {
    let run = Run::of(
        machine.command(CUDASCOUT).current_dir(machine.path("/app")).args(arguments.split(' ')),
    );
    assert_eq!(run.status, Some(0), "{run:?}");
    run
}

#[test]
fn the_lock_its_toolkit_and_its_gcc_serve_as_they_are() {
    let machine = released();
    let contents = || {
        let files = ["/app", GCC, &format!("{TOOLKIT}/1"), &format!("{TOOLKIT}/2")]
            .map(|folder| files_below(&machine.path(folder)));
        Vec::from_iter(files.concat().into_iter().map(|file| (fs::read(&file).ok(), file)))
    };
    let before = contents();
    in_project(&machine, "lock --check");
    for install in ["install --locked", "install"] {
        assert_says(in_project(&machine, install).stderr, "already installed: ");
    }
    let variables = in_project(&machine, "env --shell dotenv").stdout;
    assert_says(
        &variables,
        &format!("NVCC_CCBIN={}/cudascout-bin/g++\n", machine.path(GCC).display()),
    );
    assert_says(&variables, "CUDAARCHS=80-real;80-virtual;86-real;86-virtual\n");
    assert_eq!(in_project(&machine, "prune").stdout, "");
    assert_eq!(contents(), before);
}

#[test]
fn the_homes_keep_their_paths_all_that_they_showed_and_the_users_edits() {
    let machine = released();
    let home = HOME.path(&machine);
    let (edited, cached) =
        (home.join("lib64/pkgconfig/cufft.pc"), format!("{}-cached", home.display()));
    fs::write(&edited, "mine").unwrap();
    let shown = [files_below(&home), files_below(cached.as_ref())].concat();
    let header = home.join("include/crt/host_config.h");
    let time = header.metadata().unwrap().modified().unwrap();

    let run = in_project(&machine, "env --cache --shell dotenv");
    assert_says(run.stdout, &format!("CUDA_HOME={cached}\n"));
    assert_eq!(run.stderr.matches("is your own").count(), 1, "{}", run.stderr);
    assert_eq!(Vec::from_iter(shown.iter().filter(|file| !file.exists())), [&home; 0]);
    assert_eq!(fs::read_to_string(edited).unwrap(), "mine");
    assert!(
        fs::read_to_string(format!("{cached}/bin/nvcc"))
            .unwrap()
            .contains("for a compiler of size")
    );
    // The link has become a copy, and nothing has to be compiled again for that.
    assert_eq!(
        (header.canonicalize().unwrap(), header.metadata().unwrap().modified().unwrap()),
        (header, time)
    );
}

#[test]
fn prune_removes_the_homes_once_the_project_is_gone() {
    let machine = released().without("/app");
    Run::ok(machine.command(CUDASCOUT).arg("prune"));
    assert_eq!(
        files_below(&machine.path("/data/homes-v1")),
        [machine.path("/data/homes-v1/.lock")]
    );
}
