//! The variables that put the cache in front of the compilers, and that choose what it makes.

use std::ffi::OsString;
use std::path::Path;

use cudascout_base::{Error, Os, Result, files, is_host_compiler, storage, vars};
use cudascout_engine::Toolkit;
use cudascout_home::stand_ins;

use super::Environment;
use crate::home::Home;

/// They name the compilers of C and C++ files, perhaps with a launcher before and flags after.
const HOST_COMPILERS: [&str; 2] = ["CC", "CXX"];
/// ccache and sccache keep the results for each value of these apart.
const OTHER_CACHES: [&str; 2] = [vars::CCACHE_NAMESPACE, "SCCACHE_C_CUSTOM_CACHE_BUSTER"];

impl Environment {
    /// The same, with the cache and the scheduler in front of nvcc, gcc and clang. `cudascout` is the command
    /// that provides them, with any words that must come before its arguments. Only Linux has this.
    pub fn with_cache(toolkit: &Toolkit, cudascout: &[OsString]) -> Result<Self> {
        let home = Home::new(toolkit)?;
        let lack = match home.0.nvcc() {
            None => Some("the toolkit has no nvcc"),
            Some(_) => (toolkit.system().host().os() != Os::Linux).then_some("it needs Linux"),
        };
        if let Some(lack) = lack {
            let mut environment = Self::around(home, toolkit)?;
            environment.warnings.push(format!("the cache is not used: {lack}"));
            return Ok(environment);
        }
        let words: Option<Vec<_>> = cudascout.iter().map(|word| word.to_str()).collect();
        let program = words.and_then(|words| shlex::try_join(words).ok());
        let program = program
            .ok_or_else(|| Error::unsupported(format!("a script cannot start {cudascout:?}")))?;

        let mut environment = Self::around(Home(home.0.cached()?), toolkit)?;
        environment.set(vars::WRAPPER, format!("{program} wrap"));
        environment.set(vars::RELAY_COMMAND, format!("{program} relay"));
        environment.set(vars::CACHE, "1");
        if let Err(error) = environment.stand_in_for_host_compilers() {
            environment
                .warnings
                .push(format!("C and C++ files are not cached: {}", error.message()));
        }
        Ok(environment)
    }

    /// Makes the cache give the `project` folder, the Python environment and the toolkit fixed names in
    /// what is compiled, so that another checkout gives the same bytes.
    pub fn portable(mut self, project: &Path) -> Self {
        self.set(vars::PORTABLE, "1");
        self.set(vars::PORTABLE_ROOT, project);
        self.keep_other_caches_apart("cudascout-portable");
        self
    }

    /// Keeps the cache from using a remote one, although a variable names it.
    pub fn offline(mut self) -> Self {
        self.set(vars::OFFLINE, "1");
        self
    }

    /// Makes the cache drop the code that none of these GPUs would run. Each is a number such as 86.
    /// pip and uv get caches of their own, so that no later install takes such a wheel for a whole one.
    pub fn only_for_gpus(mut self, gpus: &[u32]) -> Result<Self> {
        let numbers = Vec::from_iter(gpus.iter().map(u32::to_string));
        self.set(vars::ONLY_ARCH, numbers.join(","));
        self.keep_other_caches_apart(&format!("{}{}", vars::ONLY_ARCH_TAG, numbers.join("-")));
        self.set_wheel_caches();
        Ok(self)
    }

    fn stand_in_for_host_compilers(&mut self) -> Result<()> {
        let path = self.changes.get("PATH").cloned().flatten().unwrap_or_default();
        let system = self.system().clone().with_var("PATH", &path);
        // Each goes just before its own folder, so that it hides no compiler that would have come first.
        let mut folders = Vec::new();
        for folder in system.split_paths(&path).map(Path::new) {
            if folder.is_absolute() && storage::home_around(folder).is_none() {
                folders.extend(stand_ins::for_folder(folder, &system)?);
            }
            folders.push(folder.to_owned());
        }
        self.set("PATH", system.join_paths(folders));

        for name in HOST_COMPILERS {
            let Some(command) = self.current(name) else { continue };
            let Some(compiler) =
                command.split(' ').find(|word| is_path_of_host_compiler(word.as_ref()))
            else {
                continue;
            };
            let stand_in =
                stand_ins::for_compiler(&storage::plain_compiler(compiler.into()), &system)?;
            // Builds split these variables at blanks, each in its own way.
            if let Some(stand_in) =
                stand_in.to_str().filter(|path| !path.contains(char::is_whitespace))
            {
                self.set(name, command.replacen(compiler, stand_in, 1));
            }
        }
        Ok(())
    }

    /// A ccache or sccache in front of a stand-in cannot see that this mode changes its results.
    fn keep_other_caches_apart(&mut self, mode: &str) {
        for name in OTHER_CACHES {
            let earlier = self.current(name).unwrap_or_default();
            if !earlier.split('+').any(|own| own == mode) {
                self.set(name, format!("{earlier}+{mode}"));
            }
        }
    }
}

fn is_path_of_host_compiler(path: &Path) -> bool {
    path.is_absolute() && is_host_compiler(files::name_of(path)) && path.is_file()
}
