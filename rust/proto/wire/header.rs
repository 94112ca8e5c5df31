// SPDX-License-Identifier: GPL-2.0

//! The header that starts every message.

use super::{checked_order, RegionNotices, RegionOffer, Violation, MAX_REGIONS};

const KIND_DATA: u8 = 1;
const KIND_CONTROL: u8 = 2;

const PING: u8 = 1 << 0;
const FIN: u8 = 1 << 1;
const RESET: u8 = 1 << 2;

const NOTICE_DRAINING: u8 = 1 << 0;

/// What a message says besides its payload and its credits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Flags {
    /// Answer with any message.
    pub ping: bool,
    /// No data follows this message.
    pub fin: bool,
    /// The sender has given the connection up.
    pub reset: bool,
}

/// The start of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Header {
    /// Whether a payload follows. If so the message spends a data credit, and
    /// otherwise a control credit.
    pub data: bool,
    /// See [`Flags`].
    pub flags: Flags,
    /// Data credits granted by this message.
    pub data_credits: u8,
    /// Control credits granted by this message.
    pub control_credits: u8,
    /// Each of the sender's posted receives holds `1 << order` bytes or more.
    pub order: u8,
    /// The sender's address is about to move to another server.
    pub draining: bool,
    /// See [`RegionNotices`].
    pub regions: RegionNotices,
    /// One more than that of the message before.
    pub sequence: u16,
}

impl Header {
    /// The length on the wire.
    pub const LEN: usize = 8;
    /// The same in a resumable stream, where a count follows.
    pub const COUNTED_LEN: usize = 16;
    /// The same with the most offers of regions.
    pub const MAX_LEN: usize = Self::COUNTED_LEN + MAX_REGIONS * RegionOffer::LEN;

    /// The bytes of this header.
    pub fn encode(&self) -> [u8; Self::LEN] {
        let bit = |set, bit| if set { bit } else { 0 };
        let Flags { ping, fin, reset } = self.flags;
        let [low, high] = self.sequence.to_le_bytes();
        [
            if self.data { KIND_DATA } else { KIND_CONTROL },
            bit(ping, PING) | bit(fin, FIN) | bit(reset, RESET),
            self.data_credits,
            self.control_credits,
            self.order,
            bit(self.draining, NOTICE_DRAINING) | self.regions.encode(),
            low,
            high,
        ]
    }

    /// Reads the header of a whole message.
    pub fn decode(message: &[u8]) -> Result<Self, Violation> {
        Self::decode_on(message, Self::LEN, false)
    }

    /// The same, if its payload starts at `payload_start`, on a link that may have `regions`. On any
    /// other their notices are ignored.
    pub fn decode_on(
        message: &[u8],
        payload_start: usize,
        regions: bool,
    ) -> Result<Self, Violation> {
        let (bytes, payload) =
            (message.first_chunk().zip(message.get(payload_start..))).ok_or(Violation::Length)?;
        let [kind, flags, data_credits, control_credits, order, notices, low, high] = *bytes;
        if !matches!(kind, KIND_DATA | KIND_CONTROL) || flags & !(PING | FIN | RESET) != 0 {
            return Err(Violation::Unknown);
        }
        let data = kind == KIND_DATA;
        let regions = RegionNotices::decode(if regions { notices } else { 0 });
        if (regions.placed && !data) || (regions.offer && data) {
            return Err(Violation::Unknown);
        } else if (data || regions.offer) == payload.is_empty() {
            return Err(Violation::Length);
        }
        Ok(Self {
            data,
            flags: Flags {
                ping: flags & PING != 0,
                fin: flags & FIN != 0,
                reset: flags & RESET != 0,
            },
            data_credits,
            control_credits,
            order: checked_order(order)?,
            draining: notices & NOTICE_DRAINING != 0,
            regions,
            sequence: u16::from_le_bytes([low, high]),
        })
    }
}
