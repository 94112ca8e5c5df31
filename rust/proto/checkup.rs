// SPDX-License-Identifier: GPL-2.0

//! A checkup: a connection on which a server says whether it could serve the node that asks.

use crate::carry::Ports;
use crate::wire::{Violation, MIN_ORDER};

/// Where a checkup is made. A node listens there only just after a knock.
pub const CHECKUP_PORT: u16 = 258;
/// The length of the large message in each direction. It fills a packet of the largest path MTU.
pub const CHECKUP_LEN: usize = 1 << MIN_ORDER;

const MAGIC: [u8; 4] = *b"rsck";
const HEAD_LEN: usize = 8;
const ENTRY_LEN: usize = 6;

/// Why a listener would turn a request away. These are the values of `enum rdmasock_shortage`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    /// Its user's sockets pin all the memory that they may.
    UserMemory,
    /// The connections of privileged listeners do.
    ListenerMemory,
    /// Its program has left a full backlog unaccepted.
    Backlog,
}

/// One fact of a [`Report`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReportEntry {
    /// A rule has the TCP connections to these ports carried.
    Carried(Ports),
    /// The listener at this port has no room for another link of the client.
    Full(u16, Shortage),
}

impl ReportEntry {
    fn encode(self) -> [[u8; 2]; 3] {
        match self {
            Self::Carried(ports) => [1, ports.ends()[0], ports.ends()[1]],
            Self::Full(port, shortage) => [2, port, shortage as u16],
        }
        .map(u16::to_le_bytes)
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let [k0, k1, p0, p1, d0, d1] = *bytes.first_chunk()?;
        let [kind, port, detail] = [[k0, k1], [p0, p1], [d0, d1]].map(u16::from_le_bytes);
        let shortages = [
            Shortage::UserMemory,
            Shortage::ListenerMemory,
            Shortage::Backlog,
        ];
        match kind {
            1 => Ports::new(port, detail).map(Self::Carried),
            2 => Some(Self::Full(port, *shortages.get(usize::from(detail))?)),
            _ => None,
        }
    }
}

/// What a server says of the address at which it was asked. Its entries follow it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Report {
    /// The address is drained.
    pub draining: bool,
    /// How many rdmasock sockets listen there.
    pub listeners: u16,
}

impl Report {
    /// The most entries of the kind [`ReportEntry::Carried`].
    pub const MAX_CARRIED: usize = 256;
    /// The most of the kind [`ReportEntry::Full`].
    pub const MAX_FULL: usize = 64;

    /// Fills `message`.
    pub fn encode(
        self,
        entries: impl Iterator<Item = ReportEntry>,
        message: &mut [u8; CHECKUP_LEN],
    ) {
        message.fill(0);
        let (head, rest) = message.split_at_mut(HEAD_LEN);
        head[..4].copy_from_slice(&MAGIC);
        head[4] = self.draining.into();
        head[6..].copy_from_slice(&self.listeners.to_le_bytes());
        for (slot, entry) in rest.chunks_exact_mut(ENTRY_LEN).zip(entries) {
            slot.copy_from_slice(entry.encode().as_flattened());
        }
    }

    /// Reads one. An entry that is not understood is passed over, as are those past the limits.
    pub fn decode(
        message: &[u8],
    ) -> Result<(Self, impl Iterator<Item = ReportEntry> + '_), Violation> {
        let body = message.strip_prefix(&MAGIC).ok_or(Violation::Unknown)?;
        let ([notices, _, low, high], rest) = (body.split_first_chunk())
            .filter(|_| message.len() == CHECKUP_LEN)
            .ok_or(Violation::Length)?;
        let entries = || rest.chunks_exact(ENTRY_LEN).filter_map(ReportEntry::decode);
        let is_carried = |entry: &ReportEntry| matches!(entry, ReportEntry::Carried(_));
        let carried = entries().filter(is_carried).take(Self::MAX_CARRIED);
        let full = entries().filter(move |entry| !is_carried(entry));
        let report = Self {
            draining: notices & 1 != 0,
            listeners: u16::from_le_bytes([*low, *high]),
        };
        Ok((report, carried.chain(full.take(Self::MAX_FULL))))
    }
}
