// SPDX-License-Identifier: GPL-2.0

//! A native link whose other end sends anything, among the calls of its own socket.

use super::{backlog, header, DEEP};
use proto::dialect::{native::NativeFlow, Flow};
use proto::wire::{Header, Hello};

const DATA: usize = 0;
const CONTROL: usize = 1;

/// The link as an observer of the wire sees it.
struct Ledger {
    /// The credits of each kind that we hold, and that the other end holds.
    ours: [u32; 2],
    theirs: [u32; 2],
    /// Posted receives that have not been granted.
    owed: [u32; 2],
    unread: u32,
    unsent: usize,
    order: u8,
    next_in: u16,
    next_out: u16,
    may_speak: bool,
    ended: bool,
    finished: bool,
    reset: bool,
}

/// The first four bytes choose the hellos. Each four after them are a message or a call.
pub fn check(input: &[u8]) -> bool {
    let mut steps = input.chunks_exact(4);
    let Some(&[data, control, sequence, role]) = steps.next() else {
        return false;
    };
    let hello = |data_credits, control_credits| Hello {
        order: 12,
        probe: false,
        lowers_mtu: false,
        resumable: false,
        several_ports: false,
        regions: false,
        either_first: role & 2 != 0,
        ack_exponent: 0,
        data_credits,
        control_credits,
        sequence: !u16::from(sequence),
        link_timeout: 0,
        node: 0,
    };
    let (ours, theirs) = (hello(1 + role / 16, 4), hello(data.max(1), control.max(3)));
    let connector = role & 1 == 0;
    let mut flow = match connector {
        true => NativeFlow::connector(&ours, &theirs),
        false => NativeFlow::acceptor(&ours, &theirs),
    };
    let is_established = role & 4 != 0;
    if is_established {
        flow.handle_established();
    }
    let granted = |hello: Hello| [hello.data_credits, hello.control_credits].map(u32::from);
    let mut ledger = Ledger {
        ours: granted(theirs),
        theirs: granted(ours),
        owed: [0; 2],
        unread: 0,
        unsent: 0,
        order: theirs.order,
        next_in: theirs.sequence,
        next_out: ours.sequence,
        may_speak: connector || (is_established && ours.either_first),
        ended: false,
        finished: false,
        reset: false,
    };
    let mut messages = 0;
    for step in steps {
        match step[0] % 16 {
            0..8 if !ledger.receive(&mut flow, step) => break,
            0..8 => messages += 1,
            8..11 if ledger.unread > 0 => {
                (ledger.unread, ledger.owed[DATA]) = (ledger.unread - 1, ledger.owed[DATA] + 1);
                flow.released();
            }
            11 | 12 if !ledger.finished => ledger.unsent += usize::from(step[2]) << (step[3] % 12),
            13 => flow.ping(),
            14 => flow.finish(),
            15 => flow.reset(),
            _ => {}
        }
        // Sometimes the send queue is full.
        while step[0] < 0xc0 && ledger.transmit(&mut flow, step[1]) {}

        assert_eq!(
            <[u32; 2]>::from(flow.credits()),
            [ledger.ours[DATA], ledger.theirs[DATA]]
        );
        assert_eq!(
            flow.is_done(),
            ledger.reset || (flow.finished() && ledger.ended)
        );
    }
    messages >= DEEP
}

impl Ledger {
    /// Makes a message that is mostly right. Returns false if it fails the link.
    fn receive(&mut self, flow: &mut NativeFlow, step: &[u8]) -> bool {
        let kind = usize::from(step[0] & 1);
        let [low, high] = self.next_in.to_le_bytes();
        let order = 12 + (step[0] >> 4) % 13;
        let mut message = vec![
            1 + kind as u8,
            step[1] & 7,
            step[2],
            step[3],
            order,
            0,
            low,
            high,
        ];
        message.resize(Header::LEN + 1 - kind, 0);
        if step[1] >= 0xf0 {
            message[usize::from(step[1] & 7)] ^= step[2];
            message.resize(usize::from(step[3] % 12), 0);
        }

        let result = flow.receive(&message);
        if !header::is_well_formed(&message) {
            assert!(result.is_err());
            return false;
        }
        let kind = usize::from(message[0] - 1);
        self.ours = [DATA, CONTROL].map(|pool| self.ours[pool] + u32::from(message[2 + pool]));
        let allowed = message[6..8] == [low, high]
            && self.theirs[kind] > 0
            && !(kind == DATA && self.ended)
            && self.ours.iter().all(|credits| *credits <= 255);
        assert_eq!(result.is_ok(), allowed, "{result:?}");
        if allowed {
            self.theirs[kind] -= 1;
            *[&mut self.unread, &mut self.owed[CONTROL]][kind] += 1;
            (self.order, self.may_speak) = (message[4], true);
            self.next_in = self.next_in.wrapping_add(1);
            self.ended |= message[1] & 2 != 0;
        }
        allowed
    }

    fn transmit(&mut self, flow: &mut NativeFlow, choice: u8) -> bool {
        let backlog = backlog(self.unsent, choice);
        let was_at_rest = self.unsent == 0 && flow.is_at_rest();
        let message = flow.transmit(backlog, 12);
        let Some((header, len)) = message.map(|it| (it.header, it.payload)) else {
            let able = self.may_speak && !self.reset && self.ours[CONTROL] > 0;
            assert!(
                !able || self.owed[CONTROL] < 2,
                "control credits are kept back"
            );
            return false;
        };
        assert!(!was_at_rest, "sent while at rest");
        assert!(self.may_speak && !self.reset, "sent out of turn");
        assert!(len <= backlog.gatherable && Header::LEN + len <= 1 << self.order);
        assert_eq!(header.data, len > 0);
        assert_eq!(header.sequence, self.next_out);
        assert!(!(header.data && self.finished), "data after the fin");
        assert!(
            !header.flags.fin || len == self.unsent,
            "a fin before the data"
        );

        let kind = usize::from(!header.data);
        self.ours[kind] = self.ours[kind].checked_sub(1).expect("no credit");
        assert!(header.data || self.ours[CONTROL] > 0 || header.control_credits > 0);
        let grants = [header.data_credits, header.control_credits].map(u32::from);
        assert_eq!(grants, std::mem::take(&mut self.owed));
        self.theirs = [DATA, CONTROL].map(|pool| self.theirs[pool] + grants[pool]);
        self.unsent -= len;
        self.next_out = self.next_out.wrapping_add(1);
        self.finished |= header.flags.fin;
        self.reset |= header.flags.reset;
        true
    }
}
