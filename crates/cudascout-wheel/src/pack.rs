//! Packs a wheel's files into a new archive, with a new `RECORD`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use cudascout_base::{Context, Result};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, System, ZipWriter};

use crate::record;
use crate::unpack::Archive;
use crate::wheel::{Wheel, WheelFile};

/// Whether [`Wheel::pack`] compresses the files that have changed.
#[derive(Clone, Copy, PartialEq)]
pub enum Compress {
    /// For a wheel that is published.
    Yes,
    /// For a wheel that is only handed to another tool.
    No,
}

impl Wheel {
    /// Writes the files as they now are to the new archive `target`.
    ///
    /// The order is fixed and no entry gets the current time, so equal files give equal bytes. A
    /// file whose SHA-256 is that of the same file in `original` is copied from that archive, still
    /// compressed. That saves most of the time.
    pub fn pack(&self, target: &Path, original: &Wheel, compress: Compress) -> Result<()> {
        let mut archive = original.open_archive()?;
        self.write_archive(target, original, &mut archive, compress).cannot("write", target)
    }

    fn write_archive(
        &self,
        target: &Path,
        original: &Wheel,
        archive: &mut Archive,
        compress: Compress,
    ) -> io::Result<()> {
        let method = match compress {
            Compress::Yes => CompressionMethod::Deflated,
            Compress::No => CompressionMethod::Stored,
        };
        let options = SimpleFileOptions::DEFAULT.system(System::Unix).compression_method(method);
        let originals: HashMap<_, _> =
            original.files.iter().map(|file| (&file.name, &file.checksum)).collect();
        let record_name = format!("{}/RECORD", self.dist_info);

        let mut writer = ZipWriter::new(BufWriter::new(File::create_new(target)?));
        let mut rows = Vec::new();
        for file in self.in_archive_order(&record_name) {
            let path = self.path_of(file);
            let (checksum, size) = record::copy_with_checksum(File::open(&path)?, io::sink())?;
            let unchanged = archive
                .index_for_name(&file.name)
                .filter(|_| originals.get(&file.name) == Some(&&checksum));
            if let Some(index) = unchanged {
                writer.raw_copy_file(archive.by_index_raw(index)?)?;
            } else {
                let mode = if file.is_executable { 0o755 } else { 0o644 };
                // Compressed data can come out a little larger than its input.
                let needs_zip64 = size > u64::from(u32::MAX / 2);
                writer.start_file(
                    &file.name,
                    options.unix_permissions(mode).large_file(needs_zip64),
                )?;
                io::copy(&mut File::open(&path)?, &mut writer)?;
            }
            rows.push([file.name.clone(), checksum, size.to_string()]);
        }
        rows.push([record_name.clone(), String::new(), String::new()]);
        writer.start_file(record_name, options.unix_permissions(0o644))?;
        writer.write_all(&record::format(rows)?)?;
        writer.finish()?.flush()
    }

    /// Returns the files by name, with the metadata last, as the wheel format recommends. `RECORD`
    /// is left out, and so are the signatures of the old one.
    fn in_archive_order(&self, record_name: &str) -> Vec<&WheelFile> {
        let is_record = |file: &WheelFile| {
            matches!(file.name.strip_prefix(record_name), Some("" | ".jws" | ".p7s"))
        };
        let mut files = Vec::from_iter(self.files.iter().filter(|file| !is_record(file)));
        files.sort_by_key(|file| (file.name.starts_with(&self.dist_info), &file.name));
        files
    }
}
