// SPDX-License-Identifier: GPL-2.0

//! A stream: the bytes of one connection, from a connect or an accept until its end.
//!
//! `proto::connection` makes the decisions. This module holds the bytes, the lock and the link for
//! it. In the order in which they build on each other:
//!
//! - `front` is all that a stream knows of the socket above it;
//! - `shared` is its state, and `locked` what can be done under its spinlock;
//! - `writer` and `reader` are the calls that move bytes;
//! - `setup` gives it a link, and `successor` gives a resumable one the next, with what `roaming` keeps;
//! - `completions` takes what the device has done, and `growth` gets the memory for going faster;
//! - `work` runs on events and timers;
//! - `rail_service` takes the requests to resume, and finds their streams in a `register`.

mod completions;
mod front;
mod growth;
mod locked;
mod message;
mod rail_service;
mod reader;
mod receive_buffer;
mod register;
mod roaming;
mod setup;
mod shared;
mod sink;
mod source;
mod successor;
mod target;
mod timeout;
mod work;
mod writer;

pub(crate) use front::{Front, Status};
pub(crate) use message::DataMessage;
pub(crate) use rail_service::RailService;
#[cfg(kunit)]
pub(crate) use receive_buffer::ReceiveBuffer;
pub(crate) use shared::StreamParts;
pub(crate) use sink::{ByteSink, Discard};
pub(crate) use source::ByteSource;
pub(crate) use target::{ConnectTarget, LinkOptions};
pub(crate) use timeout::Timeout;
pub(crate) use writer::MIN_SPLICE;

use crate::clients::Clients;
use crate::link::{Handshake, HomeWatch, Purpose, WelcomeRequest};
use crate::orphans::Orphan;
use crate::peer::Membership;
use crate::{clock, queues};
use core::net::{IpAddr, SocketAddr};
use growth::GrowthWork;
use kernel::prelude::*;
use kernel::rbtree::RBTreeNode;
use kernel::sync::Arc;
use knet::namespace::PerNet;
use knet::socket::MessageFlags;
use knet::work::DelayedWork;
use locked::Locked;
use proto::cause::Cause;
use proto::connection::{Connection, Phase, SendOffsets};
use proto::dialect::Profile;
use proto::peer::{JoinRequest, Name};
use proto::window::Window;
use proto::wire::{Side, MIN_ORDER};
use rdma::{CmId, Device};
use reader::Reader;
use roaming::{Roaming, RoamingRole};
use shared::{Connector, LinkStage, SharedStream};
use work::{DestroyWork, SetupWork, StreamWork};
use writer::Writer;

/// A reference to a stream. A socket gets a new stream for each connect, so a call that sleeps
/// through a reconnect cannot go on with another server.
#[derive(Clone)]
pub(crate) struct Stream(Arc<SharedStream>);

/// See [`Stream::take_message`].
pub(crate) struct TakenMessage {
    pub(crate) message: DataMessage,
    /// Where the stream's bytes start in its buffer, unless they are in a region.
    pub(crate) payload_start: usize,
    /// What the buffer that is posted in its place should be like.
    pub(crate) wanted_order: u8,
    pub(crate) numa_node: i32,
    /// No other message waits.
    pub(crate) is_last: bool,
}

/// A stream in figures.
#[derive(Default)]
pub(crate) struct StreamSummary {
    /// An `enum rdmasock_socket_state`.
    pub(crate) state: u32,
    pub(crate) local: Option<SocketAddr>,
    /// The address in use, which may be a fallback.
    pub(crate) remote: Option<SocketAddr>,
    pub(crate) peer: Option<Name>,
    pub(crate) device: Option<[u8; 64]>,
    /// The addresses of the link, the local one first, if they can change.
    pub(crate) path: Option<(IpAddr, IpAddr)>,
    /// Once the dialect is agreed: its profile, and the data credits of each end, ours first.
    pub(crate) link: Option<(Profile, (u32, u32))>,
    pub(crate) sent: SendOffsets,
    /// See `Connection::released`.
    pub(crate) released: u64,
    pub(crate) received: u64,
    pub(crate) unread: usize,
    pub(crate) messages_sent: u64,
    pub(crate) messages_received: u64,
    pub(crate) failure: Option<Cause>,
}

impl Stream {
    /// A stream that joins the peer of `target`.
    pub(crate) fn connect(parts: StreamParts, target: ConnectTarget) -> Result<Self> {
        let (work, ip) = (DelayedWork::new(&queues::PROMPT)?, target.remote.ip());
        let call = JoinRequest {
            caller: parts.owner.memory.owner.caller(),
            port: target.remote.port(),
            only: target.confined.then_some(ip),
        };
        let membership = parts.peers.join(ip, call, work.clone())?;
        let connection =
            Connection::connect(clock::now(), parts.front.options(), &membership.settings());
        let connector = Some(Connector { target, membership });
        let shared = SharedStream::new(
            parts,
            work,
            connection,
            (connector, None, None),
            LinkStage::Absent,
        )?;
        Self::start(shared, None)
    }

