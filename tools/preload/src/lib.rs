// SPDX-License-Identifier: GPL-2.0

//! Moves an unmodified program's TCP sockets to rdmasock.
//!
//! The address that decides is known only at `bind`, `listen` or `connect`. There the socket is
//! replaced in place by one of the other protocol, and the call goes on. The library has no part
//! in moving data.
//!
//! The entry points are `C-unwind`, and own nothing while they call the C library, because
//! `pthread_cancel` unwinds through them.

mod config;
mod next;
mod options;
mod route;
mod swap;
mod sys;
mod table;

use std::io;

use libc::{c_int, c_void, epoll_event, msghdr, size_t, sockaddr, socklen_t, ssize_t};

use sys::Fd;

#[used]
#[link_section = ".init_array"]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    // Daemons clear their environment, or write their title over it.
    config::get();
    next::get();
    // Last, so that an allocator's own fork handler is older, and takes its locks after ours.
    table::guard_forks();
}

/// Runs the library's part of a call. On failure `errno` says why; otherwise it is unchanged.
fn attempt<T>(work: impl FnOnce() -> io::Result<T>) -> Option<T> {
    let errno = io::Error::last_os_error();
    let result = work();
    sys::set_errno(result.as_ref().err().unwrap_or(&errno));
    result.ok()
}

/// # Safety
///
/// As for bind(2).
#[no_mangle]
pub unsafe extern "C-unwind" fn bind(
    fd: c_int,
    address: *const sockaddr,
    length: socklen_t,
) -> c_int {
    // SAFETY: The caller passes `length` readable bytes.
    if let Some(local) = unsafe { sys::read_address(address, length) } {
        match attempt(|| route::bind(Fd(fd), local)) {
            Some(route::Bind::Done) => return 0,
            Some(route::Bind::NotOurs) => {}
            None => return -1,
        }
    }
    // SAFETY: The arguments are the caller's.
    unsafe { (next::get().bind)(fd, address, length) }
}

/// As listen(2).
#[no_mangle]
pub extern "C-unwind" fn listen(fd: c_int, backlog: c_int) -> c_int {
    if attempt(|| route::before_listen(Fd(fd))).is_none() {
        return -1;
    }
    // SAFETY: The call takes no pointer.
    unsafe { (next::get().listen)(fd, backlog) }
}

/// # Safety
///
/// As for connect(2).
#[no_mangle]
pub unsafe extern "C-unwind" fn connect(
    fd: c_int,
    address: *const sockaddr,
    length: socklen_t,
) -> c_int {
    // SAFETY: The caller passes `length` readable bytes.
    if let Some(remote) = unsafe { sys::read_address(address, length) } {
        if attempt(|| route::before_connect(Fd(fd), remote)).is_none() {
            return -1;
        }
    }
    // SAFETY: The arguments are the caller's.
    unsafe { (next::get().connect)(fd, address, length) }
}

/// # Safety
///
/// `address` is null or points to `length` readable bytes.
unsafe fn may_fast_open(fd: c_int, address: *const sockaddr, length: socklen_t) -> bool {
    // SAFETY: By this function's contract.
    let remote = unsafe { sys::read_address(address, length) };
    remote.is_none_or(|remote| attempt(|| route::before_fast_open(Fd(fd), remote)).is_some())
}

/// # Safety
///
/// As for sendto(2).
#[no_mangle]
pub unsafe extern "C-unwind" fn sendto(
    fd: c_int,
    data: *const c_void,
    size: size_t,
    flags: c_int,
    address: *const sockaddr,
    length: socklen_t,
) -> ssize_t {
    // SAFETY: The caller passes null or `length` readable bytes.
    if flags & libc::MSG_FASTOPEN != 0 && !unsafe { may_fast_open(fd, address, length) } {
        return -1;
    }
    // SAFETY: The arguments are the caller's.
    unsafe { (next::get().sendto)(fd, data, size, flags, address, length) }
}

/// # Safety
///
/// As for sendmsg(2).
#[no_mangle]
pub unsafe extern "C-unwind" fn sendmsg(
    fd: c_int,
    message: *const msghdr,
    flags: c_int,
) -> ssize_t {
    if flags & libc::MSG_FASTOPEN != 0 && !message.is_null() {
        // SAFETY: The caller passes a valid header, whose name is null or as long as it says.
        if !unsafe { may_fast_open(fd, (*message).msg_name.cast(), (*message).msg_namelen) } {
            return -1;
        }
    }
    // SAFETY: The arguments are the caller's.
    unsafe { (next::get().sendmsg)(fd, message, flags) }
}

/// # Safety
///
/// As for epoll_ctl(2).
#[no_mangle]
pub unsafe extern "C-unwind" fn epoll_ctl(
    epoll: c_int,
    operation: c_int,
    fd: c_int,
    event: *mut epoll_event,
) -> c_int {
    let record = |entry: &mut table::Entry| {
        // SAFETY: The arguments are the caller's.
        sys::check(unsafe { (next::get().epoll_ctl)(epoll, operation, fd, event) })?;
        entry.watches.retain(|watch| watch.epoll != Fd(epoll));
        if operation != libc::EPOLL_CTL_DEL {
            // SAFETY: The kernel has just read the event.
            let event = unsafe { event.read_unaligned() };
            entry.watches.push(table::Watch {
                epoll: Fd(epoll),
                event,
            });
        }
        Ok(0)
    };
    attempt(|| table::with(Fd(fd), record)).unwrap_or(-1)
}
