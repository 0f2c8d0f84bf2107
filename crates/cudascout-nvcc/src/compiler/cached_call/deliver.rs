//! Writes the files of a cached result to the paths that the call names, and reads freshly compiled
//! files from those paths.

use std::path::Path;

use cudascout_action::{Blob, Outcome};
use cudascout_base::{Error, files};
use cudascout_store::disk;

use super::{CachedCall, HOST_DEPFILE, OUTPUT, PREREQUISITES, SPLIT_DEBUG};
use crate::byte_search;
use crate::call::Driver;
use crate::headers::depfile::{self, Prerequisite};
use crate::headers::host_depfile;
use crate::steps::is_complete;
use crate::uncached::Uncached;

impl CachedCall<'_> {
    /// Returns the names of the outputs that a cached result must have to produce all the call's
    /// files.
    pub(super) fn outputs_to_deliver(&self) -> Vec<&'static str> {
        let call = self.job.call;
        let depfile = if call.driver == Driver::Host { HOST_DEPFILE } else { PREREQUISITES };
        let mut outputs = vec![OUTPUT];
        if call.depfile().is_some() && !call.is_device_link() {
            outputs.push(depfile);
        }
        if call.split_debug_file().is_some() {
            outputs.push(SPLIT_DEBUG);
        }
        outputs
    }

    pub(super) fn deliver(
        &self,
        outcome: &Outcome,
        prerequisites: Option<&[Prerequisite]>,
    ) -> Result<(), Uncached> {
        let call = self.job.call;
        match (call.depfile(), outcome.outputs.get(HOST_DEPFILE)) {
            (Some(depfile), Some(packed)) => {
                let contents = host_depfile::unpack(packed, &depfile, self.context.roots)
                    .ok_or(Uncached::UnusableDepfile)?;
                disk::write(&depfile.path, contents.as_bytes()).map_err(unwritable)?;
            }
            _ => self.deliver_nvcc_depfile(prerequisites)?,
        }
        if let Some((path, debug)) = call.split_debug_file().zip(outcome.outputs.get(SPLIT_DEBUG)) {
            disk::write(&path, &debug.bytes()?).map_err(unwritable)?;
        }
        if let Some(output) = outcome.outputs.get(OUTPUT) {
            // The assembler replaces an existing file. NVIDIA's programs overwrite it in place,
            // which keeps its permissions.
            let write =
                if call.output_format() == "o" { disk::write } else { disk::replace_users_file };
            write(&call.output(), &output.bytes()?).map_err(unwritable)?;
        }
        Ok(())
    }

    pub(super) fn deliver_nvcc_depfile(
        &self,
        prerequisites: Option<&[Prerequisite]>,
    ) -> Result<(), Uncached> {
        let Some((depfile, prerequisites)) = self.job.call.depfile().zip(prerequisites) else {
            return Ok(());
        };
        disk::write(&depfile.path, depfile::render(&depfile, prerequisites).as_bytes())
            .map_err(unwritable)
    }

    /// Reads the output file that the compiler wrote, and any `.dwo` file, into `outcome`. Returns
    /// the output's contents.
    pub(super) fn collect_output(&self, outcome: &mut Outcome) -> Result<Blob, Uncached> {
        let call = self.job.call;
        let take = |path: &Path, format| {
            let bytes = files::read(path)?;
            let incomplete = Uncached::IncompleteOutput("the compiler".to_owned());
            if is_complete(format, &bytes) { Ok(Blob::new(bytes)) } else { Err(incomplete) }
        };
        let output = take(&call.output(), call.output_format())?;
        if let Some(path) = call.split_debug_file() {
            // Without `-g`, newer compilers write no `.dwo` file. If the object does not name it,
            // any that exists is left from an earlier build.
            if !byte_search::contains(&output.bytes()?, files::name_of(&path)) {
                return Err(Uncached::Flag("-gsplit-dwarf".to_owned()));
            }
            outcome.outputs.insert(SPLIT_DEBUG.into(), take(&path, "o")?);
        }
        outcome.outputs.insert(OUTPUT.into(), output.clone());
        Ok(output)
    }
}

fn unwritable(error: Error) -> Uncached {
    log::debug!("{error}");
    let cause = std::error::Error::source(&error).and_then(|cause| cause.downcast_ref());
    Uncached::Io(cause.map_or(std::io::ErrorKind::Other, std::io::Error::kind))
}
