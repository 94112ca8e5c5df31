// SPDX-License-Identifier: GPL-2.0

//! A peer and its sockets' connections, through a failover.

mod client;
mod monitor;
mod status;
mod world;

use crate::explore::explore;
use client::{Socket, FALLBACK, VIP};
use proto::cause::Cause;
use proto::peer::Health;
use proto::settings::Setting;
use proto::time::Time;
use world::{Cluster, FIRST, SPARE, STANDBY};

type Claim = crate::explore::Claim<Cluster>;

fn rules() -> Vec<Claim> {
    vec![
        Claim::always("a link with no server fails in time", |_, w| {
            let settings = w.client.peer.settings();
            w.bereft <= settings.duration(Setting::Heartbeat) + settings.heartbeat_timeout()
        }),
        Claim::always("a waiting connect gets its attempt", |_, w| {
            w.neglected <= w.client.peer.settings().duration(Setting::BackoffMax)
        }),
        Claim::always("the peer does not spin", |_, w| {
            let mut client = w.client.clone();
            if client.wake.is_some_and(|wake| wake <= client.now) {
                client.drive(|_, _| ());
            }
            client.wake.is_none_or(|wake| wake > client.now)
        }),
        Claim::always("the peer knows its sockets as they are", |_, w| {
            let peer = &w.client.peer;
            let sockets = (w.count(Socket::is_linked), w.count(Socket::is_connecting));
            let agreed = (peer.links(), peer.waiters()) == sockets;
            !w.at_rest() || (agreed && peer.is_unused() == (sockets == (0, 0)))
        }),
        Claim::always("a lost server gets one attempt at a time", |_, w| {
            let sought = matches!(
                w.client.peer.health(),
                Health::Down {
                    refusing: false,
                    ..
                }
            );
            !sought || !w.at_rest() || w.count(Socket::is_trying) <= 1
        }),
        Claim::always("an abort leaves nothing", |_, w| {
            let peer = &w.client.peer;
            peer.health() != Health::Aborted || !w.at_rest() || peer.is_unused()
        }),
        Claim::always("a server that answers is not given up", |_, w| {
            w.holder != Some(FIRST)
                || w.count(|socket| socket.failure() == Some(Cause::Heartbeat)) == 0
        }),
    ]
}

impl Cluster {
    fn links_to(&self, server: u8) -> usize {
        self.count(|socket| {
            socket.is_linked() && socket.link.is_some_and(|link| link.server == Some(server))
        })
    }

    fn failures(&self, cause: Cause) -> usize {
        self.count(|socket| socket.failure() == Some(cause))
    }
}

#[test]
fn sockets_share_their_servers_fate_and_find_its_standby() {
    let examples = vec![
        Claim::sometimes("a heartbeat fails both links", |_, w| {
            w.failures(Cause::Heartbeat) == 2
        }),
        Claim::sometimes("a new server unmasks the old link", |_, w| {
            w.failures(Cause::Replaced) == 1
        }),
        Claim::sometimes("one connect probes for both", |_, w| {
            w.at_rest() && w.count(Socket::is_connecting) == 2 && w.count(Socket::is_trying) == 1
        }),
        Claim::sometimes(
            "a new link is up before the old one is destroyed",
            |_, w| w.count(|socket| socket.is_linked() && !socket.retired.is_empty()) > 0,
        ),
        Claim::sometimes("refusals are waited out", |_, w| {
            !w.listening && w.failures(Cause::Timeout) > 0
        }),
        Claim::sometimes("an abort fails both links", |_, w| {
            w.failures(Cause::Abort) == 2
        }),
        Claim::sometimes("both reach the standby", |_, w| w.links_to(STANDBY) == 2),
    ];
    explore([Cluster::linked(false, 2, 2)], examples);
}

#[test]
fn sockets_go_on_to_the_fallback_address() {
    let examples = vec![Claim::sometimes(
        "both reach it after a power loss",
        |_, w| w.holder.is_none() && w.links_to(SPARE) == 2,
    )];
    explore([Cluster::linked(true, 2, 1)], examples);
}

#[test]
fn status_follows_links_that_are_at_two_addresses() {
    let examples = vec![
        Claim::sometimes("a refusal moves connects and leaves a link", |_, w| {
            let monitor = &w.client.monitor;
            !w.listening && (monitor.in_use, monitor.downs) == (FALLBACK, 0) && w.links_at(VIP) == 1
        }),
        Claim::sometimes(
            "connects stay away from a VIP that listens again",
            |_, w| w.holder == Some(FIRST) && w.listening && w.links_at(FALLBACK) == 2,
        ),
        Claim::sometimes("an address is lost while the peer stays up", |_, w| {
            let monitor = &w.client.monitor;
            w.failures(Cause::Heartbeat) == 1 && (monitor.losses_of(VIP), monitor.downs) == (1, 0)
        }),
        Claim::sometimes("a failover returns to the links at the VIP", |_, w| {
            let monitor = &w.client.monitor;
            (monitor.in_use, monitor.switches) == (VIP, 2) && w.links_at(VIP) == 2
        }),
        Claim::sometimes("the report of a loss waits for a probe", |_, w| {
            !w.client.unreported.is_empty()
        }),
    ];
    explore([Cluster::refusing(1, 1), Cluster::split(1, 2)], examples);
}

#[test]
fn an_idle_server_that_answers_keeps_its_links() {
    let examples = vec![Claim::sometimes(
        "they outlive several death timeouts",
        |_, w| {
            let long = w.client.now - Time(0) > w.client.peer.settings().heartbeat_timeout() * 3;
            long && w.links_to(FIRST) == 2
        },
    )];
    let start = Cluster {
        idles: 6,
        ..Cluster::linked(false, 1, 1)
    };
    explore([start], examples);
}
