// SPDX-License-Identifier: GPL-2.0

//! The local addresses and ports that a namespace's sockets are bound to.

use super::front::SocketFront;
use super::options::Options;
use crate::link::{Binding, LinkOwner};
use core::net::SocketAddr;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::{new_mutex, Arc, Mutex};
use kernel::time::{delay::fsleep, Delta};
use knet::address::AddressFamily;
use knet::namespace::Net;
use knet::route::{self, RouteKey};
use proto::carry::SERVICE_PORT;
use proto::ports::{PortPurpose, PortUse};
use proto::wire::RAIL_PORT;

/// How many ports that the connection manager picks are tried. It does not know those of sockets
/// that wait for their addresses.
const PICKS: usize = 16;

/// How often, and how many times, a listen looks whether the links on its port have been destroyed.
const PAUSE: Delta = Delta::from_millis(5);
const LOOKS: usize = 1000;

/// By the port, and the id of the socket. Its `SO_REUSEADDR` can change at any time, so that is
/// read from its front.
type Uses = RBTree<(u16, u64), (PortUse, Arc<SocketFront>)>;

#[pin_data]
pub(super) struct PortTable {
    #[pin]
    uses: Mutex<Uses>,
}

impl PortTable {
    pub(super) fn new() -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self { uses <- new_mutex!(RBTree::new()) }),
            GFP_KERNEL_ACCOUNT,
        )
    }
}

/// The uses of the port in `key`, but for that socket's own.
fn others(uses: &Uses, key: (u16, u64)) -> impl Iterator<Item = PortUse> + '_ {
    let at = move |id| {
        let cursor = uses.cursor_lower_bound(&(key.0, id))?;
        let ((port, id), (other, front)) = cursor.current();
        let reuse = front.with(|front| front.options.reuse_address);
        (*port == key.0).then_some((*id, PortUse { reuse, ..*other }))
    };
    core::iter::successors(at(0), move |(id, _)| at(id + 1))
        .filter_map(move |(id, other)| (id != key.1).then_some(other))
}

/// What a socket is bound to. It has that until this is dropped, whatever becomes of its links.
pub(super) struct LocalAddress {
    pub(super) binding: Binding,
    ports: Arc<PortTable>,
    socket: u64,
    front: Arc<SocketFront>,
}

impl LocalAddress {
    /// Fails if the calling process may not bind a socket to `address`.
    pub(super) fn check(net: &Net, address: SocketAddr, options: &Options) -> Result {
        let ip = address.ip();
        let is_here = ip.is_unspecified() || route::is_local(net, ip, options.link.interface);
        if address.is_ipv4() && options.v6_only {
            Err(EINVAL)
        } else if ip.is_loopback() {
            // The connection manager would take it for the wildcard.
            Err(ENODEV)
        } else if !is_here && !options.free_bind && !route::allows_nonlocal_bind(net, ip) {
            Err(EADDRNOTAVAIL)
        } else if [SERVICE_PORT, RAIL_PORT].contains(&address.port())
            && !knet::credentials::may_administer(net)
        {
            // Their listeners get the bytes of every user's carried connections, and their new links.
            Err(EACCES)
        } else {
            knet::credentials::may_bind(net, address.port())
                .then_some(())
                .ok_or(EACCES)
        }
    }

    /// Binds the socket of `owner` to an address that has passed [`Self::check`].
    pub(super) fn bind(
        net: &Net,
        ports: Arc<PortTable>,
        (owner, front): (&LinkOwner, Arc<SocketFront>),
        address: SocketAddr,
        options: &Options,
    ) -> Result<Self> {
        let mut local = Self {
            binding: Binding::new(&owner.work, address, options.v6_only),
            ports,
            socket: owner.id,
            front,
        };
        if address.port() != 0 || !options.bind_no_port {
            local.take_port(net, owner, options)?;
        }
        Ok(local)
    }

