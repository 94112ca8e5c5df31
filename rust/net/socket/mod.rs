// SPDX-License-Identifier: GPL-2.0

//! Stream protocols in the `AF_INET` and `AF_INET6` families.
//!
//! C headers: [`include/linux/net.h`](srctree/include/linux/net.h),
//! [`include/net/protocol.h`](srctree/include/net/protocol.h)

mod fragment;
mod operations;
mod registration;
mod sock;
mod source;

pub use fragment::Fragment;
pub use registration::ProtocolRegistration;
pub use sock::{BufferOptions, Sock, Wake};
pub use source::Source;

use crate::namespace::Net;
use core::net::SocketAddr;
use kernel::iov::IovIterDest;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::Arc;

/// The flags of a send or a receive.
///
/// # Examples
///
/// ```ignore
/// let nonblocking = flags.has(sys::MSG_DONTWAIT);
/// ```
#[derive(Clone, Copy)]
pub struct MessageFlags(u32);

impl MessageFlags {
    /// Those `MSG_*` bits.
    pub const fn new(flags: u32) -> Self {
        Self(flags)
    }

    /// Whether any of the `MSG_*` bits in `flags` is set.
    pub fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }
}

/// The value of a socket option.
pub enum OptionValue {
    /// An `int`.
    Int(i32),
    /// A `struct tcp_info`.
    TcpInfo(KBox<sys::tcp_info>),
    /// A name, padded with zeros.
    Name(&'static [u8]),
}

/// A queue whose length an ioctl asks for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SocketQueue {
    /// `SIOCINQ`: received and not read.
    Unread,
    /// `SIOCOUTQ`: written and not acknowledged.
    Unacknowledged,
    /// `SIOCOUTQNSD`: written and not sent.
    Unsent,
}

/// The protocol's half of one socket.
///
/// The functions are the system calls of the same names. They may sleep unless
/// they say otherwise, and may be called at the same time.
pub trait StreamSocket: Send + Sync + Sized + 'static {
    /// Makes the state for a new socket of the namespace `net`.
    fn create(sock: ARef<Sock>, net: &Net) -> Result<Arc<Self>>;

    /// The socket is closed. The module stays loaded until the protocol drops its [`Sock`].
    fn release(&self);

    /// Binds to the `sockaddr` in `address`.
    fn bind(&self, address: &[u8]) -> Result;

    /// Connects to the `sockaddr` in `address`.
    fn connect(&self, address: &[u8], nonblocking: bool) -> Result;

    /// Starts to listen, or changes the backlog.
    fn listen(&self, backlog: u32) -> Result;

    /// Takes a connection from a listener. [`Self::attach`] follows at once.
    fn accept(&self, nonblocking: bool) -> Result<Arc<Self>>;

    /// Gives an accepted connection its socket.
    fn attach(&self, sock: ARef<Sock>);

    /// The local address.
    fn local_address(&self) -> SocketAddr;

    /// The remote address. With `last`, that of a connection that has ended too.
    fn remote_address(&self, last: bool) -> Result<SocketAddr>;

    /// The `POLL*` bits. Must not sleep.
    fn poll(&self) -> u32;

    /// Ends receiving, sending or both.
    fn shutdown(&self, receive: bool, send: bool) -> Result;

    /// Sends from `source`, and returns how many bytes. `sock` is its own.
    fn send(&self, sock: &Sock, source: &mut Source<'_>, flags: MessageFlags) -> Result<usize>;

    /// Receives into `sink`, and returns how many bytes.
    fn receive(
        &self,
        sock: &Sock,
        sink: &mut IovIterDest<'_>,
        flags: MessageFlags,
    ) -> Result<usize>;

    /// No more data follows what was sent with `MSG_MORE`.
    fn flush(&self);

    /// The length of a queue, in bytes.
    fn queued(&self, queue: SocketQueue) -> Result<usize>;

    /// Sets an option outside `SOL_SOCKET`. `value` reads it as an `int`.
    fn set_option(&self, level: u32, name: u32, value: Result<i32>) -> Result;

    /// Reads an option outside `SOL_SOCKET`.
    fn option(&self, level: u32, name: u32) -> Result<OptionValue>;

    /// `SO_RCVLOWAT` or `SO_KEEPALIVE` has changed. Must not sleep: BPF sets them too.
    fn options_changed(&self);
}
