// SPDX-License-Identifier: GPL-2.0

//! A reliable-connected queue pair.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::device::{CqShare, Mailbox, WorkCompletion};
use crate::dma::Target;
use crate::readable_region::ReadableRegion;
use crate::send_queue::MAX_SGES;
use crate::{Buffer, Chain, CmId, ReceiveQueue, RemoteRegion, SendQueue};
use core::ptr::null_mut;
use kernel::error::{from_err_ptr, to_result};
use kernel::prelude::*;
use kernel::sync::Arc;

/// How many work requests can be outstanding.
#[derive(Clone, Copy)]
pub struct Depths {
    /// In the send queue.
    pub send: u32,
    /// In the receive queue.
    pub receive: u32,
}

/// The result of a work request.
pub enum Completion<T> {
    /// A message has been acknowledged. This is the length of its payload.
    Sent(usize),
    /// The other end's region has been read.
    Read,
    /// Our own region can be read.
    Registered,
    /// A message has arrived.
    Received(Buffer<T>),
    /// The queue pair has failed, with this `enum ib_wc_status`.
    Failed(u32),
}

/// # Invariants
///
/// `id` outlives this value, which owns whichever of `pd` and `id`'s queue pair are not null.
struct Verbs {
    id: *mut sys::rdma_cm_id,
    /// Each queue pair has its own, so that a region's key opens it to no other connection.
    pd: *mut sys::ib_pd,
    cq: CqShare,
    region: Option<ReadableRegion>,
    /// The queue pair has been given the region, which must now outlive it.
    region_registered: bool,
}

impl Drop for Verbs {
    fn drop(&mut self) {
        // SAFETY: We own them, and each goes before those that it uses. Once the
        // queue pair is destroyed the device touches none of its memory, so there
        // is no need to drain it.
        unsafe {
            if !(*self.id).qp.is_null() {
                self.cq.detach((*self.id).qp);
                sys::rdma_disconnect(self.id);
                sys::rdma_destroy_qp(self.id);
            }
            self.region = None;
            if !self.pd.is_null() {
                sys::ib_dealloc_pd_user(self.pd, null_mut());
            }
        }
    }
}

/// A queue pair. [`crate::Endpoint`] makes and owns it.
pub struct QueuePair<T> {
    // Dropped before the queues take their memory back.
    verbs: Verbs,
    mailbox: Arc<Mailbox>,
    target: Target,
    send: SendQueue<T>,
    receive: ReceiveQueue<T>,
}

impl<T> QueuePair<T> {
    /// Its completions wake the id's work item.
    ///
    /// # Safety
    ///
    /// `id` has no queue pair, and outlives the result.
    pub(crate) unsafe fn new(id: &CmId, depths: Depths, headers: Buffer<T>) -> Result<Self> {
        let device = id.device().ok_or(EINVAL)?;
        let mailbox = Mailbox::new(device.port(), depths.receive as usize, id.work())?;
        let mut verbs = Verbs {
            id: id.as_ptr(),
            pd: null_mut(),
            // SAFETY: The id keeps its device, and outlives the share.
            cq: unsafe { device.share_cq(depths.send.saturating_add(depths.receive)) }?,
            region: None,
            region_registered: false,
        };
        // SAFETY: The id keeps its device, and the share its queue. The mailbox is dropped after
        // `verbs`. INVARIANT: Each object is stored in `verbs` as soon as it is made.
        let (target, sges) = unsafe {
            let name = c"rdmasock".as_char_ptr();
            verbs.pd = from_err_ptr(sys::__ib_alloc_pd(device.as_ptr(), 0, name))?;
            let sges = MAX_SGES.min((*device.as_ptr()).attrs.max_send_sge as usize);
            let mut attributes = sys::ib_qp_init_attr {
                event_handler: Some(handle_event),
                qp_context: Arc::as_ptr(&mailbox).cast_mut().cast(),
                send_cq: verbs.cq.as_ptr(),
                recv_cq: verbs.cq.as_ptr(),
                cap: sys::ib_qp_cap {
                    max_send_wr: depths.send,
                    max_recv_wr: depths.receive,
                    max_send_sge: sges as u32,
                    max_recv_sge: 1,
                    ..Default::default()
                },
                sq_sig_type: sys::IB_SIGNAL_REQ_WR,
                qp_type: sys::IB_QPT_RC,
                ..Default::default()
            };
            to_result(sys::rdma_create_qp(verbs.id, verbs.pd, &raw mut attributes))?;
            let target = Target {
                device: device.as_ptr(),
                qp: (*verbs.id).qp,
                lkey: (*verbs.pd).local_dma_lkey,
                quirks: device.quirks(),
            };
            (target, sges)
        };
        verbs.cq.attach(target.qp, mailbox.clone())?;
        Ok(Self {
            send: SendQueue::new(target, depths.send as usize, sges, headers)?,
            receive: ReceiveQueue::new(target, depths.receive as usize)?,
            target,
            mailbox,
            verbs,
        })
    }

