//! `home` and `cache`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use cudascout_testkit::{Machine, Run, assert_says};

use crate::{CUDASCOUT, json, run};

const SITE: &str = "/venv/lib/python3.12/site-packages";

fn home(machine: &Machine, options: &str) -> PathBuf {
    let made = run(machine, &format!("home {options}"));
    assert_eq!(made.status, Some(0), "{made:?}");
    machine.path(made.stdout.trim_end())
}

/// Returns the installation's file that the entry `name` of `home` links to, or is a copy of.
fn origin(machine: &Machine, home: &Path, name: &str) -> String {
    let real = home.join(name).canonicalize().unwrap_or_else(|_| panic!("no {name}"));
    let original =
        cudascout_home::original_headers(&[home.join(name)]).pop().unwrap_or(real.clone());
    assert_eq!(fs::read(real).ok(), fs::read(&original).ok());
    machine.unroot(original.display())
}

/// Returns every symlink below a folder, with its target. A header, being a copy, maps to itself.
fn links(folder: &Path) -> BTreeMap<PathBuf, PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let below = |path: PathBuf| match path.read_link() {
        Ok(target) => BTreeMap::from([(path, target)]),
        Err(_) if path.is_dir() => links(&path),
        Err(_) if path.iter().any(|name| name == "include") => {
            BTreeMap::from([(path.clone(), path)])
        }
        Err(_) => BTreeMap::new(),
    };
    entries.flat_map(below).collect()
}

#[test]
fn a_home_has_the_classic_shape() {
    let machine = Machine::linux().active_wheels("13.0").wheel(
        SITE,
        "nvidia_cuda_cupti-13.0.85",
        "nvidia/cu13",
        "lib/libcupti.so.13 lib/libcheckpoint.so include/cupti.h",
    );
    let home = home(&machine, "");
    for (name, real) in [
        ("bin/nvcc", "bin/nvcc"),
        ("lib64/libcudart.so", "lib/libcudart.so.13"),
        ("lib/libnvrtc-builtins.so.13.0", "lib/libnvrtc-builtins.so.13.0"),
        ("lib64/libcheckpoint.so", "lib/libcheckpoint.so"),
        ("targets/x86_64-linux/lib/libcudadevrt.a", "lib/libcudadevrt.a"),
        ("targets/x86_64-linux/include/crt/host_config.h", "include/crt/host_config.h"),
        ("targets/x86_64-linux/nvvm/bin/cicc", "nvvm/bin/cicc"),
        ("nvvm/lib64/libnvvm.so", "lib/libnvvm.so.4"),
        ("nvvm/libdevice/libdevice.10.bc", "nvvm/libdevice/libdevice.10.bc"),
        ("extras/CUPTI/include/cupti.h", "include/cupti.h"),
        ("extras/CUPTI/lib64/libcupti.so", "lib/libcupti.so.13"),
    ] {
        assert_eq!(origin(&machine, &home, name), format!("{SITE}/nvidia/cu13/{real}"));
    }
    assert_eq!(fs::read_to_string(home.join("version.txt")).unwrap(), "CUDA Version 13.0.0\n");
    assert_says(
        fs::read_to_string(home.join("lib64/pkgconfig/cudart-13.0.pc")).unwrap(),
        "-lcudart",
    );
}

#[test]
fn a_home_holds_cudas_files_only() {
    let machine = Machine::linux()
        .toolkit_in("/usr", "/usr/include", "/usr/lib64", "12.4")
        .files("/usr", "include/stdio.h include/math.h include/vector_types.h include/cublas_v2.h lib64/libstdc++.so.6 bin/gcc");
    let names: Vec<_> = links(&home(&machine, ""))
        .into_keys()
        .map(|link| link.file_name().unwrap().to_owned())
        .collect();
    let has = |name: &str| names.iter().any(|known| known == name);
    assert!(["vector_types.h", "cublas_v2.h", "cuda", "host_config.h"].into_iter().all(has));
    assert!(!["stdio.h", "math.h", "libstdc++.so.6", "gcc"].into_iter().any(has));
}

