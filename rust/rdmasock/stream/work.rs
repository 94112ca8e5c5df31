// SPDX-License-Identifier: GPL-2.0

//! A stream's work items, which do all that happens unasked.

use super::locked::Locked;
use super::roaming::RoamingRole;
use super::shared::{LinkStage, SharedStream};
use super::{setup, successor};
use crate::clock;
use crate::link::{Link, LinkNews};
use crate::memory::ChargedBuffer;
use crate::orphans::Orphan;
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::work::Runnable;
use proto::cause::Cause;
use proto::connection::{Action, Disposition};
use proto::time::Time;
use proto::window::Window;
use rdma::{Completion, SendBuffer};

/// Passes the link's events and completions, the peer's commands and the time to the connection.
///
/// It sends and answers the heartbeats. It takes only spinlocks and waits for no memory, so
/// neither a caller that gets no processor nor another stream's connect can hold it up.
pub(super) struct StreamWork(pub(super) Arc<SharedStream>);

/// Does the same in its place until the stream has a link, since the steps to that sleep. Later it
/// makes that link's successors.
pub(super) struct SetupWork(pub(super) Arc<SharedStream>);

impl Runnable for StreamWork {
    fn run(&self) {
        self.0.owner.memory.owner.act(|| {
            let mut locked = Locked::new(&self.0);
            locked.deferred = locked.setting_up || locked.needs_setup();
            match locked.deferred {
                true => self.0.setup_work.wake(),
                false => process(locked),
            }
        });
    }
}

impl Runnable for SetupWork {
    fn run(&self) {
        self.0.owner.memory.owner.act(|| {
            let mut locked = Locked::new(&self.0);
            let deferred = core::mem::take(&mut locked.deferred);
            locked.setting_up = locked.needs_setup();
            if locked.setting_up {
                return process(setup::answer_request(locked));
            } else if deferred {
                self.0.work.wake();
            }
            drop(successor::advance(locked));
        });
    }
}

fn process(mut locked: Locked<'_>) {
    successor::adopt(&mut locked);
    let (mut locked, notified) = handle_command(handle_home(handle_link(locked)));
    let idle = locked.connection.handle_timeout(clock::now());
    let allowance = idle.then(|| locked.send_buffer.trim());
    locked.transmit();
    locked.set_timer();
    locked.count_bytes();
    if successor::is_due(&locked, notified) {
        locked.stream.setup_work.wake();
    }
    locked.setting_up = false;
    drop(locked);
    drop(allowance);
}

/// A resumable stream ends with the address that it was accepted at, wherever its link is.
fn handle_home(mut locked: Locked<'_>) -> Locked<'_> {
    let Some(RoamingRole::Acceptor { watch, .. }) =
        locked.roaming.as_ref().map(|roaming| &roaming.role)
    else {
        return locked;
    };
    match watch.news(&locked.stream.peers.weak_net) {
        Some(LinkNews::Fault(cause)) => locked.connection.abort(cause),
        Some(LinkNews::Drained(drained)) => locked.connection.set_draining(drained),
        None => {}
    }
    locked.handle_ending();
    locked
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
        let news = (locked.link.get()).and_then(|link| link.news(&locked.stream.peers.weak_net));
        // What arrived before the event can still be read.
        locked = take_completions(locked);
        match news.filter(|_| locked.link.get().is_some()) {
            Some(LinkNews::Fault(cause)) => {
                locked.connection.handle_fault(clock::now(), cause);
                locked.handle_ending();
                return locked;
            }
            Some(LinkNews::Drained(drained))
                if locked.stream.connector.is_none() && locked.roaming.is_none() =>
            {
                locked.connection.set_draining(drained);
            }
            _ => {}
        }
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
            Completion::Failed(status) => failed(&mut locked, now, status),
        }
        let released = locked.connection.released();
        if let Some((membership, heard)) = locked.stream.membership().zip(locked.connection.heard())
        {
            membership.set_heard(heard, released + locked.connection.received());
        }
        locked.send_buffer.release(released);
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
    if payload > 0 && locked.orphan.is_some() {
        locked.orphan = Some(Orphan::progressed(now));
    }
}

