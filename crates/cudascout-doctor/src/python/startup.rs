//! What `import PACKAGE` is certain to do, going by the imports at the top level of its modules.
//!
//! An import inside a function, an `if` or a `try` may not run or may be allowed to fail, so it is
//! not followed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use cudascout_base::{Version, distinct, files};
use cudascout_inspect::file_names::{is_for_other_python, is_named_like_a_module, module_path};

use super::distribution::Distribution;

/// Top-level folders that are not a package's own module: many wheels install them by mistake, or
/// they are only namespaces.
const STRAY_FOLDERS: [&str; 9] =
    ["build", "test", "tests", "benchmarks", "examples", "docs", "scripts", "tools", "nvidia"];

/// The modules that importing a package loads.
#[derive(Default)]
pub struct Startup {
    /// The extension modules that the import loads.
    pub extensions: Vec<PathBuf>,
    /// The extension modules that are imported, but were built only for another Python version.
    pub for_other_python: Vec<PathBuf>,
    /// The top-level modules of other packages that are imported.
    pub imports: BTreeSet<String>,
    /// Whether any imported module imports PyTorch, even inside an `if`, a `try` or a function.
    pub may_import_torch: bool,
}

impl Distribution {
    /// Returns the modules that a user would import.
    ///
    /// Wheels hold stray packages too, so the first of these that exists is chosen: the module
    /// named after the package, the modules with its libraries, its top-level extension modules,
    /// and its only module.
    pub(crate) fn top_modules(&self) -> Vec<String> {
        let folders = HashSet::<&str>::from_iter(
            self.code_files().filter_map(|file| file.strip_suffix("/__init__.py")),
        );
        let is_package =
            |folder: &str| folders.contains(folder) && !STRAY_FOLDERS.contains(&folder);
        // The first folder may be only a namespace, as in `nvidia/dali`.
        let is_top = |folder: &&str| match Vec::from_iter(folder.split('/'))[..] {
            [top] => is_package(top),
            [top, _] => !is_package(top) && (top == "nvidia" || !STRAY_FOLDERS.contains(&top)),
            _ => false,
        };
        let packages = BTreeSet::from_iter(folders.iter().copied().filter(is_top));
        let packages_where = |wanted: &dyn Fn(&str) -> bool| {
            Vec::from_iter(packages.iter().copied().filter(|top| wanted(top)))
        };

        // `faiss` is the module of `faiss-gpu-cu12`.
        let is_named_after_package = |top: &str| {
            format!("{}-", self.name)
                .starts_with(&format!("{}-", top.to_lowercase().replace(['/', '_'], "-")))
        };
        let has_library = |top: &str| {
            self.libraries().iter().any(|library| library.starts_with(self.path_of(top)))
        };
        let is_bare_module = |file: &&str| {
            !file.contains('/') && is_named_like_a_module(file) && !file.starts_with("lib")
        };
        let bare = || distinct(self.code_files().filter(is_bare_module).filter_map(module_path));

        let is_name = |name: &String| name.chars().all(|c| c.is_alphanumeric() || "_.".contains(c));
        let mut chosen = packages_where(&is_named_after_package);
        if chosen.is_empty() {
            let others =
                [packages_where(&has_library), bare(), packages_where(&|_| packages.len() == 1)];
            chosen = others.into_iter().find(|tops| !tops.is_empty()).unwrap_or_default();
        }
        chosen.into_iter().map(|top| top.replace('/', ".")).filter(is_name).collect()
    }
}

