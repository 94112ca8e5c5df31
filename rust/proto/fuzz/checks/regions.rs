// SPDX-License-Identifier: GPL-2.0

//! A link whose other end says anything of regions, among our own offers, recalls and writes.

use super::private_data::{number, HELLO};
use super::{backlog, DEEP};
use proto::dialect::{native::NativeFlow, Backlog, Flow, Transmit};
use proto::wire::{Hello, RegionOffer};
use std::collections::VecDeque;

const DATA: u8 = 1;
const CONTROL: u8 = 2;
const PLACED: u8 = 2;
const OFFER: u8 = 4;
const RECALL: u8 = 8;
const SURRENDER: u8 = 16;
/// Each end starts with this many of each kind, so the other end never runs out.
const CREDITS: u8 = 200;

/// The regions as an observer of the wire sees them, oldest first.
#[derive(Default)]
struct Ledger {
    ours: VecDeque<RegionOffer>,
    theirs: VecDeque<RegionOffer>,
    /// Those of ours that the wire has yet to show.
    untold: VecDeque<RegionOffer>,
    we_recalled: bool,
    they_recalled: bool,
    /// The data and control credits that the other end has yet to grant.
    owed: [u8; 2],
    sequence: u16,
    unsent: usize,
    placements: usize,
}

/// Around the least and the most that a region may hold.
fn length(choice: u8) -> u32 {
    (1u32 << (11 + choice % 15)).wrapping_add_signed([0, 0, 1, -1][usize::from(choice >> 6)])
}

fn offers(body: &[u8]) -> impl Iterator<Item = RegionOffer> + '_ {
    body.chunks_exact(8).map(|bytes| RegionOffer {
        key: number(&bytes[..4]) as u32,
        len: number(&bytes[4..]) as u32,
    })
}

/// Each three bytes are a message or a call.
pub fn check(input: &[u8]) -> bool {
    let hello = Hello {
        regions: true,
        data_credits: CREDITS,
        control_credits: CREDITS,
        sequence: 0,
        ..HELLO
    };
    let mut flow = NativeFlow::connector(&hello, &hello);
    let (mut ledger, mut messages) = (Ledger::default(), 0);
    for (key, step) in (0..CREDITS.into()).zip(input.chunks_exact(3)) {
        match step[0] % 8 {
            0..4 if !ledger.receive(&mut flow, key, step) => break,
            0..4 => messages += 1,
            4 | 5 if flow.regions_in_use().is_some() => {
                let len = length(step[1]).clamp(1 << 12, 1 << 24);
                ledger.untold.push_back(RegionOffer { key, len });
                flow.offer_region(RegionOffer { key, len });
            }
            6 => ledger.unsent += usize::from(step[1]) << (step[2] % 18),
            7 => flow.recall_regions(),
            _ => {}
        }
        // Sometimes the send queue is full.
        while step[0] < 0xc0 && ledger.transmit(&mut flow, step[2]) {}
        let on_offer = ledger.ours.len() + ledger.untold.len();
        assert_eq!(flow.offers_regions(), on_offer > 0);
        assert!(flow.their_window() <= 6 << 24);
    }
    messages >= DEEP && ledger.placements > 0
}

