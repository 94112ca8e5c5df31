// SPDX-License-Identifier: GPL-2.0

//! A local address, and the CM ids that hold it.

use super::address_watch::{AddressWatch, AddressWatchers};
use super::door::{self, Door};
use super::{Drains, TypeOfService, Welcome};
use crate::{clock, log};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::address::AddressFamily;
use knet::namespace::{Net, PerNet};
use knet::work::DelayedWork;
use proto::carry::next_look;
use proto::time::{Duration, Time};
use proto::wire::Rejection;
use rdma::{CmId, IwarpArrival};

/// How often a listener whose device has gone tries to get its address back.
pub(crate) const REBIND_INTERVAL: Duration = Duration::from_millis(500);

/// How long an IPv6 address that has been added may stay tentative. Nothing announces the end of that.
const TENTATIVE: Duration = Duration::from_secs(10);

/// Those who wait for an iWARP device watch this address of the initial namespace, since the device
/// may serve any.
const IWARP_NEWS: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);

/// All its ids may share their port, and so may those of the links that are made from it. Which
/// sockets may share one is decided in `socket::ports`, so that a link which is being destroyed
/// keeps no socket from its port.
pub(crate) struct Binding {
    pub(crate) address: SocketAddr,
    pub(crate) v6_only: bool,
    /// It is woken by the ids' events.
    work: Arc<DelayedWork>,
    /// There are none while their address or their device is away. A wildcard of both families
    /// has a second, for IPv4, on a node with iWARP, which cannot accept that on an IPv6 id.
    ///
    /// Elsewhere one must do. On RoCE and InfiniBand, only the destruction of a port's last listening
    /// id waits for the requests that have found it, so `cma_ib_req_handler` can use another after
    /// it has been freed.
    ids: [Option<CmId>; 2],
    /// For a listener on one address, with the time when that last came or went.
    watch: Option<(AddressWatch, Time)>,
    /// For a listener on the wildcard of both families.
    iwarp_watch: Option<AddressWatch>,
}

impl Binding {
    /// It has no ids yet.
    pub(crate) fn new(work: &Arc<DelayedWork>, address: SocketAddr, v6_only: bool) -> Self {
        Self {
            address,
            v6_only,
            work: work.clone(),
            ids: [None, None],
            watch: None,
            iwarp_watch: None,
        }
    }

    /// One that listens at `port` of every address.
    pub(crate) fn listen_everywhere(work: &Arc<DelayedWork>, net: &Net, port: u16) -> Result<Self> {
        let listen = |family: AddressFamily| {
            let mut binding = Self::new(work, (family.wildcard().ip(), port).into(), false);
            (binding.listen(net, TypeOfService::default())).map(|()| binding)
        };
        match listen(AddressFamily::Inet6) {
            Err(EAFNOSUPPORT) => listen(AddressFamily::Inet),
            result => result,
        }
    }

    /// Whether it gets the requests for `ip`.
    pub(crate) fn serves(&self, ip: IpAddr) -> bool {
        door::covers((self.address.ip(), self.v6_only), ip)
    }

    /// Has it get those too that come by another path.
    pub(crate) fn door(&self, net: &Net) -> Result<Door> {
        let (ip, v6_only) = (self.address.ip(), self.v6_only);
        Door::new(net, self.address.port(), (ip, v6_only), self.work.clone())
    }

    /// Gets its ids, if it has none, and with them a port if that is zero. Gives `EADDRNOTAVAIL`
    /// while the address is not this node's.
    pub(crate) fn hold(&mut self, net: &Net) -> Result {
        if self.id().is_some() {
            return Ok(());
        }
        let both = self.serves_both_families();
        let apart = both && rdma::has_iwarp_device();
        let first = self.bind(net, self.address, apart || !both)?;
        let port = first.local().ok_or(EINVAL)?.port();
        let second = apart
            .then(|| self.bind(net, (Ipv4Addr::UNSPECIFIED, port).into(), true))
            .transpose()?;
        self.address.set_port(port);
        self.ids = [Some(first), second];
        Ok(())
    }

