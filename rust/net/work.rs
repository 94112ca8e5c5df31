// SPDX-License-Identifier: GPL-2.0

//! A workqueue that a module owns, and work items that any context can wake.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)

use crate::published::{Publication, Published};
use crate::time::jiffies;
use core::ptr::NonNull;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use kernel::types::Opaque;

/// # Invariants
///
/// The pointer is to a workqueue that this value owns.
struct RawQueue(NonNull<sys::workqueue_struct>);

// SAFETY: A workqueue can be used and destroyed from any thread.
unsafe impl Send for RawQueue {}
// SAFETY: Work may be queued on a workqueue by many threads at once.
unsafe impl Sync for RawQueue {}

impl Drop for RawQueue {
    fn drop(&mut self) {
        // SAFETY: We own the queue, and it is no longer published.
        unsafe { sys::destroy_workqueue(self.0.as_ptr()) };
    }
}

/// What a [`WorkQueue`] is for.
pub enum Kind {
    /// Short runs: they have high priority, on the waker's CPU, and go on under
    /// memory pressure.
    Prompt,
    /// Runs that sleep for long, at most this many at once. They may wait for
    /// other workqueues, as some drivers do.
    Slow(i32),
}

/// Where work items run, while it is open.
///
/// # Examples
///
/// ```ignore
/// static QUEUE: WorkQueue = WorkQueue::closed();
/// let _open = QUEUE.open(c"mine", Kind::Prompt)?;
/// ```
pub struct WorkQueue {
    raw: Published<RawQueue>,
    /// How many work items have been started and not stopped.
    started: Atomic<i32>,
}

impl WorkQueue {
    /// A queue that runs nothing yet.
    pub const fn closed() -> Self {
        Self {
            raw: Published::empty(),
            started: Atomic::new(0),
        }
    }

    /// Opens the queue.
    pub fn open(&'static self, name: &CStr, kind: Kind) -> Result<OpenWorkQueue> {
        let (flags, max_active) = match kind {
            Kind::Prompt => (
                sys::WQ_MEM_RECLAIM | sys::WQ_HIGHPRI | sys::RSK_WQ_PERCPU,
                0,
            ),
            Kind::Slow(threads) => (sys::WQ_UNBOUND, threads),
        };
        // SAFETY: `name` is a C string, and is copied.
        let raw = unsafe { sys::rsk_alloc_workqueue(name.as_char_ptr(), flags, max_active) };
        // INVARIANT: The queue was just made.
        let raw = RawQueue(NonNull::new(raw).ok_or(ENOMEM)?);
        Ok(OpenWorkQueue {
            queue: self,
            _raw: self.raw.publish(raw)?,
        })
    }
}

/// Keeps a [`WorkQueue`] open. Dropping it waits for every work item to be stopped.
pub struct OpenWorkQueue {
    queue: &'static WorkQueue,
    _raw: Publication<RawQueue>,
}

impl Drop for OpenWorkQueue {
    fn drop(&mut self) {
        // SAFETY: The counter is static, and is only accessed atomically.
        unsafe { sys::rsk_wait_for_zero(self.queue.started.as_ptr()) };
    }
}

/// What a [`DelayedWork`] does.
pub trait Runnable: Send + Sync {
    /// Does whatever is due. It may sleep, and never runs beside itself.
    fn run(&self);
}

/// A work item with a timer. Wakes that come together are merged into one run.
///
/// Dropping it sleeps, but not until a run ends: two runs may drop each other's work items.
///
/// # Examples
///
/// ```ignore
/// let work = DelayedWork::new(&QUEUE)?;
/// work.start(target);
/// work.wake_within(1_000_000);
/// // The queue cannot close until this.
/// work.stop();
/// ```
///
/// # Invariants
///
/// `work` and `timer` are initialised, with this type's callbacks. `due` counts the
/// runs that have been queued and are not yet finished with this value.
#[pin_data(PinnedDrop)]
pub struct DelayedWork {
    queue: &'static WorkQueue,
    due: Atomic<i32>,
    /// The timer has been forgotten since it was last set.
    forgotten: Atomic<u32>,
    #[pin]
    work: Opaque<sys::work_struct>,
    #[pin]
    timer: Opaque<sys::timer_list>,
    #[pin]
    target: SpinLock<Option<Arc<dyn Runnable>>>,
}

// SAFETY: Work items and timers can be used from any thread, and concurrently.
unsafe impl Send for DelayedWork {}
// SAFETY: The workqueue and the timer wheel lock their entries, and the other fields are `Sync`.
unsafe impl Sync for DelayedWork {}

