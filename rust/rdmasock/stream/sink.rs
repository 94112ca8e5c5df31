// SPDX-License-Identifier: GPL-2.0

//! Where the bytes of a read go.

use kernel::iov::IovIterDest;
use kernel::prelude::*;

/// Room for bytes that have arrived.
pub(crate) trait ByteSink {
    /// How many it wants.
    fn room(&self) -> usize;

    /// Takes all of `bytes`.
    fn write(&mut self, bytes: &[u8]) -> Result;
}

impl ByteSink for IovIterDest<'_> {
    fn room(&self) -> usize {
        self.len()
    }

    fn write(&mut self, bytes: &[u8]) -> Result {
        (self.copy_to_iter(bytes) == bytes.len())
            .then_some(())
            .ok_or(EFAULT)
    }
}

/// Drops so many bytes.
pub(crate) struct Discard(pub(crate) usize);

impl ByteSink for Discard {
    fn room(&self) -> usize {
        self.0
    }

    fn write(&mut self, _: &[u8]) -> Result {
        Ok(())
    }
}
