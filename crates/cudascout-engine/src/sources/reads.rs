//! Each source declares the variables that it reads, and a search sees no others. So a home's
//! record, which is made from the same lists, cannot miss one.

/// The variables that a source reads, by what replaying a home's record does with them.
pub struct Reads {
    /// They get the recorded value, whatever they are now.
    pub recorded: &'static [&'static str],
    /// `cudascout env` points them at the home. They get the recorded value, unless the user has
    /// pointed them elsewhere since.
    pub pointers: &'static [&'static str],
    /// They say where things are on this machine, and stay as they are. A `*` stands for any end.
    pub live: &'static [&'static str],
}

impl Reads {
    pub const NOTHING: Self = Self { recorded: &[], pointers: &[], live: &[] };
}
