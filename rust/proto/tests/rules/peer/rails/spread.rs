// SPDX-License-Identifier: GPL-2.0

//! Where the links go while nothing fails.

use super::world::{Status, World};
use super::{APART, BEEGFS, NATIVE, TOGETHER};
use crate::for_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::peer::{Placement, WayChoice};
use proto::settings::PeerSettings;

const BUSY: u64 = 1 << 20;

#[test]
fn streams_start_by_the_route_and_are_then_spread_evenly() {
    for subnets in [APART, TOGETHER] {
        let world = World::with(subnets).settled(8, NATIVE);
        assert_eq!(world.connects, [WayChoice::Route; 8]);
        assert_eq!([world.near_loads(), world.far_loads()], [[4, 4]; 2]);
    }
}

#[test]
fn streams_are_spread_by_speed() {
    for (near, far) in [(25_000, 25_000), (25_000, 0)] {
        let mut world = World::with(APART);
        (world.near[1].speed, world.far[1].speed) = (near, far);
        assert_eq!(world.settled(10, NATIVE).near_loads(), [8, 2]);
    }
}

#[test]
fn a_slow_port_at_either_end_gives_its_path_fewer_streams() {
    for (near, far) in [(100_000, 25_000), (25_000, 100_000)] {
        let mut world = World::with(APART);
        (world.near[1].speed, world.far[1].speed) = (near, far);
        // The shares of both ports add up, and 14/100 + 14/100 is nearest to 6/100 + 6/25.
        let loads = world.settled(20, NATIVE).near_loads();
        assert!(loads == [14, 6] || loads == [15, 5], "{loads:?}");
    }
}

#[test]
fn a_stream_prefers_the_numa_node_of_its_caller_but_not_to_an_idle_port() {
    for (callers, ports) in [
        (&[1][..], &[1][..]),
        (&[0], &[0]),
        (&[1, 0, 1, 0], &[1, 0, 1, 0]),
        (&[0, 0, 1, 1], &[0, 0, 1, 1]),
    ] {
        let mut world = World::with(APART);
        (world.near[0].numa_node, world.near[1].numa_node) = (0, 1);
        for &numa_node in callers {
            world.connect(Placement {
                numa_node,
                ..NATIVE
            });
            world.run(10);
        }
        world.run(10_000);
        let places: Vec<_> = world.links().map(|(near, _)| near).collect();
        assert_eq!(places, ports);
    }
    let mut world = World::with(APART);
    (world.near[0].numa_node, world.near[1].numa_node) = (0, 1);
    let on_first = Placement {
        numa_node: 0,
        ..NATIVE
    };
    assert_eq!(world.settled(8, on_first).near_loads(), [4, 4]);
}

#[test]
fn busy_links_are_spread_apart_from_idle_ones() {
    let mut world = World::with(APART).settled(8, NATIVE);
    let first = Status::Linked(world.way(0, 0));
    for socket in world.sockets.iter_mut().filter(|s| s.status == first) {
        socket.rate = BUSY;
    }
    world.run(5000);
    let busy = world.sockets.iter().filter(|socket| socket.rate > 0);
    assert_eq!(busy.filter(|socket| socket.status == first).count(), 2);
    assert_eq!(world.near_loads(), [4, 4]);
}

#[test]
fn clients_with_one_stream_each_use_both_ports_of_their_server() {
    let on_second = |seed: &u64| {
        let world = World::new(APART, APART, PeerSettings::default(), *seed);
        world.settled(1, NATIVE).far_loads() == [0, 1]
    };
    let count = (1..=40).filter(on_second).count();
    assert!((10..=30).contains(&count), "{count} of 40");
}

#[test]
fn beegfs_connects_are_spread_and_never_moved() {
    let world = World::with(TOGETHER).settled(8, BEEGFS);
    assert_eq!([world.near_loads(), world.far_loads()], [[4, 4], [8, 0]]);
    assert_eq!(world.moves, []);
}

#[test]
fn beegfs_connects_that_come_seldom_are_spread_too() {
    let mut world = World::with(TOGETHER);
    for _ in 0..6 {
        world.connect(BEEGFS);
        world.run(20_000);
    }
    assert_eq!(world.near_loads(), [3, 3]);
}

#[test]
fn a_steady_load_comes_to_rest() {
    let speed = || prop::sample::select(vec![0, 10_000, 25_000, 100_000]);
    let ports = vec((0u8..2, speed(), speed(), -1..2), 2..5);
    let streams = vec((any::<bool>(), -1..2), 1..20);
    for_all(
        60,
        (ports, streams, any::<u64>()),
        |(ports, streams, seed)| {
            let mut subnets: Vec<_> = ports.iter().map(|port| port.0).collect();
            subnets[0] = 0;
            let mut world = World::new(&subnets, &subnets, PeerSettings::default(), seed);
            for (at, &(_, near, far, numa_node)) in ports.iter().enumerate() {
                (world.near[at].speed, world.far[at].speed) = (near, far);
                world.near[at].numa_node = numa_node;
            }
            for &(is_busy, numa_node) in &streams {
                let index = world.connect(Placement {
                    numa_node,
                    ..NATIVE
                });
                world.sockets[index].rate = u64::from(is_busy) * BUSY;
            }
            world.run(20_000);
            let moves = world.moves.len();
            world.run(35_000);
            assert_eq!(world.moves.len(), moves);
            assert!(moves <= 4 * streams.len() && world.all_flow());
        },
    );
}
