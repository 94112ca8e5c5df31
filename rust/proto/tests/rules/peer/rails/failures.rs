// SPDX-License-Identifier: GPL-2.0

//! What becomes of the streams when a path, a home or the server fails.

use super::world::{Cable, Status, World, DISCONNECT, HOME, NODE};
use super::{APART, BEEGFS, NATIVE, TOGETHER};
use crate::for_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::cause::Cause;
use proto::peer::{Change, WayChoice};
use proto::settings::PeerSettings;

/// The default death timeout, and the longest stall after a fault of a port, in milliseconds.
const DEATH: u32 = 2000;
const AT_ONCE: u32 = 250;

/// Worlds with one stream and with several, idle and busy, at each phase of their timers.
fn worlds() -> impl Iterator<Item = World> {
    let shapes = [APART, TOGETHER].into_iter();
    let loads =
        shapes.flat_map(|subnets| [(1, 0), (1, 1), (6, 0), (6, 1)].map(|load| (subnets, load)));
    loads.flat_map(|(subnets, (count, rate))| {
        (0..5).map(move |phase| {
            println!("subnets {subnets:?}, {count} streams, rate {rate}, phase {phase}");
            let world = World::new(subnets, subnets, PeerSettings::default(), phase.into());
            let mut world = world.settled(count, NATIVE);
            world
                .sockets
                .iter_mut()
                .for_each(|socket| socket.rate = rate);
            world.run(100 + phase * 1110);
            world
        })
    })
}

impl World {
    /// The ports at the ends of the first stream's link.
    fn used(&self) -> (usize, usize) {
        self.links().next().unwrap()
    }

    #[track_caller]
    fn loses_server_within(&mut self, millis: u32) {
        let took = self.run_until(60_000, |world| world.failures() == world.sockets.len());
        // A change of the hardware address is reported once its new holder has named itself.
        self.run(AT_ONCE);
        let is_in_time = took.is_some_and(|took| took <= millis);
        assert!(
            is_in_time && self.has_lost_server(),
            "{took:?} ms: {:?}",
            self.changes
        );
    }
}

#[test]
fn the_links_of_a_silent_path_move_within_the_death_timeout() {
    for mut world in worlds() {
        world.set_cable(world.used().0, Cable::Silent);
        world.recovers_within(DEATH);
    }
    for mut world in worlds() {
        let (_, port) = world.used();
        world.far_cables[port] = Cable::Silent;
        world.recovers_within(DEATH);
    }
}

#[test]
fn the_links_of_a_port_that_goes_down_move_at_once() {
    for mut world in worlds() {
        world.set_cable(world.used().0, Cable::Unplugged);
        world.recovers_within(AT_ONCE);
    }
}

#[test]
fn a_mended_path_is_reported_and_used_again() {
    for (port, cable, cause) in [
        (0, Cable::Silent, Cause::Heartbeat),
        (1, Cable::Silent, Cause::Heartbeat),
        (0, Cable::Unplugged, Cause::PortDown),
        (1, Cable::Unplugged, Cause::PortDown),
    ] {
        let mut world = World::with(APART).settled(6, NATIVE);
        let way = world.way(port, port);
        world.changes.clear();
        world.set_cable(port, cable);
        world.run(60_000);
        assert_eq!(world.near_loads()[1 - port], 6);
        world.set_cable(port, Cable::Whole);
        world.run(5000);
        assert_eq!(world.near_loads(), [3, 3]);
        assert_eq!(
            world.changes,
            [Change::PathDown(way, cause), Change::PathUp(way)]
        );
    }
}

#[test]
fn a_path_that_is_mended_just_after_its_loss_is_soon_back() {
    let mut world = World::with(APART).settled(4, NATIVE);
    let (near, far) = world.used();
    world.far_cables[far] = Cable::Silent;
    world.run(500);
    // This has the path probed while it still has a link.
    world.fault(0, Cause::Timeout);
    let is_lost = |world: &World| world.paths().contains(&((near, far), Some(false)));
    world.run_until(DEATH, is_lost).unwrap();
    world.far_cables[far] = Cable::Whole;
    let took = world.run_until(10_000, |world| !is_lost(world)).unwrap();
    assert!(took <= DEATH / 2 + AT_ONCE, "{took} ms");
}

