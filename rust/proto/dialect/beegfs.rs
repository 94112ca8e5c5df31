// SPDX-License-Identifier: GPL-2.0

//! The BeeGFS dialect: its flow control, for one link.
//!
//! Messages have no header. Any message tells its receiver that all of its own
//! have been consumed, and a control message is known only by standing where the
//! receiver has run out. That holds while the ends take turns. Messages that cross
//! put the counters out of step, so every sign of a crossing is an error here.

use super::{Backlog, Flow, Profile, Received, Transmit};
use crate::cause::Cause;
use crate::wire::{Dialect, Header, Offer, Sizes, Violation};

/// The control message. Only its length matters.
pub const CONTROL: [u8; 1] = [0];

pub(super) fn profile(offer: &Offer) -> Profile {
    let receives = offer.sizes.count() as usize;
    Profile {
        dialect: Dialect::Beegfs,
        sizes: Some(offer.sizes),
        receives,
        order: offer.sizes.order(),
        data_messages: receives,
        // A message counts until the reader has it.
        merge_from: usize::MAX,
        header_len: 0,
        region: Some((offer.address, offer.key)),
        // This means for ever. An end may post its receives only after it has connected.
        rnr_retries: 7,
    }
}

/// What a message that has arrived is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arrival {
    /// For the reader. [`Flow::released`] follows once it is read.
    Data,
    /// Its receive must be posted again before the next [`BeegfsFlow::transmit`].
    Control,
}

/// A work request that is due.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Post {
    /// A message of this many of the waiting bytes.
    Data(usize),
    /// A message of [`CONTROL`].
    Control,
    /// An RDMA READ of the other end's address, as a heartbeat.
    Read,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum BeegfsSendState {
    Open,
    /// The disconnect follows the data that is still queued.
    Finishing,
    /// Nothing more is posted.
    Finished,
}

/// The flow control of one link.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BeegfsFlow {
    sizes: Sizes,
    may_send: u32,
    until_control: u32,
    /// Data messages that have arrived and not been consumed.
    unread: u32,
    ping: bool,
    /// A read is to follow the last data, since it completes only after that has arrived.
    receipt: bool,
    sending: BeegfsSendState,
}

impl BeegfsFlow {
    /// The flow of either end.
    pub fn new(sizes: Sizes) -> Self {
        Self {
            sizes,
            may_send: sizes.count() - 1,
            until_control: sizes.count() - 1,
            unread: 0,
            ping: false,
            receipt: false,
            sending: BeegfsSendState::Open,
        }
    }

    /// Accounts for a message of `len` bytes that arrived while `unsent` bytes
    /// waited to be posted.
    pub fn receive(&mut self, len: usize, unsent: usize) -> Result<Arrival, Violation> {
        if len == 0 || len > self.room() {
            Err(Violation::Length)
        } else if self.may_send == 0 && len == CONTROL.len() {
            self.count_consumed();
            Ok(Arrival::Control)
        } else if self.may_send == 0 || unsent > 0 {
            Err(Violation::Crossed)
        } else if self.unread >= self.until_control {
            Err(Violation::Overrun)
        } else {
            self.unread += 1;
            Ok(Arrival::Data)
        }
    }

    fn count_consumed(&mut self) {
        self.may_send = self.sizes.count() - 1;
        self.until_control = self.until_control.saturating_sub(1);
    }

    fn count_sent(&mut self) {
        self.may_send = self.may_send.saturating_sub(1);
        self.until_control = self.sizes.count() - 1;
    }

    /// The next work request to post, if one is due.
    pub fn transmit(&mut self, backlog: Backlog) -> Option<Post> {
        if self.sending == BeegfsSendState::Finishing && backlog.len == 0 {
            self.sending = BeegfsSendState::Finished;
            return self.receipt.then_some(Post::Read);
        }
        let held =
            self.sending == BeegfsSendState::Open && backlog.corked && backlog.len < self.room();
        let len = backlog.gatherable.min(self.room());
        let post = if self.sending == BeegfsSendState::Finished {
            return None;
        } else if self.until_control == 0 {
            Post::Control
        } else if core::mem::take(&mut self.ping) {
            return Some(Post::Read);
        } else if len > 0 && !held && self.may_send > 0 && self.may_write() {
            Post::Data(len)
        } else {
            return None;
        };
        self.count_sent();
        Some(post)
    }

    fn room(&self) -> usize {
        self.sizes.buffer_len() as usize
    }
}

impl Flow for BeegfsFlow {
    #[inline(never)]
    fn handle_message(&mut self, message: &[u8], unsent: usize) -> Result<Received, Violation> {
        let is_data = self.receive(message.len(), unsent)? == Arrival::Data;
        Ok(Received {
            payload: if is_data { message.len() } else { 0 },
            ..Received::default()
        })
    }

    fn released(&mut self) {
        if let Some(unread) = self.unread.checked_sub(1) {
            self.unread = unread;
            self.count_consumed();
        }
    }

    #[inline(never)]
    fn poll_transmit(&mut self, backlog: Backlog, _: u8) -> Option<Transmit> {
        let send = |header_len, payload| Transmit::Send {
            header: [0; Header::MAX_LEN],
            header_len,
            payload,
            region: None,
        };
        Some(match self.transmit(backlog)? {
            Post::Data(len) => send(0, len),
            Post::Control => send(CONTROL.len(), 0),
            Post::Read => Transmit::Read,
        })
    }

    fn ping(&mut self) {
        self.ping = true;
    }

    /// There is no half-close, so this ends the connection.
    fn finish(&mut self) {
        if self.sending == BeegfsSendState::Open {
            self.sending = BeegfsSendState::Finishing;
        }
    }

    fn reset(&mut self) {
        self.sending = BeegfsSendState::Finished;
    }

    fn want_receipt(&mut self) {
        self.receipt = true;
    }

    fn finished(&self) -> bool {
        self.sending == BeegfsSendState::Finished
    }

    /// There is no end of file, so a disconnect is an error whoever asks for it.
    fn outcome(&self) -> Option<Result<(), Cause>> {
        self.finished().then_some(Err(Cause::Reset))
    }

    fn credits(&self) -> (u32, u32) {
        (
            self.may_send,
            self.until_control.saturating_sub(self.unread),
        )
    }

    fn adapter_answers(&self) -> bool {
        true
    }

    /// A message now would claim that the unread ones had been consumed.
    fn may_write(&self) -> bool {
        self.unread == 0
    }

    fn awaits_reader(&self) -> bool {
        self.unread > 0 && self.unread >= self.until_control
    }
}
