//! The variables for particular frameworks and build systems: XLA, CMake, PyTorch and cudarc.

use std::path::Path;

use cudascout_base::{Version, files};
use cudascout_catalog::arch;

use super::Environment;

const XLA_FLAG: &str = "--xla_gpu_cuda_data_dir=";
/// The variable that records which values cudascout gave `CUDAARCHS` and `TORCH_CUDA_ARCH_LIST`, to
/// tell them from the user's own.
const ARCH_CHOSEN: &str = "CUDASCOUT_ARCH_CHOSEN";
const CUDARC: &str = "CUDARC_CUDA_VERSION";
/// Records the value that cudascout gave `CUDARC_CUDA_VERSION`, to tell it from the user's own.
const CUDARC_CHOSEN: &str = "CUDASCOUT_CUDARC";
/// The value of [`CUDARC_CHOSEN`] which means that the user does not want cudascout to set
/// `CUDARC_CUDA_VERSION`.
const OPTED_OUT: &str = "none";
/// The newest release that cudarc 0.19 knows. It panics at a later one, although its bindings for
/// this release work there too.
const NEWEST_FOR_CUDARC: [u32; 2] = [13, 4];

impl Environment {
    /// Points XLA at the home through `XLA_FLAGS`, and keeps the user's other flags.
    pub(super) fn set_xla_flag(&mut self) {
        let flags = self.system().var("XLA_FLAGS").unwrap_or_default().to_string_lossy();
        // A value that does not start with `-` is the path of a file of flags, which only the user
        // edits.
        if !flags.trim().is_empty() && !flags.trim_start().starts_with('-') {
            return;
        }
        let Some(home) = self.home.path().to_str() else { return };
        let quoted = if home.contains([' ', '\t', '\n', '"', '\'']) {
            format!("\"{}\"", home.replace('\\', "\\\\").replace('"', "\\\""))
        } else {
            home.to_owned()
        };
        let flags = format!("{} {XLA_FLAG}{quoted}", without_flag(&flags, XLA_FLAG));
        self.set("XLA_FLAGS", flags.trim_start());
    }

    /// Sets `CUDAARCHS` and `TORCH_CUDA_ARCH_LIST` from the project's `arch`, unless the user has
    /// set either.
    pub(super) fn set_architectures(&mut self) {
        // Values from an earlier `env` or an outer `run` are not the user's, and may be for another
        // project, so they are unset first.
        for pair in self.current(ARCH_CHOSEN).unwrap_or_default().split(' ') {
            let earlier = arch::VARIABLES.into_iter().find(|name| {
                self.current(name).is_some_and(|value| format!("{name}={value}") == pair)
            });
            self.changes.extend(earlier.map(|name| (name, None)));
        }
        let is_stated = |name| self.current(name).is_some_and(|value| !value.trim().is_empty());
        let lists = match self.home.toolkit().project() {
            Some(project) if !arch::VARIABLES.into_iter().any(is_stated) => {
                arch::for_build_systems(&project.arch)
            }
            _ => Default::default(),
        };
        let pairs =
            Vec::from_iter(lists.iter().map(|(name, list)| format!("{name}={list}"))).join(" ");
        if !pairs.is_empty() || self.system().has_var(ARCH_CHOSEN) {
            self.changes.insert(ARCH_CHOSEN, (!pairs.is_empty()).then(|| pairs.into()));
        }
        lists.into_iter().for_each(|(name, list)| self.set(name, list));
    }

    /// Sets `CUDARC_CUDA_VERSION`, since the cudarc crate with its default features has no other
    /// way to learn the CUDA release.
    pub(super) fn set_cudarc_version(&mut self) {
        let (stated, chosen) = (self.current(CUDARC), self.current(CUDARC_CHOSEN));
        if stated.is_some() && stated != chosen {
            return;
        }
        let newest = Version::new(&NEWEST_FOR_CUDARC);
        let release = self.home.0.release().filter(|release| release.major() <= newest.major());
        let number = |release: Version| Some(format!("{}0{}0", release.major(), release.minor()?));
        // The user opts out by setting the variable to an empty string. It must then be unset,
        // because cudarc panics at an empty value.
        if stated.is_none()
            && (self.system().has_var(CUDARC) || chosen.as_deref() == Some(OPTED_OUT))
        {
            self.changes.insert(CUDARC, None);
            return self.set(CUDARC_CHOSEN, OPTED_OUT);
        }
        let value = if enables_cudarc_release_feature(&files::absolute(Path::new("."))) {
            None
        } else {
            release.and_then(|release| number(release.min(newest)))
        };
        for name in [CUDARC, CUDARC_CHOSEN] {
            if value.is_some() || self.system().has_var(name) {
                self.changes.insert(name, value.clone().map(Into::into));
            }
        }
    }
}

/// Returns whether the Cargo project around `folder` enables a feature such as `cuda-12060`. If the
/// variable were set too, cudarc would compile the bindings of two releases.
fn enables_cudarc_release_feature(folder: &Path) -> bool {
    let children = |folder: &Path| {
        let names = files::names(folder, |name| name != "target" && !name.starts_with('.'));
        Vec::from_iter(names.unwrap_or_default().iter().map(|name| folder.join(name)))
    };
    let manifest = |folder: &Path| files::read_text(&folder.join("Cargo.toml"));
    let is_release = |rest: &str| rest.bytes().take_while(u8::is_ascii_digit).count() == 5;
    let names_feature = |manifest: &str| {
        let mut code = manifest.lines().filter_map(|line| line.split('#').next());
        code.any(|line| line.split("cuda-").skip(1).any(is_release))
    };
    folder.ancestors().filter_map(|folder| Some((folder, manifest(folder)?))).any(
        |(folder, text)| {
            let members = if text.contains("[workspace") { children(folder) } else { Vec::new() };
            let mut members =
                members.into_iter().flat_map(|member| [children(&member), vec![member]].concat());
            names_feature(&text)
                || members.any(|member| manifest(&member).is_some_and(|text| names_feature(&text)))
        },
    )
}

/// Returns XLA's `flags` without `flag` and its value, which may be quoted.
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