impl Ledger {
    /// Makes a message that is mostly right. Returns false if it fails the link.
    fn receive(&mut self, flow: &mut NativeFlow, key: u32, step: &[u8]) -> bool {
        let size = length(step[1]).to_le_bytes();
        let (kind, mut notices, mut body) = match step[0] % 4 {
            0 => (CONTROL, 0, Vec::new()),
            1 => (DATA, 0, vec![0]),
            2 => (DATA, PLACED, size.to_vec()),
            _ => (CONTROL, OFFER, [key.to_le_bytes(), size].concat()),
        };
        match step[2] >> 4 {
            0xc => body = body.repeat(usize::from(step[2] & 7)),
            0xd => body.resize(usize::from(step[2] & 0xf), 0),
            0xe | 0xf => notices ^= step[2] & 0x1e,
            _ if step[2] & 7 == 7 => notices |= RECALL,
            _ if step[2] & 7 == 6 || (self.we_recalled && step[2] & 1 == 0) => notices |= SURRENDER,
            _ => {}
        }
        let [data, control] = match step[0] & 8 {
            0 => std::mem::take(&mut self.owed),
            _ => [0; 2],
        };
        let [low, high] = self.sequence.to_le_bytes();
        self.sequence += 1;
        let header = [kind, 0, data, control, 12, notices, low, high];
        let received = flow.handle_message(&[&header, &body[..]].concat(), self.unsent);
        let expected = self.payload_of(kind, notices, &body);
        assert_eq!(received.ok().map(|it| (it.payload, it.placed)), expected);
        expected.is_some()
    }

    /// The length of a message's payload and whether it is placed, unless the message is a fault.
    fn payload_of(&mut self, kind: u8, notices: u8, body: &[u8]) -> Option<(usize, bool)> {
        let payload = match (kind, notices & (PLACED | OFFER), body.len()) {
            (CONTROL, 0, 0) => 0,
            (DATA, 0, len @ 1..) => len,
            (DATA, PLACED, 4) => {
                let (len, region) = (number(body), self.ours.pop_front()?);
                self.placements += 1;
                (len > 0 && len <= region.len.into()).then_some(len as usize)?
            }
            (CONTROL, OFFER, len @ 1..) if len % 8 == 0 => {
                self.theirs.extend(offers(body));
                let is_sane = |region: &RegionOffer| (1 << 12..=1 << 24).contains(&region.len);
                (self.theirs.len() <= 6 && self.theirs.iter().all(is_sane)).then_some(0)?
            }
            _ => return None,
        };
        if notices & SURRENDER != 0 {
            std::mem::take(&mut self.we_recalled).then_some(())?;
            self.ours.clear();
        }
        if notices & RECALL != 0 {
            self.they_recalled = true;
            self.theirs.clear();
        }
        Some((payload, notices & PLACED != 0))
    }

    fn transmit(&mut self, flow: &mut NativeFlow, choice: u8) -> bool {
        let backlog = Backlog {
            placeable: self.unsent,
            largest_placement: 1 << (17 + choice % 8),
            busy: choice & 8 != 0,
            ..backlog(self.unsent, choice)
        };
        let Some(Transmit::Send {
            header,
            header_len,
            payload,
            region,
        }) = flow.poll_transmit(backlog, 12)
        else {
            if self.owed[1] < CREDITS - 1 {
                assert!(!self.they_recalled, "a recall is not answered");
                assert!(self.untold.is_empty(), "an offer is kept back");
            }
            return false;
        };
        let (notices, body) = (header[5], &header[8..header_len]);
        assert_eq!(notices & PLACED != 0, region.is_some());
        if region.is_some() {
            let oldest = self.theirs.pop_front().expect("no region");
            assert_eq!((region, number(body)), (Some(oldest.key), payload as u64));
            assert!((1..=oldest.len as usize).contains(&payload));
            self.placements += 1;
        } else {
            assert!(header_len + payload <= 1 << 12);
            assert_eq!(notices & OFFER != 0, !body.is_empty());
            for offer in offers(body) {
                assert!(!self.we_recalled, "an offer during a recall");
                assert_eq!(self.untold.pop_front(), Some(offer));
                self.ours.push_back(offer);
            }
            assert!(self.ours.len() <= 6);
        }
        assert_eq!(
            notices & SURRENDER != 0,
            std::mem::take(&mut self.they_recalled)
        );
        self.we_recalled |= notices & RECALL != 0;
        self.owed[usize::from(payload == 0)] += 1;
        self.unsent = self.unsent.checked_sub(payload).expect("too much sent");
        true
    }
}
