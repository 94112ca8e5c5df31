// SPDX-License-Identifier: GPL-2.0

//! A peer's history, in figures.

use crate::cause::Cause;
use crate::time::Duration;

/// The lengths by which outages are counted.
pub const OUTAGE_LIMITS_MS: [u32; 10] = [
    100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000,
];

/// No count in it ever falls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct PeerStats {
    /// How often the server was lost.
    pub losses: u64,
    /// How many attempts were started.
    pub attempts: u64,
    /// How often the address in use changed.
    pub switches: u64,
    /// How often a path to it failed, and how often a stream went on by another.
    pub path_losses: u64,
    /// See `path_losses`.
    pub resumptions: u64,
    /// Why the server was last lost.
    pub cause: Option<Cause>,
    /// How long the last outage that has ended was.
    pub outage: Option<Duration>,
    /// How many outages have ended, and their time together.
    pub outages: (u64, Duration),
    /// How many of them took no longer than each of [`OUTAGE_LIMITS_MS`].
    pub outages_within: [u32; OUTAGE_LIMITS_MS.len()],
}

impl PeerStats {
    pub(super) fn count_outage(&mut self, outage: Duration) {
        self.outage = Some(outage);
        self.outages = (self.outages.0 + 1, self.outages.1 + outage);
        for (count, limit) in self.outages_within.iter_mut().zip(OUTAGE_LIMITS_MS) {
            *count = count.saturating_add((outage <= Duration::from_millis(limit)).into());
        }
    }
}
