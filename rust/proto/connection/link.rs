// SPDX-License-Identifier: GPL-2.0

//! What a connection keeps about a link whose dialect is agreed.

use super::resumption::Resumption;
use super::SendOffsets;
use crate::dialect::{AnyFlow, Backlog, Received, Transmit};
use crate::message_limit::MessageLimit;
use crate::time::{earliest, Duration, Time};
use crate::watchdog::{crowded_idle, Limits, Watchdog, WatchdogAction};
use crate::window::Window;
use crate::wire::{Proposal, Side, Terms, Violation};
use core::ops::RangeInclusive;

/// After this long with no data, the buffers shrink to their first size.
const IDLE: Duration = Duration::from_secs(10);
/// The least time between two requests for a receipt: that of TCP's delayed acknowledgements.
const RECEIPT_INTERVAL: Duration = Duration::from_millis(40);

/// How long a connector waits for a message of either end to show that the handshake has ended,
/// before it sends one for that purpose. It is the longest that TCP delays an acknowledgement.
const CONFIRMATION_DELAY: Duration = Duration::from_millis(200);

/// On iWARP a send completes once TCP has it, which does not prove that it has arrived. So the
/// other end is asked for receipts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Receipts {
    /// The offset that the last receipt asked for will prove.
    covered: u64,
    next_request: Time,
}

/// The state of one link's protocol. It holds no byte of the stream.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LinkProtocol {
    pub(super) flow: AnyFlow,
    /// There is none in a dialect whose receives keep their size.
    pub(super) window: Option<Window>,
    /// There is none where the dialect fixes the size, or where TCP repairs losses.
    message_limit: Option<MessageLimit>,
    receipts: Option<Receipts>,
    watchdog: Watchdog,
    /// How many seconds a heartbeat of this link alone may go unanswered.
    link_timeout: u16,
    /// When the other end last gave a sign of life.
    pub(super) heard: Time,
    /// When data last moved, unless the buffers have shrunk since.
    pub(super) busy: Option<Time>,
    /// How many links the two nodes have, if the watchdog has asked since data last moved.
    pub(super) crowd: Option<usize>,
    /// How many work requests have not completed.
    pub(super) in_flight: usize,
    /// How many of those the last heartbeat still has to wait behind.
    ahead_of_ping: usize,
    /// A credit is owed for a receive that has yet to be posted, so nothing may be sent.
    pub(super) reposting: bool,
    /// The window may want another answer, to use up a large receive.
    shrinking: bool,
}

impl LinkProtocol {
    /// A link on which we said `ours` and the other end `theirs`, if those have a dialect in
    /// common. `completes_early` says that a send can complete before it has arrived.
    pub fn new(
        now: Time,
        side: Side,
        (ours, theirs): (&Proposal, &Terms),
        link_timeout: u16,
        completes_early: bool,
    ) -> Option<Self> {
        let mut flow = AnyFlow::new(side, ours, theirs)?;
        if completes_early || flow.is_resumable() {
            flow.want_receipt();
        }
        Some(Self {
            window: flow.is_resizable().then(Window::default),
            message_limit: (flow.is_resizable() && !completes_early).then(MessageLimit::default),
            receipts: (completes_early && flow.gives_receipts() && !flow.is_resumable())
                .then(Receipts::default),
            flow,
            watchdog: Watchdog::default(),
            link_timeout,
            heard: now,
            busy: None,
            crowd: None,
            in_flight: 0,
            ahead_of_ping: 0,
            reposting: false,
            shrinking: false,
        })
    }

    /// What the stream of this link's `side` needs in order to outlive it, if it may.
    pub(super) fn resumption(&self, side: Side) -> Option<Resumption> {
        (self.flow.is_resumable()).then(|| Resumption::new(side, self.link_timeout))
    }

    /// Asks for a sign of life. Until the question has got through, the progress of the sends
    /// ahead of it counts as one. After that only a message does: an adapter goes on
    /// acknowledging for a kernel that hangs.
    pub(super) fn ping(&mut self) {
        self.ahead_of_ping = self.in_flight;
        self.flow.ping();
    }

    #[inline(always)]
    pub(super) fn is_at_rest(&self) -> bool {
        !self.shrinking && self.flow.is_at_rest()
    }

    pub(super) fn poll_transmit(
        &mut self,
        mut backlog: Backlog,
        receive_orders: RangeInclusive<u8>,
    ) -> Option<Transmit> {
        if self.reposting {
            return None;
        }
        let (smallest, largest) = receive_orders.into_inner();
        if core::mem::take(&mut self.shrinking)
            && (self.window.as_mut()).is_some_and(|window| window.solicit(largest))
        {
            self.ping();
        }
        if let Some(limit) = &self.message_limit {
            backlog.gatherable = backlog.gatherable.min(limit.payload());
            backlog.largest_placement = backlog.largest_placement.min(limit.payload());
        }
        let transmit = self.flow.poll_transmit(backlog, smallest)?;
        self.in_flight += 1;
        Some(transmit)
    }

