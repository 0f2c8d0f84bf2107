//! The settings of a Python virtual environment.

use std::path::Path;

use cudascout_base::files;

/// The text of `pyvenv.cfg`.
pub struct VenvSettings(String);

impl VenvSettings {
    /// The file that makes a folder a virtual environment.
    pub const FILE: &str = "pyvenv.cfg";

    /// Whether `prefix` is a virtual environment.
    pub fn are_in(prefix: &Path) -> bool {
        prefix.join(Self::FILE).exists()
    }

    /// Those of the environment at `prefix`, if it is one.
    pub fn read(prefix: &Path) -> Option<Self> {
        files::read_text(&prefix.join(Self::FILE)).map(Self)
    }

    /// The value of a key.
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut settings = self.0.lines().filter_map(|line| line.split_once('='));
        settings.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    }
}
