// SPDX-License-Identifier: GPL-2.0

//! A link: one CM id, its queue pair and its receives. It is never repaired.

mod binding;
mod handshake;
mod owner;
mod route;

pub(crate) use binding::{Binding, REBIND_INTERVAL};
pub(crate) use handshake::{parameters, Handshake};
pub(crate) use owner::{new_socket_id, CountedLink, LinkOwner};
pub(crate) use route::Route;

use crate::memory::{ChargedBuffer, MemoryCharge};
use kernel::prelude::*;
use knet::namespace::Net;
use knet::neighbour::Neighbour;
use proto::connection::Connection;
use proto::dialect::{Profile, Transmit};
use proto::peer::{Mac, Path};
use proto::wire::{Rejection, Terms, MIN_ORDER};
use rdma::{Completion, Device, Endpoint, QueuePairMut, RemoteRegion, SendBuffer};

/// The most work requests in a send queue. Drivers round one more up to a power of two.
const SENDS: usize = 15;

/// None of its methods sleeps, but dropping it does. [`Handshake`] has those that set it up.
pub(crate) struct Link {
    pub(crate) endpoint: Endpoint<MemoryCharge>,
    /// That of the dialect which is agreed, or until then preferred.
    pub(crate) profile: Profile,
    /// The request that made this link, until it has been answered.
    request: Option<Terms>,
    /// Receives that wait for the reply to choose a dialect.
    unposted: KVVec<ChargedBuffer>,
    overhead: Option<MemoryCharge>,
    // Dropped after the id has let go of its port.
    counted: CountedLink,
}

impl Link {
    /// The most completions that can wait at once, a failure included.
    pub(crate) fn most_completions(&self) -> usize {
        SENDS + self.profile.receives + 1
    }

    pub(crate) fn poll(&mut self) -> Option<Completion<MemoryCharge>> {
        self.endpoint.qp_mut()?.poll()
    }

    pub(crate) fn post_receive(&mut self, buffer: ChargedBuffer) -> Result {
        self.qp()?.post_receive(buffer)
    }

    /// Posts every request that `connection` has due, with its bytes from `bytes`.
    pub(crate) fn transmit(
        &mut self,
        connection: &mut Connection,
        bytes: &SendBuffer<MemoryCharge>,
    ) -> Result {
        let region = self.profile.region;
        let mut qp = self.qp()?;
        let resizable = connection.window().is_some();
        let orders = || qp.receive().orders().take_while(|_| resizable);
        let orders = orders().min().unwrap_or(MIN_ORDER)..=orders().max().unwrap_or(MIN_ORDER);
        let mut chain = qp.begin_chain();
        while chain.queue().can_post() {
            let offset = connection.sent().posted;
            // Finding the bytes takes long, so it is done only if they may be sent.
            let may_send = connection.sent().unsent() > 0
                && connection.credits().is_some_and(|(ours, _)| ours > 0);
            let gatherable = if may_send {
                chain.queue().gatherable(bytes, offset)
            } else {
                0
            };
            match connection.poll_transmit(gatherable, orders.clone()) {
                Some(Transmit::Send {
                    header,
                    header_len,
                    payload,
                }) => chain.send(
                    &header[..header_len],
                    bytes,
                    offset..offset + payload as u64,
                )?,
                Some(Transmit::Read) => {
                    let (address, key) = region.ok_or(EINVAL)?;
                    chain.read_region(RemoteRegion { address, key })?;
                }
                None => break,
            }
        }
        chain.post()
    }

    /// Whether the interface that the link uses has been deleted, or is about to be.
    pub(crate) fn interface_is_gone(&self, net: &Net) -> bool {
        let index = self.endpoint.id().interface().filter(|index| *index != 0);
        index.is_some_and(|index| knet::interface::is_gone(net, index))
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
        let (id, mac) = (self.endpoint.id(), self.neighbour(net));
        let (ip, interface) = (id.remote()?.ip(), id.interface()?);
        // An entry for an address that is now here, or behind a router, is left over.
        // A search for it must end now: its failure would raise `UNREACHABLE` on this link.
        let direct = !id.is_routed() && !knet::route::is_local(net, ip);
        if !direct {
            Neighbour::with(net, ip, interface, Neighbour::stop_asking);
        }
        let mac = mac.filter(|_| direct);
        (mac.is_none() || mac == id.next_hop()).then_some(Path {
            ip,
            interface,
            mac,
            watched: id.device().is_some_and(Device::is_roce),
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
