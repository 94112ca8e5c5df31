// SPDX-License-Identifier: GPL-2.0

//! Both ends of a connection, driven step by step from one thread.

use super::ledger::{copy, Ledger, Tag};
use crate::{Buffer, Chunk, CmEvent, CmId, Completion, Depths, Endpoint, Parameters};
use crate::{QueuePairMut, SendBuffer, Urgency};
use core::net::{Ipv4Addr, SocketAddr};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::tests::{idle_work, wait_for};
use knet::work::DelayedWork;

const ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 10);
pub(super) const TIMEOUT_MS: usize = 20_000;

pub(super) const DEPTH: usize = 4;
pub(super) const DEPTHS: Depths = Depths {
    send: DEPTH as u32,
    receive: DEPTH as u32,
};
/// Just enough for the headers of [`DEPTH`] sends.
pub(super) const HEADERS: u8 = 8;
/// Larger than any message that is meant to arrive.
pub(super) const RECEIVE: u8 = 9;
/// A message of this length is not sent inline.
pub(super) const FETCHED: usize = 300;

pub(super) fn saying(data: &[u8]) -> Parameters<'_> {
    Parameters {
        data,
        retries: 6,
        rnr_retries: 7,
        reads: 1,
    }
}

fn bound(work: Arc<DelayedWork>) -> Result<CmId> {
    let mut id = CmId::new(&*Net::initial()?, work)?;
    id.bind((ADDRESS, 0).into(), false, false)?;
    Ok(id)
}

pub(super) struct Listener {
    pub(super) id: CmId,
    pub(super) address: SocketAddr,
}

impl Listener {
    pub(super) fn new(work: Arc<DelayedWork>) -> Result<Self> {
        let mut id = bound(work)?;
        id.listen(8, [0; 12])?;
        let address = id.local().ok_or(EADDRNOTAVAIL)?;
        Ok(Self { id, address })
    }

    /// An end whose request to this listener is out.
    #[track_caller]
    pub(super) fn dial(&self, data: &[u8]) -> Result<End> {
        let mut end = End::routed(self.address)?;
        end.allocate_resources()?;
        end.link.connect(&saying(data))?;
        Ok(end)
    }

    /// The end of the next request, which has no queue pair yet.
    #[track_caller]
    pub(super) fn request(&mut self) -> Result<(End, CmEvent)> {
        let request = wait_for(|| self.id.request())?;
        Ok((End::new(request.id)?, request.event))
    }
}

pub(super) struct End {
    pub(super) link: Endpoint<Tag>,
    pub(super) ledger: Arc<Ledger>,
    pub(super) bytes: SendBuffer<Tag>,
    /// The offsets up to which they have been posted, and have completed.
    pub(super) posted: u64,
    pub(super) completed: u64,
}

impl End {
    fn new(id: CmId) -> Result<Self> {
        Ok(Self {
            link: Endpoint::new(id),
            ledger: Ledger::new()?,
            bytes: SendBuffer::new()?,
            posted: 0,
            completed: 0,
        })
    }

    /// An end that has begun to resolve `destination`.
    pub(super) fn resolving(destination: SocketAddr) -> Result<Self> {
        let mut id = bound(idle_work()?)?;
        // About 4 s for each acknowledgement, which even a starved guest meets.
        id.set_timeouts(20)?;
        id.resolve_addr(destination, TIMEOUT_MS)?;
        Self::new(id)
    }

    #[track_caller]
    pub(super) fn routed(destination: SocketAddr) -> Result<Self> {
        let mut end = Self::resolving(destination)?;
        end.expect(sys::RDMA_CM_EVENT_ADDR_RESOLVED)?;
        end.link.resolve_route(TIMEOUT_MS)?;
        end.expect(sys::RDMA_CM_EVENT_ROUTE_RESOLVED)?;
        Ok(end)
    }

    /// An end with a queue pair, which never connects.
    pub(super) fn lone() -> Result<Self> {
        let mut end = Self::routed((ADDRESS, 1).into())?;
        end.allocate_resources()?;
        Ok(end)
    }

    pub(super) fn allocate_resources(&mut self) -> Result {
        let headers = self.ledger.buffer(HEADERS)?;
        self.link.create_qp(DEPTHS, headers).map(drop)
    }

