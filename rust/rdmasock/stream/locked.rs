// SPDX-License-Identifier: GPL-2.0

//! Holding a stream's spinlock, and carrying out what its `Connection` decides that does not sleep.

use super::front::Status;
use super::message::DataMessage;
use super::receive_buffer::ReceiveBuffer;
use super::shared::{LinkStage, SharedStream, StreamState, MAX_ABANDONED, MAX_LINKS};
use super::timeout::Timeout;
use super::{completions, growth};
use crate::explain::local;
use crate::link::{AddressWatchers, CountedLink, Link};
use crate::memory::ChargedBuffer;
use crate::{clock, log};
use core::ops::{Deref, DerefMut};
use kernel::prelude::*;
use kernel::sync::SpinLockGuard;
use knet::wait_queue::WaitQueue;
use proto::cause::{Cause, Ending};
use proto::connection::{Phase, State};
use proto::time::{earliest, Duration, Time};
use proto::window::WIDE_ORDER;
use proto::wire::Violation;

/// How long an acceptor leaves the disconnect to the connector, after a stream has ended well.
const DISCONNECT_PATIENCE: Duration = Duration::from_millis(10);

/// A stream's spinlock, held. Before it is let go, a link that has ended is retired and then the
/// status is published. So no caller can see an error whose teardown has not been queued.
pub(super) struct Locked<'a> {
    pub(super) stream: &'a SharedStream,
    state: SpinLockGuard<'a, KBox<StreamState>>,
}

impl<'a> Locked<'a> {
    pub(super) fn new(stream: &'a SharedStream) -> Self {
        let mut locked = Self::with_old_options(stream);
        locked.refresh_options();
        locked
    }

    /// For a caller that has passed on any change of the options.
    #[inline]
    pub(super) fn with_old_options(stream: &'a SharedStream) -> Self {
        let state = stream.state.lock();
        Self { stream, state }
    }

    /// `SOL_SOCKET` options change with no word to the protocol.
    pub(super) fn refresh_options(&mut self) {
        let options = self.front.as_ref().map(|front| front.options());
        if let Some(options) = options.filter(|options| *options != self.connection.options) {
            self.connection.options = options;
        }
    }

    /// Runs `f` without the lock.
    pub(super) fn unlocked<R>(self, f: impl FnOnce() -> R) -> (Self, R) {
        let stream = self.stream;
        drop(self);
        let result = f();
        (Self::with_old_options(stream), result)
    }

    /// The same, for a caller that owns a direction, which `is_reader` or not, and only copies. What
    /// has changed is published afterwards, unless a caller of the other direction could be waiting.
    pub(super) fn copying<R>(mut self, is_reader: bool, f: impl FnOnce() -> R) -> (Self, R) {
        let is_told = |status: &Status| match is_reader {
            true => status.writable,
            false => status.received == self.connection.received(),
        };
        self.state.has_changed =
            !(self.is_steady() && self.published.as_ref().is_some_and(is_told));
        let (mut locked, result) = self.unlocked(f);
        locked.state.has_changed = true;
        (locked, result)
    }

    /// Sleeps without the lock until `queue` is woken. That may be by the device's interrupt, and then
    /// this takes the completions itself.
    pub(super) fn sleep(self, queue: &WaitQueue, timeout: &mut Timeout) -> Result<Self> {
        timeout.check()?;
        let wakeups = queue.wakeups();
        let link = self
            .link
            .as_established()
            .filter(|_| completions::suit_caller(&self));
        let claim = link.and_then(|link| link.endpoint.qp()?.claim());
        let mut sleep = || timeout.spend(|left| queue.wait(wakeups, left));
        let (mut locked, (slept, is_interrupt)) = self.unlocked(|| match claim {
            Some(claim) => claim.sleep(queue, sleep),
            None => (sleep(), false),
        });
        if is_interrupt {
            locked = completions::take_in_caller(locked);
        }
        slept.map(|()| locked)
    }

