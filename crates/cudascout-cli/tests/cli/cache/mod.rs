//! The cache and the scheduler, with plain nvcc as the oracle.

mod builds;
mod faults;
mod histories;
mod host_steps;
mod housekeeping;
mod log;
mod memory;
mod oracle;
mod relocation;
mod share_cicc;
mod stale;
mod verify;
mod wrap;
