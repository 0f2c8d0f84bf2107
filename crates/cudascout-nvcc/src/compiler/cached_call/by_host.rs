//! Compiles a C or C++ source with gcc or clang after a cache miss.
//!
//! The build's original command is run, and writes its files itself. So the object and the messages
//! are the compiler's, whatever the flags. A preprocessor run beforehand shows which files it
//! reads.

use cudascout_action::{Fact, Outcome};
use cudascout_base::{System, files};

use super::host_command::HostCommand;
use super::{Built, CachedCall, HOST_DEPFILE, PREREQUISITES, Report, SPLIT_DEBUG};
use crate::call::{Driver, Role};
use crate::headers::{Markers, assembly, depfile, host_depfile};
use crate::toolchain::facts_of_real_nvcc;
use crate::uncached::Uncached;

impl CachedCall<'_> {
    pub(super) fn by_host(&self, mut host: HostCommand) -> Result<Built, Uncached> {
        self.start.wait_for_clock();
        let folder = self.compiler.executor.new_folder()?;
        let preprocessed = folder.path().join("preprocessed");
        self.preprocess(&mut host, &preprocessed)?;
        let outcome = self.compiler.run_whole(
            &mut host.command(),
            &self.job,
            self.job.stderr(),
            self.recorder,
        );
        let mut outcome = outcome.map_err(|error| Uncached::of_step("the host compiler", error))?;
        // The preprocessed source is loaded only now, so that a compile uses little memory while it
        // is queued.
        let preprocessed = files::read(&preprocessed)?;
        self.recorder.set_headers(&preprocessed);

        let nvcc_facts = match self.job.call.driver {
            Driver::Nvcc => self.add_nvcc_outputs(&mut outcome, &preprocessed, &host.system)?,
            Driver::Host => Vec::new(),
        };
        let facts = if outcome.status.success() {
            self.collect_host_outputs(&host, &mut outcome, &preprocessed)
                .map(|facts| [nvcc_facts, facts].concat())
        } else if assembly::reads_files(&preprocessed) {
            Err(Uncached::EmbeddedFile)
        } else {
            Ok(Vec::new())
        };
        Ok(Built { outcome, facts, report: Report { is_delivered: true, ..Report::default() } })
    }

    /// Adds the files that the host compiler wrote to `outcome`, and returns the conditions for
    /// reusing them.
    fn collect_host_outputs(
        &self,
        host: &HostCommand,
        outcome: &mut Outcome,
        preprocessed: &[u8],
    ) -> Result<Vec<Fact>, Uncached> {
        let (folders, context) = (self.folders, self.context);
        let mut facts = self.facts_of_host_source(host, preprocessed)?;
        if let Some(depfile) = host.call.depfile() {
            let contents = files::try_read_text(&depfile.path)?;
            let packed = host_depfile::pack(&contents, &depfile, context.roots)
                .ok_or(Uncached::UnusableDepfile)?;
            outcome.outputs.insert(HOST_DEPFILE.into(), packed);
        }
        let object = self.collect_output(outcome)?;
        for object in [&object].into_iter().chain(outcome.outputs.get(SPLIT_DEBUG)) {
            facts.extend(folders.path_facts_of_object(
                &object.bytes()?,
                &host.compiler.real_args,
                context,
            ));
        }
        facts.extend(folders.path_facts_of_compiler(
            host.compiler.family,
            host.call.has(Role::HostDebug),
            context,
        ));
        Ok(facts)
    }

    /// Adds what nvcc contributes when it passes a C or C++ source to the host compiler: its
    /// warnings, and a dependency file in its own format. Returns the conditions under which that
    /// nvcc is unchanged.
    fn add_nvcc_outputs(
        &self,
        outcome: &mut Outcome,
        preprocessed: &[u8],
        step_env: &System,
    ) -> Result<Vec<Fact>, Uncached> {
        outcome.printed.stderr.splice(0..0, self.plan()?.warnings().iter().copied());
        let listed =
            Markers::prerequisites_of(self.job.call.source(), [Markers::read(preprocessed)?]);
        self.deliver_nvcc_depfile(Some(&listed))?;
        outcome.outputs.insert(PREREQUISITES.into(), depfile::pack(&listed, self.context.roots));
        let path_facts = self
            .compiler
            .toolchain
            .is_script()
            .then(|| self.folders.require_same_real_paths(self.context));
        Ok([facts_of_real_nvcc(step_env, self.context), path_facts.unwrap_or_default()].concat())
    }
}
