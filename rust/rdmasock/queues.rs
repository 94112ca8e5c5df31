// SPDX-License-Identifier: GPL-2.0

//! The module's two workqueues.

use kernel::prelude::*;
use knet::work::{Kind, OpenWorkQueue, WorkQueue};

/// Runs the work of every stream, socket, peer and completion queue, at high priority.
pub(crate) static PROMPT: WorkQueue = WorkQueue::closed();

/// Destroys links and runs probes. A thousand at once must not hold up a heartbeat.
pub(crate) static SLOW: WorkQueue = WorkQueue::closed();
const SLOW_THREADS: i32 = 32;

pub(crate) fn open() -> Result<[OpenWorkQueue; 2]> {
    Ok([
        PROMPT.open(c"rdmasock", Kind::Prompt)?,
        SLOW.open(c"rdmasock_slow", Kind::Slow(SLOW_THREADS))?,
    ])
}
