// SPDX-License-Identifier: GPL-2.0

//! The socket of protocol 259: binding, listening and connecting as TCP does, above a stream.

mod front;
mod list;
mod listener;
mod operations;
mod options;
mod ports;
mod role;

pub(crate) use list::SocketList;

use crate::clients::Clients;
use crate::link::{Door, Handshake, LinkOwner, TypeOfService, Welcome, WelcomeRequest};
use crate::memory::SocketMemory;
use crate::peer::Peers;
use crate::stream::{ConnectTarget, Stream, StreamParts, StreamSummary, Timeout};
use crate::{clock, queues};
use core::net::{IpAddr, SocketAddr};
use front::{Admission, Readiness, SocketFront};
use kernel::prelude::*;
use kernel::sync::{new_condvar, new_mutex, Arc, CondVar, Mutex, MutexGuard};
use knet::address::AddressFamily;
use knet::work::{DelayedWork, Runnable};
use listener::{Child, Listener};
use options::Options;
use ports::LocalAddress;
use proto::cause::Cause;
use proto::checkup::Shortage;
use proto::connection::Phase;
use proto::wire::Rejection;
use rdma::{CmId, Device};
use role::Role;

/// How many requests a listener's work item takes before it lets others run.
const REQUESTS_PER_RUN: usize = 16;

#[pin_data]
pub(crate) struct Socket {
    pub(crate) owner: Arc<LinkOwner>,
    family: AddressFamily,
    list: Arc<SocketList>,
    peers: Arc<Peers>,
    front: Arc<SocketFront>,
    #[pin]
    acceptors: CondVar,
    /// It is not held while bytes are sent or received, and the stream never takes it.
    #[pin]
    role: Mutex<Role>,
}

impl Socket {
    fn new(
        (list, peers): (Arc<SocketList>, Arc<Peers>),
        memory: Arc<SocketMemory>,
        family: AddressFamily,
        options: Options,
        listener_work: Option<Arc<DelayedWork>>,
    ) -> Result<Arc<Self>> {
        let work = DelayedWork::new(&queues::SETUP)?;
        let front = SocketFront::new(options, work.clone(), listener_work)?;
        let owner = LinkOwner::new(memory, work)?;
        let init = pin_init!(Self {
            owner,
            family,
            list,
            peers,
            front,
            acceptors <- new_condvar!(),
            role <- new_mutex!(Role::Fresh),
        });
        let socket = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        socket.list.add(socket.clone())?;
        socket.owner.work.start(socket.clone());
        Ok(socket)
    }

    fn options(&self) -> Options {
        self.front.with(|front| front.options)
    }

    #[inline]
    fn stream(&self) -> Option<Stream> {
        self.role.lock().stream().cloned()
    }

    fn stream_parts(&self) -> StreamParts {
        StreamParts {
            owner: self.owner.clone(),
            peers: self.peers.clone(),
            front: self.front.clone(),
        }
    }

    /// Makes a change of role known. A stream publishes its own changes.
    fn publish(&self, role: &Role) {
        match (role, role.stream()) {
            (_, Some(stream)) => stream.refresh(),
            (Role::Listening(listener), _) => self.front.publish(listener.readiness()),
            _ => self.front.publish(Readiness::UNCONNECTED),
        }
        self.acceptors.notify_all();
    }

    fn bind(&self, role: &mut Role, address: SocketAddr) -> Result {
        let (net, options) = (self.peers.net()?, self.options());
        let checked = LocalAddress::check(&net, address, &options);
        // TCP looks at the address first for IPv4, and at the socket first for IPv6.
        match (role.has_port(), self.family) {
            (true, AddressFamily::Inet) => checked.and(Err(EINVAL)),
            (true, AddressFamily::Inet6) => Err(EINVAL),
            (false, _) => checked,
        }?;
        *role = Role::Bound(LocalAddress::bind(
            &net,
            self.list.ports.clone(),
            (&self.owner, self.front.clone()),
            address,
            &options,
        )?);
        if address.is_ipv6() && !address.ip().is_unspecified() {
            self.front.with(|front| front.options.v6_only = true);
        }
        Ok(())
    }