    /// Sleeps on `queue` until another thread may no longer own its direction. As with TCP's lock,
    /// even a call that must not block waits for that, whatever its timeout.
    pub(super) fn wait_for_owner(mut self, queue: &WaitQueue) -> Result<Self> {
        self.contended = true;
        let wakeups = queue.wakeups();
        let (locked, slept) = self.unlocked(|| queue.wait_killable(wakeups));
        slept.map(|()| locked)
    }

    /// Follows the end of a thread's ownership of a direction.
    pub(super) fn wake_contenders(&mut self) {
        if core::mem::take(&mut self.contended) {
            self.stream.readers.wake_all();
            self.stream.writers.wake_all();
        }
    }

    /// Posts what is due.
    #[inline(always)]
    pub(super) fn transmit(&mut self) {
        let state = &mut **self;
        if let Some(link) = state.link.established() {
            let posted = link.transmit(&mut state.connection, &state.send_buffer);
            self.check(posted);
        }
    }

    /// Does what may have become due, after anything but a caller's own bytes has changed.
    pub(super) fn follow_up(&mut self) {
        self.transmit();
        self.set_timer();
        self.count_bytes();
        growth::ask(self);
    }

    /// Has the work item run by the next deadline.
    #[inline(always)]
    pub(super) fn set_timer(&mut self) {
        let unsignalled = (self.link.as_established()).and_then(|link| link.pace.poll_timeout());
        // That is a tick or two away, and the work item then looks at the other deadlines.
        if (unsignalled.zip(self.timer)).is_none_or(|(due, set)| due < set) {
            self.advance_timer(unsignalled);
        }
    }

    fn advance_timer(&mut self, unsignalled: Option<Time>) {
        let deadline = earliest([self.connection.poll_timeout(), unsignalled]);
        if deadline.is_some_and(|deadline| self.timer.is_none_or(|set| deadline < set)) {
            self.timer = deadline;
            clock::wake_by(&self.stream.work, clock::now(), deadline);
        }
    }

    /// Gets the sends completed that were posted without asking for that.
    pub(super) fn hurry_completions(&mut self) {
        let link = self.link.established();
        if let Some(link) = link.filter(|link| link.pace.poll_timeout().is_some()) {
            link.pace.handle_prompt();
            self.connection.prompt();
        }
    }

    /// Fails the link, if a call on it has failed.
    pub(super) fn check(&mut self, result: Result) {
        if let Err(error) = result {
            self.connection.handle_fault(clock::now(), local(error));
        }
    }

    /// Fails the stream, if a message that has been counted as received could not be kept.
    pub(super) fn check_kept(&mut self, result: Result) {
        if let Err(error) = result {
            self.connection.abort(local(error));
        }
    }

    /// Counts one more link, unless the socket has all that it may.
    pub(super) fn add_link(&mut self) -> Option<CountedLink> {
        let owner = &self.stream.owner;
        // An old link keeps its memory until it has been destroyed, and in a cgroup that it has filled
        // the next small allocation would call the OOM killer. The kernel's sockets are in none.
        let waits = self.short_of_memory && !owner.memory.owner.kernel;
        let (most, abandoned) = (if waits { 1 } else { MAX_LINKS }, owner.abandoned());
        if owner.links() >= most + abandoned || abandoned >= MAX_ABANDONED {
            return None;
        }
        self.links += 1;
        Some(owner.add_link())
    }

    /// Gives `buffer` to the link, if that is still there.
    #[inline(always)]
    pub(super) fn post_receive(&mut self, buffer: ChargedBuffer) {
        if let Some(link) = self.link.established() {
            let posted = link.post_receive(buffer);
            self.check(posted);
        }
    }

    /// Has done with a data message, whose credit goes back with the next that is sent.
    #[inline(always)]
    pub(super) fn repost(&mut self, DataMessage { buffer, placed }: DataMessage) {
        self.post_receive(buffer);
        self.connection.handle_released();
        if let Some((region, _)) = placed {
            self.connection.handle_region_released();
            if let Some(mut qp) = (self.link.established()).and_then(|it| it.endpoint.qp_mut()) {
                qp.put_back_region(region);
            }
            growth::ask(self);
        }
    }

