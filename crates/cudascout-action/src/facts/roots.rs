/// Folders that may be elsewhere in a later build, such as a checkout.
///
/// A stored path that is below one of them has the folder's number in its place. Whether a result is
/// right for the new place is the planner's to prove.
#[derive(Clone, Debug, Default)]
pub struct Roots(Vec<String>);

impl Roots {
    /// Each folder is absolute, and has no `/` at its end.
    pub fn new(folders: Vec<String>) -> Self {
        Self(folders)
    }

    /// The folders, in the order of their numbers.
    pub fn folders(&self) -> &[String] {
        &self.0
    }

    /// The number of the innermost root that a path is in, going by its text alone.
    pub fn containing(&self, path: &str) -> Option<usize> {
        let holds = |folder: &String| {
            path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        let numbers = (0..self.0.len()).filter(|&number| holds(&self.0[number]));
        numbers.max_by_key(|&number| self.0[number].len())
    }

    /// The form in which a path is stored: `2>/include/a.h`, or `>/usr/a.h` outside of all roots.
    pub fn hide(&self, path: &str) -> String {
        match self.containing(path) {
            Some(number) => format!("{number}>{}", &path[self.0[number].len()..]),
            None => format!(">{path}"),
        }
    }

    /// The path that a stored one stands for here.
    pub fn reveal(&self, hidden: &str) -> Option<String> {
        match hidden.split_once('>')? {
            ("", path) => Some(path.to_owned()),
            (number, rest) => Some([self.0.get(number.parse::<usize>().ok()?)?, rest].concat()),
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
            assert_eq!(second.reveal(&first.hide(path)).unwrap(), moved);
        }
    }
}
