// SPDX-License-Identifier: GPL-2.0

//! Resetting a connection, without letting a socket that stays locked hold up any other.

use super::end::TcpEnd;
use crate::{clock, queues};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::module_ref::ModuleRef;
use knet::work::{DelayedWork, Runnable};
use proto::time::{Duration, Time};

/// The bounds of the pause between two looks at a busy socket.
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// When to look again at a socket that has been busy `since` then.
pub(super) fn next_look(since: Time, now: Time) -> Time {
    now + ((now - since) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

pub(super) struct PendingReset {
    end: Arc<TcpEnd>,
    work: Arc<DelayedWork>,
    since: Time,
    /// An unload is refused, where it would otherwise wait for this.
    _module: ModuleRef,
}

impl PendingReset {
    /// Has the connection of `end` reset soon. This sleeps.
    pub(super) fn begin(end: &Arc<TcpEnd>) {
        let start = || -> Result {
            let (work, _module) = (
                DelayedWork::new(&queues::RESETS)?,
                ModuleRef::try_get().ok_or(ENODEV)?,
            );
            let reset = Self {
                end: end.clone(),
                work: work.clone(),
                since: clock::now(),
                _module,
            };
            work.start(Arc::new(reset, GFP_KERNEL_ACCOUNT)?);
            work.wake();
            Ok(())
        };
        // With no memory, waiting here is better than no reset.
        if start().is_err() {
            end.sock.abort(ECONNRESET);
        }
    }
}

impl Runnable for PendingReset {
    fn run(&self) {
        if self.end.sock.is_busy() {
            let now = clock::now();
            clock::wake_by(&self.work, now, Some(next_look(self.since, now)));
        } else {
            knet::context::without_io(|| self.end.sock.abort(ECONNRESET));
            self.work.stop();
        }
    }
}
