//! Checks that all files of a bundle or a wheel are built for one CUDA major version.

use std::path::Path;

use cudascout_base::{Error, Result, files};
use cudascout_binary::{Binary, StaticRuntime};
use cudascout_catalog::identify_library;

#[derive(Default)]
pub struct Majors {
    /// The first major version that was seen, and a description of the file that has it.
    first: Option<(u32, String)>,
    pub has_static_runtime: bool,
}

impl Majors {
    /// Returns the major version that all files so far share, if any file has one.
    pub fn only(&self) -> Option<u32> {
        self.first.as_ref().map(|(major, _)| *major)
    }

    /// Records that `source` is built for `major`. Fails if an earlier file has another major
    /// version.
    pub fn add(&mut self, major: u32, source: &str) -> Result<()> {
        match self.first.get_or_insert_with(|| (major, source.to_owned())) {
            (first, other) if *first != major => Err(Error::invalid(format!(
                "a bundle is for one CUDA major version, but {other} is for CUDA {first}, and {source} is for CUDA {major}"
            ))
            .with_help("build every file with one toolkit, or make a bundle for each major version".to_owned())),
            _ => Ok(()),
        }
    }

    /// Records the major versions of the CUDA libraries that a file links, and of its static
    /// runtime.
    pub fn add_file(&mut self, path: &Path) -> Result<()> {
        let Ok(binary) = Binary::open(path) else { return Ok(()) };
        let (file, os) = (files::name_of(path), binary.platform().os());
        for name in binary.links().unwrap_or_default().needed {
            if let Some(major) = identify_library(&name, os).and_then(|name| name.cuda()) {
                self.add(major, &format!("{name} (for {file})"))?;
            }
        }
        let runtime = binary.static_runtime();
        self.has_static_runtime |= runtime.is_some();
        match runtime {
            Some(StaticRuntime::Release(release)) => {
                self.add(release.major(), &format!("the static runtime in {file}"))
            }
            _ => Ok(()),
        }
    }
}
