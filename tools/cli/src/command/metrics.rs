// SPDX-License-Identifier: GPL-2.0

//! `rdmasock metrics`, in Prometheus's text format.

use std::fmt::Display;
use std::io::{self, Write};

use crate::client::Client;
use crate::error::Error;
use crate::model::{Peer, Socket};
use crate::uapi::{PeerState, SocketState};

type Measure<T, V> = (&'static str, &'static str, fn(&T) -> Option<V>);

const OF_A_PEER: [Measure<Peer, f64>; 7] = [
    (
        "peer_implicit",
        "1 if a connect made the peer, 0 if it is named.",
        |peer| Some(peer.implicit.into()),
    ),
    (
        "peer_address_index",
        "Place of the current address in the peer's list; 0 is the first.",
        |peer| {
            let index = peer
                .definition
                .addresses
                .iter()
                .position(|&address| Some(address) == peer.current);
            index.map(|index| index as f64)
        },
    ),
    ("peer_links", "Links to the peer.", |peer| {
        Some(peer.links.into())
    }),
    (
        "peer_waiters",
        "Connects to the peer that are under way.",
        |peer| Some(peer.waiters.into()),
    ),
    (
        "peer_losses_total",
        "Times that the peer was lost.",
        |peer| Some(peer.losses as f64),
    ),
    (
        "peer_connect_attempts_total",
        "Attempts to connect to the peer.",
        |peer| Some(peer.attempts as f64),
    ),
    (
        "peer_outage_seconds",
        "Length of the peer's present or last outage.",
        |peer| Some(peer.outage_ms? as f64 / 1e3),
    ),
];

/// Sums over the sockets that exist. They fall when one closes, so none is a counter.
const OF_ALL_SOCKETS: [Measure<Socket, u64>; 5] = [
    (
        "sockets_memory_bytes",
        "Memory charged to the owners of sockets.",
        |socket| socket.memory,
    ),
    (
        "sockets_send_queue_bytes",
        "Data in send queues.",
        |socket| socket.send_queue.map(u64::from),
    ),
    (
        "sockets_receive_queue_bytes",
        "Data in receive queues.",
        |socket| {
            // A listener's queue counts connections.
            socket
                .receive_queue
                .filter(|_| socket.state != SocketState::Listening)
                .map(u64::from)
        },
    ),
    (
        "sockets_sent_bytes",
        "Data sent by the sockets that exist now.",
        |socket| socket.bytes_sent,
    ),
    (
        "sockets_received_bytes",
        "Data received by the sockets that exist now.",
        |socket| socket.bytes_received,
    ),
];

pub fn show(out: &mut dyn Write) -> Result<(), Error> {
    let mut client = Client::open()?;
    let (peers, sockets) = (client.peers()?, client.sockets()?);
    write_peers(&peers, out)?;
    Ok(write_sockets(&sockets, out)?)
}

fn write_peers(peers: &[Peer], out: &mut dyn Write) -> io::Result<()> {
    let mut metric = Metric::begin(out, "peer_state", "1 for the state that the peer is in.")?;
    for peer in peers {
        for state in with_newer(PeerState::KNOWN, [peer.state]) {
            let labels = [
                ("peer", &*peer.definition.name),
                ("state", &state.to_string()),
            ];
            metric.sample(&labels, u8::from(state == peer.state))?;
        }
    }
    for (name, help, measure) in OF_A_PEER {
        let mut metric = Metric::begin(out, name, help)?;
        for peer in peers {
            if let Some(value) = measure(peer) {
                metric.sample(&[("peer", &peer.definition.name)], value)?;
            }
        }
    }
    Ok(())
}

fn write_sockets(sockets: &[Socket], out: &mut dyn Write) -> io::Result<()> {
    let mut metric = Metric::begin(out, "sockets", "Sockets in each state.")?;
    for state in with_newer(
        SocketState::KNOWN,
        sockets.iter().map(|socket| socket.state),
    ) {
        let count = sockets
            .iter()
            .filter(|socket| socket.state == state)
            .count();
        metric.sample(&[("state", &state.to_string())], count)?;
    }
    for (name, help, measure) in OF_ALL_SOCKETS {
        let sum = sockets
            .iter()
            .filter_map(measure)
            .fold(0, u64::saturating_add);
        Metric::begin(out, name, help)?.sample(&[], sum)?;
    }
    Ok(())
}

fn with_newer<T: Copy + Ord>(
    known: &[T],
    seen: impl IntoIterator<Item = T>,
) -> std::collections::BTreeSet<T> {
    known.iter().copied().chain(seen).collect()
}

struct Metric<'a> {
    out: &'a mut dyn Write,
    name: &'static str,
}

impl<'a> Metric<'a> {
    fn begin(out: &'a mut dyn Write, name: &'static str, help: &str) -> io::Result<Self> {
        let kind = if name.ends_with("_total") {
            "counter"
        } else {
            "gauge"
        };
        writeln!(
            out,
            "# HELP rdmasock_{name} {help}\n# TYPE rdmasock_{name} {kind}"
        )?;
        Ok(Self { out, name })
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) -> io::Result<()> {
        let escape = |text: &str| {
            text.replace('\\', r"\\")
                .replace('"', r#"\""#)
                .replace('\n', r"\n")
        };
        let labels: Vec<_> = labels
            .iter()
            .map(|(key, text)| format!("{key}=\"{}\"", escape(text)))
            .collect();
        match labels.join(",").as_str() {
            "" => writeln!(self.out, "rdmasock_{} {value}", self.name),
            labels => writeln!(self.out, "rdmasock_{}{{{labels}}} {value}", self.name),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Definition, Settings};

    fn lines(name: &str, state: PeerState) -> Vec<String> {
        let addresses = vec![[192, 0, 2, 1].into(), [192, 0, 2, 2].into()];
        let peer = Peer {
            current: Some(addresses[1]),
            definition: Definition {
                name: name.to_owned(),
                addresses,
                settings: Settings::default(),
            },
            implicit: false,
            state,
            links: 2,
            waiters: 0,
            losses: 3,
            attempts: 9,
            outage_ms: Some(1250),
            cause: None,
        };
        let mut text = Vec::new();
        write_peers(&[peer], &mut text).unwrap();
        String::from_utf8(text)
            .unwrap()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    #[test]
    fn a_peer_is_measured_in_base_units() {
        let lines = lines("oss", PeerState::Up);
        for expected in [
            r#"rdmasock_peer_state{peer="oss",state="up"} 1"#,
            r#"rdmasock_peer_state{peer="oss",state="down"} 0"#,
            r#"rdmasock_peer_address_index{peer="oss"} 1"#,
            r#"rdmasock_peer_outage_seconds{peer="oss"} 1.25"#,
            "# TYPE rdmasock_peer_losses_total counter",
            r#"rdmasock_peer_losses_total{peer="oss"} 3"#,
        ] {
            assert!(lines.iter().any(|line| line == expected), "{expected}");
        }
    }

    #[test]
    fn a_label_stays_text_and_a_newer_state_gets_a_sample() {
        let expected = r#"rdmasock_peer_state{peer="a\"} 1\nb\\",state="unknown-9"} 1"#;
        assert!(lines("a\"} 1\nb\\", PeerState::Newer(9))
            .iter()
            .any(|line| line == expected));
    }
}
