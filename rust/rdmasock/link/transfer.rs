// SPDX-License-Identifier: GPL-2.0

//! Moving data over an established link.

use super::handshake::SENDS;
use super::{Inbound, Link, Talk};
use crate::explain::local;
use crate::memory::Buffer;
use kernel::prelude::*;
use knet::socket::Source;
use proto::beegfs::{Arrival, Post, CONTROL};
use proto::cause::Cause;
use proto::flow::Backlog;
use proto::link::News;
use proto::time::{Span, Time};
use proto::window::{BULK_ORDER, DATA_CREDITS};
use proto::wire::{Dialect, MIN_ORDER};
use rdma::{Completion, Remote, SendQueue, Urgency};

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

/// What one pass of a send or a receive has come to.
pub(crate) enum Pass {
    Moved(usize),
    /// This many bytes of the caller's buffer must be faulted in.
    Fault(usize),
    Blocked,
    Finished,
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
        // All that can be waiting now. A pass that stopped only at an empty queue
        // could be kept going by the other end.
        for _ in 0..SENDS + self.receives {
            match self.rdma.qp_mut().and_then(|mut qp| qp.poll()) {
                None => break,
                Some(Completion::Failed(status)) => return Err(Cause::Completion(status)),
                Some(Completion::Lit) => {}
                Some(Completion::Read) => self.heard = now,
                Some(Completion::Sent(len)) => {
                    self.acknowledged(now, len);
                    counters.messages_sent += 1;
                    counters.bytes_sent += len as u64;
                }
                Some(Completion::Received(message)) => {
                    let len = self.received(now, message, inbound, limit)?;
                    counters.messages_received += 1;
                    counters.bytes_received += len as u64;
                }
            }
        }
        Ok(())
    }

    fn acknowledged(&mut self, now: Time, len: usize) {
        // BeeGFS's heartbeat is answered by the adapter too, and proves no more than this.
        if self.ahead > 0 || self.talk.as_ref().map(Talk::dialect) == Some(Dialect::Beegfs) {
            (self.ahead, self.heard) = (self.ahead.saturating_sub(1), now);
        }
        if len > 0 {
            (self.advanced, self.busy) = (now, Some(now));
        }
    }

    /// Has the next completion wake the socket's task. Before the reply nothing
    /// takes completions, and one that waited would wake it for ever.
    pub(crate) fn arm(&mut self) {
        if let (Some(_), Some(mut qp)) = (&self.talk, self.rdma.qp_mut()) {
            qp.arm();
        }
    }

    /// Returns the length of the payload.
    fn received(
        &mut self,
        now: Time,
        message: Buffer,
        inbound: &mut Inbound,
        limit: Option<usize>,
    ) -> Result<usize, Cause> {
        let (bytes, unsent) = (message.filled(), self.unsent());
        let talk = self.talk.as_mut().ok_or(local(ENOTCONN))?;
        let len = bytes.len().saturating_sub(talk.header_len());
        let (data, reset, merge_from) = match talk {
            Talk::Native(flow, window) => {
                let header = flow.receive(bytes).map_err(Cause::Protocol)?;
                if header.data {
                    window.received(bytes.len(), limit);
                }
                (header.data, header.flags.reset, (DATA_CREDITS / 2).into())
            }
            // Here a message counts until the reader has it.
            Talk::Beegfs(turns, _) => {
                let arrival = turns.receive(len, unsent).map_err(Cause::Protocol)?;
                (arrival == Arrival::Data, false, usize::MAX)
            }
        };
        self.heard = now;
        if data {
            self.busy = Some(now);
            if let Some(spare) = inbound.push(message, merge_from).map_err(local)? {
                self.release(spare)?;
            }
        } else {
            self.repost(message).map_err(local)?;
            self.draw_answer();
        }
        match reset {
            true => Err(Cause::Reset),
            false => Ok(if data { len } else { 0 }),
        }
    }

    /// Takes back the buffer of a data message that has been read.
    pub(crate) fn release(&mut self, buffer: Buffer) -> Result<(), Cause> {
        self.repost(buffer).map_err(local)?;
        self.tell(Talk::released);
        Ok(())
    }

    /// Posts `buffer`, or one of the size that the window wants if that can be had.
    fn repost(&mut self, buffer: Buffer) -> Result {
        let resized = match &self.talk {
            Some(Talk::Native(_, window)) if window.wanted() != buffer.order() => {
                self.allocate(window.wanted())
            }
            _ => None,
        };
        self.qp()?.post_receive(resized.unwrap_or(buffer))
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
        self.tell(Talk::ping);
    }

    /// Ends our direction, after the data that is queued.
    pub(crate) fn finish(&mut self) {
        self.tell(Talk::finish);
    }

    /// Gives the connection up.
    pub(crate) fn reset(&mut self) {
        self.tell(Talk::reset);
    }

    fn tell(&mut self, news: fn(&mut Talk)) {
        if let Some(talk) = &mut self.talk {
            news(talk);
        }
    }

    /// Posts every request that is due and allowed.
    pub(crate) fn transmit(&mut self, corked: bool) -> Result<(), Cause> {
        let (Some(talk), Some(mut qp)) = (&mut self.talk, self.rdma.qp_mut()) else {
            return Ok(());
        };
        let mut order = None;
        while qp.send().can_post() {
            let backlog = Backlog {
                len: qp.send().unsent(),
                gatherable: qp.send().gatherable(),
                corked,
            };
            let posted = match talk {
                Talk::Native(flow, _) => {
                    let smallest = || qp.receive().orders().min().unwrap_or(MIN_ORDER);
                    (flow.transmit(backlog, *order.get_or_insert_with(smallest)))
                        .map(|(header, len)| qp.post_send(&header.encode(), len))
                }
                Talk::Beegfs(turns, theirs) => turns.transmit(backlog).map(|post| match post {
                    Post::Data(len) => qp.post_send(&[], len),
                    Post::Control => qp.post_send(&CONTROL, 0),
                    Post::Read => qp.read_beacon(Remote {
                        address: theirs.address,
                        key: theirs.key,
                    }),
                }),
            };
            let Some(posted) = posted else { break };
            posted.map_err(local)?;
        }
        Ok(())
    }

    /// Queues some of `source`, so that at most `limit` bytes are unacknowledged.
    pub(crate) fn write(&mut self, now: Time, source: &mut Source<'_>, limit: usize) -> Pass {
        let queued = self.unacknowledged();
        let wanted = source.remaining().min(limit.saturating_sub(queued));
        if wanted == 0 {
            return Pass::Blocked;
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
            return Pass::Blocked;
        };
        if let Some(chunk) = chunk {
            qp.supply(chunk);
        }
        let len = wanted.min(qp.send().room());
        self.starved = len == 0;
        if self.starved {
            return Pass::Blocked;
        }
        if queued == 0 {
            self.advanced = now;
        }
        self.busy = Some(now);
        match qp.append(len, |room| source.read(room)) {
            true => Pass::Moved(len),
            false => Pass::Fault(len),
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
        self.talk.as_ref().is_some_and(Talk::finished) && self.is_quiet()
    }

    /// How the link ends, if it has nothing more to do.
    pub(crate) fn ending(&self) -> Option<News> {
        self.talk.as_ref()?.ending().filter(|_| self.is_quiet())
    }

    /// Whether data has been posted that the other end has yet to acknowledge.
    pub(crate) fn has_data_in_flight(&self) -> bool {
        self.sends().is_some_and(|sends| sends.posted() > 0)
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
        if let Some(Talk::Native(_, window)) = &mut self.talk {
            window.idle();
        }
        self.draw_answer();
        None
    }

    fn draw_answer(&mut self) {
        let Some(Talk::Native(_, window)) = &mut self.talk else {
            return;
        };
        let largest = self.rdma.qp().and_then(|qp| qp.receive().orders().max());
        if largest.is_some_and(|largest| window.draw(largest)) {
            self.ping();
        }
    }
}
