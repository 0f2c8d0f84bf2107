//! The catalog of what NVIDIA ships, as plain data.
//!
//! A [`Component`] is a product such as cuBLAS. Each of its libraries, tools and header sets is a
//! [`Part`]. An [`Entry`] is a part together with its component.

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
pub use wheel_folders::{first_wheel_without, wheel_lacks_soname, wheel_library_folder};

/// A product that NVIDIA ships, such as cuBLAS, with its libraries, headers and tools.
pub struct Component {
    /// The component's name in `--need` and `--with`.
    pub name: &'static str,
    /// The component's libraries, headers and tools. A toolkit satisfies `--need` for the component
    /// if it has the first of them.
    pub parts: &'static [Part],
    /// How the component's version relates to the CUDA release.
    pub versioning: Versioning,
    /// The first CUDA major that has the component.
    pub since: u32,
    /// The names of the wheels that contain the component, without any `-cuNN` suffix. The first is
    /// the name from CUDA 13 on, and the last is the name before that.
    pub wheels: &'static [&'static str],
    /// The first CUDA release with wheels of the component, if the component is older than its
    /// wheels.
    pub wheels_since: [u32; 2],
    /// The names of the conda packages that contain the component, without any `-dev` or `-static`
    /// suffix. The first is the one to install.
    pub conda: &'static [&'static str],
    /// The component's folder in `site-packages`, if it is not below `nvidia`.
    pub wheel_folder: Option<&'static str>,
    /// An environment variable that names a root for this component only, such as `CUDNN_PATH`.
    pub variable: Option<&'static str>,
    /// The macros in the component's headers that give its version, if there are any.
    pub macros: Option<VersionMacros>,
}

impl Component {
    /// Returns whether most programs that can use the component also run without it, as with NCCL.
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
    /// Part of the toolkit, with the same version as the CUDA release, like nvcc.
    Release,
    /// Part of the toolkit, but with version numbers of its own, like cuBLAS.
    Own,
    /// Released separately from the toolkit, with a build for each CUDA major, like cuDNN.
    Separate,
    /// Released separately from the toolkit, with one build for all CUDA majors, like CUTLASS.
    Portable,
}

/// The preprocessor macros that give a component's version.
pub struct VersionMacros {
    /// The headers to look in, relative to the include folder. The first that defines the macros is
    /// used.
    pub headers: &'static [&'static str],
    /// One macro for each number of the version, in the order that the header defines them. A
    /// single macro holds `1000 * major + 10 * minor`.
    pub names: &'static [&'static str],
}

/// One library, tool or set of headers that can be looked up.
#[derive(Clone, Copy)]
pub struct Part {
    /// Whether the part is a library, a set of headers, a tool, and so on.
    pub kind: Kind,
    /// The part's name in `cudascout find`.
    pub name: &'static str,
    /// The file's name on Linux, without `lib` and the extension. For headers and bitcode it is the
    /// full name.
    file: &'static str,
    /// The counterpart of `file` on Windows, or `None` if the part exists only on Linux.
    windows_file: Option<&'static str>,
    /// The names of the libraries or other files of the same kind that this one depends on, and
    /// that are loaded or linked first, such as `cublasLt` for `cublas`.
    pub needs: &'static [&'static str],
    /// The name prefix of the libraries that this library opens from its own folder on first use,
    /// such as `cudnn_`.
    pub companions: Option<&'static str>,
    /// For a header set, the files and folders that belong to it besides its main header. A
    /// trailing `*` matches any text.
    pub claims: &'static [&'static str],
    /// What the number in the library's file name says about the CUDA release.
    pub numbering: Numbering,
    /// Which other files must come from the same installation or release as this one, as cuBLASLt
    /// must for cuBLAS.
    pub tie: Tie,
    /// Whether to load the library with `RTLD_DEEPBIND`, so that its own symbols win over those
    /// already in the process.
    pub deep_bind: bool,
}

/// What the number in a shared library's name says about CUDA.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Numbering {
    /// The number in the library's file name says nothing about CUDA: several CUDA majors share one
    /// number.
    Unrelated,
    /// The number in the library's file name is the CUDA major minus `behind`, as in
    /// `libcudart.so.12`.
    Major {
        /// How far the number is below the CUDA major: usually 0. It is 1 for cuFFT, whose
        /// `libcufft.so.11` belongs to CUDA 12.
        behind: u32,
    },
    /// The number is the CUDA major and minor, as in `libnvrtc-builtins.so.12.6`.
    Release,
}

