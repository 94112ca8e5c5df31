// SPDX-License-Identifier: GPL-2.0

//! Every way in which a driver or a transport needs special care.

/// What a device needs that others do not. All are false for mlx5.
#[derive(Clone, Copy, Default)]
pub struct Quirks {
    /// A send completes once TCP has it, which does not prove that it has arrived.
    pub completes_early: bool,
    /// Destroying an id waits until its request has been answered or has timed out, which takes an
    /// adapter's TCP about six minutes.
    pub(crate) destroy_awaits_reply: bool,
    /// `rdma_connect()` makes its TCP connection before it returns, which takes minutes if the
    /// address is dead.
    pub(crate) connect_blocks: bool,
    /// An unsignalled send's pages are passed to TCP, which still has them when a later send
    /// completes.
    pub(crate) must_signal_every_send: bool,
    /// Every packet is handled by a work item of normal priority, which waits long once it is preempted.
    pub preemptible: bool,
    /// One packet that the IP stack refuses fails the management queue pair for good, and with
    /// it every later connection of the node.
    pub(crate) fragile_management_qp: bool,
    /// A packet for this very node is delivered in its sender's work item, which can be preempted
    /// after it has let go of the receiving queue pair and before its last use of it.
    pub(crate) racy_loopback: bool,
    /// Packets wait in the neighbour entry while their address is searched for, and a queue
    /// pair stops once 64 of its own wait. That includes the management queue pair.
    pub(crate) stalls_on_neighbour: bool,
    /// When it sends again after a loss, it also repeats the registrations that were queued behind
    /// the lost packet. A region that is registered twice fails the queue pair.
    pub(crate) repeats_registrations: bool,
    /// It repairs the first lost packet of a request at once, and each further one after an ack timeout.
    pub(crate) repairs_slowly: bool,
    /// It reports a bad access before it has told the other end, and after a disconnect never does.
    pub(crate) refuses_late: bool,
    /// The completions that the driver makes up for a failed queue pair outlive it, and a poll
    /// then reads the freed queue pair. So it has a completion queue of its own.
    pub(crate) keeps_dead_completions: bool,
}

impl Quirks {
    pub(super) fn of(driver: sys::rdma_driver_id, iwarp: bool) -> Self {
        let transport = Self {
            completes_early: iwarp,
            destroy_awaits_reply: iwarp,
            ..Self::default()
        };
        match driver {
            sys::RDMA_DRIVER_RXE => Self {
                preemptible: true,
                fragile_management_qp: true,
                racy_loopback: true,
                stalls_on_neighbour: true,
                repeats_registrations: true,
                refuses_late: true,
                repairs_slowly: true,
                ..transport
            },
            sys::RDMA_DRIVER_SIW => Self {
                connect_blocks: true,
                must_signal_every_send: true,
                ..transport
            },
            sys::RDMA_DRIVER_IRDMA => Self {
                keeps_dead_completions: true,
                ..transport
            },
            _ => transport,
        }
    }
}
