// SPDX-License-Identifier: GPL-2.0

//! A peer's paths, against a simulated server with several ports.

mod chart;
mod failures;
mod spread;
mod world;

use proto::peer::{Change, Placement};
use proto::settings::PeerSettings;
use world::{Status, World};

const NATIVE: Placement = Placement {
    is_final: false,
    numa_node: -1,
};
const BEEGFS: Placement = Placement {
    is_final: true,
    ..NATIVE
};
/// The subnets of an end's two ports.
const APART: &[u8] = &[0, 1];
const TOGETHER: &[u8] = &[0, 0];

impl World {
    /// Both ends have a port in each of `subnets`.
    fn with(subnets: &[u8]) -> Self {
        Self::new(subnets, subnets, PeerSettings::default(), 1)
    }

    /// Makes `count` streams, and gives them time to find their places.
    fn settled(mut self, count: usize, placement: Placement) -> Self {
        (0..count).for_each(|_| _ = self.connect(placement));
        self.run(5000);
        self
    }

    /// The ports at the ends of each link.
    fn links(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.sockets
            .iter()
            .filter_map(|socket| match socket.status {
                Status::Linked(way) => Some(self.ends(way)),
                _ => None,
            })
    }

    /// How many links each of the client's ports has.
    fn near_loads(&self) -> Vec<usize> {
        let load = |port| self.links().filter(|(near, _)| *near == port).count();
        (0..self.near.len()).map(load).collect()
    }

    fn far_loads(&self) -> Vec<usize> {
        let load = |port| self.links().filter(|(_, far)| *far == port).count();
        (0..self.far.len()).map(load).collect()
    }

    /// The ports at the ends of each path that is shown, and whether it works.
    fn paths(&self) -> Vec<((usize, usize), Option<bool>)> {
        let statuses = self.peer.path_statuses();
        let mut paths: Vec<_> =
            (statuses.map(|path| (self.ends(path.way), path.reachable))).collect();
        paths.sort();
        paths
    }

    fn all_flow(&self) -> bool {
        self.sockets.iter().all(|socket| self.flows(socket))
    }

    fn failures(&self) -> usize {
        let statuses = self.sockets.iter().map(|socket| socket.status);
        statuses
            .filter(|status| matches!(status, Status::Failed(_)))
            .count()
    }

    fn has_lost_server(&self) -> bool {
        (self.changes.iter()).any(|change| matches!(change, Change::Down(_)))
    }

    /// Requires every stream to flow within `millis`, with no word of a lost server.
    #[track_caller]
    fn recovers_within(&mut self, millis: u32) {
        let took = self.run_until(30_000, Self::all_flow);
        let statuses: Vec<_> = self.sockets.iter().map(|socket| socket.status).collect();
        assert!(
            took.is_some_and(|took| took <= millis) && !self.has_lost_server(),
            "{took:?} ms: {:?}, {statuses:?}",
            self.changes
        );
    }
}
