// SPDX-License-Identifier: GPL-2.0

//! The private data of rails: requests, the answer to a survey, and a stream's key.

use super::private_data::{number, HELLO, START};
use proto::wire::{Errand, Hello, RailRequest, StreamKey, Survey, Terms};
use std::net::{IpAddr, Ipv4Addr};

/// Takes the input as it is, and as damage to good data of each kind.
pub fn check(input: &[u8]) -> bool {
    let damaged = |good: &[u8]| -> Vec<u8> {
        let flips = good.iter().chain(&[0; 256]).zip(input);
        flips.map(|(good, flip)| good ^ flip).collect()
    };
    let open = RailRequest {
        errand: Errand::Open(1),
        home: Ipv4Addr::LOCALHOST.into(),
        hello: Hello {
            resumable: true,
            ..HELLO
        },
    };
    key(input);
    request(input);
    survey(input);
    request(&damaged(&open.encode())) & survey(&damaged(b"rs\x01\x03\x01"))
}

fn address(bytes: &[u8]) -> IpAddr {
    match *bytes {
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, a, b, c, d] => [a, b, c, d].into(),
        _ => <[u8; 16]>::try_from(bytes).unwrap().into(),
    }
}

fn request(data: &[u8]) -> bool {
    let expected = || {
        let data = data.get(..56).filter(|data| data.starts_with(b"rr"))?;
        let hello = Hello::decode(&[START, &[0; 20], &data[36..]].concat()).ok()?;
        let errand = match (data[2], number(&data[20..24])) {
            (1, _) => Errand::Survey,
            (2, stream) if hello.resumable => Errand::Resume {
                stream: stream as u32,
                number: number(&data[24..28]) as u32,
                proof: number(&data[28..36]),
            },
            (3, port @ ..=65535) if hello.resumable => Errand::Open(port as u16),
            _ => return None,
        };
        Some(RailRequest {
            errand,
            home: address(&data[4..20]),
            hello,
        })
    };
    let decoded = RailRequest::decode(data).ok();
    assert_eq!(decoded, expected());
    let Some(request) = decoded else { return false };
    assert_eq!(RailRequest::decode(&request.encode()), Ok(request));
    assert!(
        Terms::of_request(data, None).is_err(),
        "taken for a connect"
    );
    true
}

fn survey(data: &[u8]) -> bool {
    let expected = || {
        let ([b'r', b's', _, 3, ..], addresses) = data.split_at_checked(20)? else {
            return None;
        };
        let mut others = addresses
            .get(..16 * usize::from(data[17].min(7)))?
            .chunks(16);
        let survey = Survey {
            node: number(&data[4..12]),
            speed: number(&data[12..16]) as u32,
            has_home: data[16] & 1 != 0,
            others: std::array::from_fn(|_| others.next().map(address)),
        };
        (survey.node != 0).then_some(survey)
    };
    let decoded = Survey::decode(data);
    assert_eq!(decoded, expected());
    decoded
        .inspect(|survey| assert_eq!(Survey::decode(&survey.encode()), decoded))
        .is_some()
}

fn key(reply: &[u8]) {
    let bytes = reply.get(56..76).filter(|key| key[4..] != [0; 16]);
    let expected = bytes.map(|key| [0..4, 4..12, 12..20].map(|field| number(&key[field])));
    let decoded = StreamKey::decode(reply);
    let fields = decoded.map(|key| [key.id.into(), key.secret[0], key.secret[1]]);
    assert_eq!(fields, expected);
    if let Some(key) = decoded {
        assert_eq!(key.reply(&HELLO)[56..], reply[56..76]);
    }
}
