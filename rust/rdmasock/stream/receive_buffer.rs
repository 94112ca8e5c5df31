// SPDX-License-Identifier: GPL-2.0

//! Bytes that have arrived and not been read. They outlive their link.

use super::message::DataMessage;
use crate::memory::ChargedBuffer;
use kernel::prelude::*;
use proto::dialect::Profile;
use rdma::Ring;

/// A payload this long is worth its credit, and is never copied to save one.
const LONG: usize = 16 << 10;

pub(crate) struct ReceiveBuffer {
    /// Whole messages, each starting with a header of `header_len` bytes.
    messages: Ring<DataMessage>,
    header_len: usize,
    merge_from: usize,
    /// How much of the first one's payload has been read.
    offset: usize,
}

impl ReceiveBuffer {
    /// A buffer with no room, for a stream that has had no link.
    pub(crate) const NONE: Self = Self {
        messages: Ring::EMPTY,
        header_len: 0,
        merge_from: 0,
        offset: 0,
    };

    pub(crate) fn new(profile: &Profile) -> Result<Self> {
        Ok(Self {
            messages: Ring::new(profile.data_messages)?,
            header_len: profile.header_len,
            merge_from: profile.merge_from,
            offset: 0,
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// Whether there is no room for another message.
    pub(crate) fn is_full(&self) -> bool {
        !self.messages.is_empty() && self.messages.is_full()
    }

    /// Whether [`Self::push`] may copy `message`, which it does to a short one when many wait.
    /// The window then counts bytes, not messages.
    pub(crate) fn would_merge(&self, message: &DataMessage) -> bool {
        self.messages.len() >= self.merge_from
            && message.placed.is_none()
            && message.len(self.header_len) < LONG
    }

    /// Queues a message's payload. Its buffer is returned if it is free again.
    ///
    /// A message that is to be merged is copied after the one before it. If it does not fit and is
    /// full itself, it moves to a `larger` buffer, so that those after it can be merged.
    pub(crate) fn push(
        &mut self,
        message: impl Into<DataMessage>,
        larger: impl FnOnce() -> Option<ChargedBuffer>,
    ) -> Result<Option<ChargedBuffer>> {
        let mut message = message.into();
        if self.would_merge(&message) {
            let last = self
                .messages
                .back_mut()
                .filter(|last| last.placed.is_none());
            let payload = message.payload(self.header_len, 0);
            if last.is_some_and(|last| append(&mut last.buffer, payload)) {
                return Ok(Some(message.buffer));
            }
            if let Some(mut wide) = (message.buffer.room() == 0).then(larger).flatten() {
                if append(&mut wide, message.buffer.filled()) {
                    message.buffer = wide;
                }
            }
        }
        self.push_whole(message).map(|()| None)
    }

    /// Queues a message in its own buffer.
    #[inline]
    pub(crate) fn push_whole(&mut self, message: DataMessage) -> Result {
        self.messages.push(message)
    }

    /// The bytes that follow the first `skip`, as far as they are contiguous.
    #[inline(always)]
    pub(crate) fn peek(&self, skip: usize) -> &[u8] {
        let mut skip = skip + self.offset;
        for message in self.messages.iter() {
            match skip.checked_sub(message.len(self.header_len)) {
                Some(left) => skip = left,
                None => return message.payload(self.header_len, skip),
            }
        }
        &[]
    }

    /// How many bytes of the first message have not been read.
    pub(crate) fn first_len(&self) -> usize {
        (self.messages.front()).map_or(0, |first| first.len(self.header_len) - self.offset)
    }

    /// Drops `len` bytes of the first message. Returns that if it has no more.
    pub(crate) fn consume(&mut self, len: usize) -> Option<DataMessage> {
        if len < self.first_len() {
            self.offset += len;
            return None;
        }
        self.offset = 0;
        self.messages.pop()
    }
}

fn append(buffer: &mut ChargedBuffer, bytes: &[u8]) -> bool {
    buffer.append(bytes.len(), |room| {
        room.copy_from_slice(bytes);
        true
    })
}
