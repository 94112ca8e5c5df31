// SPDX-License-Identifier: GPL-2.0

//! A data message that has arrived.

use crate::memory::{ChargedBuffer, ChargedRegion};

/// It holds one of the other end's data credits.
pub(crate) struct DataMessage {
    /// The receive that it has filled.
    pub(crate) buffer: ChargedBuffer,
    /// The region that has its payload, if the receive does not, and the length of that.
    pub(crate) placed: Option<(ChargedRegion, usize)>,
}

impl From<ChargedBuffer> for DataMessage {
    fn from(buffer: ChargedBuffer) -> Self {
        let placed = None;
        Self { buffer, placed }
    }
}

impl DataMessage {
    /// The length of its payload, in a dialect whose headers have `header_len` bytes.
    pub(super) fn len(&self, header_len: usize) -> usize {
        match self.placed {
            Some((_, len)) => len,
            None => self.buffer.filled().len().saturating_sub(header_len),
        }
    }

    /// Its payload from `offset` on, as far as that is contiguous.
    pub(super) fn payload(&self, header_len: usize, offset: usize) -> &[u8] {
        match &self.placed {
            Some((region, _)) => region.filled_from(offset),
            None => (self.buffer.filled().get(header_len + offset..)).unwrap_or_default(),
        }
    }
}
