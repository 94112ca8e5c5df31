// SPDX-License-Identifier: GPL-2.0

//! A completion queue that many queue pairs share.
//!
//! The kernel's own pool, `ib_cq_pool_get()`, does not serve here, because its queues cannot be
//! polled directly. An event of the connection manager could then overtake the completions that
//! came before it, and a disconnect would lose the end of a stream.
//!
//! An interrupt wakes a work item, which hands the completions out. But a thread that waits for the
//! queue's busiest queue pair can *claim* the next interrupt, which saves two switches of task.
//! Failing that, a queue pair that has had all of the latest completions is the queue's *regular*, and
//! the interrupt wakes its own work item, which saves one.

use super::{Mailbox, WorkCompletion};
use core::mem::MaybeUninit;
use core::ptr::{null_mut, NonNull};
use kernel::error::from_err_ptr;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock, new_spinlock_irq, Arc, SpinLock, SpinLockGuard, SpinLockIrq};
use kernel::types::Opaque;
use knet::wait_queue::WaitQueue;
use knet::work::{DelayedWork, Runnable, WorkQueue};

/// How many completions are taken with one call, and under one hold of the lock.
const BATCH: usize = 4;
/// How many the work item takes before it lets others run.
const BUDGET: u32 = 256;
/// The same for a thread that has claimed the interrupt, and for the regular's work item.
const CLAIMANT_BUDGET: u32 = 16;
/// How long either may take to get a processor, before the work item does its job.
const CLAIMANT_NANOS: u64 = 1_000_000;
/// How many completions in a row make a queue pair the regular.
const REGULAR_STREAK: u8 = 8;

/// The wait queue of a thread that has claimed the next interrupt.
///
/// # Invariants
///
/// The wait queue is alive for as long as this value is in a completion queue.
#[derive(PartialEq)]
struct Claimant(*const WaitQueue);

// SAFETY: A wait queue is `Sync`.
unsafe impl Send for Claimant {}

/// Who is woken by an interrupt in place of the queue's work item: the first of these that there is.
#[derive(Default)]
struct Deputies {
    claimant: Option<Claimant>,
    regular: Option<Arc<Mailbox>>,
}

/// # Invariants
///
/// This value owns the queue, whose device outlives it.
struct RawCq(NonNull<sys::ib_cq>);

// SAFETY: A completion queue can be used and destroyed from any thread.
unsafe impl Send for RawCq {}

impl Drop for RawCq {
    fn drop(&mut self) {
        // SAFETY: We own the queue, and its device is alive.
        unsafe { sys::ib_destroy_cq_user(self.0.as_ptr(), null_mut()) };
    }
}

struct Dispatcher {
    /// There is none once the queue has been destroyed.
    cq: Option<RawCq>,
    /// The queue is not to be polled any more.
    stopped: bool,
    /// By the address of the queue pair. That is all that every error completion is sure to
    /// name, and it is never followed: a queue pair may be gone before its completions are.
    mailboxes: RBTree<usize, Arc<Mailbox>>,
    /// How many completions in a row the busiest has had, up to [`REGULAR_STREAK`].
    streak: u8,
}

impl Dispatcher {
    fn polled(&self) -> Option<&RawCq> {
        self.cq.as_ref().filter(|_| !self.stopped)
    }
}

/// Moves completions to the mailboxes of their queue pairs, and so the events of their device.
///
/// # Invariants
///
/// The queue's context is this value. While there is a queue, `device_events` is registered and
/// `work` keeps this value alive.
#[pin_data]
pub(super) struct CompletionQueue {
    pub(super) capacity: u32,
    #[pin]
    dispatcher: SpinLock<Dispatcher>,
    #[pin]
    deputies: SpinLockIrq<Deputies>,
    /// The address of the queue pair that had the last completion.
    busiest: Atomic<usize>,
    work: Arc<DelayedWork>,
    failed: Atomic<u32>,
    #[pin]
    device_events: Opaque<sys::ib_event_handler>,
}

// SAFETY: Only the RDMA core touches the handler, under its own lock. The rest is `Send`.
unsafe impl Send for CompletionQueue {}
// SAFETY: The same holds for shared references, and the rest is `Sync`.
unsafe impl Sync for CompletionQueue {}

