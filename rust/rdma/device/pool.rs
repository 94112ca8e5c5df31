// SPDX-License-Identifier: GPL-2.0

//! Giving each queue pair a share of one of its device's completion queues.
//!
//! Queue pairs take the device's interrupt vectors in turn, and then that vector's queues. A vector
//! gets another queue when it has only one, or when its others are full, and a queue is destroyed with
//! its last share. So the pool holds nothing of a device that has no connection, and need not hear of
//! its removal.

use super::completion_queue::{CompletionQueue, CqClaim};
use super::Mailbox;
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::published::{Publication, Published};
use knet::work::WorkQueue;

/// A vector's first two queues have about `1 << FIRST_ORDER` entries, and each further one twice as
/// many as the one before, up to `1 << LAST_ORDER`. Drivers round one more up to a power of two.
const FIRST_ORDER: usize = 8;
const LAST_ORDER: usize = 14;
/// With two, a node's few busy connections seldom share a queue, and so can claim its interrupts.
const LEAST_QUEUES: usize = 2;

static POOL: Published<Arc<CqPool>> = Published::empty();

struct PooledCq {
    /// The address of the device, and one of its vectors.
    place: (usize, u32),
    free_entries: u32,
    cq: Arc<CompletionQueue>,
}

struct PoolState {
    queues: KVec<PooledCq>,
    next_vector: u32,
}

#[pin_data]
struct CqPool {
    work_queue: &'static WorkQueue,
    #[pin]
    state: Mutex<PoolState>,
}

/// Lets queue pairs be made, until it is dropped.
///
/// # Examples
///
/// ```ignore
/// let _completion_queues = CqPoolRegistration::new(&QUEUE)?;
/// ```
pub struct CqPoolRegistration {
    _pool: Publication<Arc<CqPool>>,
}

impl CqPoolRegistration {
    /// The completion queues are polled on `work_queue`.
    pub fn new(work_queue: &'static WorkQueue) -> Result<Self> {
        let state = PoolState {
            queues: KVec::new(),
            next_vector: 0,
        };
        let init = pin_init!(CqPool { work_queue, state <- new_mutex!(state) });
        let _pool = POOL.publish(Arc::pin_init(init, GFP_KERNEL)?)?;
        Ok(Self { _pool })
    }
}

/// Room for one queue pair's completions. Dropping it sleeps, and must follow the destruction of
/// that queue pair.
pub(crate) struct CqShare {
    pool: Arc<CqPool>,
    cq: Arc<CompletionQueue>,
    entries: u32,
    whole: bool,
}

impl CqShare {
    /// A share that is to be the `whole` queue gets one of just its size.
    ///
    /// # Safety
    ///
    /// `device` outlives the result.
    pub(super) unsafe fn new(
        device: *mut sys::ib_device,
        entries: u32,
        whole: bool,
    ) -> Result<Self> {
        let pool = POOL.with(Arc::clone).ok_or(ENODEV)?;
        // SAFETY: The device is alive, and these never change.
        let (vectors, most) = unsafe { ((*device).num_comp_vectors, (*device).attrs.max_cqe) };
        let mut state = pool.state.lock();
        state.next_vector = state.next_vector.wrapping_add(1);
        let vectors = vectors.max(1).unsigned_abs();
        let (vector, round) = (state.next_vector % vectors, state.next_vector / vectors);
        let place = (device.addr(), vector);
        let fits = |pooled: &PooledCq| {
            pooled.place == place && pooled.free_entries >= entries && !pooled.cq.has_failed()
        };
        let others = (state.queues.iter().filter(|pooled| pooled.place == place)).count();
        let fitting = state.queues.iter().filter(|pooled| fits(pooled)).count();
        let mut turn = (round as usize).checked_rem(fitting).unwrap_or(0);
        if fitting == 0 || others < LEAST_QUEUES {
            turn = fitting;
            let wanted = match whole {
                true => 0,
                false => {
                    (1 << (FIRST_ORDER + others.saturating_sub(LEAST_QUEUES - 1)).min(LAST_ORDER))
                        - 1
                }
            };
            let attributes = sys::ib_cq_init_attr {
                // Kernels differ in whether the limit is signed.
                cqe: entries.max(i64::from(most).clamp(0, wanted) as u32),
                comp_vector: vector,
                ..Default::default()
            };
            state.queues.reserve(1, GFP_KERNEL)?;
            // SAFETY: The last share destroys the queue, and each is outlived by the device.
            let cq = unsafe { CompletionQueue::new(device, attributes, pool.work_queue) }?;
            state.queues.push_within_capacity(PooledCq {
                place,
                free_entries: cq.capacity,
                cq,
            })?;
        }
        let pooled = state
            .queues
            .iter_mut()
            .filter(|pooled| fits(pooled))
            .nth(turn)
            .ok_or(EAGAIN)?;
        pooled.free_entries -= entries;
        let cq = pooled.cq.clone();
        drop(state);
        Ok(Self {
            pool,
            cq,
            entries,
            whole,
        })
    }

    /// The queue, which lives for as long as this does.
    pub(crate) fn as_ptr(&self) -> *mut sys::ib_cq {
        self.cq.as_ptr()
    }

    /// Sends the completions of `qp`, which has posted nothing yet, to `mailbox`.
    pub(crate) fn attach(&self, qp: *mut sys::ib_qp, mailbox: Arc<Mailbox>) -> Result {
        self.cq.attach(qp.addr(), mailbox)
    }

    /// Must come before `qp` is destroyed, since another may then get its address.
    pub(crate) fn detach(&self, qp: *mut sys::ib_qp) {
        self.cq.detach(qp.addr(), self.whole);
    }

    /// See [`crate::QueuePair::claim`].
    pub(crate) fn claim(&self, qp: *mut sys::ib_qp) -> Option<CqClaim> {
        self.cq.claim(qp.addr())
    }

    /// See [`crate::QueuePair::serve`].
    pub(crate) fn serve(&self, qp: *mut sys::ib_qp) {
        self.cq.serve(qp.addr());
    }

    /// See [`CompletionQueue::flush`].
    pub(crate) fn flush(&self) {
        self.cq.flush();
    }
}

impl Drop for CqShare {
    fn drop(&mut self) {
        let mut unused = false;
        self.pool.state.lock().queues.retain(|pooled| {
            if !Arc::ptr_eq(&pooled.cq, &self.cq) {
                return true;
            }
            pooled.free_entries += self.entries;
            unused = pooled.free_entries == self.cq.capacity;
            !unused
        });
        if unused {
            self.cq.destroy();
        }
    }
}
