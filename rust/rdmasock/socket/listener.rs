// SPDX-License-Identifier: GPL-2.0

//! Listening, and the connections that wait to be accepted.

use super::front::{Admission, Readiness};
use super::Socket;
use crate::link::Binding;
use crate::log;
use crate::stream::LinkOptions;
use kernel::prelude::*;
use kernel::sync::Arc;
use proto::wire::{Rejection, Terms};
use rdma::ConnectRequest;

/// The most that connectors which choose their own sizes can make one listener pin before it has
/// accepted them.
const MAX_CLAIMS: usize = 256 << 20;

/// A connection that a listener has taken, and its caller has not.
pub(super) struct Child {
    pub(super) socket: Arc<Socket>,
    /// See `proto::dialect::Profile::claim`.
    pub(super) claim: usize,
}

impl Child {
    fn is(&self, admission: Admission) -> bool {
        self.socket.front.admission() == admission
    }
}

pub(super) struct Listener {
    pub(super) binding: Binding,
    /// As on TCP, one more than this many connections may wait.
    pub(super) backlog: usize,
    /// Those that are being made count too: InfiniBand and RoCE enforce nothing.
    pub(super) children: KVVec<Child>,
    accepted: u64,
}

impl Listener {
    pub(super) fn new(binding: Binding, backlog: usize) -> Self {
        Self {
            binding,
            backlog,
            children: KVVec::new(),
            accepted: 0,
        }
    }

    /// How many connections can be accepted.
    pub(super) fn ready(&self) -> usize {
        (self
            .children
            .iter()
            .filter(|child| child.is(Admission::Ready)))
        .count()
    }

    pub(super) fn readiness(&self) -> Readiness {
        Readiness::listening(self.accepted, self.ready())
    }

    /// Takes the oldest connection that is ready.
    pub(super) fn accept(&mut self) -> Option<Arc<Socket>> {
        let index = self
            .children
            .iter()
            .position(|child| child.is(Admission::Ready))?;
        self.accepted += 1;
        Some(self.children.remove(index).ok()?.socket)
    }

    pub(super) fn forget_failed(&mut self) {
        self.children.retain(|child| !child.is(Admission::Failed));
    }

    /// The terms of `request`, and room for its child. Otherwise how to reject it, if that needs
    /// a reason.
    pub(super) fn vet(
        &mut self,
        request: &ConnectRequest,
        options: &LinkOptions,
    ) -> Result<Terms, Option<Rejection>> {
        if options.interface != 0 && request.id.interface() != Some(options.interface) {
            return Err(None);
        }
        let terms = Terms::of_request(request.event.data(), options.dialect.choice())
            .map_err(|_| unacceptable(request))?;
        self.forget_failed();
        let claims: usize = self.children.iter().map(|child| child.claim).sum();
        if matches!(terms, Terms::Native(hello) if hello.probe) {
            Err(Some(Rejection::Listening))
        } else if self.children.len() > self.backlog
            || claims + terms.profile().claim() > MAX_CLAIMS
            || self.children.reserve(1, GFP_KERNEL_ACCOUNT).is_err()
        {
            Err(Some(Rejection::Busy))
        } else {
            Ok(terms)
        }
    }
}

/// Logs the cure, if the request is good but for its dialect, which is BeeGFS's.
fn unacceptable(request: &ConnectRequest) -> Rejection {
    if let (Ok(Terms::Beegfs(_)), Some(client), Some(local)) = (
        Terms::of_request(request.event.data(), None),
        request.id.remote(),
        request.id.local(),
    ) {
        log::beegfs_client(client, local.port());
    }
    Rejection::Unacceptable
}
