// SPDX-License-Identifier: GPL-2.0

//! A work item that drives one link: it claims a connection, and then moves its segments.

use super::end::{LinkHandle, TcpEnd};
use super::receiver::SegmentReceiver;
use super::report::{reason_for, Counter};
use super::reset::{next_look, PendingReset};
use super::sender::SegmentSender;
use super::state::{link_addresses, CarryState};
use crate::dialect::DialectOption;
use crate::link::LinkOwner;
use crate::memory::{Owner, SocketMemory};
use crate::stream::{
    ConnectTarget, Front, LinkOptions, Status, Stream, StreamParts, TakenMessage, Timeout,
};
use crate::{clock, queues};
use core::net::SocketAddr;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::module_ref::ModuleRef;
use knet::namespace::Net;
use knet::neighbour::Neighbour;
use knet::packet::Ingress;
use knet::work::{DelayedWork, Runnable};
use proto::carry::{Claim, Endpoints, FirewallWatch, LinkEnd, LinkOrder, Passage, Reason, Verdict};
use proto::connection::{Phase, StreamOptions};
use proto::dialect::Side;
use proto::time::{earliest, Duration, Time};
use proto::wire::{Dialect, Terms};
use rdma::CmId;

/// The most of TCP's pages that the stream holds. Segments beyond it wait in their end's queue,
/// where they hold TCP back.
const SEND_BUFFER: usize = 1 << 20;
/// How long a server keeps a link that has claimed no connection.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(10);
/// How many messages a run takes before it answers them, and lets other work run.
const MESSAGES_PER_RUN: usize = 3;

/// Wakes the carrier when its stream has something for it.
struct CarrierFront {
    work: Arc<DelayedWork>,
    received: Atomic<u64>,
    /// The other things that matter, a bit each.
    flags: Atomic<u32>,
}

impl Front for CarrierFront {
    fn options(&self) -> StreamOptions {
        StreamOptions {
            send_buffer: SEND_BUFFER,
            receive_buffer: None,
            low_water: 1,
            keepalive: None,
            user_timeout: None,
        }
    }

    fn status_changed(&self, status: &Status) {
        let over = !matches!(status.phase, Phase::Connecting | Phase::Open);
        let flags =
            u32::from(status.writable) | (u32::from(status.ended) << 1) | (u32::from(over) << 2);
        // The stream's lock keeps two calls apart.
        if status.received != self.received.load(Relaxed) || flags & !self.flags.load(Relaxed) != 0
        {
            self.work.wake();
        }
        self.received.store(status.received, Relaxed);
        self.flags.store(flags, Relaxed);
    }
}

/// How far the link has come.
enum Stage {
    /// Its stream is connecting.
    Connecting,
    /// So many bytes have come of the claim, or of its answer.
    Awaiting([u8; Claim::LEN], usize),
    /// A server has said no, and waits for the client to go.
    Refusing,
    Claimed(SegmentReceiver, FirewallWatch),
    Over,
}

