// SPDX-License-Identifier: GPL-2.0

//! Carrying TCP connections: their segments travel on a link, and TCP does all the rest.
//!
//! `proto::carry` makes the decisions. In the order in which they build on each other:
//!
//! - `rules` says which connections are meant;
//! - `end` is this node's end of one of them, `table` finds it for each packet, and `input` drops
//!   what it must not get;
//! - `servers` remembers what each server can do, and `report` tells the operator;
//! - `state` is all of that for one namespace;
//! - `claim` ties a link to its connection, and `sender` and `receiver` turn packets into the bytes
//!   of its stream and back. In the BeeGFS dialect a `relay` does all of that;
//! - a `carrier` drives one link with those, and `front` wakes it;
//! - a `supervisor` gets a connection its link, and `service` takes links at a server. A carrier or a
//!   supervisor that gives a connection up leaves it to `reset`;
//! - `namespace` starts those, and changes the rules;
//! - `descendants` knows the processes of `rdmasock run`, and `hooks` is where the kernel calls.
//!
//! # Locks
//!
//! TCP sends from interrupts, so these spinlocks keep interrupts off. In this order: the table of
//! descendants; a namespace's rules; a bucket of its table; an end's state. Its servers and its list
//! of pending ends come last. None is held with a lock of a stream or a peer.

mod carrier;
mod claim;
mod descendants;
mod end;
mod front;
mod hooks;
mod input;
mod namespace;
mod receiver;
mod relay;
mod report;
mod reset;
mod rules;
mod sender;
mod servers;
mod service;
mod state;
mod supervisor;
mod table;

pub(crate) use descendants::Descendants;
pub(crate) use end::TcpEnd;
pub(crate) use namespace::Carry;
pub(crate) use report::{put_reason, Counter};
pub(crate) use rules::{CarryRule, RuleError, Selectors};

use hooks::{PacketHook, StateHook};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::{Net, PerNetRegistration, Registry};
use knet::tracepoint::TracepointProbe;

/// The fields are dropped in this order: first what finds connections, then what has them.
pub(crate) struct CarryRegistration {
    _probes: [TracepointProbe; 2],
    _descendants: descendants::DescendantsRegistration,
    _namespaces: PerNetRegistration,
    _filters: PerNetRegistration,
}

impl CarryRegistration {
    pub(crate) fn new() -> Result<Self> {
        let _filters = knet::netfilter::register()?;
        let _namespaces = Registry::<namespace::CarrySlot>::register()?;
        let _descendants = Descendants::register()?;
        Ok(Self {
            _probes: [
                TracepointProbe::tcp::<StateHook>()?,
                TracepointProbe::fork::<Descendants>()?,
            ],
            _descendants,
            _namespaces,
            _filters,
        })
    }
}

/// Adds a named rule to `net`, or `replaces` the one that has its name.
pub(crate) fn add_named(net: &Net, rule: &Arc<CarryRule>, replaces: bool) -> Result<(), RuleError> {
    let carry = Carry::get_or_create(net)?;
    carry.configure(
        rule,
        || PacketHook::attach(net, &carry),
        || carry.add_named(net, rule, replaces),
    )
}

/// Puts the calling process and its descendants under a run rule of `net`.
pub(crate) fn add_run(net: &Net, rule: &Arc<CarryRule>) -> Result<(), RuleError> {
    let carry = Carry::get_or_create(net)?;
    carry.configure(
        rule,
        || PacketHook::attach(net, &carry),
        || Ok(Descendants::begin(&carry, rule.clone())?),
    )
}