impl Startup {
    /// Follows the top-level imports of a package, for this Python version.
    pub fn of(package: &Distribution, python: Option<Version>) -> Self {
        // Maps each module, written as a path such as `pkg/ops`, to its file. Python prefers an
        // extension module to a source file.
        let mut file_of = HashMap::<&str, &str>::new();
        let rank = |file: &str| (!is_for_other_python(file, python), !file.ends_with(".py"));
        for file in package.code_files() {
            let module = file
                .strip_suffix("/__init__.py")
                .or(file.strip_suffix(".py"))
                .or(module_path(file));
            if let Some(module) = module
                .filter(|module| file_of.get(module).is_none_or(|known| rank(known) < rank(file)))
            {
                file_of.insert(module, file);
            }
        }

        let (mut startup, mut seen) = (Self::default(), HashSet::new());
        let mut pending =
            Vec::from_iter(package.top_modules().iter().map(|module| module.replace('.', "/")));
        while let Some(module) = pending.pop() {
            if !seen.insert(module.clone()) {
                continue;
            }
            // Importing `a.b` imports `a` first.
            let parent = module.rsplit_once('/').map(|(parent, _)| parent.to_owned());
            match file_of.get(&*module) {
                None if parent.is_none() => _ = startup.imports.insert(module),
                None => {}
                Some(file) if is_for_other_python(file, python) => {
                    startup.for_other_python.push(package.path_of(file))
                }
                Some(file) if !file.ends_with(".py") => {
                    startup.extensions.push(package.path_of(file))
                }
                Some(file) => {
                    let source = files::read_text(&package.path_of(file)).unwrap_or_default();
                    startup.may_import_torch =
                        startup.may_import_torch || source.contains("import torch");
                    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
                    pending.extend(
                        top_level_statements(&source)
                            .iter()
                            .flat_map(|line| imported_by(line, folder)),
                    );
                }
            }
            pending.extend(parent);
        }
        startup
    }
}

/// Returns the unindented `import` and `from` statements, each as one line without comments.
fn top_level_statements(source: &str) -> Vec<String> {
    let (mut statements, mut lines) = (Vec::new(), source.lines());
    let mut open_string: Option<&str> = None;
    while let Some(line) = lines.next() {
        if open_string.is_none() && (line.starts_with("import ") || line.starts_with("from ")) {
            let code_of = |line: &str| {
                line.split(['#', ';']).next().unwrap_or_default().trim_end().to_owned()
            };
            let mut statement = code_of(line);
            while statement.ends_with('\\') || statement.contains('(') && !statement.ends_with(')')
            {
                let Some(next) = lines.next() else { break };
                statement = format!("{} {}", statement.trim_end_matches('\\'), code_of(next));
            }
            statements.push(statement);
            continue;
        }
        // Triple-quoted strings are skipped, since a docstring may contain example imports.
        for quotes in ["\"\"\"", "'''"] {
            if open_string.is_none_or(|open| open == quotes)
                && line.matches(quotes).count() % 2 == 1
            {
                open_string = open_string.xor(Some(quotes));
            }
        }
    }
    statements
}

/// Returns the modules that an import statement in `folder` may load, as paths. For
/// `from a import b`, these are `a/b` and `a`, since `b` may be a submodule.
fn imported_by(statement: &str, folder: &str) -> Vec<String> {
    let names = |list: &str| {
        let without_aliases = list
            .split(',')
            .filter_map(|item| item.trim_matches([' ', '(', ')']).split_whitespace().next());
        Vec::from_iter(without_aliases.map(|name| name.replace('.', "/")))
    };
    if let Some(list) = statement.strip_prefix("import ") {
        return names(list);
    }
    let Some((from, list)) = statement["from ".len()..].split_once(" import") else {
        return Vec::new();
    };
    let (from, mut parts) = (from.trim(), Vec::new());
    let dots = from.len() - from.trim_start_matches('.').len();
    if dots > 0 {
        parts.extend(folder.split('/'));
        parts.truncate(parts.len().saturating_sub(dots - 1));
    }
    parts.extend(from[dots..].split('.'));
    parts.retain(|part| !part.is_empty());
    let module = parts.join("/");
    names(list).iter().map(|name| format!("{module}/{name}")).chain([module.clone()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_imports_that_always_run_are_followed() {
        let source = "\"\"\"Use it so:\nimport shown\n\"\"\"\nimport os.path as p, torch  # noqa\ntry:\n    import maybe\n\
            except ImportError:\n    pass\nfrom . import _C\nfrom ..ops import (\n    a,  # (first)\n    b as c,\n)\n";
        let statements = top_level_statements(source);
        let modules =
            Vec::from_iter(statements.iter().flat_map(|line| imported_by(line, "pkg/sub")));
        assert_eq!(
            modules,
            ["os/path", "torch", "pkg/sub/_C", "pkg/sub", "pkg/ops/a", "pkg/ops/b", "pkg/ops"]
        );
    }
}
