//! NVIDIA's wheels and the packages that use them, against what their records say they installed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cudascout_base::files;
use cudascout_engine::RecordedFile;
use cudascout_inspect::file_names::{is_named_like_a_library, module_path};
use cudascout_wheel::names_cuda;

use crate::Machine;
use crate::finding::{Code, Finding, some_of};
use crate::fix::Fix;
use crate::python::Distribution;
use crate::severity::Severity;

type Claims<'a> = Vec<(&'a Distribution, RecordedFile<'a>)>;

/// `users` are the packages that use CUDA.
pub fn check(machine: &Machine, users: &[&Distribution]) -> Vec<Finding> {
    let is_user = |wheel: &Distribution| users.iter().any(|user| user.name == wheel.name);
    let mut claims = BTreeMap::<PathBuf, Claims<'_>>::new();
    for wheel in machine.distributions() {
        let is_nvidias = wheel.is_nvidias();
        let matters = |file: &RecordedFile<'_>| match is_nvidias {
            true => is_of_use(file),
            false => is_named_like_a_library(file.path) || is_vital(wheel, file),
        };
        for file in wheel.files().filter(matters) {
            claims.entry(files::join(&wheel.site, file.path)).or_default().push((wheel, file));
        }
    }
    claims.retain(|_, claims| {
        claims
            .iter()
            .any(|(wheel, _)| is_user(wheel) || wheel.is_nvidias() || names_cuda(&wheel.name))
    });

    let mut lost = BTreeMap::<&str, (&Distribution, Vec<&str>)>::new();
    let mut overlaps = BTreeMap::new();
    for (path, claims) in &claims {
        let size = path.metadata().ok().map(|file| file.len());
        let writer = claims.iter().find(|(_, file)| file.size == size).map(|(wheel, _)| *wheel);
        // Tools such as patchelf rewrite a library in place, but only ever lengthen it.
        let is_lost = match &claims[0] {
            (wheel, _) if wheel.is_nvidias() => {
                writer.is_none() && claims.iter().all(|(_, file)| size < file.size)
            }
            (wheel, file) => size.is_none() && is_vital(wheel, file),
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
            overlaps
                .entry([&claims[0].0.name, &claims[1].0.name])
                .or_insert((path, claims, writer));
        }
    }

    let missing = lost.into_values().map(|(wheel, files)| {
        let message = format!(
            "{} {} is installed, but these of its files are gone or cut short: {}",
            wheel.name,
            wheel.version,
            some_of(&files)
        );
        Code::WheelFilesMissing.error(message).fix(Fix::reinstall(wheel))
    });
    let major = machine.release().map(|release| release.major().to_string());
    let overlapping = overlaps.into_values().map(|(path, claims, writer)| {
        let wheels = || claims.iter().map(|(wheel, _)| *wheel);
        let fits =
            |wheel: &Distribution| major.as_ref().is_some_and(|major| wheel.name.contains(major));
        let keeper =
            wheels().max_by_key(|wheel| (is_user(wheel), fits(wheel))).unwrap_or(claims[0].0);
        let others: Vec<_> = wheels()
            .filter(|wheel| wheel.name != keeper.name)
            .map(|wheel| wheel.name.clone())
            .collect();
        let is_library = is_named_like_a_library(files::name_of(path));
        let is_identical = is_library && claims.iter().all(|(_, file)| file.hash == claims[0].1.hash);
        let state = match writer.filter(|_| !is_identical) {
            Some(writer) => format!("the copy there is that of {}", writer.name),
            None => "removing either deletes the other's file".to_owned(),
        };
        let message = format!(
            "{} and {} both claim {}; {state}",
            keeper.name,
            others.join(" and "),
            path.display()
        );
        let is_in_project = machine.python.as_ref().is_some_and(|python| python.manager.project().is_some());
        let fix = match wheels().find(|wheel| is_in_project && wheel.name != keeper.name && machine.is_brought(wheel)) {
            // The project's next sync would bring it back.
            Some(brought) => Fix::Advice(format!(
                "another package requires {0}, so keep it out of the project, as with uv's `override-dependencies = [\"{0}; sys_platform == 'never'\"]`; then reinstall {1}",
                brought.name, keeper.name
            )),
            None => match Fix::reinstall(keeper) {
                reinstall @ Fix::ReinstallWheel(_) => Fix::Steps(vec![Fix::RemoveWheels(others), reinstall]),
                // The removal takes the shared files, and `--fix` could not put them back.
                _ => Fix::Advice(format!("uninstall {}, and then install {} again", others.join(" and "), keeper.name)),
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

/// Whether two wheels have an extension module of one name. Its files may have different tags, and Python imports one.
fn have_same_module(first: &Distribution, second: &Distribution) -> bool {
    let modules = Vec::from_iter(second.files().filter_map(|file| module_path(file.path)));
    first.files().filter_map(|file| module_path(file.path)).any(|module| modules.contains(&module))
}

/// NVIDIA's wheels share their empty Python files and their build records, which nothing needs.
fn is_of_use(file: &RecordedFile<'_>) -> bool {
    file.size.is_some_and(|size| size > 0)
        && !file.path.ends_with(".py")
        && !file.path.contains("/.")
        && !file.path.contains(".dist-info/")
}

/// People strip and prune large packages to save space, so of those only a few files are checked.
/// One that is named for CUDA has no library to spare.
fn is_vital(wheel: &Distribution, file: &RecordedFile<'_>) -> bool {
    let is_top = file.path.split_once('/').is_some_and(|(_, rest)| rest == "__init__.py");
    is_top && file.size > Some(0)
        || names_cuda(&wheel.name) && is_named_like_a_library(file.path)
        || wheel.known().is_some_and(|known| known.tools.contains(&file.path))
}
