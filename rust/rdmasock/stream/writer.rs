// SPDX-License-Identifier: GPL-2.0

//! One call that sends.

use super::locked::Locked;
use super::shared::SharedStream;
use super::source::ByteSource;
use super::timeout::Timeout;
use crate::clock;
use crate::memory::MemoryCharge;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use proto::connection::WriteError;
use proto::wire::MIN_ORDER;
use rdma::{Chunk, SpliceAllowance, Urgency};

/// The order of a chunk while data flows in bulk. One pass takes no more than this.
const CHUNK_ORDER: u8 = 17;
/// A spliced write is copied if it is shorter than this, as that costs less than holding its page.
pub(crate) const MIN_SPLICE: usize = 4 << 10;
/// The most that a stream holds of its callers' pages. Beyond that it copies.
const MAX_SPLICED: usize = 4 << 20;

pub(super) struct Writer<'a, S> {
    stream: &'a SharedStream,
    source: &'a mut S,
    /// The caller has promised more after this write.
    more: bool,
    splices: bool,
    pub(super) done: usize,
    /// It is kept here to be dropped without the lock.
    old_allowance: Option<SpliceAllowance<MemoryCharge>>,
}

impl<'a, S: ByteSource> Writer<'a, S> {
    pub(super) fn new(stream: &'a SharedStream, source: &'a mut S, more: bool) -> Self {
        Self {
            stream,
            splices: source.is_spliced() && source.remaining() >= MIN_SPLICE,
            source,
            more,
            done: 0,
            old_allowance: None,
        }
    }

    pub(super) fn write_all(&mut self, mut timeout: Timeout) -> Result {
        let mut locked = Locked::new(self.stream);
        loop {
            // A write to a stream that has failed need not wait to be told so.
            while locked.writing && locked.connection.is_open() {
                locked = locked.wait_for_owner(&self.stream.writers)?;
            }
            let (wanted, before) = (self.poll(&mut locked)?, self.done);
            if wanted > 0 && self.splices {
                locked = self.splice(locked, wanted)?;
            }
            if wanted > 0 && self.done == before {
                locked = self.copy(locked, wanted.min(self.source.copyable()))?;
            }
            let finished = self.source.remaining() == 0 && locked.connection.is_open();
            let blocked = self.done == before && !finished;
            locked.starved = blocked && wanted > 0;
            // The rest of this very write counts as more, unless it has to wait.
            if !S::BATCHED {
                push(&mut locked, if finished { self.more } else { !blocked });
            }
            if finished || (self.done > 0 && self.source.remaining() == 0) {
                return Ok(());
            } else if blocked {
                locked = locked.sleep(&self.stream.writers, &mut timeout)?;
            } else if self.splices && !S::BATCHED {
                // That took no copy, so the lock has not been let go.
                (locked, ()) = as_owner(locked, || ());
            }
        }
    }

    /// How many bytes to take now.
    fn poll(&self, locked: &mut Locked<'_>) -> Result<usize> {
        locked.check_attached()?;
        match locked.connection.poll_write(self.done > 0) {
            Ok(room) => Ok(room.min(self.source.remaining()).min(1 << CHUNK_ORDER)),
            Err(WriteError::OutOfTurn) => Err(EBUSY),
            Err(WriteError::Shut | WriteError::Failed(_)) => {
                Err(locked.status().error().unwrap_or(EPIPE))
            }
        }
    }

    fn wrote(&mut self, locked: &mut Locked<'_>, len: usize) {
        locked.connection.handle_write(clock::now(), len);
        self.done += len;
    }

    /// Queues the caller's own pages, until the one in which `wanted` bytes end.
    fn splice(&mut self, mut locked: Locked<'a>, wanted: usize) -> Result<Locked<'a>> {
        // The pages are pinned as chunks would be, so they count as much.
        let held = (locked.connection.kept() + wanted).next_power_of_two();
        let bytes = held
            .min(locked.connection.options.send_buffer)
            .min(MAX_SPLICED)
            + PAGE_SIZE;
        if locked.send_buffer.allowance() < bytes {
            let (memory, allowance);
            memory = &self.stream.owner.memory;
            (locked, allowance) = as_owner(locked, || {
                self.old_allowance = None;
                let charge = memory.charge(bytes, Urgency::Optional)?;
                memory.owner.act(|| SpliceAllowance::new(bytes, charge))
            });
            // Without it the bytes are copied.
            if let Ok(allowance) = allowance {
                self.old_allowance = locked.send_buffer.allow_splicing(allowance);
            }
            self.poll(&mut locked)?;
        }
        let end = self.done + wanted;
        while self.done < end {
            let Some(len) = self
                .source
                .splice(|fragment| locked.send_buffer.splice(fragment))
            else {
                break;
            };
            self.wrote(&mut locked, len);
        }
        Ok(locked)
    }

    /// Reserves a chunk, copies up to `wanted` bytes into it without the lock, and commits them.
    fn copy(&mut self, mut locked: Locked<'a>, wanted: usize) -> Result<Locked<'a>> {
        let bulk = locked.connection.kept() + wanted > 1 << MIN_ORDER;
        let order = if bulk { CHUNK_ORDER } else { MIN_ORDER };
        if locked.send_buffer.wants_chunk(order) {
            let (memory, node) = (&self.stream.owner.memory, locked.numa_node);
            let room = locked.send_buffer.room();
            let larger = room
                .checked_ilog2()
                .map_or(MIN_ORDER, |order| order as u8 + 1);
            let chunk;
            (locked, chunk) = as_owner(locked, || {
                let buffer = memory.largest(larger..=order, node)?;
                memory
                    .owner
                    .act(|| Chunk::new(buffer, Urgency::Optional).ok())
            });
            if let Some(chunk) = chunk {
                locked.send_buffer.supply(chunk);
            }
            self.poll(&mut locked)?;
        }
        let Some(mut chunk) = locked.send_buffer.reserve() else {
            return Ok(locked);
        };
        let len = wanted.min(chunk.room());
        let (mut locked, copied) =
            as_owner(locked, || chunk.append(len, |room| self.source.read(room)));
        // The stream may have failed or been shut meanwhile.
        let taken =
            copied.and_then(|()| self.poll(&mut locked).inspect_err(|_| self.source.unread()));
        if taken.is_err() {
            chunk.revert();
            push(&mut locked, false);
        }
        locked.send_buffer.commit(chunk).and(taken)?;
        self.wrote(&mut locked, len);
        Ok(locked)
    }
}

/// Runs `f` without the lock, as the owner of the sending direction.
fn as_owner<R>(mut locked: Locked<'_>, f: impl FnOnce() -> R) -> (Locked<'_>, R) {
    locked.writing = true;
    let (mut locked, result) = locked.unlocked(f);
    locked.writing = false;
    locked.wake_contenders();
    (locked, result)
}

/// Posts what has been written. If there is `more`, a message that is not full waits for it.
pub(super) fn push(locked: &mut Locked<'_>, more: bool) {
    locked.connection.set_cork(clock::now(), more);
    locked.transmit();
    if locked.starved {
        locked.connection.ask_for_count();
        locked.transmit();
    }
    locked.set_timer();
}
