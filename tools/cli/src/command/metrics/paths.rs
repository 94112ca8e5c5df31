// SPDX-License-Identifier: GPL-2.0

//! The metrics of each path.

use std::fmt;

use prometheus_client::encoding::DescriptorEncoder;

use super::{describe, Measure};
use crate::model::{Peer, PeerPath};
use crate::uapi::PeerState;

const BYTES_PER_MEGABIT: u64 = 125_000;

/// A path is dropped with its server and may be learnt again, so none of these is a counter.
const OF_A_PATH: [Measure<PeerPath>; 5] = [
    ("path_up", "1 if the path answers.", |path| {
        Some((path.state == PeerState::Up).into())
    }),
    (
        "path_down",
        "1 if the path had answered, and has failed.",
        |path| Some((path.state == PeerState::Down).into()),
    ),
    ("path_links", "Links on the path.", |path| {
        Some(path.links.into())
    }),
    (
        "path_losses",
        "Times that the path has failed since it was learnt.",
        |path| Some(path.losses),
    ),
    (
        "path_speed_bytes",
        "What the path's slower end can move in a second.",
        |path| {
            path.speed_mbps
                .map(|mbps| u64::from(mbps) * BYTES_PER_MEGABIT)
        },
    ),
];

pub(super) fn encode(peers: &[Peer], encoder: &mut DescriptorEncoder) -> fmt::Result {
    for (name, help, measure) in OF_A_PATH {
        let mut metric = describe(encoder, name, help)?;
        for peer in peers {
            for path in &peer.paths {
                let Some(value) = measure(path) else { continue };
                let labels = [
                    ("peer", peer.definition.name.clone()),
                    ("address", path.address.to_string()),
                    ("interface", path.interface.clone()),
                    ("local", path.local.to_string()),
                    ("remote", path.remote.to_string()),
                ];
                metric.encode_family(&labels)?.encode_gauge(&value)?;
            }
        }
    }
    Ok(())
}
