use std::path::Path;

use cudascout_base::files;

/// The text of a wheel's `RECORD` file, which lists the files that the wheel installed.
pub struct WheelRecord(pub String);

/// One line of a [`WheelRecord`].
pub struct RecordedFile<'a> {
    /// The file's path relative to `site-packages`, with `/` as the separator.
    pub path: &'a str,
    /// The file's hash, as in `sha256=…`, or an empty string.
    pub hash: &'a str,
    /// The file's size in bytes.
    pub size: Option<u64>,
}

impl WheelRecord {
    /// Reads the `RECORD` in a `.dist-info` folder. If it cannot be read, the result lists no
    /// files.
    pub fn read(dist_info: &Path) -> Self {
        Self(files::read_text(&dist_info.join("RECORD")).unwrap_or_default())
    }

    /// Returns the listed files, in order.
    pub fn files(&self) -> impl Iterator<Item = RecordedFile<'_>> {
        self.0.split(['\r', '\n']).filter_map(|line| {
            // Split from the right, since only the path can contain a comma. Such a path is quoted.
            // The `csv` crate would allocate for each row, and every build script would compile it.
            let mut fields = line.trim().rsplitn(3, ',');
            let (size, hash, path) = (fields.next()?, fields.next()?, fields.next()?);
            Some(RecordedFile { path: path.trim_matches('"'), hash, size: size.parse().ok() })
        })
    }
}
