// SPDX-License-Identifier: GPL-2.0

//! Whether a listener takes a connect request.
//!
//! The connection manager matches a request with a listener by its port, and by the addresses
//! that its sender has written into it. The rest of what TCP would check is checked here.

use crate::wire::{Dialect, Hello, Rejection, Terms};
use core::net::IpAddr;

/// What is known of a request that has reached a listener.
#[derive(Clone, Copy, Debug)]
pub struct IncomingRequest<'a> {
    /// Its private data.
    pub data: &'a [u8],
    /// The address that it says it is from.
    pub client: IpAddr,
    /// On RoCE, the address that the link's packets would be sent to.
    pub sender: Option<IpAddr>,
    /// The client is within the node's allow-list.
    pub allowed: bool,
    /// The address that it is for is still this node's.
    pub is_local: bool,
    /// That address is drained, and the listener takes no request for such a one.
    pub is_drained: bool,
    /// It came by an interface, and in a VRF, that the listener serves.
    pub is_served: bool,
    /// On RoCE, the `enum ib_mtu` that it asks for, and the largest that its interface takes.
    pub mtus: Option<(u8, u8)>,
}

/// Why a request gets no link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is not for this listener. It is rejected with no reason.
    Unserved,
    /// Its sender may not connect. It is rejected with no reason too.
    Forbidden,
    /// It is rejected with this.
    Told(Rejection),
}

impl IncomingRequest<'_> {
    /// The terms of the link, for a listener of `node` that may be `fixed` to one dialect.
    pub fn judge(&self, fixed: Option<Dialect>, node: u64) -> Result<Terms, Refusal> {
        if !self.allowed || self.sender.is_some_and(|sender| sender != self.client) {
            return Err(Refusal::Forbidden);
        } else if !self.is_served {
            return Err(Refusal::Unserved);
        }
        let terms = Terms::of_request(self.data, fixed);
        // A connector that would give up at this rejection is better off with small messages.
        let lowers_mtu = Hello::decode(self.data).is_ok_and(|hello| hello.lowers_mtu);
        Err(Refusal::Told(match (terms, self.mtus) {
            _ if !self.is_local => Rejection::Absent,
            (Err(_), _) => Rejection::Unacceptable,
            _ if self.is_drained => Rejection::Draining,
            (Ok(Terms::Native(hello)), _) if hello.probe => Rejection::Listening(node),
            (_, Some((asked, ours))) if lowers_mtu && asked > ours => Rejection::Mtu(ours),
            (Ok(terms), _) => return Ok(terms),
        }))
    }
}
