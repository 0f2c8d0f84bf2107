//! This package turns every feature on, so the lists are compiled again as a user's would be.

use std::fs;
use std::path::Path;

use cudascout_testkit::{Run, online_command, scratch, workspace, write};

/// Checks a package of these lists. `features` ends the line of the `cudascout` dependency.
#[track_caller]
fn check(features: &str, lists: &[&str]) {
    let (package, crates) = (scratch(), workspace().join("crates"));
    let dependency = |name, rest| format!("{name} = {{ path = {:?}{rest} }}\n", crates.join(name));
    let manifest = [
        "[package]\nname = 'user'\nedition = '2024'\n[workspace]\n[dependencies]\n".to_owned(),
        dependency("cudascout", features),
        dependency("cudascout-env", ""),
        dependency("cudascout-build", ""),
    ];
    write(package.path().join("Cargo.toml"), manifest.concat());
    fs::copy(workspace().join("Cargo.lock"), package.path().join("Cargo.lock")).unwrap();

    let here = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/promises");
    let module = |name| {
        format!("#[macro_use] #[path = {:?}] mod {name};\n", here.join(format!("{name}.rs")))
    };
    let modules: String = ["listing"].iter().chain(lists).map(module).collect();
    write(package.path().join("src/lib.rs"), modules);

    let mut cargo = online_command(env!("CARGO"));
    cargo.env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("promises"));
    Run::ok(cargo.args(["check", "--offline"]).current_dir(package.path()));
}

#[test]
fn what_needed_no_feature_still_needs_none() {
    check(", default-features = false", &["api_core", "api_env", "api_build"]);
}

#[test]
fn the_load_feature_keeps_its_name() {
    check(", default-features = false, features = ['load']", &["api_optional"]);
}

#[test]
fn the_load_feature_is_on_by_default() {
    check("", &["api_optional"]);
}
