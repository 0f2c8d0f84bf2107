//! Checks whether the GPU code in some files will run on the GPUs, with the driver.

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
use crate::finding::{Code, Finding, short_list};
use crate::machine::Machine;
use crate::severity::Severity;

/// Why a file's code will not run on a GPU.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Problem {
    /// The file has no code for the GPU's architecture.
    NoCode,
    /// The only code for the GPU is PTX of a version that the driver cannot compile.
    PtxTooNew,
    /// The code for the GPU is compressed with zstd, which the driver is too old to decompress.
    Zstd,
    /// No usable code was seen, but part of the file's GPU code could not be read.
    Unread,
}

/// A file whose GPU code will not run.
struct FailingFile {
    path: PathBuf,
    size: u64,
    /// The code to name in the message: what the file has if nothing suits the GPU, and otherwise
    /// the code that suits the GPU but that the driver cannot load.
    codes: Vec<GpuCode>,
}

/// The results of checking some files' GPU code, collected so that each problem is reported once.
#[derive(Default)]
pub struct CodeAudit {
    /// The failing files, by GPU and problem. The GPU is `None` if only the driver is known.
    failing: BTreeMap<(Option<u32>, Problem), Vec<FailingFile>>,
    /// Each file that has GPU code, and its size.
    checked: BTreeMap<PathBuf, u64>,
    /// The notes on files that have code for only some of their kernels.
    notes: Vec<Finding>,
    /// The GPUs that are not checked, since the files' CUDA major no longer supports them.
    pub dropped: Vec<u32>,
}

impl CodeAudit {
    /// Checks a file's code against each of `gpus`, where `None` checks against the driver alone.
    /// `contents` is the code in the file's sections. Returns whether the file has usable code for
    /// all of them.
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
        self.record_file(path);
        let (size, mut runs_on_all) = (self.checked[path], true);
        let whole_file = LazyCell::new(|| Contents::with_embedded_images(path));
        for gpu in gpus {
            // Code in the sections proves that the file will run. To prove that it will not, the
            // whole file must be searched.
            let problem = match find_problem(contents, *gpu, driver) {
                Some(_) => find_problem(&whole_file, *gpu, driver)
                    .or_else(|| self.check_kernels(path, &whole_file, *gpu, driver)),
                None => self.check_kernels(path, contents, *gpu, driver),
            };
            if let Some((problem, codes)) = problem {
                runs_on_all = false;
                self.failing.entry((*gpu, problem)).or_default().push(FailingFile {
                    path: path.to_owned(),
                    size,
                    codes,
                });
            }
        }
        runs_on_all
    }

    /// For a file that has some code for `gpu`, adds a note if one of its kernels has none. Returns
    /// a problem if no kernel has any, as when that code comes from source files without kernels.
    fn check_kernels(
        &mut self,
        path: &Path,
        contents: &Contents,
        gpu: Option<u32>,
        driver: Option<Driver>,
    ) -> Option<(Problem, Vec<GpuCode>)> {
        let gpu = gpu?;
        if contents.is_partial {
            return None;
        }
        let suits = |code: &GpuCode| code.is_compatible_with(gpu, driver);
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

    /// Records that a file has GPU code, without checking that code.
    pub fn record_file(&mut self, path: &Path) {
        self.checked.insert(path.to_owned(), path.metadata().map_or(0, |file| file.len()));
    }

    /// Returns the findings for the files that were checked. In a Python `package`, a problem in
    /// any but the largest file is at most a warning, since such a file is often for some GPUs
    /// only.
    pub fn findings(&self, machine: &Machine, package: Option<&PackageFacts>) -> Vec<Finding> {
        let mut findings = self.notes.clone();
        for ((gpu, problem), failing) in &self.failing {
            let is_optional = |file: &&FailingFile| {
                *problem == Problem::NoCode
                    && package.is_some_and(|package| self.is_for_other_gpus(file, failing, package))
            };
            let (optional, needed): (Vec<_>, Vec<_>) = failing.iter().partition(is_optional);
            if let Some((finding, size)) = describe_group(machine, problem, *gpu, needed) {
                findings.push(finding.at_most(self.max_severity(machine, size, package.is_some())));
            }
            if let Some((finding, _)) = describe_group(machine, problem, *gpu, optional) {
                findings.push(Code::NoGpuCode.info(format!("optional: {}", finding.message)));
            }
        }
        findings
    }

    /// Returns the highest severity for a problem in a needed file of `size` bytes.
    fn max_severity(&self, machine: &Machine, size: u64, is_in_package: bool) -> Severity {
        let largest = self.checked.values().copied().max().unwrap_or(0);
        if is_in_package && size < largest {
            return Severity::Warning;
        }
        let failing_gpus = self.failing.keys().filter_map(|(gpu, _)| *gpu);
        machine.severity_on(&Vec::from_iter(failing_gpus.chain(self.dropped.iter().copied())))
    }

    /// Returns whether a package works without `file`, since the file is meant for other GPUs. The
    /// signs are a GPU in the file's name, and having only code such as `sm_90a`.
    fn is_for_other_gpus(
        &self,
        file: &FailingFile,
        failing: &[FailingFile],
        package: &PackageFacts,
    ) -> bool {
        let untagged = without_gpu_tag(&file.path);
        let is_gpu_specific =
            untagged.is_some() || file.codes.iter().all(|code| code.arch.suffix.is_some());
        let has_code_elsewhere = self.checked.len() > failing.len();
        // If there is a build for each of several GPUs, one of them is needed.
        let is_one_of_a_set = untagged.is_some()
            && failing
                .iter()
                .any(|other| other.path != file.path && without_gpu_tag(&other.path) == untagged);
        let is_imported =
            package.imported.iter().any(|imported| files::real_or_same(imported) == file.path);
        let is_extra =
            !is_imported && !is_one_of_a_set && (untagged.is_some() || self.checked.len() > 1);
        // A dependency's files may never be loaded. FlashInfer, for example, requires NCCL's
        // extensions but loads them only on the GPUs that they support.
        let is_unused_dependency = package.is_dependency && !is_imported && !is_one_of_a_set;
        is_unused_dependency || is_gpu_specific && (has_code_elsewhere || is_extra)
    }
}

