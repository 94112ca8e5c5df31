// SPDX-License-Identifier: GPL-2.0

//! A namespace's rules: the named ones, and those of `rdmasock run`.

use crate::link::new_socket_id;
use crate::memory::Owner;
use core::net::{IpAddr, SocketAddr};
use kernel::alloc::AllocError;
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use kernel::sync::aref::ARef;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::Arc;
use knet::tcp::{HeldTcpSock, TcpSock};
use proto::carry::{Network, Ports, RulePolicy, Selection};
use proto::peer::Name;
use proto::wire::Side;

/// Why the rules cannot be changed as was asked.
pub(crate) enum RuleError {
    NoSuchRule,
    NameTaken,
    Full,
    Other(Error),
}

impl From<Error> for RuleError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<AllocError> for RuleError {
    fn from(_: AllocError) -> Self {
        Self::Other(ENOMEM)
    }
}

/// What an operator says of a rule.
pub(crate) struct Selectors {
    pub(crate) ports: KVec<Ports>,
    pub(crate) networks: KVec<Network>,
    pub(crate) policy: RulePolicy,
}

/// A rule never changes: a new one takes its place. Any context may drop it.
pub(crate) struct CarryRule {
    pub(crate) id: u64,
    pub(crate) name: Name,
    pub(crate) selectors: Selectors,
    /// Who made it, and pays for the links of connections that have no known owner.
    pub(crate) owner: Arc<Owner>,
    /// It is for the descendants of its maker alone.
    pub(crate) is_run: bool,
    /// Connections keep their run rule after its processes have gone, so they look at this.
    deleted: Atomic<u32>,
}

impl CarryRule {
    /// A rule of the calling process. One with no `name` is a run rule.
    pub(crate) fn new(name: Option<Name>, mut selectors: Selectors) -> Result<Arc<Self>> {
        let ports = Ports::normalise(&mut selectors.ports);
        let networks = Network::normalise(&mut selectors.networks);
        selectors.ports.truncate(ports);
        selectors.networks.truncate(networks);
        // An administrator's rule is the node's, and outlives the cgroup of the command that made it.
        let kernel = name.is_some() && knet::context::may_pin_memory();
        let id = new_socket_id();
        let rule = Self {
            id,
            name: name.unwrap_or_else(|| Name::numbered("run", id)),
            selectors,
            owner: Owner::current(kernel, GFP_KERNEL_ACCOUNT)?,
            is_run: name.is_none(),
            deleted: Atomic::new(0),
        };
        Ok(Arc::new(rule, GFP_KERNEL_ACCOUNT)?)
    }

    /// Whether the packets that arrive for its connections must be filtered from their start.
    pub(super) fn filters_input(&self) -> bool {
        self.selectors.policy.required || self.selectors.policy.relayed
    }

    /// The ports at which it has a server's connections to `ip` carried.
    pub(super) fn served_ports(&self, ip: IpAddr) -> &[Ports] {
        let Selectors {
            ports,
            networks,
            policy,
        } = &self.selectors;
        match ports.is_empty() {
            _ if policy.relayed || !(Selection { ports, networks }).has_address(ip) => &[],
            true => &[Ports::ALL],
            false => ports,
        }
    }

    fn matches(&self, server: SocketAddr, side: Side) -> bool {
        let Selectors {
            ports,
            networks,
            policy,
        } = &self.selectors;
        self.deleted.load(Relaxed) == 0
            && (side == Side::Connector || !policy.relayed)
            && Selection { ports, networks }.matches(server)
    }
}

/// What is known of the program that has a connection.
#[derive(Clone, Default)]
pub(super) struct Origin {
    pub(super) owner: Option<Arc<Owner>>,
    /// The rule under which it was started.
    pub(super) run: Option<Arc<CarryRule>>,
}

/// A listener of a program that has a run rule.
pub(super) struct RunListener {
    pub(super) sock: ARef<HeldTcpSock>,
    pub(super) origin: Origin,
}

/// A listener's port, and its socket's key. One that chose no port has zero until it is given one.
type ListenerKey = (u16, usize);

pub(super) struct RuleSet {
    /// In the order of their ids. Its room is allocated with it.
    named: KVec<Arc<CarryRule>>,
    runs: RBTree<u64, Arc<CarryRule>>,
    listeners: RBTree<ListenerKey, RunListener>,
}

