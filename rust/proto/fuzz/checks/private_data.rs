// SPDX-License-Identifier: GPL-2.0

//! The private data of requests, replies and rejections, and the choice of dialect.

use proto::wire::{Dialect, Hello, Offer, Proposal, Rejection, Terms};

pub(super) const START: &[u8] = b"fhgfs0 \0\x01\0\0\0\0\0\0\0";

pub(super) const HELLO: Hello = Hello {
    order: 12,
    probe: false,
    lowers_mtu: false,
    resumable: false,
    several_ports: false,
    regions: false,
    either_first: false,
    ack_exponent: 0,
    data_credits: 16,
    control_credits: 4,
    sequence: 0,
    link_timeout: 10,
    node: 1,
};

/// Takes the input as it is, and as damage to a good request: chance seldom spells a magic.
pub fn check(input: &[u8]) -> bool {
    rejection(input);
    parse(input);
    let damage = HELLO.encode().into_iter().chain([0; 256]).zip(input);
    parse(&damage.map(|(good, flip)| good ^ flip).collect::<Vec<_>>())
}

fn parse(data: &[u8]) -> bool {
    let (offer, hello) = (offer(data), hello(data));
    let extended = data.get(36..38) == Some(b"rs");
    let (native, beegfs) = (hello.map(Terms::Native), offer.map(Terms::Beegfs));

    let as_request = |fixed| Terms::of_request(data, fixed).ok();
    let offered = offer.is_some_and(|offer| offer.address != 0 || offer.key != 0);
    let for_beegfs = match hello {
        Some(hello) if hello.probe => native,
        Some(_) => beegfs.filter(|_| offered),
        None => beegfs.filter(|_| !extended),
    };
    assert_eq!(as_request(None), if extended { native } else { beegfs });
    assert_eq!(as_request(Some(Dialect::Native)), native);
    assert_eq!(as_request(Some(Dialect::Beegfs)), for_beegfs);

    let ours = Offer::default();
    let as_reply = |native, beegfs| Proposal { native, beegfs }.conclude(data).ok();
    let echoed = beegfs.filter(|_| offer.is_some_and(|offer| offer.sizes == ours.sizes));
    // A reply cannot make a stream resumable that was not offered as such.
    let bound = hello.map(|hello| {
        Terms::Native(Hello {
            resumable: false,
            ..hello
        })
    });
    let roaming = Hello {
        resumable: true,
        ..HELLO
    };
    assert_eq!(as_reply(Some(roaming), None), native);
    assert_eq!(as_reply(Some(HELLO), None), bound);
    assert_eq!(as_reply(None, Some(ours)), echoed);
    assert_eq!(
        as_reply(Some(HELLO), Some(ours)),
        if extended { bound } else { echoed }
    );

    let again = Proposal {
        native: hello,
        beegfs: offer,
    };
    if native.or(beegfs).is_some() {
        let sent = again.encode(&mut [0xff; Hello::LEN]).to_vec();
        assert_eq!(Terms::of_request(&sent, None).ok(), native.or(beegfs));
        assert_eq!(Offer::decode(&sent), Ok(offer.unwrap_or_default()));
    }
    hello.is_some() && offer.is_some()
}

pub(super) fn number(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |high, byte| (high << 8) | u64::from(*byte))
}

fn offer(data: &[u8]) -> Option<Offer> {
    let good = data.len() >= 36 && data.starts_with(START) && {
        let (n, b) = (number(&data[28..32]), number(&data[32..36]));
        (3..=8192).contains(&n) && (4096..=4 << 20).contains(&b) && n * b <= 128 << 20
    };
    let decoded = Offer::decode(data).ok();
    assert_eq!(decoded.is_some(), good);
    let offer = decoded?;
    let (n, b) = (offer.sizes.count(), offer.sizes.buffer_len());
    assert_eq!(
        [offer.address, offer.key.into(), n.into(), b.into()],
        [16..24, 24..28, 28..32, 32..36].map(|field| number(&data[field]))
    );
    assert_eq!(offer.encode(), data[..36]);
    let buffer = 1 << offer.sizes.order();
    assert!(buffer >= b && buffer / 2 < b);
    decoded
}

fn hello(data: &[u8]) -> Option<Hello> {
    let extension = data.get(36..56).filter(|_| data.starts_with(START));
    let good = matches!(
        extension,
        Some([b'r', b's', 1..=255, 12..=24, _, _, 1..=255, 3..=255, ..])
    );
    let decoded = Hello::decode(data).ok();
    let expected = good.then(|| Hello {
        order: data[39],
        probe: data[40] & 1 != 0,
        lowers_mtu: data[40] & 2 != 0,
        resumable: data[40] & 4 != 0,
        several_ports: data[40] & 8 != 0,
        regions: data[40] & 16 != 0,
        either_first: data[40] & 32 != 0,
        ack_exponent: data[41] % 32,
        data_credits: data[42],
        control_credits: data[43],
        sequence: number(&data[44..46]) as u16,
        link_timeout: number(&data[46..48]) as u16,
        node: number(&data[48..56]),
    });
    assert_eq!(decoded, expected);
    decoded.inspect(|hello| assert_eq!(Hello::decode(&hello.encode()), Ok(*hello)))
}

fn rejection(data: &[u8]) {
    let decoded = Rejection::decode(data);
    let detail = data.get(4..12).map_or(0, number);
    let expected = match data {
        [b'r', b's', _, 1, ..] => Some(Rejection::Unacceptable),
        [b'r', b's', _, 2, 1, ..] if data.len() >= 12 => Some(Rejection::Draining),
        [b'r', b's', _, 2, ..] => Some(Rejection::Busy),
        [b'r', b's', _, 3, ..] => Some(Rejection::Listening(detail)),
        [b'r', b's', _, 4, ..] => Some(Rejection::Absent),
        [b'r', b's', _, 5, mtu @ 1..=5, ..] if data.len() >= 12 => Some(Rejection::Mtu(*mtu)),
        [b'r', b's', _, 6, ..] => Some(Rejection::Forbidden),
        [b'r', b's', _, 7, ..] => Some(Rejection::Stranger),
        [b'r', b's', _, 8, ..] => Some(Rejection::Gone),
        _ => None,
    };
    assert_eq!(decoded, expected);
    if let Some(bytes) = decoded.map(Rejection::encode) {
        assert_eq!(bytes[..4], [b'r', b's', 1, data[3]]);
        assert_eq!(Rejection::decode(&bytes), decoded);
    }
}
