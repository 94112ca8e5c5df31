// SPDX-License-Identifier: GPL-2.0

//! Two ends of the native dialect, over a network that loses, delays and repeats.

mod fabric;
mod rules;
mod socket;
mod world;

use crate::explore::explore;
use fabric::{Endpoint, Packet, Shape};
use proto::cause::{wc, Cause};
use proto::connection::{Phase, State};
use socket::Socket;
use world::{Budget, Native};

type Claim = crate::explore::Claim<Native>;

const SMALLEST: Shape = Shape {
    data_credits: 1,
    payload: 1,
    either_first: false,
};

fn explore_connected<const N: usize>(budgets: [Budget; N], examples: Vec<Claim>) {
    explore(
        budgets.map(|budget| Native::connected(SMALLEST, budget)),
        examples,
    );
}

impl Native {
    fn any(&self, is: impl Fn(&Socket) -> bool) -> bool {
        self.sockets.iter().any(is)
    }

    fn any_link(&self, is: impl Fn(&Socket, &Endpoint) -> bool) -> bool {
        self.links().any(|(socket, endpoint)| is(socket, endpoint))
    }

    fn failed_with(&self, cause: Cause) -> bool {
        self.any(|socket| socket.failure() == Some(cause))
    }

    fn bytes_read(&self) -> u8 {
        self.sockets.iter().map(|socket| socket.read).sum()
    }

    fn ended_cleanly(&self) -> bool {
        !self.any(|socket| {
            socket.connection.phase() != Phase::Finished || !socket.retired.is_empty()
        })
    }

    /// Whether the client has a link that is not its first.
    fn has_new_link(&self) -> bool {
        self.client().link.is_some_and(|id| id != 0)
    }
}

#[test]
fn a_connect_ends_in_a_link_or_an_error_whatever_the_handshake_suffers() {
    let budget = |(faults, close)| Budget {
        attempts: 2,
        faults,
        close,
        ..Budget::default()
    };
    let examples = vec![
        Claim::sometimes("a second attempt connects", |_, w| {
            w.is_whole() && w.has_new_link()
        }),
        Claim::sometimes("a connect times out", |_, w| {
            w.client().connection.phase() == Phase::GaveUp(Cause::Timeout)
        }),
        Claim::sometimes("an accept times out", |_, w| {
            (w.sockets[1..].iter()).any(|socket| socket.failure() == Some(Cause::Timeout))
        }),
        Claim::sometimes("a reply outlives its attempt", |_, w| {
            let stale = |packet: &Packet| matches!(packet, Packet::Reply { to: 0, .. });
            w.has_new_link() && w.out.fabric.packets.iter().any(stale)
        }),
        Claim::sometimes("one request is accepted twice", |_, w| {
            w.sockets.len() == 3 && w.budget.attempts == 1
        }),
        Claim::sometimes("both ends close", |_, w| w.ended_cleanly()),
    ];
    let budgets = [(2, false), (1, true)].map(budget);
    explore(
        budgets.map(|budget| Native::connecting(SMALLEST, budget)),
        examples,
    );
}

#[test]
fn either_end_may_send_first_whatever_the_handshake_suffers() {
    let shape = Shape {
        either_first: true,
        ..SMALLEST
    };
    let budget = |(attempts, faults, close)| Budget {
        attempts,
        writes: [0, 1],
        faults,
        close,
        ..Budget::default()
    };
    let examples = vec![
        Claim::sometimes(
            "a byte is sent before the client has read the reply",
            |_, w| {
                let has_sent = |socket: &Socket| socket.connection.sent().posted == 1;
                w.client().state() == State::Connecting && w.any(has_sent)
            },
        ),
        Claim::sometimes("both ends close", |_, w| w.ended_cleanly()),
    ];
    let budgets = [(1, 2, false), (1, 1, true), (2, 1, false)].map(budget);
    explore(
        budgets.map(|budget| Native::connecting(shape, budget)),
        examples,
    );
}

#[test]
fn a_reconnect_starts_a_new_stream_with_no_byte_of_the_old() {
    let budget = |(writes, faults)| Budget {
        reconnects: 1,
        attempts: 1,
        writes,
        faults,
        ..Budget::default()
    };
    let examples = vec![
        Claim::sometimes(
            "a new link is up before the old one is destroyed",
            |_, w| w.is_whole() && !w.client().retired.is_empty(),
        ),
        Claim::sometimes("the second stream is read", |_, w| {
            w.is_whole() && w.has_new_link() && w.client().read == 1
        }),
        Claim::sometimes("the server has both links", |_, w| {
            w.sockets.len() == 3 && w.sockets.iter().all(|socket| socket.connection.is_open())
        }),
    ];
    explore_connected([([1, 2], 1), ([0, 1], 2)].map(budget), examples);
}

