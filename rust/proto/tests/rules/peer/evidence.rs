// SPDX-License-Identifier: GPL-2.0

//! What is evidence about a server, and what is only about this node or the way there. The
//! events of InfiniBand are those that `cma.c` and `cm.c` raise.

use super::world::{address, server, Server, Status, World, GATEWAY, PORT, UNREACHABLE};
use super::{bereaved, connect_and_run, linked, refusing, simple};
use proto::cause::{cm, wc, Cause};
use proto::peer::{Change, Health};
use proto::settings::PeerSettings;
use proto::transport::Transport;
use proto::wire::Rejection;

const ENODEV: Cause = Cause::Local(-19);

/// A world on InfiniBand, with one link.
fn infiniband() -> World {
    let mut world = World::new(&[server(1)], PeerSettings::default());
    world.transport = Transport::InfiniBand;
    assert!(linked(connect_and_run(&mut world, PORT, 5000)));
    world
}

fn connect_with(world: &mut World, change: impl FnOnce(&mut super::world::Socket)) -> usize {
    let index = world.connect(PORT).unwrap();
    change(&mut world.sockets[index]);
    index
}

#[test]
fn on_infiniband_the_old_holders_answer_has_the_neighbour_asked_again() {
    // No listener; one that is bound to the VIP; one of ours on the wildcard.
    let rejections = [
        (8, [0; 12]),
        (28, [0; 12]),
        (28, Rejection::Absent.encode()),
    ];
    for (reason, data) in rejections {
        let mut world = infiniband();
        world.fail(0, Cause::Reset);
        let answer = Some(Cause::from_cm(cm::REJECTED, reason, &data));
        let index = connect_with(&mut world, |socket| socket.answer = answer);
        while world.forgotten == 0 {
            world.run(5);
            assert!(!matches!(world.sockets[index].status, Status::Failed(_)));
        }
        (world.servers[0], world.sockets[index].answer) = (server(2), None);
        world.run(100);
        assert_eq!(world.sockets[index].status, Status::Linked(0, 2));
    }
}

#[test]
fn a_closed_port_is_still_refused_there_and_the_subnet_is_not_flooded() {
    let mut world = infiniband();
    for _ in 0..100 {
        assert_eq!(
            connect_and_run(&mut world, 9, 50),
            Status::Failed(Cause::Refused)
        );
    }
    assert!((1..=11).contains(&world.forgotten), "{}", world.forgotten);
}

#[test]
fn a_subnet_administrators_error_is_not_the_servers() {
    for status in [-110, -22] {
        let mut world = World::new(&[server(1), server(2)], PeerSettings::default());
        let answer = Some(Cause::from_cm(cm::ROUTE_ERROR, status, &[]));
        let index = connect_with(&mut world, |socket| socket.answer = answer);
        world.run(5000);
        assert_eq!((world.changes.len(), world.peer.current()), (0, address(0)));
        // It would say the same of a server whose port has died, so both entries were doubted.
        assert!((0..2).all(|at| world.asked.contains(&(address(at), 2))));
        world.sockets[index].answer = None;
        world.run(1100);
        assert!(linked(world.sockets[index].status));
    }
}

#[test]
fn a_local_error_is_no_answer_of_a_lost_server() {
    let mut world = bereaved();
    let index = world.connect(PORT + 1).unwrap();
    world.sockets[index].handicap = Some(ENODEV);
    world.run(100);
    assert_eq!(world.sockets[index].status, Status::Failed(ENODEV));
    assert!(matches!(
        world.peer.health(),
        Health::Down {
            refusing: false,
            ..
        }
    ));
}

#[test]
fn a_local_port_that_is_down_is_waited_for_and_the_server_is_not_blamed() {
    let mut world = simple(1);
    world.fail(0, Cause::PortDown);
    let index = connect_with(&mut world, |socket| socket.handicap = Some(Cause::PortDown));
    world.run(10_000);
    world.sockets[index].handicap = None;
    world.drive(|peer, cx| peer.network_changed(cx));
    world.run(20);
    assert_eq!((world.count(linked), world.changes.len()), (1, 0));
}

#[test]
fn after_a_bond_fails_over_its_gid_is_waited_for_but_not_for_long() {
    for (late, connects) in [(300, true), (4000, false)] {
        let mut world = simple(1);
        world.fail(0, Cause::from_cm(cm::ADDR_CHANGE, 0, &[]));
        let index = connect_with(&mut world, |socket| socket.handicap = Some(ENODEV));
        world.run(late);
        world.sockets[index].handicap = None;
        world.run(1000);
        assert_eq!(linked(world.sockets[index].status), connects);
    }
}

#[test]
fn a_new_ipoib_queue_pair_is_no_move_and_a_new_gid_is() {
    let (mut world, mut mac) = (infiniband(), [1; 32]);
    for (byte, links) in [(0, 1), (3, 1), (19, 0)] {
        mac[byte] = 0x80;
        world.drive(|peer, cx| peer.neighbour(cx, address(0), 2, mac));
        world.run(20);
        assert_eq!(world.count(linked), links);
    }
}

#[test]
fn a_move_between_two_adapters_of_one_node_is_no_loss() {
    for transport in [Transport::Roce, Transport::InfiniBand] {
        let mut world = World::new(&[server(1)], PeerSettings::default());
        world.transport = transport;
        connect_and_run(&mut world, PORT, 5000);
        world.changes.clear();
        world.servers[0] = server(1).map(|server| Server {
            adapter: Some(7),
            ..server
        });
        world.announce(0);
        assert_eq!(
            (world.peer.health(), world.peer.moved_within_node()),
            (Health::Unknown, None)
        );
        world.run(5000);
        assert_eq!(world.count(linked), 0);
        assert_eq!(
            (world.peer.health(), world.peer.moved_within_node()),
            (Health::Up, Some(true))
        );
        assert_eq!(connect_and_run(&mut world, PORT, 20), Status::Linked(0, 1));
        assert_eq!((world.changes.len(), world.peer.stats().losses), (0, 0));
    }
}

