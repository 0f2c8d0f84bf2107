//! Runs the last step in building an object file: the host compiler, on what cudafe++, cicc and
//! fatbinary wrote.

use cudascout_action::{Action, Blob, Fact, Outcome};

use super::{PlanRun, StepContext, StepResult};
use crate::headers::{Directives, Markers, Reads, assembly};
use crate::module_id;
use crate::plan::{Step, TEMPORARY_PREFIX};
use crate::rewrites::host_assembly::{self, ASSEMBLY, Header};
use crate::rewrites::stable_names;
use crate::toolchain::Family;
use crate::uncached::Uncached;

const PREPROCESSED: &str = "host.ii";

/// The host code that the host compiler will compile, without the GPU code.
struct HostCode {
    /// The preprocessed code, with `/tmp` as the folder of all temporary files.
    preprocessed: Vec<u8>,
    /// Whether the preprocessor printed no messages.
    is_silent: bool,
    facts: Result<Vec<Fact>, Uncached>,
}

impl<'a> PlanRun<'a> {
    pub(super) fn host_compile(&self, step: &'a Step) -> Result<StepResult, Uncached> {
        let [(source_name, source), (stub_name, stub), (header_name, header)] = &step.inputs[..]
        else {
            return Err(Uncached::UnknownSteps);
        };
        let source = self.with_real_paths(self.output(source)?)?;
        let stub = self.with_real_paths(self.output(stub)?)?;
        let stub = stable_names::with_stable_folder(&stub.bytes()?).into_owned();
        let compile_with = |stub: &[u8], header: Blob| {
            let inputs = [
                (source_name, source.clone()),
                (stub_name, Blob::new(stub)),
                (header_name, header),
            ];
            self.action(step, inputs.map(|(name, blob)| (name.clone(), blob)).into())
        };
        let run_original_command = || {
            // A message quotes the file that a line marker names, so the stub must exist on disk at
            // that path.
            let folder = self.shared.executor.new_folder()?;
            let path = format!("{}/", folder.path().display());
            let stub = stable_names::with_folder(&stub, &path);
            std::fs::write(folder.path().join(stub_name), &stub)?;
            let mut compile = compile_with(&stub, self.output(header)?);
            compile
                .args
                .extend(step.has_debug_information().then(|| stable_names::prefix_map_for(&path)));
            self.run_unstored(step, &compile)
        };
        if !self.is_fast() {
            return run_original_command();
        }

        let fatbinary = &self.shared.plan.steps[header.step];
        let empty = self.execute(
            fatbinary,
            &host_assembly::for_empty_header(self.action(fatbinary, [].into())),
        )?;
        let frame =
            empty.outputs.get(&header.output).and_then(|blob| Header::split(&blob.bytes().ok()?));
        let frame = frame.ok_or(Uncached::UnknownSteps)?.frame;
        let compile = compile_with(&host_assembly::with_fixed_parameter(&stub), Blob::new(&*frame));
        let Some(code) = self.host_code(step, &compile)? else {
            // Preprocessing failed. nvcc's original command will fail too, and print the message
            // that the user expects.
            return run_original_command().map(|step_result| StepResult {
                facts: Err(Uncached::HostCompiler),
                ..step_result
            });
        };

        let assembly = self.compile_to_assembly(step, &compile, &code)?;
        // The wait for the GPU code may be long, so the preprocessed source is freed first.
        drop(code.preprocessed);
        let gpu_code = || Header::split(&self.output(header).ok()?.bytes().ok()?);
        let joined = match assembly.and_then(|assembly| Some((assembly, gpu_code()?))) {
            Some((assembly, header)) if header.frame == frame => {
                self.assemble(step, &compile, assembly, &header)?
            }
            _ => None,
        };
        // Without the assembly route nothing inspected the assembly, so the object may record
        // paths, as OpenMP offload code does.
        let path_facts = if joined.is_none() {
            self.shared.folders.require_same_output_paths(self.shared.context)
        } else {
            Vec::new()
        };
        let mut step_result = joined.map_or_else(run_original_command, Ok)?;
        step_result.add_facts(Ok(path_facts));
        step_result.add_facts(code.facts);
        Ok(step_result)
    }

    fn with_real_paths(&self, generated: Blob) -> Result<Blob, Uncached> {
        let StepContext { folders, executor, .. } = self.shared;
        if folders.fixed_names.is_empty() {
            return Ok(generated);
        }
        Ok(executor
            .moved_to_disk(Blob::new(folders.fixed_names.for_host_compiler(&generated.bytes()?)))?)
    }

