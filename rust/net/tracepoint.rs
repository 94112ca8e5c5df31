// SPDX-License-Identifier: GPL-2.0

//! Probes on two of the kernel's own tracepoints.
//!
//! C header: [`include/linux/tracepoint.h`](srctree/include/linux/tracepoint.h)

use crate::process_id::ProcessId;
use crate::tcp::TcpSock;
use core::ptr::{null_mut, NonNull};
use kernel::error::to_result;
use kernel::prelude::*;

/// Is told of each change of a TCP socket's state, in any context but a hard interrupt.
pub trait TcpObserver {
    /// `sock` is about to go from the `TCP_*` state `old` to `new`. The caller has it locked.
    fn state_changing(sock: &TcpSock, old: u32, new: u32);
}

/// Is told of each new process, before that runs. It must not sleep.
pub trait ForkObserver {
    /// `parent` has made `child`.
    fn forked(parent: &ProcessId, child: &ProcessId);
}

/// Keeps an observer informed. Dropping it waits for the calls that have begun.
///
/// # Examples
///
/// ```ignore
/// let _probe = TracepointProbe::tcp::<MyObserver>()?;
/// ```
///
/// # Invariants
///
/// `probe` is registered on `point`, with no data.
pub struct TracepointProbe {
    point: NonNull<sys::tracepoint>,
    probe: *mut c_void,
}

// SAFETY: A probe can be unregistered from any thread.
unsafe impl Send for TracepointProbe {}
// SAFETY: A shared reference gives no access.
unsafe impl Sync for TracepointProbe {}

impl TracepointProbe {
    /// Starts to inform `T`.
    pub fn tcp<T: TcpObserver>() -> Result<Self> {
        // SAFETY: The function has this tracepoint's prototype.
        unsafe { Self::new(c"inet_sock_set_state", state_changing::<T> as *mut c_void) }
    }

    /// Starts to inform `T`.
    pub fn fork<T: ForkObserver>() -> Result<Self> {
        // SAFETY: The function has this tracepoint's prototype.
        unsafe { Self::new(c"sched_process_fork", forked::<T> as *mut c_void) }
    }

    /// # Safety
    ///
    /// `probe` is a function that the tracepoint `name` can call.
    unsafe fn new(name: &CStr, probe: *mut c_void) -> Result<Self> {
        // Modules are not given these tracepoints' symbols.
        let mut lookup: Lookup<'_> = (name, null_mut());
        // SAFETY: `compare` gets the data that it expects, which outlives the call.
        unsafe { sys::for_each_kernel_tracepoint(Some(compare), (&raw mut lookup).cast()) };
        let point = NonNull::new(lookup.1).ok_or(ENOENT)?;
        // SAFETY: The kernel's own tracepoints never go, and the caller guarantees the prototype.
        to_result(unsafe { sys::tracepoint_probe_register(point.as_ptr(), probe, null_mut()) })?;
        Ok(Self { point, probe })
    }
}

impl Drop for TracepointProbe {
    fn drop(&mut self) {
        // SAFETY: By the invariant, this is how it is registered.
        unsafe {
            sys::tracepoint_probe_unregister(self.point.as_ptr(), self.probe, null_mut());
            sys::rsk_tracepoint_synchronize_unregister();
        }
    }
}

type Lookup<'a> = (&'a CStr, *mut sys::tracepoint);

/// # Safety
///
/// `point` is valid, and `lookup` is a [`Lookup`] that nothing else uses.
unsafe extern "C" fn compare(point: *mut sys::tracepoint, lookup: *mut c_void) {
    // SAFETY: The caller guarantees both pointers, and a tracepoint's name is a static C string.
    let (name, lookup) = unsafe {
        let name = CStr::from_char_ptr(sys::rsk_tracepoint_name(point));
        (name, &mut *lookup.cast::<Lookup<'_>>())
    };
    if name == lookup.0 {
        lookup.1 = point;
    }
}

/// # Safety
///
/// For the tracepoint `inet_sock_set_state` to call.
unsafe extern "C" fn state_changing<T: TcpObserver>(
    _: *mut c_void,
    sk: *const sys::sock,
    old: c_int,
    new: c_int,
) {
    // SAFETY: Whoever changes a socket's state holds it.
    if let Some(sock) = unsafe { TcpSock::from_raw(sk) } {
        T::state_changing(sock, old as u32, new as u32);
    }
}

/// # Safety
///
/// For the tracepoint `sched_process_fork` to call.
unsafe extern "C" fn forked<T: ForkObserver>(
    _: *mut c_void,
    parent: *mut sys::task_struct,
    child: *mut sys::task_struct,
) {
    // SAFETY: The parent is running, and the child has yet to.
    let (parent, child) = unsafe { (ProcessId::of(parent), ProcessId::of(child)) };
    if parent.key() != child.key() {
        T::forked(parent, child);
    }
}
