// SPDX-License-Identifier: GPL-2.0

//! What a client has learnt about one server.

use super::Reason;
use crate::awaited::Awaited;
use crate::share::Caller;
use crate::time::{Duration, Time};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// A server that cannot carry is asked again this often, so that an upgrade is found.
const LAST_PAUSE: Duration = Duration::from_secs(5);
/// A server listens for claims only once it has a connection to carry, so the first refusals may
/// only mean that we were quicker. They count once the pause has grown to this.
const SETTLED_PAUSE: Duration = Duration::from_millis(800);
/// The longest pause for a connection that will be reset unless it is carried.
const URGENT_PAUSE: Duration = Duration::from_millis(400);
/// How many ports with no rule are remembered.
const RULELESS: usize = 8;

const SOLICIT_INTERVAL: Duration = Duration::from_millis(50);
const FORGET_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Knowledge {
    /// It must be probed before it is sent a claim. A probe takes no part in the peer, so a server
    /// that has only TCP is never reported as down.
    Unknown,
    Probing,
    Listening,
    /// It could not carry at this time.
    Absent(Time),
}

/// What a connection that wants a link is to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// Make one.
    Link,
    /// Probe the server, and pass the result to [`ServerRecord::handle_probe`]. Meanwhile the
    /// connection is on TCP for this reason.
    Probe(Reason),
    /// Stay on TCP for this reason. Ask again at this time, or when a probe has ended.
    Wait(Reason, Option<Time>),
}

/// What to do about the neighbour entry of a server that does not answer a connect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Search {
    /// Ask the network, unless the entry is valid.
    Solicit,
    /// Stop trusting it, and ask.
    Forget,
}

/// See [the module](self).
#[derive(Clone, Debug)]
pub struct ServerRecord {
    knowledge: Knowledge,
    /// Why it cannot carry, once that is settled.
    absence: Option<Reason>,
    pause: Duration,
    /// It has been able to carry, so connects to it fail over.
    proven: bool,
    /// Ports for which it has no rule, each with the time to ask again.
    ruleless: [Option<(u16, Time)>; RULELESS],
    awaited: Awaited,
    carried: usize,
    /// The reasons that have been reported since the last report of a link.
    reported: u32,
    reported_link: bool,
    solicited: Time,
    forgotten: Time,
}

impl Default for ServerRecord {
    fn default() -> Self {
        Self {
            knowledge: Knowledge::Unknown,
            absence: None,
            pause: Duration::ZERO,
            proven: false,
            ruleless: [None; RULELESS],
            awaited: Awaited::NONE,
            carried: 0,
            reported: 0,
            reported_link: false,
            solicited: Time::default(),
            forgotten: Time::default(),
        }
    }
}

/// Getting a link.
impl ServerRecord {
    /// What a connection to `port` is to do. One that is `urgent` cannot wait long.
    pub fn advise(&mut self, now: Time, port: u16, urgent: bool) -> Advice {
        let reason = self.absence.unwrap_or(Reason::Linking);
        let longest = if urgent { URGENT_PAUSE } else { LAST_PAUSE };
        let pause = self.pause.min(longest);
        match self.knowledge {
            Knowledge::Probing => Advice::Wait(reason, None),
            Knowledge::Absent(since) if now < since + pause => {
                Advice::Wait(reason, Some(since + pause))
            }
            Knowledge::Absent(_) | Knowledge::Unknown => {
                self.knowledge = Knowledge::Probing;
                Advice::Probe(reason)
            }
            Knowledge::Listening => match self.ruleless_mut(port) {
                Some((_, asked)) if now < *asked + longest => {
                    Advice::Wait(Reason::Refused, Some(*asked + longest))
                }
                // This connection asks for all the others.
                Some((_, asked)) => {
                    *asked = now;
                    Advice::Link
                }
                None => Advice::Link,
            },
        }
    }

    /// A probe has found that it listens, or why not. Returns why it cannot carry, if that is settled.
    pub fn handle_probe(&mut self, now: Time, result: Result<(), Reason>) -> Option<Reason> {
        match result {
            Ok(()) => {
                (self.knowledge, self.absence, self.proven) = (Knowledge::Listening, None, true)
            }
            Err(reason) => {
                self.knowledge = Knowledge::Listening;
                self.handle_no_link(now, reason);
            }
        }
        self.absence
    }

