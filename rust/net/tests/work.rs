// SPDX-License-Identifier: GPL-2.0

//! Work items and their queue.

use super::{is_last, settle, spawn, Counter, Worker};
use crate::work::{DelayedWork, Kind, Runnable, WorkQueue};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};

const MILLISECOND: u64 = 1_000_000;
const HOUR: u64 = 3_600_000 * MILLISECOND;

/// A target that owns its work item, and drops it with a wake and the timer pending.
struct Quitter {
    work: Arc<Mutex<Option<Arc<DelayedWork>>>>,
    ended: Arc<Counter>,
}

impl Runnable for Quitter {
    fn run(&self) {
        let work = self.work.lock().take();
        if let Some(work) = work {
            work.wake();
            work.wake_within(MILLISECOND);
        }
        self.ended.bump();
    }
}

#[kunit_tests(knet_work)]
mod suite {
    use super::*;

    #[test]
    fn an_item_runs_once_for_each_lone_wake() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let worker = Worker::new(&QUEUE)?;
        for count in 1..=3 {
            worker.work.wake();
            worker.ended().reaches(count)?;
        }
        settle();
        assert_eq!(worker.ended().get(), 3);
        Ok(())
    }

    #[test]
    fn wakes_during_a_run_merge_into_one_run_after_it() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let worker = Worker::running(&QUEUE)?;
        (0..10).for_each(|_| worker.work.wake());
        settle();
        assert_eq!(worker.runs.begun.get(), 1);
        worker.runs.release();
        worker.ended().reaches(2)?;
        settle();
        assert_eq!(worker.runs.begun.get(), 2);
        Ok(())
    }

    #[test]
    fn the_soonest_timer_wins() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let worker = Worker::new(&QUEUE)?;
        worker.work.wake_within(HOUR);
        settle();
        assert_eq!(worker.runs.begun.get(), 0);
        worker.work.wake_within(50 * MILLISECOND);
        worker.work.wake_within(HOUR);
        worker.ended().reaches(1)
    }

    #[test]
    fn a_stop_lets_the_run_end_and_then_frees_the_target() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let Worker { work, runs, open } = Worker::running(&QUEUE)?;
        work.wake();
        work.stop();
        assert_eq!(runs.ended.get(), 0);
        runs.release();
        runs.ended.reaches(1)?;
        work.wake();
        // This drains the queue.
        drop(open);
        assert_eq!(runs.begun.get(), 1);
        assert!(is_last(runs));
        Ok(())
    }

    /// If it waited, two runs that dropped each other's work items would deadlock.
    #[test]
    fn a_drop_cancels_the_next_run_and_does_not_wait_for_this_one() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let Worker { work, runs, open } = Worker::running(&QUEUE)?;
        work.wake();
        drop(work);
        assert_eq!(runs.ended.get(), 0);
        runs.release();
        drop(open);
        assert_eq!((runs.begun.get(), runs.ended.get()), (1, 1));
        assert!(is_last(runs));
        Ok(())
    }

    /// KASAN and the object debugger report a timer that is left behind.
    #[test]
    fn a_drop_cancels_the_timer() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let worker = Worker::new(&QUEUE)?;
        worker.work.wake_within(50 * MILLISECOND);
        drop(worker.work);
        let before = worker.runs.begun.get();
        settle();
        assert_eq!(worker.runs.begun.get(), before);
        Ok(())
    }

    #[test]
    fn a_run_can_drop_its_own_item() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let open = QUEUE.open(c"knet_test", Kind::Prompt)?;
        let slot = Arc::pin_init(new_mutex!(Some(DelayedWork::new(&QUEUE)?)), GFP_KERNEL)?;
        let ended = Counter::shared()?;
        let quitter = Quitter {
            work: slot.clone(),
            ended: ended.clone(),
        };
        if let Some(work) = &*slot.lock() {
            work.start(Arc::new(quitter, GFP_KERNEL)?);
            work.wake();
        }
        ended.reaches(1)?;
        settle();
        drop(open);
        assert_eq!(ended.get(), 1);
        assert!(is_last(ended));
        Ok(())
    }

    #[test]
    fn a_queue_stays_open_until_its_items_have_stopped() -> Result {
        static QUEUE: WorkQueue = WorkQueue::closed();
        let Worker { work, runs, open } = Worker::new(&QUEUE)?;
        let steps = Counter::shared()?;
        let theirs = steps.clone();
        let _closer = spawn(move || {
            theirs.bump();
            drop(open);
            theirs.bump();
        })?;
        steps.reaches(1)?;
        settle();
        assert_eq!(steps.get(), 1);
        work.wake();
        let ran = runs.ended.reaches(1);
        work.stop();
        ran.and(steps.reaches(2))
    }
}
