// SPDX-License-Identifier: GPL-2.0

//! Which way the segments of one end of a connection go.
//!
//! ```text
//! on TCP ─► Claiming ─► Carrying ─► Draining ─► on TCP
//! ```
//!
//! Only a client is ever `Claiming`. An end that leaves ends its direction of the link's stream,
//! and takes segments from the link until the other end has done the same. A link that has
//! fallen silent cannot say so, and then the client [asks by the wire](super::inquiry).
//!
//! An end that is to be relayed chooses once. Its data waits until it has a link, and then it is
//! reset where another would leave; or until it is known to get none, and then it stays on TCP.

use super::inquiry::{Conduit, Inquiry};
use super::{Incoming, Reason, SegmentKind};
use crate::time::{earliest, Duration, Time};
use crate::wire::Side;

/// A connection that ends sooner than this, and moves little, would not repay its link.
const NEW_FOR: Duration = Duration::from_millis(250);
/// How long a link may take to be made and claimed, and to drain.
const LINK_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a connection's data may wait for a link to be begun. The server waits longer, so that
/// the client, which knows the reason, is the one to give up.
const CLIENT_GRACE: Duration = Duration::from_secs(3);
const SERVER_GRACE: Duration = Duration::from_secs(5);
/// The pauses between one connection's links.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LAST_PAUSE: Duration = Duration::from_secs(60);
/// A link that has carried for this long was no part of a series of failures.
const PROVEN_AFTER: Duration = Duration::from_secs(1);

/// What a rule says of the connections that it matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RulePolicy {
    /// Their data must not go by TCP.
    pub required: bool,
    /// Their servers speak the BeeGFS dialect, so they are relayed.
    pub relayed: bool,
    /// One whose server is lost is reset only once its standby serves.
    pub awaits_standby: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum LinkUse {
    /// With a deadline.
    Claiming(Time),
    /// Since this time.
    Carrying(Time),
    /// With a deadline.
    Draining(Time),
}

/// Whether the connection is to be reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Doom {
    Spared,
    /// Not yet, though its server has been lost since this time.
    Deferred(Time),
    Due,
    Taken,
}

/// What whoever drives a link is to do with it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LinkOrder {
    /// Send the claim, and wait for the answer.
    Claim,
    /// Move segments both ways.
    Carry,
    /// The same, but end our direction once [`Switch::feeds`] gives it no more.
    Drain,
    /// Close it at once.
    Drop,
}

/// Why a link is no longer of use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum LinkEnd {
    /// TCP goes on.
    Fallback(Reason),
    /// The server has died or moved. Only a client judges that.
    ServerLost,
    /// A firewall at either end blocks the connection.
    Blocked,
}

/// One end of a connection that a rule matches. See [the module](self).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Switch {
    side: Side,
    policy: RulePolicy,
    /// A rule still matches.
    ruled: bool,
    /// It has been relayed, so the two ends of TCP no longer agree on its sequence numbers.
    committed: bool,
    /// The link, with the number that its driver gave it.
    link: Option<(u64, LinkUse)>,
    reason: Reason,
    /// What this node knows that keeps the connection on TCP.
    obstacle: Option<Reason>,
    /// Since when it has been established and not carried.
    since: Time,
    /// No link is to be begun before this.
    not_before: Time,
    pause: Duration,
    closed: bool,
    /// TCP has had the other end's FIN.
    other_finished: bool,
    /// TCP has tried to send data since then, and no link has taken it.
    has_more: bool,
    doom: Doom,
    /// The questions of a client whose link is silent, or has failed.
    inquiry: Option<Inquiry>,
    /// TCP's last bare acknowledgement was made a question.
    ack_taken: bool,
}

/// What TCP, the rules and the network say.
impl Switch {
    /// An end whose TCP handshake has yet to end.
    pub fn new(side: Side, policy: RulePolicy) -> Self {
        Self {
            side,
            policy,
            ruled: true,
            committed: false,
            link: None,
            reason: Reason::Connecting,
            obstacle: None,
            since: Time::default(),
            not_before: Time::default(),
            pause: Duration::ZERO,
            closed: false,
            other_finished: false,
            has_more: false,
            doom: Doom::Spared,
            inquiry: None,
            ack_taken: false,
        }
    }

