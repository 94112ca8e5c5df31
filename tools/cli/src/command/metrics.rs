// SPDX-License-Identifier: GPL-2.0

//! `rdmasock metrics`, in Prometheus's text format.

use std::fmt;
use std::io::{self, Write};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{text, DescriptorEncoder, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::client::Client;
use crate::error::Error;
use crate::model::{Peer, Socket};
use crate::uapi::{PeerState, SocketState};

type Measure<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

const OF_A_PEER: [Measure<Peer>; 6] = [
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
            index.map(|index| index as u64)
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
        |peer| Some(peer.losses),
    ),
    (
        "peer_connect_attempts_total",
        "Attempts to connect to the peer.",
        |peer| Some(peer.attempts),
    ),
];

/// Sums over the sockets that exist. They fall when one closes, so none is a counter.
const OF_ALL_SOCKETS: [Measure<Socket>; 5] = [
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
    Ok(out.write_all(encode(Snapshot { peers, sockets })?.as_bytes())?)
}

fn encode(snapshot: Snapshot) -> io::Result<String> {
    let (mut registry, mut text) = (Registry::with_prefix("rdmasock"), String::new());
    registry.register_collector(Box::new(snapshot));
    text::encode_registry(&mut text, &registry).map_err(io::Error::other)?;
    Ok(text)
}

#[derive(Debug)]
struct Snapshot {
    peers: Vec<Peer>,
    sockets: Vec<Socket>,
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        encode_peers(&self.peers, &mut encoder)?;
        encode_sockets(&self.sockets, &mut encoder)
    }
}

/// A counter is described by its whole name and its samples are written as a gauge's. That gives
/// the format that node_exporter reads, where OpenMetrics would leave `_total` out of the type.
fn describe<'a>(
    encoder: &'a mut DescriptorEncoder,
    name: &'a str,
    help: &str,
) -> Result<MetricEncoder<'a>, fmt::Error> {
    let kind = match name.ends_with("_total") {
        true => MetricType::Counter,
        false => MetricType::Gauge,
    };
    encoder.encode_descriptor(name, help, None, kind)
}

fn encode_peers(peers: &[Peer], encoder: &mut DescriptorEncoder) -> fmt::Result {
    let label = |peer: &Peer| ("peer", peer.definition.name.clone());
    let mut metric = describe(
        encoder,
        "peer_state",
        "1 for the state that the peer is in.",
    )?;
    for peer in peers {
        for state in with_newer(PeerState::KNOWN, [peer.state]) {
            let labels = [label(peer), ("state", state.to_string())];
            metric
                .encode_family(&labels)?
                .encode_gauge(&u32::from(state == peer.state))?;
        }
    }
    for (name, help, measure) in OF_A_PEER {
        let mut metric = describe(encoder, name, help)?;
        for peer in peers {
            if let Some(value) = measure(peer) {
                metric.encode_family(&[label(peer)])?.encode_gauge(&value)?;
            }
        }
    }
    let help = "Length of the peer's present or last outage.";
    let mut metric = describe(encoder, "peer_outage_seconds", help)?;
    for peer in peers {
        if let Some(millis) = peer.outage_ms {
            metric
                .encode_family(&[label(peer)])?
                .encode_gauge(&(millis as f64 / 1e3))?;
        }
    }
    Ok(())
}

fn encode_sockets(sockets: &[Socket], encoder: &mut DescriptorEncoder) -> fmt::Result {
    let mut metric = describe(encoder, "sockets", "Sockets in each state.")?;
    for state in with_newer(
        SocketState::KNOWN,
        sockets.iter().map(|socket| socket.state),
    ) {
        let count = sockets
            .iter()
            .filter(|socket| socket.state == state)
            .count();
        metric
            .encode_family(&[("state", state.to_string())])?
            .encode_gauge(&count)?;
    }
    for (name, help, measure) in OF_ALL_SOCKETS {
        let sum = sockets
            .iter()
            .filter_map(measure)
            .fold(0, u64::saturating_add);
        describe(encoder, name, help)?.encode_gauge(&sum)?;
    }
    Ok(())
}

fn with_newer<T: Copy + Ord>(
    known: &[T],
    seen: impl IntoIterator<Item = T>,
) -> std::collections::BTreeSet<T> {
    known.iter().copied().chain(seen).collect()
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
        let (peers, sockets) = (vec![peer], Vec::new());
        encode(Snapshot { peers, sockets })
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