#[test]
fn a_dead_server_is_lost_no_later_with_several_paths_than_with_one() {
    let noticed = |mut world: World| {
        world.far_cables.fill(Cable::Silent);
        let is_over = |world: &World| world.failures() == world.sockets.len();
        let took = world.run_until(10_000, is_over).unwrap();
        assert!(world.has_lost_server());
        took
    };
    let with_one = (0..200).map(|phase: u32| {
        let mut world = World::with(&[0]).settled(1, NATIVE);
        world.sockets[0].rate = (phase % 2).into();
        world.run(phase / 2 * 5);
        noticed(world)
    });
    let most = with_one.max().unwrap();
    assert!(most <= 3000);
    for took in worlds().map(noticed) {
        assert!(took <= most, "{took} ms, and {most} with one");
    }
}

#[test]
fn a_server_that_dies_during_a_move_is_lost_as_soon() {
    for mut world in worlds() {
        world.set_cable(world.used().0, Cable::Unplugged);
        world.run(5);
        world.far_cables.fill(Cable::Silent);
        world.loses_server_within(3000);
    }
}

#[test]
fn streams_end_when_their_home_has_left_their_server() {
    for mut world in worlds() {
        world.has_home = false;
        world.loses_server_within(DEATH);
    }
}

#[test]
fn streams_on_every_rail_end_when_the_next_holder_announces_their_home() {
    for mut world in worlds() {
        world.stranger = Some(HOME);
        world.announce();
        world.loses_server_within(AT_ONCE);
    }
}

#[test]
fn streams_end_when_a_survey_finds_another_holder_of_their_home() {
    for mut world in worlds() {
        world.stranger = Some(HOME);
        // A path with no link is asked every 5 s.
        world.loses_server_within(5000 + AT_ONCE);
    }
}

#[test]
fn a_path_that_answers_only_probes_is_tried_ever_less_often() {
    let mut world = World::with(APART).settled(4, NATIVE);
    world.set_cable(1, Cable::Choked);
    world.run(120_000);
    let losses = world.peer.stats().path_losses;
    assert!((2..=8).contains(&losses), "{losses}");
    world.recovers_within(DEATH);
}

#[test]
fn a_stranger_at_the_address_of_a_rail_fails_only_that_path() {
    let mut world = World::with(APART).settled(6, NATIVE);
    world.stranger = Some(world.far[1].address);
    world.recovers_within(DEATH);
    let moves = world.moves.len();
    world.run(60_000);
    assert_eq!(world.paths(), [((0, 0), Some(true)), ((1, 1), Some(false))]);
    assert!(world.all_flow() && !world.has_lost_server());
    assert_eq!(world.moves.len(), moves);
}

#[test]
fn a_connect_goes_by_an_open_while_the_rail_of_the_home_is_down() {
    for cable in [Cable::Silent, Cable::Unplugged] {
        let mut world = World::with(APART).settled(2, NATIVE);
        world.set_cable(0, cable);
        world.run(10_000);
        world.connect(NATIVE);
        world.recovers_within(20);
        let open = WayChoice::Indirect(world.way(1, 1), NODE);
        assert_eq!(world.connects[2..], [open]);
    }
}

#[test]
fn an_open_that_finds_no_listener_is_refused_and_harms_no_path() {
    let mut world = World::with(APART).settled(2, NATIVE);
    world.set_cable(0, Cable::Silent);
    world.run(10_000);
    world.changes.clear();
    world.listens = false;
    let refused = world.connect(NATIVE);
    world.run(AT_ONCE);
    assert_eq!(
        world.sockets[refused].status,
        Status::Failed(Cause::Refused)
    );
    assert_eq!((world.failures(), &world.changes[..]), (1, &[][..]));
}

#[test]
fn a_connect_that_meets_the_failure_of_its_path_takes_another() {
    for cable in [Cable::Silent, Cable::Unplugged] {
        for mut world in worlds() {
            world.set_cable(0, cable);
            world.connect(NATIVE);
            world.recovers_within(DEATH + 500);
        }
    }
}

#[test]
fn one_lost_open_does_not_fail_a_path_whose_links_answer() {
    let mut world = World::with(APART).settled(2, NATIVE);
    world.set_cable(0, Cable::Silent);
    world.run(5000);
    world.connect(NATIVE);
    world.set_cable(1, Cable::Silent);
    world.run(10);
    world.set_cable(1, Cable::Whole);
    world.recovers_within(DEATH + AT_ONCE);
    assert_eq!(world.peer.stats().path_losses, 1, "{:?}", world.changes);
}

#[test]
fn beegfs_links_fail_with_their_path_and_connects_take_the_other() {
    for cable in [Cable::Silent, Cable::Unplugged] {
        for port in [0, 1] {
            let mut world = World::with(TOGETHER).settled(4, BEEGFS);
            world.set_cable(port, cable);
            world.run(3000);
            assert_eq!(world.failures(), 2, "{cable:?} {port}: {:?}", world.changes);
            (0..2).for_each(|_| _ = world.connect(BEEGFS));
            world.run(100);
            assert_eq!(world.near_loads()[1 - port], 4);
            assert!(!world.has_lost_server());
        }
    }
}

