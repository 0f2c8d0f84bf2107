//! Python packages that build on NVIDIA's libraries, tested with small fakes. `cargo xtask stacks`
//! tests the real packages.

mod compilers;
mod imports;
mod loading;
mod projects;
mod torch_builds;

use cudascout_testkit::{Machine, fake_binary, fleet, write};

use crate::doctor::packages::{SITE, package};
use crate::why::build;

/// The mangled name of `c10::cuda::check(int)`, which the fake PyTorch defines.
const CHECK: &str = "_ZN3c104cuda5checkEi";
/// The mangled name of `c10::cuda::check(int, bool)`, as an older PyTorch defined it.
const OLD_CHECK: &str = "_ZN3c104cuda5checkEib";

/// Adds a fake PyTorch 2.16 for CUDA 13.2, and its CUDA runtime, to the `site-packages` at `site`.
fn with_torch(machine: Machine, site: &str) -> Machine {
    let files = "__init__.py version.py lib/libc10_cuda.so lib/libtorch_cuda.so";
    let machine = (machine.wheels(site, "13.2").wheel(site, "torch-2.16.0", "torch", files)).file(
        &format!("{site}/torch/version.py"),
        "__version__ = '2.16.0+cu132'\ncuda: Optional[str] = '13.2'\n",
    );
    build(&machine, "/links/libcudart.so.13", "", "");
    build(&machine, "/links/libcudart.so.12", "", "");
    let link = "/links/libcudart.so.13 -Wl,-rpath,$ORIGIN/../../nvidia/cu13/lib";
    build(
        &machine,
        &format!("{site}/torch/lib/libc10_cuda.so"),
        &format!("void {CHECK}(void) {{}}"),
        link,
    );
    build(&machine, "/links/libc10_cuda.so", "", "");
    machine
}

/// Returns a working machine whose Python environment has the fake PyTorch 2.16.
fn torch_venv() -> Machine {
    let host = fleet::RTX_4090.with_driver("595.45.04", 13020);
    with_torch(host.install_on(Machine::linux()).venv("/venv").var("VIRTUAL_ENV", "/venv"), SITE)
}

/// Builds an extension that calls `symbol` and links the runtime of a CUDA major. It has no search
/// path.
fn build_extension(machine: &Machine, path: &str, symbol: &str, major: u32) {
    let source = format!("void {symbol}(void); void go(void) {{ {symbol}(); }}");
    build(machine, path, &source, &format!("/links/libc10_cuda.so /links/libcudart.so.{major}"));
}

/// Adds a package such as `torchvision-0.26.0`, whose `_C.so` calls `symbol` and links the runtime
/// of a CUDA major.
fn extension(machine: Machine, name: &str, requires: &[&str], symbol: &str, major: u32) -> Machine {
    let machine = package(machine, name, &[("_C.so", &[])], requires);
    build_extension(
        &machine,
        &format!("{SITE}/{}/_C.so", name.split('-').next().unwrap()),
        symbol,
        major,
    );
    machine
}

/// Adds a file to a package, and lists it in the package's `RECORD`.
fn with_file(machine: Machine, package: &str, path: &str, contents: &str) -> Machine {
    let record = machine.path(&format!("{SITE}/{package}.dist-info/RECORD"));
    write(&record, format!("{}\n{path},,\n", std::fs::read_to_string(&record).unwrap_or_default()));
    machine.file(&format!("{SITE}/{path}"), contents)
}

/// Builds a library that has code for one GPU.
fn build_for_gpu(machine: &Machine, path: &str, gpu: usize, link: &str) {
    write(machine.path("/k.fatbin"), fake_binary::fatbin(&[gpu]));
    let source = format!(
        "asm(\".section .nv_fatbin,\\\"a\\\"\\n.incbin \\\"{}\\\"\\n.text\");",
        machine.path("/k.fatbin").display()
    );
    build(machine, path, &source, link);
}
