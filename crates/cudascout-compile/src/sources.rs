//! Listing the source files to compile, and giving each a unique name.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use cudascout_base::Context;
use cudascout_base::files::{self, absolute};
use cudascout_base::{Error, Result, distinct};

/// Files to compile, as the user names them.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    /// Individual source files.
    pub files: Vec<PathBuf>,
    /// Folders to search recursively for `.cu` files.
    pub folders: Vec<PathBuf>,
    /// Globs for the files to leave out.
    pub excluded: Vec<String>,
}

/// One file to compile.
pub struct SourceFile {
    /// The file's absolute path.
    pub path: PathBuf,
    /// A name that is unique within the compilation. It is the file stem or, if several files have
    /// that stem, includes parent folders: `a_k` for `a/k.cu`.
    pub name: String,
}

impl Sources {
    /// Returns the source files, without duplicates. It is an error if there are none.
    pub fn list(&self) -> Result<Vec<SourceFile>> {
        let mut paths = Vec::new();
        for file in &self.files {
            files::open(file).cannot("read", file)?;
            paths.push(absolute(file));
        }
        for folder in &self.folders {
            collect(&absolute(folder), 0, &mut paths, &mut HashSet::new())?;
        }
        for pattern in &self.excluded {
            let pattern = Pattern::new(pattern)?;
            paths.retain(|path| !pattern.matches(path));
        }
        for path in &paths {
            files::open(path)
                .and_then(|_| files::check_size(path, files::MAX_FILE_SIZE))
                .cannot("read", path)?;
        }
        let mut seen = HashSet::new();
        paths.retain(|path| seen.insert(files::real_or_same(path)));
        if paths.is_empty() {
            let folders: String = self
                .folders
                .iter()
                .map(|f| format!("; {} has no .cu file, or all of them are excluded", f.display()))
                .collect();
            return Err(Error::invalid(format!("there are no files to compile{folders}")));
        }
        Ok(with_unique_names(paths))
    }
}

/// Adds the `.cu` files below `folder` to `paths`. `visited` guards against symlink loops.
fn collect(
    folder: &Path,
    depth: usize,
    paths: &mut Vec<PathBuf>,
    visited: &mut HashSet<PathBuf>,
) -> Result<()> {
    if depth > files::MAX_DEPTH {
        return Err(Error::invalid(format!(
            "{} is more than {} folders deep",
            folder.display(),
            files::MAX_DEPTH
        )));
    }
    if !visited.insert(files::real(folder).cannot("read", folder)?) {
        return Ok(());
    }
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder).cannot("read", folder)? {
        entries.push(entry.cannot("read", folder)?.path());
    }
    // Skip hidden files, since editors and macOS create ones such as `._k.cu` beside the sources.
    for path in distinct(entries).into_iter().filter(|path| !files::name_of(path).starts_with('.'))
    {
        if path.is_dir() {
            collect(&path, depth + 1, paths, visited)?;
        } else if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cu")) {
            paths.push(path);
        }
    }
    Ok(())
}

/// A glob that matches the end of a path: `moe_*.cu`, `gguf/*.cu`.
pub struct Pattern(glob::Pattern, String);

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim_start_matches("./");
        let pattern = glob::Pattern::new(&format!("**/{text}"));
        let pattern = pattern.map_err(|error| {
            Error::invalid(format!("`{text}` is not a file pattern: {}", error.msg))
                .caused_by(error)
        })?;
        Ok(Self(pattern, text.to_owned()))
    }

    pub fn matches(&self, path: &Path) -> bool {
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        path.ends_with(&self.1) || self.0.matches_path_with(path, options)
    }
}

/// Gives each path a unique name, adding parent folders and then a number as needed. Names are
/// compared as Rust constants, so `a-b` and `A_B` count as the same.
fn with_unique_names(paths: Vec<PathBuf>) -> Vec<SourceFile> {
    let name_at_depth = |path: &Path, depth: usize| {
        let stem = path.with_extension("");
        let names: Vec<_> = stem.iter().skip(1).map(|name| name.to_string_lossy()).collect();
        names[names.len().saturating_sub(depth)..].join("_")
    };
    // Never use the folders that all the paths share. They distinguish no files, and differ from
    // machine to machine.
    let contains_all = |folder: &&Path| paths.iter().all(|path| path.starts_with(folder));
    let shared = paths.first().and_then(|first| first.ancestors().skip(1).find(contains_all));
    let shared = shared.map_or(0, |folder| folder.iter().count());
    let mut depths = vec![1; paths.len()];
    loop {
        let keys: Vec<_> = paths
            .iter()
            .zip(&depths)
            .map(|(path, depth)| constant(&name_at_depth(path, *depth)))
            .collect();
        let mut order: Vec<_> = (0..paths.len()).collect();
        order.sort_by_key(|index| &keys[*index]);
        let clashes = order.chunk_by(|a, b| keys[*a] == keys[*b]).filter(|group| group.len() > 1);
        // Adding parent folders cannot help if the clashing files are all in the same folder.
        let clashes = clashes.filter(|group| {
            group.iter().any(|index| paths[*index].parent() != paths[group[0]].parent())
        });
        let deeper: Vec<_> = clashes
            .flatten()
            .copied()
            .filter(|i| depths[*i] + shared < paths[*i].iter().count())
            .collect();
        if deeper.is_empty() {
            break;
        }
        deeper.into_iter().for_each(|index| depths[index] += 1);
    }
    let mut taken = HashSet::new();
    let unique = |(path, depth): (PathBuf, usize)| {
        let base = name_at_depth(&path, depth);
        let mut names =
            [base.clone()].into_iter().chain((2..).map(|number| format!("{base}_{number}")));
        SourceFile { name: names.find(|name| taken.insert(constant(name))).unwrap_or(base), path }
    };
    paths.into_iter().zip(depths).map(unique).collect()
}

/// Returns `name` as the name of a Rust constant: `vector-add` gives `VECTOR_ADD`, and `2d` gives
/// `_2D`.
pub fn constant(name: &str) -> String {
    let upper =
        name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
    let upper: String = upper.collect();
    if upper.starts_with(|c: char| c.is_ascii_alphabetic()) { upper } else { format!("_{upper}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_stems_get_names_of_their_own() {
        let paths = ["/p/add.cu", "/p/a/k.cu", "/p/b/k.cu", "/p/x-y.cu", "/p/x_y.cu", "/p/2d.cu"];
        let sources = with_unique_names(paths.map(PathBuf::from).to_vec());
        let names: Vec<_> = sources.iter().map(|source| constant(&source.name)).collect();
        assert_eq!(names, ["ADD", "A_K", "B_K", "X_Y", "X_Y_2", "_2D"]);
        let sources =
            with_unique_names(["/p/a/k.cu", "/p/b/k.cu", "/p/a_k.cu"].map(PathBuf::from).to_vec());
        assert_eq!(
            Vec::from_iter(sources.iter().map(|source| &source.name)),
            ["a_k", "b_k", "a_k_2"]
        );
    }

    #[test]
    fn a_pattern_matches_the_end_of_a_path() {
        let matches = |pattern, path| Pattern::new(pattern).unwrap().matches(Path::new(path));
        assert!(matches("moe_*.cu", "/p/src/moe/moe_gguf.cu"));
        assert!(matches("./src/k[1].cu", "/p/src/k[1].cu"));
        assert!(!matches("src/*.cu", "/p/src/moe/moe_gguf.cu"));
    }
}
