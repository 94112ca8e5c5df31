// SPDX-License-Identifier: GPL-2.0

//! One caller's connects, beside another's.

use super::world::{address, server, Status, World, PORT};
use super::{bereaved, connect_and_run, linked, refusing, simple, trying};
use proto::peer::{Caller, Health};
use proto::settings::PeerSettings;

/// Has each of `users` connect to 48 ports that never answer.
fn hang(world: &mut World, users: u32) {
    for (user, port) in (0..users).flat_map(|user| (1..=48).map(move |port| (user, port))) {
        world.caller = Caller::User(1000 + user);
        let index = world.connect(PORT + port).unwrap();
        world.sockets[index].ignored = true;
    }
}

#[test]
fn ports_that_hang_delay_no_other_caller_and_blame_no_server() {
    for (links, users, caller) in [
        (0, 1, Caller::User(0)),
        (1, 10, Caller::User(0)),
        (0, 70, Caller::Kernel),
    ] {
        let mut world = World::new(&[server(1), server(2)], PeerSettings::default());
        for _ in 0..links {
            connect_and_run(&mut world, PORT, 20);
        }
        hang(&mut world, users);
        world.watchdog(2500, |world| assert!(world.count(trying) <= 64));
        world.caller = caller;
        assert_eq!(connect_and_run(&mut world, PORT, 20), Status::Linked(0, 1));
        assert_eq!(
            (world.peer.stats().losses, world.peer.current()),
            (0, address(0))
        );
    }
}

#[test]
fn ports_that_hang_do_not_keep_the_search_for_a_lost_server() {
    for (users, caller) in [(3, Caller::User(0)), (20, Caller::Kernel)] {
        let mut world = bereaved();
        hang(&mut world, users);
        world.servers[0] = server(2);
        world.run(500);
        world.caller = caller;
        assert_eq!(connect_and_run(&mut world, PORT, 20), Status::Linked(0, 2));
    }
}

#[test]
fn impatient_connects_to_a_port_that_hangs_blame_no_server() {
    let mut world = World::new(&[server(1), server(2)], PeerSettings::default());
    for _ in 0..50 {
        let index = world.connect(PORT + 1).unwrap();
        world.sockets[index].ignored = true;
        world.run(300);
        world.fail(index, proto::cause::Cause::Timeout);
    }
    assert_eq!(
        (world.peer.health(), world.peer.current()),
        (Health::Unknown, address(0))
    );
}

#[test]
fn a_user_with_many_ports_leaves_room_for_another_to_be_awaited() {
    let mut world = simple(0);
    world.caller = Caller::User(1000);
    for port in 1..100 {
        world.connect(PORT + port).unwrap();
    }
    world.caller = Caller::Kernel;
    connect_and_run(&mut world, PORT, 500);
    assert_eq!(world.count(linked), 100);
    world.servers[0] = None;
    world.run(3000);
    world.servers[0] = refusing(2);
    assert!(!matches!(
        connect_and_run(&mut world, PORT, 3000),
        Status::Failed(_)
    ));
}
