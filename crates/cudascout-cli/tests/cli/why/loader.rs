//! `why` against glibc's `dlopen`: whether a library loads, and which file is at fault if it does
//! not.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cudascout_testkit::{Machine, Run, TempDir, assert_says, bare_command, scratch, write};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use crate::doctor::{codes, finding};
use crate::why::build;
use crate::{CUDASCOUT, json, run};

const FOLDERS: [&str; 3] = ["a", "b", "c"];
const COUNT: usize = 4;

/// How a library defines its function.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Definition {
    Unversioned,
    V1,
    V2,
    /// The library defines versions `V1` and `V2`, but the function only as a non-default `V2`.
    HiddenV2,
    Absent,
}

#[derive(Clone, Copy, Debug)]
enum State {
    Sound,
    /// The file has the next library's soname, as if it had been renamed.
    Renamed,
    Truncated,
    Program,
    NotForDlopen,
}

/// One file of a library.
#[derive(Clone, Debug)]
struct File {
    folder: usize,
    definition: Definition,
    state: State,
    /// For each later library that this file links, the definition that it was linked against.
    needs: [Option<Definition>; COUNT],
    search: Vec<usize>,
    is_runpath: bool,
}

fn file() -> impl Strategy<Value = File> {
    use Definition::*;
    let definition = prop_oneof![2 => Just(Unversioned), 12 => Just(V1), 2 => Just(V2), 1 => Just(HiddenV2), 1 => Just(Absent)];
    let state = prop_oneof![24 => Just(State::Sound), 2 => Just(State::Renamed), 1 => Just(State::Truncated), 1 => Just(State::Program), 1 => Just(State::NotForDlopen)];
    let need = proptest::option::weighted(
        0.7,
        prop_oneof![3 => Just(Unversioned), 6 => Just(V1), 1 => Just(V2)],
    );
    let search = proptest::collection::vec(0..FOLDERS.len(), 0..5);
    (0..FOLDERS.len(), definition, state, proptest::array::uniform(need), search, any::<bool>())
        .prop_map(|(folder, definition, state, needs, search, is_runpath)| File {
            folder,
            definition,
            state,
            needs,
            search,
            is_runpath,
        })
}

/// Compiles library `index`. Each calls libc, as a real one does, and so has a table of symbol
/// versions.
fn compile(path: &Path, index: usize, definition: Definition, more_code: &str, flags: &[String]) {
    let (code, versions) = match definition {
        Definition::Unversioned => (format!("void f{index}(void) {{}}"), None),
        Definition::V1 => {
            (format!("void f{index}(void) {{}}"), Some(format!("V1 {{ f{index}; }};")))
        }
        Definition::V2 => {
            (format!("void f{index}(void) {{}}"), Some(format!("V1 {{ }}; V2 {{ f{index}; }};")))
        }
        Definition::HiddenV2 => (
            format!("void old(void) {{}} asm(\".symver old,f{index}@V2\");"),
            Some("V1 { }; V2 { };".to_owned()),
        ),
        Definition::Absent => (String::new(), Some("V1 { };".to_owned())),
    };
    let (source, script) = (path.with_extension("c"), path.with_extension("map"));
    write(
        &source,
        format!("int getpid(void); int main(void) {{ return getpid(); }}\n{code}\n{more_code}"),
    );
    let mut cc = Command::new("cc");
    cc.args(["-fPIC", "-Wl,--no-as-needed", "-o"]).args([path, &source]).args(flags);
    if let Some(versions) = versions {
        write(&script, versions);
        cc.arg(format!("-Wl,--version-script={}", script.display()));
    }
    Run::ok(&mut cc);
}

/// A folder with the libraries to link against, and a program that `dlopen`s its argument as Python
/// does.
static TOOLS: LazyLock<TempDir> = LazyLock::new(|| {
    let folder = scratch();
    for index in 1..COUNT {
        for definition in [Definition::Unversioned, Definition::V1, Definition::V2] {
            let flags = ["-shared".to_owned(), format!("-Wl,-soname,lib{index}.so")];
            compile(
                &folder.path().join(format!("{index}-{definition:?}.so")),
                index,
                definition,
                "",
                &flags,
            );
        }
    }
    let opener = "#include <dlfcn.h>\n#include <stdio.h>\nint main(int n, char **words) { return !dlopen(words[1], RTLD_NOW) && puts(dlerror()); }";
    write(folder.path().join("open.c"), opener);
    Run::ok(Command::new("cc").args(["open.c", "-o", "open"]).current_dir(folder.path()));
    folder
});

