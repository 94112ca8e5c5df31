// SPDX-License-Identifier: GPL-2.0

//! The native dialect's private data: of a request, a reply and a rejection.

use super::{checked_order, offer, Offer, Violation, MIN_CONTROL_CREDITS};

const MAGIC: [u8; 2] = *b"rs";
const VERSION: u8 = 1;
const FEATURE_PROBE: u8 = 1 << 0;
const FEATURE_LOWERS_MTU: u8 = 1 << 1;
const FEATURE_RESUMABLE: u8 = 1 << 2;
const FEATURE_SEVERAL_PORTS: u8 = 1 << 3;
const FEATURE_REGIONS: u8 = 1 << 4;
const FEATURE_EITHER_FIRST: u8 = 1 << 5;
const EXPONENT_BITS: u8 = 0x1f;

/// The values of `enum ib_mtu`, for 256 bytes to 4096.
const MTUS: core::ops::RangeInclusive<u8> = 1..=5;

/// What one end tells the other before the first message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Hello {
    /// Each posted receive holds `1 << order` bytes or more.
    pub order: u8,
    /// The request only asks whether anything listens, and must be rejected.
    pub probe: bool,
    /// The connector will try again if it gets [`Rejection::Mtu`].
    pub lowers_mtu: bool,
    /// In a request, the connector can go on over another link. In a reply, the stream may.
    pub resumable: bool,
    /// The connector has more than one RDMA port.
    pub several_ports: bool,
    /// In a request, the connector can write to regions. In a reply, both ends may offer them.
    pub regions: bool,
    /// In a request, the connector's receives are posted. In a reply, either end may send first.
    pub either_first: bool,
    /// The connector's ack timeout is `4.096 µs << ack_exponent`. Zero says nothing.
    pub ack_exponent: u8,
    /// The data credits that the other end starts with.
    pub data_credits: u8,
    /// The control credits that the other end starts with.
    pub control_credits: u8,
    /// The sequence number of this end's first message.
    pub sequence: u16,
    /// How many seconds this end lets a heartbeat of one link go unanswered.
    pub link_timeout: u16,
    /// Tells this server from another that later has its address.
    pub node: u64,
}

impl Hello {
    /// The length on the wire: all that a connect request can carry.
    pub const LEN: usize = 56;

    /// The bytes of this hello, after an offer that is empty.
    pub fn encode(&self) -> [u8; Self::LEN] {
        let features = u8::from(self.probe) * FEATURE_PROBE
            + u8::from(self.lowers_mtu) * FEATURE_LOWERS_MTU
            + u8::from(self.resumable) * FEATURE_RESUMABLE
            + u8::from(self.several_ports) * FEATURE_SEVERAL_PORTS
            + u8::from(self.regions) * FEATURE_REGIONS
            + u8::from(self.either_first) * FEATURE_EITHER_FIRST;
        super::concatenate(&[
            &Offer::default().encode(),
            &MAGIC,
            &[VERSION, self.order],
            &[features, self.ack_exponent],
            &[self.data_credits, self.control_credits],
            &self.sequence.to_le_bytes(),
            &self.link_timeout.to_le_bytes(),
            &self.node.to_le_bytes(),
        ])
    }

    /// Whether private data claims to hold a hello.
    pub(super) fn is_in(data: &[u8]) -> bool {
        (data.get(Offer::LEN..)).is_some_and(|rest| rest.starts_with(&MAGIC))
    }

    /// Reads private data. Trailing bytes and unknown features are ignored, and
    /// a later version is answered as this one.
    pub fn decode(data: &[u8]) -> Result<Self, Violation> {
        match data.starts_with(offer::MAGIC) {
            true => Self::decode_extension(data),
            false => Err(Violation::Dialect),
        }
    }

    /// The same, whatever stands in the place of the offer.
    pub(super) fn decode_extension(data: &[u8]) -> Result<Self, Violation> {
        let extension: &[u8; Self::LEN - Offer::LEN] = data
            .get(Offer::LEN..)
            .and_then(|rest| rest.first_chunk())
            .filter(|_| Self::is_in(data))
            .ok_or(Violation::Dialect)?;
        let [_, _, version, order, features, ack_exponent, rest @ ..] = *extension;
        let [data_credits, control_credits, s0, s1, p0, p1, node @ ..] = rest;
        if version < VERSION {
            return Err(Violation::Dialect);
        }
        if data_credits == 0 || control_credits < MIN_CONTROL_CREDITS {
            return Err(Violation::Limits);
        }
        Ok(Self {
            order: checked_order(order)?,
            probe: features & FEATURE_PROBE != 0,
            lowers_mtu: features & FEATURE_LOWERS_MTU != 0,
            resumable: features & FEATURE_RESUMABLE != 0,
            several_ports: features & FEATURE_SEVERAL_PORTS != 0,
            regions: features & FEATURE_REGIONS != 0,
            either_first: features & FEATURE_EITHER_FIRST != 0,
            ack_exponent: ack_exponent & EXPONENT_BITS,
            data_credits,
            control_credits,
            sequence: u16::from_le_bytes([s0, s1]),
            link_timeout: u16::from_le_bytes([p0, p1]),
            node: u64::from_le_bytes(node),
        })
    }
}

/// Why a listener rejected a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejection {
    /// The hello is of another dialect, or out of range.
    Unacceptable,
    /// The backlog is full, or memory is short. Try again.
    Busy,
    /// The address is about to move, so wait for its next holder. An end that does not know this
    /// reads it as [`Self::Busy`].
    Draining,
    /// The answer to a probe, with the listener's node. Zero names none.
    Listening(u64),
    /// This node does not have the address that the request is for.
    Absent,
    /// Try again with this `enum ib_mtu`, which is smaller.
    Mtu(u8),
    /// The connector is outside the allow-list. Only a checkup is told so.
    Forbidden,
    /// This is not the node that a rail request names.
    Stranger,
    /// It is, but it has no such stream or listener.
    Gone,
}

impl Rejection {
    /// The length on the wire.
    pub const LEN: usize = 12;

    /// The private data of this rejection.
    pub fn encode(self) -> [u8; Self::LEN] {
        let (reason, detail) = match self {
            Self::Unacceptable => (1, 0),
            Self::Busy => (2, 0),
            Self::Draining => (2, 1),
            Self::Listening(node) => (3, node),
            Self::Absent => (4, 0),
            Self::Mtu(mtu) => (5, mtu.into()),
            Self::Forbidden => (6, 0),
            Self::Stranger => (7, 0),
            Self::Gone => (8, 0),
        };
        super::concatenate(&[&MAGIC, &[VERSION, reason], &u64::to_le_bytes(detail)])
    }

    /// Reads the private data of a rejection, if it is one of ours.
    pub fn decode(data: &[u8]) -> Option<Self> {
        let ([_version, reason], rest) = data.strip_prefix(&MAGIC)?.split_first_chunk()?;
        let detail = rest.first_chunk().copied().unwrap_or([0; 8]);
        Some(match reason {
            1 => Self::Unacceptable,
            2 if detail[0] == 1 => Self::Draining,
            2 => Self::Busy,
            3 => Self::Listening(u64::from_le_bytes(detail)),
            4 => Self::Absent,
            5 if MTUS.contains(&detail[0]) => Self::Mtu(detail[0]),
            6 => Self::Forbidden,
            7 => Self::Stranger,
            8 => Self::Gone,
            _ => return None,
        })
    }
}
