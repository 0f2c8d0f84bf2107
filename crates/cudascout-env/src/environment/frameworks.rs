//! The variables that one framework or another reads.

use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_catalog::arch;

use super::Environment;

const XLA_FLAG: &str = "--xla_gpu_cuda_data_dir=";
/// Holds the variables for architectures that cudascout set, to tell them from those that the user did.
const ARCH_CHOSEN: &str = "CUDASCOUT_ARCH_CHOSEN";
const CUDARC: &str = "CUDARC_CUDA_VERSION";
/// Holds the value that cudascout gave that variable, to tell it from one that the user did.
const CUDARC_CHOSEN: &str = "CUDASCOUT_CUDARC";
const DECLINED: &str = "none";
/// cudarc 0.19 panics at a later release, and its bindings for this one serve those too.
const NEWEST_FOR_CUDARC: [u32; 2] = [13, 4];

impl Environment {
    pub(super) fn set_xla_flag(&mut self) {
        let flags = self.system().var("XLA_FLAGS").unwrap_or_default().to_string_lossy();
        // A value that is no flag names a file of flags, which is the user's to edit.
        if !flags.trim().is_empty() && !flags.trim_start().starts_with('-') {
            return;
        }
        let Some(home) = self.home.path().to_str() else { return };
        let quoted = match home.contains([' ', '\t', '\n', '"', '\'']) {
            true => format!("\"{}\"", home.replace('\\', "\\\\").replace('"', "\\\"")),
            false => home.to_owned(),
        };
        let flags = format!("{} {XLA_FLAG}{quoted}", without_flag(&flags, XLA_FLAG));
        self.set("XLA_FLAGS", flags.trim_start());
    }

    /// The project's GPUs, as CMake and PyTorch take them, unless the user has named any.
    pub(super) fn set_architectures(&mut self) {
        // What an earlier `env` or an outer `run` set is not the user's, and may be of another project.
        for pair in self.current(ARCH_CHOSEN).unwrap_or_default().split(' ') {
            let earlier = arch::VARIABLES.into_iter().find(|name| {
                self.current(name).is_some_and(|value| format!("{name}={value}") == pair)
            });
            self.changes.extend(earlier.map(|name| (name, None)));
        }
        let is_stated = |name| self.current(name).is_some_and(|value| !value.trim().is_empty());
        let project =
            self.home.toolkit().project().filter(|_| !arch::VARIABLES.into_iter().any(is_stated));
        let lists =
            project.map(|project| arch::for_build_systems(&project.arch)).unwrap_or_default();
        let pairs =
            Vec::from_iter(lists.iter().map(|(name, list)| format!("{name}={list}"))).join(" ");
        if !pairs.is_empty() || self.system().has_var(ARCH_CHOSEN) {
            self.changes.insert(ARCH_CHOSEN, (!pairs.is_empty()).then(|| pairs.into()));
        }
        lists.into_iter().for_each(|(name, list)| self.set(name, list));
    }

    /// With its default features, cudarc has no other way to learn the release.
    pub(super) fn set_cudarc_version(&mut self) {
        let (stated, chosen) = (self.current(CUDARC), self.current(CUDARC_CHOSEN));
        if stated.is_some() && stated != chosen {
            return;
        }
        let newest = Version::new(&NEWEST_FOR_CUDARC);
        let release = self.home.0.release().filter(|release| release.major() <= newest.major());
        let number = |release: Version| Some(format!("{}0{}0", release.major(), release.minor()?));
        // Set to nothing, it says that the user wants none. cudarc would panic at that value.
        if stated.is_none()
            && (self.system().has_var(CUDARC) || chosen.as_deref() == Some(DECLINED))
        {
            self.changes.insert(CUDARC, None);
            return self.set(CUDARC_CHOSEN, DECLINED);
        }
        let is_wanted = !picks_cudarc_release(&files::absolute(Path::new(".")));
        let value = release.filter(|_| is_wanted).and_then(|release| number(release.min(newest)));
        for name in [CUDARC, CUDARC_CHOSEN] {
            if value.is_some() || self.system().has_var(name) {
                self.changes.insert(name, value.clone().map(Into::into));
            }
        }
    }
}

/// Whether the Cargo project around a folder names a feature such as `cuda-12060`. With the variable
/// too, cudarc would compile the bindings of two releases.
fn picks_cudarc_release(folder: &Path) -> bool {
    let below = |folder: &Path| {
        let names = files::names(folder, |name| name != "target" && !name.starts_with('.'));
        Vec::from_iter(names.unwrap_or_default().iter().map(|name| folder.join(name)))
    };
    let manifest = |folder: &Path| files::read_text(&folder.join("Cargo.toml"));
    let is_release = |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).count() == 5;
    let picks = |manifest: &str| {
        let mut code = manifest.lines().filter_map(|line| line.split('#').next());
        code.any(|line| line.split("cuda-").skip(1).any(is_release))
    };
    folder.ancestors().filter_map(|folder| Some((folder, manifest(folder)?))).any(
        |(folder, text)| {
            let members = if text.contains("[workspace") { below(folder) } else { Vec::new() };
            let mut members =
                members.into_iter().flat_map(|member| [below(&member), vec![member]].concat());
            picks(&text) || members.any(|member| manifest(&member).is_some_and(|text| picks(&text)))
        },
    )
}

/// XLA's flags less `flag` and its value, which may be quoted.
fn without_flag(flags: &str, flag: &str) -> String {
    let Some((before, value)) = flags.split_once(flag) else { return flags.trim().to_owned() };
    let end = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => {
            let mut closings = value.match_indices(quote).skip(1);
            closings.find(|(at, _)| !value[..*at].ends_with('\\')).map(|(at, _)| at + 1)
        }
        _ => value.find(char::is_whitespace),
    };
    without_flag(&format!("{} {}", before.trim(), value[end.unwrap_or(value.len())..].trim()), flag)
}
