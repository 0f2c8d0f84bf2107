//! Choosing the GPU architectures to compile for.

mod local;

use cudascout_base::{Error, Result, System, Version, distinct};
use cudascout_catalog::arch::{Gencode, Item, Sm, VARIABLES, parse};
use cudascout_catalog::compat;
use cudascout_hardware::{Incompatibility, list_gpus};

pub use self::local::{HardwareQuery, LocalHardware};

/// The default architectures on a machine without a GPU: Ampere, Ada and Hopper. PTX for the last
/// one is added, for newer GPUs.
const PORTABLE: [u32; 4] = [80, 86, 89, 90];

/// Returns the architectures in the first of the [`VARIABLES`] that is set, such as
/// `CUDASCOUT_ARCH`.
pub fn from_variables(system: &System) -> Result<Option<Vec<Item>>> {
    let first_set = VARIABLES.iter().find_map(|name| Some((name, system.text_var(name)?)));
    first_set
        .map(|(name, list)| parse(&list).map_err(|error| error.prefixed_with(name)))
        .transpose()
}

/// The architectures that one nvcc supports, and the machine that it runs on.
pub struct ArchSupport<'a> {
    pub local: LocalHardware<'a>,
    /// The supported compute capabilities, in ascending order: `86` for sm_86.
    pub numbers: Vec<u32>,
    /// nvcc's CUDA release, if it is known.
    pub release: Option<Version>,
}

impl ArchSupport<'_> {
    /// Returns the `-gencode` targets for the requested `items`. With `None`, they are those of the
    /// local GPUs or, without any that nvcc supports, the [`PORTABLE`] set.
    pub fn resolve(&self, items: Option<&[Item]>) -> Result<Vec<Gencode>> {
        let mut codes = Vec::new();
        match items {
            Some(items) => {
                items.iter().try_for_each(|item| self.expand(item).map(|new| codes.extend(new)))?
            }
            None => codes.extend(self.for_local_gpus().unwrap_or_else(|| self.with_ptx(PORTABLE))),
        }
        if codes.is_empty() {
            codes.extend(self.with_ptx(self.numbers.last().copied()));
        }
        let gpus = || codes.iter().filter_map(|code| code.gpu);
        if let Some(family) = gpus()
            .find(|sm| sm.suffix == Some('f') && gpus().any(|other| other == Sm::plain(sm.number)))
        {
            return Err(Error::invalid(format!(
                "nvcc cannot build both sm_{} and sm_{family}",
                family.number
            )));
        }
        Ok(distinct(codes))
    }

    fn expand(&self, item: &Item) -> Result<Vec<Gencode>> {
        let oldest = self.numbers.first().copied();
        match item {
            Item::Code(code) => {
                [code.compute].into_iter().chain(code.gpu).try_for_each(|sm| self.require(sm))?;
                Ok(vec![*code])
            }
            Item::Generation(numbers) => {
                let codes = self.with_ptx(numbers.iter().copied());
                if codes.is_empty() {
                    self.require(Sm::plain(numbers[0])).map(|()| codes)
                } else {
                    Ok(codes)
                }
            }
            Item::All => Ok(self.with_ptx(self.numbers.iter().copied())),
            Item::AllMajor => Ok(self.with_ptx(
                self.numbers.iter().copied().filter(|n| n % 10 == 0 || Some(*n) == oldest),
            )),
            Item::Native => self.for_local_gpus().ok_or_else(|| {
                let cause =
                    self.describe_unsupported_gpus().unwrap_or("no GPU was found".to_owned());
                Error::not_found(format!("`native` was asked for, but {cause}"))
                    .with_help("name the architectures, as in CUDASCOUT_ARCH=sm_90".to_owned())
            }),
        }
    }

    /// Returns warnings about output that will not run well on this machine's GPUs or driver.
    /// `relies_on_ptx` says that some output has no native code.
    pub fn warnings(&self, relies_on_ptx: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        if let Some(hardware) = self.local.if_queried() {
            let advice = hardware
                .best_release(None)
                .map(|best| format!("; CUDA {best} can build for this machine"))
                .unwrap_or_default();
            warnings.extend(
                self.describe_unsupported_gpus()
                    .map(|cause| format!("{cause}, so the kernels will not run there{advice}")),
            );
            let newer = hardware
                .gpus
                .iter()
                .filter(|gpu| self.code_for(gpu.number).is_some_and(|code| code.gpu.is_none()));
            let names = list_gpus(newer);
            if !names.is_empty() {
                warnings.push(format!(
                    "this nvcc is older than {names}, which gets only PTX; the driver compiles \
                     that when the program loads it"
                ));
            }
        }
        let is_relevant = relies_on_ptx || self.local.if_queried().is_some();
        if !is_relevant || self.local.system.is_cross() {
            return warnings;
        }
        let Some(release) = self.release else { return warnings };
        for incompatibility in self.local.with_driver().incompatibilities(release) {
            let consequence = match incompatibility {
                Incompatibility::DriverTooOld(..) => "the kernels will not run on this machine",
                Incompatibility::PtxTooNew(..) if relies_on_ptx => {
                    "this PTX will not load on this machine; native code would"
                }
                _ => continue,
            };
            warnings.push(format!("CUDA {release} {incompatibility}, so {consequence}"));
        }
        warnings
    }

    /// Returns whether nvcc is from this CUDA release or a later one. An unknown release counts as
    /// new enough.
    fn is_at_least(&self, release: [u32; 2]) -> bool {
        self.release.is_none_or(|own_release| own_release >= Version::new(&release))
    }

    fn for_local_gpus(&self) -> Option<Vec<Gencode>> {
        let gpus = self.local.hardware().compute_capabilities().into_iter();
        let codes: Vec<_> = gpus.filter_map(|gpu| self.code_for(gpu)).collect();
        (!codes.is_empty()).then_some(codes)
    }

    /// Returns the target for a GPU's compute capability: native code if nvcc supports it, or else
    /// the newest PTX that the GPU can run. Returns `None` if the GPU is too old for this nvcc.
    fn code_for(&self, gpu: u32) -> Option<Gencode> {
        let targets = || self.numbers.iter().copied().map(Sm::plain);
        let native = targets().find(|target| compat::current_number(target.number) == gpu);
        native
            .map(Gencode::native)
            .or_else(|| targets().rfind(|target| target.number < gpu).map(Gencode::ptx))
    }

    /// Returns a message that lists the local GPUs that are too old for this nvcc, if there are
    /// any.
    fn describe_unsupported_gpus(&self) -> Option<String> {
        let gpus =
            self.local.hardware().gpus.iter().filter(|gpu| self.code_for(gpu.number).is_none());
        let names = list_gpus(gpus);
        (!names.is_empty()).then(|| format!("this nvcc cannot build for {names}"))
    }

    /// Returns native code for each of `numbers` that nvcc supports, plus PTX for the last of them.
    fn with_ptx(&self, numbers: impl IntoIterator<Item = u32>) -> Vec<Gencode> {
        let mut codes = Vec::new();
        for number in numbers {
            if self.numbers.contains(&number) {
                codes.push(Gencode::native(Sm::plain(number)));
            }
        }
        codes.extend(codes.last().map(|last| Gencode::ptx(last.compute)));
        codes
    }

    /// Fails if this nvcc does not support the architecture `sm`.
    fn require(&self, sm: Sm) -> Result<()> {
        let supports_suffix = match sm.suffix {
            Some('a') => sm.number >= 90,
            Some(_) => sm.number >= 100 && self.is_at_least([12, 9]),
            None => true,
        };
        if supports_suffix && self.numbers.contains(&sm.number) {
            return Ok(());
        }
        let known: Vec<_> = self.numbers.iter().map(u32::to_string).collect();
        let renamed = if sm.number == 101 && self.numbers.contains(&110) {
            "; sm_101 is now called sm_110"
        } else {
            ""
        };
        Err(Error::invalid(format!("this nvcc does not support the architecture sm_{sm}"))
            .with_help(format!("it supports {}{renamed}", known.join(", "))))
    }
}

