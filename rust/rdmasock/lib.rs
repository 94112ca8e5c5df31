// SPDX-License-Identifier: GPL-2.0

//! Stream sockets over RDMA that fail over.
//!
//! This crate joins the rules in `proto` to the kernel, through the safe types
//! of `knet` and `rdma`. `Documentation/architecture.md` has the whole picture.
//!
//! # Order of reading
//!
//! Each of these modules uses only those before it: `link`, `probe`, `peer`, `stream`, `socket`,
//! `carry`, `checkup`, `netlink`. `carry` has locks of its own, which its first page gives.
//!
//! # Locks
//!
//! In this order. The mutexes are for callers, and for work that has no deadline:
//!
//! 1. one socket's `role` (never two), or a namespace's listener at the rail port;
//! 2. a namespace's list of sockets, its ports, its doors, its drains' stand-ins, or its table of peers;
//!    then its table of clients.
//!
//! The spinlocks are all that a heartbeat needs, whether it is sent, answered or judged:
//!
//! 3. one stream's `state`, or a namespace's list of RDMA ports;
//! 4. one socket's `front`, one member's `seat`, or a namespace's register of streams;
//! 5. one peer's `state`, or one client's;
//! 6. a namespace's subscribers.
//!
//! No interrupt takes any of them. What must go against that order (a peer to its streams, a
//! connection to its listener, the connection manager or a device to anyone) leaves a note and
//! wakes a work item. Nothing that waits for I/O is done under any of these locks.

#![forbid(unsafe_code)]

mod access;
pub mod api;
mod carry;
mod checkup;
mod clients;
mod clock;
mod dialect;
mod event;
mod explain;
mod limits;
mod link;
mod log;
mod memory;
mod netlink;
mod orphans;
mod params;
mod peer;
mod probe;
mod queues;
mod socket;
mod starvation;
mod stream;
#[cfg(kunit)]
mod tests;
mod traffic;

use kernel::prelude::*;
use knet::namespace::{PerNetRegistration, Registry};
use knet::{genetlink, notifier, work};

module! {
    type: Rdmasock,
    name: "rdmasock",
    description: "Stream sockets over RDMA that fail over",
    license: "GPL",
}

/// The fields are dropped in this order: first what starts new work, then what
/// ends the work in progress, then the queues, which wait for it to end.
struct Rdmasock {
    _protocol: knet::socket::ProtocolRegistration,
    _reboot: notifier::RebootRegistration,
    _netlink: genetlink::FamilyRegistration,
    _knocks: rdma::KnockRegistration,
    _checkups: PerNetRegistration,
    _carry: carry::CarryRegistration,
    _notifier: notifier::NotifierRegistration,
    _sockets: PerNetRegistration,
    _rails: PerNetRegistration,
    _peers: PerNetRegistration,
    _access: PerNetRegistration,
    _clients: PerNetRegistration,
    _drains: PerNetRegistration,
    _doors: PerNetRegistration,
    _ports: PerNetRegistration,
    _iwarp: rdma::IwarpRegistration,
    _addresses: PerNetRegistration,
    _completion_queues: rdma::CqPoolRegistration,
    _canaries: [starvation::CanaryRegistration; 2],
    _queues: [work::OpenWorkQueue; 6],
    _accounts: memory::AccountsRegistration,
}

impl Drop for Rdmasock {
    /// This runs before the fields are dropped, so heartbeats still find a dead server.
    fn drop(&mut self) {
        orphans::drain();
    }
}

impl kernel::Module for Rdmasock {
    fn init(module: &'static ThisModule) -> Result<Self> {
        params::check()?;
        limits::load();
        let _accounts = memory::register_accounts()?;
        let _queues = queues::open()?;
        let _canaries = [starvation::IDLE.register()?, starvation::BUSY.register()?];
        let _completion_queues = rdma::CqPoolRegistration::new(&queues::PROMPT)?;
        let _addresses = Registry::<link::AddressWatchers>::register()?;
        let _iwarp = rdma::IwarpRegistration::new::<link::Binding>()?;
        let _ports = Registry::<link::LocalPorts>::register()?;
        let _doors = Registry::<link::Doors>::register()?;
        let _drains = Registry::<link::Drains>::register()?;
        let _clients = Registry::<clients::Clients>::register()?;
        let _access = Registry::<access::AccessControl>::register()?;
        let _peers = Registry::<peer::Peers>::register()?;
        let _rails = Registry::<stream::RailService>::register()?;
        let _sockets = Registry::<socket::SocketList>::register()?;
        let _notifier = notifier::NotifierRegistration::new::<peer::NetNotifier>()?;
        let _carry = carry::CarryRegistration::new()?;
        let _checkups = Registry::<checkup::CheckupService>::register()?;
        let _knocks = rdma::KnockRegistration::new::<checkup::CheckupService>()?;
        let _netlink = netlink::register(module)?;
        let _reboot = notifier::RebootRegistration::new::<orphans::DrainAtReboot>()?;
        let protocol = params::protocol();
        Ok(Self {
            _protocol: knet::socket::ProtocolRegistration::new::<socket::Socket>(
                module,
                c"RDMASOCK",
                protocol,
            )?,
            _reboot,
            _netlink,
            _knocks,
            _checkups,
            _carry,
            _notifier,
            _sockets,
            _rails,
            _peers,
            _access,
            _clients,
            _drains,
            _doors,
            _ports,
            _iwarp,
            _addresses,
            _completion_queues,
            _canaries,
            _queues,
            _accounts,
        })
    }
}