#[test]
fn a_borrowed_compiler_brings_its_headers_and_leaves_the_rest() {
    let machine = Machine::linux()
        .active_wheels("12.4")
        .files(SITE, "nvidia/cuda_runtime/include/cuda_only_in_12_4.h")
        .wheel(
            SITE,
            "nvidia_cublas_cu12-12.4.5",
            "nvidia/cublas",
            "lib/libcublas.so.12 lib/libcublasLt.so.12 include/cublas.h",
        )
        .toolkit("/opt/cuda", "12.6")
        .files("/opt/cuda", "include/cublas_only_in_12_6.h");
    let home = home(&machine, "");
    for name in ["bin/ptxas", "include/cuda_runtime.h", "include/cuda.h", "lib64/libcudart.so.12"] {
        assert_eq!(origin(&machine, &home, name), format!("/opt/cuda/{name}"));
    }
    for name in ["include/cublas.h", "lib64/libcublas.so", "lib64/libnvrtc.so"] {
        assert_says(origin(&machine, &home, name), SITE);
    }
    assert!(!home.join("include/cuda_only_in_12_4.h").exists());
    assert!(!home.join("include/cublas_only_in_12_6.h").exists());
    assert_says(fs::read_to_string(home.join("version.json")).unwrap(), "12.6.0");
}

#[test]
fn a_home_keeps_its_path_and_follows_installs_and_upgrades() {
    let machine = Machine::linux().active_wheels("13.0");
    let first = home(&machine, "");
    assert_eq!(home(&machine, "--cuda 13 --python /venv --need nvcc"), first);

    let machine = machine.without(SITE).wheels(SITE, "13.1").wheel(
        SITE,
        "nvidia_curand-10.4.0",
        "nvidia/cu13",
        "lib/libcurand.so.10",
    );
    assert_eq!(home(&machine, ""), first);
    assert!(first.join("lib64/libcurand.so").exists());
    assert!(first.join("lib64/libnvrtc-builtins.so.13.1").exists());
    assert!(links(&first).keys().all(|link| link.exists()));
    let machine = machine.runtime("/opt/cuda", "13.1").files("/opt/cuda", "lib64/libcufft.so.12");
    assert_eq!(home(&machine, ""), first);
    assert!(first.join("lib64/libcufft.so").exists());
    assert_ne!(home(&machine, "--toolkit /venv"), first);
    assert_ne!(home(&machine.wheels(SITE, "12.9"), "--cuda 12"), first);
}

#[test]
fn a_damaged_home_is_mended_without_touching_the_installation() {
    let machine =
        Machine::linux().toolkit("/opt/cuda", "12.4").files("/opt/cuda", "nvvm/bin/other");
    let path = home(&machine, "");
    let whole = links(&path);
    fs::remove_file(path.join("bin/nvcc")).unwrap();
    fs::remove_dir_all(path.join("nvvm")).unwrap();
    assert_eq!(links(&home(&machine, "")), whole);

    fs::remove_dir_all(path.join("nvvm")).unwrap();
    std::os::unix::fs::symlink(machine.path("/opt/cuda/nvvm"), path.join("nvvm")).unwrap();
    assert_says(run(&machine, "env").stderr, "/nvvm is your own");
    assert!(machine.path("/opt/cuda/nvvm/bin/other").exists());
    assert!(!machine.path("/opt/cuda/nvvm/bin/cicc").is_symlink());
}

#[test]
fn the_users_files_in_a_home_are_kept_even_where_the_toolkit_gains_one_of_that_name() {
    for is_from_first_release in [false, true] {
        let machine = Machine::linux().active_wheels("13.0").file("/mine/libcudnn.so.9", "library");
        let path = home(&machine, "");
        if is_from_first_release {
            fs::remove_file(path.join("cudascout-inventory")).unwrap();
        }
        cudascout_testkit::write(path.join("include/cudnn.h"), "header");
        cudascout_testkit::write(path.join("notes/today.txt"), "notes");
        std::os::unix::fs::symlink(
            machine.path("/mine/libcudnn.so.9"),
            path.join("lib64/libcudnn.so.9"),
        )
        .unwrap();
        fs::remove_file(path.join("include/nvrtc.h")).unwrap();
        cudascout_testkit::write(path.join("include/nvrtc.h"), "patched");
        home(&machine, "");

        let machine = machine.wheel(
            SITE,
            "nvidia_cudnn_cu13-9.1.0",
            "nvidia/cudnn",
            "lib/libcudnn.so.9 include/cudnn.h",
        );
        assert_says(run(&machine, "run -- /dev/null").stderr, "include/cudnn.h is your own");
        for (name, text) in [
            ("include/cudnn.h", "header"),
            ("notes/today.txt", "notes"),
            ("lib64/libcudnn.so.9", "library"),
            ("include/nvrtc.h", "patched"),
        ] {
            assert_eq!(fs::read_to_string(path.join(name)).unwrap(), text);
        }
    }
}

