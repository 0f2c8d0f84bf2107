//! Judges a wheel as if it were installed with only the requirements that it declares.
//!
//! Nothing is installed or downloaded. The wheel is unpacked to a scratch folder, and the catalog
//! says what NVIDIA's wheels and PyTorch would bring.

mod declared;
mod links;
mod platform;

use std::collections::BTreeMap;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::rc::Rc;

use cudascout_base::{Error, Result, Version, distinct};
use cudascout_binary::fatbin::{Contents, GpuCode};
use cudascout_binary::{Binary, StaticRuntime};
use cudascout_catalog::identify_library;
use cudascout_inspect::{
    GpuNeeds, SystemNeeds, WheelBinaries, WheelBinary, cuda_names, linked_cuda,
};
use cudascout_store::disk::Staging;
use cudascout_wheel::{Wheel, marker_environment};

use self::declared::Declared;
use self::links::{LinkReport, Links};
use crate::demands::Subject;
use crate::driver;
use crate::finding::{self, Code, Finding};
use crate::machine::Machine;
use crate::python::{Distribution, Startup};
use crate::why::{HardwareAudit, PackageFacts, chosen_builds};

/// What a wheel needs, what takes its space, and what is wrong with it.
pub struct WheelReport {
    /// The size of its files, unpacked.
    pub bytes: u64,
    /// How many of those bytes each kind of GPU code takes.
    pub gpu_code: BTreeMap<GpuCode, u64>,
    /// The CUDA major that it is built for.
    pub cuda: Option<u32>,
    /// The GPUs and drivers that it runs on.
    pub gpus: GpuNeeds,
    /// The glibc and the libstdc++ that its files need.
    pub system: SystemNeeds,
    /// Its requirement on PyTorch, such as `torch==2.8.*`.
    pub torch: Option<String>,
    /// Each library from outside the wheel that is not the system's, and the requirement that
    /// brings it, if one does.
    pub libraries: BTreeMap<String, Option<String>>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

/// Explains the wheel at `path`, for the GPUs and the driver of `machine`.
pub fn why_wheel(machine: &Machine, path: &Path) -> Result<WheelReport> {
    let scratch = Staging::new_in(&std::env::temp_dir())?;
    let wheel = Wheel::unpack(path, scratch.path())?;
    let name = &wheel.name;
    let platform = name.platform_or(machine.system.target())?;
    // pip does not compare the files with `RECORD`, so such a wheel may well work.
    let damage = wheel.check_record().err();
    let mut findings =
        Vec::from_iter(damage.map(|error| Code::FileDamaged.warning(error.message())));
    wheel.record_as_installed()?;

    let python = name.cpython().filter(|_| name.abi.starts_with("cp"));
    let markers = Rc::new(marker_environment(platform, python));
    let package =
        Distribution::of_dist_info(wheel.site(), &wheel.dist_info, &markers).ok_or_else(|| {
            Error::invalid(format!("{name} is damaged: {} names no version", wheel.dist_info))
        })?;
    let (startup, binaries) = (Startup::of(&package, python), WheelBinaries::of(&wheel, platform)?);
    let declared = Declared::of(&wheel, platform)?;

    let used = without_other_builds(machine, &binaries, &declared);
    let major_of_files = cuda_major(&used);

    let links = Links::new(machine, &package, &startup, &binaries, &used, &declared, platform);
    let LinkReport { libraries, essential, findings: link_findings } = links.check(major_of_files);
    findings.extend(link_findings);
    findings.extend(links.check_unlinked(&wheel, &essential));
    findings.extend(declared.check_torch_pin(&used));
    let system = SystemNeeds::of(used.iter().map(|binary| binary.path.as_path()));
    findings.extend(platform::check(machine, name, platform, &used, &essential));

    let (mut gpu_code, mut own_code) = (BTreeMap::new(), Vec::new());
    for binary in &binaries.all {
        let contents = Contents::with_embedded_images(&binary.path);
        for image in contents.units.iter().flat_map(|unit| &unit.images) {
            *gpu_code.entry(image.code).or_default() += image.size();
        }
        if used.iter().any(|it| it.path == binary.path) && !is_cuda_component(binary) {
            own_code.push((binary.path.as_path(), contents));
        }
    }
    let cuda = major_of_files.or(declared
        .major()
        .filter(|_| declared.has_cuda() || !own_code.iter().all(|it| it.1.codes.is_empty())));
    findings.extend(judge_hardware(machine, &package, startup, cuda, &own_code));

    let site = format!("{}{MAIN_SEPARATOR}", wheel.site().display());
    findings.iter_mut().for_each(|finding| finding.message = finding.message.replace(&site, ""));
    Ok(WheelReport {
        bytes: wheel.files.iter().map(|file| file.size).sum(),
        gpu_code,
        cuda,
        gpus: GpuNeeds::of(&own_code, cuda, &[]),
        system,
        torch: declared.torch.as_ref().map(ToString::to_string),
        libraries,
        findings: finding::sorted(findings),
    })
}

/// A wheel may hold a build for each of several CUDA releases, such as `libcore_cuda124.so`, and
/// load one of them. Returns the binaries without the builds that would not be loaded.
fn without_other_builds<'a>(
    machine: &Machine,
    binaries: &'a WheelBinaries,
    declared: &Declared,
) -> Vec<&'a WheelBinary> {
    let newest_of_major = declared.major().map(|major| Version::new(&[major, u32::MAX]));
    let for_hardware =
        || machine.hardware.is_known().then(|| machine.hardware.best_release(None))?;
    let paths = binaries.all.iter().map(|it| it.label().into()).collect();
    let chosen = chosen_builds(paths, newest_of_major.or_else(for_hardware));
    binaries.all.iter().filter(|it| chosen.contains(&PathBuf::from(it.label()))).collect()
}