fn put(root: &Path, index: usize, file: &File) -> PathBuf {
    let name = if index == 0 { "root.abi3.so".to_owned() } else { format!("lib{index}.so") };
    let path = root.join(FOLDERS[file.folder]).join(name);
    let needs =
        Vec::from_iter((index + 1..COUNT).filter_map(|later| Some((later, file.needs[later]?))));
    let calls = String::from_iter(
        needs
            .iter()
            .map(|(n, _)| format!("void f{n}(void); void call{index}_{n}(void) {{ f{n}(); }}")),
    );
    let mut flags = Vec::from_iter(
        needs.iter().map(|(n, how)| format!("{}/{n}-{how:?}.so", TOOLS.path().display())),
    );
    flags.extend(
        file.search.iter().map(|folder| format!("-Wl,-rpath,$ORIGIN/../{}", FOLDERS[*folder])),
    );
    flags.push(format!("-Wl,--{}able-new-dtags", if file.is_runpath { "en" } else { "dis" }));
    flags.push(match file.state {
        State::Program => "-pie".to_owned(),
        State::Renamed => format!("-Wl,-soname,lib{}.so", index + 1),
        State::NotForDlopen => "-Wl,-z,nodlopen".to_owned(),
        _ => format!("-Wl,-soname,lib{index}.so"),
    });
    flags.extend((!matches!(file.state, State::Program)).then(|| "-shared".to_owned()));
    compile(&path, index, file.definition, &calls, &flags);
    if matches!(file.state, State::Truncated) && index > 0 {
        std::fs::File::options().write(true).open(&path).unwrap().set_len(40).unwrap();
    }
    path
}

/// Returns the finding codes that match one of glibc's error messages, and the strings that the
/// finding must contain.
fn blame_in(message: &str) -> (&'static [&'static str], Vec<String>) {
    let name_of = |path: &str| path.rsplit('/').next().unwrap().to_owned();
    let (file, complaint) = message.split_once(": ").unwrap();
    if complaint.starts_with("cannot open shared object") {
        (&["library-missing", "library-unreachable"], vec![format!("needs {file}")])
    } else if let Some(rest) = complaint.strip_prefix("version `") {
        let (version, user) =
            rest.trim_end_matches(')').split_once("' not found (required by ").unwrap();
        (
            &["version-missing"],
            vec![format!("{} needs V", name_of(user)), name_of(file), version[..1].to_owned()],
        )
    } else if let Some(symbol) = complaint.strip_prefix("undefined symbol: ") {
        (&["symbol-missing"], vec![format!("{} needs", name_of(file)), symbol[..2].to_owned()])
    } else {
        (&["file-damaged", "library-refused"], vec![name_of(file)])
    }
}

proptest! {
    // Set `PROPTEST_CASES` to run more cases.
    #![proptest_config(Config { cases: 40, rng_seed: RngSeed::Fixed(0xD1), failure_persistence: None, max_shrink_iters: 20, ..Config::default() })]

    #[test]
    fn why_agrees_with_dlopen_on_random_libraries(
        root in file(),
        libraries in proptest::collection::vec(proptest::collection::vec(file(), 0..3), COUNT - 1),
        library_path in proptest::collection::vec(0..FOLDERS.len(), 0..4),
    ) {
        let folder = scratch();
        let root = put(folder.path(), 0, &root);
        for (index, files) in (1..).zip(&libraries) {
            files.iter().for_each(|file| _ = put(folder.path(), index, file));
        }
        let library_path = std::env::join_paths(library_path.iter().map(|index| folder.path().join(FOLDERS[*index]))).unwrap();
        let ask = |mut command: Command| Run::of(command.arg(&root).env("LD_LIBRARY_PATH", &library_path));
        let theirs = ask(bare_command(TOOLS.path().join("open")));
        let mut why = bare_command(CUDASCOUT);
        why.args(["why", "--json"]);
        let ours = ask(why);

        println!("glibc: {}", theirs.stdout.trim());
        prop_assert_eq!(ours.status, theirs.status, "{:?}\n{}", theirs, ours.stdout);
        if theirs.status != Some(0) {
            let (codes, expected_text) = blame_in(theirs.stdout.trim());
            let fits = |finding: &serde_json::Value| {
                codes.iter().any(|code| finding["code"] == *code) && expected_text.iter().all(|word| finding["message"].as_str().unwrap().contains(word))
            };
            prop_assert!(json(&ours)["findings"].as_array().unwrap().iter().any(fits), "{}\n{}", theirs.stdout, ours.stdout);
        }
    }
}

