// SPDX-License-Identifier: GPL-2.0

//! Calls on descriptors.

use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, ptr};

use libc::{c_int, c_short, epoll_event, sockaddr, socklen_t};

use super::{address, check};
use crate::next;

/// A descriptor's number. It may be the program's, and need not be open.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fd(pub c_int);

/// Tells one socket from another, whatever descriptors they have.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Identity(libc::dev_t, libc::ino_t);

/// A socket option's value. The longest are a `timeval` and an interface's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value {
    bytes: [u8; 16],
    length: socklen_t,
}

impl From<c_int> for Value {
    fn from(number: c_int) -> Self {
        let mut bytes = [0; 16];
        bytes[..4].copy_from_slice(&number.to_ne_bytes());
        Self { bytes, length: 4 }
    }
}

impl From<&OwnedFd> for Fd {
    fn from(owned: &OwnedFd) -> Self {
        Self(owned.as_raw_fd())
    }
}

pub fn socket(domain: c_int, protocol: c_int) -> io::Result<OwnedFd> {
    let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC;
    // SAFETY: The call takes no pointer, and nothing else owns the descriptor that it returns.
    unsafe {
        Ok(OwnedFd::from_raw_fd(check(libc::socket(
            domain, kind, protocol,
        ))?))
    }
}

pub fn epoll() -> io::Result<OwnedFd> {
    // SAFETY: The call takes no pointer, and nothing else owns the descriptor that it returns.
    unsafe {
        Ok(OwnedFd::from_raw_fd(check(libc::epoll_create1(
            libc::EPOLL_CLOEXEC,
        ))?))
    }
}

impl Fd {
    pub fn identity(self) -> io::Result<Identity> {
        let mut status = MaybeUninit::uninit();
        // SAFETY: `status` has room for the result, and is filled when the call succeeds.
        let status = unsafe {
            check(libc::fstat(self.0, status.as_mut_ptr()))?;
            status.assume_init()
        };
        Ok(Identity(status.st_dev, status.st_ino))
    }

    pub fn option(self, level: c_int, name: c_int) -> io::Result<Value> {
        self.option_of_size(level, name, usize::MAX)
    }

    /// Identifies the socket's network namespace.
    pub fn namespace(self) -> io::Result<Value> {
        const SO_NETNS_COOKIE: c_int = 71;
        // The kernel refuses a larger buffer for this one.
        self.option_of_size(libc::SOL_SOCKET, SO_NETNS_COOKIE, size_of::<u64>())
    }

    fn option_of_size(self, level: c_int, name: c_int, size: usize) -> io::Result<Value> {
        let mut bytes = [0; 16];
        let mut length = bytes.len().min(size) as socklen_t;
        // SAFETY: `bytes` has room for `length` bytes.
        check(unsafe {
            libc::getsockopt(self.0, level, name, bytes.as_mut_ptr().cast(), &mut length)
        })?;
        Ok(Value {
            bytes,
            length: length.min(bytes.len() as socklen_t),
        })
    }

    pub fn int_option(self, level: c_int, name: c_int) -> io::Result<c_int> {
        let [a, b, c, d, ..] = self.option(level, name)?.bytes;
        Ok(c_int::from_ne_bytes([a, b, c, d]))
    }

    pub fn set_option(self, level: c_int, name: c_int, value: Value) -> io::Result<()> {
        let Value { bytes, length } = value;
        // SAFETY: A `Value` is never longer than its bytes.
        check(unsafe { libc::setsockopt(self.0, level, name, bytes.as_ptr().cast(), length) })
            .map(drop)
    }

    pub fn bind(self, local: SocketAddr) -> io::Result<()> {
        address::with_raw(local, |raw, length| {
            // SAFETY: `raw` points to `length` bytes.
            check(unsafe { (next::get().bind)(self.0, raw, length) }).map(drop)
        })
    }

    pub fn local_address(self) -> io::Result<SocketAddr> {
        self.address(libc::getsockname)
    }

    pub fn remote_address(self) -> io::Result<SocketAddr> {
        self.address(libc::getpeername)
    }

    fn address(
        self,
        get: unsafe extern "C" fn(c_int, *mut sockaddr, *mut socklen_t) -> c_int,
    ) -> io::Result<SocketAddr> {
        let mut raw = MaybeUninit::<libc::sockaddr_storage>::zeroed();
        let mut length = size_of_val(&raw) as socklen_t;
        // SAFETY: `raw` has room for `length` bytes, which is enough for any address.
        let address = unsafe {
            check(get(self.0, raw.as_mut_ptr().cast(), &mut length))?;
            address::read_address(raw.as_ptr().cast(), length)
        };
        address.ok_or_else(|| io::Error::from_raw_os_error(libc::EAFNOSUPPORT))
    }

    /// What poll(2) reports at once, if asked for `events`.
    pub fn poll(self, events: c_short) -> io::Result<c_short> {
        let mut entry = libc::pollfd {
            fd: self.0,
            events,
            revents: 0,
        };
        // SAFETY: There is one entry.
        check(unsafe { libc::poll(&mut entry, 1, 0) })?;
        Ok(entry.revents)
    }

    /// Only for the commands whose argument, if any, is an integer.
    pub fn fcntl(self, command: c_int, argument: c_int) -> io::Result<c_int> {
        // SAFETY: Such a command touches no memory.
        check(unsafe { libc::fcntl(self.0, command, argument) })
    }

    /// Makes this descriptor refer to the file of `other`, and keeps its close-on-exec flag.
    pub fn redirect(self, other: Fd) -> io::Result<()> {
        let close_on_exec = self.fcntl(libc::F_GETFD, 0)? & libc::FD_CLOEXEC != 0;
        let flags = if close_on_exec { libc::O_CLOEXEC } else { 0 };
        // SAFETY: The call takes no pointer, and the descriptor stays open for its owner.
        check(unsafe { libc::dup3(other.0, self.0, flags) }).map(drop)
    }

    pub fn watch(self, target: Fd, mut event: epoll_event) -> io::Result<()> {
        // SAFETY: `event` outlives the call.
        check(unsafe { (next::get().epoll_ctl)(self.0, libc::EPOLL_CTL_ADD, target.0, &mut event) })
            .map(drop)
    }

    pub fn unwatch(self, target: Fd) -> io::Result<()> {
        // SAFETY: A removal reads no event.
        check(unsafe {
            (next::get().epoll_ctl)(self.0, libc::EPOLL_CTL_DEL, target.0, ptr::null_mut())
        })
        .map(drop)
    }
}
