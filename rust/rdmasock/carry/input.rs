// SPDX-License-Identifier: GPL-2.0

//! Dropping packets that arrive: the refusals that a connect waits out, data that must not come by
//! TCP, a standby's resets, and connects to a drained address. That is seldom needed, so the hook is
//! there only while it may be.

use super::end::FILTERING;
use super::rules::RuleSet;
use super::table::EndTable;
use crate::clock;
use crate::link::Drains;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex, SpinLockIrq};
use knet::namespace::Net;
use knet::netfilter::{self, InputFilter, Place};
use knet::packet::SkBuff;
use proto::carry::{Endpoints, Incoming};
use proto::time::{Duration, Time};

/// How long the hook stays after it was last asked for.
const LINGER: Duration = Duration::from_secs(60);

#[pin_data]
pub(super) struct Input {
    table: Arc<EndTable>,
    rules: Arc<SpinLockIrq<RuleSet>>,
    pub(super) drains: Arc<Drains>,
    /// When the hook was last asked for, or zero if it is not there.
    needed: Atomic<u64>,
    /// Held while the hook comes or goes.
    #[pin]
    changing: Mutex<()>,
}

/// These sleep.
impl Input {
    pub(super) fn new(
        table: Arc<EndTable>,
        rules: Arc<SpinLockIrq<RuleSet>>,
        drains: Arc<Drains>,
    ) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            table,
            rules,
            drains,
            needed: Atomic::new(0),
            changing <- new_mutex!(()),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Has the hook there for a while.
    pub(super) fn watch(self: &Arc<Self>, net: &Net) -> Result {
        let _changing = self.changing.lock();
        netfilter::attach_input(net, self.clone())
            .map(|()| self.needed.store(clock::now().0, Relaxed))
    }

    /// Takes the hook away, unless an end, a rule or a drain needs it. Otherwise says when to try again.
    pub(super) fn relax(&self, net: &Net, now: Time) -> Option<Time> {
        let is_wanted = || self.drains.any() || self.rules.lock().may_filter_input();
        let until = || {
            Some(self.needed.load(Relaxed))
                .filter(|needed| *needed != 0)
                .map(|needed| Time(needed) + LINGER)
        };
        if now < until()? {
            return until();
        }
        let _changing = self.changing.lock();
        if until()? <= now && FILTERING.get() == 0 && !is_wanted() {
            netfilter::detach(net, Place::Input);
            self.needed.store(0, Relaxed);
            return None;
        }
        self.needed.store(now.0, Relaxed);
        until()
    }
}

impl InputFilter for Input {
    fn admits(&self, packet: &SkBuff) -> bool {
        if FILTERING.get() == 0 && !self.drains.any() {
            return true;
        }
        let mut start = [0; Incoming::NEEDED];
        let start = &mut start[..packet.size().min(Incoming::NEEDED)];
        if packet.read(0, start).is_err() {
            return true;
        }
        // Its client repeats it, until the next holder answers.
        if Endpoints::of_connect(start).is_some_and(|ends| {
            self.drains.contains(ends.local.ip()) && self.rules.lock().serves(ends.local)
        }) {
            return false;
        }
        Incoming::parse(start).is_none_or(|(ends, incoming)| {
            self.table
                .at(&ends)
                .is_none_or(|end| end.with(|end| end.admits(incoming)))
        })
    }
}
