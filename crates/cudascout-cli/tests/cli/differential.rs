//! Random edits to a small project. After each, the cache must do just what plain nvcc does.
//!
//! `DIFFERENTIAL_SEED` and `DIFFERENTIAL_EDITS` give other, or longer, runs.

use std::collections::BTreeMap;

use cudascout_testkit::fixtures::{self, Fixture};
use cudascout_testkit::write;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::wrap::{Nvcc, gencodes};

/// Each thing that can be edited, and the states that it can be in. The first is where it starts.
const CHOICES: [(&str, &[&str]); 11] = [
    ("folder", &["one", "two", "a longer one"]),
    ("source", &["\"$PWD/k.cu\"", "k.cu"]),
    ("mode", &["-c", "-fatbin", "-ptx", "-dc", "-c --threads 2"]),
    ("gpus", &["80", "80 86", "86 89", "75 80"]),
    ("flags", &["", "-DEXTRA=2", "-lineinfo", "-G", "-use_fast_math", "--options-file options"]),
    ("rule", &["-MD", "", "-MMD -MP -MT target"]),
    ("options", &["-DEXTRA=3", "-DEXTRA=4 -DNDEBUG"]),
    ("second/value.h", &["#define VALUE 1", "#define VALUE 2", "#warning old\n#define VALUE 1"]),
    ("first/value.h", &["#include_next <value.h>", "#define VALUE __CUDA_ARCH_LIST__"]),
    (
        "device.h",
        &[
            "",
            "__global__ void checked(int *p) { assert(*p); }",
            "static __device__ int own; __global__ void counts() { own++; }",
            "__global__ void sized(int *p) { *p = sizeof(__FILE__); }",
            "#if __CUDA_ARCH__ == 860\n__device__ int newer;\n#endif",
            "__global__ void warns() { int unused; }",
            "__global__ void fails() { nonsense; }",
        ],
    ),
    (
        "host.h",
        &["", "const char *where() { return __FILE__; }", "void check(int n) { assert(n); }"],
    ),
];

const SOURCE: &str = r#"#include <cassert>
#include <value.h>
#ifndef EXTRA
#define EXTRA 0
#endif
__global__ void kernel(float *p) { *p = p[1] / (VALUE + EXTRA); }
#include "device.h"
#include "host.h"
"#;

fn follows_plain_nvcc(fixture: &'static Fixture, seed: u8) {
    #[expect(clippy::disallowed_methods, reason = "they steer the test, not the product")]
    let stated = |name| std::env::var(name).ok().map(|number| number.parse::<u8>().unwrap());
    let seed = stated("DIFFERENTIAL_SEED").unwrap_or(0).wrapping_add(seed);
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut pick = |count: usize| random.next_u32() as usize % count;

    let nvcc = Nvcc::new(fixture);
    let mut history = vec![BTreeMap::from(CHOICES.map(|(name, states)| (name, states[0])))];
    for _ in 0..stated("DIFFERENTIAL_EDITS").unwrap_or(16) {
        // Going back to an earlier state is what finds stale entries.
        let mut state = history[history.len() - 1 - pick(history.len().min(3))].clone();
        for (name, states) in [CHOICES[pick(CHOICES.len())], CHOICES[0]] {
            state.insert(name, states[pick(states.len())]);
        }
        eprintln!("seed {seed}: {state:?}");

        let files = state.iter().filter(|(name, _)| name.ends_with(".h") || **name == "options");
        for (name, text) in files.chain([(&"k.cu", &SOURCE)]) {
            write(nvcc.bench.path(state["folder"]).join(name), format!("{text}\n"));
        }
        let gpus: Vec<_> = state["gpus"].split(' ').map(|gpu| gpu.parse().unwrap()).collect();
        let [mode, source, flags, rule] =
            ["mode", "source", "flags", "rule"].map(|name| state[name]);
        let arguments =
            format!("{mode} {source} -Ifirst -I\"$PWD/second\" {flags} {rule}{}", gencodes(&gpus));
        nvcc.assert_as_plain(state["folder"], &arguments);
        history.push(state);
    }
    assert!(nvcc.stats()["steps_reused"].as_u64() > Some(0));
}

mod pip {
    use super::*;

    #[test]
    #[ignore = "fetches wheels"]
    fn on_the_newest_release() {
        follows_plain_nvcc(&fixtures::NEWEST_COMPILER, 1);
    }
}

mod repeats {
    use super::*;

    #[test]
    #[ignore = "fetches conda packages"]
    fn on_12_4() {
        follows_plain_nvcc(&fixtures::CONDA_12_4, 2);
    }
}
