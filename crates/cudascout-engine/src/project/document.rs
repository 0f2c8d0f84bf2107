//! Reads a TOML file, so that every error names the file and the line.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use cudascout_base::{Context, Error, Result, files};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub type Value<'a> = Spanned<DeValue<'a>>;

/// The size limit for a TOML file, since parsing takes many times a file's size in memory. A lock
/// file for three platforms is about 50 KB.
const MAX_FILE_SIZE: u64 = 4 << 20;

/// The text of a TOML file.
pub struct Document {
    path: PathBuf,
    text: String,
}

impl Document {
    /// Reads the file, or returns `None` if it does not exist.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let bytes = match files::read_whole(path, MAX_FILE_SIZE) {
            Err(error) if files::is_not_found(&error) => return Ok(None),
            bytes => bytes.cannot("read", path)?,
        };
        let text = String::from_utf8(bytes).map_err(|error| {
            Error::invalid(format!("{} is not UTF-8", path.display())).caused_by(error)
        })?;
        Ok(Some(Self { path: path.to_owned(), text }))
    }

    pub fn root(&self) -> Result<DeTable<'_>> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let location = self.location(error.span().unwrap_or_default().start);
            Error::invalid(format!("{location}: not valid TOML: {}", error.message()))
        })
    }

    /// Returns the file and the line of a key or a value, as in `cudascout.toml:3`.
    pub fn location_of<T>(&self, item: &Spanned<T>) -> String {
        self.location(item.span().start)
    }

    pub fn error<T>(&self, item: &Spanned<T>, message: impl Display) -> Error {
        Error::invalid(format!("{}: {message}", self.location_of(item)))
    }

    pub fn missing_key(&self, key: &str) -> Error {
        Error::invalid(format!("{} has no `{key}`", self.path.display()))
    }

    /// Fails if the table has a key that is not in `known`.
    pub fn allow_keys(&self, table: &DeTable<'_>, known: &[&str]) -> Result<()> {
        match table.keys().find(|key| !known.contains(&&**key.get_ref())) {
            Some(key) => Err(self
                .error(key, format_args!("unknown key `{}`", key.get_ref()))
                .with_help(format!("the keys are {}", known.join(", ")))),
            None => Ok(()),
        }
    }

    pub fn table<'a>(&self, value: &'a Value<'a>) -> Result<&'a DeTable<'a>> {
        value.get_ref().as_table().ok_or_else(|| self.error(value, "expected a table"))
    }

    /// Returns a string value, or the source text of a number, since version 12.10 must not become
    /// 12.1.
    pub fn text<'a>(&'a self, value: &'a Value<'_>) -> Result<&'a str> {
        match value.get_ref() {
            DeValue::String(text) => Ok(text),
            DeValue::Integer(_) | DeValue::Float(_) => Ok(&self.text[value.span()]),
            _ => Err(self.error(value, "expected a string")),
        }
    }

    /// Parses a string or number with `parse`, and adds the file and the line to any error.
    pub fn parsed<T>(&self, value: &Value<'_>, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(self.text(value)?).map_err(|error| error.prefixed_with(self.location_of(value)))
    }

    fn location(&self, offset: usize) -> String {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
        format!("{}:{line}", self.path.display())
    }
}

/// Returns the items of a TOML array. A single value counts as a list of one, and a missing value
/// as an empty list.
pub fn items<'a>(value: Option<&'a Value<'a>>) -> &'a [Value<'a>] {
    match value {
        Some(value) => value.get_ref().as_array().map_or(std::slice::from_ref(value), |list| list),
        None => &[],
    }
}
