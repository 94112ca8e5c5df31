// SPDX-License-Identifier: GPL-2.0

//! A reliable-connected queue pair.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

use crate::device::{CqShare, FilledReceive, Mailbox, WorkCompletion};
use crate::dma::Target;
use crate::domain::Domain;
use crate::mappings::Mappings;
use crate::readable_region::ReadableRegion;
use crate::send_queue::MAX_SGES;
use crate::{Buffer, Chain, CmId, CqClaim, DomainRef, PieceRing, ReceiveQueue, Region};
use crate::{RegionTable, RegisteredRegion, RemoteRegion, SendQueue};
use kernel::error::to_result;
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
    /// One has arrived that has closed the oldest region on offer.
    Placed(Buffer<T>, Region<T>),
    /// The queue pair has failed, with this `enum ib_wc_status`.
    Failed(u32),
}

/// # Invariants
///
/// `id` outlives this value, which owns its queue pair if it has one.
struct Verbs<T> {
    id: *mut sys::rdma_cm_id,
    // Each field is dropped before those that it uses.
    regions: RegionTable<T>,
    region: Option<ReadableRegion>,
    /// The queue pair has been given the region, which must now outlive it.
    region_registered: bool,
    domain: Domain,
    cq: CqShare,
}

impl<T> Drop for Verbs<T> {
    fn drop(&mut self) {
        // SAFETY: We own the queue pair. Once it is destroyed the device touches none of its
        // memory, so there is no need to drain it.
        unsafe {
            if !(*self.id).qp.is_null() {
                self.cq.detach((*self.id).qp);
                sys::rdma_disconnect(self.id);
                sys::rdma_destroy_qp(self.id);
            }
        }
    }
}

