//! Runs a call that has several sources, or that also links, as separate compiles and a link.

use cudascout_base::Result;

use super::{Compiled, Compiler, Job};
use crate::rewrites::split_call::{self, Parts};

impl Compiler {
    /// Like [`Self::compile`], but first splits a call with several sources or a link into parts.
    /// The messages of each successful compile are printed on the job's console; the rest are
    /// returned.
    pub(crate) fn compile_in_parts(&self, job: &Job<'_>) -> Result<Compiled> {
        let folder =
            if split_call::applies_to(job.call) { self.executor.new_folder().ok() } else { None };
        let parts = folder
            .as_ref()
            .and_then(|folder| split_call::split(job.call, &self.toolchain, folder.path()));
        let Some(Parts { compiles, link }) = parts else { return self.compile(job) };

        for call in &compiles {
            let compiled = self.compile(&Job { call, ..*job })?;
            if !compiled.status.success() {
                return Ok(compiled);
            }
            job.console.inspect(|console| console.finish(&compiled.printed));
        }
        let Some(call) = &link else { return Ok(Compiled::default()) };
        self.link(
            self.toolchain.command().args(&call.args),
            &Job { call, on_compile: &|_, _| {}, ..*job },
        )
    }
}
