// SPDX-License-Identifier: GPL-2.0

//! The steps that give a stream its link. They sleep, so only `SetupWork` takes them, with the
//! link taken out of the stream and the lock let go.

use super::locked::Locked;
use super::message::DataMessage;
use super::receive_buffer::ReceiveBuffer;
use super::roaming::{Roaming, RoamingRole};
use super::shared::{Connector, LinkStage, SharedStream};
use crate::clients::Clients;
use crate::clock;
use crate::explain::local;
use crate::link::{Handshake, Link, LocalPorts, Purpose, Route};
use crate::memory::{MemoryCharge, SocketMemory};
use crate::peer::Membership;
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use proto::cause::Cause;
use proto::connection::{Action, LinkEvent, LinkProtocol};
use proto::peer::{Placement, WayChoice};
use proto::wire::{Dialect, Side, StreamKey, Terms, MIN_ORDER};
use rdma::{Chunk, CmEvent, Ring, SendBuffer, Urgency};

/// What a stream needs in order to move bytes. More only makes it faster.
struct StreamBuffers {
    send: SendBuffer<MemoryCharge>,
    receive: KBox<ReceiveBuffer>,
    backlog: Ring<DataMessage>,
    /// An acceptor has its own already.
    roaming: Option<KBox<Roaming>>,
}

impl StreamBuffers {
    fn new(memory: &Arc<SocketMemory>, link: &Link) -> Result<Self> {
        let mut send = SendBuffer::new()?;
        send.supply(first_chunk(memory, link)?);
        Ok(Self {
            send,
            receive: KBox::new(ReceiveBuffer::new(&link.profile)?, GFP_KERNEL_ACCOUNT)?,
            backlog: Ring::new(link.profile.data_messages)?,
            roaming: None,
        })
    }
}

/// The memory with which a stream can always make progress on `link`.
pub(super) fn first_chunk(memory: &Arc<SocketMemory>, link: &Link) -> Result<Chunk<MemoryCharge>> {
    let buffer = memory.buffer(MIN_ORDER, link.endpoint.id().numa_node(), Urgency::Needed)?;
    Chunk::new(buffer, Urgency::Needed)
}

/// Starts an attempt to `ip`.
#[inline(never)]
pub(super) fn begin_attempt<'a>(
    mut locked: Locked<'a>,
    connector: &Connector,
    ip: IpAddr,
) -> Locked<'a> {
    let stream = locked.stream;
    let Some(counted) = locked.add_link() else {
        locked.check(Err(EAGAIN));
        return locked;
    };
    let (mut locked, handshake) = locked.unlocked(|| {
        let net = stream.peers.net().map_err(local)?;
        let (route, purpose, node) = plan(&net, connector, ip).map_err(local)?;
        let namespace = (&*net, node.unwrap_or(stream.peers.node));
        Handshake::resolve(
            namespace,
            &route,
            purpose,
            stream.setup_work.clone(),
            counted,
        )
    });
    match handshake {
        Ok(handshake) => put_back(&mut locked, handshake),
        Err(cause) => {
            locked.links -= 1;
            locked.connection.handle_fault(clock::now(), cause);
        }
    }
    locked
}

/// How an attempt to `ip` is to go, and which node must answer if it goes to the rail port.
fn plan(
    net: &Net,
    Connector { target, membership }: &Connector,
    ip: IpAddr,
) -> Result<(Route, Purpose, Option<u64>)> {
    let settings = membership.settings();
    let mut route = target.route(ip, settings, membership.chosen_name().is_some())?;
    route.rails = target
        .uses_rails(net, ip, &settings)
        .then(|| LocalPorts::are_several(net, ip));
    if route.rails == Some(true) {
        membership.give_ports();
    }
    let placement = Placement {
        is_final: route.settings.dialect != Some(Dialect::Native),
        numa_node: target.numa_node,
    };
    // A carried connection's first link has that connection's addresses.
    let is_free = route.rails.is_some() && !target.confined;
    Ok(match is_free.then(|| membership.choose_way(placement)) {
        None | Some(WayChoice::Route) => (route, Purpose::Plain, None),
        Some(WayChoice::Direct(way)) => (route.by(way), Purpose::Plain, None),
        Some(WayChoice::Indirect(way, node)) => {
            let by_rail = Route {
                bound: route.by(way).bound,
                ..target.rail_route(way, settings)
            };
            (by_rail, Purpose::Open(route.destination), Some(node))
        }
        Some(WayChoice::Wait) => return Err(EAGAIN),
    })
}

