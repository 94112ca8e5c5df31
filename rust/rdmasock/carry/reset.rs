// SPDX-License-Identifier: GPL-2.0

//! Resetting a connection, without letting a socket that stays locked hold up any other.

use super::end::TcpEnd;
use crate::{clock, queues};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::module_ref::ModuleRef;
use knet::work::{DelayedWork, Runnable};
use proto::carry::next_look;
use proto::time::Time;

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
            abort(end);
        }
    }
}

/// The error is that of a reset from the other end, which this one may be racing with.
fn abort(end: &TcpEnd) {
    end.sock.abort(match end.sock.state() {
        sys::TCP_CLOSE_WAIT => EPIPE,
        _ => ECONNRESET,
    });
}

impl Runnable for PendingReset {
    fn run(&self) {
        if self.end.sock.is_busy() {
            let now = clock::now();
            clock::wake_by(&self.work, now, Some(next_look(self.since, now)));
        } else {
            knet::context::without_io(|| abort(&self.end));
            self.work.stop();
        }
    }
}
