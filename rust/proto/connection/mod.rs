// SPDX-License-Identifier: GPL-2.0

//! The rules of one stream: how it gets a link, moves its bytes, closes and fails.
//!
//! ```text
//! Backoff → ResolvingAddr → ResolvingRoute → Connecting → Established → Closing → Closed
//!    ↑            any error or deadline of these three ↓      ↑
//!    └─────────────────────────────────────────────────┘  Accepting, Resuming
//! ```
//!
//! A link is never repaired. A failed attempt returns to `Backoff`, and the next makes a new
//! link. A resumable stream whose link fails is `Resuming` until it is given another, which leads to
//! the same socket. Any other failure leads to `Closed`, from which there is no way on: a stream is
//! never continued on another server, so the caller's next connect makes a new [`Connection`].
//!
//! Whoever drives a connection holds the bytes and the device. It passes events to the
//! `handle_*` methods, and after each it asks the `poll_*` methods what to post, whether to
//! destroy the link, and when to call again. The module does that, and so does the model check.

mod attempt;
mod link;
mod resumption;
mod types;

pub use link::LinkProtocol;
pub use types::{
    Action, Disposition, LinkEvent, Phase, SendOffsets, SendRoom, State, StreamOptions, WriteError,
};

use crate::cause::{Cause, Ending};
use crate::dialect::{Backlog, Transmit};
use crate::pace::MAX_WINDOW;
use crate::peer::PeerCommand;
use crate::settings::{PeerSettings, Setting};
use crate::time::{earliest, Duration, Time};
use crate::watchdog::Limits;
use crate::window::{Window, DATA_CREDITS};
use crate::wire::{Header, RegionOffer, Side, Violation};
use attempt::{Attempt, AttemptStep};
use core::ops::RangeInclusive;
use resumption::{Resumption, Suspension};

/// How long an accepted request may take to become a connection. It covers two
/// retransmissions of the reply.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a closed stream waits for its data to move, or for the other end to close too.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a reset may take to be acknowledged.
const RESET_TIMEOUT: Duration = Duration::from_secs(2);
/// TCP's shortest retransmission timeout, before which it never applies `TCP_USER_TIMEOUT`.
/// It leaves time to ask for a receipt.
const MIN_USER_TIMEOUT: Duration = Duration::from_millis(200);
/// How long `MSG_MORE` and `TCP_CORK` hold data back, as on TCP.
const CORK: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[expect(clippy::large_enum_variant, reason = "this crate does not allocate")]
// A tag of its own is quicker to test than one that is hidden in a field.
#[repr(u8)]
enum LinkState {
    /// With the deadline of the connect.
    Backoff(Time),
    Attempt(Attempt),
    /// With a deadline while it is being accepted or closed.
    Up(LinkProtocol, Option<Time>),
    Suspended(Suspension),
    Closed,
}

/// The rules of one stream. See [the module](self).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Connection {
    /// The socket's options, which may be changed at any time.
    pub options: StreamOptions,
    phase: Phase,
    link: LinkState,
    /// What [`Self::poll_ending`] has yet to give.
    ending: Option<Ending>,
    /// The peer has turned heartbeats off.
    unwatched: bool,
    /// The largest `enum ib_mtu` that a listener has said it takes.
    mtu: Option<u8>,
    /// There is one if both ends have agreed that the stream may change its link.
    resumption: Option<Resumption>,
    sent: SendOffsets,
    /// When the bytes to send last made progress, or began to wait.
    advanced: Time,
    received: u64,
    unread: usize,
    /// The other end has sent all that it will.
    ended: bool,
    /// The other end has last said that its address is about to move.
    other_drains: bool,
    receive_shut: bool,
    send_shut: bool,
    /// No caller is left.
    orphaned: bool,
    /// Until when a message that is not full is held back.
    corked: Option<Time>,
}

/// Getting a link, and losing it.
impl Connection {
    /// A stream that waits for its peer, which has `settings`, to allow an attempt.
    pub fn connect(now: Time, options: StreamOptions, settings: &PeerSettings) -> Self {
        let timeout = (options.user_timeout).unwrap_or(settings.duration(Setting::Connect));
        Self::new(options, LinkState::Backoff(now + timeout))
    }

