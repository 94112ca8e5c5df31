// SPDX-License-Identifier: GPL-2.0

//! The end of a checkup that reports. A namespace listens for one only just after a knock.

use super::CheckupLink;
use crate::access::AccessControl;
use crate::carry::Carry;
use crate::link::{self, Binding, Drains, Handshake, Welcome, WelcomeRequest};
use crate::memory::{Owner, SocketMemory};
use crate::peer::Peers;
use crate::socket::SocketList;
use crate::{clock, queues};
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use knet::work::{DelayedWork, Runnable};
use proto::carry::SERVICE_PORT;
use proto::checkup::{Report, ReportEntry, CHECKUP_LEN, CHECKUP_PORT};
use proto::time::{earliest, Duration, Time};
use proto::wire::{Dialect, Hello, Proposal, Rejection};
use rdma::{CmId, Completion, ConnectRequest, Knock};

/// How long after a knock requests are taken.
const LISTEN_FOR: Duration = Duration::from_secs(2);
/// How long a checkup may last.
const PATIENCE: Duration = Duration::from_secs(6);
/// Each id keeps its namespace from being freed. So between two spells of listening there is none for
/// this long, however often another node knocks.
const REST: Duration = Duration::from_millis(50);
/// How many there may be at once: in all, and of one client.
const MAX_VISITS: usize = 32;
const MAX_OWN_VISITS: usize = 4;

/// One client's checkup.
struct Visit {
    link: CheckupLink,
    client: IpAddr,
    deadline: Time,
}

impl Visit {
    /// Answers the large message. Returns whether the client has yet to go.
    fn advance(&mut self) -> bool {
        while let Some(completion) = self.link.endpoint.qp_mut().and_then(|mut qp| qp.poll()) {
            let Completion::Received(message) = completion else {
                continue;
            };
            if message.filled().len() == CHECKUP_LEN && self.link.send(CHECKUP_LEN).is_err() {
                return false;
            }
        }
        core::iter::from_fn(|| self.link.endpoint.event()).all(|event| event.is_progress())
    }
}

#[derive(Default)]
struct CheckupState {
    binding: Option<Binding>,
    /// When it is to stop listening, or has.
    until: Time,
    visits: KVec<Visit>,
    /// No knock is heeded before this.
    rested: Time,
    exited: bool,
}

#[pin_data]
pub(crate) struct CheckupService {
    net: WeakNet,
    work: Arc<DelayedWork>,
    knocked: Atomic<u32>,
    #[pin]
    state: Mutex<CheckupState>,
}

impl PerNet for CheckupService {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<CheckupService> = Registry::empty();
        &REGISTRY
    }

    fn create(net: WeakNet) -> Result<Arc<Self>> {
        // It destroys its links itself.
        let work = DelayedWork::new(&queues::SLOW)?;
        let init = pin_init!(Self {
            net,
            work,
            knocked: Atomic::new(0),
            state <- new_mutex!(CheckupState::default()),
        });
        let service = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        service.work.start(service.clone());
        Ok(service)
    }

    fn exit(&self) {
        *self.state.lock() = CheckupState {
            exited: true,
            ..CheckupState::default()
        };
        self.work.stop();
    }
}

impl Knock for CheckupService {
    const PORT: u16 = sys::RDMASOCK_KNOCK_PORT as u16;

    fn heard(net: &Net) -> [u8; 12] {
        if let Ok(service) = Self::of(net) {
            service.knocked.store(1, Relaxed);
            service.work.wake();
        }
        Rejection::Listening(0).encode()
    }
}

