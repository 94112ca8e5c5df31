// SPDX-License-Identifier: GPL-2.0

//! How segments follow each other in a link's stream of bytes.

use super::packet::IpHeader;
use super::{Endpoints, SegmentKind, TcpHeader};
use crate::wire::Violation;

const PREFIX_LEN: usize = 8;
const SEGMENT: u8 = 1;
const RESET: u8 = 2;
/// No TCP sends less than this in a full segment.
const MIN_MSS: u16 = 8;

/// All of a segment that comes before its payload. It names no address, and its ports are ignored:
/// a link can bring segments only to the connection that it has claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SegmentHead {
    /// How many bytes of payload follow.
    pub payload: usize,
    /// How many the wire would have had in each packet, or zero if it would have taken one.
    pub mss: u16,
    tos: u8,
    hop_limit: u8,
    tcp: TcpHeader,
}

impl SegmentHead {
    /// The most payload that fits in an IP packet, whatever the headers.
    pub const MAX_PAYLOAD: usize = u16::MAX as usize - 20 - TcpHeader::MAX_LEN;

    /// For the part of a packet's `payload` that starts at `offset`. Most packets are one part.
    pub fn of_sent(
        ip: &[u8],
        tcp: TcpHeader,
        mss: u16,
        payload: usize,
        offset: usize,
    ) -> Option<Self> {
        let (ip, left) = (IpHeader::parse(ip)?, payload.checked_sub(offset)?);
        Some(Self {
            payload: left.min(Self::MAX_PAYLOAD),
            mss,
            tos: ip.tos,
            hop_limit: ip.hop_limit,
            tcp: tcp.part(offset, left <= Self::MAX_PAYLOAD),
        })
    }

    pub(super) fn relayed(tcp: TcpHeader, mss: u16, payload: usize) -> Self {
        Self {
            payload,
            mss,
            tos: 0,
            hop_limit: u8::MAX,
            tcp,
        }
    }

    /// How many segments TCP counts it as.
    pub fn segments(&self) -> u32 {
        match self.mss {
            0 => 1,
            mss => self.payload.div_ceil(mss.into()).max(1) as u32,
        }
    }

    /// Calls `f` with the IP header and the TCP header that bring the payload to `ends`.
    pub fn with_headers<R>(&self, ends: &Endpoints, f: impl FnOnce(&[u8], &[u8]) -> R) -> R {
        let tcp = self.tcp.addressed_to(ends);
        let len = (tcp.as_bytes().len() + self.payload) as u16;
        let (ip, ip_len) = ends.ip_header(len, self.tos, self.hop_limit);
        f(&ip[..ip_len], tcp.as_bytes())
    }
}

/// What a link carries once it has been claimed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A segment, whose payload follows.
    Segment(SegmentHead),
    /// The sender's firewall has begun to block the connection, so TCP's own reset would not pass.
    Reset,
}

impl Frame {
    /// The most bytes that a frame has before its payload.
    pub const MAX_LEN: usize = PREFIX_LEN + TcpHeader::MAX_LEN;

    /// Writes those bytes, and returns how many they are.
    pub fn encode(&self, room: &mut [u8; Self::MAX_LEN]) -> usize {
        let Self::Segment(head) = self else {
            room[..PREFIX_LEN].copy_from_slice(&[RESET, 0, 0, 0, 0, 0, 0, 0]);
            return PREFIX_LEN;
        };
        let ([l0, l1], [m0, m1]) = ((head.payload as u16).to_le_bytes(), head.mss.to_le_bytes());
        let tcp = head.tcp.as_bytes();
        room[..PREFIX_LEN].copy_from_slice(&[SEGMENT, 0, head.tos, head.hop_limit, l0, l1, m0, m1]);
        room[PREFIX_LEN..][..tcp.len()].copy_from_slice(tcp);
        PREFIX_LEN + tcp.len()
    }

    /// Reads the start of a frame. If it is not all there, says how many bytes to come back with.
    fn decode(bytes: &[u8]) -> Result<Result<Self, usize>, Violation> {
        let Some((prefix, tcp)) = bytes.split_first_chunk::<PREFIX_LEN>() else {
            return Ok(Err(PREFIX_LEN));
        };
        let [kind, _, tos, hop_limit, l0, l1, m0, m1] = *prefix;
        match kind {
            RESET => return Ok(Ok(Self::Reset)),
            SEGMENT if tcp.len() < TcpHeader::MIN_LEN => {
                return Ok(Err(PREFIX_LEN + TcpHeader::MIN_LEN))
            }
            SEGMENT => {}
            _ => return Err(Violation::Unknown),
        }
        let Some(tcp) = TcpHeader::parse(tcp) else {
            return Ok(Err(
                PREFIX_LEN + TcpHeader::stated_len(tcp).ok_or(Violation::Length)?
            ));
        };
        let (payload, mss) = (
            u16::from_le_bytes([l0, l1]).into(),
            u16::from_le_bytes([m0, m1]),
        );
        if payload > SegmentHead::MAX_PAYLOAD || (1..MIN_MSS).contains(&mss) {
            return Err(Violation::Length);
        } else if tcp.kind(payload) == SegmentKind::Syn {
            return Err(Violation::Unknown);
        }
        Ok(Ok(Self::Segment(SegmentHead {
            payload,
            mss,
            tos,
            hop_limit,
            tcp,
        })))
    }
}

/// The next thing in a link's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// A frame begins.
    Frame(Frame),
    /// Some of its payload.
    Payload(&'a [u8]),
}

/// Finds the frames in a link's bytes, however those are cut into messages.
pub struct FrameReader {
    start: [u8; Frame::MAX_LEN],
    start_len: usize,
    payload_left: usize,
}

impl Default for FrameReader {
    fn default() -> Self {
        Self {
            start: [0; Frame::MAX_LEN],
            start_len: 0,
            payload_left: 0,
        }
    }
}

impl FrameReader {
    /// Takes the next piece off the front of `bytes`. If there is none, they have all been taken.
    pub fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Result<Option<Piece<'a>>, Violation> {
        let mut take = |most: usize| {
            let taken;
            (taken, *bytes) = bytes.split_at(most.min(bytes.len()));
            taken
        };
        if self.payload_left > 0 {
            let payload = take(self.payload_left);
            self.payload_left -= payload.len();
            return Ok((!payload.is_empty()).then_some(Piece::Payload(payload)));
        }
        loop {
            match Frame::decode(&self.start[..self.start_len])? {
                Ok(frame) => {
                    self.start_len = 0;
                    if let Frame::Segment(head) = &frame {
                        self.payload_left = head.payload;
                    }
                    return Ok(Some(Piece::Frame(frame)));
                }
                Err(needed) => {
                    let more = take(needed - self.start_len);
                    if more.is_empty() {
                        return Ok(None);
                    }
                    self.start[self.start_len..][..more.len()].copy_from_slice(more);
                    self.start_len += more.len();
                }
            }
        }
    }

    /// How much of the last frame's payload has yet to come.
    pub fn payload_left(&self) -> usize {
        self.payload_left
    }
}
