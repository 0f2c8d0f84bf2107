//! Snapshots of what the commands for a project print.

use crate::install::with_index;
use crate::support::transcript;

#[test]
fn a_new_project() {
    let machine = with_index("13.0").folder("/app");
    let commands = [
        "pin 13.0 --arch 80 --project /app",
        "lock --check --project /app",
        "add cublass --project /app",
        "remove cufft --project /app",
    ];
    insta::assert_snapshot!(transcript(&machine, &commands));
}
