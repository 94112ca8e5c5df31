// SPDX-License-Identifier: GPL-2.0

//! A work item that drives one link: it ties that to a connection, and then moves its traffic.

use super::claim::{self, ClaimReader};
use super::end::{LinkHandle, TcpEnd};
use super::front::CarrierFront;
use super::receiver::SegmentReceiver;
use super::relay::Relay;
use super::report::{reason_for, Counter};
use super::sender::SegmentSender;
use super::state::{link_addresses, CarryState};
use crate::dialect::DialectOption;
use crate::link::{LinkOwner, TypeOfService, WelcomeRequest};
use crate::memory::{Owner, SocketMemory};
use crate::stream::{ConnectTarget, LinkOptions, Status, Stream, StreamParts, Timeout};
use crate::{clock, log, queues};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::module_ref::ModuleRef;
use knet::namespace::Net;
use knet::neighbour::Neighbour;
use knet::packet::{Ingress, OwnedSkBuff};
use knet::work::{DelayedWork, Runnable};
use proto::carry::{
    next_look, Claim, Doubt, FirewallWatch, LinkEnd, LinkOrder, Passage, Reason, Verdict, WireWatch,
};
use proto::cause::{wc, Cause};
use proto::connection::Phase;
use proto::time::{earliest, Duration, Time};
use proto::wire::{Dialect, Side, Violation};

/// How long a server keeps a link that has claimed no connection.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(10);
/// How many messages a run takes before it answers them, and lets other work run.
const MESSAGES_PER_RUN: usize = 3;

/// How far the link has come.
enum Stage {
    /// Its stream is connecting.
    Connecting,
    /// For the claim, or for its answer.
    Awaiting(ClaimReader),
    /// A server has said no, and waits for the client to go.
    Refusing,
    Claimed(SegmentReceiver),
    Relaying(Relay),
    Over,
}

struct CarrierState {
    stage: Stage,
    /// A server's link has none until it has claimed one.
    end: Option<Arc<TcpEnd>>,
    sender: SegmentSender,
    watch: FirewallWatch,
    /// What the receiver had delivered at the last look at the firewall.
    delivered: u32,
    /// A server's, once it carries.
    wire: Option<WireWatch>,
    /// The last alarm that a client's stream has given.
    alarm: Option<Time>,
    doubt: Option<Doubt>,
    /// When the socket was first found closed, and still busy.
    closed_since: Option<Time>,
    /// When the link was first found ended by a move whose meaning was not known.
    moved_since: Option<Time>,
}

#[pin_data]
pub(super) struct Carrier {
    namespace: Arc<CarryState>,
    link: LinkHandle,
    side: Side,
    claim_deadline: Time,
    /// Only the work item takes it.
    #[pin]
    state: Mutex<CarrierState>,
}

/// Beginning.
impl Carrier {
    /// Makes a link for a client's `end`.
    pub(super) fn connect(namespace: &Arc<CarryState>, end: &Arc<TcpEnd>) -> Result {
        let (interface, rule) = end.with(|state| (state.link_interface(), state.rule.clone()));
        let (local, remote) = link_addresses(end, interface);
        let dialect = if end.is_relayed {
            Dialect::Beegfs
        } else {
            Dialect::Native
        };
        let tos = end.sock.tos();
        let target = ConnectTarget {
            remote,
            bound: Some(local),
            options: LinkOptions {
                interface,
                uid: end.sock.kernel_uid(),
                tos: TypeOfService {
                    ipv4: tos,
                    ipv6: tos,
                },
                dialect: DialectOption::Set(Some(dialect)),
                ..LinkOptions::default()
            },
            confined: true,
            pinned: end.is_relayed || end.sock.has_chosen_path(),
            numa_node: -1,
        };
        let owner = end.owner().unwrap_or(&rule.owner).clone();
        let memory = SocketMemory::accepted(owner, namespace.peers.node, remote.ip())?;
        Self::start(namespace, memory, Some(end), |parts| {
            Stream::connect(parts, target)
        })
    }

