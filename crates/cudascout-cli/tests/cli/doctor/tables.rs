//! Checks the catalog's compatibility tables against NVIDIA's own programs and headers.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use cudascout_catalog::arch::parse;
use cudascout_catalog::compat::{self, CAPABILITIES, RELEASES, STATUSES};
use cudascout_testkit::{Run, fixtures, scratch, workspace, write};

/// Returns each CUDA release that has wheels, with the requirement for its nvcc wheel.
fn compiler_wheels() -> impl Iterator<Item = (&'static compat::Release, String)> {
    let versions = "11.7.99 11.8.89 12.0.140 12.1.105 12.2.140 12.3.107 12.4.131 12.5.82 12.6.85 12.8.93 \
                    12.9.86 13.0.88 13.1.115 13.2.86 13.3.73 13.4.92 13.5.37";
    RELEASES.iter().filter(|release| release.has_wheels()).map(move |release| {
        let version = versions
            .split(' ')
            .find(|version| version.starts_with(&format!("{}.", release.cuda())));
        let major = release.cuda().major();
        let suffix = if major < 13 { format!("-cu{major}") } else { String::new() };
        (release, format!("nvidia-cuda-nvcc{suffix}=={}", version.unwrap()))
    })
}

/// Returns ptxas's error for an empty PTX module of this version and target, compiled for `gpu`, or
/// `None` if ptxas accepts it.
fn objection(ptxas: &std::path::Path, version: &str, target: &str, gpu: &str) -> Option<String> {
    let folder = scratch();
    write(
        folder.path().join("k.ptx"),
        format!(".version {version}\n.target sm_{target}\n.address_size 64\n"),
    );
    let run = Run::of(
        Command::new(ptxas).current_dir(folder.path()).args(["k.ptx", &format!("-arch=sm_{gpu}")]),
    );
    (run.status != Some(0)).then_some(run.stderr)
}

#[test]
fn no_gpu_is_older_than_its_first_driver_allows() {
    for gpu in CAPABILITIES {
        let releases: Vec<_> =
            RELEASES.iter().filter(|release| release.target_for(gpu.number).is_some()).collect();
        let (first, last) = (releases[0], releases[releases.len() - 1]);
        // DGX Spark (sm_121) needs a later driver branch than the first CUDA that compiles for it.
        assert!(
            gpu.first_driver.is_none_or(|branch| branch <= first.driver || gpu.number == 121),
            "{gpu:?}"
        );
        assert_eq!(
            gpu.last_driver.is_some(),
            gpu.tegra.is_none() && last.cuda() < RELEASES[RELEASES.len() - 1].cuda(),
            "{gpu:?}"
        );
    }
}

#[test]
fn the_table_agrees_with_the_fleets_drivers_and_gpus() {
    for host in cudascout_testkit::fleet::ALL {
        for gpu in host.gpus {
            assert_eq!(compat::gpu_named(gpu.name).unwrap(), gpu.sm, "{}", gpu.name);
        }
        let driver: compat::Driver = host.driver.version.parse().unwrap();
        let (table, told) = (driver.cuda.unwrap(), host.driver.cuda);
        assert_eq!(table.major(), told / 1000, "{}", host.name);
        assert!(table.minor().is_none_or(|minor| minor == told % 1000 / 10), "{}", host.name);
    }
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn each_status_has_the_name_in_cuda_h_and_each_of_cuinits_is_there() {
        let header = std::fs::read_to_string(
            fixtures::NEWEST_RUNTIME.site_packages().join("nvidia/cu13/include/cuda.h"),
        )
        .unwrap();
        let declared = header
            .lines()
            .filter_map(|line| line.trim().strip_prefix("CUDA_ERROR_")?.split_once('='));
        let numbers: BTreeMap<_, i32> = declared
            .map(|(name, number)| (name.trim(), number.trim_matches([' ', ',']).parse().unwrap()))
            .collect();
        STATUSES.iter().for_each(|status| {
            assert_eq!(numbers.get(status.name), Some(&status.code), "{status:?}")
        });

        let comment =
            header.split("CUresult CUDAAPI cuInit(").next().unwrap().rsplit("/**").next().unwrap();
        let listed = comment
            .split("::CUDA_ERROR_")
            .skip(1)
            .map(|rest| rest.split([',', '\n', ' ', '.']).next().unwrap());
        let of_services = numbers
            .keys()
            .copied()
            .filter(|name| name.starts_with("MPS_") || name.starts_with("SYSTEM_"));
        let wanted: BTreeSet<_> = listed.chain(of_services).collect();
        assert!(wanted.contains("COMPAT_NOT_SUPPORTED_ON_DEVICE"));
        wanted.iter().for_each(|name| assert!(compat::status(numbers[name]).is_some(), "{name}"));
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn ptxas_accepts_the_kernel_that_doctor_runs() {
        let kernel = workspace().join("crates/cudascout-doctor/src/probe/kernel.ptx");
        let ptxas = fixtures::WHEELS_13.site_packages().join("nvidia/cu13/bin/ptxas");
        for gpu in ["-arch=sm_75", "-arch=sm_121"] {
            Run::ok(Command::new(&ptxas).arg(&kernel).args([gpu, "-o", "/dev/null"]));
        }
    }
}

mod full {
    use super::*;

    #[test]
    #[ignore = "fetches a ptxas of each release"]
    fn each_release_has_the_gpus_and_the_ptx_that_its_ptxas_has() {
        for (release, wheel) in compiler_wheels() {
            let ptxas = fixtures::ptxas(&wheel);
            let help = Run::ok(Command::new(&ptxas).arg("--help"));
            let listed = help.split('\'').filter_map(|word| word.strip_prefix("sm_")?.parse().ok());
            assert_eq!(
                Vec::from_iter(BTreeSet::<u32>::from_iter(listed)),
                release.targets(),
                "{wheel}"
            );
            let refusal = objection(&ptxas, "9.9", "75", "75").unwrap();
            assert!(
                refusal.contains(&format!("current version is '{}'", release.ptx())),
                "{wheel}: {refusal}"
            );
            assert_eq!(cudascout_binary::compiler_release(&ptxas), Some(release.cuda()));
        }
    }

    #[test]
    #[ignore = "fetches a ptxas of each release"]
    fn ptx_runs_where_ptxas_can_compile_it() {
        let (release, wheel) = compiler_wheels().last().unwrap();
        let (ptxas, version) = (fixtures::ptxas(&wheel), release.ptx().to_string());
        for target in
            ["75", "87", "90", "90a", "100", "100a", "100f", "103f", "110f", "120f", "121a"]
        {
            let [cudascout_catalog::arch::Item::Code(code)] =
                &parse(&format!("compute_{target}")).unwrap()[..]
            else {
                panic!()
            };
            for gpu in release.targets() {
                let suffix = if gpu >= 100 || gpu == 90 { "a" } else { "" };
                let refusal = objection(&ptxas, &version, target, &format!("{gpu}{suffix}"));
                assert_eq!(
                    compat::ptx_runs(code.compute, gpu),
                    refusal.is_none(),
                    "{target} on {gpu}: {refusal:?}"
                );
            }
        }
    }
}
