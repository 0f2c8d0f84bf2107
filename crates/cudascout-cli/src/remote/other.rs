//! Only Linux has the network code. Elsewhere, each compile warns that the remote is not used.

use std::path::Path;

use cudascout_action::remote::protocol::Traffic;
use cudascout_base::{Error, Result, System};

use crate::Process;
use crate::output::Output;

const NEEDS_LINUX: &str = "a remote cache needs Linux";

pub enum Relay {}

impl Relay {
    pub fn start(_: &System, _: &Process, _: &Output) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn variable(&self) -> (&'static str, &Path) {
        match *self {}
    }

    pub fn finish(self, _: &Output) -> Traffic {
        match self {}
    }
}

pub fn check_settings(_: &System) -> Result<()> {
    Ok(())
}

pub fn examine(_: &System) -> Result<Result<String, String>> {
    Ok(Err(NEEDS_LINUX.to_owned()))
}

pub fn serve(_: &System, _: Option<&Path>) -> Result<()> {
    Err(Error::unsupported(NEEDS_LINUX))
}