    pub(super) fn qp(&mut self) -> Result<QueuePairMut<'_, Tag>> {
        self.link.qp_mut().ok_or(ENOTCONN)
    }

    /// Waits for the next event, which must be of this kind.
    #[track_caller]
    pub(super) fn expect(&mut self, kind: u32) -> Result<CmEvent> {
        let event = wait_for(|| self.link.event())?;
        if event.kind != kind {
            let (name, status) = (crate::event_name(event.kind), event.status);
            kernel::kunit::err(fmt!("    # unexpected event: {name}, status {status}\n"));
            return Err(EPROTO);
        }
        Ok(event)
    }

    pub(super) fn post_receives(&mut self, count: usize) -> Result {
        (0..count).try_for_each(|_| {
            let buffer = self.ledger.buffer(RECEIVE)?;
            self.qp()?.post_receive(buffer)
        })
    }

    pub(super) fn supply(&mut self, orders: &[u8]) -> Result {
        orders.iter().try_for_each(|order| {
            let chunk = Chunk::new(self.ledger.buffer(*order)?, Urgency::Needed)?;
            self.bytes.supply(chunk);
            Ok(())
        })
    }

    /// Appends `bytes`, to as many chunks as they need.
    pub(super) fn write(&mut self, mut bytes: &[u8]) -> Result {
        while !bytes.is_empty() {
            let mut chunk = self.bytes.reserve().ok_or(ENOBUFS)?;
            let (now, later) = bytes.split_at(chunk.room().min(bytes.len()));
            chunk.append(now.len(), |room| {
                copy(now)(room).then_some(()).ok_or(EFAULT)
            })?;
            self.bytes.commit(chunk)?;
            bytes = later;
        }
        Ok(())
    }

    /// How many of the bytes that have not been posted one message can take.
    pub(super) fn gatherable(&self) -> usize {
        (self.link.qp()).map_or(0, |qp| qp.send().gatherable(&self.bytes, self.posted))
    }

    /// Posts one message, of `header` and the next `len` bytes.
    pub(super) fn send(&mut self, header: &[u8], len: usize) -> Result {
        let mut qp = self.link.qp_mut().ok_or(ENOTCONN)?;
        let (mut chain, end) = (qp.begin_chain(), self.posted + len as u64);
        chain.send(header, &self.bytes, self.posted..end)?;
        self.posted = end;
        chain.post()
    }

    #[track_caller]
    pub(super) fn completion(&mut self) -> Result<Completion<Tag>> {
        let mut qp = self.qp()?;
        wait_for(|| qp.poll())
    }

    /// Waits for the next completion, which must be that of a send, and releases its bytes.
    #[track_caller]
    pub(super) fn sent(&mut self) -> Result<usize> {
        let Completion::Sent(len) = self.completion()? else {
            return Err(EPROTO);
        };
        self.completed += len as u64;
        self.bytes.release(self.completed);
        Ok(len)
    }

    /// Waits for the next completion, which must be that of a receive.
    #[track_caller]
    pub(super) fn received(&mut self) -> Result<Buffer<Tag>> {
        match self.completion()? {
            Completion::Received(message) => Ok(message),
            _ => Err(EPROTO),
        }
    }

    /// Drops the connection and then the bytes, which must have every buffer that is left. Returns
    /// whether each was freed once, and after the queue pair.
    pub(super) fn closes_cleanly(self) -> bool {
        // SAFETY: A connection drops its id last. If it did not, KASAN would report it.
        unsafe { self.ledger.watch(self.link.id()) };
        drop(self.link);
        self.ledger.stop_watching();
        drop(self.bytes);
        self.ledger.is_settled()
    }
}

/// The connector and the acceptor of an established connection.
pub(super) fn pair() -> Result<(End, End)> {
    pair_waking(idle_work()?)
}

/// The same, with `work` as the acceptor's.
pub(super) fn pair_waking(work: Arc<DelayedWork>) -> Result<(End, End)> {
    let mut listener = Listener::new(work)?;
    let (mut near, (mut far, _)) = (listener.dial(&[])?, listener.request()?);
    far.allocate_resources()?;
    far.link.accept(&saying(&[]), 0)?;
    near.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
    far.expect(sys::RDMA_CM_EVENT_ESTABLISHED)?;
    Ok((near, far))
}