#[test]
fn a_stream_survives_the_failure_of_the_path_that_it_is_moving_to() {
    let cables = [Cable::Silent, Cable::Unplugged];
    for (first, second) in cables.into_iter().flat_map(|a| cables.map(|b| (a, b))) {
        for is_accepted in [false, true] {
            println!("{first:?}, then {second:?}; accepted: {is_accepted}");
            let mut world = World::with(&[0, 1, 2]).settled(1, NATIVE);
            world.set_cable(world.used().0, first);
            let is_under_way = |world: &World| {
                (world.sockets[0].moving).is_some_and(|moving| moving.is_accepted == is_accepted)
            };
            world.run_until(DEATH, is_under_way).unwrap();
            let (port, _) = world.ends(*world.moves.last().unwrap());
            world.set_cable(port, second);
            world.recovers_within(if second == Cable::Silent {
                DEATH
            } else {
                AT_ONCE
            });
        }
    }
}

#[test]
fn a_stream_returns_to_its_path_if_the_reply_to_a_move_is_lost() {
    for cable in [Cable::Silent, Cable::Unplugged] {
        let mut world = World::with(APART);
        (0..2).for_each(|_| _ = world.connect(NATIVE));
        let is_accepted = |world: &World| {
            let mut moves = world.sockets.iter().filter_map(|socket| socket.moving);
            moves.any(|moving| moving.is_accepted)
        };
        world.run_until(5000, is_accepted).unwrap();
        world.set_cable(1, cable);
        world.recovers_within(DEATH);
        assert_eq!(world.near_loads(), [2, 0]);
    }
}

#[test]
fn a_stream_that_its_server_no_longer_has_fails_alone() {
    let mut world = World::with(APART).settled(4, NATIVE);
    world.sockets[0].is_forgotten = true;
    world.fault(0, DISCONNECT);
    world.run(AT_ONCE);
    assert_eq!(world.sockets[0].status, Status::Failed(DISCONNECT));
    world.run(10_000);
    assert_eq!((world.failures(), world.peer.stats().path_losses), (1, 0));
}

#[test]
fn a_stream_with_no_other_path_fails_with_its_link() {
    let mut world = World::new(APART, &[0], PeerSettings::default(), 1).settled(1, NATIVE);
    world.set_cable(0, Cable::Unplugged);
    world.run(10);
    assert_eq!(world.sockets[0].status, Status::Failed(Cause::PortDown));
}

/// Cuts one cable at a time, and leaves all whole for one of `pauses` in between. Some cuts meet a connect.
fn survives_cuts(pauses: std::ops::Range<u32>) {
    let cable = prop::sample::select(vec![Cable::Silent, Cable::Unplugged]);
    let cuts = vec((0..4usize, cable, 5..6000u32, pauses, any::<bool>()), 1..12);
    let shape = (any::<bool>(), 1..6usize, 0..2u64, 0..100u64);
    for_all(
        150,
        (shape, cuts),
        |((is_apart, count, rate, seed), cuts)| {
            let subnets = if is_apart { APART } else { TOGETHER };
            let world = World::new(subnets, subnets, PeerSettings::default(), seed);
            let mut world = world.settled(count, NATIVE);
            world
                .sockets
                .iter_mut()
                .for_each(|socket| socket.rate = rate);
            for (port, cable, lasts, pause, connects) in cuts {
                if connects {
                    world.connect(NATIVE);
                }
                for (cable, millis) in [(cable, lasts), (Cable::Whole, pause)] {
                    match port {
                        0 | 1 => world.set_cable(port, cable),
                        _ => world.far_cables[port - 2] = cable,
                    }
                    world.run(millis);
                    // A move that evens the load may be under way.
                    assert!(
                        millis < DEATH + 500 || world.run_until(50, World::all_flow).is_some(),
                        "{:?}",
                        world.changes
                    );
                    assert_eq!(world.failures(), 0, "{:?}", world.changes);
                }
            }
            world.recovers_within(DEATH + 500);
        },
    );
}

#[test]
fn no_stream_fails_while_cables_are_cut_in_turn() {
    survives_cuts(2500..6000);
}

#[test]
fn no_stream_fails_when_a_cable_is_cut_just_after_another_is_mended() {
    survives_cuts(0..1000);
}
