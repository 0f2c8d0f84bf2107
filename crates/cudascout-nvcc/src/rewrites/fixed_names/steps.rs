//! Changes the arguments and inputs of nvcc's steps, so that they see only fixed folder names such
//! as `/cudascout/project`.

use std::path::Path;

use cudascout_action::Arg;

use super::FixedNames;
use crate::headers::executed::{self, PRINT_INCLUDES};
use crate::headers::preprocessed;
use crate::plan::{Kind, Plan, Step};

/// The flags of cudafe++ and cicc whose value is the source's path. The module ID contains a hash
/// of the second one's value.
const SOURCE_FLAGS: [&str; 2] = ["--orig_src_file_name", "--orig_src_path_name"];
/// The modification time that debug line tables give every source. It is not 0, which ptxas treats
/// as missing and looks up on disk.
const FIXED_TIME: u64 = 1;

/// Changes the arguments and environment of a plan's steps so that they use the fixed names.
pub fn apply(plan: &mut Plan, fixed_names: &FixedNames, working_folder: &str, is_gcc: bool) {
    if fixed_names.is_empty() {
        return;
    }
    for step in &mut plan.steps {
        if matches!(step.kind, Kind::Preprocess | Kind::HostCompile) {
            let flags = fixed_names.host_flags(working_folder, is_gcc);
            step.args.splice(0..0, flags.into_iter().map(Arg::Text));
        }
        match (step.kind, fixed_names.pwd(working_folder)) {
            // `-dI` reveals the header behind an `#include MACRO`, so the result can still be
            // reused in another folder.
            (Kind::Preprocess, _) => step.args.insert(0, PRINT_INCLUDES.into()),
            (Kind::HostCompile, Some(pwd)) => {
                step.system = step.system.clone().with_var("PWD", pwd)
            }
            _ => rename_source(step, fixed_names),
        }
    }
}

fn rename_source(step: &mut Step, fixed_names: &FixedNames) {
    let mut is_source_next = false;
    for arg in &mut step.args {
        let Arg::Text(value) = arg else { continue };
        let is_source = std::mem::replace(&mut is_source_next, SOURCE_FLAGS.contains(&&**value));
        if is_source {
            *value = fixed_names.fixed_or_same(value).into_owned();
        } else if let Some(path) = value.strip_prefix("--ident=") {
            *value = format!("--ident={}", fixed_names.fixed_or_same(path));
        }
    }
}

impl FixedNames {
    /// Returns preprocessed source as input for cudafe++ or cicc, with fixed names in its line
    /// markers.
    ///
    /// In a debug line table, cicc would resolve a relative path against its own current folder.
    /// `relative_to` is the real folder to resolve it against instead.
    pub fn for_front_end(&self, preprocessed: &[u8], relative_to: Option<&str>) -> Vec<u8> {
        preprocessed::with_paths(
            &executed::without_includes(preprocessed),
            |path| match relative_to.filter(|_| !path.starts_with(['/', '<'])) {
                Some(folder) => self.fixed(&format!("{folder}/{path}")),
                None => self.fixed(path),
            },
        )
    }

    /// Returns source that cudafe++ or cicc generated with real paths restored in its line markers,
    /// so that the host compiler's messages can quote the source.
    pub fn for_host_compiler(&self, generated: &[u8]) -> Vec<u8> {
        preprocessed::with_paths(generated, |path| self.real(path))
    }
}

/// Returns the PTX with a fixed modification time and the real size on each `.file` line, so that
/// ptxas does not look the sources up on disk.
pub fn with_fixed_times(ptx: &[u8], fixed_names: &FixedNames) -> Vec<u8> {
    let stamped = |line: &[u8]| {
        let line =
            str::from_utf8(line).ok().filter(|line| line.trim_start().starts_with(".file"))?;
        let (start, _) = line.rsplit_once('"')?;
        let (_, path) = start.split_once('"')?;
        let real =
            fixed_names.real(path).or_else(|| fixed_names.is_portable.then(|| path.to_owned()))?;
        let size = Path::new(&real).metadata().ok()?.len();
        Some(format!("{start}\", {FIXED_TIME}, {size}\n").into_bytes())
    };
    let lines = ptx.split_inclusive(|byte| *byte == b'\n');
    lines.flat_map(|line| stamped(line).unwrap_or_else(|| line.to_vec())).collect()
}
