//! A compile by gcc or clang: its command, and what its source makes it read.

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
use crate::toolchain::{FILE_ROLES, HostCompiler, takes_c_for_cxx};
use crate::uncached::Uncached;

/// One compile by gcc or clang.
pub(super) struct HostCommand {
    pub compiler: HostCompiler,
    pub call: Call,
    /// The flags that give folders their fixed names, and files a fixed time.
    first_flags: Vec<String>,
    /// The folder of links that one of those names.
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
    /// The call itself, or what nvcc would run for it.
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
        // The compiler is asked about an empty file, which has no extension to tell its language.
        let is_c = !call.has(Role::Language)
            && call.source().extension().is_some_and(|extension| extension == "c")
            && !takes_c_for_cxx(program, call.source(), system)?;
        let language = ["-x", if is_c { "c" } else { "c++" }].map(OsString::from);
        let with_language = Call::read_for_host(&[&language, args].concat(), system);
        let compiler = HostCompiler::new(program, with_language, system, self.context)?;

        let (names, working_folder) = (&self.folders.names, &self.folders.working_folder);
        let first_flags = names.host_flags(working_folder, compiler.runs_gcc());
        let mut system = system.clone();
        if let Some(pwd) = names.pwd(working_folder) {
            system = system.with_var("PWD", pwd);
        }
        Ok(HostCommand { compiler, call, first_flags, _twins: None, system })
    }

    /// Writes the preprocessed source, with the `#include` directives that were carried out. If it has two equal
    /// headers that a portable build takes for one, `host` gets the flag for that.
    pub(super) fn preprocess(&self, host: &mut HostCommand, output: &Path) -> Result<(), Uncached> {
        self.run_preprocessor(host, output)?;
        if !self.folders.names.is_portable {
            return Ok(());
        }
        let links = self.source_facts(&host.compiler).twins().links_for(&files::read(output)?)?;
        if links.is_empty() {
            return Ok(());
        }
        let folder = self.compiler.executor.new_folder()?;
        host.first_flags.push(twins::place_links(&links, folder.path())?);
        self.run_preprocessor(host, output)?;
        if !twins::has_served(&files::read(output)?, folder.path()) {
            host.first_flags.pop();
            return self.run_preprocessor(host, output);
        }
        host._twins = Some(folder);
        Ok(())
    }

    fn run_preprocessor(&self, host: &HostCommand, output: &Path) -> Result<(), Uncached> {
        let mut command = host.system.command(&host.compiler.tool.program);
        command.args(&host.first_flags).args(host.call.without(&FILE_ROLES));
        // `-w`: with `-Werror`, clang would refuse the flags that only a compile needs.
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

    /// What the compile of a preprocessed source depends on, besides its paths.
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
        // clang has already put a precompiled header in the place of an `-include` among its real arguments.
        let real_args = compiler.real_args.iter().map(String::as_str);
        let stated = call.values(Role::PreInclude).flat_map(|path| ["-include", path]);
        let args = Vec::from_iter(real_args.chain(stated));
        facts.extend(precompiled::absent(&args, &executed, source, &compiler.searches()?.of_call)?);
        Ok(facts)
    }
}