    /// A link to it could not be made.
    pub fn handle_no_link(&mut self, now: Time, reason: Reason) {
        if self.knowledge != Knowledge::Listening {
            return;
        }
        self.knowledge = Knowledge::Absent(now);
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, LAST_PAUSE);
        if reason != Reason::Refused || self.pause >= SETTLED_PAUSE {
            self.absence = Some(reason);
        }
    }

    /// It has no rule for `port`.
    pub fn handle_no_rule(&mut self, now: Time, port: u16) {
        let oldest = (self.ruleless.iter_mut()).min_by_key(|slot| {
            (
                slot.is_none_or(|(other, _)| other != port),
                slot.map(|(_, asked)| asked),
            )
        });
        if let Some(slot) = oldest {
            *slot = Some((port, now));
        }
    }

    /// A connection to `port` is carried. Returns whether others have been waiting for that news.
    pub fn handle_carried(&mut self, port: u16) -> bool {
        (self.pause, self.proven) = (Duration::ZERO, true);
        self.carried += 1;
        (self.ruleless.iter_mut()).any(|slot| slot.take_if(|(other, _)| *other == port).is_some())
    }

    /// The link of one has gone, perhaps because the server is `lost` or drains. Whoever has its
    /// address next may have no rdmasock.
    pub fn handle_uncarried(&mut self, port: u16, lost: bool) {
        self.carried = self.carried.saturating_sub(1);
        if lost {
            self.awaited.insert(port, Caller::Kernel);
            (self.pause, self.absence, self.ruleless) = (Duration::ZERO, None, [None; RULELESS]);
            if self.knowledge != Knowledge::Probing {
                self.knowledge = Knowledge::Unknown;
            }
        }
    }

    /// Lets the next connection make its link with no probe first, if one is owed.
    pub fn presume_listening(&mut self) {
        if self.knowledge == Knowledge::Unknown {
            self.knowledge = Knowledge::Listening;
        }
    }

    /// Whether a connection's being carried, or being on TCP for a reason, is news. Each is once,
    /// and again only when the server as a whole has changed from one to the other.
    pub fn is_news(&mut self, reason: Option<Reason>) -> bool {
        let Some(reason) = reason else {
            let news = !core::mem::replace(&mut self.reported_link, true);
            if news {
                self.reported = 0;
            }
            return news;
        };
        self.reported_link &= self.carried > 0;
        let bit = 1 << reason as u32;
        let news = self.reported & bit == 0;
        self.reported |= bit;
        news
    }

    fn ruleless_mut(&mut self, port: u16) -> Option<&mut (u16, Time)> {
        self.ruleless
            .iter_mut()
            .flatten()
            .find(|(other, _)| *other == port)
    }
}

/// Failing over.
impl ServerRecord {
    /// Whether a connect to `port` that gets no answer is to search for the server. It is left to
    /// TCP if the server has only TCP, or if a link shows that the server is there.
    pub fn is_sought(&self, port: u16) -> bool {
        self.awaited.contains(port) || (self.proven && self.carried == 0)
    }

    /// Whether a refusal of a connect to `port` is to be waited out. A VIP is often up before its
    /// service, but a service that stays away for `limit` is not waited for again.
    pub fn is_awaited(&mut self, now: Time, port: u16, limit: Duration) -> bool {
        self.awaited.expire(now, limit);
        self.awaited.contains(port)
    }

    /// A connect to `port` has succeeded.
    pub fn handle_connected(&mut self, port: u16) {
        self.awaited.remove(port);
    }

    /// A connect is about to be repeated, and the last try was `refused` or not answered. Says
    /// what to do about the server's neighbour entry, which is not too often however many wait.
    pub fn search(&mut self, now: Time, refused: bool) -> Option<Search> {
        if refused {
            self.awaited.refused(now);
            self.forgotten = now;
            return None;
        } else if now < self.solicited + SOLICIT_INTERVAL {
            return None;
        }
        self.solicited = now;
        if now < self.forgotten + FORGET_INTERVAL {
            return Some(Search::Solicit);
        }
        self.awaited.silent();
        self.forgotten = now;
        Some(Search::Forget)
    }
}
