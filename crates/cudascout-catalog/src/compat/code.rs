//! Which GPUs a piece of device code runs on.

use cudascout_base::Version;

use super::Driver;
use super::gpus::{capability, current_number};
use crate::arch::Sm;

/// From this CUDA release on, a Jetson's driver accepts cubins built for other GPUs of the same
/// generation.
const TEGRA_UNIFIED: [u32; 2] = [13, 2];

/// Returns whether a cubin built for `code` runs on `gpu`.
///
/// A cubin also runs on later GPUs of the same major compute capability. Jetsons are the exception:
/// their cubins run nowhere else, and they accept other GPUs' cubins only with a recent driver.
pub fn native_code_runs(code: Sm, gpu: u32, driver: Option<Driver>) -> bool {
    let built_for = current_number(code.number);
    if built_for == gpu || code.suffix == Some('a') {
        return built_for == gpu;
    }
    let is_tegra = |number| capability(number).is_some_and(|known| known.tegra.is_some());
    let is_unified =
        driver.is_some_and(|driver| driver.is_at_least(Version::new(&TEGRA_UNIFIED)) == Some(true));
    is_later_in_major(built_for, gpu) && !is_tegra(built_for) && (!is_tegra(gpu) || is_unified)
}

/// Returns whether PTX built for `code` can be compiled for `gpu`, provided that the driver
/// supports the PTX version.
pub fn ptx_runs(code: Sm, gpu: u32) -> bool {
    match code.suffix {
        None => code.number <= gpu,
        Some('a') => current_number(code.number) == gpu,
        Some(_) => is_later_in_major(current_number(code.number), gpu),
    }
}

fn is_later_in_major(built_for: u32, gpu: u32) -> bool {
    built_for <= gpu && built_for / 10 == gpu / 10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn native_code_does_not_cross_to_or_from_a_jetson() {
        for (code, gpu, driver, runs) in [
            (80, 89, "12.6", true),
            (86, 80, "12.6", false),
            (90, 100, "12.8", false),
            (120, 121, "13.0", true),
            (87, 89, "13.2", false),
            (80, 87, "12.6", false),
            (80, 87, "13.2", true),
            (101, 110, "13.0", true),
            (101, 103, "13.0", false),
            (100, 110, "13.2", false),
        ] {
            assert_eq!(
                native_code_runs(Sm::plain(code), gpu, driver.parse().ok()),
                runs,
                "{code} on {gpu}"
            );
        }
    }
}
