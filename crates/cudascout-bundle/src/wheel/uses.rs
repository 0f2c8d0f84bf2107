//! Which CUDA libraries the files of a wheel link, or open by name.

use std::collections::{BTreeMap, BTreeSet};

use cudascout_base::{Error, ErrorKind, Os, Result, System, Version, files};
use cudascout_binary::graph::{Modules, owner_of};
use cudascout_binary::loader_name;
use cudascout_catalog::{self as catalog, Entry, LibraryName, identify_library};
use cudascout_engine::{Found, Request};
use cudascout_inspect::{
    OpenedByPython, WheelBinaries, WheelBinary, cuda_names, torch, unlinked_call,
};
use cudascout_wheel::Wheel;

use super::build_toolkit::BuildToolkit;
use super::major::cuda_major;
use super::torch::TorchUse;
use crate::mentions;
use crate::options::Inputs;
use crate::resolver::OTHER_TOOLKIT;

/// All that a wheel takes from NVIDIA's wheels.
#[derive(Default)]
pub struct CudaUses {
    /// The CUDA major, if anything in the wheel tells one.
    pub major: Option<u32>,
    /// By the library's name in the catalog.
    pub libraries: BTreeMap<&'static str, UsedLibrary>,
}

/// One CUDA library.
pub struct UsedLibrary {
    pub entry: Entry,
    /// Its folder in NVIDIA's wheel, from `site-packages`.
    pub folder: String,
    /// The copy that the wheel was built against. Only one that PyTorch brings may be unknown.
    pub built_against: Option<Found>,
    /// The wheel's files that must be able to find it.
    pub users: BTreeSet<String>,
    /// Whether the wheel only opens it on first use, and so can be imported without it.
    pub is_only_opened: bool,
}

/// Why a file needs a library.
#[derive(Clone, Copy, PartialEq)]
enum Reason {
    Linked,
    /// A CUDA library that it links has it as a dependency, as cuSPARSE has nvJitLink.
    LinkedIndirectly,
    /// The file holds its name as a string.
    Opened,
    /// The user said so, with `--with`.
    Named,
}

impl CudaUses {
    /// Reads `binaries` and the Python code of `wheel`. `as_built` is the same before auditwheel.
    pub fn find(
        request: &Request,
        wheel: &Wheel,
        binaries: &WheelBinaries,
        as_built: &WheelBinaries,
        inputs: &Inputs,
        torch: Option<&TorchUse>,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let opened = opened_names(wheel, binaries, warnings);
        let opened_majors = opened.iter().filter_map(|(_, _, name)| name.cuda());
        let major = cuda_major(request, wheel, binaries, as_built, opened_majors, torch)?;
        let toolkit = BuildToolkit::new(request, as_built, major)?;
        let uses = Self { major, libraries: BTreeMap::new() };
        let mut finder = Finder { uses, toolkit, inputs, torch, warnings };
        for binary in &binaries.all {
            for soname in &binary.module.links.needed {
                if let Some(name) = binaries.outside_cuda_library(soname) {
                    finder.add(binary.label(), name.entry, Some(soname), Reason::Linked)?;
                }
            }
        }
        for &entry in &inputs.with {
            finder.add("`--with`", entry, None, Reason::Named)?;
            for binary in binaries.all.iter().filter(|binary| binary.may_open_libraries()) {
                finder.add(binary.label(), entry, None, Reason::Named)?;
            }
        }
        for (file, soname, name) in &opened {
            // A file may try the names of several majors in turn. Where a name tells no major,
            // such as `libcusparse.so.12`, the build's own copy says which name is meant.
            let is_other_major =
                name.cuda().zip(major).is_some_and(|(theirs, ours)| theirs != ours);
            let is_one_of_several =
                opened.iter().any(|(_, other, it)| it.entry == name.entry && other != soname);
            if !is_other_major {
                finder.add(
                    file,
                    name.entry,
                    (!is_one_of_several).then_some(soname),
                    Reason::Opened,
                )?;
            }
        }
        let system = request.machine()?;
        for binary in &binaries.all {
            finder.check_symbols(binary, &system)?;
            finder.warn_of_mentions(binary, binaries);
            // PyTorch loads its CUDA libraries so that any extension can call them.
            if let Some((function, library)) =
                unlinked_call(binary, binaries).filter(|_| torch.is_none())
            {
                let file = binary.label();
                finder.warnings.push(format!("{file} calls {function}, but does not link {library}; link it with `-l{library}`"));
            }
        }
        Ok(finder.uses)
    }

