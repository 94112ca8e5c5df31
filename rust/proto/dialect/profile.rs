// SPDX-License-Identifier: GPL-2.0

//! What a link needs in order to speak a dialect.

use crate::wire::{Dialect, Sizes};

/// The facts about a link that follow from its dialect and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Profile {
    /// The dialect.
    pub dialect: Dialect,
    /// The sizes that the connector chose, in a dialect where it does.
    pub sizes: Option<Sizes>,
    /// How many receives are posted.
    pub receives: usize,
    /// Each starts with `1 << order` bytes.
    pub order: u8,
    /// How many data messages can wait to be read.
    pub data_messages: usize,
    /// Once this many wait, a short one may be copied out of its receive to return its credit.
    pub merge_from: usize,
    /// How many bytes of each message come before its payload.
    pub header_len: usize,
    /// The address and the key of the other end's readable region, in a dialect where each end
    /// has one.
    pub region: Option<(u64, u32)>,
    /// How often the other end should send a message again that finds no receive.
    pub rnr_retries: u8,
}

impl Profile {
    /// The memory that the connector's own choice of sizes pins at a listener.
    pub fn claim(&self) -> usize {
        self.sizes.map_or(0, |_| self.receives << self.order)
    }
}
