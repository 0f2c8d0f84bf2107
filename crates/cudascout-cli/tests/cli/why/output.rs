//! Snapshots of what `why` prints.

use cudascout_testkit::{Machine, fake_binary};

use crate::support::transcript;

#[test]
fn a_library_and_a_fat_binary() {
    let machine = (Machine::linux().toolkit("/opt/cuda", "12.4"))
        .lib("/libapp.so", &["libcudart.so.12", "libcufft.so.11"])
        .file("/k.fatbin", fake_binary::fatbin(&[80]));
    let commands =
        ["why /libapp.so", "why /k.fatbin --gpu A100", "why /k.fatbin --gpu T4", "why absent"];
    insta::assert_snapshot!(transcript(&machine, &commands));
}
