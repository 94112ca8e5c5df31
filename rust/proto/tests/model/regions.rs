// SPDX-License-Identifier: GPL-2.0

//! One direction of a stream whose reader offers regions, and recalls them.
//!
//! A unit of data here is as much as fills one message, and a region takes two.

use crate::explore::{explore, Claim, World};
use proto::dialect::{native::NativeFlow, Backlog, Flow, Transmit};
use proto::wire::{Header, Hello, RegionOffer, MIN_CONTROL_CREDITS, MIN_ORDER};
use std::collections::VecDeque;

const UNIT: usize = (1 << MIN_ORDER) - Header::LEN;
const REGION: usize = 2 * UNIT;
const UNITS: u8 = 5;
const WRITER: usize = 0;
const READER: usize = 1;

#[derive(Clone, Debug, PartialEq, Hash)]
struct Message {
    header: Vec<u8>,
    /// Its units, and the key of the region that they were written to.
    units: std::ops::Range<u8>,
    region: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Hash)]
struct Link {
    flows: [NativeFlow; 2],
    /// What each end has posted, and the other has not had.
    wires: [VecDeque<Message>; 2],
    written: u8,
    posted: u8,
    read: u8,
    is_shut: bool,
    /// The keys that the reader's device takes, oldest first.
    valid: VecDeque<u32>,
    unread: VecDeque<Message>,
    /// How many more times the reader may offer, and recall.
    offers: u8,
    recalls: u8,
    placements: u8,
    surrenders: u8,
    wrong: Option<&'static str>,
}

#[derive(Clone, Debug, PartialEq)]
enum Step {
    Write(u8),
    Shut,
    Arrive(usize),
    Read,
    Offer,
    Recall,
}

impl Link {
    fn new(data_credits: u8) -> Self {
        let hello = Hello {
            order: MIN_ORDER,
            probe: false,
            lowers_mtu: false,
            resumable: false,
            several_ports: false,
            regions: true,
            either_first: false,
            ack_exponent: 0,
            data_credits,
            control_credits: MIN_CONTROL_CREDITS,
            sequence: 0,
            link_timeout: 0,
            node: 1,
        };
        let mut link = Self {
            flows: [NativeFlow::connector, NativeFlow::acceptor].map(|new| new(&hello, &hello)),
            wires: Default::default(),
            written: 0,
            posted: 0,
            read: 0,
            is_shut: false,
            valid: VecDeque::new(),
            unread: VecDeque::new(),
            offers: 2,
            recalls: 1,
            placements: 0,
            surrenders: 0,
            wrong: None,
        };
        link.transmit(WRITER);
        link
    }

    fn require(&mut self, right: bool, rule: &'static str) {
        self.wrong = self.wrong.or((!right).then_some(rule));
    }

    fn transmit(&mut self, at: usize) {
        loop {
            let len = usize::from(self.written - self.posted) * UNIT * usize::from(at == WRITER);
            let backlog = Backlog {
                len,
                gatherable: len,
                placeable: len,
                largest_placement: usize::MAX,
                ..Backlog::default()
            };
            let was_at_rest = len == 0 && self.flows[at].is_at_rest();
            let Some(Transmit::Send {
                header,
                header_len,
                payload,
                region,
            }) = self.flows[at].poll_transmit(backlog, MIN_ORDER)
            else {
                return;
            };
            self.require(!was_at_rest, "rest");
            let first = self.posted;
            self.posted += (payload / UNIT) as u8;
            self.wires[at].push_back(Message {
                header: header[..header_len].to_vec(),
                units: first..self.posted,
                region,
            });
        }
    }

    fn arrive(&mut self, from: usize) {
        let (message, to) = (self.wires[from].pop_front().unwrap(), 1 - from);
        let (len, mut bytes) = (message.units.len() * UNIT, message.header.clone());
        if let Some(key) = message.region {
            let oldest = self.valid.pop_front();
            self.require(oldest == Some(key) && len <= REGION, "key");
            self.placements += 1;
        } else {
            bytes.resize(bytes.len() + len, 0);
        }
        let received = self.flows[to].handle_message(&bytes, 0);
        let told = received.map(|it| (it.payload, it.placed));
        self.require(told == Ok((len, message.region.is_some())), "message");
        if len > 0 {
            self.unread.push_back(message);
        }
        if to == READER && !self.flows[READER].offers_regions() && !self.valid.is_empty() {
            self.valid.clear();
            self.surrenders += 1;
        }
        self.transmit(to);
    }

