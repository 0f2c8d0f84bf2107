//! `install` and `uninstall`, and the output of every command that installs.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Once;

use cudascout_base::{Os, Result, Version, vars};
use cudascout_catalog::CUDA_11_COMPILER;
use cudascout_engine::{Request, Toolkit};
use cudascout_env::{Environment, Home};
use cudascout_hardware::{Gpu, Hardware};
use cudascout_home::host_compiler::HostCompiler;
use cudascout_install::{Install, InstallPlan, Installed, LICENCE, LockMode, parse_version};
use serde_json::json;

use crate::output::Output;
use crate::process::Process;
use crate::{args, json};

/// Runs installs for a command, and prints their progress and results.
pub struct Installer<'a> {
    request: &'a Request,
    process: &'a Process,
    output: &'a Output,
    /// The GPUs and the driver. They are queried at most once, and only if needed.
    hardware: OnceCell<Result<Hardware>>,
}

pub fn install(
    request: &Request,
    arguments: &args::Install,
    process: &Process,
    output: &Output,
) -> Result<()> {
    let installer = Installer::new(request, process, output);
    let version = arguments.version.as_deref().map(parse_version).transpose()?;
    let lock_mode = if arguments.locked { LockMode::Locked } else { LockMode::Update };
    installer.with(|install| {
        let install = Install { version, with: arguments.with.clone(), lock_mode, ..install };
        if arguments.dry_run {
            installer.show_plan(&install.dry_run()?, true)
        } else if arguments.download_only {
            installer.show_plan(&install.download()?, false)
        } else {
            installer.show(&install.run()?, version)
        }
    })
}

impl<'a> Installer<'a> {
    pub fn new(request: &'a Request, process: &'a Process, output: &'a Output) -> Self {
        Self { request, process, output, hardware: OnceCell::new() }
    }

