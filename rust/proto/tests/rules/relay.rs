// SPDX-License-Identifier: GPL-2.0

//! Relaying in the BeeGFS dialect, and the reset that awaits a standby.

use crate::for_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::carry::*;
use proto::time::{Duration, Time};
use proto::wire::Side;
use std::collections::VecDeque;

const NOW: Time = Time(1 << 40);
const LINK: u64 = 1;
/// How many bytes each direction has to move, and how many the stream and the socket can hold.
const TOTAL: usize = 200_000;
const STREAM_ROOM: usize = 50_000;
const SOCKET_ROOM: usize = 70_000;
const SCALE: u8 = 2;
const ACK: u8 = 0x10;
const FIN: u8 = 1;

fn ends() -> Endpoints {
    Endpoints {
        local: "192.0.2.10:40000".parse().unwrap(),
        remote: "192.0.2.100:8003".parse().unwrap(),
    }
}

fn header(sequence: u32, flags: u8) -> TcpHeader {
    let bytes = [
        &[0; 4][..],
        &sequence.to_be_bytes(),
        &[0, 0, 0, 0, 5 << 4, flags],
        &[0; 6],
    ];
    TcpHeader::parse(&bytes.concat()).unwrap()
}

/// A socket, its relay and their stream. Each byte is known by its offset.
struct Relayed {
    now: Time,
    half: ServerHalf,
    first: (u32, u32),
    /// The socket's sending side.
    acknowledged: usize,
    sent: usize,
    send_edge: usize,
    /// Its receiving side, and the segments that wait for its lock.
    received: usize,
    read: usize,
    backlog: VecDeque<(SegmentHead, std::ops::Range<usize>)>,
    /// The stream.
    written: usize,
    completed: usize,
    dropped: usize,
    shut: bool,
}

impl Relayed {
    fn new(first: (u32, u32)) -> Self {
        Self {
            now: NOW,
            half: ServerHalf::new(first, SCALE, 1448),
            first,
            acknowledged: 0,
            sent: 0,
            send_edge: 0,
            received: 0,
            read: 0,
            backlog: VecDeque::new(),
            written: 0,
            completed: 0,
            dropped: 0,
            shut: false,
        }
    }

    /// With a closed window, this probes.
    fn socket_sends(&mut self, most: usize, lost: bool) {
        let len = most.min(self.send_edge.min(TOTAL).saturating_sub(self.sent));
        let (start, last) = (self.sent, self.sent + len == TOTAL);
        self.sent += len;
        let sequence = match len == 0 && !last {
            true => (self.acknowledged as u32).wrapping_sub(1),
            false => start as u32,
        };
        if lost {
            return;
        }
        let tcp = header(
            self.first.0.wrapping_add(sequence),
            if last { ACK | FIN } else { ACK },
        );
        let Fresh { payload, is_last } = self.half.handle_segment(&tcp, len);
        if !payload.is_empty() {
            assert_eq!(
                start + payload.start,
                self.written,
                "a byte is out of place"
            );
            self.written += payload.len();
            assert!(
                self.written <= self.completed + STREAM_ROOM,
                "the window was too wide"
            );
            self.half.handle_written(payload.len());
        }
        self.shut |= is_last;
        assert!(
            !self.shut || self.written == TOTAL,
            "the end overtook the data"
        );
    }

    fn relay_looks(&mut self, lost: bool) {
        let next = self.first.1.wrapping_add(self.received as u32);
        self.dropped += self.half.handle_taken(next).unwrap();
        assert_eq!(self.dropped, self.received);
        let edge = self.first.1.wrapping_add((self.read + SOCKET_ROOM) as u32);
        let room = STREAM_ROOM - (self.written - self.completed);
        match self
            .half
            .poll_segment(self.now, (TOTAL - self.dropped, edge), room)
        {
            Some(_) if lost => {}
            Some((head, bytes)) => self
                .backlog
                .push_back((head, self.dropped + bytes.start..self.dropped + bytes.end)),
            None => {}
        }
        self.half.poll_timeout(self.now);
    }

    fn socket_receives(&mut self) {
        let Some((head, bytes)) = self.backlog.pop_front() else {
            return;
        };
        let packet = head.with_headers(&ends(), |ip, tcp| [ip, tcp].concat());
        assert_eq!(Incoming::parse(&packet), Some((ends(), Incoming::Relayed)));
        let number = |at: usize| u32::from_be_bytes(packet[20 + at..][..4].try_into().unwrap());
        self.acknowledged = number(8).wrapping_sub(self.first.0) as usize;
        assert!(
            self.acknowledged <= self.written,
            "it acknowledged what the stream lacks"
        );
        self.sent = self.sent.max(self.acknowledged);
        self.send_edge = self.acknowledged + ((number(12) as usize & 0xffff) << SCALE);
        assert_eq!(head.payload, bytes.len());
        assert_eq!(
            number(4).wrapping_sub(self.first.1) as usize,
            bytes.start,
            "a byte is misnumbered"
        );
        assert!(
            bytes.end <= self.read + SOCKET_ROOM,
            "it overran the socket's window"
        );
        if bytes.contains(&self.received) {
            self.received = bytes.end;
        }
    }

