// SPDX-License-Identifier: GPL-2.0

//! Peers, against simulated servers. Ports below `PORT` are never served.

mod callers;
mod drain;
mod evidence;
mod rails;
mod status;
mod world;

use crate::for_all;
use crate::timing::tuned;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::cause::{wc, Cause, Ending};
use proto::peer::{Addresses, Change, Health, JoinError};
use proto::settings::{PeerSettings, Setting};
use proto::time::Duration;
use proto::transport::Transport;
use world::{address, server, Server, Status, World, PORT, UNREACHABLE};

fn linked(status: Status) -> bool {
    matches!(status, Status::Linked(..))
}

fn trying(status: Status) -> bool {
    matches!(status, Status::Trying(..))
}

fn refusing(number: u8) -> Option<Server> {
    Some(Server {
        number,
        listening: false,
        adapter: None,
    })
}

/// A world whose `links` sockets have been up for a while.
fn established(servers: &[Option<Server>], settings: PeerSettings, links: usize) -> World {
    let mut world = World::new(servers, settings);
    for _ in 0..links {
        world.connect(PORT).unwrap();
    }
    world.run(5000);
    assert_eq!(world.count(linked), links);
    world.changes.clear();
    world
}

fn simple(links: usize) -> World {
    established(&[server(1)], PeerSettings::default(), links)
}

/// A world whose only server has died, and been given up.
fn bereaved() -> World {
    let mut world = simple(1);
    world.servers[0] = None;
    world.run(3000);
    assert_eq!(world.sockets[0].status, Status::Failed(Cause::Heartbeat));
    world
}

fn connect_and_run(world: &mut World, port: u16, millis: u32) -> Status {
    let index = world.connect(port).unwrap();
    world.run(millis);
    world.sockets[index].status
}

#[test]
fn a_silent_death_fails_every_link_at_once_within_three_seconds() {
    for_all(20, 0u32..500, |phase| {
        let mut world = simple(20);
        world.run(phase);
        world.servers[0] = None;
        world.watchdog(
            2900,
            |world| assert!([0, 20].contains(&world.count(linked))),
        );
        assert_eq!(
            world.count(|status| status == Status::Failed(Cause::Heartbeat)),
            20
        );
        let expected = [Change::Down(Cause::Heartbeat), Change::TornDown];
        assert_eq!(world.changes, expected.map(|change| (change, address(0))));
        assert_eq!(world.forgotten, 1);
    });
}

#[test]
fn a_link_that_ends_well_leaves_at_once_unless_its_server_is_lost() {
    let mut world = simple(2);
    let [early, late] = [0, 1].map(|index| world.sockets[index].id);
    world.drive(|peer, cx| peer.handle_ending(cx, early, Ending::Clean, None));
    assert!(!world.peer.has_member(early));

    world.drive(|peer, cx| peer.abort(cx));
    world.drive(|peer, cx| peer.handle_ending(cx, late, Ending::Clean, None));
    let torn_down = (Change::TornDown, address(0));
    assert!(!world.changes.contains(&torn_down));
    world.drive(|peer, cx| peer.leave(cx, late));
    assert!(world.changes.contains(&torn_down));
}

#[test]
fn the_heartbeats_of_a_calm_crowd_look_at_one_link() {
    let mut world = simple(300);
    world::LOOKS.set(0);
    world.run(10_000);
    assert!((20..100).contains(&world::LOOKS.get()));
}

/// So many links, whose server was cut off for 2 s from `phase` on and has been back for 5 s.
fn after_a_short_cut(links: usize, phase: u32) -> World {
    let mut world = simple(links);
    world.run(phase);
    world.servers[0] = None;
    world.run(2000);
    world.servers[0] = server(1);
    world.run(5000);
    world
}

#[test]
fn a_calm_crowd_outlives_a_short_cut_and_the_loss_of_the_link_that_is_asked() {
    for_all(20, 0u32..500, |phase| {
        let mut world = after_a_short_cut(20, phase);
        for index in (0..20).rev() {
            world.sockets[index].mute = true;
            world.run(4000);
            world.sockets[index].mute = false;
        }
        assert_eq!((world.count(linked), world.changes.len()), (20, 0));
    });
}

#[test]
fn a_cut_shorter_than_the_death_timeout_fails_nothing() {
    for_all(20, 0u32..500, |phase| {
        let world = after_a_short_cut(3, phase);
        assert_eq!((world.count(linked), world.changes.len()), (3, 0));
    });
}

