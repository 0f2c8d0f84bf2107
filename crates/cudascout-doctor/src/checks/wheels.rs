//! Compares NVIDIA's wheels, and the packages that use CUDA, with the files in their `RECORD`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cudascout_base::files;
use cudascout_engine::RecordedFile;
use cudascout_inspect::file_names::{is_named_like_a_library, module_path};

use crate::Machine;
use crate::finding::{Code, Finding, short_list};
use crate::fix::Fix;
use crate::python::{Distribution, is_named_for_cuda};
use crate::severity::Severity;

/// The installed wheels whose `RECORD` files list the same path, each with its entry for that path.
type Claims<'a> = Vec<(&'a Distribution, RecordedFile<'a>)>;

/// Reports files that are missing or truncated, and files that two wheels both install.
/// `cuda_packages` are the packages that use CUDA.
pub fn check(machine: &Machine, cuda_packages: &[&Distribution]) -> Vec<Finding> {
    let uses_cuda =
        |wheel: &Distribution| cuda_packages.iter().any(|package| package.name == wheel.name);
    let mut claims = BTreeMap::<PathBuf, Claims<'_>>::new();
    for wheel in machine.distributions() {
        let is_cuda_component = wheel.is_cuda_component();
        let is_checked = |file: &RecordedFile<'_>| {
            if is_cuda_component {
                is_worth_checking(file)
            } else {
                is_named_like_a_library(file.path) || is_essential(wheel, file)
            }
        };
        for file in wheel.files().filter(is_checked) {
            claims.entry(files::join(&wheel.site, file.path)).or_default().push((wheel, file));
        }
    }
    claims.retain(|_, claims| {
        claims.iter().any(|(wheel, _)| {
            uses_cuda(wheel) || wheel.is_cuda_component() || is_named_for_cuda(&wheel.name)
        })
    });

    let mut lost = BTreeMap::<&str, (&Distribution, Vec<&str>)>::new();
    let mut overlaps = BTreeMap::new();
    for (path, claims) in &claims {
        let size = path.metadata().ok().map(|file| file.len());
        let last_writer =
            claims.iter().find(|(_, file)| file.size == size).map(|(wheel, _)| *wheel);
        // Tools such as patchelf rewrite a library in place but only lengthen it, so only a shorter
        // file counts as damaged.
        let is_lost = match &claims[0] {
            (wheel, _) if wheel.is_cuda_component() => {
                last_writer.is_none() && claims.iter().all(|(_, file)| size < file.size)
            }
            (wheel, file) => size.is_none() && is_essential(wheel, file),
        };
        if is_lost {
            lost.entry(&claims[0].0.name)
                .or_insert((claims[0].0, Vec::new()))
                .1
                .push(claims[0].1.path);
        }
        if claims.len() > 1
            && claims[0].0.name != claims[1].0.name
            && (is_named_like_a_library(files::name_of(path))
                || have_same_module(claims[0].0, claims[1].0))
        {
            overlaps.entry([&claims[0].0.name, &claims[1].0.name]).or_insert((
                path,
                claims,
                last_writer,
            ));
        }
    }

    let missing = lost.into_values().map(|(wheel, files)| {
        let message = format!(
            "{} {} is installed, but these of its files are gone or cut short: {}",
            wheel.name,
            wheel.version,
            short_list(&files)
        );
        Code::WheelFilesMissing.error(message).fix(Fix::reinstall(wheel))
    });
    let major = machine.release().map(|release| release.major().to_string());
    let overlapping = overlaps.into_values().map(|(path, claims, last_writer)| {
        let wheels = || claims.iter().map(|(wheel, _)| *wheel);
        let has_selected_major =
            |wheel: &Distribution| major.as_ref().is_some_and(|major| wheel.name.contains(major));
        let kept_wheel = wheels()
            .max_by_key(|wheel| (uses_cuda(wheel), has_selected_major(wheel)))
            .unwrap_or(claims[0].0);
        let others: Vec<_> = wheels()
            .filter(|wheel| wheel.name != kept_wheel.name)
            .map(|wheel| wheel.name.clone())
            .collect();
        let is_library = is_named_like_a_library(files::name_of(path));
        let is_identical =
            is_library && claims.iter().all(|(_, file)| file.hash == claims[0].1.hash);
        let state = match last_writer.filter(|_| !is_identical) {
            Some(last_writer) => format!("the file on disk is the one from {}", last_writer.name),
            None => "removing either deletes the other's file".to_owned(),
        };
        let message = format!(
            "{} and {} both claim {}; {state}",
            kept_wheel.name,
            others.join(" and "),
            path.display()
        );
        let is_in_project =
            machine.python.as_ref().is_some_and(|python| python.manager.project().is_some());
        let fix = match wheels().find(|wheel| {
            is_in_project && wheel.name != kept_wheel.name && machine.is_dependency(wheel)
        }) {
            // If the wheel were only uninstalled, the project's next sync would install it again.
            Some(dependency) => Fix::Advice(format!(
                "another package requires {0}, so keep it out of the project, as with uv's \
                 `override-dependencies = [\"{0}; sys_platform == 'never'\"]`; then reinstall {1}",
                dependency.name, kept_wheel.name
            )),
            None => match Fix::reinstall(kept_wheel) {
                reinstall @ Fix::ReinstallWheel(_) => {
                    Fix::Steps(vec![Fix::RemoveWheels(others), reinstall])
                }
                // Uninstalling deletes the shared files, and `--fix` could not reinstall this
                // package.
                _ => Fix::Advice(format!(
                    "uninstall {}, and then install {} again",
                    others.join(" and "),
                    kept_wheel.name
                )),
            },
        };
        Code::WheelOverlap.error(message).fix(fix).at_most(if is_identical {
            Severity::Warning
        } else {
            Severity::Error
        })
    });
    let unread = machine.distributions().iter().flat_map(|wheel| &wheel.unread);
    missing.chain(overlapping).chain(unread.map(|reason| Code::Unchecked.warning(reason))).collect()
}

/// Returns whether two wheels have an extension module of the same name. The files may differ in
/// their ABI tags, but Python imports only one of them.
fn have_same_module(first: &Distribution, second: &Distribution) -> bool {
    let modules = Vec::from_iter(second.files().filter_map(|file| module_path(file.path)));
    first.files().filter_map(|file| module_path(file.path)).any(|module| modules.contains(&module))
}

/// Returns whether a file in one of NVIDIA's wheels is worth checking. These wheels all share empty
/// Python files and build records, which nothing needs.
fn is_worth_checking(file: &RecordedFile<'_>) -> bool {
    file.size.is_some_and(|size| size > 0)
        && !file.path.ends_with(".py")
        && !file.path.contains("/.")
        && !file.path.contains(".dist-info/")
}

/// Returns whether a package cannot work without this file: a top-level `__init__.py`, a tool that
/// the catalog lists, or any library of a package with CUDA in its name.
///
/// Other files are not checked, since people prune large packages to save space.
fn is_essential(wheel: &Distribution, file: &RecordedFile<'_>) -> bool {
    let is_top = file.path.split_once('/').is_some_and(|(_, rest)| rest == "__init__.py");
    is_top && file.size > Some(0)
        || is_named_for_cuda(&wheel.name) && is_named_like_a_library(file.path)
        || wheel.catalog_entry().is_some_and(|known| known.tools.contains(&file.path))
}
