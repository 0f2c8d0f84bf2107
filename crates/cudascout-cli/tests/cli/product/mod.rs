//! What holds for the product as a whole: its docs, its packages, its limits and the shape of its code.

pub mod architecture;
pub mod contract;
pub mod guides;
pub mod limits;
pub mod release;
pub mod stress;
