//! What NVIDIA ships, as data: one entry per component, and no logic in the entries.

mod add_ons;
mod declare;
mod file_name;
mod kind;
mod names;
mod packages;
mod toolkit;
mod wheel_folders;

use std::fmt;
use std::ops::Deref;

use cudascout_base::Os;

pub use file_name::{LibraryName, identify_library};
pub use file_name::{dll_version, may_be_known};
pub use kind::Kind;
pub use names::{lookup, lookup_need, lookup_needs};
pub use packages::{
    CUDA_11_COMPILER, Package, Registry, component_of_wheel, install_hint, install_name,
    package_for, wheel_name,
};
pub use wheel_folders::{wheel_lacks_soname, wheel_library_folder, wheels_end_before};

/// One thing that NVIDIA ships, such as cuBLAS.
pub struct Component {
    /// What `--need` and `--with` call it.
    pub name: &'static str,
    /// The first is what a need for the component asks for.
    pub parts: &'static [Part],
    /// How it is numbered.
    pub versioning: Versioning,
    /// The first CUDA major that has it.
    pub since: u32,
    /// The wheels that hold it, less any `-cuNN` suffix. The first is the name from CUDA 13 on, and the
    /// last the name before that.
    pub wheels: &'static [&'static str],
    /// The first release that has those wheels, if earlier ones have the component too.
    pub wheels_since: [u32; 2],
    /// The conda packages that hold it, less any `-dev` or `-static` suffix. The first is installed.
    pub conda: &'static [&'static str],
    /// Its folder in `site-packages`, if that is not below `nvidia`.
    pub wheel_folder: Option<&'static str>,
    /// A variable that names a root for this component alone.
    pub variable: Option<&'static str>,
    /// Where its headers state its version, if they do.
    pub macros: Option<VersionMacros>,
}

impl Component {
    /// Whether programs that can use it mostly run without it, as they do without NCCL.
    pub fn is_optional(&self) -> bool {
        match self.versioning {
            Versioning::Separate | Versioning::Portable => self.name != "cudnn",
            _ => ["cufile", "cupti", "nvtx"].contains(&self.name),
        }
    }
}

/// How a component's versions relate to CUDA's releases.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Versioning {
    /// Numbered like the CUDA release that it is part of.
    Release,
    /// Part of the toolkit, but with numbers of its own.
    Own,
    /// Released apart from the toolkit, in a build for each CUDA major.
    Separate,
    /// Released apart from the toolkit, in one build that serves every major.
    Portable,
}

/// Where a header states the component's version.
pub struct VersionMacros {
    /// Headers beside the marker; the first that has the macros counts.
    pub headers: &'static [&'static str],
    /// One macro for each number, in the order of the header, or a single one that holds `1000 * major + 10 * minor`.
    pub names: &'static [&'static str],
}

/// One file, or one set of headers, that can be asked for.
#[derive(Clone, Copy)]
pub struct Part {
    /// Its kind.
    pub kind: Kind,
    /// What `find` calls it.
    pub name: &'static str,
    /// The stem of the file's name; for headers and bitcode, the whole of it.
    file: &'static str,
    windows_file: Option<&'static str>,
    /// Parts of the same kind to load, or to link, before this one.
    pub needs: &'static [&'static str],
    /// How the names start of the libraries beside this one that it opens on first use.
    pub companions: Option<&'static str>,
    /// What belongs to a header set besides its marker. A `*` at the end stands for any text.
    pub claims: &'static [&'static str],
    /// What the number in its file's name says.
    pub numbering: Numbering,
    /// Which parts it must come with.
    pub tie: Tie,
    /// Its own symbols must win over those already in the process.
    pub deep_bind: bool,
}

/// What the number in a shared library's name says about CUDA.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    /// Nothing: one number serves several majors.
    Unrelated,
    /// It is the CUDA major, less this much.
    Major {
        /// 1 for cuFFT, whose `libcufft.so.11` is of CUDA 12.
        behind: u32,
    },
    /// It is the CUDA major and minor.
    Release,
}

