// SPDX-License-Identifier: GPL-2.0

//! The system calls.

use super::front::Readiness;
use super::options::Options;
use super::role::Role;
use super::{Socket, SocketList};
use crate::access::AccessControl;
use crate::memory::{Owner, SocketMemory};
use crate::peer::Peers;
use crate::stream::Timeout;
use core::net::SocketAddr;
use kernel::iov::IovIterDest;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::Arc;
use knet::context::without_io;
use knet::namespace::{Net, PerNet};
use knet::socket::{MessageFlags, OptionValue, Sock, SocketQueue, Source, StreamSocket};
use proto::connection::Phase;

/// Room for all that the other end can have in flight.
const WINDOW: i32 = 1 << 20;

impl StreamSocket for Socket {
    fn create(sock: ARef<Sock>, net: &Net) -> Result<Arc<Self>> {
        if !sock.is_kernel() {
            AccessControl::check_caller(net)?;
        }
        // A window in flight, and another that is ready to follow it.
        sock.set_buffers(2 * WINDOW, WINDOW);
        let namespace = (SocketList::of(net)?, Peers::of(net)?);
        let socket = without_io(|| {
            let memory = SocketMemory::new(Owner::current(sock.is_kernel(), GFP_KERNEL_ACCOUNT)?)?;
            let options = Options::new(&sock, memory.owner.process.kernel_uid());
            Self::new(namespace, memory, sock.family(), options, None)
        })?;
        socket.attach(sock);
        Ok(socket)
    }

    fn attach(&self, sock: ARef<Sock>) {
        let role = self.role.lock();
        // The new `sock` has been told nothing.
        (self.front)
            .with(|front| (front.sock, front.published) = (Some(sock), Readiness::UNCONNECTED));
        self.publish(&role);
    }

    fn release(&self) {
        without_io(|| self.close(false));
    }

    fn bind(&self, address: &[u8]) -> Result {
        let address = self.family.parse(address)?;
        without_io(|| self.bind(&mut self.role.lock(), address))
    }

    fn connect(&self, address: &[u8], nonblocking: bool) -> Result {
        without_io(|| self.connect(address, nonblocking))
    }

    fn listen(&self, backlog: u32) -> Result {
        without_io(|| self.listen(backlog as usize))
    }

    fn accept(&self, nonblocking: bool) -> Result<Arc<Self>> {
        self.accept(nonblocking)
    }

    fn local_address(&self) -> SocketAddr {
        self.summary().0.local.unwrap_or(self.family.wildcard())
    }

    fn remote_address(&self, last: bool) -> Result<SocketAddr> {
        let known = self
            .stream()
            .filter(|stream| last || stream.status().phase == Phase::Open);
        known.and_then(|stream| stream.remote()).ok_or(ENOTCONN)
    }

    fn poll(&self) -> u32 {
        self.front.poll()
    }

    fn shutdown(&self, receive: bool, send: bool) -> Result {
        without_io(|| self.shutdown(receive, send))
    }

    fn send(&self, sock: &Sock, source: &mut Source<'_>, flags: MessageFlags) -> Result<usize> {
        if flags.has(sys::MSG_OOB | sys::MSG_FASTOPEN) {
            return Err(EOPNOTSUPP);
        }
        let timeout = Timeout::new(flags.has(sys::MSG_DONTWAIT), sock.send_timeout());
        let sent = self.stream().map_or(Err(EPIPE), |stream| {
            let more = self.front.prepare_call(sock, &stream) || flags.has(sys::MSG_MORE);
            stream.send(source, more, timeout)
        });
        if sent == Err(EPIPE) && !flags.has(sys::MSG_NOSIGNAL) {
            knet::context::raise_sigpipe();
        }
        sent
    }

    fn receive(
        &self,
        sock: &Sock,
        sink: &mut IovIterDest<'_>,
        flags: MessageFlags,
    ) -> Result<usize> {
        let stream = match &*self.role.lock() {
            _ if flags.has(sys::MSG_ERRQUEUE) => return Err(EAGAIN),
            Role::Listening(_) => return Err(ENOTCONN),
            _ if flags.has(sys::MSG_OOB) => return Err(EINVAL),
            role => role.stream().cloned().ok_or(ENOTCONN)?,
        };
        let timeout = Timeout::new(flags.has(sys::MSG_DONTWAIT), sock.receive_timeout());
        self.front.prepare_call(sock, &stream);
        stream.receive(sink, flags, timeout)
    }

    fn flush(&self) {
        if let Some(stream) = self.stream().filter(|_| !self.options().cork) {
            stream.push();
        }
    }

    fn queued(&self, queue: SocketQueue) -> Result<usize> {
        let (summary, _) = self.summary();
        Ok(match queue {
            _ if summary.state == sys::RDMASOCK_SOCKET_STATE_LISTENING => return Err(EINVAL),
            SocketQueue::Unread => summary.unread,
            SocketQueue::Unacknowledged => summary.sent.undelivered(),
            SocketQueue::Unsent => summary.sent.unsent(),
        })
    }

    fn set_option(&self, level: u32, name: u32, value: Result<i32>) -> Result {
        let role = self.role.lock();
        let (key, unbound) = ((level, name), !role.has_port());
        (self.front).with(|front| front.options.set(self.family, unbound, key, value))?;
        let pushes = matches!(
            (level, name, value),
            (sys::IPPROTO_TCP, sys::TCP_CORK, Ok(0))
                | (sys::IPPROTO_TCP, sys::TCP_NODELAY, Ok(1..))
        );
        match role.stream() {
            Some(stream) if pushes => stream.push(),
            _ => self.publish(&role),
        }
        Ok(())
    }

    fn option(&self, level: u32, name: u32) -> Result<OptionValue> {
        let (summary, _) = self.summary();
        let (options, seen) = self.front.with(|front| (front.options, front.published));
        options.get(self.family, (level, name), &summary, seen.tcp_state)
    }

    fn options_changed(&self) {
        self.role.try_lock().inspect(|role| self.publish(role));
        self.owner.work.wake();
    }
}