    /// Returns the libraries that one of the wheel's files must be able to find.
    pub fn of_file(&self, label: &str) -> impl Iterator<Item = &UsedLibrary> {
        self.libraries.values().filter(move |library| library.users.contains(label))
    }
}

struct Finder<'a> {
    uses: CudaUses,
    toolkit: BuildToolkit,
    inputs: &'a Inputs,
    torch: Option<&'a TorchUse>,
    warnings: &'a mut Vec<String>,
}

impl Finder<'_> {
    /// Records that `file` needs a library, and the libraries which that one needs.
    fn add(
        &mut self,
        file: &str,
        entry: Entry,
        soname: Option<&str>,
        reason: Reason,
    ) -> Result<()> {
        let is_linked = matches!(reason, Reason::Linked | Reason::LinkedIndirectly);
        if !is_linked && self.inputs.without.contains(&entry) {
            return Ok(());
        }
        if !self.uses.libraries.contains_key(entry.name) {
            match self.look_up(entry, soname, reason) {
                Ok(library) => self.uses.libraries.insert(entry.name, library),
                Err(_) if reason == Reason::Opened && entry.component.is_optional() => {
                    self.warnings.push(format!(
                        "{file} may open {entry}, which is not here, and gets no requirement"
                    ));
                    return Ok(());
                }
                Err(error) => return Err(explain(error, file, entry, reason)),
            };
        }
        let Some(library) = self.uses.libraries.get_mut(entry.name) else { return Ok(()) };
        library.is_only_opened &= reason == Reason::Opened;
        library.users.insert(file.to_owned());

        let exists = |needed: &Entry| self.uses.major.is_none_or(|it| it >= needed.component.since);
        for needed in Vec::from_iter(entry.dependencies().filter(exists)) {
            let reason = match reason {
                _ if !is_linked => reason,
                // cuDNN needs its dependencies only in the parts that it opens later, so `--without` may decline them.
                _ if entry.companions.is_some() => Reason::Named,
                _ => Reason::LinkedIndirectly,
            };
            self.add(file, needed, None, reason)?;
        }
        Ok(())
    }

    fn look_up(&self, entry: Entry, soname: Option<&str>, reason: Reason) -> Result<UsedLibrary> {
        let built_against = match self.toolkit.find(entry, soname) {
            Err(_) if self.torch.is_some() && torch::brings(entry.component) => None,
            found => Some(found?),
        };
        let major = self.uses.major.ok_or_else(|| {
            Error::not_found("no file of the wheel tells its CUDA major")
                .with_help(OTHER_TOOLKIT.to_owned())
        })?;
        if let Some((copy, cuda)) =
            built_against.as_ref().and_then(|copy| Some((copy, copy.cuda()?)))
            && cuda.major() != major
        {
            let path = copy.path().display();
            let message = format!("the wheel is for CUDA {major}, but {path} is for CUDA {cuda}");
            return Err(Error::invalid(message).with_help(OTHER_TOOLKIT.to_owned()));
        }
        let is_unlinkable = reason == Reason::Linked && catalog::wheel_lacks_soname(entry, major);
        let folder = catalog::wheel_library_folder(entry.component, major);
        let Some(folder) = folder.filter(|_| !is_unlinkable) else {
            return Err(Error::unsupported(format!(
                "no wheel of CUDA {major} has it under that name"
            ))
            .with_help("put a copy of it in your wheel, if its licence allows".to_owned()));
        };
        Ok(UsedLibrary {
            entry,
            folder,
            built_against,
            users: BTreeSet::new(),
            is_only_opened: true,
        })
    }

    /// Fails if a library that the bounds are taken from lacks a symbol that `binary` needs. Then
    /// it is not the one that the wheel was built against, or it is older than PyTorch's own.
    fn check_symbols(&self, binary: &WheelBinary, system: &System) -> Result<()> {
        let needed = &binary.module.links.needed;
        let names =
            Vec::from_iter(needed.iter().map(|it| (it.as_str(), identify_library(it, Os::Linux))));
        let modules = Modules::default();
        for import in binary.module.imports() {
            let Some((soname, Some(name))) =
                owner_of(import, names.iter().copied()).map(|i| names[i])
            else {
                continue;
            };
            let Some(library) = self.uses.libraries.get(name.entry.name) else { continue };
            // Without a symbol version, only a name such as `ncclAllReduce` is surely this library's.
            if import.library.is_none() && !import.name.starts_with(name.entry.name) {
                continue;
            }
            let torchs = self.torch.and_then(|torch| torch.copy_of(&library.folder, soname));
            let built_against = library.built_against.as_ref().map(Found::path);
            let Some(path) = torchs.as_deref().or(built_against) else { continue };
            if modules.open(system, path).is_ok_and(|module| !module.exports(&import.name)) {
                let message = format!(
                    "{} needs {}, which {} lacks",
                    binary.label(),
                    import.name,
                    path.display()
                );
                let help = if torchs.is_some() {
                    "build it with the CUDA release of its PyTorch"
                } else {
                    OTHER_TOOLKIT
                };
                return Err(Error::new(ErrorKind::Load, message).with_help(help.to_owned()));
            }
        }
        Ok(())
    }

    fn warn_of_mentions(&mut self, binary: &WheelBinary, binaries: &WheelBinaries) {
        let (file, strings) = (binary.label(), binary.module.library_names());
        let is_in_wheel = |entry: Entry| {
            binaries.all.iter().any(|it| entry.parse(files::name_of(&it.path), Os::Linux).is_some())
        };
        for entry in mentions::in_file(&binary.path) {
            let plain_name = format!("lib{}.so", entry.link_name(Os::Linux));
            let has_soname = || {
                let mut names = strings.iter().chain(&binary.module.links.needed);
                names.any(|name| name.starts_with(&format!("{plain_name}.")))
            };
            match self.uses.libraries.get(entry.name) {
                _ if self.inputs.without.contains(&entry) || is_in_wheel(entry) => {}
                None if self.torch.is_some()
                    && torch::brings(entry.component)
                    && !strings.contains(&plain_name) => {}
                None => self.warnings.push(mentions::warning(file, entry)),
                Some(library) if strings.contains(&plain_name) && !has_soname() => {
                    let soname = library.soname().unwrap_or(format!("{plain_name}.N"));
                    self.warnings.push(format!("{file} opens {plain_name}, but NVIDIA's wheel has only {soname}; open that name"));
                }
                Some(_) => {}
            }
        }
    }
}

