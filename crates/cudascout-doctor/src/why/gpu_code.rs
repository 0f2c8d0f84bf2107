//! Whether the GPU code in some files will run.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cudascout_base::{Version, files};
use cudascout_binary::fatbin::{Contents, FIRST_WITH_ZSTD, GpuCode};
use cudascout_catalog::compat::{self, Driver};
use cudascout_engine::prelude::*;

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
    /// The size of the largest file that has GPU code.
    largest: u64,
    /// The GPUs that are not judged, since the files' CUDA major has dropped them.
    pub dropped: Vec<u32>,
}

impl CodeAudit {
    /// Judges a file, whose sections hold `contents`, for each GPU, or with none for the driver.
    pub fn add(
        &mut self,
        path: &Path,
        contents: &Contents,
        gpus: &[Option<u32>],
        driver: Option<Driver>,
    ) {
        if contents.codes.is_empty() && !contents.is_partial {
            return;
        }
        let size = path.metadata().map_or(0, |file| file.len());
        self.largest = self.largest.max(size);
        let whole = LazyCell::new(|| Contents::of_whole_file(path));
        for gpu in gpus {
            // The sections can clear a file, but only the whole of it can condemn it.
            if let Some((problem, codes)) =
                judge(contents, *gpu, driver).and_then(|_| judge(&whole, *gpu, driver))
            {
                self.failing.entry((*gpu, problem)).or_default().push(Failing {
                    path: path.to_owned(),
                    size,
                    codes,
                });
            }
        }
    }

    /// In a Python package, a smaller file is often an extra for some GPUs, and is not loaded on others.
    pub fn findings(self, machine: &Machine, is_package: bool) -> Vec<Finding> {
        let lacking: Vec<_> =
            self.failing.keys().filter_map(|(gpu, _)| *gpu).chain(self.dropped).collect();
        let finding = |((gpu, problem), mut files): ((Option<u32>, Problem), Vec<Failing>)| {
            files.sort_by_key(|file| Reverse(file.size));
            let mut finding = describe(machine, &problem, gpu, &files[0]);
            let others: Vec<_> = files[1..].iter().map(|file| files::name_of(&file.path)).collect();
            if !others.is_empty() {
                finding.message += &format!("; the same holds for {}", some_of(&others));
            }
            let is_extra = is_package && files[0].size < self.largest;
            finding.at_most(if is_extra {
                Severity::Warning
            } else {
                machine.severity_on(&lacking)
            })
        };
        self.failing.into_iter().map(finding).collect()
    }
}

fn judge(
    contents: &Contents,
    gpu: Option<u32>,
    driver: Option<Driver>,
) -> Option<(Problem, Vec<GpuCode>)> {
    let suits = |code: &GpuCode| gpu.is_none_or(|gpu| code.suits(gpu, driver));
    let suitable: Vec<_> = contents.codes.keys().copied().filter(suits).collect();
    let is_too_new = |code: &GpuCode| {
        driver.zip(code.ptx).is_some_and(|(driver, ptx)| driver.compiles(ptx) == Some(false))
    };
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
