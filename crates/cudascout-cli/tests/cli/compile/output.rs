//! Snapshots of what `compile` prints.

use cudascout_testkit::Machine;

use crate::support::transcript;

#[test]
fn a_kernel_and_some_mistakes() {
    let machine =
        (Machine::linux().toolkit("/opt/cuda", "12.4").copying_nvcc("/opt/cuda")).file("/k.cu", "");
    let commands = [
        "compile /k.cu --emit ptx --arch 80 -o /out",
        "compile /k.cu --emit ptx --arch 8O -o /out",
        "compile /absent.cu --emit ptx --arch 80 -o /out",
    ];
    insta::assert_snapshot!(transcript(&machine, &commands));
}
