//! The folders that pip, uv, `build` and build backends make for one build, under random names.

use std::path::{Path, PathBuf};

use cudascout_base::{System, files};

const UNPACKED_SOURCE: &str = "source";
pub const BUILD_ENVIRONMENT: &str = "build-env";
const BUILD_FOLDER: &str = "build";

/// The last part of the fixed name, if the folder is such a one.
pub fn kind_of(folder: &Path, system: &System) -> Option<&'static str> {
    let is_temporary = |folder: &Path, start, end| is_pythons_temporary(folder, start, end, system);
    // pip unpacks each package of one install in a folder of its own within these.
    let is_in_pips = |start: &&str| {
        folder.parent().is_some_and(|parent| is_pythons_temporary(parent, start, "", system))
    };
    let has = |file: &str| folder.join(file).exists();

    if ["pip-req-build-", "build-via-sdist-"].iter().any(|start| is_temporary(folder, start, ""))
        || ["pip-install-", "pip-wheel-", "pip-download-"].iter().any(is_in_pips)
        || is_uvs_source(folder)
    {
        Some(UNPACKED_SOURCE)
    } else if is_temporary(folder, "pip-build-env-", "")
        || (is_temporary(folder, "build-env-", "") || is_uvs_temporary(folder, "builds-v"))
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

/// Python's `tempfile` puts eight random characters between a start and an end, in one of a few places.
fn is_pythons_temporary(folder: &Path, start: &str, end: &str, system: &System) -> bool {
    let drawn = files::name_of(folder).strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
    let is_drawn = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let is_in_temporary_folder = || {
        let stated = ["TMPDIR", "TEMP", "TMP"].into_iter().filter_map(|name| system.path_var(name));
        let mut places = stated.chain(["/tmp", "/var/tmp"].map(PathBuf::from));
        places.any(|place| {
            folder.parent().map(files::real_or_same) == Some(files::real_or_same(&place))
        })
    };
    drawn.is_some_and(|drawn| drawn.len() == 8 && drawn.chars().all(is_drawn))
        && is_in_temporary_folder()
}

/// As in `sdists-v9/pypi/NAME/VERSION/RANDOM/src`, where the random name is long. `uv build` unpacks in a
/// temporary folder of that bucket.
fn is_uvs_source(folder: &Path) -> bool {
    let is_unpacked = folder.ends_with("src")
        && folder.parent().is_some_and(|random| files::name_of(random).len() >= 16)
        && folder.ancestors().skip(4).take(3).any(|bucket| is_uvs_bucket(bucket, "sdists-v"));
    is_unpacked || is_uvs_temporary(folder, "sdists-v")
}

/// Such as `builds-v0/.tmpAb12Cd`.
fn is_uvs_temporary(folder: &Path, bucket: &str) -> bool {
    files::name_of(folder).strip_prefix(".tmp").is_some_and(|drawn| drawn.len() == 6)
        && folder.parent().is_some_and(|parent| is_uvs_bucket(parent, bucket))
}

fn is_uvs_bucket(folder: &Path, start: &str) -> bool {
    files::name_of(folder).strip_prefix(start).is_some_and(|version| version.parse::<u32>().is_ok())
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
