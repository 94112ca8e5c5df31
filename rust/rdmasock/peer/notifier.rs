// SPDX-License-Identifier: GPL-2.0

//! Passes changes of neighbours and interfaces from the notifiers to the peers.

use super::Peers;
use crate::queues;
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};
use knet::namespace::Net;
use knet::neighbour::Neighbour;
use knet::notifier::Observer;
use knet::work::{DelayedWork, Runnable};

/// How many changed neighbours can wait for the work item. Any more are missed, which
/// costs their peers one backoff.
const BACKLOG: usize = 64;

struct Pending {
    neighbours: [Option<(IpAddr, u32)>; BACKLOG],
    came_up: bool,
}

/// Changes that were reported in an interrupt, where no peer can be locked.
#[pin_data]
pub(crate) struct NetEvents {
    pub(crate) work: Arc<DelayedWork>,
    #[pin]
    pending: SpinLockIrq<Pending>,
}

impl NetEvents {
    pub(crate) fn new() -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            work: DelayedWork::new(&queues::PROMPT)?,
            pending <- new_spinlock_irq!(Pending {
                neighbours: [None; BACKLOG],
                came_up: false,
            }),
        })
    }

    fn note(net: &Net, f: impl FnOnce(&mut Pending)) {
        if let Ok(peers) = Peers::of(net) {
            f(&mut peers.net_events.pending.lock());
            peers.net_events.work.wake();
        }
    }
}

pub(crate) struct NetNotifier;

impl Observer for NetNotifier {
    fn neighbour_changed(neighbour: &Neighbour) {
        let valid = neighbour.hardware_address().is_some();
        let (true, Some(ip), Some(net)) = (valid, neighbour.ip(), neighbour.net()) else {
            return;
        };
        let entry = Some((ip, neighbour.interface()));
        NetEvents::note(&net, |pending| {
            let mut slots = pending.neighbours.iter_mut();
            if let Some(slot) = slots.find(|slot| slot.is_none() || **slot == entry) {
                *slot = entry;
            }
        });
    }

    fn came_up(net: &Net) {
        NetEvents::note(net, |pending| pending.came_up = true);
    }
}

impl Runnable for Peers {
    fn run(&self) {
        let Ok(net) = self.net() else { return };
        for slot in 0..BACKLOG {
            let Some((ip, interface)) = self.net_events.pending.lock().neighbours[slot].take()
            else {
                continue;
            };
            for peer in self.peers_at(ip) {
                // Read under the peer's lock, so that it never learns an older address.
                peer.drive(|rules, cx| {
                    let mac = Neighbour::with(&net, ip, interface, Neighbour::hardware_address);
                    if let Some(mac) = mac.flatten() {
                        rules.neighbour(cx, ip, interface, mac);
                    }
                });
            }
        }
        let came_up = core::mem::take(&mut self.net_events.pending.lock().came_up);
        if came_up {
            for peer in self.peers_from(0) {
                peer.drive(|rules, cx| rules.network_changed(cx));
            }
        }
    }
}
