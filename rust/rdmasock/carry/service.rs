// SPDX-License-Identifier: GPL-2.0

//! A server's listener for the links that claim its connections.

use super::carrier::Carrier;
use super::state::CarryState;
use crate::link::{Binding, Welcome};
use crate::log;
use crate::memory::Owner;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use proto::carry::SERVICE_PORT;
use proto::wire::Dialect;
use rdma::CmId;

/// How many requests are taken before other work may run.
const REQUESTS_PER_RUN: usize = 16;

pub(super) struct Service {
    binding: Binding,
    /// Whose connection a link is for is not known until it has been accepted.
    owner: Arc<Owner>,
}

impl Service {
    /// Its requests wake the namespace's work item.
    pub(super) fn listen(namespace: &CarryState, net: &Net) -> Result<Self> {
        let binding = Binding::listen_everywhere(&namespace.work, net, SERVICE_PORT);
        Ok(Self {
            binding: binding.inspect_err(|error| log::no_service(*error))?,
            owner: Owner::current(true, GFP_KERNEL)?,
        })
    }

    /// Takes the requests that wait. Returns whether it still listens.
    pub(super) fn admit(&mut self, namespace: &Arc<CarryState>, net: &Net) -> bool {
        let welcome = Welcome {
            node: namespace.peers.node,
            interface: None,
            dialect: Some(Dialect::Native),
            ignores_drains: true,
            resumes: true,
        };
        self.binding.check_device();
        for _ in 0..REQUESTS_PER_RUN {
            let Some(request) = self.binding.ids_mut().find_map(CmId::request) else {
                return self.binding.id().is_some();
            };
            if let Some(request) = welcome.vet(net, request) {
                // On failure the request is rejected, and its sender tries again.
                let _ = Carrier::accept(namespace, self.owner.clone(), request);
            }
        }
        namespace.work.wake();
        true
    }
}
