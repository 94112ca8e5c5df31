// SPDX-License-Identifier: GPL-2.0

//! Selections, frames, a server's record, the watch on the firewall, and a silent link.

use crate::for_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::carry::*;
use proto::time::{Duration, Time};
use proto::wire::{Side, Violation};
use std::net::{IpAddr, SocketAddr};

const PORT: u16 = 2049;

fn at(millis: u32) -> Time {
    Time(0) + Duration::from_secs(1000) + Duration::from_millis(millis)
}

fn ends(local: &str, remote: &str) -> Endpoints {
    Endpoints {
        local: local.parse().unwrap(),
        remote: remote.parse().unwrap(),
    }
}

/// A header with the sequence number 1000, and `options` words of options.
fn tcp_header(flags: u8, options: u8) -> TcpHeader {
    let mut bytes = vec![
        0,
        1,
        0,
        2,
        0,
        0,
        3,
        232,
        0,
        0,
        0,
        7,
        (5 + options) << 4,
        flags,
    ];
    bytes.resize(60, 0);
    TcpHeader::parse(&bytes).unwrap()
}

fn head(flags: u8, options: u8, payload: usize, offset: usize) -> SegmentHead {
    let mut ip = [0; 20];
    (ip[0], ip[1], ip[8]) = (0x45, 0x28, 64);
    SegmentHead::of_sent(&ip, tcp_header(flags, options), 1448, payload, offset).unwrap()
}

fn packet(head: &SegmentHead, ends: &Endpoints) -> Vec<u8> {
    head.with_headers(ends, |ip, tcp| [ip, tcp].concat())
}

#[test]
fn a_normalised_selection_matches_what_any_of_its_parts_did() {
    let address = |v6, bits: u8| match v6 {
        true => IpAddr::from([0x2001, 0xdb8, 0, 0, 0, 0, 0, bits.into()]),
        false => IpAddr::from([192, 0, 2, bits]),
    };
    let ranges = vec((1..40u16, 0..6u16), 0..6);
    let prefixes = vec((any::<bool>(), any::<u8>(), 0..=8u8), 0..6);
    for_all(
        2000,
        (ranges, prefixes, 1..50u16, any::<bool>(), any::<u8>()),
        |(ranges, prefixes, port, v6, bits)| {
            let mut ports: Vec<_> = ranges
                .iter()
                .map(|(first, more)| Ports::new(*first, first + more).unwrap())
                .collect();
            let mut networks: Vec<_> = (prefixes.iter())
                .map(|(v6, bits, free)| {
                    Network::new(address(*v6, *bits), if *v6 { 128 } else { 32 } - free).unwrap()
                })
                .collect();
            let lens = (
                Ports::normalise(&mut ports),
                Network::normalise(&mut networks),
            );
            let selection = Selection {
                ports: &ports[..lens.0],
                networks: &networks[..lens.1],
            };
            let has_port = ranges
                .iter()
                .any(|(first, more)| (*first..=first + more).contains(&port));
            let has_ip = (prefixes.iter())
                .any(|(family, base, free)| *family == v6 && u16::from(base ^ bits) >> free == 0);
            let expected = (ranges.is_empty() || has_port) && (prefixes.is_empty() || has_ip);
            assert_eq!(
                selection.matches(SocketAddr::new(address(v6, bits), port)),
                expected
            );
        },
    );
}

#[test]
fn the_widest_network_has_only_its_own_family() {
    let networks = [Network::new([0; 4].into(), 0).unwrap()];
    let selection = Selection {
        ports: &[],
        networks: &networks,
    };
    assert!(selection.matches("255.0.0.1:1".parse().unwrap()));
    assert!(!selection.matches("[::1]:1".parse().unwrap()));
    assert_eq!(
        (
            Network::new([0; 4].into(), 33),
            Ports::new(0, 1),
            Ports::new(2, 1)
        ),
        (None, None, None)
    );
}

