//! Snapshots of what `bundle` prints for a wheel, and of what `why` then says.

use super::wheels::{CALLS_NVRTC, machine_with_nvrtc, wheel_linking};
use crate::support::transcript;

#[test]
fn a_wheel_before_and_after() {
    let (machine, nvrtc) = machine_with_nvrtc("13.0");
    let wheel = wheel_linking(&machine, CALLS_NVRTC, &[&nvrtc]);
    let machine = machine.file("/app-1.0-py3-none-linux_x86_64.whl", wheel.bytes());
    let commands = [
        "why /app-1.0-py3-none-linux_x86_64.whl",
        "bundle /app-1.0-py3-none-linux_x86_64.whl -o /out",
        "why /out/app-1.0-py3-none-linux_x86_64.whl",
    ];
    insta::assert_snapshot!(transcript(&machine, &commands));
}
