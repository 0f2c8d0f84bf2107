//! Snapshots of what `doctor` prints.

use cudascout_testkit::Machine;

use crate::support::transcript;

#[test]
fn a_stale_variable_and_a_driver_that_is_too_old() {
    let machine = Machine::linux().active_wheels("13.0").var("CUDA_HOME", "/gone");
    let commands = ["doctor --quick", "doctor --quick --gpu V100 --driver 535"];
    insta::assert_snapshot!(transcript(&machine, &commands));
}
