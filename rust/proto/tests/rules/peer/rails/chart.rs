// SPDX-License-Identifier: GPL-2.0

//! Which paths there are, and which of them are used.

use super::world::{Cable, World};
use super::{APART, NATIVE, TOGETHER};
use proto::local_port::RailChoice;
use proto::settings::PeerSettings;

const UP: Option<bool> = Some(true);

fn list(ports: &[u8]) -> RailChoice {
    let name = |port| RailChoice::interface_name(format!("eth{port}").as_bytes());
    RailChoice::Listed(std::array::from_fn(|at| ports.get(at).and_then(name)))
}

fn between(near: &[u8], far: &[u8]) -> World {
    World::new(near, far, PeerSettings::default(), 1)
}

#[test]
fn a_subnet_for_each_rail_gives_a_path_for_each() {
    let world = World::with(APART).settled(1, NATIVE);
    assert_eq!(world.paths(), [((0, 0), UP), ((1, 1), UP)]);
}

#[test]
fn one_subnet_gives_a_path_for_each_pair_of_ports() {
    let world = World::with(TOGETHER).settled(1, NATIVE);
    let pairs = [(0, 0), (0, 1), (1, 0), (1, 1)];
    assert_eq!(world.paths(), pairs.map(|pair| (pair, UP)));
}

#[test]
fn a_client_with_one_port_uses_both_of_its_server() {
    let world = between(&[0], TOGETHER).settled(4, NATIVE);
    assert_eq!(world.far_loads(), [2, 2]);
}

#[test]
fn an_announced_address_that_is_not_attached_is_never_probed() {
    let mut world = between(APART, &[0, 1, 2]).settled(6, NATIVE);
    world.set_cable(0, Cable::Silent);
    world.run(60_000);
    assert!(world.probed.contains(&world.way(1, 1)));
    let mut ways = world.probed.iter().chain(&world.moves);
    assert!(ways.all(|way| matches!(world.ends(*way), (0, 0) | (1, 1))));
}

#[test]
fn a_path_is_used_only_once_it_has_answered() {
    let mut world = World::with(APART);
    world.far_cables[1] = Cable::Silent;
    let mut world = world.settled(4, NATIVE);
    assert_eq!(world.paths(), [((0, 0), UP), ((1, 1), None)]);
    assert_eq!(world.moves, []);
    world.far_cables[1] = Cable::Whole;
    world.run(35_000);
    assert_eq!(world.near_loads(), [2, 2]);
}

#[test]
fn with_rails_off_nothing_is_probed_or_moved_until_they_are_on() {
    let mut world = World::with(TOGETHER);
    world.configure(RailChoice::Off);
    let mut world = world.settled(4, NATIVE);
    assert_eq!(world.near_loads(), [4, 0]);
    assert_eq!((world.probed.len(), world.moves.len()), (0, 0));
    assert_eq!(world.paths(), []);
    world.configure(RailChoice::Auto);
    world.run(5000);
    assert_eq!(world.near_loads(), [2, 2]);
}

#[test]
fn turning_rails_off_breaks_no_stream() {
    let mut world = World::with(APART).settled(4, NATIVE);
    world.configure(RailChoice::Off);
    let before = (world.probed.len(), world.moves.len());
    world.run(60_000);
    assert!(world.all_flow());
    assert_eq!((world.probed.len(), world.moves.len()), before);
}

#[test]
fn a_list_keeps_links_to_its_interfaces() {
    for subnets in [[0, 1, 2], [0, 0, 0]] {
        let mut world = World::with(&subnets);
        world.configure(list(&[1, 2]));
        let mut world = world.settled(6, NATIVE);
        assert_eq!(world.near_loads(), [0, 3, 3]);
        world.configure(list(&[0]));
        world.run(5000);
        assert_eq!(world.near_loads(), [6, 0, 0], "{subnets:?}");
    }
}

#[test]
fn where_not_every_pair_has_room_every_port_has_a_path() {
    let world = World::with(&[0; 8]).settled(16, NATIVE);
    assert_eq!(world.paths().len(), 16);
    let loads = [world.near_loads(), world.far_loads()].concat();
    assert!(loads.iter().all(|load| (1..=3).contains(load)), "{loads:?}");
}

#[test]
fn a_client_with_many_ports_finds_the_other_ports_of_its_server() {
    let world = between(&[0; 16], TOGETHER).settled(8, NATIVE);
    assert_eq!(world.far_loads(), [4, 4]);
}

#[test]
fn a_server_tells_of_seven_other_ports_at_most() {
    let subnets: Vec<u8> = (0..10).collect();
    let world = World::with(&subnets).settled(8, NATIVE);
    assert_eq!(world.far_loads(), [1, 1, 1, 1, 1, 1, 1, 1, 0, 0]);
}
