// SPDX-License-Identifier: GPL-2.0

//! Writing segments to a link's stream.

use crate::stream::{ByteSource, Stream, Timeout, MIN_SPLICE};
use core::ops::Range;
use kernel::prelude::*;
use knet::packet::OwnedSkBuff;
use knet::socket::Fragment;
use proto::carry::{Claim, Frame, SegmentHead, TcpHeader};

/// A claim or a frame, as far as it has yet to be written. The packet's pages are not copied.
struct Unwritten {
    start: [u8; Frame::MAX_LEN],
    start_left: Range<usize>,
    packet: Option<OwnedSkBuff>,
    /// Offsets in the packet.
    payload_left: Range<usize>,
    /// How much the last read took of each.
    last_read: (usize, usize),
}

impl ByteSource for Unwritten {
    const BATCHED: bool = true;

    fn remaining(&self) -> usize {
        self.start_left.len() + self.payload_left.len()
    }

    fn copyable(&self) -> usize {
        match self.start_left.len() {
            len @ 1.. if self.is_spliced() => len,
            _ => self.remaining(),
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result {
        let (start, payload) = buffer.split_at_mut(buffer.len().min(self.start_left.len()));
        start.copy_from_slice(&self.start[self.start_left.start..][..start.len()]);
        if let Some(packet) = self.packet.as_ref().filter(|_| !payload.is_empty()) {
            packet.read(self.payload_left.start, payload)?;
        }
        self.last_read = (start.len(), payload.len());
        self.start_left.start += start.len();
        self.payload_left.start += payload.len();
        Ok(())
    }

    fn unread(&mut self) {
        let (start, payload) = core::mem::take(&mut self.last_read);
        self.start_left.start -= start;
        self.payload_left.start -= payload;
    }

    fn is_spliced(&self) -> bool {
        self.payload_left.len() >= MIN_SPLICE
    }

    fn splice(&mut self, wanted: usize, mut take: impl FnMut(Fragment) -> Result) -> usize {
        let (packet, mut taken) = (self.packet.as_ref(), 0);
        if let Some(packet) = packet.filter(|_| self.start_left.is_empty()) {
            packet.fragments(self.payload_left.clone(), |fragment| {
                let len = fragment.size();
                take(fragment).map(|()| taken += len).is_ok() && taken < wanted
            });
        }
        self.payload_left.start += taken;
        taken
    }
}

/// None of its methods waits for room.
pub(super) struct SegmentSender(Unwritten);

impl SegmentSender {
    pub(super) fn new() -> Self {
        Self(Unwritten {
            start: [0; Frame::MAX_LEN],
            start_left: 0..0,
            packet: None,
            payload_left: 0..0,
            last_read: (0, 0),
        })
    }

    /// Makes `claim` the first thing that is written.
    pub(super) fn begin_with(&mut self, claim: &Claim) {
        self.0.start[..Claim::LEN].copy_from_slice(&claim.encode());
        self.0.start_left = 0..Claim::LEN;
    }

    /// Has the other end reset its connection, unless the stream is too full to say so.
    pub(super) fn send_reset(&mut self, stream: &Stream) {
        if self.send(stream, || None) == Ok(true) {
            self.0.start_left = 0..Frame::Reset.encode(&mut self.0.start);
            let _ = self.send(stream, || None);
        }
    }

    /// Writes what is left from before, and then the packets that `next` gives. Returns whether
    /// all were taken. Nothing is posted until the stream is pushed.
    pub(super) fn send(
        &mut self,
        stream: &Stream,
        mut next: impl FnMut() -> Option<OwnedSkBuff>,
    ) -> Result<bool> {
        loop {
            if self.0.remaining() > 0 {
                match stream.send(&mut self.0, true, Timeout::new(true, 0)) {
                    Err(EAGAIN) => return Ok(false),
                    result => result?,
                };
                continue;
            }
            let written = self.0.payload_left.end;
            let (packet, from) = match self
                .0
                .packet
                .take()
                .filter(|packet| written < packet.size())
            {
                Some(packet) => (packet, Some(written)),
                None => match next() {
                    Some(packet) => (packet, None),
                    None => return Ok(true),
                },
            };
            self.begin_frame(packet, from).ok_or(EINVAL)?;
        }
    }

    /// Begins a frame for the payload of `packet`, or for what is left of it `from` an offset.
    fn begin_frame(&mut self, packet: OwnedSkBuff, from: Option<usize>) -> Option<()> {
        let tcp = TcpHeader::parse(packet.head().get(packet.transport_offset()..)?)?;
        let first = packet.transport_offset() + tcp.as_bytes().len();
        let from = from.unwrap_or(first);
        let head = SegmentHead::of_sent(
            packet.head(),
            tcp,
            packet.segment_size(),
            packet.size() - first,
            from - first,
        )?;
        self.0.start_left = 0..Frame::Segment(head).encode(&mut self.0.start);
        (self.0.payload_left, self.0.packet) = (from..from + head.payload, Some(packet));
        Some(())
    }
}
