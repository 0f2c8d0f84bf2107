use std::path::{Path, PathBuf};

/// Settings for some files alone, on top of those for all. See `Kernels::configure`.
#[derive(Clone, Debug, Default)]
pub struct FileOptions {
    pub(crate) includes: Vec<PathBuf>,
    pub(crate) defines: Vec<(String, Option<String>)>,
    pub(crate) flags: Vec<String>,
    pub(crate) std: Option<String>,
    pub(crate) arch: Option<String>,
}

impl FileOptions {
    /// Adds a folder to include from.
    pub fn include(mut self, folder: impl AsRef<Path>) -> Self {
        self.includes.push(folder.as_ref().to_owned());
        self
    }

    /// Defines a macro, with a value or `None`. The value is taken as it is: it needs no quoting.
    pub fn define<'a>(mut self, name: &str, value: impl Into<Option<&'a str>>) -> Self {
        self.defines.retain(|(known, _)| known != name);
        self.defines.push((name.to_owned(), value.into().map(str::to_owned)));
        self
    }

    /// Passes one argument to nvcc as it is.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Sets the C++ standard, such as `c++20`.
    pub fn std(self, standard: &str) -> Self {
        Self { std: Some(standard.to_owned()), ..self }
    }

    /// Sets the architectures of these files, whatever the user's variables say. It is for code
    /// that only some GPUs can run.
    pub fn arch(self, list: &str) -> Self {
        Self { arch: Some(list.to_owned()), ..self }
    }

    /// These options, with `more` on top. Its include folders come first.
    pub(crate) fn and(&self, more: &Self) -> Self {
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
