// SPDX-License-Identifier: GPL-2.0

//! `struct sock`: the `SOL_SOCKET` options, and the wake-ups.

use crate::address::AddressFamily;
use crate::context::NoSoftirqs;
use core::ptr::NonNull;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::AlwaysRefCounted;
use kernel::sync::rcu;
use kernel::time::Jiffies;
use kernel::types::Opaque;

/// One of the four `sk_*` callbacks.
#[derive(Clone, Copy)]
pub enum Wake {
    /// `sk_state_change`.
    State,
    /// `sk_data_ready`.
    Data,
    /// `sk_write_space`.
    Space,
    /// `sk_error_report`.
    Error,
}

/// `SO_SNDBUF`, `SO_RCVBUF` and `SO_RCVLOWAT` as they were at one time, to compare. The core changes
/// the first two with no word to the protocol.
///
/// # Examples
///
/// ```ignore
/// let has_changed = known != sock.buffer_options();
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct BufferOptions([i32; 4]);

/// The core's half of a socket. A reference to it keeps the module loaded.
///
/// # Examples
///
/// ```ignore
/// fn fail(sock: &Sock) {
///     sock.set_error(Some(ECONNRESET));
///     sock.wake(Wake::Error);
/// }
/// ```
///
/// # Invariants
///
/// Someone holds a reference to the `struct sock`, which is initialised.
#[repr(transparent)]
pub struct Sock(Opaque<sys::sock>);

// SAFETY: The count keeps a `struct sock`, and every one has a count.
unsafe impl AlwaysRefCounted for Sock {
    fn inc_ref(&self) {
        // SAFETY: By the invariant, the count is above zero.
        unsafe { sys::rsk_sock_hold(self.0.get()) };
    }

    unsafe fn dec_ref(sock: NonNull<Self>) {
        // SAFETY: The caller gives up a reference.
        unsafe { sys::rsk_sock_put(sock.as_ptr().cast()) };
    }
}

// SAFETY: Fields are accessed as C does without the socket lock, from any thread.
unsafe impl Send for Sock {}
// SAFETY: C too reads and writes those fields concurrently, with `READ_ONCE` and `WRITE_ONCE`.
unsafe impl Sync for Sock {}

/// `READ_ONCE` of a field.
macro_rules! read_once {
    ($sock:expr, $($field:ident).+) => {
        // SAFETY: The socket is alive, and the field is a plain word.
        unsafe { (&raw const (*$sock.0.get()).$($field).+).read_volatile() }
    };
}

/// `WRITE_ONCE` of a field.
macro_rules! write_once {
    ($sock:expr, $($field:ident).+, $value:expr) => {{
        let value = $value;
        // SAFETY: The socket is alive, and C reads the field with `READ_ONCE`.
        unsafe { (&raw mut (*$sock.0.get()).$($field).+).write_volatile(value) }
    }};
}

impl Sock {
    /// # Safety
    ///
    /// `sk` is initialised, and the caller holds a reference for `'a`.
    pub(crate) unsafe fn from_raw<'a>(sk: *mut sys::sock) -> &'a Self {
        // SAFETY: The type is transparent, and the caller guarantees its invariant.
        unsafe { &*sk.cast() }
    }

    /// The address family.
    pub fn family(&self) -> AddressFamily {
        match u32::from(read_once!(self, __sk_common.skc_family)) {
            sys::AF_INET6 => AddressFamily::Inet6,
            _ => AddressFamily::Inet,
        }
    }

    /// Whether the kernel made the socket for its own use.
    pub fn is_kernel(&self) -> bool {
        // SAFETY: The socket is alive, and this bit never changes.
        unsafe { sys::sock::sk_kern_sock_raw(self.0.get()) != 0 }
    }

    /// The inode number that `/proc/PID/fd` shows.
    pub fn inode(&self) -> usize {
        // SAFETY: The socket is alive.
        unsafe { sys::rsk_sock_i_ino(self.0.get()) }
    }

