//! Links the device code of objects (`-dlink`) after a cache miss. nvcc runs the link itself, and
//! its `--dryrun` steps show which files it reads.

use std::ffi::OsString;
use std::path::Path;

use cudascout_action::{Arg, Fact, Outcome};
use cudascout_base::files;

use super::{Built, CachedCall, Report};
use crate::call::Role;
use crate::plan::{Kind, Sequence, Step};
use crate::toolchain::{contents, facts_of_real_nvcc, nvidia_tool};
use crate::uncached::Uncached;

/// The magic bytes of a thin archive, which has the paths of its members and not their contents.
const THIN_ARCHIVE: &[u8] = b"!<thin>\n";
/// The environment variable with additional folders in which nvlink looks for libraries.
pub const LIBRARY_FOLDERS: &str = "LIBRARY_PATH";

impl CachedCall<'_> {
    pub(super) fn device_link(&self, link: &Sequence) -> Result<Built, Uncached> {
        // The arguments that `-Xnvlink` passes on could name any file.
        if self.job.call.has_switch(&["Xnvlink", "nvlink-options"]) {
            return Err(Uncached::Flag("-Xnvlink".to_owned()));
        }
        // The inputs are hashed before the link, and the cache checks them again afterwards.
        let facts = self.facts_of_link(link)?;
        let mut nvcc = self.compiler.toolchain.command();
        nvcc.args(&self.job.call.args);
        let outcome =
            self.compiler.run_whole(&mut nvcc, &self.job, self.job.stderr(), self.recorder);
        let mut outcome: Outcome = outcome.map_err(|error| Uncached::of_step("nvcc", error))?;
        let facts = self.collect_output(&mut outcome).map(|_| facts);
        Ok(Built { outcome, facts, report: Report { is_delivered: true, ..Report::default() } })
    }

    pub(super) fn facts_of_link(&self, link: &Sequence) -> Result<Vec<Fact>, Uncached> {
        let (call, folders, context) = (self.job.call, self.folders, self.context);
        let mut facts = facts_of_real_nvcc(&link.steps[0].system, context);
        for input in call.values(Role::Source) {
            facts.push(self.fact_of_input(input)?);
        }
        for step in &link.steps {
            match step.kind {
                Kind::HostCompile => facts.extend(self.facts_of_link_stub(step)?),
                _ => facts.extend(nvidia_tool(step, context)?.facts),
            }
            if step.kind == Kind::Nvlink {
                facts.extend(self.facts_of_libraries(step)?);
            }
            // nvlink and fatbinary copy some of their arguments into their outputs.
            facts.extend(folders.path_facts_of_bytes(
                Vec::from_iter(step.literal_args()).join(" ").as_bytes(),
                context,
            ));
            if step.has_debug_information() || self.compiler.toolchain.is_script() {
                facts.extend(folders.require_same_real_paths(context));
            }
        }
        Ok(facts)
    }

    /// Returns the checksum or absence of each file that an `-l` flag can refer to. With `-dlto`
    /// that includes `libnvvm.so`, which generates the final code.
    fn facts_of_libraries(&self, nvlink: &Step) -> Result<Vec<Fact>, Uncached> {
        let values = |flag: &'static str| {
            nvlink.literal_args().filter_map(move |arg| arg.strip_prefix(flag))
        };
        let listed =
            nvlink.system.entries(LIBRARY_FOLDERS).into_iter().map(|folder| folder.to_str());
        let folders: Vec<_> = values("-L")
            .map(Some)
            .chain(listed)
            .collect::<Option<_>>()
            .ok_or(Uncached::Characters)?;
        let mut paths =
            Vec::from_iter(values("-nvvmpath=").map(|nvvm| format!("{nvvm}/lib64/libnvvm.so")));
        for name in values("-l") {
            // `-l:libfoo.a` names the file itself.
            let files = match name.strip_prefix(':') {
                Some(file) => vec![file.to_owned()],
                None => vec![format!("lib{name}.so"), format!("lib{name}.a")],
            };
            paths.extend(
                folders
                    .iter()
                    .flat_map(|folder| files.iter().map(move |file| format!("{folder}/{file}"))),
            );
        }
        paths.iter().map(|path| self.fact_of_input(path)).collect()
    }

    fn fact_of_input(&self, path: &str) -> Result<Fact, Uncached> {
        match files::read_start(Path::new(path), THIN_ARCHIVE.len() as u64) {
            Err(error) if files::is_not_found(&error) => Ok(Fact::Absent(path.to_owned())),
            Ok(start) if start == THIN_ARCHIVE => Err(Uncached::ThinArchive),
            _ => contents(path, self.context),
        }
    }

    /// Returns what compiling the toolkit's `link.stub` depends on. It includes some headers, and
    /// two files that nvlink and fatbinary generate.
    fn facts_of_link_stub(&self, compile: &Step) -> Result<Vec<Fact>, Uncached> {
        // `link.stub` must be preprocessed before nvlink and fatbinary have written their files. So
        // those two `#include`s are pointed at `crt/host_defines.h`, a header that `link.stub`
        // includes anyway, and which therefore adds no dependency.
        let without_generated = |arg: &Arg| match arg {
            Arg::Text(text) => OsString::from(text),
            Arg::InFolder { before, .. } => format!("{before}crt/host_defines.h\"").into(),
        };
        let args = Vec::from_iter(compile.args.iter().map(without_generated));
        let mut host = self.host_command_of(&compile.program, &args, &compile.system)?;
        let folder = self.compiler.executor.new_folder()?;
        let preprocessed = folder.path().join("preprocessed");
        self.start.wait_for_clock();
        self.preprocess(&mut host, &preprocessed)?;
        let mut facts = self.facts_of_host_source(&host, &files::read(&preprocessed)?)?;
        facts.extend(self.folders.path_facts_of_compiler(
            host.compiler.family,
            false,
            self.context,
        ));
        Ok(facts)
    }
}
