// SPDX-License-Identifier: GPL-2.0

//! Tasks and their queue.

use super::{is_last, settle, spawn, Counter, Worker};
use crate::work::{now, Kind, Queue, Runnable, Task};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, CondVarTimeoutResult, Mutex};

const MILLISECOND: u64 = 1_000_000;
const HOUR: u64 = 3_600_000 * MILLISECOND;

/// A target that owns its task, and drops it with a wake and the timer pending.
struct Quitter {
    task: Arc<Mutex<Option<Arc<Task>>>>,
    ended: Arc<Counter>,
}

impl Runnable for Quitter {
    fn run(&self) {
        let task = self.task.lock().take();
        if let Some(task) = task {
            task.wake();
            task.wake_within(MILLISECOND);
        }
        self.ended.bump();
    }
}

#[kunit_tests(knet_work)]
mod suite {
    use super::*;

    #[test]
    fn a_task_runs_once_for_each_lone_wake() -> Result {
        static QUEUE: Queue = Queue::closed();
        let worker = Worker::new(&QUEUE)?;
        for count in 1..=3 {
            worker.task.wake();
            worker.ended().reaches(count)?;
        }
        settle();
        assert_eq!(worker.ended().get(), 3);
        Ok(())
    }

    #[test]
    fn an_offer_rings_for_a_stand_in_once_and_the_task_still_runs() -> Result {
        static QUEUE: Queue = Queue::closed();
        let worker = Worker::new(&QUEUE)?;
        let (task, bell) = (&worker.task, worker.task.bell());
        task.stand_in(now() + HOUR);
        task.offer();
        assert!(matches!(
            bell.wait(0, 1000),
            CondVarTimeoutResult::Woken { .. }
        ));
        worker.ended().reaches(1)?;
        task.offer();
        worker.ended().reaches(2)?;
        assert!(matches!(bell.wait(1, 1), CondVarTimeoutResult::Timeout));
        Ok(())
    }

    #[test]
    fn an_offer_passes_over_a_stand_in_that_has_slept_long_or_stood_down() -> Result {
        static QUEUE: Queue = Queue::closed();
        let worker = Worker::new(&QUEUE)?;
        worker.task.stand_in(now());
        settle();
        worker.task.offer();
        worker.ended().reaches(1)?;
        worker.task.stand_in(now() + HOUR);
        worker.task.stand_down();
        worker.task.offer();
        worker.ended().reaches(2)?;
        assert_eq!(worker.task.bell().rings(), 0);
        Ok(())
    }

    #[test]
    fn wakes_during_a_run_merge_into_one_run_after_it() -> Result {
        static QUEUE: Queue = Queue::closed();
        let worker = Worker::running(&QUEUE)?;
        (0..10).for_each(|_| worker.task.wake());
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
        static QUEUE: Queue = Queue::closed();
        let worker = Worker::new(&QUEUE)?;
        worker.task.wake_within(HOUR);
        settle();
        assert_eq!(worker.runs.begun.get(), 0);
        worker.task.wake_within(50 * MILLISECOND);
        worker.task.wake_within(HOUR);
        worker.ended().reaches(1)
    }

    #[test]
    fn a_stop_lets_the_run_end_and_then_frees_the_target() -> Result {
        static QUEUE: Queue = Queue::closed();
        let Worker { task, runs, open } = Worker::running(&QUEUE)?;
        task.wake();
        task.stop();
        assert_eq!(runs.ended.get(), 0);
        runs.release();
        runs.ended.reaches(1)?;
        task.wake();
        // This drains the queue.
        drop(open);
        assert_eq!(runs.begun.get(), 1);
        assert!(is_last(runs));
        Ok(())
    }

    /// If it waited, two runs that dropped each other's tasks would deadlock.
    #[test]
    fn a_drop_cancels_the_next_run_and_does_not_wait_for_this_one() -> Result {
        static QUEUE: Queue = Queue::closed();
        let Worker { task, runs, open } = Worker::running(&QUEUE)?;
        task.wake();
        drop(task);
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
        static QUEUE: Queue = Queue::closed();
        let worker = Worker::new(&QUEUE)?;
        worker.task.wake_within(50 * MILLISECOND);
        drop(worker.task);
        let before = worker.runs.begun.get();
        settle();
        assert_eq!(worker.runs.begun.get(), before);
        Ok(())
    }

    #[test]
    fn a_run_can_drop_its_own_task() -> Result {
        static QUEUE: Queue = Queue::closed();
        let open = QUEUE.open(c"knet_test", Kind::Prompt)?;
        let slot = Arc::pin_init(new_mutex!(Some(Task::new(&QUEUE)?)), GFP_KERNEL)?;
        let ended = Counter::shared()?;
        let quitter = Quitter {
            task: slot.clone(),
            ended: ended.clone(),
        };
        if let Some(task) = &*slot.lock() {
            task.start(Arc::new(quitter, GFP_KERNEL)?);
            task.wake();
        }
        ended.reaches(1)?;
        settle();
        drop(open);
        assert_eq!(ended.get(), 1);
        assert!(is_last(ended));
        Ok(())
    }

    #[test]
    fn a_queue_stays_open_until_its_tasks_have_stopped() -> Result {
        static QUEUE: Queue = Queue::closed();
        let Worker { task, runs, open } = Worker::new(&QUEUE)?;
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
        task.wake();
        let ran = runs.ended.reaches(1);
        task.stop();
        ran.and(steps.reaches(2))
    }
}
