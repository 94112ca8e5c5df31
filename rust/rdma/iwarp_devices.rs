// SPDX-License-Identifier: GPL-2.0

//! Knowing whether this node has an iWARP device, in any network namespace.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::client::DeviceClient;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed};

/// What is done when an iWARP device comes.
pub trait IwarpArrival: 'static {
    /// [`has_iwarp_device`] is true by now.
    fn arrived();
}

static CLIENT: Atomic<usize> = Atomic::new(0);
static COUNT: Atomic<i32> = Atomic::new(0);

/// Whether there is one. That is known while an [`IwarpRegistration`] lives.
pub fn has_iwarp_device() -> bool {
    COUNT.load(Relaxed) > 0
}

/// Has the iWARP devices counted, until it is dropped. There can be one at a time.
///
/// # Examples
///
/// ```ignore
/// let _iwarp = IwarpRegistration::new::<MyArrival>()?;
/// ```
pub struct IwarpRegistration {
    _client: DeviceClient,
}

impl IwarpRegistration {
    /// Counts the devices that there are, and each that comes.
    pub fn new<T: IwarpArrival>() -> Result<Self> {
        let client = sys::ib_client {
            name: c"rdmasock_iwarp".as_char_ptr(),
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
/// For the RDMA core to call, as `ib_client::add`.
unsafe extern "C" fn add<T: IwarpArrival>(device: *mut sys::ib_device) -> c_int {
    // SAFETY: The device is alive for the call, and its type is fixed.
    if unsafe { (*device).node_type } != sys::RDMA_NODE_RNIC as u8 {
        // After an error the core does not call `remove`.
        return EOPNOTSUPP.to_errno();
    }
    COUNT.fetch_add(1, Full);
    T::arrived();
    0
}

extern "C" fn remove(_: *mut sys::ib_device, _: *mut c_void) {
    COUNT.fetch_add(-1, Full);
}
