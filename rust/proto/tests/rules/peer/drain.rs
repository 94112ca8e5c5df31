// SPDX-License-Identifier: GPL-2.0

//! Planned moves. Each peer has a fallback that would take a connect, and must not get one.

use super::world::{address, server, Status, World, PORT};
use super::{connect_and_run, established, linked, refusing};
use crate::for_all;
use proto::cause::{cm, Cause};
use proto::peer::Change;
use proto::settings::PeerSettings;

const FALLBACK: u8 = 9;

/// A world whose first server has just begun to drain, and has told so many `links`.
fn drained(links: usize) -> World {
    let mut world = established(
        &[server(1), server(FALLBACK)],
        PeerSettings::default(),
        links,
    );
    world.drain(Some(1));
    world
}

#[test]
fn links_stay_and_connects_wait_until_an_undo() {
    for links in [0, 2] {
        let mut world = drained(links);
        let waiter = world.connect(PORT).unwrap();
        world.run(20_000);
        assert_eq!(world.count(linked), links);
        assert_eq!(world.changes, [(Change::Draining, address(0))]);
        world.drain(None);
        world.run(if links > 0 { 20 } else { 1020 });
        assert_eq!(world.sockets[waiter].status, Status::Linked(0, 1));
        assert_eq!(world.changes[1], (Change::DrainEnded, address(0)));
    }
}

#[test]
fn a_crowd_asks_the_old_holder_once_a_second() {
    let mut world = drained(1);
    let before = world.peer.stats().attempts;
    for _ in 0..100 {
        world.connect(PORT).unwrap();
    }
    world.run(10_500);
    assert_eq!(world.peer.stats().attempts - before, 10);
}

#[test]
fn a_connect_reaches_the_new_holder_at_once_however_long_each_step_takes() {
    let steps = (0usize..2, 20u32..4000, 0u32..4000, 0u32..4000);
    for_all(200, steps, |(links, stopping, moving, starting)| {
        let mut world = drained(links);
        let waiter = world.connect(PORT).unwrap();
        world.run(stopping);
        world.servers[0] = None;
        world.run(moving);
        world.servers[0] = refusing(2);
        world.announce(0);
        world.run(starting);
        world.servers[0] = server(2);
        world.run(150);
        assert_eq!(world.sockets[waiter].status, Status::Linked(0, 2));
        assert!(!world.peer.is_draining());
        assert_eq!(world.peer.stats().switches, 0);
    });
}

#[test]
fn a_port_whose_link_ended_in_the_drain_is_awaited_after_another_serves() {
    let mut world = drained(1);
    let other = world.connect(PORT + 1).unwrap();
    world.fail(0, Cause::Reset);
    world.servers[0] = server(2);
    world.announce(0);
    world.run(100);
    assert_eq!(world.sockets[other].status, Status::Linked(0, 2));
    world.servers = vec![refusing(2), None];
    let status = connect_and_run(&mut world, PORT, 5000);
    assert!(!matches!(status, Status::Failed(_)), "{status:?}");
}

#[test]
fn a_move_that_is_not_announced_is_looked_for() {
    let mut world = drained(1);
    world.servers[0] = server(2);
    world.run(1000);
    assert!(world.forgotten >= 4, "{}", world.forgotten);
}

#[test]
fn a_fallback_is_tried_in_time_if_no_holder_comes() {
    let mut world = drained(1);
    world.servers[0] = None;
    let waiter = world.connect(PORT).unwrap();
    world.run(15_000);
    assert_eq!(world.count(linked), 0);
    world.run(10_000);
    assert_eq!(world.sockets[waiter].status, Status::Linked(1, FALLBACK));
}

#[test]
fn an_operator_can_still_order_the_next_address() {
    let mut world = drained(1);
    world.drive(|peer, cx| peer.failover(cx));
    let status = connect_and_run(&mut world, PORT, 100);
    assert_eq!(status, Status::Linked(1, FALLBACK));
}

#[test]
fn an_undo_brings_refusals_back() {
    let mut world = drained(1);
    world.servers[1] = refusing(FALLBACK);
    let waiter = world.connect(PORT - 1).unwrap();
    world.drain(None);
    world.run(100);
    assert_eq!(world.sockets[waiter].status, Status::Failed(Cause::Refused));
}

#[test]
fn a_listener_that_only_says_so_holds_up_no_other_port() {
    let mut world = drained(1);
    world.draining = None;
    assert_eq!(
        connect_and_run(&mut world, PORT + 1, 20),
        Status::Linked(0, 1)
    );

    let mut world = drained(1);
    world.servers[0] = None;
    world.run(3000);
    let status = connect_and_run(&mut world, PORT + 1, 2100);
    assert_eq!(status, Status::Linked(1, FALLBACK));
}

#[test]
fn nothing_leads_to_a_fallback_while_the_address_is_between_holders() {
    let mut world = drained(1);
    world.announce(1);
    world.servers[0] = None;
    world.run(14_000);
    world.servers[1] = server(FALLBACK + 1);
    world.announce(1);
    let waiter = world.connect(PORT).unwrap();
    world.sockets[waiter].handicap = Some(Cause::Cm {
        event: cm::ROUTE_ERROR,
        status: -110,
    });
    let before = world.peer.stats().attempts;
    world.run(500);
    assert!(world.peer.stats().attempts - before <= 1);
    assert_eq!(world.peer.current(), address(0));
}
