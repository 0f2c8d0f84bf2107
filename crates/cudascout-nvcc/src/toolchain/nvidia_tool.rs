//! Identifies one of NVIDIA's programs for the cache: cudafe++, cicc, ptxas, nvlink or fatbinary.

use std::path::PathBuf;

use cudascout_action::remote::protocol::{LocalFile, TOOL_FOLDER};
use cudascout_action::{Fact, FactContext, Package, Tool};
use cudascout_base::files;

use super::libraries::Libraries;
use super::programs::{digests_among, find, is_script, real_program_behind_shim};
use super::variables;
use crate::plan::{Kind, Step};
use crate::uncached::Uncached;

/// The bitcode library that cicc links into each module, from the folder in `NVVMIR_LIBRARY_DIR`.
const LIBDEVICE: &str = "libdevice.10.bc";
const LIBDEVICE_FOLDER: &str = "NVVMIR_LIBRARY_DIR";
/// The file name under which glibc's loader is sent to a remote worker.
const LOADER: &str = "ld.so";

/// Identifies the NVIDIA program that a step runs. The tool's `identity` starts with the checksum
/// of the program, followed for cicc by that of libdevice.
pub fn nvidia_tool(step: &Step, context: &FactContext<'_>) -> Result<Tool, Uncached> {
    let name = files::name_of(step.program.as_ref()).to_owned();
    let mut facts = Vec::new();
    let found = find("PATH", &step.program, &step.system, context, &mut facts);
    let found = PathBuf::from(found.ok_or(Uncached::UnknownSteps)?);
    let program = real_program_behind_shim(&found).unwrap_or(found);
    if is_script(&program) {
        return Err(Uncached::Script(name));
    }

    let path = program.to_str().ok_or(Uncached::Characters)?;
    let mut parts = vec![(name.clone(), path.to_owned())];
    if step.kind == Kind::Cicc {
        let folder = step.system.text_var(LIBDEVICE_FOLDER).ok_or(Uncached::UnknownSteps)?;
        parts.push((LIBDEVICE.to_owned(), format!("{folder}/{LIBDEVICE}")));
    }
    let Libraries { loader, found } = Libraries::of(path, &step.system, context, &mut facts);
    let has_loader = loader.is_some();
    parts.extend(found.into_iter().chain(loader.map(|path| (LOADER.to_owned(), path))));

    let mut files = Vec::new();
    for (name, path) in parts {
        let digest = context.digests.of(path.as_ref())?;
        files.push(LocalFile { name, path: files::absolute(path.as_ref()), digest });
        facts.push(Fact::Contents(path, digest));
    }
    Ok(Tool {
        package: Some(package(&name, files, has_loader)),
        name,
        program: files::absolute(&program),
        identity: digests_among(&facts),
        commands: None,
        variables: variables::TOOLKIT,
        facts,
    })
}

/// Describes how to run the program on a remote worker. It brings its own loader and libraries, so
/// it depends only on the worker's kernel.
fn package(name: &str, files: Vec<LocalFile>, has_loader: bool) -> Package {
    let mut command = Vec::new();
    if has_loader {
        command =
            vec![format!("{TOOL_FOLDER}/{LOADER}"), "--library-path".into(), TOOL_FOLDER.into()];
    }
    command.push(format!("{TOOL_FOLDER}/{name}"));
    let variables = [(LIBDEVICE_FOLDER, TOOL_FOLDER), ("TMPDIR", ".")];
    Package {
        files,
        command,
        variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
    }
}
