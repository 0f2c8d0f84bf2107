//! Finds plug-ins: libraries near a program that it opens at run time instead of linking.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{System, files};
use cudascout_binary::graph::{Module, Modules};
use cudascout_binary::{Binary, Loader, fatbin, loader_name};
use cudascout_catalog::identify_library;
use cudascout_inspect::file_names::is_named_like_a_library;
use cudascout_inspect::{is_on_every_linux, is_part_of_driver, names_cuda};

use crate::options::Inputs;

/// A second name for one of the bundle's libraries, where the file that opens it will look.
pub struct PlugIn {
    /// The library's name in the bundle.
    pub library: String,
    /// Whether a program opens the plug-in, as opposed to another library.
    pub is_beside_program: bool,
    /// The plug-in's path from the folder of the file that opens it, such as `plugins/libgpu.so`.
    pub relative_path: String,
}

/// Adds to `inputs` each library that lies in the folder of one of its files, or in a subfolder,
/// and whose file name is among that file's strings. Plug-ins of plug-ins are followed too.
///
/// Returns the plug-ins, and a warning for each other library in those folders that uses CUDA,
/// because a program may load whatever it finds in a folder.
pub fn add_to(inputs: &mut Inputs, system: &System) -> (Vec<PlugIn>, Vec<String>) {
    let (modules, mut plug_ins, mut unnamed) = (Modules::default(), Vec::new(), Vec::new());
    let mut warnings = Vec::new();
    let mut hosts = Vec::from_iter(inputs.programs.iter().map(|path| (path.clone(), true)));
    hosts.extend(inputs.own.iter().map(|(_, path)| (path.clone(), false)));
    while let Some((host, is_beside_program)) = hosts.pop() {
        let Ok(module) = modules.open_for(system, &host) else { continue };
        let mut nearby = libraries_near(&module, system);
        if nearby.is_empty() {
            continue;
        }
        let Ok(binary) = Binary::open(&host) else { continue };
        let strings =
            Vec::from_iter([".so", ".dll"].into_iter().flat_map(|end| binary.words_with(end)));
        // Of files with one name, such as `cpu/libbackend.so` and `cuda/libbackend.so`, only the
        // first is bundled. That is one whose path is among the strings, and then one that uses CUDA.
        let is_named = |text: &str| strings.iter().any(|string| string.contains(text));
        nearby.sort_by_cached_key(|(relative_path, path)| {
            let is_for_cuda = modules.open_for(system, path).is_ok_and(|it| names_cuda(&it));
            Reverse((is_named(relative_path), is_for_cuda))
        });
        for (relative_path, path) in nearby {
            let Ok(candidate) = modules.open_for(system, &path) else { continue };
            let (file_name, library) = (files::name_of(&path), loader_name(&path));
            if module.links.needed.contains(&library) || inputs.excludes(file_name) {
                continue;
            }
            let known = inputs.own.iter().find(|(name, _)| *name == library);
            let is_other_file =
                known.is_some_and(|(_, own)| files::real_or_same(own) != candidate.real);
            if !is_other_file && is_named(file_name) {
                if known.is_none() {
                    inputs.own.push((library.clone(), path.clone()));
                    hosts.push((path, false));
                }
                plug_ins.push(PlugIn { library, is_beside_program, relative_path });
            } else if is_named(&relative_path) && is_other_file {
                let (host, path) = (files::name_of(&host), path.display());
                warnings.push(format!("{host} names {path}, which is left out, since a bundle holds only one library called {library}"));
            } else if opens_libraries(&module) && uses_cuda(&candidate) {
                unnamed.push((files::name_of(&host).to_owned(), candidate.real.clone()));
            }
        }
    }
    unnamed.retain(|(_, real)| inputs.own.iter().all(|(_, own)| files::real_or_same(own) != *real));
    let warning = |(host, path): (String, PathBuf)| {
        let path = path.display();
        format!(
            "{path} uses CUDA and is left out; if {host} loads it as a plug-in, add `--with {path}`"
        )
    };
    warnings.extend(unnamed.into_iter().map(warning));
    (plug_ins, warnings)
}

/// Returns the libraries in a module's folder and its subfolders, each with its path from there.
/// CUDA's and the system's own are left out.
fn libraries_near(module: &Module, system: &System) -> Vec<(String, PathBuf)> {
    let folder = module.real.parent().unwrap_or(&module.real);
    if Loader::new(system).default_folders().any(|it| files::real_or_same(&it.path) == folder) {
        return Vec::new();
    }
    let is_candidate = |name: &str| {
        is_named_like_a_library(name)
            && !name.ends_with(".exe")
            && identify_library(name, module.platform.os()).is_none()
            && !is_part_of_driver(name)
            && !is_on_every_linux(name)
    };
    let libraries_in = |folder: &Path| files::names(folder, is_candidate).unwrap_or_default();
    let mut relative_paths = libraries_in(folder);
    for subfolder in files::names(folder, |name| !name.starts_with('.')).unwrap_or_default() {
        if fs::metadata(folder.join(&subfolder)).is_ok_and(|entry| entry.is_dir()) {
            let names = libraries_in(&folder.join(&subfolder));
            relative_paths.extend(names.iter().map(|name| format!("{subfolder}/{name}")));
        }
    }
    let with_path = relative_paths.into_iter().map(|it| (it.clone(), files::join(folder, &it)));
    with_path.filter(|(_, path)| files::real_or_same(path) != module.real).collect()
}

fn opens_libraries(module: &Module) -> bool {
    module.imports().iter().any(|it| it.name == "dlopen" || it.name.starts_with("LoadLibrary"))
}

fn uses_cuda(module: &Module) -> bool {
    names_cuda(module) || Binary::open(&module.real).is_ok_and(|it| fatbin::has_gpu_code(&it))
}
