// SPDX-License-Identifier: GPL-2.0

//! What is said of regions: large receives, which the other end fills by RDMA WRITE.

use super::{Violation, MAX_ORDER, MIN_ORDER};

const PLACED: u8 = 1 << 1;
const OFFER: u8 = 1 << 2;
const RECALL: u8 = 1 << 3;
const SURRENDER: u8 = 1 << 4;

/// The address of every region's first byte.
pub const REGION_ADDRESS: u64 = 1 << 32;
/// The most regions that an end may have been offered, and not used.
pub const MAX_REGIONS: usize = 6;

/// What a header says of regions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegionNotices {
    /// This data message's payload is in the oldest region. Its length follows the header.
    pub placed: bool,
    /// Offers of regions follow this control message's header.
    pub offer: bool,
    /// The sender wants back all that it has offered, with this message too.
    pub recall: bool,
    /// The answer to that: the sender will use none of them.
    pub surrender: bool,
}

impl RegionNotices {
    pub(super) fn encode(self) -> u8 {
        u8::from(self.placed) * PLACED
            + u8::from(self.offer) * OFFER
            + u8::from(self.recall) * RECALL
            + u8::from(self.surrender) * SURRENDER
    }

    pub(super) fn decode(notices: u8) -> Self {
        Self {
            placed: notices & PLACED != 0,
            offer: notices & OFFER != 0,
            recall: notices & RECALL != 0,
            surrender: notices & SURRENDER != 0,
        }
    }
}

/// Leave to write one message's payload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct RegionOffer {
    /// The remote key.
    pub key: u32,
    /// How many bytes the region holds.
    pub len: u32,
}

impl RegionOffer {
    /// The length on the wire.
    pub const LEN: usize = 8;

    /// The bytes of this offer.
    pub fn encode(self) -> [u8; Self::LEN] {
        (u64::from(self.key) | (u64::from(self.len) << 32)).to_le_bytes()
    }

    /// Reads an offer.
    pub fn decode(bytes: &[u8]) -> Result<Self, Violation> {
        let both = u64::from_le_bytes(bytes.try_into().or(Err(Violation::Length))?);
        let (key, len) = (both as u32, (both >> 32) as u32);
        ((1 << MIN_ORDER)..=(1 << MAX_ORDER))
            .contains(&len)
            .then_some(Self { key, len })
            .ok_or(Violation::Limits)
    }
}
