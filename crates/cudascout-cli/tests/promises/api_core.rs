//! `cudascout`, without its features.

use std::ffi::{OsStr, OsString};
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::path::Path;
use std::slice;
use std::str::FromStr;

use cudascout::{
    Arch, Error, ErrorKind, Found, Installation, Kind, Os, Platform, Request, Result, Source, Step,
    Survey, System, Toolkit, Trail, Verdict, Version,
};

const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |same| same;
const _: fn(Result<u8, ()>) -> std::result::Result<u8, ()> = |same| same;

traits!(Arch: Clone, Copy, Debug, PartialEq, Eq, Hash, Display);
variants!(Arch: X86_64, Aarch64);

traits!(Error: Clone, Display, Debug, std::error::Error);
methods!(Error {
    kind: fn(&Self) -> ErrorKind,
    message: fn(&Self) -> &str,
    trail: fn(&Self) -> &Trail,
    help: fn(&Self) -> Option<&str>,
});

traits!(ErrorKind: Clone, Copy, Debug, PartialEq, Eq);
variants!(ErrorKind: InvalidInput, NotFound, Load, Io, Tool, Unsupported);
methods!(ErrorKind {
    as_str: fn(Self) -> &'static str,
});

traits!(Found: Clone, Debug);
methods!(Found {
    kind: fn(&Self) -> Kind,
    name: fn(&Self) -> &'static str,
    path: fn(&Self) -> &Path,
    version: fn(&Self) -> Option<Version>,
    cuda: fn(&Self) -> Option<Version>,
    source: fn(&Self) -> Source,
    via: fn(&Self) -> &str,
    installation: fn(&Self) -> &Installation,
    is_borrowed: fn(&Self) -> bool,
    trail: fn(&Self) -> &Trail,
});
iterator!(Found::warnings: fn(&'a Found) -> &'a Step);

traits!(Installation: Clone, PartialEq, Eq, Debug);
methods!(Installation {
    source: fn(&Self) -> Source,
    via: fn(&Self) -> &str,
    root: fn(&Self) -> &Path,
    cuda: fn(&Self) -> Option<Version>,
    components: fn(&Self) -> Vec<&'static str>,
});

traits!(Kind: Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, FromStr<Err = Error>);
variants!(Kind: Lib, Header, Tool, Static, Bitcode);
methods!(Kind {
    as_str: fn(Self) -> &'static str,
});
iterator!(Kind::names: fn(Kind) -> &'static str);
const _: &&[Kind] = &Kind::ALL;

traits!(Os: Clone, Copy, Debug, PartialEq, Eq, Hash);
variants!(Os: Linux, Windows);

traits!(Platform: Clone, Copy, Debug, PartialEq, Eq, Hash, FromStr<Err = Error>, Display);
methods!(Platform {
    new: fn(Os, Arch) -> Self,
    current: fn() -> Result<Self>,
    os: fn(Self) -> Os,
    arch: fn(Self) -> Arch,
});
const LINUX: Platform = Platform::new(Os::Linux, Arch::X86_64);
// A constant is a pattern only while `PartialEq` is derived.
const _: () = assert!(matches!(LINUX, LINUX));

traits!(Request: Clone, Debug, Default);
methods!(Request [S: Into<String>, P: AsRef<Path>] {
    new: fn() -> Self,
    cuda: fn(Self, &str) -> Result<Self>,
    need: fn(Self, S) -> Self,
    toolkit: fn(Self, P) -> Self,
    python: fn(Self, P) -> Self,
    for_compiling: fn(Self) -> Self,
    system: fn(Self, System) -> Self,
    find: fn(&Self) -> Result<Toolkit>,
    survey: fn(&Self) -> Result<Survey>,
    locate: fn(&Self, Kind, &str) -> Result<Found>,
});

traits!(Source: Clone, Copy, Debug, PartialEq, Eq, Hash, Display);
variants!(Source: Loaded, Pinned, Variable, Wheels, Conda, Nix, Path, Loader, Managed, System);
methods!(Source {
    as_str: fn(Self) -> &'static str,
});

traits!(Step: Clone, Debug, PartialEq, Eq, Display);
methods!(Step {
    verdict: fn(&Self) -> Verdict,
    source: fn(&Self) -> Source,
    path: fn(&Self) -> Option<&Path>,
    cuda: fn(&Self) -> Option<Version>,
    reason: fn(&Self) -> &str,
});

traits!(Survey: Debug);
methods!(Survey {
    installations: fn(&Self) -> &[Installation],
    toolkit: fn(&Self) -> Result<&Toolkit>,
    driver: fn(&Self) -> Result<Found>,
    trail: fn(&Self) -> Trail,
});

traits!(System: Clone, Debug);
methods!(System [N: AsRef<OsStr>, V: Into<OsString>, P: AsRef<Path>] {
    new: fn(Platform) -> Self,
    current: fn() -> Result<Self>,
    with_var: fn(Self, N, V) -> Self,
    without_var: fn(Self, N) -> Self,
    with_target: fn(Self, Platform) -> Self,
    with_sysroot: fn(Self, P) -> Self,
    host: fn(&Self) -> Platform,
    target: fn(&Self) -> Platform,
});

traits!(Toolkit: Clone, Debug);
methods!(Toolkit {
    anchor: fn(&Self) -> &Installation,
    cuda: fn(&Self) -> Option<Version>,
    trail: fn(&Self) -> &Trail,
    system: fn(&Self) -> &System,
    lib: fn(&Self, &str) -> Result<Found>,
    header: fn(&Self, &str) -> Result<Found>,
    tool: fn(&Self, &str) -> Result<Found>,
    static_lib: fn(&Self, &str) -> Result<Found>,
    bitcode: fn(&Self, &str) -> Result<Found>,
    locate: fn(&Self, Kind, &str) -> Result<Found>,
    locate_all: fn(&Self, Kind, &str) -> Result<Vec<Found>>,
});

traits!(Trail: Clone, Debug, Default, PartialEq, Eq);
methods!(Trail {
    steps: fn(&Self) -> &[Step],
});
iterator!(Trail::warnings: fn(&'a Trail) -> &'a Step);
traits!(&'static Trail: IntoIterator<Item = &'static Step>);
const _: fn(&Trail) -> slice::Iter<'_, Step> = |trail| IntoIterator::into_iter(trail);

traits!(Verdict: Clone, Copy, Debug, PartialEq, Eq, Display);
variants!(Verdict: Selected, Found, Borrowed, Skipped, Empty, Warning, Note);

traits!(Version: Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, FromStr<Err = Error>, Display, Debug);
methods!(Version {
    major: fn(&Self) -> u32,
    minor: fn(&Self) -> Option<u32>,
    numbers: fn(&Self) -> &[u32],
});
