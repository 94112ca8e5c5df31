// SPDX-License-Identifier: GPL-2.0

//! A BeeGFS link whose other end sends anything, among the calls of its own socket.

use super::{backlog, DEEP};
use proto::dialect::beegfs::{Arrival, BeegfsFlow, Post};
use proto::dialect::Flow;
use proto::wire::Sizes;

/// The link as counts of messages, from which the two counters follow.
struct Ledger {
    /// N − 1.
    window: u32,
    room: usize,
    sent_in_a_row: u32,
    consumed_in_a_row: u32,
    unread: u32,
    unsent: usize,
    closed: bool,
    pinged: bool,
}

/// The first two bytes choose N and B. Each two after them are a message or a call.
pub fn check(input: &[u8]) -> bool {
    let mut steps = input.chunks_exact(2);
    let Some(&[n, b]) = steps.next() else {
        return false;
    };
    let sizes = Sizes::new(3 + u32::from(n), 4096 + 67 * u32::from(b)).unwrap();
    let mut flow = BeegfsFlow::new(sizes);
    let mut ledger = Ledger {
        window: sizes.count() - 1,
        room: sizes.buffer_len() as usize,
        sent_in_a_row: 0,
        consumed_in_a_row: 0,
        unread: 0,
        unsent: 0,
        closed: false,
        pinged: false,
    };
    let mut messages = 0;
    for step in steps {
        let room = ledger.room;
        let len = [1, 2, 1, room, room + 1, 0, 100, 5 * room][usize::from(step[1] % 8)];
        match step[0] % 16 {
            0..5 if !ledger.receive(&mut flow, len) => break,
            0..5 => messages += 1,
            5..10 if ledger.unread > 0 => {
                ledger.unread -= 1;
                ledger.consume();
                flow.released();
            }
            10..13 if flow.may_write() && !ledger.closed => ledger.unsent += len,
            13 => {
                ledger.pinged = true;
                flow.ping();
            }
            14 | 15 => {
                ledger.closed = true;
                [BeegfsFlow::finish, BeegfsFlow::reset][usize::from(step[0] & 1)](&mut flow);
            }
            _ => {}
        }
        // Sometimes the send queue is full.
        while step[0] < 0xc0 && ledger.transmit(&mut flow, step[1] >> 3) {}
        assert_eq!(flow.credits(), ledger.credits());
        assert_eq!(flow.may_write(), ledger.unread == 0);
        assert_eq!(
            flow.awaits_reader(),
            ledger.unread > 0 && ledger.credits().1 == 0
        );
        assert!(ledger.closed || !flow.finished());
    }
    messages >= DEEP
}

impl Ledger {
    /// How many messages we may send, and the other end may.
    fn credits(&self) -> (u32, u32) {
        let theirs = self.window - self.consumed_in_a_row - self.unread;
        (self.window - self.sent_in_a_row, theirs)
    }

    fn consume(&mut self) {
        (self.sent_in_a_row, self.consumed_in_a_row) = (0, self.consumed_in_a_row + 1);
    }

    /// Returns false if the message fails the link.
    fn receive(&mut self, flow: &mut BeegfsFlow, len: usize) -> bool {
        let fits = (1..=self.room).contains(&len);
        let expected = match self.credits() {
            (0, _) => (len == 1).then_some(Arrival::Control),
            (_, theirs) => (fits && theirs > 0 && self.unsent == 0).then_some(Arrival::Data),
        };
        assert_eq!(flow.receive(len, self.unsent).ok(), expected);
        match expected {
            Some(Arrival::Control) => self.consume(),
            Some(Arrival::Data) => self.unread += 1,
            None => {}
        }
        expected.is_some()
    }

    fn transmit(&mut self, flow: &mut BeegfsFlow, choice: u8) -> bool {
        let backlog = backlog(self.unsent, choice);
        let control_due = self.consumed_in_a_row == self.window;
        match flow.transmit(backlog) {
            None => {
                let data_due = self.unsent > 0 && !backlog.corked && self.credits().0 > 0;
                assert!(flow.finished() || !(control_due || data_due || self.pinged));
                return false;
            }
            Some(Post::Read) => {
                assert!(std::mem::take(&mut self.pinged));
                return true;
            }
            Some(Post::Control) => assert!(control_due),
            Some(Post::Data(len)) => {
                assert!(!control_due, "data where the control message must stand");
                assert!((1..=self.room.min(backlog.gatherable)).contains(&len));
                self.unsent -= len;
            }
        }
        assert!(self.credits().0 > 0 && self.unread == 0 && !flow.finished());
        (self.sent_in_a_row, self.consumed_in_a_row) = (self.sent_in_a_row + 1, 0);
        true
    }
}
