// SPDX-License-Identifier: GPL-2.0

//! A protocol that does what a test says, and kernel sockets to call it through.

use crate::address::{AddressFamily, RawAddress};
use crate::namespace::Net;
use crate::published::Published;
use crate::socket::{
    MessageFlags, OptionValue, ProtocolRegistration, Sock, SocketQueue, Source, StreamSocket,
};
use core::net::SocketAddr;
use core::ptr::null_mut;
use kernel::error::to_result;
use kernel::iov::IovIterDest;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::{new_mutex, Arc, Mutex};

const PROTOCOL: u16 = 261;

// SAFETY: It is this module.
static MODULE: ThisModule = unsafe { ThisModule::from_ptr((&raw mut sys::__this_module).cast()) };

/// What the next `create` returns.
static NEXT: Published<Arc<Mock>> = Published::empty();

/// The protocol of a test, which declares this before its sockets.
pub(super) struct Protocol(Option<ProtocolRegistration>);

impl Drop for Protocol {
    fn drop(&mut self) {
        if let Some(registration) = self.0.take() {
            // SAFETY: The test's sockets were declared later, so they have been dropped.
            unsafe { registration.unregister() };
        }
    }
}

pub(super) fn register() -> Result<Protocol> {
    let registration = ProtocolRegistration::new::<Mock>(&MODULE, c"KNET_TEST", PROTOCOL)?;
    Ok(Protocol(Some(registration)))
}

/// How many references keep this module loaded.
pub(super) fn module_users() -> c_int {
    // SAFETY: The module is loaded.
    unsafe { sys::module_refcount(MODULE.as_ptr().cast()) }
}