/// Whether a binary is a copy of one of NVIDIA's libraries, perhaps renamed. Much of their GPU
/// code cannot be listed.
fn is_cuda_component(binary: &WheelBinary) -> bool {
    let name = cudascout_base::files::name_of(&binary.path);
    let original =
        cudascout_inspect::file_names::original_stem(name).map(|stem| format!("{stem}.so"));
    identify_library(original.as_deref().unwrap_or(name), binary.module.platform.os()).is_some()
}

/// Returns the newest CUDA major that the files link, or else hold a static runtime of. Failing
/// that, it is the one major that they open libraries of.
fn cuda_major(binaries: &[&WheelBinary]) -> Option<u32> {
    let linked =
        binaries.iter().flat_map(|it| linked_cuda(&it.module)).filter_map(|name| name.cuda());
    let of_runtime =
        |binary: &&WheelBinary| match Binary::open(&binary.path).ok()?.static_runtime()? {
            StaticRuntime::Release(release) => Some(release.major()),
            StaticRuntime::Unknown => None,
        };
    let only_opened = || {
        let opened = binaries.iter().flat_map(|it| cuda_names(&it.module));
        let majors = distinct(opened.filter_map(|(_, name)| name.cuda()));
        (majors.len() == 1).then(|| majors[0])
    };
    linked.max().or_else(|| binaries.iter().filter_map(of_runtime).max()).or_else(only_opened)
}

fn judge_hardware(
    machine: &Machine,
    package: &Distribution,
    startup: Startup,
    cuda: Option<u32>,
    code: &[(&Path, Contents)],
) -> Vec<Finding> {
    if !machine.hardware.is_known() {
        return Vec::new();
    }
    let mut audit = HardwareAudit::default();
    if let Some(major) = cuda {
        audit.demands.add(major, Subject::File(package.name_and_version()));
    }
    if let Some(gpus) = audit.gpus_to_judge(machine, cuda.as_slice()) {
        let gpus = if gpus.is_empty() { vec![None] } else { gpus.into_iter().map(Some).collect() };
        for (path, contents) in code {
            audit.code.add(path, contents, &gpus, machine.hardware.driver);
        }
    }
    let facts = PackageFacts { imported: startup.extensions, ..PackageFacts::default() };
    let code_findings = audit.code.findings(machine, Some(&facts));
    [audit.demands.findings(machine), code_findings, driver::unknown_gpus(machine)].concat()
}
