// SPDX-License-Identifier: GPL-2.0

//! Getting the memory that only makes a stream faster, where that means waiting: for the page cache
//! to make room, or for the device to register a region. A work item of its own does it, so that no
//! caller, heartbeat or connect has to wait.

use super::locked::Locked;
use super::shared::{SharedStream, StreamState};
use super::writer::CHUNK_ORDER;
use crate::clock;
use crate::link::Link;
use crate::memory::{ChargedRegion, MemoryCharge, SocketMemory};
use kernel::page::PAGE_SHIFT;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::work::Runnable;
use proto::pace::MAX_WINDOW;
use proto::time::{Duration, Time};
use rdma::{Allowance, Chunk, PieceRing, QueuePairMut, Urgency};

/// How long a stream does without, after memory could not be had.
const PAUSE: Duration = Duration::from_secs(1);
/// How many bytes of chunks are supplied for each time that a writer has run short.
const CHUNK_BATCH: usize = 256 << 10;
/// The orders of buffer that are tried, down to what any fragmentation leaves.
const ORDERS: [u8; 3] = [CHUNK_ORDER, PAGE_SHIFT as u8 + 1, PAGE_SHIFT as u8];
/// No send buffer has more chunks. In single pages they hold 4 MiB.
const MAX_CHUNKS: usize = 1024;

/// What a stream's writers could not get at once.
#[derive(Default)]
pub(super) struct WriterShortage {
    pub(super) chunks: bool,
    /// The allowance that they want for spliced pages.
    pub(super) spliced_bytes: usize,
    /// Nothing is tried before this.
    paused_until: Time,
}

enum Step {
    FreeRegion,
    AddRegion(u8),
    Widen,
    Allow { spliced_bytes: usize, chunks: usize },
    SupplyChunks,
}

fn next_step(state: &StreamState) -> Option<Step> {
    let (link, buffer) = (state.link.as_established()?, &state.send_buffer);
    let (qp, plan) = (link.endpoint.qp()?, link.plan(&state.connection));
    if qp.has_surplus_region(plan.wanted_order()) {
        return Some(Step::FreeRegion);
    }
    let (spliced_bytes, chunks) = (buffer.allowance(), buffer.most_chunks());
    let step = if plan.count > 0
        && (state.connection.regions_in_use()).is_some_and(|in_use| in_use < plan.count)
        && !qp.regions().has_spare(plan.order)
        && qp.regions().bytes() + (1 << plan.order) <= MAX_WINDOW
    {
        Step::AddRegion(plan.order)
    } else if qp.send().is_cramped() {
        Step::Widen
    } else if state.shortage.spliced_bytes > spliced_bytes {
        let spliced_bytes = state.shortage.spliced_bytes;
        Step::Allow {
            spliced_bytes,
            chunks,
        }
    } else if !state.shortage.chunks {
        return None;
    } else if buffer.chunks() >= chunks && chunks < MAX_CHUNKS {
        Step::Allow {
            spliced_bytes,
            chunks: (4 * chunks).min(MAX_CHUNKS),
        }
    } else {
        Step::SupplyChunks
    };
    (clock::now() >= state.shortage.paused_until).then_some(step)
}

/// Has the work item run, if it has something to do.
#[inline]
pub(super) fn ask(locked: &Locked<'_>) {
    let (link, shortage) = (locked.link.as_established(), &locked.shortage);
    let is_fast = |link: &Link| {
        let qp = link.endpoint.qp();
        link.pace.is_fast()
            || qp.is_some_and(|qp| !qp.regions().is_empty() || qp.send().is_cramped())
    };
    // Most streams can be told at a glance to need nothing.
    let may_grow = shortage.chunks || shortage.spliced_bytes > 0 || link.is_some_and(is_fast);
    if may_grow && next_step(locked).is_some() {
        locked.stream.growth_work.wake();
    }
}

pub(super) struct GrowthWork(pub(super) Arc<SharedStream>);

impl Runnable for GrowthWork {
    fn run(&self) {
        (self.0.owner.memory.owner).act(|| drop(advance(Locked::new(&self.0))));
    }
}

