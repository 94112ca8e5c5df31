// SPDX-License-Identifier: GPL-2.0

//! The native dialect's regions, as one end of a link sees them.
//!
//! An end *offers* a region by its key. The other writes one payload into the oldest that it was
//! offered, and then sends a *placed* message, which gives the length and invalidates the key. That
//! is a data message like any other, so credits, the end of the stream and resumption know nothing
//! of regions. A region is never needed: any byte can also go in a message.

use crate::wire::{RegionNotices, RegionOffer, Violation, MAX_REGIONS};

/// Offers, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct OfferQueue {
    offers: [RegionOffer; MAX_REGIONS],
    len: usize,
}

impl OfferQueue {
    fn as_slice(&self) -> &[RegionOffer] {
        &self.offers[..self.len]
    }

    fn push(&mut self, offer: RegionOffer) -> Option<()> {
        *self.offers.get_mut(self.len)? = offer;
        self.len += 1;
        Some(())
    }

    fn pop(&mut self) -> Option<RegionOffer> {
        self.len = self.len.checked_sub(1)?;
        let oldest = core::mem::take(&mut self.offers[0]);
        self.offers.rotate_left(1);
        Some(oldest)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Recall {
    #[default]
    Unwanted,
    Due,
    Sent,
}

/// The regions that we offer.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct OurRegions {
    offered: OfferQueue,
    /// How many of those the other end has been told of.
    told: usize,
    /// How many placed messages wait for the reader.
    unread: u8,
    recall: Recall,
}

impl OurRegions {
    /// How many are offered or unread, unless no more may be offered now.
    pub(super) fn in_use(&self) -> Option<usize> {
        (self.recall == Recall::Unwanted && self.offered.len < MAX_REGIONS)
            .then_some(self.offered.len + usize::from(self.unread))
    }

    pub(super) fn offer(&mut self, offer: RegionOffer) {
        self.offered.push(offer);
    }

    pub(super) fn are_on_offer(&self) -> bool {
        self.offered.len > 0
    }

    pub(super) fn recall(&mut self) {
        if self.recall == Recall::Unwanted && self.offered.len > 0 {
            self.recall = Recall::Due;
        }
    }

    /// Whether they need a control message.
    pub(super) fn is_due(&self) -> bool {
        self.told < self.offered.len || self.recall == Recall::Due
    }

    /// Adds what is due to a control message. Returns the offers that follow its header.
    pub(super) fn tell(&mut self, notices: &mut RegionNotices) -> &[RegionOffer] {
        let first = core::mem::replace(&mut self.told, self.offered.len);
        (notices.offer, notices.recall) = (first < self.told, self.recall == Recall::Due);
        if notices.recall {
            self.recall = Recall::Sent;
        }
        &self.offered.as_slice()[first..]
    }

    /// Takes what follows the header of a placed message, and returns the length of its payload.
    pub(super) fn handle_placed(&mut self, body: &[u8]) -> Result<usize, Violation> {
        let len = u32::from_le_bytes(body.try_into().or(Err(Violation::Length))?);
        self.told = self.told.checked_sub(1).ok_or(Violation::Region)?;
        self.unread = self.unread.saturating_add(1);
        let region = self.offered.pop().ok_or(Violation::Region)?;
        ((1..=region.len).contains(&len).then_some(len as usize)).ok_or(Violation::Length)
    }

    pub(super) fn handle_surrender(&mut self) -> Result<(), Violation> {
        if core::mem::take(&mut self.recall) != Recall::Sent {
            return Err(Violation::Region);
        }
        (self.offered, self.told) = (OfferQueue::default(), 0);
        Ok(())
    }

    pub(super) fn released(&mut self) {
        self.unread = self.unread.saturating_sub(1);
    }

    /// Whether the other end may be waiting for a region that our reader has.
    pub(super) fn awaits_reader(&self) -> bool {
        self.unread > 0 && self.offered.len == 0
    }
}

/// The regions that we have been offered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct TheirRegions {
    usable: OfferQueue,
    /// A bit for each of our data messages whose credit is not back, from the oldest on. It is set
    /// for those that were placed.
    awaited: u64,
    /// The size of the last one that was offered.
    len: u32,
    /// The most bytes that they are known to have held together.
    window: usize,
    must_surrender: bool,
}

impl TheirRegions {
    /// How many bytes the next region takes, if there is one or one is likely to come.
    pub(super) fn next_len(&self) -> Option<usize> {
        let usable = self.usable.as_slice().first().map(|offer| offer.len);
        (usable.or((self.awaited > 0).then_some(self.len))).map(|len| len as usize)
    }

    pub(super) fn has_usable(&self) -> bool {
        self.usable.len > 0
    }

    pub(super) fn window(&self) -> usize {
        self.window
    }

    /// Takes the oldest, for a message with which `unreturned` data credits are out.
    pub(super) fn take(&mut self, unreturned: u8) -> Option<RegionOffer> {
        self.awaited |= 1u64
            .checked_shl(u32::from(unreturned).wrapping_sub(1))
            .unwrap_or(0);
        self.usable.pop()
    }

    pub(super) fn handle_credits(&mut self, data_credits: u8) {
        self.awaited = self.awaited.checked_shr(data_credits.into()).unwrap_or(0);
    }

    /// Takes what follows the header of an offer.
    pub(super) fn handle_offers(&mut self, body: &[u8]) -> Result<(), Violation> {
        for bytes in body.chunks(RegionOffer::LEN) {
            let offer = RegionOffer::decode(bytes)?;
            self.usable.push(offer).ok_or(Violation::Region)?;
            self.len = offer.len;
        }
        let regions = (self.usable.len + self.awaited.count_ones() as usize).min(MAX_REGIONS);
        self.window = self.window.max(regions * self.len as usize);
        Ok(())
    }

    pub(super) fn handle_recall(&mut self) {
        *self = Self {
            must_surrender: true,
            ..Self::default()
        };
    }

    pub(super) fn must_surrender(&self) -> bool {
        self.must_surrender
    }

    pub(super) fn take_surrender(&mut self) -> bool {
        core::mem::take(&mut self.must_surrender)
    }
}
