// SPDX-License-Identifier: GPL-2.0

//! The server's half of TCP, which a relay plays for a socket on its own node.
//!
//! It holds no bytes. Those of the socket stay in TCP's segments until the link's stream has them,
//! and those of the server stay in the stream until the socket has them. It learns how far the socket
//! has come from the socket itself, so it never waits for a delayed acknowledgement.
//!
//! Segments are lost even within a node, to a firewall or for want of memory. Each side then sends
//! again from the first byte that the other lacks.

use super::{next_look, SegmentHead, TcpHeader};
use crate::time::{Duration, Time};
use crate::wire::Violation;
use core::ops::Range;

/// The bounds of the time before bytes that the socket has not taken are sent again. They may only
/// be waiting for its lock.
const SOONEST_RESEND: Duration = Duration::from_millis(200);
const LATEST_RESEND: Duration = Duration::from_secs(8);

/// What is new in one of the socket's segments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fresh {
    /// The part of its payload that is to be written to the stream.
    pub payload: Range<usize>,
    /// The socket has nothing to send after that.
    pub is_last: bool,
}

/// Sent bytes that the socket has not taken.
#[derive(Clone, Copy, Debug)]
struct Stall {
    since: Time,
    resent: Time,
}

/// See [the module](self).
#[derive(Clone, Debug)]
pub struct ServerHalf {
    /// The socket multiplies our window by two to this power.
    scale: u8,
    mss: u16,
    /// The sequence number of the socket's next byte, and how many from there on it may send.
    expected: u32,
    window: usize,
    ack_due: bool,
    /// The sequence number of the first byte that the socket lacks.
    taken: u32,
    /// How many bytes from there on are on their way, and how many have ever been sent.
    in_flight: usize,
    most_sent: usize,
    stall: Option<Stall>,
}

/// From the socket to the link.
impl ServerHalf {
    /// For a socket that has moved no data, with the sequence numbers of the `first` byte that it
    /// will send and of the first that it will receive.
    pub fn new(first: (u32, u32), scale: u8, mss: u16) -> Self {
        Self {
            scale,
            mss,
            expected: first.0,
            window: 0,
            ack_due: false,
            taken: first.1,
            in_flight: 0,
            most_sent: 0,
            stall: None,
        }
    }

    /// Takes a segment of the socket's, once all that was fresh in the last has been written.
    pub fn handle_segment(&mut self, tcp: &TcpHeader, payload: usize) -> Fresh {
        let known = self.expected.wrapping_sub(tcp.sequence()) as i32;
        // One with an old number and no payload probes the window, or keeps the connection alive.
        self.ack_due |= payload > 0 || known > 0 || tcp.is_final();
        let known = usize::try_from(known)
            .ok()
            .filter(|known| *known <= payload);
        Fresh {
            payload: known.unwrap_or(payload)..payload,
            is_last: known.is_some() && tcp.is_final(),
        }
    }

    /// The stream has taken the next `len` fresh bytes.
    pub fn handle_written(&mut self, len: usize) {
        self.expected = self.expected.wrapping_add(len as u32);
        self.window = self.window.saturating_sub(len);
        self.ack_due = true;
    }
}

/// From the link to the socket.
impl ServerHalf {
    /// The socket has every byte before the sequence number `next`. Returns how many more that is,
    /// which the stream must now drop. It is an error if the socket has had any from elsewhere.
    pub fn handle_taken(&mut self, next: u32) -> Result<usize, Violation> {
        let len = next.wrapping_sub(self.taken) as usize;
        self.most_sent = self.most_sent.checked_sub(len).ok_or(Violation::Overrun)?;
        (self.taken, self.in_flight) = (next, self.in_flight.saturating_sub(len));
        self.stall.take_if(|_| len > 0);
        Ok(len)
    }

    /// The next segment for the socket, if one is due, and which of the stream's `unread` bytes
    /// it brings. The socket's window ends at the sequence number `edge`, and the stream has `room`
    /// for more of the socket's bytes.
    pub fn poll_segment(
        &mut self,
        now: Time,
        (unread, edge): (usize, u32),
        room: usize,
    ) -> Option<(SegmentHead, Range<usize>)> {
        if let Some(stall) = &mut self.stall {
            let pause = ((now - stall.since) / 2).clamp(SOONEST_RESEND, LATEST_RESEND);
            if now >= stall.resent + pause {
                (stall.resent, self.in_flight) = (now, 0);
            }
        }
        let open = usize::try_from(edge.wrapping_sub(self.taken) as i32).unwrap_or(0);
        let len = (unread.min(open).saturating_sub(self.in_flight)).min(SegmentHead::MAX_PAYLOAD);
        let field = u16::try_from(room >> self.scale).unwrap_or(u16::MAX);
        let window = usize::from(field) << self.scale;
        if len == 0 && !self.ack_due && window <= self.window * 2 {
            return None;
        }
        let bytes = self.in_flight..self.in_flight + len;
        let sequence = self.taken.wrapping_add(bytes.start.min(open) as u32);
        (self.window, self.ack_due) = (window, false);
        (self.in_flight, self.most_sent) = (bytes.end, self.most_sent.max(bytes.end));
        let tcp = TcpHeader::relayed(sequence, self.expected, field);
        Some((SegmentHead::relayed(tcp, self.mss, len), bytes))
    }

    /// When to look at the socket again, though it has sent nothing. This ends each look.
    pub fn poll_timeout(&mut self, now: Time) -> Option<Time> {
        if self.most_sent == 0 {
            return None;
        }
        let stall = self.stall.get_or_insert(Stall {
            since: now,
            resent: now,
        });
        Some(next_look(stall.since, now))
    }
}
