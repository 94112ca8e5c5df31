// SPDX-License-Identifier: GPL-2.0

//! What a peer may say of regions, and how many a link wants.

use crate::for_all;
use crate::wire::HELLO;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::dialect::{native::NativeFlow, Backlog, Flow};
use proto::pace::{Pace, RegionPlan, MAX_WINDOW};
use proto::time::{Duration, Time};
use proto::wire::{Hello, RegionOffer, Violation, MIN_ORDER};

const MIB: usize = 1 << 20;
const DATA: u8 = 1;
const CONTROL: u8 = 2;
const PLACED: u8 = 2;
const OFFER: u8 = 4;
const SURRENDER: u8 = 16;
const REGION: RegionOffer = RegionOffer {
    key: 7,
    len: MIB as u32,
};

/// A flow, and the other end's sequence number.
struct Link(NativeFlow, u16);

impl Link {
    fn new(regions: bool, offers: usize) -> Self {
        let theirs = Hello { regions, ..HELLO };
        let ours = Hello {
            regions: true,
            ..HELLO
        };
        let mut flow = NativeFlow::connector(&ours, &theirs);
        (0..offers).for_each(|_| flow.offer_region(REGION));
        while flow.transmit(Backlog::default(), MIN_ORDER).is_some() {}
        Self(flow, HELLO.sequence)
    }

    fn receive(&mut self, kind: u8, notices: u8, body: &[u8]) -> Result<usize, Violation> {
        let [low, high] = self.1.to_le_bytes();
        self.1 = self.1.wrapping_add(1);
        let message = [&[kind, 0, 0, 0, 17, notices, low, high], body].concat();
        self.0.receive(&message).map(|(_, payload)| payload)
    }

    /// The payload of the next message, and whether it goes to a region.
    fn send(&mut self, len: usize, corked: bool, busy: bool) -> (usize, bool) {
        let backlog = Backlog {
            len,
            gatherable: len,
            placeable: len,
            largest_placement: usize::MAX,
            corked,
            busy,
        };
        (self.0.transmit(backlog, MIN_ORDER))
            .map_or((0, false), |it| (it.payload, it.region.is_some()))
    }
}

#[test]
fn a_placed_message_must_fit_a_region_that_is_on_offer() {
    let placed =
        |offers, len: u32| Link::new(true, offers).receive(DATA, PLACED, &len.to_le_bytes());
    assert_eq!((placed(1, 1), placed(1, REGION.len)), (Ok(1), Ok(MIB)));
    assert_eq!(placed(0, 1), Err(Violation::Region));
    assert_eq!(placed(1, 0), Err(Violation::Length));
    assert_eq!(placed(1, REGION.len + 1), Err(Violation::Length));
    assert_eq!(
        Link::new(true, 1).receive(DATA, PLACED, &[1; 5]),
        Err(Violation::Length)
    );
    assert_eq!(
        Link::new(true, 1).receive(CONTROL, PLACED, &[]),
        Err(Violation::Unknown)
    );
    assert_eq!(
        Link::new(true, 1).receive(CONTROL, SURRENDER, &[]),
        Err(Violation::Region)
    );
}

#[test]
fn offers_are_whole_few_and_of_a_sane_size() {
    let offer = |body: &[u8]| Link::new(true, 0).receive(CONTROL, OFFER, body);
    let of_len = |len| offer(&RegionOffer { len, ..REGION }.encode());
    assert_eq!(REGION.encode(), [7, 0, 0, 0, 0, 0, 16, 0]);
    assert_eq!(offer(&REGION.encode().repeat(6)), Ok(0));
    assert_eq!(offer(&REGION.encode().repeat(7)), Err(Violation::Region));
    assert_eq!([offer(&[]), offer(&[1; 7])], [Err(Violation::Length); 2]);
    assert_eq!(
        [of_len(4095), of_len((1 << 24) + 1)],
        [Err(Violation::Limits); 2]
    );
}

#[test]
fn without_the_feature_no_notice_speaks_of_regions() {
    let mut link = Link::new(false, 0);
    assert_eq!(link.0.regions_in_use(), None);
    assert_eq!(link.receive(DATA, 0xfe, &[1; 4]), Ok(4));
    assert_eq!(
        link.receive(CONTROL, OFFER, &REGION.encode()),
        Err(Violation::Length)
    );
}