#[test]
fn prune_removes_the_homes_of_deleted_environments_and_spares_the_rest() {
    let prefixes: Vec<_> = (0..20).map(|number| format!("/env{number}")).collect();
    let add = |machine: Machine, prefix: &String| {
        machine.venv(prefix).wheels(&Machine::site(prefix), "13.0")
    };
    let machine = prefixes.iter().fold(Machine::linux().active_wheels("13.0"), add);
    let live = home(&machine, "");
    let dead: Vec<_> =
        prefixes.iter().map(|prefix| home(&machine, &format!("--python {prefix}"))).collect();
    fs::write(dead[0].join("include/mine.h"), "").unwrap();
    let machine = (prefixes.iter().fold(machine, |machine, prefix| machine.without(prefix)))
        .file("/data/toolkits-v1/.partial-7-0-1f/half", "")
        .file("/data/toolkits-v1/.partial-download/mine", "");

    let planned = run(&machine, "prune --dry-run").stdout;
    assert_eq!(planned.lines().count(), 21);
    assert!(dead.iter().all(|home| home.join("version.txt").exists()));
    let pruned = run(&machine, "prune");
    assert_eq!(pruned.stdout, planned);
    assert_says(pruned.stderr, "include/mine.h, which cudascout did not create");
    assert_eq!(cudascout_testkit::files_below(&dead[0]), [dead[0].join("include/mine.h")]);
    assert!(dead[1..].iter().all(|home| !home.exists()) && live.join("bin/nvcc").exists());
    assert!(machine.path("/data/toolkits-v1/.partial-download/mine").exists());
    assert_eq!(run(&machine, "prune").stdout, "");
}

#[test]
fn concurrent_and_killed_runs_leave_a_whole_home_or_none() {
    let headers: String = (0..400).map(|index| format!("cuda_{index}.h ")).collect();
    let machine =
        Machine::linux().toolkit("/opt/cuda", "12.4").files("/opt/cuda/include", &headers);
    let path = home(&machine, "");
    let whole = links(&path);
    let start = || machine.command(CUDASCOUT).arg("home").stdout(Stdio::null()).spawn().unwrap();

    for round in 0..12 {
        _ = fs::remove_dir_all(&path);
        let mut victim = start();
        std::thread::sleep(Duration::from_millis(round * 12));
        victim.kill().unwrap();
        victim.wait().unwrap();
        assert!(!path.exists() || links(&path) == whole);
    }
    _ = fs::remove_dir_all(&path);
    let crowd = [(); 12].map(|()| start());
    assert!(crowd.into_iter().all(|mut process| process.wait().unwrap().success()));
    assert_eq!(links(path.parent().unwrap()), whole);
}

#[test]
fn a_home_is_no_installation_but_replays_its_request() {
    let machine =
        Machine::linux().active_wheels("13.0").toolkit("/sw/12", "12.4").var("CUDA_HOME", "/sw/12");
    let made = machine.unroot(home(&machine, "--cuda 12").display());
    let elsewhere = machine.var("VIRTUAL_ENV", "").var("CUDA_HOME", &made);
    assert_eq!(run(&elsewhere, "find tool nvcc").stdout, "/sw/12/bin/nvcc\n");
    assert_eq!(
        run(&elsewhere, &format!("find tool nvcc --toolkit {made}")).stdout,
        "/sw/12/bin/nvcc\n"
    );
    assert_says(run(&elsewhere, "find tool nvcc --cuda 13").stdout, SITE);
    assert_says(run(&elsewhere, "find lib nccl").stderr, "to search afresh");
    assert!(!run(&elsewhere, "list").stdout.contains("homes-v1"));

    let on_path = elsewhere.var("CUDA_HOME", "").var("PATH", &format!("{made}/bin"));
    assert_eq!(run(&on_path, "find tool nvcc").stdout, "/sw/12/bin/nvcc\n");
}

#[test]
fn a_data_folder_that_cannot_be_made_is_named() {
    let machine = Machine::linux().toolkit("/opt/cuda", "12.4").file("/data", "a file");
    assert_says(run(&machine, "home").stderr, "cannot create /data/homes-v1");
    let homeless = Run::of(machine.command(CUDASCOUT).arg("home").env_remove("CUDASCOUT_DIR"));
    assert_says(homeless.stderr, "set CUDASCOUT_DIR");
}

#[test]
fn cleaning_the_cache_spares_homes() {
    let machine = Machine::linux()
        .toolkit("/opt/cuda", "12.4")
        .file("/data/kernels-v1/ab/entry", "12")
        .file("/data/kernels-v3/blobs/ab", "345");
    let home = home(&machine, "");
    assert_eq!(run(&machine, "cache dir").stdout, "/data/kernels-v3\n");
    assert_eq!(run(&machine, "cache size").stdout, "5\n");
    assert_eq!(json(&run(&machine, "cache clean --json"))["bytes"], 5);
    assert_eq!(run(&machine, "cache size").stdout, "0\n");
    assert!(home.join("bin/nvcc").exists());
}

