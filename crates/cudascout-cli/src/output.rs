//! Results go to standard output; notes and errors go to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;

use anstream::adapter::strip_str;
use anstream::stream::{AsLockedWrite, RawStream};
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use cudascout_base::{Error, ErrorKind, Result, Step, Verdict};
use serde_json::{Value, json};

use crate::json;
use crate::table::{Cell, Table};

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const HINT: Style = AnsiColor::Cyan.on_default().bold();
pub const FAINT: Style = Style::new().dimmed();

pub const SUCCESS: u8 = 0;
pub const FAILURE: u8 = 1;
const WRONG_USAGE: u8 = 2;

pub struct Output {
    pub is_json: bool,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self { is_json }
    }

    /// Prints a result, in colour if the terminal and the environment allow it.
    pub fn text(&self, text: impl Display) -> Result<()> {
        ignore_broken_pipe(write_styled(io::stdout(), text))
    }

    /// Prints a result exactly as it is, for a program to read.
    pub fn bytes(&self, bytes: &[u8]) -> Result<()> {
        let mut stdout = io::stdout();
        ignore_broken_pipe(stdout.write_all(bytes).and_then(|()| stdout.flush()))
    }

    pub fn path(&self, path: &Path) -> Result<()> {
        self.bytes(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())
    }

    /// Prints a path as the command's only result, as text or as JSON.
    pub fn path_result(&self, path: &Path) -> Result<()> {
        if self.is_json { self.json(json!({ "path": json::path(path)? })) } else { self.path(path) }
    }

    /// Prints a JSON object with `fields` and the schema version.
    pub fn json(&self, fields: Value) -> Result<()> {
        self.bytes(format!("{:#}\n", json::merge(json!({ "schema": 1 }), fields)).as_bytes())
    }

    pub fn note(&self, text: impl Display) {
        self.stderr_line(format_args!("{HINT}note:{HINT:#} {text}\n"));
    }

    pub fn warn(&self, text: impl Display) {
        self.stderr_line(format_args!("{WARNING}warning:{WARNING:#} {text}\n"));
    }

    pub fn warnings<'a>(&self, steps: impl Iterator<Item = &'a Step>) {
        for step in steps {
            match step.path() {
                Some(path) => self.warn(format_args!("{}: {}", path.display(), step.reason())),
                None => self.warn(step.reason()),
            }
        }
    }

    /// Prints a table of the places that a search tried, with the outcome of each.
    pub fn trail<'a>(&self, steps: impl IntoIterator<Item = &'a Step>) {
        let mut table = Table::indented();
        for step in steps {
            let style = match step.verdict() {
                Verdict::Selected | Verdict::Found | Verdict::Borrowed => GOOD,
                Verdict::Skipped | Verdict::Warning => WARNING,
                Verdict::Empty => FAINT,
                _ => HINT,
            };
            let place = step.path().map(|path| format!("{}: ", path.display())).unwrap_or_default();
            table.row([
                Cell::styled(step.verdict(), style),
                Cell::plain(step.source()),
                Cell::optional(step.cuda()),
                Cell::plain(place + step.reason()),
            ]);
        }
        self.stderr_line(table);
    }

    /// Prints an error, and returns the exit status for it.
    pub fn fail(&self, error: &Error) -> u8 {
        if self.is_json {
            _ = self.json(json!({ "error": json::error(error) }));
        } else {
            self.stderr_line(format_args!("{BAD}error:{BAD:#} {}\n", error.message()));
            self.trail(error.trail());
            if let Some(help) = error.help() {
                self.stderr_line(format_args!("{HINT}help:{HINT:#} {help}\n"));
            }
        }
        if error.kind() == ErrorKind::InvalidInput { WRONG_USAGE } else { FAILURE }
    }

    /// Prints clap's usage error, help text or version, and returns the exit status.
    pub fn usage(&self, error: &clap::Error) -> u8 {
        if self.is_json && error.use_stderr() {
            let text = error.to_string();
            let problem =
                text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            return self
                .fail(&Error::invalid(problem.split_whitespace().collect::<Vec<_>>().join(" ")));
        }
        _ = error.print();
        if error.use_stderr() { WRONG_USAGE } else { SUCCESS }
    }

    /// Writes to standard error. A failure is ignored, because there is nowhere left to report it.
    pub fn stderr_line(&self, text: impl Display) {
        _ = write_styled(io::stderr(), text);
    }
}

/// Formats a count with its noun, such as `1 miss` or `2 misses`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// Formats a size, such as `1.5 MiB`.
pub fn mebibytes(bytes: u64) -> String {
    format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20))
}

/// Writes text, without its colours if the stream should have none. They are stripped beforehand,
/// because `AutoStream` would make a separate write for each run of text.
fn write_styled<S: RawStream + AsLockedWrite>(mut stream: S, text: impl Display) -> io::Result<()> {
    let text = text.to_string();
    match AutoStream::choice(&stream) {
        ColorChoice::Never => stream.write_all(strip_str(&text).to_string().as_bytes()),
        choice => AutoStream::new(stream, choice).write_all(text.as_bytes()),
    }
}

/// Converts a write error, except for a broken pipe: a reader such as `head` may stop early.
fn ignore_broken_pipe(result: io::Result<()>) -> Result<()> {
    match result {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Io, format!("cannot write the output: {error}"))
                .caused_by(error))
        }
        _ => Ok(()),
    }
}
