//! The variables that send compiler calls through the cache, and that turn on options such as
//! `--portable` and `--only-arch`.

use std::ffi::OsString;
use std::path::Path;

use cudascout_base::{Error, Os, Result, files, is_host_compiler, storage, vars};
use cudascout_engine::Toolkit;
use cudascout_home::wrappers;

use super::Environment;
use crate::home::Home;

/// The variables that name the C and C++ compilers. A value may include a launcher and flags, as in
/// `ccache gcc -m64`.
const HOST_COMPILERS: [&str; 2] = ["CC", "CXX"];
/// ccache and sccache include these variables in their cache keys.
const OTHER_CACHES: [&str; 2] = [vars::CCACHE_NAMESPACE, "SCCACHE_C_CUSTOM_CACHE_BUSTER"];

impl Environment {
    /// Like [`Self::new`], but sends calls of nvcc, gcc and clang through the cache and the memory
    /// scheduler. `cudascout` is the command line that starts the cudascout program, such as
    /// `["python", "-m", "cudascout"]`. Only Linux supports this; elsewhere the environment has a
    /// warning and no cache.
    pub fn with_cache(toolkit: &Toolkit, cudascout: &[OsString]) -> Result<Self> {
        let home = Home::new(toolkit)?;
        let obstacle = match home.0.nvcc() {
            None => Some("the toolkit has no nvcc"),
            Some(_) => (toolkit.system().host().os() != Os::Linux).then_some("it needs Linux"),
        };
        if let Some(obstacle) = obstacle {
            let mut environment = Self::for_home(home, toolkit)?;
            environment.warnings.push(format!("the compile cache is not used: {obstacle}"));
            return Ok(environment);
        }
        let args: Option<Vec<_>> = cudascout.iter().map(|arg| arg.to_str()).collect();
        let program = args.and_then(|args| shlex::try_join(args).ok());
        let program = program.ok_or_else(|| {
            Error::unsupported(format!(
                "cannot write a wrapper script that starts {cudascout:?}: an argument is not \
                 UTF-8, or has a null byte"
            ))
        })?;

        let mut environment = Self::for_home(Home(home.0.cached()?), toolkit)?;
        environment.set(vars::WRAPPER, format!("{program} wrap"));
        environment.set(vars::RELAY_COMMAND, format!("{program} relay"));
        environment.set(vars::CACHE, "1");
        if let Err(error) = environment.wrap_host_compilers() {
            environment
                .warnings
                .push(format!("C and C++ files are not cached: {}", error.message()));
        }
        Ok(environment)
    }

    /// Makes the cache replace the paths of the `project` folder, the Python environment and the
    /// toolkit with fixed names when it compiles, so that another checkout produces the same bytes.
    pub fn portable(mut self, project: &Path) -> Self {
        self.set(vars::PORTABLE, "1");
        self.set(vars::PORTABLE_ROOT, project);
        self.tag_other_caches("cudascout-portable");
        self
    }

    /// Turns off the remote cache, even if a variable configures one.
    pub fn offline(mut self) -> Self {
        self.set(vars::OFFLINE, "1");
        self
    }

    /// Makes the cache skip the architectures that none of `gpus` would run. Each GPU is given by
    /// its compute capability, such as 86.
    ///
    /// pip and uv get separate wheel caches, so that a later install does not mistake such a wheel
    /// for one with all its architectures.
    pub fn only_for_gpus(mut self, gpus: &[u32]) -> Result<Self> {
        let numbers = Vec::from_iter(gpus.iter().map(u32::to_string));
        self.set(vars::ONLY_ARCH, numbers.join(","));
        self.tag_other_caches(&format!("{}{}", vars::ONLY_ARCH_TAG, numbers.join("-")));
        self.set_wheel_caches();
        Ok(self)
    }

    /// Puts wrappers (scripts that use the cache) for gcc and clang on `PATH`, and in `CC`
    /// and `CXX`.
    fn wrap_host_compilers(&mut self) -> Result<()> {
        let path = self.changes.get("PATH").cloned().flatten().unwrap_or_default();
        let system = self.system().clone().with_var("PATH", &path);
        // Each folder of wrappers goes just before the folder that it wraps, so that `PATH` still
        // selects the same compiler.
        let mut folders = Vec::new();
        for folder in system.split_paths(&path).map(Path::new) {
            if folder.is_absolute() && storage::home_containing(folder).is_none() {
                folders.extend(wrappers::for_folder(folder, &system)?);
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
            let wrapper =
                wrappers::for_compiler(&storage::plain_compiler(compiler.into()), &system)?;
            // Build systems split these variables at whitespace, and do not agree on quoting.
            if let Some(wrapper) =
                wrapper.to_str().filter(|path| !path.contains(char::is_whitespace))
            {
                self.set(name, command.replacen(compiler, wrapper, 1));
            }
        }
        Ok(())
    }

    /// Adds `mode` to the cache keys of ccache and sccache. They may run in front of cudascout's
    /// wrapper scripts, and cannot otherwise know that the mode changes the output.
    fn tag_other_caches(&mut self, mode: &str) {
        for name in OTHER_CACHES {
            let earlier = self.current(name).unwrap_or_default();
            if !earlier.split('+').any(|tag| tag == mode) {
                self.set(name, format!("{earlier}+{mode}"));
            }
        }
    }
}

fn is_path_of_host_compiler(path: &Path) -> bool {
    path.is_absolute() && is_host_compiler(files::name_of(path)) && path.is_file()
}