#[test]
fn frames_are_found_however_the_bytes_are_cut() {
    for_all(
        500,
        (vec((0..=10u8, 0..300usize), 1..6), vec(1..90usize, 1..8)),
        |(shapes, cuts)| {
            let (mut bytes, mut sent) = (Vec::new(), Vec::new());
            for (options, len) in shapes {
                let (frame, payload) = (
                    Frame::Segment(head(0x10, options, len, 0)),
                    vec![len as u8; len],
                );
                let mut start = [0; Frame::MAX_LEN];
                let start_len = frame.encode(&mut start);
                bytes.extend([&start[..start_len], &payload].concat());
                sent.push((frame, payload));
            }
            let (mut reader, mut found, mut rest) =
                (FrameReader::default(), Vec::new(), &bytes[..]);
            for cut in cuts.iter().cycle() {
                let mut message;
                (message, rest) = rest.split_at(rest.len().min(*cut));
                while let Some(piece) = reader.next(&mut message).unwrap() {
                    match piece {
                        Piece::Frame(frame) => found.push((frame, Vec::new())),
                        Piece::Payload(payload) => found.last_mut().unwrap().1.extend(payload),
                    }
                }
                if rest.is_empty() {
                    break;
                }
            }
            assert_eq!(found, sent);
        },
    );
}

#[test]
fn a_frame_with_too_long_a_payload_or_too_small_a_segment_size_is_refused() {
    let read = |len: u16, mss: u16| {
        let mut bytes = [0; Frame::MAX_LEN];
        Frame::Segment(head(0x10, 10, 0, 0)).encode(&mut bytes);
        bytes[4..8].copy_from_slice(&[len.to_le_bytes(), mss.to_le_bytes()].concat());
        let mut reader = FrameReader::default();
        reader.next(&mut &bytes[..]).map(|_| reader.payload_left())
    };
    for mss in [0, 8] {
        assert_eq!(read(65_455, mss), Ok(65_455));
    }
    for (len, mss) in [(65_456, 1448), (u16::MAX, 1448), (100, 1), (100, 7)] {
        assert_eq!(read(len, mss), Err(Violation::Length), "{len}, {mss}");
    }
}

#[test]
fn any_bytes_make_only_packets_of_the_claimed_connection() {
    let ours = ends("192.0.2.1:5", "192.0.2.2:6");
    for_all(5000, (0..3u8, vec(any::<u8>(), 0..120)), |(kind, rest)| {
        let bytes = [&[kind], &rest[..]].concat();
        let (mut reader, mut message) = (FrameReader::default(), &bytes[..]);
        while let Ok(Some(piece)) = reader.next(&mut message) {
            if let Piece::Frame(Frame::Segment(head)) = piece {
                let (found, incoming) = Incoming::parse(&packet(&head, &ours)).unwrap();
                assert!(found == ours && incoming != Incoming::Segment(SegmentKind::Syn));
            }
        }
        Incoming::parse(&bytes);
    });
}

#[test]
fn an_ipv4_header_has_its_length_and_checksum() {
    let packet = packet(
        &head(0x10, 3, 100, 0),
        &ends("192.0.2.1:5", "198.51.100.2:6"),
    );
    let sum: u32 = packet[..20]
        .chunks(2)
        .map(|word| u32::from(u16::from_be_bytes([word[0], word[1]])))
        .sum();
    assert_eq!(sum % 0xffff, 0);
    assert_eq!((packet[1], packet[3], packet[8]), (0x28, 20 + 32 + 100, 64));
    assert_eq!(packet[12..24], [198, 51, 100, 2, 192, 0, 2, 1, 0, 6, 0, 5]);
}

#[test]
fn only_the_last_part_of_a_long_segment_has_its_fin() {
    let (ours, most) = (
        ends("[2001:db8::1]:5", "[2001:db8::2]:6"),
        SegmentHead::MAX_PAYLOAD,
    );
    let parts = [0, most].map(|offset| {
        let head = head(0x11, 0, most + 9, offset);
        let tcp = packet(&head, &ours).split_off(40);
        (
            head.payload,
            u32::from_be_bytes(tcp[4..8].try_into().unwrap()),
            tcp[13],
        )
    });
    assert_eq!(parts, [(most, 1000, 0x10), (9, 1000 + most as u32, 0x11)]);
}

#[test]
fn an_unreachable_host_is_told_from_a_firewalls_refusal() {
    let ours = ends("192.0.2.1:5", "192.0.2.2:6");
    let sent = packet(&head(0x10, 0, 0, 0), &ends("192.0.2.2:6", "192.0.2.1:5"));
    let error = |code| {
        let mut ip = sent[..20].to_vec();
        ip[9] = 1;
        Incoming::parse(&[&ip[..], &[3, code, 0, 0, 0, 0, 0, 0], &sent[..28]].concat())
    };
    assert_eq!(
        [error(1), error(13)],
        [Some((ours, Incoming::Unreachable)), None]
    );
}

