// SPDX-License-Identifier: GPL-2.0

//! Listening, and the connections that wait to be accepted.

use super::front::{Admission, Readiness};
use super::ports::LocalAddress;
use super::Socket;
use crate::limits::BACKLOG_HITS;
use crate::link::{Door, WelcomeRequest};
use crate::log;
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::atomic::Relaxed;
use kernel::sync::Arc;

/// The most that a client which chooses its own sizes can make one listener pin before it has
/// accepted those connections.
const MAX_CLAIMS: usize = 256 << 20;

/// A connection that a listener has taken, and its caller has not.
pub(super) struct Child {
    pub(super) socket: Arc<Socket>,
    pub(super) client: IpAddr,
    /// See `proto::dialect::Profile::claim`.
    pub(super) claim: usize,
}

impl Child {
    fn is(&self, admission: Admission) -> bool {
        self.socket.front.admission() == admission
    }
}

pub(super) struct Listener {
    pub(super) address: LocalAddress,
    pub(super) door: Option<Door>,
    /// As on TCP, one more than this many connections may wait.
    pub(super) backlog: usize,
    /// Those that are being made count too, since InfiniBand and RoCE enforce nothing. But they
    /// count only against their own client, which could otherwise keep all others out.
    pub(super) children: KVVec<Child>,
    accepted: u64,
}

impl Listener {
    pub(super) fn new(address: LocalAddress, door: Option<Door>, backlog: usize) -> Self {
        Self {
            address,
            door,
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

    /// Whether its caller has left so many connections unaccepted that there may be no more.
    pub(super) fn is_full(&self) -> bool {
        self.ready() > self.backlog
    }

    /// Makes room for the child of `request`, or gives none if the backlog allows no more.
    pub(super) fn make_room(&mut self, request: &WelcomeRequest) -> Option<Result> {
        self.forget_failed();
        let own = |child: &&Child| child.client == request.client;
        let waiting = self
            .children
            .iter()
            .filter(|child| own(child) || child.is(Admission::Ready));
        let claims: usize = self
            .children
            .iter()
            .filter(own)
            .map(|child| child.claim)
            .sum();
        if waiting.count() > self.backlog || claims + request.terms.profile().claim() > MAX_CLAIMS {
            BACKLOG_HITS.add(1, Relaxed);
            log::backlog_full(request.client, request.local.port());
            return None;
        }
        Some(
            self.children
                .reserve(1, GFP_KERNEL_ACCOUNT)
                .map_err(Error::from),
        )
    }
}