#[test]
fn news_of_a_fallback_does_not_move_a_peer_whose_server_was_never_lost() {
    let mut world = World::new(&[server(1), server(2)], PeerSettings::default());
    world.announce(1);
    connect_and_run(&mut world, PORT, 5000);
    world.servers[0] = server(1).map(|server| Server {
        adapter: Some(7),
        ..server
    });
    world.announce(0);
    world.servers[1] = server(3);
    world.announce(1);
    world.run(100);
    assert_eq!(
        (world.peer.health(), world.peer.current()),
        (Health::Up, address(0))
    );
}

#[test]
fn a_move_to_another_node_is_reported_with_no_connect() {
    for standby in [server(2), refusing(2)] {
        let mut world = simple(2);
        world.servers[0] = standby;
        world.announce(0);
        world.run(10);
        let expected = [Change::Down(UNREACHABLE), Change::TornDown];
        assert_eq!(world.changes, expected.map(|change| (change, address(0))));
        assert_eq!(world.peer.moved_within_node(), Some(false));
    }
}

#[test]
fn every_neighbour_that_a_link_uses_is_kept_and_then_asked_again() {
    let mut world = World::new(&[server(1)], PeerSettings::default());
    let hops = [(address(0), 2), (address(0), 3), (GATEWAY, 4)];
    for (neighbour, interface) in hops {
        (world.interface, world.gateway) = (interface, (neighbour == GATEWAY).then_some(9));
        connect_and_run(&mut world, PORT, 20);
    }
    for (holder, millis) in [(server(1), 10_000), (None, 3000)] {
        world.asked.clear();
        world.servers[0] = holder;
        world.run(millis);
        assert!(
            hops.iter().all(|hop| world.asked.contains(hop)),
            "{:?}",
            world.asked
        );
    }
}

#[test]
fn a_new_gateway_ends_only_the_links_that_fall_silent_and_blames_no_server() {
    for mute in [false, true] {
        let mut world = World::new(&[server(1)], PeerSettings::default());
        world.gateway = Some(8);
        connect_and_run(&mut world, PORT, 5000);
        world.sockets[0].mute = mute;
        world.run(700);
        world.drive(|peer, cx| peer.neighbour(cx, GATEWAY, 2, [9; 32]));
        world.run(5000);
        let expected = if mute {
            Status::Failed(Cause::Gateway)
        } else {
            Status::Linked(0, 1)
        };
        assert_eq!(
            (world.sockets[0].status, world.peer.stats().losses),
            (expected, 0)
        );
    }
}

#[test]
fn contention_postpones_a_death_by_half_a_minute_at_most() {
    let mut world = simple(2);
    (world.contended, world.servers[0]) = (true, None);
    world.run(31_000);
    assert_eq!((world.count(linked), world.changes.len()), (2, 0));
    world.run(2500);
    assert_eq!(world.sockets[1].status, Status::Failed(Cause::Heartbeat));
}

#[test]
fn contention_excuses_a_stall_but_not_a_link_that_has_spent_its_retries() {
    for (cause, losses) in [
        (Cause::Stalled, 0),
        (Cause::Completion(wc::RETRY_EXCEEDED), 1),
    ] {
        let mut world = simple(1);
        (world.contended, world.servers[0]) = (true, None);
        world.run(4000);
        world.fail(0, cause);
        assert_eq!(world.peer.stats().losses, losses);
    }
}

#[test]
fn contention_excuses_unanswered_attempts_for_half_a_minute_after_any_answer() {
    let mut world = simple(0);
    world.contended = true;
    for (silence, losses) in [(20, 0), (20, 0), (40, 1)] {
        for _ in 0..silence / 10 {
            let index = world.connect(PORT).unwrap();
            world.sockets[index].ignored = true;
            world.run(10_000);
            world.fail(index, Cause::Timeout);
        }
        assert_eq!(world.peer.stats().losses, losses);
        assert!(linked(connect_and_run(&mut world, PORT, 5000)));
        world.fail(world.sockets.len() - 1, Cause::Abort);
    }
}

#[test]
fn contention_postpones_no_death_on_an_adapter() {
    let mut world = simple(0);
    world.preemptible = false;
    world.connect(PORT).unwrap();
    world.run(1000);
    (world.contended, world.servers[0]) = (true, None);
    world.run(3000);
    assert_eq!(world.sockets[0].status, Status::Failed(Cause::Heartbeat));
}

#[test]
fn a_starved_client_blames_its_server_only_once_it_has_run() {
    let mut world = simple(2);
    (world.starved, world.servers[0]) = (true, None);
    world.run(20_000);
    world.fail(0, Cause::Completion(wc::RETRY_EXCEEDED));
    assert_eq!((world.count(linked), world.changes.len()), (1, 0));
    world.starved = false;
    world.run(2900);
    assert_eq!(world.sockets[1].status, Status::Failed(Cause::Heartbeat));

    let mut world = World::new(&[None], PeerSettings::default());
    world.starved = true;
    connect_and_run(&mut world, PORT, 10_000);
    assert_eq!(world.peer.stats().losses, 0);
}
