// SPDX-License-Identifier: GPL-2.0

//! Finding out whether this node's kernel threads of normal priority get a processor.
//!
//! Our own work has the highest priority that there is short of real time, so it can be on time
//! while the connection manager's threads, and soft-RoCE's, wait for seconds. A *canary* is a work
//! item that has their priority, and is timed.

use crate::{clock, queues};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use knet::published::{Publication, Published};
use knet::work::{cond_resched, DelayedWork, Runnable};
use proto::time::{Duration, Time};

/// It does nothing, and is late when the node is starved. An answer needs two such threads in turn.
pub(crate) static IDLE: Canary = Canary::new(Duration::ZERO, Duration::from_millis(500));

/// It runs for a time slice and a timer tick at 100 Hz, so it is preempted if anything is. A thread
/// then waits in proportion to what it has used, which can be seconds while [`IDLE`] is on time.
pub(crate) static BUSY: Canary = Canary::new(Duration::from_millis(15), Duration::from_millis(200));

/// A canary rests for this many times as long as it runs, however many peers ask.
const REST: u64 = 25;

pub(crate) struct Canary {
    work: Published<Arc<DelayedWork>>,
    /// For how long it stays runnable.
    runs_for: Duration,
    /// It is late if it has not ended so long after it was woken.
    patience: Duration,
    /// When it was woken, or zero if it has ended since.
    woken: Atomic<u64>,
    rests_until: Atomic<u64>,
    /// When it last ended late, or zero.
    last_late: Atomic<u64>,
}

impl Canary {
    const fn new(runs_for: Duration, patience: Duration) -> Self {
        Self {
            work: Published::empty(),
            runs_for,
            patience,
            woken: Atomic::new(0),
            rests_until: Atomic::new(0),
            last_late: Atomic::new(0),
        }
    }

    /// Has it run, unless it is running or resting.
    pub(crate) fn measure(&self, now: Time) {
        if now.0 >= self.rests_until.load(Relaxed) && self.woken.cmpxchg(0, now.0, Relaxed).is_ok()
        {
            (self.rests_until).store((now + self.runs_for * REST).0, Relaxed);
            self.work.with(|work| work.wake());
        }
    }

    /// When it was last late, which may be `now`.
    pub(crate) fn latest(&self, now: Time) -> Option<Time> {
        let known = |time: &Atomic<u64>| Some(Time(time.load(Relaxed))).filter(|time| time.0 != 0);
        match known(&self.woken) {
            Some(woken) if now - woken > self.patience => Some(now),
            _ => known(&self.last_late),
        }
    }

    pub(crate) fn register(&'static self) -> Result<CanaryRegistration> {
        let work = DelayedWork::new(&queues::CANARY)?;
        let registration = CanaryRegistration(self.work.publish(work)?);
        registration.0.start(Arc::new(self, GFP_KERNEL)?);
        Ok(registration)
    }
}

impl Runnable for &'static Canary {
    fn run(&self) {
        let end = clock::now() + self.runs_for;
        while clock::now() < end {
            cond_resched();
        }
        (self.latest(clock::now())).inspect(|time| self.last_late.store(time.0, Relaxed));
        self.woken.store(0, Relaxed);
    }
}

pub(crate) struct CanaryRegistration(Publication<Arc<DelayedWork>>);

impl Drop for CanaryRegistration {
    fn drop(&mut self) {
        self.0.stop();
    }
}