    /// Takes the link that a request has made at a server.
    pub(super) fn accept(
        namespace: &Arc<CarryState>,
        owner: Arc<Owner>,
        request: WelcomeRequest,
    ) -> Result {
        let memory = SocketMemory::accepted(owner, namespace.peers.node, request.client)?;
        Self::start(namespace, memory, None, |parts| {
            Stream::accept(parts, request, 0)
        })
    }

    fn start(
        namespace: &Arc<CarryState>,
        memory: Arc<SocketMemory>,
        end: Option<&Arc<TcpEnd>>,
        stream: impl FnOnce(StreamParts) -> Result<Stream>,
    ) -> Result {
        let work = DelayedWork::new(&queues::PROMPT)?;
        let owner = LinkOwner::new(memory, work.clone())?;
        let front = Arc::new(CarrierFront::new(work.clone()), GFP_KERNEL_ACCOUNT)?;
        let stream = stream(StreamParts {
            owner: owner.clone(),
            peers: namespace.peers.clone(),
            front,
        })?;
        let (link, now) = (LinkHandle { owner, stream }, clock::now());
        let state = CarrierState {
            stage: Stage::Connecting,
            end: end.cloned(),
            sender: SegmentSender::new(),
            watch: FirewallWatch::default(),
            delivered: 0,
            wire: None,
            alarm: None,
            doubt: None,
            closed_since: None,
            moved_since: None,
        };
        let ours = link.clone();
        let init = pin_init!(Self {
            namespace: namespace.clone(),
            link: ours,
            side: end.map_or(Side::Acceptor, |_| Side::Connector),
            claim_deadline: now + CLAIM_TIMEOUT,
            state <- new_mutex!(state),
        });
        let carrier =
            Arc::pin_init(init, GFP_KERNEL_ACCOUNT).inspect_err(|_| close(&link.stream))?;
        let _replaced = end.and_then(|end| {
            end.with(|state| {
                state.switch.handle_link_begun(now, link.owner.id);
                state.link.replace(link)
            })
        });
        work.start(carrier);
        work.wake();
        Ok(())
    }

    fn id(&self) -> u64 {
        self.link.owner.id
    }
}

/// Tying the link to its connection.
impl Carrier {
    /// The link is up.
    #[inline(never)]
    fn open(&self, state: &mut CarrierState, net: &Net) -> Result<Stage, LinkEnd> {
        let stream = &self.link.stream;
        match &state.end {
            Some(end) if end.is_relayed => {
                let first = (end.sock.first_sequence_numbers(true))
                    .filter(|_| end.sock.has_only_connected())
                    .ok_or(LinkEnd::Fallback(Reason::Older))?;
                let ingress = self.ingress(net, end)?;
                self.carry(end, &ingress, Some(first))?;
                return Ok(Stage::Relaying(Relay::new(
                    end.clone(),
                    stream.clone(),
                    ingress,
                    first,
                )));
            }
            Some(end) => state
                .sender
                .begin_with(&claim::signed(stream, end, Verdict::Asked)?),
            None => {}
        }
        Ok(Stage::Awaiting(ClaimReader::NEW))
    }

    /// Takes a claim at a server, or its answer at a client.
    #[inline(never)]
    fn handle_claim(
        &self,
        state: &mut CarrierState,
        net: &Net,
        claim: Claim,
    ) -> Result<Stage, LinkEnd> {
        let (namespace, stream) = (&self.namespace, &self.link.stream);
        if let Some(end) = &state.end {
            claim::check_answer(namespace, stream, end, claim)?;
            return self.claimed(net, end);
        }
        if let Some((end, answer)) = claim::acceptance(namespace, stream, claim) {
            if let Ok(stage) = self.claimed(net, &end) {
                state.sender.begin_with(&answer);
                state.wire = Some(WireWatch::new(clock::now(), end.sock.segments().1));
                state.end = Some(end);
                return Ok(stage);
            }
        }
        state
            .sender
            .begin_with(&claim::refusal(namespace, stream, claim)?);
        Ok(Stage::Refusing)
    }

