//! The variables that name nvcc and its host compiler.

use std::path::{Path, PathBuf};

use cudascout_base::{System, Version, storage, vars};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::Request;
use cudascout_home::host_compiler::{self, HostChoice};

use super::Environment;

const CXX: &str = "CXX";

impl Environment {
    /// Points `NVCC` and `CUDACXX` at the home's nvcc. If the toolkit has none, warns if builds
    /// would find an nvcc of another release.
    pub(super) fn set_compiler(&mut self) {
        if let Some(nvcc) = self.home.0.nvcc() {
            return vars::COMPILERS.into_iter().for_each(|name| self.set(name, &nvcc));
        }
        let is_in_home = |path: &PathBuf| storage::home_containing(path).is_some();
        for name in vars::COMPILERS {
            if self.system().path_var(name).is_some_and(|nvcc| is_in_home(&nvcc)) {
                self.changes.insert(name, None);
            }
        }
        let named = vars::COMPILERS.iter().filter_map(|name| self.system().path_var(name));
        let Some(other_nvcc) =
            named.chain(self.system().programs("nvcc")).find(|nvcc| !is_in_home(nvcc))
        else {
            return;
        };
        let release = self.home.toolkit().cuda();
        let other_toolkit =
            Request::new().system(System::new(self.system().host())).toolkit(&other_nvcc).find();
        if release.is_some() && other_toolkit.is_ok_and(|toolkit| toolkit.cuda() == release) {
            return;
        }
        let hint = self.home.toolkit().install_hint(catalog::entry(Kind::Tool, "nvcc"));
        self.warnings.push(format!(
            "the selected CUDA {} has no compiler, so builds would use {} of another release; \
             select a toolkit that has one with `--need nvcc`{}",
            release.map_or("toolkit".to_owned(), |release| release.to_string()),
            other_nvcc.display(),
            hint.map(|hint| format!(", or {hint}")).unwrap_or_default(),
        ));
    }

    /// Chooses nvcc's host compiler, and sets the variables that name it to nvcc, CMake and
    /// PyTorch.
    pub(super) fn set_host_compiler(&mut self) {
        let toolkit = self.home.toolkit().clone();
        let choice = if self.home.0.nvcc().is_some() {
            HostChoice::of(&toolkit)
        } else {
            HostChoice::Default
        };
        self.forget_earlier_host_compiler();
        match &choice {
            HostChoice::Substitute { path, reason } => {
                self.notes.push(format!("{reason}, so the host compiler is {}", path.display()));
                self.set(host_compiler::CHOSEN, path);
                // PyTorch checks the version of `CXX`, and `.cpp` files must be built by the same
                // compiler as nvcc's host code.
                if self.current(CXX).is_none() && !self.system().is_cross() {
                    self.set(CXX, path);
                }
                // A gcc that cudascout installed goes last on `PATH`, so that it supplies `c++` and
                // `ar` only if the system has none.
                if storage::is_in_compiler(path)
                    && let Some(programs) = path.parent()
                {
                    self.append("PATH", programs);
                }
            }
            HostChoice::Unsupported { reason, package } => {
                self.warnings
                    .push(format!("{reason}; install a supported host compiler: {package}"));
            }
            _ => {}
        }
        // cudascout accepts quotes and `~` in these variables, but nvcc and CMake do not.
        for name in host_compiler::VARIABLES {
            if let Some(path) = self.system().path_var(name)
                && Some(path.as_os_str()) != self.system().var(name)
            {
                self.set(name, path);
            }
        }
        let Some(compiler) = choice.path() else { return };
        // `CUDAHOSTCXX` overrides even CMake's command line, so a compiler that the user named is
        // copied only to `NVCC_CCBIN`.
        let is_user_chosen = matches!(choice, HostChoice::UserChosen(_));
        for name in host_compiler::VARIABLES
            .into_iter()
            .filter(|name| !is_user_chosen || *name == "NVCC_CCBIN")
        {
            if self.current(name).is_none() {
                self.set(name, compiler);
            }
        }
        // Before CUDA 12.6, nvcc ignores `NVCC_CCBIN`, and needs a `-ccbin` flag instead.
        let nvcc_release =
            toolkit.pick(catalog::entry(Kind::Tool, "nvcc")).and_then(|nvcc| nvcc.cuda());
        let flags = self.current(host_compiler::FLAGS).unwrap_or_default();
        if nvcc_release < Some(Version::new(&[12, 6]))
            && !host_compiler::names_host_compiler(&flags)
        {
            self.set(
                host_compiler::FLAGS,
                format!("{flags} {}", ccbin_flag(compiler)).trim_start(),
            );
        }
    }

    /// Undoes the host compiler that an earlier `env` or an outer `run` set, since it may not suit
    /// this toolkit.
    fn forget_earlier_host_compiler(&mut self) {
        let Some(earlier) = self.system().path_var(host_compiler::CHOSEN) else { return };
        for name in host_compiler::VARIABLES.into_iter().chain([host_compiler::CHOSEN, CXX]) {
            if self.system().path_var(name).map(storage::plain_compiler).as_ref() == Some(&earlier)
            {
                self.changes.insert(name, None);
            }
        }
        let flags = self.current(host_compiler::FLAGS).unwrap_or_default();
        if let Some(rest) = flags.strip_suffix(&ccbin_flag(&earlier)).map(str::trim_end) {
            self.changes.insert(host_compiler::FLAGS, (!rest.is_empty()).then(|| rest.into()));
        }
    }
}

fn ccbin_flag(compiler: &Path) -> String {
    let path = compiler.display().to_string();
    if path.contains(' ') { format!("-ccbin=\"{path}\"") } else { format!("-ccbin={path}") }
}
