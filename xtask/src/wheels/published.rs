//! Compares `why` on wheels from PyPI with importing them, and with cuobjdump.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::Command;

use cudascout_testkit::fixtures::{CONDA_12, WHEELS_13};
use cudascout_testkit::{Run, bare_command, files_below, scratch};
use serde_json::Value;

use super::{Environment, Installer, download};
use crate::Result;

/// Each wheel, and the module that its users import.
const WHEELS: &[(&str, &str)] = &[
    ("bitsandbytes==0.48.1", "bitsandbytes"),
    ("ctranslate2==4.6.0", "ctranslate2"),
    ("cupy-cuda12x==13.6.0", "cupy"),
    ("faiss-gpu-cu12==1.12.0", "faiss"),
    ("onnxruntime-gpu==1.23.0", "onnxruntime"),
    ("pynvjitlink-cu12==0.7.0", "pynvjitlink"),
    ("tensorrt-cu12-bindings==10.13.3.9", "tensorrt_bindings"),
    ("torch==2.16.0", "torch"),
    ("torchvision==0.22.1", "torchvision"),
    ("autoawq-kernels==0.0.9", "torch, awq_ext"),
    ("warp-lang==1.9.0", "warp"),
    ("xgboost==3.0.5", "xgboost"),
];

/// Returns the wheels that `why` was wrong about.
pub fn run(cudascout: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
    let mut wrong = Vec::new();
    for (requirement, module) in WHEELS.iter().filter(|(name, _)| is_wanted(&format!("why-{name}")))
    {
        let wheel = download(requirement);
        let why = Run::of(bare_command(cudascout).args(["why", "--json"]).arg(&wheel));
        let report: Value = serde_json::from_str(&why.stdout).map_err(|_| format!("{why:?}"))?;
        let import = Environment::with(&wheel, Installer::Uv)?.run(&format!("import {module}"));
        let (passes, imports) = (why.status == Some(0), import.status == Some(0));
        let (ours, theirs) = (architectures_in(&report), architectures_by_cuobjdump(&wheel)?);

        let verdict = |agrees| if agrees { "agrees" } else { "DISAGREES" };
        println!(
            "{requirement}: imports: {imports}, and why {}; {} kinds of GPU code, and cuobjdump {}",
            verdict(passes == imports),
            ours.len(),
            verdict(ours == theirs),
        );
        if ours != theirs {
            println!("    ours only: {:?}; its only: {:?}", &ours - &theirs, &theirs - &ours);
        }
        for finding in report["findings"]
            .as_array()
            .into_iter()
            .flatten()
            .filter(|it| it["severity"] != "info")
        {
            println!("    {}: {}", finding["severity"], finding["message"]);
        }
        if !imports {
            println!("    Python: {}", import.stderr.trim().lines().last().unwrap_or_default());
        }
        wrong.extend((passes != imports || ours != theirs).then(|| (*requirement).to_owned()));
    }
    Ok(wrong)
}

/// Returns names such as `sm_80.cubin` and `sm_90.ptx`. cuobjdump lists `sm_100f` as `sm_100`.
fn architectures_in(report: &Value) -> BTreeSet<String> {
    let name = |code: &Value| {
        let kind = if code["ptx_version"].is_null() { "cubin" } else { "ptx" };
        Some(format!("{}.{kind}", code["arch"].as_str()?.trim_end_matches('f')))
    };
    report["gpu_code"].as_array().into_iter().flatten().filter_map(name).collect()
}

fn architectures_by_cuobjdump(wheel: &Path) -> Result<BTreeSet<String>> {
    let folder = scratch();
    Run::ok(Command::new("python3").args(["-m", "zipfile", "-e"]).arg(wheel).arg(folder.path()));
    let newer = WHEELS_13.site_packages().join("nvidia/cu13/bin/cuobjdump");
    let older = CONDA_12.prefix().join("bin/cuobjdump");
    let mut names = BTreeSet::new();
    for file in files_below(folder.path()).iter().filter(|it| it.to_string_lossy().contains(".so"))
    {
        names.extend(listed_by(&newer, file));
        // cuobjdump reads only nvcc's sections, so it is handed the cubins among a file's data too.
        let cubin = folder.path().join("embedded.cubin");
        for bytes in cubins_by_flags(&fs::read(file)?).into_values() {
            fs::write(&cubin, bytes)?;
            // CUDA 13's does not read every cubin of CUDA 12 on its own.
            names.extend([&newer, &older].into_iter().flat_map(|it| listed_by(it, &cubin)));
        }
    }
    Ok(names)
}

fn listed_by(cuobjdump: &Path, file: &Path) -> Vec<String> {
    let listed = Run::of(
        Command::new(cuobjdump).args(["--all-fatbin", "--list-elf", "--list-ptx"]).arg(file),
    );
    let ends = listed.stdout.lines().filter_map(|line| line.rsplit_once(".sm_"));
    ends.map(|(_, end)| format!("sm_{end}").replace("f.", ".")).collect()
}

/// Returns one cubin in a file for each value of the ELF flags, which hold the architecture.
fn cubins_by_flags(file: &[u8]) -> BTreeMap<&[u8], &[u8]> {
    const EM_CUDA: &[u8] = &[190, 0];
    const LARGEST_CUBIN: usize = 32 << 20;
    let starts = memchr::memmem::find_iter(file, b"\x7fELF\x02\x01\x01");
    let candidates = starts.map(|start| &file[start..file.len().min(start + LARGEST_CUBIN)]);
    // A compressed cubin starts alike, but its header does not go on to a header size of 64.
    let cubins =
        candidates.filter(|it| it.get(18..20) == Some(EM_CUDA) && it.get(52..54) == Some(&[64, 0]));
    cubins.map(|cubin| (&cubin[48..52], cubin)).collect()
}
