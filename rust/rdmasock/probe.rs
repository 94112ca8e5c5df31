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
use proto::wire::{Hello, Proposal, RailRequest, Rejection, Survey, MIN_ORDER};
use rdma::{Buffer, Depths, Endpoint, Urgency};

/// What a probe has found out.
#[derive(Clone, Copy)]
pub(crate) struct Answer {
    pub(crate) listening: bool,
    /// The listener has said that its address is about to move.
    pub(crate) draining: bool,
    /// What a listener of ours has called its node.
    pub(crate) node: Option<u64>,
    /// What it has told a [`Asker::Surveyor`].
    pub(crate) survey: Option<Survey>,
    pub(crate) round_trip: Duration,
    pub(crate) source: IpAddr,
    pub(crate) device: ([u8; 64], u32),
    pub(crate) gid: [u8; 16],
}

/// Who wants to know.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Asker {
    /// An operator, or a peer whose links have failed.
    Operator,
    /// A peer that asks again and again. Where a request cannot be withdrawn it waits for the
    /// answer, however long that takes, so that they do not pile up.
    Failback,
    /// The same, with a survey about this home.
    Surveyor(IpAddr),
    /// Any user can bring the question about.
    Anyone,
}

/// A probe's queue pair is charged to no one, so their number is bounded. Those that anyone can
/// bring about are counted apart, and so are surveys, of which one dead switch makes one for each server.
const MAX_PROBES: [u32; 3] = [256, 256, 1024];

static PROBES: [Atomic<u32>; 3] = [const { Atomic::new(0) }; 3];

/// One of [`MAX_PROBES`].
struct ProbeSlot(&'static Atomic<u32>);

impl ProbeSlot {
    fn take(asker: Asker) -> Result<Self> {
        let pool = match asker {
            Asker::Operator | Asker::Failback => 0,
            Asker::Anyone => 1,
            Asker::Surveyor(_) => 2,
        };
        let slot = Self(&PROBES[pool]);
        (slot.0.fetch_add(1, Relaxed) < MAX_PROBES[pool])
            .then_some(slot)
            .ok_or(EBUSY)
    }
}

impl Drop for ProbeSlot {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// Destroys a probe's connection in the background, as a stream's links are.
#[pin_data]
struct ProbeRemains {
    _slot: ProbeSlot,
    work: Arc<DelayedWork>,
    #[pin]
    endpoint: Mutex<Option<Endpoint<()>>>,
}

impl Runnable for ProbeRemains {
    fn run(&self) {
        let endpoint = &mut *self.endpoint.lock();
        if endpoint
            .as_mut()
            .is_none_or(|endpoint| endpoint.abandon(&self.work))
        {
            knet::context::without_io(|| *endpoint = None);
            self.work.stop();
        }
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
    asker: Asker,
    remains: Arc<ProbeRemains>,
    work: Arc<DelayedWork>,
    route: Route,
    deadline: Time,
    #[pin]
    state: Mutex<ProbeState<F>>,
}

impl<F: FnOnce(Result<Answer, Cause>) + Send + Unpin + 'static> Probe<F> {
    /// Has `report` called within the route's timeout, with no lock held.
    pub(crate) fn start(net: WeakNet, node: u64, route: Route, asker: Asker, report: F) -> Result {
        let (_slot, work) = (ProbeSlot::take(asker)?, DelayedWork::new(&queues::SLOW)?);
        let init = pin_init!(ProbeRemains { _slot, work, endpoint <- new_mutex!(None) });
        let remains = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        let work = DelayedWork::new(&queues::SETUP)?;
        let init = pin_init!(Self {
            net,
            node,
            asker,
            remains,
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
        probe.remains.work.start(probe.remains.clone());
        probe.work.start(probe.clone());
        probe.work.wake();
        Ok(())
    }

    fn advance(&self, state: &mut ProbeState<F>) -> Result<Option<Answer>, Cause> {
        let endpoint = match &mut state.endpoint {
            Some(endpoint) => endpoint,
            none => {
                let net = self.net.get().ok_or(local(ENETDOWN))?;
                let id = self.route.resolve(&net, self.work.clone())?;
                none.insert(Endpoint::new(id))
            }
        };
        while let Some(event) = endpoint.event() {
            match (event.kind, state.asked) {
                (cm::REJECTED | sys::RDMA_CM_EVENT_ESTABLISHED, Some(asked)) => {
                    let is_survey = matches!(self.asker, Asker::Surveyor(_));
                    return answer(endpoint, &event, asked, is_survey).map(Some);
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
            _ if clock::now() < self.deadline || self.is_patient(state) => Ok(None),
            Some(_) => Err(Cause::Timeout),
            None => Err(local(EHOSTUNREACH)),
        }
    }

    /// Whether it waits for an event, whatever its deadline.
    fn is_patient(&self, state: &ProbeState<F>) -> bool {
        matches!(self.asker, Asker::Failback | Asker::Surveyor(_))
            && (state.endpoint.as_ref()).is_some_and(|endpoint| endpoint.id().awaits_reply())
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
        match self.asker {
            Asker::Surveyor(home) => endpoint.connect(&link::parameters_with(
                &ours,
                &RailRequest::survey(home).encode(),
            )),
            _ => endpoint.connect(&link::parameters(&ours, &mut [0; Hello::LEN])),
        }?;
        Ok(asked)
    }
}

fn answer(
    endpoint: &Endpoint<()>,
    event: &rdma::CmEvent,
    asked: Time,
    is_survey: bool,
) -> Result<Answer, Cause> {
    let survey = is_survey
        .then(|| {
            Survey::decode(event.data())
                .ok_or_else(|| Cause::from_cm(event.kind, event.status, event.data()))
        })
        .transpose()?;
    let (id, rejection) = (endpoint.id(), Rejection::decode(event.data()));
    let node = match rejection {
        Some(Rejection::Absent) => return Err(Cause::Absent),
        Some(Rejection::Listening(node @ 1..)) => Some(node),
        _ => None,
    };
    let found = (id.local().zip(id.device()).zip(id.gid())).ok_or(local(ENODEV));
    found.map(|((source, device), gid)| Answer {
        listening: event.is_progress() || rejection.is_some(),
        draining: rejection == Some(Rejection::Draining),
        node,
        survey,
        round_trip: Time(event.time) - asked,
        source: source.ip(),
        device: (device.name(), device.port()),
        gid,
    })
}

impl<F: FnOnce(Result<Answer, Cause>) + Send + Unpin + 'static> Runnable for Probe<F> {
    fn run(&self) {
        knet::context::without_io(|| {
            let mut state = self.state.lock();
            if state.report.is_none() {
                return;
            }
            let Some(result) = self.advance(&mut state).transpose() else {
                let deadline = (!self.is_patient(&state)).then_some(self.deadline);
                return clock::wake_by(&self.work, clock::now(), deadline);
            };
            let (report, endpoint) = (state.report.take(), state.endpoint.take());
            drop(state);
            if let Some(report) = report {
                report(result);
            }
            *self.remains.endpoint.lock() = endpoint;
            self.remains.work.wake();
            self.work.stop();
        });
    }
}
