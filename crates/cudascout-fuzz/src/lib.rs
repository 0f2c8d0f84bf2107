//! Properties that each parser must have for any input. The test here mutates the samples with a
//! fixed seed, and the targets in `fuzz/` use libFuzzer.

mod files;
mod text;

/// One of cudascout's parsers, with what is needed to fuzz it.
pub struct Parser {
    /// The name of the parser's cargo-fuzz target.
    pub name: &'static str,
    /// Returns valid inputs for the fuzzer to mutate.
    pub samples: fn() -> Vec<Vec<u8>>,
    /// Runs the parser, and returns whether it accepted the input. Panics if the result breaks a
    /// property.
    pub check: fn(&[u8]) -> bool,
}

pub use files::{BINARIES, FATBINS, LD_CACHE, METADATA, PROGRAMS, PROJECTS, WHEELS};
pub use text::{
    ARCHITECTURES, CACHE_ENTRIES, DEPFILES, NVCC_CALLS, NVCC_STEPS, PREPROCESSED, VERSIONS,
};

/// Every parser.
pub const ALL: [Parser; 14] = [
    VERSIONS,
    ARCHITECTURES,
    DEPFILES,
    LD_CACHE,
    BINARIES,
    FATBINS,
    METADATA,
    PROJECTS,
    PROGRAMS,
    WHEELS,
    NVCC_CALLS,
    NVCC_STEPS,
    PREPROCESSED,
    CACHE_ENTRIES,
];

#[cfg(all(test, unix))]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::{Config, RngSeed, TestRunner};

    use super::*;

    /// Edge cases for numbers, line endings and encodings.
    const EDGE_CASES: [&[u8]; 9] = [
        b"",
        b"\0",
        b"\xff\xff\xff\xff\xff\xff\xff\xff",
        b"4294967295",
        b"\r\n",
        b"\xef\xbb\xbf",
        b"\xc3\xa9",
        b"\\",
        b"-",
    ];

    fn mutated(samples: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
        let new = prop_oneof![select(&EDGE_CASES[..]).prop_map(Vec::from), vec(any::<u8>(), 1..4)];
        (select(samples), vec((any::<Index>(), any::<bool>(), new), 1..4)).prop_map(
            |(mut bytes, edits)| {
                for (at, overwrites, new) in edits {
                    let at = at.index(bytes.len() + 1);
                    let length = if new.is_empty() {
                        usize::MAX
                    } else {
                        new.len() * usize::from(overwrites)
                    };
                    bytes.splice(at..at.saturating_add(length).min(bytes.len()), new);
                }
                bytes
            },
        )
    }

    #[test]
    fn each_parser_accepts_its_samples_and_survives_their_mutations() {
        for Parser { name, samples, check } in ALL {
            for sample in samples() {
                assert!(check(&sample), "{name} refuses {:?}", String::from_utf8_lossy(&sample));
            }
            let cases = if [METADATA.name, WHEELS.name].contains(&name) { 100 } else { 3000 };
            let config = Config {
                cases,
                rng_seed: RngSeed::Fixed(0xC0DA),
                failure_persistence: None,
                ..Config::default()
            };
            let outcome = TestRunner::new(config).run(&mutated(samples()), |bytes| {
                check(&bytes);
                Ok(())
            });
            assert_eq!(outcome, Ok(()), "{name}");
        }
    }
}
