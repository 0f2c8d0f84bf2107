//! The log of cudascout's decisions, which `-v` or `CUDASCOUT_LOG` turns on.

use std::fs::File;
use std::io::{self, Write};

use log::{LevelFilter, Log, Metadata, Record};

use crate::{Context, Error, Result, System, vars};

/// Installs the logger if `CUDASCOUT_LOG` or `CUDASCOUT_LOG_FILE` asks for logging. A process has
/// one logger, so later calls do not replace it.
pub fn start(system: &System) -> Result<()> {
    let Some(level) = level(system)? else { return Ok(()) };
    let file = system.path_var(vars::LOG_FILE).map(|path| {
        File::options().create(true).append(true).open(&path).cannot("write the log to", &path)
    });
    if log::set_boxed_logger(Box::new(Logger { file: file.transpose()? })).is_ok() {
        log::set_max_level(level);
    }
    Ok(())
}

fn level(system: &System) -> Result<Option<LevelFilter>> {
    let Some(name) = system.text_var(vars::LOG) else {
        return Ok(system.var(vars::LOG_FILE).map(|_| LevelFilter::Debug));
    };
    if !system.is_on(vars::LOG) {
        return Ok(None);
    }
    match name.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Ok(Some(LevelFilter::Debug)),
        level => level.parse().map(Some).map_err(|_| {
            Error::invalid(format!("{}: `{name}` is not debug, trace or off", vars::LOG))
        }),
    }
}

struct Logger {
    /// The log file, or `None` to log to standard error.
    file: Option<File>,
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("cudascout")
    }

    fn log(&self, record: &Record<'_>) {
        if !self.enabled(record.metadata()) {
            return;
        }
        // One write for each line, so that the lines of parallel compiles do not mix.
        let line = format!("cudascout[{}]: {}\n", std::process::id(), record.args());
        _ = match self.file.as_ref() {
            Some(mut file) => file.write_all(line.as_bytes()),
            None => io::stderr().write_all(line.as_bytes()),
        };
    }

    fn flush(&self) {}
}