    fn listen(&self, backlog: usize) -> Result {
        let role = &mut *self.role.lock();
        if let Role::Fresh = role {
            self.bind(role, self.family.wildcard())?;
        }
        match role {
            Role::Listening(listener) => listener.backlog = backlog,
            Role::Bound(address) => {
                let net = self.peers.net()?;
                address.listen(&net, &self.owner, &self.options())?;
                // With no memory for a door, it serves only the paths that lead to its address.
                let door = address.binding.door(&net).ok();
                *role = Role::Listening(Listener::new(
                    role.take_address().ok_or(EINVAL)?,
                    door,
                    backlog,
                ));
                // The address may be one that is still tentative.
                self.owner.work.wake();
            }
            _ => return Err(EINVAL),
        }
        self.publish(role);
        Ok(())
    }

    fn welcome(&self) -> Welcome {
        let options = self.options().link;
        Welcome {
            node: self.peers.node,
            interface: Some(options.interface),
            dialect: options.dialect.choice(),
            ignores_drains: false,
            resumes: options.interface == 0,
        }
    }

    /// Takes one request, if one waits. Only the listener's work item calls this.
    fn admit(&self) -> Option<()> {
        let (mut role, options) = (self.role.lock(), self.options());
        let listener = role.listener()?;
        let direct = listener.address.binding.ids_mut().find_map(CmId::request);
        let by_rail = listener
            .door
            .as_ref()
            .filter(|_| direct.is_none())
            .and_then(Door::request);
        drop(role);
        let net = self.peers.net().ok()?;
        let request = match direct {
            Some(request) => self.welcome().vet(&net, request),
            None => self.welcome().vet_open(&net, by_rail?),
        };
        let Some(mut request) = request else {
            return Some(());
        };
        let room = self.role.lock().listener()?.make_room(&request);
        let child = room.map(|reserved| {
            reserved?;
            let namespace = (self.list.clone(), self.peers.clone());
            let (owner, work) = (self.owner.memory.owner.clone(), self.owner.work.clone());
            let memory = SocketMemory::accepted(owner, self.peers.node, request.client)?;
            Self::new(namespace, memory, self.family, options, Some(work))
        });
        match child {
            Some(Ok(child)) => (self.adopt(&child, request, options.link.tos))
                .unwrap_or_else(|_| child.close(true)),
            refused => {
                let why = refused.map_or(sys::RDMASOCK_REJECTION_BACKLOG, |_| {
                    sys::RDMASOCK_REJECTION_MEMORY
                });
                Clients::note_rejection(&net, request.client, why);
                request.id.reject(&Rejection::Busy.encode());
            }
        }
        Some(())
    }

    fn adopt(&self, child: &Arc<Self>, request: WelcomeRequest, tos: TypeOfService) -> Result {
        let (client, claim) = (request.client, request.terms.profile().claim());
        let mut role = child.role.lock();
        *role = Role::Connected {
            stream: Stream::accept(child.stream_parts(), request, tos.of(client))?,
            address: None,
            reported: true,
        };
        drop(role);
        let (socket, mut role) = (child.clone(), self.role.lock());
        Ok(
            (role.listener().ok_or(EINVAL)?.children).push_within_capacity(Child {
                socket,
                client,
                claim,
            })?,
        )
    }

    fn accept(&self, nonblocking: bool) -> Result<Arc<Self>> {
        let mut timeout = Timeout::new(nonblocking, self.options().receive_timeout);
        let mut role = self.role.lock();
        loop {
            if let Some(child) = role.listener().ok_or(EINVAL)?.accept() {
                self.publish(&role);
                return Ok(child);
            }
            timeout.spend(|left| self.acceptors.wait_interruptible_timeout(&mut role, left))?;
        }
    }

    /// Stops listening, and resets the connections that were never accepted. `then` changes the
    /// role further.
    fn stop_listening(&self, mut role: MutexGuard<'_, Role>, then: impl FnOnce(&mut Role)) {
        if let (Some(listener), Ok(net)) = (role.listener(), self.peers.net()) {
            let uid = self.owner.memory.owner.uid;
            (listener.address.binding).release_to_drains(&net, self.welcome(), uid);
        }
        let children = role.stop_listening();
        then(&mut role);
        self.publish(&role);
        // No one holds two sockets' mutexes.
        drop(role);
        children
            .into_iter()
            .for_each(|child| child.socket.close(true));
    }

