//! Unchanged projects from their registries, built under `cudascout run --cache`.

mod projects;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use cudascout_testkit::{Run, TempDir, online_command, scratch};
use serde_json::Value;

pub use self::projects::Project;
use crate::{Result, release_binary};

/// A cudascout with a cache and a data folder of its own.
struct Site {
    folder: TempDir,
    cudascout: PathBuf,
}

/// Builds each project with `CUDASCOUT_VERIFY=1`, so that any difference from plain nvcc fails the build.
pub fn verify(projects: &[Project]) -> Result {
    let cudascout = release_binary()?;
    let mut rows = Vec::new();
    for project in projects {
        let (site, start) =
            (Site { folder: scratch(), cudascout: cudascout.clone() }, Instant::now());
        let mut build = project.build(&site, &site.folder.path().join("build"))?;
        crate::run(build.env("CUDASCOUT_VERIFY", "1"))?;

        let stats = site.stats()?;
        let count = |value: &Value| value.as_u64().unwrap_or_default();
        let compared = count(&stats["hits"]) + count(&stats["misses"]);
        if compared == 0 {
            return Err(format!("no compile of {project} went through the cache: {stats}").into());
        }
        let causes = stats["uncached"].as_array().into_iter().flatten();
        let causes = causes.map(|cause| {
            format!("{} {}", cause["calls"], cause["name"].as_str().unwrap_or_default())
        });
        let (uncached, seconds) = (Vec::from_iter(causes).join(", "), start.elapsed().as_secs());
        rows.push(format!("| {project} | {compared} | {uncached} | {seconds} s |"));
    }
    println!(
        "| Project | Compiles equal to nvcc's | Calls that were not cached | Time |\n|---|--:|---|--:|"
    );
    println!("{}", rows.join("\n"));
    Ok(())
}

impl Site {
    /// `cudascout`, with the Python environment at `prefix` as its CUDA.
    fn cudascout(&self, prefix: &Path) -> Command {
        let mut command = online_command(&self.cudascout);
        command.env("CUDASCOUT_DIR", self.folder.path().join("data")).env("VIRTUAL_ENV", prefix);
        command
    }

    fn stats(&self) -> Result<Value> {
        let printed = Run::ok(self.cudascout("".as_ref()).args(["cache", "stats", "--json"]));
        Ok(serde_json::from_str(&printed)?)
    }
}