/// Which other parts a part must come with.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// Comes from any installation of the right major.
    Free,
    /// Comes from the same release as the rest of its group.
    Member(Group),
    /// Comes with the group if it is there, and otherwise from anywhere.
    Follower(Group),
    /// Follows the compiler, when there is something to compile.
    CompilerHeaders,
    /// Follows a newer compiler, when there is something to compile.
    Runtime,
    /// Comes from the system, never from a toolkit.
    Driver,
}

/// Parts that must match, and so move together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    /// nvcc, and what it runs and includes.
    Compiler,
    /// cuBLAS and cuBLASLt.
    Cublas,
    /// NVRTC and its builtins.
    Nvrtc,
    /// cuDNN and its sub-libraries.
    Cudnn,
}

impl Group {
    /// What people call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compiler => "compiler",
            Self::Cublas => "cuBLAS",
            Self::Nvrtc => "NVRTC",
            Self::Cudnn => "cuDNN",
        }
    }

    /// Each way for the group to be complete. The first part of each leads the group.
    pub fn complete_sets(self) -> Vec<Vec<Entry>> {
        let libs = |names: &[&str]| names.iter().map(|name| entry(Kind::Lib, name)).collect();
        match self {
            Self::Compiler => {
                vec![toolkit::COMPILER.iter().map(|(kind, name)| entry(*kind, name)).collect()]
            }
            Self::Cublas => vec![libs(&["cublas", "cublasLt"])],
            Self::Nvrtc => vec![libs(&["nvrtc", "nvrtc-builtins"])],
            Self::Cudnn => add_ons::CUDNN_FAMILIES.iter().map(|family| libs(family)).collect(),
        }
    }
}

/// A part, and the component that it belongs to.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The component.
    pub component: &'static Component,
    part: &'static Part,
}

impl Entry {
    /// What tells it from every other entry.
    pub fn key(self) -> (Kind, &'static str) {
        (self.kind, self.name)
    }

    /// Whether NVIDIA makes it for an operating system.
    pub fn exists_on(self, os: Os) -> bool {
        os == Os::Linux || self.windows_file.is_some()
    }

    /// The group that it is a member or a follower of.
    pub fn group(self) -> Option<Group> {
        match self.tie {
            Tie::Member(group) | Tie::Follower(group) => Some(group),
            _ => None,
        }
    }

    /// The parts that it needs.
    pub fn dependencies(self) -> impl Iterator<Item = Entry> {
        self.part.needs.iter().map(move |name| entry(self.kind, name))
    }

    /// The parts that need it.
    pub fn dependants(self) -> impl Iterator<Item = Entry> {
        entries().filter(move |other| other.kind == self.kind && other.needs.contains(&self.name))
    }
}

impl Deref for Entry {
    type Target = Part;

    fn deref(&self) -> &Part {
        self.part
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            Kind::Header => write!(f, "{} headers", self.name),
            Kind::Bitcode => f.write_str(self.file),
            _ => f.write_str(self.name),
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// Every component: the toolkit's, then the add-ons.
pub fn components() -> impl Iterator<Item = &'static Component> {
    toolkit::COMPONENTS.iter().chain(add_ons::COMPONENTS)
}

/// Every part of every component.
pub fn entries() -> impl Iterator<Item = Entry> {
    components().flat_map(Component::entries)
}

/// The entry for a name that the code or the catalog itself spells out.
pub fn entry(kind: Kind, name: &str) -> Entry {
    let entry = entries().find(|entry| entry.kind == kind && entry.name == name);
    entry.unwrap_or_else(|| panic!("the catalog has no {kind} {name}"))
}

impl Component {
    /// Whether it is released apart from the toolkit.
    pub fn is_add_on(&self) -> bool {
        matches!(self.versioning, Versioning::Separate | Versioning::Portable)
    }

    /// Whether the GPUs that it serves are those that its CUDA release knows, as for cuBLAS and NVRTC.
    /// That is not so for the runtime, or for add-ons such as cuDNN.
    pub fn serves_gpus_of_release(&self) -> bool {
        self.versioning == Versioning::Own || self.name == "nvrtc"
    }

    /// Its parts.
    pub fn entries(&'static self) -> impl Iterator<Item = Entry> {
        self.parts.iter().map(move |part| Entry { component: self, part })
    }
}
