// SPDX-License-Identifier: GPL-2.0

//! Passes changes of neighbours and interfaces from the notifiers to the peers.

use super::Peers;
use crate::link::{AddressWatchers, Drains, LocalPorts};
use crate::queues;
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};
use knet::namespace::{Net, PerNet};
use knet::neighbour::Neighbour;
use knet::notifier::Observer;
use knet::work::{DelayedWork, Runnable};

/// How many changed neighbours can wait for the work item. Any more are missed, which
/// costs their peers one backoff.
const BACKLOG: usize = 64;

/// How many gateways are followed. Beyond that the oldest is left to the heartbeats.
const GATEWAYS: usize = 32;

struct Pending {
    /// Those that attempts have gone by, the latest first.
    gateways: [Option<(IpAddr, u32)>; GATEWAYS],
    neighbours: [Option<(IpAddr, u32)>; BACKLOG],
    came_up: bool,
    went_down: bool,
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
            work: DelayedWork::new(&queues::SETUP)?,
            pending <- new_spinlock_irq!(Pending {
                gateways: [None; GATEWAYS],
                neighbours: [None; BACKLOG],
                came_up: false,
                went_down: false,
            }),
        })
    }

    /// Has the changes of this neighbour passed to every peer, and not only to those at its address.
    pub(super) fn follow_gateway(&self, ip: IpAddr, interface: u32) {
        let (gateways, entry) = (&mut self.pending.lock().gateways, Some((ip, interface)));
        let place = gateways.iter().position(|known| *known == entry);
        gateways[..=place.unwrap_or(GATEWAYS - 1)].rotate_right(1);
        gateways[0] = entry;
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
        LocalPorts::invalidate(net);
        NetEvents::note(net, |pending| pending.came_up = true);
    }

    /// For some interfaces, such as a bond, a device raises no event of its port.
    fn went_down(net: &Net) {
        AddressWatchers::notify(net, None);
        NetEvents::note(net, |pending| pending.went_down = true);
    }

    fn address_changed(net: &Net, ip: IpAddr, present: bool) {
        if let (false, Ok(drains)) = (present, Drains::of(net)) {
            drains.end(net, ip);
        }
        LocalPorts::invalidate(net);
        AddressWatchers::notify(net, Some(ip));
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
            let is_gateway =
                (self.net_events.pending.lock().gateways).contains(&Some((ip, interface)));
            let all = self.peers_from(if is_gateway { 0 } else { u64::MAX });
            for peer in Iterator::chain(self.peers_at(ip).filter(|_| !is_gateway), all) {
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
        let went_down = core::mem::take(&mut self.net_events.pending.lock().went_down);
        if came_up || went_down {
            for peer in self.peers_from(0) {
                knet::context::without_io(|| peer.refresh_ports());
                peer.drive(|rules, cx| {
                    rules.ports_changed(cx.now);
                    came_up.then(|| rules.network_changed(cx));
                });
            }
        }
    }
}
