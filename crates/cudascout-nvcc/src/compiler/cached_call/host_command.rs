//! Builds the command for a gcc or clang compile, and finds which files the compile reads.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use cudascout_action::{Fact, Stderr};
use cudascout_base::{System, files};
use cudascout_store::disk::Partial;

use super::CachedCall;
use crate::call::{Call, Driver, Role};
use crate::headers::executed::{self, PRINT_INCLUDES};
use crate::headers::{assembly, precompiled};
use crate::journal::Program;
use crate::plan::Step;
use crate::rewrites::fixed_names::twins;
use crate::toolchain::{FILE_ROLES, HostCompiler, compiles_c_as_cxx};
use crate::uncached::Uncached;

/// One compile by gcc or clang.
pub(super) struct HostCommand {
    pub compiler: HostCompiler,
    pub call: Call,
    /// The flags that go before the build's own: the prefix maps that give folders fixed names such
    /// as `/cudascout/project`, and any `-I` for the folder in `_twins`.
    first_flags: Vec<String>,
    /// Keeps alive the temporary folder of links that makes gcc skip duplicate `#pragma once`
    /// headers.
    _twins: Option<Partial>,
    pub system: System,
}

impl HostCommand {
    pub fn command(&self) -> Command {
        let mut command = self.system.command(&self.compiler.tool.program);
        command.args(&self.first_flags).args(&self.call.args);
        command
    }
}

impl CachedCall<'_> {
    /// Returns the gcc or clang command for this call: the call itself, or the command that nvcc
    /// would run for it.
    pub(super) fn host_command(&self) -> Result<HostCommand, Uncached> {
        let (call, toolchain) = (self.job.call, &self.compiler.toolchain);
        if call.driver == Driver::Host {
            let program = toolchain.program.to_str().ok_or(Uncached::Characters)?;
            return self.host_command_of(program, &call.args, &toolchain.system);
        }
        let step: &Step = self.plan()?.steps().last().ok_or(Uncached::UnknownSteps)?;
        let args = step.args.iter().map(|arg| arg.text().map(OsString::from));
        let args: Vec<_> = args.collect::<Option<_>>().ok_or(Uncached::UnknownSteps)?;
        self.host_command_of(&step.program, &args, &step.system)
    }

    pub(super) fn host_command_of(
        &self,
        program: &str,
        args: &[OsString],
        system: &System,
    ) -> Result<HostCommand, Uncached> {
        let call = Call::read_for_host(args, system);
        // The compiler is queried with `/dev/null` as its source, so the language must be given
        // with `-x`.
        let is_c = !call.has(Role::Language)
            && call.source().extension().is_some_and(|extension| extension == "c")
            && !compiles_c_as_cxx(program, call.source(), system)?;
        let language = ["-x", if is_c { "c" } else { "c++" }].map(OsString::from);
        let with_language = Call::read_for_host(&[&language, args].concat(), system);
        let compiler = HostCompiler::new(program, with_language, system, self.context)?;

        let (fixed_names, working_folder) =
            (&self.folders.fixed_names, &self.folders.working_folder);
        let first_flags = fixed_names.host_flags(working_folder, compiler.runs_gcc());
        let mut system = system.clone();
        if let Some(pwd) = fixed_names.pwd(working_folder) {
            system = system.with_var("PWD", pwd);
        }
        Ok(HostCommand { compiler, call, first_flags, _twins: None, system })
    }

    /// Writes the preprocessed source to `output`, keeping the executed `#include` directives
    /// (`-dI`). If it read two identical `#pragma once` headers that `--portable` treats as one,
    /// `host` gets the flag that merges them.
    pub(super) fn preprocess(&self, host: &mut HostCommand, output: &Path) -> Result<(), Uncached> {
        self.run_preprocessor(host, output)?;
        if !self.folders.fixed_names.is_portable {
            return Ok(());
        }
        let links = self.source_facts(&host.compiler).twins().links_for(&files::read(output)?)?;
        if links.is_empty() {
            return Ok(());
        }
        let folder = self.compiler.executor.new_folder()?;
        host.first_flags.push(twins::place_links(&links, folder.path())?);
        self.run_preprocessor(host, output)?;
        if !twins::is_usable(&files::read(output)?, folder.path()) {
            host.first_flags.pop();
            return self.run_preprocessor(host, output);
        }
        host._twins = Some(folder);
        Ok(())
    }

    fn run_preprocessor(&self, host: &HostCommand, output: &Path) -> Result<(), Uncached> {
        let mut command = host.system.command(&host.compiler.tool.program);
        command.args(&host.first_flags).args(host.call.without(&FILE_ROLES));
        // Without `-w`, clang under `-Werror` would reject the flags that preprocessing does not
        // use.
        command.args(["-E", "-w", PRINT_INCLUDES]).arg(host.call.source()).arg("-o").arg(output);
        let outcome = self.compiler.run_program(
            &mut command,
            Program::Preprocessor,
            &self.job,
            Stderr::Pipe,
            self.recorder,
        );
        let outcome = outcome.map_err(|error| Uncached::of_step("the preprocessor", error))?;
        if outcome.status.success() { Ok(()) } else { Err(Uncached::PreprocessingFails) }
    }

    /// Returns the conditions under which a host source compiles the same again: its headers and
    /// compiler are unchanged, and no precompiled header has appeared.
    pub(super) fn facts_of_host_source(
        &self,
        host: &HostCommand,
        preprocessed: &[u8],
    ) -> Result<Vec<Fact>, Uncached> {
        let HostCommand { compiler, call, .. } = host;
        let source = call.source().to_str().ok_or(Uncached::Characters)?;
        let executed = executed::includes(preprocessed, source);
        let mut facts =
            self.source_facts(compiler).of_source(source, preprocessed, Some(&executed))?;
        if assembly::reads_files(preprocessed) {
            return Err(Uncached::EmbeddedFile);
        }
        // In `real_args`, clang has already replaced an `-include` with its precompiled header, so
        // the call's own `-include` flags are added.
        let real_args = compiler.real_args.iter().map(String::as_str);
        let stated = call.values(Role::PreInclude).flat_map(|path| ["-include", path]);
        let args = Vec::from_iter(real_args.chain(stated));
        facts.extend(precompiled::absent(
            &args,
            &executed,
            source,
            &compiler.include_paths()?.of_call,
        )?);
        Ok(facts)
    }
}
