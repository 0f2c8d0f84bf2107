use std::path::Path;

use cudascout::{Result, Toolkit};

/// A folder that presents a toolkit in the layout of `/usr/local/cuda`.
///
/// It merges parts that are installed in different places, such as separate wheels, and contains
/// only CUDA's files. Its path depends on which installations the parts come from, but not on their
/// versions, so it stays the same after an upgrade.
///
/// ```no_run
/// let toolkit = cudascout::Request::new().find()?;
/// println!("CUDA_HOME={}", cudascout_env::Home::new(&toolkit)?.path().display());
/// # Ok::<(), cudascout::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Home(pub(crate) cudascout_home::Home);

impl Home {
    /// Creates or updates the toolkit's home. Many processes may call this at once.
    pub fn new(toolkit: &Toolkit) -> Result<Self> {
        cudascout_home::Home::new(toolkit).map(Self)
    }

    /// Returns the home's folder.
    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Returns the toolkit as the home presents it. If nvcc is borrowed from another installation,
    /// the headers come from there too, and so does the runtime if it is newer.
    pub fn toolkit(&self) -> &Toolkit {
        self.0.toolkit()
    }
}
