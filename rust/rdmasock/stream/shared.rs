// SPDX-License-Identifier: GPL-2.0

//! What a stream's callers and its work items share, and the spinlock that guards it.

use super::front::{Front, Status};
use super::growth::WriterShortage;
use super::message::DataMessage;
use super::receive_buffer::ReceiveBuffer;
use super::roaming::Roaming;
use super::target::ConnectTarget;
use crate::clients::Client;
use crate::link::{Handshake, Link, LinkOwner};
use crate::memory::MemoryCharge;
use crate::orphans::Orphan;
use crate::peer::{Membership, Peers};
use crate::traffic::Traffic;
use core::net::SocketAddr;
use kernel::prelude::*;
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::wait_queue::WaitQueue;
use knet::work::DelayedWork;
use proto::connection::{Connection, Phase, State};
use proto::time::Time;
use rdma::{Ring, SendBuffer};

/// The most links that a socket may have at once. All but one are waiting to be destroyed.
pub(super) const MAX_LINKS: usize = 8;

/// How many more it may have whose iWARP requests cannot be withdrawn. A search with the default
/// settings makes about that many before the adapter gives the first one up.
pub(super) const MAX_ABANDONED: usize = 128;

/// A stream's link.
#[derive(Default)]
pub(super) enum LinkStage {
    /// There is none, or the work item has taken it out to make a call that sleeps.
    #[default]
    Absent,
    Handshake(Handshake),
    Established(KBox<Link>),
}

impl LinkStage {
    pub(super) fn get(&self) -> Option<&Link> {
        match self {
            Self::Absent => None,
            Self::Handshake(Handshake { link, .. }) | Self::Established(link) => Some(link),
        }
    }

    pub(super) fn established(&mut self) -> Option<&mut Link> {
        match self {
            Self::Established(link) => Some(link),
            _ => None,
        }
    }

    pub(super) fn as_established(&self) -> Option<&Link> {
        match self {
            Self::Established(link) => Some(link),
            _ => None,
        }
    }

    pub(super) fn take(&mut self) -> Option<KBox<Link>> {
        match core::mem::take(self) {
            Self::Absent => None,
            Self::Handshake(Handshake { link, .. }) | Self::Established(link) => Some(link),
        }
    }
}

/// What a stream has if it connected, and was not accepted.
pub(super) struct Connector {
    pub(super) target: ConnectTarget,
    pub(super) membership: Membership,
}

/// What the spinlock guards.
///
/// Bytes are copied, and memory is allocated, with the lock let go. Meanwhile the thread *owns*
/// its direction, as `lock_sock()` owns a TCP socket: a writer sets `writing`, and a reader takes
/// `receive_buffer` out. Other callers of that direction wait, and the work item never does.
pub(super) struct StreamState {
    pub(super) connection: Connection,
    /// There is none once the socket has connected anew.
    pub(super) front: Option<Arc<dyn Front>>,
    pub(super) link: LinkStage,
    /// There is one if the stream is resumable.
    pub(super) roaming: Option<KBox<Roaming>>,
    /// Links that wait to be destroyed.
    pub(super) retired: Ring<KBox<Link>>,
    /// How many links have been begun and not destroyed, wherever they are.
    pub(super) links: usize,
    /// The work item that sets links up is running.
    pub(super) setting_up: bool,
    /// The other has left its run to that one.
    pub(super) deferred: bool,
    /// The last attempt that had a link failed for lack of memory.
    pub(super) short_of_memory: bool,
    /// The address that the callers see as theirs, and the interface of the first link.
    pub(super) local: Option<SocketAddr>,
    pub(super) interface: u32,
    pub(super) numa_node: i32,

    pub(super) send_buffer: SendBuffer<MemoryCharge>,
    pub(super) writing: bool,
    /// The last write found no memory for another chunk.
    pub(super) starved: bool,
    pub(super) shortage: WriterShortage,
    /// Until when writers make do with the chunks that they have.
    pub(super) frugal_until: Time,
    pub(super) receive_buffer: Option<KBox<ReceiveBuffer>>,
    /// Data messages that have yet to be moved to `receive_buffer`.
    pub(super) backlog: Ring<DataMessage>,
    /// A caller waits for a direction that another thread owns.
    pub(super) contended: bool,

