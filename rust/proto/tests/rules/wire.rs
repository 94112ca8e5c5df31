// SPDX-License-Identifier: GPL-2.0

use crate::for_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::carry::Ports;
use proto::cause::{cm, Cause};
use proto::checkup::{Report, ReportEntry, Shortage, CHECKUP_LEN};
use proto::peer::Name;
use proto::wire::{Flags, Header, Hello, Rejection, Violation};
use std::cell::Cell;

pub const HELLO: Hello = Hello {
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
    sequence: 0x0201,
    link_timeout: 10,
    node: 0x0807_0605_0403_0201,
};

#[test]
fn a_hello_has_the_bytes_that_the_manual_gives() {
    let mut expected = b"fhgfs0 \0\x01\0\0\0\0\0\0\0".to_vec();
    expected.extend([0; 12]);
    expected.extend([70, 0, 0, 0, 0, 0x20, 0, 0]);
    expected.extend([b'r', b's', 1, 12, 0, 0, 16, 4, 1, 2, 10, 0]);
    expected.extend([1, 2, 3, 4, 5, 6, 7, 8]);
    assert_eq!(HELLO.encode().as_slice(), expected);
    assert_eq!(Hello::decode(&expected), Ok(HELLO));
}

#[test]
fn a_header_has_the_bytes_that_the_manual_gives() {
    let header = Header {
        regions: Default::default(),
        data: true,
        flags: Flags {
            ping: true,
            fin: true,
            reset: false,
        },
        data_credits: 5,
        control_credits: 2,
        order: 16,
        draining: false,
        sequence: 0x0201,
    };
    assert_eq!(header.encode(), [1, 3, 5, 2, 16, 0, 1, 2]);
    assert_eq!(Header::decode(&[1, 3, 5, 2, 16, 0, 1, 2, 99]), Ok(header));
    let notice = Header::decode(&[1, 3, 5, 2, 16, 0xff, 1, 2, 99]).unwrap();
    assert_eq!((notice.draining, notice.encode()[5]), (true, 1));
}

#[test]
fn a_report_has_the_bytes_that_the_manual_gives() {
    let report = Report {
        draining: true,
        listeners: 0x0102,
    };
    let entries = [
        ReportEntry::Carried(Ports::new(2049, 2050).unwrap()),
        ReportEntry::Full(7, Shortage::Backlog),
    ];
    let mut message = [0xff; CHECKUP_LEN];
    report.encode(entries.into_iter(), &mut message);
    let start = b"rsck\x01\0\x02\x01\x01\0\x01\x08\x02\x08\x02\0\x07\0\x02\0";
    let rest = message.strip_prefix(start).unwrap();
    assert!(rest.iter().all(|byte| *byte == 0));
    let (decoded, found) = Report::decode(&message).unwrap();
    assert_eq!((decoded, Vec::from_iter(found)), (report, entries.into()));
    assert_eq!(Report::decode(start).err(), Some(Violation::Length));
}

#[test]
fn no_report_gives_more_entries_than_the_limits() {
    let entry = prop_oneof![
        (1u16..).prop_map(|port| ReportEntry::Carried(Ports::new(port, port).unwrap())),
        any::<u16>().prop_map(|port| ReportEntry::Full(port, Shortage::UserMemory)),
    ];
    for_all(20, vec(entry, 1000), |entries| {
        let (mut message, draining, listeners) = ([0; CHECKUP_LEN], false, 0);
        Report {
            draining,
            listeners,
        }
        .encode(entries.into_iter(), &mut message);
        let found = Report::decode(&message).unwrap().1.count();
        assert_eq!(found, Report::MAX_CARRIED + Report::MAX_FULL);
    });
}

#[test]
fn a_later_version_with_new_features_and_more_bytes_is_understood() {
    let mut bytes = HELLO.encode().to_vec();
    (bytes[38], bytes[41]) = (2, 0x80);
    bytes.extend([0xff; 140]);
    assert_eq!(Hello::decode(&bytes), Ok(HELLO));
}