    /// A stream whose request a listener has taken.
    pub fn accept(now: Time, options: StreamOptions, link: LinkProtocol) -> Self {
        Self {
            resumption: link.resumption(Side::Acceptor),
            ..Self::new(options, LinkState::Up(link, Some(now + ACCEPT_TIMEOUT)))
        }
    }

    fn new(options: StreamOptions, link: LinkState) -> Self {
        Self {
            options,
            phase: Phase::Connecting,
            link,
            ending: None,
            unwatched: false,
            mtu: None,
            resumption: None,
            sent: SendOffsets::default(),
            advanced: Time::default(),
            received: 0,
            unread: 0,
            ended: false,
            other_drains: false,
            receive_shut: false,
            send_shut: false,
            orphaned: false,
            corked: None,
        }
    }

    /// Takes the peer's settings, and its command if it has one.
    pub fn handle_command(
        &mut self,
        now: Time,
        settings: &PeerSettings,
        command: Option<PeerCommand>,
    ) -> Option<Action> {
        self.unwatched = settings.enabled(Setting::Heartbeat).is_none();
        match (command?, &mut self.link) {
            (PeerCommand::Attempt(ip), LinkState::Backoff(deadline)) => {
                let attempt = Attempt::new(now, settings.attempt_timeout(), *deadline);
                self.link = LinkState::Attempt(attempt);
                return Some(Action::ResolveAddr(ip));
            }
            (PeerCommand::Abandon, _) => self.retry(Ending::Abandoned),
            // The heartbeat waited behind the data, so the data may be all that is stuck.
            (PeerCommand::Fail(Cause::Heartbeat), _) if self.sent.posted > self.sent.completed => {
                self.abort(Cause::Stalled);
            }
            (PeerCommand::Fail(cause), _) => self.abort(cause),
            (PeerCommand::Ping, LinkState::Up(link, _)) => link.ping(),
            _ => {}
        }
        None
    }

    /// Takes an event of the connection manager. The completions that came before it must have
    /// been handled, or a disconnect would overtake the end of the data.
    pub fn handle_link_event(&mut self, now: Time, event: LinkEvent) -> Option<Action> {
        match (event, &mut self.link) {
            (LinkEvent::Fault(cause), _) => self.handle_fault(now, cause),
            (LinkEvent::Established, LinkState::Up(link, _)) => {
                link.flow.handle_established();
                self.open();
            }
            (_, LinkState::Attempt(attempt)) => {
                let (step, action) = match (attempt.step, event) {
                    (AttemptStep::ResolvingAddr, LinkEvent::AddrResolved) => {
                        (AttemptStep::ResolvingRoute, Action::ResolveRoute)
                    }
                    (AttemptStep::ResolvingRoute, LinkEvent::RouteResolved) => {
                        (AttemptStep::Connecting, Action::Connect(self.mtu))
                    }
                    (AttemptStep::Connecting, LinkEvent::Established) => {
                        return Some(Action::ReadReply)
                    }
                    _ => return None,
                };
                attempt.begin(now, step);
                return Some(action);
            }
            _ => {}
        }
        None
    }

    /// The reply to our request is good. If the peer no longer wants the link, as
    /// [`crate::peer::PeerMachine::linked`] says, the attempt is abandoned.
    pub fn handle_reply(&mut self, link: LinkProtocol, wanted: bool) {
        if wanted && self.state() == State::Connecting {
            self.resumption = link.resumption(Side::Connector);
            self.link = LinkState::Up(link, None);
            self.open();
        } else {
            self.retry(Ending::Abandoned);
        }
    }

    /// The link has failed, whatever the source of the error.
    pub fn handle_fault(&mut self, now: Time, cause: Cause) {
        match (&self.link, self.outcome()) {
            (LinkState::Attempt(_), _) => {
                if let Cause::Mtu(mtu) = cause {
                    self.mtu = Some(mtu);
                }
                self.retry(Ending::Retry(cause));
            }
            // An end that has all of the stream need not wait for us to see its last ack.
            (_, Some(outcome)) if cause.is_disconnect() => self.end(outcome),
            (LinkState::Up(_, linger), _) => {
                let (patience, linger) = (self.patience(cause), *linger);
                // A listener that has not heard from us in time takes its reply back.
                let cause = if cause.is_rejection() {
                    Cause::Reset
                } else {
                    cause
                };
                match patience {
                    Some(patience) => self.suspend(Suspension {
                        cause,
                        until: now + patience,
                        linger,
                    }),
                    None => self.abort(cause),
                }
            }
            _ => {}
        }
    }

