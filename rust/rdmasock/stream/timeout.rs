// SPDX-License-Identifier: GPL-2.0

//! How long a call may sleep.

use kernel::prelude::*;
use kernel::sync::CondVarTimeoutResult;
use kernel::task::MAX_SCHEDULE_TIMEOUT;
use kernel::time::Jiffies;

/// What is left of `SO_SNDTIMEO` or `SO_RCVTIMEO`.
pub(crate) struct Timeout(Jiffies);

impl Timeout {
    pub(crate) fn new(nonblocking: bool, limit: Jiffies) -> Self {
        Self(if nonblocking { 0 } else { limit })
    }

    /// Gives `EAGAIN` once the time is up.
    pub(crate) fn check(&self) -> Result {
        (self.0 > 0).then_some(()).ok_or(EAGAIN)
    }

    /// Has `sleep` take no longer than is left. For a signal it gives what TCP gives: a
    /// call with a timeout is not restarted.
    pub(crate) fn spend(&mut self, sleep: impl FnOnce(Jiffies) -> CondVarTimeoutResult) -> Result {
        let forever = self.0 == MAX_SCHEDULE_TIMEOUT as Jiffies;
        self.check()?;
        self.0 = match sleep(self.0) {
            CondVarTimeoutResult::Timeout => 0,
            CondVarTimeoutResult::Woken { jiffies } => jiffies,
            CondVarTimeoutResult::Signal { .. } if forever => return Err(ERESTARTSYS),
            CondVarTimeoutResult::Signal { .. } => return Err(EINTR),
        };
        Ok(())
    }
}
