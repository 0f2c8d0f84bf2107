//! Recognises the temporary folders that pip, uv, `build` and build backends create for one build,
//! under random names.

use std::path::{Path, PathBuf};

use cudascout_base::{System, files};

const UNPACKED_SOURCE: &str = "source";
pub const BUILD_ENVIRONMENT: &str = "build-env";
const BUILD_FOLDER: &str = "build";

/// If `folder` is such a temporary folder, returns the last component of its fixed name, such as
/// `source` for `/cudascout/source`.
pub fn kind_of(folder: &Path, system: &System) -> Option<&'static str> {
    let is_temporary =
        |folder: &Path, prefix, suffix| is_python_temporary(folder, prefix, suffix, system);
    // pip unpacks each package of an install in its own subfolder of a temporary folder.
    let is_in_pip_folder = |prefix: &&str| {
        folder.parent().is_some_and(|parent| is_python_temporary(parent, prefix, "", system))
    };
    let has = |file: &str| folder.join(file).exists();

    if ["pip-req-build-", "build-via-sdist-"].iter().any(|prefix| is_temporary(folder, prefix, ""))
        || ["pip-install-", "pip-wheel-", "pip-download-"].iter().any(is_in_pip_folder)
        || is_uv_source(folder)
    {
        Some(UNPACKED_SOURCE)
    } else if is_temporary(folder, "pip-build-env-", "")
        || (is_temporary(folder, "build-env-", "") || is_uv_temporary(folder, "builds-v"))
            && has("pyvenv.cfg")
    {
        Some(BUILD_ENVIRONMENT)
    } else if is_temporary(folder, "tmp", ".build-temp")
        || is_temporary(folder, "tmp", "") && has("build/.skbuild-info.json")
    {
        Some(BUILD_FOLDER)
    } else {
        None
    }
}

/// Returns whether Python's `tempfile` made `folder`: its name is `prefix`, eight random characters
/// and `suffix`, and it is directly in a temporary folder such as `/tmp`.
fn is_python_temporary(folder: &Path, prefix: &str, suffix: &str, system: &System) -> bool {
    let random =
        files::name_of(folder).strip_prefix(prefix).and_then(|rest| rest.strip_suffix(suffix));
    let is_random_char = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let is_in_temporary_folder = || {
        let stated = ["TMPDIR", "TEMP", "TMP"].into_iter().filter_map(|name| system.path_var(name));
        let mut temporary_folders = stated.chain(["/tmp", "/var/tmp"].map(PathBuf::from));
        temporary_folders.any(|temporary| {
            folder.parent().map(files::real_or_same) == Some(files::real_or_same(&temporary))
        })
    };
    random.is_some_and(|random| random.len() == 8 && random.chars().all(is_random_char))
        && is_in_temporary_folder()
}

/// Returns whether uv unpacked a source distribution in `folder`. An install uses
/// `sdists-v9/pypi/NAME/VERSION/RANDOM/src`, and `uv build` uses a temporary folder in `sdists-v9`.
fn is_uv_source(folder: &Path) -> bool {
    let is_unpacked = folder.ends_with("src")
        && folder.parent().is_some_and(|random| files::name_of(random).len() >= 16)
        && folder.ancestors().skip(4).take(3).any(|bucket| is_uv_bucket(bucket, "sdists-v"));
    is_unpacked || is_uv_temporary(folder, "sdists-v")
}

/// Returns whether `folder` is a temporary folder in uv's cache, such as `builds-v0/.tmpAb12Cd` for
/// the bucket `builds-v`.
fn is_uv_temporary(folder: &Path, bucket: &str) -> bool {
    files::name_of(folder).strip_prefix(".tmp").is_some_and(|random| random.len() == 6)
        && folder.parent().is_some_and(|parent| is_uv_bucket(parent, bucket))
}

fn is_uv_bucket(folder: &Path, prefix: &str) -> bool {
    files::name_of(folder)
        .strip_prefix(prefix)
        .is_some_and(|version| version.parse::<u32>().is_ok())
}

#[cfg(all(test, unix))]
mod tests {
    use cudascout_testkit::Machine;

    use super::*;

    #[test]
    fn a_folder_counts_only_with_an_installers_name_in_an_installers_place() {
        let system = Machine::linux().system().with_var("TMPDIR", "/scratch");
        for (folder, kind) in [
            ("/tmp/pip-install-a_3kx9zq/pkg_0f3a", Some("source")),
            ("/scratch/pip-req-build-a_3kx9zq", Some("source")),
            ("/tmp/pip-build-env-a_3kx9zq", Some("build-env")),
            ("/c/sdists-v9/pypi/a/1/h3Kq-PzX81mLw0Rt/src", Some("source")),
            ("/c/sdists-v9/pypi/a/1/h3Kq-PzX81mLw0Rt/src/src", None),
            ("/tmp/tmpa_3kx9zq.build-temp", Some("build")),
            ("/tmp/tmpa_3kx9zq", None),
            ("/tmp/build-env-previous", None),
            ("/work/pip-install-examples/a", None),
        ] {
            assert_eq!(kind_of(folder.as_ref(), &system), kind, "{folder}");
        }
    }
}
