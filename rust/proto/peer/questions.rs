// SPDX-License-Identifier: GPL-2.0

//! What a peer finds out with a probe: a request that makes no link.

use super::{Change, Cx, Health, MemberList, Path, PeerAction, PeerMachine};
use crate::cause::Cause;
use crate::time::{Duration, Time};
use core::net::{IpAddr, SocketAddr};

/// The discard port, which no user can make hang: other RDMA programs need privilege to take it.
/// The connection manager itself rejects the request.
pub const UNUSED_PORT: u16 = 9;

/// Why a peer asks. It has at most one question of each kind open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Whether the preferred address has its listener back.
    Failback,
    /// Whether the same node answers at another hardware address.
    Identity,
    /// Whether the node answers at all, when one of its ports does not.
    Life,
    /// Whether a lost server listens again.
    Return,
}

/// See [`PeerAction::Ask`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Question {
    /// Why it is asked.
    pub topic: Topic,
    /// Where the probe goes.
    pub server: SocketAddr,
    /// The interface that it leaves by, or zero for any.
    pub interface: u32,
}

/// What a probe has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Finding {
    /// Nothing that has the address has answered.
    Silence,
    /// The node has, but no listener of ours.
    Refusal,
    /// A listener has, which may have named its node.
    Listener(Option<u64>),
}

/// The links have ended because the server's hardware address changed. Two adapters of one node
/// can both answer for an address, so the loss is not reported until it is known who has it now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Suspicion {
    ip: IpAddr,
    node: u64,
    cause: Cause,
    since: Time,
}

impl<R: MemberList> PeerMachine<R> {
    /// The result of [`PeerAction::Ask`].
    pub fn handle_finding(&mut self, cx: &mut Cx<'_, R>, question: Question, finding: Finding) {
        let ip = question.server.ip();
        match (question.topic, finding) {
            (Topic::Failback, _) => self.checked(cx, matches!(finding, Finding::Listener(_))),
            (Topic::Return, Finding::Silence) => self.looked(cx, ip, None),
            (Topic::Return, _) => self.looked(cx, ip, Some(finding != Finding::Refusal)),
            (Topic::Identity, Finding::Listener(node)) => self.identify(cx, ip, node),
            (Topic::Identity, _) => self.identify(cx, ip, None),
            (Topic::Life, _) => {
                self.asking_life = false;
                if let Some(address) = self
                    .address_states
                    .get_mut(ip)
                    .filter(|_| finding != Finding::Silence)
                {
                    (address.vouched, address.unanswered) = (Some(cx.now), Duration::ZERO);
                }
            }
        }
    }

    /// Whether the last move of the server's address was between two adapters of one node. There is
    /// no answer while that is being found out.
    pub fn moved_within_node(&self) -> Option<bool> {
        self.suspicion.is_none().then_some(self.moved_within_node)
    }

    pub(super) fn suspects(&self, ip: IpAddr) -> bool {
        self.suspicion.is_some_and(|suspicion| suspicion.ip == ip)
    }

    /// The links to `server`, which called itself `node`, have just been failed for `cause`.
    pub(super) fn suspect(
        &mut self,
        cx: &mut Cx<'_, R>,
        (server, interface): (SocketAddr, u32),
        node: u64,
        cause: Cause,
    ) {
        self.suspicion = Some(Suspicion {
            ip: server.ip(),
            node,
            cause,
            since: cx.now,
        });
        let topic = Topic::Identity;
        (cx.out)(PeerAction::Ask(Question {
            topic,
            server,
            interface,
        }));
    }

    /// `node` has answered at `ip`, or one that gave no name, or none.
    pub(super) fn identify(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr, node: Option<u64>) {
        let same = |suspicion: &mut Suspicion| (suspicion.ip, Some(suspicion.node)) == (ip, node);
        if self.suspicion.take_if(same).is_some() {
            (self.health, self.tearing_down, self.moved_within_node) = (Health::Up, None, true);
            // The search may have turned to another address meanwhile.
            self.current = self.in_use;
        }
        self.confirm_loss(cx);
    }

    /// Reports the loss that was only suspected, if there is one.
    pub(super) fn confirm_loss(&mut self, cx: &mut Cx<'_, R>) {
        if let Some(Suspicion {
            ip, cause, since, ..
        }) = self.suspicion.take()
        {
            self.report_loss(cx, ip, cause, since);
            self.report_teardown(cx);
        }
    }

    pub(super) fn report_loss(
        &mut self,
        cx: &mut Cx<'_, R>,
        ip: IpAddr,
        cause: Cause,
        since: Time,
    ) {
        self.note_failure(ip, cause);
        self.stats.losses += 1;
        self.stats.cause = Some(cause);
        (cx.out)(PeerAction::Report(Change::Down(cause), ip, since));
    }

    #[inline(never)]
    pub(super) fn poll_suspicion(&mut self, cx: &mut Cx<'_, R>) -> Option<Time> {
        let deadline = self.suspicion?.since + self.settings.attempt_timeout();
        if deadline <= cx.now {
            self.confirm_loss(cx);
        }
        self.suspicion.and(Some(deadline))
    }

    /// An attempt by `path` has gone unanswered for a while. Any program can listen and never answer,
    /// so the node is asked before it is blamed. Says when that will be due again.
    pub(super) fn ask_for_life(&mut self, cx: &mut Cx<'_, R>, path: &Path) -> Option<Time> {
        let (ip, interface) = path.server();
        if matches!(self.health, Health::Down { .. }) || self.has_link(ip) {
            return None;
        }
        if path.preemptible {
            self.unanswered_since.get_or_insert(cx.now);
            (cx.out)(PeerAction::TimeBusyThread);
        }
        if self.asking_life {
            return None;
        }
        let vouched = self.address_states.get(ip)?.vouched;
        let due = vouched.map(|at| at + self.settings.attempt_timeout() / 2);
        if due.is_some_and(|due| cx.now < due) {
            return due;
        }
        self.asking_life = true;
        let (topic, server) = (Topic::Life, SocketAddr::new(ip, UNUSED_PORT));
        (cx.out)(PeerAction::Ask(Question {
            topic,
            server,
            interface,
        }));
        None
    }

    /// Whether the node at `ip` has answered a probe within the time of one attempt.
    pub(super) fn is_vouched_for(&self, now: Time, ip: IpAddr) -> bool {
        let vouched = self
            .address_states
            .get(ip)
            .and_then(|address| address.vouched);
        vouched.is_some_and(|at| now < at + self.settings.attempt_timeout())
    }
}
