//! Has auditwheel copy in the libraries that are not CUDA's, and set the platform tag.

use std::fs;
use std::path::Path;

use cudascout_base::{Context, Error, ErrorKind, Os, Result, System, distinct, files};
use cudascout_binary::{Binary, Layout, search_folders};
use cudascout_catalog::{self as catalog, Kind, identify_library};
use cudascout_inspect::{DRIVER_LIBRARIES, WheelBinaries, is_on_every_linux, is_part_of_driver};
use cudascout_store::disk;
use cudascout_wheel::{Compress, Wheel, is_wheel};
use elf::abi;
use elf::section::SectionHeader;

use super::torch::TorchUse;
use crate::options::Inputs;
use crate::relink::{trailing_data, trailing_data_warning};

const INSTALL: &str = "pip install auditwheel patchelf";
/// Folders in which auditwheel looks for libraries, besides the loader's.
const LIBRARY_PATH: &str = "AUDITWHEEL_LD_LIBRARY_PATH";

/// What decides which libraries auditwheel must leave alone.
pub struct Job<'a> {
    pub system: &'a System,
    pub inputs: &'a Inputs,
    pub torch: Option<&'a TorchUse>,
}

impl Job<'_> {
    /// Returns the repaired wheel, unpacked below `scratch`. Returns `None` if there is nothing to
    /// repair, or if auditwheel is not installed and the wheel works without it.
    pub fn run(
        &self,
        wheel: &Wheel,
        binaries: &WheelBinaries,
        scratch: &Path,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Wheel>> {
        if binaries.all.is_empty() {
            return Ok(None);
        }
        let Some(program) = self.system.programs("auditwheel").next() else {
            if let Some((file, library)) = self.first_library_to_copy(binaries) {
                let message = format!(
                    "{file} needs {library}; auditwheel would copy that into the wheel, but is not on PATH"
                );
                let help = format!(
                    "{INSTALL}; or, if a requirement brings the library, add `--without {library}`"
                );
                return Err(Error::not_found(message).with_help(help));
            }
            if wheel.name.oldest_glibc().is_none() {
                let tag = &wheel.name.platforms;
                warnings.push(format!("auditwheel is not on PATH, so the tag stays {tag}; for a manylinux tag, which PyPI requires: {INSTALL}"));
            }
            return Ok(None);
        };

        let (input, output) = (scratch.join(wheel.name.to_string()), scratch.join("repaired"));
        wheel.pack(&input, wheel, Compress::No)?;
        let mut command = self.system.command(&program);
        // Its output is unpacked at once, so compressing that would only cost time.
        command.args(["repair", "--zip-compression-level=0", "--wheel-dir"]).arg(&output);
        command.args(self.exclusions(binaries).iter().map(|name| format!("--exclude={name}")));
        let result = self.with_own_search_paths(&mut command).arg(&input).output();
        let result = result.cannot("start", &program)?;
        let names =
            files::names(&output, |name| is_wheel(Path::new(name))).cannot("read", &output)?;
        let Some(name) = names.first().filter(|_| result.status.success()) else {
            return Err(failure(&String::from_utf8_lossy(&result.stderr), binaries, scratch));
        };
        disk::remove(&input)?;
        let repaired = Wheel::unpack(&output.join(name), &output)?;
        restore_trailing_data(binaries, &repaired, warnings)?;
        Ok(Some(repaired))
    }

    /// Returns a file, and a library that it links which only auditwheel could supply.
    fn first_library_to_copy<'b>(&self, binaries: &'b WheelBinaries) -> Option<(&'b str, &'b str)> {
        let is_supplied = |name: &str| {
            is_on_every_linux(name)
                || is_part_of_driver(name)
                || identify_library(name, Os::Linux).is_some()
                || binaries.has(name)
                || self.torch.is_some_and(|torch| torch.has_library(name))
                || self.inputs.excludes(name)
        };
        binaries.all.iter().find_map(|binary| {
            let library = binary.module.links.needed.iter().find(|name| !is_supplied(name))?;
            Some((binary.label(), library.as_str()))
        })
    }

    /// Returns the patterns for `--exclude`. They cover the whole catalog, since a library that
    /// auditwheel copies may link CUDA too.
    fn exclusions(&self, binaries: &WheelBinaries) -> Vec<String> {
        let cuda = catalog::entries().filter(|entry| entry.kind == Kind::Lib);
        let mut patterns =
            Vec::from_iter(cuda.map(|it| format!("lib{}.so*", it.link_name(Os::Linux))));
        patterns.extend(DRIVER_LIBRARIES.iter().map(|start| format!("{start}*")));
        patterns.extend(
            self.inputs.excluded.iter().flat_map(|name| [name.clone(), format!("{name}.*")]),
        );
        patterns.extend(self.torch.iter().flat_map(|torch| torch.library_patterns()));
        // auditwheel would follow a path of the build to a second copy of one of the wheel's own files.
        let linked = binaries.all.iter().flat_map(|binary| &binary.module.links.needed);
        patterns.extend(linked.filter(|name| binaries.has(name)).cloned());
        distinct(patterns)
    }

    /// A library of `--with PATH` has left its folder, so `$ORIGIN` no longer leads to what it links.
    fn with_own_search_paths<'c>(
        &self,
        command: &'c mut std::process::Command,
    ) -> &'c mut std::process::Command {
        let mut folders = self.system.search_path(LIBRARY_PATH);
        for (_, library) in &self.inputs.own {
            let Ok(links) = Binary::open(library).and_then(|it| it.links()) else {
                continue;
            };
            let list = links.runpath.or(links.rpath).unwrap_or_default();
            folders.extend(search_folders(&list, library));
        }
        if folders.is_empty() {
            command
        } else {
            command.env(LIBRARY_PATH, self.system.join_paths(folders))
        }
    }
}

