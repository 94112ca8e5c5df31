// SPDX-License-Identifier: GPL-2.0

//! An id together with the queue pair that it connects.

use crate::{Buffer, CmId, QueuePair, QueuePairMut};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::time::{delay::fsleep, Delta};

/// How often, and how many times, a drop looks whether a removed address's GID has gone.
const GID_PAUSE: Delta = Delta::from_millis(10);
const GID_LOOKS: usize = 200;
/// How long a local connection's queue pair stays after it has stopped.
const LOOPBACK_PAUSE: Delta = Delta::from_millis(50);

/// What a connect or an accept says.
pub struct Parameters<'a> {
    /// The private data.
    pub data: &'a [u8],
    /// How often to send again when there is no acknowledgement.
    pub retries: u8,
    /// How often the other end should send again when we have no receive.
    pub rnr_retries: u8,
}

/// A connection, at any stage. Dropping it disconnects, and sleeps.
pub struct Connection<T> {
    // Dropped before the id, which keeps its device.
    qp: Option<KBox<QueuePair<T>>>,
    id: CmId,
}

// SAFETY: The verbs can be used and destroyed from any thread.
unsafe impl<T: Send> Send for Connection<T> {}

impl<T> Connection<T> {
    /// A connection that has no queue pair yet.
    pub fn new(id: CmId) -> Self {
        Self { qp: None, id }
    }

    /// The id.
    pub fn id(&self) -> &CmId {
        &self.id
    }

    /// See [`CmId::event`].
    pub fn event(&mut self) -> Option<crate::Event> {
        self.id.event()
    }

    /// See [`CmId::resolve_route`].
    pub fn resolve_route(&mut self, timeout_ms: usize) -> Result {
        self.id.resolve_route(timeout_ms)
    }

    /// See [`CmId::reject`].
    pub fn reject(&mut self, data: &[u8]) {
        self.id.reject(data);
    }

    /// Makes the queue pair, with `depth` requests each way. Its completions wake
    /// the id's task. `headers` needs 64 bytes for each send.
    pub fn create_qp(&mut self, depth: u32, headers: Buffer<T>) -> Result<QueuePairMut<'_, T>> {
        if self.qp.is_some() || self.id.device().is_none() {
            return Err(EINVAL);
        }
        // SAFETY: The id has a device and no queue pair, and is dropped last.
        let qp = unsafe { QueuePair::new(self.id.as_ptr(), self.id.task(), depth, headers) }?;
        Ok(QueuePairMut(
            self.qp.insert(KBox::new(qp, GFP_KERNEL_ACCOUNT)?),
        ))
    }

    /// The queue pair, if it has been made.
    pub fn qp(&self) -> Option<&QueuePair<T>> {
        self.qp.as_deref()
    }

    /// The same, to post to.
    pub fn qp_mut(&mut self) -> Option<QueuePairMut<'_, T>> {
        self.qp.as_deref_mut().map(QueuePairMut)
    }

    /// Sends the request. An event follows.
    pub fn connect(&mut self, parameters: &Parameters<'_>) -> Result {
        let mut raw = self.raw_parameters(parameters)?;
        // SAFETY: The id is alive and checks its own state; the data is readable.
        to_result(unsafe { sys::rdma_connect(self.id.as_ptr(), &raw mut raw) })
    }

    /// Sends the reply to the request that made the id. An event follows.
    pub fn accept(&mut self, parameters: &Parameters<'_>) -> Result {
        let mut raw = self.raw_parameters(parameters)?;
        // SAFETY: As above, and an accept outside the handler needs its lock.
        unsafe {
            sys::rdma_lock_handler(self.id.as_ptr());
            let result = sys::rdma_accept(self.id.as_ptr(), &raw mut raw);
            sys::rdma_unlock_handler(self.id.as_ptr());
            to_result(result)
        }
    }

    /// Tells the connection manager that a message has overtaken its handshake.
    pub fn message_arrived(&mut self) {
        // SAFETY: The id is alive. If the handshake has ended, this only fails.
        unsafe { sys::rdma_notify(self.id.as_ptr(), sys::IB_EVENT_COMM_EST) };
    }

    fn raw_parameters(&self, parameters: &Parameters<'_>) -> Result<sys::rdma_conn_param> {
        self.qp.as_ref().ok_or(EINVAL)?;
        Ok(sys::rdma_conn_param {
            private_data: parameters.data.as_ptr().cast(),
            private_data_len: parameters.data.len().try_into()?,
            retry_count: parameters.retries,
            rnr_retry_count: parameters.rnr_retries,
            ..Default::default()
        })
    }
}

impl<T> Drop for Connection<T> {
    fn drop(&mut self) {
        // A disconnect request from an address that has gone fails rxe's management
        // queue pair for good, and with it every later connection of the node. Once
        // the GID has gone too, which takes a work item, none is sent.
        for _ in 0..GID_LOOKS {
            if !self.id.gid_outlives_address() {
                break;
            }
            fsleep(GID_PAUSE);
        }
        // rxe delivers a local packet in its sender's work item, which can be preempted
        // after it has given up its hold on our queue pair and before its last use of it.
        if self.qp.is_some() && self.id.is_loopback() {
            // SAFETY: The id is alive, and checks its own state.
            unsafe { sys::rdma_disconnect(self.id.as_ptr()) };
            fsleep(LOOPBACK_PAUSE);
        }
    }
}
