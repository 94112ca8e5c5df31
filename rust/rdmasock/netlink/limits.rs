// SPDX-License-Identifier: GPL-2.0

//! The commands on the node's limits, and on who has access.

use super::rules::{networks, put_networks, NETWORK};
use crate::access::{AccessControl, AccessRules};
use crate::limits::{Limit, BACKLOG_HITS, IMPLICIT_PEERS, LISTENER_MEMORY, USER_MEMORY};
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use knet::credentials;
use knet::genetlink::{Failure, Request, Rule};
use knet::namespace::PerNet;
use proto::carry::Network;

pub(super) const LIMITS: &[(u32, Rule)] = &[
    (
        sys::RDMASOCK_A_LIMITS_USER_MEMORY_MB,
        Rule::U32(0, u32::MAX),
    ),
    (
        sys::RDMASOCK_A_LIMITS_LISTENER_MEMORY_MB,
        Rule::U32(0, u32::MAX),
    ),
    (
        sys::RDMASOCK_A_LIMITS_IMPLICIT_PEERS,
        Rule::U32(1, u32::MAX),
    ),
];

pub(super) const ACCESS: &[(u32, Rule)] = &[
    (sys::RDMASOCK_A_ACCESS_NETWORK, NETWORK),
    (sys::RDMASOCK_A_ACCESS_GROUP, Rule::U32(0, u32::MAX)),
];

/// Each limit, with the attributes of its value and of its hits.
fn all_limits() -> [(&'static Limit, u32, u32); 3] {
    [
        (
            &USER_MEMORY,
            sys::RDMASOCK_A_LIMITS_USER_MEMORY_MB,
            sys::RDMASOCK_A_LIMITS_USER_MEMORY_HITS,
        ),
        (
            &LISTENER_MEMORY,
            sys::RDMASOCK_A_LIMITS_LISTENER_MEMORY_MB,
            sys::RDMASOCK_A_LIMITS_LISTENER_MEMORY_HITS,
        ),
        (
            &IMPLICIT_PEERS,
            sys::RDMASOCK_A_LIMITS_IMPLICIT_PEERS,
            sys::RDMASOCK_A_LIMITS_IMPLICIT_PEERS_HITS,
        ),
    ]
}

pub(super) fn get_limits(request: &Request<'_>) -> Result<(), Failure> {
    Ok(request.reply(|message| {
        for (limit, value, hits) in all_limits() {
            message.u32(value, limit.get())?;
            message.uint(hits, limit.hits())?;
        }
        message.uint(
            sys::RDMASOCK_A_LIMITS_BACKLOG_HITS,
            BACKLOG_HITS.load(Relaxed),
        )
    })?)
}

pub(super) fn set_limits(request: &Request<'_>) -> Result<(), Failure> {
    for (limit, value, _) in all_limits() {
        request
            .get(value)
            .inspect(|value| limit.set(value.number()));
    }
    Ok(())
}

pub(super) fn get_access(request: &Request<'_>) -> Result<(), Failure> {
    let access = AccessControl::of(&request.net)?;
    Ok(request.reply(|message| {
        let rules = access.rules.lock();
        put_networks(message, sys::RDMASOCK_A_ACCESS_NETWORK, &rules.networks)?;
        if let Some(group) = rules.group {
            message.u32(
                sys::RDMASOCK_A_ACCESS_GROUP,
                credentials::visible_gid(group),
            )?;
        }
        message.uint(
            sys::RDMASOCK_A_ACCESS_REJECTED_REQUESTS,
            access.rejected_requests.load(Relaxed),
        )?;
        message.uint(
            sys::RDMASOCK_A_ACCESS_DENIED_USERS,
            access.denied_users.load(Relaxed),
        )
    })?)
}

pub(super) fn set_access(request: &Request<'_>) -> Result<(), Failure> {
    let mut networks = networks(
        request,
        sys::RDMASOCK_A_ACCESS_NETWORK,
        sys::RDMASOCK_MAX_SELECTORS,
    )?;
    let len = Network::normalise(&mut networks);
    networks.truncate(len);
    let group = request.get(sys::RDMASOCK_A_ACCESS_GROUP).map(|group| {
        credentials::kernel_gid(group.number())
            .ok_or(group.blame(EINVAL, c"this user namespace has no such group"))
    });
    let rules = AccessRules {
        networks,
        group: group.transpose()?,
    };
    let _old = core::mem::replace(&mut *AccessControl::of(&request.net)?.rules.lock(), rules);
    Ok(())
}