    fn claimed(&self, net: &Net, end: &Arc<TcpEnd>) -> Result<Stage, LinkEnd> {
        let ingress = self.ingress(net, end)?;
        let receiver = SegmentReceiver::new(end.clone(), ingress)
            .map_err(|_| LinkEnd::Fallback(Reason::NoMemory))?;
        self.carry(end, &ingress, None)
            .map(|()| Stage::Claimed(receiver))
    }

    /// How the packets for `end` are to seem to arrive.
    fn ingress(&self, net: &Net, end: &TcpEnd) -> Result<Ingress, LinkEnd> {
        let (_, link_interface) = claim::addresses(&self.link.stream)?;
        let (interface, looped) = end.with(|state| (state.interface, state.looped));
        let interface = if looped { interface } else { link_interface };
        let sender = Neighbour::with(
            net,
            end.ends.remote.ip(),
            interface,
            Neighbour::last_hardware_address,
        );
        Ok(Ingress {
            interface,
            sender: sender.unwrap_or_default(),
            looped: looped.then(|| end.ends.local.ip()),
        })
    }

    /// Makes this the link of `end`. One that is to be relayed comes with its `first` sequence numbers.
    #[inline(never)]
    fn carry(
        &self,
        end: &TcpEnd,
        ingress: &Ingress,
        first: Option<(u32, u32)>,
    ) -> Result<(), LinkEnd> {
        let interface = ingress.interface;
        let (module, mut link) = (ModuleRef::try_get(), Some(self.link.clone()));
        let carries = end.with(|state| {
            if ![0, interface].contains(&state.interface) {
                state.obstruct(Reason::Tunnelled);
            }
            let carries = module.is_some() && state.switch.handle_proven(clock::now(), self.id());
            if carries {
                // A link that this one replaces must go.
                state.wake();
                (state.module, state.interface, state.relayed_from) = (module, interface, first);
                core::mem::swap(&mut state.link, &mut link);
            }
            carries
        });
        if !carries {
            return Err(LinkEnd::Fallback(Reason::Unmatched));
        }
        self.namespace.count(Counter::Carried);
        (self.namespace.work).wake_within(FirewallWatch::SWEEP_INTERVAL.0);
        if self.side == Side::Connector {
            self.namespace.handle_carried(end);
        }
        Ok(())
    }
}

/// Moving segments, and ending.
impl Carrier {
    /// Does what is due. Returns when to run again, or why the link is of no more use.
    fn advance(&self, state: &mut CarrierState, now: Time) -> Result<Option<Time>, LinkEnd> {
        let net = self
            .namespace
            .peers
            .net()
            .map_err(|_| LinkEnd::Fallback(Reason::Ended))?;
        if matches!(state.stage, Stage::Connecting)
            && self.link.stream.status().phase != Phase::Connecting
        {
            self.check_stream()?;
            state.stage = self.open(state, &net)?;
        }
        // A stream that has opened just now wakes us again.
        if !matches!(state.stage, Stage::Connecting | Stage::Relaying(_)) {
            self.receive(state, &net)?;
        }
        let (order, deadline) = self.order(state, now);
        if order == LinkOrder::Drop {
            let connecting = matches!(state.stage, Stage::Connecting);
            return Err(LinkEnd::Fallback(if connecting {
                Reason::Unreachable
            } else {
                Reason::LinkFailed
            }));
        }
        let wire_look = self.watch_wire(state, now)?;
        let holds_acks =
            order == LinkOrder::Carry && state.wire.as_ref().is_some_and(WireWatch::holds_acks);
        let next = || self.next_packet(state.end.as_ref()?, holds_acks);
        if let Stage::Relaying(relay) = &mut state.stage {
            let due = (relay.advance(&net, now, next))
                .map_err(|_| self.why_over(&self.link.stream.status()))?;
            self.check_stream()?;
            return Ok(earliest([due, self.watch(state, now)?]));
        }
        let sent = state.sender.send(&self.link.stream, next);
        self.link.stream.push();
        let status = self.check_stream()?;
        if order == LinkOrder::Drain && sent != Ok(false) && !status.send_shut {
            let _ = self.link.stream.shutdown(false, true);
        } else if sent.is_err() && !status.send_shut && status.phase == Phase::Open {
            return Err(LinkEnd::Fallback(Reason::LinkFailed));
        }
        if status.ended && status.drained && order != LinkOrder::Drain {
            let end = state
                .end
                .as_ref()
                .ok_or(LinkEnd::Fallback(Reason::Released))?;
            end.with(|end| {
                end.switch.leave(now, Reason::Released);
                end.wake();
            });
        }
        let answer_look = self.await_answer(state, status.alarm, now)?;
        Ok(earliest([
            deadline,
            wire_look,
            answer_look,
            self.watch(state, now)?,
        ]))
    }