    pub(super) fn handle_completion(&mut self, now: Time, payload: usize, sent: &mut SendOffsets) {
        self.in_flight = self.in_flight.saturating_sub(1);
        if self.ahead_of_ping > 0 || self.flow.adapter_answers() {
            (self.ahead_of_ping, self.heard) = (self.ahead_of_ping.saturating_sub(1), now);
        }
        if payload > 0 {
            sent.completed += payload as u64;
            self.busy = Some(now);
            if let Some(limit) = &mut self.message_limit {
                limit.completed(now, payload, sent.posted > sent.completed);
            }
            if self.receipts.is_none() && !self.flow.is_resumable() {
                sent.delivered = sent.completed;
            }
        }
    }

    /// `limit` is `SO_RCVBUF`, if it was set.
    pub(super) fn handle_message(
        &mut self,
        now: Time,
        message: &[u8],
        sent: &mut SendOffsets,
        limit: Option<usize>,
    ) -> Result<Received, Violation> {
        let received = self.flow.handle_message(message, sent.unsent())?;
        self.heard = now;
        if received.payload > 0 {
            self.busy = Some(now);
            if let (Some(window), false) = (&mut self.window, received.placed) {
                window.received(message.len(), limit);
            }
        } else {
            self.shrinking = true;
        }
        let covered = (self.receipts.as_ref()).map_or(0, |receipts| receipts.covered);
        if covered > sent.delivered && self.flow.has_receipt() {
            sent.delivered = covered;
        }
        Ok(received)
    }

    /// Whether a disconnect could lose nothing that has been posted.
    pub(super) fn is_quiet(&self) -> bool {
        self.in_flight == 0 && (self.flow.has_receipt() || !self.flow.finished())
    }

    /// The link's own check, made stricter by `keepalive` if that asks for more.
    pub(super) fn limits(&self, keepalive: Option<Limits>) -> Limits {
        let mut usual = Limits::new(self.link_timeout);
        if let (Some(crowd), None) = (self.crowd, self.busy) {
            usual.idle = crowded_idle(crowd, self.heard);
        }
        keepalive.map_or(usual, |keepalive| Limits {
            idle: usual.idle.min(keepalive.idle),
            link_timeout: usual.link_timeout.min(keepalive.link_timeout),
        })
    }

    /// Sends a heartbeat if the link has been silent. Returns whether one has gone unanswered
    /// for too long.
    pub(super) fn is_stalled(&mut self, now: Time, limits: Limits) -> bool {
        let action = self.watchdog.poll(now, self.heard, limits);
        if let WatchdogAction::Ping(_) = action {
            self.crowd.get_or_insert(1);
            self.ping();
        }
        action == WatchdogAction::Stalled
    }

    /// Asks for a receipt if one is due. Returns whether the link has just become idle.
    pub(super) fn handle_timeout(&mut self, now: Time, sent: &SendOffsets) -> bool {
        if self.receipt_due(sent).is_some_and(|due| due <= now) {
            self.receipts = Some(Receipts {
                covered: sent.completed,
                next_request: now + RECEIPT_INTERVAL,
            });
            self.flow.request_receipt();
        }
        if self.confirmation_due().is_some_and(|due| due <= now) {
            self.flow.prompt();
        }
        let idle = self.busy.take_if(|busy| *busy + IDLE <= now).is_some();
        self.crowd.take_if(|_| idle);
        if let (true, Some(window)) = (idle, &mut self.window) {
            window.idle();
            self.flow.recall_regions();
            self.shrinking = true;
        }
        idle
    }

    /// `limits` are those of the watchdog, if it is on.
    pub(super) fn poll_timeout(&self, sent: &SendOffsets, limits: Option<Limits>) -> Option<Time> {
        earliest([
            self.receipt_due(sent),
            self.confirmation_due(),
            self.busy.map(|busy| busy + IDLE),
            limits.map(|limits| self.watchdog.deadline(self.heard, limits)),
        ])
    }

    /// Until something is heard, `heard` is when the link began.
    fn confirmation_due(&self) -> Option<Time> {
        (self.flow.is_unconfirmed()).then(|| self.heard + CONFIRMATION_DELAY)
    }

    fn receipt_due(&self, sent: &SendOffsets) -> Option<Time> {
        let next_request = self.receipts.as_ref()?.next_request;
        (sent.completed > sent.delivered && self.flow.has_receipt()).then_some(next_request)
    }
}