    /// TCP's handshake has ended.
    pub fn handle_established(&mut self, now: Time) {
        if self.reason == Reason::Connecting {
            self.reason = match self.side {
                Side::Connector => Reason::New,
                Side::Acceptor => Reason::Unclaimed,
            };
            self.since = now;
            self.not_before = now
                + if self.withholds() {
                    Duration::ZERO
                } else {
                    NEW_FOR
                };
        }
    }

    /// The connection is worth a link, however new. Returns whether that is news.
    pub fn handle_worthy(&mut self) -> bool {
        self.reason == Reason::New && core::mem::take(&mut self.not_before) != Time::default()
    }

    /// This node has found what must keep the connection on TCP for good. Returns whether it is the
    /// first such thing.
    pub fn handle_obstacle(&mut self, now: Time, obstacle: Reason) -> bool {
        self.leave(now, obstacle);
        let first = self.obstacle.is_none();
        self.obstacle.get_or_insert(obstacle);
        first
    }

    /// The rules have changed, and those that match now have this policy. One for the other dialect
    /// counts as none.
    pub fn handle_rules(&mut self, now: Time, policy: Option<RulePolicy>) {
        let Some(policy) = policy.filter(|new| self.ruled && new.relayed == self.policy.relayed)
        else {
            self.ruled = false;
            self.stop_waiting();
            return self.leave(now, Reason::Ended);
        };
        if core::mem::replace(&mut self.policy, policy).required != policy.required {
            (self.since, self.not_before) = (now, now);
        }
    }

    /// TCP has had the other end's FIN.
    pub fn handle_fin(&mut self) {
        self.other_finished = true;
    }

    /// TCP is sending a payload. This must come before [`Self::diverts`]. Returns whether its wait
    /// for a link begins now.
    pub fn handle_payload(&mut self, now: impl FnOnce() -> Time) -> bool {
        let begins = self.is_finishing();
        if begins {
            (self.has_more, self.since) = (true, now());
        }
        begins
    }

    /// TCP has closed the connection. Its reset may still follow, and must not overtake the data.
    pub fn handle_closed(&mut self) {
        self.closed = true;
        self.link
            .take_if(|(_, usage)| matches!(usage, LinkUse::Claiming(_)));
    }

    /// Goes back to TCP in good order, if there is a link.
    pub fn leave(&mut self, now: Time, reason: Reason) {
        match &mut self.link {
            Some((id, usage)) if self.committed || matches!(usage, LinkUse::Claiming(_)) => {
                let id = *id;
                self.handle_link_end(now, id, LinkEnd::Fallback(reason));
            }
            Some((_, usage @ LinkUse::Carrying(_))) => {
                let carried = core::mem::replace(usage, LinkUse::Draining(now + LINK_TIMEOUT));
                self.fall_back(now, carried, reason);
                self.inquiry = self.inquiry.map(|_| Inquiry::new(now));
            }
            _ => {}
        }
    }

    /// Whether a segment that is being sent is to be queued for the link, and kept off the wire.
    pub fn diverts(&self, kind: SegmentKind) -> bool {
        match kind {
            SegmentKind::Syn => false,
            SegmentKind::Reset => self.is_carried() && !self.committed,
            _ if self.closed => false,
            SegmentKind::Ack => self.is_carried() || self.is_severed(),
            SegmentKind::Data => self.is_carried() || self.guards_input(),
        }
    }

    /// Whether the link `id` may take queued segments. One that is being left takes only those of a
    /// closed connection, which TCP would not send again.
    pub fn feeds(&self, id: u64) -> bool {
        match self.link {
            Some((ours, LinkUse::Carrying(_))) => ours == id,
            Some((ours, LinkUse::Draining(_))) => ours == id && self.closed,
            _ => false,
        }
    }

    /// Whether queued segments still have a use. If not they must be freed at once, since TCP does not
    /// send again what it finds still queued.
    pub fn keeps_queue(&self) -> bool {
        self.link.is_some_and(|(id, _)| self.feeds(id)) || self.holds_data()
    }

