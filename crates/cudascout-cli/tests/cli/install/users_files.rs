//! A user's random edits in toolkits, homes and venvs survive every command that deletes or
//! replaces files.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

use cudascout_testkit::{Machine, Run, assert_says, files_below};

use crate::doctor::packages::SITE;
use crate::install::with_index;
use crate::run;

/// A script that adds checksums to each fake wheel's `RECORD`, as a real wheel has them.
const ADD_HASHES: &str = r#"
import base64, hashlib, pathlib, sys
for record in pathlib.Path(sys.argv[1]).rglob("RECORD"):
    lines = []
    for name, _, size in (line.split(",") for line in record.read_text().splitlines()):
        digest = hashlib.sha256((record.parent.parent / name).read_bytes()).digest()
        lines.append(f"{name},sha256={base64.urlsafe_b64encode(digest).decode().rstrip('=')},{size}\n")
    record.write_text("".join(lines))
"#;

/// Returns a machine with a venv, whose fake pip reinstalls all its wheels, and with a toolkit that
/// cudascout installed to supply nvcc.
fn machine() -> Machine {
    let machine = with_index("12.4").active_wheels("12.4");
    Run::ok(Command::new("/usr/bin/python3").args(["-c", ADD_HASHES]).arg(machine.root()));
    let (site, pristine) = (machine.path(SITE), machine.path("/pristine"));
    Run::ok(Command::new("cp").arg("-r").args([&site, &pristine]));
    let machine =
        machine.script("/venv/bin/python3", &format!("/bin/cp -r {pristine:?}/. {site:?}"));
    for arguments in ["install 12.4", "env --cache", "attach"] {
        assert_eq!(run(&machine, arguments).status, Some(0));
    }
    machine
}

/// Edits, replaces or adds one random file, and returns the unique marker text that it wrote there.
fn edit(machine: &Machine, seed: (u64, usize, u64)) -> String {
    let draw = |purpose: &str, count: usize| {
        let mut hasher = DefaultHasher::new();
        (seed, purpose).hash(&mut hasher);
        hasher.finish() as usize % count
    };
    let places =
        ["/data/toolkits-v1/12.4", "/data/homes-v1", SITE].map(|place| machine.path(place));
    let all = Vec::from_iter(
        places.iter().filter(|place| place.exists()).map(|place| files_below(place)),
    );
    let files =
        Vec::from_iter(all[draw("place", all.len())].iter().filter(|file| may_be_edited(file)));
    let (file, mark) =
        (files[draw("file", files.len())], format!("<{} {} {}>", seed.0, seed.1, seed.2));

    let old = fs::read(file).unwrap_or_default();
    let is_untouched = !String::from_utf8_lossy(&old).contains(&format!("<{} ", seed.0));
    match draw("way", 4) {
        _ if !is_untouched => {
            fs::write(file.with_file_name(format!("cudascout-{mark}.txt")), &mark).unwrap()
        }
        0 if !file.is_symlink() => write_in_place(file, &[&old, mark.as_bytes()].concat()),
        1 if !file.is_symlink() && old.len() >= mark.len() => {
            write_in_place(file, &[&old[..old.len() - mark.len()], mark.as_bytes()].concat())
        }
        2 => fs::remove_file(file).and_then(|()| fs::write(file, &mark)).unwrap(),
        _ => fs::write(file.with_file_name(format!("cudascout-{mark}.txt")), &mark).unwrap(),
    }
    mark
}

/// Returns whether a user might edit `file`. Metadata files of cudascout and pip are excluded,
/// since those programs rewrite them routinely.
fn may_be_edited(file: &Path) -> bool {
    let is_record = |name: &str| {
        name.starts_with("cudascout-request")
            || ["cudascout-inventory", "recent", ".lock", "RECORD"].contains(&name)
    };
    !file.is_dir() && !file.iter().any(|name| is_record(name.to_str().unwrap()))
}

fn write_in_place(file: &Path, contents: &[u8]) {
    Run::ok(Command::new("chmod").arg("u+w").arg(file));
    fs::write(file, contents).unwrap();
}

fn is_somewhere(mark: &str, files: &[PathBuf]) -> bool {
    files.iter().any(|file| {
        fs::read(file).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(mark))
    })
}

#[test]
fn every_edit_is_found_after_every_command_that_deletes_or_replaces() {
    for seed in 0..6 {
        let (mut machine, mut marks) = (machine(), Vec::new());
        let commands = [
            "env --cache",
            "install 12.4",
            "attach",
            "doctor --quick --fix --yes",
            "detach",
            "cache clean",
            "uninstall 12.4",
            "env",
            "prune",
        ];
        for (step, command) in commands.into_iter().enumerate() {
            marks.extend((0..4).map(|number| edit(&machine, (seed, step, number))));
            match command {
                "doctor --quick --fix --yes" => {
                    let library =
                        machine.path(&format!("{SITE}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"));
                    _ = fs::rename(library, machine.path("/moved-away"));
                }
                "prune" => {
                    fs::rename(machine.path("/venv"), machine.path("/moved-venv")).unwrap();
                    machine = machine.var("VIRTUAL_ENV", "");
                }
                _ => {}
            }
            let said = run(&machine, command);
            assert!(
                said.status == Some(0) || said.stdout.contains("checked again"),
                "{command}: {said:?}"
            );
            // A hard link in the store does not count as keeping an edit: no user would find it.
            let mut files = files_below(machine.root());
            files.retain(|file| !file.starts_with(machine.path("/data/store-v1")));
            let lost = Vec::from_iter(marks.iter().filter(|mark| !is_somewhere(mark, &files)));
            assert!(lost.is_empty(), "`{command}` lost {lost:?}: {said:?}");
        }
        assert!(!machine.path("/data/toolkits-v1/12.4").exists());
    }
}

#[test]
fn a_patched_header_that_a_fix_installs_over_is_kept_and_named() {
    let (header, library) = (
        format!("{SITE}/nvidia/cuda_nvrtc/include/nvrtc.h"),
        format!("{SITE}/nvidia/cuda_nvrtc/lib/libnvrtc.so.12"),
    );
    let machine = machine().file(&header, "patched").without(&library);
    let kept = "/data/set-aside/1/nvidia/cuda_nvrtc/include/nvrtc.h";
    assert_says(
        run(&machine, "doctor --quick --fix --yes").stderr,
        &format!("{header}, which had been edited; the edited version is kept as {kept}"),
    );
    assert_eq!(files_below(&machine.path("/data/set-aside")), [machine.path(kept)]);
    assert_eq!(fs::read_to_string(machine.path(kept)).unwrap(), "patched");
}
