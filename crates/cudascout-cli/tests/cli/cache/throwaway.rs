//! Checks that builds hit the cache although pip, uv and `build` run them in randomly named
//! folders.

mod pip {
    use cudascout_testkit::fixtures::{PYTHON_BUILDERS, UV, WHEELS_13};
    use cudascout_testkit::{Run, write};

    use crate::cache::oracle::Nvcc;

    /// A `setup.py` that names each file by its absolute path, as PyTorch's builder does. pybind11
    /// stands in for PyTorch's headers.
    const SETUP: &str = r#"
import os, subprocess, pybind11, setuptools
from setuptools.command.build_ext import build_ext

class Build(build_ext):
    def build_extension(self, extension):
        flags = ["-c", "-lineinfo", "-Xcompiler=-fPIC", "-I" + pybind11.get_include()]
        subprocess.check_call(["nvcc", *flags, os.path.abspath("k.cu"), "-o", "k.o"])
        extension.extra_objects = ["k.o"]
        super().build_extension(extension)

extension = setuptools.Extension("app", ["c.cpp"], include_dirs=[pybind11.get_include(), os.getcwd()])
setuptools.setup(name="app", version="1", ext_modules=[extension], cmdclass={"build_ext": Build})
"#;

    #[test]
    #[ignore = "fetches wheels"]
    fn a_second_install_compiles_nothing_with_each_installer() {
        let nvcc = Nvcc::new(&WHEELS_13);
        let header = "#include <pybind11/detail/pybind11_namespace_macros.h>\n";
        for (name, text) in [
            ("setup.py", SETUP),
            ("MANIFEST.in", "include *.cu *.h"),
            ("pyproject.toml", "[build-system]\nrequires = ['setuptools', 'pybind11==3.0.1']"),
            ("own.h", "const char *place = __FILE__;"),
            ("c.cpp", &format!("{header}#include <own.h>")),
            (
                "k.cu",
                &format!(
                    "{header}namespace {{ __global__ void k() {{}} }} void f() {{ k<<<1, 1>>>(); }}"
                ),
            ),
        ] {
            write(nvcc.bench.path("app").join(name), text);
        }
        Run::ok(nvcc.bench.command("tar").args(["-czf", "app-1.tar.gz", "app"]));
        let (python, uv) = (PYTHON_BUILDERS.python(), UV.prefix().join("bin/uv"));
        let pip =
            format!("{python:?} -m pip install --no-deps --upgrade --target out app-1.tar.gz");
        let uv = format!(
            "UV_CACHE_DIR=$(mktemp -d -p .) {uv:?} pip install --reinstall --target out app-1.tar.gz"
        );
        let unpacked =
            format!("{python:?} -m build -o dist app; {python:?} -m zipfile -e dist/*.whl out");
        let counts = || ["hits", "misses"].map(|name| nvcc.stats()[name].as_u64().unwrap());
        for install in [&format!("{pip} --no-build-isolation"), &pip, &uv, &unpacked] {
            let script = format!("rm -rf out; {install}; grep -c /cudascout/source/ out/*.so");
            nvcc.bench.shell("--cache", &script);
            let [hits, misses] = counts();
            nvcc.bench.shell("--cache", &script);
            assert_eq!(counts(), [hits + 2, misses], "{install}");
        }
        let exact = format!(
            "CUDASCOUT_PORTABLE=0 {pip} --no-build-isolation; grep -c /pip-req-build- out/*.so"
        );
        nvcc.bench.shell("--cache", &exact);
    }
}