impl CheckupService {
    fn admit(&self, net: &Net, visits: &mut KVec<Visit>, mut request: ConnectRequest) -> Result {
        let client = request.id.remote().ok_or(EINVAL)?.ip();
        let own = visits.iter().filter(|visit| visit.client == client).count();
        if !AccessControl::of(net)?.allows(client) {
            request.id.reject(&Rejection::Forbidden.encode());
            return Ok(());
        } else if visits.len() == MAX_VISITS || own == MAX_OWN_VISITS {
            request.id.reject(&Rejection::Busy.encode());
            return Ok(());
        }
        let welcome = Welcome {
            node: Peers::of(net)?.node,
            interface: None,
            dialect: Some(Dialect::Native),
            ignores_drains: true,
            resumes: false,
        };
        let Some(WelcomeRequest {
            id, terms, local, ..
        }) = welcome.vet(net, request)
        else {
            return Ok(());
        };
        let mut link = CheckupLink::new(id);
        link.prepare(|message| report(net, welcome.node, (client, local.ip()), message))?;
        let ours = Proposal::reply(welcome.node, 0, &terms);
        (link.endpoint).accept(&link::parameters(&ours, &mut [0; Hello::LEN]), 0)?;
        let visit = Visit {
            link,
            client,
            deadline: clock::now() + PATIENCE,
        };
        Ok(visits.push(visit, GFP_KERNEL)?)
    }
}

/// Says what `client` would find at the address `local`.
fn report(
    net: &Net,
    node: u64,
    (client, local): (IpAddr, IpAddr),
    message: &mut [u8; CHECKUP_LEN],
) -> Result {
    let carried = Carry::get(net).map_or(Ok(KVec::new()), |carry| carry.served_ports(local))?;
    let mut full = KVec::with_capacity(Report::MAX_FULL, GFP_KERNEL)?;
    // Past its capacity, enough is known to be wrong.
    let mut note =
        |port, shortage| drop(full.push_within_capacity(ReportEntry::Full(port, shortage)));
    if !carried.is_empty() {
        let memory = SocketMemory::accepted(Owner::current(true, GFP_KERNEL)?, node, client)?;
        (memory.shortage(Handshake::LEAST_MEMORY))
            .inspect(|shortage| note(SERVICE_PORT, *shortage));
    }
    let mut listeners = 0u16;
    for socket in SocketList::of(net)?.starting_at(0) {
        if let Some(port) = socket.listening_port(local) {
            listeners = listeners.saturating_add(1);
            socket
                .shortage(client)
                .inspect(|shortage| note(port, *shortage));
        }
    }
    let report = Report {
        draining: Drains::is_drained(net, local),
        listeners,
    };
    let carried = carried.iter().map(|ports| ReportEntry::Carried(*ports));
    report.encode(Iterator::chain(carried, full.iter().copied()), message);
    Ok(())
}

impl Runnable for CheckupService {
    fn run(&self) {
        knet::context::without_io(|| {
            let (state, now) = (&mut *self.state.lock(), clock::now());
            let (false, Some(net)) = (state.exited, self.net.get()) else {
                return;
            };
            if state.binding.is_some() || !state.visits.is_empty() {
                state.rested = now + REST;
            }
            state.binding.take_if(|binding| {
                binding.check_device();
                state.until <= now || binding.id().is_none()
            });
            // A client whose knock is not heeded knocks again.
            if self.knocked.xchg(0, Relaxed) != 0 && state.rested <= now {
                // If another program has the port, its checkup fails.
                state.binding = Binding::listen_everywhere(&self.work, &net, CHECKUP_PORT).ok();
                state.until = now + LISTEN_FOR;
            }
            state
                .visits
                .retain(|visit| visit.advance() && now < visit.deadline);
            let next = |binding: &mut Binding| binding.ids_mut().find_map(CmId::request);
            if let Some(request) = state.binding.as_mut().and_then(next) {
                // On failure the request is rejected.
                let _ = self.admit(&net, &mut state.visits, request);
                self.work.wake();
            }
            let oldest = state.visits.first().map(|visit| visit.deadline);
            let until = state.binding.as_ref().map(|_| state.until);
            clock::wake_by(&self.work, now, earliest([until, oldest]));
        });
    }
}
