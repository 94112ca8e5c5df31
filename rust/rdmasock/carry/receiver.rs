// SPDX-License-Identifier: GPL-2.0

//! Turning a link's messages into packets for TCP.
//!
//! Long payloads stay in the buffer that received them, which is lent to their packets. Another is
//! posted in its place, and it is used again when the reader has finished with them all. So is a region.

use super::end::TcpEnd;
use crate::memory::{ChargedBuffer, MemoryCharge, SocketMemory};
use crate::stream::{DataMessage, TakenMessage};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::packet::{Ingress, PacketBuilder};
use proto::carry::{Frame, FrameReader, LinkEnd, Piece, Reason, SegmentHead};
use rdma::{LentBuffer, Ring};

/// A payload shorter than this is copied, as that costs less than lending its buffer.
const MIN_LENT: usize = 2048;
/// A packet keeps no more than so many times its payload in lent buffers. A peer could otherwise have TCP
/// keep a whole buffer for a few bytes, and be charged only for those.
const MOST_PINNED: usize = 8;
/// So many lent buffers are waited for. Any more are left to their packets to free.
const MAX_LENT: usize = 16;

pub(super) struct SegmentReceiver {
    end: Arc<TcpEnd>,
    ingress: Ingress,
    frames: FrameReader,
    /// The packet that is being filled, with its segment's head. Without memory for one, its segment
    /// is lost, and TCP sends it again.
    packet: Option<(PacketBuilder, SegmentHead)>,
    /// How many more bytes of buffers it may keep.
    pinnable: usize,
    lent: Ring<LentBuffer<MemoryCharge>>,
    /// How many segments have been given to the stack, as TCP counts them.
    pub(super) delivered: u32,
}

impl SegmentReceiver {
    pub(super) fn new(end: Arc<TcpEnd>, ingress: Ingress) -> Result<Self> {
        Ok(Self {
            end,
            ingress,
            frames: FrameReader::default(),
            packet: None,
            pinnable: 0,
            lent: Ring::new(MAX_LENT)?,
            delivered: 0,
        })
    }

    /// Takes the bytes of `message`. Returns what to give back in its place.
    pub(super) fn receive(
        &mut self,
        net: &Net,
        memory: &Arc<SocketMemory>,
        message: TakenMessage,
    ) -> Result<DataMessage, LinkEnd> {
        let TakenMessage {
            message,
            payload_start,
            wanted_order,
            numa_node,
            ..
        } = message;
        if let Some((region, _)) = &message.placed {
            let filled = (region.buffers().iter()).take_while(|it| !it.filled().is_empty());
            for (index, buffer) in filled.enumerate() {
                // With a full one before it, the buffers are more than half used.
                let lends = index > 0 || self.is_worth_lending(buffer.filled(), buffer.order());
                self.take_bytes(net, buffer.filled(), lends.then_some(buffer))?;
            }
            return Ok(message);
        }
        let buffer = message.buffer;
        let worth_lending = self.is_worth_lending(buffer.filled(), buffer.order());
        // A smaller one would narrow the window, which costs more than a copy.
        let orders = wanted_order.min(buffer.order())..=wanted_order;
        let replacement = worth_lending.then(|| {
            self.reclaim(wanted_order)
                .or_else(|| memory.largest(orders, numa_node))
        });
        let Some(replacement) = replacement.flatten() else {
            self.take_bytes(net, &buffer.filled()[payload_start..], None)?;
            return Ok(memory.resize(buffer, wanted_order, numa_node).into());
        };
        let lent = LentBuffer::new(buffer);
        self.take_bytes(net, &lent.filled()[payload_start..], Some(&lent))?;
        if self.lent.is_full() {
            self.lent.pop();
        }
        let _ = self.lent.push(lent);
        Ok(replacement.into())
    }

    /// Drops the buffers that are kept for reuse. Returns whether there were any.
    pub(super) fn trim(&mut self) -> bool {
        core::iter::from_fn(|| self.lent.pop()).count() > 0
    }

    fn is_worth_lending(&self, filled: &[u8], order: u8) -> bool {
        filled.len() >= MIN_LENT && filled.len() >= self.least_fill(1 << order)
    }

    /// TCP is not charged for the empty part of a lent buffer. So a message that leaves its only one far
    /// from full is lent only while the reader keeps up.
    fn least_fill(&self, size: usize) -> usize {
        let (used, limit) = self.end.sock.receive_memory();
        if used < limit / 4 {
            size / 4
        } else {
            size - size / 8
        }
    }

    /// Whether the packet may keep a buffer of `size` for a piece of `len` bytes. If so, that is counted.
    fn pin(&mut self, len: usize, size: usize) -> bool {
        // A short piece does not take the share of a longer one that follows it.
        let needed = if len < self.frames.payload_left() {
            2 * size
        } else {
            size
        };
        let pins = len >= MIN_LENT && self.pinnable >= needed;
        self.pinnable -= if pins { size } else { 0 };
        pins
    }

    fn reclaim(&mut self, order: u8) -> Option<ChargedBuffer> {
        let free = core::iter::from_fn(|| self.lent.pop_if(LentBuffer::is_free));
        free.filter(|lent| lent.order() == order)
            .find_map(LentBuffer::reclaim)
    }

    fn take_bytes(
        &mut self,
        net: &Net,
        mut bytes: &[u8],
        lent: Option<&LentBuffer<MemoryCharge>>,
    ) -> Result<(), LinkEnd> {
        let broken = |_| LinkEnd::Fallback(Reason::LinkFailed);
        while let Some(piece) = self.frames.next(&mut bytes).map_err(broken)? {
            match piece {
                Piece::Frame(Frame::Reset) => return Err(LinkEnd::Blocked),
                Piece::Frame(Frame::Segment(head)) => {
                    let build = |ip: &[u8], tcp: &[u8]| {
                        PacketBuilder::new(&self.end.sock, ip, tcp, head.payload)
                    };
                    self.packet = head
                        .with_headers(&self.end.ends, build)
                        .ok()
                        .zip(Some(head));
                    self.pinnable = MOST_PINNED * head.payload;
                }
                Piece::Payload(payload) => {
                    let lent = lent.filter(|lent| self.pin(payload.len(), 1 << lent.order()));
                    self.packet
                        .take_if(|(packet, _)| append(packet, payload, lent).is_err());
                }
            }
            if let Some((packet, head)) = self.packet.take_if(|_| self.frames.payload_left() == 0) {
                if packet.deliver(net, &self.ingress, head.mss).is_ok() {
                    self.delivered = self.delivered.wrapping_add(head.segments());
                }
            }
        }
        Ok(())
    }
}

fn append(
    packet: &mut PacketBuilder,
    payload: &[u8],
    lent: Option<&LentBuffer<MemoryCharge>>,
) -> Result {
    let lent = lent.filter(|_| packet.takes_fragment(payload.len()));
    match lent.and_then(|lent| lent.fragment(payload)) {
        Some(fragment) => packet.attach(fragment),
        None => packet.copy(payload),
    }
}
