//! Keeping objects and wheels that another toolkit built out of the next build.

use std::path::Path;

use cudascout_base::vars;
use cudascout_catalog::arch;
use cudascout_home::host_compiler;
use cudascout_home::rebuild::{self, Touched};
use cudascout_home::wheel_caches::WHEEL_CACHES;
use cudascout_store::Digest;

use super::Environment;

impl Environment {
    /// Forces a rebuild if the project was last built with another toolkit, by updating the
    /// modification time of its CUDA sources. Without a `cudascout.toml`, `folder` counts as the
    /// project if it has a build file such as a Makefile.
    pub fn touch_sources_if_toolkit_changed(mut self, folder: &Path) -> Self {
        let project = self.home.toolkit().project().map(|project| project.folder.as_path());
        let Some(project) =
            project.or(Some(folder).filter(|folder| rebuild::has_build_file(folder)))
        else {
            return self;
        };
        if self.home.0.nvcc().is_some() {
            let touched =
                rebuild::touch_if_toolkit_changed(project, &self.toolkit_id().hex(), self.system());
            let Touched { toolkit_changed, failure } = touched
                .unwrap_or_else(|error| Touched { toolkit_changed: false, failure: Some(error) });
            if toolkit_changed {
                let note = "the toolkit or `arch` has changed, so the next build compiles the CUDA \
                            sources again; CMake takes new architectures only with `--fresh`";
                self.notes.push(note.to_owned());
            }
            self.warnings.extend(failure.map(|error| {
                format!(
                    "cudascout cannot force a rebuild when the toolkit changes, so clean the build \
                     yourself after such a change: {}",
                    error.message()
                )
            }));
        }
        self
    }

    /// Gives pip and uv a separate cache of built wheels for this combination of toolkit,
    /// architectures and host compiler.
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
            // A failure is ignored: pip or uv could not write to that cache either.
            let root = cache.root(self.system());
            if let Some(folder) =
                root.and_then(|root| cache.prepare(&root, &id[..16], &settings[..16], project).ok())
            {
                self.set(cache.variable, folder);
            }
        }
    }

    /// Returns a digest of what decides the compiled code: nvcc, the host compiler that cudascout
    /// chose, and the project's `arch` and version bounds.
    fn toolkit_id(&self) -> Digest {
        let host_compiler = self.current(host_compiler::CHOSEN).unwrap_or_default();
        let id = Digest::default().text(self.home.0.compiler_id()).text(host_compiler);
        let Some(project) = self.home.toolkit().project() else { return id };
        let bounded =
            project.needs.all().filter(|need| !need.versions.is_any()).map(|need| need.to_string());
        bounded.chain(project.arch.iter().map(|item| format!("{item:?}"))).fold(id, Digest::text)
    }
}
