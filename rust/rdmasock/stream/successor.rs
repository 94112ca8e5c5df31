// SPDX-License-Identifier: GPL-2.0

//! Giving a resumable stream another link.
//!
//! `SetupWork` makes it while the old one is still in use, if that works, so a move that fails costs
//! nothing. `StreamWork` then puts the one in the place of the other.

use super::locked::Locked;
use super::roaming::{RoamingRole, Successor};
use super::setup;
use super::shared::{Connector, LinkStage, SharedStream};
use crate::explain::local;
use crate::link::{Handshake, Purpose, WelcomeRequest};
use crate::memory::MemoryCharge;
use kernel::prelude::*;
use proto::cause::Cause;
use proto::connection::LinkProtocol;
use proto::peer::Destination;
use proto::wire::{Errand, RailRequest, Rejection, Side};
use rdma::Chunk;

/// Where the peer wants the stream to go.
fn wanted(locked: &Locked<'_>) -> Option<Destination> {
    let membership = locked
        .stream
        .membership()
        .filter(|_| locked.connection.is_resumable())?;
    membership.destination()
}

/// Whether [`advance`] may have something to do. The peer has been heard from if `notified`.
pub(super) fn is_due(locked: &Locked<'_>, notified: bool) -> bool {
    locked.roaming.as_ref().is_some_and(|roaming| {
        matches!(roaming.successor, Successor::Handshake(_) | Successor::Out)
            || (notified && wanted(locked) != roaming.destination())
    })
}