    /// Fails the stream at once, with no further attempt and no word to the other end. One that is
    /// settled has lost nothing, and only ends.
    pub fn abort(&mut self, cause: Cause) {
        if self.state() == State::Closed {
            return;
        } else if self.is_settled() {
            return self.end(Ok(()));
        }
        self.ending = Some(match self.phase {
            Phase::Connecting => Ending::GaveUp(cause),
            _ => Ending::Failed(cause),
        });
        self.link = LinkState::Closed;
        self.phase = match self.phase {
            Phase::Connecting => Phase::GaveUp(cause),
            Phase::Open => Phase::Failed(cause),
            first => first,
        };
    }

    /// Says once that the link, if there is one, must be destroyed and the peer told why. This
    /// must be asked before any caller is shown the stream's state.
    pub fn poll_ending(&mut self) -> Option<Ending> {
        self.ending.take()
    }

    /// Whether [`Self::poll_ending`] would say so.
    pub fn has_ending(&self) -> bool {
        self.ending.is_some()
    }

    /// Does what is due by `now`. Returns whether the link has just become idle, so that spare
    /// buffers should be freed.
    pub fn handle_timeout(&mut self, now: Time) -> bool {
        let due = |deadline: Option<Time>| deadline.is_some_and(|deadline| deadline <= now);
        self.corked.take_if(|until| *until <= now);
        let (limits, unacknowledged_too_long) = (self.limits(), due(self.send_deadline()));
        let expired = due(self.state_deadline());
        match &mut self.link {
            LinkState::Attempt(attempt) if expired && now < attempt.connect_deadline => {
                self.retry(Ending::Retry(Cause::Timeout));
            }
            LinkState::Suspended(Suspension { cause, .. })
                if expired || unacknowledged_too_long =>
            {
                let cause = *cause;
                self.abort(cause);
            }
            _ if expired => self.abort(Cause::Timeout),
            LinkState::Up(link, _) if self.phase == Phase::Open => {
                let idle = link.handle_timeout(now, &self.sent);
                if unacknowledged_too_long {
                    self.abort(Cause::Stalled);
                } else if limits.is_some_and(|limits| link.is_stalled(now, limits)) {
                    self.handle_fault(now, Cause::Stalled);
                } else if due(self.resumption.as_ref().and_then(Resumption::poll_timeout)) {
                    self.ask_for_count();
                }
                return idle;
            }
            _ => {}
        }
        false
    }

    /// Asks `crowd` how many links there are between the two nodes, if that matters now.
    pub fn count_crowd(&mut self, crowd: impl FnOnce() -> usize) {
        if let Some(known) = self.link_mut().and_then(|link| link.crowd.as_mut()) {
            *known = crowd();
        }
    }

    /// When [`Self::handle_timeout`] is next due.
    pub fn poll_timeout(&self) -> Option<Time> {
        let Some(link) = self.link().filter(|_| self.is_open()) else {
            return earliest([
                self.state_deadline(),
                self.send_deadline().filter(|_| self.is_open()),
            ]);
        };
        earliest([
            self.state_deadline(),
            self.send_deadline(),
            self.corked.filter(|_| self.sent.unsent() > 0),
            link.poll_timeout(&self.sent, self.limits()),
            self.resumption.as_ref().and_then(Resumption::poll_timeout),
        ])
    }

    fn open(&mut self) {
        if let (Phase::Connecting, LinkState::Up(_, deadline)) = (self.phase, &mut self.link) {
            (self.phase, *deadline) = (Phase::Open, None);
        }
    }

    fn retry(&mut self, ending: Ending) {
        if let LinkState::Attempt(attempt) = self.link {
            self.link = LinkState::Backoff(attempt.connect_deadline);
            self.ending = Some(ending);
        }
    }

    /// How the link ends, if the dialect has no more to say and all data has been acknowledged.
    fn outcome(&self) -> Option<Result<(), Cause>> {
        self.last_word().filter(|_| self.sent.queued() == 0)
    }