    /// Whether a packet that arrives is to be dropped, because it may have come by TCP.
    pub fn refuses(&self, incoming: Incoming) -> bool {
        match incoming {
            Incoming::Unreachable => false,
            Incoming::Relayed if self.committed => false,
            Incoming::Relayed | Incoming::Segment(SegmentKind::Data) => self.guards_input(),
            // A standby answers a question so. The link's end decides when the program hears of that.
            Incoming::Segment(SegmentKind::Reset) if self.is_doubting() => true,
            Incoming::Segment(_) => self.is_severed(),
        }
    }

    /// Whether [`Self::refuses`] can say yes.
    pub fn filters_input(&self) -> bool {
        self.guards_input() || self.is_doubting()
    }

    /// Whether it takes no data from the wire.
    pub fn guards_input(&self) -> bool {
        self.holds_data() || self.is_severed()
    }

    /// Whether its data waits for a link.
    fn holds_data(&self) -> bool {
        self.lacks_link() && !self.is_finishing()
    }

    /// Whether only its own FIN may be left to send, which can go by TCP. The other end gives up its
    /// link as soon as its program has closed, and makes no other.
    fn is_finishing(&self) -> bool {
        self.other_finished && !self.has_more && self.lacks_link()
    }

    fn lacks_link(&self) -> bool {
        self.withholds() && !self.closed && !self.is_carried() && !self.is_severed()
    }

    /// Whether it has nothing more to do with the wire, except to send its reset there. A standby
    /// would otherwise reset it as soon as it had the address, which can be long before it serves.
    fn is_severed(&self) -> bool {
        !self.closed && (self.committed || self.waits_since().is_some())
    }

    /// Stops holding data that has waited too long for a link. It may go by TCP, or is given up.
    pub fn handle_timeout(&mut self, now: Time) {
        match self.hold_deadline() {
            Some(deadline) if deadline <= now && self.is_required() => self.doom = Doom::Due,
            Some(deadline) if deadline <= now => self.defer(Reason::Unreachable),
            _ => {}
        }
    }

    /// Since when its reset has been waiting for a standby, if it is.
    pub fn waits_since(&self) -> Option<Time> {
        match self.doom {
            Doom::Deferred(since) => Some(since),
            _ => None,
        }
    }

    /// The standby serves, or is no longer waited for.
    pub fn stop_waiting(&mut self) {
        if self.waits_since().is_some() {
            self.doom = Doom::Due;
        }
    }

    /// Says once that the connection must be reset.
    pub fn take_doom(&mut self) -> bool {
        let due = self.doom == Doom::Due;
        if due {
            self.doom = Doom::Taken;
        }
        due && !self.closed
    }

    /// When [`Self::handle_timeout`] or [`Self::poll_question`] is due, or [`Self::wants_link`] will
    /// come true.
    pub fn poll_timeout(&self, now: Time) -> Option<Time> {
        let link = Some(self.not_before).filter(|at| now < *at && self.wants_link(*at));
        let question = self.inquiry.filter(|_| self.may_ask());
        earliest([
            link,
            self.hold_deadline(),
            question.map(|inquiry| inquiry.next),
        ])
    }

    fn hold_deadline(&self) -> Option<Time> {
        let grace = match (self.link, self.side) {
            _ if !self.holds_data() || self.is_connecting() || self.doom != Doom::Spared => {
                return None
            }
            _ if self.obstacle.is_some() => Duration::ZERO,
            // The link has a deadline of its own.
            (Some((_, LinkUse::Claiming(_))), _) => return None,
            (_, Side::Connector) => CLIENT_GRACE,
            (_, Side::Acceptor) => SERVER_GRACE,
        };
        Some(self.since + grace)
    }
}

/// The link.
impl Switch {
    /// Whether a client is to begin a link now.
    pub fn wants_link(&self, now: Time) -> bool {
        self.side == Side::Connector
            && self.link.is_none()
            && self.is_eligible()
            && self.not_before <= now
    }

    /// The link that is wanted cannot be had now. An end that was to be relayed then gets none, unless
    /// it must have one.
    pub fn defer(&mut self, reason: Reason) {
        self.reason = reason;
        if self.policy.relayed && !self.is_required() && reason.is_fallback() {
            self.obstacle.get_or_insert(reason);
        }
    }

