// SPDX-License-Identifier: GPL-2.0

//! Threads that make one call.

use super::{settle, spawn, Counter, Witness};
use kernel::prelude::*;
use kernel::sync::{new_condvar, new_mutex, Arc, CondVarTimeoutResult};
use kernel::time::msecs_to_jiffies;

#[kunit_tests(knet_thread)]
mod suite {
    use super::*;

    #[test]
    fn a_drop_interrupts_a_sleep_and_waits_for_the_end() -> Result {
        let lock = Arc::pin_init(new_mutex!(()), GFP_KERNEL)?;
        let never = Arc::pin_init(new_condvar!(), GFP_KERNEL)?;
        let steps = Counter::shared()?;
        let theirs = steps.clone();
        let thread = spawn(move || {
            theirs.bump();
            let end = never.wait_interruptible_timeout(&mut lock.lock(), msecs_to_jiffies(30_000));
            if matches!(end, CondVarTimeoutResult::Signal { jiffies: 1.. }) {
                settle();
                theirs.bump();
            }
        })?;
        steps.reaches(1)?;
        settle();
        settle();
        assert_eq!(steps.get(), 1);
        drop(thread);
        assert_eq!(steps.get(), 2);
        Ok(())
    }

    #[test]
    fn a_call_is_dropped_once_whether_or_not_it_has_begun() -> Result {
        let drops = Counter::shared()?;
        for round in 1..=20 {
            let witness = Witness(drops.clone());
            let thread = spawn(move || drop(witness))?;
            if round % 2 == 0 {
                drops.reaches(round)?;
            }
            drop(thread);
            assert_eq!(drops.get(), round);
        }
        Ok(())
    }
}