impl CompletionQueue {
    /// # Safety
    ///
    /// `device` stays alive until [`Self::destroy`] has returned.
    pub(super) unsafe fn new(
        device: *mut sys::ib_device,
        attributes: sys::ib_cq_init_attr,
        queue: &'static WorkQueue,
    ) -> Result<Arc<Self>> {
        let work = DelayedWork::new(queue)?;
        let dispatcher = Dispatcher {
            cq: None,
            stopped: false,
            mailboxes: RBTree::new(),
            streak: 0,
        };
        let init = pin_init!(Self {
            capacity: attributes.cqe,
            dispatcher <- new_spinlock!(dispatcher),
            deputies <- new_spinlock_irq!(Deputies::default()),
            busiest: Atomic::new(0),
            work,
            failed: Atomic::new(0),
            device_events: Opaque::new(sys::ib_event_handler {
                device,
                handler: Some(device_event),
                ..Default::default()
            }),
        });
        let this = Arc::pin_init(init, GFP_KERNEL)?;
        let context = Arc::as_ptr(&this).cast_mut().cast();
        let name = c"rdmasock".as_char_ptr();
        // SAFETY: The device is alive, and by the invariant the context outlives the queue.
        let cq = from_err_ptr(unsafe {
            sys::__ib_create_cq(
                device,
                Some(notified),
                Some(queue_event),
                context,
                &attributes,
                name,
            )
        })?;
        // INVARIANT: The queue is new, and the caller keeps its device.
        this.dispatcher.lock().cq = NonNull::new(cq).map(RawCq);
        this.work.start(this.clone());
        // SAFETY: The handler is pinned, and `destroy` unregisters it while the device is alive.
        unsafe { sys::ib_register_event_handler(this.device_events.get()) };
        // Its first run asks for a notification.
        this.work.wake();
        Ok(this)
    }

    /// No queue pair may be left.
    pub(super) fn destroy(&self) {
        let cq = self.dispatcher.lock().cq.take();
        if let Some(_cq) = cq {
            // SAFETY: By the invariant it is registered. This waits for a call that has begun.
            unsafe { sys::ib_unregister_event_handler(self.device_events.get()) };
        }
        self.work.stop();
    }

    /// Whether the queue has stopped working for good.
    pub(super) fn has_failed(&self) -> bool {
        self.failed.load(Relaxed) != 0
    }

    /// Passes `event` to the queue pairs on `port`, or to all.
    fn raise(&self, event: u32, port: Option<u32>) {
        let dispatcher = self.dispatcher.lock();
        let concerned = |mailbox: &&Arc<Mailbox>| port.is_none_or(|port| port == mailbox.port);
        (dispatcher.mailboxes.values().filter(concerned)).for_each(|mailbox| mailbox.raise(event));
    }

    pub(super) fn as_ptr(&self) -> *mut sys::ib_cq {
        (self.dispatcher.lock().cq.as_ref()).map_or(null_mut(), |cq| cq.0.as_ptr())
    }

    /// Sends the completions of the new queue pair at address `qp` to `mailbox`.
    pub(super) fn attach(&self, qp: usize, mailbox: Arc<Mailbox>) -> Result {
        let node = RBTreeNode::new(qp, mailbox, GFP_KERNEL_ACCOUNT)?;
        // An older queue pair may have had that address, and left completions behind.
        self.flush();
        let _replaced = self.dispatcher.lock().mailboxes.insert(node);
        (!self.has_failed()).then_some(()).ok_or(EAGAIN)
    }

    /// Drops its completions from now on. If it is the `last` ever, they are not even polled.
    pub(super) fn detach(&self, qp: usize, last: bool) {
        let mut dispatcher = self.dispatcher.lock();
        dispatcher.stopped |= last;
        if self.busiest.load(Relaxed) == qp {
            self.end_streak(&mut dispatcher);
        }
        let _mailbox = dispatcher.mailboxes.remove(&qp);
    }

    /// Counts a completion for the queue pair at address `qp`.
    fn extend_streak(&self, dispatcher: &mut Dispatcher, qp: usize) {
        if self.busiest.load(Relaxed) != qp {
            self.busiest.store(qp, Relaxed);
            self.end_streak(dispatcher);
        }
        if dispatcher.streak < REGULAR_STREAK {
            dispatcher.streak += 1;
            if dispatcher.streak == REGULAR_STREAK {
                self.deputies.lock().regular = dispatcher.mailboxes.get(&qp).cloned();
            }
        }
    }

    /// The regular's mailbox is still among the others, so this does not free it.
    fn end_streak(&self, dispatcher: &mut Dispatcher) {
        if core::mem::take(&mut dispatcher.streak) == REGULAR_STREAK {
            self.deputies.lock().regular = None;
        }
    }

    /// On return, every completion that was in the queue is in its mailbox. It does not sleep.
    pub(super) fn flush(&self) {
        self.dispatch(self.capacity, None);
    }