    /// A client has begun the link `id`. What kept the last from being made stands until then.
    pub fn handle_link_begun(&mut self, now: Time, id: u64) {
        if !self.is_eligible() {
            return;
        }
        self.link = Some((id, LinkUse::Claiming(now + LINK_TIMEOUT)));
        if !self.reason.is_fallback() {
            self.reason = Reason::Linking;
        }
    }

    /// The other end has proved itself on the link `id`. Returns whether that is now to carry the
    /// connection. At a server it takes the place of any other, which its client must have lost.
    pub fn handle_proven(&mut self, now: Time, id: u64) -> bool {
        let expected = matches!(self.link, Some((ours, LinkUse::Claiming(_))) if ours == id);
        let carries = self.is_eligible() && (expected || self.side == Side::Acceptor);
        if carries {
            self.link = Some((id, LinkUse::Carrying(now)));
            self.committed = self.policy.relayed;
            self.has_more = false;
            self.inquiry = None;
        }
        carries
    }

    /// What to do with the link `id`.
    pub fn order(&self, now: Time, id: u64) -> LinkOrder {
        match self.link.filter(|(ours, _)| *ours == id) {
            Some((_, LinkUse::Claiming(deadline))) if now < deadline => LinkOrder::Claim,
            Some((_, LinkUse::Carrying(_))) => LinkOrder::Carry,
            Some((_, LinkUse::Draining(deadline))) if now < deadline => LinkOrder::Drain,
            _ => LinkOrder::Drop,
        }
    }

    /// When [`Self::order`] becomes [`LinkOrder::Drop`].
    pub fn link_deadline(&self) -> Option<Time> {
        match self.link?.1 {
            LinkUse::Claiming(deadline) | LinkUse::Draining(deadline) => Some(deadline),
            LinkUse::Carrying(_) => None,
        }
    }

    /// The link `id` has ended, or has been dropped.
    pub fn handle_link_end(&mut self, now: Time, id: u64, end: LinkEnd) {
        match (self.link.take_if(|(ours, _)| *ours == id), end) {
            // After we have left, the connection no longer depends on the link.
            (None | Some((_, LinkUse::Draining(_))), _) => {}
            (Some((_, usage)), LinkEnd::Fallback(reason)) if !self.committed => {
                self.fall_back(now, usage, reason);
                if matches!(usage, LinkUse::Carrying(_)) {
                    // Unless the server has answered by the wire, it may still be sending to the link.
                    self.inquiry = (reason != Reason::Unreachable && self.may_ask())
                        .then(|| Inquiry::new(now));
                }
            }
            (Some((_, LinkUse::Carrying(_))), _) => {
                self.reason = Reason::Resetting;
                self.doom = match end == LinkEnd::ServerLost && self.policy.awaits_standby {
                    true => Doom::Deferred(now),
                    false => Doom::Due,
                };
            }
            (Some((_, usage)), _) => self.fall_back(now, usage, Reason::LinkFailed),
        }
    }

    fn fall_back(&mut self, now: Time, usage: LinkUse, reason: Reason) {
        if let LinkUse::Carrying(since) = usage {
            self.since = now;
            if now - since >= PROVEN_AFTER {
                self.pause = Duration::ZERO;
            }
        }
        // A server that is given a rule must be found soon.
        let longest = match reason {
            Reason::Refused | Reason::Linking => LAST_PAUSE / 16,
            _ => LAST_PAUSE,
        };
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, longest);
        self.not_before = now + self.pause;
        self.defer(reason);
    }

    fn is_eligible(&self) -> bool {
        !self.is_over()
            && self.doom == Doom::Spared
            && self.obstacle.is_none()
            && self.reason != Reason::Connecting
    }
}

/// A link that is silent.
impl Switch {
    /// The server does not answer on the link `id`. Returns whether it is to be asked by the wire.
    pub fn handle_silence(&mut self, now: Time, id: u64) -> bool {
        let asks = self.may_ask() && self.order(now, id) == LinkOrder::Carry;
        if asks {
            self.inquiry.get_or_insert(Inquiry::new(now));
        }
        asks
    }

