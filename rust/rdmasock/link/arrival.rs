// SPDX-License-Identifier: GPL-2.0

//! Gathering what `proto::admission` needs to know of a request, and rejecting it if that says so.

use super::{Drains, LocalPorts, OpenRequest};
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
    /// Its streams may go on by any of the node's ports.
    pub(crate) resumes: bool,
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
        self.vet_for(net, request.id, request.event.data(), None)
    }

    /// The same for one that has come by the rail port.
    pub(crate) fn vet_open(&self, net: &Net, mut request: OpenRequest) -> Option<WelcomeRequest> {
        if !self.resumes {
            request.id.reject(&Rejection::Gone.encode());
            return None;
        }
        self.vet_for(net, request.id, &request.hello.encode(), Some(request.home))
    }

    /// The same for the request of `id`, which proposes `data`. One that has come by the rail port is
    /// for `home`, and its caller checks that the node has that.
    pub(crate) fn vet_for(
        &self,
        net: &Net,
        mut id: CmId,
        data: &[u8],
        home: Option<SocketAddr>,
    ) -> Option<WelcomeRequest> {
        let (client, local, interface) = (id.remote()?, home.or(id.local())?, id.interface()?);
        let access = AccessControl::of(net).ok()?;
        let arrival = IncomingRequest {
            data,
            client: client.ip(),
            sender: id.packets_destination(),
            allowed: access.allows(client.ip()),
            is_local: home.is_some() || knet::route::is_local(net, local.ip(), interface),
            is_drained: !self.ignores_drains && Drains::is_drained(net, local.ip()),
            is_served: (self.interface)
                .is_none_or(|bound| knet::interface::is_served(net, bound, interface)),
            mtus: id.mtus(),
        };
        match arrival.judge(self.dialect, self.node) {
            Ok(mut terms) => {
                if let (Terms::Native(hello), None) = (&mut terms, home) {
                    hello.resumable = hello.resumable
                        && self.resumes
                        && knet::interface::vrf(net, interface) == 0
                        && (hello.several_ports || LocalPorts::are_several(net, local.ip()));
                }
                return Some(WelcomeRequest {
                    id,
                    terms,
                    client: client.ip(),
                    local,
                });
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
                    (rejection, Terms::of_request(data, None))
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
