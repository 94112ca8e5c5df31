// SPDX-License-Identifier: GPL-2.0

//! A thread for one call that may block for long, and that can be interrupted.
//!
//! C header: [`include/linux/kthread.h`](srctree/include/linux/kthread.h)

use kernel::error::from_err_ptr;
use kernel::prelude::*;

/// Makes one call. Dropping it interrupts the call as a signal would, and
/// waits for its end; one that has not begun by then never runs.
///
/// # Examples
///
/// ```ignore
/// let thread = Thread::spawn(c"slow_call", call)?;
/// // This interrupts the call, and waits for it.
/// drop(thread);
/// ```
///
/// # Invariants
///
/// This value holds a reference to `task`, a kernel thread that nothing else stops.
/// It owns `call`, which only that thread uses until it has ended.
pub struct Thread<F> {
    task: *mut sys::task_struct,
    call: *mut Option<F>,
}

// SAFETY: A thread can be stopped from any other, which then drops the call.
unsafe impl<F: Send> Send for Thread<F> {}

/// What a [`Thread`] does.
pub trait Call: Send + 'static {
    /// Does it.
    fn call(self);
}

impl<F: Call> Thread<F> {
    /// Starts the thread.
    pub fn spawn(name: &CStr, call: F) -> Result<Self> {
        let call = KBox::into_raw(KBox::new(Some(call), GFP_KERNEL)?);
        // SAFETY: `name` is a C string, and `call` outlives the thread.
        let task =
            unsafe { sys::rsk_kthread_run(Some(Self::run), call.cast(), name.as_char_ptr()) };
        // SAFETY: Without a thread, the box is still ours.
        let task = from_err_ptr(task).inspect_err(|_| drop(unsafe { KBox::from_raw(call) }))?;
        Ok(Self { task, call })
    }

    /// # Safety
    ///
    /// `call` is that of the [`Thread`] that this runs in.
    unsafe extern "C" fn run(call: *mut c_void) -> c_int {
        // SAFETY: By the invariant, the box is alive and only this thread uses it until it ends.
        if let Some(call) = unsafe { &mut *call.cast::<Option<F>>() }.take() {
            call.call();
        }
        0
    }
}

impl<F> Drop for Thread<F> {
    fn drop(&mut self) {
        // SAFETY: We hold a reference to the thread, which nothing else stops. Once it has
        // ended, the box is ours.
        unsafe {
            sys::rsk_kthread_stop_put(self.task);
            drop(KBox::from_raw(self.call));
        }
    }
}
