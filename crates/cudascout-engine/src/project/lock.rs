//! Reads a project's `cudascout.lock`. `docs/projects.md` describes the format.

use std::fmt;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Platform, Result, System, Version, storage};
use cudascout_store::Digest;

use super::document::{Document, Value, items};
use super::need::{Need, Needs};

/// A lock file: the exact packages that satisfy a project's `cudascout.toml`.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    /// The toolkit's version in full, such as 13.0.2.
    pub cuda: Version,
    /// The `need` list of `cudascout.toml`, such as `cublas`, at the time that the lock file was
    /// written.
    pub needs: Needs,
    /// The locked packages, by platform. A platform is absent if its packages could not be
    /// resolved.
    pub platforms: Vec<LockedPlatform>,
}

/// The packages that `cudascout.lock` lists for one platform, such as x86-64 Linux.
#[derive(Clone, Debug, PartialEq)]
pub struct LockedPlatform {
    /// The platform that these packages are for.
    pub platform: Platform,
    /// The toolkit's wheels.
    pub wheels: Vec<ExactPackage>,
    /// The conda packages that provide what the wheels lack.
    pub conda: Vec<ExactPackage>,
    /// The conda packages of a gcc, for use when the machine has no suitable host compiler.
    pub gcc: Vec<ExactPackage>,
}

/// One exact build of a wheel or a conda package. `Display` prints the fields in order, separated
/// by spaces.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExactPackage {
    /// The package's name.
    pub name: String,
    /// The package's version.
    pub version: String,
    /// conda's build string. For a wheel it is empty, as are `subdir` and `format`.
    pub build: String,
    /// The conda channel's subfolder, such as `linux-64` or `noarch`.
    pub subdir: String,
    /// The conda archive format: `conda` or `tar.bz2`.
    pub format: String,
    /// The SHA-256 checksums of the package's files. A wheel may have several files that suit one
    /// platform.
    pub sha256: Vec<String>,
}

impl Lock {
    /// The name of the lock file.
    pub const FILE: &str = "cudascout.lock";
    /// The supported versions of the file format. Version 2 differs only in that a `need` entry may
    /// have version bounds, or be gcc.
    const FORMATS: [&str; 2] = ["1", "2"];

    /// The help line for a lock file that cannot be read.
    pub const UNREADABLE_HELP: &str =
        "restore it, or delete it and run `cudascout install` for a new one";

    /// Reads a lock file, or returns `None` if it does not exist.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        Self::parse(path).map_err(|error| match error.help() {
            Some(_) => error,
            None => error.with_help(Self::UNREADABLE_HELP.to_owned()),
        })
    }

    fn parse(path: &Path) -> Result<Option<Self>> {
        let Some(document) = Document::read(path)? else { return Ok(None) };
        let root = document.root()?;
        let value = |key| root.get(key).ok_or_else(|| document.missing_key(key));
        let format = value("version")?;
        if !Self::FORMATS.contains(&document.text(format)?) {
            let message = format!(
                "{}: this lock file is of format {}, and this cudascout reads formats {}",
                document.location_of(format),
                document.text(format)?,
                Self::FORMATS.join(" and ")
            );
            return Err(Error::unsupported(message).with_help("upgrade cudascout".to_owned()));
        }
        document.allow_keys(&root, &["version", "cuda", "need", "platform"])?;

        let needs =
            items(root.get("need")).iter().map(|name| document.parsed(name, Need::parse_list));
        let platforms = document.table(value("platform")?)?.iter().map(|(name, packages)| {
            let platform = name
                .get_ref()
                .parse()
                .map_err(|error: Error| error.prefixed_with(document.location_of(name)))?;
            LockedPlatform::read(&document, platform, packages)
        });
        Ok(Some(Self {
            cuda: document.parsed(value("cuda")?, str::parse)?,
            needs: needs.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect(),
            platforms: platforms.collect::<Result<_>>()?,
        }))
    }

    /// Returns the oldest format version that can represent this lock, so that colleagues with an
    /// older cudascout can read the file too.
    pub fn format(&self) -> &'static str {
        Self::FORMATS[usize::from(self.needs.requires_lock())]
    }

    /// Returns the packages for a platform, if the lock file covers it.
    pub fn platform(&self, platform: Platform) -> Option<&LockedPlatform> {
        self.platforms.iter().find(|locked| locked.platform == platform)
    }
}