    /// The link `id` has brought something after all. This must come before TCP is given that.
    pub fn handle_heard(&mut self, now: Time, id: u64) {
        if self.order(now, id) == LinkOrder::Carry {
            self.inquiry = None;
        }
    }

    /// Whether TCP must now be made to send an acknowledgement, for [`Self::take_question`].
    pub fn poll_question(&mut self, now: Time) -> bool {
        let Some(due) = (self.inquiry).filter(|inquiry| self.may_ask() && inquiry.next <= now)
        else {
            return false;
        };
        self.inquiry = due.ask(now, self.is_carried());
        self.inquiry.is_some()
    }

    /// Whether a segment that is being sent is to be made a question, and which way that goes.
    pub fn take_question(&mut self, kind: SegmentKind) -> Option<Conduit> {
        if kind != SegmentKind::Ack {
            return None;
        }
        let question = (self.inquiry.as_mut()).and_then(|inquiry| inquiry.question.take());
        let question = question.filter(|_| self.may_ask());
        self.ack_taken = question.is_some();
        question
    }

    /// Whether TCP must be made to send another acknowledgement, because its last became a question.
    /// The server's TCP takes nothing from those. A silent link would not bring it.
    pub fn owes_ack(&self) -> bool {
        self.ack_taken && self.may_ask() && !self.is_doubting()
    }

    /// Whether it has questions to send.
    pub fn is_asking(&self) -> bool {
        self.inquiry.is_some() && self.may_ask()
    }

    /// Whether it is asking, and still has its link.
    pub fn is_doubting(&self) -> bool {
        self.is_asking() && self.is_carried()
    }

    /// Whether it may give up a link that has not failed, because the other end is on the wire.
    pub fn may_follow(&self) -> bool {
        self.is_carried() && self.may_use_wire()
    }

    fn may_ask(&self) -> bool {
        self.side == Side::Connector && self.may_use_wire()
    }

    /// Whether its data would go by the wire if it had no link.
    pub fn may_use_wire(&self) -> bool {
        !self.is_over() && !self.withholds() && !self.committed && self.doom == Doom::Spared
    }
}

/// Its state.
impl Switch {
    /// Which end this is.
    pub fn side(&self) -> Side {
        self.side
    }

    /// Whether segments go to a link.
    pub fn is_carried(&self) -> bool {
        matches!(self.link, Some((_, LinkUse::Carrying(_))))
    }

    /// Why they do not, if they do not.
    pub fn reason(&self) -> Option<Reason> {
        match self.is_over() {
            _ if self.is_carried() => None,
            true => Some(Reason::Ended),
            false => Some(self.tcp_reason()),
        }
    }

    /// Why it was last on TCP, whatever has happened since.
    pub fn tcp_reason(&self) -> Reason {
        self.obstacle.unwrap_or(self.reason)
    }

    /// Whether TCP's handshake is under way.
    pub fn is_connecting(&self) -> bool {
        self.reason == Reason::Connecting && !self.is_over()
    }

    /// Whether TCP has closed the connection.
    pub fn is_closed(&self) -> bool {
        self.closed
    }

    /// Whether it will never have another link.
    pub fn is_over(&self) -> bool {
        self.closed || !self.ruled
    }

    /// Whether its data must not go by TCP. A loopback connection has nothing to fall back from.
    pub fn is_required(&self) -> bool {
        self.ruled && self.policy.required && self.obstacle != Some(Reason::Local)
    }

    /// Whether its data must not go by TCP, or not until it is known that there will be no link.
    pub fn withholds(&self) -> bool {
        self.is_required() || (self.ruled && self.policy.relayed && self.obstacle.is_none())
    }

    /// Whether the hooks must go on seeing its packets. One that has been relayed needs them until
    /// it has closed, whatever has become of its rule.
    pub fn needs_hooks(&self) -> bool {
        self.ruled || self.is_committed()
    }

    /// Whether it has been relayed, and has not closed.
    pub fn is_committed(&self) -> bool {
        self.committed && !self.closed
    }
}
