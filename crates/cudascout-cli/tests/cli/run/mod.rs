//! `env` and `run`.

pub mod build_systems;
pub mod changing_toolkits;
pub mod home;
pub mod linking;
pub mod nix;
mod output;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use cudascout_testkit::{Machine, Run, assert_says};

use crate::{CUDASCOUT, json, run};

const HOSTILE: &str = "/it's a \"$(touch pwned)\" `id` ’é日本\\*";

/// Returns the variables that a command sees under nested calls of `cudascout run`. Each item of
/// `layers` is the options of one call.
fn seen_under(machine: &Machine, layers: &[&str]) -> BTreeMap<String, String> {
    let args = layers
        .iter()
        .map(|options| format!("run {options} --"))
        .collect::<Vec<_>>()
        .join(&format!(" {CUDASCOUT} "));
    let printed = Run::ok(
        machine.command(CUDASCOUT).args(args.split_whitespace()).args(["/usr/bin/env", "-0"]),
    );
    let pairs = printed.split('\0').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (name.to_owned(), machine.unroot(value))).collect()
}

fn two_majors() -> Machine {
    Machine::linux().toolkit("/sw/13", "13.0").active_wheels("12.4").var("CUDA_HOME", "/sw/13")
}

#[test]
fn every_variable_points_at_one_home_and_keeps_the_users_entries() {
    let machine = Machine::linux()
        .active_wheels("13.0")
        .var("PATH", "/mine/bin::relative")
        .var("LD_LIBRARY_PATH", "/mine/lib")
        .var("CUDA_PATH", "/stale")
        .var("XLA_FLAGS", "--xla_gpu_cuda_data_dir=\"/old place\" --mine=1");
    let seen = seen_under(&machine, &[""]);
    let home = &seen["CUDA_HOME"];
    for (name, value) in [
        ("CUDA_PATH", "~"),
        ("CUDA_ROOT", "~"),
        ("CUDAToolkit_ROOT", "~"),
        ("CUDA_TOOLKIT_ROOT_DIR", "~"),
        ("CUDA_TOOLKIT_PATH", "~"),
        ("CUDA_LIBRARY_PATH", "~"),
        ("CUDACXX", "~/bin/nvcc"),
        ("NVCC", "~/bin/nvcc"),
        ("PATH", "~/bin:/mine/bin::relative"),
        ("LD_LIBRARY_PATH", "~/lib64:/mine/lib"),
        ("LIBRARY_PATH", "~/lib64/implicit"),
        ("PKG_CONFIG_PATH", "~/lib64/pkgconfig"),
        ("XLA_FLAGS", "--mine=1 --xla_gpu_cuda_data_dir=~"),
    ] {
        assert_eq!(seen[name].replace(home, "~"), value, "{name}");
    }
    assert_eq!(json(&run(&machine, "env --json"))["set"]["CUDA_HOME"], **home);
}

#[test]
fn applying_twice_changes_nothing() {
    for options in ["", "--cuda 13", "--need nvcc"] {
        let machine = two_majors().var("CUDASCOUT_CUDA", ">=12").var("PATH", "/venv/bin");
        let once = seen_under(&machine, &[options]);
        assert_eq!(seen_under(&machine, &[options, options]), once);
        assert_eq!(seen_under(&machine, &[options, ""]), once);
    }
}

#[test]
fn a_nested_call_with_other_options_replaces_the_outer_homes_entries() {
    let machine = two_majors();
    assert_eq!(
        seen_under(&machine, &["--cuda 13", "--cuda 12"]),
        seen_under(&machine, &["--cuda 12"])
    );
    assert_eq!(
        seen_under(&machine, &["--cuda 12", "--cuda 13"]),
        seen_under(&machine, &["--cuda 13"])
    );
}

#[test]
fn another_releases_nvcc_on_path_gets_a_warning() {
    let warned = run(&two_majors().var("PATH", "/sw/13/bin"), "env");
    assert_says(&warned.stderr, "has no compiler, so builds would use /sw/13/bin/nvcc");
    assert_says(&warned.stderr, "`--need nvcc`");
    assert_eq!(run(&two_majors(), "env").stderr, "");
}

#[test]
fn run_ends_as_its_command_does() {
    let machine = two_majors();
    let status =
        |args: &[&str]| machine.command(CUDASCOUT).arg("run").args(args).output().unwrap().status;
    assert_eq!(status(&["/bin/sh", "-c", "exit 42"]).code(), Some(42));
    assert_eq!(status(&["--", "/bin/sh", "-c", "kill -TERM $$"]).signal(), Some(15));
    assert_eq!(status(&["no-such-program"]).code(), Some(127));
    assert_eq!(
        Run::ok(machine.command(CUDASCOUT).args(["run", "/bin/echo", "--json", "--cuda"])),
        "--json --cuda"
    );
}

