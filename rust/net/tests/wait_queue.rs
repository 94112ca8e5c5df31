// SPDX-License-Identifier: GPL-2.0

//! Sleeping until a wake-up.

use crate::wait_queue::WaitQueue;
use kernel::prelude::*;
use kernel::sync::{Arc, CondVarTimeoutResult};

#[kunit_tests(knet_wait_queue)]
mod suite {
    use super::*;

    #[test]
    fn a_wakeup_just_before_the_sleep_is_not_lost_and_counts_once() -> Result {
        let queue = Arc::pin_init(WaitQueue::new(), GFP_KERNEL)?;
        let before = queue.wakeups();
        queue.wake_all();
        let (first, second) = (queue.wait(before, 1000), queue.wait(queue.wakeups(), 1));
        assert!(matches!(first, CondVarTimeoutResult::Woken { .. }));
        assert!(matches!(second, CondVarTimeoutResult::Timeout));
        Ok(())
    }
}
