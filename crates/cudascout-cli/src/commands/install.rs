use std::cell::OnceCell;

use cudascout_base::{Os, Result, Version, storage, vars};
use cudascout_catalog::CUDA_11_COMPILER;
use cudascout_compile::Host;
use cudascout_engine::prelude::*;
use cudascout_engine::{Request, Toolkit};
use cudascout_env::Home;
use cudascout_hardware::{Gpu, Hardware};
use cudascout_install::{Install, Installed, LICENCE, parse_version};
use serde_json::json;

use crate::output::Output;
use crate::process::Process;
use crate::{args, json};

pub fn install(
    request: &Request,
    arguments: &args::Install,
    process: &Process,
    output: &Output,
) -> Result<()> {
    let (asked, licence) = (OnceCell::new(), OnceCell::new());
    let hardware = || asked.get_or_init(|| process.hardware(request)).clone();
    let announce = |what: &str| {
        licence.get_or_init(|| {
            output.note(format_args!("NVIDIA's licence applies to what is installed: {LICENCE}"))
        });
        output.note(format_args!("fetching {what}"));
    };
    let version = arguments.version.as_deref().map(parse_version).transpose()?;
    let with = arguments.with.iter().flat_map(|list| list.split_whitespace()).collect();
    let installed = Install {
        request,
        version,
        with,
        is_locked: arguments.locked,
        hardware: &hardware,
        announce: &announce,
    }
    .run()?;

    let toolkit = installed.toolkit.anchor();
    let (cuda, components) = (toolkit.cuda(), toolkit.components());
    report(&installed, version, output);
    if installed.is_new {
        report_selection(request, &installed, output);
    }
    if let Some(cuda) = cuda {
        // Starting the driver takes longer than all of an install that has nothing to do.
        let from_files = || {
            Ok(Hardware::from_files(&request.machine()?, request.survey()?.driver().ok().as_ref()))
        };
        let hardware =
            if installed.is_new || asked.get().is_some() { hardware() } else { from_files() };
        warn_of_misfits(cuda, &hardware?, output);
    }
    if output.is_json {
        return output.json(json!({
            "path": json::path(toolkit.root())?,
            "cuda": json::version(cuda),
            "components": components,
            "host_compiler": installed.gcc.as_ref().map(|(path, _)| json::path(path)).transpose()?,
            "repaired": json::paths(&installed.repaired)?,
            "written": json::paths(&installed.written)?,
        }));
    }
    let state = if installed.is_new { "installed" } else { "in place" };
    output.note(format_args!("{state}: {}", components.join(" ")));
    output.path(toolkit.root())
}

fn report(installed: &Installed, named: Option<Version>, output: &Output) {
    let Installed { toolkit, repaired, gcc, written, other_project, unresolved, .. } = installed;
    match &repaired[..] {
        [] => {}
        [file] => output.note(format_args!("repaired {}", file.display())),
        [file, rest @ ..] => {
            output.note(format_args!("repaired {} and {} more", file.display(), rest.len()))
        }
    }
    if let Some(kept) = storage::set_aside(toolkit.system())
        .ok()
        .filter(|kept| !repaired.is_empty() && kept.exists())
    {
        output
            .note(format_args!("the files that a repair replaces are kept in {}", kept.display()));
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
            if let Err(error) = Host::of(toolkit) {
                output.warn(format_args!(
                    "{}; {}",
                    error.message(),
                    error.help().unwrap_or_default()
                ));
            }
        }
        Ok(nvcc) if cudascout_doctor::lacks_link_stub(&nvcc) => output.warn(
            "this release's nvcc can compile but not link; a later patch, such as 13.0.1, can both",
        ),
        Ok(nvcc) if named.is_some_and(|named| named.major() == 12 && named.numbers().len() > 2) => {
            let version = nvcc.version().map(|version| format!(" {version}")).unwrap_or_default();
            output.note(format_args!(
                "nvcc{version} is conda-forge's newest for this release, whatever the patch"
            ));
        }
        _ => {}
    }
}

/// What is new need not be what `run` selects, nor be in the home that this shell uses.
fn report_selection(request: &Request, installed: &Installed, output: &Output) {
    let Ok(selected) = request.find() else { return };
    if selected.system().has_var(vars::REQUEST) {
        _ = Home::new(&selected);
    }
    let nvcc = |toolkit: &Toolkit| toolkit.tool("nvcc").ok()?.own_release();
    if let Some((theirs, ours)) = nvcc(&selected).zip(nvcc(&installed.toolkit))
        && theirs != ours
        && installed.other_project.is_none()
    {
        output.note(format_args!("builds still get nvcc {theirs}; to choose this one, add `--cuda {ours}`, or `cudascout pin {ours}`"));
    }
}

fn warn_of_misfits(cuda: Version, hardware: &Hardware, output: &Output) {
    for misfit in hardware.misfits(cuda) {
        let better = hardware.best_release(None).filter(|best| *best != cuda);
        let better = better.map(|best| format!("; `cudascout install {best}` suits this machine"));
        output.warn(format_args!("CUDA {cuda} {misfit}{}", better.unwrap_or_default()));
    }
    if hardware.gpus.iter().any(Gpu::is_tegra) && cuda.major() < 13 {
        output.warn("before CUDA 13, NVIDIA's packages are built for servers; on a Jetson, use JetPack's CUDA");
    }
}

pub fn uninstall(request: &Request, version: &str, output: &Output) -> Result<()> {
    let (root, kept) = cudascout_install::uninstall(&request.machine()?, version)?;
    if let Some(kept) = kept {
        output.note(format_args!("your own files from it are now in {}", kept.display()));
    }
    if output.is_json {
        return output.path_result(&root);
    }
    output.note(format_args!("removed {}", root.display()));
    Ok(())
}
