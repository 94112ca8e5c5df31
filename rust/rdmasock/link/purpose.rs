// SPDX-License-Identifier: GPL-2.0

//! What a link is made for, and the private data that says so.

use core::net::{IpAddr, SocketAddr};
use kernel::prelude::*;
use proto::wire::{Errand, Hello, Proposal, RailRequest, Side, StreamKey, Terms, Violation};
use rdma::CmId;

/// Room for the longest private data that we send.
pub(super) type PrivateData = [u8; StreamKey::REPLY_LEN];

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// A new stream.
    Plain,
    /// A new one, whose acceptor gives it this key.
    Keyed(StreamKey),
    /// A new one to this address, by a path that leads to another of its node's.
    Open(SocketAddr),
    /// One that has had a link.
    Resume(Succession),
}

/// Which link of which stream a new one is to be.
#[derive(Clone, Copy)]
pub(crate) struct Succession {
    pub(crate) home: IpAddr,
    pub(crate) key: StreamKey,
    pub(crate) number: u32,
    /// Which end this is.
    pub(crate) side: Side,
}

impl Succession {
    /// What `sender` must say on the link of `id`.
    pub(crate) fn errand(&self, sender: Side, id: &CmId) -> Option<Errand> {
        let (local, remote) = (id.local()?.ip(), id.remote()?.ip());
        let ends = match self.side {
            Side::Connector => (local, remote),
            Side::Acceptor => (remote, local),
        };
        Some(Errand::Resume {
            stream: self.key.id,
            number: self.number,
            proof: knet::context::siphash(
                &StreamKey::proven(sender, ends, self.number),
                self.key.secret,
            ),
        })
    }
}

impl Purpose {
    /// The private data that proposes `ours` on the link of `id`, which is the start of `room`.
    pub(super) fn encode<'a>(
        &self,
        ours: &Proposal,
        id: &CmId,
        room: &'a mut PrivateData,
    ) -> Result<&'a [u8]> {
        let start = room.first_chunk_mut::<{ Hello::LEN }>().ok_or(EINVAL)?;
        let hello = ours.native.ok_or(EINVAL);
        let (errand, home) = match self {
            Self::Plain => {
                let len = ours.encode(start).len();
                return Ok(&room[..len]);
            }
            Self::Keyed(key) => {
                *room = key.reply(&hello?);
                return Ok(room);
            }
            Self::Open(home) => (Errand::Open(home.port()), home.ip()),
            Self::Resume(next) => (next.errand(next.side, id).ok_or(EINVAL)?, next.home),
        };
        *start = RailRequest {
            errand,
            home,
            hello: hello?,
        }
        .encode();
        Ok(&room[..Hello::LEN])
    }

    /// Reads the reply to `ours`, and the key that it gives a new stream.
    pub(super) fn conclude(
        &self,
        ours: &Proposal,
        id: &CmId,
        reply: &[u8],
    ) -> Result<(Terms, Option<StreamKey>), Violation> {
        if let Self::Resume(next) = self {
            let reply = RailRequest::decode(reply)?;
            return (Some(reply.errand) == next.errand(Side::Acceptor, id))
                .then_some((Terms::Native(reply.hello), None))
                .ok_or(Violation::Proof);
        }
        let terms = ours.conclude(reply)?;
        match (terms.is_resumable(), self) {
            (true, _) => Ok((
                terms,
                Some(StreamKey::decode(reply).ok_or(Violation::Length)?),
            )),
            (false, Self::Open(_)) => Err(Violation::Dialect),
            (false, _) => Ok((terms, None)),
        }
    }
}