#[test]
fn a_driver_out_of_the_loaders_reach_is_added_and_never_hidden_by_the_stub() {
    let machine = two_majors().files("/run/opengl-driver/lib", "libcuda.so.1");
    let path = &seen_under(&machine, &["--driver-stub"])["LD_LIBRARY_PATH"];
    assert!(path.ends_with("/lib64:/run/opengl-driver/lib"), "{path}");
}

/// Returns a machine whose default compiler is gcc 13, but whose toolkit accepts only gcc up to 11
/// and clang up to 14.
fn gcc_too_new(release: &str) -> Machine {
    let header = "#if __GNUC__ > 11\n#error -- unsupported GNU version!\n#endif\n\
        #if (__clang_major__ >= 15) || (__clang_major__ < 3)\n#error -- unsupported clang version!\n#endif\n";
    Machine::linux()
        .toolkit("/opt/cuda", release)
        .file("/opt/cuda/include/crt/host_config.h", header)
        .script("/bin/gcc", "echo 13.2.0")
        .file("/etc/debian_version", "13")
        .var("PATH", "/bin")
}

#[test]
fn a_default_compiler_that_is_too_new_is_replaced_by_one_that_fits() {
    let machine = gcc_too_new("12.6").files("/bin", "g++-10 g++-11 g++-12 clang++-14");
    assert_says(
        run(&machine, "env").stderr,
        "/bin/gcc is gcc 13, and this nvcc supports gcc up to 11, so the host compiler is /bin/g++-11",
    );
    let seen = seen_under(&machine, &[""]);
    assert_eq!([&seen["NVCC_CCBIN"], &seen["CUDAHOSTCXX"], &seen["CXX"]], ["/bin/g++-11"; 3]);
    assert_eq!(seen_under(&machine.var("CXX", "mine"), &[""])["CXX"], "mine");
    assert_eq!(
        seen_under(&gcc_too_new("12.6").files("/bin", "clang++-14 clang++-15"), &[""])["NVCC_CCBIN"],
        "/bin/clang++-14"
    );
}

#[test]
fn an_old_nvcc_gets_the_compiler_as_a_flag_which_a_nested_call_takes_back() {
    let machine = gcc_too_new("12.2")
        .files("/bin", "g++-11")
        .toolkit("/opt/cuda-13.0", "13.0")
        .var("NVCC_PREPEND_FLAGS", "-lineinfo");
    assert_eq!(
        seen_under(&machine, &["", ""])["NVCC_PREPEND_FLAGS"],
        "-lineinfo -ccbin=/bin/g++-11"
    );
    assert_eq!(seen_under(&machine, &["", "--cuda 13"]), seen_under(&machine, &["--cuda 13"]));
}

#[test]
fn with_no_compiler_that_fits_the_package_is_named() {
    assert_says(
        run(&gcc_too_new("12.6"), "env").stderr,
        "install a supported host compiler: cudascout install",
    );
}

#[test]
fn the_users_host_compiler_wins() {
    for name in ["NVCC_CCBIN", "CUDAHOSTCXX"] {
        let seen =
            seen_under(&gcc_too_new("12.6").files("/bin", "g++-11").var(name, "/my/c++"), &[""]);
        assert_eq!(seen["NVCC_CCBIN"], "/my/c++");
        assert!(seen.get("CUDAHOSTCXX").is_none_or(|compiler| compiler == "/my/c++"));
    }
}

#[test]
fn a_flag_beats_the_variables_as_it_does_for_nvcc() {
    let machine = gcc_too_new("12.6")
        .var("CUDAHOSTCXX", "/my/c++")
        .var("NVCC_PREPEND_FLAGS", "-ccbin=/conda/c++");
    assert_eq!(seen_under(&machine, &[""])["NVCC_CCBIN"], "/conda/c++");
}

#[test]
fn a_path_that_a_format_cannot_express_is_an_error() {
    for (folder, shell, expected) in [
        ("/two\nlines", "github", "the github format cannot express"),
        ("/100%", "cmd", "it has the character '%'"),
        ("/a:b", "bash", "contains the separator `:`"),
    ] {
        let machine = two_majors();
        let refused = Run::of(
            machine
                .command(CUDASCOUT)
                .env("CUDASCOUT_DIR", machine.path(folder))
                .args(["env", "--shell", shell]),
        );
        assert_eq!((refused.status, &*refused.stdout), (Some(1), ""));
        assert_says(refused.stderr, expected);
    }
}

