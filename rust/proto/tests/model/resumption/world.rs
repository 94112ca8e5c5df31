// SPDX-License-Identifier: GPL-2.0

//! The two ends, their callers, and what can happen to the links between them.
//!
//! The clock stands still but for a few ticks, so each successor comes before the deadlines. What
//! happens when none comes is played out by [`Step::Expire`], which ends a run.

use super::end::{End, Far, Wrong};
use crate::explore::{Claim, World};
use proto::cause::{cm, wc, Cause};
use proto::connection::State;
use proto::time::{earliest, Duration, Time};
use proto::wire::Side;

pub const CONNECTOR: usize = 0;
pub const ACCEPTOR: usize = 1;

/// Long enough for a count to be asked for.
const TICK: Duration = Duration::from_millis(40);
/// A heartbeat after 10 s of silence, 10 s for its answer, and 20 s for another link.
const LONGEST_WAIT: Duration = Duration::from_secs(40);

const ERROR: Cause = Cause::Completion(wc::RETRY_EXCEEDED);
const DISCONNECT: Cause = Cause::Cm {
    event: cm::DISCONNECTED,
    status: 0,
};

/// What may still happen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub struct Budget {
    /// The bytes that each end may write.
    pub bytes: [u8; 2],
    /// Failures of a link that works, and losses of a request or a reply.
    pub faults: u8,
    /// Requests for a successor while the link works.
    pub moves: u8,
    pub pings: u8,
    pub ticks: u8,
    pub shutdown: bool,
    /// Which ends may close, in good order or abortively.
    pub close: [bool; 2],
    /// Otherwise a message is read as soon as it has come.
    pub slow_readers: bool,
    /// Otherwise a send completes as soon as it is posted, whatever becomes of its message.
    pub late_completions: bool,
}

/// How far the connector's next link has come.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Successor {
    Absent,
    Requested,
    Replied,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Write(usize),
    Read(usize),
    Shutdown(usize),
    Close(usize),
    Abort(usize),
    Ping(usize),
    Receive(usize),
    /// One pass takes several messages, and posts nothing between them.
    ReceiveAll(usize),
    Complete(usize),
    Tick,
    /// The link fails, and neither end is told.
    Cut,
    /// This end gets an error completion, and destroys its link.
    Fail(usize),
    /// It hears that the other end has destroyed the link.
    Disconnect(usize),
    Request,
    Answer,
    TakeAnswer,
    /// The request or its answer is lost, and the connector gives that link up.
    Lose,
    /// The link works, and no caller does anything for a while.
    Idle,
    /// Nothing gets through any more.
    Expire,
}

/// How a run has ended.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Epilogue {
    Idle,
    Expired,
}

#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Stream {
    pub now: Time,
    pub ends: [End; 2],
    pub successor: Successor,
    pub budget: Budget,
    /// A caller has given the stream up, or has been sent data after its close.
    pub reset: bool,
    pub epilogue: Option<Epilogue>,
}

impl Stream {
    /// The connector has had the reply to its first request, and has just spoken.
    pub fn accepting(budget: Budget) -> Self {
        let now = Time::default();
        let mut stream = Self {
            now,
            ends: [Side::Connector, Side::Acceptor].map(|side| End::new(now, side)),
            successor: Successor::Absent,
            budget,
            reset: false,
            epilogue: None,
        };
        stream.transmit(CONNECTOR);
        stream
    }

    pub fn connected(budget: Budget) -> Self {
        Self::accepting(budget).after([])
    }

    /// The stream after `steps`, with all that is sent delivered before each and after the last.
    pub fn after(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.deliver();
        for step in steps {
            self.take(step);
            self.deliver();
        }
        self
    }

    /// Whether both ends have the same link, and it works.
    pub fn is_whole(&self) -> bool {
        self.ends.iter().all(|end| end.far() == Some(Far::Joined))
    }

    pub fn is_quiet(&self) -> bool {
        self.ends.iter().all(End::is_quiet)
    }

