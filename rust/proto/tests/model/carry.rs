// SPDX-License-Identifier: GPL-2.0

//! Two ends of a TCP connection, each with its `Switch`, between a wire and links that can fail.
//!
//! The TCP here is the least that has its states of closing: each end sends a byte and then a FIN,
//! or resets, and sends again what has not been acknowledged once nothing is left in flight.
//!
//! A link can also fall silent. No end that carries on it is ever told, unless the other has closed,
//! so only the client's question can save the connection. One stands for the series.

use crate::explore::{explore, Claim, World};
use proto::carry::{
    Conduit, Incoming, LinkEnd, LinkOrder, Reason, RulePolicy, SegmentKind, Switch,
};
use proto::time::{Duration, Time};
use proto::wire::Side;
use stateright::Property;
use std::collections::VecDeque;

const CLIENT: usize = 0;
const SERVER: usize = 1;
/// A direction is one byte, and then its FIN.
const LENGTH: u8 = 2;
/// The sequence number of a question, which no byte has.
const OLD: u8 = u8::MAX;
/// Time stands still, but for the steps that let a deadline pass.
const NOW: Time = Time(0);
const MUCH_LATER: Time = Time(Duration::from_secs(3600).0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Segment {
    kind: SegmentKind,
    sequence: u8,
    ack: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Message {
    Claim,
    Segment(Segment),
    End,
}

/// One end of a link.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct LinkSide {
    /// It has heard the claim, or the answer.
    claimed: bool,
    shut: bool,
    ended: bool,
    inbound: VecDeque<Message>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Link {
    /// An end that has closed it, or lost it, has none.
    sides: [Option<LinkSide>; 2],
    /// Nothing passes any more, not even a disconnect.
    silent: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct End {
    switch: Switch,
    sent: u8,
    acknowledged: u8,
    received: u8,
    /// The program has reset the connection, or has been told of a reset.
    reset: bool,
    /// It was the module that reset it.
    aborted: bool,
    /// A question has reached it, or the answer to its own, since it was last on TCP.
    heard_wire: bool,
    queue: VecDeque<Segment>,
    wire: VecDeque<Segment>,
}

impl End {
    fn is_closed(&self) -> bool {
        self.reset || (self.acknowledged == LENGTH && self.received == LENGTH)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Send(usize),
    Reset(usize),
    Retransmit(usize),
    FromWire(usize),
    BeginLink,
    /// What a carrier's work item does with one link.
    Drive(usize, usize),
    FromLink(usize, usize),
    LoseLink(usize, usize),
    Silence(usize),
    /// The client hears that a link is silent.
    Alarm(usize),
    Ask,
    RepeatAck,
    /// A silent link's deadline passes.
    Expire(usize, usize),
    DeleteRule(usize),
    GraceEnds(usize),
}

impl Step {
    fn is_fault(&self) -> bool {
        matches!(
            self,
            Self::Reset(_) | Self::LoseLink(..) | Self::Silence(_) | Self::DeleteRule(_)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Connection {
    ends: [End; 2],
    links: Vec<Link>,
    links_left: u8,
    faults_left: u8,
    required: [bool; 2],
    /// Data went by the wire from or to an end whose rule forbade that.
    leaked: bool,
    /// Whether the last step took an end to a link or from one, and what that had sent and received.
    switched: Option<(bool, u8, u8)>,
}

impl Connection {
    fn new(required: [bool; 2], links: u8, faults: u8) -> Self {
        let end = |side, required| {
            let mut switch = Switch::new(
                side,
                RulePolicy {
                    required,
                    ..RulePolicy::default()
                },
            );
            switch.handle_established(NOW);
            End {
                switch,
                sent: 0,
                acknowledged: 0,
                received: 0,
                reset: false,
                aborted: false,
                heard_wire: false,
                queue: VecDeque::new(),
                wire: VecDeque::new(),
            }
        };
        Self {
            ends: [
                end(Side::Connector, required[CLIENT]),
                end(Side::Acceptor, required[SERVER]),
            ],
            links: Vec::new(),
            links_left: links,
            faults_left: faults,
            required,
            leaked: false,
            switched: None,
        }
    }

    fn transmit(&mut self, at: usize, kind: SegmentKind, sequence: u8) {
        let end = &mut self.ends[at];
        let question = end.switch.take_question(kind);
        let segment = Segment {
            kind,
            sequence: question.map_or(sequence, |_| OLD),
            ack: end.received,
        };
        if question != Some(Conduit::Wire) && end.switch.diverts(kind) {
            end.queue.retain(|queued| queued.kind != SegmentKind::Ack);
            end.queue.push_back(segment);
        } else {
            self.leaked |= kind == SegmentKind::Data && self.required[at];
            self.ends[1 - at].wire.push_back(segment);
        }
    }

    fn arrive(&mut self, at: usize, segment: Segment, by_wire: bool) {
        let end = &mut self.ends[at];
        if end.switch.refuses(Incoming::Segment(segment.kind)) {
            return;
        }
        match segment.kind {
            SegmentKind::Reset => end.reset |= !end.is_closed(),
            // What is left of a closed socket answers by the wire.
            kind if end.is_closed() && (kind == SegmentKind::Data || segment.sequence == OLD) => {
                let kind = if end.reset {
                    SegmentKind::Reset
                } else {
                    SegmentKind::Ack
                };
                let answer = Segment {
                    kind,
                    sequence: end.sent,
                    ack: end.received,
                };
                self.ends[1 - at].wire.push_back(answer);
            }
            _ if end.is_closed() => {}
            _ if segment.sequence == OLD => {
                end.heard_wire |= by_wire;
                let sent = end.sent;
                self.transmit(at, SegmentKind::Ack, sent);
            }
            kind => {
                end.heard_wire |= by_wire && end.switch.is_doubting();
                end.acknowledged = end.acknowledged.max(segment.ack);
                if kind == SegmentKind::Data {
                    // An end that is carried cannot tell the two ways apart, so its sender must.
                    self.leaked |= by_wire && self.required[at] && !end.switch.is_carried();
                    end.received += u8::from(segment.sequence == end.received);
                    let sent = end.sent;
                    self.transmit(at, SegmentKind::Ack, sent);
                }
            }
        }
    }

    fn reset(&mut self, at: usize) {
        // As in `tcp_close()`, the state changes before the reset is sent.
        self.ends[at].reset = true;
        self.ends[at].switch.handle_closed();
        self.transmit(at, SegmentKind::Reset, self.ends[at].sent);
    }

    fn post(&mut self, link: usize, from: usize, message: Message) {
        let Link { sides, silent } = &mut self.links[link];
        if let (Some(other), false) = (&mut sides[1 - from], silent) {
            other.inbound.push_back(message);
        }
    }

    fn close_link(&mut self, link: usize, at: usize, reason: Reason) {
        self.links[link].sides[at] = None;
        self.ends[at]
            .switch
            .handle_link_end(NOW, link as u64, LinkEnd::Fallback(reason));
    }

    /// As `Carrier::advance`.
    fn drive(&mut self, link: usize, at: usize) {
        let id = link as u64;
        let other_gone = self.links[link].sides[1 - at].is_none() && !self.links[link].silent;
        let Some(side) = self.links[link].sides[at].clone() else {
            return;
        };
        let switch = &mut self.ends[at].switch;
        if switch.is_closed() && switch.order(NOW, id) == LinkOrder::Carry {
            switch.leave(NOW, Reason::Ended);
        }
        let order = match at == SERVER && !side.claimed {
            true => LinkOrder::Claim,
            false => switch.order(NOW, id),
        };
        if order == LinkOrder::Drop
            || (side.inbound.is_empty() && (other_gone || (side.shut && side.ended)))
        {
            return self.close_link(link, at, Reason::LinkFailed);
        }
        let end = &self.ends[at];
        if order == LinkOrder::Carry && end.heard_wire && end.switch.may_follow() {
            self.close_link(link, at, [Reason::Unreachable, Reason::Released][at]);
            return self.transmit(at, SegmentKind::Ack, self.ends[at].sent);
        }
        while self.ends[at].switch.feeds(id) && !side.shut {
            let Some(segment) = self.ends[at].queue.pop_front() else {
                break;
            };
            self.post(link, at, Message::Segment(segment));
        }
        if order == LinkOrder::Drain && !side.shut {
            self.post(link, at, Message::End);
            self.links[link].sides[at].as_mut().unwrap().shut = true;
        } else if side.ended && order != LinkOrder::Drain {
            self.ends[at].switch.leave(NOW, Reason::Released);
        }
    }

    fn receive(&mut self, link: usize, at: usize) {
        let side = self.links[link].sides[at].as_mut().unwrap();
        match side.inbound.pop_front().unwrap() {
            Message::Claim if self.ends[at].switch.handle_proven(NOW, link as u64) => {
                side.claimed = true;
                if at == SERVER {
                    self.post(link, at, Message::Claim);
                }
            }
            Message::Claim => self.close_link(link, at, Reason::Unmatched),
            Message::Segment(segment) => self.arrive(at, segment, false),
            Message::End => side.ended = true,
        }
    }

    fn is_quiet(&self) -> bool {
        let sides = self
            .links
            .iter()
            .flat_map(|link| link.sides.iter().flatten());
        self.ends
            .iter()
            .all(|end| end.wire.is_empty() && end.queue.is_empty())
            && sides.into_iter().all(|side| side.inbound.is_empty())
    }

    fn carries(&self, link: usize, at: usize) -> bool {
        self.ends[at].switch.order(NOW, link as u64) == LinkOrder::Carry
    }

    /// Whether what an end sends is lost, so that sending it again is no progress.
    fn is_muted(&self, at: usize) -> bool {
        (0..self.links.len()).any(|link| self.links[link].silent && self.carries(link, at))
    }

    fn is_final(&self) -> bool {
        let mut steps = Vec::new();
        self.steps(&mut steps);
        steps.iter().all(Step::is_fault)
    }

    fn changes(&self, step: Step) -> bool {
        let mut next = self.clone();
        next.take(step);
        next.switched = self.switched;
        next != *self
    }
}

impl World for Connection {
    type Step = Step;

    fn steps(&self, steps: &mut Vec<Step>) {
        let faulty = self.faults_left > 0;
        for (at, end) in self.ends.iter().enumerate() {
            let open = !end.is_closed();
            let mut offer = |possible: bool, step| steps.extend(possible.then_some(step));
            offer(open && end.sent < LENGTH, Step::Send(at));
            offer(open && faulty, Step::Reset(at));
            offer(
                open && end.acknowledged < end.sent && self.is_quiet() && !self.is_muted(at),
                Step::Retransmit(at),
            );
            offer(!end.wire.is_empty(), Step::FromWire(at));
            offer(faulty && !end.switch.is_over(), Step::DeleteRule(at));
            offer(self.changes(Step::GraceEnds(at)), Step::GraceEnds(at));
            for (link, side) in self
                .links
                .iter()
                .enumerate()
                .filter_map(|(link, both)| Some((link, both.sides[at].as_ref()?)))
            {
                offer(self.changes(Step::Drive(link, at)), Step::Drive(link, at));
                offer(!side.inbound.is_empty(), Step::FromLink(link, at));
                offer(faulty, Step::LoseLink(link, at));
                let (silent, carries) = (self.links[link].silent, self.carries(link, at));
                let may_expire = !carries || self.ends[1 - at].is_closed();
                offer(silent && may_expire, Step::Expire(link, at));
                if at == CLIENT && carries && self.required == [false; 2] {
                    offer(faulty && self.carries(link, SERVER), Step::Silence(link));
                    offer(silent && !end.switch.is_asking(), Step::Alarm(link));
                }
            }
        }
        if self.ends[CLIENT].switch.clone().poll_question(NOW) {
            steps.push(Step::Ask);
        }
        if self.ends[CLIENT].switch.owes_ack() {
            steps.push(Step::RepeatAck);
        }
        if self.links_left > 0 && self.ends[CLIENT].switch.wants_link(MUCH_LATER) {
            steps.push(Step::BeginLink);
        }
    }

    fn take(&mut self, step: Step) {
        let before = self.ends.each_ref().map(|end| end.switch.is_carried());
        match step {
            Step::Send(at) => {
                self.ends[at].sent += 1;
                self.transmit(at, SegmentKind::Data, self.ends[at].sent - 1);
            }
            Step::Reset(at) => self.reset(at),
            Step::Retransmit(at) => {
                self.transmit(at, SegmentKind::Data, self.ends[at].acknowledged)
            }
            Step::FromWire(at) => {
                let segment = self.ends[at].wire.pop_front().unwrap();
                self.arrive(at, segment, true);
            }
            Step::BeginLink => {
                self.links_left -= 1;
                self.ends[CLIENT]
                    .switch
                    .handle_link_begun(NOW, self.links.len() as u64);
                self.links.push(Link {
                    sides: [Some(LinkSide::default()), Some(LinkSide::default())],
                    silent: false,
                });
                self.post(self.links.len() - 1, CLIENT, Message::Claim);
            }
            Step::Drive(link, at) => self.drive(link, at),
            Step::FromLink(link, at) => self.receive(link, at),
            Step::LoseLink(link, at) | Step::Expire(link, at) => {
                self.close_link(link, at, Reason::LinkFailed)
            }
            Step::Silence(link) => {
                self.links[link].silent = true;
                for side in self.links[link].sides.iter_mut().flatten() {
                    side.inbound.clear();
                }
            }
            Step::Alarm(link) => {
                self.ends[CLIENT].switch.handle_silence(NOW, link as u64);
            }
            Step::RepeatAck => self.transmit(CLIENT, SegmentKind::Ack, self.ends[CLIENT].sent),
            Step::Ask => {
                self.ends[CLIENT].switch.poll_question(NOW);
                self.transmit(CLIENT, SegmentKind::Ack, self.ends[CLIENT].sent);
            }
            Step::DeleteRule(at) => {
                self.required[at] = false;
                self.ends[at].switch.handle_rules(NOW, None);
            }
            Step::GraceEnds(at) => {
                self.ends[at].switch.handle_timeout(MUCH_LATER);
                if self.ends[at].switch.take_doom() {
                    self.ends[at].aborted = true;
                    self.reset(at);
                }
            }
        }
        self.faults_left -= u8::from(step.is_fault());
        self.switched = None;
        for (end, was_carried) in self.ends.iter_mut().zip(before) {
            if end.is_closed() {
                end.switch.handle_closed();
            } else if end.switch.is_carried() != was_carried {
                self.switched = Some((!was_carried, end.sent, end.received));
            }
            end.heard_wire &= was_carried && end.switch.is_carried();
            if !end.switch.keeps_queue() {
                end.queue.clear();
            }
        }
    }

    fn rules() -> Vec<Claim<Self>> {
        vec![
            Property::always(
                "no data takes the wire against a rule",
                |_, world: &Self| !world.leaked,
            ),
            Property::always(
                "in the end no link is left, and no segment queued",
                |_, world: &Self| {
                    let has_link = world.links.iter().any(|link| link.sides != [None, None]);
                    let hears_no_reset = world.ends.iter().any(|end| end.reset)
                        && !world.ends.iter().all(End::is_closed);
                    !world.is_final() || (world.is_quiet() && (!has_link || hears_no_reset))
                },
            ),
            Property::always(
                "in the end all has arrived, unless there was a reset",
                |_, world: &Self| {
                    !world.is_final()
                        || world.ends.iter().any(|end| end.reset)
                        || world.ends.iter().all(End::is_closed)
                },
            ),
        ]
    }
}

/// A switch, to the link or from it, of an end that has sent and received so much.
macro_rules! switches {
    ($($to_link:literal $sent:literal $received:literal),*) => {
        vec![$(Property::sometimes(
            concat!("a switch: to a link ", $to_link, ", sent ", $sent, ", received ", $received),
            |_, world: &Connection| world.switched == Some(($to_link, $sent, $received)),
        )),*]
    };
}

#[test]
fn a_connection_survives_each_switch_in_each_state_of_closing() {
    // Established, after our FIN, after theirs, and after both.
    let mut claims = switches!(true 1 1, true 2 1, true 1 2, true 2 2, false 1 1, false 2 1, false 1 2, false 2 2);
    claims.push(Property::always(
        "the module resets nothing that may use TCP",
        |_, world: &Connection| !world.ends.iter().any(|end| end.aborted),
    ));
    claims.push(Property::sometimes(
        "an answer by the wire ends a silence",
        |_, world: &Connection| world.ends[CLIENT].heard_wire,
    ));
    explore([Connection::new([false; 2], 2, 1)], claims);
}

#[test]
fn a_required_link_has_all_the_data_or_the_connection_is_reset() {
    let claims = vec![
        Property::sometimes("it is reset", |_, world: &Connection| {
            world.ends.iter().any(|end| end.aborted)
        }),
        Property::sometimes("it ends well", |_, world: &Connection| {
            world.ends.iter().all(|end| end.is_closed() && !end.reset)
        }),
    ];
    let rules = [[true, false], [false, true], [true, true]];
    explore(
        rules.map(|required| Connection::new(required, 1, 1)),
        claims,
    );
}
