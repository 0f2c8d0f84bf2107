//! Lets nvcc run its own steps after a cache miss, and learns from its dependency file what it
//! read.
//!
//! This is used behind a launcher such as sccache, for `-gsplit-dwarf`, and where the steps are not
//! recognised. No step's output is seen, so the worst is assumed: the result is reused only in the
//! same folders, and is not stored if any file even mentions `__DATE__` or `__TIME__`.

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

/// Toolkit headers that only nvcc's final host compile includes. Its dependency file does not list
/// them.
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
        command.args(&call.args).args(self.job.extra_nvcc_args);
        let temporary = self.compiler.executor.new_folder()?;
        let mut depfile_path = temporary.path().join("rule.d");
        match call.depfile() {
            Some(depfile) if depfile.has_empty_rules || !depfile.lists_system_headers => {
                return Err(Uncached::UnusableDepfile);
            }
            Some(depfile) => depfile_path = depfile.path,
            None => _ = command.args(["-MD", "-MF"]).arg(&depfile_path),
        }
        // `--objdir-as-tempdir` keeps the names of temporary files out of objects. sccache does not
        // accept it.
        let keeps_own_names = toolchain.launcher.is_some() || call.has(Role::SplitDebug);
        command.args((!keeps_own_names).then_some("--objdir-as-tempdir"));
        self.start.wait_for_clock();
        let outcome =
            self.compiler.run_whole(&mut command, &self.job, self.job.stderr(), self.recorder);
        let mut outcome = outcome.map_err(|error| Uncached::of_step("nvcc", error))?;

        let facts = if outcome.status.success() {
            self.collect_nvcc_outputs(&mut outcome, &depfile_path)
                .map(|facts| [tools, facts].concat())
        } else {
            Err(Uncached::Refused)
        };
        Ok(Built { outcome, facts, report: Report { is_delivered: true, ..Report::default() } })
    }

    /// Adds the files that nvcc wrote to `outcome`, and returns the conditions for reusing them.
    fn collect_nvcc_outputs(
        &self,
        outcome: &mut Outcome,
        depfile_path: &Path,
    ) -> Result<Vec<Fact>, Uncached> {
        let call = self.job.call;
        let make_rule = files::read_text(depfile_path).ok_or(Uncached::UnknownSteps)?;
        let paths = Vec::from_iter(
            depfile::prerequisites(&make_rule).iter().map(|path| path.display().to_string()),
        );
        let listed = paths.iter().map(|path| Prerequisite { path: path.clone(), is_system: false });
        outcome.outputs.insert(
            PREREQUISITES.into(),
            depfile::pack(&Vec::from_iter(listed), self.context.roots),
        );

        let output = self.collect_output(outcome)?;
        if call.has_relocatable_device_code() && module_id::has_process_id(&output.bytes()?) {
            return Err(Uncached::UniqueModuleId);
        }
        self.facts_of_listed_files(&paths)
    }

    fn facts_of_listed_files(&self, listed: &[String]) -> Result<Vec<Fact>, Uncached> {
        let (call, context) = (self.job.call, self.context);
        let search = &self.search_path().ok_or(Uncached::HostCompiler)?;
        let source = call.source().to_str().ok_or(Uncached::Characters)?;
        // The dependency file also lists names from `#line` directives, which need not exist.
        let (read, missing): (BTreeSet<_>, BTreeSet<_>) =
            listed.iter().cloned().partition(|path| Path::new(path).exists());
        let is_only_named = |name: &String| {
            let directive = format!("line 1 \"{name}\"");
            read.iter().any(|path| {
                files::read(path.as_ref())
                    .is_ok_and(|contents| crate::byte_search::contains(&contents, &directive))
            })
        };
        if !missing.iter().all(is_only_named) {
            return Err(Uncached::FileChanged);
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
        for directives in
            observation.directives.iter().map(|directives| &**directives).chain(&generated)
        {
            if directives.mentions_date_or_time {
                return Err(Uncached::Clock);
            } else if directives.mentions_assembler_include {
                return Err(Uncached::EmbeddedFile);
            }
        }

        let mut facts =
            [observation.facts, self.folders.require_same_output_paths(context)].concat();
        if call.has(Role::DeviceDebug) {
            facts.extend(listed.iter().map(|path| Fact::Time(path.clone(), FileTime::of(path))));
        }
        Ok(facts)
    }

    /// Returns the conditions under which the host compiler, and the toolkit files that the caller
    /// listed, are unchanged.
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
            // cl is only a driver. The compiler itself is in these DLLs.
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
            let named = call
                .values(Role::IncludeFolder)
                .chain(call.values(Role::SystemFolder))
                .map(PathBuf::from);
            let folders = named.chain(toolchain.system.search_path("INCLUDE"));
            let folders = folders.map(|folder| folder.display().to_string()).collect();
            return Some(SearchPath { folders, ..SearchPath::default() });
        }
        use Role::{
            Architecture, Depfile, DepfilePath, DepfileTarget, Mode, Output, OutputFolder, Source,
            Threads,
        };
        let args = call.without(&[
            Mode,
            Source,
            Output,
            OutputFolder,
            Depfile,
            DepfilePath,
            DepfileTarget,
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
