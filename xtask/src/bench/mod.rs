//! Benchmarks print Markdown tables for `docs/performance.md`. They assert nothing about time.

mod find;
mod measure;

use crate::Result;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Suite {
    /// `cudascout find` beside cuda-pathfinder
    Find,
}

impl Suite {
    pub fn run(self) -> Result {
        match self {
            Self::Find => find::run(),
        }
    }
}
