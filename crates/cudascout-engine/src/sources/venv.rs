//! The settings of a Python virtual environment.

use std::path::Path;

use cudascout_base::files;

/// The contents of a virtual environment's `pyvenv.cfg`.
pub struct VenvSettings(String);

impl VenvSettings {
    /// The file that makes a folder a virtual environment.
    pub const FILE: &str = "pyvenv.cfg";

    /// Returns whether `prefix` is a virtual environment.
    pub fn exist_in(prefix: &Path) -> bool {
        prefix.join(Self::FILE).exists()
    }

    /// Reads the settings of the virtual environment at `prefix`, or returns `None` if there is
    /// none.
    pub fn read(prefix: &Path) -> Option<Self> {
        files::read_text(&prefix.join(Self::FILE)).map(Self)
    }

    /// Returns the value of a key, such as `home`.
    pub fn get(&self, key: &str) -> Option<&str> {
        let mut settings = self.0.lines().filter_map(|line| line.split_once('='));
        settings.find(|(name, _)| name.trim() == key).map(|(_, value)| value.trim())
    }
}
