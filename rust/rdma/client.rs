// SPDX-License-Identifier: GPL-2.0

//! Being told of each device that comes or goes.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed};
use kernel::types::Opaque;

/// A client of the RDMA core, until it is dropped.
///
/// # Invariants
///
/// `raw` is registered, and `slot` holds its address.
pub(crate) struct DeviceClient {
    raw: Pin<KBox<Opaque<sys::ib_client>>>,
    slot: &'static Atomic<usize>,
}

// SAFETY: The client is only touched by the RDMA core, under its own locks.
unsafe impl Send for DeviceClient {}
// SAFETY: A shared reference gives no access to the client.
unsafe impl Sync for DeviceClient {}

impl DeviceClient {
    /// The core does not pass a client to its `add`, so `slot` holds its address while it is
    /// registered, and otherwise zero. Gives `EBUSY` if another is there.
    ///
    /// # Safety
    ///
    /// The name and the callbacks of `client` are static, and fit for the core to use.
    pub(crate) unsafe fn register(
        client: sys::ib_client,
        slot: &'static Atomic<usize>,
    ) -> Result<Self> {
        let raw = KBox::pin(Opaque::new(client), GFP_KERNEL)?;
        (slot.cmpxchg(0, raw.get() as usize, Full)).map_err(|_| EBUSY)?;
        // SAFETY: The client is pinned until `drop` unregisters it.
        to_result(unsafe { sys::ib_register_client(raw.get()) })
            .inspect_err(|_| slot.store(0, Relaxed))?;
        Ok(Self { raw, slot })
    }
}

impl Drop for DeviceClient {
    fn drop(&mut self) {
        // SAFETY: By the invariant it is registered. This calls `remove` for each device.
        unsafe { sys::ib_unregister_client(self.raw.get()) };
        self.slot.store(0, Relaxed);
    }
}