    /// Lets [`QueuePairMut::poll`] give every completion that the device has made so far.
    pub(crate) fn flush_completions(&self) {
        self.verbs.cq.flush();
    }

    /// The `enum ib_event_type` that has ended the queue pair, if one has. The completions that
    /// came before it can then be polled.
    pub fn fatal_event(&self) -> Option<u32> {
        self.mailbox.event().inspect(|_| self.flush_completions())
    }

    /// The send queue.
    pub fn send(&self) -> &SendQueue<T> {
        &self.send
    }

    /// The receive queue.
    pub fn receive(&self) -> &ReceiveQueue<T> {
        &self.receive
    }
}

/// # Safety
///
/// For the driver to call, with the context of a [`QueuePair`].
unsafe extern "C" fn handle_event(event: *mut sys::ib_event, context: *mut c_void) {
    // SAFETY: The event is valid for the call, and the context outlives the queue pair.
    let (kind, mailbox) = unsafe { ((*event).event, &*context.cast::<Mailbox>()) };
    if let sys::IB_EVENT_QP_FATAL | sys::IB_EVENT_QP_REQ_ERR | sys::IB_EVENT_QP_ACCESS_ERR = kind {
        mailbox.raise(kind);
    }
}

/// A queue pair that can be posted to. Unlike a plain `&mut`, it cannot be used
/// to swap the queue pair, or a queue, with that of another connection.
///
/// # Examples
///
/// ```ignore
/// while let Some(Completion::Received(message)) = qp.poll() {
///     consume(message.filled());
///     qp.post_receive(message)?;
/// }
/// ```
pub struct QueuePairMut<'a, T>(pub(crate) &'a mut QueuePair<T>);

impl<T> core::ops::Deref for QueuePairMut<'_, T> {
    type Target = QueuePair<T>;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl<T> QueuePairMut<'_, T> {
    /// Gives the whole of `buffer` to the device, until a message fills it.
    pub fn post_receive(&mut self, buffer: Buffer<T>) -> Result {
        self.0.receive.post(buffer)
    }

    /// Frees the room for all but `count` receives. None may have been posted.
    pub fn limit_receives(&mut self, count: usize) -> Result {
        self.0.receive.limit(count)
    }

    /// Starts a chain of sends.
    pub fn begin_chain(&mut self) -> Chain<'_, T> {
        Chain::new(&mut self.0.send)
    }

    /// Makes a region, which no one can read until [`Self::register_region`].
    pub fn allocate_region(&mut self) -> Result<RemoteRegion> {
        let verbs = &mut self.0.verbs;
        if verbs.region.is_some() {
            return Err(EEXIST);
        }
        // SAFETY: `Verbs` drops the region before the domain, and the id keeps the device.
        let region = unsafe { ReadableRegion::new(self.0.target, verbs.pd) }?;
        Ok(verbs.region.insert(region).remote())
    }

    /// Lets the other end read the region. The queue pair must be ready to send.
    pub fn register_region(&mut self) -> Result {
        let verbs = &mut self.0.verbs;
        let mut request = verbs.region.as_ref().ok_or(EINVAL)?.registration();
        verbs.region_registered = true;
        // SAFETY: The region now stays until the queue pair is destroyed.
        unsafe { self.0.send.post_registration(&mut request) }
    }

    /// Frees a region that has not been registered.
    pub fn discard_region(&mut self) {
        if !self.0.verbs.region_registered {
            self.0.verbs.region = None;
        }
    }

    /// Takes the next completion. After a failure there is no other.
    pub fn poll(&mut self) -> Option<Completion<T>> {
        if let Some(completion) = self.0.send.complete() {
            return Some(completion);
        }
        // SAFETY: The mailbox has only what the device said of this queue pair, and each queue
        // completes its requests in order.
        let completion = unsafe {
            match self.0.mailbox.take()? {
                WorkCompletion::Sent(id) => {
                    self.0.send.signal(id);
                    self.0.send.complete()
                }
                WorkCompletion::Received(len) => {
                    (self.0.receive.complete(len as usize)).map(Completion::Received)
                }
                WorkCompletion::Failed(status) => Some(Completion::Failed(status)),
            }
        };
        Some(completion.unwrap_or(Completion::Failed(sys::IB_WC_GENERAL_ERR)))
    }
}
