//! Makes any build system and any program use one CUDA toolkit.
//!
//! A [`Home`] presents a toolkit in the layout of `/usr/local/cuda`, wherever its parts came from.
//! An [`Environment`] points every tool's variables at that home.
//!
//! ```no_run
//! let toolkit = cudascout::Request::new().need("nvcc").find()?;
//! let environment = cudascout_env::Environment::new(&toolkit)?;
//! environment.command("cmake").args(["-S", ".", "-B", "build"]).status()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod environment;
mod home;
mod shell;

pub use environment::Environment;
pub use home::Home;
pub use shell::Shell;