    /// The bytes sent and received that are in the totals of [`SharedStream::traffic`].
    pub(super) counted: (u64, u64),
    /// The client's record counts this stream's link.
    pub(super) client_linked: bool,
    pub(super) messages_sent: u64,
    pub(super) messages_received: u64,
    /// Set from the close until all that was written has been acknowledged, or has failed.
    pub(super) orphan: Option<Orphan>,
    /// The work item will run by this time.
    pub(super) timer: Option<Time>,
    /// See `PeerMachine::alarm`.
    pub(super) alarm: Option<Time>,
    /// What the front and the sleepers were last told.
    pub(super) published: Option<Status>,
    /// Anything here may have changed since then.
    pub(super) has_changed: bool,
    /// The connection was steady then, and there has been no alarm since.
    pub(super) was_steady: bool,
    /// The `enum rdmasock_socket_state` that was last traced.
    pub(super) traced: u32,
}

impl StreamState {
    /// It is large, so it is put on the heap at once.
    #[inline(never)]
    fn new(
        connection: Connection,
        front: Arc<dyn Front>,
        link: LinkStage,
        epoch: u64,
    ) -> Result<KBox<Self>> {
        let id = link.get().map(|link| link.endpoint.id());
        let (local, links) = (id.and_then(|id| id.local()), usize::from(id.is_some()));
        let traced = match epoch > links as u64 {
            true => sys::RDMASOCK_SOCKET_STATE_CLOSED,
            false => sys::RDMASOCK_SOCKET_STATE_IDLE,
        };
        let state = Self {
            connection,
            front: Some(front),
            link,
            roaming: None,
            retired: Ring::new(MAX_LINKS)?,
            links,
            setting_up: false,
            deferred: false,
            short_of_memory: false,
            local,
            interface: 0,
            numa_node: -1,
            send_buffer: SendBuffer::NONE,
            writing: false,
            starved: false,
            shortage: WriterShortage::default(),
            frugal_until: Time::default(),
            receive_buffer: Some(KBox::new(ReceiveBuffer::NONE, GFP_KERNEL_ACCOUNT)?),
            backlog: Ring::EMPTY,
            contended: false,
            counted: (0, 0),
            client_linked: false,
            messages_sent: 0,
            messages_received: 0,
            orphan: None,
            timer: None,
            alarm: None,
            published: None,
            has_changed: true,
            was_steady: false,
            traced,
        };
        Ok(KBox::new(state, GFP_KERNEL_ACCOUNT)?)
    }

    pub(super) fn status(&self) -> Status {
        let connection = &self.connection;
        let (receive_shut, send_shut) = connection.shut();
        Status {
            phase: connection.phase(),
            ended: connection.ended(),
            receive_shut,
            send_shut,
            readable: self.is_readable(),
            writable: match connection.phase() {
                Phase::Connecting => false,
                Phase::Open => self.is_writable(),
                _ => true,
            },
            drained: connection.unread() == 0,
            received: connection.received(),
            delivering: connection.is_delivering(),
            alarm: self.alarm,
            stopped: connection.state() == State::Closed
                && self.links == 0
                && self.send_buffer.is_none(),
        }
    }

    #[inline]
    pub(super) fn is_readable(&self) -> bool {
        let connection = &self.connection;
        connection.unread() >= connection.options.low_water
            || (self.receive_buffer.as_deref()).is_some_and(ReceiveBuffer::is_full)
            || connection.awaits_reader()
    }

    /// Whether a write would not have to wait, if it is open.
    #[inline(always)]
    pub(super) fn is_writable(&self) -> bool {
        self.connection.is_writable() && !(self.starved && self.send_buffer.room() == 0)
    }

    /// Whether it waits for its first link.
    pub(super) fn needs_setup(&self) -> bool {
        !matches!(self.link, LinkStage::Established(_))
            && self.connection.phase() == Phase::Connecting
            && self.connection.state() != State::Resuming
    }

