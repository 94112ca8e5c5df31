// SPDX-License-Identifier: GPL-2.0

//! One link: a CM id, a queue pair and their buffers. It is never repaired.

mod inbound;
mod route;
mod transfer;

pub(crate) use inbound::Inbound;
pub(crate) use route::Route;
pub(crate) use transfer::{Counters, Written};

use crate::memory::{Charge, Meter};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::neighbour::Neighbour;
use proto::flow::Flow;
use proto::peer::{Mac, Path};
use proto::time::Time;
use proto::tuning::RETRIES;
use proto::watch::Watch;
use proto::window::{Window, CONTROL_CREDITS, DATA_CREDITS, RECEIVES};
use proto::wire::{Hello, MIN_ORDER};
use rdma::{CmId, Connection, Parameters, Urgency};

/// About what the queues themselves take, in the driver and here.
const OVERHEAD: usize = 24 << 10;

/// Credits leave no message without a receive, so this only bounds the wait for
/// an end that grants more than it has.
const RNR_RETRIES: u8 = 3;

pub(crate) struct Link {
    pub(crate) rdma: Connection<Charge>,
    meter: Arc<Meter>,
    overhead: Option<Charge>,
    ours: Hello,
    /// Set once both hellos are known.
    pub(crate) flow: Option<Flow>,
    window: Window,
    pub(crate) watch: Watch,
    /// When the other end last gave a sign of life.
    pub(crate) heard: Time,
    /// How many sends the last heartbeat still has to wait behind.
    ahead: usize,
    /// When data last moved, unless the buffers have been trimmed since.
    busy: Option<Time>,
    /// When the bytes to send last made progress, or began to wait.
    pub(crate) advanced: Time,
    /// The last write found no memory for another chunk.
    starved: bool,
}

/// The hello of a link of the namespace `node`.
pub(crate) fn hello(node: u64, patience: u16) -> Hello {
    Hello {
        order: MIN_ORDER,
        probe: false,
        data_credits: DATA_CREDITS,
        control_credits: CONTROL_CREDITS,
        sequence: knet::context::random() as u16,
        patience,
        node,
    }
}

/// What is said to the connection manager along with a hello.
pub(crate) fn parameters(hello: &[u8]) -> Parameters<'_> {
    Parameters {
        data: hello,
        retries: RETRIES,
        rnr_retries: RNR_RETRIES,
    }
}

impl Link {
    pub(crate) fn new(id: CmId, meter: Arc<Meter>, ours: Hello, now: Time) -> Self {
        Self {
            rdma: Connection::new(id),
            meter,
            overhead: None,
            ours,
            flow: None,
            window: Window::default(),
            watch: Watch::default(),
            heard: now,
            ahead: 0,
            busy: None,
            advanced: now,
            starved: false,
        }
    }

    pub(crate) fn patience(&self) -> u16 {
        self.ours.patience
    }

    /// Makes the queue pair and sends the request.
    pub(crate) fn connect(&mut self) -> Result {
        self.equip()?;
        self.rdma.connect(&parameters(&self.ours.encode()))
    }

    /// Takes the reply to the request.
    pub(crate) fn connected(&mut self, theirs: &Hello, now: Time) {
        self.flow = Some(Flow::connector(&self.ours, theirs));
        self.heard = now;
    }

    /// Makes the queue pair and sends the reply.
    pub(crate) fn accept(&mut self, theirs: &Hello) -> Result {
        self.equip()?;
        self.flow = Some(Flow::acceptor(&self.ours, theirs));
        self.rdma.accept(&parameters(&self.ours.encode()))
    }

    /// Allocates all that the link needs to make progress. More only makes it faster.
    fn equip(&mut self) -> Result {
        self.overhead = Some(self.meter.charge(OVERHEAD, Urgency::Needed)?);
        let node = self.rdma.id().numa_node();
        let buffer = || self.meter.buffer(MIN_ORDER, node, Urgency::Needed);
        let mut qp = self.rdma.create_qp(RECEIVES as u32, buffer()?)?;
        qp.supply(buffer()?);
        (0..RECEIVES).try_for_each(|_| qp.post_receive(buffer()?))?;
        qp.arm();
        Ok(())
    }

    /// The hardware address that the server's address has now, if it is a neighbour.
    pub(crate) fn neighbour(&self, net: &Net) -> Option<Mac> {
        let id = self.rdma.id();
        Neighbour::with(
            net,
            id.remote()?.ip(),
            id.interface()?,
            Neighbour::hardware_address,
        )?
    }

    /// How the server is reached, once its address is resolved. There is none if
    /// the neighbour has changed since.
    pub(crate) fn path(&self, net: &Net) -> Option<Path> {
        let (id, mac) = (self.rdma.id(), self.neighbour(net));
        let (ip, interface) = (id.remote()?.ip(), id.interface()?);
        // An entry for an address that is now here, or behind a router, is left over.
        // A search for it must end now: its failure would raise event 7 on this link.
        let direct = !id.is_routed() && !knet::route::is_local(net, ip);
        if !direct {
            Neighbour::with(net, ip, interface, Neighbour::stop_asking);
        }
        let mac = mac.filter(|_| direct);
        (mac.is_none() || mac == id.next_hop()).then_some(Path {
            ip,
            interface,
            mac,
            watched: id.is_roce(),
        })
    }
}
