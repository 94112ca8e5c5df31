// SPDX-License-Identifier: GPL-2.0

//! Gathering what `proto::admission` needs to know of a request, and rejecting it if that says so.

use super::Drains;
use crate::access::AccessControl;
use crate::clients::Clients;
use crate::log;
use core::net::{IpAddr, SocketAddr};
use kernel::sync::atomic::Relaxed;
use knet::namespace::{Net, PerNet};
use proto::admission::{IncomingRequest, Refusal};
use proto::wire::{Dialect, Rejection, Terms};
use rdma::{CmId, ConnectRequest};

/// What a listener takes.
#[derive(Clone, Copy)]
pub(crate) struct Welcome {
    /// The namespace's name on the wire.
    pub(crate) node: u64,
    /// Its `SO_BINDTODEVICE`, or zero. With none it serves every interface of every VRF.
    pub(crate) interface: Option<u32>,
    pub(crate) dialect: Option<Dialect>,
    /// Its links begin nothing new, so it takes them at a drained address too.
    pub(crate) ignores_drains: bool,
}

/// A request that may have a link, if there is room for that.
pub(crate) struct WelcomeRequest {
    pub(crate) id: CmId,
    pub(crate) terms: Terms,
    pub(crate) client: IpAddr,
    pub(crate) local: SocketAddr,
}

impl Welcome {
    /// Rejects `request`, unless it is welcome.
    pub(crate) fn vet(&self, net: &Net, request: ConnectRequest) -> Option<WelcomeRequest> {
        let ConnectRequest { mut id, event } = request;
        let (client, local, interface) = (id.remote()?, id.local()?, id.interface()?);
        let access = AccessControl::of(net).ok()?;
        let arrival = IncomingRequest {
            data: event.data(),
            client: client.ip(),
            sender: id.packets_destination(),
            allowed: access.allows(client.ip()),
            is_local: knet::route::is_local(net, local.ip(), interface),
            is_drained: !self.ignores_drains && Drains::is_drained(net, local.ip()),
            is_served: (self.interface)
                .is_none_or(|bound| knet::interface::is_served(net, bound, interface)),
            mtus: id.mtus(),
        };
        match arrival.judge(self.dialect, self.node) {
            Ok(terms) => {
                return Some(WelcomeRequest {
                    id,
                    terms,
                    client: client.ip(),
                    local,
                })
            }
            Err(Refusal::Unserved) => {}
            Err(Refusal::Forbidden) => {
                access.rejected_requests.add(1, Relaxed);
                let sender = arrival.sender.unwrap_or(client.ip());
                Clients::note_rejection(net, sender, sys::RDMASOCK_REJECTION_FORBIDDEN);
                log::forbidden_client(sender, local.port());
            }
            Err(Refusal::Told(rejection)) => {
                // The request is good but for its dialect, so the log can give the cure.
                if let (Rejection::Unacceptable, Ok(Terms::Beegfs(_))) =
                    (rejection, Terms::of_request(event.data(), None))
                {
                    log::beegfs_client(client, local.port());
                }
                let note = |why| Clients::note_rejection(net, client.ip(), why);
                match rejection {
                    Rejection::Unacceptable => note(sys::RDMASOCK_REJECTION_DIALECT),
                    Rejection::Absent => note(sys::RDMASOCK_REJECTION_ABSENT),
                    Rejection::Draining => note(sys::RDMASOCK_REJECTION_DRAINING),
                    _ => {}
                }
                id.reject(&rejection.encode());
            }
        }
        None
    }
}
