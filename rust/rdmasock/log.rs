// SPDX-License-Identifier: GPL-2.0

//! What the kernel's log is told about single connections.
//!
//! Anyone can provoke these lines, so each kind has a rate limit of its own. A flood of one
//! then hides neither another kind nor the two lines of an outage.

use crate::clock;
use crate::explain::CauseText;
use core::net::{IpAddr, SocketAddr};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use proto::cause::Cause;
use proto::peer::Name;
use proto::time::{Duration, Time};

/// Lets the kernel's logging show what only `core` knows how to.
pub(crate) struct Shown<T>(pub(crate) T);

impl<T: core::fmt::Display> kernel::fmt::Display for Shown<T> {
    fn fmt(&self, f: &mut kernel::fmt::Formatter<'_>) -> kernel::fmt::Result {
        self.0.fmt(f)
    }
}

/// Allows a burst of lines, and then one in each interval. It holds the time by which the
/// lines so far would have been spread out.
struct RateLimit(Atomic<u64>);

impl RateLimit {
    const INTERVAL: Duration = Duration::from_secs(5);
    const BURST: u64 = 10;

    const fn new() -> Self {
        Self(Atomic::new(0))
    }

    fn allows(&self) -> bool {
        let (now, spread_until) = (clock::now(), self.0.load(Relaxed));
        let next = now.max(Time(spread_until)) + Self::INTERVAL;
        next - now <= Self::INTERVAL * Self::BURST
            && self.0.cmpxchg(spread_until, next.0, Relaxed).is_ok()
    }
}

/// A connect has met a BeeGFS server. `peer` is its name, unless it is implicit.
pub(crate) fn beegfs_server(server: SocketAddr, peer: Option<Name>) {
    static LIMIT: RateLimit = RateLimit::new();
    if !LIMIT.allows() {
        return;
    }
    let (ip, server) = (Shown(server.ip()), Shown(server));
    match peer.as_ref().map(Name::as_str) {
        Some(name) => pr_warn!(
            "{server} speaks only the BeeGFS dialect; to allow that: \
             rdmasock peer set {name} --dialect beegfs\n"
        ),
        None => pr_warn!(
            "{server} speaks only the BeeGFS dialect; to allow that: \
             rdmasock peer add NAME {ip} --dialect beegfs\n"
        ),
    }
}

/// A listener has rejected a request in the BeeGFS dialect.
pub(crate) fn beegfs_client(client: SocketAddr, port: u16) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        pr_warn!(
            "port {port} rejected {}, which speaks only the BeeGFS dialect; to allow that, \
             the listener must set RDMASOCK_DIALECT to beegfs or auto\n",
            Shown(client.ip())
        );
    }
}

/// A listener has rejected a request because of the module parameter `limit`.
pub(crate) fn memory_limit(client: SocketAddr, port: u16, limit: &str) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        let client = Shown(client.ip());
        pr_warn!("port {port} rejected {client}: its link would pin more than {limit} allows\n");
    }
}

/// A connect of the user `uid` has failed because of the module parameter `limit`.
pub(crate) fn own_memory_limit(uid: u32, server: SocketAddr, limit: &str) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        let server = Shown(server);
        pr_warn!("refused a link to {server}: user {uid} would pin more than {limit} allows\n");
    }
}

/// The last link of a node that had connected to this one has fallen silent.
pub(crate) fn client_lost(client: IpAddr, cause: Cause) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        pr_warn!(
            "client {} is lost: {}\n",
            Shown(client),
            Shown(CauseText(cause))
        );
    }
}

/// A listener has told `client` that it is busy.
pub(crate) fn backlog_full(client: IpAddr, port: u16) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        pr_info!(
            "port {port} put {} off: its backlog is full\n",
            Shown(client)
        );
    }
}

/// A listener has rejected a request that came from `client`.
pub(crate) fn forbidden_client(client: IpAddr, port: u16) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        let client = Shown(client);
        pr_warn!("port {port} rejected {client}: it is outside the allow-list, or gave another's address\n");
    }
}

/// The user `uid` has been refused a socket or a run rule.
pub(crate) fn denied_user(uid: u32) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        pr_warn!("refused user {uid}, who is not in the group that may use rdmasock\n");
    }
}

/// A listener's address has come, and another RDMA program has taken the port meanwhile.
pub(crate) fn port_taken(address: SocketAddr) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        pr_warn!(
            "the listener at {} gets no requests: another program has its port\n",
            Shown(address)
        );
    }
}

/// A connect to `ip` has been refused because of the module parameter `max_implicit_peers`.
pub(crate) fn peer_limit(uid: u32, ip: IpAddr) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        let ip = Shown(ip);
        pr_warn!("refused a connect to {ip}: user {uid} has all the implicit peers that max_implicit_peers allows\n");
    }
}

/// A server cannot listen for the links that would carry its connections.
pub(crate) fn no_service(error: Error) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        let port = proto::carry::SERVICE_PORT;
        pr_warn!("no connection to this node can be carried: listening at RDMA port {port} gives {error:?}\n");
    }
}

/// A server cannot listen for the links that would resume its streams.
pub(crate) fn no_rail_service(error: Error) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        let port = proto::wire::RAIL_PORT;
        pr_warn!("no stream to this node can change its path: listening at RDMA port {port} gives {error:?}\n");
    }
}

/// A relayed connection's program has done what the BeeGFS dialect cannot carry.
pub(crate) fn not_relayed(server: SocketAddr, what: &str) {
    static LIMIT: RateLimit = RateLimit::new();
    if LIMIT.allows() {
        let server = Shown(server);
        pr_warn!("reset a connection to {server}: the BeeGFS dialect cannot carry {what}\n");
    }
}

/// The link of a closed socket has failed before `bytes` were acknowledged. No caller is
/// left to get the error.
pub(crate) fn data_dropped(bytes: usize, remote: SocketAddr, cause: Cause) {
    static LIMIT: RateLimit = RateLimit::new();
    if !LIMIT.allows() {
        return;
    }
    let why: &dyn core::fmt::Display = match cause {
        Cause::Timeout => &"the other end did not take them in time",
        _ => &CauseText(cause),
    };
    let (remote, why) = (Shown(remote), Shown(why));
    pr_warn!("dropped {bytes} bytes that a closed socket had for {remote}: {why}\n");
}
