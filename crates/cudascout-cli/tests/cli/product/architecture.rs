//! What `ARCHITECTURE.md` claims of the code's shape.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use cudascout_testkit::{files_below, workspace};

/// The product's crates, in the order of the table in `ARCHITECTURE.md`.
fn crates() -> Vec<String> {
    let page = fs::read_to_string(workspace().join("ARCHITECTURE.md")).unwrap();
    let names = page.lines().filter_map(|line| line.strip_prefix("| `cudascout")?.split_once('`'));
    names.map(|(rest, _)| format!("cudascout{rest}")).collect()
}

/// Each source file of a crate: its top module, and its code less comments and unit tests.
fn sources(name: &str) -> Vec<(String, String)> {
    let src = workspace().join("crates").join(name).join("src");
    let read = |file: &Path| {
        let module = Path::new(file.strip_prefix(&src).unwrap().iter().next().unwrap()).file_stem();
        let text = fs::read_to_string(file).unwrap();
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let code = lines.filter(|line| !line.trim_start().starts_with("//"));
        (module.unwrap().to_str().unwrap().to_owned(), code.collect::<Vec<_>>().join("\n"))
    };
    files_below(&src).iter().map(|file| read(file)).collect()
}

fn identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// For each top module, the others that it names after `crate::`, directly or by a re-export.
fn imports(name: &str) -> BTreeMap<String, BTreeSet<String>> {
    let sources = sources(name);
    let (_, root) = sources.iter().find(|(module, _)| module == "lib").unwrap();
    let mut module_of: BTreeMap<_, _> =
        sources.iter().map(|(module, _)| (&**module, &**module)).collect();
    for export in root.split("\npub use ").skip(1) {
        let mut names =
            identifiers(export.split(';').next().unwrap()).filter(|word| *word != "crate");
        if let Some(&module) = module_of.get(names.next().unwrap()) {
            module_of.extend(names.map(|name| (name, module)));
        }
    }
    let mut imports = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, code) in sources.iter().filter(|(module, _)| module != "lib") {
        for path in code.split("crate::").skip(1) {
            let named = if path.starts_with('{') {
                path.split('}').next()
            } else {
                identifiers(path).next()
            };
            let used = identifiers(named.unwrap()).filter_map(|word| module_of.get(word));
            // Any module may fail with an `Error`, which may hold any of their values.
            let used = used.filter(|used| *used != module && **used != "error");
            imports.entry(module.clone()).or_default().extend(used.map(|used| (*used).to_owned()));
        }
    }
    imports
}

#[test]
fn each_crate_is_listed_and_uses_only_those_above_it() {
    let crates = crates();
    for folder in fs::read_dir(workspace().join("crates")).unwrap() {
        let name = folder.unwrap().file_name().into_string().unwrap();
        assert!(crates.contains(&name), "{name} is not listed");
    }
    for (index, name) in crates.iter().enumerate() {
        let manifest =
            fs::read_to_string(workspace().join("crates").join(name).join("Cargo.toml")).unwrap();
        for line in manifest.lines().take_while(|line| *line != "[dev-dependencies]") {
            let used = line.split(['.', ' ']).next().unwrap();
            assert!(!crates[index..].iter().any(|later| later == used), "{name} uses {used}");
        }
    }
}

#[test]
fn the_doctor_does_not_use_the_compiler_driver() {
    let manifest =
        fs::read_to_string(workspace().join("crates/cudascout-doctor/Cargo.toml")).unwrap();
    for name in ["cudascout-compile", "cudascout-nvcc"] {
        assert!(!manifest.contains(name), "the doctor uses {name}");
    }
}

#[test]
fn no_modules_of_a_crate_import_each_other() {
    for name in crates().iter().filter(|name| *name != "cudascout-testkit") {
        let mut left = imports(name);
        while let Some(leaf) =
            left.keys().find(|module| left[*module].iter().all(|used| !left.contains_key(used)))
        {
            left.remove(&leaf.clone());
        }
        assert!(left.is_empty(), "{name} has a cycle among {left:?}");
    }
}

#[test]
fn names_are_imported_one_by_one() {
    for name in crates() {
        for (module, code) in sources(&name) {
            let glob = code.lines().find(|line| line.ends_with("prelude::*;"));
            assert_eq!(glob, None, "{name}: {module}");
        }
    }
}