/// What a [`Mock`] answers, and what it has been told.
#[derive(Default)]
pub(super) struct Script {
    pub(super) sock: Option<ARef<Sock>>,
    pub(super) releases: usize,
    pub(super) bound: Option<SocketAddr>,
    pub(super) shut: Option<(bool, bool)>,
    pub(super) connect_error: Option<Error>,
    pub(super) pending: Option<Arc<Mock>>,
    pub(super) send: Option<fn(&mut Source<'_>) -> Result<usize>>,
    pub(super) receive: Option<fn(&mut IovIterDest<'_>) -> Result<usize>>,
}

#[pin_data]
pub(super) struct Mock {
    #[pin]
    pub(super) script: Mutex<Script>,
}

impl Mock {
    pub(super) fn new() -> Result<Arc<Self>> {
        let init = pin_init!(Self { script <- new_mutex!(Script::default()) });
        Arc::pin_init(init, GFP_KERNEL)
    }

    /// Takes the [`Sock`], which the release then cannot drop.
    pub(super) fn take_sock(&self) -> Result<ARef<Sock>> {
        self.script.lock().sock.take().ok_or(ENOTSOCK)
    }
}

impl StreamSocket for Mock {
    fn create(sock: ARef<Sock>, _: &Net) -> Result<Arc<Self>> {
        let mock = NEXT.with(Arc::clone).ok_or(ENOBUFS)?;
        mock.attach(sock);
        Ok(mock)
    }

    fn release(&self) {
        self.script.lock().releases += 1;
        drop(self.take_sock());
    }

    fn bind(&self, address: &[u8]) -> Result {
        let mut script = self.script.lock();
        let family = script.sock.as_ref().ok_or(ENOTSOCK)?.family();
        script.bound = Some(family.parse(address)?);
        Ok(())
    }

    fn connect(&self, _: &[u8], nonblocking: bool) -> Result {
        let error = self.script.lock().connect_error;
        (error.or(nonblocking.then_some(EINPROGRESS))).map_or(Ok(()), Err)
    }

    fn listen(&self, _: u32) -> Result {
        Ok(())
    }

    fn accept(&self, _: bool) -> Result<Arc<Self>> {
        self.script.lock().pending.take().ok_or(EAGAIN)
    }

    fn attach(&self, sock: ARef<Sock>) {
        self.script.lock().sock = Some(sock);
    }

    fn local_address(&self) -> SocketAddr {
        self.script
            .lock()
            .bound
            .unwrap_or(AddressFamily::Inet.wildcard())
    }

    fn remote_address(&self, _: bool) -> Result<SocketAddr> {
        Err(ENOTCONN)
    }

    fn poll(&self) -> u32 {
        0
    }

    fn shutdown(&self, receive: bool, send: bool) -> Result {
        self.script.lock().shut = Some((receive, send));
        Ok(())
    }

    fn send(&self, _: &Sock, source: &mut Source<'_>, _: MessageFlags) -> Result<usize> {
        let send = self.script.lock().send.ok_or(EPIPE)?;
        send(source)
    }

    fn receive(&self, _: &Sock, sink: &mut IovIterDest<'_>, _: MessageFlags) -> Result<usize> {
        let receive = self.script.lock().receive.ok_or(EAGAIN)?;
        receive(sink)
    }

    fn flush(&self) {}

    fn queued(&self, _: SocketQueue) -> Result<usize> {
        Ok(0)
    }

    fn set_option(&self, _: u32, _: u32, _: Result<i32>) -> Result {
        Err(ENOPROTOOPT)
    }

    fn option(&self, _: u32, _: u32) -> Result<OptionValue> {
        Err(ENOPROTOOPT)
    }

    fn options_changed(&self) {}
}

/// # Invariants
///
/// This value owns an open socket.
pub(super) struct Socket(*mut sys::socket);

impl Socket {
    /// A socket that `mock` serves.
    pub(super) fn open(family: AddressFamily, mock: &Arc<Mock>) -> Result<Self> {
        let _next = NEXT.publish(mock.clone())?;
        Self::create(family)
    }

    /// Outside [`Self::open`], the protocol fails this with `ENOBUFS`.
    pub(super) fn create(family: AddressFamily) -> Result<Self> {
        let family = match family {
            AddressFamily::Inet => sys::AF_INET as c_int,
            AddressFamily::Inet6 => sys::AF_INET6 as c_int,
        };
        let (net, kind, mut raw) = (Net::initial()?, sys::SOCK_STREAM as c_int, null_mut());
        // SAFETY: The namespace is alive.
        to_result(unsafe {
            sys::sock_create_kern(net.as_ptr(), family, kind, PROTOCOL.into(), &raw mut raw)
        })?;
        Ok(Self(raw))
    }

    pub(super) fn sk(&self) -> *mut sys::sock {
        // SAFETY: This value owns the socket, which stays open until it is dropped.
        unsafe { (*self.0).sk }
    }

    pub(super) fn state(&self) -> sys::socket_state {
        // SAFETY: This value owns the socket, which stays open until it is dropped.
        unsafe { (*self.0).state }
    }

    pub(super) fn bind(&self, address: SocketAddr) -> Result {
        let mut raw = RawAddress::new(address);
        let len = raw.as_bytes().len() as c_int;
        // SAFETY: By the invariant, and the address has this length.
        to_result(unsafe { sys::kernel_bind(self.0, raw.as_mut_ptr().cast(), len) })
    }

    pub(super) fn connect(&self, address: &[u8], flags: u32) -> Result {
        let (start, len) = (address.as_ptr().cast_mut().cast(), address.len() as c_int);
        // SAFETY: By the invariant, and the address is only copied.
        to_result(unsafe { sys::kernel_connect(self.0, start, len, flags as c_int) })
    }

    pub(super) fn accept(&self) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: This value owns the open socket, and `raw` is writable.
        to_result(unsafe { sys::kernel_accept(self.0, &raw mut raw, 0) })?;
        Ok(Self(raw))
    }

    /// The `sockaddr` of the local end.
    pub(super) fn name(&self) -> Result<KVec<u8>> {
        let mut name = KVec::new();
        name.extend_from_slice(&[0; 128], GFP_KERNEL)?;
        // SAFETY: By the invariant, and there is room for any address.
        let len = count(unsafe { sys::kernel_getsockname(self.0, name.as_mut_ptr().cast()) })?;
        name.truncate(len);
        Ok(name)
    }

    pub(super) fn shutdown(&self, how: u32) -> Result {
        // SAFETY: This value owns the socket, which stays open until it is dropped.
        to_result(unsafe { sys::kernel_sock_shutdown(self.0, how) })
    }

    pub(super) fn send<const N: usize>(&self, parts: [&[u8]; N]) -> Result<usize> {
        let (mut parts, len) = kvecs(parts.map(|part| (part.as_ptr().cast_mut(), part.len())));
        let mut message = sys::msghdr::default();
        // SAFETY: By the invariant, and the parts are only read.
        count(unsafe { sys::kernel_sendmsg(self.0, &raw mut message, parts.as_mut_ptr(), N, len) })
    }

    pub(super) fn receive<const N: usize>(&self, parts: [&mut [u8]; N]) -> Result<usize> {
        let (mut parts, len) = kvecs(parts.map(|part| (part.as_mut_ptr(), part.len())));
        let (mut message, parts) = (sys::msghdr::default(), parts.as_mut_ptr());
        // SAFETY: By the invariant, and the parts are writable.
        count(unsafe { sys::kernel_recvmsg(self.0, &raw mut message, parts, N, len, 0) })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // SAFETY: This value owns the socket, and this is its last use.
        unsafe { sys::sock_release(self.0) };
    }
}

fn kvecs<const N: usize>(parts: [(*mut u8, usize); N]) -> ([sys::kvec; N], usize) {
    let kvec = |(start, iov_len): (*mut u8, usize)| sys::kvec {
        iov_base: start.cast(),
        iov_len,
    };
    (parts.map(kvec), parts.iter().map(|(_, len)| len).sum())
}

fn count(result: c_int) -> Result<usize> {
    to_result(result).map(|()| result as usize)
}