struct CarrierState {
    stage: Stage,
    /// A server's link has none until it has claimed one.
    end: Option<Arc<TcpEnd>>,
    sender: SegmentSender,
    /// What the receiver had delivered at the last look at the firewall.
    delivered: u32,
    /// When the socket was first found closed, and still busy.
    closed_since: Option<Time>,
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
        let target = ConnectTarget {
            remote,
            bound: Some((local, false)),
            options: LinkOptions {
                interface,
                tos: end.sock.tos() & !3,
                dialect: DialectOption::Set(Some(Dialect::Native)),
                ..LinkOptions::default()
            },
            confined: true,
        };
        let owner = end.owner().unwrap_or(&rule.owner).clone();
        Self::start(namespace, owner, Some(end), |parts| {
            Stream::connect(parts, target, || ())
        })
    }

    /// Takes the link that a request has made at a server.
    pub(super) fn accept(
        namespace: &Arc<CarryState>,
        owner: Arc<Owner>,
        id: CmId,
        terms: Terms,
    ) -> Result {
        Self::start(namespace, owner, None, |parts| {
            Stream::accept(parts, id, terms)
        })
    }

    fn start(
        namespace: &Arc<CarryState>,
        owner: Arc<Owner>,
        end: Option<&Arc<TcpEnd>>,
        stream: impl FnOnce(StreamParts) -> Result<Stream>,
    ) -> Result {
        let work = DelayedWork::new(&queues::PROMPT)?;
        let front = CarrierFront {
            work: work.clone(),
            received: Atomic::new(0),
            flags: Atomic::new(0),
        };
        let owner = LinkOwner::new(SocketMemory::accepted(owner)?, work.clone())?;
        let front = Arc::new(front, GFP_KERNEL_ACCOUNT)?;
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
            delivered: 0,
            closed_since: None,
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

/// The claim.
impl Carrier {
    /// The link's addresses, as this end sees them.
    fn addresses(&self) -> Result<(SocketAddr, SocketAddr, u32), LinkEnd> {
        let stream = &self.link.stream;
        let ((local, interface), remote) = stream
            .local()
            .zip(stream.remote())
            .ok_or(LinkEnd::Fallback(Reason::LinkFailed))?;
        Ok((local, remote, interface))
    }

    /// A claim about `end` that says `verdict`, with its proof.
    fn signed(&self, end: &TcpEnd, verdict: Verdict) -> Result<Claim, LinkEnd> {
        let (local, remote, _) = self.addresses()?;
        let client = self.side == Side::Connector;
        let (sent, received) = end
            .sock
            .first_sequence_numbers(client)
            .ok_or(LinkEnd::Fallback(Reason::Unmatched))?;
        let (key, link_port, client_port) = match client {
            true => (
                Claim::key(sent, received),
                local.port(),
                end.ends.local.port(),
            ),
            false => (
                Claim::key(received, sent),
                remote.port(),
                end.ends.remote.port(),
            ),
        };
        let mut claim = Claim {
            verdict,
            client_port,
            server_port: end.server().port(),
            proof: 0,
        };
        claim.proof = knet::context::siphash(claim.proven(link_port), key);
        Ok(claim)
    }

    fn handle_answer(
        &self,
        state: &mut CarrierState,
        net: &Net,
        answer: Claim,
    ) -> Result<(), LinkEnd> {
        let end = state.end.clone().ok_or(LinkEnd::Fallback(Reason::Ended))?;
        let server = end.server();
        if answer.verdict == Verdict::NoRule {
            self.namespace.with_server(server.ip(), |record| {
                record.handle_no_rule(clock::now(), server.port())
            });
            return Err(LinkEnd::Fallback(Reason::Refused));
        } else if answer != self.signed(&end, Verdict::Accepted)? {
            return Err(LinkEnd::Fallback(Reason::Unmatched));
        }
        self.carry(state, net, &end)?;
        if self
            .namespace
            .with_server(server.ip(), |record| record.handle_carried(server.port()))
            == Some(true)
        {
            self.namespace.wake_clients_of(server.ip());
        }
        self.namespace.announce(server.ip(), None);
        Ok(())
    }

    fn handle_claim(
        &self,
        state: &mut CarrierState,
        net: &Net,
        claim: Claim,
    ) -> Result<(), LinkEnd> {
        let (local, remote, _) = self.addresses()?;
        let ends = Endpoints {
            local: (local.ip(), claim.server_port).into(),
            remote: (remote.ip(), claim.client_port).into(),
        };
        let proven = |end: &Arc<TcpEnd>| {
            end.side == Side::Acceptor && self.signed(end, Verdict::Asked) == Ok(claim)
        };
        let accepted = self
            .namespace
            .table
            .at(&ends)
            .filter(proven)
            .and_then(|end| {
                let answer = self.signed(&end, Verdict::Accepted).ok()?;
                self.carry(state, net, &end).ok().map(|()| answer)
            });
        let answer = accepted.unwrap_or_else(|| {
            let rules = self.namespace.rules.lock();
            let run = rules
                .listener(ends.local, None)
                .and_then(|origin| origin.run.as_ref());
            let verdict = rules
                .find(ends.local, run)
                .map_or(Verdict::NoRule, |_| Verdict::Unmatched);
            state.stage = Stage::Refusing;
            Claim {
                verdict,
                proof: 0,
                ..claim
            }
        });
        state.sender.begin_with(&answer);
        Ok(())
    }

    /// Makes this the link of `end`, whose other end has proved itself.
    fn carry(&self, state: &mut CarrierState, net: &Net, end: &Arc<TcpEnd>) -> Result<(), LinkEnd> {
        let (_, _, link_interface) = self.addresses()?;
        let (interface, looped) = end.with(|state| (state.interface, state.looped));
        let interface = if looped { interface } else { link_interface };
        let sender = Neighbour::with(
            net,
            end.ends.remote.ip(),
            interface,
            Neighbour::last_hardware_address,
        );
        let ingress = Ingress {
            interface,
            sender: sender.unwrap_or_default(),
            looped: looped.then(|| end.ends.local.ip()),
        };
        let receiver = SegmentReceiver::new(end.clone(), ingress)
            .map_err(|_| LinkEnd::Fallback(Reason::NoMemory))?;
        let (module, mut link) = (ModuleRef::try_get(), Some(self.link.clone()));
        let carries = end.with(|state| {
            if ![0, interface].contains(&state.interface) {
                state.obstruct(Reason::Tunnelled);
            }
            let carries = module.is_some() && state.switch.handle_proven(clock::now(), self.id());
            if carries {
                // A link that this one replaces must go.
                state.wake();
                (state.module, state.interface) = (module, interface);
                core::mem::swap(&mut state.link, &mut link);
            }
            carries
        });
        if !carries {
            return Err(LinkEnd::Fallback(Reason::Unmatched));
        }
        self.namespace.count(Counter::Carried);
        (state.stage, state.end) = (
            Stage::Claimed(receiver, FirewallWatch::default()),
            Some(end.clone()),
        );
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
            if let Some(end) = &state.end {
                state.sender.begin_with(&self.signed(end, Verdict::Asked)?);
            }
            state.stage = Stage::Awaiting([0; Claim::LEN], 0);
        }
        // A stream that has opened just now wakes us again.
        if !matches!(state.stage, Stage::Connecting) {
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
        let next = || {
            state.end.as_ref()?.with(|end| {
                end.switch
                    .feeds(self.id())
                    .then(|| end.queue.pop().or_else(|| end.ack.take()))?
            })
        };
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
        Ok(earliest([deadline, self.watch(state, now)?]))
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
            self.read_claim(state, net, &mut message)?;
            let is_last = message.is_last;
            self.link.stream.repost(match &mut state.stage {
                Stage::Claimed(receiver, _) => {
                    receiver.receive(net, &self.link.owner.memory, message)?
                }
                _ => message.buffer,
            });
            if is_last {
                return Ok(());
            }
        }
        self.link.owner.work.wake();
        Ok(())
    }

    /// Takes what `message` has of the claim or its answer, if that is awaited.
    fn read_claim(
        &self,
        state: &mut CarrierState,
        net: &Net,
        message: &mut TakenMessage,
    ) -> Result<(), LinkEnd> {
        let Stage::Awaiting(bytes, len) = &mut state.stage else {
            return Ok(());
        };
        let payload = &message.buffer.filled()[message.payload_start..];
        let part = &payload[..payload.len().min(Claim::LEN - *len)];
        bytes[*len..][..part.len()].copy_from_slice(part);
        *len += part.len();
        message.payload_start += part.len();
        if *len < Claim::LEN {
            return Ok(());
        }
        let claim = Claim::decode(bytes).map_err(|_| LinkEnd::Fallback(Reason::Refused))?;
        match self.side {
            Side::Connector => self.handle_answer(state, net, claim),
            Side::Acceptor => self.handle_claim(state, net, claim),
        }
    }

    /// Fails if the stream is over, and all that it brought has been taken.
    fn check_stream(&self) -> Result<Status, LinkEnd> {
        let status = self.link.stream.status();
        Err(match status.phase {
            Phase::Connecting | Phase::Open => return Ok(status),
            _ if !status.drained => return Ok(status),
            Phase::GaveUp(cause) => LinkEnd::Fallback(reason_for(cause)),
            _ if status.ended => LinkEnd::Fallback(Reason::Released),
            Phase::Failed(cause) if self.side == Side::Connector && cause.loses_server() => {
                LinkEnd::ServerLost
            }
            _ => LinkEnd::Fallback(Reason::LinkFailed),
        })
    }

    /// Fails if a firewall blocks the connection. Otherwise says when to look again.
    fn watch(&self, state: &mut CarrierState, now: Time) -> Result<Option<Time>, LinkEnd> {
        let (Stage::Claimed(receiver, watch), Some(end)) = (&mut state.stage, &state.end) else {
            return Ok(None);
        };
        if watch.is_due(now) {
            if core::mem::replace(&mut state.delivered, receiver.delivered) == receiver.delivered {
                receiver.trim();
            }
            let (tried, reached) = end.sock.segments();
            let sent = Passage {
                offered: tried,
                passed: end.with(|end| end.passed),
            };
            let received = Passage {
                offered: receiver.delivered,
                passed: reached,
            };
            if watch.is_blocked(now, [sent, received])
                && end.with(|end| end.switch.order(now, self.id())) == LinkOrder::Carry
            {
                state.sender.send_reset(&self.link.stream);
                self.link.stream.push();
                return Err(LinkEnd::Blocked);
            }
        }
        Ok(Some(watch.poll_timeout()))
    }

    fn finish(&self, state: &mut CarrierState, how: LinkEnd) {
        let stage = core::mem::replace(&mut state.stage, Stage::Over);
        close(&self.link.stream);
        self.link.owner.work.stop();
        let Some(end) = state.end.take() else { return };
        let (now, server) = (clock::now(), end.server());
        let order = end.with(|end| end.switch.order(now, self.id()));
        let note = |record: &mut proto::carry::ServerRecord| match (&stage, how) {
            (Stage::Claimed(..), _) => {
                record.handle_uncarried(server.port(), how == LinkEnd::ServerLost)
            }
            (Stage::Connecting, LinkEnd::Fallback(reason))
                if order == LinkOrder::Claim || now >= self.claim_deadline =>
            {
                record.handle_no_link(now, reason);
            }
            _ => {}
        };
        // These come first, since a program may connect again as soon as it is reset.
        (how == LinkEnd::ServerLost).then(|| self.namespace.watch_input());
        (self.side == Side::Connector).then(|| self.namespace.with_server(server.ip(), note));
        // A refusal may be no more than a server that had yet to listen. Its record will say.
        let how = match (&stage, how) {
            (Stage::Connecting, LinkEnd::Fallback(Reason::Refused)) => {
                LinkEnd::Fallback(Reason::Linking)
            }
            _ => how,
        };
        let (_link, doomed, closed, reason) = end.with(|end| {
            end.switch.handle_link_end(now, self.id(), how);
            end.wake();
            let link = end.link.take_if(|link| link.owner.id == self.id());
            (
                link,
                end.switch.take_doom(),
                end.switch.is_closed(),
                end.switch.reason(),
            )
        });
        if doomed {
            self.namespace.count(Counter::Resets);
            PendingReset::begin(&end);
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
            match self.advance(state, now) {
                Ok(deadline) => clock::wake_by(&self.link.owner.work, now, deadline),
                Err(how) => self.finish(state, how),
            }
        });
    }
}

/// TCP has whatever the stream has yet to deliver, so there is nothing to wait for.
fn close(stream: &Stream) {
    stream.close(true, Timeout::new(true, 0));
}
