//! Makes any build system and any program use one CUDA toolkit.
//!
//! A [`Home`] shows a toolkit in the shape of `/usr/local/cuda`, wherever its parts came from. An
//! [`Environment`] points every tool's variables at that home.
//!
//! ```no_run
//! let toolkit = cudascout::Request::new().need("nvcc").find()?;
//! let environment = cudascout_env::Environment::new(&toolkit)?;
//! environment.command("cmake").args(["-S", ".", "-B", "build"]).status()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#[cfg(feature = "environment")]
mod environment;
mod home;
#[cfg(feature = "environment")]
mod shell;

#[cfg(feature = "environment")]
pub use environment::Environment;
pub use home::Home;
#[cfg(feature = "environment")]
pub use shell::Shell;