    /// The default of `IPV6_V6ONLY`, from the namespace.
    pub fn v6_only(&self) -> bool {
        // SAFETY: The socket is alive.
        unsafe { sys::sock_common::skc_ipv6only_raw(self.0.get().cast()) != 0 }
    }

    /// `SO_REUSEADDR`.
    pub fn reuse_address(&self) -> bool {
        // SAFETY: The socket is alive.
        unsafe { sys::sock_common::skc_reuse_raw(self.0.get().cast()) != 0 }
    }

    /// `SO_BINDTODEVICE`, as an interface index or zero.
    pub fn bound_interface(&self) -> u32 {
        read_once!(self, __sk_common.skc_bound_dev_if).unsigned_abs()
    }

    /// `SO_KEEPALIVE`.
    pub fn keepalive(&self) -> bool {
        self.flag(sys::SOCK_KEEPOPEN)
    }

    /// `SO_LINGER`: how long a close waits. An exiting task never does.
    pub fn linger(&self) -> Option<Jiffies> {
        let time = read_once!(self, sk_lingertime);
        // SAFETY: It only reads the flags of the current task.
        let exiting = unsafe { sys::rsk_current_exiting() };
        (self.flag(sys::SOCK_LINGER) && (time == 0 || !exiting)).then_some(time)
    }

    /// `SO_SNDTIMEO`.
    pub fn send_timeout(&self) -> Jiffies {
        read_once!(self, sk_sndtimeo).unsigned_abs()
    }

    /// `SO_RCVTIMEO`.
    pub fn receive_timeout(&self) -> Jiffies {
        read_once!(self, sk_rcvtimeo).unsigned_abs()
    }

    /// `SO_RCVLOWAT`.
    pub fn low_water(&self) -> usize {
        read_once!(self, sk_rcvlowat).max(1) as usize
    }

    /// `SO_SNDBUF`.
    pub fn send_buffer(&self) -> usize {
        read_once!(self, sk_sndbuf).max(1) as usize
    }

    /// Whether the owner has set it.
    pub fn has_chosen_send_buffer(&self) -> bool {
        u32::from(self.user_locks()) & sys::SOCK_SNDBUF_LOCK != 0
    }

    /// `SO_RCVBUF`, if the owner has set it.
    pub fn receive_buffer(&self) -> Option<usize> {
        let chosen = u32::from(self.user_locks()) & sys::SOCK_RCVBUF_LOCK != 0;
        chosen.then(|| read_once!(self, sk_rcvbuf).max(1) as usize)
    }

    /// See [`BufferOptions`].
    #[inline]
    pub fn buffer_options(&self) -> BufferOptions {
        BufferOptions([
            read_once!(self, sk_sndbuf),
            read_once!(self, sk_rcvbuf),
            read_once!(self, sk_rcvlowat),
            self.user_locks().into(),
        ])
    }

    /// Sets the defaults of `SO_SNDBUF` and `SO_RCVBUF`.
    pub fn set_buffers(&self, send: i32, receive: i32) {
        write_once!(self, sk_sndbuf, send);
        write_once!(self, sk_rcvbuf, receive);
    }

    /// Sets `sk_state` to a `TCP_*` state, and `sk_shutdown`.
    pub fn set_state(&self, state: u32, receive_shut: bool, send_shut: bool) {
        let bit = |set, bit| if set { bit as u8 } else { 0 };
        let shutdown = bit(receive_shut, sys::RCV_SHUTDOWN) | bit(send_shut, sys::SEND_SHUTDOWN);
        write_once!(self, sk_shutdown, shutdown);
        write_once!(self, __sk_common.skc_state, state as u8);
    }

    /// Sets what `SO_ERROR` reports next.
    pub fn set_error(&self, error: Option<Error>) {
        write_once!(self, sk_err, error.map_or(0, |error| -error.to_errno()));
    }

    /// Takes the error, if `SO_ERROR` has not.
    pub fn take_error(&self) -> Result {
        // SAFETY: The socket is alive.
        to_result(unsafe { sys::rsk_sock_error(self.0.get()) })
    }

