//! Property tests of selection, on machines with random mixes of installations.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use cudascout::{ErrorKind, Kind, Request};
use cudascout_testkit::Machine;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// A tmpfs, whose folder listings depend on the order in which files were created. File systems on
/// disk order them by a hash of the name.
const ORDERED_FILE_SYSTEM: &str = "/dev/shm";

/// A randomly generated CUDA installation.
#[derive(Clone, Debug)]
struct Install {
    /// How the installation can be found: an index into the cases in `build`.
    source: usize,
    major: u32,
    minor: u32,
    /// One bit for each optional file that the installation has.
    extras: u8,
    /// The file that is removed from the installation, as an index into `removable` in `build`.
    removed: Option<usize>,
}

fn install() -> impl Strategy<Value = Install> {
    (0..8usize, 11..=14u32, 0..4u32, any::<u8>(), proptest::option::of(0..5usize)).prop_map(
        |(source, major, minor, extras, removed)| Install { source, major, minor, extras, removed },
    )
}

/// What a search can get from one generated installation, such as its CUDA major.
struct Offer {
    major: u32,
    /// Whether the installation has cudart, nvcc or NVRTC, and so is preferred to any that has none
    /// of them.
    is_toolkit: bool,
    needs_met: Vec<&'static str>,
}

impl Install {
    /// Returns what this installation offers, or `None` if a search cannot find it. That happens,
    /// for example, when one of the `later` installations overwrites the variable that points to
    /// it.
    fn offer(&self, later: &[&Install]) -> Option<Offer> {
        let Self { source, major, extras, removed, .. } = *self;
        let (has_nvcc, has_cudart) = (removed != Some(0), removed != Some(4));
        let is_replaced = source > 1 && later.iter().any(|other| other.source == source);
        if is_replaced || source == 5 && !has_nvcc {
            return None;
        }
        let is_runtime = matches!(source, 4 | 7);
        let has_extra = |bits: u8| source != 0 && extras & bits != 0;
        let needs = [
            ("nvcc", if source == 0 { major >= 13 } else { !is_runtime && has_nvcc }),
            ("cublas", source != 0 && !is_runtime),
            ("curand", has_extra(0b0001)),
            ("cudnn", has_extra(0b1100)),
        ];
        let needs_met = needs.into_iter().filter_map(|(need, met)| met.then_some(need)).collect();
        Some(Offer { major, is_toolkit: !is_runtime || has_cudart, needs_met })
    }
}

/// Returns the CUDA majors that can satisfy a request. They are computed from how the machine was
/// built, independently of the search.
fn majors_that_fit(installs: &[&Install], cuda: Option<u32>, need: &str) -> Vec<u32> {
    let offers: Vec<_> = (installs.iter().enumerate())
        .filter_map(|(index, install)| install.offer(&installs[index + 1..]))
        .filter(|offer| cuda.is_none_or(|major| major == offer.major))
        .collect();
    let has_toolkit = offers.iter().any(|offer| offer.is_toolkit);
    let anchors = offers.iter().filter(|offer| offer.is_toolkit || !has_toolkit);
    let meets = |major, need| {
        offers.iter().any(|offer| offer.major == major && offer.needs_met.contains(&need))
    };
    let majors = anchors.map(|anchor| anchor.major);
    majors.filter(|major| need.split_terminator(',').all(|need| meets(*major, need))).collect()
}

/// Builds a machine with these installations. Also returns path prefixes, each with the
/// installation that owns the files under it.
fn build(installs: &[Install]) -> (Machine, Vec<(String, &Install)>) {
    let site = Machine::site("/venv");
    let mut machine = Machine::linux().venv("/venv").var("VIRTUAL_ENV", "/venv");
    let mut owners: Vec<(String, &Install)> = Vec::new();
    for (index, install) in installs.iter().enumerate() {
        let Install { source, major, minor, extras, removed } = *install;
        let release = format!("{major}.{minor}");
        let root = match source {
            0 if major < 13 => format!("{site}/nvidia/cuda_"),
            0 => format!("{site}/nvidia/cu{major}/"),
            1 => format!("/usr/local/cuda-{release}/"),
            _ => format!("/sw/{index}/"),
        };
        if owners.iter().any(|(known, _)| *known == root) {
            continue;
        }
        owners.push((root.clone(), install));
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
        // None of these file names reveals its CUDA major.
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
        if let Some(path) = removed
            .map(|index| format!("{root}/{}", removable[index]))
            .filter(|path| machine.path(path).exists())
        {
            machine = machine.without(&path);
        }
    }
    (machine, owners)
}

/// Looks up every name in the catalog with this request, and returns the paths that were found.
fn answers(machine: &Machine, request: Request, need: &str) -> Result<Vec<String>, ErrorKind> {
    let toolkit = request.need(need).find().map_err(|error| error.kind())?;
    for need in need.split_terminator(',') {
        toolkit.locate(if need == "nvcc" { Kind::Tool } else { Kind::Lib }, need).unwrap();
    }
    let names = Kind::ALL.iter().flat_map(|kind| kind.names().map(|name| (*kind, name)));
    let found = names.filter_map(|(kind, name)| toolkit.locate(kind, name).ok());
    Ok(found.map(|found| machine.unroot(found.path().display())).collect())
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
    fn a_request_is_met_when_it_can_be_from_one_major_in_any_directory_order(
        installs in proptest::collection::vec(install(), 1..6),
        cuda in proptest::option::of(11..=14u32),
        need in proptest::sample::select(&["", "", "nvcc", "cudnn", "cublas,curand"][..]),
        seeds in any::<[u64; 2]>(),
    ) {
        let (machine, owners) = build(&installs);
        let [first, second] = seeds.map(|seed| {
            let machine = shuffled(&machine, seed);
            let requirement = cuda.map_or(">=11".to_owned(), |major| major.to_string());
            answers(&machine, machine.request().cuda(&requirement).unwrap(), need)
        });
        prop_assert_eq!(&first, &second);

        let built: Vec<_> = owners.iter().map(|(_, install)| *install).collect();
        let fitting = majors_that_fit(&built, cuda, need);
        let refusal = fitting.is_empty().then_some(ErrorKind::NotFound);
        prop_assert_eq!(first.as_ref().err(), refusal.as_ref(), "these fit: {:?}", fitting);

        if let Ok(paths) = first {
            let major = |path: &str| {
                owners.iter().find(|(root, _)| path.starts_with(root)).unwrap().1.major
            };
            let selected = major(&paths[0]);
            prop_assert!(fitting.contains(&selected), "{} is not among {:?}", selected, fitting);
            for path in &paths {
                prop_assert_eq!(major(path), selected, "{}", path);
            }
        }
    }
}
