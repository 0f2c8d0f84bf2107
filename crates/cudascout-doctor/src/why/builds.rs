//! Chooses among alternative builds: files whose paths differ only in a CUDA release, a PyTorch
//! version or a GPU architecture. A package loads only one of them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Version, distinct, files};
use cudascout_catalog::compat;
use cudascout_inspect::torch::release_in;

/// Of each set of builds for several CUDA releases, keeps only the build for `release`. Other files
/// are kept.
///
/// That build is the newest of the same major that is not newer than `release`, or else the oldest
/// of that major, or else the newest of all.
pub fn chosen_builds(files: Vec<PathBuf>, release: Option<Version>) -> Vec<PathBuf> {
    let mut builds = BTreeMap::<_, Vec<Version>>::new();
    for (rest, build) in files.iter().filter_map(|file| split_cuda_tag(file)) {
        builds.entry(rest).or_default().push(build);
    }
    let choose = |builds: &[Version]| {
        let Some(release) = release else { return builds.iter().copied().max() };
        let of_major = || builds.iter().copied().filter(|build| build.major() == release.major());
        let before = of_major().filter(|build| *build <= release).max();
        before.or(of_major().min()).or(builds.iter().copied().max())
    };
    let is_chosen = |file: &PathBuf| {
        split_cuda_tag(file).is_none_or(|(rest, build)| choose(&builds[&rest]) == Some(build))
    };
    files.into_iter().filter(is_chosen).collect()
}

/// If `files` has builds for several PyTorch versions, such as `_C_torch28.so`, leaves out those
/// that are not for `torch`.
pub fn builds_for_torch(
    mut files: Vec<PathBuf>,
    root: &Path,
    torch: Option<Version>,
) -> Vec<PathBuf> {
    let built_for = |file: &PathBuf| torch_version_in(file.strip_prefix(root).ok()?.to_str()?);
    if distinct(files.iter().filter_map(built_for)).len() > 1 {
        files.retain(|file| {
            built_for(file)
                .is_none_or(|version| Some(version) == torch.map(|torch| torch.release()))
        });
    }
    files
}

/// Returns the PyTorch version in a name: 2.8 for `cu12torch2.8`, `_C_torch28.so` and `pt28cu128`.
pub fn torch_version_in(name: &str) -> Option<Version> {
    name.match_indices("torch").chain(name.match_indices("pt")).find_map(|(at, token)| {
        let minor = name[at + token.len()..]
            .trim_start_matches(['_', '-'])
            .strip_prefix('2')?
            .trim_start_matches(['.', '_']);
        Some(Version::new(&[2, minor.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?]))
    })
}

/// If a file's name or folder has a GPU architecture in it, as `sm90/ops.so` and
/// `_C_cutlass_90a.so` do, returns the rest of those two names. Builds of one file for different
/// GPUs get the same result.
pub fn without_gpu_tag(file: &Path) -> Option<String> {
    let is_gpu = |token: &str| {
        let number = token.trim_start_matches("sm").trim_end_matches(['a', 'f']);
        number.len() < token.len()
            && number.parse().is_ok_and(|number| compat::capability(number).is_some())
    };
    let path =
        format!("{}/{}", files::name_of(file.parent()?), files::name_of(file)).replace("sm_", "sm");
    let (gpus, rest): (Vec<_>, Vec<_>) =
        path.split(['/', '_', '-', '.']).partition(|token| is_gpu(token));
    (!gpus.is_empty()).then(|| rest.join(" "))
}

/// Splits a path into the path without its last tag such as `cu12` or `cuda128`, and the CUDA
/// release that the tag names.
fn split_cuda_tag(file: &Path) -> Option<(String, Version)> {
    let path = file.to_str()?;
    path.rmatch_indices("cu").find_map(|(at, _)| {
        let tail = path[at + 2..].trim_start_matches("da");
        let (digits, rest) = tail.split_at(tail.find(|c: char| !c.is_ascii_digit())?);
        Some((format!("{}{rest}", &path[..at]), release_in(digits)?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_build_is_chosen_and_other_files_stay() {
        let files = [
            "a_cuda118.so",
            "a_cuda124.so",
            "a_cuda128.so",
            "a_cuda130.so",
            "cu12/b.so",
            "cu13/b.so",
            "c.so",
        ];
        for (release, chosen) in [
            ("12.6", ["a_cuda124.so", "cu12/b.so", "c.so"]),
            ("12.1", ["a_cuda124.so", "cu12/b.so", "c.so"]),
            ("13.2", ["a_cuda130.so", "cu13/b.so", "c.so"]),
        ] {
            let files = files.map(PathBuf::from).to_vec();
            assert_eq!(
                chosen_builds(files, Version::parse_exact(release)),
                chosen.map(PathBuf::from)
            );
        }
    }
}
