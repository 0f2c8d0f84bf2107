//! Snapshots of what `list` and `find` print.

use cudascout_testkit::Machine;

use crate::support::transcript;

#[test]
fn a_machine_with_wheels_and_a_system_toolkit() {
    let machine = Machine::linux().active_wheels("12.4").toolkit("/usr/local/cuda", "13.0");
    let commands = [
        "list",
        "find lib cudart --all",
        "find tool nvcc",
        "find tool nvcc --cuda 13",
        "find lib cudnn",
        "find lib cublass",
    ];
    insta::assert_snapshot!(transcript(&machine, &commands));
}