/// patchelf writes after the data that follows an ELF image, where a self-extracting program looks
/// for it. This puts that data at the end again.
fn restore_trailing_data(
    before: &WheelBinaries,
    repaired: &Wheel,
    warnings: &mut Vec<String>,
) -> Result<()> {
    for binary in &before.all {
        let data = trailing_data(&binary.path).unwrap_or_default();
        if data.is_empty() {
            continue;
        }
        // auditwheel moves a program out of the scripts, and leaves a launcher.
        let scripts = repaired.site().join(format!("{}.scripts", repaired.name.distribution));
        let moved = scripts.join(files::name_of(&binary.path));
        let is_moved = binary.file.site_path().is_none() && moved.exists();
        let path = if is_moved { moved } else { repaired.path_of(&binary.file) };
        let contents = fs::read(&path).cannot("read", &path)?;
        if !contents.ends_with(&data) {
            warnings.push(trailing_data_warning(binary.label()));
            fs::write(&path, [contents, data].concat()).cannot("write", &path)?;
        }
    }
    Ok(())
}

/// Whether a file has headers for code but not the code, as `objcopy --only-keep-debug` leaves it.
fn has_only_debug_information(path: &Path) -> bool {
    let is_absent_code = |section: &SectionHeader| {
        section.sh_type == abi::SHT_NOBITS && section.sh_flags & u64::from(abi::SHF_EXECINSTR) != 0
    };
    Layout::read(path).is_ok_and(|(_, sections)| sections.iter().any(is_absent_code))
}

fn failure(stderr: &str, binaries: &WheelBinaries, scratch: &Path) -> Error {
    if let Some(binary) = binaries.all.iter().find(|it| has_only_debug_information(&it.path)) {
        let message =
            format!("auditwheel cannot read {}, which has only debug information", binary.label());
        return Error::new(ErrorKind::Tool, message)
            .with_help("leave it out of the wheel".to_owned());
    }
    // auditwheel's last line says what went wrong, also after a traceback.
    let last_line =
        stderr.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it printed nothing");
    let cause = last_line.replace(&format!("{}/", scratch.display()), "");
    let help = "it needs version 6.4 or later, and patchelf; put the folder of a library that it cannot find on LD_LIBRARY_PATH, or name one that a requirement brings with `--without libNAME.so`";
    Error::new(ErrorKind::Tool, format!("auditwheel failed: {cause}")).with_help(help.to_owned())
}