    /// Calls `work` with an [`Install`] that prints its progress.
    pub fn with<T>(&self, work: impl FnOnce(Install<'_>) -> Result<T>) -> Result<T> {
        let (output, licence) = (self.output, Once::new());
        let on_progress = |what: &str| {
            licence.call_once(|| {
                output
                    .note(format_args!("NVIDIA's licence applies to what is installed: {LICENCE}"))
            });
            output.note(what);
        };
        work(Install::new(self.request, &|| self.hardware(), &on_progress))
    }

    /// Prints the result of an install. `named` is the version that the user typed.
    pub fn show(&self, installed: &Installed, named: Option<Version>) -> Result<()> {
        let (request, output, toolkit) = (self.request, self.output, installed.toolkit.anchor());
        let (cuda, components) = (toolkit.cuda(), toolkit.components());
        report(installed, named, output);
        if let Ok(selected) = request.find() {
            refresh_home(&selected, installed, output);
            report_selection(&selected, installed, output);
        }
        if let Some(cuda) = cuda {
            // Initialising the driver takes longer than a whole install that has nothing to do, so
            // such an install reads only files.
            let from_files = || {
                Ok(Hardware::from_files(
                    &request.machine()?,
                    request.survey()?.driver().ok().as_ref(),
                ))
            };
            let hardware = if installed.is_new || self.hardware.get().is_some() {
                self.hardware()
            } else {
                from_files()
            };
            warn_of_incompatibilities(cuda, &hardware?, output);
        }
        if output.is_json {
            return output.json(json!({
                "path": json::path(toolkit.root())?,
                "cuda": json::version(cuda),
                "components": components,
                "host_compiler": installed.gcc.as_ref().map(|(path, _)| json::path(path)).transpose()?,
                "repaired": json::paths(&installed.repaired)?,
                "set_aside": installed.set_aside.as_deref().map(json::path).transpose()?,
                "written": json::paths(&installed.written)?,
            }));
        }
        let state = if installed.is_new { "installed" } else { "already installed" };
        output.note(format_args!("{state}: {}", components.join(" ")));
        output.path(toolkit.root())
    }

    /// Prints the plan of a dry run, or the result of `--download-only` or `lock`.
    pub fn show_plan(&self, plan: &InstallPlan, is_dry_run: bool) -> Result<()> {
        let (InstallPlan { cuda, packages, damaged, written, unresolved }, output) =
            (plan, self.output);
        unresolved.iter().for_each(|error| output.warn(error.message()));
        if output.is_json {
            let (damaged, written) = (json::paths(damaged)?, json::paths(written)?);
            return output.json(json!({ "cuda": cuda.to_string(), "packages": packages, "damaged": damaged, "written": written }));
        }
        let (fetch, write) =
            if is_dry_run { ("would fetch", "would write") } else { ("stored", "wrote") };
        let mut lines =
            Vec::from_iter(packages.iter().map(|package| format!("{fetch} {package}\n")));
        lines.extend(damaged.iter().map(|file| format!("would repair {}\n", file.display())));
        lines.extend(written.iter().map(|file| format!("{write} {}\n", file.display())));
        if lines.is_empty() {
            output.note(format_args!("there is nothing to fetch or to write for CUDA {cuda}"));
        }
        output.text(lines.concat())
    }

    fn hardware(&self) -> Result<Hardware> {
        self.hardware.get_or_init(|| self.process.hardware(self.request)).clone()
    }
}

/// Prints the notes and warnings of an install. `named` is the version that the user typed.
pub fn report(installed: &Installed, named: Option<Version>, output: &Output) {
    let Installed { toolkit, repaired, gcc, written, other_project, unresolved, .. } = installed;
    match &repaired[..] {
        [] => {}
        [file] => output.note(format_args!("repaired {}", file.display())),
        [file, rest @ ..] => {
            output.note(format_args!("repaired {} and {} more", file.display(), rest.len()))
        }
    }
    if let Some(kept) = &installed.set_aside {
        output.note(format_args!(
            "the files that the repair replaced are kept in {}",
            kept.display()
        ));
    }
    for file in &installed.left_behind {
        output.note(format_args!(
            "you added or edited {}, so it stays with the project's previous toolkit",
            file.display()
        ));
    }
    if let Some((path, reason)) = gcc {
        output.note(format_args!("{reason}, so nvcc will use {}", path.display()));
    }
    written.iter().for_each(|file| output.note(format_args!("wrote {}", file.display())));
    unresolved.iter().for_each(|error| output.warn(error.message()));
    if let Some(folder) = other_project {
        output.note(format_args!(
            "the project in {} keeps its own CUDA; `cudascout pin` changes that",
            folder.display()
        ));
    }
    let system = toolkit.system();
    match toolkit.tool("nvcc") {
        Err(_) if toolkit.cuda().is_some_and(|cuda| cuda.major() < 12) => {
            output.warn(CUDA_11_COMPILER)
        }
        Ok(_) if system.host().os() == Os::Windows => {
            if let Err(error) = HostCompiler::of(toolkit) {
                output.warn(format_args!(
                    "{}; {}",
                    error.message(),
                    error.help().unwrap_or_default()
                ));
            }
        }
        Ok(nvcc) if cudascout_doctor::lacks_link_stub(&nvcc) => output.warn(
            "this release's nvcc can compile but not link; a later patch, such as 13.0.1, can do both",
        ),
        Ok(nvcc) if named.is_some_and(|named| named.major() == 12 && named.numbers().len() > 2) => {
            let version = nvcc.version().map(|version| format!(" {version}")).unwrap_or_default();
            output.note(format_args!(
                "nvcc{version} is conda-forge's newest for this release, and is installed \
                 whichever patch version you name"
            ));
        }
        _ => {}
    }
}

/// Updates the toolkit's home now, because a build folder, an IDE or a shell may use it without
/// running cudascout again.
fn refresh_home(selected: &Toolkit, installed: &Installed, output: &Output) {
    let outcome = if selected.locked().is_some() {
        Environment::new(selected)
            .map(|environment| _ = environment.touch_sources_if_toolkit_changed(Path::new(".")))
    } else if installed.is_new && selected.system().has_var(vars::REQUEST) {
        Home::new(selected).map(drop)
    } else {
        Ok(())
    };
    outcome.unwrap_or_else(|error| {
        output.warn(format_args!(
            "the toolkit's home (its CUDA_HOME folder) could not be updated: {}",
            error.message()
        ))
    });
}

/// Tells the user if builds will still get another nvcc than the one that was just installed.
fn report_selection(selected: &Toolkit, installed: &Installed, output: &Output) {
    let nvcc = |toolkit: &Toolkit| toolkit.tool("nvcc").ok()?.own_release();
    if let Some((selected_release, installed_release)) =
        nvcc(selected).zip(nvcc(&installed.toolkit))
        && installed.is_new
        && selected_release != installed_release
        && installed.other_project.is_none()
    {
        output.note(format_args!(
            "builds still get nvcc {selected_release}; to choose the one just installed, add \
             `--cuda {installed_release}`, or `cudascout pin {installed_release}`"
        ));
    }
}

fn warn_of_incompatibilities(cuda: Version, hardware: &Hardware, output: &Output) {
    for incompatibility in hardware.incompatibilities(cuda) {
        let better = hardware.best_release(None).filter(|best| *best != cuda);
        let better = better.map(|best| format!("; `cudascout install {best}` suits this machine"));
        output.warn(format_args!("CUDA {cuda} {incompatibility}{}", better.unwrap_or_default()));
    }
    if hardware.gpus.iter().any(Gpu::is_tegra) && cuda.major() < 13 {
        output.warn("before CUDA 13, NVIDIA's packages are built for servers; on a Jetson, use JetPack's CUDA");
    }
}

pub fn uninstall(request: &Request, version: &str, output: &Output) -> Result<()> {
    let (root, kept) = cudascout_install::uninstall(&request.machine()?, version)?;
    if let Some(kept) = kept {
        output.note(format_args!(
            "the files that you had edited or added in the toolkit are now in {}",
            kept.display()
        ));
    }
    if output.is_json {
        return output.path_result(&root);
    }
    output.note(format_args!("removed {}", root.display()));
    Ok(())
}
