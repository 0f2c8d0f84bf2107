//! `cudascout-build`.

use std::fmt::Debug;
use std::path::{Path, PathBuf};

use cudascout::{Toolkit, Version};
use cudascout_build::{Compiled, Cudart, Error, FileOptions, Kernels, Link, Linked, Result, Rpath};

const _: fn(Error) -> cudascout::Error = |same| same;
const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |same| same;
const _: fn(Result<u8, ()>) -> std::result::Result<u8, ()> = |same| same;

// The whole of `cudascout` is re-exported, so a build script needs one dependency.
macro_rules! reexported {
    ($($name:ident),*) => {
        $(const _: fn(cudascout_build::cudascout::$name) -> cudascout::$name = |same| same;)*
    };
}
reexported!(Arch, Error, ErrorKind, Found, Installation, Kind, Os, Platform, Request, Source);
reexported!(Step, Survey, System, Toolkit, Trail, Verdict, Version);
const _: fn(cudascout_build::cudascout::Result<u8>) -> Result<u8> = |same| same;

traits!(Compiled: Clone, Debug, Default);
methods!(Compiled {
    paths: fn(&Self) -> Vec<&Path>,
    toolkit: fn(&Self) -> Option<&Toolkit>,
});

traits!(Cudart: Clone, Copy, Debug, Default, PartialEq, Eq);
variants!(Cudart: Shared, Static, None);

traits!(FileOptions: Clone, Debug, Default);
methods!(FileOptions ['a, P: AsRef<Path>, V: Into<Option<&'a str>>, S: Into<String>] {
    include: fn(Self, P) -> Self,
    define: fn(Self, &str, V) -> Self,
    flag: fn(Self, S) -> Self,
    std: fn(Self, &str) -> Self,
    arch: fn(Self, &str) -> Self,
});

traits!(Kernels: Clone, Debug, Default);
methods!(Kernels [
    'a,
    P: AsRef<Path>,
    Paths: IntoIterator<Item: AsRef<Path>>,
    V: Into<Option<&'a str>>,
    S: Into<String>,
    F: FnOnce(FileOptions) -> FileOptions,
] {
    new: fn() -> Self,
    cuda: fn(Self, &str) -> Self,
    file: fn(Self, P) -> Self,
    files: fn(Self, Paths) -> Self,
    dir: fn(Self, P) -> Self,
    exclude: fn(Self, &str) -> Self,
    include: fn(Self, P) -> Self,
    include_from: fn(Self, &str) -> Self,
    define: fn(Self, &str, V) -> Self,
    std: fn(Self, &str) -> Self,
    flag: fn(Self, S) -> Self,
    default_arch: fn(Self, &str) -> Self,
    configure: fn(Self, &str, F) -> Self,
    device_link: fn(Self) -> Self,
    lto: fn(Self) -> Self,
    cudart: fn(Self, Cudart) -> Self,
    module: fn(Self, &str) -> Self,
    architectures: fn(&Self) -> Result<Vec<u32>>,
    library: fn(&Self, &str) -> Result<Compiled>,
    objects: fn(&Self) -> Result<Compiled>,
    ptx: fn(&Self) -> Result<Compiled>,
    cubin: fn(&Self) -> Result<Compiled>,
    fatbin: fn(&Self) -> Result<Compiled>,
});

traits!(Link: Clone, Debug, Default);
methods!(Link [Names: IntoIterator<Item: Into<String>>] {
    new: fn() -> Self,
    cuda: fn(Self, &str) -> Self,
    libs: fn(Self, Names) -> Self,
    static_libs: fn(Self, Names) -> Self,
    rpath: fn(Self, Rpath) -> Self,
    emit: fn(&Self) -> Result<Linked>,
});

traits!(Linked: Clone, Debug, Default);
methods!(Linked {
    toolkit: fn(&Self) -> Option<&Toolkit>,
    cuda: fn(&Self) -> Option<Version>,
    include_dirs: fn(&Self) -> &[PathBuf],
});

traits!(Rpath: Clone, Debug);
const _: Rpath = Rpath::Toolkit;
const _: fn(PathBuf) -> Rpath = Rpath::Origin;
