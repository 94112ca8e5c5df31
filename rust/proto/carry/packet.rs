// SPDX-License-Identifier: GPL-2.0

//! The little of IP, ICMP and TCP that carrying must read or write.

use crate::wire::concatenate;
use core::net::{IpAddr, SocketAddr};

const TCP: u8 = 6;
const ICMP: u8 = 1;
const ICMPV6: u8 = 58;
const IPV4_LEN: usize = 20;
const IPV6_LEN: usize = 40;
const ICMP_LEN: usize = 8;

/// The two ends of a TCP connection, as one of them sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoints {
    /// This node's.
    pub local: SocketAddr,
    /// The other node's.
    pub remote: SocketAddr,
}

impl Endpoints {
    /// Those of a TCP packet that is being sent, given its IP header and then its TCP header.
    pub fn of_sent(ip: &[u8], tcp: &[u8]) -> Option<Self> {
        let (ip, [s0, s1, d0, d1]) = (IpHeader::parse(ip)?, *tcp.first_chunk()?);
        Some(Self {
            local: (ip.source, u16::from_be_bytes([s0, s1])).into(),
            remote: (ip.destination, u16::from_be_bytes([d0, d1])).into(),
        })
    }

    /// Those of a packet that has arrived, if it is the SYN of a connect.
    pub fn of_connect(packet: &[u8]) -> Option<Self> {
        let ip = IpHeader::parse(packet).filter(|ip| ip.protocol == TCP)?;
        let tcp = packet.get(ip.len..)?;
        let flags = tcp.get(TcpHeader::FLAGS)? & (TcpHeader::SYN | TcpHeader::ACK);
        (flags == TcpHeader::SYN).then_some(Self::of_sent(packet, tcp)?.reversed())
    }

    /// The IP header of a packet that brings `len` bytes of TCP to this end. It is at the start of
    /// the array, and has the length that is returned with it.
    pub(super) fn ip_header(&self, len: u16, tos: u8, hop_limit: u8) -> ([u8; IPV6_LEN], usize) {
        const DONT_FRAGMENT: u8 = 0x40;
        match (self.remote.ip(), self.local.ip()) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                let mut header: [u8; IPV6_LEN] = concatenate(&[
                    &[0x45, tos],
                    &len.saturating_add(IPV4_LEN as u16).to_be_bytes(),
                    &[0, 0, DONT_FRAGMENT, 0, hop_limit, TCP, 0, 0],
                    &source.octets(),
                    &destination.octets(),
                ]);
                let words = header[..IPV4_LEN].chunks_exact(2);
                let sum: u32 = words
                    .map(|word| u32::from(u16::from_be_bytes([word[0], word[1]])))
                    .sum();
                let sum = (sum & 0xffff) + (sum >> 16);
                header[10..12].copy_from_slice(&(!((sum + (sum >> 16)) as u16)).to_be_bytes());
                (header, IPV4_LEN)
            }
            (source, destination) => {
                let octets = |ip| match ip {
                    IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
                    IpAddr::V6(ip) => ip.octets(),
                };
                let header = concatenate(&[
                    &[0x60 | (tos >> 4), tos << 4, 0, 0],
                    &len.to_be_bytes(),
                    &[TCP, hop_limit],
                    &octets(source),
                    &octets(destination),
                ]);
                (header, IPV6_LEN)
            }
        }
    }

    fn reversed(self) -> Self {
        Self {
            local: self.remote,
            remote: self.local,
        }
    }
}

pub(super) struct IpHeader {
    source: IpAddr,
    destination: IpAddr,
    protocol: u8,
    len: usize,
    total_len: usize,
    pub(super) tos: u8,
    pub(super) hop_limit: u8,
}

impl IpHeader {
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |high, low| usize::from(u16::from_be_bytes([high, low]));
        if bytes.first()? >> 4 == 4 {
            let [first, tos, l0, l1, _, _, _, _, hop_limit, protocol, _, _, s0, s1, s2, s3, destination @ ..] =
                *bytes.first_chunk::<IPV4_LEN>()?;
            return Some(Self {
                source: [s0, s1, s2, s3].into(),
                destination: destination.into(),
                protocol,
                len: usize::from(first & 0xf) * 4,
                total_len: word(l0, l1),
                tos,
                hop_limit,
            });
        }
        let [t0, t1, _, _, l0, l1, protocol, hop_limit, addresses @ ..] =
            bytes.first_chunk::<IPV6_LEN>()?;
        Some(Self {
            source: (*addresses.first_chunk::<16>()?).into(),
            destination: (*addresses.last_chunk::<16>()?).into(),
            protocol: *protocol,
            len: IPV6_LEN,
            total_len: IPV6_LEN + word(*l0, *l1),
            tos: (t0 << 4) | (t1 >> 4),
            hop_limit: *hop_limit,
        })
    }
}

/// What a segment is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SegmentKind {
    /// The handshake.
    Syn,
    /// A reset.
    Reset,
    /// It has data, or the end of the data.
    Data,
    /// It only acknowledges, so any later segment says as much.
    Ack,
}

/// A TCP header, with its options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcpHeader([u8; Self::MAX_LEN]);

