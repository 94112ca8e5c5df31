// SPDX-License-Identifier: GPL-2.0

//! How large the messages are that a link sends.
//!
//! Only a whole message is a sign of life. rxe repairs the first lost packet of a message at
//! once, and each further one after an ack timeout, for which it spends a retry. On a lossy path
//! a large message can so outlast the death timeout. A link whose sends stall therefore sends
//! small messages, and larger ones again as they pass.

use crate::time::{Duration, Time};
use crate::window::BULK_ORDER;
use crate::wire::Header;

/// A send that takes this long after the one before it has waited for an ack timeout.
pub const STALL: Duration = Duration::from_millis(250);
/// The order of a message after a stall.
pub const STALLED_ORDER: u8 = 13;
/// The limit doubles when this many messages of its size have passed without a stall.
pub const PROMPT_RUN: u8 = 32;

/// The limit on one link's messages.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct MessageLimit {
    /// There is none while only the other end's receives limit a message.
    order: Option<u8>,
    prompt_run: u8,
    /// When the send before the oldest one completed, if that one was posted by then.
    waiting_since: Option<Time>,
}

impl MessageLimit {
    /// The most payload that the next message may have.
    pub fn payload(&self) -> usize {
        (self.order).map_or(usize::MAX, |order| (1 << order) - Header::LEN)
    }

    /// Notes that a message with `payload` bytes has completed, and whether `more` data is posted.
    pub fn completed(&mut self, now: Time, payload: usize, more: bool) {
        let since = core::mem::replace(&mut self.waiting_since, more.then_some(now));
        if since.is_some_and(|since| now - since >= STALL) {
            (self.order, self.prompt_run) = (Some(STALLED_ORDER), 0);
        } else if payload == self.payload() {
            self.prompt_run = (self.prompt_run + 1) % PROMPT_RUN;
            if self.prompt_run == 0 {
                self.order =
                    (self.order.map(|order| order + 1)).filter(|order| *order < BULK_ORDER);
            }
        }
    }
}