#[test]
fn a_bad_hello_is_refused_with_its_reason() {
    let with = |offset: usize, byte| {
        let mut bytes = HELLO.encode();
        bytes[offset] = byte;
        Hello::decode(&bytes)
    };
    for (offset, byte) in [(0, b'x'), (8, 2), (36, 0), (38, 0)] {
        assert_eq!(with(offset, byte), Err(Violation::Dialect));
    }
    for (offset, byte) in [(39, 11), (39, 25), (39, 255), (42, 0), (43, 2)] {
        assert_eq!(with(offset, byte), Err(Violation::Limits));
    }
    for len in 0..Hello::LEN {
        assert_eq!(
            Hello::decode(&HELLO.encode()[..len]),
            Err(Violation::Dialect)
        );
    }
}

#[test]
fn a_bad_message_is_refused_with_its_reason() {
    let cases: [(&[u8], _); 7] = [
        (&[], Violation::Length),
        (&[2, 0, 0, 0, 12, 0, 0], Violation::Length),
        (&[1, 0, 0, 0, 12, 0, 0, 0], Violation::Length),
        (&[2, 0, 0, 0, 12, 0, 0, 0, 9], Violation::Length),
        (&[3, 0, 0, 0, 12, 0, 0, 0], Violation::Unknown),
        (&[2, 8, 0, 0, 12, 0, 0, 0], Violation::Unknown),
        (&[2, 0, 0, 0, 64, 0, 0, 0], Violation::Limits),
    ];
    for (bytes, violation) in cases {
        assert_eq!(Header::decode(bytes), Err(violation), "{bytes:?}");
    }
}

#[test]
fn whatever_decodes_survives_a_round_trip() {
    let (header_seen, hello_seen) = (Cell::new(false), Cell::new(false));
    for_all(4000, vec(prop_oneof![0u8..20, any::<u8>()], 18), |tail| {
        if let Ok(header) = Header::decode(&tail) {
            header_seen.set(true);
            assert_eq!(header.encode()[..5], tail[..5]);
        }
        let bytes = [&HELLO.encode()[..38], &tail].concat();
        if let Ok(hello) = Hello::decode(&bytes) {
            hello_seen.set(true);
            assert_eq!(Hello::decode(&hello.encode()), Ok(hello));
        }
    });
    assert!(header_seen.get() && hello_seen.get(), "nothing decoded");
}

#[test]
fn a_rejection_becomes_the_cause_that_it_names() {
    let cause = |status, data: &[u8]| Cause::from_cm(cm::REJECTED, status, data);
    assert_eq!(cause(8, &[]), Cause::Refused);
    assert_eq!(cause(28, &[0; 148]), Cause::Declined);
    assert_eq!(cause(-104, &[]), Cause::Declined);
    assert_eq!(cause(-111, &[]), Cause::Refused);
    assert_eq!(cause(28, &Rejection::Busy.encode()), Cause::Busy);
    assert_eq!(cause(-111, &Rejection::Busy.encode()), Cause::Busy);
    let unacceptable = cause(28, &Rejection::Unacceptable.encode());
    assert_eq!(unacceptable, Cause::Protocol(Violation::HelloRejected));
    let stale = cause(10, &[]);
    assert_eq!(stale.outcome(), proto::cause::Outcome::Again);
}

#[test]
fn a_name_is_plain_text_and_never_an_address() {
    for good in ["a", "oss-1.rack_2", "7up", &"x".repeat(63)] {
        assert_eq!(Name::chosen(good.as_bytes()).unwrap().as_str(), good);
    }
    for bad in [
        "",
        "-a",
        "a b",
        "a\n",
        "a\"",
        "é",
        "192.0.2.1",
        &"x".repeat(64),
    ] {
        assert_eq!(Name::chosen(bad.as_bytes()), None, "{bad:?}");
    }
    assert_eq!(
        Name::parse(b"2001:DB8:0::1").unwrap().as_str(),
        "2001:db8::1"
    );
}