#[test]
fn one_mute_link_does_not_condemn_its_server() {
    for mute in 0..3 {
        let mut world = simple(3);
        world.sockets[mute].mute = true;
        world.run(20_000);
        assert_eq!(world.count(linked), 3);
    }
}

#[test]
fn a_client_that_was_frozen_does_not_blame_its_server() {
    let mut world = simple(1);
    world.sockets[0].mute = true;
    world.run(600);
    world.now = world.now + Duration::from_secs(30);
    world.drive(|_, _| ());
    world.sockets[0].mute = false;
    world.run(5000);
    assert_eq!((world.count(linked), world.peer.health()), (1, Health::Up));
}

#[test]
fn links_that_ended_during_a_freeze_fail_alone() {
    let mut world = simple(2);
    world
        .sockets
        .iter_mut()
        .for_each(|socket| socket.mute = true);
    world.now = world.now + Duration::from_secs(30);
    world.drive(|_, _| ());
    world.run(3000);
    assert_eq!((world.count(linked), world.changes.len()), (0, 0));
    // If the server has died after all, a connect finds that out.
    world.servers[0] = None;
    connect_and_run(&mut world, PORT, 3000);
    assert_eq!(world.peer.stats().losses, 1);
}

#[test]
fn evidence_about_one_link_fails_that_link_alone() {
    for cause in [
        Cause::Reset,
        UNREACHABLE,
        Cause::Completion(wc::RETRY_EXCEEDED),
    ] {
        let mut world = simple(3);
        world.fail(0, cause);
        world.run(5000);
        assert_eq!((world.count(linked), world.changes.len()), (2, 0));
    }
}

#[test]
fn unreachable_with_another_hardware_address_fails_every_link() {
    let mut world = simple(3);
    world.servers[0] = server(2);
    world.fail(0, UNREACHABLE);
    world.run(5);
    assert_eq!(
        world.count(|status| status == Status::Failed(UNREACHABLE)),
        3
    );
    assert_eq!(connect_and_run(&mut world, PORT, 20), Status::Linked(0, 2));
}

#[test]
fn a_changed_neighbour_fails_the_links_that_no_event_will() {
    let mut world = World::new(&[server(1)], PeerSettings::default());
    world.transport = Transport::Iwarp;
    connect_and_run(&mut world, PORT, 100);
    world.servers[0] = server(2);
    world.announce(0);
    world.run(5);
    assert_eq!(world.sockets[0].status, Status::Failed(Cause::Neighbour));
}

#[test]
fn a_new_server_at_the_address_ends_the_old_links() {
    let mut world = simple(2);
    world.servers[0] = server(2);
    assert_eq!(connect_and_run(&mut world, PORT, 30), Status::Linked(0, 2));
    assert_eq!(
        world.count(|status| status == Status::Failed(Cause::Replaced)),
        2
    );
    assert_eq!(world.peer.health(), Health::Up);
}

#[test]
fn another_name_at_another_port_ends_only_the_links_that_do_not_answer() {
    for (holder, left) in [(1, 2), (2, 0)] {
        let mut world = established(&[server(1)], tuned(&[(Setting::Heartbeat, 0)]).unwrap(), 2);
        let stranger = world.connect(PORT + 1).unwrap();
        world.servers[0] = server(2);
        world.run(30);
        assert_eq!(world.sockets[stranger].status, Status::Linked(0, 2));
        world.servers[0] = server(holder);
        world.run(3000);
        assert_eq!(world.count(|status| status == Status::Linked(0, 1)), left);
        assert_eq!(world.peer.stats().losses, 0);
    }
}

#[test]
fn without_heartbeats_a_sockets_own_deadline_fails_it_alone() {
    let mut world = established(&[server(1)], tuned(&[(Setting::Heartbeat, 0)]).unwrap(), 2);
    world.run(60_000);
    world.fail(0, Cause::Stalled);
    world.run(5);
    assert_eq!((world.count(linked), world.peer.health()), (1, Health::Up));
}

#[test]
fn without_heartbeats_exhausted_retries_lose_the_server() {
    let mut world = established(&[server(1)], tuned(&[(Setting::Heartbeat, 0)]).unwrap(), 2);
    world.servers[0] = None;
    world.run(60_000);
    assert_eq!(world.count(linked), 2);
    world.fail(0, Cause::Completion(wc::RETRY_EXCEEDED));
    world.run(5);
    assert_eq!(world.count(linked), 0);
}

