// SPDX-License-Identifier: GPL-2.0

//! Counts of bytes and errors, for a peer, a client or a whole namespace. They outlive the sockets.

use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use knet::genetlink::Message;
use proto::cause::{Cause, Ending};

pub(crate) struct Traffic {
    sent: Atomic<u64>,
    received: Atomic<u64>,
    link_errors: Atomic<u64>,
    connect_errors: Atomic<u64>,
}

impl Traffic {
    pub(crate) fn new() -> Self {
        let [sent, received, link_errors, connect_errors] = [0; 4].map(Atomic::new);
        Self {
            sent,
            received,
            link_errors,
            connect_errors,
        }
    }

    pub(crate) fn count_bytes(&self, sent: u64, received: u64) {
        for (total, bytes) in [(&self.sent, sent), (&self.received, received)] {
            if bytes > 0 {
                total.add(bytes, Relaxed);
            }
        }
    }

    /// A reset is a program's own choice.
    pub(crate) fn count_ending(&self, ending: Ending) {
        match ending {
            Ending::Failed(Cause::Reset) | Ending::GaveUp(Cause::Reset) => {}
            Ending::Failed(_) => self.link_errors.add(1, Relaxed),
            Ending::GaveUp(_) => self.connect_errors.add(1, Relaxed),
            Ending::Retry(_) | Ending::Suspended(_) | Ending::Abandoned | Ending::Clean => {}
        }
    }

    /// Adds it to a netlink message, as the nested attribute `id`.
    pub(crate) fn put(&self, message: &mut Message<'_>, id: u32) -> Result {
        message.nest(id, |nest| {
            nest.uint(sys::RDMASOCK_A_TRAFFIC_BYTES_SENT, self.sent.load(Relaxed))?;
            nest.uint(
                sys::RDMASOCK_A_TRAFFIC_BYTES_RECEIVED,
                self.received.load(Relaxed),
            )?;
            nest.uint(
                sys::RDMASOCK_A_TRAFFIC_LINK_ERRORS,
                self.link_errors.load(Relaxed),
            )?;
            nest.uint(
                sys::RDMASOCK_A_TRAFFIC_CONNECT_ERRORS,
                self.connect_errors.load(Relaxed),
            )
        })
    }
}
