// SPDX-License-Identifier: GPL-2.0

//! The calling thread's own state.

use std::{io, mem, ptr};

use libc::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

pub fn set_errno(error: &io::Error) {
    // SAFETY: The pointer is to this thread's `errno`.
    unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) }
}

pub fn at_fork(before: extern "C" fn(), after: extern "C" fn()) {
    // SAFETY: The handlers are safe functions, and the C library drops them if we are unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}

/// While this lives, the thread runs no signal handler and cannot be cancelled.
pub struct Undisturbed {
    signals: libc::sigset_t,
    cancel_state: c_int,
}

impl Undisturbed {
    pub fn begin() -> Self {
        // SAFETY: All zeros is valid for both types, and each pointer is to a local.
        unsafe {
            let mut saved: Self = mem::zeroed();
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut saved.signals);
            pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut saved.cancel_state);
            saved
        }
    }
}

impl Drop for Undisturbed {
    fn drop(&mut self) {
        // SAFETY: These are the values that `begin` read, and the pointers are valid or may be null.
        unsafe {
            pthread_setcancelstate(self.cancel_state, &mut 0);
            libc::pthread_sigmask(libc::SIG_SETMASK, &self.signals, ptr::null_mut());
        }
    }
}