#[test]
fn a_claim_has_the_documented_bytes() {
    let claim = Claim {
        verdict: Verdict::Accepted,
        client_port: 0x0102,
        server_port: 0x0304,
        proof: 5,
    };
    let bytes = *b"rscy\x01\x01\0\0\x02\x01\x04\x03\0\0\0\0\x05\0\0\0\0\0\0\0";
    assert_eq!((claim.encode(), Claim::decode(&bytes)), (bytes, Ok(claim)));
    assert_eq!(claim.proven(0x0506), 0x0001_0506_0304_0102);
}

#[test]
fn a_server_that_cannot_carry_is_asked_ever_less_often_but_is_found_once_it_can() {
    let (mut record, mut probes, mut settled) = (ServerRecord::default(), Vec::new(), None);
    for millis in 0..30_000 {
        if let Advice::Probe(_) = record.advise(at(millis), PORT, false) {
            assert!(matches!(
                record.advise(at(millis), PORT, false),
                Advice::Wait(_, None)
            ));
            settled = settled.or(record
                .handle_probe(at(millis), Err(Reason::Refused))
                .map(|_| millis));
            probes.push(millis);
        }
    }
    let pauses: Vec<_> = probes.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(
        pauses.is_sorted() && pauses.len() < 15 && pauses.last() == Some(&5000),
        "{pauses:?}"
    );
    assert!((500..1000).contains(&settled.unwrap()) && !record.is_sought(PORT));
    assert_eq!(
        record.advise(at(40_000), PORT, false),
        Advice::Probe(Reason::Refused)
    );
    assert_eq!(record.handle_probe(at(40_000), Ok(())), None);
    assert_eq!(record.advise(at(40_000), PORT, false), Advice::Link);
}

#[test]
fn one_connection_asks_again_for_a_port_that_had_no_rule() {
    let mut record = ServerRecord::default();
    record.handle_probe(at(0), Ok(()));
    record.handle_no_rule(at(0), PORT);
    assert_eq!(record.advise(at(1), PORT + 1, false), Advice::Link);
    assert_eq!(
        record.advise(at(1), PORT, false),
        Advice::Wait(Reason::Refused, Some(at(5000)))
    );
    assert_eq!(record.advise(at(5000), PORT, false), Advice::Link);
    assert_ne!(record.advise(at(5000), PORT, false), Advice::Link);
    assert!(record.handle_carried(PORT));
    assert_eq!(record.advise(at(5001), PORT, false), Advice::Link);
}

#[test]
fn refusals_are_waited_out_only_at_a_lost_port_and_not_for_ever() {
    let (mut record, limit) = (ServerRecord::default(), Duration::from_secs(30));
    record.handle_carried(PORT);
    assert!(!record.is_sought(PORT) && !record.is_awaited(at(0), PORT, limit));
    record.handle_uncarried(PORT, true);
    assert!(record.is_sought(PORT + 1) && !record.is_awaited(at(0), PORT + 1, limit));
    assert_eq!(record.search(at(0), true), None);
    assert!(
        record.is_awaited(at(29_000), PORT, limit) && !record.is_awaited(at(30_000), PORT, limit)
    );
}

#[test]
fn a_firewall_blocks_only_if_tries_keep_failing() {
    let blocked_at = |counts: &[(u32, u32, u32)]| {
        let mut watch = FirewallWatch::default();
        (counts.iter())
            .find(|(millis, offered, passed)| {
                watch.is_blocked(
                    at(*millis),
                    [
                        Passage::default(),
                        Passage {
                            offered: *offered,
                            passed: *passed,
                        },
                    ],
                )
            })
            .map(|look| look.0)
    };
    assert_eq!(
        blocked_at(&[(0, 5, 5), (1000, 6, 5), (2000, 7, 5), (3000, 8, 5)]),
        Some(3000)
    );
    assert_eq!(blocked_at(&[(0, 5, 5), (1000, 6, 5), (60_000, 6, 5)]), None);
    assert_eq!(
        blocked_at(&[
            (0, 5, 5),
            (1000, 6, 5),
            (2000, 8, 6),
            (3000, 9, 6),
            (4000, 10, 6)
        ]),
        None
    );
}

#[test]
fn a_firewall_is_looked_at_after_each_run_until_all_is_quiet() {
    let mut watch = FirewallWatch::default();
    let mut look = |millis, offered| {
        let passed = offered;
        watch.is_blocked(at(millis), [Passage { offered, passed }; 2]);
        [millis, millis + 500].map(|now| watch.poll_timeout(at(now)))
    };
    assert_eq!(look(1000, 5), [Some(at(2000)); 2]);
    assert_eq!(look(2000, 5), [None, Some(at(3000))]);
}

