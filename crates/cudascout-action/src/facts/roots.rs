/// Relocatable folders, such as a checkout, which may have other paths in a later build.
///
/// When a path below one of these folders is stored, the folder is replaced by its index. The
/// caller has to prove that a result is still correct at the new location.
#[derive(Clone, Debug, Default)]
pub struct Roots(Vec<String>);

impl Roots {
    /// Creates the list. Each folder must be an absolute path without a trailing `/`.
    pub fn new(folders: Vec<String>) -> Self {
        Self(folders)
    }

    /// Returns the folders, in index order.
    pub fn folders(&self) -> &[String] {
        &self.0
    }

    /// Returns the index of the innermost root that contains `path`. It compares only the strings,
    /// and does not resolve symlinks or `..`.
    pub fn containing(&self, path: &str) -> Option<usize> {
        let contains_path = |folder: &String| {
            path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let indexes = (0..self.0.len()).filter(|&index| contains_path(&self.0[index]));
        indexes.max_by_key(|&index| self.0[index].len())
    }

    /// Returns the relocatable form in which `path` is stored: `2>/include/a.h` for a path below
    /// root 2, or `>/usr/a.h` for a path outside all roots.
    pub fn to_stored_path(&self, path: &str) -> String {
        match self.containing(path) {
            Some(index) => format!("{index}>{}", &path[self.0[index].len()..]),
            None => format!(">{path}"),
        }
    }

    /// Expands a path stored by [`Self::to_stored_path`], using this build's roots. Returns `None`
    /// if it is malformed, or refers to a root that this build lacks.
    pub fn resolve_stored_path(&self, stored: &str) -> Option<String> {
        match stored.split_once('>')? {
            ("", path) => Some(path.to_owned()),
            (index, rest) => Some([self.0.get(index.parse::<usize>().ok()?)?, rest].concat()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_moves_with_its_innermost_root() {
        let roots = |folders: [&str; 2]| Roots::new(folders.map(str::to_owned).to_vec());
        let (first, second) = (roots(["/a", "/a/tools"]), roots(["/bb", "/opt"]));
        for (path, moved) in [
            ("/a/h.h", "/bb/h.h"),
            ("/a/tools/../x.h", "/opt/../x.h"),
            ("/a2/h.h", "/a2/h.h"),
            ("relative/0>h.h", "relative/0>h.h"),
        ] {
            assert_eq!(second.resolve_stored_path(&first.to_stored_path(path)).unwrap(), moved);
        }
    }
}
