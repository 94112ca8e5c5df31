// SPDX-License-Identifier: GPL-2.0

//! A link: one CM id, its queue pair and its receives. It is never repaired.

mod address_watch;
mod arrival;
mod binding;
mod door;
mod drains;
mod handshake;
mod home_watch;
mod local_ports;
mod owner;
mod purpose;
mod route;
mod transmit;

pub(crate) use address_watch::AddressWatchers;
pub(crate) use arrival::{Welcome, WelcomeRequest};
pub(crate) use binding::{Binding, REBIND_INTERVAL};
pub(crate) use door::{Door, Doors, OpenRequest};
pub(crate) use drains::Drains;
pub(crate) use handshake::{parameters, parameters_with, Handshake};
pub(crate) use home_watch::HomeWatch;
pub(crate) use local_ports::LocalPorts;
pub(crate) use owner::{new_socket_id, CountedLink, LinkOwner};
pub(crate) use purpose::{Purpose, Succession};
pub(crate) use route::{Route, TypeOfService};

use crate::explain::local;
use crate::memory::{ChargedBuffer, MemoryCharge};
use address_watch::AddressWatch;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::{Net, WeakNet};
use knet::neighbour::Neighbour;
use knet::route::{is_local, RouteKey};
use knet::work::DelayedWork;
use proto::cause::Cause;
use proto::dialect::Profile;
use proto::pace::Pace;
use proto::peer::Path;
use proto::transport::{Mac, Transport};
use proto::wire::{Rejection, Terms};
use rdma::{CmId, Completion, Endpoint, QueuePairMut};

/// That of the id's port, once it has one.
fn transport(id: &CmId) -> Transport {
    match id.device() {
        Some(device) if device.is_roce() => Transport::Roce,
        Some(device) if device.is_iwarp() => Transport::Iwarp,
        _ => Transport::InfiniBand,
    }
}

/// See [`Link::news`].
#[derive(Clone, Copy)]
pub(crate) enum LinkNews {
    /// The link must end.
    Fault(Cause),
    /// Whether its local address is drained.
    Drained(bool),
}

/// Its methods do not sleep unless they say so, but dropping it does. [`Handshake`] has those that set it up.
pub(crate) struct Link {
    pub(crate) endpoint: Endpoint<MemoryCharge>,
    /// That of the dialect which is agreed, or until then preferred.
    pub(crate) profile: Profile,
    pub(crate) pace: Pace,
    /// The order of the largest region that its device can offer.
    largest_region: u8,
    /// The request that made this link, until it has been answered.
    request: Option<Terms>,
    /// Receives that wait for the reply to choose a dialect, or for a stream to take the link over.
    unposted: KVVec<ChargedBuffer>,
    overhead: Option<MemoryCharge>,
    watch: Option<AddressWatch>,
    // Dropped after the id has let go of its port.
    counted: CountedLink,
}

impl Link {
    /// The most work requests in a send queue. Drivers round one more up to a power of two.
    pub(crate) const MOST_SENDS: usize = 31;

    /// The most completions that can wait at once, a failure included.
    pub(crate) fn most_completions(&self) -> usize {
        Self::MOST_SENDS + self.profile.receives + 1
    }

    pub(crate) fn poll(&mut self) -> Option<Completion<MemoryCharge>> {
        self.endpoint.qp_mut()?.poll()
    }

    pub(crate) fn post_receive(&mut self, buffer: ChargedBuffer) -> Result {
        self.qp()?.post_receive(buffer)
    }

    /// Posts `count` of the receives that a resumed stream's link has kept back, and frees the rest.
    pub(crate) fn post_data_receives(&mut self, count: usize) -> Result {
        self.unposted.truncate(count);
        while let Some(buffer) = self.unposted.pop() {
            self.post_receive(buffer)?;
        }
        Ok(())
    }