    /// How the link ends once its sends have arrived, if it has no more to say.
    #[inline]
    fn last_word(&self) -> Option<Result<(), Cause>> {
        match &self.resumption {
            Some(resumption) if self.is_open() => (resumption.other_is_settled(&self.sent)
                && resumption.has_told(self.count()))
            .then_some(Ok(())),
            _ => self.link()?.flow.outcome(),
        }
    }

    fn end(&mut self, outcome: Result<(), Cause>) {
        if let Err(cause) = outcome {
            return self.abort(cause);
        }
        if self.is_open() {
            (self.phase, self.sent.delivered) = (Phase::Finished, self.sent.written);
        }
        (self.link, self.ending) = (LinkState::Closed, Some(Ending::Clean));
    }

    fn state_deadline(&self) -> Option<Time> {
        match self.link {
            LinkState::Backoff(deadline) => Some(deadline),
            LinkState::Attempt(attempt) => Some(attempt.deadline()),
            LinkState::Up(_, deadline) => deadline,
            LinkState::Suspended(Suspension { until, linger, .. }) => {
                earliest([Some(until), linger])
            }
            LinkState::Closed => None,
        }
    }

    /// When `TCP_USER_TIMEOUT` runs out.
    fn send_deadline(&self) -> Option<Time> {
        let timeout = self.options.user_timeout?.max(MIN_USER_TIMEOUT);
        (self.sent.undelivered() > 0).then_some(self.advanced + timeout)
    }

    /// Those of the link's watchdog, if it is on.
    fn limits(&self) -> Option<Limits> {
        let keepalive = self.options.keepalive;
        (!self.unwatched || keepalive.is_some()).then_some(self.link()?.limits(keepalive))
    }
}

/// Going on over another link.
impl Connection {
    /// Whether the stream is open or about to be, and may be given another link.
    pub fn is_resumable(&self) -> bool {
        self.resumption.is_some() && matches!(self.phase, Phase::Connecting | Phase::Open)
    }

    /// Makes `link` the stream's, in place of any that it has. The two ends must have proved to each
    /// other that they are this stream's. The link has only the receives for control messages, and
    /// this says how many more to post. It gives none if the stream has no use for a link.
    ///
    /// Nothing more of the old link may be handled, and it is to be destroyed.
    pub fn handle_successor(&mut self, mut link: LinkProtocol) -> Option<usize> {
        let linger = match self.link {
            _ if !self.is_resumable() || !link.flow.is_resumable() => return None,
            LinkState::Up(_, linger) | LinkState::Suspended(Suspension { linger, .. }) => linger,
            _ => return None,
        };
        self.rewind();
        let resumption = self.resumption.as_ref()?;
        let credits = DATA_CREDITS.saturating_sub(resumption.held);
        link.flow.take_over(credits, self.ended);
        link.flow.set_draining(resumption.draining);
        if self.send_shut {
            link.flow.finish();
        }
        self.link = LinkState::Up(link, linger);
        self.open();
        Some(credits.into())
    }

    /// Has the other end say how much it has, if bytes are kept until it does. A writer that can get
    /// no memory calls this.
    pub fn ask_for_count(&mut self) {
        if let (Some(resumption), LinkState::Up(link, _)) = (&mut self.resumption, &mut self.link) {
            if resumption.ask(&self.sent) {
                link.flow.ping();
            }
        }
    }

    fn patience(&self, cause: Cause) -> Option<Duration> {
        let resumption = self.resumption.as_ref()?;
        // The connector may have had a reply whose confirmation the port has missed.
        let may_be_open = self.is_open() || (self.is_resumable() && cause.is_port_fault());
        (resumption.patience(cause))
            .filter(|_| may_be_open && !resumption.other_is_settled(&self.sent))
    }

    fn suspend(&mut self, suspension: Suspension) {
        self.rewind();
        self.link = LinkState::Suspended(suspension);
        self.ending = Some(Ending::Suspended(suspension.cause));
    }

    fn rewind(&mut self) {
        if let Some(resumption) = &mut self.resumption {
            resumption.rewind(&mut self.sent);
        }
    }

    /// Whether each end has all of the other's stream, and this one knows that.
    fn is_settled(&self) -> bool {
        let is_delivered = |resumption: &Resumption| resumption.is_delivered(&self.sent);
        self.ended && self.resumption.as_ref().is_some_and(is_delivered)
    }

