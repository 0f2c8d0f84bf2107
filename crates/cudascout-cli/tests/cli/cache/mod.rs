//! Tests of the cache and the scheduler, which compare their results with the plain compilers'.

mod builds;
mod edits;
mod faults;
mod histories;
mod host_files;
mod host_steps;
mod housekeeping;
mod log;
mod memory;
mod only_arch;
mod oracle;
mod portable;
mod relocation;
mod reports;
mod shapes;
mod share_cicc;
mod stale;
mod throwaway;
mod verify;
mod wrap;
