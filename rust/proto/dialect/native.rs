// SPDX-License-Identifier: GPL-2.0

//! The native dialect: credits, heartbeats and the end of a stream, for one link.
//!
//! A credit stands for one posted receive. There are two pools. A *data* credit
//! comes back when the application has read the message, so a slow reader
//! holds the writer back. A *control* credit comes back as soon as the message
//! arrives, so heartbeats and credits pass however slow the reader is.
//!
//! The last control credit may only be spent on a message that grants one. Both
//! ends therefore cannot be out of them at once with nothing in flight.

use super::regions::{OurRegions, TheirRegions};
use super::{Backlog, Flow, Profile, Received, Transmit};
use crate::cause::Cause;
use crate::window::{BULK_ORDER, CONTROL_CREDITS, DATA_CREDITS, RECEIVES};
use crate::wire::{
    Dialect, Flags, Header, Hello, RegionNotices, RegionOffer, Violation, MIN_ORDER,
};

pub(super) fn profile(hello: &Hello) -> Profile {
    Profile {
        dialect: Dialect::Native,
        sizes: None,
        receives: RECEIVES,
        order: MIN_ORDER,
        data_messages: DATA_CREDITS as usize,
        merge_from: DATA_CREDITS as usize / 2,
        header_len: header_len(hello.resumable),
        region: None,
        // Credits leave no message without a receive, so this only bounds the wait for an end
        // that grants more than it has.
        rnr_retries: 3,
    }
}

fn header_len(resumable: bool) -> usize {
    if resumable {
        Header::COUNTED_LEN
    } else {
        Header::LEN
    }
}

pub(super) fn hello(node: u64, sequence: u16, link_timeout: u16) -> Hello {
    Hello {
        order: MIN_ORDER,
        probe: false,
        lowers_mtu: false,
        resumable: false,
        several_ports: false,
        regions: false,
        either_first: false,
        ack_exponent: 0,
        data_credits: DATA_CREDITS,
        control_credits: CONTROL_CREDITS,
        sequence,
        link_timeout,
        node,
    }
}

/// Control credits are returned on their own once this many are owed. More than
/// one, or each return would call for another.
const CONTROL_RETURN: u8 = 2;

/// While nothing else is on its way, so many bytes are placed without waiting for more.
const EARLY_PLACEMENT: usize = 2 << BULK_ORDER;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct Credits {
    data: u8,
    control: u8,
}

impl Credits {
    fn of(hello: &Hello) -> Self {
        Self {
            data: hello.data_credits,
            control: hello.control_credits,
        }
    }

    fn plus(self, data: u8, control: u8) -> Option<Self> {
        Some(Self {
            data: self.data.checked_add(data)?,
            control: self.control.checked_add(control)?,
        })
    }

    fn pool(&mut self, data: bool) -> &mut u8 {
        match data {
            true => &mut self.data,
            false => &mut self.control,
        }
    }

    fn spend(&mut self, data: bool) -> Option<()> {
        let pool = self.pool(data);
        *pool = pool.checked_sub(1)?;
        Some(())
    }
}

/// How far our direction of the stream has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum NativeSendState {
    Open,
    /// The end follows the data that is still queued.
    Finishing,
    Finished,
    /// A reset goes ahead of the data that is still queued.
    Resetting,
    Reset,
}

/// The proof that what we sent before a ping has arrived: that ping's control credit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Receipt {
    /// It has come, or none was asked for.
    Settled,
    /// The ping is due.
    Wanted,
    /// The ping has arrived once this many more control credits are back.
    Awaited(u8),
}

/// See [`NativeFlow::transmit`].
pub struct NativeMessage<'a> {
    /// What it starts with.
    pub header: Header,
    /// How many bytes of the stream it carries.
    pub payload: usize,
    /// The key of the region that those are written to.
    pub region: Option<u32>,
    /// The regions that it offers.
    pub offers: &'a [RegionOffer],
}

