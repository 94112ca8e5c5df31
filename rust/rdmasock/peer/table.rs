// SPDX-License-Identifier: GPL-2.0

//! A namespace's peers, by id, by name and by address.
//!
//! A peer object lives on through every change, so that its links do: naming a peer adopts the
//! implicit one, and deleting the name makes it implicit again. A peer that is given another first
//! address takes over the sockets of the implicit one there. So an address means one peer.

use super::notifier::NetEvents;
use super::subscribers::Subscribers;
use super::{membership, Membership, Peer, PeerChores};
use crate::event::PeerEvent;
use crate::limits::IMPLICIT_PEERS;
use crate::traffic::Traffic;
use crate::{log, params};
use core::net::IpAddr;
use kernel::alloc::AllocError;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::aref::ARef;
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::context::without_io;
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use knet::work::DelayedWork;
use proto::peer::{Addresses, Caller, JoinRequest, Name};
use proto::settings::PeerSettings;

const MAX_NAMED: usize = 65536;
/// Why the table cannot do what was asked.
pub(crate) enum TableError {
    NoSuchPeer,
    NameTaken,
    FirstAddressTaken,
    Implicit,
    Full,
    Other(Error),
}

impl From<Error> for TableError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<AllocError> for TableError {
    fn from(_: AllocError) -> Self {
        Self::Other(ENOMEM)
    }
}

impl From<TableError> for Error {
    fn from(error: TableError) -> Self {
        match error {
            TableError::NoSuchPeer => ENOENT,
            TableError::NameTaken | TableError::FirstAddressTaken => EEXIST,
            TableError::Implicit => EINVAL,
            TableError::Full => ENOSPC,
            TableError::Other(error) => error,
        }
    }
}

/// An address's part in a peer. A connect to the address means the first peer in
/// this order, if that is not a `Fallback`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum AddressRole {
    Named,
    Implicit,
    Fallback,
}

type Key = (IpAddr, AddressRole, u64);

fn keys(id: u64, named: bool, addresses: &Addresses) -> impl Iterator<Item = Key> + '_ {
    let first = if named {
        AddressRole::Named
    } else {
        AddressRole::Implicit
    };
    let role = move |position| {
        if position == 0 {
            first
        } else {
            AddressRole::Fallback
        }
    };
    (addresses.iter().enumerate()).map(move |(position, ip)| (ip, role(position), id))
}

struct Table {
    by_id: RBTree<u64, Arc<Peer>>,
    by_name: RBTree<Name, Arc<Peer>>,
    by_address: RBTree<Key, Arc<Peer>>,
    /// How many implicit peers each user has made, for those who have any.
    made: RBTree<Caller, usize>,
    named: usize,
    last_id: u64,
}

impl Table {
    fn new() -> Self {
        Self {
            by_id: RBTree::new(),
            by_name: RBTree::new(),
            by_address: RBTree::new(),
            made: RBTree::new(),
            named: 0,
            last_id: 0,
        }
    }

    fn clear(&mut self) {
        self.by_id.values().for_each(|peer| peer.stop());
        *self = Self::new();
    }

    fn at(&self, from: Key) -> Option<(Key, Arc<Peer>)> {
        let cursor = self.by_address.cursor_lower_bound(&from)?;
        let (key, peer) = cursor.current();
        (key.0 == from.0).then(|| (*key, peer.clone()))
    }

    fn with_role(&self, ip: IpAddr, role: AddressRole) -> Option<Arc<Peer>> {
        let (key, peer) = self.at((ip, role, 0))?;
        (key.1 == role).then_some(peer)
    }

    fn find(&self, name: &Name) -> Option<Arc<Peer>> {
        match name.as_str().parse() {
            Ok(ip) => self.with_role(ip, AddressRole::Implicit),
            Err(_) => self.by_name.get(name).cloned(),
        }
    }

    fn find_named(&self, name: &Name) -> Result<Arc<Peer>, TableError> {
        match self.by_name.get(name) {
            Some(peer) => Ok(peer.clone()),
            None if self.find(name).is_some() => Err(TableError::Implicit),
            None => Err(TableError::NoSuchPeer),
        }
    }

    /// The implicit peer for `ip`, which is made in the name of `maker` if there is none.
    fn implicit(&mut self, peers: &Arc<Peers>, ip: IpAddr, maker: Caller) -> Result<Arc<Peer>> {
        if let Some(peer) = self.with_role(ip, AddressRole::Implicit) {
            return Ok(peer);
        }
        let id = self.last_id + 1;
        let peer = Peer::new(peers.clone(), id, ip)?;
        let by_id = RBTreeNode::new(id, peer.clone(), GFP_KERNEL_ACCOUNT)?;
        let by_address = RBTreeNode::new(
            (ip, AddressRole::Implicit, id),
            peer.clone(),
            GFP_KERNEL_ACCOUNT,
        )?;
        let made = RBTreeNode::new(maker, self.made_by(maker) + 1, GFP_KERNEL_ACCOUNT)?;
        let chores = Arc::new(PeerChores(peer.clone()), GFP_KERNEL_ACCOUNT)?;
        peer.state.lock().maker = Some(maker);
        self.made.insert(made);
        self.by_id.insert(by_id);
        self.by_address.insert(by_address);
        self.last_id = id;
        peer.work.start(peer.clone());
        peer.chores.start(chores);
        Ok(peer)
    }

