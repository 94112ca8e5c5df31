// SPDX-License-Identifier: GPL-2.0

//! The module's parameters.

use kernel::prelude::*;
use proto::settings::{PeerSettings, Setting};
use proto::time::Duration;

kparam::parameters! {
    protocol: u16 {
        default: 259,
        description: "The protocol number for socket(), 257 to 261 (default 259)",
    },
    heartbeat_ms: u32 {
        default: 500,
        description: "Default silence before a server is asked, or 0 for never (default 500)",
    },
    death_ms: u32 {
        default: 2000,
        description: "Default time that a heartbeat may go unanswered (default 2000)",
    },
    connect_ms: u32 {
        default: 30000,
        description: "Default deadline of connect() (default 30000)",
    },
    max_implicit_peers: u32 {
        default: 4096,
        description: "Most implicit peers of one user in one namespace (default 4096)",
    },
    implicit_expiry_ms: u32 {
        default: 600000,
        description: "How long an unused implicit peer is remembered (default 600000)",
    },
    user_memory_mb: u32 {
        default: 256,
        description: "Most memory that one unprivileged user's sockets may pin (default 256)",
    },
    listener_memory_mb: u32 {
        default: 0,
        description: "The same for all that privileged listeners accept (default 0: a quarter of memory)",
    },
}

/// The numbers that no protocol in the kernel has. It would not notice a clash.
const FREE_PROTOCOLS: core::ops::RangeInclusive<u16> = 257..=261;

/// Refuses parameters that are out of range, and says which.
pub(crate) fn check() -> Result {
    if !FREE_PROTOCOLS.contains(&protocol()) {
        let (min, max) = FREE_PROTOCOLS.into_inner();
        pr_err!("protocol must be {min} to {max}\n");
        return Err(EINVAL);
    }
    let Err(setting) = chosen_settings() else {
        return Ok(());
    };
    let name = match setting {
        Setting::Heartbeat => "heartbeat_ms",
        Setting::Death => "death_ms",
        _ => "connect_ms",
    };
    let (min, max) = setting.range().into_inner();
    pr_err!("{name} must be {min} to {max}\n");
    Err(EINVAL)
}

fn chosen_settings() -> Result<PeerSettings, Setting> {
    PeerSettings::default().with(|setting| match setting {
        Setting::Heartbeat => Some(parameters::heartbeat_ms.value()),
        Setting::Death => Some(parameters::death_ms.value()),
        Setting::Connect => Some(parameters::connect_ms.value()),
        _ => None,
    })
}

/// The settings of an implicit peer, and those that a named one starts from.
pub(crate) fn default_settings() -> PeerSettings {
    chosen_settings().unwrap_or_default()
}

pub(crate) fn protocol() -> u16 {
    parameters::protocol.value()
}

pub(crate) fn implicit_expiry() -> Duration {
    Duration::from_millis(parameters::implicit_expiry_ms.value())
}
