//! The commands' use of the remote cache: validating its settings, starting a build's relay
//! process, and testing it for `doctor`.

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
mod platform;

use cudascout_base::{System, vars};
use cudascout_doctor::RemoteCheck;

pub use self::platform::{Relay, check_settings, serve};

/// Tries the remote cache for `doctor`, if the variables name one.
pub fn check_remote(system: &System) -> RemoteCheck {
    match system.text_var(vars::REMOTE) {
        None => RemoteCheck::NotSet,
        Some(_) if system.is_on(vars::OFFLINE) => RemoteCheck::Offline,
        Some(_) => RemoteCheck::Tried(platform::examine(system)),
    }
}
