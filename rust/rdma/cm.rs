// SPDX-License-Identifier: GPL-2.0

//! Identifiers of the RDMA connection manager.
//!
//! C header: [`include/rdma/rdma_cm.h`](srctree/include/rdma/rdma_cm.h)

use crate::{CmEvent, Device, Quirks};
use core::net::{IpAddr, Ipv6Addr, SocketAddr};
use core::ptr::NonNull;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::{new_mutex, new_spinlock, rcu, Arc, Mutex, SpinLock};
use kernel::time::{delay::fsleep, Delta};
use knet::address::{check_family, from_storage, RawAddress};
use knet::namespace::Net;
use knet::neighbour::{HardwareAddress, Neighbour};
use knet::work::DelayedWork;

/// The most requests that wait for a listener's work item. Further ones are dropped
/// unanswered, or on iWARP told that the listener is busy, and their senders repeat them.
const MAX_REQUESTS: usize = 256;

/// `rdma_resolve_ip` asks for the neighbour before it starts to wait. It misses an
/// answer that comes in between, until its timeout has it look again. So the first
/// timeout is this short, and the rest of the caller's follows unseen.
const FIRST_LOOK_MS: usize = 25;

/// Sleeps while a condition that is about to pass `lasts`, for 2 s at most.
pub(crate) fn wait_out(mut lasts: impl FnMut() -> bool) {
    for _ in (0..200).take_while(|_| lasts()) {
        fsleep(Delta::from_millis(10));
    }
}

struct NotedEvents {
    work: Arc<DelayedWork>,
    /// Only one can be outstanding, since each answers a call of the owner's.
    progress: Option<CmEvent>,
    /// The first event that ended the connection. Later ones add nothing.
    ending: Option<CmEvent>,
    /// There has been such an event, even if it has been taken.
    has_ended: bool,
    /// No event has followed a request, and destroying the id would wait for one.
    awaits_reply: bool,
    /// The private data with which a listener says that it is busy.
    busy: [u8; 12],
}

/// What the handler has noted for the owner of an id.
#[pin_data]
pub(crate) struct CmEvents {
    #[pin]
    noted: SpinLock<NotedEvents>,
    #[pin]
    requests: Mutex<KVec<ConnectRequest>>,
}