/// The flow control of one link.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NativeFlow {
    /// What we may send.
    ours: Credits,
    /// What the other end may send, once it has all that we sent.
    theirs: Credits,
    /// Receives that are posted but not yet granted.
    owed: Credits,
    /// Credits that we have spent and not had back.
    unreturned: Credits,
    their_order: u8,
    next_out: u16,
    next_in: u16,
    /// The accepting end may send once it has received, or with `either_first` is established.
    may_speak: bool,
    either_first: bool,
    /// See [`Flow::is_unconfirmed`].
    unconfirmed: bool,
    ping: bool,
    answer: bool,
    sending: NativeSendState,
    receipt: Receipt,
    /// The end of our direction is to be followed by a receipt.
    receipt_at_end: bool,
    ended: bool,
    /// What our headers say of our address.
    draining: bool,
    resumable: bool,
    /// Both ends have agreed to regions.
    has_regions: bool,
    our_regions: OurRegions,
    their_regions: TheirRegions,
}

impl NativeFlow {
    /// The flow of the end that connected.
    pub fn connector(ours: &Hello, theirs: &Hello) -> Self {
        let flow = Self::acceptor(ours, theirs);
        Self {
            may_speak: true,
            answer: !flow.either_first,
            unconfirmed: flow.either_first,
            ..flow
        }
    }

    /// The flow of the end that accepted.
    pub fn acceptor(ours: &Hello, theirs: &Hello) -> Self {
        let resumable = ours.resumable && theirs.resumable;
        Self {
            ours: Credits::of(theirs),
            theirs: Credits::of(ours),
            owed: Credits::default(),
            unreturned: Credits::default(),
            their_order: theirs.order,
            next_out: ours.sequence,
            next_in: theirs.sequence,
            may_speak: false,
            either_first: ours.either_first && theirs.either_first && !resumable,
            unconfirmed: false,
            ping: false,
            answer: false,
            sending: NativeSendState::Open,
            receipt: Receipt::Settled,
            receipt_at_end: false,
            ended: false,
            draining: false,
            resumable,
            has_regions: ours.regions && theirs.regions,
            our_regions: OurRegions::default(),
            their_regions: TheirRegions::default(),
        }
    }

    /// Accounts for a message that arrived, and gives the length of its payload. If it is a control
    /// message, its receive must be posted again before the next [`Self::transmit`].
    pub fn receive(&mut self, message: &[u8]) -> Result<(Header, usize), Violation> {
        let header = Header::decode_on(message, header_len(self.resumable), self.has_regions)?;
        if header.sequence != self.next_in {
            return Err(Violation::Sequence);
        }
        if header.data && self.ended {
            return Err(Violation::AfterEnd);
        }
        self.theirs.spend(header.data).ok_or(Violation::Overrun)?;
        self.ours = (self.ours.plus(header.data_credits, header.control_credits))
            .ok_or(Violation::Overflow)?;
        self.owed.control = self.owed.control.saturating_add(u8::from(!header.data));
        self.unreturned = Credits {
            data: (self.unreturned.data).saturating_sub(header.data_credits),
            control: (self.unreturned.control).saturating_sub(header.control_credits),
        };
        let payload = self.handle_regions(&header, &message[header_len(self.resumable)..])?;
        if let Receipt::Awaited(credits) = self.receipt {
            self.receipt = match credits.saturating_sub(header.control_credits) {
                0 => Receipt::Settled,
                left => Receipt::Awaited(left),
            };
        }
        self.next_in = self.next_in.wrapping_add(1);
        self.their_order = header.order;
        (self.may_speak, self.unconfirmed) = (true, false);
        self.answer |= header.flags.ping;
        self.ended |= header.flags.fin;
        Ok((header, payload))
    }

    /// Takes what a message says of regions. Returns the length of its payload.
    fn handle_regions(&mut self, header: &Header, body: &[u8]) -> Result<usize, Violation> {
        self.their_regions.handle_credits(header.data_credits);
        let mut payload = body.len();
        if header.regions.placed {
            payload = self.our_regions.handle_placed(body)?;
        } else if header.regions.offer {
            self.their_regions.handle_offers(body)?;
            payload = 0;
        }
        if header.regions.surrender {
            self.our_regions.handle_surrender()?;
        }
        if header.regions.recall {
            self.their_regions.handle_recall();
        }
        Ok(payload)
    }

