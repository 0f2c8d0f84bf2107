//! The network clients for a remote compiler cache, and for a cluster that speaks Bazel's Remote
//! Execution API.
//!
//! They all run in one background process, the *relay*, to which the compiles of a build send
//! requests through [`cudascout_action::remote`]. So a build has one set of connections and
//! credentials, its uploads continue between compiles, and an outage of the remote is detected only
//! once.
//!
//! This crate is internal to cudascout: its API may change in any release. It is empty except on
//! Linux.

#![cfg(target_os = "linux")]

mod check;
mod health;
mod index;
mod problem;
mod reapi;
mod relay;
mod results;
mod settings;
mod store;

pub use check::check;
pub use relay::{BuildRelay, serve};
pub use settings::Settings;