    fn next_packet(&self, end: &TcpEnd, holds_acks: bool) -> Option<OwnedSkBuff> {
        end.with(|end| {
            end.switch
                .feeds(self.id())
                .then(|| end.queue.pop().or_else(|| end.ack.take_if(|_| !holds_acks)))?
        })
    }

    /// What is to be done with the link, and when that may change.
    fn order(&self, state: &mut CarrierState, now: Time) -> (LinkOrder, Option<Time>) {
        let Some(end) = &state.end else {
            return match state.stage {
                _ if now >= self.claim_deadline => (LinkOrder::Drop, None),
                Stage::Refusing => (LinkOrder::Drain, Some(self.claim_deadline)),
                _ => (LinkOrder::Claim, Some(self.claim_deadline)),
            };
        };
        let look = || {
            end.with(|end| {
                (
                    end.switch.order(now, self.id()),
                    end.switch.is_closed(),
                    end.switch.link_deadline(),
                )
            })
        };
        let (mut order, closed, mut deadline) = look();
        if closed && order == LinkOrder::Carry {
            // Whoever closes a socket sends its reset before letting go of it.
            if end.sock.is_busy() {
                return (
                    order,
                    Some(next_look(*state.closed_since.get_or_insert(now), now)),
                );
            }
            end.with(|end| end.switch.leave(now, Reason::Ended));
            self.namespace.remove(end);
            (order, _, deadline) = look();
        }
        (order, deadline)
    }

    fn receive(&self, state: &mut CarrierState, net: &Net) -> Result<(), LinkEnd> {
        for _ in 0..MESSAGES_PER_RUN {
            let Some(mut message) = self.link.stream.take_message() else {
                return Ok(());
            };
            if let (Some(_), Some(end)) = (state.doubt.take(), &state.end) {
                end.with(|end| {
                    end.switch.handle_heard(clock::now(), self.id());
                    end.wake();
                });
            }
            if let Stage::Awaiting(reader) = &mut state.stage {
                if let Some(claim) = reader.read(&mut message)? {
                    state.stage = self.handle_claim(state, net, claim)?;
                }
            }
            let is_last = message.is_last;
            self.link.stream.repost(match &mut state.stage {
                Stage::Claimed(receiver) => {
                    receiver.receive(net, &self.link.owner.memory, message)?
                }
                _ => message.message,
            });
            if is_last {
                return Ok(());
            }
        }
        self.link.owner.work.wake();
        Ok(())
    }

    /// Fails if the stream is over, and all that it brought has been taken.
    fn check_stream(&self) -> Result<Status, LinkEnd> {
        let status = self.link.stream.status();
        let is_live = matches!(status.phase, Phase::Connecting | Phase::Open) || !status.drained;
        is_live
            .then_some(status)
            .ok_or_else(|| self.why_over(&status))
    }

    fn why_over(&self, status: &Status) -> LinkEnd {
        match status.phase {
            Phase::GaveUp(cause) => LinkEnd::Fallback(reason_for(cause)),
            _ if status.ended => LinkEnd::Fallback(Reason::Released),
            Phase::Failed(cause) if self.side == Side::Connector && cause.loses_server() => {
                LinkEnd::ServerLost
            }
            _ => LinkEnd::Fallback(Reason::LinkFailed),
        }
    }

