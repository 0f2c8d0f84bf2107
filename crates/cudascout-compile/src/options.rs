use std::path::{Path, PathBuf};

/// Compiler options for some of the source files, on top of the options for all of them. See
/// `Kernels::configure`.
#[derive(Clone, Debug, Default)]
pub struct FileOptions {
    pub(crate) includes: Vec<PathBuf>,
    pub(crate) defines: Vec<(String, Option<String>)>,
    pub(crate) flags: Vec<String>,
    pub(crate) std: Option<String>,
    pub(crate) arch: Option<String>,
}

impl FileOptions {
    /// Adds a folder to the include path.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.includes.push(folder.as_ref().to_owned());
        self
    }

    /// Defines a macro, with a value or `None`. The value is used literally, and needs no quoting.
    pub fn define<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.defines.retain(|(known, _)| known != name);
        self.defines.push((name.to_owned(), value.into().map(str::to_owned)));
        self
    }

    /// Passes one argument to nvcc unchanged.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Sets the C++ standard, such as `c++20`.
    pub fn std(self, standard: &str) -> Self {
        Self { std: Some(standard.to_owned()), ..self }
    }

    /// Sets the GPU architectures of these files, overriding environment variables such as
    /// `CUDASCOUT_ARCH`. Use it for code that only some GPUs can run.
    pub fn arch(self, list: &str) -> Self {
        Self { arch: Some(list.to_owned()), ..self }
    }

    /// Returns these options merged with `more`, which takes precedence. The include folders of
    /// `more` are searched first.
    pub(crate) fn merged_with(&self, more: &Self) -> Self {
        let merged = Self {
            includes: [&more.includes[..], &self.includes].concat(),
            defines: self.defines.clone(),
            flags: [&self.flags[..], &more.flags].concat(),
            std: more.std.clone().or_else(|| self.std.clone()),
            arch: more.arch.clone().or_else(|| self.arch.clone()),
        };
        more.defines
            .iter()
            .fold(merged, |merged, (name, value)| merged.define(name, value.as_deref()))
    }
}
