// SPDX-License-Identifier: GPL-2.0

//! The slow check of a single link.
//!
//! A peer's fast heartbeats find a dead server. This finds one dead link to a
//! server that lives, and is all that an accepted link has.

use crate::time::{Span, Time};

/// When a link is asked, and how long it may take to answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The silence after which a heartbeat is sent.
    pub idle: Span,
    /// How long that heartbeat may go unanswered.
    pub patience: Span,
}

impl Limits {
    /// The silence after which a link is asked, unless keepalive says sooner.
    pub const IDLE: Span = Span::from_secs(10);
    /// The least patience, in seconds, unless keepalive says less.
    pub const MIN_PATIENCE: u16 = 10;
    /// The most patience, in seconds, that a connector can ask of us.
    pub const MAX_PATIENCE: u16 = 2400;

    /// The limits for a hello's patience.
    pub fn new(patience: u16) -> Self {
        Self {
            idle: Self::IDLE,
            patience: Span::from_secs(patience.clamp(Self::MIN_PATIENCE, Self::MAX_PATIENCE)),
        }
    }
}

/// What the check has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finding {
    /// Nothing, until this time.
    Wait(Time),
    /// Send a heartbeat, and look again at this time.
    Ping(Time),
    /// The link is dead.
    Stalled,
}

/// The check of one link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Watch {
    pinged: Option<Time>,
}

impl Watch {
    /// Looks at a link whose last message arrived at `heard`.
    pub fn poll(&mut self, now: Time, heard: Time, limits: Limits) -> Finding {
        self.pinged = self.pinged.filter(|pinged| heard < *pinged);
        match self.pinged {
            Some(pinged) if now >= pinged + limits.patience => Finding::Stalled,
            Some(pinged) => Finding::Wait(pinged + limits.patience),
            None if now >= heard + limits.idle => {
                self.pinged = Some(now);
                Finding::Ping(now + limits.patience)
            }
            None => Finding::Wait(heard + limits.idle),
        }
    }
}
