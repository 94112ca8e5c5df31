// SPDX-License-Identifier: GPL-2.0

//! The BeeGFS dialect's flow control, against itself and against BeeGFS's.

mod end;
mod world;

use crate::explore::explore;
use end::{End, Message, Mishap};
use proto::dialect::{beegfs::BeegfsFlow, Flow};
use proto::wire::Violation;
use world::Conversation;

type Claim = crate::explore::Claim<Conversation>;

const BUFFERS: [u8; 3] = [3, 4, 5];
const ONE_BYTE: Message = Message {
    len: 1,
    control: false,
};

/// Whether `SIDE` has had a whole turn of N + `MORE` messages read.
fn turn<const SIDE: usize, const MORE: i8>() -> Claim {
    let name = format!("end {SIDE} has a turn of N{MORE:+}").leak();
    Claim::sometimes(name, |_, w| {
        w.turn == (SIDE, w.ends[0].buffers.wrapping_add_signed(MORE)) && w.is_read(SIDE)
    })
}

fn take_turns(other: fn(u8) -> End) {
    let examples = vec![
        turn::<0, -2>(),
        turn::<0, -1>(),
        turn::<0, 0>(),
        turn::<0, 1>(),
        turn::<1, -2>(),
        turn::<1, -1>(),
        turn::<1, 0>(),
        turn::<1, 1>(),
        Claim::sometimes("one byte of data follows a control message", |_, w| {
            let arrived = &w.ends[0].arrived[..];
            matches!(arrived, [first, ONE_BYTE] if first.control)
        }),
        Claim::sometimes("one byte of data comes with one send left", |_, w| {
            let end = &w.ends[0];
            end.may_send() == 1 && end.arrived == [ONE_BYTE]
        }),
        Claim::sometimes("a slow reader holds the writer back", |_, w| {
            w.ends[0].flow().is_some_and(BeegfsFlow::awaits_reader) && w.ends[1].unsent > 0
        }),
        Claim::sometimes("credit returns to a full send queue", |_, w| {
            let end = &w.ends[0];
            !end.can_post() && end.unsent > 0 && end.may_send() > 0
        }),
        Claim::sometimes("a close waits for a control message", |_, w| {
            let end = &w.ends[0];
            end.closed && end.unsent > 0 && end.may_send() == 0
        }),
    ];
    for buffers in BUFFERS {
        let ends = [End::ours(buffers), other(buffers)];
        explore([Conversation::new(ends, true)], examples.clone());
    }
}

fn interrupt(other: fn(u8) -> End) {
    let examples = vec![
        Claim::sometimes("a write is refused and the stream is whole", |_, w| {
            !w.crossed && w.ends[0].flow().is_some_and(|flow| !flow.may_write())
        }),
        Claim::sometimes("data that meets waiting data is detected", |_, w| {
            let end = &w.ends[0];
            w.mishap == Some(Mishap::Detected(Violation::Crossed))
                && end.unsent > 0
                && end.may_send() > 0
        }),
        Claim::sometimes("data in place of control is detected", |_, w| {
            let end = &w.ends[0];
            w.mishap == Some(Mishap::Detected(Violation::Crossed))
                && end.unsent == 0
                && end.may_send() == 0
        }),
        Claim::sometimes("too many messages are detected", |_, w| {
            w.mishap == Some(Mishap::Detected(Violation::Overrun))
        }),
        // The wire gives no means to tell these. They are why the manual forbids a crossing.
        Claim::sometimes(
            "a byte of data is lost as control",
            |_, w| matches!(w.mishap, Some(Mishap::Mistaken(message)) if !message.control),
        ),
        Claim::sometimes(
            "a control byte is read as data",
            |_, w| matches!(w.mishap, Some(Mishap::Mistaken(message)) if message.control),
        ),
    ];
    let ends = [End::ours(3), other(3)];
    explore([Conversation::new(ends, false)], examples);
}

#[test]
fn two_of_our_ends_take_turns_of_any_length() {
    take_turns(End::ours);
}

#[test]
fn our_end_and_that_of_beegfs_take_turns_of_any_length() {
    take_turns(End::theirs);
}

#[test]
fn writes_out_of_turn_between_our_ends_are_refused_or_detected_where_they_can_be() {
    interrupt(End::ours);
}

#[test]
fn writes_out_of_turn_with_beegfs_are_refused_or_detected_where_they_can_be() {
    interrupt(End::theirs);
}
