//! Checks which compile steps run again after an edit inside a kernel.

mod pip {
    use cudascout_testkit::fixtures::WHEELS_13;
    use cudascout_testkit::write;

    use crate::cache::oracle::Nvcc;

    const LINE: &str = "inline int line(int own = __builtin_LINE()) { return own; }\n";

    /// Compiles `source`, checks the result against plain nvcc, and returns the debug log.
    fn log_of(nvcc: &Nvcc, source: &str) -> String {
        write(nvcc.bench.path("k.cu"), source);
        write(nvcc.bench.path("log"), "");
        nvcc.assert_as_plain_after(
            "export CUDASCOUT_LOG=debug CUDASCOUT_LOG_FILE=log",
            "",
            "-c -t2 k.cu",
        );
        std::fs::read_to_string(nvcc.bench.path("log")).unwrap()
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn a_new_line_spares_gcc_unless_host_code_can_see_it() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let kernels = "__device__ int f(int x) {\nEDIT\nreturn x;\n}\n";
        let [plain, template] = ["", "template <class T> "]
            .map(|start| format!("{start}__global__ void k(int *p) {{\nEDIT\n*p = 1;\n}}\n"));
        for (source, is_spared) in [
            (format!("{kernels}{plain}int below() {{ return 1; }}"), true),
            (format!("{LINE}int above() {{ return line(); }}\n{plain}"), true),
            (
                format!(
                    "{LINE}template <class T> __global__ void k(int *);\nvoid f() {{ k<int><<<1, 1>>>(0); }}\n{template}"
                ),
                true,
            ),
            (format!("{LINE}{plain}int below() {{ return line(); }}"), false),
            (format!("{plain}int below() {{ return __LINE__; }}"), false),
        ] {
            log_of(&nvcc, &source.replace("EDIT", ""));
            let log = log_of(&nvcc, &source.replace("EDIT", "__syncthreads();\n\n"));
            assert_eq!(log.contains("the host compiler: hit"), is_spared, "{source}\n{log}");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn cicc_starts_with_the_last_module_id_and_again_if_that_was_wrong() {
        let nvcc = Nvcc::new(&WHEELS_13);
        // The first external symbol is part of nvcc's module ID, and that ID is part of the private
        // kernel's name.
        let source = |first: &str, value| {
            format!(
                "namespace {{ __global__ void k(int *p) {{ *p = {value}; }} }} void {first}() {{ k<<<1, 1>>>(0); }}"
            )
        };
        let starts = |log: String| log.matches("cicc for compute_75: cache miss").count();
        assert_eq!(starts(log_of(&nvcc, &source("one", 1))), 1);
        assert_eq!(starts(log_of(&nvcc, &source("one", 2))), 1);
        assert_eq!(starts(log_of(&nvcc, &source("other", 3))), 2);
    }
}