impl CmEvents {
    fn new(work: Arc<DelayedWork>) -> Result<Arc<Self>> {
        let noted = NotedEvents {
            work,
            progress: None,
            ending: None,
            has_ended: false,
            awaits_reply: false,
            busy: [0; 12],
        };
        let init = pin_init!(Self {
            noted <- new_spinlock!(noted),
            requests <- new_mutex!(KVec::new()),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    pub(crate) fn note(&self, event: CmEvent) {
        let mut noted = self.noted.lock();
        if event.is_progress() {
            noted.progress = Some(event);
        } else {
            noted.ending.get_or_insert(event);
            noted.has_ended = true;
        }
        noted.awaits_reply &= event.kind == sys::RDMA_CM_EVENT_ADDR_CHANGE;
        noted.work.wake();
    }

    pub(crate) fn set_awaits_reply(&self, awaits: bool) {
        self.noted.lock().awaits_reply = awaits;
    }

    fn work(&self) -> Arc<DelayedWork> {
        self.noted.lock().work.clone()
    }
}

/// A connect request that a listener has received.
///
/// # Examples
///
/// ```ignore
/// match is_welcome(request.event.data()) {
///     true => endpoints.push(Endpoint::new(request.id), GFP_KERNEL)?,
///     false => request.id.reject(b"no"),
/// }
/// ```
pub struct ConnectRequest {
    /// The new connection's id. Dropping it rejects the request.
    pub id: CmId,
    /// The request, with its private data.
    pub event: CmEvent,
}

/// An id in the TCP port space, for reliable connections. Dropping it sleeps.
///
/// After a device removal event the owner must drop it promptly: the removal
/// waits for that.
///
/// # Examples
///
/// ```ignore
/// let mut id = CmId::new(&net, work)?;
/// id.bind(address, false, false)?;
/// id.listen(0, Rejection::Busy.encode())?;
/// // Later, in that work item:
/// while let Some(request) = id.request() { /* ... */ }
/// ```
///
/// # Invariants
///
/// This value owns the id, whose handler is [`handle`] with `events` as context.
pub struct CmId {
    raw: NonNull<sys::rdma_cm_id>,
    events: Arc<CmEvents>,
    /// An event or a call has shown that the id's addresses no longer change.
    settled: bool,
    /// The connection manager may be writing the path record.
    resolving_route: bool,
    /// The destination and the timeout for a second look, if the first finds nothing.
    second_look: Option<(SocketAddr, usize)>,
}

// SAFETY: An id can be used and destroyed from any thread.
unsafe impl Send for CmId {}

/// A field of an id's `struct rdma_addr`, unless that is being resolved.
macro_rules! read_address {
    ($id:expr, $($field:ident).+) => {
        $id.settled.then(|| {
            // SAFETY: The id is alive, and nothing is resolving its address. iWARP's reply
            // rewrites the two socket addresses, which can tear the copy, no more.
            unsafe { (&raw const (*$id.as_ptr()).route.addr.$($field).+).read_volatile() }
        })
    };
}

impl CmId {
    /// A fresh id, whose events wake `work`.
    pub fn new(net: &Net, work: Arc<DelayedWork>) -> Result<Self> {
        let events = CmEvents::new(work)?;
        // SAFETY: The namespace is alive, and the id is destroyed before its `CmEvents`.
        let raw = from_err_ptr(unsafe {
            sys::__rdma_create_kernel_id(
                net.as_ptr(),
                Some(handle),
                Arc::as_ptr(&events).cast_mut().cast(),
                sys::RDMA_PS_TCP,
                sys::IB_QPT_RC,
                c"rdmasock".as_char_ptr(),
            )
        })?;
        Ok(Self {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            events,
            settled: false,
            resolving_route: false,
            second_look: None,
        })
    }

    /// Has events wake `work` from now on.
    pub fn hand_to(&mut self, work: Arc<DelayedWork>) {
        let previous = core::mem::replace(&mut self.events.noted.lock().work, work);
        drop(previous);
    }

    /// Takes the next event. Progress comes before the event that ended it. This may sleep
    /// only while an address is being resolved.
    pub fn event(&mut self) -> Option<CmEvent> {
        let mut events = self.events.noted.lock();
        self.settled |= events.progress.is_some();
        self.resolving_route &= events
            .progress
            .is_none_or(|event| event.kind != sys::RDMA_CM_EVENT_ROUTE_RESOLVED);
        let event = events.progress.take().or_else(|| events.ending.take())?;
        drop(events);
        let timed_out =
            event.kind == sys::RDMA_CM_EVENT_ADDR_ERROR && event.status == ETIMEDOUT.to_errno();
        match self.second_look.take() {
            Some((destination, timeout_ms)) if timed_out => {
                self.look_up(destination, timeout_ms).err().map(|_| event)
            }
            _ => Some(event),
        }
    }

    /// Takes the oldest request that a listener has received.
    pub fn request(&mut self) -> Option<ConnectRequest> {
        self.events.requests.lock().remove(0).ok()
    }

    /// Binds to a local address. A port of zero has one chosen.
    pub fn bind(&mut self, address: SocketAddr, reuse: bool, v6_only: bool) -> Result {
        check_family(address.ip())?;
        // SAFETY: The id is alive and checks its own state, and the family is enabled.
        unsafe {
            if reuse {
                to_result(sys::rdma_set_reuseaddr(self.as_ptr(), 1))?;
            }
            to_result(sys::rdma_set_afonly(
                self.as_ptr(),
                (v6_only || address.is_ipv4()).into(),
            ))?;
            to_result(sys::rdma_bind_addr(
                self.as_ptr(),
                RawAddress::new(address).as_mut_ptr(),
            ))?;
        }
        self.settled = true;
        Ok(())
    }

    /// Starts to receive requests. Only iWARP heeds `backlog`.
    ///
    /// An iWARP request that finds no room is rejected with the private data `busy`.
    pub fn listen(&mut self, backlog: i32, busy: [u8; 12]) -> Result {
        self.events.noted.lock().busy = busy;
        // SAFETY: The id is alive, and checks its own state.
        to_result(unsafe { sys::rdma_listen(self.as_ptr(), backlog) })
    }

    /// Sets the type of service of a connect, or on iWARP of a listener's connections. Zero leaves
    /// it to the device.
    pub fn set_type_of_service(&mut self, tos: u8) {
        if tos != 0 {
            // SAFETY: The id is alive.
            unsafe { sys::rdma_set_service_type(self.as_ptr(), tos.into()) };
        }
    }

    /// Sets the ack timeout to `4.096 µs << exponent`. A message that finds no receive here is sent
    /// again after 10 ms, not the default's 655.
    pub fn set_timeouts(&mut self, exponent: u8) -> Result {
        // SAFETY: The id is alive.
        unsafe {
            to_result(sys::rdma_set_min_rnr_timer(
                self.as_ptr(),
                sys::IB_RNR_TIMER_010_24 as u8,
            ))?;
            to_result(sys::rdma_set_ack_timeout(self.as_ptr(), exponent))
        }
    }

    /// Starts to look for the neighbour. An event follows.
    pub fn resolve_addr(&mut self, destination: SocketAddr, timeout_ms: usize) -> Result {
        check_family(destination.ip())?;
        self.second_look = Some((destination, timeout_ms.saturating_sub(FIRST_LOOK_MS)));
        self.look_up(destination, FIRST_LOOK_MS)
    }

    fn look_up(&mut self, destination: SocketAddr, timeout_ms: usize) -> Result {
        let mut destination = RawAddress::new(destination);
        let (source, destination) = (core::ptr::null_mut(), destination.as_mut_ptr());
        self.settled = false;
        // SAFETY: The id is alive and checks its own state; the source is optional.
        to_result(unsafe { sys::rdma_resolve_addr(self.as_ptr(), source, destination, timeout_ms) })
    }

    /// Starts to look for the path. An event follows.
    pub fn resolve_route(&mut self, timeout_ms: usize) -> Result {
        self.resolving_route = true;
        // SAFETY: The id is alive, and checks its own state.
        to_result(unsafe { sys::rdma_resolve_route(self.as_ptr(), timeout_ms) })
    }

    /// Rejects the request that made this id. This may sleep.
    pub fn reject(&mut self, data: &[u8]) {
        // A port has a link-local GID whether or not its interface has that address. Anyone could
        // ask for it, and the wait would be in vain.
        if !matches!(self.local(), Some(SocketAddr::V6(local)) if local.ip().is_unicast_link_local())
        {
            self.spare_management_qp();
        }
        // SAFETY: The id is alive.
        unsafe { reject(self.as_ptr(), data) };
    }

    /// The local address, once it is known.
    pub fn local(&self) -> Option<SocketAddr> {
        from_storage(&read_address!(self, src_addr)?)
    }

    /// The remote address, once it is resolved.
    pub fn remote(&self) -> Option<SocketAddr> {
        from_storage(&read_address!(self, dst_addr)?)
    }

    /// The index of the local interface, once the id has a source address.
    pub fn interface(&self) -> Option<u32> {
        Some(read_address!(self, dev_addr.bound_dev_if)?.unsigned_abs())
    }

    /// The next hop's hardware address, as it was when the address was resolved.
    pub fn next_hop(&self) -> Option<HardwareAddress> {
        Some(read_address!(self, dev_addr.dst_dev_addr)?)
    }

    /// Whether the next hop is an IP router, once the address is resolved.
    pub fn is_routed(&self) -> bool {
        read_address!(self, dev_addr.network).is_some_and(|it| it != sys::RDMA_NETWORK_IB)
    }

    /// The local GID, once the route is resolved.
    pub fn gid(&self) -> Option<[u8; 16]> {
        self.device()?;
        let mut gid = sys::ib_gid::default();
        // SAFETY: The id has a device, the second GID is optional, and every
        // member of the union is plain bytes.
        unsafe {
            sys::rdma_read_gids(self.as_ptr(), &raw mut gid, core::ptr::null_mut());
            Some(gid.raw)
        }
    }

    /// Whether the GID of a RoCE id has been deleted. An interface gets new ones with a new hardware
    /// address, and the old stay dead.
    pub fn has_lost_gid(&self) -> bool {
        self.device().is_some_and(Device::is_roce)
            && read_address!(self, dev_addr.sgid_attr).is_some_and(|gid| !gid.is_null())
            && self.with_gid_interface(|_| ()).is_none()
    }

    /// The address that a RoCE connection's packets go to. Unlike [`Self::remote`] of a request, it is
    /// not merely what its sender says.
    pub fn packets_destination(&self) -> Option<IpAddr> {
        // SAFETY: The record is valid and settled, and every member of the union is plain bytes.
        let gid = unsafe { (*self.roce_path()?.as_ptr()).dgid.raw };
        Some(Ipv6Addr::from(gid).to_canonical())
    }

    /// The `enum ib_mtu` of a RoCE id's path, and the largest that its interface takes.
    pub fn mtus(&self) -> Option<(u8, u8)> {
        // SAFETY: The record is valid and settled, and the interface is alive for the call.
        unsafe {
            let ours = self.with_gid_interface(|interface| sys::rsk_iboe_get_mtu(interface))?;
            Some(((*self.roce_path()?.as_ptr()).mtu, ours))
        }
    }

    /// Has the request of a RoCE id, whose route is resolved, ask for no more than this `enum ib_mtu`.
    pub fn limit_mtu(&mut self, mtu: u8) {
        if let Some(path) = self.roce_path().map(NonNull::as_ptr) {
            // SAFETY: The record is valid and settled, and only our own connect reads it.
            unsafe { (*path).mtu = (*path).mtu.min(mtu) };
        }
    }

    /// It lives as long as the id.
    fn roce_path(&self) -> Option<NonNull<sys::sa_path_rec>> {
        self.device()
            .filter(|device| device.is_roce() && !self.resolving_route)?;
        // SAFETY: The id is alive, and nothing is resolving its route.
        NonNull::new(unsafe { (*self.as_ptr()).route.path_rec })
    }

    /// The device, once the id has one.
    pub fn device(&self) -> Option<Device<'_>> {
        // SAFETY: The id is alive while it is borrowed, and nothing is resolving its address.
        self.settled.then(|| unsafe { Device::of(self.as_ptr()) })?
    }

    /// The device's quirks, or none if there is no device.
    pub fn quirks(&self) -> Quirks {
        self.device().map(Device::quirks).unwrap_or_default()
    }

    /// The device's NUMA node, or -1.
    pub fn numa_node(&self) -> i32 {
        self.device().map_or(-1, Device::numa_node)
    }

    /// If more than `limit` packets wait for the other end's neighbour entry, drops them all.
    ///
    /// That fails the entry, which raises `UNREACHABLE` on each id that has another hardware
    /// address than the entry last had. So an entry that has had none yet is left alone.
    pub(crate) fn drop_packets_for_lost_neighbour(&self, limit: u32) -> Option<()> {
        let (ip, interface) = (self.remote()?.ip(), self.interface()?);
        Neighbour::with(&*self.net()?, ip, interface, |neighbour| {
            let lost = neighbour.last_hardware_address() != HardwareAddress::default();
            if lost && neighbour.waiting_packets() > limit {
                neighbour.stop_asking();
            }
        })
    }

    /// Must come before a message of the connection manager. One from an address that has gone would
    /// be refused. Once the GID has gone too, which takes a work item, none is sent. One for a stopped
    /// interface is refused too, until the neighbour entry has been flushed and holds it back.
    pub(crate) fn spare_management_qp(&self) {
        if self.quirks().fragile_management_qp {
            wait_out(|| {
                self.with_gid_interface(|_| self.is_own(self.local())) == Some(Some(false))
                    || (self.interface_is_stopped() && self.has_neighbour() == Some(true))
            });
        }
    }

    fn has_neighbour(&self) -> Option<bool> {
        let (ip, interface) = (self.remote()?.ip(), self.interface()?);
        Neighbour::with(&*self.net()?, ip, interface, |neighbour| {
            neighbour.hardware_address().is_some()
        })
    }

    /// Whether packets must leave by an interface that refuses them. It does so from
    /// the loss of its carrier until a moment after it has begun to receive again.
    pub(crate) fn interface_is_stopped(&self) -> bool {
        // SAFETY: The interface is alive for the call.
        self.with_gid_interface(|interface| unsafe { sys::rsk_qdisc_tx_is_noop(interface) })
            == Some(true)
            && !self.is_loopback()
    }

    /// Asks `f`, which must not sleep, about the interface of a RoCE id whose GID is still valid.
    fn with_gid_interface<R>(&self, f: impl FnOnce(*mut sys::net_device) -> R) -> Option<R> {
        self.device().filter(|device| device.is_roce())?;
        let (gid, _rcu) = (read_address!(self, dev_addr.sgid_attr)?, rcu::read_lock());
        // SAFETY: The id holds its GID entry, which is not null here.
        let interface = || unsafe { sys::rdma_read_gid_attr_ndev_rcu(gid) };
        (!gid.is_null()).then(|| from_err_ptr(interface()).ok().map(f))?
    }

    /// Whether the other end is on this node.
    pub(crate) fn is_loopback(&self) -> bool {
        self.is_own(self.remote()) == Some(true)
    }

    fn is_own(&self, address: Option<SocketAddr>) -> Option<bool> {
        Some(knet::route::is_local(
            &*self.net()?,
            address?.ip(),
            self.interface()?,
        ))
    }

    fn net(&self) -> Option<ARef<Net>> {
        let net = read_address!(self, dev_addr.net)?;
        // SAFETY: The id holds its namespace.
        unsafe { Net::try_get(net) }
    }

    pub(crate) fn as_ptr(&self) -> *mut sys::rdma_cm_id {
        self.raw.as_ptr()
    }

    pub(crate) fn events(&self) -> Arc<CmEvents> {
        self.events.clone()
    }

    /// Whether an iWARP request has yet to be answered, or to time out.
    pub fn awaits_reply(&self) -> bool {
        self.events.noted.lock().awaits_reply
    }

    /// Whether an event has ended the connection.
    pub fn has_ended(&self) -> bool {
        self.events.noted.lock().has_ended
    }

    pub(crate) fn work(&self) -> Arc<DelayedWork> {
        self.events.work()
    }
}

impl Drop for CmId {
    fn drop(&mut self) {
        // SAFETY: We own the id. This waits for its handler.
        unsafe { sys::rdma_destroy_id(self.as_ptr()) };
    }
}

/// # Safety
///
/// For the connection manager to call, for the id of a [`CmId`] or for a request
/// to one.
unsafe extern "C" fn handle(id: *mut sys::rdma_cm_id, event: *mut sys::rdma_cm_event) -> c_int {
    // SAFETY: The context is a live `CmEvents`: a request's id starts with that of its
    // listener, which cannot be destroyed during this call.
    let (events, event) = unsafe { (&*(*id).context.cast::<CmEvents>(), CmEvent::copy(&*event)) };
    if event.kind == sys::RDMA_CM_EVENT_CONNECT_REQUEST {
        // SAFETY: The id is new, and ours if we return zero.
        if knet::context::without_io(|| unsafe { adopt(events, id, event) }).is_err() {
            let busy = events.noted.lock().busy;
            // SAFETY: A request's id has its device, and lives until we return.
            unsafe {
                if sys::rsk_rdma_protocol_iwarp((*id).device, (*id).port_num) {
                    reject(id, &busy);
                }
            }
            // The caller destroys the id. Except on iWARP, this errno spares the sender a rejection.
            return ENOMEM.to_errno();
        }
        events.noted.lock().work.wake();
    } else {
        events.note(event);
    }
    0
}

/// # Safety
///
/// `id` is alive.
unsafe fn reject(id: *mut sys::rdma_cm_id, data: &[u8]) {
    let (len, reason) = (data.len() as u8, sys::IB_CM_REJ_CONSUMER_DEFINED as u8);
    // SAFETY: The id is alive, and the data is readable. A request that is gone already needs no
    // rejection.
    unsafe { sys::rdma_reject(id, data.as_ptr().cast(), len, reason) };
}

/// Queues a request. On failure the id is untouched.
///
/// # Safety
///
/// `id` is the new id of the request `event`, whose handler is running.
unsafe fn adopt(listener: &CmEvents, id: *mut sys::rdma_cm_id, event: CmEvent) -> Result {
    let mut requests = listener.requests.lock();
    if requests.len() >= MAX_REQUESTS {
        return Err(ENOSPC);
    }
    // Nothing may fail once there is a `CmId`: destroying it here would deadlock.
    requests.reserve(1, GFP_KERNEL)?;
    let (raw, events) = (
        NonNull::new(id).ok_or(EINVAL)?,
        CmEvents::new(listener.work())?,
    );
    // SAFETY: The id's events wait for this handler, so none reads the context.
    unsafe { (*id).context = Arc::as_ptr(&events).cast_mut().cast() };
    let id = CmId {
        raw,
        events,
        settled: true,
        resolving_route: false,
        second_look: None,
    };
    Ok(requests.push_within_capacity(ConnectRequest { id, event })?)
}