    fn made_by(&self, maker: Caller) -> usize {
        self.made.get(&maker).copied().unwrap_or(0)
    }

    /// Stops counting `peer` for its maker.
    fn disown(&mut self, peer: &Peer) {
        let Some(maker) = peer.state.lock().maker.take() else {
            return;
        };
        match self.made.get_mut(&maker) {
            Some(made @ 2..) => *made -= 1,
            _ => drop(self.made.remove(&maker)),
        }
    }

    /// Makes room for an implicit peer of `maker`, by forgetting its oldest that is unused.
    fn make_room(&mut self, maker: Caller) -> bool {
        if self.made_by(maker) < IMPLICIT_PEERS.get() as usize {
            return true;
        }
        let unused = self.by_id.values().find(|peer| {
            let state = peer.state.lock();
            state.maker == Some(maker) && state.expiry().is_some()
        });
        let Some(unused) = unused.cloned() else {
            return false;
        };
        self.forget_if_unused(&unused);
        true
    }

    fn forget_if_unused(&mut self, peer: &Peer) {
        let unused = peer.state.lock().expiry().is_some();
        if unused {
            self.forget(peer);
        }
    }

    /// `peer` is implicit, and has no member.
    fn forget(&mut self, peer: &Peer) {
        let ip = peer.state.lock().rules.addresses().first();
        if self.by_id.remove(&peer.id).is_some() {
            self.by_address
                .remove(&(ip, AddressRole::Implicit, peer.id));
            self.disown(peer);
            peer.stop();
        }
    }

    /// Has the named `peer` take the place of the implicit one at its first address, if there is one.
    fn absorb_twin(&mut self, peer: &Arc<Peer>) -> Result {
        let ip = peer.state.lock().rules.addresses().first();
        if let Some(twin) = self.with_role(ip, AddressRole::Implicit) {
            membership::merge(&twin, peer)?;
            self.forget(&twin);
        }
        Ok(())
    }

    /// Gives `peer` a new definition: all of it, or on failure none.
    fn define(
        &mut self,
        peer: &Arc<Peer>,
        name: Option<Name>,
        addresses: Addresses,
        settings: PeerSettings,
    ) -> Result {
        let mut nodes = KVec::with_capacity(Addresses::MAX, GFP_KERNEL)?;
        for key in keys(peer.id, name.is_some(), &addresses) {
            nodes.push_within_capacity(RBTreeNode::new(key, peer.clone(), GFP_KERNEL_ACCOUNT)?)?;
        }
        let name_node = name.map(|name| RBTreeNode::new(name, peer.clone(), GFP_KERNEL_ACCOUNT));
        let name_node = name_node.transpose()?;
        self.unlist(peer);
        for node in nodes {
            self.by_address.insert(node);
        }
        if let Some(node) = name_node {
            self.by_name.insert(node);
            self.named += 1;
            self.disown(peer);
        }
        peer.define(name, addresses, settings);
        Ok(())
    }

    fn unlist(&mut self, peer: &Peer) {
        let state = peer.state.lock();
        for key in keys(
            peer.id,
            state.chosen_name.is_some(),
            state.rules.addresses(),
        ) {
            self.by_address.remove(&key);
        }
        if let Some(name) = &state.chosen_name {
            self.by_name.remove(name);
            self.named -= 1;
        }
    }
}

/// The peers of one network namespace.
#[pin_data]
pub(crate) struct Peers {
    pub(crate) weak_net: WeakNet,
    /// This namespace's name on the wire, by which its clients see that a VIP has moved here.
    pub(crate) node: u64,
    /// That of all the namespace's links, accepted ones too.
    pub(crate) traffic: Traffic,
    #[pin]
    table: Mutex<Table>,
    #[pin]
    pub(crate) subscribers: Subscribers,
    #[pin]
    pub(super) net_events: NetEvents,
}

impl PerNet for Peers {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<Peers> = Registry::empty();
        &REGISTRY
    }

    fn create(weak_net: WeakNet) -> Result<Arc<Self>> {
        let init = try_pin_init!(Self {
            weak_net,
            node: knet::context::random(),
            traffic: Traffic::new(),
            table <- new_mutex!(Table::new()),
            subscribers <- Subscribers::new(),
            net_events <- NetEvents::new(),
        });
        let peers = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        peers.net_events.work.start(peers.clone());
        Ok(peers)
    }

    fn exit(&self) {
        self.net_events.work.stop();
        self.table.lock().clear();
    }
}

impl Peers {
    pub(crate) fn net(&self) -> Result<ARef<Net>> {
        self.weak_net.get().ok_or(ENETDOWN)
    }

