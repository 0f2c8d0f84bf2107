//! Libraries that a program opens from its own folder, and that need CUDA.

use std::process::Command;

use cudascout_testkit::{Machine, Run, assert_says, bare_command, shared_library};

use super::{names_below, small_machine};
use crate::run;

/// Returns a machine with `/build/app`, which opens the C expression `name` and calls its `go`.
/// `/build/plugins/libgpu.so` has that function, and links cuRAND.
fn machine_with_plug_in(name: &str) -> Machine {
    let source = format!(
        r#"#include <dlfcn.h>
        int main(int count, char **args) {{
            void *plug_in = dlopen({name}, RTLD_NOW);
            return plug_in ? ((int (*)())dlsym(plug_in, "go"))() : 1;
        }}"#
    );
    let machine = small_machine().file("/build/app.c", source);
    shared_library(
        &machine.path("/build/plugins/libgpu.so"),
        "int curandGo(); int go() { return curandGo(); }",
        &[machine.path("/opt/cuda/lib64/libcurand.so.10").as_ref()],
    );
    Run::ok(Command::new("cc").args(["app.c", "-o", "app"]).current_dir(machine.path("/build")));
    machine
}

#[test]
fn a_plug_in_that_the_program_names_is_bundled_with_its_cuda_libraries() {
    for name in [r#""$ORIGIN/plugins/libgpu.so""#, r#""libgpu.so""#] {
        let machine = machine_with_plug_in(name);
        let made = run(&machine, "bundle /build/app -o /out");
        assert_eq!(made.status, Some(0), "{made:?}");
        let machine = machine.without("/build").without("/opt");
        assert_eq!(Run::of(&mut bare_command(machine.path("/out/bin/app"))).status, Some(7));
    }
}

#[test]
fn a_plug_in_whose_name_is_known_only_at_run_time_gets_a_warning() {
    let machine = machine_with_plug_in("args[1]");
    let made = run(&machine, "bundle /build/app -o /out");
    assert_says(made.stderr, "add `--with /build/plugins/libgpu.so`");

    let made = run(&machine, "bundle /build/app -o /out --with /build/plugins/libgpu.so");
    assert!(!made.stderr.contains("libgpu"), "{made:?}");
    assert_eq!(names_below(&machine.path("/out/lib")), "libcurand.so.10 libgpu.so");
}

#[test]
fn of_two_plug_ins_with_one_name_the_one_whose_path_the_program_holds_is_bundled() {
    let machine = machine_with_plug_in(r#""$ORIGIN/plugins/libgpu.so""#);
    shared_library(&machine.path("/build/cpu/libgpu.so"), "int go() { return 2; }", &[]);
    run(&machine, "bundle /build/app -o /out");
    assert_eq!(Run::of(&mut bare_command(machine.path("/out/bin/app"))).status, Some(7));
}
