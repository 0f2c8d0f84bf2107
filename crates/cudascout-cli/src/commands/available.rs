//! `list --available`. It reads the built-in table of releases, and queries no package index.

use cudascout_base::{Result, Version};
use cudascout_catalog::compat::{RELEASES, Release};
use cudascout_catalog::{self as catalog, Kind};
use cudascout_engine::Request;
use serde_json::json;

use crate::output::{FAINT, Output};
use crate::process::Process;
use crate::table::{Cell, Table};

pub fn run(request: &Request, process: &Process, output: &Output) -> Result<()> {
    let (wanted, hardware, survey) =
        (request.stated_cuda()?, process.hardware(request)?, request.without_project()?.survey()?);
    let is_listed = |release: &&Release| {
        release.has_wheels() && wanted.allows(Some(release.cuda())) != Some(false)
    };
    let has_nvcc = |cuda: Version| {
        catalog::package_for(catalog::entry(Kind::Tool, "nvcc"), Some(cuda), false).is_some()
    };
    let is_installed = |cuda: Version| {
        survey.installations().iter().any(|installation| installation.cuda() == Some(cuda))
    };

    let (mut table, mut entries) = (Table::default(), Vec::new());
    table.header(["CUDA", "DRIVER", "GPUS", "NOTES"]);
    for release in RELEASES.iter().rev().filter(is_listed) {
        let (cuda, gpus) = (release.cuda(), release.targets());
        let problems =
            Vec::from_iter(hardware.incompatibilities(cuda).iter().map(ToString::to_string));
        entries.push(json!({
            "cuda": cuda.to_string(),
            "driver": release.driver,
            "gpus": gpus,
            "has_nvcc": has_nvcc(cuda),
            "installed": is_installed(cuda),
            "problems": problems,
        }));
        let facts = [(is_installed(cuda), "installed"), (!has_nvcc(cuda), "libraries only")];
        let notes = facts
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, note)| (*note).to_owned())
            .chain(problems);
        table.row([
            Cell::plain(cuda),
            Cell::plain(release.driver),
            Cell::optional(
                gpus.iter()
                    .min()
                    .zip(gpus.iter().max())
                    .map(|(oldest, newest)| format!("sm_{oldest} to sm_{newest}")),
            ),
            Cell::styled(Vec::from_iter(notes).join("; "), FAINT),
        ]);
    }
    if output.is_json { output.json(json!({ "available": entries })) } else { output.text(table) }
}
