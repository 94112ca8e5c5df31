// SPDX-License-Identifier: GPL-2.0

//! Moving data over an established link.

use super::{Inbound, Link};
use crate::explain::local;
use crate::memory::Buffer;
use kernel::prelude::*;
use knet::socket::Source;
use proto::cause::Cause;
use proto::flow::{Backlog, Flow};
use proto::time::{Span, Time};
use proto::window::{BULK_ORDER, RECEIVES};
use proto::wire::{Header, MIN_ORDER};
use rdma::{Completion, SendQueue, Urgency};

/// All the completions that can be waiting when a pass starts. A pass that
/// stopped only at an empty queue could be kept going by the other end.
const BUDGET: usize = 2 * RECEIVES;

/// After this long with no data, the buffers shrink to their first size.
const IDLE: Span = Span::from_secs(10);

#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    /// Bytes that the other end's adapter has acknowledged.
    pub(crate) bytes_sent: u64,
    pub(crate) bytes_received: u64,
    pub(crate) messages_sent: u64,
    pub(crate) messages_received: u64,
}

/// The result of a write.
pub(crate) enum Written {
    Bytes(usize),
    /// There is no room until some sends complete.
    Full,
    /// This many bytes of the source must be faulted in.
    Fault(usize),
}

impl Link {
    /// Takes the completions. `limit` is `SO_RCVBUF`, if it was set.
    pub(crate) fn reap(
        &mut self,
        now: Time,
        inbound: &mut Inbound,
        counters: &mut Counters,
        limit: Option<usize>,
    ) -> Result<(), Cause> {
        for _ in 0..BUDGET {
            match self.rdma.qp_mut().and_then(|mut qp| qp.poll()) {
                None => break,
                Some(Completion::Failed(status)) => return Err(Cause::Completion(status)),
                Some(Completion::Sent(len)) => {
                    if let Some(ahead) = self.ahead.checked_sub(1) {
                        (self.ahead, self.heard) = (ahead, now);
                    }
                    counters.messages_sent += 1;
                    counters.bytes_sent += len as u64;
                    if len > 0 {
                        (self.advanced, self.busy) = (now, Some(now));
                    }
                }
                Some(Completion::Received(message)) => {
                    let len = message.filled().len().saturating_sub(Header::LEN);
                    self.received(now, message, inbound, limit)?;
                    counters.messages_received += 1;
                    counters.bytes_received += len as u64;
                }
            }
        }
        Ok(())
    }

    /// Has the next completion wake the socket's task. Before the reply nothing
    /// takes completions, and one that waited would wake it for ever.
    pub(crate) fn arm(&mut self) {
        if let (Some(_), Some(mut qp)) = (&self.flow, self.rdma.qp_mut()) {
            qp.arm();
        }
    }

    fn received(
        &mut self,
        now: Time,
        message: Buffer,
        inbound: &mut Inbound,
        limit: Option<usize>,
    ) -> Result<(), Cause> {
        let flow = self.flow.as_mut().ok_or(local(ENOTCONN))?;
        let header = flow.receive(message.filled()).map_err(Cause::Protocol)?;
        self.heard = now;
        if header.data {
            self.busy = Some(now);
            self.window.received(message.filled().len(), limit);
            if let Some(spare) = inbound.push(message).map_err(local)? {
                self.release(spare)?;
            }
        } else {
            self.repost(message).map_err(local)?;
            self.draw_answer();
        }
        match header.flags.reset {
            true => Err(Cause::Reset),
            false => Ok(()),
        }
    }

    /// Takes back the buffer of a data message that has been read.
    pub(crate) fn release(&mut self, buffer: Buffer) -> Result<(), Cause> {
        self.repost(buffer).map_err(local)?;
        self.tell(Flow::reposted);
        Ok(())
    }

    /// Posts `buffer`, or one of the size that the window wants if that can be had.
    fn repost(&mut self, buffer: Buffer) -> Result {
        let wanted = self.window.wanted();
        let resized = (buffer.order() != wanted)
            .then(|| self.allocate(wanted))
            .flatten();
        (self.rdma.qp_mut().ok_or(ENOTCONN)?).post_receive(resized.unwrap_or(buffer))
    }

    fn allocate(&self, order: u8) -> Option<Buffer> {
        (self
            .meter
            .buffer(order, self.rdma.id().numa_node(), Urgency::Optional))
        .ok()
    }

