//! Which GPUs to compile for.

mod gpus;

use cudascout_base::{Error, Result, System, distinct};
use cudascout_catalog::arch::{Gencode, Item, Sm, parse};
use cudascout_engine::prelude::*;

/// The user's settings, each before the next, and all before the build script's own.
const VARIABLES: [&str; 5] = [
    "CUDASCOUT_ARCH",
    "CUDAARCHS",
    "CUDA_COMPUTE_CAP",
    "TORCH_CUDA_ARCH_LIST",
    "ICFFI_CUDA_GENCODE",
];

/// For a machine without a GPU: Ampere, Ada and Hopper, and PTX for all that follow.
const PORTABLE: [u32; 4] = [80, 86, 89, 90];

/// What the user's variables ask for, if any is set.
pub fn from_variables(system: &System) -> Result<Option<Vec<Item>>> {
    let stated = VARIABLES.iter().find_map(|name| Some((name, system.text_var(name)?)));
    stated.map(|(name, list)| parse(&list).map_err(|error| error.within(name))).transpose()
}

/// What one nvcc can compile for, on one machine.
pub struct Support<'a> {
    pub system: &'a System,
    /// In order.
    pub numbers: Vec<u32>,
    /// nvcc knows the suffix `f` from CUDA 12.9.
    pub has_families: bool,
    /// The toolkit's own program for asking the driver.
    pub device_query: std::path::PathBuf,
}

impl Support<'_> {
    /// The code for `items`, or with none, for the local GPUs or else a portable set.
    pub fn resolve(&self, items: Option<&[Item]>) -> Result<Vec<Gencode>> {
        let mut codes = Vec::new();
        match items {
            Some(items) => {
                items.iter().try_for_each(|item| self.expand(item).map(|new| codes.extend(new)))?
            }
            None => codes.extend(self.local().unwrap_or_else(|| self.with_ptx(PORTABLE))),
        }
        if codes.is_empty() {
            codes.extend(self.with_ptx(self.numbers.last().copied()));
        }
        let gpus = || codes.iter().filter_map(|code| code.gpu);
        if let Some(family) =
            gpus().find(|sm| sm.suffix == Some('f') && gpus().any(|o| o == Sm::plain(sm.number)))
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
            Item::Native => self.local().ok_or_else(|| {
                Error::not_found(
                    "`native` was asked for, but no GPU that this nvcc supports was found",
                )
                .with_help("name the architectures, as in CUDASCOUT_ARCH=sm_90".to_owned())
            }),
        }
    }

    /// Code for each local GPU. One that is newer than nvcc gets the newest PTX that it can run.
    fn local(&self) -> Option<Vec<Gencode>> {
        let code = |gpu: u32| match *self.numbers.iter().rfind(|number| **number <= gpu)? {
            number if number == gpu => Some(Gencode::native(Sm::plain(gpu))),
            number => Some(Gencode::ptx(Sm::plain(number))),
        };
        let codes: Vec<_> =
            gpus::local(self.system, &self.device_query).into_iter().filter_map(code).collect();
        (!codes.is_empty()).then_some(codes)
    }

    /// Code for those of `numbers` that nvcc supports, and PTX of the last.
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

    fn require(&self, sm: Sm) -> Result<()> {
        let has_suffix = match sm.suffix {
            Some('a') => sm.number >= 90,
            Some(_) => sm.number >= 100 && self.has_families,
            None => true,
        };
        if has_suffix && self.numbers.contains(&sm.number) {
            return Ok(());
        }
        let known: Vec<_> = self.numbers.iter().map(u32::to_string).collect();
        let renamed = if sm.number == 101 && self.numbers.contains(&110) {
            "; 101 is now called 110"
        } else {
            ""
        };
        Err(Error::invalid(format!("this nvcc does not support the architecture sm_{sm}"))
            .with_help(format!("it supports {}{renamed}", known.join(", "))))
    }
}

#[cfg(test)]
mod tests {
    use cudascout_testkit::{Machine, assert_says};

    use super::*;

    /// What CUDA 12.8 makes of the machine's settings.
    fn resolve(machine: &Machine) -> Result<String> {
        let system = machine.system();
        let numbers = [75, 80, 86, 89, 90, 100, 120].into();
        let support = Support {
            system: &system,
            numbers,
            has_families: false,
            device_query: machine.path("/none"),
        };
        let name =
            |code: Gencode| code.gpu.map_or(format!("ptx{}", code.compute), |gpu| gpu.to_string());
        let codes = support.resolve(from_variables(&system)?.as_deref())?;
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
        for (list, words) in [
            ("70", "does not support the architecture sm_70"),
            ("volta", "it supports 75, 80"),
            ("80a", "sm_80a"),
            ("100f", "sm_100f"),
            ("native", "no GPU"),
            ("sm_x", "CUDAARCHS: unknown architecture `sm_x`"),
        ] {
            assert_says(resolve(&Machine::linux().var("CUDAARCHS", list)).unwrap_err(), words);
        }
    }

    #[test]
    #[cfg(unix)]
    fn local_gpus_are_the_default_and_a_newer_one_gets_ptx() {
        let machine = Machine::linux()
            .script("/bin/nvidia-smi", "echo 8.6; echo 8.6; echo 12.1")
            .var("PATH", "/bin");
        assert_eq!(resolve(&machine).unwrap(), "86 ptx120");
        let broken = machine.script("/bin/nvidia-smi", "echo 'NVIDIA-SMI has failed 9.0'; exit 9");
        assert_eq!(resolve(&broken).unwrap(), "80 86 89 ptx90 90");
    }
}
