// SPDX-License-Identifier: GPL-2.0

//! Setting a link up: the request and the reply, and the queue pair that they connect.

use super::address_watch::AddressWatch;
use super::purpose::PrivateData;
use super::{transport, CountedLink, Link, Purpose, Route, WelcomeRequest};
use crate::explain::local;
use crate::memory::{ChargedBuffer, SocketMemory};
use crate::{clock, log, params};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::work::DelayedWork;
use proto::cause::Cause;
use proto::connection::LinkProtocol;
use proto::dialect::Profile;
use proto::pace::Pace;
use proto::settings::RETRIES;
use proto::window::{CONTROL_CREDITS, RECEIVES};
use proto::wire::{Hello, Proposal, Side, StreamKey, Terms, Violation, MIN_ORDER};
use rdma::{CmEvent, CmId, Depths, Device, Endpoint, Parameters, Urgency};

/// The depth of a send queue that writes to no region, or that has BeeGFS's receives beside it.
const FEW_SENDS: usize = 15;

/// About what the queues themselves take, in the driver and here: a fixed part, and
/// so much for each send and each receive that can be posted.
const OVERHEAD: usize = 34 << 10;
const OVERHEAD_PER_SEND: usize = 512;
const OVERHEAD_PER_RECEIVE: usize = 320;

const fn overhead(sends: usize, receives: usize) -> usize {
    OVERHEAD + (sends + 1) * OVERHEAD_PER_SEND + receives * OVERHEAD_PER_RECEIVE
}

/// The order of a buffer with 64 bytes for the header of each send.
const fn headers_order(sends: usize) -> u8 {
    (sends * 64).next_power_of_two().ilog2() as u8
}

/// What is said to the connection manager. `room` holds the private data.
pub(crate) fn parameters<'a>(ours: &Proposal, room: &'a mut [u8; Hello::LEN]) -> Parameters<'a> {
    parameters_with(ours, ours.encode(room))
}

/// The same, with other private data.
pub(crate) fn parameters_with<'a>(ours: &Proposal, data: &'a [u8]) -> Parameters<'a> {
    let rnr_retries = ours.profiles().map(|profile| profile.rnr_retries).max();
    Parameters {
        data,
        retries: RETRIES,
        rnr_retries: rnr_retries.unwrap_or(0),
        reads: needs_region(ours).into(),
    }
}

fn needs_region(ours: &Proposal) -> bool {
    ours.profiles().any(|profile| profile.region.is_some())
}

fn fit_to_device(ours: &mut Proposal, id: &CmId) {
    if id.device().and_then(Device::largest_region).is_none() {
        ours.forgo_regions();
    }
    if id.device().is_none_or(Device::is_iwarp) {
        ours.let_connector_send_first();
    }
}

/// A link that is being set up. Its methods may sleep.
pub(crate) struct Handshake {
    pub(crate) link: KBox<Link>,
    /// Our request or reply.
    ours: Proposal,
    pub(crate) purpose: Purpose,
    /// How many seconds a heartbeat of this link alone may go unanswered.
    link_timeout: u16,
    /// The type of service of an acceptor, or zero for that of the request.
    tos: u8,
}

impl Handshake {
    /// What a native link pins from its start: its queues, its receives, and one chunk to send from.
    pub(crate) const LEAST_MEMORY: usize = overhead(Link::MOST_SENDS, RECEIVES)
        + (1 << headers_order(Link::MOST_SENDS))
        + ((RECEIVES + 1) << MIN_ORDER);

    /// Starts an attempt whose hello names `node`: the namespace's own, or for the rail port the one
    /// that must answer. Its events wake `work`.
    pub(crate) fn resolve(
        (net, node): (&Net, u64),
        route: &Route,
        purpose: Purpose,
        work: Arc<DelayedWork>,
        counted: CountedLink,
    ) -> Result<Self, Cause> {
        let mut ours = Proposal::request(node, knet::context::random() as u16, &route.settings);
        if let (Some(hello), Some(several_ports)) = (&mut ours.native, route.rails) {
            (hello.resumable, hello.several_ports) = (true, several_ports);
        }
        let profile = ours.profiles().next().ok_or(local(EINVAL))?;
        let id = route.resolve(net, work)?;
        Ok(Self {
            link: new_link(id, profile, None, counted).map_err(local)?,
            ours,
            purpose,
            link_timeout: route.settings.link_timeout(),
            tos: 0,
        })
    }