    /// Moves about `budget` completions at most. Returns the lock if that emptied the queue. The
    /// owner of the queue pair at `polling` is not woken for its own.
    #[inline]
    fn dispatch(
        &self,
        budget: u32,
        polling: Option<usize>,
    ) -> Option<SpinLockGuard<'_, Dispatcher>> {
        let mut batch = [const { MaybeUninit::<sys::ib_wc>::uninit() }; BATCH];
        (0..budget.div_ceil(BATCH as u32)).find_map(|_| {
            let mut dispatcher = self.dispatcher.lock();
            let Some(RawCq(cq)) = dispatcher.polled() else {
                return Some(dispatcher);
            };
            // SAFETY: The queue is alive while we hold the lock, and the array has this length.
            let found = unsafe {
                sys::rsk_ib_poll_cq(cq.as_ptr(), BATCH as c_int, batch.as_mut_ptr().cast())
            };
            let Ok(found) = usize::try_from(found) else {
                let failure = WorkCompletion::Failed(sys::IB_WC_GENERAL_ERR);
                (dispatcher.mailboxes.values()).for_each(|mailbox| mailbox.put(failure, false));
                return Some(dispatcher);
            };
            for wc in batch.iter().take(found) {
                // SAFETY: The driver has filled it, as far as is read here.
                let (qp, completion) = unsafe { WorkCompletion::of(wc.as_ptr()) };
                self.extend_streak(&mut dispatcher, qp);
                if let Some(mailbox) = dispatcher.mailboxes.get(&qp) {
                    mailbox.put(completion, polling == Some(qp));
                }
            }
            (found < BATCH).then_some(dispatcher)
        })
    }

    /// Dispatches, and has the next completion interrupt. Returns false if any may be left.
    fn drain(&self, budget: u32, polling: Option<usize>) -> bool {
        let flags = sys::IB_CQ_NEXT_COMP | sys::IB_CQ_REPORT_MISSED_EVENTS;
        // SAFETY: The queue is alive while we hold the lock.
        let arm = |RawCq(cq): &RawCq| unsafe { sys::rsk_ib_req_notify_cq(cq.as_ptr(), flags) } <= 0;
        (self.dispatch(budget, polling))
            .is_some_and(|dispatcher| dispatcher.polled().is_none_or(arm))
    }

    /// See [`crate::QueuePair::claim`].
    pub(super) fn claim(self: &Arc<Self>, qp: usize) -> Option<CqClaim> {
        (self.busiest.load(Relaxed) == qp).then(|| CqClaim(self.clone()))
    }

    /// See [`crate::QueuePair::serve`].
    pub(super) fn serve(&self, qp: usize) {
        self.work.forget_timer();
        if self.has_failed() || !self.drain(CLAIMANT_BUDGET, Some(qp)) {
            self.work.wake();
        }
    }

    fn handle_interrupt(&self) {
        let mut deputies = self.deputies.lock();
        if let Some(Claimant(queue)) = deputies.claimant.take() {
            self.work.wake_within(CLAIMANT_NANOS);
            // SAFETY: Its thread cannot go on until it has had the lock that we hold.
            unsafe { &*queue }.wake_all();
        } else if let Some(regular) = &deputies.regular {
            self.work.wake_within(CLAIMANT_NANOS);
            regular.pass_interrupt();
        } else {
            self.work.wake();
        }
    }
}

/// Leave to take a completion queue's next interrupt. Dropping it may sleep.
///
/// # Examples
///
/// ```ignore
/// let (slept, is_ours) = claim.sleep(&queue, || queue.wait(wakeups, timeout));
/// if is_ours {
///     qp.serve();
/// }
/// ```
pub struct CqClaim(Arc<CompletionQueue>);

impl CqClaim {
    /// Has the interrupt wake `queue` during `sleep`, unless another thread has claimed it. Also
    /// returns whether it did. If the caller then does not serve the queue soon, a work item will.
    pub fn sleep<R>(self, queue: &WaitQueue, sleep: impl FnOnce() -> R) -> (R, bool) {
        let mut deputies = self.0.deputies.lock();
        let has_claim = deputies.claimant.is_none();
        // INVARIANT: It is taken out below, if not before. The kernel does not unwind.
        deputies.claimant.get_or_insert(Claimant(queue));
        drop(deputies);
        let result = sleep();
        let is_unused = |claimant: &mut Claimant| *claimant == Claimant(queue);
        let was_woken = has_claim && self.0.deputies.lock().claimant.take_if(is_unused).is_none();
        (result, was_woken)
    }
}

impl Runnable for CompletionQueue {
    fn run(&self) {
        if self.has_failed() {
            self.raise(sys::IB_EVENT_CQ_ERR, None);
        } else if !self.drain(BUDGET, None) {
            self.work.wake();
        }
    }
}

/// # Safety
///
/// For the driver to call, with the context of a [`CompletionQueue`].
unsafe extern "C" fn notified(_: *mut sys::ib_cq, context: *mut c_void) {
    // SAFETY: The context outlives the queue.
    unsafe { &*context.cast::<CompletionQueue>() }.handle_interrupt();
}

/// # Safety
///
/// For the driver to call, with the context of a [`CompletionQueue`]. Its only event is an error.
unsafe extern "C" fn queue_event(_: *mut sys::ib_event, context: *mut c_void) {
    // SAFETY: The context outlives the queue.
    let queue = unsafe { &*context.cast::<CompletionQueue>() };
    queue.failed.store(1, Relaxed);
    queue.work.wake();
}

/// # Safety
///
/// For the RDMA core to call, in a work item, with the handler of a [`CompletionQueue`].
unsafe extern "C" fn device_event(handler: *mut sys::ib_event_handler, event: *mut sys::ib_event) {
    // SAFETY: A registered handler is part of a live queue. A port's event has that port's number.
    unsafe {
        let queue =
            &*kernel::container_of!(Opaque::cast_from(handler), CompletionQueue, device_events);
        match (*event).event {
            kind @ sys::IB_EVENT_PORT_ERR => queue.raise(kind, Some((*event).element.port_num)),
            kind @ sys::IB_EVENT_DEVICE_FATAL => queue.raise(kind, None),
            _ => {}
        }
    }
}