#[test]
fn a_thousand_waiters_make_one_probe_at_a_time_and_return_spread_out() {
    let mut world = bereaved();
    for _ in 0..1000 {
        world.connect(PORT).unwrap();
    }
    world.watchdog(10_000, |world| assert!(world.count(trying) <= 1));
    assert!(world.peer.stats().attempts < 10);
    world.servers[0] = server(2);
    world.announce(0);
    world.run(500);
    assert!((400..600).contains(&world.count(linked)));
    world.run(700);
    assert_eq!(world.count(linked), 1000);
    let kinds: Vec<_> = world.changes.iter().map(|(change, _)| *change).collect();
    assert!(matches!(
        kinds[..],
        [Change::Down(_), Change::TornDown, Change::Up(Some(_))]
    ));
}

/// A connect to each of `ports` has begun, and the peer is not polled again.
fn crowd_between_polls(ports: impl Iterator<Item = u16>) -> World {
    let mut world = simple(0);
    for port in ports {
        world.connect(port).unwrap();
    }
    world.between_polls = true;
    world
}

#[test]
fn a_crowd_connects_sixteen_at_a_time_without_waiting_for_a_poll() {
    let mut world = crowd_between_polls((0..500).map(|_| PORT));
    world.watchdog(2000, |world| assert!(world.count(trying) <= 16));
    assert_eq!(world.count(linked), 500);
}

#[test]
fn a_crowd_is_refused_without_waiting_for_a_poll() {
    let mut world = crowd_between_polls((0..500).map(|_| PORT - 1));
    world.watchdog(2000, |world| assert!(world.count(trying) <= 16));
    assert_eq!(world.count(|it| it == Status::Failed(Cause::Refused)), 500);
}

#[test]
fn a_turn_is_not_passed_over_an_older_waiter() {
    let mut world = crowd_between_polls((0..100).map(|index| PORT + u16::from(index == 40)));
    world.run(500);
    assert_eq!(world.count(linked), 40);
    world.between_polls = false;
    world.drive(|_, _| ());
    world.run(500);
    assert_eq!(world.count(linked), 100);
}

#[test]
fn no_turn_is_passed_on_once_the_server_is_slow() {
    let mut world = crowd_between_polls((0..100).map(|_| PORT));
    world.obey();
    world.now = world.now + world.peer.settings().attempt_timeout() / 2;
    world.run(100);
    assert_eq!(world.count(linked), 16);
}

#[test]
fn a_crowd_does_not_swamp_a_slow_server() {
    for service in [50, 150, 400, 900] {
        let mut world = World::new(&[server(1)], tuned(&[(Setting::Connect, 600_000)]).unwrap());
        world.service = Duration::from_millis(service);
        for _ in 0..100 {
            world.connect(PORT).unwrap();
        }
        world.run(200 * service);
        assert_eq!(world.count(linked), 100, "{service} ms for each");
        assert_eq!(world.peer.stats().losses, 0);
    }
}

#[test]
fn a_port_that_hangs_does_not_keep_its_server_from_others() {
    let mut world = World::new(&[server(1)], PeerSettings::default());
    connect_and_run(&mut world, PORT, 20);
    for _ in 0..100 {
        let index = world.connect(PORT + 1).unwrap();
        world.sockets[index].ignored = true;
    }
    assert_eq!(
        connect_and_run(&mut world, PORT, 2100),
        Status::Linked(0, 1)
    );
    world.run(5000);
    assert_eq!(connect_and_run(&mut world, PORT, 20), Status::Linked(0, 1));
}

#[test]
fn a_waiter_that_cannot_connect_does_not_keep_the_probe() {
    let mut world = bereaved();
    let stuck = world.connect(PORT).unwrap();
    world.sockets[stuck].handicap = Some(Cause::Local(-19));
    world.servers[0] = server(2);
    assert_eq!(connect_and_run(&mut world, PORT, 100), Status::Linked(0, 2));
}

#[test]
fn a_change_in_the_network_cuts_any_backoff_short() {
    for_all(30, 0u32..20_000, |outage| {
        let mut world = bereaved();
        connect_and_run(&mut world, PORT, outage);
        world.servers[0] = server(2);
        world.announce(0);
        assert_eq!(world.announcements, 1);
        world.run(30);
        assert_eq!(world.sockets[1].status, Status::Linked(0, 2));
    });
}