    /// Takes over a request, for a listener whose `IP_TOS` is `tos`. Unless [`Self::accept`]
    /// succeeds, it is rejected. Its events wake `work`.
    pub(crate) fn incoming(
        (net, node): (&Net, u64),
        (request, tos): (WelcomeRequest, u8),
        purpose: Purpose,
        work: &Arc<DelayedWork>,
        counted: CountedLink,
    ) -> Result<Self> {
        let WelcomeRequest { mut id, terms, .. } = request;
        if let Some(exponent) =
            transport(&id).acceptor_ack_exponent(&terms, &params::default_settings())
        {
            id.set_timeouts(exponent)?;
        }
        let mut ours = Proposal::reply(node, knet::context::random() as u16, &terms);
        fit_to_device(&mut ours, &id);
        id.hand_to(work.clone());
        let mut handshake = Self {
            link: new_link(id, terms.profile(), Some(terms), counted)?,
            ours,
            purpose,
            link_timeout: ours.native.map_or(0, |hello| hello.link_timeout),
            tos,
        };
        handshake.watch_address(net, work.clone())?;
        Ok(handshake)
    }

    /// Has `work` woken if the link's local address, which is known by now, is removed.
    pub(crate) fn watch_address(&mut self, net: &Net, work: Arc<DelayedWork>) -> Result {
        let local = self.link.endpoint.id().local().ok_or(EINVAL)?;
        self.link.watch = Some(AddressWatch::new(net, local.ip(), work)?);
        Ok(())
    }

    /// The terms of the request, if that has yet to be answered.
    pub(crate) fn request(&self) -> Option<Terms> {
        self.link.request
    }

    /// The state in which this link starts, given what the other end has said.
    pub(crate) fn protocol(&self, side: Side, theirs: &Terms) -> Result<LinkProtocol> {
        let completes_early = self.link.endpoint.id().quirks().completes_early;
        let terms = (&self.ours, theirs);
        LinkProtocol::new(
            clock::now(),
            side,
            terms,
            self.link_timeout,
            completes_early,
        )
        .ok_or(EINVAL)
    }

    /// The cause for an event that ends the link.
    pub(crate) fn cause_of(&self, event: &CmEvent) -> Cause {
        match Cause::from_cm(event.kind, event.status, event.data()) {
            Cause::Protocol(Violation::HelloRejected) => Cause::Protocol(self.ours.rejected()),
            cause => cause,
        }
    }

    /// Makes the queue pair and sends the request, for no more than the `enum ib_mtu` `mtu`.
    pub(crate) fn connect(&mut self, mtu: Option<u8>) -> Result {
        if let Some(mtu) = mtu {
            self.link.endpoint.limit_mtu(mtu);
        }
        fit_to_device(&mut self.ours, self.link.endpoint.id());
        self.allocate_resources()?;
        let room = &mut [0; size_of::<PrivateData>()];
        let parameters = self.parameters(room)?;
        self.link.endpoint.connect(&parameters)
    }

