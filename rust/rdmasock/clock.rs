// SPDX-License-Identifier: GPL-2.0

//! The kernel's clock and timers, in the terms of `proto`.

use knet::work::Task;
use proto::time::Time;

pub(crate) fn now() -> Time {
    Time(knet::work::now())
}

/// Has `task` run by `deadline`, if there is one.
pub(crate) fn wake_by(task: &Task, now: Time, deadline: Option<Time>) {
    match deadline {
        Some(deadline) if deadline <= now => task.wake(),
        Some(deadline) => task.wake_within((deadline - now).0),
        None => {}
    }
}