/// Takes one step, and has the next taken later.
fn advance(locked: Locked<'_>) -> Locked<'_> {
    let (mut locked, result) = match next_step(&locked) {
        None => return locked,
        Some(Step::FreeRegion) => free_region(locked),
        Some(Step::AddRegion(order)) => add_region(locked, order),
        Some(Step::Widen) => widen(locked),
        Some(Step::Allow {
            spliced_bytes,
            chunks,
        }) => allow(locked, spliced_bytes, chunks),
        Some(Step::SupplyChunks) => supply_chunks(locked),
    };
    if result.is_err() {
        locked.shortage = WriterShortage {
            paused_until: clock::now() + PAUSE,
            ..WriterShortage::default()
        };
    }
    locked.follow_up();
    locked
}

/// Drops `unused` without the lock.
fn discard<T>(locked: Locked<'_>, unused: Option<T>) -> (Locked<'_>, Result) {
    match unused {
        Some(unused) => (locked.unlocked(|| drop(unused)).0, Ok(())),
        None => (locked, Ok(())),
    }
}

fn free_region(mut locked: Locked<'_>) -> (Locked<'_>, Result) {
    let state = &mut *locked;
    let region = state.link.established().and_then(|link| {
        let order = link.plan(&state.connection).wanted_order();
        link.endpoint.qp_mut()?.take_surplus_region(order)
    });
    discard(locked, region)
}

fn add_region(locked: Locked<'_>, order: u8) -> (Locked<'_>, Result) {
    let (memory, node) = (&locked.stream.owner.memory, locked.numa_node);
    let (locked, region) = locked.unlocked(|| allocate_region(memory, order, node));
    // The link's destruction waits for its domain, so that is not held while memory is found.
    let link = locked.link.as_established();
    let domain = link.and_then(|link| Some(link.endpoint.qp()?.domain()));
    let (mut locked, registered) = locked.unlocked(|| domain.ok_or(ENOTCONN)?.register(region?));
    let unused = match (registered, qp(&mut locked)) {
        (Ok(registered), Some(mut qp)) => qp.add_region(registered),
        (Ok(registered), None) => Some(registered),
        (Err(error), _) => return (locked, Err(error)),
    };
    let result = unused.is_none().then_some(()).ok_or(ENOMEM);
    (discard(locked, unused).0, result)
}

fn allocate_region(memory: &Arc<SocketMemory>, order: u8, node: i32) -> Result<ChargedRegion> {
    // A limit would otherwise be met three times, each after much had been allocated.
    drop(memory.charge(1 << order, Urgency::Wanted)?);
    let of_order =
        |each| ChargedRegion::new(order, each, || memory.buffer(each, node, Urgency::Wanted)).ok();
    ORDERS.into_iter().find_map(of_order).ok_or(ENOMEM)
}

fn widen(locked: Locked<'_>) -> (Locked<'_>, Result) {
    let (mut locked, ring) = locked.unlocked(|| PieceRing::new(Link::MOST_SENDS));
    let unused = match (ring, qp(&mut locked)) {
        (Ok(ring), Some(mut qp)) => qp.widen(ring),
        (Ok(ring), None) => Some(ring),
        (Err(error), _) => return (locked, Err(error)),
    };
    discard(locked, unused)
}

/// An allowance for `spliced_bytes` and `chunks`. The pages are pinned as chunks would be, so they
/// count as much.
pub(super) fn allowance(
    memory: &Arc<SocketMemory>,
    (spliced_bytes, chunks): (usize, usize),
    urgency: Urgency,
) -> Result<Allowance<MemoryCharge>> {
    let charge = memory.charge(spliced_bytes, urgency)?;
    (memory.owner).act(|| Allowance::new(spliced_bytes, chunks, urgency, charge))
}

fn allow(locked: Locked<'_>, spliced_bytes: usize, chunks: usize) -> (Locked<'_>, Result) {
    let (memory, wanted) = (&locked.stream.owner.memory, (spliced_bytes, chunks));
    let (mut locked, new) = locked.unlocked(|| allowance(memory, wanted, Urgency::Wanted));
    locked.shortage.spliced_bytes = 0;
    match new.map(|new| locked.send_buffer.allow(new)) {
        Ok(unused) => discard(locked, unused),
        Err(error) => (locked, Err(error)),
    }
}

fn supply_chunks(mut locked: Locked<'_>) -> (Locked<'_>, Result) {
    let (memory, node) = (&locked.stream.owner.memory, locked.numa_node);
    let (mut orders, mut supplied) = (&ORDERS[..], 0);
    locked.shortage.chunks = false;
    while supplied < CHUNK_BATCH && lacks_chunks(&locked) {
        let Some((&order, smaller)) = orders.split_first() else {
            return (locked, Err(ENOMEM));
        };
        let chunk;
        (locked, chunk) = locked.unlocked(|| {
            Chunk::new(
                memory.buffer(order, node, Urgency::Wanted)?,
                Urgency::Wanted,
            )
        });
        match chunk {
            Ok(chunk) => {
                supplied += chunk.room();
                locked.send_buffer.supply(chunk);
            }
            Err(_) => orders = smaller,
        }
    }
    let is_full = locked.send_buffer.chunks() >= MAX_CHUNKS;
    (locked, (!is_full).then_some(()).ok_or(ENOSPC))
}

/// Whether the send buffer has a place for another chunk, and a writer could fill that.
fn lacks_chunks(state: &StreamState) -> bool {
    let (buffer, connection) = (&state.send_buffer, &state.connection);
    buffer.chunks() < buffer.most_chunks()
        && connection.kept() + buffer.spare_bytes() < connection.send_buffer()
}

fn qp<'a>(locked: &'a mut Locked<'_>) -> Option<QueuePairMut<'a, MemoryCharge>> {
    locked.link.established()?.endpoint.qp_mut()
}
