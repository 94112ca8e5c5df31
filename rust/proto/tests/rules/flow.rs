// SPDX-License-Identifier: GPL-2.0

//! Two ends and the reliable link between them, under random schedules.

use crate::for_all;
use crate::wire::HELLO;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::dialect::{native::NativeFlow, Backlog, Flow};
use proto::window::{Window, BULK_ORDER, RECEIVES};
use proto::wire::{Header, Hello, Violation, MIN_ORDER};
use std::collections::VecDeque;

struct End {
    flow: NativeFlow,
    /// The orders of the posted receives, and the order that the next will have.
    posted: VecDeque<u8>,
    order: u8,
    /// Payload lengths: written, posted, held unread, and read.
    unsent: usize,
    written: usize,
    unread: VecDeque<usize>,
    read: usize,
    shut: bool,
    wire: VecDeque<Vec<u8>>,
    heard: usize,
    wants_receipt: bool,
    /// How many bytes had been posted when a receipt was last asked for.
    covered: usize,
}

impl End {
    fn new(flow: NativeFlow, hello: &Hello) -> Self {
        let receives = usize::from(hello.data_credits + hello.control_credits);
        Self {
            flow,
            posted: vec![hello.order; receives].into(),
            order: hello.order,
            unsent: 0,
            written: 0,
            unread: VecDeque::new(),
            read: 0,
            shut: false,
            wire: VecDeque::new(),
            heard: 0,
            wants_receipt: false,
            covered: 0,
        }
    }

    fn post(&mut self) -> bool {
        let backlog = Backlog {
            len: self.unsent,
            gatherable: self.unsent,
            corked: false,
            ..Backlog::default()
        };
        let order = *self.posted.iter().min().expect("no receive is posted");
        let Some(message) = self.flow.transmit(backlog, order) else {
            return false;
        };
        let (header, len) = (message.header, message.payload);
        self.unsent -= len;
        self.wire
            .push_back([&header.encode()[..], &vec![0; len]].concat());
        true
    }

    fn take(&mut self, other: &mut Self) -> bool {
        let Some(message) = other.wire.pop_front() else {
            return false;
        };
        let order = self.posted.pop_front().expect("a message found no receive");
        assert!(
            message.len() <= 1 << order,
            "a message overflowed its receive"
        );
        let (header, _) = self.flow.receive(&message).expect("a rule was broken");
        match header.data {
            true => self.unread.push_back(message.len() - Header::LEN),
            false => self.posted.push_back(self.order),
        }
        if self.flow.ended() {
            let arrived = self.read + self.unread.iter().sum::<usize>();
            assert_eq!(arrived, other.written, "the end overtook data");
        }
        self.heard += 1;
        true
    }

    fn read(&mut self) -> bool {
        let Some(len) = self.unread.pop_front() else {
            return false;
        };
        self.read += len;
        self.posted.push_back(self.order);
        self.flow.released();
        true
    }
}

#[derive(Clone, Debug)]
enum Move {
    Write(usize),
    Post,
    Take,
    Read,
    Ping,
    Resize(u8),
    WantReceipt,
    RequestReceipt,
    Finish,
}

type Schedule = ([(u8, u8); 2], Vec<(bool, Move)>);

fn schedules() -> impl Strategy<Value = Schedule> {
    let moves = prop_oneof![
        20 => prop_oneof![1usize..10, 1usize..40_000].prop_map(Move::Write),
        80 => Just(Move::Post),
        60 => Just(Move::Take),
        20 => Just(Move::Read),
        20 => Just(Move::Ping),
        5 => (MIN_ORDER..=14).prop_map(Move::Resize),
        2 => Just(Move::WantReceipt),
        10 => Just(Move::RequestReceipt),
        1 => Just(Move::Finish),
    ];
    let credits = || (1u8..=16, 3u8..=5);
    ([credits(), credits()], vec((any::<bool>(), moves), 0..400))
}

fn play((credits, moves): Schedule) -> [End; 2] {
    let [a, b] = credits.map(|(data_credits, control_credits)| Hello {
        data_credits,
        control_credits,
        sequence: u16::MAX - u16::from(data_credits),
        ..HELLO
    });
    let mut ends = [
        End::new(NativeFlow::connector(&a, &b), &a),
        End::new(NativeFlow::acceptor(&b, &a), &b),
    ];
    for (first, step) in moves {
        let [a, b] = &mut ends;
        let (end, other) = if first { (a, b) } else { (b, a) };
        match step {
            Move::Write(_) if end.shut => {}
            Move::Write(len) => (end.unsent, end.written) = (end.unsent + len, end.written + len),
            Move::Post => drop(end.post()),
            Move::Take => drop(end.take(other)),
            Move::Read => drop(end.read()),
            Move::Ping => end.flow.ping(),
            Move::Resize(order) => end.order = order,
            Move::WantReceipt if end.shut => {}
            Move::WantReceipt => {
                end.wants_receipt = true;
                end.flow.want_receipt();
            }
            Move::RequestReceipt => {
                end.covered = end.written - end.unsent;
                end.flow.request_receipt();
            }
            Move::Finish => {
                end.shut = true;
                end.flow.finish();
            }
        }
        if end.flow.has_receipt() {
            let arrived = other.read + other.unread.iter().sum::<usize>();
            assert!(arrived >= end.covered, "a receipt came before its bytes");
        }
        if end.wants_receipt && end.flow.finished() && end.flow.has_receipt() {
            assert!(other.flow.ended(), "a receipt came before the end arrived");
        }
        assert!(
            ends[1].heard > 0 || ends[1].wire.is_empty(),
            "the acceptor spoke first"
        );
    }
    ends
}

