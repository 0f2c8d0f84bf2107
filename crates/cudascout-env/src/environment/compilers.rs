//! The variables that name nvcc and its host compiler.

use std::path::{Path, PathBuf};

use cudascout_base::{System, Version, storage, vars};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::Request;
use cudascout_home::host_compiler::{self, HostChoice};

use super::Environment;

const CXX: &str = "CXX";

impl Environment {
    pub(super) fn set_compiler(&mut self) {
        if let Some(nvcc) = self.home.0.nvcc() {
            return vars::COMPILERS.into_iter().for_each(|name| self.set(name, &nvcc));
        }
        let is_in_home = |path: &PathBuf| storage::home_around(path).is_some();
        for name in vars::COMPILERS {
            if self.system().path_var(name).is_some_and(|nvcc| is_in_home(&nvcc)) {
                self.changes.insert(name, None);
            }
        }
        let named = vars::COMPILERS.iter().filter_map(|name| self.system().path_var(name));
        let Some(other) =
            named.chain(self.system().programs("nvcc")).find(|nvcc| !is_in_home(nvcc))
        else {
            return;
        };
        let release = self.home.toolkit().cuda();
        let theirs =
            Request::new().system(System::new(self.system().host())).toolkit(&other).find();
        if release.is_some() && theirs.is_ok_and(|theirs| theirs.cuda() == release) {
            return;
        }
        let hint = self.home.toolkit().install_hint(catalog::entry(Kind::Tool, "nvcc"));
        self.warnings.push(format!(
            "the selected CUDA {} has no compiler, so builds would use {} of another release; \
             select a toolkit that has one with `--need nvcc`{}",
            release.map_or("toolkit".to_owned(), |release| release.to_string()),
            other.display(),
            hint.map(|hint| format!(", or {hint}")).unwrap_or_default(),
        ));
    }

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
                // PyTorch checks this one's version, and `.cpp` files must use the compiler of nvcc's host code.
                if self.current(CXX).is_none() && !self.system().is_cross() {
                    self.set(CXX, path);
                }
                // Last, so that it supplies `c++` and `ar` only where the system has none.
                if let Some(programs) = path.parent().filter(|_| storage::is_in_compiler(path)) {
                    self.append("PATH", programs);
                }
            }
            HostChoice::Unsupported { reason, package } => {
                self.warnings.push(format!("{reason}; install one that fits: {package}"));
            }
            _ => {}
        }
        // The tools take no quotes or `~`.
        for name in host_compiler::VARIABLES {
            let tidy = self
                .system()
                .path_var(name)
                .filter(|tidy| Some(tidy.as_os_str()) != self.system().var(name));
            tidy.into_iter().for_each(|tidy| self.set(name, tidy));
        }
        let Some(compiler) = choice.path() else { return };
        // `CUDAHOSTCXX` outranks even CMake's command line, so the user's choice is not copied there.
        let is_stated = matches!(choice, HostChoice::Stated(_));
        for name in
            host_compiler::VARIABLES.into_iter().filter(|name| !is_stated || *name == "NVCC_CCBIN")
        {
            if self.current(name).is_none() {
                self.set(name, compiler);
            }
        }
        // Before CUDA 12.6, nvcc read only its flags.
        let nvcc = toolkit.pick(catalog::entry(Kind::Tool, "nvcc")).and_then(|nvcc| nvcc.cuda());
        let flags = self.current(host_compiler::FLAGS).unwrap_or_default();
        if nvcc < Some(Version::new(&[12, 6])) && !host_compiler::names_host_compiler(&flags) {
            self.set(
                host_compiler::FLAGS,
                format!("{flags} {}", ccbin_flag(compiler)).trim_start(),
            );
        }
    }

    /// The choice for another home's toolkit may not suit this one.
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