    /// See [`resumption`].
    fn count(&self) -> u64 {
        self.received + u64::from(self.ended) + u64::from(self.is_settled())
    }
}

/// Moving bytes over the link.
impl Connection {
    /// The next work request to post, if one is due. A message's payload starts at the offset
    /// that was [`SendOffsets::posted`], from which the device has `room` for some bytes.
    /// The posted receives have sizes of `receive_orders`.
    ///
    /// Call it until it gives none, or the send queue is full.
    pub fn poll_transmit(
        &mut self,
        room: impl Into<SendRoom>,
        receive_orders: RangeInclusive<u8>,
    ) -> Option<Transmit> {
        if self.is_at_rest() {
            return None;
        }
        let room = room.into();
        let backlog = Backlog {
            len: self.sent.unsent(),
            gatherable: room.gatherable,
            placeable: room.placeable,
            largest_placement: room.largest_placement,
            corked: self.corked.is_some(),
            busy: self.sent.posted > self.sent.completed,
        };
        // While data waits, the credits for it will bring a count.
        if backlog.len == 0 && !self.is_writable() {
            self.ask_for_count();
        }
        let (count, is_settled) = (self.count(), self.is_settled());
        let LinkState::Up(link, _) = &mut self.link else {
            return None;
        };
        if is_settled
            && (self.resumption.as_ref()).is_some_and(|resumption| !resumption.has_told(count))
        {
            link.flow.prompt();
        }
        let mut transmit = link.poll_transmit(backlog, receive_orders);
        let finished = link.flow.finished();
        let over = (link.is_quiet() || (is_settled && link.in_flight == 0)) && !link.reposting;
        match (&mut transmit, self.last_word()) {
            (
                Some(Transmit::Send {
                    payload, header, ..
                }),
                _,
            ) => {
                self.sent.posted += *payload as u64;
                if let Some(resumption) = &mut self.resumption {
                    header[Header::LEN..Header::COUNTED_LEN].copy_from_slice(&count.to_le_bytes());
                    resumption.tell(count, finished);
                }
            }
            (None, Some(outcome)) if over => self.end(outcome),
            _ => {}
        }
        transmit
    }

    /// Whether [`Self::poll_transmit`] is sure to do nothing. That is so most times that it is due.
    #[inline(always)]
    pub fn is_at_rest(&self) -> bool {
        self.sent.unsent() == 0
            && self.link().is_some_and(LinkProtocol::is_at_rest)
            && self.is_writable()
    }

    /// The oldest work request has completed. It carried `payload` bytes of the stream.
    pub fn handle_completion(&mut self, now: Time, payload: usize) {
        let delivered = self.sent.delivered;
        if let LinkState::Up(link, _) = &mut self.link {
            link.handle_completion(now, payload, &mut self.sent);
            if let Some(resumption) = &mut self.resumption {
                resumption.update(now, &mut self.sent);
            }
        }
        self.note_progress(now, delivered);
        if payload > 0 && self.orphaned {
            self.linger(now + ORPHAN_TIMEOUT);
        }
    }

    /// Takes a message that has arrived.
    pub fn handle_message(&mut self, now: Time, message: &[u8]) -> Disposition {
        self.handle_arrival(now, message, false)
    }

    /// The same, for one that has invalidated the key of the oldest region on offer. The bytes that
    /// it adds to [`Self::received`] are the start of that region.
    pub fn handle_placed_message(&mut self, now: Time, message: &[u8]) -> Disposition {
        self.handle_arrival(now, message, true)
    }