    /// The same, and that is sent now if it is due.
    #[inline(always)]
    pub(super) fn release(&mut self, message: DataMessage) {
        self.repost(message);
        self.transmit();
    }

    /// Moves the backlog to `buffer`, which the caller has taken out. The lock is let go for each
    /// message that is merged.
    #[inline]
    pub(super) fn absorb_backlog(self, buffer: &mut ReceiveBuffer) -> Self {
        match self.backlog.is_empty() {
            true => self,
            false => self.merge_backlog(buffer),
        }
    }

    fn merge_backlog(mut self, buffer: &mut ReceiveBuffer) -> Self {
        // The other end could keep a loop going that ran until the backlog was empty.
        for _ in 0..self.backlog.len() {
            self.advance_backlog(buffer);
            let Some(message) = self.backlog.pop() else {
                break;
            };
            let (memory, node) = (&self.stream.owner.memory, self.numa_node);
            let widen = (self.connection.window())
                .is_some_and(|window| window.widens(message.buffer.order()));
            let wider = || widen.then(|| memory.largest(WIDE_ORDER..=WIDE_ORDER, node))?;
            let pushed;
            (self, pushed) = self.unlocked(|| buffer.push(message, wider));
            match pushed {
                // It keeps its size, so that a link which no one reads stays small.
                Ok(Some(spare)) => self.release(spare.into()),
                other => self.check_kept(other.map(drop)),
            }
        }
        self
    }

    /// Moves the backlog to `buffer` as far as that needs no copy.
    fn advance_backlog(&mut self, buffer: &mut ReceiveBuffer) {
        while let Some(message) = self.backlog.pop_if(|message| !buffer.would_merge(message)) {
            self.check_kept(buffer.push_whole(message));
        }
    }

    /// Queues a data message that has arrived. It goes to the backlog if a reader has the receive
    /// buffer, or if it may have to be copied.
    #[inline(always)]
    pub(super) fn keep(&mut self, message: DataMessage) {
        let state = &mut **self;
        let queued = match &mut state.receive_buffer {
            Some(buffer) if state.backlog.is_empty() && !buffer.would_merge(&message) => {
                buffer.push_whole(message)
            }
            _ => state.backlog.push(message),
        };
        self.check_kept(queued);
    }

    /// Ends the caller's ownership of the receiving direction.
    #[inline]
    pub(super) fn put_back(&mut self, mut buffer: KBox<ReceiveBuffer>) {
        if !self.backlog.is_empty() {
            self.advance_backlog(&mut buffer);
        }
        self.receive_buffer = Some(buffer);
        if !self.backlog.is_empty() {
            self.stream.work.wake();
        }
        self.wake_contenders();
    }

    /// Has `link` destroyed in the background.
    pub(super) fn retire(&mut self, link: KBox<Link>) {
        // The ring has a place for every link that the socket may have.
        let _ = self.retired.push(link);
        self.stream.destroy_work.wake();
    }

    /// The same, once the other end has disconnected or has had its time for that. If both ends did so
    /// at once, the connection managers would need four messages and not two.
    fn retire_after_disconnect(&mut self, mut link: KBox<Link>) {
        let work = &self.stream.destroy_work;
        link.endpoint.hand_to(work.clone());
        match link.endpoint.id().has_ended() {
            true => work.wake(),
            false => work.wake_within(DISCONNECT_PATIENCE.0),
        }
        let _ = self.retired.push(link);
    }

    pub(super) fn retire_successor(&mut self) {
        if let Some(link) = self
            .roaming
            .as_mut()
            .and_then(|roaming| roaming.successor.take_link())
        {
            self.retire(link);
        }
    }

