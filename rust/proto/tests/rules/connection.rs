// SPDX-License-Identifier: GPL-2.0

//! One connection under random events, and the rules that the model check leaves out.

use crate::for_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proto::cause::{cm, Cause, Ending};
use proto::connection::{
    Action, Connection, Disposition, LinkEvent, LinkProtocol, Phase, State, StreamOptions,
    WriteError,
};
use proto::dialect::Transmit;
use proto::message_limit::{PROMPT_RUN, STALL, STALLED_ORDER};
use proto::peer::PeerCommand;
use proto::settings::PeerSettings;
use proto::time::{Duration, Time};
use proto::window::BULK_ORDER;
use proto::wire::{Dialect, Header, Proposal, Side, Terms, Violation, MIN_ORDER};
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::net::{IpAddr, Ipv4Addr};

const UNREACHABLE: Cause = Cause::Cm {
    event: cm::UNREACHABLE,
    status: -110,
};
const CONNECT: Duration = Duration::from_secs(30);
const IP: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 0, 2, 1));
const ATTEMPT: Event = Event::Command(PeerCommand::Attempt(IP));
const OPTIONS: StreamOptions = StreamOptions {
    send_buffer: 1 << 20,
    send_buffer_grows: false,
    receive_buffer: None,
    low_water: 1,
    keepalive: None,
    user_timeout: None,
};

#[derive(Clone, Copy, Debug)]
enum Event {
    Command(PeerCommand),
    Link(LinkEvent),
    Close,
    Timeout,
}

fn causes() -> impl Strategy<Value = Cause> {
    prop_oneof![
        Just(UNREACHABLE),
        (1u32..22).prop_map(Cause::Completion),
        (0u32..20, -120..30).prop_map(|(event, status)| Cause::Cm { event, status }),
        Just(Cause::Heartbeat),
        Just(Cause::Stalled),
        Just(Cause::Local(-12)),
    ]
}

fn link_events() -> impl Strategy<Value = LinkEvent> {
    prop_oneof![
        4 => Just(LinkEvent::AddrResolved),
        4 => Just(LinkEvent::RouteResolved),
        4 => Just(LinkEvent::Established),
        1 => causes().prop_map(LinkEvent::Fault),
    ]
}

/// Whether a listener made the connection; then events, with the milliseconds before each.
type History = (bool, Vec<(u32, Event)>);

fn histories() -> impl Strategy<Value = History> {
    let events = prop_oneof![
        8 => Just(ATTEMPT),
        30 => link_events().prop_map(Event::Link),
        1 => Just(Event::Command(PeerCommand::Abandon)),
        1 => Just(Event::Close),
        1 => causes().prop_map(|cause| Event::Command(PeerCommand::Fail(cause))),
        4 => Just(Event::Timeout),
    ];
    let pauses = prop_oneof![9 => 0u32..50, 1 => 0u32..20_000];
    (prop::bool::weighted(0.2), vec((pauses, events), 0..40))
}

fn protocol(now: Time, side: Side, dialect: Dialect, completes_early: bool) -> LinkProtocol {
    let mut settings = PeerSettings::default();
    settings.dialect = Some(dialect);
    let ours = Proposal::request(1, 0, &settings);
    let theirs = (ours.native.map(Terms::Native)).or(ours.beegfs.map(Terms::Beegfs));
    LinkProtocol::new(now, side, (&ours, &theirs.unwrap()), 0, completes_early).unwrap()
}

#[derive(Clone)]
struct Run {
    connection: Connection,
    now: Time,
    /// A link has been made and not destroyed.
    link: bool,
}

impl Run {
    fn of((accepted, events): History) -> Self {
        let now = Time(0);
        let link = protocol(now, Side::Acceptor, Dialect::Native, false);
        let mut run = Self {
            connection: match accepted {
                true => Connection::accept(now, OPTIONS, link),
                false => Connection::connect(now, OPTIONS, &PeerSettings::default()),
            },
            now,
            link: accepted,
        };
        for (pause, event) in events {
            run.now = run.now + Duration::from_millis(pause);
            run.apply(event);
        }
        run
    }