/// Which installation a library, header or tool may be taken from when a machine has several, given
/// where the toolkit's other files come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tie {
    /// The file may come from any installation of the right CUDA major.
    Free,
    /// The file must come from the same release as the rest of this group, as cuBLASLt must match
    /// cuBLAS.
    Member(Group),
    /// The file comes from the installation that provides this group, such as the compiler, if it
    /// is there, and otherwise from any.
    Follower(Group),
    /// When the request is for compiling, these headers come from the installation that provides
    /// nvcc.
    CompilerHeaders,
    /// When the request is for compiling, this runtime library comes from the installation that
    /// provides nvcc, if that one is newer than the selected installation.
    Runtime,
    /// The file belongs to the driver, as `libcuda` does, so it comes from the system and never
    /// from a toolkit.
    Driver,
}

/// A set of files whose versions must match, such as cuBLAS and cuBLASLt, so that they are taken
/// from one installation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    /// nvcc, with the programs that it runs and the headers that it includes.
    Compiler,
    /// cuBLAS and cuBLASLt.
    Cublas,
    /// NVRTC and its builtins.
    Nvrtc,
    /// cuDNN and its sub-libraries.
    Cudnn,
}

impl Group {
    /// Returns the group's name in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Compiler => "compiler",
            Self::Cublas => "cuBLAS",
            Self::Nvrtc => "NVRTC",
            Self::Cudnn => "cuDNN",
        }
    }

    /// Returns the alternative sets of parts that make the group complete. cuDNN has two, for
    /// versions 9 and 8. The first part of each set is the group's main part.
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

/// One library, header set or tool, such as `cublasLt`, and the component that it belongs to, such
/// as cuBLAS.
#[derive(Clone, Copy)]
pub struct Entry {
    /// The component that the library, header set or tool belongs to, such as cuBLAS.
    pub component: &'static Component,
    part: &'static Part,
}

impl Entry {
    /// Returns the kind and the name, which together identify the entry.
    pub fn key(self) -> (Kind, &'static str) {
        (self.kind, self.name)
    }

    /// Returns whether NVIDIA ships this part for the operating system.
    pub fn exists_on(self, os: Os) -> bool {
        os == Os::Linux || self.windows_file.is_some()
    }

    /// Returns the group that this part is a member of or follows, if any.
    pub fn group(self) -> Option<Group> {
        match self.tie {
            Tie::Member(group) | Tie::Follower(group) => Some(group),
            _ => None,
        }
    }

    /// Returns the parts that this part needs.
    pub fn dependencies(self) -> impl Iterator<Item = Entry> {
        self.part.needs.iter().map(move |name| entry(self.kind, name))
    }

    /// Returns the parts that need this part.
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

/// Returns every component: first the toolkit's, then the add-ons.
pub fn components() -> impl Iterator<Item = &'static Component> {
    toolkit::COMPONENTS.iter().chain(add_ons::COMPONENTS)
}

/// Returns every part of every component.
pub fn entries() -> impl Iterator<Item = Entry> {
    components().flat_map(Component::entries)
}

/// Returns the entry with exactly this kind and name, and panics if there is none. It is for names
/// in the source code; use [`lookup`] for user input.
pub fn entry(kind: Kind, name: &str) -> Entry {
    let entry = entries().find(|entry| entry.kind == kind && entry.name == name);
    entry.unwrap_or_else(|| panic!("the catalog has no {kind} {name}"))
}

impl Component {
    /// Returns whether the component is released separately from the toolkit, as cuDNN is.
    pub fn is_add_on(&self) -> bool {
        matches!(self.versioning, Versioning::Separate | Versioning::Portable)
    }

    /// Returns whether the component supports just the GPUs that its CUDA release supports, as
    /// cuBLAS and NVRTC do. The runtime and add-ons such as cuDNN do not.
    pub fn supports_same_gpus_as_release(&self) -> bool {
        self.versioning == Versioning::Own || self.name == "nvrtc"
    }

    /// Returns an entry for each of the component's parts.
    pub fn entries(&'static self) -> impl Iterator<Item = Entry> {
        self.parts.iter().map(move |part| Entry { component: self, part })
    }
}
