// SPDX-License-Identifier: GPL-2.0

//! How large a link's receives are.
//!
//! Their number is fixed, so the window grows and shrinks with their size. A
//! posted receive cannot be withdrawn: it changes size when a message has used
//! it. To shrink an idle link, heartbeats solicit answers that use the large ones.

use crate::wire::MIN_ORDER;

/// Receives for data. They are few, since an idle link keeps them all.
pub const DATA_CREDITS: u8 = 6;
/// Receives reserved for control messages.
pub const CONTROL_CREDITS: u8 = 3;
/// All the receives of a link.
pub const RECEIVES: usize = (DATA_CREDITS + CONTROL_CREDITS) as usize;
/// The order of a receive while data flows in bulk.
pub const BULK_ORDER: u8 = 17;

/// The order of a buffer in which small messages are merged for a reader that is away.
/// With these it finds 64 KiB, as on TCP, though the receives have had no chance to grow.
pub const WIDE_ORDER: u8 = 15;

/// One full message doubles the size. This many in a row show that data flows in bulk.
const FULL_RUN: u8 = 3;

/// The sizing of one link's receives.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    wanted: u8,
    full_run: u8,
    /// How many answers may still be solicited to shrink the window.
    solicitations: usize,
}

impl Default for Window {
    fn default() -> Self {
        Self {
            wanted: MIN_ORDER,
            full_run: 0,
            solicitations: 0,
        }
    }
}

impl Window {
    /// The order that the next receive should have.
    pub fn wanted(&self) -> u8 {
        self.wanted
    }

    /// Whether the other end has filled a receive since the link was last idle.
    pub fn is_bulk(&self) -> bool {
        self.wanted > MIN_ORDER
    }

    /// Notes a data message of `len` bytes, header included. `limit` is the
    /// most that the receives for data may hold together, if the owner set one.
    pub fn received(&mut self, len: usize, limit: Option<usize>) {
        self.solicitations = 0;
        // A sender fills a receive only if it has more.
        let full = len >= 1 << MIN_ORDER && len.is_power_of_two();
        self.full_run = match full {
            true => self.full_run.saturating_add(1),
            false => 0,
        };
        let useful = match self.full_run {
            0 => return,
            1..FULL_RUN => self.wanted.max(len.ilog2() as u8 + 1).min(BULK_ORDER),
            _ => BULK_ORDER,
        };
        let each = limit.map_or(usize::MAX, |limit| limit / usize::from(DATA_CREDITS));
        self.wanted = (MIN_ORDER..=useful)
            .rfind(|order| 1 << order <= each)
            .unwrap_or(MIN_ORDER);
    }

    /// Whether a message that waits in a receive of this order may move to a wider buffer.
    pub fn widens(&self, order: u8) -> bool {
        order < WIDE_ORDER && self.wanted > WIDE_ORDER
    }

    /// Starts to shrink, because no data has come for a while.
    pub fn idle(&mut self) {
        *self = Self {
            solicitations: RECEIVES,
            ..Self::default()
        };
    }

    /// Whether to solicit another answer, given the largest posted receive.
    pub fn solicit(&mut self, largest: u8) -> bool {
        self.solicitations = if largest > self.wanted {
            self.solicitations
        } else {
            0
        };
        let solicit = self.solicitations > 0;
        self.solicitations = self.solicitations.saturating_sub(1);
        solicit
    }
}
