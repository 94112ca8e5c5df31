// SPDX-License-Identifier: GPL-2.0

//! Tasks for tests to wake.

use super::{settle, wait_for, Counter};
use crate::work::{Kind, OpenQueue, Queue, Runnable, Task};
use kernel::prelude::*;
use kernel::sync::atomic::{Acquire, Atomic, Release};
use kernel::sync::Arc;

/// A task whose wakes go nowhere.
pub fn idle_task() -> Result<Arc<Task>> {
    static NEVER_OPEN: Queue = Queue::closed();
    Task::new(&NEVER_OPEN)
}

/// A target that counts its runs.
pub(super) struct Runs {
    pub(super) begun: Counter,
    pub(super) ended: Counter,
    held: Atomic<bool>,
}

impl Runs {
    /// Lets a held run end, though not at once.
    pub(super) fn release(&self) {
        self.held.store(false, Release);
    }
}

impl Runnable for Runs {
    fn run(&self) {
        let held = self.held.load(Acquire);
        self.begun.bump();
        if held && wait_for(|| (!self.held.load(Acquire)).then_some(())).is_ok() {
            settle();
        }
        self.ended.bump();
    }
}

/// A started task, on a queue of its own.
pub struct Worker {
    /// Its clones must be dropped first, since the queue waits for it.
    pub task: Arc<Task>,
    pub(super) runs: Arc<Runs>,
    pub(super) open: OpenQueue,
}

impl Worker {
    /// Opens `queue`, and starts a task on it.
    pub fn new(queue: &'static Queue) -> Result<Self> {
        let open = queue.open(c"knet_test", Kind::Slow(4))?;
        let runs = Runs {
            begun: Counter::zero(),
            ended: Counter::zero(),
            held: Atomic::new(false),
        };
        let (task, runs) = (Task::new(queue)?, Arc::new(runs, GFP_KERNEL)?);
        task.start(runs.clone());
        Ok(Self { task, runs, open })
    }

    /// The same, in the middle of a run that lasts until [`Runs::release`].
    pub(super) fn running(queue: &'static Queue) -> Result<Self> {
        let worker = Self::new(queue)?;
        worker.runs.held.store(true, Release);
        worker.task.wake();
        worker.runs.begun.reaches(1)?;
        Ok(worker)
    }

    /// How many runs the wakes up to now have led to.
    pub fn runs_so_far(&self) -> usize {
        settle();
        self.runs.ended.get()
    }

    /// How many runs have ended.
    pub fn ended(&self) -> &Counter {
        &self.runs.ended
    }
}
