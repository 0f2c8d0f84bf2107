//! The types that the `cudascout` crate offers: a request, and the two answers to one.

mod request;
mod survey;
mod toolkit;

pub use self::request::Request;
pub use self::survey::Survey;
pub use self::toolkit::Toolkit;