impl DelayedWork {
    /// A work item that does nothing until it is started.
    pub fn new(queue: &'static WorkQueue) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            queue,
            due: Atomic::new(0),
            forgotten: Atomic::new(0),
            // SAFETY: The slot is valid and pinned.
            work <- Opaque::ffi_init(|slot| unsafe { sys::rsk_init_work(slot, Some(Self::work)) }),
            timer <- Opaque::ffi_init(|slot| {
                // SAFETY: The slot is valid and pinned.
                unsafe { sys::rsk_timer_setup(slot, Some(Self::timer)) }
            }),
            target <- new_spinlock!(None),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Runs `target` at each wake, and keeps it alive, until [`Self::stop`].
    pub fn start(&self, target: Arc<dyn Runnable>) {
        let previous = self.target.lock().replace(target);
        if previous.is_none() {
            self.queue.started.add(1, Relaxed);
        }
    }

    /// Lets go of the target. A run that has begun goes on to its end.
    pub fn stop(&self) {
        let target = self.target.lock().take();
        if target.is_some() {
            drop(target);
            // SAFETY: The counter is static, and is only accessed atomically.
            unsafe { sys::rsk_atomic_dec_and_wake_up(self.queue.started.as_ptr()) };
        }
    }

    /// Has the work item run soon. Any context may call this.
    pub fn wake(&self) {
        self.queue.raw.with(|raw| {
            self.due.add(1, Relaxed);
            // SAFETY: A published queue is alive, and `drop` cancels the work or waits
            // for it to be finished with us. A run that was queued already is counted.
            unsafe {
                if !sys::rsk_queue_work(raw.0.as_ptr(), self.work.get()) {
                    sys::rsk_atomic_dec_and_wake_up(self.due.as_ptr());
                }
            }
        });
    }

    /// Has the work item run within `nanos`, give or take the timer's granularity.
    /// It may run sooner, so it must look at the clock and ask again.
    pub fn wake_within(&self, nanos: u64) {
        // The timer wheel is late by up to an eighth of the delay, so a long one is
        // cut short by as much, and the rest is a second, finer step.
        let nanos = if nanos > 1_000_000_000 {
            nanos - nanos / 8
        } else {
            nanos
        };
        self.forgotten.store(0, Relaxed);
        // SAFETY: `drop` cancels the timer.
        unsafe {
            let delay = sys::nsecs_to_jiffies(nanos) + 1;
            sys::timer_reduce(self.timer.get(), jiffies().wrapping_add(delay));
        }
    }

    /// Calls off the run that [`Self::wake_within`] has asked for, if that is not too late.
    pub fn forget_timer(&self) {
        self.forgotten.store(1, Relaxed);
    }

    /// # Safety
    ///
    /// `work` is the `work_struct` of a live `DelayedWork`.
    unsafe extern "C" fn work(work: *mut sys::work_struct) {
        let (target, due) = {
            // SAFETY: `drop` waits until this run no longer counts.
            let this = unsafe { &*kernel::container_of!(Opaque::cast_from(work), Self, work) };
            (this.target.lock().clone(), this.due.as_ptr())
        };
        // SAFETY: `drop` waits for this very decrement, which is the last use of the item.
        unsafe { sys::rsk_atomic_dec_and_wake_up(due) };
        if let Some(target) = target {
            target.run();
        }
    }

    /// # Safety
    ///
    /// `timer` is the timer of a live `DelayedWork`.
    unsafe extern "C" fn timer(timer: *mut sys::timer_list) {
        // SAFETY: `drop` waits for this function.
        let this = unsafe { &*kernel::container_of!(Opaque::cast_from(timer), Self, timer) };
        if this.forgotten.load(Relaxed) == 0 {
            this.wake();
        }
    }
}

#[pinned_drop]
impl PinnedDrop for DelayedWork {
    fn drop(self: Pin<&mut Self>) {
        self.stop();
        // SAFETY: Both are initialised, and with the timer gone nothing can queue the work again.
        // A work item may be freed while its function runs.
        unsafe {
            sys::rsk_timer_shutdown_sync(self.timer.get());
            if sys::cancel_work(self.work.get()) {
                sys::rsk_atomic_dec_and_wake_up(self.due.as_ptr());
            }
            sys::rsk_wait_for_zero(self.due.as_ptr());
        }
    }
}

/// Lets another task have the processor if its turn has come. It may sleep.
pub fn cond_resched() {
    // SAFETY: It takes no pointer.
    unsafe { sys::rsk_cond_resched() }
}
