// SPDX-License-Identifier: GPL-2.0

//! The bytes of both dialects. `Documentation/wire.md` is the specification.

mod header;
mod hello;
mod negotiation;
mod offer;
mod rail;
mod region;

pub use header::{Flags, Header};
pub use hello::{Hello, Rejection};
pub use negotiation::{Dialect, Proposal, Side, Terms};
pub use offer::{Offer, Sizes};
pub use rail::{Errand, RailRequest, StreamKey, Survey, RAIL_PORT};
pub use region::{RegionNotices, RegionOffer, MAX_REGIONS, REGION_ADDRESS};

/// Every receive holds at least `1 << MIN_ORDER` bytes.
pub const MIN_ORDER: u8 = 12;
/// No receive is announced as larger than `1 << MAX_ORDER` bytes.
pub const MAX_ORDER: u8 = 24;
/// With fewer control credits than this, two ends could wait on each other.
pub const MIN_CONTROL_CREDITS: u8 = 3;

/// A way to break the wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Violation {
    /// The private data is of no dialect that this end would speak.
    Dialect,
    /// We proposed only the native dialect, to a server that speaks only BeeGFS's.
    BeegfsOnly,
    /// A size or a count of credits is out of range.
    Limits,
    /// The listener would not have our hello.
    HelloRejected,
    /// A message is too short for its header, or its length belies its kind.
    Length,
    /// A message has an unknown kind or flag.
    Unknown,
    /// A message is not the next one in sequence.
    Sequence,
    /// A message was sent without a credit.
    Overrun,
    /// More credits were granted than can be held.
    Overflow,
    /// Data followed the end of the stream.
    AfterEnd,
    /// Both ends of a BeeGFS link sent at once.
    Crossed,
    /// A count of received bytes has fallen, or covers what has not been sent.
    Count,
    /// The reply to a resumption does not prove that it is from the stream's other end.
    Proof,
    /// A region was used or given back that was not on offer, or too many were offered.
    Region,
}

impl Violation {
    /// What went wrong, for people.
    pub fn text(self) -> &'static str {
        match self {
            Self::Dialect => "the two ends have no dialect in common",
            Self::BeegfsOnly => "the server speaks only BeeGFS; set the dialect to beegfs or auto",
            Self::Limits => "a size or credit count out of range",
            Self::HelloRejected => "the listener rejected our dialect or sizes",
            Self::Length => "a message of the wrong length",
            Self::Unknown => "a message of an unknown kind",
            Self::Sequence => "a message out of sequence",
            Self::Overrun => "a message beyond its credits",
            Self::Overflow => "more credits than can be held",
            Self::AfterEnd => "data after the end of the stream",
            Self::Crossed => "both ends sent at once, and the dialect is half duplex",
            Self::Count => "an impossible count of received bytes",
            Self::Proof => "the server cannot prove that it holds the stream",
            Self::Region => "a wrong use of a region for RDMA WRITE",
        }
    }
}

pub(crate) fn concatenate<const LEN: usize>(fields: &[&[u8]]) -> [u8; LEN] {
    let mut bytes = [0; LEN];
    let mut rest = &mut bytes[..];
    for field in fields {
        let room;
        (room, rest) = rest.split_at_mut(field.len().min(rest.len()));
        room.copy_from_slice(&field[..room.len()]);
    }
    bytes
}

fn checked_order(order: u8) -> Result<u8, Violation> {
    match order {
        MIN_ORDER..=MAX_ORDER => Ok(order),
        _ => Err(Violation::Limits),
    }
}
