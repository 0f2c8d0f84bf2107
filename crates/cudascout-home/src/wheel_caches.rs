//! A separate cache of built wheels for each toolkit.
//!
//! pip and uv cache the wheels that they build, but do not record which compiler built them. So
//! each toolkit gets its own cache folder inside the user's cache. Symlinks in that folder share
//! the downloads of the user's cache.

use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Os, Result, System, files};
use cudascout_store::{Digest, disk};

/// The folder, inside the user's pip or uv cache, that contains the caches of all toolkits.
const ROOT: &str = "cudascout-v1";

/// How pip or uv keeps its cache.
pub struct WheelCache {
    name: &'static str,
    /// The environment variable that sets the cache's folder.
    pub variable: &'static str,
    /// The environment variable that turns the cache off.
    off_switch: &'static str,
    settings_file: &'static str,
    /// The prefixes of the subfolders that contain downloads. A format version follows the prefix.
    downloads: &'static [&'static str],
    /// The cache's subfolder that its other download folders point into, such as uv's folder of
    /// unpacked wheels. It is created in advance, so that all toolkits share it from the start.
    archive: &'static str,
}

/// The caches of pip and uv. uv's git checkouts are not shared, because uv builds inside them.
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
    /// Returns the folder that contains the caches of all toolkits, or `None` if the user has
    /// turned the cache off or has no folder for it.
    pub fn root(&self, system: &System) -> Option<PathBuf> {
        let users_cache = system.path_var(self.variable).or_else(|| self.cache_in_settings(system));
        let users_cache = files::absolute(&users_cache.or_else(|| self.default_cache(system))?);
        // Under an outer `run`, the variable already points to a toolkit's cache inside that
        // folder.
        let root = users_cache
            .ancestors()
            .find(|ancestor| ancestor.ends_with(ROOT))
            .map_or(users_cache.join(ROOT), Path::to_owned);
        (!system.is_on(self.off_switch)).then_some(root)
    }

    /// Creates the cache for one toolkit and set of build settings below `root`, which is
    /// [`Self::root`], and returns its path.
    ///
    /// For a locked `project`, the path goes through a symlink that is updated when the lock
    /// changes, as the project's home is. So a shell that keeps the path always gets the cache of
    /// the compiler that it runs.
    pub fn prepare(
        &self,
        root: &Path,
        toolkit: &str,
        settings: &str,
        project: Option<&Path>,
    ) -> Result<PathBuf> {
        let (users_cache, toolkit_cache) =
            (root.parent().unwrap_or(root), root.join(toolkit).join(settings));
        disk::create_folder(&toolkit_cache)?;
        // Windows has no symlinks that every user can make, so there each toolkit's cache has its
        // own downloads.
        if cfg!(unix) {
            disk::create_folder(&users_cache.join(self.archive))?;
            let downloads_in = |cache: &Path| {
                files::names(cache, |name| {
                    self.downloads.iter().any(|prefix| name.starts_with(prefix))
                })
                .unwrap_or_default()
            };
            // If the user's cache had no such download folder yet, pip or uv has created it here.
            // Move it to the user's cache, so that it is shared.
            for name in
                downloads_in(&toolkit_cache).iter().filter(|name| !users_cache.join(name).exists())
            {
                let folder = toolkit_cache.join(name);
                _ = if folder.is_symlink() {
                    fs::remove_file(folder)
                } else {
                    fs::rename(folder, users_cache.join(name))
                };
            }
            for name in
                downloads_in(users_cache).iter().filter(|name| !toolkit_cache.join(name).exists())
            {
                disk::link(&Path::new("../../..").join(name), &toolkit_cache.join(name))?;
            }
        }
        let Some(project) = project.filter(|_| cfg!(unix)) else { return Ok(toolkit_cache) };
        let link = root.join(format!("project-{}", &Digest::default().text(project).hex()[..16]));
        disk::link(toolkit.as_ref(), &link).map(|()| link.join(settings))
    }

    /// Returns what pip or uv has stored in the caches of all toolkits, for `cache clean`. The
    /// symlinks to shared downloads are left out, since an environment may point through them.
    pub fn contents(&self, system: &System) -> Vec<PathBuf> {
        let children = |folder: PathBuf| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            entries.map(|entry| entry.path()).filter(|path| !path.is_symlink())
        };
        self.root(system)
            .into_iter()
            .flat_map(children)
            .flat_map(children)
            .flat_map(children)
            .collect()
    }

    /// Returns the `cache-dir` from the user's `pip.conf` or `uv.toml`, or else from the system's.
    fn cache_in_settings(&self, system: &System) -> Option<PathBuf> {
        let user_config =
            system.path_var("XDG_CONFIG_HOME").or_else(|| Some(system.home()?.join(".config")));
        let folders = user_config
            .into_iter()
            .chain([system.under_sysroot("/etc")])
            .flat_map(|config| [config.join(self.name), config]);
        let mut texts =
            folders.filter_map(|folder| files::read_text(&folder.join(self.settings_file)));
        texts.find_map(|text| {
            let value = text
                .lines()
                .find_map(|line| line.trim().strip_prefix("cache-dir")?.trim().strip_prefix('='))?;
            system.parse_user_path(value.split(" #").next()?.as_ref())
        })
    }

    fn default_cache(&self, system: &System) -> Option<PathBuf> {
        if system.host().os() == Os::Windows {
            return Some(system.path_var("LOCALAPPDATA")?.join(self.name).join("cache"));
        }
        let xdg_cache = system.path_var("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
        // A Nix build has a `HOME` that does not exist and must not be created.
        let usual = || Some(system.home().filter(|home| home.exists())?.join(".cache"));
        Some(xdg_cache.or_else(usual)?.join(self.name))
    }
}