    /// Starts to receive requests, or will once the address is this node's. On iWARP their links
    /// get the type of service `tos`.
    pub(crate) fn listen(&mut self, net: &Net, tos: TypeOfService) -> Result {
        if self.watch.is_none() && !self.address.ip().is_unspecified() {
            let watch = AddressWatch::new(net, self.address.ip(), self.work.clone())?;
            self.watch = Some((watch, clock::now()));
        }
        if self.iwarp_watch.is_none() && self.serves_both_families() {
            let watch = AddressWatch::new(&*Net::initial()?, IWARP_NEWS, self.work.clone())?;
            self.iwarp_watch = Some(watch);
        }
        self.check_device();
        match self.hold(net) {
            Err(EADDRNOTAVAIL) => return Ok(()),
            held => held?,
        }
        let listening = self.ids_mut().try_for_each(|id| {
            id.set_type_of_service(id.local().map_or(0, |local| tos.of(local.ip())));
            id.listen(0, Rejection::Busy.encode())
        });
        // One of two may have started, and would take requests that no one answers.
        listening
            .map_err(port_conflict)
            .inspect_err(|_| self.release())
    }

    /// Has a listener follow its address and its device. Says when to call again.
    pub(crate) fn keep_listening(
        &mut self,
        net: &Net,
        tos: TypeOfService,
        now: Time,
    ) -> Option<Time> {
        self.check_device();
        if let Some((_, changed)) = self.watch.as_mut().filter(|(watch, _)| watch.take_notice()) {
            *changed = now;
            let holder = knet::route::interface_with(net, self.address.ip());
            if holder.is_some() && holder != self.id().and_then(CmId::interface) {
                self.release();
            }
        }
        let result = match self.id() {
            Some(_) => return None,
            None => self.listen(net, tos),
        };
        if result == Err(EADDRINUSE) {
            log::port_taken(self.address);
        }
        // The GID follows the address within milliseconds, and nothing announces that either.
        let changed = self
            .watch
            .as_ref()
            .map_or(Time::default(), |(_, changed)| *changed);
        let awaited = self.id().is_none() && (result.is_err() || now < changed + TENTATIVE);
        awaited.then(|| next_look(changed, now).min(now + REBIND_INTERVAL))
    }

    /// Gives up the ids, and keeps the address in mind.
    pub(crate) fn release(&mut self) {
        self.ids = [None, None];
    }

    /// The same for a closing listener of the user `uid`, which gave this `welcome`. During a drain its
    /// port goes on telling clients to wait.
    pub(crate) fn release_to_drains(&mut self, net: &Net, welcome: Welcome, uid: u32) {
        if let Ok(drains) = Drains::of(net) {
            let ids = self.ids.iter_mut().filter_map(Option::take);
            ids.for_each(|id| drains.stand_in(id, welcome, uid));
        }
    }

    pub(crate) fn id(&self) -> Option<&CmId> {
        self.ids[0].as_ref()
    }

    pub(crate) fn ids_mut(&mut self) -> impl Iterator<Item = &mut CmId> {
        self.ids.iter_mut().flatten()
    }

    fn serves_both_families(&self) -> bool {
        self.address.ip() == Ipv6Addr::UNSPECIFIED && !self.v6_only
    }

    fn bind(&self, net: &Net, address: SocketAddr, v6_only: bool) -> Result<CmId> {
        let ip = address.ip();
        if !ip.is_unspecified() && knet::route::interface_with(net, ip).is_none() {
            return Err(EADDRNOTAVAIL);
        }
        Drains::of(net)?.vacate(address);
        let mut id = CmId::new(net, self.work.clone())?;
        let mut bind = || id.bind(address, true, v6_only).map_err(port_conflict);
        // The caller has been judged as TCP would. The connection manager's own check knows nothing
        // of user namespaces, or of `ip_unprivileged_port_start`.
        match u32::from(address.port()) {
            1..sys::PROT_SOCK => knet::credentials::as_kernel(bind),
            _ => bind(),
        }?;
        Ok(id)
    }

    /// Lets go of a device that is being removed, which waits for that; and of an id that will not
    /// do for a device that has come.
    pub(crate) fn check_device(&mut self) {
        let lacks_id =
            self.iwarp_watch.is_some() && self.ids[1].is_none() && rdma::has_iwarp_device();
        if lacks_id || self.ids_mut().any(|id| id.event().is_some()) {
            self.release();
        }
    }
}

impl IwarpArrival for Binding {
    fn arrived() {
        if let Ok(net) = Net::initial() {
            AddressWatchers::notify(&net, Some(IWARP_NEWS));
        }
    }
}

/// The connection manager's errno for a port that a wildcard has, as TCP's.
fn port_conflict(error: Error) -> Error {
    if error == EADDRNOTAVAIL {
        EADDRINUSE
    } else {
        error
    }
}