const LINK: u64 = 7;
const RESET: Incoming = Incoming::Segment(SegmentKind::Reset);

fn carried(side: Side, policy: RulePolicy) -> Switch {
    let mut switch = Switch::new(side, policy);
    switch.handle_established(at(0));
    if side == Side::Connector {
        switch.handle_link_begun(at(0), LINK);
    }
    assert!(switch.handle_proven(at(0), LINK));
    switch
}

/// The questions that `switch` sends in that time, each with its own.
fn questions(switch: &mut Switch, millis: std::ops::Range<u32>) -> Vec<(u32, Conduit)> {
    let ask = |millis| {
        let is_due = switch.poll_timeout(at(millis)) == Some(at(millis));
        assert!(
            !switch.poll_question(at(millis)) || is_due,
            "it has no timer"
        );
        assert_eq!(switch.take_question(SegmentKind::Data), None);
        Some((millis, switch.take_question(SegmentKind::Ack)?))
    };
    millis.filter_map(ask).collect()
}

#[test]
fn a_silent_link_keeps_its_segments_while_the_wire_is_asked() {
    let mut switch = carried(Side::Connector, RulePolicy::default());
    assert!(!switch.filters_input() && !switch.handle_silence(at(0), LINK + 1));
    assert!(switch.handle_silence(at(0), LINK));
    let asked = questions(&mut switch, 0..3200);
    let by_link = asked.iter().filter(|(_, way)| *way == Conduit::Link);
    assert_eq!((asked.len(), asked[0]), (19, (0, Conduit::Wire)));
    assert!(by_link.map(|(millis, _)| *millis).eq([20, 1440, 2860]));
    assert!(switch.diverts(SegmentKind::Data) && switch.diverts(SegmentKind::Ack));
    assert!(switch.filters_input() && switch.refuses(RESET));
    assert!(!switch.refuses(Incoming::Segment(SegmentKind::Data)));

    switch.handle_heard(at(3200), LINK);
    assert!(switch.is_carried() && !switch.filters_input() && !switch.refuses(RESET));
    assert_eq!(questions(&mut switch, 3200..9000), []);
}

#[test]
fn an_answer_by_the_wire_spares_the_connection_and_no_answer_dooms_it() {
    for (how, doomed) in [
        (LinkEnd::Fallback(Reason::Unreachable), false),
        (LinkEnd::ServerLost, true),
    ] {
        let mut switch = carried(Side::Connector, RulePolicy::default());
        switch.handle_silence(at(1000), LINK);
        switch.handle_link_end(at(2000), LINK, how);
        assert_eq!(
            (switch.take_doom(), switch.wants_link(at(2050))),
            (doomed, !doomed)
        );
        assert!(!switch.refuses(RESET) && questions(&mut switch, 2000..9000).is_empty());
    }
}

#[test]
fn an_acknowledgement_that_became_a_question_is_sent_again_once_it_can_arrive() {
    let mut switch = carried(Side::Connector, RulePolicy::default());
    switch.handle_silence(at(0), LINK);
    assert!(questions(&mut switch, 0..1).len() == 1 && !switch.owes_ack());
    switch.handle_link_end(at(1), LINK, LinkEnd::Fallback(Reason::LinkFailed));
    assert!(questions(&mut switch, 1..2).len() == 1 && switch.owes_ack());
    assert!(switch.take_question(SegmentKind::Ack).is_none() && !switch.owes_ack());
}

#[test]
fn a_connection_that_may_not_use_tcp_neither_asks_nor_follows() {
    let plain = RulePolicy::default();
    assert!(carried(Side::Acceptor, plain).may_follow());
    assert!(!carried(Side::Acceptor, plain).handle_silence(at(0), LINK));
    for (required, relayed) in [(true, false), (false, true)] {
        let policy = RulePolicy {
            required,
            relayed,
            ..plain
        };
        assert!(!carried(Side::Acceptor, policy).may_follow());
        let mut client = carried(Side::Connector, policy);
        assert!(!client.handle_silence(at(0), LINK));
        client.handle_link_end(at(0), LINK, LinkEnd::Fallback(Reason::LinkFailed));
        assert!(!client.is_asking());
    }
}

