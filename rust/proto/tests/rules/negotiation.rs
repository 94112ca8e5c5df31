// SPDX-License-Identifier: GPL-2.0

use crate::wire::HELLO;
use proto::settings::PeerSettings;
use proto::wire::{Dialect, Hello, Offer, Proposal, Sizes, Terms, Violation};

fn offer() -> Offer {
    Offer {
        address: 0x0807_0605_0403_0201,
        key: 0x0c0b_0a09,
        sizes: Sizes::new(3, 5000).unwrap(),
    }
}

fn proposal(fixed: Option<Dialect>) -> Proposal {
    Proposal {
        native: Some(HELLO).filter(|_| fixed != Some(Dialect::Beegfs)),
        beegfs: Some(offer()).filter(|_| fixed != Some(Dialect::Native)),
    }
}

/// The private data as InfiniBand delivers it.
fn padded(proposal: Proposal) -> Vec<u8> {
    let mut data = proposal.encode(&mut [0xff; Hello::LEN]).to_vec();
    data.resize(Hello::LEN, 0);
    data
}

#[test]
fn an_offer_has_the_bytes_that_beegfs_expects() {
    let mut expected = b"fhgfs0 \0\x01\0\0\0\0\0\0\0".to_vec();
    expected.extend(1..=12);
    expected.extend([3, 0, 0, 0, 0x88, 0x13, 0, 0]);
    let room = &mut [0; Hello::LEN];
    assert_eq!(proposal(Some(Dialect::Beegfs)).encode(room), expected);
    assert!(proposal(None).encode(room).starts_with(&expected));
    assert_eq!(Offer::decode(&expected), Ok(offer()));
}

#[test]
fn every_pair_of_settings_agrees_or_is_refused() {
    let (native, beegfs) = (Some(Dialect::Native), Some(Dialect::Beegfs));
    let (hello, offer) = (Ok(Terms::Native(HELLO)), Ok(Terms::Beegfs(offer())));
    for (connector, listener, expected) in [
        (None, None, hello),
        (None, native, hello),
        (None, beegfs, offer),
        (native, None, hello),
        (native, native, hello),
        (native, beegfs, Err(Violation::Dialect)),
        (beegfs, None, offer),
        (beegfs, native, Err(Violation::Dialect)),
        (beegfs, beegfs, offer),
    ] {
        let request = proposal(connector);
        assert_eq!(Terms::of_request(&padded(request), listener), expected);
        if expected.is_ok() {
            let reply = proposal(if expected == hello { native } else { beegfs });
            assert_eq!(request.conclude(&padded(reply)), expected);
        }
    }
}

#[test]
fn a_reply_must_repeat_the_sizes_in_a_dialect_that_was_proposed() {
    let reply = padded(proposal(Some(Dialect::Beegfs)));
    let native = proposal(Some(Dialect::Native));
    assert_eq!(native.conclude(&reply), Err(Violation::BeegfsOnly));
    assert_eq!(native.conclude(b"other"), Err(Violation::Dialect));
    let other_sizes = Proposal {
        beegfs: Some(Offer::default()),
        ..native
    };
    assert_eq!(other_sizes.conclude(&reply), Err(Violation::Limits));
}

#[test]
fn only_the_native_dialect_is_proposed_by_default() {
    assert_eq!(PeerSettings::default().dialect, Some(Dialect::Native));
}

#[test]
fn either_end_sends_first_only_with_receives_posted_and_one_link_for_good() {
    let agreed = |dialect, resumable| {
        let mut settings = PeerSettings::default();
        settings.dialect = dialect;
        let request = Proposal::request(1, 0, &settings).native.unwrap();
        let terms = Terms::Native(Hello {
            resumable,
            ..request
        });
        Proposal::reply(2, 0, &terms).native.unwrap().either_first
    };
    let native = Some(Dialect::Native);
    assert!(agreed(native, false) && !agreed(native, true) && !agreed(None, false));
}

#[test]
fn a_rejection_points_to_beegfs_only_if_that_was_not_proposed() {
    let rejected = |fixed| proposal(fixed).rejected();
    assert_eq!(rejected(Some(Dialect::Native)), Violation::BeegfsOnly);
    assert_eq!(rejected(Some(Dialect::Beegfs)), Violation::HelloRejected);
    assert_eq!(rejected(None), Violation::HelloRejected);
}

#[test]
fn sizes_have_limits_alone_and_together() {
    for (count, len) in [(3, 4096), (8192, 16384), (32, 4 << 20)] {
        assert!(Sizes::new(count, len).is_some());
    }
    let wrapping = (1024, 4 << 20);
    for (count, len) in [(2, 4096), (8193, 4096), (3, 4095), (33, 4 << 20), wrapping] {
        assert_eq!(Sizes::new(count, len), None);
    }
    assert_eq!(offer().sizes.order(), 13);
}
