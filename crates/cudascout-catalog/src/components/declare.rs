//! `const` constructors and builder methods, which keep the catalog's entries short.

use super::{Component, Kind, Numbering, Part, Tie, VersionMacros, Versioning};

type Names = &'static [&'static str];

pub const fn component(
    name: &'static str,
    versioning: Versioning,
    parts: &'static [Part],
) -> Component {
    let (wheel_folder, variable, macros) = (None, None, None);
    Component {
        name,
        parts,
        versioning,
        since: 0,
        wheels: &[],
        wheels_since: [0, 0],
        conda: &[],
        wheel_folder,
        variable,
        macros,
    }
}

impl Component {
    pub(super) const fn packages(self, wheels: Names, conda: Names) -> Self {
        Self { wheels, conda, ..self }
    }

    pub(super) const fn since(self, since: u32) -> Self {
        Self { since, ..self }
    }

    pub(super) const fn wheels_since(self, major: u32, minor: u32) -> Self {
        Self { wheels_since: [major, minor], ..self }
    }

    pub(super) const fn wheel_folder(self, folder: &'static str) -> Self {
        Self { wheel_folder: Some(folder), ..self }
    }

    pub(super) const fn variable(self, name: &'static str) -> Self {
        Self { variable: Some(name), ..self }
    }

    pub(super) const fn macros(self, headers: Names, names: Names) -> Self {
        Self { macros: Some(VersionMacros { headers, names }), ..self }
    }
}

const fn part(kind: Kind, name: &'static str, file: &'static str) -> Part {
    Part {
        kind,
        name,
        file,
        windows_file: Some(file),
        needs: &[],
        companions: None,
        claims: &[],
        numbering: Numbering::Unrelated,
        tie: Tie::Free,
        deep_bind: false,
    }
}

pub const fn lib(name: &'static str) -> Part {
    part(Kind::Lib, name, name)
}

/// Declares a shared library whose file name ends in the CUDA major, such as `libcudart.so.12`.
pub const fn major_lib(name: &'static str) -> Part {
    lib(name).numbering(Numbering::Major { behind: 0 })
}

/// Declares a set of headers. `marker` is the header whose presence shows that the set is
/// installed.
pub const fn header(name: &'static str, marker: &'static str) -> Part {
    part(Kind::Header, name, marker)
}

pub const fn tool(name: &'static str) -> Part {
    part(Kind::Tool, name, name)
}

pub const fn archive(name: &'static str) -> Part {
    part(Kind::Static, name, name)
}

/// Declares a static library that exists only on Linux and needs `culibos`, the toolkit's
/// portability layer.
pub const fn math_archive(name: &'static str) -> Part {
    archive(name).linux_only().needs(&["culibos"])
}

pub const fn bitcode(name: &'static str, file: &'static str) -> Part {
    part(Kind::Bitcode, name, file)
}

impl Part {
    pub(super) const fn files(self, linux: &'static str, windows: &'static str) -> Self {
        Self { file: linux, windows_file: Some(windows), ..self }
    }

    pub(super) const fn linux_only(self) -> Self {
        Self { windows_file: None, ..self }
    }

    pub(super) const fn needs(self, needs: Names) -> Self {
        Self { needs, ..self }
    }

    pub(super) const fn opens_later(self, prefix: &'static str) -> Self {
        Self { companions: Some(prefix), ..self }
    }

    pub(super) const fn claims(self, claims: Names) -> Self {
        Self { claims, ..self }
    }

    pub(super) const fn numbering(self, numbering: Numbering) -> Self {
        Self { numbering, ..self }
    }

    pub(super) const fn tie(self, tie: Tie) -> Self {
        Self { tie, ..self }
    }

    pub(super) const fn deep_bind(self) -> Self {
        Self { deep_bind: true, ..self }
    }
}
