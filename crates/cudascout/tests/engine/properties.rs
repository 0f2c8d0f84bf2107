//! What must hold for any mix of installations.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use cudascout::{Kind, Request};
use cudascout_testkit::Machine;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// Lists a folder in the order that its files were made, where a disk would hash their names.
const ORDERED_FILE_SYSTEM: &str = "/dev/shm";

#[derive(Clone, Debug)]
struct Install {
    /// Which source leads to it.
    source: usize,
    major: u32,
    minor: u32,
    /// One bit for each of its optional files.
    extras: u8,
    lacks: Option<usize>,
}

fn install() -> impl Strategy<Value = Install> {
    (0..8usize, 11..=14u32, 0..4u32, any::<u8>(), proptest::option::of(0..5usize)).prop_map(
        |(source, major, minor, extras, lacks)| Install { source, major, minor, extras, lacks },
    )
}

/// The machine, and the true major of everything below each of some folders.
fn build(installs: &[Install]) -> (Machine, Vec<(String, u32)>) {
    let site = Machine::site("/venv");
    let mut machine = Machine::linux().venv("/venv").var("VIRTUAL_ENV", "/venv");
    let mut truth: Vec<(String, u32)> = Vec::new();
    for (index, &Install { source, major, minor, extras, lacks }) in installs.iter().enumerate() {
        let release = format!("{major}.{minor}");
        let root = match source {
            0 if major < 13 => format!("{site}/nvidia/cuda_"),
            0 => format!("{site}/nvidia/cu{major}/"),
            1 => format!("/usr/local/cuda-{release}/"),
            _ => format!("/sw/{index}/"),
        };
        if truth.iter().any(|(known, _)| *known == root) {
            continue;
        }
        truth.push((root.clone(), major));
        let root = root.trim_end_matches('/');
        machine = match source {
            0 => {
                machine = machine.wheels(&site, &release);
                continue;
            }
            1 => machine.toolkit(root, &release),
            2 => machine.conda(root, &release).var("CONDA_PREFIX", root),
            3 => machine.toolkit(root, &release).var("CUDA_PATH", root),
            4 => machine.runtime(root, &release).var("CUDA_HOME", root),
            5 => machine.toolkit(root, &release).var("PATH", &format!("{root}/bin")),
            6 => machine.toolkit(root, &release).var("LD_LIBRARY_PATH", &format!("{root}/lib64")),
            _ => machine.runtime(root, &release).var("CUDNN_PATH", root).var("CUDA_ROOT", root),
        };
        // No name among these gives its major away.
        let optional = [
            "lib/libcurand.so.10",
            "lib/libcusparse.so.12",
            "lib/libcudnn.so.8",
            "lib/libcudnn.so.9",
        ];
        let optional = optional.into_iter().chain([
            "include/cudnn.h",
            "lib/libnccl.so.2",
            "bin/cuobjdump",
            "lib/libculibos.a",
        ]);
        for (_, file) in optional.enumerate().filter(|(bit, _)| extras >> bit & 1 == 1) {
            machine = machine.files(root, file);
        }
        let (cublas_lt, cudart) =
            (format!("lib64/libcublasLt.so.{major}"), format!("lib64/libcudart.so.{major}"));
        let removable = ["bin/nvcc", "nvvm", "lib64/libcudadevrt.a", &cublas_lt, &cudart];
        if let Some(path) = lacks
            .map(|index| format!("{root}/{}", removable[index]))
            .filter(|path| machine.path(path).exists())
        {
            machine = machine.without(&path);
        }
    }
    (machine, truth)
}

/// Every answer that the request gives, as a path on the machine.
fn answers(machine: &Machine, request: Request) -> Vec<String> {
    let Ok(toolkit) = request.find() else { return Vec::new() };
    let names = Kind::ALL.iter().flat_map(|kind| kind.names().map(|name| (*kind, name)));
    let found = names.filter_map(|(kind, name)| toolkit.locate(kind, name).ok());
    found.map(|found| machine.unroot(found.path().display())).collect()
}

fn shuffled(machine: &Machine, seed: u64) -> Machine {
    machine.copy_in_order(Path::new(ORDERED_FILE_SYSTEM), &|name| {
        let mut hasher = DefaultHasher::new();
        (seed, name).hash(&mut hasher);
        hasher.finish()
    })
}

#[test]
fn shuffling_really_changes_the_order_of_a_folder() {
    let machine = Machine::linux().toolkit("/t", "12.4");
    let listing = |machine: Machine| -> Vec<_> {
        machine
            .path("/t/lib64")
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect()
    };
    assert_ne!(listing(shuffled(&machine, 1)), listing(shuffled(&machine, 2)));
}

proptest! {
    #![proptest_config(Config {
        cases: 96,
        rng_seed: RngSeed::Fixed(0xC0DA),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn no_answer_mixes_majors_or_depends_on_directory_order(
        installs in proptest::collection::vec(install(), 1..6),
        cuda in proptest::option::of(11..=14u32),
        need in proptest::sample::select(&["", "", "nvcc", "cudnn", "cublas,curand"][..]),
        seeds in any::<[u64; 2]>(),
    ) {
        let (machine, truth) = build(&installs);
        let [first, second] = seeds.map(|seed| {
            let machine = shuffled(&machine, seed);
            let requirement = cuda.map_or(">=11".to_owned(), |major| major.to_string());
            answers(&machine, machine.request().need(need).cuda(&requirement).unwrap())
        });
        prop_assert_eq!(&first, &second);
        prop_assert!(!first.is_empty() || cuda.is_some() || !need.is_empty());

        let major = |path: &String| truth.iter().find(|(root, _)| path.starts_with(root)).unwrap().1;
        let expected = cuda.or(first.first().map(major));
        for path in &first {
            prop_assert_eq!(Some(major(path)), expected, "{}", path);
        }
    }
}