impl UsedLibrary {
    /// The name that programs link it by, such as `libcublas.so.12`.
    pub fn soname(&self) -> Option<String> {
        Some(loader_name(self.built_against.as_ref()?.path()))
    }

    /// The version that the wheel was built against.
    pub fn version(&self) -> Option<Version> {
        self.built_against.as_ref()?.version()
    }
}

fn explain(error: Error, file: &str, entry: Entry, reason: Reason) -> Error {
    let context =
        format!("{file} needs {entry}, and the version that it was built against must be known");
    let context =
        if error.kind() == ErrorKind::NotFound { context } else { format!("{file} needs {entry}") };
    if reason != Reason::Opened {
        return error.prefixed_with(context);
    }
    let first_help = error.help().map(|help| format!("{help}; or ")).unwrap_or_default();
    error
        .prefixed_with(context)
        .with_help(format!("{first_help}leave it out with `--without {entry}`"))
}

/// Returns each CUDA soname that a binary or a Python file holds as a string, with that file.
fn opened_names(
    wheel: &Wheel,
    binaries: &WheelBinaries,
    warnings: &mut Vec<String>,
) -> Vec<(String, String, LibraryName)> {
    let mut opened = Vec::new();
    for binary in &binaries.all {
        for (soname, name) in cuda_names(&binary.module).filter(|(it, _)| !binaries.has(it)) {
            opened.push((binary.label().to_owned(), soname.clone(), name));
        }
    }
    for by_python in OpenedByPython::find_all(wheel, binaries) {
        if by_python.is_unreachable {
            let problem = by_python.problem();
            warnings.push(format!("{problem}; load it with `cudascout.load` or cuda-pathfinder"));
        }
        opened.push((by_python.file, by_python.soname, by_python.library));
    }
    opened
}
