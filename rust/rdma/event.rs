// SPDX-License-Identifier: GPL-2.0

//! Events of the connection manager, and the names of statuses.

use kernel::prelude::*;

/// The private data that is kept: all that a rejection can carry, which is more than a request can.
const DATA_LEN: usize = 148;

/// An event of the connection manager.
///
/// # Examples
///
/// ```ignore
/// if !event.is_progress() {
///     pr_info!("{}, status {}\n", event_name(event.kind), event.status);
/// }
/// ```
#[derive(Clone, Copy)]
pub struct CmEvent {
    /// An `enum rdma_cm_event_type`.
    pub kind: u32,
    /// Zero, a negative errno, or the reason of a rejection.
    pub status: i32,
    /// When it came, by [`knet::time::now`].
    pub time: u64,
    data: [u8; DATA_LEN],
    len: usize,
}

impl CmEvent {
    pub(crate) fn new(kind: u32, status: i32) -> Self {
        Self {
            kind,
            status,
            time: knet::time::now(),
            data: [0; DATA_LEN],
            len: 0,
        }
    }

    /// # Safety
    ///
    /// `raw` is being delivered to a handler of a connected port space.
    pub(crate) unsafe fn copy(raw: &sys::rdma_cm_event) -> Self {
        let mut data = [0; DATA_LEN];
        // SAFETY: The parameters are zeroed or those of a connection, and the
        // private data is valid during the handler.
        let len = unsafe {
            let start = raw.param.conn.private_data.cast::<u8>();
            let len = usize::from(raw.param.conn.private_data_len).min(DATA_LEN);
            if !start.is_null() {
                data.as_mut_ptr().copy_from_nonoverlapping(start, len);
            }
            len
        };
        Self {
            data,
            len,
            ..Self::new(raw.event, raw.status)
        }
    }

    /// The start of the private data.
    pub fn data(&self) -> &[u8] {
        &self.data[..self.len]
    }

    /// Whether this is a step towards a connection, and not the end of one.
    pub fn is_progress(&self) -> bool {
        matches!(
            self.kind,
            sys::RDMA_CM_EVENT_ADDR_RESOLVED
                | sys::RDMA_CM_EVENT_ROUTE_RESOLVED
                | sys::RDMA_CM_EVENT_ESTABLISHED
        ) && self.status == 0
    }
}

/// The kernel's words for an `enum rdma_cm_event_type`.
pub fn event_name(kind: u32) -> &'static str {
    // SAFETY: Any value gives a static string, in a module that we depend on.
    let name = unsafe { CStr::from_char_ptr(sys::rdma_event_msg(kind)) };
    name.to_str().unwrap_or_default()
}

/// The kernel's words for an `enum ib_wc_status`.
pub fn completion_name(status: u32) -> &'static str {
    // SAFETY: Any value gives a static string, in a module that we depend on.
    let name = unsafe { CStr::from_char_ptr(sys::ib_wc_status_msg(status)) };
    name.to_str().unwrap_or_default()
}
