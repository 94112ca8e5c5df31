// SPDX-License-Identifier: GPL-2.0

//! Asking whether a TCP port listens, by a connect that sends no data.
//!
//! C header: [`include/linux/net.h`](srctree/include/linux/net.h)

use crate::address::{check_family, RawAddress};
use crate::namespace::Net;
use crate::tcp::{HeldTcpSock, PROBE_MARK};
use core::net::SocketAddr;
use core::ptr::{null_mut, NonNull};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;

/// A kernel socket that is connecting. Making it and dropping it may sleep.
///
/// # Examples
///
/// ```ignore
/// let probe = TcpProbe::connect(&net, local, server)?;
/// let listens = probe.answer() == Some(Ok(()));
/// ```
///
/// # Invariants
///
/// This value owns `socket`, which is an open TCP socket of the namespace that it keeps.
pub struct TcpProbe {
    socket: NonNull<sys::socket>,
    _net: ARef<Net>,
}

// SAFETY: A socket belongs to no thread.
unsafe impl Send for TcpProbe {}

impl TcpProbe {
    /// Sends a SYN from `local`, which is of the same family, to `server`.
    pub fn connect(net: &Net, local: SocketAddr, server: SocketAddr) -> Result<Self> {
        check_family(server.ip())?;
        let family = if server.is_ipv4() {
            sys::AF_INET
        } else {
            sys::AF_INET6
        };
        let [family, kind, protocol] =
            [family, sys::SOCK_STREAM, sys::IPPROTO_TCP].map(|it| it as c_int);
        let mut raw = null_mut();
        // SAFETY: The namespace is alive, and `raw` is writable.
        to_result(unsafe {
            sys::sock_create_kern(net.as_ptr(), family, kind, protocol, &raw mut raw)
        })?;
        // INVARIANT: The socket has just been made.
        let probe = Self {
            socket: NonNull::new(raw).ok_or(ENOMEM)?,
            _net: net.into(),
        };
        let (mut local, mut server) = (RawAddress::new(local), RawAddress::new(server));
        let len = server.as_bytes().len() as c_int;
        // SAFETY: Nothing else knows of the socket until it is bound. Both addresses have room for
        // `len` bytes, and are only copied.
        let connected = unsafe {
            (*probe.sk()).sk_user_data = (&raw const PROBE_MARK).cast_mut().cast();
            to_result(sys::kernel_bind(raw, local.as_mut_ptr().cast(), len))?;
            sys::kernel_connect(
                raw,
                server.as_mut_ptr().cast(),
                len,
                sys::O_NONBLOCK as c_int,
            )
        };
        match to_result(connected) {
            Ok(()) | Err(EINPROGRESS) => Ok(probe),
            Err(error) => Err(error),
        }
    }

    /// Whether the port has taken the connect.
    pub fn is_connected(&self) -> bool {
        !matches!(self.sock().state(), sys::TCP_SYN_SENT | sys::TCP_CLOSE)
    }

    /// Whether the port listens or why not, once that is known. An error is given only once.
    pub fn answer(&self) -> Option<Result> {
        match self.sock().state() {
            sys::TCP_SYN_SENT => None,
            sys::TCP_CLOSE => Some(self.sock().core().take_error().and(Err(ECONNABORTED))),
            _ => Some(Ok(())),
        }
    }

    /// Its socket.
    pub fn sock(&self) -> &HeldTcpSock {
        // SAFETY: By the invariant it is a full socket of TCP, to which an open socket holds a
        // reference. The type is transparent.
        unsafe { &*self.sk().cast() }
    }

    fn sk(&self) -> *mut sys::sock {
        // SAFETY: By the invariant the socket is open.
        unsafe { (*self.socket.as_ptr()).sk }
    }
}

impl Drop for TcpProbe {
    /// It is reset, since an orderly close could outlive the namespace.
    fn drop(&mut self) {
        // SAFETY: By the invariant the socket is ours, and it is not used again.
        unsafe {
            sys::sock_no_linger(self.sk());
            sys::sock_release(self.socket.as_ptr());
        }
    }
}