    /// The header of the next message to post, if one is due, with the length of its payload and
    /// the offers that follow it or the region that it uses. Each posted receive holds `1 << order`
    /// bytes or more.
    pub fn transmit(&mut self, backlog: Backlog, order: u8) -> Option<NativeMessage<'_>> {
        if !self.may_speak || self.sending == NativeSendState::Reset {
            return None;
        }
        let asking = self.receipt == Receipt::Wanted && self.control_allowed();
        let offering = self.our_regions.is_due() && self.control_allowed();
        let (payload, placed) = match asking || offering {
            true => (0, false),
            false => self.payload(backlog),
        };
        let flags = Flags {
            ping: self.ping || asking,
            fin: self.sending == NativeSendState::Finishing && payload == backlog.len,
            reset: self.sending == NativeSendState::Resetting,
        };
        let has_news = || offering || flags != Flags::default() || self.control_due();
        if payload == 0 && !(has_news() && self.control_allowed()) {
            return None;
        }
        let mut header = Header {
            data: payload > 0,
            flags,
            data_credits: self.owed.data,
            control_credits: self.owed.control,
            order,
            draining: self.draining,
            regions: RegionNotices {
                placed,
                surrender: self.their_regions.take_surrender(),
                ..RegionNotices::default()
            },
            sequence: self.next_out,
        };
        self.theirs = self.theirs.plus(self.owed.data, self.owed.control)?;
        self.ours.spend(header.data)?;
        self.owed = Credits::default();
        let spent = self.unreturned.pool(header.data);
        *spent = spent.saturating_add(1);
        if asking {
            self.receipt = Receipt::Awaited(self.unreturned.control);
        }
        self.next_out = self.next_out.wrapping_add(1);
        (self.ping, self.answer, self.unconfirmed) = (false, false, false);
        if flags.reset {
            self.sending = NativeSendState::Reset;
        } else if flags.fin {
            self.sending = NativeSendState::Finished;
            if self.receipt_at_end {
                self.receipt = Receipt::Wanted;
            }
        }
        let region = placed.then(|| self.their_regions.take(self.unreturned.data));
        let offers = match offering {
            true => self.our_regions.tell(&mut header.regions),
            false => &[],
        };
        Some(NativeMessage {
            header,
            payload,
            region: region.flatten().map(|region| region.key),
            offers,
        })
    }

    /// How many bytes to send now, and whether they go to a region.
    fn payload(&self, backlog: Backlog) -> (usize, bool) {
        let corked = match self.sending {
            _ if self.ours.data == 0 || backlog.len == 0 => return (0, false),
            NativeSendState::Open => backlog.corked,
            NativeSendState::Finishing => false,
            _ => return (0, false),
        };
        let room = (1usize << self.their_order) - header_len(self.resumable);
        let region_room = (self.their_regions.next_len())
            .map(|len| len.min(backlog.largest_placement))
            .filter(|len| *len > room + header_len(self.resumable));
        let full = match region_room {
            Some(len) if backlog.busy => len,
            Some(len) => len.min(EARLY_PLACEMENT),
            None => room,
        };
        match region_room {
            _ if corked && backlog.len < full => (0, false),
            Some(len) if backlog.len > room && backlog.placeable > backlog.gatherable.min(room) => {
                // With none at hand, the reader will soon bring one, or the credits to do without.
                match self.their_regions.has_usable() {
                    true => (backlog.placeable.min(len), true),
                    false => (0, false),
                }
            }
            _ => (backlog.gatherable.min(room), false),
        }
    }

    /// Whether a message must be sent, even with no flag.
    #[inline]
    fn control_due(&self) -> bool {
        let half_window_owed = self.owed.data > 0 && self.owed.data >= self.theirs.data;
        self.answer
            || self.their_regions.must_surrender()
            || (half_window_owed && !self.ended)
            || self.owed.control >= CONTROL_RETURN
    }

    fn control_allowed(&self) -> bool {
        self.ours.control > u8::from(self.owed.control == 0)
    }

    /// Whether the link has no more to do once its sends have arrived.
    pub fn is_done(&self) -> bool {
        self.sending == NativeSendState::Reset || (self.finished() && self.ended)
    }
}

