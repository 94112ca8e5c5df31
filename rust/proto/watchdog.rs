// SPDX-License-Identifier: GPL-2.0

//! The slow check of a single link.
//!
//! A peer's fast heartbeats find a dead server. This finds one dead link to a
//! server that lives, and is all that an accepted link has.

use crate::time::{Duration, Time};

/// When a link is asked, and how long it may take to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Limits {
    /// The silence after which a heartbeat is sent.
    pub idle: Duration,
    /// How long that heartbeat may go unanswered.
    pub link_timeout: Duration,
}

impl Limits {
    /// The silence after which a link is asked, unless keepalive says sooner.
    pub const IDLE: Duration = Duration::from_secs(10);
    /// The least link timeout, in seconds, unless keepalive says less.
    pub const MIN_LINK_TIMEOUT: u16 = 10;
    /// The longest link timeout, in seconds, that a connector can ask of us.
    pub const MAX_LINK_TIMEOUT: u16 = 2400;

    /// The limits for a hello's link timeout.
    pub fn new(link_timeout: u16) -> Self {
        Self {
            idle: Self::IDLE,
            link_timeout: Duration::from_secs(
                link_timeout.clamp(Self::MIN_LINK_TIMEOUT, Self::MAX_LINK_TIMEOUT),
            ),
        }
    }
}

/// What the check has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatchdogAction {
    /// Nothing, until this time.
    Wait(Time),
    /// Send a heartbeat, and look again at this time.
    Ping(Time),
    /// The link is dead.
    Stalled,
}

/// The check of one link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Watchdog {
    pinged: Option<Time>,
}

impl Watchdog {
    /// When [`Self::poll`] next has something to say.
    pub fn deadline(&self, heard: Time, limits: Limits) -> Time {
        let unanswered = self.pinged.filter(|pinged| heard < *pinged);
        unanswered.map_or(heard + limits.idle, |pinged| pinged + limits.link_timeout)
    }

    /// Looks at a link whose last message arrived at `heard`.
    pub fn poll(&mut self, now: Time, heard: Time, limits: Limits) -> WatchdogAction {
        self.pinged = self.pinged.filter(|pinged| heard < *pinged);
        match self.pinged {
            Some(pinged) if now >= pinged + limits.link_timeout => WatchdogAction::Stalled,
            Some(pinged) => WatchdogAction::Wait(pinged + limits.link_timeout),
            None if now >= heard + limits.idle => {
                self.pinged = Some(now);
                WatchdogAction::Ping(now + limits.link_timeout)
            }
            None => WatchdogAction::Wait(heard + limits.idle),
        }
    }
}
