// SPDX-License-Identifier: GPL-2.0

//! This node's end of a TCP connection that a rule matches.

use super::rules::{CarryRule, Origin};
use crate::clock;
use crate::link::{new_socket_id, LinkOwner};
use crate::memory::Owner;
use crate::stream::Stream;
use core::net::SocketAddr;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};
use knet::count::{Count, Counted};
use knet::interface::Medium;
use knet::module_ref::ModuleRef;
use knet::packet::{OwnedSkBuff, PacketQueue};
use knet::route::Egress;
use knet::tcp::{HeldTcpSock, TcpSock};
use knet::work::DelayedWork;
use proto::carry::{Endpoints, Incoming, Reason, SegmentKind, Switch, SERVICE_PORT};
use proto::time::Time;
use proto::wire::Side;

/// The ends, in any namespace, for which a packet that arrives may have to be dropped.
pub(super) static FILTERING: Count = Count::zero();

/// The link of an end, as others reach it. Dropping it may sleep.
#[derive(Clone)]
pub(crate) struct LinkHandle {
    pub(crate) owner: Arc<LinkOwner>,
    pub(crate) stream: Stream,
}

/// What a connect that waits for a lost server is not told.
#[derive(Clone, Copy, Default)]
pub(super) struct Hidden {
    pub(super) unreachable: bool,
    pub(super) refusal: bool,
}

pub(super) struct EndState {
    pub(super) switch: Switch,
    pub(super) rule: Arc<CarryRule>,
    /// Segments that wait for the link, and an acknowledgement that is newer than any of them.
    pub(super) queue: PacketQueue,
    pub(super) ack: Option<OwnedSkBuff>,
    /// How many segments have come through the firewall.
    pub(super) passed: u32,
    /// TCP's counts of segments at the last sweep.
    swept: (u32, u32),
    /// The interface of TCP's route, or zero.
    pub(super) interface: u32,
    /// That is the loopback interface: the other end has an address of this node.
    pub(super) looped: bool,
    /// Once it is relayed, the sequence numbers at which the server's TCP has stayed.
    pub(super) relayed_from: Option<(u32, u32)>,
    pub(super) hidden: Hidden,
    /// A refusal has been hidden since the supervisor last looked.
    pub(super) refused: bool,
    /// Each of these is taken away by its own work item, so no interrupt drops one.
    pub(super) supervisor: Option<Arc<DelayedWork>>,
    pub(super) link: Option<LinkHandle>,
    /// Held while it is carried, so that an unload cannot quietly put it back on TCP.
    pub(super) module: Option<ModuleRef>,
    filtering: Option<Counted>,
}

impl EndState {
    pub(super) fn wake(&self) {
        self.supervisor.as_ref().inspect(|work| work.wake());
        self.wake_link();
    }

    pub(super) fn wake_link(&self) {
        self.link.as_ref().inspect(|link| link.owner.work.wake());
    }

    /// The interface that a link must use, or zero.
    pub(super) fn link_interface(&self) -> u32 {
        if self.looped {
            0
        } else {
            self.interface
        }
    }

    /// Follows the way by which `sock` sends.
    pub(super) fn check_path(&mut self, sock: &TcpSock, egress: Option<Egress>) {
        let interface = egress.map_or(self.interface, |egress| egress.interface);
        let mut medium = None;
        if core::mem::replace(&mut self.interface, interface) != interface {
            medium = sock
                .net()
                .and_then(|net| knet::interface::medium(&net, interface));
            self.looped = medium == Some(Medium::Loopback);
            // A new link will take the new route.
            self.switch.leave(clock::now(), Reason::Linking);
            self.wake();
        }
        self.obstruct(match egress {
            _ if sock.is_signed() => Reason::Signed,
            _ if sock.has_ip_options() => Reason::IpOptions,
            _ if sock.is_encrypted_by_device() => Reason::Offloaded,
            Some(Egress { ipsec: true, .. }) => Reason::Ipsec,
            Some(Egress {
                encapsulated: true, ..
            }) => Reason::Tunnelled,
            _ if medium == Some(Medium::Tunnel) => Reason::Tunnelled,
            _ => return,
        });
    }

    pub(super) fn obstruct(&mut self, obstacle: Reason) {
        if self.switch.handle_obstacle(clock::now(), obstacle) {
            self.wake();
        }
    }

    /// Whether a packet that has arrived may go on to TCP.
    pub(super) fn admits(&mut self, incoming: Incoming) -> bool {
        let connecting = self.switch.is_connecting();
        match incoming {
            Incoming::Unreachable if connecting => !self.hidden.unreachable,
            Incoming::Segment(SegmentKind::Reset) if connecting => {
                self.refused |= self.hidden.refusal;
                !self.hidden.refusal
            }
            _ => !self.switch.refuses(incoming),
        }
    }