fn received(mut locked: Locked<'_>, now: Time, mut message: ChargedBuffer) -> Locked<'_> {
    locked.messages_received += 1;
    if let Some(link) = locked.link.established() {
        link.endpoint.message_arrived();
    }
    let drained = locked.connection.other_drains();
    let disposition = locked.connection.handle_message(now, message.filled());
    if let Some(membership) = locked.stream.membership() {
        if locked.connection.other_drains() != drained {
            membership.report(|peer, cx, id| peer.handle_drain_notice(cx, id, !drained));
        }
    }
    if disposition == Disposition::Keep {
        let queued = locked.backlog.push(message);
        locked.check_kept(queued);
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

fn failed(locked: &mut Locked<'_>, now: Time, status: u32) {
    let (stream, mut cause) = (locked.stream, Cause::Completion(status));
    if !locked.connection.is_complete() {
        sys::rsk_trace_completion_error(stream.owner.id, stream.owner.epoch(), status);
        let link = locked.link.get().zip(stream.peers.net().ok());
        cause = link
            .and_then(|(link, net)| link.local_cause(&net))
            .unwrap_or(cause);
    }
    locked.connection.handle_fault(now, cause);
}

/// Also says whether the peer has notified the stream.
fn handle_command(mut locked: Locked<'_>) -> (Locked<'_>, bool) {
    let Some(connector) = &locked.stream.connector else {
        return (locked, false);
    };
    let Some((settings, command)) = connector.membership.take_command() else {
        return (locked, false);
    };
    locked.alarm = connector.membership.alarm().or(locked.alarm);
    let action = locked
        .connection
        .handle_command(clock::now(), &settings, command);
    if let Some(Action::ResolveAddr(ip)) = action {
        locked = setup::begin_attempt(locked, connector, ip);
    }
    locked.handle_ending();
    (locked, true)
}

/// Destroys a stream's failed links in the background, because `rdma_destroy_id()` can block.
#[pin_data]
pub(super) struct DestroyWork {
    stream: Arc<SharedStream>,
    /// Those for which that would take minutes. They wait here for their events, and hold no thread.
    #[pin]
    abandoned: Mutex<KVec<KBox<Link>>>,
}

impl DestroyWork {
    pub(super) fn new(stream: Arc<SharedStream>) -> Result<Arc<Self>> {
        let init = pin_init!(Self { stream, abandoned <- new_mutex!(KVec::new()) });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Destroys the links that can be, and returns how many. `retired` is one more.
    fn destroy(&self, retired: Option<KBox<Link>>) -> usize {
        let (mut abandoned, work) = (self.abandoned.lock(), &self.stream.destroy_work);
        let before = abandoned.len() + usize::from(retired.is_some());
        abandoned.retain(|link| !link.abandon(work));
        if let Some(mut link) = retired {
            if !link.abandon(work) {
                // With no memory for that, it is waited for here.
                let _ = abandoned.push(link, GFP_KERNEL_ACCOUNT);
            }
        }
        before - abandoned.len()
    }
}

impl Runnable for DestroyWork {
    fn run(&self) {
        let mut locked = Locked::new(&self.stream);
        let link = locked.retired.pop();
        // With the last link go the bytes that it did not send.
        let unsent = (locked.is_closed())
            .then(|| core::mem::replace(&mut locked.send_buffer, SendBuffer::NONE));
        let (mut locked, destroyed) = locked.unlocked(|| {
            drop(unsent);
            knet::context::without_io(|| self.destroy(link))
        });
        locked.links -= destroyed;
        if !locked.retired.is_empty() {
            self.stream.destroy_work.wake();
        }
    }
}
