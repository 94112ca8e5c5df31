// SPDX-License-Identifier: GPL-2.0

//! Two ends of a resumable stream, whose links fail and are replaced.

mod end;
mod rules;
mod world;

use crate::explore::explore;
use end::{End, Far};
use proto::cause::Cause;
use proto::connection::{Phase, State};
use proto::window::DATA_CREDITS;
use world::{Budget, Epilogue, Step, Stream, Successor, ACCEPTOR, CONNECTOR};

type Claim = crate::explore::Claim<Stream>;

impl Stream {
    fn has_spent_all(&self) -> bool {
        self.budget.bytes == [0; 2] && self.budget.faults == 0 && self.budget.moves == 0
    }

    fn has_finished(&self) -> bool {
        !self.any(|end| end.connection.phase() != Phase::Finished)
    }

    /// Whether `holds` for one end, with the other as its second argument.
    fn one_way(&self, holds: impl Fn(&End, &End) -> bool) -> bool {
        !self.each_way(|end, other| !holds(end, other))
    }
}

fn finishes_after_every_fault() -> Claim {
    Claim::sometimes("both ends finish after every fault", |_, w| {
        w.has_spent_all() && w.has_finished() && w.epilogue.is_none()
    })
}

#[test]
fn a_stream_is_resumed_whole_through_a_second_failure() {
    let budget = Budget {
        bytes: [2, 1],
        faults: 2,
        shutdown: true,
        ..Budget::default()
    };
    let examples = vec![
        finishes_after_every_fault(),
        Claim::sometimes("a byte that has completed is lost", |_, w| {
            w.one_way(|writer, reader| {
                let is_lost = writer.connection.sent().completed > reader.connection.received();
                is_lost && reader.state() == State::Resuming
            })
        }),
        Claim::sometimes("a new link fails before the reply has come", |_, w| {
            w.successor == Successor::Replied && w.ends[ACCEPTOR].state() == State::Resuming
        }),
        Claim::sometimes("neither end knows that the link has failed", |_, w| {
            w.each_way(|end, _| end.far() == Some(Far::Gone))
        }),
        Claim::sometimes("a settled end is refused a successor", |_, w| {
            w.successor == Successor::Refused && w.ends[CONNECTOR].state() == State::Resuming
        }),
        Claim::sometimes("only one end fails for lack of a successor", |_, w| {
            w.one_way(|end, other| {
                end.failure().is_some() && other.connection.phase() == Phase::Finished
            })
        }),
    ];
    explore([Stream::connected(budget)], examples);
}

#[test]
fn a_stream_is_resumed_whole_with_its_sends_in_flight() {
    let budget = |bytes| Budget {
        bytes,
        faults: 2,
        shutdown: true,
        late_completions: true,
        ..Budget::default()
    };
    let examples = vec![
        finishes_after_every_fault(),
        Claim::sometimes("a byte has arrived, and is not known to have", |_, w| {
            w.one_way(|writer, reader| {
                let is_uncounted = writer.connection.sent().posted < reader.connection.received();
                is_uncounted && w.is_whole()
            })
        }),
    ];
    explore(
        [[1, 0], [0, 1]].map(budget).map(Stream::connected),
        examples,
    );
}

#[test]
fn a_move_from_a_link_that_works_loses_nothing() {
    let budget = Budget {
        bytes: [1, 1],
        faults: 2,
        moves: 1,
        shutdown: true,
        ..Budget::default()
    };
    let examples = vec![
        finishes_after_every_fault(),
        Claim::sometimes("the old link has a message after the reply", |_, w| {
            w.successor == Successor::Replied && !w.ends[CONNECTOR].is_quiet()
        }),
        Claim::sometimes("a request overtakes the first message", |_, w| {
            w.successor == Successor::Requested && w.ends[ACCEPTOR].state() == State::Accepting
        }),
        Claim::sometimes(
            "a link that fails unconfirmed takes its stream along",
            |_, w| w.ends[CONNECTOR].failure() == Some(Cause::Gone),
        ),
        Claim::sometimes("a request outlives its connector", |_, w| {
            w.successor == Successor::Requested && w.ends[CONNECTOR].state() == State::Closed
        }),
    ];
    explore([Stream::accepting(budget)], examples);
}

#[test]
fn a_slow_reader_holds_its_messages_across_a_change_of_link() {
    let nearly_full = |writer: usize| {
        let mut budget = Budget {
            faults: 2,
            slow_readers: true,
            ..Budget::default()
        };
        budget.bytes[writer] = DATA_CREDITS + 1;
        Stream::connected(budget).after([Step::Write(writer); DATA_CREDITS as usize - 1])
    };
    let examples = vec![
        Claim::sometimes("a new link starts with no credit to grant", |_, w| {
            w.successor == Successor::Replied && w.ends[ACCEPTOR].held == DATA_CREDITS
        }),
        Claim::sometimes("all is read after every fault", |_, w| {
            w.has_spent_all() && w.any(|end| end.read > DATA_CREDITS)
        }),
    ];
    explore([CONNECTOR, ACCEPTOR].map(nearly_full), examples);
}

#[test]
fn a_resumable_stream_closes_or_resets_in_any_state() {
    let budget = |bytes| Budget {
        bytes,
        faults: 2,
        shutdown: true,
        close: [true; 2],
        slow_readers: true,
        ..Budget::default()
    };
    let examples = vec![
        finishes_after_every_fault(),
        Claim::sometimes("an orphan with data waits for a link", |_, w| {
            w.any(|end| {
                let has_data = end.connection.is_orphaned() && end.connection.kept() > 0;
                has_data && end.state() == State::Resuming
            })
        }),
        Claim::sometimes("a reset arrives", |_, w| {
            w.any(|end| end.failure() == Some(Cause::Reset) && !end.connection.is_orphaned())
        }),
        Claim::sometimes("a reset is lost, and the request is refused", |_, w| {
            w.ends[CONNECTOR].failure() == Some(Cause::Gone)
        }),
    ];
    explore(
        [[1, 0], [0, 1]].map(budget).map(Stream::connected),
        examples,
    );
}

#[test]
fn a_reset_follows_the_sends_of_a_resumable_stream() {
    let budget = |close| Budget {
        bytes: [1, 0],
        shutdown: true,
        close,
        late_completions: true,
        ..Budget::default()
    };
    let examples = vec![Claim::sometimes(
        "a message meets a reset that follows a fin",
        |_, w| {
            w.one_way(|end, other| {
                let has_message = end.link.iter().any(|link| !link.inbox.is_empty());
                end.failure().is_some() && has_message && other.connection.ended()
            })
        },
    )];
    let closers = [[true, false], [false, true]];
    explore(closers.map(budget).map(Stream::connected), examples);
}

#[test]
fn counts_and_heartbeats_share_the_control_credits() {
    let budget = Budget {
        bytes: [1, 0],
        faults: 1,
        pings: 1,
        ticks: 1,
        shutdown: true,
        ..Budget::default()
    };
    let examples = vec![
        finishes_after_every_fault(),
        Claim::sometimes("an idle stream frees its bytes", |_, w| {
            w.epilogue == Some(Epilogue::Idle) && w.ends[CONNECTOR].released == 1
        }),
    ];
    explore([Stream::connected(budget)], examples);
}