    /// If the link or the connect has ended, tells the peer and retires the link. This is the one
    /// way in which either ends.
    #[inline]
    pub(super) fn handle_ending(&mut self) {
        if let Some(ending) = self.connection.poll_ending() {
            self.end_link(ending);
        }
    }

    #[cold]
    fn end_link(&mut self, ending: Ending) {
        if self.traced != sys::RDMASOCK_SOCKET_STATE_BACKOFF
            && !matches!(ending, Ending::Suspended(_))
        {
            self.trace(sys::RDMASOCK_SOCKET_STATE_TEARING_DOWN);
        }
        self.log(ending);
        self.stream
            .traffic()
            .for_each(|traffic| traffic.count_ending(ending));
        if let Some(membership) = self.stream.membership() {
            let link = self
                .link
                .get()
                .filter(|_| matches!(ending, Ending::Failed(_) | Ending::Suspended(_)));
            let neighbour = link.and_then(|link| link.neighbour(&*self.stream.peers.net().ok()?));
            membership.report(|peer, cx, id| peer.handle_ending(cx, id, ending, neighbour));
        }
        let is_passive =
            ending == Ending::Clean && self.stream.connector.is_none() && self.connection.ended();
        let link = self.link.take();
        if self.is_closed() {
            self.retire_successor();
        }
        match link {
            // On iWARP the connector may still be waiting for a receipt.
            Some(link) if is_passive && !link.endpoint.id().quirks().completes_early => {
                self.retire_after_disconnect(link)
            }
            Some(link) => {
                self.short_of_memory = ending == Ending::Retry(local(ENOMEM));
                self.retire(link);
            }
            // It frees the send buffer, even if there is no link.
            None if self.is_closed() => self.stream.destroy_work.wake(),
            None => {}
        }
        if let Ending::Suspended(_) = ending {
            self.set_timer();
        }
    }

    /// Adds what has moved since the last call to the totals.
    pub(super) fn count_bytes(&mut self) {
        let (sent, received) = (self.connection.released(), self.connection.received());
        let before = core::mem::replace(&mut self.counted, (sent, received));
        for traffic in self.stream.traffic() {
            traffic.count_bytes(
                sent.saturating_sub(before.0),
                received.saturating_sub(before.1),
            );
        }
    }

    /// Tells the client's record when the link has come or gone.
    fn tell_client(&mut self) {
        let linked = matches!(self.link, LinkStage::Established(_))
            || self.connection.state() == State::Resuming;
        match (
            &self.stream.client,
            core::mem::replace(&mut self.client_linked, linked),
            linked,
        ) {
            (Some(client), false, true) => client.link_made(),
            (Some(client), true, false) => {
                let net = &self.stream.peers.weak_net;
                if client.link_ended(net, self.connection.phase().failure()) {
                    // Nothing lists one client's links.
                    net.get().inspect(|net| AddressWatchers::notify(net, None));
                }
            }
            _ => {}
        }
    }

    /// Logs an ending that the caller cannot be told of, or whose errno does not give the cure.
    #[inline(never)]
    fn log(&self, ending: Ending) {
        let of_link = self.link.get().and_then(|link| link.endpoint.id().remote());
        let Some(remote) = self.roaming.as_ref().and(self.stream.remote).or(of_link) else {
            return;
        };
        let lost = self.connection.sent().undelivered();
        match (ending, self.connection.phase(), self.stream.membership()) {
            (Ending::Retry(Cause::Protocol(Violation::BeegfsOnly)), _, Some(membership)) => {
                log::beegfs_server(remote, membership.chosen_name());
            }
            (Ending::Retry(cause), _, Some(_)) if cause == local(ENOBUFS) => {
                let memory = &self.stream.owner.memory;
                log::own_memory_limit(memory.owner.uid, remote, memory.limit().name);
            }
            // After a reset the other end did not want the rest.
            (_, Phase::Failed(Cause::Reset), _) => {}
            (_, Phase::Failed(cause), _) if self.connection.is_orphaned() && lost > 0 => {
                log::data_dropped(lost, remote, cause);
            }
            _ => {}
        }
    }