    /// Tells the log, netlink and other modules. This does not sleep.
    pub(super) fn announce(&self, event: &PeerEvent) {
        event.log();
        if let Ok(net) = self.net() {
            event.multicast(&net);
        }
        self.subscribers.notify(event);
    }

    pub(super) fn forget_if_unused(&self, peer: &Peer) {
        self.table.lock().forget_if_unused(peer);
    }

    /// A connect may be needed to write pages back, and it takes this lock.
    fn with_table<R>(&self, f: impl FnOnce(&mut Table) -> R) -> R {
        without_io(|| f(&mut self.table.lock()))
    }

    /// Makes the stream that has `work` a member of the peer that `ip` means.
    pub(crate) fn join(
        self: &Arc<Self>,
        ip: IpAddr,
        call: JoinRequest,
        work: Arc<DelayedWork>,
    ) -> Result<Membership> {
        // A kernel socket can outlive its namespace, whose peers nothing would stop.
        let _net = self.net()?;
        self.with_table(|table| {
            let peer = match table.at((ip, AddressRole::Named, 0)) {
                Some(((_, AddressRole::Named | AddressRole::Implicit, _), peer)) => peer,
                _ => {
                    // No limit must keep a mount from its server.
                    if let (false, Caller::User(uid)) = (table.make_room(call.caller), call.caller)
                    {
                        IMPLICIT_PEERS.hit();
                        log::peer_limit(uid, ip);
                        return Err(ENOBUFS);
                    }
                    table.implicit(self, ip, call.caller)?
                }
            };
            Membership::new(peer, work, call)
        })
    }

    pub(crate) fn peer(&self, name: &Name) -> Option<Arc<Peer>> {
        self.table.lock().find(name)
    }

    /// The peers whose ids are `first` or more. No lock is held between them.
    pub(crate) fn peers_from(&self, mut first: u64) -> impl Iterator<Item = Arc<Peer>> + '_ {
        core::iter::from_fn(move || {
            let peer = self
                .table
                .lock()
                .by_id
                .cursor_lower_bound(&first)?
                .current()
                .1
                .clone();
            first = peer.id + 1;
            Some(peer)
        })
    }

    /// The peers that have the address `ip`. No lock is held between them.
    pub(crate) fn peers_at(&self, ip: IpAddr) -> impl Iterator<Item = Arc<Peer>> + '_ {
        let mut from = (ip, AddressRole::Named, 0);
        core::iter::from_fn(move || {
            let ((ip, role, id), peer) = self.table.lock().at(from)?;
            from = (ip, role, id + 1);
            Some(peer)
        })
    }

    pub(crate) fn add_peer(
        self: &Arc<Self>,
        name: Name,
        addresses: Addresses,
        settings: PeerSettings,
    ) -> Result<(), TableError> {
        self.with_table(|table| {
            if table.by_name.get(&name).is_some() {
                return Err(TableError::NameTaken);
            } else if table
                .with_role(addresses.first(), AddressRole::Named)
                .is_some()
            {
                return Err(TableError::FirstAddressTaken);
            } else if table.named >= MAX_NAMED {
                return Err(TableError::Full);
            }
            let peer = table.implicit(self, addresses.first(), Caller::Kernel)?;
            let defined = table.define(&peer, Some(name), addresses, settings);
            Ok(defined.inspect_err(|_| table.forget_if_unused(&peer))?)
        })
    }

    /// Replaces a peer's addresses and settings with what `change` makes of them.
    pub(crate) fn set_peer<E>(
        &self,
        name: &Name,
        change: impl FnOnce(Addresses, PeerSettings) -> Result<(Addresses, PeerSettings), E>,
        refuse: impl Fn(TableError) -> E,
    ) -> Result<(), E> {
        self.with_table(|table| {
            let peer = table.find_named(name).map_err(&refuse)?;
            let state = peer.state.lock();
            let (addresses, settings) = (*state.rules.addresses(), *state.rules.settings());
            drop(state);
            let (addresses, settings) = change(addresses, settings)?;
            let holder = table.with_role(addresses.first(), AddressRole::Named);
            if holder.is_some_and(|holder| holder.id != peer.id) {
                return Err(refuse(TableError::FirstAddressTaken));
            }
            (table.define(&peer, Some(*name), addresses, settings))
                .map_err(|error| refuse(error.into()))?;
            // With no memory for that the change stands, and a deletion tries again.
            let _ = table.absorb_twin(&peer);
            Ok(())
        })
    }

    pub(crate) fn delete_peer(&self, name: &Name) -> Result<(), TableError> {
        self.with_table(|table| {
            let peer = table.find_named(name)?;
            table.absorb_twin(&peer)?;
            let addresses = Addresses::implicit(peer.state.lock().rules.addresses().first());
            table.define(&peer, None, addresses, params::default_settings())?;
            peer.drive(|rules, cx| rules.resume(cx));
            table.forget_if_unused(&peer);
            Ok(())
        })
    }
}
