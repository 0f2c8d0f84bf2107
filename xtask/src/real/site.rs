//! A temporary folder with an initially empty cache, and the builds that use it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Instant;

use cudascout_testkit::fixtures::{BUILD_TOOLS, CCACHE, SCCACHE, UV, WHEELS_13};
use cudascout_testkit::{Run, TempDir, online_command, scratch, workspace, write};
use serde_json::Value;

use crate::{Result, release_binary};

/// A script that runs a compiler, and appends the wall and CPU time of each compile to `$TIMES`.
const TIMER: &str = r#"#!/bin/bash
[[ " $* " == *" -c "* ]] || exec "$@"
TIMEFORMAT='%R %U %S'
{ time "$@" 2>&3; } 3>&2 2>>"$TIMES"
"#;

/// Shell code that is put before each script. `timed NAME COMMAND…` creates a program called `NAME`
/// that runs the command under [`TIMER`], and prints its path.
const PRELUDE: &str = r#"
timed() {
    local program=$SITE/bin/$1; shift
    printf '#!/bin/sh\nexec %s "$@"\n' "$TIMER $*" > "$program"; chmod +x "$program"; echo "$program"
}
"#;

#[derive(Clone, Copy, PartialEq)]
pub enum Cache {
    /// No cache: the compilers run directly.
    None,
    Cudascout,
    Ccache,
    Sccache,
}

/// A cache and two build folders, the "sides" `a` and `b`, which stand for two checkouts or two
/// users.
pub struct Site {
    pub cache: Cache,
    /// Whether the two build folders stand for two users, who have separate home folders and share
    /// only a remote cache.
    is_team: bool,
    folder: TempDir,
}

/// The time that one build spent in compilers, and the counts of cudascout's cache.
#[derive(Clone, Copy, Default)]
pub struct Build {
    /// The wall time of the whole script, including work outside the compilers.
    pub whole_seconds: f64,
    pub seconds: f64,
    /// The compilers' CPU time. It leaves out the work of sccache's server.
    pub cpu_seconds: f64,
    pub hits: u64,
    /// The cache misses, plus the compiles that bypassed the cache. Links, and queries such as
    /// `--version`, do not count.
    pub misses: u64,
}

impl Site {
    pub fn new(cache: Cache) -> Result<Self> {
        // Each site copies the binary, so that two runs can go side by side.
        static BUILT: LazyLock<Result<PathBuf>> = LazyLock::new(release_binary);
        let site = Self { cache, is_team: false, folder: scratch() };
        std::fs::copy(BUILT.as_ref().map_err(ToString::to_string)?, site.path("cudascout"))?;
        for folder in ["a/tmp", "b/tmp", "bin"] {
            std::fs::create_dir_all(site.path(folder))?;
        }
        write(site.path("timer"), TIMER);
        Run::ok(Command::new("chmod").arg("+x").arg(site.path("timer")));
        site.clean()?;
        Ok(site)
    }

    pub fn for_team() -> Result<Self> {
        let mut site = Self::new(Cache::Cudascout)?;
        site.is_team = true;
        for side in ["a", "b"] {
            // Cargo unpacks a crate's sources below the home folder, so each side has its own.
            let cargo_home = site.home(side).join(".cargo");
            std::fs::create_dir_all(&cargo_home)?;
            _ = std::fs::copy(
                Path::new(option_env!("CARGO_HOME").unwrap_or_default()).join("config.toml"),
                cargo_home.join("config.toml"),
            );
        }
        Ok(site)
    }

