// SPDX-License-Identifier: GPL-2.0

//! A stream's work items, which do all that happens unasked.

use super::locked::Locked;
use super::setup;
use super::shared::{LinkStage, SharedStream};
use crate::clock;
use crate::explain::local;
use crate::memory::ChargedBuffer;
use crate::orphans::Orphan;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::work::Runnable;
use proto::cause::Cause;
use proto::connection::{Action, Disposition};
use proto::time::Time;
use proto::window::Window;
use rdma::{Completion, SendBuffer};

/// Passes the link's events and completions, the peer's commands and the time to the connection.
///
/// It sends and answers the heartbeats. For a link that is established it takes only spinlocks
/// and waits for no memory, so a caller that gets no processor cannot hold it up.
pub(super) struct StreamWork(pub(super) Arc<SharedStream>);

impl Runnable for StreamWork {
    fn run(&self) {
        self.0.owner.memory.owner.act(|| {
            let locked = setup::answer_request(Locked::new(&self.0));
            let mut locked = handle_command(handle_link(locked));
            let idle = locked.connection.handle_timeout(clock::now());
            let allowance = idle.then(|| locked.send_buffer.trim());
            locked.transmit();
            locked.set_timer();
            drop(locked);
            drop(allowance);
        });
    }
}

fn handle_link(mut locked: Locked<'_>) -> Locked<'_> {
    loop {
        let event;
        (locked, event) = match &mut locked.link {
            LinkStage::Established(link) => {
                let event = link.endpoint.event();
                (locked, event)
            }
            _ => setup::next_event(locked),
        };
        if let Some(event) = &event {
            let owner = &locked.stream.owner;
            sys::rsk_trace_cm_event(owner.id, owner.epoch(), event.kind, event.status);
        }
        // What arrived before the event can still be read.
        locked = take_completions(locked);
        let Some(event) = event else { return locked };
        locked = setup::handle_event(locked, &event);
        locked.handle_ending();
    }
}

fn take_completions(mut locked: Locked<'_>) -> Locked<'_> {
    let now = clock::now();
    // All that can be waiting now. A pass that stopped only at an empty queue could be kept going
    // by the other end.
    for _ in 0..locked
        .link
        .established()
        .map_or(0, |link| link.most_completions())
    {
        let Some(completion) = locked.link.established().and_then(|link| link.poll()) else {
            break;
        };
        match completion {
            Completion::Registered => {}
            Completion::Read => locked.connection.handle_completion(now, 0),
            Completion::Sent(payload) => sent(&mut locked, now, payload),
            Completion::Received(message) => locked = received(locked, now, message),
            Completion::Failed(status) => failed(&mut locked, status),
        }
        if let Some((membership, heard)) = locked.stream.membership().zip(locked.connection.heard())
        {
            membership.set_heard(heard);
        }
        locked.handle_ending();
    }
    // If a reader has the buffer, the backlog is left to it.
    let has_backlog = !locked.backlog.is_empty();
    if let Some(mut buffer) = locked.receive_buffer.take_if(|_| has_backlog) {
        locked = locked.absorb_backlog(&mut buffer);
        locked.put_back(buffer);
    }
    locked
}

fn sent(locked: &mut Locked<'_>, now: Time, payload: usize) {
    locked.messages_sent += 1;
    locked.connection.handle_completion(now, payload);
    if payload > 0 {
        let completed = locked.connection.sent().completed;
        locked.send_buffer.release(completed);
        if locked.orphan.is_some() {
            locked.orphan = Some(Orphan::progressed(now));
        }
    }
}

fn received(mut locked: Locked<'_>, now: Time, mut message: ChargedBuffer) -> Locked<'_> {
    locked.messages_received += 1;
    if let Some(link) = locked.link.established() {
        link.endpoint.message_arrived();
    }
    if locked.connection.handle_message(now, message.filled()) == Disposition::Keep {
        let queued = locked.backlog.push(message);
        locked.check(queued);
        return locked;
    }
    let wanted = locked.connection.window().map(Window::wanted);
    if let Some(wanted) = wanted.filter(|wanted| *wanted != message.order()) {
        let (memory, node) = (&locked.stream.owner.memory, locked.numa_node);
        (locked, message) = locked.unlocked(|| memory.resize(message, wanted, node));
    }
    locked.post_receive(message);
    locked.connection.handle_reposted();
    locked
}

fn failed(locked: &mut Locked<'_>, status: u32) {
    let (stream, mut cause) = (locked.stream, Cause::Completion(status));
    if !locked.connection.is_complete() {
        sys::rsk_trace_completion_error(stream.owner.id, stream.owner.epoch(), status);
        // A driver may fail its queue pairs as their interface is deleted, and only later say
        // that the device has gone. The other end is not to be blamed for that.
        let link = locked.link.get().zip(stream.peers.net().ok());
        if link.is_some_and(|(link, net)| link.interface_is_gone(&net)) {
            cause = local(ENETDOWN);
        }
    }
    locked.connection.handle_fault(cause);
}

fn handle_command(mut locked: Locked<'_>) -> Locked<'_> {
    let Some(connector) = &locked.stream.connector else {
        return locked;
    };
    let Some((settings, command)) = connector.membership.take_command() else {
        return locked;
    };
    let action = locked
        .connection
        .handle_command(clock::now(), &settings, command);
    if let Some(Action::ResolveAddr(ip)) = action {
        locked = setup::begin_attempt(locked, connector, ip);
    }
    locked.handle_ending();
    locked
}

/// Destroys a stream's failed links in the background, because `rdma_destroy_id()` can block.
pub(super) struct DestroyWork(pub(super) Arc<SharedStream>);

impl Runnable for DestroyWork {
    fn run(&self) {
        let mut locked = Locked::new(&self.0);
        while let Some(link) = locked.retired.pop() {
            // With the last link go the bytes that it did not send.
            let unsent = (locked.is_closed())
                .then(|| core::mem::replace(&mut locked.send_buffer, SendBuffer::NONE));
            (locked, ()) = locked.unlocked(|| knet::context::without_io(|| drop((link, unsent))));
            locked.links -= 1;
        }
    }
}
