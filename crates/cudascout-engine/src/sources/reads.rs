//! Each way of finding CUDA, such as conda, declares the environment variables that it reads, and a
//! search hides all others from it.
//!
//! A home (a generated `CUDA_HOME`) records the variables in these same lists so that its request
//! can be replayed. The record therefore cannot miss a variable that affected the search.

/// The environment variables that one way of finding CUDA, such as conda, reads. They are grouped
/// by the value that they get when a search inside `cudascout run` repeats the search that `run`
/// saved.
pub struct Reads {
    /// Variables that get their saved value when a saved search is repeated, whatever their current
    /// value is.
    pub recorded: &'static [&'static str],
    /// Variables that `cudascout env` points at the generated `CUDA_HOME`. When a saved search is
    /// repeated, they get their saved value, unless the user has since pointed them elsewhere.
    pub pointers: &'static [&'static str],
    /// Variables that describe this machine, such as `HOME`, and keep their current value when a
    /// saved search is repeated. A name that ends in `*` matches every variable with that prefix.
    pub live: &'static [&'static str],
}

impl Reads {
    pub const NOTHING: Self = Self { recorded: &[], pointers: &[], live: &[] };
}
