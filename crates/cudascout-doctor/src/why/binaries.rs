//! Finds the binaries below a folder, and the Python package that a file belongs to.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Defect, files};
use cudascout_binary::Binary;
use cudascout_inspect::file_names::is_named_like_a_library;

use crate::python::is_site_folder;

/// Returns the folder of the top-level Python package that a file is in: a child of
/// `site-packages`, or else the outermost enclosing folder with an `__init__.py`.
pub fn python_package(file: &Path) -> Option<&Path> {
    let installed =
        file.ancestors().skip(1).find(|folder| folder.parent().is_some_and(is_site_folder));
    let package = installed.or_else(|| {
        file.ancestors().skip(1).take_while(|folder| folder.join("__init__.py").exists()).last()
    });
    // `nvidia` is only a namespace, with no Python code that could load a library.
    package.filter(|package| !package.ends_with("nvidia"))
}

/// Returns the libraries and programs below a folder, each once. Symlinks to folders are not
/// followed.
pub fn binaries_below(folder: &Path) -> Vec<PathBuf> {
    let (mut binaries, mut pending, mut seen) =
        (Vec::new(), vec![folder.to_owned()], BTreeSet::new());
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let path = entry.path();
            let name = files::name_of(&path);
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(path);
            } else if is_named_like_a_library(name)
                || !name.contains('.')
                    && !matches!(
                        Binary::open(&path),
                        Err(Defect::NotBinary | Defect::Empty | Defect::Unreadable(_))
                    )
            {
                binaries.push(path);
            }
        }
    }
    binaries.sort();
    // A file that is named like a library may be a linker script, which is text.
    let is_script = |path: &Path| {
        files::read_text_start(path, 512)
            .is_some_and(|text| text.contains("GROUP") || text.contains("INPUT"))
    };
    binaries.retain(|path| seen.insert(files::real_or_same(path)) && !is_script(path));
    binaries
}
