// SPDX-License-Identifier: GPL-2.0

//! One call that sends.

use super::growth;
use super::locked::Locked;
use super::shared::SharedStream;
use super::source::ByteSource;
use super::timeout::Timeout;
use crate::clock;
use crate::memory::MemoryCharge;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use proto::connection::WriteError;
use proto::pace::MAX_WINDOW;
use proto::time::Duration;
use proto::wire::MIN_ORDER;
use rdma::{Allowance, Chunk, Urgency};

/// The order of a chunk while data flows in bulk. One pass takes no more than this.
pub(super) const CHUNK_ORDER: u8 = 17;
/// A spliced write is copied if it is shorter than this, as that costs less than holding its page.
pub(crate) const MIN_SPLICE: usize = 4 << 10;
/// How long writers do not try for larger chunks, after they have got none.
const FRUGAL: Duration = Duration::from_millis(100);

pub(super) struct Writer<'a, S> {
    stream: &'a SharedStream,
    source: &'a mut S,
    /// The caller has promised more after this write.
    more: bool,
    splices: bool,
    pub(super) done: usize,
    /// It is kept here to be dropped without the lock.
    old_allowance: Option<Allowance<MemoryCharge>>,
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
        let mut locked = Locked::with_old_options(self.stream);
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
                locked.refresh_options();
            } else if self.splices && !S::BATCHED {
                // That took no copy, so the lock has not been let go.
                (locked, ()) = as_owner(locked, || ());
            }
        }
    }

    /// How many bytes to take now.
    #[inline]
    fn poll(&self, locked: &mut Locked<'_>) -> Result<usize> {
        self.check(locked)?;
        let room = locked.connection.write_room();
        Ok(room.min(self.source.remaining()).min(1 << CHUNK_ORDER))
    }

    /// Fails if no more may be written.
    #[inline]
    fn check(&self, locked: &mut Locked<'_>) -> Result {
        locked.check_attached()?;
        (locked.connection.check_write(self.done > 0)).map_err(|error| refusal(locked, error))
    }

    fn wrote(&mut self, locked: &mut Locked<'_>, len: usize) {
        locked.connection.handle_write(clock::now(), len);
        self.done += len;
    }

    /// Queues the caller's own pages, until the one in which `wanted` bytes end.
    fn splice(&mut self, mut locked: Locked<'a>, wanted: usize) -> Result<Locked<'a>> {
        let held = (locked.connection.kept() + wanted).next_power_of_two();
        // Beyond this the stream copies.
        let bytes = held.min(locked.connection.send_buffer()).min(MAX_WINDOW) + PAGE_SIZE;
        if locked.send_buffer.allowance() < bytes && locked.shortage.spliced_bytes < bytes {
            let (memory, chunks) = (&self.stream.owner.memory, locked.send_buffer.most_chunks());
            let allowance;
            (locked, allowance) = as_owner(locked, || {
                self.old_allowance = None;
                growth::allowance(memory, (bytes, chunks), Urgency::Optional)
            });
            // Without it the bytes are copied.
            match allowance {
                Ok(allowance) => self.old_allowance = locked.send_buffer.allow(allowance),
                Err(_) => locked.shortage.spliced_bytes = bytes,
            }
            growth::ask(&locked);
            self.check(&mut locked)?;
        }
        let buffer = &mut locked.send_buffer;
        let len = self
            .source
            .splice(wanted, |fragment| buffer.splice(fragment));
        if len > 0 {
            self.wrote(&mut locked, len);
        }
        Ok(locked)
    }

    /// Gets a chunk of `order`, or as near to it as can be had at once. The rest is left to `growth`.
    fn supply_chunk(&mut self, mut locked: Locked<'a>, order: u8) -> Result<Locked<'a>> {
        let (memory, node) = (&self.stream.owner.memory, locked.numa_node);
        let room = locked.send_buffer.room();
        let larger = (room.checked_ilog2()).map_or(MIN_ORDER, |order| order as u8 + 1);
        let largest = match clock::now() < locked.frugal_until {
            true if room > 0 => return Ok(locked),
            true => MIN_ORDER,
            false => order,
        };
        let chunk;
        (locked, chunk) = as_owner(locked, || {
            let buffer = memory.largest(larger..=largest, node)?;
            (memory.owner).act(|| Chunk::new(buffer, Urgency::Optional).ok())
        });
        if chunk.as_ref().is_none_or(|chunk| chunk.room() < 1 << order) {
            if largest == order {
                locked.frugal_until = clock::now() + FRUGAL;
            }
            locked.shortage.chunks = true;
            growth::ask(&locked);
        }
        if let Some(chunk) = chunk {
            locked.send_buffer.supply(chunk);
        }
        self.check(&mut locked).map(|()| locked)
    }

    /// Reserves a chunk, copies up to `wanted` bytes into it without the lock, and commits them.
    fn copy(&mut self, mut locked: Locked<'a>, wanted: usize) -> Result<Locked<'a>> {
        let bulk = locked.connection.kept() + wanted > 1 << MIN_ORDER;
        let order = if bulk { CHUNK_ORDER } else { MIN_ORDER };
        if locked.send_buffer.wants_chunk(order) {
            locked = self.supply_chunk(locked, order)?;
        }
        let Some(mut chunk) = locked.send_buffer.reserve() else {
            locked.shortage.chunks = true;
            growth::ask(&locked);
            return Ok(locked);
        };
        let len = wanted.min(chunk.room());
        let (mut locked, copied) =
            as_owner(locked, || chunk.append(len, |room| self.source.read(room)));
        // The stream may have failed or been shut meanwhile.
        let taken = copied.and_then(|()| {
            self.check(&mut locked)
                .inspect_err(|_| self.source.unread())
        });
        if taken.is_err() {
            chunk.revert();
            push(&mut locked, false);
        }
        locked.send_buffer.commit(chunk).and(taken)?;
        self.wrote(&mut locked, len);
        Ok(locked)
    }
}

#[cold]
fn refusal(locked: &Locked<'_>, error: WriteError) -> Error {
    match error {
        WriteError::OutOfTurn => EBUSY,
        WriteError::Shut | WriteError::Failed(_) => locked.status().error().unwrap_or(EPIPE),
    }
}

/// Runs `f` without the lock, as the owner of the sending direction.
fn as_owner<R>(mut locked: Locked<'_>, f: impl FnOnce() -> R) -> (Locked<'_>, R) {
    locked.writing = true;
    let (mut locked, result) = locked.copying(false, f);
    locked.writing = false;
    locked.wake_contenders();
    (locked, result)
}

/// Posts what has been written. If there is `more`, a message that is not full waits for it.
pub(super) fn push(locked: &mut Locked<'_>, more: bool) {
    match more {
        true => locked.connection.cork(clock::now()),
        false => locked.connection.uncork(),
    }
    locked.transmit();
    if locked.starved {
        locked.connection.ask_for_count();
        locked.hurry_completions();
        locked.transmit();
    }
    locked.set_timer();
}
