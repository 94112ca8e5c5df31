// SPDX-License-Identifier: GPL-2.0

//! The module's workqueues.

use kernel::prelude::*;
use knet::work::{Kind, OpenWorkQueue, WorkQueue};

/// Runs the work of every stream, socket, peer and completion queue, at high priority.
pub(crate) static PROMPT: WorkQueue = WorkQueue::closed();

/// Destroys links and runs probes. A thousand at once must not hold up a heartbeat.
pub(crate) static SLOW: WorkQueue = WorkQueue::closed();
const SLOW_THREADS: i32 = 32;

/// Resets TCP connections. Each may have to wait for a socket that its user has just locked.
pub(crate) static RESETS: WorkQueue = WorkQueue::closed();

pub(crate) fn open() -> Result<[OpenWorkQueue; 3]> {
    Ok([
        PROMPT.open(c"rdmasock", Kind::Prompt)?,
        SLOW.open(c"rdmasock_slow", Kind::Slow(SLOW_THREADS))?,
        RESETS.open(c"rdmasock_reset", Kind::Prompt)?,
    ])
}
