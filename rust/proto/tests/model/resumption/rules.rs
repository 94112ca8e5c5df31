// SPDX-License-Identifier: GPL-2.0

//! What holds in every state of a resumable stream.

use super::end::{End, Wrong};
use super::world::{Epilogue, Stream, ACCEPTOR};
use crate::explore::Claim;
use proto::connection::{Phase, State};
use proto::window::{DATA_CREDITS, RECEIVES};

pub fn all() -> Vec<Claim<Stream>> {
    vec![
        Claim::always("no byte is lost, repeated or reordered", |_, w| bytes(w)),
        Claim::always("a successor in time hides the failure", |_, w| calm(w)),
        Claim::always("a clean end has delivered all", |_, w| clean_ends(w)),
        Claim::always("bytes are kept until they have arrived", |_, w| kept(w)),
        Claim::always("bytes that have arrived are freed", |_, w| freed(w)),
        Claim::always("neither end finds a violation", |_, w: &Stream| {
            !w.has(Wrong::Violation)
        }),
        Claim::always("credits do not overrun", |_, w| capacity(w)),
        Claim::always("credits do not deadlock", |_, w| progress(w)),
        Claim::always("every waiting state has a deadline", |_, w| deadlines(w)),
    ]
}

impl Stream {
    pub fn any(&self, is: impl Fn(&End) -> bool) -> bool {
        self.ends.iter().any(is)
    }

    /// Whether `holds` for each end, with the other as its second argument.
    pub fn each_way(&self, holds: impl Fn(&End, &End) -> bool) -> bool {
        let [connector, acceptor] = &self.ends;
        holds(connector, acceptor) && holds(acceptor, connector)
    }

    fn has(&self, wrong: Wrong) -> bool {
        self.any(|end| end.wrong == Some(wrong))
    }
}

fn has_all(reader: &End, writer: &End) -> bool {
    let (_, is_shut) = writer.connection.shut();
    is_shut && reader.connection.received() == writer.connection.sent().written
}

fn bytes(world: &Stream) -> bool {
    !world.has(Wrong::Byte)
        && world.each_way(|reader, writer| {
            let connection = &reader.connection;
            let is_counted = connection.unread() == usize::from(reader.held)
                && connection.received() == u64::from(reader.read + reader.held);
            let end_of_file = connection.end_of_input() == Some(Ok(()));
            connection.is_orphaned() || (is_counted && (!end_of_file || has_all(reader, writer)))
        })
}

fn calm(world: &Stream) -> bool {
    // A listener keeps nothing of a request whose link fails before it is confirmed.
    let never_opened = matches!(world.ends[ACCEPTOR].connection.phase(), Phase::GaveUp(_));
    world.reset
        || never_opened
        || world.epilogue == Some(Epilogue::Expired)
        || !world.any(|end| end.failure().is_some())
}

fn clean_ends(world: &Stream) -> bool {
    world.each_way(|end, other| {
        let delivered = has_all(other, end) && other.connection.ended();
        let (phase, is_delivering) = (end.connection.phase(), end.connection.is_delivering());
        // A close that lingers returns once the stream is no longer delivering.
        (phase != Phase::Open || is_delivering || delivered)
            && (phase != Phase::Finished || (delivered && has_all(end, other)))
    })
}

fn kept(world: &Stream) -> bool {
    !world.has(Wrong::ReleasedTwice)
        && world.each_way(|writer, reader| writer.released <= reader.connection.received())
}

fn freed(world: &Stream) -> bool {
    world.epilogue != Some(Epilogue::Idle)
        || world.each_way(|writer, reader| writer.released == reader.connection.received())
}

fn capacity(world: &Stream) -> bool {
    let overruns = |end: &End| {
        let too_many = |receives| receives + usize::from(end.held) > RECEIVES;
        end.held > DATA_CREDITS || end.link.iter().any(|link| too_many(link.receives))
    };
    !world.has(Wrong::NoReceive) && !world.any(overruns)
}

fn progress(world: &Stream) -> bool {
    let served = |writer: &End, reader: &End| {
        let mut asking = writer.clone();
        asking.ping(world.now);
        let (_, is_shut) = writer.connection.shut();
        // A reader that is behind may hold data back, but never a heartbeat.
        let is_through = match writer.connection.sent().unsent() {
            0 => !is_shut || !writer.connection.is_delivering(),
            _ => reader.held == DATA_CREDITS,
        };
        let is_over = writer.connection.ended() && reader.connection.ended();
        writer.connection.is_open() && asking.post().is_some() && is_through && !is_over
    };
    !(world.is_whole() && world.is_quiet()) || world.each_way(served)
}

fn deadlines(world: &Stream) -> bool {
    let waits_for_ever = |end: &End| {
        let has_expired = world.epilogue == Some(Epilogue::Expired);
        end.state() != State::Closed && (has_expired || end.connection.poll_timeout().is_none())
    };
    !world.has(Wrong::DeadlineIgnored) && !world.any(waits_for_ever)
}
