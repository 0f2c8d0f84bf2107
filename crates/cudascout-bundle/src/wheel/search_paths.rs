//! Gives each binary of a wheel an rpath that holds wherever the wheel is installed.

use std::fs;
use std::path::PathBuf;

use cudascout_base::{Context, Error, ErrorKind, Os, Result, files};
use cudascout_catalog::identify_library;
use cudascout_inspect::{WheelBinaries, WheelBinary, folder_in_site, starts_at_origin};
use cudascout_wheel::Wheel;

use super::torch::{self, TorchUse};
use super::uses::CudaUses;
use crate::relink::{relink, trailing_data_warning};

/// What the files must be able to find.
pub struct Plan<'a> {
    pub binaries: &'a WheelBinaries,
    pub uses: &'a CudaUses,
    pub torch: Option<&'a TorchUse>,
    /// The folder of the libraries that `--with PATH` added. Any file may open those.
    pub added_folder: Option<String>,
}

impl Plan<'_> {
    /// Rewrites the files whose search path is not right yet. Returns each, with its new rpath.
    pub fn apply(
        &self,
        wheel: &mut Wheel,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(String, String)>> {
        let mut changed = Vec::new();
        for binary in &self.binaries.all {
            let (links, wanted) = (&binary.module.links, self.folders_for(binary)?);
            // NVIDIA's licence allows its libraries to be passed on only as they are.
            let is_cuda_component =
                identify_library(files::name_of(&binary.path), Os::Linux).is_some();
            let is_static = links.needed.is_empty()
                && binary.search_path().next().is_none()
                && self.uses.of_file(binary.label()).next().is_none();
            let outside =
                links.needed.iter().find(|it| self.binaries.outside_cuda_library(it).is_some());
            if let Some(library) = outside.filter(|_| is_cuda_component) {
                let file = binary.label();
                warnings.push(format!("{file} is NVIDIA's and stays unchanged, so it may not find {library}; leave it out of the wheel, and it becomes a requirement"));
            }
            if is_static || is_cuda_component {
                continue;
            }
            let mut kept = Vec::from_iter(
                binary
                    .search_path()
                    .filter(|entry| self.is_portable(binary, entry))
                    .map(str::to_owned),
            );
            let (path, folder) = if binary.file.site_path().is_none() && !wanted.is_empty() {
                kept.clear();
                move_into_site(wheel, binary)?
            } else {
                (binary.path.clone(), binary.folder().to_owned())
            };
            for target in &wanted {
                if !kept.iter().any(|entry| folder_in_site(&folder, entry).as_ref() == Some(target))
                {
                    kept.push(relative_to_origin(&folder, target));
                }
            }
            let (rpath, added) = (kept.join(":"), self.libraries_to_link(binary));
            // A `RUNPATH` is not passed on to what CUDA's libraries open, such as NVRTC's builtins.
            let needs_rpath =
                links.runpath.is_some() && self.uses.of_file(binary.label()).next().is_some();
            if rpath == Vec::from_iter(binary.search_path()).join(":")
                && added.is_empty()
                && !needs_rpath
            {
                continue;
            }
            let has_trailing_data =
                relink(&path, &rpath, &Vec::from_iter(&added)).map_err(|defect| {
                    Error::new(ErrorKind::Unsupported, format!("{} {defect}", binary.label()))
                })?;
            warnings.extend(has_trailing_data.then(|| trailing_data_warning(binary.label())));
            changed.push((binary.label().to_owned(), rpath));
        }
        Ok(changed)
    }

    /// Whether an entry of a search path means the same wherever the wheel is installed. Any other
    /// leads into the build machine, or to the current directory.
    fn is_portable(&self, binary: &WheelBinary, entry: &str) -> bool {
        let below_parents = entry.rsplit("..").next().unwrap_or_default().trim_matches('/');
        let may_be_in_environment = ["", "lib", "lib64"].contains(&below_parents)
            || self.binaries.all.iter().any(|it| it.file.site_path().is_none());
        starts_at_origin(entry)
            && (folder_in_site(binary.folder(), entry).is_some() || may_be_in_environment)
    }

    /// Returns the folders, from `site-packages`, that a binary's libraries will be in.
    fn folders_for(&self, binary: &WheelBinary) -> Result<Vec<String>> {
        let mut folders = Vec::new();
        for name in &binary.module.links.needed {
            if name.starts_with('/') {
                let message = format!(
                    "{} links {name} by its path, which is the build machine's",
                    binary.label()
                );
                return Err(Error::unsupported(message)
                    .with_help("give that library a soname, and link again".to_owned()));
            }
            let mut own = self.binaries.named(name).map(|it| it.folder().to_owned()).peekable();
            if let Some(first) = own.peek().cloned() {
                let reached = own.find(|folder| binary.search_folders().any(|it| it == *folder));
                let beside = self.binaries.named(name).find(|it| it.folder() == binary.folder());
                folders.push(reached.or(beside.map(|it| it.folder().to_owned())).unwrap_or(first));
            } else if self.torch.is_some_and(|torch| torch.has_library(name)) {
                folders.push(torch::LIBRARY_FOLDER.to_owned());
            } else if self.binaries.has_outside_site(name)
                && !binary.search_path().any(starts_at_origin)
            {
                return Err(outside_site(name));
            }
        }
        if binary.may_open_libraries() {
            folders.extend(self.added_folder.clone());
        }
        folders.extend(self.uses.of_file(binary.label()).map(|library| library.folder.clone()));
        Ok(folders)
    }

    /// Returns the libraries that the CUDA libraries of `binary` need, and that it does not link.
    ///
    /// NVIDIA's files have a `RUNPATH`, so the loader ignores our rpath for them. It would take
    /// nvJitLink for cuSPARSE from `LD_LIBRARY_PATH`, and find no NVRTC for cuDNN. But it searches
    /// for nothing that is loaded already.
    fn libraries_to_link(&self, binary: &WheelBinary) -> Vec<String> {
        let needed = &binary.module.links.needed;
        let linked = needed.iter().filter_map(|name| self.binaries.outside_cuda_library(name));
        let indirect = linked.flat_map(|name| name.entry.dependencies());
        let sonames = indirect.filter_map(|entry| self.uses.libraries.get(entry.name)?.soname());
        cudascout_base::distinct(sonames.filter(|soname| !needed.contains(soname)))
    }
}

