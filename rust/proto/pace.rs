// SPDX-License-Identifier: GPL-2.0

//! What follows from how fast a link is: the size of its largest messages, how many regions it
//! offers, and which of its sends need no completion of their own.

use crate::message_limit::STALL;
use crate::time::{Duration, Time};
use crate::window::BULK_ORDER;
use crate::wire::MAX_REGIONS;

/// The most bytes that a link's regions hold together.
pub const MAX_WINDOW: usize = 16 << 20;
/// The order of the smallest region.
pub const REGION_ORDER: u8 = 20;
/// One region is filled while another is read.
const LEAST_WINDOW: usize = 2 << REGION_ORDER;

/// Rates are in bytes for this long. Only a whole message is a sign of life, so none is larger
/// than what has just passed in this time.
const INTERVAL: Duration = Duration(STALL.0 / 2);
/// A link that is no faster has no use for regions.
const SLOW: usize = 1 << BULK_ORDER;

/// A send that follows another within this time is likely to be followed by a third, whose
/// completion can stand for both.
const DENSE: Duration = Duration::from_millis(10);
/// The most that do so in a row, and the most bytes that they leave waiting.
const MAX_UNSIGNALLED: u8 = 15;
const MAX_UNSIGNALLED_BYTES: usize = 32 << 10;

/// How many bytes have moved of late.
#[derive(Clone, Copy, Debug, Default)]
struct Meter {
    since: Time,
    bytes: usize,
    /// Those of the interval before.
    before: usize,
}

impl Meter {
    fn add(&mut self, now: Time, bytes: usize) {
        let elapsed = now - self.since;
        if elapsed >= INTERVAL {
            // That interval lasted until now, and so may have been longer.
            let all = (self.bytes + bytes) as u64;
            self.before = (all.saturating_mul(INTERVAL.0) / elapsed.0) as usize;
            (self.since, self.bytes) = (now, 0);
        } else {
            self.bytes += bytes;
        }
    }

    fn rate(&self, now: Time) -> usize {
        match now - self.since < INTERVAL * 4 {
            true => self.bytes.max(self.before),
            false => 0,
        }
    }
}

/// The regions that a link should have offered or unread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RegionPlan {
    /// How many.
    pub count: usize,
    /// Each holds `1 << order` bytes.
    pub order: u8,
}

impl RegionPlan {
    /// The order, if any region is wanted.
    pub fn wanted_order(self) -> Option<u8> {
        (self.count > 0).then_some(self.order)
    }
}

/// The measurements of one link.
#[derive(Clone, Debug, Default)]
pub struct Pace {
    sent: Meter,
    received: Meter,
    /// The shortest time that a send has taken to complete.
    round_trip: Option<Duration>,
    /// When the send that is being timed was posted, and how many completions end with its own.
    timed: Option<(Time, usize)>,
    /// The bytes that have come in bulk since the link was idle. A few do not pay for a region.
    bulk: usize,
    /// It only grows, until the link is idle.
    window: usize,
    last_post: Time,
    unsignalled: u8,
}

impl Pace {
    /// The most payload that a message may have.
    pub fn largest_payload(&self, now: Time) -> usize {
        self.sent.rate(now).max(1 << BULK_ORDER)
    }

    /// Notes that sends are being posted, with which `in_flight` have not completed. Returns whether
    /// the last needs a completion. It can do without if nothing waits for that but the `queued`
    /// bytes, which are none if something does.
    pub fn handle_post(&mut self, now: Time, in_flight: usize, queued: Option<usize>) -> bool {
        let is_dense = now - core::mem::replace(&mut self.last_post, now) < DENSE;
        let may_wait = queued.is_some_and(|queued| queued <= MAX_UNSIGNALLED_BYTES);
        if is_dense && may_wait && self.unsignalled < MAX_UNSIGNALLED {
            self.unsignalled += 1;
            return false;
        }
        self.unsignalled = 0;
        self.timed.get_or_insert((now, in_flight));
        true
    }

    /// When a message must be sent for the sake of its completion, if the last had none.
    pub fn poll_timeout(&self) -> Option<Time> {
        (self.unsignalled > 0).then(|| self.last_post + DENSE)
    }

    /// Such a message has been asked for.
    pub fn handle_prompt(&mut self) {
        (self.unsignalled, self.last_post) = (0, Time::default());
    }

    /// The oldest send has completed, with `payload` bytes.
    pub fn handle_completion(&mut self, now: Time, payload: usize) {
        self.sent.add(now, payload);
        match &mut self.timed {
            Some((_, left @ 2..)) => *left -= 1,
            timed => {
                let taken = timed.take().map(|(posted, _)| now - posted);
                self.round_trip = self.round_trip.into_iter().chain(taken).min();
            }
        }
    }

    /// A payload has arrived, while data flows in bulk. The window becomes twice what a round trip
    /// takes, so that it doubles for as long as it is what holds the sender back.
    pub fn handle_bulk(&mut self, now: Time, payload: usize) {
        self.received.add(now, payload);
        let rate = self.received.rate(now);
        self.bulk = self.bulk.saturating_add(payload);
        if rate > SLOW && self.bulk >= LEAST_WINDOW {
            let round_trip = self.round_trip.unwrap_or_default().0;
            let on_the_way = (rate as u64).saturating_mul(round_trip) / INTERVAL.0;
            let wanted = LEAST_WINDOW + 2 * on_the_way.min(MAX_WINDOW as u64) as usize;
            self.window = self.window.max(wanted.min(MAX_WINDOW));
        }
    }

    /// No data has moved for a while.
    pub fn handle_idle(&mut self) {
        (self.bulk, self.window) = (0, 0);
    }

    /// Whether [`Self::plan`] may ask for any region.
    pub fn is_fast(&self) -> bool {
        self.window > 0
    }

    /// The regions to have, if the device's hold at most `1 << largest_order` bytes. `limit` is
    /// `SO_RCVBUF`, if that was set.
    pub fn plan(&self, largest_order: u8, limit: Option<usize>) -> RegionPlan {
        let window = self.window.min(limit.unwrap_or(MAX_WINDOW));
        if window < LEAST_WINDOW || largest_order < REGION_ORDER {
            return RegionPlan::default();
        }
        let order = (REGION_ORDER..largest_order)
            .find(|order| window >> order <= MAX_REGIONS)
            .unwrap_or(largest_order);
        let count = (window >> order).min(MAX_REGIONS);
        RegionPlan { count, order }
    }
}