    /// Those of our request or reply, whose private data is put in `room`.
    fn parameters<'a>(&self, room: &'a mut PrivateData) -> Result<rdma::Parameters<'a>> {
        let id = self.link.endpoint.id();
        let data = self.purpose.encode(&self.ours, id, room)?;
        Ok(parameters_with(&self.ours, data))
    }

    /// Reads the reply, with the key that it gives a resumable stream, and readies the link for the
    /// dialect that it chose.
    pub(crate) fn read_reply(&mut self, reply: &[u8]) -> Result<(Terms, Option<StreamKey>), Cause> {
        let concluded = self
            .purpose
            .conclude(&self.ours, self.link.endpoint.id(), reply);
        let (terms, key) = concluded.map_err(Cause::Protocol)?;
        if !matches!(self.purpose, Purpose::Resume(_)) {
            self.adopt(terms.profile()).map_err(local)?;
        }
        Ok((terms, key))
    }

    /// Makes the queue pair and whatever `allocate` does, and then sends the reply.
    pub(crate) fn accept<R>(&mut self, allocate: impl FnOnce(&Link) -> Result<R>) -> Result<R> {
        self.reply(allocate).inspect_err(|error| {
            let id = self.link.endpoint.id();
            if let (ENOBUFS, Some(client), Some(local)) = (*error, id.remote(), id.local()) {
                log::memory_limit(client, local.port(), self.memory().limit().name);
            }
            self.link.reject();
        })
    }

    fn reply<R>(&mut self, allocate: impl FnOnce(&Link) -> Result<R>) -> Result<R> {
        self.memory().check_claim(self.link.profile.claim())?;
        self.allocate_resources()?;
        let allocated = allocate(&self.link)?;
        let room = &mut [0; size_of::<PrivateData>()];
        let parameters = self.parameters(room)?;
        self.link.endpoint.accept(&parameters, self.tos)?;
        self.link.request = None;
        if needs_region(&self.ours) {
            self.link.qp()?.register_region()?;
        }
        Ok(allocated)
    }

    /// Allocates all that the link needs to make progress. More only makes it faster.
    fn allocate_resources(&mut self) -> Result {
        let receives = self.ours.profiles().map(|profile| profile.receives).max();
        let receives = receives.ok_or(EINVAL)?;
        let is_deep = self.ours.beegfs.is_none() && self.ours.native.is_some_and(|it| it.regions);
        let sends = if is_deep { Link::MOST_SENDS } else { FEW_SENDS };
        let charge = (self.memory()).charge(overhead(sends, receives), Urgency::Needed)?;
        let device = self.link.endpoint.id().device();
        self.link.largest_region = device.and_then(Device::largest_region).unwrap_or(0);
        self.link.overhead = Some(charge);
        let depths = Depths {
            send: sends as u32,
            receive: receives as u32,
        };
        let headers = self.allocate(headers_order(sends))?;
        self.link.endpoint.create_qp(depths, headers)?;
        if needs_region(&self.ours) {
            let region = match self.link.qp()?.allocate_region() {
                Ok(region) => Some((region.address, region.key)),
                // The other dialect also runs on devices that have no such regions.
                Err(EOPNOTSUPP) if self.is_undecided() => None,
                Err(error) => return Err(error),
            };
            self.ours.set_region(region);
        }
        self.allocate_receives()?;
        // A posted receive cannot be withdrawn, and these may be too small for the dialect that
        // is chosen. Both dialects let a connector post them late.
        match self.purpose {
            _ if self.is_undecided() => Ok(()),
            // How many more the stream has room for is known only when it takes the link.
            Purpose::Resume(_) => (0..CONTROL_CREDITS).try_for_each(|_| {
                let buffer = self.link.unposted.pop().ok_or(EINVAL)?;
                self.link.post_receive(buffer)
            }),
            _ => self.post_receives(),
        }
    }

    fn adopt(&mut self, chosen: Profile) -> Result {
        let preferred = core::mem::replace(&mut self.link.profile, chosen);
        match chosen.region {
            Some(_) => self.link.qp()?.register_region()?,
            None => self.link.qp()?.discard_region(),
        }
        if self.is_undecided() {
            self.link.qp()?.limit_receives(chosen.receives)?;
        }
        if chosen.dialect != preferred.dialect {
            self.allocate_receives()?;
        }
        self.post_receives()
    }

    fn is_undecided(&self) -> bool {
        self.ours.profiles().count() > 1
    }

    fn allocate_receives(&mut self) -> Result {
        let Profile {
            receives, order, ..
        } = self.link.profile;
        self.link.unposted = KVVec::with_capacity(receives, GFP_KERNEL_ACCOUNT)?;
        for _ in 0..receives {
            let buffer = self.allocate(order)?;
            self.link.unposted.push_within_capacity(buffer)?;
        }
        Ok(())
    }

    fn post_receives(&mut self) -> Result {
        let mut unposted = core::mem::take(&mut self.link.unposted).into_iter();
        unposted.try_for_each(|buffer| self.link.post_receive(buffer))
    }

    fn allocate(&self, order: u8) -> Result<ChargedBuffer> {
        (self.memory()).buffer(order, self.link.endpoint.id().numa_node(), Urgency::Needed)
    }

    fn memory(&self) -> &Arc<SocketMemory> {
        &self.link.counted.owner.memory
    }
}

fn new_link(
    id: CmId,
    profile: Profile,
    request: Option<Terms>,
    counted: CountedLink,
) -> Result<KBox<Link>> {
    let link = Link {
        endpoint: Endpoint::new(id),
        profile,
        pace: Pace::default(),
        largest_region: 0,
        request,
        unposted: KVVec::new(),
        overhead: None,
        watch: None,
        counted,
    };
    Ok(KBox::new(link, GFP_KERNEL_ACCOUNT)?)
}
