//! Parses the commands that `nvcc --dryrun` prints.

use std::path::PathBuf;

use cudascout_action::Arg;
use cudascout_base::{System, files};

use super::{Kind, Step, TEMPORARY_PREFIX, shell};
use crate::call::Call;
use crate::uncached::Uncached;

/// What `nvcc --dryrun` printed for a call.
pub struct DryRun<'a> {
    pub printed: &'a str,
    /// The folder that nvcc was given for its temporary files.
    pub temporary_folder: &'a str,
    pub call: &'a Call,
    /// The environment variables that nvcc ran with.
    pub system: &'a System,
}

impl DryRun<'_> {
    /// Returns the steps, and the warnings that nvcc itself printed. Fails if any command is not
    /// recognised.
    pub fn steps(&self) -> Result<(Vec<Step>, Vec<u8>), Uncached> {
        let (mut steps, mut warnings, mut depfile_path) = (Vec::new(), Vec::new(), None);
        let mut system = self.system.clone();
        for line in self.printed.lines() {
            let Some(line) = line.strip_prefix("#$ ") else {
                warnings.extend(line.bytes().chain([b'\n']));
                continue;
            };
            let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            if let Some((name, value)) = line.split_once('=').filter(|(name, _)| is_name(name)) {
                system = system.with_var(name, value);
            } else if let Some(file) = line.strip_prefix("-- Filter Dependencies -- > ") {
                depfile_path = Some(PathBuf::from(file.trim_matches('"')));
            } else if !line.starts_with("rm ") {
                steps.push(self.step(steps.len(), line, &system)?);
            }
        }
        if depfile_path != self.call.depfile().map(|depfile| depfile.path) {
            return Err(Uncached::UnknownSteps);
        }
        Ok((steps, warnings))
    }

    fn step(&self, index: usize, line: &str, system: &System) -> Result<Step, Uncached> {
        let (folder, line) = match line.strip_prefix("\"$CICC_PATH") {
            Some(rest) => (system.text_var("CICC_PATH").unwrap_or_default(), format!("\"{rest}")),
            None => (String::new(), line.to_owned()),
        };
        let command = shell::split(&line).ok_or(Uncached::Characters)?;
        let (program, args) = command.split_first().ok_or(Uncached::UnknownSteps)?;
        let has = |flag: &str| args.iter().any(|value| value == flag);
        let kind = match files::name_of(program.as_ref()) {
            "cudafe++" => Kind::Cudafe,
            "cicc" => Kind::Cicc,
            "ptxas" => Kind::Ptxas,
            "nvlink" => Kind::Nvlink,
            "fatbinary" => Kind::Fatbinary,
            _ if has("-E") => Kind::Preprocess,
            _ if has("-c") => Kind::HostCompile,
            _ => return Err(Uncached::UnknownSteps),
        };
        let temporary = format!("{}/{TEMPORARY_PREFIX}", self.temporary_folder);
        let arg = |value: &String| match value.split_once(&temporary) {
            Some((before, rest)) => Arg::InFolder {
                before: before.to_owned(),
                after: format!("{TEMPORARY_PREFIX}{rest}"),
            },
            None => Arg::Text(value.clone()),
        };
        Ok(Step {
            index,
            kind,
            program: folder + program,
            args: args.iter().map(arg).collect(),
            system: system.clone(),
            inputs: Vec::new(),
            outputs: Vec::new(),
        })
    }
}
