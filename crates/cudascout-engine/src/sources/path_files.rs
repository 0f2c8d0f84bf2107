//! The folders that a `site-packages` adds to Python's path, through its `.pth` files.

use std::path::{Path, PathBuf};

use cudascout_base::files;

/// A folder that a `.pth` file adds to Python's `sys.path`.
#[derive(Clone, Debug, PartialEq)]
pub struct AddedFolder {
    /// The folder's absolute path. Only folders that exist are listed.
    pub folder: PathBuf,
    /// The `.pth` file that adds the folder.
    pub named_in: PathBuf,
}

/// Returns the folders that the `.pth` files in the `site-packages` folder `site` add, in Python's
/// order.
///
/// No Python code is run. In an `import` line, only `site.addsitedir("…")` calls are recognised,
/// which is what uv writes for `uv run --with`.
pub fn added_by_path_files(site: &Path) -> Vec<AddedFolder> {
    let mut added = Vec::new();
    add_from(site, &mut added);
    added
}

fn add_from(site: &Path, added: &mut Vec<AddedFolder>) {
    let is_path_file = |name: &str| name.ends_with(".pth") && !name.starts_with('.');
    for name in files::names(site, is_path_file).unwrap_or_default() {
        let file = site.join(name);
        for line in files::read_text(&file).unwrap_or_default().lines().map(str::trim_end) {
            let is_code = line.starts_with("import ") || line.starts_with("import\t");
            let named = match line {
                _ if is_code => {
                    line.split("addsitedir(").skip(1).filter_map(string_at_start).collect()
                }
                _ if line.is_empty() || line.starts_with('#') => Vec::new(),
                _ => vec![line.to_owned()],
            };
            for folder in named.into_iter().map(|folder| files::absolute(&site.join(folder))) {
                if folder.is_dir()
                    && folder != site
                    && added.iter().all(|known| known.folder != folder)
                {
                    added.push(AddedFolder { folder: folder.clone(), named_in: file.clone() });
                    // Python reads `.pth` files in a folder from `addsitedir`, but not in one that
                    // is just listed.
                    if is_code {
                        add_from(&folder, added);
                    }
                }
            }
        }
    }
}

/// Parses the Python string literal at the start of `code`. uv writes it as a bytes literal inside
/// a call of `os.fsdecode`.
fn string_at_start(code: &str) -> Option<String> {
    let code = code.trim_start().trim_start_matches(r#"__import__("os").fsdecode("#);
    let is_raw = code.starts_with('r');
    let mut rest = code.trim_start_matches(['r', 'b']).bytes();
    let quote = rest.next().filter(|first| b"\"'".contains(first))?;
    let mut text = Vec::new();
    loop {
        match rest.next()? {
            byte if byte == quote => return String::from_utf8(text).ok(),
            b'\\' if !is_raw => match rest.next()? {
                b'x' => {
                    let digits = [rest.next()?, rest.next()?];
                    text.push(u8::from_str_radix(std::str::from_utf8(&digits).ok()?, 16).ok()?);
                }
                byte @ (b'\\' | b'"' | b'\'') => text.push(byte),
                byte => text.extend([b'\\', byte]),
            },
            byte => text.push(byte),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_read_as_python_reads_it() {
        for (code, folder) in [
            (r#"__import__("os").fsdecode(b"/jos\xc3\xa9/\"a\""))"#, Some("/josé/\"a\"")),
            (r#""C:\\site")"#, Some(r"C:\site")),
            (r"r'C:\xgboost')", Some(r"C:\xgboost")),
            ("base)", None),
        ] {
            assert_eq!(string_at_start(code).as_deref(), folder);
        }
    }
}
