// SPDX-License-Identifier: GPL-2.0

//! Where the bytes of a write come from.

use kernel::prelude::*;
use knet::socket::{Fragment, Source};

/// Bytes to send. [`Source`] has the meaning of each method.
pub(crate) trait ByteSource {
    /// The writer makes several writes and then pushes them, so none is posted before that.
    const BATCHED: bool = false;

    fn remaining(&self) -> usize;

    /// How many bytes to copy before it is worth trying to splice again.
    fn copyable(&self) -> usize {
        self.remaining()
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result;
    fn unread(&mut self);
    fn is_spliced(&self) -> bool;
    fn splice(&mut self, wanted: usize, take: impl FnMut(Fragment) -> Result) -> usize;
}

impl ByteSource for Source<'_> {
    fn remaining(&self) -> usize {
        self.remaining()
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result {
        self.read(buffer)
    }

    fn unread(&mut self) {
        self.unread();
    }

    fn is_spliced(&self) -> bool {
        self.is_spliced()
    }

    fn splice(&mut self, wanted: usize, take: impl FnMut(Fragment) -> Result) -> usize {
        self.splice(wanted, take)
    }
}
