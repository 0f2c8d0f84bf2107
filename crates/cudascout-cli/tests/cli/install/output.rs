//! Snapshots of what `install`, `uninstall` and `prune` print.

use super::with_index;
use crate::support::transcript;

#[test]
fn a_toolkit_from_install_to_uninstall() {
    let machine = with_index("13.0");
    let commands = [
        "install 13.0 --dry-run",
        "install 13.0",
        "install 13.0",
        "list",
        "uninstall 12",
        "uninstall 13.0",
        "prune --dry-run",
    ];
    insta::assert_snapshot!(transcript(&machine, &commands));
}
