// SPDX-License-Identifier: GPL-2.0

//! Finding out whether this node's kernel threads of normal priority get a processor.
//!
//! Our own work has the highest priority that there is short of real time, so it can be on time
//! while the connection manager's threads, and soft-RoCE's, wait for seconds. A work item that has
//! their priority, and does nothing, shows that.

use crate::{clock, queues};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use knet::published::{Publication, Published};
use knet::work::{DelayedWork, Runnable};
use proto::time::{Duration, Time};

/// A wait that is longer than this is starvation. An answer needs two such threads in turn.
const LONG_WAIT: Duration = Duration::from_millis(500);

static WORK: Published<Arc<DelayedWork>> = Published::empty();
/// When the work item was woken, or zero if it has run since.
static WOKEN: Atomic<u64> = Atomic::new(0);
/// When the last long wait ended, or zero.
static LAST_STARVED: Atomic<u64> = Atomic::new(0);

/// Starts to time a wait, unless that is being done.
pub(crate) fn measure(now: Time) {
    if WOKEN.cmpxchg(0, now.0, Relaxed).is_ok() {
        WORK.with(|work| work.wake());
    }
}

/// When this node was last starved, which may be `now`.
pub(crate) fn latest(now: Time) -> Option<Time> {
    let known = |time: &Atomic<u64>| Some(Time(time.load(Relaxed))).filter(|time| time.0 != 0);
    match known(&WOKEN) {
        Some(woken) if now - woken > LONG_WAIT => Some(now),
        _ => known(&LAST_STARVED),
    }
}

struct Canary;

impl Runnable for Canary {
    fn run(&self) {
        latest(clock::now()).inspect(|time| LAST_STARVED.store(time.0, Relaxed));
        WOKEN.store(0, Relaxed);
    }
}

pub(crate) struct CanaryRegistration(Publication<Arc<DelayedWork>>);

impl CanaryRegistration {
    pub(crate) fn new() -> Result<Self> {
        let registration = Self(WORK.publish(DelayedWork::new(&queues::CANARY)?)?);
        registration.0.start(Arc::new(Canary, GFP_KERNEL)?);
        Ok(registration)
    }
}

impl Drop for CanaryRegistration {
    fn drop(&mut self) {
        self.0.stop();
    }
}
