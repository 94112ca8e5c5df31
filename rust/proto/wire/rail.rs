// SPDX-License-Identifier: GPL-2.0

//! The private data by which a stream finds and takes another path.

use super::Side;
use super::{concatenate, Hello, Offer, Rejection, Violation};
use core::net::{IpAddr, Ipv6Addr};

/// Where a node takes each [`RailRequest`].
pub const RAIL_PORT: u16 = 260;

const MAGIC: [u8; 2] = *b"rr";
const KIND_SURVEY: u8 = 1;
const KIND_RESUME: u8 = 2;
const KIND_OPEN: u8 = 3;

const HAS_HOME: u8 = 1 << 0;

fn encode_ip(ip: IpAddr) -> [u8; 16] {
    match ip {
        IpAddr::V4(ip) => ip.to_ipv6_mapped().octets(),
        IpAddr::V6(ip) => ip.octets(),
    }
}

fn decode_ip(bytes: &[u8; 16]) -> IpAddr {
    Ipv6Addr::from(*bytes).to_canonical()
}

/// Takes the next field off `bytes`.
fn field<const LEN: usize>(bytes: &mut &[u8]) -> Option<[u8; LEN]> {
    let (field, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*field)
}

/// What a listener's reply gives a resumable stream.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StreamKey {
    /// No other stream of that node has it.
    pub id: u32,
    /// The key of its proofs.
    pub secret: [u64; 2],
}

impl StreamKey {
    /// The length of a reply that has one.
    pub const REPLY_LEN: usize = Hello::LEN + 20;

    /// The reply that says `hello` and gives this key.
    pub fn reply(&self, hello: &Hello) -> [u8; Self::REPLY_LEN] {
        let secret = self.secret.map(u64::to_le_bytes);
        concatenate(&[
            &hello.encode(),
            &self.id.to_le_bytes(),
            secret.as_flattened(),
        ])
    }

    /// Reads it from a reply. Private data is padded with zeros, so those are no secret.
    pub fn decode(reply: &[u8]) -> Option<Self> {
        let rest = &mut reply.get(Hello::LEN..)?;
        let id = u32::from_le_bytes(field(rest)?);
        let secret = [field(rest)?, field(rest)?].map(u64::from_le_bytes);
        (secret != [0; 2]).then_some(Self { id, secret })
    }

    /// What the proof of `sender` covers, for the link with this `number`. It has the link's two
    /// addresses, so a node that is sent a proof by mistake cannot use it.
    pub fn proven(sender: Side, (connector, listener): (IpAddr, IpAddr), number: u32) -> [u8; 37] {
        concatenate(&[
            &encode_ip(connector),
            &encode_ip(listener),
            &number.to_le_bytes(),
            &[u8::from(sender == Side::Acceptor)],
        ])
    }
}

/// What a [`RailRequest`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    /// To find out who is there. The answer is a [`Survey`].
    Survey,
    /// To give a stream a new link.
    Resume {
        /// See [`StreamKey::id`].
        stream: u32,
        /// It rises with each request for that stream.
        number: u32,
        /// SipHash-2-4 of [`StreamKey::proven`].
        proof: u64,
    },
    /// To make a new stream to the listener at this port of the home.
    Open(u16),
}

/// A request to [`RAIL_PORT`], or the reply that accepts a resumption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RailRequest {
    /// What it is for.
    pub errand: Errand,
    /// The address that the stream was, or is being, connected to.
    pub home: IpAddr,
    /// Its node is the listener's.
    pub hello: Hello,
}

impl RailRequest {
    /// Its private data.
    pub fn encode(&self) -> [u8; Hello::LEN] {
        let (kind, target, number, proof) = match self.errand {
            Errand::Survey => (KIND_SURVEY, 0, 0, 0),
            Errand::Resume {
                stream,
                number,
                proof,
            } => (KIND_RESUME, stream, number, proof),
            Errand::Open(port) => (KIND_OPEN, port.into(), 0, 0),
        };
        concatenate(&[
            &MAGIC,
            &[kind, 0],
            &encode_ip(self.home),
            &target.to_le_bytes(),
            &number.to_le_bytes(),
            &proof.to_le_bytes(),
            &self.hello.encode()[Offer::LEN..],
        ])
    }

    /// Reads private data. Trailing bytes are ignored.
    pub fn decode(data: &[u8]) -> Result<Self, Violation> {
        let read = |rest: &mut &[u8]| {
            let ([kind, _], home) = (field(rest)?, decode_ip(&field(rest)?));
            let [target, number] = [field(rest)?, field(rest)?].map(u32::from_le_bytes);
            let proof = u64::from_le_bytes(field(rest)?);
            let errand = match kind {
                KIND_SURVEY => Errand::Survey,
                KIND_RESUME => Errand::Resume {
                    stream: target,
                    number,
                    proof,
                },
                KIND_OPEN => Errand::Open(target.try_into().ok()?),
                _ => return None,
            };
            Some((errand, home))
        };
        let (errand, home) = (data.strip_prefix(&MAGIC))
            .and_then(|mut rest| read(&mut rest))
            .ok_or(Violation::Dialect)?;
        let hello = Hello::decode_extension(data)?;
        let is_whole = errand == Errand::Survey || hello.resumable;
        is_whole
            .then_some(Self {
                errand,
                home,
                hello,
            })
            .ok_or(Violation::Dialect)
    }
}

/// A node's answer to [`Errand::Survey`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Survey {
    /// What it calls itself.
    pub node: u64,
    /// That of the port which was asked, in Mb/s, or zero if it is not known.
    pub speed: u32,
    /// Whether it has the home that was asked about.
    pub has_home: bool,
    /// An address for each of its ports but the home's.
    pub others: [Option<IpAddr>; Self::MAX_OTHERS],
}

impl Survey {
    /// With one more, it would not fit in a rejection.
    pub const MAX_OTHERS: usize = 7;
    /// The length on the wire.
    pub const LEN: usize = 20 + 16 * Self::MAX_OTHERS;

    /// The private data of the rejection that gives this answer.
    pub fn encode(&self) -> [u8; Self::LEN] {
        let (mut others, mut count) = ([[0; 16]; Self::MAX_OTHERS], 0);
        for (place, ip) in others.iter_mut().zip(self.others.iter().flatten()) {
            (*place, count) = (encode_ip(*ip), count + 1);
        }
        concatenate(&[
            &Rejection::Listening(self.node).encode(),
            &self.speed.to_le_bytes(),
            &[u8::from(self.has_home) * HAS_HOME, count, 0, 0],
            others.as_flattened(),
        ])
    }

    /// Reads the private data of a rejection, if it is such an answer.
    pub fn decode(data: &[u8]) -> Option<Self> {
        let Some(Rejection::Listening(node @ 1..)) = Rejection::decode(data) else {
            return None;
        };
        let rest = &mut data.get(Rejection::LEN..)?;
        let (speed, [flags, count, _, _]) = (u32::from_le_bytes(field(rest)?), field(rest)?);
        let mut others = [None; Self::MAX_OTHERS];
        for place in others.iter_mut().take(count.into()) {
            *place = Some(decode_ip(&field(rest)?));
        }
        Some(Self {
            node,
            speed,
            has_home: flags & HAS_HOME != 0,
            others,
        })
    }
}
