//! Keeping what another toolkit built out of the next build.

use std::path::Path;

use cudascout_base::vars;
use cudascout_catalog::arch;
use cudascout_home::host_compiler;
use cudascout_home::rebuild::{self, Touched};
use cudascout_home::wheel_caches::WHEEL_CACHES;
use cudascout_store::Digest;

use super::Environment;

impl Environment {
    /// If the toolkit is not the one that the project had last time, gives its CUDA sources a new time, so that its next
    /// build compiles them again. Without a project file, the project is `folder`, if that has a Makefile or the like.
    pub fn touch_sources_if_toolkit_changed(mut self, folder: &Path) -> Self {
        let project = self.home.toolkit().project().map(|project| project.folder.as_path());
        let Some(project) =
            project.or(Some(folder).filter(|folder| rebuild::has_build_file(folder)))
        else {
            return self;
        };
        if self.home.0.nvcc().is_some() {
            let touched = rebuild::after_change(project, &self.toolkit_id().hex(), self.system());
            let Touched { is_after_change, failure } = touched
                .unwrap_or_else(|error| Touched { is_after_change: false, failure: Some(error) });
            if is_after_change {
                self.notes.push("the toolkit or `arch` has changed, so the next build compiles the CUDA sources again; CMake takes new architectures only with `--fresh`".to_owned());
            }
            self.warnings.extend(failure.map(|error| {
                format!("after a change of toolkit, clean the build: {}", error.message())
            }));
        }
        self
    }

    /// Gives pip and uv a cache of built wheels for this toolkit, these architectures and this host compiler.
    pub(super) fn set_wheel_caches(&mut self) {
        if self.home.0.nvcc().is_none() {
            return;
        }
        let variables = arch::VARIABLES.into_iter().chain([vars::ONLY_ARCH]);
        let settings = variables
            .fold(Digest::default(), |id, name| id.text(self.current(name).unwrap_or_default()))
            .hex();
        let (id, toolkit) = (self.toolkit_id().hex(), self.home.toolkit().clone());
        let project =
            toolkit.locked().and(toolkit.project()).map(|project| project.folder.as_path());
        for cache in WHEEL_CACHES {
            // Where this cannot write, neither can the installer.
            let all = cache.all_caches(self.system());
            if let Some(own) =
                all.and_then(|all| cache.prepare(&all, &id[..16], &settings[..16], project).ok())
            {
                self.set(cache.variable, own);
            }
        }
    }

    /// nvcc, the host compiler that was chosen for it, and what the project file says of the code that it makes.
    fn toolkit_id(&self) -> Digest {
        let host_compiler = self.current(host_compiler::CHOSEN).unwrap_or_default();
        let id = Digest::default().text(self.home.0.compiler_id()).text(host_compiler);
        let Some(project) = self.home.toolkit().project() else { return id };
        let bounded =
            project.needs.all().filter(|need| !need.versions.is_any()).map(|need| need.to_string());
        bounded.chain(project.arch.iter().map(|item| format!("{item:?}"))).fold(id, Digest::text)
    }
}
