// SPDX-License-Identifier: GPL-2.0

//! The fuzzer's checks on fixed random inputs, so that they keep up with the code.

#[path = "../fuzz/checks/mod.rs"]
mod checks;

use proto::backoff::Jitter;
use proto::time::Duration;

const INPUTS: usize = 20_000;

/// Most bytes are small, and in some inputs nearly all are zero: that is what parses.
fn run(check: fn(&[u8]) -> bool, longest: u64) {
    let mut jitter = Jitter(1);
    let mut up_to = |limit| jitter.up_to(Duration(limit)).0;
    let mut parsed = 0;
    for _ in 0..INPUTS {
        let (len, zeros) = (up_to(longest), up_to(2) * up_to(20));
        let byte = |_| match up_to(zeros) {
            0 => (up_to(255) >> up_to(7)) as u8,
            _ => 0,
        };
        parsed += usize::from(check(&(0..len).map(byte).collect::<Vec<_>>()));
    }
    assert!(
        (20..INPUTS - 20).contains(&parsed),
        "{parsed} inputs got through"
    );
}

#[test]
fn private_data_is_read_as_the_manual_says() {
    run(checks::private_data::check, 80);
}

#[test]
fn a_header_is_read_as_the_manual_says() {
    run(checks::header::check, 12);
    run(checks::header::check, 20);
}

#[test]
fn a_native_link_keeps_its_accounts_whatever_arrives() {
    run(checks::native_flow::check, 200);
}

#[test]
fn a_beegfs_link_keeps_its_accounts_whatever_arrives() {
    run(checks::beegfs_flow::check, 100);
}

#[test]
fn the_private_data_of_rails_is_read_as_the_manual_says() {
    run(checks::rail_data::check, 150);
}

#[test]
fn a_resumable_stream_takes_only_counts_of_what_it_has_sent() {
    run(checks::counts::check, 100);
}

#[test]
fn a_link_keeps_track_of_regions_whatever_arrives() {
    run(checks::regions::check, 150);
}

#[test]
fn frames_are_read_as_the_manual_says() {
    run(checks::frames::check, 150);
}
