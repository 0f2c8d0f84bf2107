//! Letting nvcc run its own steps, and learning from its Make rule what it read. That serves behind
//! a launcher, and where the steps are not recognised. The result is tied to its folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cudascout_base::Os;
use cudascout_engine::prelude::*;

use super::{Compiled, Compiler};
use crate::cache::{Manifest, Observed, Observer, Printed, Read, Roots, SearchPath, depfile};
use crate::call::{Call, Role, Uncached};
use crate::memory::Finished;
use crate::steps::Script;

impl Compiler {
    pub(super) fn whole(
        &self,
        call: &Call,
        script: Option<&Script>,
        roots: &Roots,
        temporary: &Path,
        start: SystemTime,
    ) -> Result<Compiled, Uncached> {
        let mut command = self.toolchain.through_launcher();
        command.args(&call.words);
        let rule_file = match call.rule() {
            Some(rule) if rule.lists_system_headers && !rule.has_empty_rules => rule.file,
            Some(rule) => {
                return Err(Uncached::Flag(
                    if rule.has_empty_rules { "-MP" } else { "-MMD" }.to_owned(),
                ));
            }
            None => {
                command.args(["-MD", "-MF"]).arg(temporary.join("rule.d"));
                temporary.join("rule.d")
            }
        };
        // It keeps the names of temporary files out of objects. sccache cannot take it.
        command.args(self.toolchain.launcher.is_none().then_some("--objdir-as-tempdir"));
        let Finished { output, seconds } =
            self.run_timed(&mut command, call).map_err(|_| Uncached::Io)?;

        let printed = Printed { stdout: output.stdout, stderr: output.stderr };
        let (mut manifest, mut doubt) = (Manifest::default(), Some(Uncached::Steps));
        if let Some(rule) = fs::read(rule_file).ok().filter(|_| output.status.success()) {
            let search = self.search_path(call, script);
            let prerequisites = depfile::prerequisites(&String::from_utf8_lossy(&rule));
            let observer = Observer::new(&self.cache.disk, roots, start);
            let Observed { mut inputs, doubt: seen, .. } =
                observer.observe(call, &prerequisites, &search.clone().unwrap_or_default());
            let programs = script.iter().flat_map(|script| script.programs());
            inputs.programs = programs.map(|program| Read::program(&program)).collect();
            doubt = seen.or(doubt.filter(|_| search.is_none()));
            manifest = Manifest { inputs, prerequisites, pins: roots.all() };
        }
        Ok(Compiled { status: output.status, printed, seconds, manifest, doubt })
    }

    fn search_path(&self, call: &Call, script: Option<&Script>) -> Option<SearchPath> {
        let system = &self.toolchain.system;
        let named =
            || call.values(Role::Folder).chain(call.values(Role::SystemFolder)).map(PathBuf::from);
        if system.host().os() == Os::Windows {
            let folders = named().chain(system.search_path("INCLUDE")).collect();
            return Some(SearchPath { folders, ..SearchPath::default() });
        }
        let by_nvcc = || {
            let mut command = self.toolchain.command();
            command.args(call.without(&[
                Role::Mode,
                Role::Source,
                Role::Output,
                Role::Rule,
                Role::RuleFile,
                Role::Architecture,
                Role::Threads,
            ]));
            command.args(["-E", "-Xcompiler=-v", "-x", "cu", "/dev/null", "-o", "/dev/null"]);
            command
        };
        let mut command =
            script.and_then(|script| script.listing_folders(call)).unwrap_or_else(by_nvcc);
        let words = command.get_args().map(|word| word.to_string_lossy().into_owned()).collect();
        self.search_paths.get(words, || {
            let listed = command.env("LC_ALL", "C").output().ok()?;
            SearchPath::parse(&String::from_utf8_lossy(&[listed.stdout, listed.stderr].concat()))
        })
    }
}
