//! Listing the libraries for a generated `CUDA_HOME` (a home), under every name that a loader, a
//! linker or pkg-config looks for.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, Platform, System, distinct, files};
use cudascout_binary::{Binary, companions, loader_name};
use cudascout_catalog::{self as catalog, Entry, Kind};
use cudascout_engine::{Resolution, ResolvedPart};

use super::cuda_folder::is_cuda_only;
use super::item::Item;
use super::plan::Plan;
use super::{stub, texts};

/// Returns the folder that the linker searches, relative to the home.
pub fn link_folder(target: Platform) -> String {
    match target.os() {
        Os::Windows => format!("lib/{}", target.folder_names()[0]),
        _ => "lib64".to_owned(),
    }
}

/// Returns the folder that the dynamic loader searches, relative to the home.
pub fn load_folder(target: Platform) -> &'static str {
    if target.os() == Os::Windows { "bin" } else { "lib64" }
}

/// Adds the selected libraries to the plan, with their pkg-config files and the driver stubs.
pub fn add(plan: &mut Plan, resolution: &Resolution, system: &System, homes: &Path) {
    let target = system.target();
    let mut folders = Vec::new();
    for ResolvedPart { entry, path, .. } in &resolution.parts {
        match entry.kind {
            Kind::Lib => add_shared(plan, *entry, path, target),
            Kind::Bitcode if entry.name == "device" => plan.link_into("nvvm/libdevice", path),
            Kind::Static | Kind::Bitcode => plan.link_into(&link_folder(target), path),
            Kind::Header if entry.name == "nvml" && target.os() == Os::Windows => {
                add_import_library(plan, &path.join("nvml.h"), "nvml.lib", target)
            }
            Kind::Header if entry.name == "cccl" => add_cmake_packages(plan, path, target),
            _ => {}
        }
        if matches!(entry.kind, Kind::Lib | Kind::Static) {
            folders.extend(path.parent());
        }
    }
    if target.os() == Os::Linux {
        let folders = distinct(folders);
        for folder in folders.iter().filter(|folder| is_cuda_only(folder)) {
            add_unknown_libraries(plan, folder);
        }
        add_driver_stubs(plan, resolution, system, &folders, homes);
    }
}

fn add_shared(plan: &mut Plan, entry: Entry, path: &Path, target: Platform) {
    let folder = load_folder(target);
    let link = || Item::Link(path.to_owned());
    plan.link_into(folder, path);
    for companion in companions::find_installed(path, entry, target.os()) {
        plan.link_into(folder, &companion);
    }
    let linker_name = &entry.file_names(target.os())[0];
    if target.os() == Os::Windows {
        let driver = (entry.name == "cudart").then_some("cuda.lib");
        for name in [linker_name.as_str()].into_iter().chain(driver) {
            add_import_library(plan, path, name, target);
        }
        return;
    }
    // The loader asks for the soname, so a file named like `libnvvm.so` or `libcudart.so.12.6.77`
    // needs a link under its soname too.
    let version = entry.parse(files::name_of(path), Os::Linux).and_then(|name| name.version);
    let soname =
        (version.is_none_or(|version| version.numbers().len() > 2)).then(|| loader_name(path));
    for name in soname.iter().chain([linker_name]) {
        plan.add(format!("{folder}/{name}"), link());
        if entry.name == "nvvm" {
            plan.add(format!("nvvm/lib64/{name}"), link());
        }
    }
    if entry.name == "nvvm" {
        plan.link_into("nvvm/lib64", path);
    }
    add_pkg_config(plan, entry.name, "");
}

/// Finds the Windows import library (`.lib`) for a DLL or a header, in the `lib` folder of the same
/// installation. The library is called `name` or, as in TensorRT, is named after the DLL.
pub fn import_library(file: &Path, name: &str, target: Platform) -> Option<PathBuf> {
    let arch = target.folder_names()[0];
    let prefixes = file.ancestors().skip(2).take(2);
    let usual_folders =
        prefixes.flat_map(|prefix| [prefix.join("lib").join(arch), prefix.join("lib")]);
    // cuDNN's installer has `bin/12.6/cudnn64_9.dll` and `lib/12.6/x64/cudnn.lib`.
    let per_release_folders = file.ancestors().skip(1).take(2).filter_map(|release| {
        let prefix = release.parent().filter(|bin| bin.ends_with("bin"))?.parent()?;
        Some(prefix.join("lib").join(release.file_name()?).join(arch))
    });
    let named_after_file = file.with_extension("lib");
    let extends_name = |file_name: &&str| file_name.starts_with(name.trim_end_matches(".lib"));
    let names =
        [name].into_iter().chain(Some(files::name_of(&named_after_file)).filter(extends_name));
    per_release_folders
        .chain(usual_folders)
        .flat_map(|lib| names.clone().map(move |name| lib.join(name)))
        .find(|path| path.exists())
}

