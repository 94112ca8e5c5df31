// SPDX-License-Identifier: GPL-2.0

//! Moving a connection's bytes, and not its segments, over a link in the BeeGFS dialect.

use super::end::TcpEnd;
use super::front::SEND_BUFFER;
use crate::log;
use crate::stream::{ByteSink, ByteSource, Discard, Stream, Timeout};
use core::ops::Range;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::packet::{Ingress, OwnedSkBuff, PacketBuilder};
use knet::socket::{Fragment, MessageFlags};
use proto::carry::{Fresh, SegmentHead, ServerHalf, TcpHeader};
use proto::time::Time;

/// How many segments a run gives the socket before it lets other work run.
const SEGMENTS_PER_RUN: usize = 4;

/// A segment's bytes that the stream has yet to take. They are copied, because the socket is told
/// at once that they have arrived, and its program may then change the pages that it has lent.
struct Payload {
    packet: OwnedSkBuff,
    /// Offsets in the packet.
    left: Range<usize>,
    last_read: usize,
    is_last: bool,
}

impl ByteSource for Payload {
    const BATCHED: bool = true;

    fn remaining(&self) -> usize {
        self.left.len()
    }

    fn read(&mut self, buffer: &mut [u8]) -> Result {
        self.packet.read(self.left.start, buffer)?;
        (self.left.start, self.last_read) = (self.left.start + buffer.len(), buffer.len());
        Ok(())
    }

    fn unread(&mut self) {
        self.left.start -= core::mem::take(&mut self.last_read);
    }

    fn is_spliced(&self) -> bool {
        false
    }

    fn splice(&mut self, _: usize, _: impl FnMut(Fragment) -> Result) -> usize {
        0
    }
}

/// Fills a packet with a part of the stream's unread bytes.
struct PacketSink {
    packet: PacketBuilder,
    /// That part, counted from the next byte that comes.
    wanted: Range<usize>,
}

impl ByteSink for PacketSink {
    fn room(&self) -> usize {
        self.wanted.end
    }

    fn write(&mut self, bytes: &[u8]) -> Result {
        let skip = self.wanted.start.min(bytes.len());
        self.wanted = self.wanted.start - skip..self.wanted.end - bytes.len();
        self.packet.copy(&bytes[skip..])
    }
}

/// None of its methods waits.
pub(super) struct Relay {
    end: Arc<TcpEnd>,
    stream: Stream,
    ingress: Ingress,
    tcp: ServerHalf,
    unwritten: Option<Payload>,
    /// How many packets have been given to the stack.
    pub(super) delivered: u32,
}

impl Relay {
    /// For a socket that has moved no data, and has these `first` sequence numbers.
    pub(super) fn new(
        end: Arc<TcpEnd>,
        stream: Stream,
        ingress: Ingress,
        first: (u32, u32),
    ) -> Self {
        Self {
            tcp: ServerHalf::new(
                first,
                end.sock.send_window_scale(),
                end.sock.advertised_mss(),
            ),
            end,
            stream,
            ingress,
            unwritten: None,
            delivered: 0,
        }
    }

    /// Moves what can be moved, of the stream and of the packets that `next` gives. Says when to do
    /// so again. After an error the connection must be reset.
    pub(super) fn advance(
        &mut self,
        net: &Net,
        now: Time,
        next: impl FnMut() -> Option<OwnedSkBuff>,
    ) -> Result<Option<Time>> {
        let written = self.write(next);
        self.stream.push();
        written?;
        for _ in 0..SEGMENTS_PER_RUN {
            let edge = self.release()?;
            let (unread, held) = self.stream.queued();
            if unread > 0 && self.end.sock.is_shut() {
                // TCP's own reset would come from no socket, so the hook could not renumber it.
                return Err(EPIPE);
            }
            let room = SEND_BUFFER.saturating_sub(held);
            let Some((head, bytes)) = self.tcp.poll_segment(now, (unread, edge), room) else {
                return Ok(self.tcp.poll_timeout(now));
            };
            // One that cannot be made counts as lost.
            if self.deliver(net, &head, bytes).is_ok() {
                self.delivered = self.delivered.wrapping_add(1);
            }
        }
        Ok(Some(now))
    }

    fn write(&mut self, mut next: impl FnMut() -> Option<OwnedSkBuff>) -> Result {
        loop {
            let mut payload = match self.unwritten.take() {
                Some(payload) => payload,
                None => match next() {
                    Some(packet) => self.examine(packet)?,
                    None => return Ok(()),
                },
            };
            if !payload.left.is_empty() {
                // The program may have read the last reply since we looked.
                self.release()?;
                match self.stream.send(&mut payload, true, Timeout::new(true, 0)) {
                    Ok(len) => self.tcp.handle_written(len),
                    Err(EAGAIN) => {}
                    Err(EBUSY) => return Err(self.refuse("a write before the reply has been read")),
                    Err(error) => return Err(error),
                }
            }
            if !payload.left.is_empty() {
                self.unwritten = Some(payload);
                return Ok(());
            } else if payload.is_last {
                let _ = self.stream.shutdown(false, true);
            }
        }
    }

    fn examine(&mut self, packet: OwnedSkBuff) -> Result<Payload> {
        let offset = packet.transport_offset();
        let tcp = packet
            .head()
            .get(offset..)
            .and_then(TcpHeader::parse)
            .ok_or(EINVAL)?;
        if tcp.is_urgent() {
            return Err(self.refuse("urgent data"));
        }
        let start = offset + tcp.as_bytes().len();
        let Fresh { payload, is_last } = self.tcp.handle_segment(&tcp, packet.size() - start);
        Ok(Payload {
            packet,
            left: start + payload.start..start + payload.end,
            last_read: 0,
            is_last,
        })
    }

    fn refuse(&self, what: &str) -> Error {
        log::not_relayed(self.end.server(), what);
        EPROTO
    }

    /// Drops the stream's bytes that the socket has. Returns where the socket's window ends.
    fn release(&mut self) -> Result<u32> {
        let (next, edge) = self.end.sock.receive_window();
        let len = self.tcp.handle_taken(next).map_err(|_| EPROTO)?;
        self.read(&mut Discard(len), 0).map(|()| edge)
    }

    fn deliver(&self, net: &Net, head: &SegmentHead, bytes: Range<usize>) -> Result {
        let build =
            |ip: &[u8], tcp: &[u8]| PacketBuilder::new(&self.end.sock, ip, tcp, head.payload);
        let mut sink = PacketSink {
            packet: head.with_headers(&self.end.ends, build)?,
            wanted: if bytes.is_empty() { 0..0 } else { bytes },
        };
        self.read(&mut sink, sys::MSG_PEEK)?;
        sink.packet.deliver(net, &self.ingress, head.mss)
    }

    /// Fills `sink` with bytes that are known to have arrived.
    fn read(&self, sink: &mut impl ByteSink, flags: u32) -> Result {
        let (wanted, flags) = (sink.room(), MessageFlags::new(flags));
        let filled =
            wanted == 0 || self.stream.receive(sink, flags, Timeout::new(true, 0))? == wanted;
        filled.then_some(()).ok_or(EIO)
    }
}