    fn is_quiet(&self) -> bool {
        self.wires.iter().all(VecDeque::is_empty)
    }
}

impl World for Link {
    type Step = Step;

    fn steps(&self, steps: &mut Vec<Step>) {
        let fits = |units: &u8| !self.is_shut && self.written + units <= UNITS;
        steps.extend([1, 2, 3].into_iter().filter(fits).map(Step::Write));
        steps.extend(
            [WRITER, READER]
                .into_iter()
                .filter(|at| !self.wires[*at].is_empty())
                .map(Step::Arrive),
        );
        let in_use = self.flows[READER].regions_in_use();
        let possible = [
            (Step::Shut, !self.is_shut && self.written == UNITS),
            (Step::Read, !self.unread.is_empty()),
            (
                Step::Offer,
                self.offers > 0 && in_use.is_some_and(|count| count < 2),
            ),
            (Step::Recall, self.recalls > 0 && !self.valid.is_empty()),
        ];
        steps.extend(
            possible
                .into_iter()
                .filter_map(|(step, may)| may.then_some(step)),
        );
    }

    fn take(&mut self, step: Step) {
        let at = match step {
            Step::Arrive(from) => return self.arrive(from),
            Step::Write(units) => {
                self.written += units;
                WRITER
            }
            Step::Shut => {
                self.is_shut = true;
                self.flows[WRITER].finish();
                WRITER
            }
            Step::Read => {
                let message = self.unread.pop_front().unwrap();
                self.require(message.units.start == self.read, "order");
                self.read = message.units.end;
                self.flows[READER].released();
                if message.region.is_some() {
                    self.flows[READER].region_released();
                }
                READER
            }
            Step::Offer => {
                let (key, len) = (self.offers.into(), REGION as u32);
                self.offers -= 1;
                self.valid.push_back(key);
                self.flows[READER].offer_region(RegionOffer { key, len });
                READER
            }
            Step::Recall => {
                self.recalls -= 1;
                self.flows[READER].recall_regions();
                READER
            }
        };
        self.transmit(at);
    }

    fn rules() -> Vec<Claim<Self>> {
        vec![
            Claim::<Self>::always("a region is written only while it is on offer", |_, w| {
                w.wrong != Some("key")
            }),
            Claim::<Self>::always("each message is understood, and read in order", |_, w| {
                !matches!(w.wrong, Some("message" | "order"))
            }),
            Claim::<Self>::always("an end that is at rest has nothing to send", |_, w| {
                w.wrong != Some("rest")
            }),
            Claim::<Self>::always("a writer never waits for a region in vain", |_, w| {
                let is_over = w.read == w.written && w.flows[READER].ended() == w.is_shut;
                !w.is_quiet() || !w.unread.is_empty() || is_over
            }),
            Claim::<Self>::always("a reader is told when the writer waits for it", |_, w| {
                let has_credit = w.flows[WRITER].credits().0 > 0;
                let is_held_back = w.is_quiet() && w.posted < w.written && has_credit;
                !is_held_back || w.flows[READER].awaits_reader()
            }),
            Claim::<Self>::always("a recall is answered", |_, w| {
                let reader = &w.flows[READER];
                !w.is_quiet() || reader.ended() || reader.regions_in_use().is_some()
            }),
        ]
    }
}

#[test]
fn regions_are_offered_filled_and_recalled_in_any_order() {
    let examples = vec![
        Claim::<Link>::sometimes("every offer is used", |_, w| w.placements == 2),
        Claim::<Link>::sometimes("a region is offered again after a surrender", |_, w| {
            w.surrenders > 0 && !w.valid.is_empty()
        }),
        Claim::<Link>::sometimes("a writer that has a credit waits for a region", |_, w| {
            w.is_quiet() && w.posted < w.written && w.flows[WRITER].credits().0 > 0
        }),
    ];
    explore([2, 4].map(Link::new), examples);
}
