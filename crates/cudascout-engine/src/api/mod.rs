//! The main types that the `cudascout` crate exports: a [`Request`] for CUDA, and its two results,
//! a [`Toolkit`] (the selected CUDA) and a [`Survey`] (every installation on the machine).

mod request;
mod survey;
mod toolkit;

pub use self::request::Request;
pub use self::survey::Survey;
pub use self::toolkit::Toolkit;