/// Takes the steps towards a successor that can be taken now.
#[inline(never)]
pub(super) fn advance(mut locked: Locked<'_>) -> Locked<'_> {
    let (stream, wanted) = (locked.stream, wanted(&locked));
    let Some(roaming) = locked.roaming.as_mut() else {
        return locked;
    };
    let is_outdated = roaming.destination() != wanted;
    let mut handshake = match core::mem::replace(&mut roaming.successor, Successor::Out) {
        Successor::Handshake(handshake) if !is_outdated => handshake,
        Successor::Handshake(handshake) => {
            locked.retire(handshake.link);
            return begin(locked, wanted);
        }
        Successor::Absent => return begin(locked, wanted),
        other => {
            roaming.successor = other;
            return locked;
        }
    };
    let mtu = match roaming.role {
        RoamingRole::Connector { mtu, .. } => mtu,
        RoamingRole::Acceptor { .. } => None,
    };
    let (mut locked, result) = locked.unlocked(|| match &stream.connector {
        Some(connector) => connect(stream, connector, &mut handshake, mtu),
        None => accept(stream, &mut handshake).map(Some).map_err(local),
    });
    match result {
        Ok(None) => put_back(&mut locked, Successor::Handshake(handshake)),
        Ok(Some((protocol, chunk))) => {
            put_back(
                &mut locked,
                Successor::Ready(handshake.link, protocol, chunk),
            );
            stream.work.wake();
        }
        Err(cause) => {
            locked.retire(handshake.link);
            fail(&mut locked, cause);
        }
    }
    locked
}

/// Starts a connector's attempt, if one is wanted. The successor is out.
fn begin(mut locked: Locked<'_>, wanted: Option<Destination>) -> Locked<'_> {
    let stream = locked.stream;
    let (Some(to), Some(connector), Some(roaming)) =
        (wanted, &stream.connector, locked.roaming.as_mut())
    else {
        put_back(&mut locked, Successor::Absent);
        return locked;
    };
    if let RoamingRole::Connector { destination, .. } = &mut roaming.role {
        *destination = wanted;
    }
    // When the numbers have run out, the other end refuses.
    roaming.number = roaming.number.saturating_add(1);
    let purpose = Purpose::Resume(roaming.succession(roaming.number));
    let Some(counted) = locked.add_link() else {
        fail(&mut locked, local(EAGAIN));
        return locked;
    };
    let (mut locked, handshake) = locked.unlocked(|| {
        let route = connector
            .target
            .rail_route(to.way, connector.membership.settings());
        let net = stream.peers.net().map_err(local)?;
        Handshake::resolve(
            (&net, to.node),
            &route,
            purpose,
            stream.work.clone(),
            counted,
        )
    });
    match handshake {
        Ok(handshake) => put_back(&mut locked, Successor::Handshake(handshake)),
        Err(cause) => {
            locked.links -= 1;
            fail(&mut locked, cause);
        }
    }
    locked
}

/// Answers the connection manager's events, until there is none or the link is ready.
fn connect(
    stream: &SharedStream,
    connector: &Connector,
    handshake: &mut Handshake,
    mtu: Option<u8>,
) -> Result<Option<(LinkProtocol, Chunk<MemoryCharge>)>, Cause> {
    while let Some(event) = handshake.link.endpoint.event() {
        sys::rsk_trace_cm_event(
            stream.owner.id,
            stream.owner.epoch(),
            event.kind,
            event.status,
        );
        match event.kind {
            _ if !event.is_progress() => return Err(handshake.cause_of(&event)),
            sys::RDMA_CM_EVENT_ADDR_RESOLVED => {
                setup::resolve_route(stream, &connector.membership, handshake)
            }
            sys::RDMA_CM_EVENT_ROUTE_RESOLVED => handshake.connect(mtu),
            _ => {
                let (terms, _) = handshake.read_reply(event.data())?;
                let protocol = handshake.protocol(Side::Connector, &terms).map_err(local)?;
                let chunk =
                    setup::first_chunk(&stream.owner.memory, &handshake.link).map_err(local)?;
                return Ok(Some((protocol, chunk)));
            }
        }
        .map_err(local)?;
    }
    Ok(None)
}

fn accept(
    stream: &SharedStream,
    handshake: &mut Handshake,
) -> Result<(LinkProtocol, Chunk<MemoryCharge>)> {
    let protocol = handshake.protocol(Side::Acceptor, &handshake.request().ok_or(EINVAL)?)?;
    let chunk = handshake.accept(|link| setup::first_chunk(&stream.owner.memory, link))?;
    Ok((protocol, chunk))
}

/// Ends the time for which the successor was out. The stream may have closed meanwhile.
fn put_back(locked: &mut Locked<'_>, successor: Successor) {
    if let Some(roaming) = locked.roaming.as_mut() {
        roaming.successor = successor;
    }
    if locked.is_closed() {
        locked.retire_successor();
    }
}

fn fail(locked: &mut Locked<'_>, cause: Cause) {
    report(locked, Err(cause));
    put_back(locked, Successor::Absent);
}

/// Tells a connector's peer what has come of the move.
fn report(locked: &mut Locked<'_>, result: Result<(), Cause>) -> Option<()> {
    let membership = locked.stream.membership()?;
    let RoamingRole::Connector { destination, mtu } = &mut locked.roaming.as_mut()?.role else {
        return None;
    };
    *mtu = match result {
        Err(Cause::Mtu(most)) => Some(most),
        _ => None,
    };
    let way = destination.take()?.way;
    membership.report(|peer, cx, id| peer.handle_move(cx, id, way, result))
}

/// Makes the successor the stream's link, if it is ready.
#[inline(never)]
pub(super) fn adopt(locked: &mut Locked<'_>) -> Option<()> {
    let roaming = locked
        .roaming
        .as_mut()
        .filter(|roaming| matches!(roaming.successor, Successor::Ready(..)))?;
    let Successor::Ready(mut link, protocol, chunk) = core::mem::take(&mut roaming.successor)
    else {
        return None;
    };
    let Some(receives) = locked.connection.handle_successor(protocol) else {
        locked.retire(link);
        return None;
    };
    let posted = link.post_data_receives(receives);
    locked.numa_node = link.endpoint.id().numa_node();
    locked.send_buffer.supply(chunk);
    if let Some(old) = locked.link.take() {
        locked.retire(old);
    }
    locked.link = LinkStage::Established(link);
    report(locked, Ok(()));
    locked.check(posted);
    locked.handle_ending();
    Some(())
}

/// Takes a connector's request to resume an accepted stream, or rejects it.
pub(super) fn offer(mut locked: Locked<'_>, asked: &RailRequest, mut request: WelcomeRequest) {
    let (stream, is_open) = (locked.stream, locked.connection.is_resumable());
    let mut admit = || {
        let roaming = locked
            .roaming
            .as_mut()
            .filter(|_| is_open)
            .ok_or(Rejection::Gone)?;
        let (Errand::Resume { number, .. }, RoamingRole::Acceptor { tos, .. }) =
            (asked.errand, &roaming.role)
        else {
            return Err(Rejection::Gone);
        };
        let (next, tos) = (roaming.succession(number), *tos);
        let is_proven = next.errand(Side::Connector, &request.id) == Some(asked.errand);
        if !is_proven || number <= roaming.number || asked.home != next.home {
            return Err(Rejection::Gone);
        } else if !matches!(roaming.successor, Successor::Absent) {
            return Err(Rejection::Busy);
        }
        let counted = locked.add_link().ok_or(Rejection::Busy)?;
        let roaming = locked.roaming.as_mut().ok_or(Rejection::Gone)?;
        (roaming.number, roaming.successor) = (number, Successor::Out);
        Ok((next, tos, counted))
    };
    let (next, tos, counted) = match admit() {
        Ok(admitted) => admitted,
        Err(rejection) => {
            drop(locked);
            return request.id.reject(&rejection.encode());
        }
    };
    let (mut locked, handshake) = locked.unlocked(|| {
        let (work, purpose) = (&stream.work, Purpose::Resume(next));
        Handshake::incoming(
            (&*stream.peers.net()?, stream.peers.node),
            (request, tos),
            purpose,
            work,
            counted,
        )
    });
    locked.links -= usize::from(handshake.is_err());
    put_back(
        &mut locked,
        handshake.map_or(Successor::Absent, Successor::Handshake),
    );
    stream.setup_work.wake();
}