#[test]
fn after_the_other_ends_fin_only_a_payload_waits_for_a_link() {
    let policy = RulePolicy {
        required: true,
        ..RulePolicy::default()
    };
    for side in [Side::Connector, Side::Acceptor] {
        let mut switch = carried(side, policy);
        switch.handle_fin();
        assert!(!switch.handle_payload(|| at(0)) && switch.diverts(SegmentKind::Data));
        switch.handle_link_end(at(0), LINK, LinkEnd::Fallback(Reason::Released));
        switch.handle_timeout(at(60_000));
        assert!(!switch.take_doom() && !switch.diverts(SegmentKind::Data));

        assert!(switch.handle_payload(|| at(60_000)) && switch.diverts(SegmentKind::Data));
        for (millis, is_reset) in [(62_000, false), (65_000, true)] {
            assert!(!switch.handle_payload(|| at(millis)));
            switch.handle_timeout(at(millis));
            assert_eq!(switch.take_doom(), is_reset);
        }
    }
}

/// When a server leaves a link that began at time zero. At the times `by_link` that delivers a
/// segment, which reaches the socket after `lag` or never. Others come `by_wire`. The server runs for
/// each delivery, for each answer that TCP's limit on their rate allows, and for its timer.
fn leaves_at(by_link: &[u32], lag: Option<u32>, by_wire: &[u32]) -> Option<u32> {
    // The socket's count wraps on the way.
    let first = u32::MAX - 1;
    let (mut watch, mut timer, mut answered) = (WireWatch::new(at(0), first), None, None);
    (0..20_000).find(|now| {
        let count = |times: &[u32], lag| times.iter().filter(|at| *at + lag <= *now).count() as u32;
        let answers = by_wire.contains(now) && answered.is_none_or(|last| now - last >= 500);
        if answers {
            answered = Some(*now);
        } else if !by_link.contains(now) && timer != Some(at(*now)) {
            return false;
        }
        let counts = Passage {
            offered: count(by_link, 0),
            passed: first
                .wrapping_add(count(by_wire, 0) + lag.map_or(0, |lag| count(by_link, lag))),
        };
        let left = watch.has_client_left(at(*now), counts);
        timer = watch.poll_timeout(at(*now));
        left
    })
}

#[test]
fn a_server_follows_a_client_whose_link_has_failed_within_its_one_round() {
    let trickle: Vec<_> = (0..9000).step_by(30).collect();
    for (failed, by_link, lag, within) in [
        (5000, &[][..], Some(0), 300),
        (5000, &trickle[..], Some(0), 300),
        (5000, &[100, 200, 300][..], None, 900),
        (10, &[][..], Some(0), 1200),
    ] {
        let mut client = carried(Side::Connector, RulePolicy::default());
        client.handle_link_end(at(failed), LINK, LinkEnd::Fallback(Reason::LinkFailed));
        assert!(!client.refuses(RESET));
        let asked = questions(&mut client, failed..20_000);
        assert!(asked.len() == 8 && asked.iter().all(|(_, way)| *way == Conduit::Wire));
        let by_wire: Vec<_> = asked.iter().map(|(millis, _)| *millis).collect();
        let left = leaves_at(by_link, lag, &by_wire);
        assert!(
            left.is_some_and(|left| left - failed <= within),
            "{failed}: {left:?}"
        );
    }
}

#[test]
fn a_server_keeps_its_link_through_stray_and_late_segments() {
    let busy: Vec<_> = (0..9000).step_by(70).collect();
    assert_eq!(leaves_at(&busy, Some(50), &[]), None);
    assert_eq!(leaves_at(&busy, Some(0), &[1, 300, 600, 900]), None);
    assert_eq!(leaves_at(&[], None, &[3000, 3001, 3090, 6000, 9000]), None);
}

#[test]
fn a_server_answers_on_its_link_only_what_may_have_come_by_it() {
    let mut watch = WireWatch::new(at(0), 0);
    let mut holds = |millis, offered, passed| {
        watch.has_client_left(at(millis), Passage { offered, passed });
        assert!(!watch.holds_acks() || watch.poll_timeout(at(millis)).is_some());
        watch.holds_acks()
    };
    assert!(
        !holds(10, 0, 1),
        "the client has yet to hear that it is carried"
    );
    assert!(holds(5000, 0, 2) && holds(5010, 0, 2) && !holds(5020, 1, 3));
    assert!(holds(9000, 1, 4) && holds(9200, 1, 5) && holds(10_100, 1, 5));
    assert!(!holds(10_200, 1, 5));
}

#[test]
fn a_frame_counts_as_the_segments_that_it_stands_for() {
    let counts = [0, 1, 1448, 1449, 14480].map(|payload| head(0x10, 0, payload, 0).segments());
    assert_eq!(counts, [1, 1, 1, 2, 10]);
}