    /// A stream that answers `request`, with the type of service `tos`. On failure that is rejected.
    pub(crate) fn accept(parts: StreamParts, request: WelcomeRequest, tos: u8) -> Result<Self> {
        let (terms, home, net) = (request.terms, request.local, parts.peers.net()?);
        let client = Clients::of(&net)?.client(request.client)?;
        let register = terms
            .is_resumable()
            .then(|| RailService::of(&net))
            .transpose()?
            .map(|service| service.streams.clone());
        let (key, work) = (
            register.as_ref().map(|register| register.new_key()),
            DelayedWork::new(&queues::PROMPT)?,
        );
        let (namespace, purpose) = (
            (&*net, parts.peers.node),
            key.map_or(Purpose::Plain, Purpose::Keyed),
        );
        let handshake = Handshake::incoming(
            namespace,
            (request, tos),
            purpose,
            &work,
            parts.owner.add_link(),
        )?;
        let roaming = key.map(|key| {
            let watch = HomeWatch::new(&net, home.ip(), work.clone())?;
            Roaming::new(home, key, RoamingRole::Acceptor { watch, tos })
        });
        let protocol = handshake.protocol(Side::Acceptor, &terms)?;
        let connection = Connection::accept(clock::now(), parts.front.options(), protocol);
        let link = LinkStage::Handshake(handshake);
        let shared = SharedStream::new(
            parts,
            work,
            connection,
            (None, Some(client), register),
            link,
        )?;
        shared.state.lock().local = Some(home);
        Self::start(shared, roaming.transpose()?)
    }

    fn start(shared: Arc<SharedStream>, roaming: Option<KBox<Roaming>>) -> Result<Self> {
        let entry = roaming
            .as_ref()
            .map(|roaming| RBTreeNode::new(roaming.key.id, shared.clone(), GFP_KERNEL_ACCOUNT))
            .transpose()?;
        let work = Arc::new(StreamWork(shared.clone()), GFP_KERNEL_ACCOUNT)?;
        let setup_work = Arc::new(SetupWork(shared.clone()), GFP_KERNEL_ACCOUNT)?;
        let growth_work = Arc::new(GrowthWork(shared.clone()), GFP_KERNEL_ACCOUNT)?;
        let destroy_work = DestroyWork::new(shared.clone())?;
        // The first status is published before any work can change it, and no work can stop the
        // stream until all of it has been started.
        let mut locked = Locked::new(&shared);
        locked.roaming = roaming;
        if let Some((register, entry)) = shared.register.as_ref().zip(entry) {
            register.add(entry);
        }
        shared.destroy_work.start(destroy_work);
        shared.growth_work.start(growth_work);
        shared.setup_work.start(setup_work);
        shared.work.start(work);
        drop(locked);
        shared.setup_work.wake();
        Ok(Self(shared))
    }

    fn lock(&self) -> Locked<'_> {
        Locked::with_old_options(&self.0)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The address that the caller asked for, or that the connection came from.
    pub(crate) fn remote(&self) -> Option<SocketAddr> {
        self.0.remote
    }

    /// The local address of its first link, and the index of that one's interface.
    pub(crate) fn local(&self) -> Option<(SocketAddr, u32)> {
        let locked = self.lock();
        locked
            .local
            .zip(Some(locked.interface).filter(|index| *index != 0))
    }

    /// See `PeerMachine::moved_within_node`.
    pub(crate) fn moved_within_node(&self) -> Option<bool> {
        self.0
            .membership()
            .map_or(Some(false), Membership::moved_within_node)
    }

    /// Whether the other end has last said that its address is about to move.
    pub(crate) fn other_drains(&self) -> bool {
        self.lock().connection.other_drains()
    }

    pub(crate) fn status(&self) -> Status {
        self.lock().status()
    }

    /// How many bytes wait to be read, and how many written ones are still held.
    pub(crate) fn queued(&self) -> (usize, usize) {
        let locked = self.lock();
        (locked.connection.unread(), locked.connection.kept())
    }

    /// Takes up the front's options, and tells it the status again. It does not sleep.
    pub(crate) fn refresh(&self) {
        let mut locked = Locked::new(&self.0);
        locked.published = None;
        locked.set_timer();
    }

    /// Only takes them up. A send or a receive does not do that by itself.
    pub(crate) fn refresh_options(&self) {
        self.lock().refresh_options();
    }

    /// Sleeps until the connect has succeeded or failed.
    pub(crate) fn wait_for_connect(&self, mut timeout: Timeout) -> Result<Status> {
        let mut locked = self.lock();
        while locked.connection.phase() == Phase::Connecting {
            locked = locked.sleep(&self.0.writers, &mut timeout)?;
        }
        Ok(locked.status())
    }

    /// Returns how many bytes it took. With `more`, a message that is not full is held back.
    pub(crate) fn send(
        &self,
        source: &mut impl ByteSource,
        more: bool,
        timeout: Timeout,
    ) -> Result<usize> {
        let mut writer = Writer::new(&self.0, source, more);
        let result = writer.write_all(timeout);
        moved(writer.done, result)
    }