    fn take_port(&mut self, net: &Net, owner: &LinkOwner, options: &Options) -> Result {
        let asked = self.binding.address;
        self.binding.v6_only = options.v6_only;
        let mut take = || {
            if asked.port() == 0 {
                let mut any = Binding::new(
                    &owner.work,
                    AddressFamily::of(asked.ip()).wildcard(),
                    options.v6_only,
                );
                any.hold(net)?;
                self.binding.address.set_port(any.address.port());
            }
            let reuse = options.reuse_address && asked.port() != 0;
            self.begin(self.port_use(PortPurpose::Bound, reuse))?;
            match self.binding.hold(net) {
                Err(EADDRNOTAVAIL) => Ok(()),
                held => held.inspect_err(|_| self.vacate()),
            }
        };
        let tries = if asked.port() == 0 { PICKS } else { 1 };
        let taken = (0..tries)
            .map(|_| take())
            .find(|result| *result != Err(EADDRINUSE));
        taken
            .unwrap_or(Err(EADDRINUSE))
            .inspect_err(|_| self.binding.address = asked)
    }

    pub(super) fn listen(&mut self, net: &Net, owner: &LinkOwner, options: &Options) -> Result {
        if self.binding.address.port() == 0 {
            self.take_port(net, owner, options)?;
        }
        self.begin(self.port_use(PortPurpose::Listening, options.reuse_address))?;
        // The connection manager lets nothing listen on a port that a link still has.
        let mut listening = self.binding.listen(net, options.link.tos);
        for _ in 0..LOOKS {
            if listening != Err(EADDRINUSE) || !(owner.links() > 0 || self.is_draining()) {
                break;
            }
            fsleep(PAUSE);
            listening = self.binding.listen(net, options.link.tos);
        }
        // The last of them may have gone just now.
        (listening.or_else(|_| self.binding.listen(net, options.link.tos)))
            .inspect_err(|_| self.idle())
    }

    /// Gives `EADDRNOTAVAIL` if another socket has a connection with the same two ends.
    pub(super) fn connect(&mut self, net: &Net, remote: SocketAddr, options: &Options) -> Result {
        let mut wanted = self.port_use(PortPurpose::Connected(remote), options.reuse_address);
        // A connection has its port on one address only.
        if wanted.local.ip().is_unspecified() {
            let flow = RouteKey {
                interface: options.link.interface,
                uid: options.link.uid,
                ..RouteKey::to(remote.ip())
            };
            wanted
                .local
                .set_ip(flow.source(net).unwrap_or(wanted.local.ip()));
        }
        match self.begin(wanted) {
            Err(EADDRINUSE) => Err(EADDRNOTAVAIL),
            begun => begun,
        }
    }

    /// The socket neither listens nor has a connection any more.
    pub(super) fn idle(&self) {
        self.change(PortPurpose::Bound);
    }

    /// Lets any other socket have the port at once.
    pub(super) fn release(&self) {
        self.change(PortPurpose::Released);
    }

    fn key(&self) -> (u16, u64) {
        (self.binding.address.port(), self.socket)
    }

    fn port_use(&self, purpose: PortPurpose, reuse: bool) -> PortUse {
        let local = self.binding.address;
        PortUse {
            local,
            v6_only: self.binding.v6_only || !local.ip().is_unspecified(),
            reuse,
            purpose,
        }
    }

    /// Starts a use of the port, unless that conflicts with another socket's.
    fn begin(&self, wanted: PortUse) -> Result {
        let key = self.key();
        // Each attempt gets a port of its own.
        if key.0 == 0 {
            return Ok(());
        }
        let node = RBTreeNode::new(key, (wanted, self.front.clone()), GFP_KERNEL_ACCOUNT)?;
        let mut uses = self.ports.uses.lock();
        if others(&uses, key).any(|other| wanted.conflicts_with(&other)) {
            return Err(EADDRINUSE);
        }
        uses.insert(node);
        Ok(())
    }

    fn change(&self, purpose: PortPurpose) {
        if let Some((own, _)) = self.ports.uses.lock().get_mut(&self.key()) {
            *own = self.port_use(purpose, own.reuse);
        }
    }

    fn is_draining(&self) -> bool {
        others(&self.ports.uses.lock(), self.key())
            .any(|other| other.purpose == PortPurpose::Released)
    }

    fn vacate(&self) {
        self.ports.uses.lock().remove(&self.key());
    }
}

impl Drop for LocalAddress {
    fn drop(&mut self) {
        self.binding.release();
        self.vacate();
    }
}
