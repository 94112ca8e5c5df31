// SPDX-License-Identifier: GPL-2.0

//! The module's workqueues.

use kernel::prelude::*;
use knet::work::{Kind, OpenWorkQueue, WorkQueue};

/// Moves bytes, and sends, answers and judges heartbeats, at high priority. With no memory for
/// another thread it has only its rescuer, so its work must not wait for memory.
pub(crate) static PROMPT: WorkQueue = WorkQueue::closed();

/// Makes links, and runs whatever else allocates or takes a mutex but must not wait for a destroy.
pub(crate) static SETUP: WorkQueue = WorkQueue::closed();

/// Destroys links. A thousand at once must not hold up a heartbeat.
pub(crate) static SLOW: WorkQueue = WorkQueue::closed();

const SLOW_THREADS: i32 = 32;

/// Gets the memory that makes streams faster, and may wait for it to be reclaimed.
pub(crate) static GROWTH: WorkQueue = WorkQueue::closed();

const GROWTH_THREADS: i32 = 4;

/// Runs nothing but `starvation`'s two work items.
pub(crate) static CANARY: WorkQueue = WorkQueue::closed();

/// Resets TCP connections. Each may have to wait for a socket that its user has just locked.
pub(crate) static RESETS: WorkQueue = WorkQueue::closed();

pub(crate) fn open() -> Result<[OpenWorkQueue; 6]> {
    Ok([
        PROMPT.open(c"rdmasock", Kind::Prompt)?,
        SETUP.open(c"rdmasock_setup", Kind::Prompt)?,
        CANARY.open(c"rdmasock_canary", Kind::Slow(2))?,
        SLOW.open(c"rdmasock_slow", Kind::Slow(SLOW_THREADS))?,
        GROWTH.open(c"rdmasock_grow", Kind::Slow(GROWTH_THREADS))?,
        RESETS.open(c"rdmasock_reset", Kind::Prompt)?,
    ])
}
