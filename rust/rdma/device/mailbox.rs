// SPDX-License-Identifier: GPL-2.0

//! Where the completions of one queue pair wait for its owner.

use crate::Ring;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::work::DelayedWork;

/// A message in the oldest receive.
#[derive(Clone, Copy)]
pub(crate) struct FilledReceive {
    pub(crate) len: u32,
    /// The key of ours that it has invalidated.
    pub(crate) invalidated: Option<u32>,
}

/// What the device has said of one work request.
#[derive(Clone, Copy)]
pub(crate) enum WorkCompletion {
    /// The send with this `wr_id` has completed, and so have all before it.
    Sent(u64),
    Received(FilledReceive),
    /// The queue pair has failed, with this `enum ib_wc_status`.
    Failed(u32),
}

impl WorkCompletion {
    /// The `wr_id` of every receive. Sends are numbered from one.
    pub(crate) const RECEIVE_ID: u64 = 0;

    /// Also gives the address of its queue pair.
    ///
    /// # Safety
    ///
    /// A driver has polled a completion into `wc`.
    pub(super) unsafe fn of(wc: *const sys::ib_wc) -> (usize, Self) {
        // SAFETY: Every completion has its status and its queue pair. The other fields are read only
        // where they are said to be valid.
        unsafe {
            let completion = match (*wc).status {
                sys::IB_WC_SUCCESS => match (*wc).__bindgen_anon_1.wr_id {
                    Self::RECEIVE_ID => Self::Received(FilledReceive {
                        len: (*wc).byte_len,
                        invalidated: match (*wc).wc_flags as u32 & sys::IB_WC_WITH_INVALIDATE {
                            0 => None,
                            _ => Some((*wc).ex.invalidate_rkey),
                        },
                    }),
                    id => Self::Sent(id),
                },
                status => Self::Failed(status),
            };
            ((*wc).qp.addr(), completion)
        }
    }
}

const NO_EVENT: u32 = u32::MAX;

struct Waiting {
    sent: Option<u64>,
    received: Ring<FilledReceive>,
    failure: Option<u32>,
}

#[pin_data]
pub(crate) struct Mailbox {
    work: Arc<DelayedWork>,
    /// The port that the queue pair uses.
    pub(super) port: u32,
    /// The first `enum ib_event_type` that has ended the queue pair, or [`NO_EVENT`].
    event: Atomic<u32>,
    /// Whether anything is `waiting`. It is written only under that lock.
    has_any: Atomic<bool>,
    /// The completion queue has left an interrupt to the owner.
    has_interrupt: Atomic<bool>,
    #[pin]
    waiting: SpinLock<Waiting>,
}

impl Mailbox {
    /// For a queue pair on `port` with so many `receives`. Each completion wakes `work`.
    pub(crate) fn new(port: u32, receives: usize, work: Arc<DelayedWork>) -> Result<Arc<Self>> {
        let waiting = Waiting {
            sent: None,
            received: Ring::new(receives)?,
            failure: None,
        };
        let init = pin_init!(Self {
            work,
            port,
            event: Atomic::new(NO_EVENT),
            has_any: Atomic::new(false),
            has_interrupt: Atomic::new(false),
            waiting <- new_spinlock!(waiting),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Notes an event that ends the queue pair. Any context may call this.
    pub(crate) fn raise(&self, event: u32) {
        if self.event.cmpxchg(NO_EVENT, event, Relaxed).is_ok() {
            self.work.wake();
        }
    }

    pub(crate) fn event(&self) -> Option<u32> {
        Some(self.event.load(Relaxed)).filter(|event| *event != NO_EVENT)
    }

    /// Has the owner serve the completion queue. Any context may call this.
    pub(super) fn pass_interrupt(&self) {
        self.has_interrupt.store(true, Relaxed);
        self.work.wake();
    }

    pub(crate) fn take_interrupt(&self) -> bool {
        self.has_interrupt.xchg(false, Relaxed)
    }

    /// Whatever follows the first failure is dropped. The owner is not woken if it is `polling`.
    pub(super) fn put(&self, completion: WorkCompletion, polling: bool) {
        let mut waiting = self.waiting.lock();
        match completion {
            _ if waiting.failure.is_some() => return,
            WorkCompletion::Sent(id) => waiting.sent = Some(id),
            WorkCompletion::Received(arrival) => {
                waiting.failure = waiting
                    .received
                    .push(arrival)
                    .err()
                    .and(Some(sys::IB_WC_GENERAL_ERR));
            }
            WorkCompletion::Failed(status) => waiting.failure = Some(status),
        }
        self.has_any.store(true, Relaxed);
        let must_wake = !polling || waiting.failure.is_some();
        drop(waiting);
        if must_wake {
            self.work.wake();
        }
    }

    /// Each queue's completions come in order. A failure comes last, and stays.
    #[inline]
    pub(crate) fn take(&self) -> Option<WorkCompletion> {
        // A completion that this misses wakes the work item later.
        let mut waiting = self.has_any.load(Relaxed).then(|| self.waiting.lock())?;
        let next = (waiting.sent.take().map(WorkCompletion::Sent))
            .or_else(|| waiting.received.pop().map(WorkCompletion::Received))
            .or(waiting.failure.map(WorkCompletion::Failed));
        let has_more = !waiting.received.is_empty() || waiting.failure.is_some();
        self.has_any.store(has_more, Relaxed);
        next
    }
}