    fn deliver(&mut self) {
        while !self.is_quiet() {
            for at in [CONNECTOR, ACCEPTOR] {
                match &self.ends[at].link {
                    Some(link) if !link.sends.is_empty() => self.take(Step::Complete(at)),
                    Some(link) if !link.inbox.is_empty() => self.take(Step::Receive(at)),
                    _ => {}
                }
            }
        }
    }

    /// Follows each event at one end.
    fn transmit(&mut self, at: usize) {
        while let Some(message) = self.ends[at].post() {
            if self.is_whole() {
                self.ends[1 - at].arrive(message);
            }
            if !self.budget.late_completions {
                self.ends[at].complete(self.now);
            }
        }
        if self.ends[at].link.is_none() {
            self.leave(at);
        }
        let connector = &self.ends[CONNECTOR];
        if connector.state() == State::Closed && self.successor != Successor::Requested {
            self.drop_successor();
        } else if connector.state() == State::Resuming && self.successor == Successor::Absent {
            self.successor = Successor::Requested;
        }
    }

    /// This end has destroyed the link that it had.
    fn leave(&mut self, at: usize) {
        if let Some(link) = (self.ends[1 - at].link.as_mut()).filter(|link| link.far == Far::Joined)
        {
            link.far = Far::Gone;
        }
    }

    fn drop_successor(&mut self) {
        self.successor = Successor::Absent;
        if let Some(link) = (self.ends[ACCEPTOR].link.as_mut()).filter(|l| l.far == Far::Awaited) {
            link.far = Far::Gone;
        }
    }

    fn cut(&mut self) {
        for link in self.ends.iter_mut().filter_map(|end| end.link.as_mut()) {
            link.far = Far::Gone;
            link.inbox.clear();
        }
    }

    fn receive(&mut self, at: usize) {
        let end = &mut self.ends[at];
        let (received, is_shut) = (end.connection.received(), end.connection.is_orphaned());
        end.receive(self.now);
        self.reset |= is_shut && end.connection.received() > received;
        if !self.budget.slow_readers && end.held > 0 && !is_shut {
            end.read();
        }
    }

    fn answer(&mut self) {
        self.successor = Successor::Refused;
        if self.ends[ACCEPTOR].succeed(self.now, Side::Acceptor, Far::Awaited) {
            self.successor = Successor::Replied;
            self.leave(ACCEPTOR);
        }
    }

    fn take_answer(&mut self) {
        let [connector, acceptor] = &mut self.ends;
        let awaiting = (acceptor.link.as_mut()).filter(|link| link.far == Far::Awaited);
        let far = awaiting.as_ref().map_or(Far::Gone, |_| Far::Joined);
        if self.successor == Successor::Refused {
            // As the peer does, which leaves a link that still works to find out by itself.
            if connector.state() == State::Resuming {
                connector.connection.abort(Cause::Gone);
            }
        } else if connector.succeed(self.now, Side::Connector, far) {
            awaiting.into_iter().for_each(|link| link.far = far);
        }
        self.drop_successor();
    }

    fn advance(&mut self, to: Time) {
        self.now = to;
        for at in [CONNECTOR, ACCEPTOR] {
            self.ends[at].connection.handle_timeout(to);
            self.transmit(at);
            let next = self.ends[at].connection.poll_timeout();
            self.ends[at].require(next.is_none_or(|next| next > to), Wrong::DeadlineIgnored);
        }
    }

    /// Runs each timer that is due by `until`.
    fn wait(&mut self, until: Time) {
        while let Some(next) = earliest(self.ends.each_ref().map(|e| e.connection.poll_timeout()))
            .filter(|next| *next <= until && self.ends.iter().all(|end| end.wrong.is_none()))
        {
            self.advance(next.max(self.now));
            self.deliver();
        }
    }

    fn caller_steps(&self, at: usize, add: &mut impl FnMut(bool, Step)) {
        let (end, budget) = (&self.ends[at], &self.budget);
        if end.connection.is_orphaned() || !end.connection.is_open() {
            return;
        }
        let (_, is_shut) = end.connection.shut();
        add(budget.bytes[at] > 0 && !is_shut, Step::Write(at));
        add(end.held > 0, Step::Read(at));
        add(budget.shutdown && !is_shut, Step::Shutdown(at));
        add(budget.close[at], Step::Close(at));
        add(budget.close[at] && !self.reset, Step::Abort(at));
    }
}

