// SPDX-License-Identifier: GPL-2.0

//! Bare `rdmasock`: the peers and their health, a line each.

use std::io::Write;

use crate::client::Client;
use crate::error::Error;
use crate::model::{Milliseconds, Peer};
use crate::output::{self, cell, Format};
use crate::uapi::PeerState;

pub fn show(format: Format, out: &mut dyn Write) -> Result<(), Error> {
    let peers = Client::open()?.peers()?;
    let headings = [
        "PEER", "STATE", "ADDRESS", "LINKS", "WAITING", "LOSSES", "OUTAGE",
    ];
    match format {
        Format::Json => output::json_array(out, &peers)?,
        Format::Text if peers.is_empty() => writeln!(
            out,
            "No peers. A connect makes one, and so does `rdmasock peer add`."
        )?,
        Format::Text => output::table(out, headings, peers.iter().map(row))?,
    }
    Ok(())
}

fn row(peer: &Peer) -> [String; 7] {
    let on_fallback = peer
        .current
        .is_some_and(|current| Some(&current) != peer.definition.addresses.first());
    [
        peer.definition.name.clone(),
        state(peer),
        cell(peer.current) + if on_fallback { " (fallback)" } else { "" },
        links(peer),
        peer.waiters.to_string(),
        peer.losses.to_string(),
        cell(outage(peer)),
    ]
}

fn state(peer: &Peer) -> String {
    let draining = if peer.draining { ",draining" } else { "" };
    let has_lost_path = peer.paths.iter().any(|path| path.state == PeerState::Down);
    let path_down = if has_lost_path { ",path-down" } else { "" };
    format!("{}{draining}{path_down}", peer.state)
}

/// Links that are not at the current address must not hide behind it.
fn links(peer: &Peer) -> String {
    let elsewhere = (peer.statuses.iter())
        .filter(|status| status.links > 0 && Some(status.address) != peer.current);
    let notes = elsewhere.map(|status| format!(",{}@{}", status.links, status.address));
    notes.fold(peer.links.to_string(), |text, note| text + &note)
}

/// The present or last outage, in words.
pub fn outage(peer: &Peer) -> Option<String> {
    let length = peer
        .outage_ms
        .filter(|&length| length != 0)
        .map(|length| match peer.state {
            PeerState::Down => format!("{} so far", Milliseconds(length)),
            _ => format!("last {}", Milliseconds(length)),
        });
    match (length, &peer.cause) {
        (Some(length), Some(cause)) => Some(format!("{length}: {cause}")),
        (length, cause) => length.or(cause.as_ref().map(ToString::to_string)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::PeerPath;

    #[test]
    fn a_path_that_is_down_shows_in_the_state_and_one_that_never_answered_does_not() {
        for (second, expected) in [
            (PeerState::Unknown, "up"),
            (PeerState::Down, "up,path-down"),
        ] {
            let paths = vec![
                PeerPath::sample(0, 0, PeerState::Up, None),
                PeerPath::sample(1, 1, second, None),
            ];
            assert_eq!(row(&Peer::with_paths("auto", paths))[1], expected);
        }
    }
}
