// SPDX-License-Identifier: GPL-2.0

//! One try at making a link.

use crate::time::{Duration, Time};

/// What an attempt waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum AttemptStep {
    ResolvingAddr,
    ResolvingRoute,
    Connecting,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Attempt {
    pub(super) step: AttemptStep,
    /// The deadline of the whole connect.
    pub(super) connect_deadline: Time,
    step_deadline: Time,
    step_timeout: Duration,
}

impl Attempt {
    pub(super) fn new(now: Time, step_timeout: Duration, connect_deadline: Time) -> Self {
        Self {
            step: AttemptStep::ResolvingAddr,
            connect_deadline,
            step_deadline: now + step_timeout,
            step_timeout,
        }
    }

    pub(super) fn begin(&mut self, now: Time, step: AttemptStep) {
        (self.step, self.step_deadline) = (step, now + self.step_timeout);
    }

    pub(super) fn deadline(&self) -> Time {
        self.step_deadline.min(self.connect_deadline)
    }
}