impl World for Stream {
    type Step = Step;

    fn steps(&self, steps: &mut Vec<Step>) {
        let add = &mut |possible: bool, step| steps.extend(possible.then_some(step));
        if self.epilogue.is_some() {
            return;
        }
        let (budget, may_fail) = (&self.budget, self.budget.faults > 0);
        for (at, end) in self.ends.iter().enumerate() {
            self.caller_steps(at, add);
            let Some(link) = &end.link else { continue };
            add(budget.pings > 0, Step::Ping(at));
            add(!link.inbox.is_empty(), Step::Receive(at));
            add(link.inbox.len() > 1, Step::ReceiveAll(at));
            add(!link.sends.is_empty(), Step::Complete(at));
            add(may_fail || link.far == Far::Gone, Step::Fail(at));
            add(link.far == Far::Gone, Step::Disconnect(at));
        }
        let connector = &self.ends[CONNECTOR];
        let may_move = budget.moves > 0 || connector.far() == Some(Far::Gone);
        match self.successor {
            Successor::Absent => add(
                may_move && connector.connection.is_resumable(),
                Step::Request,
            ),
            Successor::Requested => add(true, Step::Answer),
            Successor::Replied | Successor::Refused => add(true, Step::TakeAnswer),
        }
        add(may_fail && self.successor != Successor::Absent, Step::Lose);
        add(may_fail && self.is_whole(), Step::Cut);
        add(budget.ticks > 0, Step::Tick);
        let is_over = self.ends.iter().all(|end| end.state() == State::Closed);
        add(self.is_quiet() && self.is_whole(), Step::Idle);
        add(
            self.is_quiet() && !self.is_whole() && !is_over,
            Step::Expire,
        );
    }

    fn take(&mut self, step: Step) {
        let (now, budget) = (self.now, &mut self.budget);
        match step {
            Step::Write(at) => {
                budget.bytes[at] -= 1;
                self.ends[at].connection.handle_write(now, 1);
            }
            Step::Read(at) => self.ends[at].read(),
            Step::Shutdown(at) => _ = self.ends[at].connection.shutdown(false, true),
            Step::Close(at) | Step::Abort(at) => {
                let (end, abortive) = (&mut self.ends[at], step == Step::Abort(at));
                self.reset |= abortive || end.held > 0;
                end.connection.close(now, abortive);
            }
            Step::Ping(at) => {
                budget.pings -= 1;
                self.ends[at].ping(now);
            }
            Step::Receive(at) => self.receive(at),
            Step::ReceiveAll(at) => {
                while (self.ends[at].link.iter()).any(|link| !link.inbox.is_empty()) {
                    self.receive(at);
                }
            }
            Step::Complete(at) => self.ends[at].complete(now),
            Step::Tick => {
                budget.ticks -= 1;
                self.advance(now + TICK);
            }
            Step::Cut => {
                budget.faults -= 1;
                self.cut();
            }
            Step::Fail(at) => {
                budget.faults -= u8::from(self.ends[at].far() != Some(Far::Gone));
                self.ends[at].connection.handle_fault(now, ERROR);
            }
            Step::Disconnect(at) => self.ends[at].connection.handle_fault(now, DISCONNECT),
            Step::Request => {
                budget.moves -= u8::from(self.ends[CONNECTOR].far() != Some(Far::Gone));
                self.successor = Successor::Requested;
            }
            Step::Answer => self.answer(),
            Step::TakeAnswer => self.take_answer(),
            Step::Lose => {
                budget.faults -= 1;
                self.drop_successor();
            }
            Step::Idle => {
                self.wait(now + TICK * 2);
                self.epilogue = Some(Epilogue::Idle);
            }
            Step::Expire => {
                self.cut();
                self.wait(now + LONGEST_WAIT);
                self.epilogue = Some(Epilogue::Expired);
            }
        }
        self.transmit(CONNECTOR);
        self.transmit(ACCEPTOR);
    }

    fn rules() -> Vec<Claim<Self>> {
        super::rules::all()
    }
}