    fn connect(&self, address: &[u8], nonblocking: bool) -> Result {
        let mut role = self.role.lock();
        if knet::address::is_unspec(address) {
            self.stop_listening(role, Role::disconnect);
            return Ok(());
        }
        let phase = role.stream().map(|stream| stream.status().phase);
        let unfinished = match (&*role, phase) {
            (Role::Listening(_), _)
            | (Role::Connected { reported: true, .. }, Some(Phase::Open))
            | (_, Some(Phase::Finished)) => return Err(EISCONN),
            (_, Some(Phase::Connecting | Phase::Open)) => EALREADY,
            _ => {
                let started = self.start_connect(&mut role, address, phase);
                started.inspect_err(|_| self.publish(&role))?;
                // As on TCP, the result is left for a poll, however soon it is known.
                if nonblocking {
                    return Err(EINPROGRESS);
                }
                EINPROGRESS
            }
        };
        let stream = role.stream().cloned().ok_or(ENOTCONN)?;
        drop(role);
        let waited =
            stream.wait_for_connect(Timeout::new(nonblocking, self.options().send_timeout));
        let status = waited.map_err(|error| if error == EAGAIN { unfinished } else { error })?;
        let role = &mut *self.role.lock();
        match role {
            Role::Connected {
                stream: current,
                reported,
                ..
            } if current.is(&stream) => *reported = true,
            _ => return Err(ECONNABORTED),
        }
        if let (Phase::GaveUp(_), Some(error)) = (status.phase, status.error()) {
            role.disconnect();
            self.publish(role);
            return Err(error);
        }
        Ok(())
    }

    /// Replaces the stream, if there is one, which has failed in `phase`.
    fn start_connect(&self, role: &mut Role, address: &[u8], phase: Option<Phase>) -> Result {
        if let Some(Phase::GaveUp(_)) = phase {
            // A caller that polls by connecting again has yet to hear the result.
            let unheard = self
                .front
                .with(|front| front.sock.as_ref().map(|sock| sock.take_error()));
            unheard.transpose().inspect_err(|_| role.disconnect())?;
        }
        let (remote, options) = (self.family.parse(address)?, self.options());
        check_destination(remote, options.v6_only)?;
        let mut address = role.take_address();
        let bound = address.as_ref().map(|address| address.binding.address);
        let target = ConnectTarget {
            remote,
            bound,
            pinned: options.link.interface != 0
                || bound.is_some_and(|bound| !bound.ip().is_unspecified()),
            numa_node: knet::context::numa_node(),
            options: options.link,
            confined: false,
        };
        let connect = || {
            address
                .iter_mut()
                .try_for_each(|address| address.connect(&*self.peers.net()?, remote, &options))?;
            Stream::connect(self.stream_parts(), target)
        };
        match self.owner.memory.owner.act(connect) {
            Ok(stream) => {
                *role = Role::Connected {
                    stream,
                    address,
                    reported: false,
                }
            }
            Err(error) => {
                *role = address
                    .inspect(LocalAddress::idle)
                    .map_or(Role::Fresh, Role::Bound);
                return Err(error);
            }
        }
        Ok(())
    }

    fn shutdown(&self, receive: bool, send: bool) -> Result {
        let mut role = self.role.lock();
        match &mut *role {
            Role::Listening(_) if receive => self.stop_listening(role, |_| ()),
            Role::Listening(_) => {}
            Role::Connected {
                stream, reported, ..
            } => {
                stream.shutdown(receive, send)?;
                *reported = true;
            }
            _ => return Err(ENOTCONN),
        }
        Ok(())
    }

    /// The last descriptor has gone, or the listener has that never gave it one.
    fn close(&self, abortive: bool) {
        let sock = self.front.with(|front| front.sock.take());
        let linger = sock.and_then(|sock| sock.linger());
        let role = self.role.lock();
        let stream = role.stream().cloned();
        self.stop_listening(role, Role::close);
        // Otherwise that is done when the stream stops.
        if stream.as_ref().is_none_or(|stream| stream.status().stopped) {
            self.owner.work.wake();
        }
        if let Some(stream) = &stream {
            stream.close(
                abortive || linger == Some(0),
                Timeout::new(false, linger.unwrap_or(0)),
            );
        }
        // As on TCP, only a connection that is closing in good order keeps the port.
        if stream.is_none_or(|stream| stream.status().phase != Phase::Open) {
            if let Role::Closed(_, Some(address)) = &*self.role.lock() {
                address.release();
            }
        }
    }

    /// Its port, if it listens at `ip`.
    pub(crate) fn listening_port(&self, ip: IpAddr) -> Option<u16> {
        let mut role = self.role.lock();
        let binding = &role.listener()?.address.binding;
        binding.serves(ip).then_some(binding.address.port())
    }

