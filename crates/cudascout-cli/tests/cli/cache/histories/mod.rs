//! Generates random programs, and random *histories*: sequences of edits, moves and faults. After
//! each event, the cache must give exactly what the plain compiler gives.
//!
//! `HISTORIES=500` gives a long run, and `HISTORIES_FROM` sets the first seed.
//! `HISTORIES_CUDASCOUT` names another build of cudascout to test.

mod features;

use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use cudascout_testkit::fixtures;
use cudascout_testkit::{Run, write};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use self::features::{EVENTS, FEATURES, Feature, GPUS, MISHAPS, MODES, OPTIONS, PRELUDE};
use super::oracle::{Nvcc, gencodes, with_fault};

const EVENTS_PER_HISTORY: usize = 4;

struct History<'a> {
    nvcc: &'a Nvcc,
    random: TestRng,
    seed: u64,
    features: Vec<&'static Feature>,
    folders: Vec<String>,
    call: Call,
    /// The commands run so far, which are printed if the test fails.
    diary: Vec<String>,
}

#[derive(Clone, Default)]
struct Call {
    folder: String,
    source: &'static str,
    mode: &'static str,
    option: &'static str,
    gpus: &'static [u32],
}

impl<'a> History<'a> {
    fn new(nvcc: &'a Nvcc, seed: u64) -> Self {
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &seed.to_le_bytes().repeat(4));
        let (features, folders, call, diary) = Default::default();
        Self { nvcc, random, seed, features, folders, call, diary }
    }

    fn run(mut self) -> Result<(), String> {
        self.write_program();
        let mut calls = Vec::new();
        for _ in 0..=EVENTS_PER_HISTORY {
            let arguments = self.arguments();
            self.diary.push(format!("in {}: nvcc {arguments}", self.call.folder));
            self.nvcc.compare(". ./variables", &self.call.folder, &arguments).map_err(
                |difference| {
                    format!("history {}: {difference}\n  {}", self.seed, self.diary.join("\n  "))
                },
            )?;
            calls.push(self.call.clone());
            if calls.len() <= EVENTS_PER_HISTORY {
                self.next_event(&calls);
            }
        }
        Ok(())
    }

    fn write_program(&mut self) {
        // The first feature rotates with the seed, so that even a short run covers many features.
        self.features.push(&FEATURES[self.seed as usize % FEATURES.len()]);
        for _ in 0..self.below(3) {
            let feature = &FEATURES[self.below(FEATURES.len())];
            if !self.features.iter().any(|own| own.name == feature.name) {
                self.features.push(feature);
            }
        }
        let needs_nvcc = |own: &Feature| {
            own.code.contains("<<<")
                || ["-ccbin", "--options-file"].iter().any(|flag| own.flags.contains(flag))
        };
        self.features.retain(|own| self.nvcc.is_nvcc() || !needs_nvcc(own));
        self.call = Call {
            folder: format!("{}/first", self.seed),
            source: self.pick(&["\"$PWD/k.cu\"", "\"$PWD/k.cu\"", "k.cu"]),
            mode: self.pick(MODES),
            option: self.pick(OPTIONS),
            gpus: self.pick(GPUS),
        };
        self.folders.push(self.call.folder.clone());
        let code = String::from_iter(self.features.iter().map(|own| format!("{}\n", own.code)));
        let kernel = "// A comment.\n__global__ void kernel(float *p) { *p = p[1] / 7; }\n";
        write(self.nvcc.bench.path(&self.call.folder).join("k.cu"), format!("{kernel}{code}"));
        self.shell(": > variables");
        self.features.clone().iter().for_each(|feature| self.shell(feature.setup));
    }

    fn next_event(&mut self, earlier: &[Call]) {
        let edits = Vec::from_iter(self.features.iter().flat_map(|own| own.edits).copied());
        match self.below(12) {
            0..4 if !edits.is_empty() => {
                let edit = self.pick(&edits);
                self.shell(edit);
            }
            0..6 => self.copy_elsewhere(),
            6 => {
                let event = self.pick(EVENTS);
                self.shell(event);
            }
            7 => self.call.gpus = self.pick(GPUS),
            8 => self.call.mode = self.pick(MODES),
            9 => self.call.option = self.pick(OPTIONS),
            // Repeating an earlier call is what exposes stale cache entries.
            10 => self.call = earlier[self.below(earlier.len())].clone(),
            _ => self.suffer_mishap(),
        }
    }

    /// Copies the project to a path of the same or a different length, with or without the files'
    /// modification times, and continues there.
    fn copy_elsewhere(&mut self) {
        let name = self.pick(&["copy", "a longer path/"]);
        let folder = format!("{}/{name}{}", self.seed, self.folders.len());
        let (copy, path) = (self.pick(&["cp -a", "cp -R"]), self.nvcc.bench.path(&folder));
        self.shell(&format!("mkdir -p {path:?}; {copy} . {path:?}"));
        self.folders.push(folder.clone());
        self.call.folder = folder;
    }

    /// Edits the source and runs a compile that is killed or hits a fault. The next compile checks
    /// that nothing bad was cached.
    fn suffer_mishap(&mut self) {
        self.shell(EVENTS[0]);
        let call = format!("{} wrap \"$0\" {} -o out", self.nvcc.cudascout, self.arguments());
        let before = match self.pick(MISHAPS).split_once(' ') {
            Some(("signal", name)) => format!("timeout -s {name} 0.{}", self.below(9) + 1),
            Some((_, fault)) => with_fault(fault),
            None => unreachable!(),
        };
        self.shell(&format!(". ./variables; {before} {call} || true; rm -f out out.d"));
    }

    fn arguments(&self) -> String {
        let Call { source, mode, option, gpus, .. } = self.call;
        let gpus = if ["-ptx", "-cubin"].contains(&mode) { &gpus[..1] } else { gpus };
        let flags = Vec::from_iter(self.features.iter().map(|own| own.flags)).join(" ");
        if self.nvcc.is_nvcc() {
            return format!("{mode} {source} {option} {flags}{}", gencodes(gpus));
        }
        let flags = flags
            .replace("-Xcompiler ", "")
            .replace("\"\\\"-ffile", "\"-ffile")
            .replace("=.\\\"\"", "=.\"");
        let option = match option {
            "-lineinfo" | "-G" => "-g -O1 -MD -MF out.d",
            "-DNDEBUG -use_fast_math" => "-DNDEBUG -ffast-math",
            "-Xcompiler -Wall,-Wextra" => "-Wall -Wextra",
            common => common,
        };
        format!("-c -x c++ -D__global__= -D__device__= -D__host__= {source} {option} {flags}")
    }

    /// Runs a shell command in the project's current folder, with a new random number in `$N`.
    fn shell(&mut self, line: &str) {
        let line = format!("N={}; {line}", 100 + self.below(4));
        Run::ok(&mut self.nvcc.shell(&self.call.folder, &format!("{PRELUDE}\n{line}")));
        self.diary.push(line);
    }

    fn below(&mut self, count: usize) -> usize {
        self.random.next_u32() as usize % count
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

fn follows_plain_compiler(compiler: impl Fn() -> Nvcc + Sync, seeds: Range<u64>) {
    #[expect(clippy::disallowed_methods, reason = "they steer the test, not the product")]
    let stated = |name| std::env::var(name).ok();
    let number = |name| stated(name).map(|number| number.parse::<u64>().unwrap());
    let first = number("HISTORIES_FROM").unwrap_or(seeds.start);
    let count = number("HISTORIES").unwrap_or(seeds.end - seeds.start);
    let (seeds, failures) = (Mutex::new(first..first + count), Mutex::new(Vec::new()));
    let work = || {
        let mut nvcc = compiler();
        nvcc.cudascout = stated("HISTORIES_CUDASCOUT").unwrap_or(nvcc.cudascout);
        for seed in std::iter::from_fn(|| seeds.lock().unwrap().next()) {
            let failure = History::new(&nvcc, seed).run().err();
            failures.lock().unwrap().extend(failure.inspect(|failure| eprintln!("{failure}")));
        }
        let stats = nvcc.stats();
        eprintln!("{stats}");
        ["hits", "steps_reused"].map(|name| stats[name].as_u64().unwrap())
    };
    let reuse =
        thread::scope(|scope| [(); 2].map(|()| scope.spawn(work)).map(|own| own.join().unwrap()));
    assert_eq!(failures.into_inner().unwrap().len(), 0, "histories of {count} went wrong");
    assert!(
        reuse.as_flattened().iter().sum::<u64>() > 0,
        "nothing was reused, so nothing was tested"
    );
}

#[test]
fn with_gcc() {
    follows_plain_compiler(|| Nvcc::host("g++"), 0..10);
    follows_plain_compiler(|| Nvcc { is_portable: true, ..Nvcc::host("g++") }, 10..28);
}

mod full {
    use super::*;

    #[test]
    #[ignore = "needs clang"]
    fn with_clang() {
        follows_plain_compiler(|| Nvcc::host("clang++-19"), 28..32);
        follows_plain_compiler(|| Nvcc { is_portable: true, ..Nvcc::host("clang++-19") }, 32..42);
    }
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn on_the_newest_release() {
        follows_plain_compiler(|| Nvcc::new(&fixtures::NEWEST_COMPILER), 0..3);
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn with_fixed_names() {
        let portable = || Nvcc { is_portable: true, ..Nvcc::new(&fixtures::NEWEST_COMPILER) };
        follows_plain_compiler(portable, 12..16);
    }
}

mod repeats {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn more_on_the_newest_release() {
        follows_plain_compiler(|| Nvcc::new(&fixtures::NEWEST_COMPILER), 3..12);
    }

    #[test]
    #[ignore = "fetches conda packages"]
    fn on_12_4() {
        follows_plain_compiler(|| Nvcc::new(&fixtures::CONDA_12_4), 12..36);
    }
}
