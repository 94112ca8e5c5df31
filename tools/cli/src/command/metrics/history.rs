// SPDX-License-Identifier: GPL-2.0

//! The metrics of each address, and those that outlive the sockets.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use super::{describe, Measure};
use crate::client::Totals;
use crate::model::{Peer, Status, Traffic};
use crate::uapi::PeerState;

const OF_TRAFFIC: [Measure<Traffic>; 4] = [
    (
        "sent_bytes_total",
        "Data that links have sent.",
        |traffic| Some(traffic.bytes_sent),
    ),
    (
        "received_bytes_total",
        "Data that links have received.",
        |traffic| Some(traffic.bytes_received),
    ),
    (
        "link_errors_total",
        "Links that failed, other than by a reset.",
        |traffic| Some(traffic.link_errors),
    ),
    ("connect_errors_total", "Connects that failed.", |traffic| {
        Some(traffic.connect_errors)
    }),
];

const OF_AN_ADDRESS: [Measure<Status>; 3] = [
    (
        "peer_address_links",
        "Links to one address of the peer.",
        |status| Some(status.links.into()),
    ),
    (
        "peer_address_down",
        "1 if the address has no link, and last failed.",
        |status| Some((status.state == PeerState::Down).into()),
    ),
    (
        "peer_address_losses_total",
        "Times that the address was lost.",
        |status| Some(status.losses),
    ),
];

pub(super) fn encode_peers(peers: &[Peer], encoder: &mut DescriptorEncoder) -> fmt::Result {
    let label = |peer: &Peer| ("peer", peer.definition.name.clone());
    for (name, help, measure) in OF_TRAFFIC {
        let name = format!("peer_{name}");
        let mut metric = describe(encoder, &name, help)?;
        for peer in peers {
            if let Some(value) = peer.traffic.as_ref().and_then(measure) {
                metric.encode_family(&[label(peer)])?.encode_gauge(&value)?;
            }
        }
    }
    for (name, help, measure) in OF_AN_ADDRESS {
        let mut metric = describe(encoder, name, help)?;
        for peer in peers {
            for status in &peer.statuses {
                let labels = [label(peer), ("address", status.address.to_string())];
                metric
                    .encode_family(&labels)?
                    .encode_gauge(&measure(status).unwrap_or(0))?;
            }
        }
    }
    let mut metric = describe(
        encoder,
        "peer_switches_total",
        "Changes of the address in use.",
    )?;
    for peer in peers {
        if let Some(switches) = peer.switches {
            metric
                .encode_family(&[label(peer)])?
                .encode_gauge(&switches)?;
        }
    }

    let help = "Lengths of the peer's outages that have ended.";
    let mut metric = encoder.encode_descriptor(
        "peer_outage_duration_seconds",
        help,
        None,
        MetricType::Histogram,
    )?;
    for peer in peers {
        let Some(sum_ms) = peer.outages_ms else {
            continue;
        };
        // The module's counts include those before them, and the encoder adds them up again.
        let mut count = 0;
        let buckets = Vec::from_iter(peer.outages.iter().map(|bucket| {
            let limit = bucket
                .limit_ms
                .map_or(f64::INFINITY, |limit| f64::from(limit) / 1e3);
            (
                limit,
                bucket
                    .count
                    .saturating_sub(std::mem::replace(&mut count, bucket.count)),
            )
        }));
        (metric.encode_family(&[label(peer)])?).encode_histogram::<NoLabelSet>(
            sum_ms as f64 / 1e3,
            count,
            &buckets,
            None,
        )?;
    }
    Ok(())
}

pub(super) fn encode_totals(totals: &Totals, encoder: &mut DescriptorEncoder) -> fmt::Result {
    for (name, help, measure) in OF_TRAFFIC {
        describe(encoder, name, help)?.encode_gauge(&measure(&totals.traffic).unwrap_or(0))?;
    }
    describe(
        encoder,
        "clients_lost_total",
        "Times that a node which was connected here fell silent.",
    )?
    .encode_gauge(&totals.clients_lost)?;
    describe(
        encoder,
        "requests_rejected_total",
        "Connect requests that listeners turned away.",
    )?
    .encode_gauge(&totals.rejected)
}
