// SPDX-License-Identifier: GPL-2.0

//! The return of new connects to the preferred address.

use super::{Change, Cx, Health, MemberList, PeerAction, PeerMachine, Question, Topic};
use crate::settings::Setting;
use crate::time::{Duration, Time};

/// The longest pause between two checks of the preferred address.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Failback {
    /// Since when every check has found a listener.
    healthy: Option<Time>,
    next_check: Time,
    checking: bool,
}

impl<R: MemberList> PeerMachine<R> {
    #[inline(never)]
    pub(super) fn poll_failback(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        self.failback_delay().filter(|_| !self.failback.checking)?;
        if cx.now < self.failback.next_check {
            return Some(self.failback.next_check);
        }
        self.failback.checking = true;
        let (topic, server) = (Topic::Failback, (self.addresses.first(), self.port).into());
        (cx.out)(PeerAction::Ask(Question {
            topic,
            server,
            interface: 0,
        }));
        None
    }

    /// The answer to that question.
    pub(super) fn checked(&mut self, cx: &mut Cx<'_, R>, listening: bool) {
        let asked = core::mem::take(&mut self.failback.checking);
        let Some(delay) = self.failback_delay().filter(|_| asked) else {
            return;
        };
        let first = self.addresses.first();
        self.failback.next_check = cx.now + (delay / 2).min(CHECK_INTERVAL);
        if !listening {
            self.failback.healthy = None;
            self.forget(cx, first);
        } else if cx.now >= *self.failback.healthy.get_or_insert(cx.now) + delay {
            self.use_address(first);
            if let Some(address) = self.address_states.get_mut(first) {
                address.note_success();
            }
            self.failback = Failback::default();
            (cx.out)(PeerAction::Report(Change::Failback, first, cx.now));
        }
    }

    fn failback_delay(&self) -> Option<Duration> {
        let away = self.health == Health::Up && self.current != self.addresses.first();
        self.settings.enabled(Setting::Failback).filter(|_| away)
    }
}