    /// Records that the socket is now in this `enum rdmasock_socket_state`.
    pub(super) fn trace(&mut self, to: u32) {
        let from = core::mem::replace(&mut self.traced, to);
        if from != to {
            self.was_steady = false;
            sys::rsk_trace_transition(self.stream.owner.id, self.stream.owner.epoch(), from, to);
        }
    }

    /// Whether nothing but the moving of bytes can have changed the status since it was published.
    #[inline]
    fn is_steady(&self) -> bool {
        self.was_steady && self.is_flowing()
    }

    /// Whether it has its link, and nothing has begun to end.
    #[inline]
    fn is_flowing(&self) -> bool {
        self.connection.is_steady() && self.link.as_established().is_some()
    }

    fn settle(&mut self) {
        let (readable, writable) = match self.is_steady() {
            true => (self.is_readable(), self.is_writable()),
            false => return self.settle_fully(),
        };
        let state = &mut **self.state;
        let (received, drained) = (state.connection.received(), state.connection.unread() == 0);
        let Some(status) = &mut state.published else {
            return self.settle_fully();
        };
        let wakes_readers = (status.received, status.readable) != (received, readable);
        let wakes_writers = status.writable != writable;
        if !wakes_readers && !wakes_writers && status.drained == drained {
            return;
        }
        (status.received, status.drained) = (received, drained);
        (status.readable, status.writable) = (readable, writable);
        if let Some(front) = &state.front {
            front.bytes_moved(status);
        }
        if wakes_readers {
            self.stream.readers.wake_all();
        }
        if wakes_writers {
            self.stream.writers.wake_all();
        }
    }

    #[inline(never)]
    fn settle_fully(&mut self) {
        self.handle_ending();
        self.tell_client();
        self.trace(self.state_number());
        self.was_steady = self.is_flowing();
        let status = self.status();
        if self.published != Some(status) {
            self.publish(status);
        }
    }

    fn publish(&mut self, new: Status) {
        let (stream, old) = (self.stream, self.published.replace(new));
        if new.stopped && old.is_none_or(|old| !old.stopped) {
            stream.membership().inspect(|membership| membership.leave());
            if let (Some(register), Some(roaming)) = (&stream.register, &self.roaming) {
                register.remove(roaming.key.id);
            }
            stream.work.stop();
            stream.setup_work.stop();
            stream.growth_work.stop();
            stream.destroy_work.stop();
        }
        if !new.delivering {
            self.orphan = None;
        }
        self.front
            .as_ref()
            .inspect(|front| front.status_changed(&new));
        let for_all = |status: Status| {
            (
                status.phase,
                status.ended,
                status.receive_shut,
                status.send_shut,
            )
        };
        let for_readers = |status: Status| (for_all(status), status.received, status.readable);
        let for_writers = |status: Status| (for_all(status), status.writable, status.delivering);
        if old.map(for_readers) != Some(for_readers(new)) {
            stream.readers.wake_all();
        }
        if old.map(for_writers) != Some(for_writers(new)) {
            stream.writers.wake_all();
        }
    }

    /// Fails if the socket has connected anew, which a call that was begun before must not miss.
    pub(super) fn check_attached(&self) -> Result {
        self.front.as_ref().map(drop).ok_or(ECONNRESET)
    }

    /// Whether the stream has no link, and will get none.
    pub(super) fn is_closed(&self) -> bool {
        self.connection.state() == State::Closed
    }
}

impl Deref for Locked<'_> {
    type Target = StreamState;

    fn deref(&self) -> &StreamState {
        &self.state
    }
}

impl DerefMut for Locked<'_> {
    fn deref_mut(&mut self) -> &mut StreamState {
        let state = &mut **self.state;
        state.has_changed = true;
        state
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.has_changed {
            self.settle();
            self.state.has_changed = false;
        }
    }
}