    /// Returns a Python environment with a complete toolkit. In a team, side `b` gets its own copy.
    pub fn toolkit(&self, side: &str) -> PathBuf {
        if !self.is_team || side == "a" {
            return WHEELS_13.prefix();
        }
        let copy = self.home(side).join("venv");
        #[cfg(unix)]
        WHEELS_13.copy_into(&copy);
        copy
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Installs a compiler for a Python environment that has none, as PyTorch's wheels bring none.
    pub fn install_nvcc(&self, side: &str, environment: &Path) -> Result {
        crate::run(self.cudascout(side, environment).arg("install").stdout(std::io::stderr()))
    }

    /// Runs a script in the folder `side`, with the CUDA of a Python environment. `options` go to
    /// `cudascout run` only when cudascout's cache is the one measured. In the script, `$LAUNCHER`
    /// is ccache, sccache or empty.
    pub fn build(
        &self,
        side: &str,
        environment: &Path,
        options: &str,
        script: &str,
    ) -> Result<Build> {
        let tools = [BUILD_TOOLS, UV].map(|tool| tool.prefix().join("bin").display().to_string());
        let script = format!("PATH=$PATH:{}; {PRELUDE} {script}", tools.join(":"));
        let launcher = match self.cache {
            Cache::Ccache => CCACHE.prefix().join("bin/ccache"),
            Cache::Sccache => SCCACHE.prefix().join("bin/sccache"),
            Cache::None | Cache::Cudascout => PathBuf::new(),
        };
        write(self.path("times"), "");
        self.take_stats(side)?;
        let mut command = self.cudascout(side, environment);
        if self.is_team {
            command.env("CUDASCOUT_REMOTE", self.path("remote"));
            command.env("CUDASCOUT_REMOTE_WRITE", if side == "a" { "1" } else { "0" });
            command.env("HOME", self.home(side)).env("CARGO_HOME", self.home(side).join(".cargo"));
            command.env("RUSTUP_HOME", option_env!("RUSTUP_HOME").unwrap_or_default());
        }
        command.arg("run").args(options.split(' ').filter(|_| self.cache == Cache::Cudascout));
        command.args(["--", "bash", "-ec", &script]).current_dir(self.path(side));
        command.env("LAUNCHER", launcher).env("SITE", self.folder.path());
        command
            .envs([("TIMER", "timer"), ("TIMES", "times")].map(|(name, at)| (name, self.path(at))));
        // These settings give ccache the most hits, even where a result then contains another
        // folder's paths.
        command.env("CCACHE_BASEDIR", self.path(side)).env("CCACHE_NOHASHDIR", "1");
        command.env("CCACHE_SLOPPINESS", "include_file_ctime,include_file_mtime");
        command.env("TMPDIR", self.path(side).join("tmp")).stdout(std::io::stderr());
        let start = Instant::now();
        crate::run(&mut command)?;

        let mut build =
            Build { whole_seconds: start.elapsed().as_secs_f64(), ..self.take_stats(side)? };
        for line in std::fs::read_to_string(self.path("times"))?.lines() {
            let times: Vec<f64> =
                line.split(' ').map(str::parse).collect::<std::result::Result<_, _>>()?;
            build.seconds += times[0];
            build.cpu_seconds += times[1] + times[2];
        }
        Ok(build)
    }

    /// Empties every cache of compiled results.
    pub fn clean(&self) -> Result {
        for cache in ["cache", "ccache", "sccache"] {
            _ = std::fs::remove_dir_all(self.path(cache));
        }
        if self.cache == Cache::Sccache {
            Run::of(self.sccache().arg("--stop-server"));
            let sides = ["a", "b"].map(|side| self.path(side).display().to_string());
            crate::run(
                self.sccache()
                    .arg("--start-server")
                    .env("SCCACHE_BASEDIRS", sides.join(":"))
                    .stdout(std::io::stderr()),
            )?;
        }
        Ok(())
    }

    /// Returns the cache's counts since the last call.
    fn take_stats(&self, side: &str) -> Result<Build> {
        let printed =
            Run::ok(self.cudascout(side, "".as_ref()).args(["cache", "stats", "--zero", "--json"]));
        let stats: Value = serde_json::from_str(&printed)?;
        let count = |value: &Value| value.as_u64().unwrap_or_default();
        let causes = stats["uncached"].as_array().into_iter().flatten();
        let uncached: u64 = causes
            .filter(|own| own["name"] != "not-a-compile")
            .map(|own| count(&own["calls"]))
            .sum();
        Ok(Build {
            hits: count(&stats["hits"]),
            misses: count(&stats["misses"]) + uncached,
            ..Build::default()
        })
    }

    /// Returns a `cudascout` command. Toolkits and downloads are kept between sites, but compiled
    /// results are not.
    fn cudascout(&self, side: &str, environment: &Path) -> Command {
        let (mut command, lasting) =
            (self.command(&self.path("cudascout")), workspace().join("target/real"));
        command.env("XDG_DATA_HOME", &lasting).env("UV_CACHE_DIR", lasting.join("uv"));
        command.env("XDG_CACHE_HOME", self.path("cache")).env_remove("CUDASCOUT_DIR");
        if self.is_team {
            command.env("XDG_DATA_HOME", self.home(side).join(".local/share"));
            command.env("XDG_CACHE_HOME", self.home(side).join(".cache"));
        }
        command.env("VIRTUAL_ENV", environment);
        command
    }

    /// Returns a side's home folder. The two paths differ in length on purpose.
    fn home(&self, side: &str) -> PathBuf {
        self.path(if side == "a" { "home/a" } else { "users/second" })
    }

    fn sccache(&self) -> Command {
        self.command(&SCCACHE.prefix().join("bin/sccache"))
    }

    fn command(&self, program: &Path) -> Command {
        let mut command = online_command(program);
        let places = [
            ("CCACHE_DIR", "ccache"),
            ("SCCACHE_DIR", "sccache"),
            ("SCCACHE_SERVER_UDS", "socket"),
        ];
        command.envs(places.map(|(name, place)| (name, self.path(place))));
        command.env("SCCACHE_IDLE_TIMEOUT", "0");
        command
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if self.cache == Cache::Sccache {
            Run::of(self.sccache().arg("--stop-server"));
        }
    }
}

impl Build {
    /// Returns the table cells that compare this second build with the first, `cold`. For
    /// cudascout, a miss is an error.
    pub fn cells_as_second(self, cold: Self, cache: Cache) -> Result<String> {
        if cache == Cache::Cudascout {
            self.check_all_hit()?;
        }
        let (first, second) = (cold.seconds, self.seconds);
        Ok(format!("{cache} | {first:.1} s | {second:.2} s | {:.1}", first / second))
    }

    pub fn check_all_hit(self) -> Result {
        match self {
            Self { hits: 1.., misses: 0, .. } => Ok(()),
            Self { hits, misses, .. } => {
                Err(format!("a second build had {hits} hits and {misses} misses").into())
            }
        }
    }
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::None => "no cache",
            Self::Cudascout => "cudascout",
            Self::Ccache => "ccache",
            Self::Sccache => "sccache",
        })
    }
}
