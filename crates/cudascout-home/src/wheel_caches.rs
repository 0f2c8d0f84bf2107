//! A cache of built wheels for each toolkit.
//!
//! pip and uv keep a wheel that they have built, and do not know which compiler built it. So each toolkit gets a
//! folder of its own within the user's cache, whose links lead to the downloads there.

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Os, Result, System, files};
use cudascout_store::{Digest, disk};

/// Within the user's cache: the folder for each toolkit.
const OURS: &str = "cudascout-v1";

/// The cache of pip, or that of uv.
pub struct WheelCache {
    name: &'static str,
    /// The variable that names its cache.
    pub variable: &'static str,
    /// The variable that turns its cache off.
    off_switch: &'static str,
    settings_file: &'static str,
    /// How the names of the folders that hold downloads start. The rest is a version.
    downloads: &'static [&'static str],
    /// One of those that others point into, so that it must be shared from the start.
    archive: &'static str,
}

/// pip's and uv's. uv builds within its checkouts of git repositories, so those are not shared.
pub const WHEEL_CACHES: [WheelCache; 2] = [
    WheelCache {
        name: "pip",
        variable: "PIP_CACHE_DIR",
        off_switch: "PIP_NO_CACHE_DIR",
        settings_file: "pip.conf",
        downloads: &["http"],
        archive: "http-v2",
    },
    WheelCache {
        name: "uv",
        variable: "UV_CACHE_DIR",
        off_switch: "UV_NO_CACHE",
        settings_file: "uv.toml",
        downloads: &["archive-v", "wheels-v", "simple-v", "flat-index-v", "interpreter-v"],
        archive: "archive-v0",
    },
];

impl WheelCache {
    /// The folder that has the caches of all toolkits, unless the user wants no cache.
    pub fn all_caches(&self, system: &System) -> Option<PathBuf> {
        let users = system.path_var(self.variable).or_else(|| self.cache_in_settings(system));
        let users = files::absolute(&users.or_else(|| self.default_cache(system))?);
        // Under an outer `run`, the variable names one of ours already.
        let ours = users
            .ancestors()
            .find(|all| all.ends_with(OURS))
            .map_or(users.join(OURS), Path::to_owned);
        (!system.is_on(self.off_switch)).then_some(ours)
    }

    /// Makes the cache for a toolkit and some settings in [`Self::all_caches`]. For a locked `project`, the path leads through
    /// a link that follows its lock, as its home does. So a shell that keeps the path gets the cache of the compiler that it runs.
    pub fn prepare(
        &self,
        all: &Path,
        toolkit: &str,
        settings: &str,
        project: Option<&Path>,
    ) -> Result<PathBuf> {
        let (users, own) = (all.parent().unwrap_or(all), all.join(toolkit).join(settings));
        disk::create_folder(&own)?;
        // Links on Windows are copies, so there each toolkit downloads for itself.
        if cfg!(unix) {
            disk::create_folder(&users.join(self.archive))?;
            let downloads_in = |cache: &Path| {
                files::names(cache, |name| {
                    self.downloads.iter().any(|start| name.starts_with(start))
                })
                .unwrap_or_default()
            };
            // A folder that the installer made here, since the user's cache had none yet, moves there.
            for name in downloads_in(&own).iter().filter(|name| !users.join(name).exists()) {
                let folder = own.join(name);
                _ = if folder.is_symlink() {
                    fs::remove_file(folder)
                } else {
                    fs::rename(folder, users.join(name))
                };
            }
            for name in downloads_in(users).iter().filter(|name| !own.join(name).exists()) {
                disk::link(&Path::new("../../..").join(name), &own.join(name))?;
            }
        }
        let Some(project) = project.filter(|_| cfg!(unix)) else { return Ok(own) };
        let link = all.join(format!("project-{}", &Digest::default().text(project).hex()[..16]));
        disk::link(toolkit.as_ref(), &link).map(|()| link.join(settings))
    }

    /// All that the installer has put in the caches of all toolkits. An environment may point through the links beside it.
    pub fn contents(&self, system: &System) -> Vec<PathBuf> {
        let within = |folder: PathBuf| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).filter(|path| !path.is_symlink())
        };
        self.all_caches(system)
            .into_iter()
            .flat_map(within)
            .flat_map(within)
            .flat_map(within)
            .collect()
    }

    /// The `cache-dir` of the user's settings, or else of the system's.
    fn cache_in_settings(&self, system: &System) -> Option<PathBuf> {
        let users =
            system.path_var("XDG_CONFIG_HOME").or_else(|| Some(system.home()?.join(".config")));
        let folders = users
            .into_iter()
            .chain([system.rooted("/etc")])
            .flat_map(|all| [all.join(self.name), all]);
        let mut texts =
            folders.filter_map(|folder| files::read_text(&folder.join(self.settings_file)));
        texts.find_map(|text| {
            let value = text
                .lines()
                .find_map(|line| line.trim().strip_prefix("cache-dir")?.trim().strip_prefix('='))?;
            system.typed_path(value.split(" #").next()?.as_ref())
        })
    }

    fn default_cache(&self, system: &System) -> Option<PathBuf> {
        if system.host().os() == Os::Windows {
            return Some(system.path_var("LOCALAPPDATA")?.join(self.name).join("cache"));
        }
        let all = system.path_var("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
        // A Nix build has a `HOME` that does not exist, and must not come to.
        let usual = || Some(system.home().filter(|home| home.exists())?.join(".cache"));
        Some(all.or_else(usual)?.join(self.name))
    }
}
