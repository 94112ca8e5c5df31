// SPDX-License-Identifier: GPL-2.0

//! Dropping packets that arrive: the refusals that a connect waits out, and data that must not come
//! by TCP. Few ends ever need that, so the hook is there only while one may.

use super::end::FILTERING;
use super::table::EndTable;
use crate::clock;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::namespace::Net;
use knet::netfilter::{self, InputFilter, Place};
use knet::packet::SkBuff;
use proto::carry::Incoming;
use proto::time::{Duration, Time};

/// How long the hook stays after it was last asked for.
const LINGER: Duration = Duration::from_secs(60);

#[pin_data]
pub(super) struct Input {
    table: Arc<EndTable>,
    /// When the hook was last asked for, or zero if it is not there.
    needed: Atomic<u64>,
    /// Held while the hook comes or goes.
    #[pin]
    changing: Mutex<()>,
}

/// These sleep.
impl Input {
    pub(super) fn new(table: Arc<EndTable>) -> Result<Arc<Self>> {
        let init = pin_init!(Self { table, needed: Atomic::new(0), changing <- new_mutex!(()) });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Has the hook there for a while.
    pub(super) fn watch(self: &Arc<Self>, net: &Net) -> Result {
        let _changing = self.changing.lock();
        netfilter::attach_input(net, self.clone())
            .map(|()| self.needed.store(clock::now().0, Relaxed))
    }

    /// Takes the hook away, unless an end needs it or it `is_wanted` for a rule. Otherwise says when
    /// to try again.
    pub(super) fn relax(
        &self,
        net: &Net,
        now: Time,
        is_wanted: impl FnOnce() -> bool,
    ) -> Option<Time> {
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
        if FILTERING.get() == 0 {
            return true;
        }
        let mut start = [0; Incoming::NEEDED];
        let start = &mut start[..packet.size().min(Incoming::NEEDED)];
        let incoming = packet
            .read(0, start)
            .ok()
            .and_then(|()| Incoming::parse(start));
        incoming.is_none_or(|(ends, incoming)| {
            self.table
                .at(&ends)
                .is_none_or(|end| end.with(|end| end.admits(incoming)))
        })
    }
}
