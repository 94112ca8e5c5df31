// SPDX-License-Identifier: GPL-2.0

//! How often to look at a socket that gives no sign when it is ready.

use crate::time::{Duration, Time};

/// The bounds of the pause between two looks.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// When to look again at a socket that has been waited for `since` then.
pub fn next_look(since: Time, now: Time) -> Time {
    now + ((now - since) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}