    /// Every history is checked here: each link is destroyed once, before the next is made.
    fn apply(&mut self, event: Event) -> (Option<Action>, Option<Ending>) {
        let (connection, now) = (&mut self.connection, self.now);
        let mut action = None;
        match event {
            Event::Command(command) => {
                action = connection.handle_command(now, &PeerSettings::default(), Some(command));
            }
            Event::Link(event) => action = connection.handle_link_event(now, event),
            Event::Close => connection.close(now, false),
            Event::Timeout => drop(connection.handle_timeout(now)),
        }
        match action {
            Some(Action::ResolveAddr(_)) => assert!(!std::mem::replace(&mut self.link, true)),
            Some(_) => assert!(self.link),
            None => {}
        }
        if action == Some(Action::ReadReply) {
            connection.handle_reply(protocol(now, Side::Connector, Dialect::Native, false), true);
        }
        let ending = connection.poll_ending();
        if let Some(ending) = ending {
            assert!(std::mem::take(&mut self.link) || matches!(ending, Ending::GaveUp(_)));
        }
        let linkless = matches!(connection.state(), State::Backoff | State::Closed);
        assert_eq!(self.link, !linkless);
        (action, ending)
    }

    fn fault(&mut self, cause: Cause) -> Option<Ending> {
        self.apply(Event::Link(LinkEvent::Fault(cause))).1
    }
}

#[test]
fn every_error_in_every_state_forces_teardown_and_a_fresh_resolve() {
    let seen = RefCell::new(HashSet::new());
    for_all(4000, (histories(), causes()), |(history, cause)| {
        let mut run = Run::of(history);
        let (had_link, state) = (run.link, run.connection.state());
        seen.borrow_mut().insert(state);
        let expected = match state {
            State::Accepting => Ending::GaveUp(cause),
            State::Established | State::Closing => Ending::Failed(cause),
            _ => Ending::Retry(cause),
        };
        assert_eq!(run.fault(cause), had_link.then_some(expected));
        let goes_on = run.connection.phase() == Phase::Connecting;
        assert_eq!(
            run.apply(ATTEMPT).0,
            goes_on.then_some(Action::ResolveAddr(IP))
        );
    });
    assert_eq!(seen.borrow().len(), 8, "some state was never reached");
}

#[test]
fn a_failed_stream_gets_no_new_link_and_keeps_its_first_error() {
    let reached = Cell::new(false);
    let inputs = (histories(), causes(), histories());
    for_all(2000, inputs, |(before, cause, (_, after))| {
        let mut run = Run::of(before);
        if run.connection.state() != State::Established {
            return;
        }
        reached.set(true);
        assert_eq!(run.fault(cause), Some(Ending::Failed(cause)));
        for (_, event) in after {
            assert_eq!(run.apply(event), (None, None));
            assert_eq!(run.connection.end_of_input(), Some(Err(cause)));
        }
    });
    assert!(reached.get(), "no history reached a link");
}

#[test]
fn events_of_a_link_that_has_ended_change_nothing() {
    for_all(2000, (histories(), link_events()), |(history, event)| {
        let mut run = Run::of(history);
        run.fault(UNREACHABLE);
        let before = run.connection.clone();
        assert_eq!(run.apply(Event::Link(event)), (None, None));
        assert_eq!(run.connection, before);
    });
}

#[test]
fn with_no_answer_every_wait_ends_by_the_deadline_of_the_connect() {
    for_all(2000, histories(), |history| {
        let mut run = Run::of(history);
        while run.connection.phase() == Phase::Connecting {
            let deadline = (run.connection.poll_timeout()).expect("a wait has no deadline");
            assert!(deadline <= Time(0) + CONNECT);
            if deadline > run.now {
                let (_, early) = run.clone().apply(Event::Timeout);
                assert_eq!(early, None, "a deadline came early");
                run.now = deadline;
            }
            let (_, ending) = run.apply(Event::Timeout);
            assert!(ending.is_some(), "a deadline did nothing");
            run.apply(ATTEMPT);
        }
    });
}

#[test]
fn an_abort_ends_a_connect_in_any_state() {
    for_all(2000, histories(), |history| {
        let mut run = Run::of(history);
        run.apply(Event::Command(PeerCommand::Fail(Cause::Abort)));
        assert_eq!(run.connection.state(), State::Closed);
    });
}