    /// Follows each change of the switch. Returns the segments that must now be freed.
    fn settle(&mut self) -> Option<(PacketQueue, Option<OwnedSkBuff>)> {
        let hides = self.switch.is_connecting() && (self.hidden.unreachable || self.hidden.refusal);
        if hides || self.switch.filters_input() {
            self.filtering.get_or_insert_with(|| FILTERING.add());
        } else {
            self.filtering = None;
        }
        if !self.switch.is_carried() && !self.switch.is_committed() {
            self.module = None;
        }
        (!self.switch.keeps_queue()).then(|| (core::mem::take(&mut self.queue), self.ack.take()))
    }
}

/// See [the module](self). Any context may drop it, but not with interrupts off.
#[pin_data]
pub(crate) struct TcpEnd {
    /// Its id among the sockets.
    pub(crate) id: u64,
    pub(crate) sock: ARef<HeldTcpSock>,
    pub(crate) ends: Endpoints,
    pub(super) side: Side,
    /// Its rule is for the BeeGFS dialect.
    pub(super) is_relayed: bool,
    pub(super) origin: Origin,
    pub(super) born: Time,
    #[pin]
    state: SpinLockIrq<EndState>,
}

/// An end as an operator sees it.
pub(crate) struct EndSummary {
    pub(crate) rule: Arc<CarryRule>,
    pub(crate) reason: Option<Reason>,
    pub(crate) link: Option<LinkHandle>,
}

impl TcpEnd {
    /// This does not sleep.
    pub(super) fn new(
        sock: &TcpSock,
        side: Side,
        origin: Origin,
        rule: Arc<CarryRule>,
    ) -> Result<Arc<Self>> {
        let policy = rule.selectors.policy;
        let state = EndState {
            switch: Switch::new(side, policy),
            rule,
            queue: PacketQueue::default(),
            ack: None,
            passed: 0,
            swept: (0, 0),
            interface: 0,
            looped: false,
            relayed_from: None,
            hidden: Hidden::default(),
            refused: false,
            supervisor: None,
            link: None,
            module: None,
            filtering: None,
        };
        let (ends, sock) = (endpoints(sock), sock.hold().ok_or(ENOTCONN)?);
        let init = pin_init!(Self {
            id: new_socket_id(),
            sock,
            ends,
            side,
            is_relayed: policy.relayed,
            origin,
            born: clock::now(),
            state <- new_spinlock_irq!(state),
        });
        Arc::pin_init(init, GFP_ATOMIC | kernel::alloc::flags::__GFP_NOWARN)
    }

    /// The end of the connection that rules are about.
    pub(super) fn server(&self) -> SocketAddr {
        server_of(&self.ends, self.side)
    }

    /// Where its server listens for links.
    pub(super) fn service(&self) -> SocketAddr {
        let server = self.server();
        SocketAddr::new(
            server.ip(),
            if self.is_relayed {
                server.port()
            } else {
                SERVICE_PORT
            },
        )
    }

    /// What it means for this end that its server gives `reason`. In the BeeGFS dialect a refusal
    /// is final, since such a server listens before it has a connection.
    pub(super) fn in_dialect(&self, reason: Reason) -> Reason {
        match reason {
            Reason::Refused if self.is_relayed => Reason::NoListener,
            _ => reason,
        }
    }

    /// The process that made it or its listener, if that is known.
    pub(crate) fn owner(&self) -> Option<&Arc<Owner>> {
        self.origin.owner.as_ref()
    }

    /// Calls `f` under the lock. Interrupts must be on.
    pub(super) fn with<R>(&self, f: impl FnOnce(&mut EndState) -> R) -> R {
        let mut state = self.state.lock();
        let result = f(&mut state);
        let unwanted = state.settle();
        drop(state);
        drop(unwanted);
        result
    }

    /// Wakes its link, if TCP has tried or taken a segment since the last call.
    pub(super) fn sweep(&self) {
        let (segments, mut state) = (self.sock.segments(), self.state.lock());
        if core::mem::replace(&mut state.swept, segments) != segments {
            state.wake_link();
        }
    }

    pub(crate) fn summary(&self) -> EndSummary {
        self.with(|state| EndSummary {
            rule: state.rule.clone(),
            reason: state.switch.reason(),
            link: state.link.clone().filter(|_| state.switch.is_carried()),
        })
    }
}

pub(super) fn endpoints(sock: &TcpSock) -> Endpoints {
    Endpoints {
        local: sock.local(),
        remote: sock.remote(),
    }
}

pub(super) fn server_of(ends: &Endpoints, side: Side) -> SocketAddr {
    match side {
        Side::Connector => ends.remote,
        Side::Acceptor => ends.local,
    }
}