    fn handle_arrival(&mut self, now: Time, message: &[u8], placed: bool) -> Disposition {
        let LinkState::Up(link, _) = &mut self.link else {
            return Disposition::Repost;
        };
        let (limit, delivered) = (self.options.receive_buffer, self.sent.delivered);
        let mut handled = link.handle_message(now, message, &mut self.sent, limit);
        if handled.is_ok_and(|received| received.placed != placed) {
            handled = Err(Violation::Region);
        }
        if let (Ok(received), Some(resumption)) = (handled, &mut self.resumption) {
            let count = message[Header::LEN..]
                .first_chunk()
                .map_or(0, |count| u64::from_le_bytes(*count));
            handled = resumption
                .handle_count(now, count, &mut self.sent, link.flow.ended())
                .map(|()| received);
        }
        let received = match handled {
            Ok(received) => received,
            Err(violation) => {
                self.abort(Cause::Protocol(violation));
                return Disposition::Repost;
            }
        };
        let unwanted = received.payload > 0 && self.receive_shut && self.send_shut;
        let keep = received.payload > 0 && !unwanted;
        if unwanted {
            link.flow.released();
        }
        link.reposting = !keep;
        let over = link.flow.outcome().is_some() && link.is_quiet();
        self.ended |= link.flow.ended();
        self.other_drains = received.draining;
        self.received += received.payload as u64;
        self.unread += if keep { received.payload } else { 0 };
        if let Some(resumption) = &mut self.resumption {
            resumption.held += u8::from(keep);
        }
        self.note_progress(now, delivered);
        if received.reset {
            self.abort(Cause::Reset);
        } else if unwanted && !over {
            self.reset(now);
        } else {
            // A message can overtake the confirmation of our reply.
            self.open();
        }
        if keep {
            Disposition::Keep
        } else {
            Disposition::Repost
        }
    }

    /// `delivered` is the offset that had been delivered before.
    fn note_progress(&mut self, now: Time, delivered: u64) {
        if self.sent.delivered > delivered {
            self.advanced = now;
        }
    }

    /// Tells the other end whether the stream's address here is about to move to another server.
    pub fn set_draining(&mut self, draining: bool) {
        if let Some(resumption) = &mut self.resumption {
            resumption.draining = draining;
        }
        if let Some(link) = self.link_mut() {
            link.flow.set_draining(draining);
        }
    }

    /// See [`Disposition::Repost`].
    pub fn handle_reposted(&mut self) {
        if let Some(link) = self.link_mut() {
            link.reposting = false;
        }
    }

    /// See [`Disposition::Keep`].
    #[inline]
    pub fn handle_released(&mut self) {
        if let Some(resumption) = &mut self.resumption {
            resumption.held = resumption.held.saturating_sub(1);
        }
        if let Some(link) = self.link_mut() {
            link.flow.released();
        }
    }

    /// Goes with [`Self::handle_released`], if that message's payload was in a region.
    pub fn handle_region_released(&mut self) {
        if let Some(link) = self.link_mut() {
            link.flow.region_released();
        }
    }

    /// How many regions are offered or unread, if another may be offered now.
    pub fn regions_in_use(&self) -> Option<usize> {
        let link = self.link().filter(|_| self.is_open())?;
        link.flow.regions_in_use()
    }

    /// Offers a region, whose registration has just been posted.
    pub fn offer_region(&mut self, offer: RegionOffer) {
        if let Some(link) = self.link_mut() {
            link.flow.offer_region(offer);
        }
    }

    /// Whether the other end may write to any region. If not, those that were offered can go.
    pub fn offers_regions(&self) -> bool {
        self.link().is_some_and(|link| link.flow.offers_regions())
    }

    /// How many bytes wait for their sends to complete, if nothing else does.
    pub fn unhurried_bytes(&self) -> Option<usize> {
        let link = self.link().filter(|link| link.window.is_some())?;
        let is_at_ease = self.is_open() && !self.send_shut && self.sent.unsent() == 0;
        (is_at_ease && self.is_writable() && link.flow.has_receipt()).then(|| self.sent.queued())
    }

    /// How many of its work requests have not completed.
    pub fn in_flight(&self) -> usize {
        self.link().map_or(0, |link| link.in_flight)
    }

    /// Has a message sent, whether or not one is due.
    pub fn prompt(&mut self) {
        if let Some(link) = self.link_mut() {
            link.flow.prompt();
        }
    }

    /// Whether a receive is on its way back to the device. No message may be handled meanwhile.
    pub fn is_reposting(&self) -> bool {
        self.link().is_some_and(|link| link.reposting)
    }

    /// How large the receives should be, if their size can change.
    pub fn window(&self) -> Option<&Window> {
        self.link()?.window.as_ref()
    }

    /// Whether the link has done its job, so that a disconnect now is no error.
    pub fn is_complete(&self) -> bool {
        self.outcome().is_some()
    }

