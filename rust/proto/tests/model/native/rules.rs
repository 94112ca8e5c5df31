// SPDX-License-Identifier: GPL-2.0

//! What holds in every state of the native dialect.
//!
//! Every run is finite. A rule about what must happen in the end is thus one
//! about the states in which no work is left.

use super::fabric::Endpoint;
use super::socket::{Socket, Wrong};
use super::world::Native;
use crate::explore::Claim;
use proto::cause::Cause;
use proto::connection::{LinkEvent, Phase, State};
use proto::peer::PeerCommand;
use proto::time::{Duration, Time};

/// No budget pays for a run this long, unless some wait has no end.
const HORIZON: Time = Time(Duration::from_secs(100).0);

pub fn all() -> Vec<Claim<Native>> {
    vec![
        Claim::always("every waiting state has a deadline", |_, w| deadlines(w)),
        Claim::always("every error leads to teardown", |_, w| teardown(w)),
        Claim::always("no link is freed twice or never", |_, w| ownership(w)),
        Claim::always("an event of an old link changes nothing", |_, w| {
            late_events(w)
        }),
        Claim::always("credits do not deadlock", |_, w| progress(w)),
        Claim::always("credits do not overrun", |_, w| capacity(w)),
        Claim::always("no byte is lost, repeated or reordered", |_, w| bytes(w)),
        Claim::always("nothing fails without a fault", |_, w| calm(w)),
    ]
}

fn deadlines(world: &Native) -> bool {
    let bounded = |socket: &Socket| {
        socket.state() == State::Closed || socket.connection.poll_timeout().is_some()
    };
    world.out.wrong != Some(Wrong::DeadlineIgnored)
        && world.out.now < HORIZON
        && world.sockets.iter().all(bounded)
}

fn teardown(world: &Native) -> bool {
    let follows = |socket: &Socket| match socket.state() {
        // A caller that waits for a socket with nothing under way has been told why.
        State::Closed => socket.connection.end_of_input().is_some(),
        // Only a reset of our own keeps its link, to say so.
        State::Closing if socket.connection.is_orphaned() => true,
        _ => socket.failure().is_none(),
    };
    world.out.wrong != Some(Wrong::ErrorIgnored) && world.sockets.iter().all(follows)
}

fn is_linkless(socket: &Socket) -> bool {
    matches!(socket.state(), State::Backoff | State::Closed)
}

fn ownership(world: &Native) -> bool {
    let held = |socket: &Socket| usize::from(socket.link.is_some()) + socket.retired.len();
    let living = (world.out.fabric.endpoints.iter()).filter(|endpoint| endpoint.lives());
    world.out.wrong != Some(Wrong::FreedTwice)
        && (world.sockets.iter()).all(|socket| socket.link.is_none() == is_linkless(socket))
        && world.sockets.iter().map(held).sum::<usize>() == living.count()
}

fn late_events(world: &Native) -> bool {
    let late = [
        LinkEvent::AddrResolved,
        LinkEvent::RouteResolved,
        LinkEvent::Established,
        LinkEvent::Fault(Cause::Reset),
    ];
    let ignores = |socket: &Socket| {
        let mut connection = socket.connection.clone();
        let mut actions =
            (late.iter()).map(|late| connection.handle_link_event(world.out.now, *late));
        actions.all(|action| action.is_none()) && connection == socket.connection
    };
    (world.sockets.iter().filter(|socket| is_linkless(socket))).all(ignores)
}

fn progress(world: &Native) -> bool {
    // Whether a heartbeat that was asked for now would be posted at once.
    let can_ping = |socket: &Socket| {
        let (mut socket, mut out) = (socket.clone(), world.out.clone());
        let id = socket.link.unwrap();
        socket.command(&mut out, PeerCommand::Ping);
        !out.fabric.endpoints[id].outbox.is_empty()
    };
    let served = |(writer, reader): (&Socket, &Socket)| {
        let (_, send_shut) = writer.connection.shut();
        let ended = reader.connection.ended() || !send_shut;
        // A reader that is behind may hold data back, but never a heartbeat.
        let behind = writer.unsent() > 0 && !reader.inbound.is_empty();
        let over = writer.connection.is_complete();
        !writer.asking && can_ping(writer) && !over && (behind || (writer.unsent() == 0 && ended))
    };
    if !(world.is_whole() && world.at_rest()) {
        return true;
    }
    let client = world.client();
    let mirrored = client.between.map(|(here, there)| (there, here));
    let server = (world.sockets.iter().find(|other| other.between == mirrored)).unwrap();
    [(client, server), (server, client)].into_iter().all(served)
}

fn capacity(world: &Native) -> bool {
    let shape = world.out.shape;
    let depth = usize::from(shape.depth());
    let queues = |(_, qp): (&Socket, &Endpoint)| {
        let completions = qp.completions.len() - usize::from(qp.failed).min(qp.completions.len());
        qp.sends.len() <= depth && usize::from(qp.receives) <= depth && completions <= 2 * depth
    };
    let within = |socket: &Socket| {
        !matches!(socket.failure(), Some(Cause::Protocol(_)))
            && socket.inbound.len() <= shape.data_credits.into()
    };
    world.out.wrong != Some(Wrong::NoReceive)
        && world.links().all(queues)
        && world.sockets.iter().all(within)
}

fn bytes(world: &Native) -> bool {
    let endpoints = &world.out.fabric.endpoints;
    let complete = |socket: &Socket| {
        let connection = &socket.connection;
        let Some((here, there)) = socket.between else {
            return true;
        };
        let unread: usize = socket.inbound.iter().map(|payload| payload.len()).sum();
        let all_here = socket.read + unread as u8 == endpoints[there].written;
        let all_there = endpoints[here].written == endpoints[there].arrived;
        let end_of_file = connection.end_of_input() == Some(Ok(()));
        let spliced = socket.link.is_some_and(|id| id != here);
        !spliced
            && (connection.is_orphaned() || connection.unread() == unread)
            && (connection.is_orphaned() || !end_of_file || all_here)
            && (connection.phase() != Phase::Finished || connection.ended() && all_there)
            && connection.sent().delivered <= endpoints[there].arrived.into()
    };
    world.out.wrong != Some(Wrong::Byte) && world.sockets.iter().all(complete)
}

fn calm(world: &Native) -> bool {
    world.out.disturbed || (world.sockets.iter()).all(|socket| socket.failure().is_none())
}
