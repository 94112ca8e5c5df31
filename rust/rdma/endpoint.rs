// SPDX-License-Identifier: GPL-2.0

//! An id together with the queue pair that it connects.

use crate::cm::wait_out;
use crate::request::{self, ConnectCall};
use crate::{Buffer, CmId, Depths, Device, Parameters, QueuePair, QueuePairMut};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::time::{delay::fsleep, Delta};
use knet::thread::Thread;
use knet::work::DelayedWork;

/// How long a local connection's queue pair stays after it has stopped.
const LOOPBACK_PAUSE: Delta = Delta::from_millis(50);

/// How long a driver is given to tell the other end of its bad access.
const REFUSAL_PAUSE: Delta = Delta::from_millis(100);

/// So many packets may wait for a lost neighbour. With one more from each thread that is
/// destroying a connection, they stay below the 64 at which the driver stops.
const MAX_WAITING_PACKETS: u32 = 16;

/// What has come of the reply to a request.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reply {
    /// None was sent, or an event has followed it.
    Settled,
    Sent,
    /// A message shows that it has arrived, so its event is on the way.
    Overtaken,
}

/// A connection, at any stage. Dropping it disconnects, and sleeps.
///
/// # Examples
///
/// ```ignore
/// let mut endpoint = Endpoint::new(id);
/// endpoint.create_qp(depths, headers)?.post_receive(buffer)?;
/// endpoint.connect(&parameters)?;
/// // Later, in the id's work item:
/// while let Some(event) = endpoint.event() { /* ... */ }
/// ```
pub struct Endpoint<T> {
    /// The thread that sends the request, if the device needs one.
    dial: Option<Thread<ConnectCall>>,
    // Dropped before the id, which keeps its device.
    qp: Option<KBox<QueuePair<T>>>,
    id: CmId,
    reply: Reply,
}

// SAFETY: The verbs can be used and destroyed from any thread.
unsafe impl<T: Send + Sync> Send for Endpoint<T> {}

impl<T> Endpoint<T> {
    /// A connection that has no queue pair yet.
    pub fn new(id: CmId) -> Self {
        Self {
            dial: None,
            qp: None,
            id,
            reply: Reply::Settled,
        }
    }

    /// The id.
    pub fn id(&self) -> &CmId {
        &self.id
    }

    /// See [`CmId::event`]. The completions that came before the event can then be polled.
    pub fn event(&mut self) -> Option<crate::CmEvent> {
        let event = self.id.event()?;
        self.reply = Reply::Settled;
        self.qp().inspect(|qp| qp.flush_completions());
        Some(event)
    }

    /// See [`CmId::resolve_route`].
    pub fn resolve_route(&mut self, timeout_ms: usize) -> Result {
        self.id.resolve_route(timeout_ms)
    }

    /// See [`CmId::limit_mtu`].
    pub fn limit_mtu(&mut self, mtu: u8) {
        self.id.limit_mtu(mtu);
    }

    /// Gives the connection up. Returns whether a drop would now be quick. If not, `work` is woken
    /// when it would. This may sleep.
    pub fn abandon(&mut self, work: &Arc<DelayedWork>) -> bool {
        self.dial = None;
        if self.id.awaits_reply() {
            self.id.hand_to(work.clone());
        }
        !self.id.awaits_reply()
    }

    /// See [`CmId::hand_to`]. Completions go on waking the work item that [`Self::create_qp`] found.
    pub fn hand_to(&mut self, work: Arc<DelayedWork>) {
        self.id.hand_to(work);
    }

    /// See [`CmId::reject`].
    pub fn reject(&mut self, data: &[u8]) {
        self.id.reject(data);
    }

    /// Makes the queue pair, whose completions wake the id's work item. `headers` needs 64
    /// bytes for each send.
    pub fn create_qp(&mut self, depths: Depths, headers: Buffer<T>) -> Result<QueuePairMut<'_, T>> {
        if self.qp.is_some() {
            return Err(EINVAL);
        }
        // SAFETY: The id has no queue pair, and is dropped last.
        let qp = unsafe { QueuePair::new(&self.id, depths, headers) }?;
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

    /// Sends the request. An event follows, unless it is lost: the caller needs a deadline.
    pub fn connect(&mut self, parameters: &Parameters<'_>) -> Result {
        if self.qp.is_none() || self.dial.is_some() {
            return Err(EINVAL);
        }
        // SAFETY: `drop` ends the thread first.
        self.dial = unsafe { request::send(&self.id, parameters) }?;
        Ok(())
    }