    fn link(&self) -> Option<&LinkProtocol> {
        match &self.link {
            LinkState::Up(link, _) => Some(link),
            _ => None,
        }
    }

    fn link_mut(&mut self) -> Option<&mut LinkProtocol> {
        match &mut self.link {
            LinkState::Up(link, _) => Some(link),
            _ => None,
        }
    }
}

/// The callers' side.
impl Connection {
    /// How many bytes may be written now, if [`Self::check_write`] allows any.
    #[inline]
    pub fn write_room(&self) -> usize {
        match self.is_open() {
            true => self.send_room(),
            false => 0,
        }
    }

    /// Fails if nothing may be written. A write that has `begun` can no longer be refused, so if it
    /// is out of turn the stream fails.
    #[inline]
    pub fn check_write(&mut self, begun: bool) -> Result<(), WriteError> {
        if self.is_open() && self.link().is_some_and(|link| !link.flow.may_write()) {
            if !begun {
                return Err(WriteError::OutOfTurn);
            }
            self.abort(Cause::Protocol(Violation::Crossed));
        }
        match self.phase {
            Phase::Open if !self.send_shut => Ok(()),
            Phase::Connecting => Ok(()),
            Phase::Open | Phase::Finished => Err(WriteError::Shut),
            Phase::GaveUp(cause) | Phase::Failed(cause) => Err(WriteError::Failed(cause)),
        }
    }

    /// `len` more bytes wait to be sent. [`Self::check_write`] must just have succeeded.
    pub fn handle_write(&mut self, now: Time, len: usize) {
        match &mut self.link {
            LinkState::Up(link, _) => link.busy = Some(now),
            LinkState::Suspended(_) => {}
            _ => return,
        }
        if self.sent.undelivered() == 0 {
            self.advanced = now;
        }
        self.sent.written += len as u64;
    }

    /// Holds back a message that is not full, for a while, since the writer has more.
    pub fn cork(&mut self, now: Time) {
        let until = self.corked.filter(|until| now < *until);
        self.corked = Some(until.unwrap_or(now + CORK));
    }

    /// Lets such a message go.
    pub fn uncork(&mut self) {
        self.corked = None;
    }

    /// The reader has taken `len` bytes.
    pub fn handle_read(&mut self, len: usize) {
        self.unread = self.unread.saturating_sub(len);
    }

    /// What a reader gets after the bytes that have arrived: the end of the file, an error, or
    /// none if it must wait.
    pub fn end_of_input(&self) -> Option<Result<(), Cause>> {
        match self.phase.failure() {
            Some(cause) if !self.ended => Some(Err(cause)),
            _ => (self.ended || self.receive_shut).then_some(Ok(())),
        }
    }

    /// Ends receiving, sending or both, or calls a connect off. Returns false if the stream is
    /// over already.
    pub fn shutdown(&mut self, receive: bool, send: bool) -> bool {
        match self.phase {
            Phase::Connecting => self.abort(Cause::Reset),
            Phase::Open => {
                self.receive_shut |= receive;
                self.send_shut |= send;
                if let Some(link) = self.link_mut().filter(|_| send) {
                    link.flow.finish();
                }
            }
            _ => return false,
        }
        true
    }

    /// The last caller has gone. The link stays until its data has arrived, unless the close is
    /// `abortive` or, as on TCP, leaves data unread.
    pub fn close(&mut self, now: Time, abortive: bool) {
        self.orphaned = true;
        if self.is_open() && !self.is_settled() && (abortive || self.unread > 0) {
            self.receive_shut = true;
            self.reset(now);
        } else {
            self.shutdown(true, true);
            self.linger(now + ORPHAN_TIMEOUT);
        }
    }

    /// Gives the connection up. The reset follows the data that has been posted.
    fn reset(&mut self, now: Time) {
        self.linger(now + RESET_TIMEOUT);
        match (self.phase, &mut self.link) {
            (Phase::Open, LinkState::Up(link, _)) => {
                link.flow.reset();
                self.phase = Phase::Failed(Cause::Reset);
            }
            (_, LinkState::Suspended(_)) => self.abort(Cause::Reset),
            _ => {}
        }
    }

    fn linger(&mut self, until: Time) {
        if let (
            Phase::Open,
            LinkState::Up(_, linger) | LinkState::Suspended(Suspension { linger, .. }),
        ) = (self.phase, &mut self.link)
        {
            *linger = Some(until);
        }
    }

