// SPDX-License-Identifier: GPL-2.0

//! BeeGFS's private data, with which that of both dialects starts.

use super::Violation;
use core::ops::RangeInclusive;

/// The name and the version.
pub(super) const MAGIC: &[u8; 16] = b"fhgfs0 \0\x01\0\0\0\0\0\0\0";

/// How many receives each end posts, and how large: BeeGFS's N and B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sizes {
    count: u32,
    len: u32,
}

impl Default for Sizes {
    fn default() -> Self {
        Self {
            count: 70,
            len: 8192,
        }
    }
}

impl Sizes {
    /// With two, each control message would call for another.
    pub const COUNTS: RangeInclusive<u32> = 3..=8192;
    /// The end is the most contiguous memory that the kernel hands out.
    pub const LENGTHS: RangeInclusive<u32> = 4096..=4 << 20;
    /// The most that a BeeGFS server accepts.
    pub const MAX_TOTAL: u32 = 128 << 20;

    /// The smallest that there are.
    pub const LEAST: Self = Self {
        count: *Self::COUNTS.start(),
        len: *Self::LENGTHS.start(),
    };

    /// These sizes, if they are in range.
    pub fn new(count: u32, len: u32) -> Option<Self> {
        (Self::COUNTS.contains(&count)
            && Self::LENGTHS.contains(&len)
            && count.checked_mul(len)? <= Self::MAX_TOTAL)
            .then_some(Self { count, len })
    }

    /// These sizes with whichever are given, if the result is in range.
    pub fn with(self, count: Option<u32>, len: Option<u32>) -> Option<Self> {
        Self::new(count.unwrap_or(self.count), len.unwrap_or(self.len))
    }

    /// N.
    pub fn count(self) -> u32 {
        self.count
    }

    /// B.
    pub fn buffer_len(self) -> u32 {
        self.len
    }

    /// The least order of a buffer that holds B bytes.
    pub fn order(self) -> u8 {
        self.len.next_power_of_two().ilog2() as u8
    }
}

/// What one end of a BeeGFS link tells the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Offer {
    /// Where the other end may RDMA READ 8 bytes.
    pub address: u64,
    /// The remote key for that.
    pub key: u32,
    /// The connector's choice, which the listener repeats.
    pub sizes: Sizes,
}

impl Offer {
    /// The length on the wire.
    pub const LEN: usize = 36;

    /// The bytes of this offer.
    pub fn encode(&self) -> [u8; Self::LEN] {
        super::concatenate(&[
            MAGIC,
            &self.address.to_le_bytes(),
            &self.key.to_le_bytes(),
            &self.sizes.count.to_le_bytes(),
            &self.sizes.len.to_le_bytes(),
        ])
    }

    /// Reads private data. Trailing bytes are ignored.
    pub fn decode(data: &[u8]) -> Result<Self, Violation> {
        let fields: &[u8; Self::LEN - MAGIC.len()] = (data.strip_prefix(MAGIC))
            .and_then(|rest| rest.first_chunk())
            .ok_or(Violation::Dialect)?;
        let [address @ .., k0, k1, k2, k3, n0, n1, n2, n3, b0, b1, b2, b3] = *fields;
        let number = u32::from_le_bytes;
        Ok(Self {
            address: u64::from_le_bytes(address),
            key: number([k0, k1, k2, k3]),
            sizes: Sizes::new(number([n0, n1, n2, n3]), number([b0, b1, b2, b3]))
                .ok_or(Violation::Limits)?,
        })
    }
}