    /// TCP outlives a move between two adapters of one server, and a silence of RDMA alone. Until it
    /// is known whether it was that, this fails with when to look again.
    fn reconsider(
        &self,
        state: &mut CarrierState,
        how: LinkEnd,
        now: Time,
    ) -> Result<LinkEnd, Time> {
        let stream = &self.link.stream;
        let failure = stream.status().phase.failure();
        match failure.filter(|_| how == LinkEnd::ServerLost) {
            Some(cause) if cause.is_move() => match stream.moved_within_node() {
                Some(true) => Ok(LinkEnd::Fallback(Reason::LinkFailed)),
                Some(false) => Ok(how),
                None => Err(next_look(*state.moved_since.get_or_insert(now), now)),
            },
            // The alarm has left the server its time to answer.
            Some(Cause::Heartbeat) => Ok(self.check_doubt(state).err().unwrap_or(how)),
            // One link can fail so with no alarm, while others are heard or heartbeats are off.
            Some(Cause::Stalled | Cause::Completion(wc::RETRY_EXCEEDED)) => {
                self.begin_doubt(state, now);
                match self.check_doubt(state) {
                    Ok(Some(doubt)) if doubt.is_recent(now) => Err(doubt.poll_timeout(now)),
                    result => Ok(result.err().unwrap_or(how)),
                }
            }
            _ => Ok(how),
        }
    }

    /// Has the server asked by the wire after each new `alarm`. Fails once it has answered there, and
    /// otherwise says when to look again.
    fn await_answer(
        &self,
        state: &mut CarrierState,
        alarm: Option<Time>,
        now: Time,
    ) -> Result<Option<Time>, LinkEnd> {
        if core::mem::replace(&mut state.alarm, alarm) != alarm {
            self.begin_doubt(state, now);
        }
        Ok(self
            .check_doubt(state)?
            .map(|doubt| doubt.poll_timeout(now)))
    }

    fn begin_doubt(&self, state: &mut CarrierState, now: Time) {
        let (Some(end), None) = (&state.end, state.doubt) else {
            return;
        };
        let doubt = Doubt::new(now, end.sock.acknowledged_at());
        state.doubt = end.with(|end| {
            let asks = end.switch.handle_silence(now, self.id());
            asks.then(|| end.wake()).map(|()| doubt)
        });
    }

    /// The doubt that stands, if any. Fails if the server has answered by the wire.
    fn check_doubt(&self, state: &mut CarrierState) -> Result<Option<Doubt>, LinkEnd> {
        let (Some(end), Some(doubt)) = (&state.end, state.doubt) else {
            return Ok(None);
        };
        if !end.with(|end| end.switch.is_doubting()) {
            state.doubt = None;
        } else if doubt.is_answered(end.sock.acknowledged_at()) {
            return Err(LinkEnd::Fallback(Reason::Unreachable));
        }
        Ok(state.doubt)
    }

    /// Fails if a server's client has gone to the wire. Otherwise says when to look again.
    fn watch_wire(&self, state: &mut CarrierState, now: Time) -> Result<Option<Time>, LinkEnd> {
        let (Stage::Claimed(receiver), Some(end), Some(wire)) =
            (&state.stage, &state.end, &mut state.wire)
        else {
            return Ok(None);
        };
        let counts = Passage {
            offered: receiver.delivered,
            passed: end.sock.segments().1,
        };
        if wire.has_client_left(now, counts) && end.with(|end| end.switch.may_follow()) {
            return Err(LinkEnd::Fallback(Reason::Released));
        }
        Ok(wire.poll_timeout(now))
    }

    /// Fails if a firewall blocks the connection. Otherwise says when to look again.
    #[inline(never)]
    fn watch(&self, state: &mut CarrierState, now: Time) -> Result<Option<Time>, LinkEnd> {
        let (delivered, end) = match (&state.stage, &state.end) {
            (Stage::Claimed(receiver), Some(end)) => (receiver.delivered, end),
            (Stage::Relaying(relay), Some(end)) => (relay.delivered, end),
            _ => return Ok(None),
        };
        if state.watch.is_due(now) {
            let is_idle = core::mem::replace(&mut state.delivered, delivered) == delivered;
            if let (true, Stage::Claimed(receiver)) = (is_idle, &mut state.stage) {
                receiver.trim().then(|| self.link.stream.sweep());
            }
            let (tried, reached) = end.sock.segments();
            let sent = Passage {
                offered: tried,
                passed: end.with(|end| end.passed),
            };
            let received = Passage {
                offered: delivered,
                passed: reached,
            };
            if state.watch.is_blocked(now, [sent, received])
                && end.with(|end| end.switch.order(now, self.id())) == LinkOrder::Carry
            {
                if !end.is_relayed {
                    state.sender.send_reset(&self.link.stream);
                    self.link.stream.push();
                }
                return Err(LinkEnd::Blocked);
            }
        }
        Ok(state.watch.poll_timeout(now))
    }