    fn send_room(&self) -> usize {
        self.send_buffer().saturating_sub(self.kept())
    }

    /// About the most bytes that may be kept.
    pub fn send_buffer(&self) -> usize {
        let link = self.link().filter(|_| self.options.send_buffer_grows);
        let window = link.map_or(0, |link| link.flow.their_window());
        self.options.send_buffer.max(window.min(MAX_WINDOW))
    }
}

/// Questions.
impl Connection {
    /// Where the stream is.
    pub fn phase(&self) -> Phase {
        self.phase
    }

    /// Whether the stream has been connected, and has neither ended nor failed.
    pub fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Open)
    }

    /// Whether bytes can flow both ways, and nothing has begun to end.
    #[inline]
    pub fn is_steady(&self) -> bool {
        let is_ending = self.ended | self.receive_shut | self.send_shut | self.has_ending();
        self.is_open() && matches!(self.link, LinkState::Up(_, None)) && !is_ending
    }

    /// Where the link is.
    pub fn state(&self) -> State {
        match self.link {
            LinkState::Backoff(_) => State::Backoff,
            LinkState::Attempt(attempt) => match attempt.step {
                AttemptStep::ResolvingAddr => State::ResolvingAddr,
                AttemptStep::ResolvingRoute => State::ResolvingRoute,
                AttemptStep::Connecting => State::Connecting,
            },
            LinkState::Up(..) if matches!(self.phase, Phase::Connecting) => State::Accepting,
            LinkState::Up(_, None) => State::Established,
            LinkState::Up(_, Some(_)) => State::Closing,
            LinkState::Suspended(_) => State::Resuming,
            LinkState::Closed => State::Closed,
        }
    }

    /// How far our direction has come.
    pub fn sent(&self) -> SendOffsets {
        self.sent
    }

    /// The offset before which no byte will be sent again. It never falls.
    pub fn released(&self) -> u64 {
        match self.resumption {
            Some(_) => self.sent.delivered,
            None => self.sent.completed,
        }
    }

    /// How many written bytes must still be kept.
    pub fn kept(&self) -> usize {
        (self.sent.written - self.released()) as usize
    }

    /// How many bytes have arrived.
    pub fn received(&self) -> u64 {
        self.received
    }

    /// How many bytes wait to be read.
    pub fn unread(&self) -> usize {
        self.unread
    }

    /// Whether the other end has sent all that it will.
    pub fn ended(&self) -> bool {
        self.ended
    }

    /// Whether the other end has last said that its address is about to move.
    pub fn other_drains(&self) -> bool {
        self.other_drains
    }

    /// Whether the caller has ended receiving, and sending.
    pub fn shut(&self) -> (bool, bool) {
        (self.receive_shut, self.send_shut)
    }

    /// Whether the last caller has gone.
    pub fn is_orphaned(&self) -> bool {
        self.orphaned
    }

    /// Whether a third of the send buffer is free, as TCP requires for `POLLOUT`.
    #[inline]
    pub fn is_writable(&self) -> bool {
        let kept = self.kept();
        // The send buffer is no smaller than the option, which is quicker to find.
        self.options.send_buffer.saturating_sub(kept) > kept / 2 || self.send_room() > kept / 2
    }

    /// Whether the other end waits for our reader, though there are receives to spare.
    pub fn awaits_reader(&self) -> bool {
        self.unread > 0 && self.link().is_some_and(|link| link.flow.awaits_reader())
    }

    /// Whether the stream is open, and its data or its end has yet to be acknowledged.
    pub fn is_delivering(&self) -> bool {
        let flushed = |link: &LinkProtocol| link.flow.finished() && link.is_quiet();
        self.is_open()
            && !match &self.resumption {
                Some(resumption) => resumption.is_delivered(&self.sent),
                None => self.send_shut && self.link().is_some_and(flushed),
            }
    }

    /// When the other end last gave a sign of life, while there is a link.
    pub fn heard(&self) -> Option<Time> {
        self.link().map(|link| link.heard)
    }

    /// How many data messages we may send, and the other end may, while there is a link.
    pub fn credits(&self) -> Option<(u32, u32)> {
        self.link().map(|link| link.flow.credits())
    }
}