    /// Sends what has been held back.
    pub(crate) fn push(&self) {
        writer::push(&mut self.lock(), false);
    }

    /// Returns how many bytes it gave.
    pub(crate) fn receive(
        &self,
        sink: &mut impl ByteSink,
        flags: MessageFlags,
        timeout: Timeout,
    ) -> Result<usize> {
        let mut reader = Reader::new(&self.0, sink, flags);
        let result = reader.read_all(timeout);
        moved(reader.done, result)
    }

    /// Takes the oldest message as it is, for a caller that passes its bytes on with no copy. Such a
    /// caller makes no other read, and owes a [`Self::repost`] for each message.
    pub(crate) fn take_message(&self) -> Option<TakenMessage> {
        let mut locked = self.lock();
        let mut buffer = loop {
            match locked.receive_buffer.take() {
                Some(buffer) => break buffer,
                None => locked = locked.wait_for_owner(&self.0.readers).ok()?,
            }
        };
        let mut locked = locked.absorb_backlog(&mut buffer);
        let len = buffer.first_len();
        let message = buffer.consume(len);
        locked.put_back(buffer);
        locked.connection.handle_read(len);
        message.map(|message| TakenMessage {
            payload_start: message.buffer.filled().len().saturating_sub(len),
            message,
            wanted_order: locked.connection.window().map_or(MIN_ORDER, Window::wanted),
            numa_node: locked.numa_node,
            is_last: locked.connection.unread() == 0,
        })
    }

    /// Gives back a message that was taken, perhaps with another buffer. Its credit goes with the
    /// next write or [`Self::push`], and its region once no fragment of that is left.
    pub(crate) fn repost(&self, message: DataMessage) {
        self.lock().repost(message);
    }

    /// Frees the buffers that were taken and have been dropped.
    pub(crate) fn sweep(&self) {
        self.0.work.wake();
    }

    /// Ends receiving, sending or both, or calls the connect off.
    pub(crate) fn shutdown(&self, receive: bool, send: bool) -> Result {
        let mut locked = self.lock();
        let was_live = locked.connection.shutdown(receive, send);
        locked.transmit();
        was_live.then_some(()).ok_or(ENOTCONN)
    }

    /// The last caller has gone. The link stays until its data has arrived, unless the close is
    /// `abortive`. This waits for that for as long as `linger` allows.
    pub(crate) fn close(&self, abortive: bool, mut linger: Timeout) {
        let (mut locked, now) = (self.lock(), clock::now());
        locked.connection.close(now, abortive);
        locked.transmit();
        locked.set_timer();
        locked.orphan = (locked.connection.is_delivering()).then(|| Orphan::progressed(now));
        while locked.connection.is_delivering() {
            let Ok(woken) = locked.sleep(&self.0.writers, &mut linger) else {
                return;
            };
            locked = woken;
        }
    }

    /// Fails its link or its connect at once.
    pub(crate) fn abort(&self, cause: Cause) {
        self.lock().connection.abort(cause);
    }

    /// Fails a stream that is still open, with no word to the other end.
    pub(crate) fn stop_lingering(&self) {
        let mut locked = self.lock();
        if locked.connection.is_open() {
            locked.connection.abort(Cause::Timeout);
        }
    }

    /// The socket has done with this stream, and hears no more of it. Calls that are still in it
    /// get an error.
    pub(crate) fn detach(self) {
        let mut locked = self.lock();
        let front = locked.front.take();
        locked.connection.abort(Cause::Reset);
        drop(locked);
        drop(front);
    }

    pub(crate) fn summary(&self) -> StreamSummary {
        let locked = self.lock();
        let (connection, link) = (&locked.connection, locked.link.get());
        let id = link.map(|link| link.endpoint.id());
        let membership = self.0.membership().filter(|_| !locked.is_closed());
        StreamSummary {
            state: locked.state_number(),
            local: locked.local,
            remote: match (&locked.roaming, &self.0.connector) {
                (Some(roaming), Some(_)) => Some(roaming.home),
                (Some(_), None) => self.0.remote,
                (None, _) => id.and_then(CmId::remote).or(self.0.remote),
            },
            path: (locked.roaming.as_ref().and(id))
                .and_then(|id| Some((id.local()?.ip(), id.remote()?.ip()))),
            released: connection.released(),
            peer: membership.map(Membership::peer_name),
            device: id.and_then(CmId::device).map(Device::name),
            link: link.map(|link| link.profile).zip(connection.credits()),
            sent: connection.sent(),
            received: connection.received(),
            unread: connection.unread(),
            messages_sent: locked.messages_sent,
            messages_received: locked.messages_received,
            failure: connection.phase().failure(),
        }
    }
}

/// As on TCP, bytes that have moved are reported, and the error comes next time.
fn moved(done: usize, result: Result) -> Result<usize> {
    match result {
        Err(error) if done == 0 => Err(error),
        _ => Ok(done),
    }
}