impl LockedPlatform {
    /// Returns the folder that these packages are installed in, whether or not it exists yet.
    /// Projects with the same packages share the folder.
    pub fn toolkit(&self, system: &System) -> Result<PathBuf> {
        let name = ExactPackage::digest(self.wheels.iter().chain(&self.conda));
        Ok(storage::locked_toolkits(system)?.join(name))
    }

    fn read(document: &Document, platform: Platform, value: &Value<'_>) -> Result<Self> {
        let table = document.table(value)?;
        document.allow_keys(table, &["wheels", "conda", "gcc"])?;
        let packages = |key, keys| {
            let read = |package| ExactPackage::read(document, package, keys);
            items(table.get(key)).iter().map(read).collect::<Result<Vec<_>>>()
        };
        let conda_keys = &["name", "version", "build", "subdir", "format", "sha256"][..];
        Ok(Self {
            platform,
            wheels: packages("wheels", &["name", "version", "sha256"][..])?,
            conda: packages("conda", conda_keys)?,
            gcc: packages("gcc", conda_keys)?,
        })
    }
}

impl ExactPackage {
    /// Returns a hash of the packages, which names the folder that they are installed in. Folders
    /// on users' disks have these names, so the hash must never change.
    pub fn digest<'a>(packages: impl IntoIterator<Item = &'a Self>) -> String {
        packages.into_iter().map(Self::to_string).fold(Digest::default(), Digest::text).hex()
    }

    /// Parses the line that `Display` prints.
    pub fn parse(line: &str) -> Self {
        let mut fields = line.split(' ').map(str::to_owned);
        let [name, version, build, subdir, format] =
            [(); 5].map(|()| fields.next().unwrap_or_default());
        Self { name, version, build, subdir, format, sha256: fields.collect() }
    }

    /// Returns whether this is a conda package, and not a wheel.
    pub fn is_conda(&self) -> bool {
        !self.build.is_empty()
    }

    /// Reads a package from its TOML table, which must have all of `keys` and no others.
    fn read(document: &Document, value: &Value<'_>, keys: &[&str]) -> Result<Self> {
        let table = document.table(value)?;
        document.allow_keys(table, keys)?;
        if let Some(key) = keys.iter().find(|key| items(table.get(**key)).is_empty()) {
            return Err(document.error(value, format_args!("this package has no `{key}`")));
        }
        let field = |key| {
            table.get(key).map_or(Ok(String::new()), |text| document.parsed(text, parse_field))
        };
        let hashes =
            items(table.get("sha256")).iter().map(|text| document.parsed(text, parse_sha256));
        Ok(Self {
            name: field("name")?,
            version: field("version")?,
            build: field("build")?,
            subdir: field("subdir")?,
            format: field("format")?,
            sha256: hashes.collect::<Result<_>>()?,
        })
    }
}

impl fmt::Display for ExactPackage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, version, build, subdir, format, sha256 } = self;
        write!(f, "{name} {version} {build} {subdir} {format} {}", sha256.join(" "))
    }
}

/// Validates a package's name, version or other field. It becomes part of a URL and of an
/// installer's command line, so it must not contain separators or look like an option.
fn parse_field(text: &str) -> Result<String> {
    let is_valid = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!".contains(c));
    if !is_valid {
        return Err(Error::invalid(format!("`{text}` cannot be part of a package's name")));
    }
    Ok(text.to_owned())
}

fn parse_sha256(text: &str) -> Result<String> {
    let is_valid = text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit());
    if !is_valid {
        return Err(Error::invalid(format!("`{text}` is not a SHA-256 hash")));
    }
    Ok(text.to_ascii_lowercase())
}
