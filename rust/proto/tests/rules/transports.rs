// SPDX-License-Identifier: GPL-2.0

//! What differs between RoCE, InfiniBand and iWARP, and what a listener lets in.

use crate::timing::tuned;
use proto::admission::{IncomingRequest, Refusal};
use proto::cause::{event, wc, Cause};
use proto::settings::{PeerSettings, Setting, ACK_EXPONENTS};
use proto::share::{is_fair, may_claim};
use proto::transport::Transport::{InfiniBand, Iwarp, Roce};
use proto::wire::{Hello, Offer, Proposal, Rejection, Terms};
use std::net::IpAddr;

const NODE: u64 = 77;

fn request(settings: &PeerSettings) -> Hello {
    Proposal::request(1, 0, settings).native.unwrap()
}

fn judge(hello: Hello, change: impl FnOnce(&mut IncomingRequest<'_>)) -> Result<Terms, Refusal> {
    let mut arrival = IncomingRequest {
        data: &hello.encode(),
        client: IpAddr::from([192, 0, 2, 10]),
        sender: None,
        allowed: true,
        is_local: true,
        is_drained: false,
        is_served: true,
        mtus: None,
    };
    change(&mut arrival);
    arrival.judge(None, NODE)
}

#[test]
fn a_request_for_an_address_that_has_gone_is_rejected_and_so_is_a_probe() {
    let (hello, probe) = (
        request(&PeerSettings::default()),
        Proposal::probe(1).native.unwrap(),
    );
    assert_eq!(judge(hello, |_| ()), Ok(Terms::Native(hello)));
    assert_eq!(
        judge(probe, |_| ()),
        Err(Refusal::Told(Rejection::Listening(NODE)))
    );
    for hello in [hello, probe] {
        assert_eq!(
            judge(hello, |it| it.is_local = false),
            Err(Refusal::Told(Rejection::Absent))
        );
        assert_eq!(
            judge(hello, |it| it.is_drained = true),
            Err(Refusal::Told(Rejection::Draining))
        );
        assert_eq!(
            judge(hello, |it| it.allowed = false),
            Err(Refusal::Forbidden)
        );
        assert_eq!(
            judge(hello, |it| it.is_served = false),
            Err(Refusal::Unserved)
        );
    }
}

#[test]
fn a_client_cannot_give_an_allowed_address_for_its_own() {
    let hello = request(&PeerSettings::default());
    assert!(judge(hello, |it| it.sender = Some(it.client)).is_ok());
    let forged = judge(hello, |it| it.sender = Some([192, 0, 2, 66].into()));
    assert_eq!(forged, Err(Refusal::Forbidden));
}

#[test]
fn only_a_connector_that_can_lower_its_mtu_is_asked_to() {
    let hello = request(&PeerSettings::default());
    let old = Hello {
        lowers_mtu: false,
        ..hello
    };
    assert_eq!(
        judge(hello, |it| it.mtus = Some((5, 3))),
        Err(Refusal::Told(Rejection::Mtu(3)))
    );
    assert!(judge(old, |it| it.mtus = Some((5, 3))).is_ok());
    assert!(judge(hello, |it| it.mtus = Some((3, 5))).is_ok());
}

#[test]
fn on_infiniband_the_acceptor_takes_the_connectors_ack_timeout() {
    let defaults = PeerSettings::default();
    let mut exponents = Vec::new();
    for death in [
        *Setting::Death.range().start(),
        *Setting::Death.range().end(),
    ] {
        let settings = tuned(&[(Setting::Death, death)]).unwrap();
        let terms = Terms::of_request(&request(&settings).encode(), None).unwrap();
        assert_eq!(
            InfiniBand.acceptor_ack_exponent(&terms, &defaults),
            Some(settings.ack_exponent())
        );
        assert_eq!(Roce.acceptor_ack_exponent(&terms, &defaults), None);
        exponents.push(settings.ack_exponent());
    }
    assert_eq!(exponents[0]..=exponents[1], ACK_EXPONENTS);
    let saying = |ack_exponent| {
        Terms::Native(Hello {
            ack_exponent,
            ..request(&defaults)
        })
    };
    for terms in [saying(0), saying(255), Terms::Beegfs(Offer::default())] {
        assert_eq!(
            InfiniBand.acceptor_ack_exponent(&terms, &defaults),
            Some(defaults.ack_exponent())
        );
    }
}

#[test]
fn each_transport_gets_the_type_of_service_that_it_can_read() {
    for (of_peer, of_socket, expected) in [
        (0, 0, [0, 0, 0]),
        (106, 0, [106, 104, 106]),
        (106, 16, [18, 16, 106]),
        (0, 16, [16, 16, 0]),
    ] {
        let given = [Roce, Iwarp, InfiniBand].map(|it| it.type_of_service(of_peer, of_socket));
        assert_eq!(given, expected);
    }
}

#[test]
fn a_devices_own_failures_are_local_and_its_news_ends_nothing() {
    assert_eq!(
        Cause::from_device(event::PORT_ERR, InfiniBand),
        Some(Cause::PortDown)
    );
    for event in [event::QP_FATAL, event::CQ_ERR, event::DEVICE_FATAL] {
        assert_eq!(Cause::from_device(event, Roce), Some(Cause::Local(-5)));
    }
    assert_eq!(
        Cause::from_device(event::QP_FATAL, Iwarp),
        Some(Cause::Completion(wc::FLUSHED))
    );
    // COMM_EST, PORT_ACTIVE, SM_CHANGE, CLIENT_REREGISTER and GID_CHANGE.
    for event in [4, 9, 13, 17, 18] {
        assert_eq!(Cause::from_device(event, InfiniBand), None);
    }
}

#[test]
fn greedy_owners_leave_room_for_a_newcomer() {
    let (limit, link) = (1 << 30, 86 << 10);
    let mut free = limit;
    for _ in 0..4 {
        let mut own = 0;
        while is_fair(own + link, free - link) {
            (own, free) = (own + link, free - link);
        }
        assert!(own > 0);
    }
    assert!(!may_claim(limit / 2, limit / 5, limit) && may_claim(1 << 20, limit / 5, limit));
}
