//! A program whose rpath `bundle` has rewritten keeps its behaviour, its notes and its other data.

use std::fs;
use std::process::Command;

use cudascout_testkit::{Machine, Run, assert_says, bare_command};

use super::small_machine;
use crate::{json, run};

const CURAND: &str = "opt/cuda/lib64/libcurand.so.10";

#[track_caller]
fn shell(machine: &Machine, script: &str) -> String {
    Run::ok(Command::new("sh").args(["-ec", script]).current_dir(machine.root()))
}

fn status_of_bundled_app(machine: &Machine) -> Option<i32> {
    Run::of(&mut bare_command(machine.path("/out/bin/app"))).status
}

#[test]
fn a_program_starts_however_it_was_linked_and_also_once_it_is_stripped() {
    let machine = small_machine();
    for flags in [
        "-no-pie",
        "-s",
        "-Wl,-z,now,-rpath,/mine",
        "-fuse-ld=gold",
        "-Wl,-z,max-page-size=0x200000",
        "-Wl,-z,noseparate-code,--hash-style=sysv",
    ] {
        shell(&machine, &format!("cc app.c -o app {flags} {CURAND}"));
        assert_eq!(run(&machine, "bundle /app -o /out").status, Some(0), "{flags}");
        assert_eq!(status_of_bundled_app(&machine), Some(7), "{flags}");

        let listed = Run::of(Command::new("readelf").arg("-dlW").arg(machine.path("/out/bin/app")));
        assert_eq!(listed.stderr, "");
        let own_folder = if flags.contains("mine") { ":/mine" } else { "" };
        assert_says(listed.stdout, &format!("rpath: [$ORIGIN/../lib{own_folder}]"));

        shell(&machine, "strip out/bin/app");
        assert_eq!(status_of_bundled_app(&machine), Some(7), "{flags}, stripped");
    }
}

#[test]
fn a_library_keeps_its_build_id_and_one_without_notes_is_bundled_too() {
    for (build_id, is_in_a_segment) in [("0xc0ffee00", true), ("none", false)] {
        let machine = small_machine()
            .file("/mine.c", "int curandGo(); int mine() { return curandGo(); }")
            .file("/app.c", "int mine(); int main() { return mine(); }");
        shell(
            &machine,
            &format!(
                "cc -shared -fPIC mine.c -o libmine.so -Wl,--build-id={build_id},-rpath,/build {CURAND}
                 cc app.c -o app -L. -lmine -Wl,--allow-shlib-undefined"
            ),
        );
        let notes = shell(&machine, "readelf -lW libmine.so | grep -c ' NOTE ' || true");
        assert_eq!(notes != "0", is_in_a_segment);

        let made = run(&machine, "bundle /app -o /out --with /libmine.so");
        assert_eq!(made.status, Some(0), "{made:?}");
        assert_eq!(status_of_bundled_app(&machine), Some(7));
        // With no section headers, readelf finds the notes through the segments, as a crash reporter does.
        let mut without_sections = fs::read(machine.path("/out/lib/libmine.so")).unwrap();
        without_sections[40..48].fill(0);
        without_sections[60..64].fill(0);
        let machine = machine.file("/bare.so", without_sections);
        assert_eq!(shell(&machine, "readelf -n bare.so").contains("c0ffee"), is_in_a_segment);

        shell(&machine, "strip out/lib/libmine.so");
        assert_eq!(status_of_bundled_app(&machine), Some(7));
        let stripped = shell(&machine, "readelf -n out/lib/libmine.so");
        assert_eq!(stripped.contains("c0ffee"), is_in_a_segment);
    }
}

#[test]
fn a_program_still_finds_the_data_after_its_image() {
    // It reads the data from its own end, and from the offset that it is given.
    let source = r#"#include <stdio.h>
        #include <stdlib.h>
        int curandGo();
        int main(int count, char **args) {
            char last[8] = "", at_offset[8] = "";
            FILE *self = fopen("/proc/self/exe", "rb");
            fseek(self, -7, SEEK_END), fread(last, 1, 7, self);
            fseek(self, atol(args[1]), SEEK_SET), fread(at_offset, 1, 7, self);
            printf("%s %s %d", last, at_offset, curandGo());
        }"#;
    let machine = small_machine().file("/app.c", source);
    let offset =
        shell(&machine, &format!("cc app.c -o app {CURAND}; wc -c <app; printf payload >>app"));
    assert_says(run(&machine, "bundle /app -o /out").stderr, "has data after its ELF image");
    assert_eq!(shell(&machine, &format!("out/bin/app {offset}")), "payload payload 7");
}

#[test]
fn the_oldest_glibc_and_libstdcxx_are_those_that_the_loader_asks_for() {
    let source = "#include <filesystem>\nextern \"C\" int curandGo();
        int main() { return std::filesystem::exists(\"/\") + curandGo(); }";
    let machine = small_machine().file("/app.cpp", source);
    shell(&machine, &format!("c++ -std=c++17 app.cpp -o app {CURAND}"));
    let record = json(&run(&machine, "bundle /app -o /out --json"));
    let newest = |prefix: &str| {
        shell(&machine, &format!("readelf -V app | grep -o '{prefix}_[0-9.]*' | sort -V | tail -1"))
    };
    assert_eq!(format!("GLIBC_{}", record["glibc"].as_str().unwrap()), newest("GLIBC"));
    assert_eq!(record["libstdcxx"], serde_json::json!([newest("GLIBCXX"), newest("CXXABI")]));
}

#[test]
fn a_segment_with_an_impossible_size_is_refused() {
    let machine = small_machine();
    let mut program = fs::read(machine.path("/app")).unwrap();
    // The size in memory of the first segment, which is that of the program headers.
    program[64 + 40..64 + 48].fill(0xff);
    super::assert_refused(
        &machine.file("/app", program),
        "/app -o /out",
        "an impossible offset or size",
    );
}