    /// Sends the reply to the request that made the id. An event follows. On RoCE our packets get
    /// the type of service `tos`, or with zero that of the request.
    pub fn accept(&mut self, parameters: &Parameters<'_>, tos: u8) -> Result {
        self.qp.as_ref().ok_or(EINVAL)?;
        let (mut raw, id) = (parameters.raw()?, self.id.as_ptr());
        let marks = tos != 0 && self.id.device().is_some_and(Device::is_roce);
        self.reply = Reply::Sent;
        self.id.spare_management_qp();
        // SAFETY: The id is alive and checks its own state; the data is readable. An accept
        // outside the handler needs its lock, which also keeps the handler from the queue pair.
        unsafe {
            sys::rdma_lock_handler(id);
            let result = match marks {
                true => accept_marked(id, &mut raw, tos),
                false => to_result(sys::rdma_accept(id, &raw mut raw)),
            };
            sys::rdma_unlock_handler(id);
            result
        }
    }

    /// Notes that a message has overtaken the handshake, which is left to end by itself.
    ///
    /// `rdma_notify` would cancel the reply only later, and after a disconnect never. The id
    /// could then not be destroyed until the reply's retries had run out, after 69 s.
    pub fn message_arrived(&mut self) {
        if self.reply == Reply::Sent {
            self.reply = Reply::Overtaken;
        }
    }
}

impl<T> Drop for Endpoint<T> {
    fn drop(&mut self) {
        self.dial = None;
        // Until the handshake has ended, the other end would get a rejection for a disconnect.
        wait_out(|| self.reply == Reply::Overtaken && self.event().is_none());
        let quirks = self.id.quirks();
        let event = self.qp().and_then(QueuePair::fatal_event);
        if quirks.refuses_late && event == Some(sys::IB_EVENT_QP_ACCESS_ERR) {
            fsleep(REFUSAL_PAUSE);
        }
        self.id.spare_management_qp();
        if quirks.stalls_on_neighbour {
            self.id.drop_packets_for_lost_neighbour(MAX_WAITING_PACKETS);
        }
        if let Some(qp) = self
            .qp()
            .filter(|_| quirks.racy_loopback && self.id.is_loopback())
        {
            qp.ignore_completions();
            // SAFETY: The id is alive, and checks its own state.
            unsafe { sys::rdma_disconnect(self.id.as_ptr()) };
            fsleep(LOOPBACK_PAUSE);
        }
    }
}

/// `rdma_accept()` readies an id's queue pair with the request's own path, and verbs cannot change
/// the path later. So this readies it, and accepts as a program does whose queue pair is its own.
///
/// # Safety
///
/// `id` is that of a request, has a queue pair, and has its handler locked. `reply` is valid.
unsafe fn accept_marked(
    id: *mut sys::rdma_cm_id,
    reply: &mut sys::rdma_conn_param,
    tos: u8,
) -> Result {
    // SAFETY: By the caller's promise the queue pair is alive, and nothing else reads the id's
    // pointer to it. The id holds the GID entry that the attributes refer to.
    unsafe {
        let qp = (*id).qp;
        for qp_state in [sys::IB_QPS_INIT, sys::IB_QPS_RTR, sys::IB_QPS_RTS] {
            let (mut attributes, mut mask) = (
                sys::ib_qp_attr {
                    qp_state,
                    ..Default::default()
                },
                0,
            );
            to_result(sys::rdma_init_qp_attr(
                id,
                &raw mut attributes,
                &raw mut mask,
            ))?;
            // The connector's ECN bits turn congestion control on.
            attributes.ah_attr.grh.traffic_class &= sys::INET_ECN_MASK as u8;
            attributes.ah_attr.grh.traffic_class |= tos;
            attributes.max_dest_rd_atomic = reply.responder_resources;
            attributes.max_rd_atomic = reply.initiator_depth;
            to_result(sys::ib_modify_qp(qp, &raw mut attributes, mask))?;
        }
        (reply.qp_num, (*id).qp) = ((*qp).qp_num, core::ptr::null_mut());
        let result = sys::rdma_accept(id, reply);
        (*id).qp = qp;
        to_result(result)
    }
}
