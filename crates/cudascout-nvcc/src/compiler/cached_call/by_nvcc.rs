//! Letting nvcc run its own steps, and learning from its Make rule what it read.
//!
//! That serves behind a launcher, for `-gsplit-dwarf`, and where the steps are not recognised. No step's output is seen, so
//! whatever might matter is taken to: the result is pinned to its folders, and is not stored if a file so
//! much as mentions the clock.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cudascout_action::{Fact, FileTime, Outcome, first_on_path};
use cudascout_base::{Os, files};

use super::{Built, CachedCall, PREREQUISITES, Report};
use crate::call::{Call, Role};
use crate::headers::depfile::{self, Prerequisite};
use crate::headers::{Directives, Observer, Reads, SearchPath};
use crate::module_id;
use crate::plan::Plan;
use crate::toolchain::{HostCompiler, Tools, contents};
use crate::uncached::Uncached;

/// Only the last host compile includes these, and the Make rule does not list them.
const HOST_HEADERS: [&str; 3] =
    ["crt/host_runtime.h", "crt/storage_class.h", "fatbinary_section.h"];

impl CachedCall<'_> {
    pub(super) fn by_nvcc(&self, plan: Option<&Plan>) -> Result<Built, Uncached> {
        let (call, toolchain) = (self.job.call, &self.compiler.toolchain);
        let tools = match plan {
            Some(plan) => Tools::of(plan, self.context)?.facts,
            None => self.facts_of_known_files()?,
        };
        let mut command = toolchain.through_launcher();
        command.args(&call.args).args(self.job.for_nvcc);
        let temporary = self.compiler.executor.new_folder()?;
        let mut rule_file = temporary.path().join("rule.d");
        match call.rule() {
            Some(rule) if rule.has_empty_rules || !rule.lists_system_headers => {
                return Err(Uncached::UnusableRule);
            }
            Some(rule) => rule_file = rule.file,
            None => _ = command.args(["-MD", "-MF"]).arg(&rule_file),
        }
        // It keeps the names of temporary files out of objects. sccache cannot take it.
        let keeps_own_names = toolchain.launcher.is_some() || call.has(Role::SplitDebug);
        command.args((!keeps_own_names).then_some("--objdir-as-tempdir"));
        self.start.wait_for_clock();
        let outcome =
            self.compiler.run_whole(&mut command, &self.job, self.job.stderr(), self.recorder);
        let mut outcome = outcome.map_err(|error| Uncached::of_step("nvcc", error))?;

        let facts = match outcome.status.success() {
            true => self.take_files(&mut outcome, &rule_file).map(|facts| [tools, facts].concat()),
            false => Err(Uncached::Refused),
        };
        Ok(Built { outcome, facts, report: Report { is_delivered: true, ..Report::default() } })
    }

    /// Adds what nvcc wrote to the outcome, and gives what that depends on.
    fn take_files(&self, outcome: &mut Outcome, rule_file: &Path) -> Result<Vec<Fact>, Uncached> {
        let call = self.job.call;
        let rule = files::read_text(rule_file).ok_or(Uncached::UnknownSteps)?;
        let paths = Vec::from_iter(
            depfile::prerequisites(&rule).iter().map(|path| path.display().to_string()),
        );
        let listed = paths.iter().map(|path| Prerequisite { path: path.clone(), is_system: false });
        outcome.outputs.insert(
            PREREQUISITES.into(),
            depfile::pack(&Vec::from_iter(listed), self.context.roots),
        );

        let output = self.take_output(outcome)?;
        if call.has_relocatable_device_code() && module_id::has_process_number(&output.bytes()?) {
            return Err(Uncached::UniqueModuleId);
        }
        self.facts_of_listed_files(&paths)
    }

    fn facts_of_listed_files(&self, listed: &[String]) -> Result<Vec<Fact>, Uncached> {
        let (call, context) = (self.job.call, self.context);
        let search = &self.search_path().ok_or(Uncached::HostCompiler)?;
        let source = call.source().to_str().ok_or(Uncached::Characters)?;
        // The rule also lists the names that `#line` gives, which need not be files.
        let (read, missing): (BTreeSet<_>, BTreeSet<_>) =
            listed.iter().cloned().partition(|path| Path::new(path).exists());
        let is_only_named = |name: &String| {
            let directive = format!("line 1 \"{name}\"");
            read.iter().any(|path| {
                files::read(path.as_ref())
                    .is_ok_and(|text| crate::text::contains(&text, &directive))
            })
        };
        if !missing.iter().all(is_only_named) {
            return Err(Uncached::Unsettled);
        }

        let mut args = vec!["-include", "cuda_runtime.h"];
        args.extend(call.values(Role::PreInclude).flat_map(|name| ["-include", name]));
        let macros =
            call.flags.iter().filter(|flag| ["D", "-D", "define-macro"].contains(&&*flag.name));
        args.extend(macros.flat_map(|flag| ["-D", &flag.value]));
        let includes = HOST_HEADERS.map(|name| format!("#include_next <{name}>\n")).concat();
        let generated =
            [Directives::read(includes.as_bytes()), Directives::of_arguments(args.iter().copied())];
        let reads = Reads {
            source: Some(source),
            entered: &read,
            executed: None,
            generated: &generated,
            args: &args,
        };
        let observer = Observer {
            context,
            scans: &self.compiler.scans,
            search,
            start: self.start,
            are_merged: &|_, _, _| false,
        };
        let observation = observer.observe(&reads)?;
        for directives in observation.directives.iter().map(|own| &**own).chain(&generated) {
            if directives.names_the_clock {
                return Err(Uncached::Clock);
            } else if directives.names_assembler_include {
                return Err(Uncached::EmbeddedFile);
            }
        }

        let mut facts = [observation.facts, self.folders.pin_output_paths(context)].concat();
        if call.has(Role::DeviceDebug) {
            facts.extend(listed.iter().map(|path| Fact::Time(path.clone(), FileTime::of(path))));
        }
        Ok(facts)
    }

    /// The toolkit's files that the caller named, and the host compiler.
    fn facts_of_known_files(&self) -> Result<Vec<Fact>, Uncached> {
        let (toolchain, context) = (&self.compiler.toolchain, self.context);
        let named = toolchain
            .host_compiler_as_named(self.job.call.values(Role::HostCompiler).last().map(Path::new));
        let name = named.to_str().ok_or(Uncached::Characters)?;
        let mut files = toolchain.known_files.clone().unwrap_or_default();
        let mut facts = Vec::new();
        if toolchain.system.host().os() == Os::Linux {
            let compile = Call::read_for_host(&["-x".into(), "c++".into()], &toolchain.system);
            facts = HostCompiler::new(name, compile, &toolchain.system, context)?.tool.facts;
        } else {
            let program = first_on_path(&toolchain.system, "PATH", name).unwrap_or(named.clone());
            let found = Some(program.display().to_string());
            facts.extend((program != named).then(|| Fact::OnPath {
                variable: "PATH".into(),
                name: name.into(),
                found,
            }));
            // cl is a driver for these.
            let parts = ["c1xx.dll", "c2.dll"].map(|part| program.with_file_name(part));
            files.extend(parts.into_iter().filter(|part| part.exists()).chain([program]));
        }
        for file in files {
            facts.push(contents(file.to_str().ok_or(Uncached::Characters)?, context)?);
        }
        Ok(facts)
    }

    fn search_path(&self) -> Option<SearchPath> {
        let (call, toolchain) = (self.job.call, &self.compiler.toolchain);
        if toolchain.system.host().os() == Os::Windows {
            let named =
                call.values(Role::Folder).chain(call.values(Role::SystemFolder)).map(PathBuf::from);
            let folders = named.chain(toolchain.system.search_path("INCLUDE"));
            let folders = folders.map(|folder| folder.display().to_string()).collect();
            return Some(SearchPath { folders, ..SearchPath::default() });
        }
        use Role::{
            Architecture, Mode, Output, OutputFolder, Rule, RuleFile, RuleTarget, Source, Threads,
        };
        let args = call.without(&[
            Mode,
            Source,
            Output,
            OutputFolder,
            Rule,
            RuleFile,
            RuleTarget,
            Architecture,
            Threads,
        ]);
        self.compiler.search_paths.get(args.iter().map(|&arg| arg.to_owned()).collect(), || {
            let mut command = toolchain.command();
            command.args(&args).args([
                "-E",
                "-Xcompiler=-v",
                "-x",
                "cu",
                "/dev/null",
                "-o",
                "/dev/null",
            ]);
            let listed = command.env("LC_ALL", "C").output().ok()?;
            SearchPath::parse(&String::from_utf8_lossy(&[listed.stdout, listed.stderr].concat()))
        })
    }
}
