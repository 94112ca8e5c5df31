// SPDX-License-Identifier: GPL-2.0

//! The slow check of a single link.
//!
//! A peer's fast heartbeats find a dead server. This finds one dead link to a
//! server that lives, and is all that an accepted link has.
//!
//! Where two nodes have a crowd of links, one that has been checked and still has no data is checked
//! less often, so that the crowd costs no more than a few would.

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

/// With no more links than this to one node, each is checked after [`Limits::IDLE`].
pub const FEW_LINKS: usize = 32;
/// The most by which a crowd lengthens that, on average.
const MAX_STRETCH: usize = 128;

/// The silence after which a link of such a `crowd` is asked again, if it last heard anything at
/// `heard`. It differs from link to link, so that some link is always about to be asked.
pub fn crowded_idle(crowd: usize, heard: Time) -> Duration {
    let stretch = crowd.div_ceil(FEW_LINKS).clamp(1, MAX_STRETCH) as u64;
    let chance = heard.0.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
    Limits::IDLE + Limits::IDLE * (2 * (stretch - 1)) / (1 << 16) * chance
}

/// What a listener's node knows of one client's links, whose checks are all that it has of that client.
#[derive(Clone, Copy, Debug, Default)]
pub struct Crowd {
    /// The largest size that a link has been told, since they were all last woken.
    told: usize,
    /// One has fallen silent, so until then each is checked as if it were alone.
    doubted_until: Time,
}

impl Crowd {
    /// How many of the client's `links` share the checking.
    pub fn size(&mut self, now: Time, links: usize) -> usize {
        let size = if now < self.doubted_until { 1 } else { links };
        self.told = self.told.max(size);
        size
    }

    /// One has ended, and so many `links` are left. Returns whether they must all ask for the size
    /// again, since they would wait too long.
    pub fn handle_ending(&mut self, now: Time, links: usize, is_silent: bool) -> bool {
        if is_silent {
            self.doubted_until = now + Limits::IDLE * 3;
        }
        let is_stale = self.told > FEW_LINKS && (is_silent || links <= self.told / 2);
        self.told *= usize::from(!is_stale);
        is_stale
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
