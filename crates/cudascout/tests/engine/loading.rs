//! Tests of loading, with tiny shared libraries that each test compiles.

use std::ffi::{OsStr, c_int};
use std::path::PathBuf;

use cudascout::{ErrorKind, Library, Request, Source, System};
use cudascout_testkit::{Machine, assert_says, in_fresh_process, shared_library};

/// Compiles `source` to a shared library at `path` on the fake machine, linked to the libraries in
/// `needs`.
fn build(machine: &Machine, path: &str, source: &str, needs: &[&str]) -> PathBuf {
    let needs: Vec<_> = needs.iter().map(|path| machine.path(path)).collect();
    shared_library(&machine.path(path), source, &needs.iter().map(OsStr::new).collect::<Vec<_>>());
    machine.path(path)
}

/// Returns a request that sees the fake machine's folders, and this process's loaded libraries.
fn request(machine: &Machine) -> Request {
    Request::new().system(System::current().unwrap().with_sysroot(machine.root()))
}

fn load(request: Request, name: &str) -> cudascout::Result<Library> {
    // SAFETY: the libraries are the test's own.
    unsafe { request.load(name) }
}

fn call(library: &Library, name: &str) -> c_int {
    // SAFETY: each function in these tests takes no arguments and returns an `int`.
    unsafe { library.symbol::<unsafe extern "C" fn() -> c_int>(name).unwrap()() }
}

fn names(library: &Library) -> Vec<&str> {
    library.dependencies().iter().chain([library]).map(Library::name).collect()
}

#[test]
fn cudnn_loads_without_the_sub_libraries_that_need_an_absent_driver() {
    in_fresh_process(&[], || {
        let machine = Machine::linux().runtime_headers("/opt/cuda/include", "12.4");
        build(&machine, "/gone/libcuda.so.1", "", &[]);
        build(&machine, "/opt/cuda/lib/libcudnn.so.9", "", &[]);
        build(&machine, "/opt/cuda/lib/libcudnn_graph.so.9", "", &[]);
        let engines = "/opt/cuda/lib/libcudnn_engines_runtime_compiled.so.9";
        build(
            &machine,
            engines,
            "int cuNone(void); int f(void) { return cuNone(); }",
            &["/gone/libcuda.so.1"],
        );
        assert_eq!(names(&load(request(&machine), "cudnn").unwrap()), ["cudnn_graph", "cudnn"]);
    });
}

#[test]
fn dependencies_load_first_from_the_same_toolkit_without_a_search_path() {
    in_fresh_process(&[], || {
        let machine = Machine::linux().runtime_headers("/opt/cuda/include", "12.4");
        let (jit, sparse) =
            ("/opt/cuda/lib/libnvJitLink.so.12", "/opt/cuda/lib64/libcusparse.so.12");
        build(&machine, jit, "int jit(void) { return 7; }", &[]);
        build(&machine, sparse, "int jit(void); int sparse(void) { return jit(); }", &[jit]);
        build(
            &machine,
            "/opt/cuda/lib/libcusolver.so.11",
            "int sparse(void); int solve(void) { return sparse(); }",
            &[sparse],
        );

        let cusolver = load(request(&machine), "cusolver").unwrap();
        assert_eq!(names(&cusolver), ["nvJitLink", "cusparse", "cusolver"]);
        assert_eq!(call(&cusolver, "solve"), 7);
        // SAFETY: the symbol is never used.
        assert_says(
            unsafe { cusolver.symbol::<usize>("absent") }.unwrap_err(),
            "undefined symbol: absent",
        );
    });
}

#[test]
fn symbols_are_global_and_cufftmp_binds_to_its_own() {
    in_fresh_process(&[], || {
        let machine = Machine::linux();
        build(&machine, "/opt/cuda/lib/libcudart.so.12", "int which(void) { return 1; }", &[]);
        let own = "int which(void) { return 2; } int ask(void) { return which(); }";
        build(&machine, "/opt/cuda/lib/libcufft.so.11", &own.replace("ask", "ask_plain"), &[]);
        build(&machine, "/opt/cuda/lib/libcufftMp.so.11", own, &[]);

        load(request(&machine), "cudart").unwrap();
        assert_eq!(call(&load(request(&machine), "cufft").unwrap(), "ask_plain"), 1);
        assert_eq!(call(&load(request(&machine), "cufftMp").unwrap(), "ask"), 2);
    });
}

#[test]
fn companions_of_the_same_generation_are_there_when_opened_by_name() {
    in_fresh_process(&[], || {
        let machine = Machine::linux();
        let opens = "void *dlopen(const char *, int); int opens(void) { return !!dlopen(\"libcudnn_future.so.9\", 2); }";
        build(&machine, "/opt/cuda/lib/libcudnn.so.9", opens, &[]);
        build(&machine, "/opt/cuda/lib/libcudnn_graph.so.9", "", &[]);
        build(
            &machine,
            "/opt/cuda/lib/libcudnn_adv.so.9",
            "",
            &["/opt/cuda/lib/libcudnn_graph.so.9"],
        );
        build(&machine, "/opt/cuda/lib/libcudnn_future.so.9", "", &[]);
        build(&machine, "/opt/cuda/lib/libcudnn_ops_infer.so.8", "", &[]);

        let cudnn = load(request(&machine), "cudnn").unwrap();
        assert_eq!(names(&cudnn), ["cudnn_graph", "cudnn_adv", "cudnn_future", "cudnn"]);
        assert_eq!(call(&cudnn, "opens"), 1);
    });
}