    /// What its device has said, or what may have changed about its address, since the last call.
    pub(crate) fn news(&self, net: &WeakNet) -> Option<LinkNews> {
        // An id that is resolving shows no address, so its notice is kept.
        let (id, qp) = (self.endpoint.id(), self.endpoint.qp()?);
        let event = qp.fatal_event();
        if let Some(cause) = event.and_then(|event| Cause::from_device(event, transport(id))) {
            return Some(LinkNews::Fault(cause));
        }
        let net = self.watch.as_ref()?.take_notice().then(|| net.get())??;
        Some(match self.local_cause(&net) {
            Some(cause) => LinkNews::Fault(cause),
            None => LinkNews::Drained(Drains::is_drained(&net, id.local()?.ip())),
        })
    }

    /// What on this node explains a failed work request, if anything does. A driver may fail its
    /// queue pairs first, and only later say why. The other end is not to be blamed for that.
    pub(crate) fn explain_failure(&self, net: &Net) -> Option<Cause> {
        // A bond that fails over loses its GIDs before the connection manager hears of it.
        let lost_gid = || self.endpoint.id().has_lost_gid();
        (self.local_cause(net)).or_else(|| lost_gid().then_some(Cause::AddressRemoved))
    }

    /// What is wrong with its interface, port or address, if anything is.
    fn local_cause(&self, net: &Net) -> Option<Cause> {
        let id = self.endpoint.id();
        let (ip, interface) = (
            id.local()?.ip(),
            id.interface().filter(|index| *index != 0)?,
        );
        // An Ethernet driver's events come after its failed sends, and some raise none when the
        // carrier returns.
        let port_is_down = match transport(id) {
            Transport::InfiniBand => id.device()?.seems_down(),
            Transport::Roce | Transport::Iwarp => !knet::interface::is_running(net, interface),
        };
        if knet::interface::is_gone(net, interface) {
            Some(local(ENETDOWN))
        } else if port_is_down {
            Some(Cause::PortDown)
        } else {
            (!is_local(net, ip, interface)).then_some(Cause::AddressRemoved)
        }
    }

    /// Returns whether the link can be dropped without a long wait. If not, `work` is woken when it
    /// can. This may sleep.
    pub(crate) fn abandon(&mut self, work: &Arc<DelayedWork>) -> bool {
        let ready = self.endpoint.abandon(work);
        if !ready {
            self.counted.abandon();
        }
        ready
    }

    /// The hardware address that the server's address has now, if it is a neighbour.
    pub(crate) fn neighbour(&self, net: &Net) -> Option<Mac> {
        let id = self.endpoint.id();
        let (ip, interface) = (id.remote()?.ip(), id.interface()?);
        Neighbour::with(net, ip, interface, Neighbour::hardware_address)?
    }

    /// How the server is reached, once its address is resolved. There is none if
    /// the neighbour has changed since.
    pub(crate) fn path(&self, net: &Net) -> Option<Path> {
        let id = self.endpoint.id();
        let (ip, interface, transport) = (id.remote()?.ip(), id.interface()?, transport(id));
        let flow = RouteKey {
            source: Some(id.local()?.ip()),
            interface,
            ..RouteKey::to(ip)
        };
        let next_hop = match id.is_routed() {
            _ if is_local(net, ip, interface) => None,
            true => flow.next_hop(net),
            false => Some(ip),
        };
        // An entry for an address that is now here, or behind a router, is left over.
        // A search for it must end now: its failure would raise `UNREACHABLE` on this link.
        if next_hop != Some(ip) {
            Neighbour::with(net, ip, interface, Neighbour::stop_asking);
        }
        let gateway = next_hop.filter(|hop| *hop != ip);
        let mac = next_hop
            .and_then(|hop| Neighbour::with(net, hop, interface, Neighbour::hardware_address)?);
        // Of several gateways, the connection manager may have been given another.
        let is_current = gateway.is_some() || mac.is_none() || mac == id.next_hop();
        is_current.then_some(Path {
            ip,
            interface,
            transport,
            preemptible: id.quirks().preemptible,
            gateway,
            mac,
        })
    }

    fn qp(&mut self) -> Result<QueuePairMut<'_, MemoryCharge>> {
        self.endpoint.qp_mut().ok_or(ENOTCONN)
    }

    /// If the request has not been answered, tells its sender to try again.
    fn reject(&mut self) {
        if self.request.take().is_some() {
            self.endpoint.reject(&Rejection::Busy.encode());
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.reject();
    }
}
