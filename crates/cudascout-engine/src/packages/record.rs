use std::path::Path;

use cudascout_base::files;

/// A wheel's `RECORD`: the files that it installed. One that cannot be read lists none.
pub struct WheelRecord(pub String);

/// One line of a [`WheelRecord`].
pub struct RecordedFile<'a> {
    /// From `site-packages`, with `/` between names.
    pub path: &'a str,
    /// As in `sha256=…`, or empty.
    pub hash: &'a str,
    /// In bytes.
    pub size: Option<u64>,
}

impl WheelRecord {
    /// Reads the one in a `.dist-info` folder.
    pub fn read(dist_info: &Path) -> Self {
        Self(files::read_text(&dist_info.join("RECORD")).unwrap_or_default())
    }

    /// The files, as listed.
    pub fn files(&self) -> impl Iterator<Item = RecordedFile<'_>> {
        self.0.split(['\r', '\n']).filter_map(|line| {
            // Only the path can hold a comma, and is then quoted.
            let mut fields = line.trim().rsplitn(3, ',');
            let (size, hash, path) = (fields.next()?, fields.next()?, fields.next()?);
            Some(RecordedFile { path: path.trim_matches('"'), hash, size: size.parse().ok() })
        })
    }
}
