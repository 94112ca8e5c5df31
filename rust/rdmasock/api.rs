// SPDX-License-Identifier: GPL-2.0

//! What other modules can ask for, through `rust/ffi`.

use crate::peer::Peers;
use crate::{explain, params};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::{Net, PerNet};
use proto::cause::Cause;
use proto::peer::{Addresses, Name};
use proto::settings::PeerSettings;

pub use crate::event::PeerEvent;
pub use crate::peer::Subscriber;

/// The protocol number in use.
pub fn protocol() -> u16 {
    params::protocol()
}

/// The settings that a peer starts from.
pub fn defaults() -> PeerSettings {
    params::default_settings()
}

/// The `enum rdmasock_cause_kind` of `cause`, and what sockets get for it.
pub fn explain(cause: Cause) -> (u32, Error) {
    (explain::kind(cause), explain::errno(cause))
}

/// Defines a peer.
pub fn add_peer(net: &Net, name: Name, addresses: Addresses, settings: PeerSettings) -> Result {
    Ok(Peers::of(net)?.add_peer(name, addresses, settings)?)
}

/// Forgets a peer. Its links stay up.
pub fn delete_peer(net: &Net, name: &Name) -> Result {
    Ok(Peers::of(net)?.delete_peer(name)?)
}

/// Keeps a [`Subscriber`] informed.
pub struct Subscription {
    peers: Arc<Peers>,
    subscriber: Arc<dyn Subscriber>,
}

impl Subscription {
    /// Tells `subscriber` of the events of the peer called `name`.
    pub fn new(net: &Net, name: Name, subscriber: Arc<dyn Subscriber>) -> Result<Self> {
        let peers = Peers::of(net)?;
        peers.subscribers.add(name, &subscriber)?;
        Ok(Self { peers, subscriber })
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.peers.subscribers.remove(&self.subscriber);
    }
}