/// These are called under a spinlock. None frees a rule but by returning it.
impl RuleSet {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            named: KVec::with_capacity(sys::RDMASOCK_MAX_RULES as usize, GFP_KERNEL_ACCOUNT)?,
            runs: RBTree::new(),
            listeners: RBTree::new(),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        self.named.is_empty()
            && self.runs.values().next().is_none()
            && self.listeners.values().next().is_none()
    }

    /// Whether a new connection could have a rule that filters its input.
    pub(super) fn may_filter_input(&self) -> bool {
        let of_listeners = self
            .listeners
            .values()
            .filter_map(|listener| listener.origin.run.as_ref());
        let of_runs = Iterator::chain(self.runs.values(), of_listeners);
        Iterator::chain(self.named.iter(), of_runs).any(|rule| rule.filters_input())
    }

    /// The rule for one `side` of a connection to `server`, of a program that may have a `run` rule.
    /// One that requires a link goes before the others, and then one that is for the BeeGFS dialect.
    pub(super) fn find<'a>(
        &'a self,
        server: SocketAddr,
        side: Side,
        run: Option<&'a Arc<CarryRule>>,
    ) -> Option<&'a Arc<CarryRule>> {
        Iterator::chain(run.into_iter(), self.named.iter())
            .filter(|rule| rule.matches(server, side))
            .min_by_key(|rule| {
                (
                    !rule.selectors.policy.required,
                    !rule.selectors.policy.relayed,
                )
            })
    }

    /// Whether a connection that is accepted at `local` would have a rule.
    pub(super) fn serves(&self, local: SocketAddr) -> bool {
        let run = (self.listener(local, None)).and_then(|origin| origin.run.as_ref());
        self.find(local, Side::Acceptor, run).is_some()
    }

    pub(super) fn add_named(&mut self, rule: &Arc<CarryRule>) -> Result<(), RuleError> {
        if self.position(&rule.name).is_some() {
            return Err(RuleError::NameTaken);
        } else if self.named.len() == sys::RDMASOCK_MAX_RULES as usize {
            return Err(RuleError::Full);
        }
        let place = self.named.partition_point(|other| other.id < rule.id);
        (self.named.insert_within_capacity(place, rule.clone())).map_err(|_| RuleError::Full)
    }

    pub(super) fn take_named(&mut self, name: &Name) -> Option<Arc<CarryRule>> {
        let place = self.position(name)?;
        self.named.remove(place).ok()
    }

    pub(super) fn add_run(&mut self, node: RBTreeNode<u64, Arc<CarryRule>>) {
        self.runs.insert(node);
    }

    /// Takes a run rule off the list. Its connections and listeners keep it, unless it is `deleted`.
    pub(super) fn take_run(&mut self, id: u64, deleted: bool) -> Option<Arc<CarryRule>> {
        (self.runs.remove(&id)).inspect(|rule| rule.deleted.store(deleted.into(), Relaxed))
    }

    /// The first rule of one kind whose id is `first` or more.
    pub(super) fn starting_at(&self, is_run: bool, first: u64) -> Option<Arc<CarryRule>> {
        match is_run {
            true => Some(self.runs.cursor_lower_bound(&first)?.current().1.clone()),
            false => self.named.iter().find(|rule| rule.id >= first).cloned(),
        }
    }

    fn position(&self, name: &Name) -> Option<usize> {
        self.named.iter().position(|rule| rule.name == *name)
    }
}

/// The listeners.
impl RuleSet {
    pub(super) fn add_listener(&mut self, listener: RunListener) -> Result {
        let key = (listener.sock.bound_port(), listener.sock.key());
        self.listeners
            .insert(RBTreeNode::new(key, listener, GFP_ATOMIC)?);
        Ok(())
    }

    pub(super) fn take_listener(&mut self, sock: &TcpSock) -> Option<RunListener> {
        [sock.local_port(), 0]
            .into_iter()
            .find_map(|port| self.listeners.remove(&(port, sock.key())))
    }

    /// Files one listener that has been given a port under that port, if there is such a one.
    pub(super) fn refile_listener(&mut self) -> Option<Result> {
        let key = (
            0,
            self.listeners_at(0)
                .find(|listener| listener.sock.bound_port() != 0)?
                .sock
                .key(),
        );
        let listener = self.listeners.remove(&key)?;
        Some(self.add_listener(listener))
    }

    /// What is known of the listener at `local`, which may have to be one that can have made `child`.
    /// Two users can listen at one port, if they differ in the family or the interface.
    pub(super) fn listener(&self, local: SocketAddr, child: Option<&TcpSock>) -> Option<&Origin> {
        let inherited = |sock: &TcpSock| (sock.is_inet6(), sock.kernel_uid());
        let serves = |listener: &&RunListener| {
            let ip = listener.sock.local().ip();
            listener.sock.bound_port() == local.port()
                && (ip.is_unspecified() || ip == local.ip())
                && child.is_none_or(|child| inherited(child) == inherited(&listener.sock))
        };
        let mut candidates = Iterator::chain(self.listeners_at(local.port()), self.listeners_at(0));
        candidates.find(serves).map(|listener| &listener.origin)
    }

    /// The first port after `port` that one of them has.
    pub(super) fn listener_port_after(&self, port: u16) -> Option<u16> {
        let cursor = (self.listeners).cursor_lower_bound(&(port.checked_add(1)?, 0))?;
        Some(cursor.current().0 .0)
    }

    fn listeners_at(&self, port: u16) -> impl Iterator<Item = &RunListener> {
        let mut first = 0;
        core::iter::from_fn(move || {
            let key = *self
                .listeners
                .cursor_lower_bound(&(port, first))?
                .current()
                .0;
            first = key.1 + 1;
            self.listeners.get(&key).filter(|_| key.0 == port)
        })
    }
}
