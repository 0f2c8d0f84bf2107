//! The facts of the headers that a run of the host compiler read.

use std::path::Path;
use std::process::Stdio;

use cudascout_action::{Arg, Fact};
use cudascout_base::prelude::Variables;

use super::{PlanRun, StepContext};
use crate::headers::{Observer, Reads, SearchPath};
use crate::plan::Kind;
use crate::toolchain::variables;
use crate::uncached::Uncached;

/// The flags that add a folder to the search path.
const FOLDER_FLAGS: [&str; 4] = ["-I", "-isystem", "-iquote", "-idirafter"];

/// Where the host compiler looks for headers.
pub struct Searches {
    of_call: SearchPath,
    /// With no folder from a flag or a variable.
    built_in: SearchPath,
}

impl PlanRun<'_> {
    pub(super) fn facts_of_headers(&self, reads: &Reads<'_>) -> Result<Vec<Fact>, Uncached> {
        let StepContext { context, scans, start, folders, .. } = self.shared;
        let searches = self.searches.get_or_init(|| {
            Ok(Searches { of_call: self.list_folders(true)?, built_in: self.list_folders(false)? })
        });
        let Searches { of_call: search, built_in } = searches.as_ref().map_err(Clone::clone)?;
        let observation = Observer { context, scans, search, start }.observe(reads)?;
        let mut facts = observation.facts;
        facts.extend(folders.pin(observation.fixed_roots, context));
        facts.extend(folders.facts_of_built_in_folders(built_in, context));
        Ok(facts)
    }

    /// Has the host compiler list the folders that it searches, and read nothing.
    fn list_folders(&self, with_calls_folders: bool) -> Result<SearchPath, Uncached> {
        let StepContext { plan, tools, call, .. } = self.shared;
        let step = plan.of_kind(Kind::Preprocess).next().ok_or(Uncached::UnknownSteps)?;
        let mut command = step.system.command(&tools.of_step(step).program);
        let left_out: &[&str] = if with_calls_folders { &[] } else { &FOLDER_FLAGS };
        let mut args = step.args.iter().map(Arg::text);
        while let Some(arg) = args.next() {
            match arg.unwrap_or_default() {
                "-include" | "-o" => _ = args.next(),
                flag if left_out.contains(&flag) => _ = args.next(),
                flag if left_out.iter().any(|start| flag.starts_with(start)) => {}
                arg if call.source() == Path::new(arg) => {}
                arg => _ = command.arg(arg),
            }
        }
        if !with_calls_folders {
            variables::FOLDERS.iter().for_each(|name| _ = command.env_remove(name));
        }
        command.args(["-v", "/dev/null"]).env("LC_ALL", "C").stdin(Stdio::null());
        let listed = command.output()?.stderr;
        SearchPath::parse(&String::from_utf8_lossy(&listed)).ok_or(Uncached::HostCompiler)
    }
}