#[test]
fn a_refusal_is_waited_out_only_on_a_port_that_had_a_link() {
    let mut world = bereaved();
    world.servers[0] = refusing(2);
    assert!(!matches!(
        connect_and_run(&mut world, PORT, 10_000),
        Status::Failed(_)
    ));
    assert!(world.peer.stats().attempts < 30);
    assert_eq!(
        connect_and_run(&mut world, 9, 20),
        Status::Failed(Cause::Refused)
    );
    world.servers[0] = server(2);
    world.run(1050);
    assert_eq!(world.sockets[1].status, Status::Linked(0, 2));
    world.servers[0] = refusing(2);
    assert_eq!(
        connect_and_run(&mut world, PORT, 20),
        Status::Failed(Cause::Refused)
    );
}

#[test]
fn a_service_that_never_returns_is_refused_promptly_in_the_end() {
    let mut world = bereaved();
    world.servers[0] = refusing(2);
    assert_eq!(
        connect_and_run(&mut world, PORT, 31_000),
        Status::Failed(Cause::Timeout)
    );
    assert_eq!(
        connect_and_run(&mut world, PORT, 20),
        Status::Failed(Cause::Refused)
    );
}

#[test]
fn a_refusing_address_is_passed_over_at_once() {
    let mut world = World::new(
        &[refusing(1), refusing(2), server(3)],
        PeerSettings::default(),
    );
    assert_eq!(connect_and_run(&mut world, PORT, 50), Status::Linked(2, 3));
    assert_eq!(
        connect_and_run(&mut world, 9, 50),
        Status::Failed(Cause::Refused)
    );
    assert_eq!(world.peer.stats().losses, 0);
}

#[test]
fn impatient_callers_still_get_past_a_dead_address() {
    let mut world = World::new(
        &[None, server(2)],
        tuned(&[(Setting::Connect, 500)]).unwrap(),
    );
    let results = [(); 6].map(|()| connect_and_run(&mut world, PORT, 510));
    assert_eq!(results[5], Status::Linked(1, 2));
}

#[test]
fn failback_waits_for_steady_health_and_moves_only_new_connects() {
    for (failback, expected) in [(0, Status::Linked(1, 2)), (3000, Status::Linked(0, 1))] {
        let settings = tuned(&[(Setting::Failback, failback)]).unwrap();
        let mut world = established(&[None, server(2)], settings, 1);
        for flapping in [server(1), refusing(1), server(1), None, server(1)] {
            world.servers[0] = flapping;
            world.run(2500);
            assert_eq!(world.peer.current(), address(1));
        }
        world.run(2500);
        assert_eq!(connect_and_run(&mut world, PORT, 20), expected);
        assert_eq!(world.sockets[0].status, Status::Linked(1, 2));
    }
}

#[test]
fn an_operator_can_fail_over_abort_and_resume() {
    let mut world = established(&[server(1), server(2)], PeerSettings::default(), 1);
    world.drive(|peer, cx| peer.failover(cx));
    assert_eq!(connect_and_run(&mut world, PORT, 20), Status::Linked(1, 2));
    assert_eq!(world.sockets[0].status, Status::Failed(Cause::Failover));
    world.connect(PORT).unwrap();
    world.drive(|peer, cx| peer.abort(cx));
    world.run(5);
    assert_eq!(
        world.count(|status| status == Status::Failed(Cause::Abort)),
        2
    );
    assert_eq!(world.connect(PORT), Err(JoinError::Aborted));
    world.drive(|peer, cx| peer.resume(cx));
    assert!(linked(connect_and_run(&mut world, PORT, 20)));
}

#[test]
fn a_link_to_a_removed_address_stays_and_is_still_watched() {
    let mut world = established(&[server(1), server(2)], PeerSettings::default(), 1);
    let addresses = Addresses::new(address(1)).unwrap();
    world.drive(|peer, cx| peer.configure(cx, addresses, PeerSettings::default()));
    assert_eq!(
        connect_and_run(&mut world, PORT, 5000),
        Status::Linked(1, 2)
    );
    assert_eq!(world.count(linked), 2);
    world.servers[0] = None;
    world.run(3000);
    assert_eq!((world.count(linked), world.peer.health()), (1, Health::Up));
}

#[test]
fn backoff_keeps_growing_while_links_connect_but_carry_nothing() {
    let mut world = simple(1);
    world.sockets[0].mute = true;
    let waits = [(); 9].map(|()| {
        while world.count(linked) > 0 {
            world.run(5);
        }
        let (index, start) = (world.connect(PORT).unwrap(), world.now);
        world.sockets[index].mute = true;
        world.run(1100);
        (world.sockets[index].changed - start).as_millis()
    });
    assert!(waits[0] < 30 && waits[8] >= 500, "{waits:?}");
}