#[test]
fn many_threads_load_a_library_once() {
    in_fresh_process(&[], || {
        let machine = Machine::linux();
        let counts = "static int n; __attribute__((constructor)) static void up(void) { n++; } int count(void) { return n; }";
        build(&machine, "/opt/cuda/lib/libcudart.so.12", counts, &[]);
        let libraries: Vec<_> = std::thread::scope(|scope| {
            let threads =
                [(); 16].map(|()| scope.spawn(|| load(request(&machine), "cudart").unwrap()));
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert!(libraries.iter().all(|library| library.handle() == libraries[0].handle()));
        assert_eq!(
            libraries.iter().filter(|library| library.source() != Source::Loaded).count(),
            1
        );
        assert_eq!(call(&libraries[0], "count"), 1);
    });
}

#[test]
fn a_loaded_library_anchors_its_owner_and_another_major_is_refused() {
    in_fresh_process(&[], || {
        let machine = Machine::linux();
        for (root, major) in [("/opt/cuda", 13), ("/elsewhere", 12)] {
            build(&machine, &format!("{root}/lib/libcudart.so.{major}"), "", &[]);
            build(&machine, &format!("{root}/lib/libnvrtc.so.{major}"), "", &[]);
        }
        let selected_before = request(&machine).find().unwrap();
        load(request(&machine).toolkit(machine.path("/elsewhere")), "cudart").unwrap();

        assert_eq!(machine.anchor_of(request(&machine)), "loaded /elsewhere 12");
        assert_eq!(
            load(request(&machine), "nvrtc").unwrap().path(),
            machine.path("/elsewhere/lib/libnvrtc.so.12")
        );
        // SAFETY: the libraries are the test's own.
        let stale = unsafe { selected_before.load("nvrtc") };
        for refused in [stale, load(request(&machine).cuda("13").unwrap(), "nvrtc")] {
            assert_says(
                machine.unroot(refused.unwrap_err()),
                "already has /elsewhere/lib/libcudart.so.12, of CUDA 12",
            );
        }
    });
}

#[test]
fn a_copy_that_is_already_loaded_is_honoured() {
    in_fresh_process(&[], || {
        let machine = Machine::linux();
        let first = build(&machine, "/first/lib/libcublas.so.12", "", &[]);
        build(&machine, "/second/lib/libcublas.so.12", "", &[]);
        load(request(&machine).toolkit(machine.path("/first")), "cublas").unwrap();
        let again = load(request(&machine).toolkit(machine.path("/second")), "cublas").unwrap();
        assert_eq!((again.path(), again.source()), (first.as_path(), Source::Loaded));
    });
}

#[test]
fn a_failure_has_the_loaders_words_and_names_the_missing_leaf() {
    in_fresh_process(&[], || {
        let machine = Machine::linux();
        let (leaf, lt) = ("/gone/libleaf.so.3", "/opt/cuda/lib/libcublasLt.so.12");
        build(&machine, leaf, "", &[]);
        build(&machine, lt, "", &[leaf]);
        build(&machine, "/opt/cuda/lib/libcublas.so.12", "", &[lt]);
        build(&machine, "/gone/libnvJitLink.so.12", "", &[]);
        build(&machine, "/opt/cuda/lib/libcusparse.so.12", "", &["/gone/libnvJitLink.so.12"]);

        let error = load(request(&machine), "cublas").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Load);
        assert_says(&error, "libleaf.so.3: cannot open shared object file");
        assert_says(&error, "libcublasLt.so.12 needs libleaf.so.3, which was not found");
        assert_says(load(request(&machine), "cusparse").unwrap_err(), "--with nvJitLink");
    });
}

#[test]
fn a_truncated_dependency_is_an_error_and_not_a_crash() {
    in_fresh_process(&[], || {
        let machine = Machine::linux();
        let lt = build(&machine, "/opt/cuda/lib/libcublasLt.so.12", "char data[99999] = {1};", &[]);
        let link = [lt.as_os_str(), "-Wl,-rpath,$ORIGIN".as_ref()];
        shared_library(&machine.path("/opt/cuda/lib/libcublas.so.12"), "", &link);
        std::fs::File::options().write(true).open(lt).unwrap().set_len(9000).unwrap();
        assert_says(
            load(request(&machine), "cublas").unwrap_err(),
            "libcublasLt.so.12, which is truncated",
        );
    });
}

#[test]
fn another_platforms_library_is_never_loaded() {
    let machine = Machine::windows().windows_toolkit("/cuda", "13.0").var("CUDA_PATH", "/cuda");
    assert_says(
        load(machine.request(), "cudart").unwrap_err(),
        "libraries for x86_64-windows cannot be loaded",
    );
}

#[test]
fn a_lone_link_to_nvrtc_still_gets_its_builtins() {
    in_fresh_process(&[], || {
        let machine =
            Machine::linux().link("/opt/cuda/lib/libnvrtc.so.13", "../../../real/libnvrtc.so.13");
        build(&machine, "/real/libnvrtc.so.13", "", &[]);
        build(&machine, "/real/libnvrtc-builtins.so.13.0", "", &[]);
        assert_eq!(names(&load(request(&machine), "nvrtc").unwrap()), ["nvrtc-builtins", "nvrtc"]);
    });
}