/// Checks that a real shell, given `env`'s output, ends up with what `run` sets.
fn evaluates_like_run(program: impl AsRef<OsStr>, arguments: &[&str]) {
    let machine = Machine::linux()
        .toolkit("/opt/cuda", "13.0")
        .var("CUDASCOUT_DIR", HOSTILE)
        .var("CPATH", HOSTILE);
    let mut direct = machine.command(CUDASCOUT);
    direct.env("PATH", "/usr/bin:/bin").env("HOME", machine.root()).env("LC_ALL", "C.UTF-8");
    let mut shell = Command::new(program);
    shell.env_clear().envs(direct.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell
        .env("CS", CUDASCOUT)
        .env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1")
        .current_dir(machine.root());

    let evaluated = Run::ok(shell.env("ROOT", machine.root()).args(arguments));
    let expected = Run::ok(direct.args(["run", "env"]));
    assert_says(&expected, &format!("{HOSTILE}/homes-v1"));
    // PowerShell puts its own folder first on `PATH`.
    for line in expected.lines().filter(|line| !line.starts_with("PATH=")) {
        assert!(evaluated.lines().any(|seen| seen == line), "{line} is not in:\n{evaluated}");
    }
    assert!(!machine.path("/pwned").exists());
}

#[test]
fn bash_evaluates_hostile_paths() {
    evaluates_like_run("bash", &["-c", r#"eval "$($CS --sysroot $ROOT env --shell bash)"; env"#]);
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs zsh"]
    fn zsh_evaluates_hostile_paths() {
        evaluates_like_run(
            "zsh",
            &["-fc", r#"eval "$($CS --sysroot $ROOT env --shell zsh)"; env"#],
        );
    }

    #[test]
    #[ignore = "needs fish"]
    fn fish_evaluates_hostile_paths() {
        evaluates_like_run("fish", &["-Nc", "$CS --sysroot $ROOT env --shell fish | source; env"]);
    }

    #[test]
    #[ignore = "fetches PowerShell"]
    fn powershell_evaluates_hostile_paths() {
        let script = "& $env:CS --sysroot $env:ROOT env --shell powershell | Out-String | Invoke-Expression; /usr/bin/env";
        let prefix = cudascout_testkit::fixtures::POWERSHELL.prefix();
        let quiet = ["POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off"];
        let pwsh = prefix.join("bin/pwsh").display().to_string();
        evaluates_like_run(
            "env",
            &[&quiet[..], &[&pwsh, "-NoProfile", "-Command", script]].concat(),
        );
    }
}

#[test]
fn a_glibc_that_clashes_with_the_toolkit_moves_nvcc_to_the_managed_gcc() {
    const MANAGED: &str = "/data/compilers-v1/gcc-11-abc/cudascout-bin";
    let machine = (gcc_too_new("12.6").script("/bin/gcc", "echo 11").script("/bin/g++", "echo 11"))
        .script(&format!("{MANAGED}/g++"), "")
        .file("/opt/cuda/include/crt/math_functions.h", "double sinpi(double);")
        .file("/usr/include/bits/mathcalls.h", "__MATHCALL_VEC (sin,, (_Mdouble_ __x));");
    let host = |machine: &Machine| json(&run(machine, "env --json"))["set"]["NVCC_CCBIN"].clone();
    assert!(host(&machine).is_null());
    let machine =
        machine.file("/usr/include/bits/mathcalls.h", "__MATHCALL_VEC (sinpi,, (_Mdouble_ __x));");
    assert_eq!(host(&machine), format!("{MANAGED}/g++"));
    assert!(
        host(&machine.file(
            "/opt/cuda/include/crt/math_functions.h",
            "#if __NV_GLIBC_PROVIDES_IEC_60559_FUNCS"
        ))
        .is_null()
    );
}

#[test]
fn run_warns_of_a_cmake_folder_that_keeps_to_another_homes_nvcc() {
    let machine = Machine::linux()
        .toolkit("/opt/cuda-12.4", "12.4")
        .toolkit("/opt/cuda-13.0", "13.0")
        .script("/bin/cmake", "");
    let home = machine.path(run(&machine, "home --cuda 12").stdout.trim());
    let machine = machine.file(
        "/build/CMakeCache.txt",
        format!("CMAKE_CUDA_COMPILER:FILEPATH={}/bin/nvcc\n", home.display()),
    );
    for (options, is_stale) in
        [("--cuda 12", false), ("--cuda 13", true), ("--cuda 12 --cache", true)]
    {
        let said = run(&machine, &format!("run {options} -- /bin/cmake --build /build")).stderr;
        assert_eq!(said.contains("configure again with `--fresh`"), is_stale, "{options}: {said}");
    }
}
