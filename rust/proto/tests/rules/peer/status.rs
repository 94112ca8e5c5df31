// SPDX-License-Identifier: GPL-2.0

//! What a peer reports agrees with where its links are.

use super::world::{address, server, Status, World, PORT};
use super::{bereaved, connect_and_run, established, refusing};
use crate::for_all;
use proptest::collection::vec;
use proto::cause::Cause;
use proto::peer::{Change, Health};
use proto::settings::PeerSettings;

/// The first server's service has stopped under one link, and another link has gone to the second.
fn split() -> World {
    let mut world = established(&[server(1), server(2)], PeerSettings::default(), 1);
    world.servers[0] = refusing(1);
    assert_eq!(connect_and_run(&mut world, PORT, 500), Status::Linked(1, 2));
    world.servers[0] = server(1);
    world
}

fn links(world: &World) -> Vec<usize> {
    world
        .peer
        .address_statuses()
        .map(|status| status.links)
        .collect()
}

#[test]
fn connects_stay_at_a_fallback_that_took_over_from_a_refusal() {
    let mut world = split();
    assert_eq!(
        world.changes,
        [(Change::Switched(Some(Cause::Refused)), address(1))]
    );
    assert_eq!(connect_and_run(&mut world, PORT, 500), Status::Linked(1, 2));
    assert_eq!(
        (links(&world), world.peer.stats().switches),
        (vec![1, 2], 1)
    );
}

#[test]
fn a_port_that_only_a_fallback_serves_moves_no_other_connect() {
    let mut world = established(&[server(1), server(2)], PeerSettings::default(), 1);
    world.servers[0] = refusing(1);
    assert_eq!(
        connect_and_run(&mut world, PORT + 1, 500),
        Status::Linked(1, 2)
    );
    assert_eq!(
        (world.peer.current(), links(&world)),
        (address(0), vec![1, 1])
    );
}

#[test]
fn the_loss_of_an_address_that_is_not_current_is_reported() {
    let mut world = split();
    world.changes.clear();
    world.servers[0] = None;
    world.run(5000);
    assert_eq!(
        world.changes,
        [(Change::AddressLost(Cause::Heartbeat), address(0))]
    );
    let first = world.peer.address_statuses().next().unwrap();
    assert_eq!(
        (first.reachable, first.cause, world.peer.health()),
        (Some(false), Some(Cause::Heartbeat), Health::Up)
    );
}

#[test]
fn a_failover_to_an_address_that_has_links_leaves_the_peer_up() {
    let mut world = split();
    world.drive(|peer, cx| peer.failover(cx));
    world.run(100);
    assert_eq!(
        (world.peer.health(), world.peer.current(), links(&world)),
        (Health::Up, address(0), vec![1, 0])
    );
}

#[test]
fn a_servers_return_is_noticed_with_no_connect() {
    let mut world = bereaved();
    world.servers[0] = refusing(2);
    world.run(10_000);
    assert!(matches!(world.peer.health(), Health::Down { .. }));
    world.servers[0] = server(2);
    world.run(5100);
    let stats = world.peer.stats();
    assert_eq!((world.peer.health(), stats.outages.0), (Health::Up, 1));
    assert_eq!(stats.outages_within, [0, 0, 0, 0, 0, 0, 0, 1, 1, 1]);
}

#[test]
fn no_probe_undoes_an_operators_failover() {
    let mut world = established(&[server(1), None], PeerSettings::default(), 1);
    world.drive(|peer, cx| peer.failover(cx));
    world.run(60_000);
    assert_eq!(world.peer.current(), address(1));
}

#[test]
fn whatever_happens_the_report_agrees_with_the_links() {
    for_all(300, vec((0..7u8, 0..3usize, 0..3000u32), 1..25), |steps| {
        let mut world = World::new(&[server(1), server(2), server(3)], PeerSettings::default());
        let (mut number, mut in_use, mut told) = (3, address(0), 0);
        for (what, at, millis) in steps {
            match (what, world.servers[at]) {
                (0, _) => world.servers[at] = None,
                (1, Some(old)) => world.servers[at] = refusing(old.number),
                (2, Some(old)) => world.servers[at] = server(old.number),
                (1 | 2, None) => {
                    number += 1;
                    world.servers[at] = server(number);
                }
                (3, _) => world.drive(|peer, cx| peer.failover(cx)),
                _ => drop(world.connect(PORT + u16::from(what == 4))),
            }
            world.run(millis + 20);
            // Lets the sockets carry out what the peer has just ordered.
            world.obey();
            for (at, status) in world.peer.address_statuses().enumerate() {
                let real =
                    world.count(|status| matches!(status, Status::Linked(place, _) if place == at));
                assert_eq!(status.links, real);
            }
            // A reader of the events alone knows the address in use.
            for (change, ip) in world.changes.drain(..) {
                if matches!(
                    change,
                    Change::Up(_) | Change::Switched(_) | Change::Failback
                ) {
                    told += u64::from(std::mem::replace(&mut in_use, ip) != ip);
                }
            }
            assert_eq!(world.peer.stats().switches, told);
            if world.peer.health() == Health::Up {
                assert_eq!(world.peer.current(), in_use);
            }
        }
    });
}
