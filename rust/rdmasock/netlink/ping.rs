// SPDX-License-Identifier: GPL-2.0

//! Testing the path to an address.

use super::{address, Printable, ADDRESS};
use crate::link::Route;
use crate::peer::Peers;
use crate::probe::{Answer, Asker, Probe};
use crate::{explain, params};
use core::net::SocketAddr;
use kernel::prelude::*;
use kernel::sync::{new_condvar, new_mutex, Arc, CondVar, Mutex};
use knet::genetlink::{Failure, Request, Rule};
use knet::namespace::{Net, PerNet};
use proto::cause::{cm, Cause};
use proto::peer::UNUSED_PORT;
use proto::time::Duration;

const DEFAULT_TIMEOUT_MS: u32 = 2000;

pub(super) const POLICY: &[(u32, Rule)] = &[
    (sys::RDMASOCK_A_PING_ADDRESS, ADDRESS),
    (sys::RDMASOCK_A_PING_PORT, Rule::U16),
    (sys::RDMASOCK_A_PING_TIMEOUT_MS, Rule::U32(1, 5000)),
];

#[pin_data]
struct PendingPing {
    #[pin]
    result: Mutex<Option<Result<Answer, Cause>>>,
    #[pin]
    filled: CondVar,
}

impl PendingPing {
    fn wait(&self) -> Result<Result<Answer, Cause>> {
        let mut result = self.result.lock();
        loop {
            if let Some(result) = *result {
                return Ok(result);
            }
            if self.filled.wait_interruptible(&mut result) {
                return Err(EINTR);
            }
        }
    }
}

pub(super) fn run(request: &Request<'_>) -> Result<(), Failure> {
    let ip = address(&request.require(sys::RDMASOCK_A_PING_ADDRESS)?)?;
    let number = |id| request.get(id).map(|attribute| attribute.number());
    let port = number(sys::RDMASOCK_A_PING_PORT).map_or(UNUSED_PORT, |port| port as u16);
    let timeout = number(sys::RDMASOCK_A_PING_TIMEOUT_MS).unwrap_or(DEFAULT_TIMEOUT_MS);
    let route = Route {
        timeout: Duration::from_millis(timeout),
        ..route(&request.net, (ip, port).into())?
    };

    let init = pin_init!(PendingPing { result <- new_mutex!(None), filled <- new_condvar!() });
    let slot = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
    let theirs = slot.clone();
    let peers = Peers::of(&request.net)?;
    Probe::start(
        peers.weak_net.clone(),
        peers.node,
        route,
        Asker::Operator,
        move |result| {
            *theirs.result.lock() = Some(result);
            theirs.filled.notify_all();
        },
    )?;
    let answer = slot.wait()?.map_err(failure)?;
    for peer in peers.peers_at(ip) {
        peer.drive(|rules, cx| rules.look_for_server(cx, ip));
    }

    Ok(request.reply(|message| {
        message.address(sys::RDMASOCK_A_PING_ADDRESS, ip)?;
        message.address(sys::RDMASOCK_A_PING_SOURCE, answer.source)?;
        message.text(sys::RDMASOCK_A_PING_DEVICE, Printable(&answer.device.0))?;
        message.u32(sys::RDMASOCK_A_PING_DEVICE_PORT, answer.device.1)?;
        message.bytes(sys::RDMASOCK_A_PING_GID, &answer.gid)?;
        message.u32(
            sys::RDMASOCK_A_PING_ROUND_TRIP_US,
            (answer.round_trip.0 / 1000) as u32,
        )?;
        message.flag(sys::RDMASOCK_A_PING_LISTENING, answer.listening)
    })?)
}

/// The way that a connect to `server` would take, which follows the settings of its peer.
pub(super) fn route(net: &Net, server: SocketAddr) -> Result<Route, Failure> {
    let peer = Peers::of(net)?.peers_at(server.ip()).next();
    let settings = peer.map_or_else(params::default_settings, |peer| {
        *peer.state.lock().rules.settings()
    });
    let source = (settings.source).filter(|source| source.is_ipv4() == server.is_ipv4());
    if source.is_some_and(|source| knet::route::interface_with(net, source).is_none()) {
        const MESSAGE: &CStr = c"the peer's source is not an address of this node";
        return Err(Failure::new(EADDRNOTAVAIL, MESSAGE));
    }
    Ok(Route {
        timeout: Duration::from_millis(DEFAULT_TIMEOUT_MS),
        ..Route::new(server, &settings)
    })
}

pub(super) fn failure(cause: Cause) -> Failure {
    let error = match (cause, explain::errno(cause)) {
        (
            Cause::Cm {
                event: cm::ADDR_ERROR,
                ..
            },
            error,
        ) if error == ETIMEDOUT => EHOSTUNREACH,
        (_, error) => error,
    };
    let messages = [
        (ENODEV, c"no RDMA device serves the route to this address"),
        (EAFNOSUPPORT, c"IPv6 is disabled on this node"),
        (ENETDOWN, c"this node's RDMA port is down"),
        (ENETUNREACH, c"there is no route to this address"),
        (EHOSTUNREACH, c"nothing on the link has this address"),
        (ETIMEDOUT, c"the address does not answer over RDMA"),
    ];
    let known = messages.into_iter().find(|(known, _)| *known == error);
    known.map_or(error.into(), |(error, message)| {
        Failure::new(error, message)
    })
}