#[test]
fn a_rejection_of_an_established_link_is_a_reset() {
    for rejection in [Cause::Refused, Cause::Declined, Cause::Busy] {
        let mut run = Run::of((true, vec![(0, Event::Link(LinkEvent::Established))]));
        assert_eq!(run.fault(rejection), Some(Ending::Failed(Cause::Reset)));
    }
}

const START: Time = Time(0);

/// A connector and an acceptor that have just opened.
fn opened(dialect: Dialect, completes_early: bool) -> [Connection; 2] {
    [Side::Connector, Side::Acceptor].map(|side| {
        let link = protocol(START, side, dialect, completes_early);
        let mut connection = Connection::accept(START, OPTIONS, link);
        connection.handle_link_event(START, LinkEvent::Established);
        connection
    })
}

/// The same, once they have nothing more to say.
fn pair(dialect: Dialect, completes_early: bool) -> [Connection; 2] {
    let [mut near, mut far] = opened(dialect, completes_early);
    near.prompt();
    carry(START, &mut near, &mut far);
    [near, far]
}

fn messages(connection: &mut Connection) -> usize {
    std::iter::from_fn(|| connection.poll_transmit(usize::MAX, MIN_ORDER..=MIN_ORDER)).count()
}

#[test]
fn a_connect_and_a_close_take_one_message_each_way() {
    let [mut near, mut far] = opened(Dialect::Native, false);
    near.close(START, false);
    assert_eq!(messages(&mut near.clone()), 1);
    carry(START, &mut near, &mut far);
    assert_eq!(messages(&mut far), 0);
    far.close(START, false);
    assert_eq!(messages(&mut far.clone()), 1);
    carry(START, &mut far, &mut near);
    assert_eq!(messages(&mut near), 0);
    assert_eq!([near.phase(), far.phase()], [Phase::Finished; 2]);
}

#[test]
fn a_silent_connector_makes_up_for_a_lost_end_of_the_handshake() {
    let [mut near, _] = opened(Dialect::Native, false);
    let link = protocol(START, Side::Acceptor, Dialect::Native, false);
    let mut far = Connection::accept(START, OPTIONS, link);
    far.set_draining(true);
    assert_eq!((messages(&mut near), messages(&mut far)), (0, 0));
    let due = START + Duration::from_millis(200);
    assert_eq!(near.poll_timeout(), Some(due));
    near.handle_timeout(due);
    assert!(near.poll_timeout() > Some(due));
    carry(due, &mut near, &mut far);
    assert!(far.is_open() && messages(&mut far) == 1);
}

/// Delivers and completes all that `from` has to post. Returns the bytes of payload.
fn carry(now: Time, from: &mut Connection, to: &mut Connection) -> usize {
    let mut carried = 0;
    while let Some(Transmit::Send {
        header,
        header_len,
        payload,
        ..
    }) = from.poll_transmit(from.sent().unsent(), MIN_ORDER..=MIN_ORDER)
    {
        let message = [&header[..header_len], &vec![0; payload]].concat();
        if to.handle_message(now, &message) == Disposition::Repost {
            to.handle_reposted();
        }
        from.handle_completion(now, payload);
        carried += payload;
    }
    carried
}

/// Sends two messages that are as large as may be, and completes the second `gap` after the
/// first. Returns the size of the first.
fn send_two(now: &mut Time, [near, far]: &mut [Connection; 2], gap: Duration) -> usize {
    let large = BULK_ORDER..=BULK_ORDER;
    far.handle_command(*now, &PeerSettings::default(), Some(PeerCommand::Ping));
    let Some(Transmit::Send { header, .. }) = far.poll_transmit(0, large.clone()) else {
        panic!("no heartbeat");
    };
    near.handle_message(*now, &header[..Header::LEN]);
    near.handle_reposted();
    near.handle_write(*now, (2 << BULK_ORDER) - near.sent().unsent());
    let payloads = [(); 2].map(|()| {
        let transmit = near.poll_transmit(near.sent().unsent(), large.clone());
        let Some(Transmit::Send {
            header, payload, ..
        }) = transmit
        else {
            panic!("no message");
        };
        far.handle_message(*now, &[&header[..Header::LEN], &vec![0; payload]].concat());
        far.handle_read(payload);
        far.handle_released();
        payload
    });
    near.handle_completion(*now, payloads[0]);
    *now = *now + gap;
    near.handle_completion(*now, payloads[1]);
    payloads[0] + Header::LEN
}