    /// Calls a callback as TCP does when a packet arrives: under RCU and `bh_lock_sock()`. Once
    /// the socket is closed this does nothing, since what the callback uses may have gone.
    pub fn wake(&self, wake: Wake) {
        let _rcu = rcu::read_lock();
        self.locked(|| {
            let callback = match wake {
                Wake::State => read_once!(self, sk_state_change),
                Wake::Data => read_once!(self, sk_data_ready),
                Wake::Space => read_once!(self, sk_write_space),
                Wake::Error => read_once!(self, sk_error_report),
            };
            let Some(callback) = callback.filter(|_| !self.flag(sys::SOCK_DEAD)) else {
                return;
            };
            // SAFETY: The socket is open, and `mark_closed` waits for our lock. This is the
            // callbacks' usual context.
            unsafe {
                if matches!(wake, Wake::Space) {
                    sys::rsk_sk_want_sigio(self.0.get());
                }
                callback(self.0.get());
            }
        });
    }

    /// On return no callback runs, and none will.
    ///
    /// # Safety
    ///
    /// The socket is being closed, so no system call changes its flags.
    pub(super) unsafe fn mark_closed(&self) {
        // SAFETY: The socket is alive, and the caller guarantees that we alone write its flags.
        self.locked(|| unsafe { sys::rsk_sock_set_flag(self.0.get(), sys::SOCK_DEAD) });
    }

    fn locked(&self, f: impl FnOnce()) {
        let _softirqs = NoSoftirqs::new();
        // SAFETY: The socket is alive, and softirqs are off as this lock requires.
        unsafe { sys::rsk_bh_lock_sock(self.0.get()) };
        f();
        // SAFETY: This thread took the lock above.
        unsafe { sys::rsk_bh_unlock_sock(self.0.get()) };
    }

    /// Takes from `listener` the options that an accepted socket inherits.
    pub(super) fn inherit(&self, listener: &Self) {
        write_once!(self, sk_type, read_once!(listener, sk_type));
        write_once!(self, sk_protocol, read_once!(listener, sk_protocol));
        write_once!(self, sk_destruct, read_once!(listener, sk_destruct));
        write_once!(self, sk_allocation, read_once!(listener, sk_allocation));
        write_once!(self, sk_mark, read_once!(listener, sk_mark));
        write_once!(self, sk_sndbuf, read_once!(listener, sk_sndbuf));
        write_once!(self, sk_rcvbuf, read_once!(listener, sk_rcvbuf));
        write_once!(self, sk_sndtimeo, read_once!(listener, sk_sndtimeo));
        write_once!(self, sk_rcvtimeo, read_once!(listener, sk_rcvtimeo));
        write_once!(self, sk_rcvlowat, read_once!(listener, sk_rcvlowat));
        write_once!(self, sk_lingertime, read_once!(listener, sk_lingertime));
        write_once!(
            self,
            __sk_common.skc_bound_dev_if,
            listener.bound_interface() as i32
        );
        let reuse = listener.reuse_address().into();
        // SAFETY: Both are alive, and nothing else can reach the new one yet.
        unsafe {
            sys::sock_common::set_skc_reuse_raw(self.0.get().cast(), reuse);
            sys::rsk_sk_set_userlocks(self.0.get(), listener.user_locks());
            sys::rsk_security_sk_clone(listener.0.get(), self.0.get());
        }
        for flag in [sys::SOCK_KEEPOPEN, sys::SOCK_LINGER, sys::SOCK_URGINLINE] {
            if listener.flag(flag) {
                // SAFETY: The new socket is alive, and nothing else can reach its flags yet.
                unsafe { sys::rsk_sock_set_flag(self.0.get(), flag) };
            }
        }
    }

    fn user_locks(&self) -> u8 {
        // SAFETY: The socket is alive.
        unsafe { sys::rsk_sk_userlocks(self.0.get()) }
    }

    fn flag(&self, flag: sys::sock_flags) -> bool {
        // SAFETY: The socket is alive.
        unsafe { sys::rsk_sock_flag(self.0.get(), flag) }
    }
}
