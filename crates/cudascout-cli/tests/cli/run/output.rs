//! Snapshots of what `home`, `env` and `run` print.

use cudascout_testkit::Machine;

use crate::support::transcript;

#[test]
fn a_system_toolkit() {
    let machine = Machine::linux().toolkit("/opt/cuda", "12.4").copying_nvcc("/opt/cuda");
    let commands = ["home", "env", "run -- absent", "home --cuda 13"];
    insta::assert_snapshot!(transcript(&machine, &commands));
}
