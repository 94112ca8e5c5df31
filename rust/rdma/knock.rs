// SPDX-License-Identifier: GPL-2.0

//! Hearing the requests for one port on every device, and rejecting each.
//!
//! A listener of the RDMA connection manager belongs to one network namespace, and keeps that from
//! being freed. This listens a layer below, where there are no namespaces, so it can always be there.
//! iWARP has no such layer.
//!
//! C header: [`include/rdma/ib_cm.h`](srctree/include/rdma/ib_cm.h)

use crate::client::DeviceClient;
use core::ptr::null_mut;
use kernel::error::{from_err_ptr, from_result, to_result};
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::rcu;
use knet::namespace::Net;

/// What is done about the requests for a port.
pub trait Knock: 'static {
    /// The port, in the TCP port space.
    const PORT: u16;

    /// A request has come by an interface of `net`. On InfiniBand that is always the first namespace.
    /// Returns the private data of its rejection. The connection manager waits meanwhile.
    fn heard(net: &Net) -> [u8; 12];
}

/// The address of the one registered client, or zero. The RDMA core does not pass it to `add`.
static CLIENT: Atomic<usize> = Atomic::new(0);

/// Has a [`Knock`] heard, until it is dropped. There can be one at a time.
///
/// # Examples
///
/// ```ignore
/// let _knocks = KnockRegistration::new::<MyKnock>()?;
/// ```
///
/// # Invariants
///
/// The client is registered and is [`CLIENT`]. Its data for a device is a listening id that it owns.
pub struct KnockRegistration {
    _client: DeviceClient,
}

impl KnockRegistration {
    /// Listens on the devices that there are, and on each that comes.
    pub fn new<T: Knock>() -> Result<Self> {
        let client = sys::ib_client {
            name: c"rdmasock".as_char_ptr(),
            add: Some(add::<T>),
            remove: Some(remove),
            ..Default::default()
        };
        // SAFETY: The name is a literal, and the callbacks are written for the core.
        let _client = unsafe { DeviceClient::register(client, &CLIENT) }?;
        Ok(Self { _client })
    }
}

/// # Safety
///
/// For the RDMA core to call, as `ib_client::add` of [`CLIENT`].
unsafe extern "C" fn add<T: Knock>(device: *mut sys::ib_device) -> c_int {
    let service = (u64::from(sys::RDMA_PS_TCP) << 16) + u64::from(T::PORT);
    // SAFETY: The device is registered until `remove` has destroyed the id, and the client is while
    // its callbacks run. After an error the core does not call `remove`.
    from_result(|| unsafe {
        let id = from_err_ptr(sys::ib_create_cm_id(device, Some(handle::<T>), null_mut()))?;
        to_result(sys::ib_cm_listen(id, service.to_be()))
            .inspect_err(|_| sys::ib_destroy_cm_id(id))?;
        sys::ib_set_client_data(device, CLIENT.load(Relaxed) as *mut _, id.cast());
        Ok(0)
    })
}

/// # Safety
///
/// For the RDMA core to call, as `ib_client::remove`, with the data that `add` has set.
unsafe extern "C" fn remove(_: *mut sys::ib_device, id: *mut c_void) {
    // SAFETY: The client owns the id. This waits for the handlers of its requests.
    unsafe { sys::ib_destroy_cm_id(id.cast()) };
}

/// # Safety
///
/// For the connection manager to call, for the new id of a request to a listener of `add`.
unsafe extern "C" fn handle<T: Knock>(
    id: *mut sys::ib_cm_id,
    event: *const sys::ib_cm_event,
) -> c_int {
    // SAFETY: The event is valid for the call and its kind says which parameters it has. The id lives
    // until we return, and the data is readable.
    unsafe {
        let is_request = (*event).event == sys::IB_CM_REQ_RECEIVED;
        let net = is_request.then(|| namespace_of((*event).param.req_rcvd.ppath_sgid_attr));
        if let Some(data) = net.flatten().map(|net| T::heard(&net)) {
            let (reason, len) = (sys::IB_CM_REJ_CONSUMER_DEFINED, data.len() as u8);
            sys::ib_send_cm_rej(id, reason, null_mut(), 0, data.as_ptr().cast(), len);
        }
    }
    // Any error has the caller destroy the id, so that it gets no other event.
    ECONNREFUSED.to_errno()
}

/// # Safety
///
/// `gid` is null, or an entry that is held for the call.
unsafe fn namespace_of(gid: *const sys::ib_gid_attr) -> Option<ARef<Net>> {
    let _rcu = rcu::read_lock();
    // SAFETY: The entry is held, and RCU keeps its interface and that one's namespace. The first
    // namespace is static.
    unsafe {
        let interface =
            (!gid.is_null()).then(|| from_err_ptr(sys::rdma_read_gid_attr_ndev_rcu(gid)));
        Net::try_get(match interface {
            Some(Ok(interface)) => sys::rsk_dev_net(interface),
            _ => &raw mut sys::init_net,
        })
    }
}
