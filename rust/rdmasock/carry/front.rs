// SPDX-License-Identifier: GPL-2.0

//! What a link's stream knows of the carrier above it.

use crate::stream::{Front, Status};
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use knet::work::DelayedWork;
use proto::connection::{Phase, StreamOptions};

/// The most of TCP's data that the stream holds, unless the other end's regions hold more. Segments beyond it wait in their end's queue,
/// where they hold TCP back.
pub(super) const SEND_BUFFER: usize = 1 << 20;

/// Wakes the carrier when its stream has something for it.
pub(super) struct CarrierFront {
    work: Arc<DelayedWork>,
    received: Atomic<u64>,
    /// The time of the last alarm, or zero.
    alarm: Atomic<u64>,
    /// The other things that matter, a bit each.
    flags: Atomic<u32>,
}

impl CarrierFront {
    pub(super) fn new(work: Arc<DelayedWork>) -> Self {
        Self {
            work,
            received: Atomic::new(0),
            alarm: Atomic::new(0),
            flags: Atomic::new(0),
        }
    }
}

impl Front for CarrierFront {
    fn options(&self) -> StreamOptions {
        StreamOptions {
            send_buffer: SEND_BUFFER,
            send_buffer_grows: true,
            receive_buffer: None,
            low_water: 1,
            keepalive: None,
            user_timeout: None,
        }
    }

    fn status_changed(&self, status: &Status) {
        let over = !matches!(status.phase, Phase::Connecting | Phase::Open);
        let flags =
            u32::from(status.writable) | (u32::from(status.ended) << 1) | (u32::from(over) << 2);
        let alarm = status.alarm.unwrap_or_default().0;
        // The stream's lock keeps two calls apart.
        if status.received != self.received.load(Relaxed)
            || alarm != self.alarm.load(Relaxed)
            || flags & !self.flags.load(Relaxed) != 0
        {
            self.work.wake();
        }
        self.received.store(status.received, Relaxed);
        self.alarm.store(alarm, Relaxed);
        self.flags.store(flags, Relaxed);
    }
}
