// SPDX-License-Identifier: GPL-2.0

//! Keeping what a peer reports true to where its links are.

use super::member::Member;
use super::{Change, Cx, Health, MemberList, PeerAction, PeerMachine};
use crate::cause::{Cause, Outcome};
use core::net::IpAddr;

/// How one of a peer's addresses is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressStatus {
    /// The address.
    pub ip: IpAddr,
    /// Whether it has links, or else whether the last that was heard of it was good.
    pub reachable: Option<bool>,
    /// How many links it has.
    pub links: usize,
    /// How often it was lost after it had been reached.
    pub losses: u64,
    /// Why it last failed.
    pub cause: Option<Cause>,
}

impl<R: MemberList> PeerMachine<R> {
    /// That of each address, in the order of the list.
    pub fn address_statuses(&self) -> impl Iterator<Item = AddressStatus> + '_ {
        self.addresses.iter().filter_map(|ip| {
            let address = self.address_states.get(ip)?;
            let links = (self.members().filter_map(Member::linked))
                .filter(|link| link.path.ip == ip)
                .count();
            Some(AddressStatus {
                ip,
                reachable: if links > 0 {
                    Some(true)
                } else {
                    address.reachable.filter(|_| !self.suspects(ip))
                },
                links,
                losses: address.losses,
                cause: address.cause,
            })
        })
    }

    /// A link or a probe has reached the server at `ip`.
    pub(super) fn go_up(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr) {
        let outage = match self.health {
            Health::Down { since, .. } => Some(cx.now - since),
            _ => None,
        };
        outage.inspect(|outage| self.stats.count_outage(*outage));
        self.health = Health::Up;
        (cx.out)(PeerAction::Report(Change::Up(outage), ip, cx.now));
        if self.addresses.position(ip).is_some() {
            match outage {
                Some(_) => self.use_address(ip),
                None => self.switch(
                    cx,
                    ip,
                    self.address_states
                        .get(self.in_use)
                        .and_then(|old| old.cause),
                ),
            }
        }
    }

    /// Has new connects go to `ip`. The caller reports that.
    pub(super) fn use_address(&mut self, ip: IpAddr) {
        self.stats.switches += u64::from(ip != self.in_use);
        (self.current, self.in_use) = (ip, ip);
    }

    /// The same, with a report if that is a change.
    pub(super) fn switch(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr, cause: Option<Cause>) {
        if ip != self.in_use {
            (cx.out)(PeerAction::Report(Change::Switched(cause), ip, cx.now));
        }
        self.use_address(ip);
    }

    /// The current address has failed a connect to `port` for `cause`, and `ip` has taken it.
    ///
    /// Any user can ask for a port that only a fallback serves. So later connects follow only if the
    /// current address has stopped serving that port, and has links to no other.
    pub(super) fn follow_connect(
        &mut self,
        cx: &mut Cx<'_, R>,
        ip: IpAddr,
        port: u16,
        cause: Cause,
    ) {
        let old = self.current;
        let served = self
            .address_states
            .get(old)
            .and_then(|address| address.served);
        let serves_others = self.members().any(|member| {
            member.call.port != port && member.linked().is_some_and(|link| link.path.ip == old)
        });
        if served.is_none_or(|(served, _)| served == port) && !serves_others {
            self.note_failure(old, cause);
            if self.health == Health::Up {
                self.switch(cx, ip, Some(cause));
            }
        }
    }

    /// `lost` was the current address. If another still has links that answer, the server is there.
    pub(super) fn fall_back_on_links(&mut self, cx: &mut Cx<'_, R>, lost: IpAddr) {
        self.note_answers();
        let answers = |ip: &IpAddr| {
            let mut links = (self.members().filter_map(Member::linked))
                .filter(|link| link.path.ip == *ip)
                .peekable();
            *ip != lost && links.peek().is_some() && links.all(|link| link.pinged.is_none())
        };
        let found = self.addresses.rotation(self.current).find(answers);
        if let (Some(ip), Health::Down { .. }) = (found, self.health) {
            self.go_up(cx, ip);
        }
    }

    /// Notes that `ip` has failed. Returns whether that is a new loss.
    pub(super) fn note_failure(&mut self, ip: IpAddr, cause: Cause) -> bool {
        let keeps_links = self.has_link(ip);
        let Some(address) = self.address_states.get_mut(ip) else {
            return false;
        };
        // A refusal leaves the links that it has, whose loss will still be news.
        let is_loss = address.reached && !(keeps_links && cause.outcome() == Outcome::Refusal);
        address.reached &= !is_loss;
        address.losses += u64::from(is_loss);
        address.cause = Some(cause);
        address.reachable = (cause != Cause::Failover).then_some(false);
        is_loss
    }

    /// Links to `ip` have been lost, and no report of the peer's own loss says so.
    pub(super) fn report_address_loss(&mut self, cx: &mut Cx<'_, R>, ip: IpAddr, cause: Cause) {
        if !self.suspects(ip) && self.note_failure(ip, cause) {
            (cx.out)(PeerAction::Report(Change::AddressLost(cause), ip, cx.now));
        }
    }
}
