// SPDX-License-Identifier: GPL-2.0

//! Noticing that a lost server is back, while no connect is looking for it.

use super::{Cx, Health, MemberList, PeerAction, PeerMachine, Question, Topic};
use crate::cause::Cause;
use crate::settings::Setting;
use crate::time::{Duration, Time};
use crate::transport::Transport;
use core::net::IpAddr;

/// The pause before a probe is an eighth of the outage so far, within these bounds.
const LEAST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Vigil {
    /// When the last probe ended, and where it went.
    last: Option<(Time, IpAddr)>,
    asking: bool,
}

impl<R: MemberList> PeerMachine<R> {
    #[inline(never)]
    pub(super) fn poll_vigil(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let (since, (_, transport)) = self.unsought()?;
        // An iWARP request that gets no answer cannot be withdrawn for minutes.
        self.settings
            .enabled(Setting::Heartbeat)
            .filter(|_| transport != Transport::Iwarp)?;
        let (from, ip) = match self.vigil.last.filter(|(at, _)| *at >= since) {
            Some((at, last)) if self.addresses.position(last).is_some() => {
                (at, self.addresses.after(last))
            }
            _ => (since, self.current),
        };
        let due = from + ((from - since) / 8).clamp(LEAST_PAUSE, LONGEST_PAUSE);
        if cx.now < due {
            return Some(due);
        }
        self.look_for_server(cx, ip);
        None
    }

    /// Asks at `ip` whether the lost server listens again, unless a connect is finding that out.
    pub fn look_for_server(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr) {
        let Some((_, (port, _))) = self.unsought() else {
            return;
        };
        // An operator's order to leave an address is not to be undone, nor is the wait for a move.
        let ip = if self.stats.cause == Some(Cause::Failover) || self.is_draining() {
            self.current
        } else {
            ip
        };
        self.vigil.asking = true;
        (cx.out)(PeerAction::Ask(Question {
            topic: Topic::Return,
            server: (ip, port).into(),
            interface: 0,
        }));
    }

    /// Whether a listener has answered that question, if anything has.
    pub(super) fn looked(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr, answer: Option<bool>) {
        self.vigil = Vigil {
            last: Some((cx.now, ip)),
            asking: false,
        };
        match (answer, self.unsought(), self.address_states.get_mut(ip)) {
            (Some(true), Some((_, served)), Some(address)) => {
                address.note_success();
                address.served.get_or_insert(served);
                self.go_up(cx, ip);
            }
            (None, Some(_), _) => self.forget(cx, ip),
            _ => {}
        }
    }

    /// Since when the server has been lost and how it last served, if nothing is looking for it.
    fn unsought(&self) -> Option<(Time, (u16, Transport))> {
        let Health::Down { since, .. } = self.health() else {
            return None;
        };
        let served = self.address_states.get(self.in_use)?.served?;
        (!self.vigil.asking && self.waiters() == 0).then_some((since, served))
    }
}
