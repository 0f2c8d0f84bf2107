//! `bundle` on a wheel, with NVIDIA's real wheels and auditwheel. `cargo xtask wheels` adds the
//! build backends and the installers.

mod pip {
    use std::fs;

    use cudascout_catalog::{Kind, wheel_library_folder};
    use cudascout_testkit::fixtures::{WHEEL_TOOLS, WHEELS_12, WHEELS_13};
    use cudascout_testkit::{
        Run, TestWheel, assert_says, bare_command, files_below, install_wheel, write,
    };

    use crate::support::Workbench;

    /// It compiles a kernel, for which NVRTC opens its builtins, and calls cuSPARSE, which links nvJitLink.
    const EXTENSION: &str = r#"#include <cusparse.h>
        #include <nvrtc.h>
        int other(void);
        int go(void) {
            nvrtcProgram program;
            int major;
            nvrtcCreateProgram(&program, "__global__ void k() {}", "k.cu", 0, 0, 0);
            return nvrtcCompileProgram(program, 0, 0) + cusparseGetProperty(MAJOR_VERSION, &major) + other();
        }"#;

    #[test]
    #[ignore = "fetches wheels"]
    fn auditwheel_copies_the_other_libraries_and_cuda_comes_from_nvidias_wheels() {
        for toolkit in [&WHEELS_12, &WHEELS_13] {
            let bench = Workbench::new(&[toolkit]);
            write(bench.path("ext.c"), EXTENSION);
            write(bench.path("build/other.c"), "int other(void) { return 7; }");
            bench.shell(
                "",
                "cc -shared -fPIC build/other.c -o build/libother.so -Wl,-soname,libother.so
                 cc -shared -fPIC ext.c -o ext.so -lnvrtc -lcusparse build/libother.so -Wl,-rpath,$PWD/build
                 printf payload >>ext.so",
            );
            write(
                bench.path(TestWheel::NAME),
                TestWheel::with_extension(&bench.path("ext.so")).bytes(),
            );

            let mut bundle = bench.cudascout(&format!("bundle {} -o out", TestWheel::NAME));
            let made = Run::of(bundle.env("PATH", WHEEL_TOOLS.prefix().join("bin")));
            assert_eq!((made.status, made.stderr.lines().count()), (Some(0), 1), "{made:?}");
            assert_says(&made.stderr, "app/ext.so has data after its ELF image");
            assert_says(&made.stdout, "manylinux");
            assert_says(&made.stdout, "requires  nvidia-nvjitlink");
            let wheel = &files_below(&bench.path("out"))[0];
            let why = Run::ok(bench.cudascout("why").arg(wheel));
            assert_says(why, "no errors, no warnings");

            Run::ok(bench.command("rm").args(["-r", "build", "data"]));
            install_wheel(wheel, &bench.path("site"));
            assert_eq!(fs::read_dir(bench.path("site/app.libs")).unwrap().count(), 1);
            assert!(fs::read(bench.path("site/app/ext.so")).unwrap().ends_with(b"payload"));
            let nvidia = toolkit.site_packages().join("nvidia");
            std::os::unix::fs::symlink(nvidia, bench.path("site/nvidia")).unwrap();
            let call = "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).go())";
            let mut python = bare_command("python3");
            assert_eq!(Run::ok(python.args(["-c", call]).arg(bench.path("site/app/ext.so"))), "7");
        }
    }

    #[test]
    #[ignore = "fetches wheels"]
    fn the_catalog_has_the_folder_of_each_library_in_nvidias_wheels() {
        for (toolkit, major) in [(&WHEELS_12, 12), (&WHEELS_13, 13)] {
            let (site, mut count) = (toolkit.site_packages(), 0);
            for file in files_below(&site.join("nvidia")) {
                let name = file.file_name().unwrap().to_str().unwrap();
                let library = cudascout_catalog::identify_library(name, cudascout_base::Os::Linux);
                let Some(library) = library.filter(|it| it.entry.kind == Kind::Lib) else {
                    continue;
                };
                if let Some(folder) = wheel_library_folder(library.entry.component, major) {
                    assert!(site.join(&folder).join(name).exists(), "{name} is not in {folder}");
                    count += 1;
                }
            }
            assert!(count > 20, "only {count} libraries of CUDA {major} were checked");
        }
    }
}
