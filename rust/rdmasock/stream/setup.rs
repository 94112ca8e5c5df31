// SPDX-License-Identifier: GPL-2.0

//! The steps that give a stream its link. They sleep, so only `SetupWork` takes them, with the
//! link taken out of the stream and the lock let go.

use super::locked::Locked;
use super::receive_buffer::ReceiveBuffer;
use super::shared::{Connector, LinkStage, MAX_ABANDONED, MAX_LINKS};
use crate::clients::Clients;
use crate::clock;
use crate::explain::local;
use crate::link::{Handshake, Link};
use crate::memory::{ChargedBuffer, MemoryCharge, SocketMemory};
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::Arc;
use proto::cause::Cause;
use proto::connection::{Action, LinkEvent};
use proto::dialect::Side;
use proto::wire::MIN_ORDER;
use rdma::{Chunk, CmEvent, Ring, SendBuffer, Urgency};

/// What a stream needs in order to move bytes. More only makes it faster.
struct StreamBuffers {
    send: SendBuffer<MemoryCharge>,
    receive: ReceiveBuffer,
    backlog: Ring<ChargedBuffer>,
}

impl StreamBuffers {
    fn new(memory: &Arc<SocketMemory>, link: &Link) -> Result<Self> {
        let first = memory.buffer(MIN_ORDER, link.endpoint.id().numa_node(), Urgency::Needed)?;
        let mut send = SendBuffer::new()?;
        send.supply(Chunk::new(first, Urgency::Needed)?);
        Ok(Self {
            send,
            receive: ReceiveBuffer::new(&link.profile)?,
            backlog: Ring::new(link.profile.data_messages)?,
        })
    }
}

/// Starts an attempt to `ip`.
pub(super) fn begin_attempt<'a>(
    mut locked: Locked<'a>,
    connector: &Connector,
    ip: IpAddr,
) -> Locked<'a> {
    let (stream, Connector { target, membership }) = (locked.stream, connector);
    // An old link keeps its memory until it has been destroyed, and in a cgroup that it has filled
    // the next small allocation would call the OOM killer. The kernel's sockets are in none.
    let waits = locked.short_of_memory && !stream.owner.memory.owner.kernel;
    let (most, abandoned) = (if waits { 1 } else { MAX_LINKS }, stream.owner.abandoned());
    if stream.owner.links() >= most + abandoned || abandoned >= MAX_ABANDONED {
        locked.check(Err(EAGAIN));
        return locked;
    }
    let counted = stream.owner.add_link();
    locked.links += 1;
    let (mut locked, handshake) = locked.unlocked(|| {
        let route = target.route(
            ip,
            membership.settings(),
            membership.chosen_name().is_some(),
        );
        let (route, net) = (route.map_err(local)?, stream.peers.net().map_err(local)?);
        let namespace = (&*net, stream.peers.node);
        Handshake::resolve(namespace, &route, stream.work.clone(), counted)
    });
    match handshake {
        Ok(handshake) => put_back(&mut locked, handshake),
        Err(cause) => {
            locked.links -= 1;
            locked.connection.handle_fault(cause);
        }
    }
    locked
}

/// Answers the request that a listener has handed over, if there is one.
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
pub(super) fn next_event(locked: Locked<'_>) -> (Locked<'_>, Option<CmEvent>) {
    let (locked, event) = with_handshake(locked, |handshake| Ok(handshake.link.endpoint.event()));
    (locked, event.flatten())
}

/// Gives the connection an event, and takes the step that it then asks for.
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
                let net = stream.peers.net().map_err(local)?;
                let path = handshake.link.path(&net).ok_or(Cause::Neighbour)?;
                handshake
                    .watch_address(&net, stream.work.clone())
                    .map_err(local)?;
                membership.resolved(path);
                let timeout = membership.settings().attempt_timeout().as_millis();
                (handshake.link.endpoint.resolve_route(timeout as usize)).map_err(local)
            };
            with_handshake(locked, resolve).0
        }
        Action::Connect(mtu) => {
            with_handshake(locked, |handshake| handshake.connect(mtu).map_err(local)).0
        }
        Action::ReadReply => {
            let (mut locked, ready) = with_handshake(locked, |handshake| {
                let terms = handshake.read_reply(event.data())?;
                let buffers = StreamBuffers::new(&stream.owner.memory, &handshake.link);
                let protocol = handshake.protocol(Side::Connector, &terms).map_err(local)?;
                Ok((terms.node(), protocol, buffers.map_err(local)?))
            });
            let Some((node, protocol, buffers)) = ready else {
                return locked;
            };
            let wanted = membership.report(|peer, cx, id| peer.linked(cx, id, node));
            locked.connection.handle_reply(protocol, wanted);
            locked.handle_ending();
            establish(locked, Some(buffers))
        }
    }
}

/// Lets the stream use its link, unless that has ended meanwhile.
fn establish(mut locked: Locked<'_>, buffers: Option<StreamBuffers>) -> Locked<'_> {
    let Some(buffers) = buffers else {
        return locked;
    };
    let Some(link) = locked.link.take() else {
        return locked.unlocked(|| drop(buffers)).0;
    };
    let id = link.endpoint.id();
    (locked.local, locked.numa_node) = (id.local(), id.numa_node());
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
    let result = result.inspect_err(|cause| locked.connection.handle_fault(*cause));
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
