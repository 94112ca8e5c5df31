// SPDX-License-Identifier: GPL-2.0

//! The rules by which a peer's status and events agree with where its links are.

use super::client::{FirstAttempt, Loss, SOCKETS};
use super::world::Cluster;
use super::Claim;
use proto::peer::Health;
use std::net::IpAddr;

pub fn rules() -> Vec<Claim> {
    vec![
        Claim::always("each address shows the links that it has", |_, w| {
            let peer = &w.client.peer;
            let listed = peer.address_statuses().map(|status| status.ip);
            listed.eq(peer.addresses().iter())
                && peer.address_statuses().all(|status| {
                    let links = w.links_at(status.ip);
                    status.links == links && (links == 0 || status.reachable == Some(true))
                })
        }),
        Claim::always("a change of address has its event", |_, w| {
            let (peer, monitor) = (&w.client.peer, &w.client.monitor);
            // During an outage the current address is only the next one to be tried.
            match monitor.interrupted {
                true => peer.health() != Health::Up,
                false => peer.current() == monitor.in_use,
            }
        }),
        Claim::always("the peer's counters agree with its events", |_, w| {
            let (stats, monitor) = (w.client.peer.stats(), &w.client.monitor);
            (stats.switches, stats.losses) == (monitor.switches, monitor.downs)
        }),
        Claim::always("a lost address has its event", |_, w| {
            w.overdue_losses().all(|loss| w.client.has_announced(loss))
        }),
        Claim::always("a lost address is counted", |_, w| {
            w.overdue_losses().all(|loss| w.client.has_counted(loss))
        }),
        Claim::always("a new connect tries the current address first", |_, w| {
            w.count(|socket| socket.first_attempt == FirstAttempt::Elsewhere) == 0
        }),
        Claim::always("an address that works stays in use", |_, w| {
            !w.left_working_address
        }),
    ]
}

impl Cluster {
    /// Leaves out a link whose socket has been woken to fail it.
    pub fn links_at(&self, ip: IpAddr) -> usize {
        let is_there = |index: &usize| {
            let socket = &self.client.sockets[*index];
            socket.is_linked()
                && socket.link.is_some_and(|link| link.ip == ip)
                && self.client.ordered_failure(*index).is_none()
        };
        (0..SOCKETS).filter(is_there).count()
    }

    /// A report may wait only while the peer finds out whether the same node still has the address.
    fn overdue_losses(&self) -> impl Iterator<Item = &Loss> {
        let client = &self.client;
        client.unreported.iter().filter(|loss| {
            client.peer.health() != Health::Unknown
                || client.now - loss.since > client.peer.settings().attempt_timeout()
        })
    }
}