#[test]
fn a_region_takes_what_a_message_cannot_and_waits_for_more_while_the_link_is_busy() {
    let next = |len, corked, busy| {
        let mut link = Link::new(true, 0);
        link.receive(CONTROL, OFFER, &REGION.encode()).unwrap();
        link.send(len, corked, busy)
    };
    assert_eq!(next(100_000, false, true), (100_000, false));
    assert_eq!(next(200_000, false, true), (200_000, true));
    assert_eq!(next(3 * MIB, true, true), (MIB, true));
    assert_eq!(next(MIB / 2, true, true), (0, false));
    assert_eq!(next(MIB / 2, true, false), (MIB / 2, true));
}

#[test]
fn whatever_is_said_of_regions_no_payload_is_longer_than_what_holds_it() {
    let body = prop_oneof![
        vec(any::<u8>(), 0..20),
        (0..3 * MIB as u32).prop_map(|len| len.to_le_bytes().to_vec()),
        (0usize..4).prop_map(|count| REGION.encode().repeat(count)),
    ];
    let messages = vec((DATA..=CONTROL, 0u8..32, body, any::<bool>()), 0..12);
    for_all(5000, (0usize..3, messages), |(offers, messages)| {
        let (mut link, mut placed) = (Link::new(true, offers), 0);
        for (kind, notices, body, recalls) in messages {
            let mut trial = Link(link.0.clone(), link.1);
            let Ok(payload) = trial.receive(kind, notices, &body) else {
                continue;
            };
            link = trial;
            placed += usize::from(notices & PLACED != 0);
            assert!(
                payload
                    <= if notices & PLACED != 0 {
                        MIB
                    } else {
                        body.len()
                    }
            );
            assert!(placed <= offers && link.0.their_window() <= 6 << 24);
            if recalls {
                link.0.recall_regions();
            }
            link.send(2 * MIB, false, false);
        }
    });
}

fn at(millis: u32) -> Time {
    Time(1 << 40) + Duration::from_millis(millis)
}

/// The pace of a link with this round trip, after a second at so many MiB for each millisecond.
fn pace(round_trip_ms: u32, mib: usize) -> Pace {
    let mut pace = Pace::default();
    assert!(pace.handle_post(at(0), 1, None));
    pace.handle_completion(at(round_trip_ms), 0);
    (1000..2000).for_each(|millis| pace.handle_bulk(at(millis), mib * MIB));
    pace
}

#[test]
fn the_window_is_twice_a_round_trip_within_its_limits() {
    let plan = |pace: Pace, largest, limit| {
        let RegionPlan { count, order } = pace.plan(largest, limit);
        (count, (1 << order) / MIB)
    };
    assert_eq!(plan(pace(0, 0), 24, None).0, 0);
    assert_eq!(plan(pace(0, 1), 24, None), (2, 1));
    assert_eq!(plan(pace(2, 1), 24, None), (6, 1));
    assert_eq!(plan(pace(4, 1), 24, None), (5, 2));
    assert_eq!(plan(pace(900, 9), 24, None), (4, MAX_WINDOW / MIB / 4));
    assert_eq!(plan(pace(900, 9), 21, None), (6, 2));
    assert_eq!(plan(pace(900, 9), 19, None).0, 0);
    assert_eq!(plan(pace(900, 9), 24, Some(3 * MIB)), (3, 1));
    assert_eq!(plan(pace(900, 9), 24, Some(MIB)).0, 0);
    let mut idle = pace(900, 9);
    idle.handle_idle();
    idle.handle_bulk(at(2000), MIB);
    assert_eq!(plan(idle, 24, None).0, 0);
}

#[test]
fn no_message_is_larger_than_what_has_just_passed() {
    let after = |bytes, every_ms: u32| {
        let mut pace = Pace::default();
        (0..=20).for_each(|step| pace.handle_completion(at(step * every_ms), bytes));
        [0, 1000].map(|later| pace.largest_payload(at(20 * every_ms + later)))
    };
    assert_eq!(after(MIB, 25), [5 * MIB, 128 << 10]);
    assert_eq!(after(MIB, 500), [MIB / 4, 128 << 10]);
    assert_eq!(after(4096, 25), [128 << 10; 2]);
}

#[test]
fn only_a_few_close_sends_go_unsignalled_and_a_deadline_follows_them() {
    let mut pace = Pace::default();
    let signalled: Vec<_> = (0..33)
        .filter(|ms| pace.handle_post(at(*ms), 1, Some(64)))
        .collect();
    assert_eq!((signalled, pace.poll_timeout()), (vec![0, 16, 32], None));
    assert!(!pace.handle_post(at(33), 1, Some(64)));
    assert_eq!(pace.poll_timeout(), Some(at(43)));
    assert!(pace.handle_post(at(34), 1, None) && pace.handle_post(at(35), 1, Some(MIB)));
    assert!(pace.handle_post(at(45), 1, Some(64)));
}
