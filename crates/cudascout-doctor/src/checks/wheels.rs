//! NVIDIA's wheels, against what their records say they installed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use cudascout_base::files;
use cudascout_engine::RecordedFile;

use super::records::Distribution;
use crate::Machine;
use crate::finding::{Code, Finding, some_of};
use crate::fix::Fix;
use crate::severity::Severity;
use crate::why::is_named_like_a_library;

type Claims<'a> = Vec<(&'a Distribution, RecordedFile<'a>)>;

pub fn check(machine: &Machine, distributions: &[Distribution]) -> Vec<Finding> {
    let mut claims = BTreeMap::<PathBuf, Claims<'_>>::new();
    for wheel in distributions.iter().filter(|distribution| distribution.is_nvidias()) {
        // The wheels share their empty Python files and their build records, which nothing needs.
        let matters = |file: &RecordedFile<'_>| {
            file.size.is_some_and(|size| size > 0)
                && !file.path.ends_with(".py")
                && !file.path.contains("/.")
                && !file.path.contains(".dist-info/")
        };
        for file in wheel.files().filter(matters) {
            claims.entry(files::join(&wheel.site, file.path)).or_default().push((wheel, file));
        }
    }
    let reinstall = |wheel: &Distribution, rivals| Fix::Reinstall {
        name: wheel.name.clone(),
        version: wheel.version.clone(),
        rivals,
    };

    let mut lost = BTreeMap::<&str, (&Distribution, Vec<&str>)>::new();
    let mut overlaps = BTreeMap::new();
    for (path, claims) in &claims {
        let size = path.metadata().ok().map(|file| file.len());
        let writer = claims.iter().find(|(_, file)| file.size == size).map(|(wheel, _)| *wheel);
        // Tools such as patchelf rewrite a library in place, but only ever lengthen it.
        if writer.is_none() && claims.iter().all(|(_, file)| size < file.size) {
            lost.entry(&claims[0].0.name)
                .or_insert((claims[0].0, Vec::new()))
                .1
                .push(claims[0].1.path);
        }
        if claims.len() > 1 && is_named_like_a_library(files::name_of(path)) {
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
        Code::WheelFilesMissing.error(message).fix(reinstall(wheel, Vec::new()))
    });
    let suffix = machine.release().map(|release| format!("-cu{}", release.major()));
    let overlapping = overlaps.into_values().map(|(path, claims, writer)| {
        let wheels = || claims.iter().map(|(wheel, _)| *wheel);
        let fits = wheels()
            .find(|wheel| suffix.as_ref().is_some_and(|suffix| wheel.name.ends_with(suffix)));
        let keeper = fits.or(wheels().next_back()).unwrap_or(claims[0].0);
        let others: Vec<_> = wheels()
            .filter(|wheel| wheel.name != keeper.name)
            .map(|wheel| wheel.name.clone())
            .collect();
        let is_identical = claims.iter().all(|(_, file)| file.hash == claims[0].1.hash);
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
        let fix = reinstall(keeper, others);
        Code::WheelOverlap.error(message).fix(fix).at_most(if is_identical {
            Severity::Warning
        } else {
            Severity::Error
        })
    });
    missing.chain(overlapping).collect()
}