#[derive(Clone, Debug)]
enum Upset {
    Connect(u16),
    Break(usize, Cause),
    Replace(usize, Option<Server>),
    Announce(usize),
    Failover,
    AbortAndResume,
}

fn upsets() -> impl Strategy<Value = (Upset, u32)> {
    let servers = prop_oneof![
        Just(None),
        (1u8..4).prop_map(server),
        (1u8..4).prop_map(refusing)
    ];
    let causes = prop_oneof![Just(Cause::Reset), Just(UNREACHABLE), Just(Cause::Stalled)];
    let upsets = prop_oneof![
        6 => (PORT - 1..PORT + 2).prop_map(Upset::Connect),
        2 => (any::<usize>(), causes).prop_map(|(index, cause)| Upset::Break(index, cause)),
        4 => (0usize..3, servers).prop_map(|(at, server)| Upset::Replace(at, server)),
        2 => (0usize..3).prop_map(Upset::Announce),
        1 => Just(Upset::Failover),
        1 => Just(Upset::AbortAndResume),
    ];
    (upsets, prop_oneof![0u32..20, 0u32..4000])
}

#[test]
fn after_any_upsets_the_one_live_server_is_found_and_no_dead_link_remains() {
    for_all(
        150,
        (vec(upsets(), 0..40), 0usize..3),
        |(upsets, survivor)| {
            let mut world = World::new(&[server(1), server(2), server(3)], PeerSettings::default());
            let (start, count) = (world.now, upsets.len() as u64);
            for (upset, pause) in upsets {
                match upset {
                    Upset::Connect(port) => drop(world.connect(port)),
                    Upset::Break(_, _) if world.sockets.is_empty() => {}
                    Upset::Break(index, cause) => world.fail(index % world.sockets.len(), cause),
                    Upset::Replace(at, server) => world.servers[at] = server,
                    Upset::Announce(at) => world.announce(at),
                    Upset::Failover => world.drive(|peer, cx| peer.failover(cx)),
                    Upset::AbortAndResume => world.drive(|peer, cx| {
                        peer.abort(cx);
                        peer.resume(cx);
                    }),
                }
                world.run(pause);
            }
            world.servers = vec![None; 3];
            world.servers[survivor] = server(9);
            assert_eq!(
                connect_and_run(&mut world, PORT, 30_000),
                Status::Linked(survivor, 9)
            );
            let settled = |status| {
                matches!(status, Status::Failed(_)) || status == Status::Linked(survivor, 9)
            };
            assert_eq!(world.count(settled), world.sockets.len());

            let seconds = (world.now - start).as_millis() / 1000;
            assert!(world.peer.stats().attempts <= 30 * count + 6 * seconds);
            let edges = world
                .changes
                .iter()
                .filter(|change| change.0 != Change::TornDown);
            let downs: Vec<_> = edges
                .map(|change| matches!(change.0, Change::Down(_)))
                .collect();
            assert!(!downs.windows(2).any(|pair| pair == [true, true]));
            (0..world.sockets.len()).for_each(|index| world.fail(index, Cause::Reset));
            assert!(world.peer.is_unused());
        },
    );
}

/// How many attempts a connect takes to fail, if each ends with `cause`.
fn attempts_until_failure(cause: Cause) -> u64 {
    let mut world = World::new(&[server(1)], PeerSettings::default());
    let index = world.connect(PORT).unwrap();
    world.sockets[index].handicap = Some(cause);
    world.run(200);
    assert_eq!(world.sockets[index].status, Status::Failed(cause));
    world.peer.stats().attempts
}

#[test]
fn a_rejection_with_no_reason_is_tried_once_more() {
    assert_eq!(attempts_until_failure(Cause::Declined), 2);
    assert_eq!(attempts_until_failure(Cause::Refused), 1);
}

#[test]
fn an_unreachable_route_fails_at_once() {
    assert_eq!(attempts_until_failure(Cause::Local(-113)), 1);
}

#[test]
fn a_small_crowd_returns_within_two_milliseconds_for_each_waiter() {
    let mut world = bereaved();
    for _ in 0..200 {
        world.connect(PORT).unwrap();
    }
    world.run(10_000);
    world.servers[0] = server(2);
    world.announce(0);
    world.run(200);
    assert!((70..130).contains(&world.count(linked)));
    world.run(250);
    assert_eq!(world.count(linked), 200);
}
