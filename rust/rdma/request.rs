// SPDX-License-Identifier: GPL-2.0

//! Sending a connect request without waiting for the other end.
//!
//! Where `rdma_connect()` blocks, the call gets a thread of its own.

use crate::cm::CmEvents;
use crate::{CmEvent, CmId};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::thread::{Call, Thread};

/// What a connect or an accept says.
#[derive(Clone, Copy)]
pub struct Parameters<'a> {
    /// The private data.
    pub data: &'a [u8],
    /// How often to send again when there is no acknowledgement.
    pub retries: u8,
    /// How often the other end should send again when we have no receive.
    pub rnr_retries: u8,
    /// How many RDMA READs each end may have outstanding.
    pub reads: u8,
}

impl Parameters<'_> {
    /// The result points to the private data.
    pub(crate) fn raw(&self) -> Result<sys::rdma_conn_param> {
        Ok(sys::rdma_conn_param {
            private_data: self.data.as_ptr().cast(),
            private_data_len: self.data.len().try_into()?,
            retry_count: self.retries,
            rnr_retry_count: self.rnr_retries,
            responder_resources: self.reads,
            initiator_depth: self.reads,
            ..Default::default()
        })
    }
}

/// # Invariants
///
/// `id` and its queue pair outlive this value. `raw` points into `_data`.
pub(crate) struct ConnectCall {
    id: *mut sys::rdma_cm_id,
    raw: sys::rdma_conn_param,
    _data: KVec<u8>,
    events: Arc<CmEvents>,
}

// SAFETY: An id can be used from any thread.
unsafe impl Send for ConnectCall {}

impl Call for ConnectCall {
    fn call(mut self) {
        self.events.set_awaits_reply(true);
        // SAFETY: By the invariant, the id and the private data are alive. The id checks its state.
        let status = unsafe { sys::rdma_connect(self.id, &raw mut self.raw) };
        let kind = match to_result(status) {
            Ok(()) => return,
            Err(ECONNREFUSED) => sys::RDMA_CM_EVENT_REJECTED,
            Err(_) => sys::RDMA_CM_EVENT_CONNECT_ERROR,
        };

        self.events.note(CmEvent::new(kind, status));
    }
}

/// Sends the request, or has it sent. An event follows, unless the request is lost.
///
/// # Safety
///
/// The id and its queue pair outlive the result.
pub(crate) unsafe fn send(
    id: &CmId,
    parameters: &Parameters<'_>,
) -> Result<Option<Thread<ConnectCall>>> {
    let quirks = id.quirks();
    // The request would be lost in any case.
    if quirks.fragile_management_qp && id.interface_is_stopped() {
        return Ok(None);
    }
    if !quirks.connect_blocks {
        let mut raw = parameters.raw()?;
        id.events().set_awaits_reply(quirks.destroy_awaits_reply);
        // SAFETY: The id is alive and checks its own state; the data is readable.
        let sent = to_result(unsafe { sys::rdma_connect(id.as_ptr(), &raw mut raw) });
        return sent
            .map(|()| None)
            .inspect_err(|_| id.events().set_awaits_reply(false));
    }
    let mut data = KVec::new();
    data.extend_from_slice(parameters.data, GFP_KERNEL)?;
    let copy = Parameters {
        data: &data,
        ..*parameters
    };
    // INVARIANT: The caller's promise, and moving a vector does not move its bytes.
    let dial = ConnectCall {
        id: id.as_ptr(),
        raw: copy.raw()?,
        _data: data,
        events: id.events(),
    };
    Thread::spawn(c"rdma_connect", dial).map(Some)
}
