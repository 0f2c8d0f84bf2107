//! Working out the nvcc commands that a build consists of.

use std::ffi::OsString;
use std::path::PathBuf;

use cudascout_base::files::absolute;
use cudascout_base::{Error, Memo, Os, Result, System, distinct};
use cudascout_catalog::arch::{self, Gencode, Sm};

use super::Emit;
use crate::compilation::Compilation;
use crate::nvcc::Nvcc;
use crate::options::FileOptions;
use crate::sources::{Pattern, SourceFile};
use crate::targets::ArchSupport;

/// One run of nvcc.
#[derive(Default)]
pub struct Job {
    pub name: String,
    pub gpu: Option<String>,
    /// The name of the output file, within the temporary folder where outputs wait until every job
    /// has succeeded.
    pub output: String,
    /// The flags that select the kind of output, such as `-ptx`, `-c` or `-dlink`.
    pub mode: Vec<String>,
    pub arch: Vec<String>,
    pub flags: Vec<OsString>,
    /// The number of virtual architectures, which nvcc can compile in parallel.
    pub arch_count: usize,
    /// The source file. It is empty for a device link or an archive.
    pub source: PathBuf,
    /// For a device link or an archive, the input objects, which are outputs of earlier jobs.
    pub objects: Vec<String>,
}

#[derive(Default)]
pub struct Plan {
    pub compiles: Vec<Job>,
    pub device_link: Option<Job>,
    pub archive: Option<Job>,
    /// Whether some output has only PTX and no native code, so that the driver must compile it.
    pub relies_on_ptx: bool,
}

impl Plan {
    pub fn new(
        nvcc: &Nvcc,
        arch_support: &ArchSupport<'_>,
        compilation: &Compilation,
        emit: &Emit,
        sources: &[SourceFile],
    ) -> Result<Self> {
        let is_host_code = matches!(emit, Emit::Objects | Emit::Library(_));
        if compilation.device_link && !is_host_code {
            return Err(Error::invalid(
                "device linking and LTO need objects or a library as the output, not PTX, cubins \
                 or fat binaries",
            ));
        }
        let is_windows = nvcc.system().target().os() == Os::Windows;
        let (object_extension, object_flag) =
            (if is_windows { "obj" } else { "o" }, object_flag(nvcc.system()));

        let requested = compilation.requested_architectures(nvcc.home.toolkit())?;

        let mut plan = Self::default();
        let resolved = Memo::default();
        let mut all_codes = Vec::new();
        for (source, options) in sources.iter().zip(options_per_source(compilation, sources)?) {
            let codes = &resolved.get(options.arch.clone(), || {
                let overridden = options.arch.as_deref().map(arch::parse).transpose()?;
                arch_support.resolve(overridden.as_deref().or(requested.as_deref()))
            })?;
            all_codes.extend_from_slice(codes);
            plan.relies_on_ptx |= *emit == Emit::Ptx || codes.iter().all(|code| code.gpu.is_none());
            nvcc.check_path(&source.path)?;
            let mut flags = nvcc.flags(&options)?;
            // nvcc recognises the extension `.cu` only in lower case.
            let extension = source.path.extension().unwrap_or_default();
            if extension != "cu" && extension.eq_ignore_ascii_case("cu") {
                flags.push("-x=cu".into());
            }
            let job = |extension: &str, mode: &[&str], codes: &[Gencode]| Job {
                name: source.name.clone(),
                output: format!("{}.{extension}", source.name),
                mode: mode.iter().map(|flag| (*flag).to_owned()).collect(),
                arch: flags_for(
                    codes,
                    if compilation.lto { Gencode::lto_flag } else { Gencode::flag },
                ),
                flags: flags.clone(),
                arch_count: codes.chunk_by(|a, b| a.compute == b.compute).count(),
                source: source.path.clone(),
                ..Job::default()
            };
            match emit {
                Emit::Ptx => plan.compiles.push(job("ptx", &["-ptx"], &[oldest_ptx(codes)])),
                Emit::Fatbin => plan.compiles.push(job("fatbin", &["-fatbin"], codes)),
                Emit::Cubin => {
                    // If two virtual architectures lead to the same GPU, use the newer one.
                    let newest =
                        |gpu| Some((gpu, *codes.iter().rfind(|code| code.gpu == Some(gpu))?));
                    let by_gpu = distinct(codes.iter().filter_map(|code| newest(code.gpu?)));
                    if by_gpu.is_empty() {
                        return Err(Error::invalid(
                            "a cubin needs a real architecture, such as sm_80",
                        ));
                    }
                    for (gpu, code) in by_gpu {
                        let cubin = job(&format!("sm_{gpu}.cubin"), &["-cubin"], &[code]);
                        plan.compiles.push(Job { gpu: Some(format!("sm_{gpu}")), ..cubin });
                    }
                }
                _ => plan.compiles.push(job(
                    object_extension,
                    &[if compilation.device_link { "-dc" } else { "-c" }, object_flag],
                    codes,
                )),
            }
        }

        let host_flags: Vec<OsString> = nvcc.host_flags(&compilation.common);
        let link_job = |name: &str, output: String, mode: &[&str], objects: Vec<String>| Job {
            name: name.to_owned(),
            output,
            mode: mode.iter().map(|flag| (*flag).to_owned()).collect(),
            flags: host_flags.clone(),
            objects,
            ..Job::default()
        };
        let mut objects: Vec<_> = plan.compiles.iter().map(|job| job.output.clone()).collect();
        if compilation.device_link {
            let mode = ["-dlink", object_flag, "-dlto"];
            let mut job = link_job(
                "device link",
                format!("device.link.{object_extension}"),
                &mode[..2 + usize::from(compilation.lto)],
                objects.clone(),
            );
            job.flags.extend(["-L".into(), nvcc.home.link_folder().into()]);
            // With LTO, machine code is generated at link time, so flags such as `-lineinfo` must
            // be passed to the link.
            job.flags.extend(compilation.common.flags.iter().map(Into::into));
            objects.push(job.output.clone());
            plan.device_link = Some(Job { arch: flags_for(&all_codes, Gencode::flag), ..job });
        }
        if let Emit::Library(name) = emit {
            if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c)) {
                return Err(Error::invalid(format!(
                    "`{name}` is not a library name such as `kernels`"
                )));
            }
            let output = if is_windows { format!("{name}.lib") } else { format!("lib{name}.a") };
            plan.archive =
                Some(link_job(name, output, &["-lib", "-Wno-deprecated-gpu-targets"], objects));
        }
        Ok(plan)
    }
}

