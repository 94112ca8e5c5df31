// SPDX-License-Identifier: GPL-2.0

//! What a namespace knows of the nodes that connect to it.

use crate::traffic::Traffic;
use crate::{clock, event, log};
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, new_spinlock, Arc, Mutex, SpinLock};
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use proto::cause::Cause;
use proto::peer::AddressStatus;
use proto::time::Time;
use proto::watchdog::Crowd;

/// With so many, each new client takes the place of the oldest that has no link.
const MAX_CLIENTS: usize = 16384;

#[derive(Clone, Copy)]
pub(crate) struct ClientState {
    /// A client that has ended its links in good order is neither reachable nor lost.
    pub(crate) status: AddressStatus,
    pub(crate) accepted: u64,
    pub(crate) rejected: u64,
    /// The `enum rdmasock_rejection` of the last request that was turned away.
    pub(crate) rejection: Option<u32>,
    crowd: Crowd,
}

#[pin_data]
pub(crate) struct Client {
    /// Its place in the order in which clients came.
    pub(crate) number: u64,
    pub(crate) traffic: Traffic,
    #[pin]
    pub(crate) state: SpinLock<ClientState>,
}

impl Client {
    pub(crate) fn link_made(&self) {
        let mut state = self.state.lock();
        state.accepted += 1;
        state.status.links += 1;
        state.status.reachable = Some(true);
    }

    /// See [`Crowd::size`].
    pub(crate) fn crowd(&self, now: Time) -> usize {
        let mut state = self.state.lock();
        let links = state.status.links;
        state.crowd.size(now, links)
    }

    /// Returns whether its other links must be woken, to be checked sooner. This does not sleep.
    pub(crate) fn link_ended(&self, net: &WeakNet, failure: Option<Cause>) -> bool {
        let ClientState { status, crowd, .. } = &mut *self.state.lock();
        status.links -= 1;
        let silence = failure.filter(|cause| cause.suspects_server());
        let must_wake = crowd.handle_ending(clock::now(), status.links, silence.is_some());
        if status.links == 0 {
            Self::last_link_ended(status, net, silence);
        }
        must_wake && status.links > 0
    }

    /// The client is lost if that fell silent.
    fn last_link_ended(status: &mut AddressStatus, net: &WeakNet, silence: Option<Cause>) {
        status.reachable = None;
        if let Some((cause, net)) = silence.zip(net.get()) {
            (status.reachable, status.cause) = (Some(false), Some(cause));
            status.losses += 1;
            Registry::<Clients>::get(&net).inspect(|clients| clients.lost.add(1, Relaxed));
            log::client_lost(status.ip, cause);
            event::multicast_client_loss(&net, status.ip, cause);
        }
    }
}

struct ClientTable {
    by_number: RBTree<u64, Arc<Client>>,
    by_address: RBTree<IpAddr, Arc<Client>>,
    last_number: u64,
    /// The last that was turned away for lack of memory.
    starved: Option<IpAddr>,
    len: usize,
}

impl ClientTable {
    fn forget_one(&mut self) -> Option<()> {
        let (number, ip) = self.by_number.values().find_map(|client| {
            let status = client.state.lock().status;
            (status.links == 0).then_some((client.number, status.ip))
        })?;
        self.by_number.remove(&number);
        self.by_address.remove(&ip);
        self.len -= 1;
        Some(())
    }
}

#[pin_data]
pub(crate) struct Clients {
    pub(crate) lost: Atomic<u64>,
    pub(crate) rejected: Atomic<u64>,
    #[pin]
    table: Mutex<ClientTable>,
}

impl PerNet for Clients {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<Clients> = Registry::empty();
        &REGISTRY
    }

    fn create(_: WeakNet) -> Result<Arc<Self>> {
        let table = ClientTable {
            by_number: RBTree::new(),
            by_address: RBTree::new(),
            last_number: 0,
            starved: None,
            len: 0,
        };
        let init = pin_init!(Self {
            lost: Atomic::new(0),
            rejected: Atomic::new(0),
            table <- new_mutex!(table),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    fn exit(&self) {}
}

impl Clients {
    /// The record of the node at `ip`, which is made if there is none.
    pub(crate) fn client(&self, ip: IpAddr) -> Result<Arc<Client>> {
        let mut table = self.table.lock();
        if let Some(client) = table.by_address.get(&ip) {
            return Ok(client.clone());
        }
        let status = AddressStatus {
            ip,
            reachable: None,
            links: 0,
            losses: 0,
            cause: None,
        };
        let state = ClientState {
            status,
            accepted: 0,
            rejected: 0,
            rejection: None,
            crowd: Crowd::default(),
        };
        let number = table.last_number + 1;
        // It outlives the listener that happened to meet it first, so no cgroup is charged.
        let client = Arc::pin_init(
            pin_init!(Client { number, traffic: Traffic::new(), state <- new_spinlock!(state) }),
            GFP_KERNEL,
        )?;
        let by_number = RBTreeNode::new(number, client.clone(), GFP_KERNEL)?;
        let by_address = RBTreeNode::new(ip, client.clone(), GFP_KERNEL)?;
        if table.len >= MAX_CLIENTS {
            table.forget_one();
        }
        table.by_number.insert(by_number);
        table.by_address.insert(by_address);
        (table.last_number, table.len) = (number, table.len + 1);
        Ok(client)
    }

    /// The first client whose number is at least `number`.
    pub(crate) fn at(&self, number: u64) -> Option<Arc<Client>> {
        let table = self.table.lock();
        let cursor = table.by_number.cursor_lower_bound(&number)?;
        Some(cursor.current().1.clone())
    }

    /// The client that a listener is least likely to have memory for, if any is known. Each must leave
    /// room for the others, so it may be turned away while they are not.
    pub(crate) fn neediest(&self) -> Option<IpAddr> {
        self.table.lock().starved
    }

    /// Notes that a request from `ip` was turned away, for this `enum rdmasock_rejection`.
    pub(crate) fn note_rejection(net: &Net, ip: IpAddr, rejection: u32) {
        let Ok(clients) = Self::of(net) else { return };
        clients.rejected.add(1, Relaxed);
        if rejection == sys::RDMASOCK_REJECTION_MEMORY {
            clients.table.lock().starved = Some(ip);
        }
        if let Ok(client) = clients.client(ip) {
            let mut state = client.state.lock();
            (state.rejected, state.rejection) = (state.rejected + 1, Some(rejection));
        }
    }
}
