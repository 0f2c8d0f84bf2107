//! Small wheels for `bundle` and `why` to read.

use std::io::{Cursor, Write};
use std::path::Path;
use std::process::Command;

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::Run;

/// A wheel that a test builds in memory: version 1.0 of a project called `app`.
#[derive(Clone, Default)]
pub struct TestWheel {
    files: Vec<(String, Vec<u8>)>,
    metadata: String,
}

impl TestWheel {
    /// The wheel's file name, as a build backend would choose it.
    pub const NAME: &str = "app-1.0-py3-none-linux_x86_64.whl";

    /// Starts a wheel whose package imports the extension `app/ext.so`, copied from `extension`.
    pub fn with_extension(extension: &Path) -> Self {
        let wheel = Self::default().file("app/__init__.py", "from . import ext\n");
        wheel.file("app/ext.so", std::fs::read(extension).unwrap())
    }

    /// Adds a file, or replaces the one with that name.
    pub fn file(mut self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.files.retain(|(other, _)| other != name);
        self.files.push((name.to_owned(), contents.as_ref().to_vec()));
        self
    }

    pub fn requires(mut self, requirement: &str) -> Self {
        if let Some((_, extra)) = requirement.split_once("extra == ") {
            self.metadata += &format!("Provides-Extra: {}\n", extra.trim_matches('\''));
        }
        self.metadata += &format!("Requires-Dist: {requirement}\n");
        self
    }

    /// Returns the archive. Its `RECORD` has no checksums, unless one was added with
    /// [`Self::file`].
    pub fn bytes(&self) -> Vec<u8> {
        let metadata = format!("Metadata-Version: 2.1\nName: app\nVersion: 1.0\n{}", self.metadata);
        let tags = "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n";
        let wheel = self.clone().or_file("METADATA", &metadata).or_file("WHEEL", tags);
        let rows: String = wheel.files.iter().map(|(name, _)| format!("{name},,\n")).collect();
        let wheel = wheel.or_file("RECORD", &format!("{rows}app-1.0.dist-info/RECORD,,\n"));
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, contents) in wheel.files {
            archive.start_file(name, SimpleFileOptions::DEFAULT.unix_permissions(0o755)).unwrap();
            archive.write_all(&contents).unwrap();
        }
        archive.finish().unwrap().into_inner()
    }

    /// Adds a file to the `.dist-info` folder, unless it is there.
    fn or_file(self, name: &str, contents: &str) -> Self {
        let name = format!("app-1.0.dist-info/{name}");
        let exists = self.files.iter().any(|(other, _)| *other == name);
        if exists { self } else { self.file(&name, contents) }
    }
}

/// Unpacks a wheel into `site` with Python, and checks that `RECORD` describes each of its files.
pub fn install_wheel(wheel: &Path, site: &Path) {
    const SCRIPT: &str = "import base64, csv, hashlib, sys, zipfile
wheel, record = zipfile.ZipFile(sys.argv[1]), 'app-1.0.dist-info/RECORD'
def row(name):
    data = wheel.read(name)
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')
    return [name, '', ''] if name == record else [name, 'sha256=' + digest, str(len(data))]
rows = list(csv.reader(wheel.read(record).decode().splitlines()))
assert rows == [row(name) for name in wheel.namelist()], rows
wheel.extractall(sys.argv[2])";
    Run::ok(Command::new("python3").args(["-c", SCRIPT]).arg(wheel).arg(site));
}