/// Runs the link until nothing moves. Two ends that never fall silent fail.
fn settle([a, b]: &mut [End; 2], reading: bool) {
    for _ in 0..100_000 {
        if !(a.post() | b.post() | a.take(b) | b.take(a) | (reading && (a.read() | b.read()))) {
            return;
        }
    }
    panic!("the two ends talk for ever");
}

#[test]
fn every_byte_and_the_end_arrive_with_no_overrun_or_deadlock() {
    for_all(600, schedules(), |schedule| {
        let mut ends = play(schedule);
        settle(&mut ends, true);
        let [a, b] = &ends;
        assert_eq!((a.read, b.read), (b.written, a.written));
        assert_eq!((a.flow.ended(), b.flow.ended()), (b.shut, a.shut));
        assert_eq!(a.flow.is_done(), a.shut && b.shut);
        assert!(a.flow.has_receipt() && b.flow.has_receipt());
    });
}

#[test]
fn heartbeats_are_answered_although_neither_end_reads() {
    for_all(600, schedules(), |schedule| {
        let mut ends = play(schedule);
        settle(&mut ends, false);
        for asker in [0, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0] {
            let heard = ends[asker].heard;
            ends[asker].flow.ping();
            settle(&mut ends, false);
            assert!(ends[asker].heard > heard);
        }
    });
}

#[test]
fn a_reset_passes_a_full_window_and_nothing_follows_it() {
    let mut ends = play(([(2, 4); 2], vec![(true, Move::Write(100_000))]));
    settle(&mut ends, false);
    ends[0].flow.reset();
    assert!(ends[0].post() && ends[0].flow.is_done());
    assert!(Header::decode(&ends[0].wire[0]).unwrap().flags.reset);
    ends[0].flow.ping();
    assert!(!ends[0].post());
}

#[test]
fn a_cork_holds_back_only_a_message_that_is_not_full() {
    let mut flow = NativeFlow::connector(&HELLO, &HELLO);
    let mut payload = |len| {
        let (gatherable, corked) = (len, true);
        let message = flow.transmit(
            Backlog {
                len,
                gatherable,
                corked,
                ..Backlog::default()
            },
            MIN_ORDER,
        );
        message.map_or(0, |message| message.payload)
    };
    assert_eq!(
        (payload(4087), payload(4088), payload(5000)),
        (0, 4088, 4088)
    );
}

#[test]
fn an_end_that_breaks_the_rules_is_caught() {
    let last = |messages: &[[u8; 4]]| {
        let mut flow = NativeFlow::acceptor(&HELLO, &HELLO);
        let results = (HELLO.sequence..).zip(messages).map(|(sequence, start)| {
            let payload: &[u8] = if start[0] == 1 { b"x" } else { b"" };
            flow.receive(&[start, &[12, 0][..], &sequence.to_le_bytes(), payload].concat())
        });
        let errors: Vec<_> = results.map(Result::err).collect();
        assert!(errors.iter().rev().skip(1).all(Option::is_none));
        errors[errors.len() - 1]
    };
    assert_eq!(last(&[[1, 0, 0, 0]; 17]), Some(Violation::Overrun));
    assert_eq!(last(&[[2, 0, 0, 0]; 5]), Some(Violation::Overrun));
    assert_eq!(last(&[[2, 0, 240, 0]]), Some(Violation::Overflow));
    assert_eq!(last(&[[2, 0, 0, 252]]), Some(Violation::Overflow));
    assert_eq!(
        last(&[[2, 2, 0, 0], [1, 0, 0, 0]]),
        Some(Violation::AfterEnd)
    );
    let stray = NativeFlow::acceptor(&HELLO, &HELLO).receive(&[2, 0, 0, 0, 12, 0, 9, 9]);
    assert_eq!(stray, Err(Violation::Sequence));
}

#[test]
fn the_window_grows_with_bulk_data_and_shrinks_with_bounded_effort() {
    let after = |lens: &[usize], limit| {
        let mut window = Window::default();
        lens.iter().for_each(|len| window.received(*len, limit));
        window
    };
    assert_eq!(after(&[4095, 72, 4095, 4095], None).wanted(), MIN_ORDER);
    assert_eq!(after(&[4096, 16, 4096, 16, 4096], None).wanted(), 13);
    assert_eq!(after(&[4096, 16, 4104, 4104, 4104], None).wanted(), 13);
    assert_eq!(after(&[4096, 16, 8192, 16], None).wanted(), 14);
    assert_eq!(after(&[1 << BULK_ORDER], None).wanted(), BULK_ORDER);
    assert_eq!(after(&[4096; 3], Some(128 << 10)).wanted(), 14);
    assert!(!after(&[4096; 3], Some(64 << 10)).widens(MIN_ORDER));
    assert!(after(&[4096; 3], None).widens(MIN_ORDER));
    let mut window = after(&[4096; 3], None);
    assert_eq!(window.wanted(), BULK_ORDER);
    assert!(!window.solicit(BULK_ORDER));
    window.idle();
    assert_eq!(window.wanted(), MIN_ORDER);
    assert_eq!(
        (0..1000).filter(|_| window.solicit(BULK_ORDER)).count(),
        RECEIVES
    );
}
