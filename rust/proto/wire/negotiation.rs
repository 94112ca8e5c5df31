// SPDX-License-Identifier: GPL-2.0

//! Choosing a dialect, with no more than the request and its reply.
//!
//! A request can hold both a BeeGFS [`Offer`] and, in bytes that BeeGFS ignores,
//! a native [`Hello`]. The reply holds one of them.

use super::{Hello, Offer, Violation};

/// Which end of a link this is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    /// It sent the request.
    Connector,
    /// It sent the reply.
    Acceptor,
}

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dialect {
    /// Ours: full duplex, with explicit credits and a half-close.
    Native,
    /// That of BeeGFS.
    Beegfs,
}

/// What a request or a reply says.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Proposal {
    /// Present if the sender would speak the native dialect.
    pub native: Option<Hello>,
    /// Present if the sender would speak BeeGFS's.
    pub beegfs: Option<Offer>,
}

/// The dialect that was chosen, with what the other end said in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Terms {
    /// See [`Dialect::Native`].
    Native(Hello),
    /// See [`Dialect::Beegfs`].
    Beegfs(Offer),
}

impl Proposal {
    /// The private data, which is the start of `room`.
    pub fn encode<'a>(&self, room: &'a mut [u8; Hello::LEN]) -> &'a [u8] {
        if let Some(hello) = self.native {
            *room = hello.encode();
        }
        room[..Offer::LEN].copy_from_slice(&self.beegfs.unwrap_or_default().encode());
        &room[..self.native.map_or(Offer::LEN, |_| Hello::LEN)]
    }

    /// Reads the reply to this request.
    pub fn conclude(&self, reply: &[u8]) -> Result<Terms, Violation> {
        if let Some(ours) = self.native.filter(|_| Hello::is_in(reply)) {
            let mut theirs = Hello::decode(reply)?;
            theirs.resumable &= ours.resumable;
            return Ok(Terms::Native(theirs));
        }
        match (self.beegfs, Offer::decode(reply)) {
            (Some(ours), Ok(theirs)) if theirs.sizes == ours.sizes => Ok(Terms::Beegfs(theirs)),
            (Some(_), Ok(_)) => Err(Violation::Limits),
            (Some(_), Err(violation)) => Err(violation),
            (None, Ok(_)) => Err(Violation::BeegfsOnly),
            (None, Err(_)) => Err(Violation::Dialect),
        }
    }

    /// What it means that a listener found this request unacceptable. Our hello is always
    /// in range, so a listener that refuses one is set to BeeGFS's dialect.
    pub fn rejected(&self) -> Violation {
        match self.beegfs {
            None => Violation::BeegfsOnly,
            Some(_) => Violation::HelloRejected,
        }
    }
}

impl Terms {
    /// Reads a request, for a listener that may be `fixed` to one dialect. A probe
    /// is native to every listener.
    pub fn of_request(request: &[u8], fixed: Option<Dialect>) -> Result<Self, Violation> {
        let hello = (Hello::is_in(request).then(|| Hello::decode(request))).transpose()?;
        match (hello, fixed) {
            (Some(hello), _) if hello.probe => Ok(Self::Native(hello)),
            (Some(hello), None | Some(Dialect::Native)) => Ok(Self::Native(hello)),
            (None, Some(Dialect::Native)) => Err(Violation::Dialect),
            _ => match Offer::decode(request)? {
                // A hello has the form of an offer even where it makes none.
                Offer {
                    address: 0, key: 0, ..
                } if hello.is_some() => Err(Violation::Dialect),
                offer => Ok(Self::Beegfs(offer)),
            },
        }
    }

    /// Whether the stream can go on over another link.
    pub fn is_resumable(&self) -> bool {
        matches!(self, Self::Native(hello) if hello.resumable)
    }

    /// What tells the other end from a server that later has its address.
    pub fn node(&self) -> Option<u64> {
        match self {
            Self::Native(hello) => Some(hello.node),
            Self::Beegfs(_) => None,
        }
    }
}
