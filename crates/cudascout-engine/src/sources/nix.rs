//! Finds CUDA among the inputs of a Nix build or shell. Nix splits CUDA over many store paths,
//! which together count as one installation.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use cudascout_base::{Reason, Source, System, Via, files};
use cudascout_catalog::Kind;

use super::reads::Reads;
use super::{Search, SourceResults};
use crate::packages::{Packages, StoreName};
use crate::site::{FolderPatterns, Layout};

/// The variable in which cudascout's Nix setup hook lists the build's inputs. The hook can also see
/// input lists that are Bash arrays, which are not exported.
pub const HOOK_INPUTS: &str = "CUDASCOUT_NIX_INPUTS";
const HOST_LISTS: [&str; 3] = [HOOK_INPUTS, "buildInputs", "propagatedBuildInputs"];
const NATIVE_LISTS: [&str; 2] = ["nativeBuildInputs", "propagatedNativeBuildInputs"];
const FLAGS: [&str; 2] = ["NIX_CFLAGS_COMPILE", "NIX_LDFLAGS"];
const NIX_INDICATORS: [&str; 3] = ["NIX_BUILD_TOP", "IN_NIX_SHELL", "NIX_STORE"];

pub(super) const READS: [Reads; 4] =
    [recorded(&NIX_INDICATORS), recorded(&HOST_LISTS), recorded(&NATIVE_LISTS), recorded(&FLAGS)];

const fn recorded(recorded: &'static [&'static str]) -> Reads {
    Reads { recorded, ..Reads::NOTHING }
}

const MARKER_FILES: [&str; 2] =
    ["nix-support/include-in-cudatoolkit-root", "nix-support/cuda-component"];

#[rustfmt::skip]
const OUTPUT: &[FolderPatterns] = &[
    (Kind::Lib, &["lib", "lib64", "nvvm/lib", "nvvm/lib64"], &[]),
    (Kind::Static, &["lib", "lib64"], &[]),
    (Kind::Header, &["include", "include/cccl", "nvvm/include"], &[]),
    (Kind::Tool, &["bin", "nvvm/bin"], &[]),
    (Kind::Bitcode, &["nvvm/libdevice", "lib"], &[]),
];

/// An input of a Nix build that is a CUDA package, such as `cuda_cudart`.
#[derive(Clone, Debug)]
pub struct Input {
    /// The store path.
    pub path: PathBuf,
    /// The environment variable through which the store path was found.
    pub via: &'static str,
    /// Whether this is a native input: one that is run during the build, and not linked to.
    pub is_native: bool,
}

/// Returns whether cudascout is running in a Nix build or shell.
pub fn is_active(system: &System) -> bool {
    NIX_INDICATORS.iter().chain(&[HOOK_INPUTS]).any(|name| system.var(name).is_some())
}

/// Returns whether a store path has one of the marker files that nixpkgs puts in CUDA's packages.
/// Only their presence counts, since current nixpkgs leaves them empty.
pub fn is_marked(path: &Path) -> bool {
    MARKER_FILES.iter().any(|marker| path.join(marker).exists())
}

/// Returns the first line of a store path's marker file, such as `cuda_cudart-lib`, if the file is
/// not empty.
pub fn marked_name(path: &Path) -> Option<String> {
    let marker = files::read_text(&path.join(MARKER_FILES[0]))?;
    Some(marker.lines().next()?.trim().to_owned()).filter(|name| !name.is_empty())
}

/// Returns the CUDA store paths among the build's inputs, in the order listed. Each is followed by
/// the inputs that it propagates.
pub fn inputs(system: &System) -> Vec<Input> {
    let mut walk = Walk::default();
    if !is_active(system) {
        return walk.inputs;
    }
    let value_of = |name| system.text_var(name).unwrap_or_default();
    for (lists, is_native) in [(&HOST_LISTS[..], false), (&NATIVE_LISTS, true)] {
        for via in lists {
            for path in value_of(via).split_whitespace() {
                walk.follow(Input { path: path.into(), via, is_native });
            }
        }
    }
    // If the input lists are not exported, the compiler and linker flags still name the inputs.
    for via in FLAGS {
        for flag in value_of(via).split_whitespace() {
            let folder = Path::new(
                ["-isystem", "-I", "-L"]
                    .iter()
                    .fold(flag, |flag, start| flag.trim_start_matches(start)),
            );
            if (folder.ends_with("include") || folder.ends_with("lib"))
                && let Some(path) = folder.parent()
            {
                walk.follow(Input { path: path.into(), via, is_native: false });
            }
        }
    }
    for path in system
        .search_path("PATH")
        .iter()
        .filter_map(|bin| bin.parent())
        .filter(|path| is_marked(path))
    {
        walk.follow(Input { path: path.into(), via: "PATH", is_native: true });
    }
    walk.inputs
}

/// A depth-first walk over Nix inputs and the inputs that they propagate.
#[derive(Default)]
struct Walk {
    seen: HashSet<PathBuf>,
    inputs: Vec<Input>,
}

impl Walk {
    fn follow(&mut self, first: Input) {
        let mut pending = vec![first];
        while let Some(input) = pending.pop() {
            if !input.path.is_absolute() || !self.seen.insert(input.path.clone()) {
                continue;
            }
            for (list, is_native) in [
                ("propagated-native-build-inputs", true),
                ("propagated-build-inputs", input.is_native),
            ] {
                let list = files::read_text(&input.path.join("nix-support").join(list));
                for path in list.unwrap_or_default().split_whitespace().rev() {
                    pending.push(Input { path: path.into(), is_native, ..input });
                }
            }
            // Check the name too, since `cuda-merged`, the union of all CUDA outputs, has no marker
            // file.
            let name = StoreName::of(&input.path);
            let is_cuda_package = |package: &str| {
                matches!(package.split(['-', '_']).next(), Some("cuda" | "cudatoolkit"))
            };
            if is_marked(&input.path) || name.release.is_some() || is_cuda_package(name.package) {
                self.inputs.push(input);
            }
        }
    }
}

pub(super) fn find(search: &Search, found: &mut SourceResults) {
    let inputs = inputs(&search.system);
    let runtime = inputs.iter().find(|input| StoreName::of(&input.path).package == "cuda_cudart");
    let Some(first) = runtime.or(inputs.first()) else {
        if is_active(&search.system) {
            found.note_empty(Source::Nix, Reason::NoNixInput);
        }
        return;
    };
    let packages = Packages::Nix(inputs.iter().map(|input| input.path.clone()).collect());
    let mut layout = Layout { packages, ..Layout::empty(&first.path) };
    for input in &inputs {
        let major = StoreName::of(&input.path).release.map(|release| release.major());
        layout.add_tree(&search.system, &input.path, OUTPUT, major);
    }
    found.add(Source::Nix, &Via::Variable(first.via), layout);
}