fn add_import_library(plan: &mut Plan, file: &Path, name: &str, target: Platform) {
    if let Some(found) = import_library(file, name, target) {
        plan.link_into(&link_folder(target), &found);
        plan.add(format!("{}/{name}", link_folder(target)), Item::Link(found));
    }
}

/// Adds the libraries in `folder` that the catalog does not know, such as CUPTI's helpers and
/// NVSHMEM's plug-ins.
fn add_unknown_libraries(plan: &mut Plan, folder: &Path) {
    let archives = catalog::entries().filter(|entry| entry.kind == Kind::Static);
    let archives: Vec<_> = archives.flat_map(|entry| entry.file_names(Os::Linux)).collect();
    let is_unknown_library = |name: &str| {
        let is_known = archives.iter().any(|archive| archive == name)
            || catalog::identify_library(name, Os::Linux).is_some();
        // The toolkit's libOpenCL must not hide the system's, which serves every GPU vendor.
        (name.contains(".so") || name.ends_with(".a"))
            && !is_known
            && !name.starts_with("libOpenCL")
    };
    for name in files::names(folder, is_unknown_library).unwrap_or_default() {
        plan.link_into("lib64", &folder.join(name));
    }
}

/// Adds CCCL's CMake packages, so that `find_package(CCCL)` and `find_package(Thrust)` work.
fn add_cmake_packages(plan: &mut Plan, cccl: &Path, target: Platform) {
    let candidates = cccl
        .ancestors()
        .skip(1)
        .take(2)
        .flat_map(|prefix| ["lib/cmake", "lib64/cmake"].map(|cmake| prefix.join(cmake)));
    let Some(cmake) = candidates.into_iter().find(|cmake| cmake.join("thrust").is_dir()) else {
        return;
    };
    let folder = if target.os() == Os::Windows { "lib/cmake" } else { "lib64/cmake" };
    for package in ["cccl", "cub", "libcudacxx", "thrust"].map(|name| cmake.join(name)) {
        if package.is_dir() {
            plan.link_into(folder, &package);
        }
    }
}

/// Adds link-time stubs for the driver's libraries: NVIDIA's own if an installation ships them,
/// otherwise stubs generated from the headers.
fn add_driver_stubs(
    plan: &mut Plan,
    resolution: &Resolution,
    system: &System,
    folders: &[&Path],
    homes: &Path,
) {
    let target = system.target();
    for api @ stub::DriverLibrary { name, .. } in &[stub::DRIVER, stub::NVML] {
        let file = format!("lib{name}.so");
        let shipped = (folders.iter().map(|folder| folder.join("stubs").join(&file)))
            .find(|stub| Binary::open_for(stub, target).is_ok());
        let stub =
            match shipped.map_or_else(|| stub::find_or_build(api, resolution, system, homes), Ok) {
                Ok(stub) => stub,
                Err(error) => {
                    // Only a missing `libcuda` stub is reported, not a missing NVML stub.
                    if *name == stub::DRIVER.name {
                        plan.stub_failure.get_or_insert(error);
                    }
                    continue;
                }
            };
        // When a program links to a library that itself needs the driver, the linker looks for the
        // driver's soname, `libcuda.so.1`.
        for name in [format!("{file}.1"), file] {
            plan.add(format!("lib64/stubs/{name}"), Item::Link(stub.clone()));
        }
        add_pkg_config(plan, name, "/stubs");
    }
}

fn add_pkg_config(plan: &mut Plan, library: &str, subfolder: &str) {
    let version = plan.release.map_or("0".to_owned(), |release| release.to_string());
    let text = texts::pkg_config(library, subfolder, &version);
    let name = format!("{}.pc", library.to_lowercase());
    plan.add(
        format!("lib64/pkgconfig/{}-{version}.pc", library.to_lowercase()),
        Item::Link(name.clone().into()),
    );
    plan.add(format!("lib64/pkgconfig/{name}"), Item::Text(text));
}
