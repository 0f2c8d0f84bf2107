//! Whether the GPU code in some files will run.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Version, files};
use cudascout_binary::fatbin::{Contents, FIRST_WITH_ZSTD, GpuCode, Image};
use cudascout_catalog::compat::{self, Driver};
use cudascout_inspect::{Coverage, Kernels, demangled};

use super::builds::without_gpu_tag;
use super::reader::PackageFacts;
use crate::driver;
use crate::finding::{Code, Finding, some_of};
use crate::machine::Machine;
use crate::severity::Severity;

/// Why a file's code will not run on a GPU.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    NoCode,
    PtxTooNew,
    Zstd,
    /// No code was seen, but not all of the file could be read.
    Unread,
}

struct Failing {
    path: PathBuf,
    size: u64,
    /// All of its code, or for a problem of the driver, the code that suits the GPU.
    codes: Vec<GpuCode>,
}

/// The verdicts on some files, gathered so that each problem is told once.
#[derive(Default)]
pub struct CodeAudit {
    /// By GPU, which is `None` where only the driver is known.
    failing: BTreeMap<(Option<u32>, Problem), Vec<Failing>>,
    /// Each file that has GPU code, and its size.
    judged: BTreeMap<PathBuf, u64>,
    /// The notes on files that have code for only some of their kernels.
    notes: Vec<Finding>,
    /// The GPUs that are not judged, since the files' CUDA major has dropped them.
    pub dropped: Vec<u32>,
}

impl CodeAudit {
    /// Judges a file, whose sections hold `contents`, for each GPU, or with none for the driver. Gives whether
    /// it has code for them all.
    pub fn add(
        &mut self,
        path: &Path,
        contents: &Contents,
        gpus: &[Option<u32>],
        driver: Option<Driver>,
    ) -> bool {
        if contents.codes.is_empty() && !contents.is_partial {
            return false;
        }
        self.note(path);
        let (size, mut serves_all) = (self.judged[path], true);
        let whole = LazyCell::new(|| Contents::with_embedded_images(path));
        for gpu in gpus {
            // The sections can clear a file, but only the whole of it can condemn it.
            let problem = match judge(contents, *gpu, driver) {
                Some(_) => judge(&whole, *gpu, driver)
                    .or_else(|| self.check_kernels(path, &whole, *gpu, driver)),
                None => self.check_kernels(path, contents, *gpu, driver),
            };
            if let Some((problem, codes)) = problem {
                serves_all = false;
                self.failing.entry((*gpu, problem)).or_default().push(Failing {
                    path: path.to_owned(),
                    size,
                    codes,
                });
            }
        }
        serves_all
    }

    /// For a file that has some code for a GPU, adds a note if one of its kernels has none. Returns
    /// a problem if none has: that code then comes from source files without kernels.
    fn check_kernels(
        &mut self,
        path: &Path,
        contents: &Contents,
        gpu: Option<u32>,
        driver: Option<Driver>,
    ) -> Option<(Problem, Vec<GpuCode>)> {
        let gpu = gpu.filter(|_| !contents.is_partial)?;
        let suits = |code: &GpuCode| code.suits(gpu, driver);
        let runs = |image: &Image| suits(&image.code) && !is_too_new(&image.code, driver);
        let kernels = Kernels::of(path, contents);
        let lacking = match kernels.coverage(runs) {
            Coverage::All => return None,
            Coverage::Some { lacking } => lacking,
            Coverage::None if kernels.coverage(|image| suits(&image.code)) == Coverage::None => {
                let others = contents.codes.keys().copied().filter(|code| !suits(code));
                return Some((Problem::NoCode, others.collect()));
            }
            Coverage::None => None,
        };
        let example = lacking.map(|kernel| format!(", such as {}", demangled(&kernel)));
        self.notes.push(Code::PartialGpuCode.info(format!(
            "{} has no usable code for sm_{gpu} for some of its kernels{}",
            path.display(),
            example.unwrap_or_default()
        )));
        None
    }

    /// Counts a file among those that have GPU code.
    pub fn note(&mut self, path: &Path) {
        self.judged.insert(path.to_owned(), path.metadata().map_or(0, |file| file.len()));
    }

    /// In a Python package, a smaller file is often an extra for some GPUs, and is not loaded on others.
    pub fn findings(&self, machine: &Machine, package: Option<&PackageFacts>) -> Vec<Finding> {
        let lacking = Vec::from_iter(
            self.failing.keys().filter_map(|(gpu, _)| *gpu).chain(self.dropped.clone()),
        );
        let largest = self.judged.values().copied().max().unwrap_or(0);
        let mut findings = self.notes.clone();
        for ((gpu, problem), failing) in &self.failing {
            let is_optional = |file: &&Failing| {
                *problem == Problem::NoCode
                    && package.is_some_and(|package| self.is_for_other_gpus(file, failing, package))
            };
            let (optional, needed): (Vec<_>, Vec<_>) = failing.iter().partition(is_optional);
            for (mut files, are_optional) in [(needed, false), (optional, true)] {
                files.sort_by_key(|file| Reverse(file.size));
                let Some((first, others)) = files.split_first() else { continue };
                let mut finding = describe(machine, problem, *gpu, first);
                let others = Vec::from_iter(others.iter().map(|file| files::name_of(&file.path)));
                if !others.is_empty() {
                    finding.message += &format!("; the same holds for {}", some_of(&others));
                }
                findings.push(if are_optional {
                    Code::NoGpuCode.info(format!("optional: {}", finding.message))
                } else if package.is_some() && first.size < largest {
                    finding.at_most(Severity::Warning)
                } else {
                    finding.at_most(machine.severity_on(&lacking))
                });
            }
        }
        findings
    }