/// Returns the entry that leads from `folder` to `target`. Both are paths from `site-packages`.
fn relative_to_origin(folder: &str, target: &str) -> String {
    let parts = |path| Vec::from_iter(str::split(path, '/').filter(|part| !part.is_empty()));
    let (from, to) = (parts(folder), parts(target));
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    [vec!["$ORIGIN"], vec![".."; from.len() - shared], to[shared..].to_vec()].concat().join("/")
}

/// Moves a program from the wheel's scripts into `site-packages`, and leaves a Python launcher.
/// No fixed relative path leads from an environment's `bin` to its packages. Returns the program's
/// new path, and its folder from `site-packages`.
fn move_into_site(wheel: &mut Wheel, binary: &WheelBinary) -> Result<(PathBuf, String)> {
    let Some(("scripts", name)) = binary.file.data_location() else {
        return Err(outside_site(binary.label()));
    };
    let folder = format!("{}.scripts", wheel.name.distribution);
    let moved = format!("{folder}/{}", name.replace('/', "-"));
    // A JSON string is a Python string too, whatever the name holds.
    let [project, program] = [&wheel.name.distribution, &moved].map(|text| serde_json::json!(text));
    let launcher = format!(
        "#!python\nimport os\nimport sys\nfrom importlib.metadata import distribution\n\n\
         os.execv(distribution({project}).locate_file({program}), sys.argv)\n"
    );
    let path = wheel.add_file(moved)?;
    fs::rename(&binary.path, &path).cannot("write", &path)?;
    fs::write(&binary.path, launcher).cannot("write", &binary.path)?;
    Ok((path, folder))
}

fn outside_site(file: &str) -> Error {
    let message = format!(
        "{file} is installed outside site-packages, so no fixed search path leads between it and the other libraries"
    );
    Error::unsupported(message).with_help("install it into your package's folder".to_owned())
}