/// Returns the PTX target that can run on all of `codes`, which is the oldest. A suffix such as the
/// `a` of `compute_90a` is dropped unless all of `codes` have that target, since such PTX runs only
/// on its own GPUs.
fn oldest_ptx(codes: &[Gencode]) -> Gencode {
    let oldest = codes[0].compute;
    let is_only_target = codes.iter().all(|code| code.compute == oldest);
    Gencode::ptx(if is_only_target { oldest } else { Sm { suffix: None, ..oldest } })
}

fn flags_for(codes: &[Gencode], flag: fn(Gencode) -> String) -> Vec<String> {
    distinct(codes.iter().copied().map(flag))
}

/// Returns the options of each source: the common options, merged with every override that matches
/// it. An override that matches no source is an error.
fn options_per_source(
    compilation: &Compilation,
    sources: &[SourceFile],
) -> Result<Vec<FileOptions>> {
    let mut per_source = vec![compilation.common.clone(); sources.len()];
    for (glob, extra) in &compilation.overrides {
        let pattern = Pattern::new(glob)?;
        let is_match = |source: &SourceFile| {
            pattern.matches(&source.path) || source.path == absolute(glob.as_ref())
        };
        if !sources.iter().any(is_match) {
            return Err(Error::invalid(format!(
                "the pattern `{glob}` given to `configure` matches no file to compile"
            )));
        }
        for (options, _) in
            per_source.iter_mut().zip(sources).filter(|(_, source)| is_match(source))
        {
            *options = options.merged_with(extra);
        }
    }
    Ok(per_source)
}

/// Returns the nvcc flag that lets an object be linked into a Rust program. It asks for
/// position-independent code or, on Windows, for the C runtime that Rust links.
fn object_flag(system: &System) -> &'static str {
    let features = system.text_var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    match system.target().os() {
        Os::Windows if features.split(',').any(|feature| feature == "crt-static") => {
            "-Xcompiler=/MT"
        }
        Os::Windows => "-Xcompiler=/MD",
        _ => "-Xcompiler=-fPIC",
    }
}
