//! `cudascout-env`, without its features.

use std::fmt::Debug;
use std::path::Path;

use cudascout::{Result, Toolkit};
use cudascout_env::Home;

traits!(Home: Clone, Debug);
methods!(Home {
    new: fn(&Toolkit) -> Result<Self>,
    path: fn(&Self) -> &Path,
    toolkit: fn(&Self) -> &Toolkit,
});
