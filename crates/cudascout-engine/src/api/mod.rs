//! The main types that the `cudascout` crate exports: a [`Request`], and the two results that it
//! can produce, a [`Toolkit`] and a [`Survey`].

mod request;
mod survey;
mod toolkit;

pub use self::request::Request;
pub use self::survey::Survey;
pub use self::toolkit::Toolkit;