    fn step(&mut self, action: u8, size: usize, lost: bool) {
        match action {
            0 => self.socket_sends(size, lost),
            1 => self.relay_looks(lost),
            2 => self.socket_receives(),
            3 => self.read = self.received.min(self.read + size),
            4 => self.completed = self.written.min(self.completed + size),
            _ => (self.now, self.sent) = (self.now + Duration::from_secs(1), self.acknowledged),
        }
    }
}

#[test]
fn every_byte_is_relayed_once_and_in_order_whatever_is_lost() {
    let near_the_wrap = || (0..TOTAL as u32).prop_map(u32::wrapping_neg);
    let steps = vec((0..6u8, 1..40_000usize, prop::bool::weighted(0.3)), 0..300);
    for_all(
        500,
        ((near_the_wrap(), near_the_wrap()), steps),
        |(first, steps)| {
            let mut relayed = Relayed::new(first);
            for (action, size, lost) in steps {
                relayed.step(action, size, lost);
            }
            for action in (0..6).cycle().take(6 * 200) {
                relayed.step(action, 20_000, false);
            }
            assert!(relayed.shut && relayed.dropped == TOTAL, "it is stuck");
            assert_eq!(relayed.half.poll_timeout(relayed.now), None);
        },
    );
}

#[test]
fn a_socket_that_has_bytes_from_elsewhere_is_given_up() {
    let mut half = ServerHalf::new((0, 100), 0, 1448);
    half.poll_segment(NOW, (10, 1000), 1000).unwrap();
    assert!(half.clone().handle_taken(111).is_err() && half.clone().handle_taken(99).is_err());
    assert_eq!(half.handle_taken(110), Ok(10));
}

fn established(policy: RulePolicy) -> Switch {
    let mut switch = Switch::new(Side::Connector, policy);
    switch.handle_established(NOW);
    switch
}

fn linked(policy: RulePolicy) -> Switch {
    let mut switch = established(policy);
    switch.handle_link_begun(NOW, LINK);
    assert!(switch.handle_proven(NOW, LINK));
    switch
}

const RELAYED: RulePolicy = RulePolicy {
    required: false,
    relayed: true,
    awaits_standby: false,
};
const PATIENT: RulePolicy = RulePolicy {
    required: false,
    relayed: false,
    awaits_standby: true,
};

#[test]
fn a_connection_uses_the_wire_or_a_relay_and_never_both() {
    for_all(
        20_000,
        (any::<[bool; 2]>(), vec(0..11u8, 0..10)),
        |([required, awaits_standby], events)| {
            let policy = RulePolicy {
                required,
                awaits_standby,
                ..RELAYED
            };
            let (mut switch, mut now) = (established(policy), NOW);
            let (mut on_wire, mut relayed, mut reset) = (false, false, false);
            for event in events {
                match event {
                    0 if switch.wants_link(now) => switch.handle_link_begun(now, LINK),
                    1 => relayed |= switch.handle_proven(now, LINK),
                    2 => switch.handle_link_end(now, LINK, LinkEnd::Fallback(Reason::LinkFailed)),
                    3 => switch.handle_link_end(now, LINK, LinkEnd::ServerLost),
                    4 => switch.leave(now, Reason::Linking),
                    5 => drop(switch.handle_obstacle(now, Reason::Ipsec)),
                    6 => switch.handle_rules(now, None),
                    7 => switch.handle_rules(
                        now,
                        Some(RulePolicy {
                            relayed: false,
                            ..policy
                        }),
                    ),
                    8 => switch.handle_rules(
                        now,
                        Some(RulePolicy {
                            required: !required,
                            ..policy
                        }),
                    ),
                    9 => switch.stop_waiting(),
                    _ => {
                        now = now + Duration::from_secs(2);
                        switch.handle_timeout(now);
                    }
                }
                reset |= switch.take_doom();
                on_wire |= !switch.diverts(SegmentKind::Data)
                    || !switch.refuses(Incoming::Segment(SegmentKind::Data));
                assert!(!(on_wire && relayed), "{switch:?}");
                let stranded = !switch.is_carried() && switch.waits_since().is_none() && !reset;
                assert!(
                    !relayed || (switch.needs_hooks() && !stranded),
                    "{switch:?}"
                );
            }
        },
    );
}

#[test]
fn data_that_waits_for_a_relay_goes_by_tcp_in_the_end() {
    let mut switch = established(RELAYED);
    assert!(switch.wants_link(NOW) && switch.diverts(SegmentKind::Data));
    let deadline = switch.poll_timeout(NOW).unwrap();
    switch.handle_timeout(deadline);
    assert!(!switch.diverts(SegmentKind::Data) && !switch.take_doom());
    assert!(!switch.wants_link(deadline + Duration::from_secs(600)));
}

#[test]
fn a_reset_awaits_the_standby_only_if_the_server_is_lost() {
    let mut blocked = linked(PATIENT);
    blocked.handle_link_end(NOW, LINK, LinkEnd::Blocked);
    assert!(blocked.take_doom());

    let mut waiting = linked(PATIENT);
    waiting.handle_link_end(NOW, LINK, LinkEnd::ServerLost);
    assert!(!waiting.take_doom() && waiting.waits_since() == Some(NOW));
    assert!(waiting.diverts(SegmentKind::Data) && !waiting.keeps_queue());
    assert!(waiting.refuses(Incoming::Segment(SegmentKind::Reset)));
    let mut ruleless = waiting.clone();
    waiting.stop_waiting();
    ruleless.handle_rules(NOW, None);
    assert!(waiting.take_doom() && ruleless.take_doom());
}
