use std::path::PathBuf;

use cudascout_base::Requirement;
use cudascout_catalog::{self as catalog, Entry, Kind};

/// A request, with the user's variables applied.
#[derive(Clone)]
pub struct Settings {
    pub cuda: Requirement,
    pub needs: Vec<Entry>,
    pub pin: Option<Given<Vec<PathBuf>>>,
    pub python: Option<Given<PathBuf>>,
    /// The anchor should be one that can get an nvcc, though none is needed outright.
    pub prefers_compiler: bool,
}

impl Settings {
    pub fn compiles(&self) -> bool {
        self.prefers_compiler || self.needs.contains(&catalog::entry(Kind::Tool, "nvcc"))
    }
}

/// A value, and the option or variable that gave it.
#[derive(Clone)]
pub struct Given<T> {
    pub value: T,
    pub via: &'static str,
}
