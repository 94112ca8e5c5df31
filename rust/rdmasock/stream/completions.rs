// SPDX-License-Identifier: GPL-2.0

//! Passing a link's completions to its connection. The work item does that, and so does a caller
//! that an interrupt has woken.

use super::locked::Locked;
use super::message::DataMessage;
use crate::clock;
use crate::memory::{ChargedBuffer, ChargedRegion};
use crate::orphans::Orphan;
use proto::cause::Cause;
use proto::connection::Disposition;
use proto::time::Time;
use proto::window::Window;
use rdma::Completion;

/// Who takes the completions.
#[derive(Clone, Copy, PartialEq)]
enum Taker {
    WorkItem,
    /// It keeps the lock throughout, since it could wait long for a processor while it let go.
    Caller,
}

pub(super) fn take_in_work_item(locked: Locked<'_>) -> Locked<'_> {
    if let Some(qp) = (locked.link.as_established()).and_then(|link| link.endpoint.qp()) {
        qp.serve_interrupt();
    }
    let mut locked = take(locked, Taker::WorkItem);
    // If a reader has the buffer, the backlog is left to it.
    let has_backlog = !locked.backlog.is_empty();
    if let Some(mut buffer) = locked.receive_buffer.take_if(|_| has_backlog) {
        locked = locked.absorb_backlog(&mut buffer);
        locked.put_back(buffer);
    }
    locked
}

/// Whether a caller that is about to sleep could take them. It does not change a receive's size, so
/// it leaves alone a link whose receives must shrink.
pub(super) fn suit_caller(locked: &Locked<'_>) -> bool {
    let orders = (locked.link.get()).and_then(|link| link.endpoint.qp()?.receive().orders());
    let wanted = locked.connection.window().map(Window::wanted);
    (orders.zip(wanted)).is_none_or(|(orders, wanted)| *orders.end() <= wanted)
}

/// For a caller that has claimed the interrupt, and has been woken by it.
pub(super) fn take_in_caller(mut locked: Locked<'_>) -> Locked<'_> {
    // Otherwise the work item is in the middle of a message, or there is another link by now. The
    // completion queue's own work item then soon takes over.
    let is_free = !locked.connection.is_reposting();
    let link = locked.link.established().filter(|_| is_free);
    let Some(qp) = link.and_then(|link| link.endpoint.qp()) else {
        return locked;
    };
    qp.serve();
    let mut locked = take(locked, Taker::Caller);
    let has_backlog = !locked.backlog.is_empty();
    if let Some(buffer) = locked.receive_buffer.take_if(|_| has_backlog) {
        locked.put_back(buffer);
    }
    locked.follow_up();
    locked
}

fn take(mut locked: Locked<'_>, taker: Taker) -> Locked<'_> {
    let (now, mut any) = (clock::now(), false);
    // All that can be waiting now. A pass that stopped only at an empty queue could be kept going
    // by the other end.
    for _ in 0..(locked.link.established()).map_or(0, |link| link.most_completions()) {
        let Some(completion) = locked.link.established().and_then(|link| link.poll()) else {
            break;
        };
        any = true;
        match completion {
            Completion::Registered => {}
            Completion::Read => locked.connection.handle_completion(now, 0),
            Completion::Sent(payload) => sent(&mut locked, now, payload),
            Completion::Received(buffer) => locked = received(locked, now, (buffer, None), taker),
            Completion::Placed(buffer, region) => {
                locked = received(locked, now, (buffer, Some(region)), taker);
            }
            Completion::Failed(status) => failed(&mut locked, now, status),
        }
        if locked.connection.has_ending() {
            note_progress(&mut locked);
            locked.handle_ending();
        }
    }
    if any {
        note_progress(&mut locked);
    }
    locked
}

fn note_progress(locked: &mut Locked<'_>) {
    let released = locked.connection.released();
    if let Some((membership, heard)) = locked.stream.membership().zip(locked.connection.heard()) {
        membership.set_heard(heard, released + locked.connection.received());
    }
    locked.send_buffer.release(released);
}

fn sent(locked: &mut Locked<'_>, now: Time, payload: usize) {
    locked.messages_sent += 1;
    locked.connection.handle_completion(now, payload);
    if let Some(link) = locked.link.established() {
        link.pace.handle_completion(now, payload);
    }
    if payload > 0 && locked.orphan.is_some() {
        locked.orphan = Some(Orphan::progressed(now));
    }
}

#[inline(always)]
fn received(
    mut locked: Locked<'_>,
    now: Time,
    (mut buffer, region): (ChargedBuffer, Option<ChargedRegion>),
    taker: Taker,
) -> Locked<'_> {
    let state = &mut *locked;
    let connection = &mut state.connection;
    state.messages_received += 1;
    let (drained, before) = (connection.other_drains(), connection.received());
    let disposition = match region {
        Some(_) => connection.handle_placed_message(now, buffer.filled()),
        None => connection.handle_message(now, buffer.filled()),
    };
    let payload = (connection.received() - before) as usize;
    if let Some(link) = state.link.established() {
        link.endpoint.message_arrived();
        if payload > 0 && connection.window().is_some_and(Window::is_bulk) {
            link.pace.handle_bulk(now, payload);
        }
    }
    if let Some(membership) = locked.stream.membership() {
        if locked.connection.other_drains() != drained {
            membership.report(|peer, cx, id| peer.handle_drain_notice(cx, id, !drained));
        }
    }
    if disposition == Disposition::Keep {
        let placed = region.map(|mut region| {
            region.set_len(payload);
            (region, payload)
        });
        locked.keep(DataMessage { buffer, placed });
        return locked;
    }
    let wanted = locked.connection.window().map(Window::wanted);
    if let Some(wanted) = wanted.filter(|it| *it != buffer.order() && taker == Taker::WorkItem) {
        let (memory, node) = (&locked.stream.owner.memory, locked.numa_node);
        (locked, buffer) = locked.unlocked(|| memory.resize(buffer, wanted, node));
    }
    locked.post_receive(buffer);
    locked.connection.handle_reposted();
    locked
}

fn failed(locked: &mut Locked<'_>, now: Time, status: u32) {
    let (stream, mut cause) = (locked.stream, Cause::Completion(status));
    if !locked.connection.is_complete() {
        sys::rsk_trace_completion_error(stream.owner.id, stream.owner.epoch(), status);
        let link = locked.link.get().zip(stream.peers.net().ok());
        cause = link
            .and_then(|(link, net)| link.explain_failure(&net))
            .unwrap_or(cause);
    }
    locked.connection.handle_fault(now, cause);
}