    /// Its `enum rdmasock_socket_state`.
    pub(super) fn state_number(&self) -> u32 {
        match self.connection.state() {
            State::Backoff => sys::RDMASOCK_SOCKET_STATE_BACKOFF,
            State::ResolvingAddr => sys::RDMASOCK_SOCKET_STATE_RESOLVING_ADDR,
            State::ResolvingRoute => sys::RDMASOCK_SOCKET_STATE_RESOLVING_ROUTE,
            State::Connecting => sys::RDMASOCK_SOCKET_STATE_CONNECTING,
            State::Accepting => sys::RDMASOCK_SOCKET_STATE_ACCEPTING,
            State::Established => sys::RDMASOCK_SOCKET_STATE_ESTABLISHED,
            State::Resuming => sys::RDMASOCK_SOCKET_STATE_RESUMING,
            State::Closing => sys::RDMASOCK_SOCKET_STATE_CLOSING,
            State::Closed if self.links > 0 => sys::RDMASOCK_SOCKET_STATE_TEARING_DOWN,
            State::Closed => sys::RDMASOCK_SOCKET_STATE_CLOSED,
        }
    }
}

#[pin_data]
pub(super) struct SharedStream {
    pub(super) owner: Arc<LinkOwner>,
    pub(super) peers: Arc<Peers>,
    pub(super) connector: Option<Connector>,
    /// The node that an accepted stream is from.
    pub(super) client: Option<Arc<Client>>,
    /// Where an accepted stream that is resumable can be found.
    pub(super) register: Option<Arc<StreamRegister>>,
    /// The address that the caller asked for, or that the connection came from.
    pub(super) remote: Option<SocketAddr>,
    pub(super) work: Arc<DelayedWork>,
    pub(super) setup_work: Arc<DelayedWork>,
    pub(super) growth_work: Arc<DelayedWork>,
    pub(super) destroy_work: Arc<DelayedWork>,
    #[pin]
    pub(super) readers: WaitQueue,
    /// A connect and a lingering close wait here too.
    #[pin]
    pub(super) writers: WaitQueue,
    #[pin]
    pub(super) state: SpinLock<KBox<StreamState>>,
}

/// The accepted streams of a namespace that are resumable.
pub(super) type StreamRegister = super::register::Register<Arc<SharedStream>>;

/// What a new stream is made of, whether it connects or is accepted.
pub(crate) struct StreamParts {
    pub(crate) owner: Arc<LinkOwner>,
    pub(crate) peers: Arc<Peers>,
    pub(crate) front: Arc<dyn Front>,
}

impl SharedStream {
    pub(super) fn new(
        parts: StreamParts,
        work: Arc<DelayedWork>,
        connection: Connection,
        (connector, client, register): (
            Option<Connector>,
            Option<Arc<Client>>,
            Option<Arc<StreamRegister>>,
        ),
        link: LinkStage,
    ) -> Result<Arc<Self>> {
        let id = link.get().map(|link| link.endpoint.id());
        let asked = connector.as_ref().map(|connector| connector.target.remote);
        let remote = asked.or(id.and_then(|id| id.remote()));
        let state = StreamState::new(connection, parts.front, link, parts.owner.epoch())?;
        let (owner, peers) = (parts.owner, parts.peers);
        let setup_work = DelayedWork::new(&crate::queues::SETUP)?;
        let growth_work = DelayedWork::new(&crate::queues::GROWTH)?;
        let destroy_work = DelayedWork::new(&crate::queues::SLOW)?;
        let init = pin_init!(Self {
            owner,
            peers,
            connector,
            client,
            register,
            remote,
            work,
            setup_work,
            growth_work,
            destroy_work,
            readers <- WaitQueue::new(),
            writers <- WaitQueue::new(),
            state <- new_spinlock!(state),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// The totals that it adds to: the namespace's, and its peer's or its client's.
    pub(super) fn traffic(&self) -> impl Iterator<Item = &Traffic> {
        let own = self.membership().map(|membership| &*membership.traffic);
        [
            Some(&self.peers.traffic),
            own.or(self.client.as_ref().map(|client| &client.traffic)),
        ]
        .into_iter()
        .flatten()
    }

    /// How many links share the checking of the other node.
    pub(super) fn crowd(&self, now: Time) -> usize {
        let of_client = || self.client.as_ref().map(|client| client.crowd(now));
        (self.membership().map(Membership::crowd).or_else(of_client)).unwrap_or(1)
    }

    pub(super) fn membership(&self) -> Option<&Membership> {
        (self.connector.as_ref()).map(|connector| &connector.membership)
    }
}
