// SPDX-License-Identifier: GPL-2.0

//! Asking an address whether it answers.
//!
//! The request says that it is a probe. A listener of ours rejects it with word
//! that it listens; where none does, the connection manager itself rejects it.

use crate::explain::local;
use crate::link::{self, Route};
use crate::{clock, queues};
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::namespace::WeakNet;
use knet::work::{DelayedWork, Runnable};
use proto::cause::{cm, Cause};
use proto::time::{Duration, Time};
use proto::wire::{Hello, Proposal, Rejection, MIN_ORDER};
use rdma::{Buffer, Depths, Endpoint, Urgency};

/// What a probe has found out.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub(crate) listening: bool,
    pub(crate) round_trip: Duration,
    pub(crate) source: IpAddr,
    pub(crate) device: ([u8; 64], u32),
    pub(crate) gid: [u8; 16],
}

/// A probe's queue pair is charged to no one, so their number is bounded.
const MAX_PROBES: u32 = 256;
static PROBES: Atomic<u32> = Atomic::new(0);

/// One of [`MAX_PROBES`].
struct ProbeSlot;

impl ProbeSlot {
    fn take() -> Result<Self> {
        let (slot, others) = (Self, PROBES.fetch_add(1, Relaxed));
        (others < MAX_PROBES).then_some(slot).ok_or(EBUSY)
    }
}

impl Drop for ProbeSlot {
    fn drop(&mut self) {
        PROBES.fetch_sub(1, Relaxed);
    }
}

struct ProbeState<F> {
    endpoint: Option<Endpoint<()>>,
    /// When the request was sent, if it has been.
    asked: Option<Time>,
    report: Option<F>,
}

#[pin_data]
pub(crate) struct Probe<F> {
    net: WeakNet,
    node: u64,
    _slot: ProbeSlot,
    work: Arc<DelayedWork>,
    route: Route,
    deadline: Time,
    #[pin]
    state: Mutex<ProbeState<F>>,
}

impl<F: FnOnce(Result<Answer, Cause>) + Send + Unpin + 'static> Probe<F> {
    /// Has `report` called within the route's timeout, with no lock held.
    pub(crate) fn start(net: WeakNet, node: u64, route: Route, report: F) -> Result {
        let (_slot, work) = (ProbeSlot::take()?, DelayedWork::new(&queues::SLOW)?);
        let init = pin_init!(Self {
            net,
            node,
            _slot,
            work,
            route,
            deadline: clock::now() + route.timeout,
            state <- new_mutex!(ProbeState {
                endpoint: None,
                asked: None,
                report: Some(report),
            }),
        });
        let probe = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        probe.work.start(probe.clone());
        probe.work.wake();
        Ok(())
    }

    fn advance(&self, state: &mut ProbeState<F>) -> Result<Option<Answer>, Cause> {
        let endpoint = match &mut state.endpoint {
            Some(endpoint) => endpoint,
            none => {
                let net = self.net.get().ok_or(local(ENETDOWN))?;
                let id = self.route.resolve(&net, self.work.clone()).map_err(local)?;
                none.insert(Endpoint::new(id))
            }
        };
        while let Some(event) = endpoint.event() {
            match (event.kind, state.asked) {
                (cm::REJECTED | sys::RDMA_CM_EVENT_ESTABLISHED, Some(asked)) => {
                    return Ok(answer(endpoint, &event, asked));
                }
                (sys::RDMA_CM_EVENT_ADDR_RESOLVED, _) => {
                    endpoint
                        .resolve_route(self.route.timeout_ms())
                        .map_err(local)?;
                }
                (sys::RDMA_CM_EVENT_ROUTE_RESOLVED, _) => {
                    state.asked = Some(self.ask(endpoint).map_err(local)?);
                }
                _ => return Err(Cause::from_cm(event.kind, event.status, event.data())),
            }
        }
        match state.asked {
            _ if clock::now() < self.deadline => Ok(None),
            Some(_) => Err(Cause::Timeout),
            None => Err(local(EHOSTUNREACH)),
        }
    }

    fn ask(&self, endpoint: &mut Endpoint<()>) -> Result<Time> {
        let node = endpoint.id().numa_node();
        endpoint.create_qp(
            Depths {
                send: 1,
                receive: 1,
            },
            Buffer::new(MIN_ORDER, node, Urgency::Needed, ())?,
        )?;
        let ours = Proposal::probe(self.node);
        let asked = clock::now();
        endpoint.connect(&link::parameters(&ours, &mut [0; Hello::LEN]))?;
        Ok(asked)
    }
}

fn answer(endpoint: &Endpoint<()>, event: &rdma::CmEvent, asked: Time) -> Option<Answer> {
    let id = endpoint.id();
    Some(Answer {
        listening: event.is_progress() || Rejection::decode(event.data()).is_some(),
        round_trip: Time(event.time) - asked,
        source: id.local()?.ip(),
        device: id.device().map(|device| (device.name(), device.port()))?,
        gid: id.gid()?,
    })
}

impl<F: FnOnce(Result<Answer, Cause>) + Send + Unpin + 'static> Runnable for Probe<F> {
    fn run(&self) {
        knet::context::without_io(|| {
            let mut state = self.state.lock();
            let Some(result) = self.advance(&mut state).transpose() else {
                return clock::wake_by(&self.work, clock::now(), Some(self.deadline));
            };
            let (report, endpoint) = (state.report.take(), state.endpoint.take());
            drop(state);
            if let Some(report) = report {
                report(result);
            }
            drop(endpoint);
            self.work.stop();
        });
    }
}