/// Returns why none of the code in `contents` will run, with the code to name in the message.
/// Returns `None` if some code will run.
fn find_problem(
    contents: &Contents,
    gpu: Option<u32>,
    driver: Option<Driver>,
) -> Option<(Problem, Vec<GpuCode>)> {
    let suits = |code: &GpuCode| gpu.is_none_or(|gpu| code.is_compatible_with(gpu, driver));
    let suitable: Vec<_> = contents.codes.keys().copied().filter(suits).collect();
    let is_too_new = |code: &GpuCode| is_too_new(code, driver);
    let lacks_zstd = driver
        .is_some_and(|driver| driver.is_at_least(Version::new(&FIRST_WITH_ZSTD)) == Some(false));
    let needs_zstd = |code: &GpuCode| lacks_zstd && contents.codes[code];
    if suitable.iter().any(|code| !is_too_new(code) && !needs_zstd(code)) {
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

/// Returns whether the code is PTX of a version that the driver cannot compile.
fn is_too_new(code: &GpuCode, driver: Option<Driver>) -> bool {
    driver.zip(code.ptx).is_some_and(|(driver, ptx)| driver.compiles(ptx) == Some(false))
}

/// Returns one finding for `files`, which have the same problem, and the size of the largest. The
/// message describes the largest file and names the others. Returns `None` if there are no files.
fn describe_group(
    machine: &Machine,
    problem: &Problem,
    gpu: Option<u32>,
    mut files: Vec<&FailingFile>,
) -> Option<(Finding, u64)> {
    files.sort_by_key(|file| Reverse(file.size));
    let (largest, others) = files.split_first()?;
    let mut finding = describe(machine, problem, gpu, largest);
    let others = Vec::from_iter(others.iter().map(|file| files::name_of(&file.path)));
    if !others.is_empty() {
        finding.message += &format!("; the same holds for {}", short_list(&others));
    }
    Some((finding, largest.size))
}

/// Returns the finding for one file's problem.
fn describe(machine: &Machine, problem: &Problem, gpu: Option<u32>, file: &FailingFile) -> Finding {
    let (path, driver) = (file.path.display(), machine.hardware.driver.unwrap_or_default());
    let for_gpu = gpu.map(|gpu| format!(" for sm_{gpu}")).unwrap_or_default();
    let rebuild = gpu.map_or("rebuild with native code".to_owned(), |gpu| {
        format!(
            "get a build for this GPU, or rebuild with CUDASCOUT_ARCH=sm_{gpu} or \
             TORCH_CUDA_ARCH_LIST={}.{}",
            gpu / 10,
            gpu % 10
        )
    });
    match problem {
        Problem::NoCode => {
            let available: Vec<_> = file.codes.iter().map(GpuCode::to_string).collect();
            Code::NoGpuCode
                .error(format!("{path} has no code{for_gpu}, only {}", available.join(", ")))
                .advice(rebuild)
        }
        Problem::PtxTooNew => {
            let oldest = file
                .codes
                .iter()
                .filter_map(|code| code.ptx)
                .min()
                .and_then(compat::release_of_ptx);
            let needed = oldest.map_or("a newer driver".to_owned(), |release| {
                format!("driver {} or later", release.driver)
            });
            let message = format!(
                "{path} has only PTX{for_gpu}, and that needs {needed}, not the \
                 driver {driver}"
            );
            Code::DriverTooOld
                .error(message)
                .advice(format_args!("{}, or {rebuild}", driver::upgrade(machine)))
        }
        Problem::Zstd => {
            let message = format!(
                "{path} has its code{for_gpu} compressed with zstd, which needs driver 550 or \
                 later, not the driver {driver}"
            );
            Code::DriverTooOld.error(message).advice(format_args!(
                "{}, or rebuild with --compress-mode=speed",
                driver::upgrade(machine)
            ))
        }
        Problem::Unread => Code::Unchecked.info(format!(
            "{path} shows no usable code{for_gpu}, but part of its GPU code is in a form that \
             cannot be listed"
        )),
    }
}