impl Flow for NativeFlow {
    fn handle_message(&mut self, message: &[u8], _: usize) -> Result<Received, Violation> {
        self.receive(message).map(|(header, payload)| Received {
            payload,
            placed: header.regions.placed,
            reset: header.flags.reset,
            draining: header.draining,
        })
    }

    fn released(&mut self) {
        self.owed.data = self.owed.data.saturating_add(1);
    }

    fn poll_transmit(&mut self, backlog: Backlog, order: u8) -> Option<Transmit> {
        let mut header_len = header_len(self.resumable);
        let message = self.transmit(backlog, order)?;
        let mut header = [0; Header::MAX_LEN];
        header[..Header::LEN].copy_from_slice(&message.header.encode());
        let mut append = |field: &[u8]| {
            header[header_len..][..field.len()].copy_from_slice(field);
            header_len += field.len();
        };
        if message.region.is_some() {
            append(&(message.payload as u32).to_le_bytes());
        }
        (message.offers.iter()).for_each(|offer| append(&offer.encode()));
        Some(Transmit::Send {
            header,
            header_len,
            payload: message.payload,
            region: message.region,
        })
    }

    fn ping(&mut self) {
        self.ping = true;
    }

    fn finish(&mut self) {
        if self.sending == NativeSendState::Open {
            self.sending = NativeSendState::Finishing;
        }
    }

    fn reset(&mut self) {
        if self.sending != NativeSendState::Reset {
            self.sending = NativeSendState::Resetting;
        }
    }

    fn want_receipt(&mut self) {
        self.receipt_at_end = true;
    }

    fn finished(&self) -> bool {
        self.sending == NativeSendState::Finished
    }

    fn outcome(&self) -> Option<Result<(), Cause>> {
        self.is_done().then_some(Ok(()))
    }

    fn credits(&self) -> (u32, u32) {
        (self.ours.data.into(), self.theirs.data.into())
    }

    #[inline]
    fn is_at_rest(&self) -> bool {
        self.sending == NativeSendState::Open
            && !self.ping
            && self.receipt != Receipt::Wanted
            && !self.control_due()
            && !self.our_regions.is_due()
    }

    fn handle_established(&mut self) {
        self.may_speak |= self.either_first;
    }

    fn is_unconfirmed(&self) -> bool {
        self.unconfirmed
    }

    fn is_resizable(&self) -> bool {
        true
    }

    fn ended(&self) -> bool {
        self.ended
    }

    fn set_draining(&mut self, draining: bool) {
        self.answer |= core::mem::replace(&mut self.draining, draining) != draining;
    }

    fn is_resumable(&self) -> bool {
        self.resumable
    }

    fn take_over(&mut self, credits: u8, ended: bool) {
        (self.ours.data, self.theirs.data, self.owed.data) = (0, 0, credits);
        (self.answer, self.ended) = (true, ended);
    }

    fn prompt(&mut self) {
        (self.answer, self.unconfirmed) = (true, false);
    }

    fn awaits_reader(&self) -> bool {
        self.our_regions.awaits_reader()
    }

    fn regions_in_use(&self) -> Option<usize> {
        (self.our_regions.in_use()).filter(|_| self.has_regions && !self.ended)
    }

    fn offer_region(&mut self, offer: RegionOffer) {
        self.our_regions.offer(offer);
    }

    fn recall_regions(&mut self) {
        self.our_regions.recall();
    }

    fn offers_regions(&self) -> bool {
        self.our_regions.are_on_offer()
    }

    /// The other end may be waiting for this very credit.
    fn region_released(&mut self) {
        self.our_regions.released();
        self.answer |= !self.ended;
    }

    fn their_window(&self) -> usize {
        self.their_regions.window()
    }

    fn gives_receipts(&self) -> bool {
        true
    }

    fn request_receipt(&mut self) {
        self.receipt = Receipt::Wanted;
    }

    fn has_receipt(&self) -> bool {
        self.receipt == Receipt::Settled
    }
}
