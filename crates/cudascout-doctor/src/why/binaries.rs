//! Finding the binaries to explain, and the Python package that one is in.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::{Defect, files};
use cudascout_binary::Binary;
use cudascout_inspect::file_names::is_named_like_a_library;

/// The top package that a file is in: a folder of `site-packages`, or the last with `__init__.py`.
pub fn python_package(file: &Path) -> Option<&Path> {
    let is_site =
        |folder: &Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let installed = file.ancestors().skip(1).find(|folder| folder.parent().is_some_and(is_site));
    let package = installed.or_else(|| {
        file.ancestors().skip(1).take_while(|folder| folder.join("__init__.py").exists()).last()
    });
    // This one is only a namespace: no code of it loads anything.
    package.filter(|package| !package.ends_with("nvidia"))
}

/// The libraries and programs below a folder, each once. Links to folders are not followed.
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
    // A linker script is text under a library's name.
    let is_script = |path: &Path| {
        files::read_text_start(path, 512)
            .is_some_and(|text| text.contains("GROUP") || text.contains("INPUT"))
    };
    binaries.retain(|path| seen.insert(files::real_or_same(path)) && !is_script(path));
    binaries
}
