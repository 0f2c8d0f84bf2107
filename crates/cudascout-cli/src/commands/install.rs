use cudascout_base::Result;
use cudascout_catalog::{self as catalog, Kind, install_hint};
use cudascout_engine::Request;
use cudascout_engine::prelude::*;
use cudascout_hardware::Gpu;
use cudascout_install::Install;
use serde_json::json;

use crate::json;
use crate::output::Output;
use crate::process::Process;

pub fn install(
    request: Request,
    version: Option<&str>,
    with: &[String],
    process: &Process,
    output: &Output,
) -> Result<()> {
    let hardware = process.hardware(&request)?;
    let install = Install::new().request(request).hardware(hardware.clone());
    let install = version.into_iter().try_fold(install, Install::version)?;
    let names = with.iter().flat_map(|list| list.split_whitespace());
    let install = names.into_iter().try_fold(install, Install::with)?;

    output
        .note(format_args!("NVIDIA's licence applies to what is installed: {}", Install::LICENCE));
    let installed = install.run()?;
    let (cuda, components) = (installed.cuda(), installed.components());
    if let Some(cuda) = cuda.filter(|_| !components.contains(&"nvcc")) {
        let hint = install_hint(catalog::entry(Kind::Tool, "nvcc"), Some(cuda)).unwrap_or_default();

        output.warn(format_args!("CUDA {} wheels have no nvcc; {hint}", cuda.major()));
    }
    for (cuda, misfit) in cuda
        .into_iter()
        .flat_map(|cuda| hardware.misfits(cuda).into_iter().map(move |misfit| (cuda, misfit)))
    {
        let better = hardware.best_release(None).filter(|best| *best != cuda);
        let better = better
            .map(|best| format!("; `cudascout install {best}` suits this machine"))
            .unwrap_or_default();
        output.warn(format_args!("CUDA {cuda} {misfit}{better}"));
    }
    if hardware.gpus.iter().any(Gpu::is_tegra) && cuda.is_some_and(|cuda| cuda.major() < 13) {
        output.warn("before CUDA 13, NVIDIA's wheels are built for servers; on a Jetson, use JetPack's CUDA");
    }
    if output.is_json {
        let path = json::path(installed.root())?;
        return output
            .json(json!({ "path": path, "cuda": json::version(cuda), "components": components }));
    }
    output.note(format_args!("installed: {}", components.join(" ")));
    output.path(installed.root())
}

pub fn uninstall(request: &Request, version: &str, output: &Output) -> Result<()> {
    let root = cudascout_install::uninstall(&request.machine()?, version)?;
    if output.is_json {
        return output.path_result(&root);
    }
    output.note(format_args!("removed {}", root.display()));
    Ok(())
}