    /// Asks for a sign of life. Until the question has got through, the progress of
    /// the sends ahead of it counts as one. After that only a message does: an
    /// adapter goes on acknowledging for a kernel that hangs.
    pub(crate) fn ping(&mut self) {
        self.ahead = self.sends().map_or(0, SendQueue::in_flight);
        self.tell(Flow::ping);
    }

    /// Ends our direction, after the data that is queued.
    pub(crate) fn finish(&mut self) {
        self.tell(Flow::finish);
    }

    /// Gives the connection up.
    pub(crate) fn reset(&mut self) {
        self.tell(Flow::reset);
    }

    fn tell(&mut self, news: fn(&mut Flow)) {
        if let Some(flow) = &mut self.flow {
            news(flow);
        }
    }

    /// Posts every message that is due and allowed.
    pub(crate) fn transmit(&mut self, corked: bool) -> Result<(), Cause> {
        let (Some(flow), Some(mut qp)) = (&mut self.flow, self.rdma.qp_mut()) else {
            return Ok(());
        };
        let order = qp.receive().orders().min().unwrap_or(MIN_ORDER);
        while qp.send().can_post() {
            let backlog = Backlog {
                len: qp.send().unsent(),
                gatherable: qp.send().gatherable(),
                corked,
            };
            let Some((header, len)) = flow.transmit(backlog, order) else {
                break;
            };
            qp.post_send(&header.encode(), len).map_err(local)?;
        }
        Ok(())
    }

    /// Queues some of `source`, so that at most `limit` bytes are unacknowledged.
    pub(crate) fn write(&mut self, now: Time, source: &mut Source<'_>, limit: usize) -> Written {
        let queued = self.unacknowledged();
        let wanted = source.remaining().min(limit.saturating_sub(queued));
        if wanted == 0 {
            return Written::Full;
        }
        let order = if queued + wanted > 1 << MIN_ORDER {
            BULK_ORDER
        } else {
            MIN_ORDER
        };
        let chunk = self
            .sends()
            .filter(|it| it.lacks(order) && it.wants_chunk())
            .and_then(|sends| {
                let small = || self.allocate(MIN_ORDER).filter(|_| sends.room() == 0);
                self.allocate(order).or_else(small)
            });
        let Some(mut qp) = self.rdma.qp_mut() else {
            return Written::Full;
        };
        if let Some(chunk) = chunk {
            qp.supply(chunk);
        }
        let len = wanted.min(qp.send().room());
        self.starved = len == 0;
        if self.starved {
            return Written::Full;
        }
        if queued == 0 {
            self.advanced = now;
        }
        self.busy = Some(now);
        match qp.append(len, |room| source.read(room)) {
            true => Written::Bytes(len),
            false => Written::Fault(len),
        }
    }

    /// Whether a third of the send buffer, `limit`, is free, as TCP requires.
    pub(crate) fn is_writable(&self, limit: usize) -> bool {
        let queued = self.unacknowledged();
        let starved = self.starved && self.sends().is_some_and(|sends| sends.room() == 0);
        limit.saturating_sub(queued) > queued / 2 && !starved
    }

    pub(crate) fn sends(&self) -> Option<&SendQueue<crate::memory::Charge>> {
        self.rdma.qp().map(|qp| qp.send())
    }

    pub(crate) fn unacknowledged(&self) -> usize {
        self.sends().map_or(0, SendQueue::unacknowledged)
    }

    pub(crate) fn unsent(&self) -> usize {
        self.sends().map_or(0, SendQueue::unsent)
    }

    /// Whether all our data, and its end, have been acknowledged.
    pub(crate) fn is_flushed(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.finished()) && self.is_quiet()
    }

    /// Whether the link has nothing more to do.
    pub(crate) fn is_spent(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.spent()) && self.is_quiet()
    }

    fn is_quiet(&self) -> bool {
        self.sends().is_none_or(|sends| sends.in_flight() == 0)
    }

    /// Gives back the memory of a link that has gone idle. Says when to call again.
    pub(crate) fn trim(&mut self, now: Time) -> Option<Time> {
        let due = self.busy? + IDLE;
        if now < due {
            return Some(due);
        }
        self.busy = None;
        self.rdma.qp_mut()?.trim();
        self.window.idle();
        self.draw_answer();
        None
    }

    fn draw_answer(&mut self) {
        let largest = self.rdma.qp().and_then(|qp| qp.receive().orders().max());
        if largest.is_some_and(|largest| self.window.draw(largest)) {
            self.ping();
        }
    }
}
