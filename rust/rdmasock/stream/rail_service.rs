// SPDX-License-Identifier: GPL-2.0

//! A namespace's listener at the rail port. It is first woken by a resumable stream.

use super::locked::Locked;
use super::shared::StreamRegister;
use super::successor;
use crate::link::{Binding, Doors, Drains, LocalPorts, OpenRequest, Welcome, REBIND_INTERVAL};
use crate::peer::Peers;
use crate::{clock, log, queues};
use core::net::SocketAddr;
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use knet::route;
use knet::work::{DelayedWork, Runnable};
use proto::local_port::LocalPort;
use proto::peer::Addresses;
use proto::time::{Duration, Time};
use proto::wire::{Dialect, Errand, Hello, RailRequest, Rejection, RAIL_PORT};
use rdma::{CmId, ConnectRequest};

/// How long it listens after its last stream. An id keeps its namespace from being freed.
const LINGER: Duration = Duration::from_secs(10);
/// How many requests are taken before other work may run.
const REQUESTS_PER_RUN: usize = 16;

#[derive(Default)]
struct RailListener {
    binding: Option<Binding>,
    exited: bool,
}

#[pin_data]
pub(crate) struct RailService {
    net: WeakNet,
    work: Arc<DelayedWork>,
    pub(super) streams: Arc<StreamRegister>,
    #[pin]
    listener: Mutex<RailListener>,
}

impl PerNet for RailService {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<RailService> = Registry::empty();
        &REGISTRY
    }

    fn create(net: WeakNet) -> Result<Arc<Self>> {
        let work = DelayedWork::new(&queues::SETUP)?;
        let streams = StreamRegister::new(work.clone())?;
        let init = pin_init!(Self {
            net,
            work,
            streams,
            listener <- new_mutex!(RailListener::default()),
        });
        let service = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        service.work.start(service.clone());
        Ok(service)
    }

    fn exit(&self) {
        *self.listener.lock() = RailListener {
            binding: None,
            exited: true,
        };
        self.work.stop();
    }
}

impl RailService {
    fn answer(&self, net: &Net, ConnectRequest { id, event }: ConnectRequest) -> Option<()> {
        let node = Peers::of(net).ok()?.node;
        let welcome = Welcome {
            node,
            interface: Some(0),
            dialect: Some(Dialect::Native),
            ignores_drains: true,
            resumes: true,
        };
        let (arrival, interface) = (id.local()?, id.interface()?);
        let asked = RailRequest::decode(event.data()).ok();
        // Any other is rejected as one with no hello is.
        let hello = asked.map_or([0; Hello::LEN], |asked| asked.hello.encode());
        let mut request = welcome.vet_for(net, id, &hello, Some(arrival))?;
        let asked = asked?;
        // A request that had come to the home itself could have had no other.
        let is_fit =
            Addresses::usable(asked.home).is_ok() && asked.home.is_ipv4() == arrival.is_ipv4();
        let holder = route::interface_with(net, asked.home)
            .filter(|_| is_fit)
            .filter(|index| knet::interface::vrf(net, *index) == 0);
        let rejection = match asked.errand {
            _ if !route::is_local(net, arrival.ip(), interface) => Rejection::Stranger,
            Errand::Survey => {
                let survey = |ports: &[LocalPort]| {
                    LocalPort::survey(ports, node, interface, (asked.home, holder))
                };
                request
                    .id
                    .reject(&LocalPorts::with(net, survey).ok()?.encode());
                return Some(());
            }
            _ if asked.hello.node != node => Rejection::Stranger,
            _ if holder.is_none() => Rejection::Absent,
            Errand::Open(_) if Drains::is_drained(net, asked.home) => Rejection::Draining,
            Errand::Open(port) => {
                let (id, hello, home) =
                    (request.id, asked.hello, SocketAddr::new(asked.home, port));
                return Doors::of(net)
                    .ok()
                    .map(|doors| doors.deliver(OpenRequest { id, hello, home }));
            }
            Errand::Resume { stream, .. } => match self.streams.get(stream) {
                Some(stream) => {
                    successor::offer(Locked::new(&stream), &asked, request);
                    return Some(());
                }
                None => Rejection::Gone,
            },
        };
        request.id.reject(&rejection.encode());
        Some(())
    }

    /// Listens if it should, and takes the requests that wait. Says when to call again.
    fn serve(&self, net: &Net, binding: &mut Option<Binding>, now: Time) -> Option<Time> {
        let until = self.streams.emptied().map(|emptied| emptied + LINGER);
        let is_over = until.is_some_and(|until| until <= now);
        binding.take_if(|binding| {
            binding.check_device();
            is_over || binding.id().is_none()
        });
        if binding.is_none() && !is_over {
            // The first survey is on its way, and will want the speeds.
            let _ = LocalPorts::with(net, |_| ());
            match Binding::listen_everywhere(&self.work, net, RAIL_PORT) {
                Ok(listening) => *binding = Some(listening),
                Err(error) => {
                    log::no_rail_service(error);
                    return Some(now + REBIND_INTERVAL);
                }
            }
        }
        let binding = binding.as_mut()?;
        for _ in 0..REQUESTS_PER_RUN {
            let Some(request) = binding.ids_mut().find_map(CmId::request) else {
                return until;
            };
            self.answer(net, request);
        }
        Some(now)
    }
}

impl Runnable for RailService {
    fn run(&self) {
        knet::context::without_io(|| {
            let (listener, now) = (&mut *self.listener.lock(), clock::now());
            if let (false, Some(net)) = (listener.exited, self.net.get()) {
                clock::wake_by(
                    &self.work,
                    now,
                    self.serve(&net, &mut listener.binding, now),
                );
            }
        });
    }
}