/// Returns a machine whose libc defines these symbol versions.
fn with_libc(versions: &str) -> Machine {
    let script = String::from_iter(
        versions
            .split(' ')
            .map(|version| format!("GLIBC_{version} {{ f{}; }};", version.replace('.', "_"))),
    );
    let code = String::from_iter(
        versions
            .split(' ')
            .map(|version| format!("void f{}(void) {{}}", version.replace('.', "_"))),
    );
    let machine = Machine::linux().file("/libc.map", script);
    build(&machine, "/lib64/libc.so.6", &code, "-Xlinker --version-script -Xlinker /libc.map");
    machine
}

#[test]
fn a_file_for_a_newer_glibc_names_the_version_and_a_fix() {
    let (new, machine) = (with_libc("2.17 2.32"), with_libc("2.17 2.28"));
    build(&new, "/ext.so", "void f2_32(void); void go(void) { f2_32(); }", "/lib64/libc.so.6");
    let machine = machine.file("/ext.so", std::fs::read(new.path("/ext.so")).unwrap());
    let explained = run(&machine, "why /ext.so --json");
    assert_eq!(codes(&explained), "error version-missing");
    let (message, fix) = finding(&explained, "version-missing");
    assert_eq!(
        message,
        "ext.so needs GLIBC_2.32, which /lib64/libc.so.6 lacks; its newest is GLIBC_2.28"
    );
    assert_says(fix, "get a build for glibc 2.28 or older");
}

#[test]
fn an_executable_stack_is_refused_only_by_a_new_glibc() {
    for (versions, expected) in [("2.17", ""), ("2.17 2.41", "error library-refused")] {
        let machine = with_libc(versions);
        build(&machine, "/ext.abi3.so", "", "-Wl,-z,execstack");
        assert_eq!(codes(&run(&machine, "why /ext.abi3.so --json")), expected);
    }
}

#[test]
fn a_segment_that_is_not_aligned_is_refused_as_glibc_does() {
    let machine = Machine::linux();
    build(&machine, "/ext.so", "", "");
    let mut bytes = std::fs::read(machine.path("/ext.so")).unwrap();
    // This misaligns the virtual address of the second segment, which is a loadable one.
    bytes[64 + 56 + 16] += 8;
    let machine = machine.file("/ext.so", bytes);
    assert_says(
        Run::of(bare_command(TOOLS.path().join("open")).arg(machine.path("/ext.so"))).stdout,
        "not page-aligned",
    );
    assert_says(
        finding(&run(&machine, "why /ext.so --json"), "library-refused").0,
        "not page-aligned",
    );
}

#[test]
fn the_search_path_that_misses_a_library_is_blamed() {
    let machine = Machine::linux();
    build(&machine, "/app/lib/libinner.so", "", "");
    build(&machine, "/app/lib/libouter.so", "", "/app/lib/libinner.so");
    for (link, blame) in [
        ("/app/lib/libouter.so", "app.so has no search path"),
        (
            "/app/lib/libouter.so -Wl,--enable-new-dtags,-rpath,/build/lib",
            "the RUNPATH of app.so is `/build/lib`",
        ),
        (
            "/app/lib/libouter.so -Wl,--enable-new-dtags,-rpath,$ORIGIN/lib",
            "the RUNPATH of app.so lists that folder, but does not apply to libouter.so",
        ),
    ] {
        build(&machine, "/app/app.so", "", link);
        assert_says(
            finding(&run(&machine, "why /app/app.so --json"), "library-unreachable").0,
            blame,
        );
    }
}

#[test]
fn what_a_wheel_repair_tool_leaves_behind_is_named() {
    let machine = (Machine::linux().file("/site-packages/pkg/__init__.py", ""))
        .lib("/site-packages/pkg/libs/libgomp-a34b3233.so.1", &[])
        .lib("/site-packages/pkg/libs/libcuda-0123abcd.so.535.104", &[]);
    let mut machine = machine;
    for (need, expected_text) in [
        ("libgomp.so.1", "has renamed the package's own copy to libgomp-a34b3233.so.1"),
        ("libjpeg-45e70d75.so.62", "auditwheel gives such names"),
        ("libcuda-0123abcd.so.535.104", "a copy of the build machine's driver"),
    ] {
        machine = machine.lib("/site-packages/pkg/ext.so", &[need]);
        let explained = run(&machine, "why /site-packages/pkg/ext.so");
        assert_eq!(explained.status, Some(1));
        assert_says(explained.stdout, expected_text);
    }
}
