// SPDX-License-Identifier: GPL-2.0

//! The first bytes of a link, by which each end proves that it is an end of the TCP connection.

use crate::wire::{concatenate, Violation};

const MAGIC: [u8; 4] = *b"rscy";
const VERSION: u8 = 1;

/// What a [`Claim`] says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verdict {
    /// The client's request.
    Asked = 0,
    /// The server carries the connection from now on.
    Accepted = 1,
    /// The server has no rule for the port.
    NoRule = 2,
    /// It has no such connection, the proof is wrong, or it must keep the connection on TCP.
    Unmatched = 3,
}

/// A client's request to carry a connection, or the answer. The connection's addresses are those
/// of the link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    /// Which of the two this is.
    pub verdict: Verdict,
    /// The client's TCP port.
    pub client_port: u16,
    /// The server's TCP port.
    pub server_port: u16,
    /// SipHash-2-4 of [`Self::proven`] under [`Self::key`]. A refusal has none.
    pub proof: u64,
}

impl Claim {
    /// The length on the wire.
    pub const LEN: usize = 24;

    /// The secret that the two ends share: the sequence number of the first byte that the client
    /// sent, and of the server's. No unprivileged program can read them.
    pub fn key(client_first: u32, server_first: u32) -> [u64; 2] {
        [client_first.into(), server_first.into()]
    }

    /// What the proof covers. `link_port` is the client's RDMA port, so a proof is good for one link.
    pub fn proven(&self, link_port: u16) -> u64 {
        let ports = [self.client_port, self.server_port, link_port].map(u16::to_le_bytes);
        u64::from_le_bytes(concatenate(&[ports.as_flattened(), &[self.verdict as u8]]))
    }

    /// Its bytes.
    pub fn encode(&self) -> [u8; Self::LEN] {
        concatenate(&[
            &MAGIC,
            &[VERSION, self.verdict as u8, 0, 0],
            &self.client_port.to_le_bytes(),
            &self.server_port.to_le_bytes(),
            &[0; 4],
            &self.proof.to_le_bytes(),
        ])
    }

    /// Reads one. A later version is answered as this one.
    pub fn decode(bytes: &[u8; Self::LEN]) -> Result<Self, Violation> {
        let [m0, m1, m2, m3, version, verdict, _, _, c0, c1, s0, s1, _, _, _, _, proof @ ..] =
            *bytes;
        if [m0, m1, m2, m3] != MAGIC || version < VERSION {
            return Err(Violation::Dialect);
        }
        Ok(Self {
            verdict: [Verdict::Asked, Verdict::Accepted, Verdict::NoRule]
                .into_iter()
                .find(|known| *known as u8 == verdict)
                .unwrap_or(Verdict::Unmatched),
            client_port: u16::from_le_bytes([c0, c1]),
            server_port: u16::from_le_bytes([s0, s1]),
            proof: u64::from_le_bytes(proof),
        })
    }
}