impl TcpHeader {
    pub(super) const MIN_LEN: usize = 20;
    pub(super) const MAX_LEN: usize = 60;
    const FLAGS: usize = 13;
    const FIN: u8 = 1;
    const SYN: u8 = 2;
    const RST: u8 = 4;
    const PSH: u8 = 8;
    const ACK: u8 = 0x10;
    const URG: u8 = 0x20;
    const CWR: u8 = 0x80;
    /// Where the sequence number is. The acknowledgement's follows it.
    pub const SEQUENCE: usize = 4;
    /// The urgent pointer of a segment that a relay has made. Without `URG` no TCP sets or reads one.
    const RELAYED: [u8; 2] = [0xff; 2];

    /// The header of a segment that a relay makes. It has no ports yet.
    pub(super) fn relayed(sequence: u32, acknowledged: u32, window: u16) -> Self {
        Self(concatenate(&[
            &[0; Self::SEQUENCE],
            &sequence.to_be_bytes(),
            &acknowledged.to_be_bytes(),
            &[(Self::MIN_LEN as u8 / 4) << 4, Self::ACK | Self::PSH],
            &window.to_be_bytes(),
            &[0; 2],
            &Self::RELAYED,
        ]))
    }

    pub(super) fn sequence(&self) -> u32 {
        u32::from_be_bytes([self.0[4], self.0[5], self.0[6], self.0[7]])
    }

    pub(super) fn is_final(&self) -> bool {
        self.0[Self::FLAGS] & Self::FIN != 0
    }

    /// Whether there is urgent data in its segment or after it.
    pub fn is_urgent(&self) -> bool {
        self.0[Self::FLAGS] & Self::URG != 0
    }

    /// The header at the start of `bytes`, if all of it is there.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let given = bytes.get(..Self::stated_len(bytes)?)?;
        let mut header = [0; Self::MAX_LEN];
        header[..given.len()].copy_from_slice(given);
        Some(Self(header))
    }

    pub(super) fn stated_len(bytes: &[u8]) -> Option<usize> {
        Some(usize::from(bytes.get(12)? >> 4) * 4).filter(|len| *len >= Self::MIN_LEN)
    }

    /// Its bytes.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0[..usize::from(self.0[12] >> 4) * 4]
    }

    /// What a segment with this header and so much `payload` is for.
    pub fn kind(&self, payload: usize) -> SegmentKind {
        Self::kind_of(self.0[Self::FLAGS], payload)
    }

    fn kind_of(flags: u8, payload: usize) -> SegmentKind {
        match flags {
            _ if flags & Self::RST != 0 => SegmentKind::Reset,
            _ if flags & Self::SYN != 0 => SegmentKind::Syn,
            _ if flags & Self::FIN != 0 || payload > 0 => SegmentKind::Data,
            _ => SegmentKind::Ack,
        }
    }

    /// The header of the part of its segment that starts `offset` bytes in, and may be the `last`.
    pub(super) fn part(mut self, offset: usize, last: bool) -> Self {
        let sequence = self.sequence().wrapping_add(offset as u32);
        self.0[4..8].copy_from_slice(&sequence.to_be_bytes());
        if offset > 0 {
            self.0[Self::FLAGS] &= !Self::CWR;
            let urgent = usize::from(u16::from_be_bytes([self.0[18], self.0[19]]));
            self.0[18..20].copy_from_slice(&(urgent.saturating_sub(offset) as u16).to_be_bytes());
        }
        if !last {
            self.0[Self::FLAGS] &= !(Self::FIN | Self::PSH);
        }
        self
    }

    /// The same header with the ports of a segment that arrives at `ends`.
    pub(super) fn addressed_to(mut self, ends: &Endpoints) -> Self {
        self.0[..2].copy_from_slice(&ends.remote.port().to_be_bytes());
        self.0[2..4].copy_from_slice(&ends.local.port().to_be_bytes());
        self
    }
}

/// A packet that has come for a TCP connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Incoming {
    /// One of its segments.
    Segment(SegmentKind),
    /// One that is marked as made by a relay of this node.
    Relayed,
    /// An ICMP error: its server's node cannot be reached.
    Unreachable,
}

impl Incoming {
    /// So many of a packet's first bytes are enough for [`Self::parse`].
    pub const NEEDED: usize = 2 * IPV6_LEN + ICMP_LEN + 4;

    /// Reads the start of an IP packet.
    pub fn parse(packet: &[u8]) -> Option<(Endpoints, Self)> {
        let ip = IpHeader::parse(packet)?;
        match (ip.protocol, packet.get(ip.len..)?) {
            (TCP, tcp) => {
                // A length of zero stands for more than 64 KiB.
                let headers = ip.len + TcpHeader::stated_len(tcp)?;
                let payload = ip.total_len.checked_sub(headers).unwrap_or(usize::MAX);
                let flags = *tcp.get(TcpHeader::FLAGS)?;
                let incoming = match (flags & TcpHeader::URG, *tcp.get(18..)?.first_chunk()?) {
                    (0, TcpHeader::RELAYED) => Self::Relayed,
                    _ => Self::Segment(TcpHeader::kind_of(flags, payload)),
                };
                Some((Endpoints::of_sent(packet, tcp)?.reversed(), incoming))
            }
            // The codes are those for the network and for the host. A firewall's are not among them.
            (ICMP, icmp @ [3, 0 | 1, ..]) | (ICMPV6, icmp @ [1, 0 | 3, ..]) => {
                let sent = icmp.get(ICMP_LEN..)?;
                let ip = IpHeader::parse(sent).filter(|ip| ip.protocol == TCP)?;
                Some((
                    Endpoints::of_sent(sent, sent.get(ip.len..)?)?,
                    Self::Unreachable,
                ))
            }
            _ => None,
        }
    }
}
