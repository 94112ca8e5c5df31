// SPDX-License-Identifier: GPL-2.0

//! What lets a stream go on over another link.
//!
//! Each message has a *count* of what its sender has received. Bytes are kept until a count
//! covers them, and on a new link they are sent again from where its first count says. The count
//! goes one further for the fin, and one more when the end is *settled*: it has the other's fin,
//! and knows that the other has its own. So neither end leaves while the other may need it.

use super::SendOffsets;
use crate::cause::Cause;
use crate::time::{Duration, Time};
use crate::watchdog::Limits;
use crate::wire::{Side, Violation};

/// How long bytes wait for a count to come by itself, before one is asked for. It is that of TCP's
/// delayed acknowledgements.
const COUNT_DELAY: Duration = Duration::from_millis(40);

/// A stream's wait for another link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Suspension {
    /// Why the last one failed.
    pub(super) cause: Cause,
    pub(super) until: Time,
    /// The deadline that the stream has if it is closing.
    pub(super) linger: Option<Time>,
}

/// What has been said of counts on the present link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct LinkCounts {
    /// The last that we sent.
    told: u64,
    /// Our fin has been posted. The flow no longer says so once a reset follows.
    finished: bool,
    /// The offset for which one was last asked.
    asked: u64,
    /// When one is to be asked for.
    due: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Resumption {
    side: Side,
    link_timeout: Duration,
    /// The other end's last count.
    theirs: u64,
    /// How far earlier links have taken our direction, until the present one has had a count.
    offered: u64,
    link: LinkCounts,
    /// How many data messages have yet to give their credits back.
    pub(super) held: u8,
    /// What our headers say of our address.
    pub(super) draining: bool,
}

impl Resumption {
    pub(super) fn new(side: Side, link_timeout: u16) -> Self {
        Self {
            side,
            link_timeout: Limits::new(link_timeout).link_timeout,
            theirs: 0,
            offered: 0,
            link: LinkCounts::default(),
            held: 0,
            draining: false,
        }
    }

    /// Whether the other end has our fin.
    pub(super) fn is_delivered(&self, sent: &SendOffsets) -> bool {
        self.theirs > sent.written
    }

    /// Whether the other end has said that it is settled.
    pub(super) fn other_is_settled(&self, sent: &SendOffsets) -> bool {
        self.theirs > sent.written + 1
    }

    /// Whether `count` has been posted on the present link.
    pub(super) fn has_told(&self, count: u64) -> bool {
        self.link.told == count
    }

    /// A message with `count` has been posted, and our direction may have `finished` with it.
    pub(super) fn tell(&mut self, count: u64, finished: bool) {
        self.link.told = count;
        self.link.finished |= finished;
    }

    /// Takes the count of a message. The other end's fin has come if it has `ended`.
    pub(super) fn handle_count(
        &mut self,
        now: Time,
        count: u64,
        sent: &mut SendOffsets,
        ended: bool,
    ) -> Result<(), Violation> {
        let offered = (sent.posted + u64::from(self.link.finished))
            .max(core::mem::take(&mut self.offered))
            .max(self.theirs.min(sent.written + 1));
        let most = offered + u64::from(offered > sent.written && ended);
        if !(self.theirs..=most).contains(&count) {
            return Err(Violation::Count);
        }
        // Only a link's first count can do this, and no data is posted before that.
        let covered = count.min(sent.written);
        if covered > sent.posted {
            (sent.posted, sent.completed) = (covered, covered);
        }
        if core::mem::replace(&mut self.theirs, count) < count {
            self.link.due = None;
        }
        self.update(now, sent);
        Ok(())
    }

    /// Follows a count or a completion.
    pub(super) fn update(&mut self, now: Time, sent: &mut SendOffsets) {
        sent.delivered = self.theirs.min(sent.completed);
        if sent.completed > self.theirs.max(self.link.asked) {
            self.link.due.get_or_insert(now + COUNT_DELAY);
        }
    }

    /// When [`Self::ask`] is due.
    pub(super) fn poll_timeout(&self) -> Option<Time> {
        self.link.due
    }

    /// Returns whether a ping is needed to get a count for all that has been posted.
    pub(super) fn ask(&mut self, sent: &SendOffsets) -> bool {
        self.link.due = None;
        core::mem::replace(&mut self.link.asked, sent.posted).max(self.theirs) < sent.posted
    }

    /// Goes back to the last count, as a link is left.
    pub(super) fn rewind(&mut self, sent: &mut SendOffsets) {
        self.offered = self
            .offered
            .max(sent.posted + u64::from(self.link.finished));
        let covered = self.theirs.min(sent.written);
        (sent.posted, sent.completed, sent.delivered) = (covered, covered, covered);
        self.link = LinkCounts::default();
    }

    /// How long the stream waits for another link, if it does, after its own has failed for `cause`.
    pub(super) fn patience(&self, cause: Cause) -> Option<Duration> {
        match (self.side, cause) {
            _ if cause.is_breach() => None,
            // The connector has had all that time to notice.
            (Side::Acceptor, Cause::Stalled) => None,
            // It is on its way here, unless it has given the stream up.
            (Side::Acceptor, _) if cause.is_disconnect() => Some(self.link_timeout / 4),
            _ => Some(self.link_timeout * 2),
        }
    }
}
