//! Generating a CMake toolchain file, for a CMake that an IDE or a preset starts.

use std::ffi::OsString;

use cudascout_base::{Result, vars};
use cudascout_home::host_compiler;

use super::Environment;
use crate::shell::Shell;

impl Environment {
    /// Returns the contents of the toolchain file. It sets CMake variables, because environment
    /// variables that a toolchain file sets are gone when the build runs.
    pub(super) fn toolchain_file(&self) -> Result<Vec<u8>> {
        let variable = |name| self.current(name).map(OsString::from);
        let chosen_by_us = |name| self.changes.get(name).cloned().flatten();
        // CMake reads a backslash in a path as an escape.
        let path = |path: OsString| {
            if cfg!(windows) { path.to_string_lossy().replace('\\', "/").into() } else { path }
        };
        let home = Some(path(self.home.path().into()));
        let launcher = self
            .current(vars::WRAPPER)
            .and_then(|args| shlex::split(&args))
            .map(|args| args.join(";").into());
        let settings = [
            ("CUDAToolkit_ROOT", home.clone()),
            ("CUDA_TOOLKIT_ROOT_DIR", home),
            ("CMAKE_CUDA_COMPILER", self.home.0.nvcc().map(|nvcc| path(nvcc.into()))),
            (
                "CMAKE_CUDA_HOST_COMPILER",
                variable("CUDAHOSTCXX").or(variable("NVCC_CCBIN")).map(path),
            ),
            (
                "CMAKE_CXX_COMPILER",
                chosen_by_us("CXX").and(chosen_by_us(host_compiler::CHOSEN)).map(path),
            ),
            ("CMAKE_CUDA_ARCHITECTURES", variable("CUDAARCHS")),
            ("CMAKE_CUDA_COMPILER_LAUNCHER", launcher.clone()),
            ("CMAKE_CXX_COMPILER_LAUNCHER", launcher),
        ];
        let mut file = b"# Written by `cudascout env --shell cmake`. \
            It names folders of this machine, so do not commit it.\n"
            .to_vec();
        for (name, value) in settings.iter().filter(|(_, value)| value.is_some()) {
            file.extend(Shell::CMake.line(name, value.as_deref())?);
        }
        Ok(file)
    }
}