#[test]
fn messages_shrink_when_a_send_stalls_and_grow_again_as_they_pass() {
    let (mut now, mut ends) = (START, pair(Dialect::Native, false));
    assert_eq!(send_two(&mut now, &mut ends, STALL / 2), 1 << BULK_ORDER);
    // A pause with nothing posted is no stall.
    now = now + STALL * 4;
    assert_eq!(send_two(&mut now, &mut ends, STALL / 2), 1 << BULK_ORDER);
    assert_eq!(send_two(&mut now, &mut ends, STALL), 1 << BULK_ORDER);
    for order in STALLED_ORDER..=BULK_ORDER {
        for _ in 0..PROMPT_RUN / 2 {
            assert_eq!(send_two(&mut now, &mut ends, STALL / 2), 1 << order);
        }
    }
}

#[test]
fn corked_bytes_wait_for_their_timer() {
    let [mut near, mut far] = pair(Dialect::Native, false);
    near.handle_write(START, 10);
    near.cork(START);
    let due = START + Duration::from_millis(200);
    assert_eq!(carry(START, &mut near, &mut far), 0);
    assert_eq!(near.poll_timeout(), Some(due));
    near.handle_timeout(due);
    assert_eq!(carry(due, &mut near, &mut far), 10);
}

#[test]
fn nothing_is_sent_until_a_control_receive_has_been_posted_again() {
    let [mut near, mut far] = pair(Dialect::Native, false);
    near.handle_command(START, &PeerSettings::default(), Some(PeerCommand::Ping));
    let orders = MIN_ORDER..=MIN_ORDER;
    let Some(Transmit::Send { header, .. }) = near.poll_transmit(0, orders.clone()) else {
        panic!("no heartbeat");
    };
    assert_eq!(
        far.handle_message(START, &header[..Header::LEN]),
        Disposition::Repost
    );
    assert_eq!(far.poll_transmit(0, orders.clone()), None);
    far.handle_reposted();
    assert!(far.poll_transmit(0, orders).is_some());
}

#[test]
fn where_sends_complete_early_only_a_receipt_proves_delivery() {
    let [mut near, mut far] = pair(Dialect::Native, true);
    near.handle_write(START, 10);
    carry(START, &mut near, &mut far);
    assert_eq!((near.sent().queued(), near.sent().undelivered()), (0, 10));
    near.handle_timeout(near.poll_timeout().unwrap());
    carry(START, &mut near, &mut far);
    assert_eq!(near.sent().undelivered(), 10);
    carry(START, &mut far, &mut near);
    assert_eq!(near.sent().undelivered(), 0);
}

#[test]
fn the_user_timeout_fails_a_link_whose_bytes_do_not_move() {
    let [mut near, _] = pair(Dialect::Native, false);
    let (written, timeout) = (START + Duration::from_secs(5), Duration::from_secs(1));
    near.options.user_timeout = Some(timeout);
    near.handle_write(written, 10);
    assert_eq!(near.poll_timeout(), Some(written + timeout));
    near.handle_timeout(written + timeout);
    assert_eq!(near.poll_ending(), Some(Ending::Failed(Cause::Stalled)));
    assert_eq!(near.sent().undelivered(), 10);
}

#[test]
fn a_write_out_of_turn_is_refused_unless_it_has_begun() {
    let [mut near, mut far] = pair(Dialect::Beegfs, false);
    far.handle_write(START, 10);
    carry(START, &mut far, &mut near);
    assert_eq!(near.check_write(false), Err(WriteError::OutOfTurn));
    assert!(near.is_open());
    let crossed = Cause::Protocol(Violation::Crossed);
    assert_eq!(near.check_write(true), Err(WriteError::Failed(crossed)));
}
