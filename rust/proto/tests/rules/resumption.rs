// SPDX-License-Identifier: GPL-2.0

//! The times of a resumable stream, and the counts that it must not take amiss.

use crate::wire::HELLO;
use proto::cause::{cm, wc, Cause, Ending};
use proto::connection::{Connection, Disposition, LinkEvent, LinkProtocol, State, StreamOptions};
use proto::dialect::Transmit;
use proto::time::{Duration, Time};
use proto::wire::{Hello, Proposal, Side, Terms, MIN_ORDER};

const START: Time = Time(0);
const ERROR: Cause = Cause::Completion(wc::RETRY_EXCEEDED);
const DISCONNECT: Cause = Cause::Cm {
    event: cm::DISCONNECTED,
    status: 0,
};
const OPTIONS: StreamOptions = StreamOptions {
    send_buffer: 3000,
    send_buffer_grows: false,
    receive_buffer: None,
    low_water: 1,
    keepalive: None,
    user_timeout: None,
};

fn protocol(side: Side) -> LinkProtocol {
    let hello = Hello {
        resumable: true,
        ..HELLO
    };
    let ours = Proposal {
        native: Some(hello),
        beegfs: None,
    };
    LinkProtocol::new(START, side, (&ours, &Terms::Native(hello)), 10, false).unwrap()
}

/// A connector and an acceptor that are open, and have nothing more to say.
fn pair() -> [Connection; 2] {
    let settings = Default::default();
    let mut near = Connection::connect(START, OPTIONS, &settings);
    let attempt = proto::peer::PeerCommand::Attempt([192, 0, 2, 1].into());
    near.handle_command(START, &settings, Some(attempt));
    near.handle_link_event(START, LinkEvent::AddrResolved);
    near.handle_link_event(START, LinkEvent::RouteResolved);
    near.handle_reply(protocol(Side::Connector), true);
    let mut far = Connection::accept(START, OPTIONS, protocol(Side::Acceptor));
    carry(&mut near, &mut far);
    [near, far]
}

/// Delivers and completes all that `from` has to post.
fn carry(from: &mut Connection, to: &mut Connection) {
    while let Some(Transmit::Send {
        header,
        header_len,
        payload,
        ..
    }) = from.poll_transmit(from.sent().unsent(), MIN_ORDER..=MIN_ORDER)
    {
        if to.handle_message(START, &[&header[..header_len], &vec![0; payload]].concat())
            == Disposition::Repost
        {
            to.handle_reposted();
        }
        from.handle_completion(START, payload);
    }
}

#[test]
fn the_count_of_a_fin_is_good_after_a_reset_has_been_asked_for() {
    let [mut near, mut far] = pair();
    near.shutdown(false, true);
    carry(&mut near, &mut far);
    near.close(START, true);
    carry(&mut far, &mut near);
    assert_eq!(near.poll_ending(), None);
    carry(&mut near, &mut far);
    assert_eq!(far.poll_ending(), Some(Ending::Failed(Cause::Reset)));
}

#[test]
fn a_stream_waits_for_another_link_as_long_as_the_manual_says() {
    for (side, cause, millis) in [
        (0, ERROR, Some(20_000)),
        (0, DISCONNECT, Some(20_000)),
        (0, Cause::Stalled, Some(20_000)),
        (0, Cause::Completion(wc::RNR_RETRY_EXCEEDED), None),
        (1, ERROR, Some(20_000)),
        (1, DISCONNECT, Some(2500)),
        (1, Cause::Stalled, None),
    ] {
        let stream = &mut pair()[side];
        stream.handle_fault(START, cause);
        if let Some(deadline) = millis.map(|millis| START + Duration::from_millis(millis)) {
            assert_eq!(stream.poll_ending(), Some(Ending::Suspended(cause)));
            assert_eq!(stream.poll_timeout(), Some(deadline));
            stream.handle_timeout(Time(deadline.0 - 1));
            assert_eq!(stream.state(), State::Resuming);
            stream.handle_timeout(deadline);
        }
        assert_eq!(stream.poll_ending(), Some(Ending::Failed(cause)));
        assert_eq!(stream.handle_successor(protocol(Side::Acceptor)), None);
    }
}

#[test]
fn a_user_timeout_runs_while_a_stream_waits_for_a_link() {
    let [mut near, _] = pair();
    near.options.user_timeout = Some(Duration::from_secs(1));
    near.handle_fault(START, ERROR);
    near.handle_write(START + Duration::from_secs(1), 1);
    assert_eq!(near.poll_timeout(), Some(START + Duration::from_secs(2)));
    near.handle_timeout(START + Duration::from_secs(2));
    assert_eq!(near.phase().failure(), Some(ERROR));
}

#[test]
fn kept_bytes_fill_the_send_buffer_and_a_full_one_asks_for_a_count_at_once() {
    let [mut near, mut far] = pair();
    near.handle_write(START, OPTIONS.send_buffer);
    carry(&mut near, &mut far);
    assert_eq!((near.check_write(false), near.write_room()), (Ok(()), 0));
    carry(&mut far, &mut near);
    assert_eq!(
        (near.check_write(false), near.write_room()),
        (Ok(()), OPTIONS.send_buffer)
    );
}