    /// Whether a file is meant for some GPUs alone, by its name or its code, and its package works without it.
    fn is_for_other_gpus(
        &self,
        file: &Failing,
        failing: &[Failing],
        package: &PackageFacts,
    ) -> bool {
        let untagged = without_gpu_tag(&file.path);
        let is_particular =
            untagged.is_some() || file.codes.iter().all(|code| code.arch.suffix.is_some());
        let has_code_elsewhere = self.judged.len() > failing.len();
        // If there is a build for each of several GPUs, one of them is needed.
        let is_one_build = untagged.is_some()
            && failing
                .iter()
                .any(|other| other.path != file.path && without_gpu_tag(&other.path) == untagged);
        let is_imported =
            package.imported.iter().any(|imported| files::real_or_same(imported) == file.path);
        let is_extra =
            !is_imported && !is_one_build && (untagged.is_some() || self.judged.len() > 1);
        // FlashInfer brings NCCL's extensions, which it loads only on the GPUs that they serve.
        let is_spare = package.is_brought && !is_imported && !is_one_build;
        is_spare || is_particular && (has_code_elsewhere || is_extra)
    }
}

fn judge(
    contents: &Contents,
    gpu: Option<u32>,
    driver: Option<Driver>,
) -> Option<(Problem, Vec<GpuCode>)> {
    let suits = |code: &GpuCode| gpu.is_none_or(|gpu| code.suits(gpu, driver));
    let suitable: Vec<_> = contents.codes.keys().copied().filter(suits).collect();
    let is_too_new = |code: &GpuCode| is_too_new(code, driver);
    let lacks_zstd = driver
        .is_some_and(|driver| driver.is_at_least(Version::new(&FIRST_WITH_ZSTD)) == Some(false));
    let is_packed = |code: &GpuCode| lacks_zstd && contents.codes[code];
    if suitable.iter().any(|code| !is_too_new(code) && !is_packed(code)) {
        return None;
    }
    if contents.is_partial {
        gpu.map(|_| (Problem::Unread, suitable))
    } else if suitable.is_empty() {
        Some((Problem::NoCode, contents.codes.keys().copied().collect()))
    } else if suitable.iter().all(is_too_new) {
        Some((Problem::PtxTooNew, suitable))
    } else {
        Some((Problem::Zstd, suitable))
    }
}

/// Whether the code is PTX of a version that the driver cannot compile.
fn is_too_new(code: &GpuCode, driver: Option<Driver>) -> bool {
    driver.zip(code.ptx).is_some_and(|(driver, ptx)| driver.compiles(ptx) == Some(false))
}

fn describe(machine: &Machine, problem: &Problem, gpu: Option<u32>, file: &Failing) -> Finding {
    let (path, driver) = (file.path.display(), machine.hardware.driver.unwrap_or_default());
    let on = gpu.map(|gpu| format!(" for sm_{gpu}")).unwrap_or_default();
    let rebuild = gpu.map_or("rebuild with native code".to_owned(), |gpu| {
        format!("get a build for this GPU, or rebuild with CUDASCOUT_ARCH=sm_{gpu} or TORCH_CUDA_ARCH_LIST={}.{}", gpu / 10, gpu % 10)
    });
    match problem {
        Problem::NoCode => {
            let has: Vec<_> = file.codes.iter().map(GpuCode::to_string).collect();
            Code::NoGpuCode.error(format!("{path} has no code{on}, only {}", has.join(", "))).advice(rebuild)
        }
        Problem::PtxTooNew => {
            let oldest = file.codes.iter().filter_map(|code| code.ptx).min().and_then(compat::release_of_ptx);
            let needed = oldest.map_or("a newer driver".to_owned(), |release| format!("driver {} or later", release.driver));
            let message = format!("{path} has only PTX{on}, and that needs {needed}, not the driver {driver}");
            Code::DriverTooOld.error(message).advice(format_args!("{}, or {rebuild}", driver::upgrade(machine)))
        }
        Problem::Zstd => {
            let message = format!("{path} has its code{on} compressed with zstd, which needs driver 550 or later, not the driver {driver}");
            Code::DriverTooOld.error(message).advice(format_args!("{}, or rebuild with --compress-mode=speed", driver::upgrade(machine)))
        }
        Problem::Unread => Code::Unchecked.info(format!("{path} shows no usable code{on}, but part of its GPU code is in a form that cannot be listed")),
    }
}
