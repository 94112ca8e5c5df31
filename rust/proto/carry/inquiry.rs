// SPDX-License-Identifier: GPL-2.0

//! How the two ends find each other on the wire when their link can tell them nothing.
//!
//! The client sends *questions*: acknowledgements with an old sequence number, as TCP's keepalives
//! have, which the server's TCP answers. A server that keeps getting segments by the wire leaves its
//! link, so that its answers take the wire too. Only the socket that has the connection can give an
//! answer that the client's TCP accepts, and no program sees either.

use super::Passage;
use crate::time::{Duration, Time};

const QUESTION_INTERVAL: Duration = Duration::from_millis(200);
/// So many questions make a round, of which the second goes by the link if there is one.
const ROUND: u8 = 8;
/// That one follows the first as soon as TCP has had time to send it.
const LINK_QUESTION_AFTER: Duration = Duration::from_millis(20);
/// A link that has delivered nothing for this long may be deaf.
const QUIET: Duration = Duration::from_millis(250);
/// How often an end looks at its socket while it expects something by the wire.
const LOOK_INTERVAL: Duration = Duration::from_millis(100);
/// A client sends by the wire until its claim has been answered, and those segments may be slow.
const NEW_LINK: Duration = Duration::from_secs(1);
/// How long a server waits for a second segment by the wire.
const WATCH_FOR: Duration = Duration::from_secs(1);
/// How long a server has to answer, if its link has failed with no warning.
const ANSWER_WITHIN: Duration = Duration::from_secs(1);

/// Which way a question goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Conduit {
    /// Past the link.
    Wire,
    /// As any other segment. It is answered there if the link was only slow, which ends the asking.
    Link,
}

/// When a client asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Inquiry {
    pub(super) next: Time,
    /// How many questions this round has had.
    asked: u8,
    /// What TCP's next acknowledgement is to become.
    pub(super) question: Option<Conduit>,
}

impl Inquiry {
    pub(super) fn new(now: Time) -> Self {
        Self {
            next: now,
            asked: 0,
            question: None,
        }
    }

    /// The same after one more question. With no link, one round is all.
    pub(super) fn ask(self, now: Time, has_link: bool) -> Option<Self> {
        let asked = self.asked % ROUND + 1;
        (has_link || self.asked < ROUND).then_some(Self {
            next: now
                + match has_link && asked == 1 {
                    true => LINK_QUESTION_AFTER,
                    false => QUESTION_INTERVAL,
                },
            asked,
            question: Some(match has_link && asked == 2 {
                true => Conduit::Link,
                false => Conduit::Wire,
            }),
        })
    }
}

/// A client's wait for an answer, during which its link brings nothing.
#[derive(Clone, Copy, Debug)]
pub struct Doubt {
    since: Time,
    stamp: u32,
}

impl Doubt {
    /// `stamp` changes whenever TCP accepts an acknowledgement.
    pub fn new(now: Time, stamp: u32) -> Self {
        Self { since: now, stamp }
    }

    /// Whether the server has answered by the wire.
    pub fn is_answered(&self, stamp: u32) -> bool {
        stamp != self.stamp
    }

    /// Whether the server has yet to have its time to answer.
    pub fn is_recent(&self, now: Time) -> bool {
        now < self.since + ANSWER_WITHIN
    }

    /// When to look for the answer again.
    pub fn poll_timeout(&self, now: Time) -> Time {
        now + LOOK_INTERVAL
    }
}

#[derive(Clone, Copy, Debug)]
enum Sighting {
    None,
    /// Segments have come by the wire. Those until this time count as the same burst.
    Burst(Time),
    /// One more before this time shows that the client is there.
    Watching(Time),
}

/// Notices at a server that its client sends by the wire.
///
/// One burst does not count. It may have been delayed, or be the questions that piled up while this
/// node was not running, and then the link answers them.
#[derive(Debug)]
pub struct WireWatch {
    began: Time,
    /// How many segments the link has delivered, and when that last changed.
    delivered: (u32, Time),
    /// How many the socket will have counted when all of those have reached it.
    expected: u32,
    sighting: Sighting,
    /// See [`Self::holds_acks`].
    held_until: Option<Time>,
}

impl WireWatch {
    /// For a new link, whose socket has been `reached` by so many segments.
    pub fn new(now: Time, reached: u32) -> Self {
        Self {
            began: now,
            delivered: (0, now),
            expected: reached,
            sighting: Sighting::None,
            held_until: None,
        }
    }

    /// Takes a look at how many segments the link has offered, and how many have reached the socket
    /// by either way. Returns whether the client has gone to the wire.
    pub fn has_client_left(&mut self, now: Time, counts: Passage) -> bool {
        let fresh = counts.offered.wrapping_sub(self.delivered.0);
        if fresh != 0 {
            self.delivered = (counts.offered, now);
            self.expected = self.expected.wrapping_add(fresh);
        }
        let by_wire = counts.passed.wrapping_sub(self.expected) as i32 > 0;
        // What is still missing by then has been dropped, as by a firewall.
        if by_wire || now >= self.delivered.1 + LOOK_INTERVAL {
            self.expected = counts.passed;
        }
        self.held_until = match by_wire && now >= self.delivered.1 + QUIET {
            true => Some(now + WATCH_FOR),
            false => self.held_until.filter(|until| fresh == 0 && now < *until),
        };
        self.sighting = match self.sighting {
            Sighting::None if by_wire => {
                Sighting::Burst((now + LOOK_INTERVAL).max(self.began + NEW_LINK))
            }
            Sighting::Burst(until) if now >= until => Sighting::Watching(now + WATCH_FOR),
            Sighting::Watching(_) if by_wire => {
                self.sighting = Sighting::None;
                return true;
            }
            Sighting::Watching(until) if now >= until => Sighting::None,
            unchanged => unchanged,
        };
        false
    }

    /// Whether bare acknowledgements are to be kept off the link. If only this end is deaf to it, an
    /// answer there would tell the client that all is well.
    pub fn holds_acks(&self) -> bool {
        self.held_until.is_some()
    }

    /// When to run just for a look. The first needs no timer, since TCP's answer to a question is
    /// queued for the link.
    pub fn poll_timeout(&self, now: Time) -> Option<Time> {
        match self.sighting {
            Sighting::None => self.held_until,
            Sighting::Burst(until) => Some(until),
            Sighting::Watching(_) => Some(now + LOOK_INTERVAL),
        }
    }
}