#[cfg(test)]
mod tests {
    use std::cell::OnceCell;

    use cudascout_testkit::{Machine, assert_says};

    use super::*;

    /// Returns the targets that CUDA 12.8 would compile for on `machine`, such as "86 ptx120".
    fn resolve(machine: &Machine) -> Result<String> {
        let system = machine.system();
        let numbers = [75, 80, 86, 89, 90, 100, 120].into();
        let local = LocalHardware {
            system: &system,
            driver: None,
            ask: &|| None,
            device_query: machine.path("/none"),
            queried: OnceCell::new(),
        };
        let arch_support = ArchSupport { local, numbers, release: "12.8".parse().ok() };
        let name =
            |code: Gencode| code.gpu.map_or(format!("ptx{}", code.compute), |gpu| gpu.to_string());
        let codes = arch_support.resolve(from_variables(&system)?.as_deref())?;
        Ok(codes.into_iter().map(name).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn names_cover_what_this_nvcc_supports() {
        for (list, codes) in [
            ("", "80 86 89 ptx90 90"),
            ("all", "75 80 86 89 90 100 ptx120 120"),
            ("all-major", "75 80 90 100 ptx120 120"),
            ("Blackwell", "100 ptx120 120"),
            ("8.6 sm_86 90a-real", "86 90a"),
        ] {
            assert_eq!(
                resolve(&Machine::linux().var("CUDASCOUT_ARCH", list)).unwrap(),
                codes,
                "{list}"
            );
        }
    }

    #[test]
    fn each_variable_yields_to_the_one_before() {
        let mut machine = Machine::linux();
        for (name, sm) in VARIABLES.into_iter().rev().zip(["75", "80", "86", "89", "90"]) {
            machine = machine.var(name, &format!("sm_{sm}"));
            assert_eq!(resolve(&machine).unwrap(), sm);
        }
    }

    #[test]
    fn what_this_nvcc_cannot_build_is_named() {
        for (list, expected) in [
            ("70", "does not support the architecture sm_70"),
            ("volta", "it supports 75, 80"),
            ("80a", "sm_80a"),
            ("100f", "sm_100f"),
            ("native", "no GPU"),
            ("sm_x", "CUDAARCHS: unknown architecture `sm_x`"),
        ] {
            assert_says(resolve(&Machine::linux().var("CUDAARCHS", list)).unwrap_err(), expected);
        }
    }

    #[test]
    #[cfg(unix)]
    fn local_gpus_are_the_default_and_a_newer_one_gets_ptx() {
        let machine = Machine::linux()
            .script(
                "/bin/nvidia-smi",
                "for number in 8.6 8.6 12.1; do echo \"GPU, GPU-1, 580.95, $number\"; done",
            )
            .var("PATH", "/bin");
        assert_eq!(resolve(&machine).unwrap(), "86 ptx120");
        let broken = machine.script("/bin/nvidia-smi", "echo 'NVIDIA-SMI has failed 9.0'; exit 9");
        assert_eq!(resolve(&broken).unwrap(), "80 86 89 ptx90 90");
    }
}