    /// Why it would turn a request of `client` away, if it listens and would.
    pub(crate) fn shortage(&self, client: IpAddr) -> Option<Shortage> {
        if self.role.lock().listener()?.is_full() {
            return Some(Shortage::Backlog);
        }
        let owner = self.owner.memory.owner.clone();
        let memory = SocketMemory::accepted(owner, self.peers.node, client).ok()?;
        memory.shortage(Handshake::LEAST_MEMORY)
    }

    /// Aborts its connection, or stops its listening, at an operator's order.
    pub(crate) fn kill(&self) {
        let role = self.role.lock();
        match role.stream() {
            Some(stream) => stream.abort(Cause::Abort),
            None => self.stop_listening(role, |_| ()),
        }
    }

    /// The module or the namespace is going, and has waited all that it will for a closed socket.
    fn stop_lingering(&self) {
        if let Role::Closed(Some(stream), _) = &*self.role.lock() {
            stream.stop_lingering();
        }
    }

    /// The socket as an operator sees it, with its inode number.
    pub(crate) fn summary(&self) -> (StreamSummary, Option<usize>) {
        let role = self.role.lock();
        let mut summary = role
            .stream()
            .map_or_else(StreamSummary::default, Stream::summary);
        match &*role {
            Role::Listening(listener) => {
                (summary.state, summary.unread) =
                    (sys::RDMASOCK_SOCKET_STATE_LISTENING, listener.ready());
            }
            _ if role.stream().is_some() => {}
            _ if self.owner.links() > 0 => summary.state = sys::RDMASOCK_SOCKET_STATE_TEARING_DOWN,
            _ if self.owner.epoch() > 0 => summary.state = sys::RDMASOCK_SOCKET_STATE_CLOSED,
            _ => summary.state = sys::RDMASOCK_SOCKET_STATE_IDLE,
        }
        if let Some(LocalAddress { binding, .. }) = role.address() {
            let device = binding.id().and_then(CmId::device).map(Device::name);
            summary.local = summary.local.or(Some(binding.address));
            summary.device = summary.device.or(device);
        }
        let inode = self
            .front
            .with(|front| front.sock.as_ref().map(|sock| sock.inode()));
        (summary, inode.filter(|inode| *inode != 0))
    }

    /// Keeps the address held, admits requests, and frees the socket once it has no more use.
    fn process(&self) {
        let mut role = self.role.lock();
        let stopped = role.stream().is_none_or(|stream| stream.status().stopped);
        if let (Some(listener), Ok(net)) = (role.listener(), self.peers.net()) {
            listener.forget_failed();
            let (binding, now) = (&mut listener.address.binding, clock::now());
            clock::wake_by(
                &self.owner.work,
                now,
                binding.keep_listening(&net, self.options().link.tos, now),
            );
        } else if let Some(address) = role.address_mut() {
            address.binding.check_device();
        }
        if let (
            true,
            Role::Connected {
                address: Some(address),
                ..
            },
        ) = (stopped, &*role)
        {
            address.idle();
        }
        self.publish(&role);
        let unwanted =
            matches!(*role, Role::Closed(..)) || self.front.admission() == Admission::Failed;
        let over = unwanted && stopped && self.owner.links() == 0;
        if let (true, Role::Closed(_, address)) = (over, &mut *role) {
            *address = None;
        }
        drop(role);
        if over {
            self.list.remove(self.owner.id);
            self.owner.work.stop();
        } else if (0..REQUESTS_PER_RUN).all(|_| self.admit().is_some()) {
            self.owner.work.wake();
        }
    }
}

impl Runnable for Socket {
    fn run(&self) {
        self.owner.memory.owner.act(|| self.process());
    }
}

fn check_destination(remote: SocketAddr, v6_only: bool) -> Result {
    match remote {
        _ if remote.ip().is_loopback() || remote.ip().is_unspecified() => Err(ENODEV),
        _ if remote.ip().is_multicast() => Err(ENETUNREACH),
        SocketAddr::V4(address) if address.ip().is_broadcast() || v6_only => Err(ENETUNREACH),
        SocketAddr::V6(address)
            if address.ip().is_unicast_link_local() && address.scope_id() == 0 =>
        {
            Err(EINVAL)
        }
        _ => Ok(()),
    }
}
