//! The table of what a target machine must have, which `bundle` and `why WHEEL` both print.

use cudascout_bundle::GpuRecord;

use crate::table::{Cell, Table};

/// The table of the driver, GPUs and glibc that a bundle or a wheel needs, printed below "The
/// machine that runs it needs".
pub struct NeedsTable(Table);

impl NeedsTable {
    pub fn new() -> Self {
        Self(Table::indented())
    }

    /// Adds a row, unless `what` is empty.
    pub fn add(&mut self, title: &str, what: impl std::fmt::Display) {
        if !what.to_string().is_empty() {
            self.0.row([Cell::plain(title), Cell::plain(what)]);
        }
    }

    /// Adds the oldest driver, the GPUs that run all kernels, and those that run only some.
    pub fn add_gpus(&mut self, driver: &str, complete: &[GpuRecord], partial: &[GpuRecord]) {
        self.add("driver", format!("{driver} or later"));
        if complete.is_empty() {
            self.add("GPU", "no desktop or server GPU has code for all of its kernels");
        }
        self.add_by_driver("GPU", driver, complete);
        self.add_by_driver("some kernels", driver, partial);
    }

    fn add_by_driver(&mut self, title: &str, oldest_driver: &str, gpus: &[GpuRecord]) {
        let mut gpus = Vec::from_iter(gpus);
        gpus.sort_by_key(|gpu| &gpu.driver);
        for (row, gpus) in gpus.chunk_by(|a, b| a.driver == b.driver).enumerate() {
            let names = Vec::from_iter(gpus.iter().map(|gpu| &*gpu.arch)).join(", ");
            let driver = &gpus[0].driver;
            match row {
                0 if driver == oldest_driver => self.add(title, names),
                0 => self.add(title, format!("with driver {driver}: {names}")),
                _ => self.add("", format!("or with driver {driver}: {names}")),
            }
        }
    }

    /// Adds the oldest glibc, and the symbol versions that libstdc++ must have.
    pub fn add_system(&mut self, glibc: Option<impl std::fmt::Display>, libstdcxx: &[String]) {
        self.add("glibc", glibc.map(|glibc| format!("{glibc} or later")).unwrap_or_default());
        self.add("libstdc++", libstdcxx.join(", "));
    }
}

impl std::fmt::Display for NeedsTable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "The machine that runs it needs:\n{}", self.0)
    }
}