/// Takes the step that follows the resolving of the address.
pub(super) fn resolve_route(
    stream: &SharedStream,
    membership: &Membership,
    handshake: &mut Handshake,
) -> Result {
    handshake.watch_address(&*stream.peers.net()?, stream.work.clone())?;
    let timeout = membership.settings().attempt_timeout().as_millis();
    handshake.link.endpoint.resolve_route(timeout as usize)
}

/// What a stream that has connected needs if the reply on `handshake` has given it `key`.
fn roaming(
    membership: &Membership,
    handshake: &Handshake,
    key: StreamKey,
) -> Result<KBox<Roaming>> {
    let home = match handshake.purpose {
        Purpose::Open(home) => home,
        _ => handshake.link.endpoint.id().remote().ok_or(EINVAL)?,
    };
    membership.give_ports();
    Roaming::new(
        home,
        key,
        RoamingRole::Connector {
            destination: None,
            mtu: None,
        },
    )
}

/// Answers the request that a listener has handed over, if there is one.
#[inline(never)]
pub(super) fn answer_request(locked: Locked<'_>) -> Locked<'_> {
    if !matches!(&locked.link, LinkStage::Handshake(handshake) if handshake.request().is_some()) {
        return locked;
    }
    let (stream, memory) = (locked.stream, &locked.stream.owner.memory);
    let (locked, buffers) = with_handshake(locked, |handshake| {
        let accepted = handshake.accept(|link| StreamBuffers::new(memory, link));
        if let (Some(ENOBUFS | ENOMEM), Some(client), Ok(net)) = (
            accepted.as_ref().err().copied(),
            stream.remote,
            stream.peers.net(),
        ) {
            Clients::note_rejection(&net, client.ip(), sys::RDMASOCK_REJECTION_MEMORY);
        }
        accepted.map_err(local)
    });
    establish(locked, buffers)
}

/// Takes the connection manager's next event for a link that is being set up.
#[inline(never)]
pub(super) fn next_event(locked: Locked<'_>) -> (Locked<'_>, Option<CmEvent>) {
    let (locked, event) = with_handshake(locked, |handshake| Ok(handshake.link.endpoint.event()));
    (locked, event.flatten())
}

/// Gives the connection an event, and takes the step that it then asks for.
#[inline(never)]
pub(super) fn handle_event<'a>(mut locked: Locked<'a>, event: &CmEvent) -> Locked<'a> {
    let link_event = match (event.kind, &locked.link) {
        (_, LinkStage::Handshake(handshake)) if !event.is_progress() => {
            LinkEvent::Fault(handshake.cause_of(event))
        }
        _ if !event.is_progress() => {
            LinkEvent::Fault(Cause::from_cm(event.kind, event.status, event.data()))
        }
        (sys::RDMA_CM_EVENT_ADDR_RESOLVED, _) => LinkEvent::AddrResolved,
        (sys::RDMA_CM_EVENT_ROUTE_RESOLVED, _) => LinkEvent::RouteResolved,
        _ => LinkEvent::Established,
    };
    let action = locked
        .connection
        .handle_link_event(clock::now(), link_event);
    let stream = locked.stream;
    let (Some(action), Some(membership)) = (action, stream.membership()) else {
        return locked;
    };
    match action {
        Action::ResolveAddr(_) => locked,
        Action::ResolveRoute => {
            let resolve = |handshake: &mut Handshake| {
                if let Purpose::Plain = handshake.purpose {
                    let net = stream.peers.net().map_err(local)?;
                    membership.resolved(handshake.link.path(&net).ok_or(Cause::Neighbour)?);
                }
                resolve_route(stream, membership, handshake).map_err(local)
            };
            with_handshake(locked, resolve).0
        }
        Action::Connect(mtu) => {
            let connect = |handshake: &mut Handshake| {
                handshake.link.endpoint.hand_to(stream.work.clone());
                handshake.connect(mtu).map_err(local)
            };
            with_handshake(locked, connect).0
        }
        Action::ReadReply => read_reply(locked, membership, event.data()),
    }
}