#[test]
fn the_platforms_own_folders_are_the_default() {
    let machine =
        Machine::linux().toolkit("/opt/cuda", "12.4").var("CUDASCOUT_DIR", "").var("HOME", "/me");
    assert_eq!(run(&machine, "cache dir").stdout, "/me/.cache/cudascout/kernels-v3\n");
    assert_says(run(&machine, "home").stdout, "/me/.local/share/cudascout/homes-v1/cuda12-");
    assert_says(
        run(&machine.var("XDG_DATA_HOME", "/xdg"), "home").stdout,
        "/xdg/cudascout/homes-v1/",
    );
}

#[test]
fn lenders_in_another_order_make_another_home() {
    let lender = |machine: Machine, root, own| {
        machine.runtime(root, "12.4").files(root, &format!("lib64/libcurand.so.10 {own}"))
    };
    let machine = lender(
        lender(Machine::linux().runtime("/t", "12.4"), "/a", "bin/nvprune"),
        "/b",
        "bin/nvdisasm",
    );
    let machine = machine.var("CUDASCOUT_TOOLKIT", "/t:/a:/b");
    let first = home(&machine, "");
    assert_ne!(home(&machine.var("CUDASCOUT_TOOLKIT", "/t:/b:/a"), ""), first);
}

#[test]
fn a_home_that_has_long_been_right_still_follows_each_change() {
    let machine =
        Machine::linux().toolkit("/opt/cuda", "12.4").files("/opt/cuda", "lib64/stubs/libcuda.so");
    let age = |machine: &Machine| {
        let mut touch = std::process::Command::new("find");
        Run::ok(touch.arg(machine.path("/opt")).args([
            "-exec",
            "touch",
            "-d",
            "2020-01-01",
            "{}",
            "+",
        ]));
        home(machine, "")
    };
    let path = age(&machine);
    assert_eq!(fs::read_dir(path.with_file_name("recent")).unwrap().count(), 1);
    fs::remove_file(path.join("bin/nvcc")).unwrap();
    assert!(home(&machine, "").join("bin/nvcc").exists());

    let machine = machine.files("/opt/cuda", "lib64/libcurand.so.10");
    assert!(home(&machine, "").join("lib64/libcurand.so").exists());
    age(&machine);
    let machine = machine.file("/opt/cuda/lib64/libcurand.so.10", "overwritten in place");
    assert!(!home(&machine, "").join("lib64/libcurand.so").exists());
}

#[test]
fn a_header_that_is_patched_in_place_reaches_a_home_that_has_long_been_right() {
    let machine = Machine::linux().toolkit("/opt/cuda", "12.4");
    let mut age = std::process::Command::new("find");
    Run::ok(age.arg(machine.path("/opt")).args("-exec touch -d 2020-01-01 {} +".split(' ')));
    let copy = home(&machine, "").join("include/crt/host_config.h");
    let time = |file: &Path| file.metadata().unwrap().modified().unwrap();
    let original = machine.path("/opt/cuda/include/crt/host_config.h");
    assert_eq!(time(&copy), time(&original));

    // Give the patched header an old time, as `cp -p` would, so that it is older than any object.
    fs::write(&original, "patched").unwrap();
    Run::ok(std::process::Command::new("touch").args(["-d", "2020-01-02"]).arg(&original));
    home(&machine, "");
    assert_eq!(fs::read_to_string(&copy).unwrap(), "patched");
    assert!(time(&copy) > time(&original));
}

#[test]
fn what_is_copied_onto_a_header_or_a_pc_file_stays_and_leaves_the_installation_alone() {
    let machine = Machine::linux().active_wheels("13.0");
    let path = home(&machine, "");
    let edited =
        ["include/cuda_runtime.h", "include/crt/host_config.h", "lib64/pkgconfig/cudart.pc"];
    let originals = || {
        Vec::from_iter(
            cudascout_testkit::files_below(&machine.path(SITE))
                .iter()
                .map(|file| fs::read(file).unwrap()),
        )
    };
    let before = originals();
    edited.iter().for_each(|name| fs::write(path.join(name), "mine").unwrap());
    assert_eq!(originals(), before);

    let machine =
        machine.file(&format!("{SITE}/nvidia/cu13/include/crt/host_config.h"), "upgraded");
    let said = run(&machine, "env").stderr;
    for name in edited {
        assert_eq!(fs::read_to_string(path.join(name)).unwrap(), "mine");
        assert_says(&said, &format!("{name} is your own"));
    }
}
