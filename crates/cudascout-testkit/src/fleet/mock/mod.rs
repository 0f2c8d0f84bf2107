//! Compiles the mock driver once, and patches copies of it with a driver version and a list of
//! GPUs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use super::{Driver, Fault, Gpu};
use crate::{Run, fixtures, write};

/// The names and the text of the mock driver's C files.
pub(super) const SOURCES: [(&str, &str); 4] = [
    ("driver.c", include_str!("driver.c")),
    ("api.h", include_str!("api.h")),
    ("ptx.h", include_str!("ptx.h")),
    ("settings.h", include_str!("settings.h")),
];

/// The bytes in the compiled mock driver that each copy overwrites with its version and GPUs. This
/// constant and the next two must match `settings.h`.
const PLACEHOLDER: &[u8] = b"the mock driver's settings go here";
const SETTINGS_SIZE: usize = 4096;
const MAX_GPUS_OR_FAULTS: usize = 16;

/// The Windows version resource of the mock `nvcuda.dll`. Each copy overwrites the zeros with its
/// driver's version.
const RESOURCE: &str = "1 VERSIONINFO FILEVERSION 0,0,0,0 PRODUCTVERSION 0,0,0,0 FILETYPE 2 {}\n";

/// Returns a mock driver that this process can load: `libcuda.so.1` on Linux, and `nvcuda.dll` on
/// Windows.
pub fn library(driver: &Driver, gpus: &[Gpu]) -> Vec<u8> {
    static COMPILED: OnceLock<Vec<u8>> = OnceLock::new();
    let compile = if cfg!(windows) { compile_for_windows } else { compile_for_linux };
    configured(COMPILED.get_or_init(|| fs::read(compile()).unwrap()).clone(), driver, gpus)
}

/// Returns a Linux mock driver that exports every function of a real driver, so that real packages
/// can be imported. The extra functions return `CUDA_ERROR_NOT_SUPPORTED`.
pub fn library_with_whole_api(driver: &Driver, gpus: &[Gpu]) -> Vec<u8> {
    const BUILD: &str = "cc -shared -fPIC -O1 -s -Wl,-soname,libcuda.so.1,-Bsymbolic driver.c rest.c -o libcuda.so.1";
    let define =
        |name: &String| format!("__attribute__((weak)) int {name}(void) {{ return 801; }}\n");
    let rest = String::from_iter(functions_of_real_driver().iter().map(define));
    let folder =
        build("mock-driver-whole", &[&SOURCES[..], &[("rest.c", &rest)]].concat(), &[BUILD]);
    configured(fs::read(folder.join("libcuda.so.1")).unwrap(), driver, gpus)
}

/// Returns the names of the functions that a real driver exports.
pub fn functions_of_real_driver() -> Vec<String> {
    let real = fixtures::CONDA_13.prefix().join("cuda-compat/libcuda.so.1");
    let listed = Run::ok(
        Command::new("nm").args(["--dynamic", "--defined-only", "--format=just-symbols"]).arg(real),
    );
    listed.lines().filter(|name| name.starts_with("cu")).map(str::to_owned).collect()
}

/// Returns a loadable mock `nvcuda.dll`, with the driver's version in its resources. Building it on
/// Linux needs MinGW.
pub fn windows_library(driver: &Driver, gpus: &[Gpu]) -> Vec<u8> {
    const FIXED_FILE_INFO: [u8; 8] = [0xbd, 0x04, 0xef, 0xfe, 0, 0, 1, 0];
    let mut file = configured(fs::read(compile_for_windows()).unwrap(), driver, gpus);
    let [major, minor, build, revision] = driver.windows_version();
    let numbers = [minor, major, revision, build].map(u16::to_le_bytes).concat().repeat(2);
    let start = position(&file, &FIXED_FILE_INFO) + FIXED_FILE_INFO.len();
    file[start..][..numbers.len()].copy_from_slice(&numbers);
    file
}

/// Compiles the DLL, unless it is cached. gcc cannot run under Wine, so call this before starting
/// tests there.
pub fn compile_for_windows() -> PathBuf {
    const BUILD: [&str; 2] = [
        "x86_64-w64-mingw32-windres version.rc version.o",
        "x86_64-w64-mingw32-gcc -shared -O1 -s -static-libgcc driver.c version.o -o nvcuda.dll",
    ];
    let sources = [&SOURCES[..], &[("version.rc", RESOURCE)]].concat();
    build("mock-driver-windows", &sources, &BUILD).join("nvcuda.dll")
}

fn compile_for_linux() -> PathBuf {
    const BUILD: &str =
        "cc -shared -fPIC -O1 -s -Wl,-soname,libcuda.so.1,-Bsymbolic driver.c -o libcuda.so.1";
    let name = format!("mock-driver-{}", std::env::consts::ARCH);
    build(&name, &SOURCES, &[BUILD]).join("libcuda.so.1")
}

/// Returns a cached folder in which `commands` were run on `sources`.
pub(super) fn build(name: &str, sources: &[(&str, &str)], commands: &[&str]) -> PathBuf {
    // FNV-1a, because the tests for Wine are built by another Rust version, whose standard hasher
    // may differ.
    let texts = sources.iter().map(|(_, text)| text).chain(commands);
    let digest =
        texts.flat_map(|text| text.bytes()).fold(0xcbf2_9ce4_8422_2325_u64, |sum, byte| {
            (sum ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    fixtures::once(name, &format!("compiled from sources {digest:016x}"), |folder: &Path| {
        sources.iter().for_each(|(name, text)| write(folder.join(name), text));
        for command in commands {
            let (program, arguments) = command.split_once(' ').unwrap();
            Run::ok(Command::new(program).args(arguments.split(' ')).current_dir(folder));
        }
    })
}

fn configured(mut file: Vec<u8>, driver: &Driver, gpus: &[Gpu]) -> Vec<u8> {
    assert!(gpus.len().max(driver.faults.len()) <= MAX_GPUS_OR_FAULTS);
    let mut settings = format!("driver {} {}\n", driver.cuda, driver.init);
    for gpu @ Gpu { name, sm, compute_mode, .. } in gpus {
        let (integrated, uuid) = (u8::from(gpu.integrated), gpu.uuid());
        settings += &format!("gpu {sm} {integrated} {compute_mode} {uuid} {name}\n");
    }
    for fault in driver.faults {
        settings += &match fault {
            Fault::Fails(function, status) => format!("fault {function} {status} -1\n"),
            Fault::FailsOn(gpu, function, status) => format!("fault {function} {status} {gpu}\n"),
            Fault::WrongResult => "fault result 1 -1\n".to_owned(),
            Fault::WrongResultOn(gpu) => format!("fault result 1 {gpu}\n"),
            Fault::Crashes => "crash\n".to_owned(),
            Fault::Hangs => "hang\n".to_owned(),
        };
    }
    assert!(settings.len() < SETTINGS_SIZE);
    let start = position(&file, PLACEHOLDER);
    file[start..][..SETTINGS_SIZE].fill(0);
    file[start..][..settings.len()].copy_from_slice(settings.as_bytes());
    file
}

fn position(file: &[u8], bytes: &[u8]) -> usize {
    file.windows(bytes.len()).position(|window| window == bytes).unwrap()
}