    #[inline(never)]
    fn finish(&self, state: &mut CarrierState, how: LinkEnd) {
        let stage = core::mem::replace(&mut state.stage, Stage::Over);
        let failure = self.link.stream.status().phase.failure();
        close(&self.link.stream);
        self.link.owner.work.stop();
        let Some(end) = state.end.take() else { return };
        let (now, server) = (clock::now(), end.server());
        let order = end.with(|end| end.switch.order(now, self.id()));
        if failure == Some(Cause::Protocol(Violation::Crossed)) {
            log::not_relayed(server, "data in both directions at once");
        }
        let how = match how {
            LinkEnd::Fallback(reason) => LinkEnd::Fallback(end.in_dialect(reason)),
            _ => how,
        };
        let is_lost = how == LinkEnd::ServerLost
            || (self.side == Side::Connector && self.link.stream.other_drains());
        let note = |record: &mut proto::carry::ServerRecord| match (&stage, how) {
            (Stage::Claimed(_), _) => record.handle_uncarried(server.port(), is_lost),
            // A probe that met the standby too early would leave the next connection on TCP for good.
            (Stage::Relaying(_), _) => {
                record.handle_uncarried(server.port(), is_lost);
                record.presume_listening();
            }
            (Stage::Connecting, LinkEnd::Fallback(reason))
                if order == LinkOrder::Claim || now >= self.claim_deadline =>
            {
                record.handle_no_link(now, reason);
            }
            _ => {}
        };
        // These come first, since a program may connect again as soon as it is reset.
        is_lost.then(|| self.namespace.watch_input());
        (self.side == Side::Connector).then(|| self.namespace.with_server(&end, note));
        // A refusal may be no more than a server that had yet to listen. Its record will say.
        let how = match (&stage, how) {
            (Stage::Connecting, LinkEnd::Fallback(Reason::Refused)) => {
                LinkEnd::Fallback(Reason::Linking)
            }
            _ => how,
        };
        let (_link, doomed, closed, reason, is_on_wire) = end.with(|end| {
            end.switch.handle_link_end(now, self.id(), how);
            if failure == Some(Cause::Abort) {
                end.switch.stop_waiting();
            }
            end.wake();
            let link = end.link.take_if(|link| link.owner.id == self.id());
            (
                link,
                end.switch.take_doom(),
                end.switch.is_closed(),
                end.switch.reason(),
                end.switch.may_use_wire(),
            )
        });
        if order == LinkOrder::Carry && is_on_wire {
            // The other end may be waiting for an answer, and TCP's own timer has backed off.
            end.sock.send_ack();
            end.sock.retransmit();
        }
        if doomed {
            self.namespace.reset(&end);
        } else if closed {
            self.namespace.remove(&end);
        } else if self.side == Side::Acceptor
            && reason.is_some_and(|reason| reason.is_fallback() && reason != Reason::Released)
        {
            self.namespace.count(Counter::Fallbacks);
        }
    }
}

impl Runnable for Carrier {
    fn run(&self) {
        self.link.owner.memory.owner.act(|| {
            let (state, now) = (&mut *self.state.lock(), clock::now());
            if matches!(state.stage, Stage::Over) {
                return;
            }
            let deadline = match self.advance(state, now) {
                Ok(deadline) => deadline,
                Err(how) => match self.reconsider(state, how, now) {
                    Ok(how) => return self.finish(state, how),
                    Err(look) => Some(look),
                },
            };
            clock::wake_by(&self.link.owner.work, now, deadline);
        });
    }
}

/// TCP has whatever the stream has yet to deliver, or is being reset, so there is nothing to wait for.
fn close(stream: &Stream) {
    stream.close(true, Timeout::new(true, 0));
}