#[test]
fn a_stream_that_breaks_at_any_point_is_whole_or_ends_in_an_error() {
    let budget = |(writes, faults, ends)| Budget {
        writes,
        faults,
        shutdown: ends,
        close: ends,
        ..Budget::default()
    };
    let examples = vec![
        Claim::sometimes("all is read and both ends close", |_, w| {
            w.ended_cleanly() && w.bytes_read() == 2
        }),
        Claim::sometimes("an error completion is told", |_, w| {
            w.failed_with(Cause::Completion(wc::RETRY_EXCEEDED))
        }),
        Claim::sometimes("a silent break is found", |_, w| {
            w.failed_with(Cause::Stalled)
        }),
        Claim::sometimes("a reset reaches the writer", |_, w| {
            w.any(|socket| {
                !socket.connection.is_orphaned() && socket.failure() == Some(Cause::Reset)
            })
        }),
        Claim::sometimes("a reset goes unacknowledged", |_, w| {
            let closing = |socket: &Socket| socket.state() == State::Closing;
            w.at_rest() && w.any(|socket| closing(socket) && socket.failure().is_some())
        }),
        Claim::sometimes("bytes outlive their link", |_, w| {
            w.any(|socket| socket.failure().is_some() && !socket.inbound.is_empty())
        }),
    ];
    let budgets = [([1, 0], 1, true), ([2, 1], 1, false), ([1, 1], 0, true)];
    explore_connected(budgets.map(budget), examples);
}

#[test]
fn full_windows_both_ways_drain_and_let_heartbeats_pass() {
    let budget = |(writes, pings)| Budget {
        writes,
        pings,
        ..Budget::default()
    };
    let examples = vec![
        Claim::sometimes("both windows are full", |_, w| {
            w.at_rest() && w.links().filter(|(socket, _)| socket.unsent() > 0).count() == 2
        }),
        Claim::sometimes("a heartbeat waits behind a full window", |_, w| {
            w.any(|socket| socket.asking && socket.unsent() > 0)
        }),
        Claim::sometimes(
            "credits return before a full send queue completes",
            |_, w| {
                w.any_link(|socket, endpoint| {
                    let credited = (socket.connection.credits()).is_some_and(|(ours, _)| ours > 0);
                    let full = endpoint.sends.len() as u8 == w.out.shape.depth();
                    full && socket.unsent() > 0 && credited
                })
            },
        ),
        Claim::sometimes("all is read", |_, w| w.bytes_read() == 6),
    ];
    explore_connected(
        [([3, 3], [0, 0]), ([2, 0], [1, 0]), ([2, 0], [0, 1])].map(budget),
        examples,
    );
}

#[test]
fn a_slow_reader_gets_every_byte_and_then_the_end() {
    let budget = |bytes, shutdown| Budget {
        writes: [bytes, 0],
        shutdown,
        ..Budget::default()
    };
    let examples = vec![
        Claim::sometimes("the end waits for credits", |_, w| {
            w.at_rest() && w.client().connection.shut().1 && w.client().unsent() > 0
        }),
        Claim::sometimes("small writes travel together", |_, w| {
            w.any_link(|_, endpoint| endpoint.sends.contains(&2))
        }),
        Claim::sometimes("all is read and both ends finish", |_, w| {
            w.ended_cleanly() && w.bytes_read() == 4
        }),
    ];
    let starts = [(1, 2, 4, true), (2, 2, 6, false), (4, 1, 6, false)].map(
        |(data_credits, payload, bytes, shutdown)| {
            Native::connected(
                Shape {
                    data_credits,
                    payload,
                    ..SMALLEST
                },
                budget(bytes, shutdown),
            )
        },
    );
    explore(starts, examples);
}

#[test]
fn a_burst_of_heartbeats_never_spends_the_last_control_credit_in_vain() {
    let budget = |pings, idles| Budget {
        pings,
        idles,
        ..Budget::default()
    };
    let examples = vec![
        Claim::sometimes("an idle link is asked and answers", |_, w| {
            w.at_rest() && w.is_whole() && w.out.now.0 > 0
        }),
        Claim::sometimes("every control receive is in use", |_, w| {
            w.any_link(|_, endpoint| endpoint.receives == w.out.shape.data_credits)
        }),
    ];
    let starts = [
        Native::connected(SMALLEST, budget([1, 0], 3)),
        Native::settled(SMALLEST, budget([4, 4], 0)),
    ];
    explore(starts, examples);
}