/// A queue pair. [`crate::Endpoint`] makes and owns it.
pub struct QueuePair<T> {
    // Dropped before the queues take their memory back.
    verbs: Verbs<T>,
    mailbox: Arc<Mailbox>,
    target: Target,
    send: SendQueue<T>,
    receive: ReceiveQueue<T>,
    mappings: Mappings<T>,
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
        let verbs = Verbs {
            id: id.as_ptr(),
            regions: RegionTable::EMPTY,
            // SAFETY: The id keeps its device, and outlives the domain.
            domain: unsafe { Domain::new(device.as_ptr()) }?,
            // SAFETY: The id keeps its device, and outlives the share.
            cq: unsafe { device.share_cq(depths.send.saturating_add(depths.receive)) }?,
            region: None,
            region_registered: false,
        };
        // SAFETY: The id keeps its device, and the share its queue. The mailbox is dropped after
        // `verbs`.
        let (target, cap) = unsafe {
            let pd = verbs.domain.as_ptr();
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
            to_result(sys::rdma_create_qp(verbs.id, pd, &raw mut attributes))?;
            let target = Target {
                device: device.as_ptr(),
                qp: (*verbs.id).qp,
                lkey: (*pd).local_dma_lkey,
                quirks: device.quirks(),
            };
            // The driver says how much fits inline in a queue of this shape, which costs no memory.
            let cap = sys::ib_qp_cap {
                max_send_wr: depths.send,
                max_send_sge: sges as u32,
                ..attributes.cap
            };
            (target, cap)
        };
        verbs.cq.attach(target.qp, mailbox.clone())?;
        Ok(Self {
            send: SendQueue::new(target, &cap, headers)?,
            // SAFETY: The id keeps its device, and outlives the result.
            mappings: unsafe { Mappings::new(target.device) }?,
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

    /// Has no further completion wake the work item, or be given.
    pub(crate) fn ignore_completions(&self) {
        self.verbs.cq.detach(self.target.qp);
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

    /// The regions that the other end can be offered.
    pub fn regions(&self) -> &RegionTable<T> {
        &self.verbs.regions
    }

    /// Whether a region can be given up, which has been revoked or is not of `order`.
    pub fn has_surplus_region(&self, order: Option<u8>) -> bool {
        self.surplus_region(order).is_some()
    }

    fn surplus_region(&self, order: Option<u8>) -> Option<usize> {
        self.verbs
            .regions
            .surplus(order, self.send.in_flight() == 0)
    }

    /// Its protection domain.
    pub fn domain(&self) -> DomainRef {
        self.verbs.domain.reference()
    }

    /// Lets a thread that is about to sleep take the next interrupt itself, if the last completion
    /// of the queue that we share was ours.
    pub fn claim(&self) -> Option<CqClaim> {
        self.verbs.cq.claim(self.target.qp)
    }

    /// Follows a claim that was woken. Our completions can then be polled, and wake no work item.
    pub fn serve(&self) {
        self.verbs.cq.serve(self.target.qp);
    }

    /// Does that if an interrupt has woken the work item. One that does not call this gets its
    /// completions a tick or two late.
    pub fn serve_interrupt(&self) {
        if self.mailbox.take_interrupt() {
            self.serve();
        }
    }

    #[cfg(kunit)]
    pub(crate) fn take_interrupt(&self) -> bool {
        self.mailbox.take_interrupt()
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
        self.0.receive.post(buffer, &mut self.0.mappings)
    }

    /// Frees the buffers that it has used and that have been dropped since.
    pub fn sweep(&mut self) {
        self.0.mappings.sweep();
    }

    /// Lets its sends gather more. Returns the ring if it has no use for it.
    pub fn widen(&mut self, ring: PieceRing<T>) -> Option<PieceRing<T>> {
        self.0.send.widen(ring)
    }

    /// Undoes that, if few enough sends are in flight.
    pub fn narrow(&mut self) -> Option<PieceRing<T>> {
        self.0.send.narrow()
    }

    /// Takes a region, to be offered. Returns it if that cannot be.
    pub fn add_region(
        &mut self,
        region: KBox<RegisteredRegion<T>>,
    ) -> Option<KBox<RegisteredRegion<T>>> {
        match region.is_in(&self.0.verbs.domain) {
            true => self.0.verbs.regions.add(region),
            false => Some(region),
        }
    }

    /// Takes back a region that has been read. One of another connection is dropped.
    pub fn put_back_region(&mut self, region: Region<T>) {
        self.0.verbs.regions.put_back(region);
    }

    /// The other end has said that it will use none of the regions that it was offered.
    pub fn revoke_regions(&mut self) {
        self.0.verbs.regions.revoke();
    }

    /// See [`QueuePair::has_surplus_region`].
    pub fn take_surplus_region(&mut self, order: Option<u8>) -> Option<KBox<RegisteredRegion<T>>> {
        let index = self.0.surplus_region(order)?;
        self.0.verbs.regions.remove(index)
    }

    /// Frees the room for all but `count` receives. None may have been posted.
    pub fn limit_receives(&mut self, count: usize) -> Result {
        self.0.receive.limit(count)
    }

    /// Starts a chain of sends.
    #[inline(always)]
    pub fn begin_chain(&mut self) -> Chain<'_, T> {
        Chain::new(
            &mut self.0.send,
            &mut self.0.mappings,
            &mut self.0.verbs.regions,
        )
    }

    /// Makes a region, which no one can read until [`Self::register_region`].
    pub fn allocate_region(&mut self) -> Result<RemoteRegion> {
        let verbs = &mut self.0.verbs;
        if verbs.region.is_some() {
            return Err(EEXIST);
        }
        // SAFETY: `Verbs` drops the region before the domain, and the id keeps the device.
        let region = unsafe { ReadableRegion::new(self.0.target, verbs.domain.as_ptr()) }?;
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
        let qp = &mut *self.0;
        // SAFETY: The mailbox has only what the device said of this queue pair, and each queue
        // completes its requests in order.
        let completion = unsafe {
            loop {
                if let Some(completion) = qp.send.complete() {
                    return Some(completion);
                }
                match qp.mailbox.take()? {
                    WorkCompletion::Sent(id) => qp.send.signal(id),
                    WorkCompletion::Received(FilledReceive { len, invalidated }) => {
                        let message = qp.receive.complete(len as usize);
                        break match invalidated {
                            None => message.map(Completion::Received),
                            Some(key) => (message.zip(qp.verbs.regions.close(key)))
                                .map(|(message, region)| Completion::Placed(message, region)),
                        };
                    }
                    WorkCompletion::Failed(status) => return Some(Completion::Failed(status)),
                }
            }
        };
        Some(completion.unwrap_or(Completion::Failed(sys::IB_WC_REM_INV_REQ_ERR)))
    }
}
