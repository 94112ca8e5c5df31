// SPDX-License-Identifier: GPL-2.0

//! Noticing that a firewall has begun to block a carried connection.
//!
//! Each segment passes this node's firewall, whichever way it travels, so none gets round a rule
//! that is added later. TCP would go on trying for a quarter of an hour, with its link held.

use crate::time::{Duration, Time};

/// For how long segments must have been tried, with none let through.
const BLOCKED_FOR: Duration = Duration::from_secs(2);
const BUSY_INTERVAL: Duration = Duration::from_secs(1);

/// Two counts of the segments of one direction. They wrap, and need not be in the same unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Passage {
    /// Those that were put to the firewall.
    pub offered: u32,
    /// Those that came out of it.
    pub passed: u32,
}

#[derive(Default)]
struct Direction {
    last: Passage,
    /// Since when some have been offered and none has passed.
    stopped: Option<Time>,
}

impl Direction {
    fn is_blocked(&mut self, now: Time, new: Passage) -> bool {
        let old = core::mem::replace(&mut self.last, new);
        if new.passed != old.passed {
            self.stopped = None;
        } else if new.offered != old.offered {
            return now - *self.stopped.get_or_insert(now) >= BLOCKED_FOR;
        }
        false
    }
}

/// Looks now and then at what has passed in each direction.
#[derive(Default)]
pub struct FirewallWatch {
    directions: [Direction; 2],
    looked: Time,
    busy: bool,
}

impl FirewallWatch {
    /// An idle link has no timer, and its driver hears nothing of segments that are dropped. So one
    /// work item for all of them compares TCP's counts this often, and wakes those that have changed.
    pub const SWEEP_INTERVAL: Duration = Duration::from_secs(10);

    /// Whether to look now, given that the link's driver is running anyway.
    pub fn is_due(&self, now: Time) -> bool {
        now >= self.looked + BUSY_INTERVAL
    }

    /// When to run just for a look. Every run is followed by one, unless it was one and found all quiet.
    pub fn poll_timeout(&self, now: Time) -> Option<Time> {
        (self.busy || now > self.looked).then_some(self.looked + BUSY_INTERVAL)
    }

    /// Takes a look at the counts. Returns whether a direction is blocked.
    pub fn is_blocked(&mut self, now: Time, counts: [Passage; 2]) -> bool {
        let (mut blocked, mut busy) = (false, false);
        for (direction, counts) in self.directions.iter_mut().zip(counts) {
            busy |= direction.last != counts;
            blocked |= direction.is_blocked(now, counts);
            busy |= direction
                .stopped
                .is_some_and(|since| now - since < Self::SWEEP_INTERVAL * 2);
        }
        (self.looked, self.busy) = (now, busy);
        blocked
    }
}