/// What the acceptor's reply leads to. It is too large to be passed around on the stack.
struct Agreement {
    node: Option<u64>,
    protocol: LinkProtocol,
    buffers: StreamBuffers,
}

impl Agreement {
    #[inline(never)]
    fn new(memory: &Arc<SocketMemory>, handshake: &Handshake, terms: &Terms) -> Result<KBox<Self>> {
        let agreement = Self {
            node: terms.node(),
            protocol: handshake.protocol(Side::Connector, terms)?,
            buffers: StreamBuffers::new(memory, &handshake.link)?,
        };
        Ok(KBox::new(agreement, GFP_KERNEL_ACCOUNT)?)
    }
}

#[inline(never)]
fn read_reply<'a>(locked: Locked<'a>, membership: &Membership, reply: &[u8]) -> Locked<'a> {
    let stream = locked.stream;
    let (mut locked, agreement) = with_handshake(locked, |handshake| {
        let (terms, key) = handshake.read_reply(reply)?;
        let roaming = key.map(|key| roaming(membership, handshake, key));
        let roaming = roaming.transpose().map_err(local)?;
        let mut agreement =
            Agreement::new(&stream.owner.memory, handshake, &terms).map_err(local)?;
        agreement.buffers.roaming = roaming;
        Ok(agreement)
    });
    let Some(agreement) = agreement else {
        return locked;
    };
    let numa_node = (stream.connector.as_ref()).map_or(-1, |connector| connector.target.numa_node);
    let wanted = membership.report(|peer, cx, id| {
        let wanted = peer.linked(cx, id, agreement.node);
        if wanted && agreement.buffers.roaming.is_some() {
            peer.make_movable(cx, id, numa_node);
        }
        wanted
    });
    let Agreement {
        protocol, buffers, ..
    } = KBox::into_inner(agreement);
    locked.connection.handle_reply(protocol, wanted);
    locked.handle_ending();
    establish(locked, Some(buffers))
}

/// Lets the stream use its link, unless that has ended meanwhile.
#[inline(never)]
fn establish(mut locked: Locked<'_>, buffers: Option<StreamBuffers>) -> Locked<'_> {
    let Some(buffers) = buffers else {
        return locked;
    };
    let Some(link) = locked.link.take() else {
        return locked.unlocked(|| drop(buffers)).0;
    };
    let id = link.endpoint.id();
    (locked.local, locked.numa_node) = (locked.local.or(id.local()), id.numa_node());
    locked.short_of_memory = false;
    locked.interface = id.interface().unwrap_or(0);
    locked.roaming = buffers.roaming.or(locked.roaming.take());
    (locked.send_buffer, locked.backlog) = (buffers.send, buffers.backlog);
    locked.receive_buffer = Some(buffers.receive);
    locked.link = LinkStage::Established(link);
    let state = locked.state_number();
    locked.trace(state);
    locked
}

/// Runs `f` without the lock, if there is a link that is being set up. If it fails, so does that.
fn with_handshake<R>(
    mut locked: Locked<'_>,
    f: impl FnOnce(&mut Handshake) -> Result<R, Cause>,
) -> (Locked<'_>, Option<R>) {
    let mut handshake = match core::mem::take(&mut locked.link) {
        LinkStage::Handshake(handshake) => handshake,
        other => {
            locked.link = other;
            return (locked, None);
        }
    };
    let (mut locked, result) = locked.unlocked(|| f(&mut handshake));
    put_back(&mut locked, handshake);
    let result = result.inspect_err(|cause| locked.connection.handle_fault(clock::now(), *cause));
    locked.handle_ending();
    (locked, result.ok())
}

/// A caller may have closed the stream while its link was out.
fn put_back(locked: &mut Locked<'_>, handshake: Handshake) {
    match locked.is_closed() {
        true => locked.retire(handshake.link),
        false => locked.link = LinkStage::Handshake(handshake),
    }
}
