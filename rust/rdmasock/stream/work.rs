// SPDX-License-Identifier: GPL-2.0

//! A stream's work items, which do all that happens unasked.

use super::locked::Locked;
use super::roaming::RoamingRole;
use super::shared::{LinkStage, SharedStream};
use super::{completions, setup, successor};
use crate::clock;
use crate::link::{Link, LinkNews};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::work::Runnable;
use proto::connection::Action;
use rdma::SendBuffer;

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
            // This may be the run that the timer was for, and it may be early.
            locked.timer = None;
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
    let now = clock::now();
    let stream = locked.stream;
    locked.connection.count_crowd(|| stream.crowd(now));
    let idle = locked.connection.handle_timeout(now);
    let allowance = idle.then(|| locked.send_buffer.trim());
    let mut ring = None;
    if let Some(link) = locked.link.established() {
        if idle {
            link.pace.handle_idle();
        }
        if let Some(mut qp) = link.endpoint.qp_mut() {
            ring = idle.then(|| qp.narrow());
            qp.sweep();
        }
        if link.pace.poll_timeout().is_some_and(|due| due <= now) {
            locked.hurry_completions();
        }
    }
    locked.follow_up();
    if successor::is_due(&locked, notified) {
        locked.stream.setup_work.wake();
    }
    locked.setting_up = false;
    drop(locked);
    drop((allowance, ring));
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
        locked = completions::take_in_work_item(locked);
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

/// Also says whether the peer has notified the stream.
fn handle_command(mut locked: Locked<'_>) -> (Locked<'_>, bool) {
    let Some(connector) = &locked.stream.connector else {
        return (locked, false);
    };
    let Some((settings, command)) = connector.membership.take_command() else {
        return (locked, false);
    };
    (locked.alarm, locked.was_steady) = (connector.membership.alarm().or(locked.alarm), false);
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
        self.stream.destroy_work.forget_timer();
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
