//! Reading a lock file. `docs/projects.md` has its format.

use std::fmt;
use std::path::{Path, PathBuf};

use cudascout_base::{Error, Platform, Result, System, Version, storage};
use cudascout_store::Digest;

use super::document::{Document, Value, items};
use super::need::{Need, Needs};

/// The exact packages that meet a project's request.
#[derive(Clone, Debug, PartialEq)]
pub struct Lock {
    /// The toolkit's version in full, such as 13.0.2.
    pub cuda: Version,
    /// The project's needs when it was made.
    pub needs: Needs,
    /// Each platform that could be resolved.
    pub platforms: Vec<LockedPlatform>,
}

/// The packages of one platform.
#[derive(Clone, Debug, PartialEq)]
pub struct LockedPlatform {
    /// The platform.
    pub platform: Platform,
    /// The toolkit's wheels.
    pub wheels: Vec<ExactPackage>,
    /// What the wheels lack.
    pub conda: Vec<ExactPackage>,
    /// The host compiler for a machine where none fits.
    pub gcc: Vec<ExactPackage>,
}

/// One wheel or conda package. It is shown as its fields in order, with spaces between.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExactPackage {
    /// Its name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// conda's build string. A wheel has none, and no subdir or format.
    pub build: String,
    /// Such as `linux-64` or `noarch`.
    pub subdir: String,
    /// `conda` or `tar.bz2`.
    pub format: String,
    /// The SHA-256 of its file. A wheel may have several files that suit one platform.
    pub sha256: Vec<String>,
}

impl Lock {
    /// The name of the lock file.
    pub const FILE: &str = "cudascout.lock";
    /// The versions of its format. The second differs only in that a need may have a version, or be gcc.
    const FORMATS: [&str; 2] = ["1", "2"];

    /// What to do about one that cannot be used.
    pub const IF_SPOILT: &str =
        "restore it, or delete it and run `cudascout install` for a new one";

    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        Self::parse(path).map_err(|error| match error.help() {
            Some(_) => error,
            None => error.with_help(Self::IF_SPOILT.to_owned()),
        })
    }

    fn parse(path: &Path) -> Result<Option<Self>> {
        let Some(document) = Document::read(path)? else { return Ok(None) };
        let root = document.root()?;
        let value = |key| root.get(key).ok_or_else(|| document.lacks(key));
        let format = value("version")?;
        if !Self::FORMATS.contains(&document.text(format)?) {
            let message = format!(
                "{}: this lock file is of format {}, and this cudascout reads formats {}",
                document.place_of(format),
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
                .map_err(|error: Error| error.within(document.place_of(name)))?;
            LockedPlatform::read(&document, platform, packages)
        });
        Ok(Some(Self {
            cuda: document.parsed(value("cuda")?, str::parse)?,
            needs: needs.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect(),
            platforms: platforms.collect::<Result<_>>()?,
        }))
    }

    /// The oldest format that can hold it, so that colleagues with an earlier cudascout can read it too.
    pub fn format(&self) -> &'static str {
        Self::FORMATS[usize::from(self.needs.need_a_lock())]
    }

    /// The packages for a platform, if it has them.
    pub fn platform(&self, platform: Platform) -> Option<&LockedPlatform> {
        self.platforms.iter().find(|locked| locked.platform == platform)
    }
}

impl LockedPlatform {
    /// Where its toolkit is, or would be. Projects with the same packages share one.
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
        let of_conda = &["name", "version", "build", "subdir", "format", "sha256"][..];
        Ok(Self {
            platform,
            wheels: packages("wheels", &["name", "version", "sha256"][..])?,
            conda: packages("conda", of_conda)?,
            gcc: packages("gcc", of_conda)?,
        })
    }
}

impl ExactPackage {
    /// A name for the folder that holds these packages. Stored folders have it, so it must never change.
    pub fn digest<'a>(packages: impl IntoIterator<Item = &'a Self>) -> String {
        packages.into_iter().map(Self::to_string).fold(Digest::default(), Digest::text).hex()
    }

    /// Reads back what `Display` wrote.
    pub fn parse(line: &str) -> Self {
        let mut fields = line.split(' ').map(str::to_owned);
        let [name, version, build, subdir, format] =
            [(); 5].map(|()| fields.next().unwrap_or_default());
        Self { name, version, build, subdir, format, sha256: fields.collect() }
    }

    /// Whether it is a conda package.
    pub fn is_conda(&self) -> bool {
        !self.build.is_empty()
    }

    /// `keys` are those that it must have, and the only ones that it may.
    fn read(document: &Document, value: &Value<'_>, keys: &[&str]) -> Result<Self> {
        let table = document.table(value)?;
        document.allow_keys(table, keys)?;
        if let Some(key) = keys.iter().find(|key| items(table.get(**key)).is_empty()) {
            return Err(document.error(value, format_args!("this package has no `{key}`")));
        }
        let field =
            |key| table.get(key).map_or(Ok(String::new()), |text| document.parsed(text, word));
        let hashes = items(table.get("sha256")).iter().map(|text| document.parsed(text, hash));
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

/// A field goes into an address and onto an installer's command line, where it must stay one name.
fn word(text: &str) -> Result<String> {
    let is_word = text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-+!".contains(c));
    is_word
        .then(|| text.to_owned())
        .ok_or_else(|| Error::invalid(format!("`{text}` cannot be part of a package's name")))
}

fn hash(text: &str) -> Result<String> {
    let is_hash = text.len() == 64 && text.chars().all(|c| c.is_ascii_hexdigit());
    is_hash
        .then(|| text.to_ascii_lowercase())
        .ok_or_else(|| Error::invalid(format!("`{text}` is not a SHA-256 hash")))
}
