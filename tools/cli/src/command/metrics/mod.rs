// SPDX-License-Identifier: GPL-2.0

//! `rdmasock metrics`, in Prometheus's text format.

mod history;
mod paths;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{text, DescriptorEncoder, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::client::{unless_too_old, CarryCounters, Client, Totals};
use crate::error::Error;
use crate::model::{LimitsReport, Peer, Socket};
use crate::module::{self, Build};
use crate::uapi::{PeerState, Reason, SocketState, Transport};

type Measure<T> = (&'static str, &'static str, fn(&T) -> Option<u64>);

const OF_A_PEER: [Measure<Peer>; 9] = [
    (
        "peer_draining",
        "1 while connects wait for the next holder of its address.",
        |peer| Some(peer.draining.into()),
    ),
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
    (
        "peer_resumptions_total",
        "Times that a stream went on after its path had failed.",
        |peer| peer.resumptions,
    ),
    (
        "peer_path_losses_total",
        "Times that a path to the peer failed.",
        |peer| peer.path_losses,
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

const OF_CARRYING: [Measure<CarryCounters>; 4] = [
    (
        "carry_carried_total",
        "Times that a TCP connection moved to RDMA.",
        |counters| Some(counters.carried),
    ),
    (
        "carry_fallbacks_total",
        "Times that a matched connection stayed on TCP or returned to it.",
        |counters| Some(counters.fallbacks),
    ),
    (
        "carry_resets_total",
        "Matched connections that the module reset.",
        |counters| Some(counters.resets),
    ),
    (
        "carry_missed_total",
        "Matched connections that were not followed, for lack of memory.",
        |counters| Some(counters.missed),
    ),
];

pub fn show(out: &mut dyn Write) -> Result<(), Error> {
    let mut client = Client::open()?;
    let limits = unless_too_old(client.limits())?;
    let mut refusals: Vec<_> = (limits.iter().flat_map(LimitsReport::rows))
        .map(|(name, _, hits)| (name, hits))
        .collect();
    if let Some(access) = unless_too_old(client.access())? {
        refusals.extend([
            ("allow", access.rejected_requests),
            ("group", access.denied_users),
        ]);
    }
    let info = client.info()?;
    let snapshot = Snapshot {
        refusals,
        peers: client.peers()?,
        sockets: client.sockets()?,
        counters: info.counters,
        totals: info.totals,
        build: Build::loaded(Path::new(module::SYSFS)),
    };
    Ok(out.write_all(encode(snapshot)?.as_bytes())?)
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
    counters: Option<CarryCounters>,
    totals: Option<Totals>,
    build: Option<Build>,
    /// By the name of the limit, or of the setting for access.
    refusals: Vec<(&'static str, u64)>,
}

impl Collector for Snapshot {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        if let Some(Build {
            version: Some(version),
            srcversion,
        }) = &self.build
        {
            let srcversion = srcversion.as_deref().unwrap_or_default();
            describe(
                &mut encoder,
                "build_info",
                "1, with the loaded module's version.",
            )?
            .encode_family(&[("version", version.as_str()), ("srcversion", srcversion)])?
            .encode_gauge(&1u32)?;
        }
        encode_peers(&self.peers, &mut encoder)?;
        history::encode_peers(&self.peers, &mut encoder)?;
        paths::encode(&self.peers, &mut encoder)?;
        if let Some(totals) = &self.totals {
            history::encode_totals(totals, &mut encoder)?;
        }
        encode_sockets(&self.sockets, &mut encoder)?;
        let help = "Times that a limit, or a setting for access, refused something.";
        let mut metric = describe(&mut encoder, "refusals_total", help)?;
        for (name, count) in &self.refusals {
            metric
                .encode_family(&[("by", *name)])?
                .encode_gauge(count)?;
        }
        match &self.counters {
            Some(counters) => encode_carrying(counters, &self.sockets, &mut encoder),
            None => Ok(()),
        }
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

fn encode_carrying(
    counters: &CarryCounters,
    sockets: &[Socket],
    encoder: &mut DescriptorEncoder,
) -> fmt::Result {
    for (name, help, measure) in OF_CARRYING {
        describe(encoder, name, help)?.encode_gauge(&measure(counters).unwrap_or(0))?;
    }
    let on_tcp = Reason::KNOWN
        .iter()
        .map(|&reason| (Transport::Tcp, Some(reason)));
    let mut counts: BTreeMap<_, u64> = on_tcp
        .chain([(Transport::Rdma, None)])
        .map(|key| (key, 0))
        .collect();
    for socket in sockets.iter().filter(|socket| socket.rule.is_some()) {
        if let Some(transport) = socket.transport {
            let reason = socket.fallback.as_ref().map(|fallback| fallback.reason);
            *counts.entry((transport, reason)).or_default() += 1;
        }
    }
    let mut metric = describe(
        encoder,
        "carry_connections",
        "TCP connections that a rule matches.",
    )?;
    for ((transport, reason), count) in counts {
        let reason = reason.map_or("none".to_owned(), |reason| reason.to_string());
        let labels = [("transport", transport.to_string()), ("reason", reason)];
        metric.encode_family(&labels)?.encode_gauge(&count)?;
    }
    Ok(())
}

fn with_newer<T: Copy + Ord>(known: &[T], seen: impl IntoIterator<Item = T>) -> BTreeSet<T> {
    known.iter().copied().chain(seen).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Bucket, Definition, PeerPath, Settings, Status, Traffic};

    fn lines(name: &str, state: PeerState) -> Vec<String> {
        let addresses = vec![[192, 0, 2, 1].into(), [192, 0, 2, 2].into()];
        let peer = Peer {
            draining: false,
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
            statuses: vec![Status {
                address: [192, 0, 2, 1].into(),
                state: PeerState::Down,
                links: 0,
                losses: 1,
                cause: None,
            }],
            switches: Some(1),
            traffic: Some(Traffic {
                bytes_sent: 5,
                bytes_received: 6,
                link_errors: 7,
                connect_errors: 8,
            }),
            outages: [(Some(1000), 1), (Some(2500), 2), (None, 3)]
                .map(|(limit_ms, count)| Bucket { limit_ms, count })
                .into(),
            outages_ms: Some(9500),
            paths: Vec::new(),
            resumptions: None,
            path_losses: None,
        };
        lines_of(peer)
    }

    fn lines_of(peer: Peer) -> Vec<String> {
        let (peers, sockets) = (vec![peer], Vec::new());
        encode(Snapshot {
            peers,
            sockets,
            counters: None,
            totals: None,
            build: None,
            refusals: Vec::new(),
        })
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
            r#"rdmasock_peer_sent_bytes_total{peer="oss"} 5"#,
            r#"rdmasock_peer_address_losses_total{peer="oss",address="192.0.2.1"} 1"#,
            "# TYPE rdmasock_peer_outage_duration_seconds histogram",
            r#"rdmasock_peer_outage_duration_seconds_bucket{le="2.5",peer="oss"} 2"#,
            r#"rdmasock_peer_outage_duration_seconds_bucket{le="+Inf",peer="oss"} 3"#,
            r#"rdmasock_peer_outage_duration_seconds_sum{peer="oss"} 9.5"#,
        ] {
            assert!(lines.iter().any(|line| line == expected), "{expected}");
        }
    }

    #[test]
    fn a_path_that_never_answered_is_neither_up_nor_down() {
        let states = [PeerState::Up, PeerState::Down, PeerState::Unknown];
        let paths = (0..)
            .zip(states)
            .map(|(rail, state)| PeerPath::sample(rail, 0, state, None));
        let lines = lines_of(Peer::with_paths("auto", paths.collect()));
        let values = |name| {
            let start = format!("rdmasock_{name}{{");
            let samples = lines.iter().filter(|line| line.starts_with(&start));
            Vec::from_iter(samples.filter_map(|line| line.rsplit(' ').next()))
        };
        assert_eq!(values("path_up"), ["1", "0", "0"]);
        assert_eq!(values("path_down"), ["0", "1", "0"]);
        assert_eq!(values("path_links"), ["2", "0", "0"]);
        assert_eq!(values("path_losses"), ["0", "1", "0"]);
        assert_eq!(values("path_speed_bytes"), ["312500000"; 2]);
        assert_eq!(values("peer_resumptions_total"), ["5"]);
        assert_eq!(values("peer_path_losses_total"), ["4"]);
        let expected = r#"rdmasock_path_down{peer="oss",address="192.0.2.1",interface="eth1",local="192.0.2.11",remote="192.0.2.1"} 1"#;
        assert!(lines.iter().any(|line| line == expected));
    }

    #[test]
    fn matched_connections_are_counted_if_the_module_carries_any() {
        assert!(!lines("oss", PeerState::Up).concat().contains("carry"));
        let reasons = [None, None, Some(Reason::Refused)];
        let text = encode(Snapshot {
            peers: Vec::new(),
            refusals: Vec::new(),
            sockets: reasons
                .map(|reason| Socket::matched(1, "nfs", 2049, reason))
                .into(),
            totals: None,
            build: None,
            counters: Some(CarryCounters {
                carried: 1,
                fallbacks: 2,
                resets: 3,
                missed: 4,
            }),
        })
        .unwrap();
        for expected in [
            "# TYPE rdmasock_carry_carried_total counter",
            "rdmasock_carry_carried_total 1",
            "rdmasock_carry_fallbacks_total 2",
            "rdmasock_carry_resets_total 3",
            "rdmasock_carry_missed_total 4",
            r#"rdmasock_carry_connections{transport="rdma",reason="none"} 2"#,
            r#"rdmasock_carry_connections{transport="tcp",reason="refused"} 1"#,
            r#"rdmasock_carry_connections{transport="tcp",reason="local"} 0"#,
        ] {
            assert!(text.lines().any(|line| line == expected), "{expected}");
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
