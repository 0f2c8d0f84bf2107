//! Checks that `CUDASCOUT_VERIFY=1` accepts correct results and names the step behind a wrong one.

mod pip {
    use std::fs;

    use cudascout_action::{Digest, Entry};
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::{Run, assert_says, files_below, write};

    use crate::cache::oracle::{Nvcc, gencodes};

    #[test]
    #[ignore = "fetches wheels"]
    fn what_nvcc_itself_varies_is_no_difference() {
        let nvcc = Nvcc::new(&WHEELS_13);
        // The source has no external symbol, so nvcc puts a process ID into its private symbols'
        // names.
        let source = "namespace { __global__ void k() { int unused; } } asm(\".warning \\\"w\\\"\"); static int early = (k<<<1, 1>>>(), 1);";
        write(nvcc.bench.path("k.cu"), source);
        let two = gencodes(&[80, 86]);
        for flags in [
            &format!("-c -MD -Xptxas -v{two}"),
            "-dc -g",
            "-cubin -G",
            "-ptx",
            "-c -Xcompiler -flto",
        ] {
            let line = format!(
                "CUDASCOUT_VERIFY=1 CUDASCOUT_LOG=debug nvcc k.cu {flags} -o out; test -s out"
            );
            let Run { status, stderr, .. } = Run::of(&mut nvcc.wrapped("", &line));
            assert_eq!(status, Some(0), "{flags}: {stderr}");
            assert_says(stderr, "verified against the plain compiler");
        }
    }

    /// Corrupts each cached output whose name ends with `ending`, and updates the checksums so that
    /// the cache cannot notice.
    fn poison(nvcc: &Nvcc, ending: &str, spoil: impl Fn(Vec<u8>) -> Vec<u8>) {
        let cache = nvcc.bench.path("data/kernels-v3");
        let read = |path: &std::path::Path| {
            lz4_flex::block::decompress_size_prepended(&fs::read(path).unwrap()).unwrap()
        };
        let blob = |digest: &Digest| {
            let name = digest.to_string();
            cache.join("blobs").join(&name[..2]).join(&name[2..])
        };
        for path in files_below(&cache.join("entries")) {
            let mut entry = Entry::decode(&read(&path)).unwrap();
            for (_, digest) in entry.outputs.iter_mut().filter(|(name, _)| name.ends_with(ending)) {
                let wrong = spoil(read(&blob(digest)));
                *digest = Digest::of(&wrong);
                write(blob(digest), lz4_flex::block::compress_prepend_size(&wrong));
            }
            fs::remove_file(&path).unwrap();
            let bytes = entry.encode();
            write(
                path.with_file_name(Digest::of(&bytes).to_string()),
                lz4_flex::block::compress_prepend_size(&bytes),
            );
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_wrong_result_fails_with_the_step_that_differs() {
        let replacing = |old: &'static [u8; 4], new: &'static [u8; 4]| {
            move |mut bytes: Vec<u8>| {
                let at = bytes.windows(4).position(|window| window == old).unwrap();
                bytes[at..at + 4].copy_from_slice(new);
                bytes
            }
        };
        for (ending, spoil, flags, named) in [
            ("output", replacing(b"GCC:", b"GCX:"), "", "in the stored result of the whole call"),
            (
                ".ptx",
                replacing(b"1234", b"4321"),
                "-Xfatbin -compress-all",
                "in the output of cicc for compute_80",
            ),
            (
                ".cubin",
                replacing(b"Cuda", b"cuda"),
                "-Xfatbin -compress-all",
                "in the output of ptxas for sm_80",
            ),
            (
                ".s",
                replacing(b"5678", b"8765"),
                "-Xfatbin -compress-all",
                "in the output of the host compiler",
            ),
        ] {
            let nvcc = Nvcc::new(&WHEELS_13);
            write(
                nvcc.bench.path("k.cu"),
                "__global__ void k(int *p) { *p = 1234; } int f() { return 5678; }",
            );
            Run::ok(&mut nvcc.wrapped("", "nvcc -c k.cu -arch=sm_80"));
            poison(&nvcc, ending, spoil);
            let failed = Run::of(
                &mut nvcc
                    .wrapped("", &format!("CUDASCOUT_VERIFY=1 nvcc -c k.cu -arch=sm_80 {flags}")),
            );
            assert_says(
                failed.stderr,
                &format!("the cache and the plain compiler differ for k.cu, {named}"),
            );
            assert!(failed.status == Some(1) && !nvcc.bench.path("k.o").exists());
        }
    }
}
