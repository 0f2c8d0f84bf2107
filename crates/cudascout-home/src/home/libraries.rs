//! Libraries under every name that a loader, a linker or pkg-config knows them by.

use std::path::{Path, PathBuf};

use cudascout_base::{Os, Platform, System, distinct, files};
use cudascout_binary::{Binary, companions, loader_name};
use cudascout_catalog::{self as catalog, Entry, Kind};
use cudascout_engine::{Resolution, ResolvedPart};

use super::item::Item;
use super::plan::{Plan, is_dedicated};
use super::{stub, texts};

pub fn link_folder(target: Platform) -> String {
    match target.os() {
        Os::Windows => format!("lib/{}", target.folder_names()[0]),
        _ => "lib64".to_owned(),
    }
}

pub fn load_folder(target: Platform) -> &'static str {
    if target.os() == Os::Windows { "bin" } else { "lib64" }
}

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
        folders
            .iter()
            .filter(|folder| is_dedicated(folder))
            .for_each(|folder| add_strays(plan, folder));
        add_driver_stubs(plan, resolution, system, &folders, homes);
    }
}

fn add_shared(plan: &mut Plan, entry: Entry, path: &Path, target: Platform) {
    let folder = load_folder(target);
    let link = || Item::Link(path.to_owned());
    plan.link_into(folder, path);
    for companion in companions::beside(path, entry, target.os()) {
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
    // A name such as `libnvvm.so` or `libcudart.so.12.6.77` is not the one that the loader asks for.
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

/// The `.lib` that goes with a DLL or a header, in the `lib` of the same tree. It has this name, or
/// as TensorRT's has, that of the DLL.
pub fn import_library(file: &Path, name: &str, target: Platform) -> Option<PathBuf> {
    let arch = target.folder_names()[0];
    let trees = file.ancestors().skip(2).take(2);
    let plain = trees.flat_map(|tree| [tree.join("lib").join(arch), tree.join("lib")]);
    // cuDNN's installer has `bin/12.6/cudnn64_9.dll` and `lib/12.6/x64/cudnn.lib`.
    let by_release = file.ancestors().skip(1).take(2).filter_map(|release| {
        let tree = release.parent().filter(|bin| bin.ends_with("bin"))?.parent()?;
        Some(tree.join("lib").join(release.file_name()?).join(arch))
    });
    let own = file.with_extension("lib");
    let is_own = |own: &&str| own.starts_with(name.trim_end_matches(".lib"));
    let names = [name].into_iter().chain(Some(files::name_of(&own)).filter(is_own));
    by_release
        .chain(plain)
        .flat_map(|lib| names.clone().map(move |name| lib.join(name)))
        .find(|path| path.exists())
}

fn add_import_library(plan: &mut Plan, file: &Path, name: &str, target: Platform) {
    if let Some(found) = import_library(file, name, target) {
        plan.link_into(&link_folder(target), &found);
        plan.add(format!("{}/{name}", link_folder(target)), Item::Link(found));
    }
}

/// What the catalog does not name, such as CUPTI's helpers and NVSHMEM's plug-ins.
fn add_strays(plan: &mut Plan, folder: &Path) {
    let archives = catalog::entries().filter(|entry| entry.kind == Kind::Static);
    let archives: Vec<_> = archives.flat_map(|entry| entry.file_names(Os::Linux)).collect();
    let is_stray = |name: &str| {
        let is_known = archives.iter().any(|archive| archive == name)
            || catalog::identify_library(name, Os::Linux).is_some();
        // The system's OpenCL loader serves every vendor, and must not be hidden.
        (name.contains(".so") || name.ends_with(".a"))
            && !is_known
            && !name.starts_with("libOpenCL")
    };
    for name in files::names(folder, is_stray).unwrap_or_default() {
        plan.link_into("lib64", &folder.join(name));
    }
}

/// Lets `find_package(CCCL)` and `find_package(Thrust)` work.
fn add_cmake_packages(plan: &mut Plan, cccl: &Path, target: Platform) {
    let beside = cccl
        .ancestors()
        .skip(1)
        .take(2)
        .flat_map(|tree| ["lib/cmake", "lib64/cmake"].map(|cmake| tree.join(cmake)));
    let Some(cmake) = beside.into_iter().find(|cmake| cmake.join("thrust").is_dir()) else {
        return;
    };
    let folder = if target.os() == Os::Windows { "lib/cmake" } else { "lib64/cmake" };
    for package in ["cccl", "cub", "libcudacxx", "thrust"].map(|name| cmake.join(name)) {
        if package.is_dir() {
            plan.link_into(folder, &package);
        }
    }
}

/// NVIDIA's own stubs where an installation has them, or else ones made from the headers.
fn add_driver_stubs(
    plan: &mut Plan,
    resolution: &Resolution,
    system: &System,
    folders: &[&Path],
    homes: &Path,
) {
    let target = system.target();
    for api @ stub::Api { name, .. } in &[stub::DRIVER, stub::NVML] {
        let file = format!("lib{name}.so");
        let shipped = (folders.iter().map(|folder| folder.join("stubs").join(&file)))
            .find(|stub| Binary::open_for(stub, target).is_ok());
        let stub = match shipped.map_or_else(|| stub::made_for(api, resolution, system, homes), Ok)
        {
            Ok(stub) => stub,
            Err(error) => {
                plan.stub_failure =
                    plan.stub_failure.take().or((*name == stub::DRIVER.name).then_some(error));
                continue;
            }
        };
        // A link through a library that needs the driver looks for the soname.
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
