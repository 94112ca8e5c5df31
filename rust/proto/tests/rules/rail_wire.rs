// SPDX-License-Identifier: GPL-2.0

//! The private data of rails.

use crate::wire::HELLO;
use proto::cause::{cm, Cause};
use proto::wire::{
    Errand, Hello, RailRequest, Rejection, Side, StreamKey, Survey, Terms, Violation,
};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const HOME: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const MAPPED: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 192, 0, 2, 1];
const OTHER: Ipv6Addr = Ipv6Addr::new(0x2001, 0xdb8, 0, 0, 0, 0, 0, 2);
const RESUME: Errand = Errand::Resume {
    stream: 0x0403_0201,
    number: 0x0807_0605,
    proof: 0x100f_0e0d_0c0b_0a09,
};
const SURVEY: Survey = Survey {
    node: 0x0807_0605_0403_0201,
    speed: 100_000,
    has_home: true,
    others: [
        Some(HOME),
        Some(IpAddr::V6(OTHER)),
        None,
        None,
        None,
        None,
        None,
    ],
};

fn request(errand: Errand) -> RailRequest {
    RailRequest {
        errand,
        home: HOME,
        hello: Hello {
            resumable: true,
            ..HELLO
        },
    }
}

#[test]
fn a_rail_request_has_the_bytes_that_the_manual_gives() {
    let mut port = [0; 16];
    port[..2].copy_from_slice(&[2, 1]);
    for (errand, kind, fields) in [
        (Errand::Survey, 1, [0; 16]),
        (RESUME, 2, std::array::from_fn(|at| at as u8 + 1)),
        (Errand::Open(0x0102), 3, port),
    ] {
        let hello = [b'r', b's', 1, 12, 4, 0, 16, 4, 1, 2, 10, 0];
        let (start, node) = ([b'r', b'r', kind, 0], [1, 2, 3, 4, 5, 6, 7, 8]);
        let mut bytes = [&start[..], &MAPPED, &fields, &hello, &node].concat();
        assert_eq!(request(errand).encode(), *bytes);
        bytes.resize(92, 0);
        assert_eq!(RailRequest::decode(&bytes), Ok(request(errand)));
    }
    let survey = RailRequest::survey(OTHER.into());
    assert_eq!(RailRequest::decode(&survey.encode()), Ok(survey));
}

#[test]
fn a_rail_request_that_is_short_unknown_or_not_resumable_is_refused() {
    for errand in [RESUME, Errand::Open(7000)] {
        let good = request(errand).encode();
        assert!((0..good.len()).all(|len| RailRequest::decode(&good[..len]).is_err()));
        for (offset, byte) in [(1, b's'), (2, 0), (2, 4), (36, 0), (40, 0)] {
            let mut bad = good;
            bad[offset] = byte;
            assert_eq!(RailRequest::decode(&bad), Err(Violation::Dialect));
        }
    }
    let mut beyond_the_ports = request(Errand::Open(0)).encode();
    beyond_the_ports[22] = 1;
    assert!(RailRequest::decode(&beyond_the_ports).is_err());
}

#[test]
fn a_rail_request_and_a_hello_are_never_taken_for_each_other() {
    for errand in [Errand::Survey, RESUME, Errand::Open(7000)] {
        assert!(Terms::of_request(&request(errand).encode(), None).is_err());
    }
    assert!(RailRequest::decode(&request(RESUME).hello.encode()).is_err());
}

#[test]
fn the_answer_to_a_survey_has_the_bytes_that_the_manual_gives() {
    let start = [b'r', b's', 1, 3, 1, 2, 3, 4, 5, 6, 7, 8];
    let fields = [0xa0, 0x86, 1, 0, 1, 2, 0, 0];
    let bytes = [&start[..], &fields, &MAPPED, &OTHER.octets()].concat();
    assert_eq!(SURVEY.encode(), *[&bytes[..], &[0; 80]].concat());
    assert_eq!(Survey::decode(&bytes), Some(SURVEY));
    assert!((0..bytes.len()).all(|len| Survey::decode(&bytes[..len]).is_none()));
    assert_eq!(Survey::decode(&Survey { node: 0, ..SURVEY }.encode()), None);
}

#[test]
fn addresses_beyond_the_seventh_of_a_survey_are_ignored() {
    let full = Survey {
        others: [Some(HOME); 7],
        ..SURVEY
    };
    let mut bytes = [&full.encode()[..], &OTHER.octets()].concat();
    bytes[17] = 8;
    assert_eq!(Survey::decode(&bytes), Some(full));
}

#[test]
fn a_reply_gives_a_key_and_its_padding_gives_none() {
    let key = StreamKey {
        id: 0x0403_0201,
        secret: [0x0c0b_0a09_0807_0605, 0x1413_1211_100f_0e0d],
    };
    let reply = key.reply(&HELLO);
    assert_eq!(Hello::decode(&reply), Ok(HELLO));
    assert!(reply[56..].iter().copied().eq(1..=20));
    assert!(StreamKey::decode(&reply) == Some(key));
    assert!(StreamKey::decode(&reply[..75]).is_none());
    assert!(StreamKey::decode(&[&HELLO.encode()[..], &[0; 140]].concat()).is_none());
}

#[test]
fn a_proof_covers_both_addresses_the_number_and_its_sender() {
    for (sender, last) in [(Side::Connector, 0), (Side::Acceptor, 1)] {
        let expected = [&MAPPED[..], &OTHER.octets(), &[2, 1, 0, 0, last]].concat();
        let proven = StreamKey::proven(sender, (HOME, OTHER.into()), 0x0102);
        assert_eq!(proven, *expected);
    }
}

#[test]
fn the_rejections_of_a_rail_request_have_their_causes() {
    for (rejection, reason, cause) in [
        (Rejection::Stranger, 7, Cause::Replaced),
        (Rejection::Gone, 8, Cause::Gone),
    ] {
        assert_eq!(rejection.encode()[3], reason);
        assert_eq!(Cause::from_cm(cm::REJECTED, 28, &rejection.encode()), cause);
    }
}