    /// Preprocesses the host code, to learn which of the toolkit's headers it includes. Returns
    /// `None` if that fails.
    fn host_code(&self, step: &Step, compile: &Action<'_>) -> Result<Option<HostCode>, Uncached> {
        let outcome = self.execute(step, &host_assembly::in_mode(compile, "-E", PREPROCESSED))?;
        let Some(preprocessed) = outcome.outputs.get(PREPROCESSED) else { return Ok(None) };
        let preprocessed = stable_names::with_stable_folder(&preprocessed.bytes()?).into_owned();
        let facts = self.facts_of_host_code(compile, &preprocessed);
        Ok(Some(HostCode { preprocessed, is_silent: outcome.printed.is_empty(), facts }))
    }

    fn facts_of_host_code(
        &self,
        compile: &Action<'_>,
        preprocessed: &[u8],
    ) -> Result<Vec<Fact>, Uncached> {
        let StepContext { folders, context, tools, .. } = self.shared;
        if assembly::reads_files(preprocessed) {
            return Err(Uncached::EmbeddedFile);
        }
        let mut entered = Markers::read(preprocessed)?.entered;
        entered.retain(|path| !path.contains(TEMPORARY_PREFIX));
        let mut generated = Vec::new();
        for blob in compile.inputs.values() {
            let mut directives = Directives::read(&blob.bytes()?);
            directives.includes.retain(|include| !include.name.starts_with(TEMPORARY_PREFIX));
            generated.push(directives);
        }
        let args = Vec::from_iter(
            tools.host_compiler.iter().flat_map(|compiler| &compiler.real_args).map(String::as_str),
        );
        let mut facts = self.source_facts().of_headers(&Reads {
            source: None,
            entered: &entered,
            executed: None,
            generated: &generated,
            args: &args,
        })?;
        facts.extend(folders.path_facts_of_source(preprocessed, context));
        facts.extend(
            module_id::is_in(preprocessed).then(|| folders.require_same_project_path(context)),
        );
        Ok(facts)
    }

    /// Compiles the host code to assembly, with a marker line in place of the GPU code. Returns
    /// `None` where that would not lead to the same object as nvcc's.
    fn compile_to_assembly(
        &self,
        step: &Step,
        compile: &Action<'_>,
        code: &HostCode,
    ) -> Result<Option<StepResult>, Uncached> {
        let is_gcc = self
            .shared
            .tools
            .host_compiler
            .as_ref()
            .is_some_and(|compiler| compiler.family == Family::Gcc);
        if !is_gcc || !code.is_silent || step.has_debug_information() {
            return Ok(None);
        }
        let Ok(facts) = &code.facts else { return Ok(None) };
        let action = host_assembly::in_mode(compile, "-S", ASSEMBLY);
        let key = host_assembly::key(&action, &code.preprocessed);
        // A result with messages is not stored: they quote source lines with comments, which the
        // cache key does not cover.
        let is_storable = |outcome: &Outcome| {
            outcome.printed.is_empty()
                && host_assembly::is_usable(outcome)
                && self.shared.context.first_invalid(facts).is_none()
        };
        let facts_of = |outcome: &Outcome| Ok(is_storable(outcome).then(Vec::new));
        let step_result = self.run_cached(step, (&action, &key), facts_of)?;
        Ok(host_assembly::is_usable(&step_result.outcome).then_some(step_result))
    }

    /// Inserts the GPU code into the host assembly, and assembles the object. Returns `None` if the
    /// assembler fails or prints a message.
    fn assemble(
        &self,
        step: &Step,
        compile: &Action<'_>,
        assembly: StepResult,
        header: &Header,
    ) -> Result<Option<StepResult>, Uncached> {
        let Some(whole) = header.put_into(&assembly.outcome.outputs[ASSEMBLY].bytes()?) else {
            return Ok(None);
        };
        let object = self.execute(step, &host_assembly::assembling(compile, whole))?;
        if !object.status.success() || !object.printed.is_empty() {
            return Ok(None);
        }
        let outcome = Outcome { outputs: object.outputs, ..assembly.outcome };
        // The assembly is correct even if it could not be stored, so that does not stop the whole
        // call from being cached.
        let facts = Ok(assembly.facts.unwrap_or_default());
        Ok(Some(StepResult { outcome, is_reused: assembly.is_reused, facts }))
    }
}
