// SPDX-License-Identifier: GPL-2.0

//! One call that receives.

use super::locked::Locked;
use super::message::DataMessage;
use super::receive_buffer::ReceiveBuffer;
use super::shared::SharedStream;
use super::sink::ByteSink;
use super::timeout::Timeout;
use crate::explain;
use core::ops::ControlFlow::{self, Break, Continue};
use kernel::prelude::*;
use knet::socket::MessageFlags;
use proto::window::Window;

/// What a reader does after a pass that has not ended its call.
enum NextPass {
    AtOnce,
    AfterSleep,
}

pub(super) struct Reader<'a, S> {
    stream: &'a SharedStream,
    sink: &'a mut S,
    flags: MessageFlags,
    /// The most to take, and what has been taken.
    wanted: usize,
    pub(super) done: usize,
}

impl<'a, S: ByteSink> Reader<'a, S> {
    pub(super) fn new(stream: &'a SharedStream, sink: &'a mut S, flags: MessageFlags) -> Self {
        Self {
            stream,
            wanted: sink.room(),
            sink,
            flags,
            done: 0,
        }
    }

    pub(super) fn read_all(&mut self, mut timeout: Timeout) -> Result {
        let mut locked = Locked::with_old_options(self.stream);
        loop {
            locked.check_attached()?;
            let is_empty = (locked.receive_buffer.as_deref()).is_some_and(ReceiveBuffer::is_empty);
            let outcome;
            if is_empty && locked.backlog.is_empty() {
                outcome = self.without_data(&locked, false);
            } else if let Some(mut buffer) = locked.receive_buffer.take() {
                (locked, outcome) = self.pass(locked.absorb_backlog(&mut buffer), &mut buffer);
                locked.put_back(buffer);
            } else {
                locked = locked.wait_for_owner(&self.stream.readers)?;
                continue;
            }
            match outcome {
                Break(result) => return result,
                Continue(NextPass::AtOnce) => {}
                Continue(NextPass::AfterSleep) => {
                    locked = locked.sleep(&self.stream.readers, &mut timeout)?;
                }
            }
        }
    }

    /// Takes bytes of one message, without the lock.
    fn pass(
        &mut self,
        locked: Locked<'a>,
        buffer: &mut ReceiveBuffer,
    ) -> (Locked<'a>, ControlFlow<Result, NextPass>) {
        let peeks = self.flags.has(sys::MSG_PEEK);
        let skip = if peeks { self.done } else { 0 };
        let available = match peeks {
            true => buffer.peek(skip).len(),
            false => buffer.first_len(),
        };
        if available == 0 {
            let outcome = self.without_data(&locked, buffer.is_full());
            return (locked, outcome);
        }
        let len = available.min(self.wanted - self.done);
        let (mut locked, (len, copied)) = locked.copying(true, || self.copy(buffer, skip, len));
        if let Err(error) = locked.check_attached() {
            return (locked, Break(Err(error)));
        }
        self.done += len;
        if !peeks && len > 0 {
            locked.connection.handle_read(len);
            if let Some(emptied) = buffer.consume(len) {
                locked = release(locked, emptied);
            }
        }
        if let Err(error) = copied {
            return (locked, Break(Err(error)));
        }
        match self.done == self.wanted {
            true => (locked, Break(Ok(()))),
            false => (locked, Continue(NextPass::AtOnce)),
        }
    }

    /// Gives the sink `len` bytes that follow the first `skip`. Returns how many it has taken.
    fn copy(&mut self, buffer: &ReceiveBuffer, skip: usize, len: usize) -> (usize, Result) {
        let mut copied = 0;
        while copied < len && !self.flags.has(sys::MSG_TRUNC) {
            let bytes = buffer.peek(skip + copied);
            let bytes = bytes.get(..bytes.len().min(len - copied).max(1)).ok_or(EIO);
            match bytes.and_then(|bytes| self.sink.write(bytes).map(|()| bytes.len())) {
                Ok(len) => copied += len,
                Err(error) => return (copied, Err(error)),
            }
        }
        (len, Ok(()))
    }

    #[inline(always)]
    fn without_data(&self, locked: &Locked<'_>, full: bool) -> ControlFlow<Result, NextPass> {
        let connection = &locked.connection;
        let least = match self.flags.has(sys::MSG_WAITALL) {
            true => self.wanted,
            false => connection.options.low_water.min(self.wanted),
        };
        match connection.end_of_input() {
            _ if !locked.backlog.is_empty() => Continue(NextPass::AtOnce),
            _ if self.done >= least.max(1) || full || connection.awaits_reader() => Break(Ok(())),
            Some(end) => Break(end.map_err(explain::errno)),
            None => Continue(NextPass::AfterSleep),
        }
    }
}

/// Gives a message back to the link, with a buffer of the size that it now wants.
#[inline(always)]
fn release(mut locked: Locked<'_>, mut emptied: DataMessage) -> Locked<'_> {
    let wanted = locked.connection.window().map(Window::wanted);
    if let Some(order) = wanted.filter(|order| *order != emptied.buffer.order()) {
        let (memory, node) = (&locked.stream.owner.memory, locked.numa_node);
        (locked, emptied.buffer) =
            locked.copying(true, || memory.resize(emptied.buffer, order, node));
    }
    locked.release(emptied);
    locked
}
