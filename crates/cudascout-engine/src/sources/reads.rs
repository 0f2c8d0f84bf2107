//! Each search source declares the environment variables that it reads, and a search hides all
//! others from it.
//!
//! A home (a generated `CUDA_HOME`) records the variables in these same lists so that its request
//! can be replayed. The record therefore cannot miss a variable that affected the search.

/// The environment variables that a search source reads, grouped by how they are treated when a
/// recorded request is replayed.
pub struct Reads {
    /// Variables that get their recorded value in a replay, whatever their current value is.
    pub recorded: &'static [&'static str],
    /// Variables that `cudascout env` points at the generated `CUDA_HOME`. In a replay they get
    /// their recorded value, unless the user has since pointed them elsewhere.
    pub pointers: &'static [&'static str],
    /// Variables that describe this machine, such as `HOME`, and keep their current value in a
    /// replay. A name that ends in `*` matches every variable with that prefix.
    pub live: &'static [&'static str],
}

impl Reads {
    pub const NOTHING: Self = Self { recorded: &[], pointers: &[], live: &[] };
}
