// SPDX-License-Identifier: GPL-2.0

use crate::for_all;
use proptest::prelude::*;
use proto::backoff::{Backoff, Jitter};
use proto::settings::{ack_timeout, PeerSettings, Setting, RETRIES};
use proto::time::{Duration, Time};
use proto::watchdog::{crowded_idle, Crowd, Limits, Watchdog, WatchdogAction};

pub fn tuned(changes: &[(Setting, u32)]) -> Result<PeerSettings, Setting> {
    PeerSettings::default()
        .with(|setting| Some(changes.iter().find(|change| change.0 == setting)?.1))
}

#[test]
fn a_heartbeat_times_out_between_the_death_timeout_and_the_last_retry() {
    for_all(
        2000,
        prop_oneof![300u32..5000, Setting::Death.range()],
        |death| {
            let settings = tuned(&[(Setting::Death, death)]).unwrap();
            assert!(settings.heartbeat_timeout() > Duration::from_millis(death));
            assert!(settings.heartbeat_timeout() < Duration::from_millis(death) * 3 / 2);
            assert!(
                settings.heartbeat_timeout()
                    < ack_timeout(settings.ack_exponent()) * u64::from(RETRIES)
            );
            assert!(Duration::from_secs(settings.link_timeout()) > settings.heartbeat_timeout());
        },
    );
}

#[test]
fn a_setting_out_of_range_is_named() {
    use Setting::*;
    for (setting, value) in [(Heartbeat, 49), (Death, 0), (Death, 299), (Failback, 99)] {
        assert_eq!(tuned(&[(setting, value)]), Err(setting));
    }
    assert_eq!(tuned(&[(BackoffMin, 1001)]), Err(BackoffMin));
    assert_eq!(tuned(&[(BackoffMax, 19)]), Err(BackoffMax));
    assert_eq!(tuned(&[(Heartbeat, 0)]).unwrap().enabled(Heartbeat), None);
}

#[test]
fn backoff_doubles_to_its_cap_with_jitter() {
    for_all(200, any::<u64>(), |seed| {
        let (mut backoff, mut jitter) = (Backoff::default(), Jitter(seed));
        let (min, max) = (Duration::from_millis(20), Duration::from_millis(1000));
        let pauses = [0, 20, 40, 80, 160, 320, 640, 1000, 1000].map(|ceiling| {
            let (pause, ceiling) = (
                backoff.pause(min, max, &mut jitter),
                Duration::from_millis(ceiling),
            );
            assert!(ceiling / 2 <= pause && pause <= ceiling);
            pause
        });
        assert_ne!(pauses[7], pauses[8]);
    });
}

#[test]
fn a_link_is_stalled_only_if_its_own_heartbeat_goes_unanswered() {
    let at = |secs| Time(0) + Duration::from_secs(secs);
    let (mut watchdog, limits) = (Watchdog::default(), Limits::new(0));
    assert_eq!(
        watchdog.poll(at(9), at(0), limits),
        WatchdogAction::Wait(at(10))
    );
    // However late the look, the link first gets its chance.
    assert_eq!(
        watchdog.poll(at(60), at(0), limits),
        WatchdogAction::Ping(at(70))
    );
    assert_eq!(
        watchdog.poll(at(70), at(61), limits),
        WatchdogAction::Wait(at(71))
    );
    assert_eq!(
        watchdog.poll(at(71), at(61), limits),
        WatchdogAction::Ping(at(81))
    );
    assert_eq!(
        watchdog.poll(at(81), at(61), limits),
        WatchdogAction::Stalled
    );
}

#[test]
fn a_crowd_of_any_size_is_checked_about_as_often_as_a_few_links() {
    for links in [1, 32, 33, 300, 3000] {
        let idles = (0..links as u64).map(|link| crowded_idle(links, Time(link * 1_234_567)));
        assert!(idles.clone().all(|idle| idle >= Limits::IDLE));
        let mean = idles.map(Duration::as_millis).sum::<u64>() / links as u64;
        let each_minute = 60_000 * links as u64 / mean;
        assert!(
            (3 * links.min(32) as u64..=210).contains(&each_minute),
            "{each_minute}"
        );
    }
    assert_eq!(crowded_idle(32, Time(77)), Limits::IDLE);
}

#[test]
fn a_crowd_is_woken_once_when_a_link_falls_silent_or_half_have_gone() {
    let at = |secs| Time(0) + Duration::from_secs(secs);
    let mut crowd = Crowd::default();
    assert_eq!(crowd.size(at(0), 200), 200);
    let woken: Vec<_> = (50..200)
        .rev()
        .filter(|left| crowd.handle_ending(at(1), *left, false))
        .collect();
    assert_eq!((woken, crowd.size(at(2), 50)), (vec![100], 50));
    assert!(crowd.handle_ending(at(3), 49, true));
    assert_eq!(crowd.size(at(4), 49), 1);
    assert!(!crowd.handle_ending(at(5), 48, true));
    assert_eq!(crowd.size(at(35), 48), 48);
}
