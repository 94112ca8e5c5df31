// SPDX-License-Identifier: GPL-2.0

//! Carrying in one network namespace: changing its rules, and starting what its ends need.

use super::end::TcpEnd;
use super::report::Counter;
use super::rules::{CarryRule, Origin, RuleError};
use super::service::Service;
use super::state::{CarryState, LISTENER_LINGER, UNSUPERVISED_FOR};
use super::supervisor::Supervisor;
use crate::clock;
use crate::link::REBIND_INTERVAL;
use crate::peer::Peers;
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::rbtree::RBTreeNode;
use kernel::sync::atomic::Relaxed;
use kernel::sync::{new_mutex, new_spinlock_irq, Arc, Mutex, SpinLockIrq};
use knet::context::without_io;
use knet::count::{Count, Counted};
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use knet::netfilter::{self, Place};
use knet::tcp::TcpSock;
use knet::work::Runnable;
use proto::carry::{FirewallWatch, Ports, Reason};
use proto::checkup::Report;
use proto::peer::Name;
use proto::time::{earliest, Time};
use proto::wire::Side;

/// The namespaces that have their hooks. While there is none, TCP's changes of state are ignored.
pub(super) static HOOKED: Count = Count::zero();

/// Marks the position of a run rule in a dump, which has the named ones first.
const RUN_POSITION: u64 = 1 << 63;

/// A namespace has no [`Carry`] until it is given its first rule.
pub(super) struct CarrySlot(Arc<SpinLockIrq<Option<Arc<Carry>>>>);

impl PerNet for CarrySlot {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<CarrySlot> = Registry::empty();
        &REGISTRY
    }

    fn create(_: WeakNet) -> Result<Arc<Self>> {
        let slot = Self(Arc::pin_init(new_spinlock_irq!(None), GFP_KERNEL_ACCOUNT)?);
        Ok(Arc::new(slot, GFP_KERNEL_ACCOUNT)?)
    }

    fn exit(&self) {
        let carry = self.0.lock().take();
        carry.inspect(|carry| carry.exit());
    }
}

/// What only the work item uses.
#[derive(Default)]
struct Housekeeping {
    service: Option<Service>,
    /// Ends that are too new for a supervisor.
    young: KVVec<Arc<TcpEnd>>,
    next_sweep: Time,
    exited: bool,
}

#[pin_data]
pub(crate) struct Carry {
    pub(super) state: Arc<CarryState>,
    /// Has a value while the namespace has its hooks. It is held while the rules change.
    #[pin]
    hooked: Mutex<Option<Counted>>,
    #[pin]
    housekeeping: Mutex<Housekeeping>,
}

impl Carry {
    /// Any context may call this. The result is not the last reference while `net` is held.
    pub(crate) fn get(net: &Net) -> Option<Arc<Self>> {
        Registry::<CarrySlot>::get(net)?.0.lock().clone()
    }

    pub(super) fn get_or_create(net: &Net) -> Result<Arc<Self>> {
        if let Some(carry) = Self::get(net) {
            return Ok(carry);
        }
        let (slot, state) = (CarrySlot::of(net)?, CarryState::new(Peers::of(net)?)?);
        let init = pin_init!(Self {
            state,
            hooked <- new_mutex!(None),
            housekeeping <- new_mutex!(Housekeeping::default()),
        });
        let new = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        let carry = slot.0.lock().get_or_insert_with(|| new.clone()).clone();
        carry.state.work.start(carry.clone());
        Ok(carry)
    }

    pub(crate) fn counted(&self, counter: Counter) -> u64 {
        self.state.counted(counter)
    }

    /// An address has been drained. Has the TCP connects to it that a rule matches wait. This sleeps.
    pub(crate) fn hold_connects(&self) -> Result {
        self.state.watch_input()
    }

    /// Has the connection of `end` reset soon. This sleeps.
    pub(crate) fn reset(&self, end: &Arc<TcpEnd>) {
        self.state.reset(end);
    }

    /// The ends from `position` on, each with its own.
    pub(crate) fn ends_from(&self, position: u64) -> impl Iterator<Item = (u64, Arc<TcpEnd>)> + '_ {
        self.state.table.starting_at(position)
    }

    /// The same for the rules.
    pub(crate) fn rules_from(
        &self,
        mut position: u64,
    ) -> impl Iterator<Item = (u64, Arc<CarryRule>)> + '_ {
        core::iter::from_fn(move || loop {
            let kind = position & RUN_POSITION;
            let rule = self
                .state
                .rules
                .lock()
                .starting_at(kind != 0, position - kind);
            match rule {
                Some(rule) => {
                    position = kind + rule.id + 1;
                    return Some((position - 1, rule));
                }
                None if kind == 0 => position = RUN_POSITION,
                None => return None,
            }
        })
    }

    /// The ports at which connections to the local address `ip` have a rule. If they are more ranges
    /// than a report takes, the last one stands for the rest. This sleeps.
    pub(crate) fn served_ports(&self, ip: IpAddr) -> Result<KVec<Ports>> {
        let mut served = KVec::new();
        let mut add = |ports: &[Ports]| {
            served.extend_from_slice(ports, GFP_KERNEL)?;
            let len = Ports::normalise(&mut served);
            if len > Report::MAX_CARRIED {
                let (kept, [_, end]) = (Report::MAX_CARRIED - 1, served[len - 1].ends());
                served[kept] = Ports::new(served[kept].ends()[0], end).ok_or(EINVAL)?;
            }
            served.truncate(len.min(Report::MAX_CARRIED));
            Ok::<(), Error>(())
        };
        for (_, rule) in self.rules_from(0).take_while(|(_, rule)| !rule.is_run) {
            add(rule.served_ports(ip))?;
        }
        let after = |port: &u16| self.state.rules.lock().listener_port_after(*port);
        for port in core::iter::successors(after(&0), after) {
            if self.state.rules.lock().serves((ip, port).into()) {
                add(Ports::new(port, port).as_slice())?;
            }
        }
        Ok(served)
    }

    fn exit(&self) {
        let mut housekeeping = self.housekeeping.lock();
        *housekeeping = Housekeeping {
            exited: true,
            ..Housekeeping::default()
        };
        drop(housekeeping);
        self.state.work.stop();
        // A namespace that is being dismantled sends nothing more, and loses its hooks by itself.
        if let Ok(net) = self.state.peers.net() {
            netfilter::detach(&net, Place::Output);
        }
        *self.hooked.lock() = None;
        for end in self.state.table.all() {
            end.with(|end| {
                end.switch.handle_rules(clock::now(), None);
                end.wake();
            });
            self.state.remove(&end);
        }
        let pending = core::mem::take(&mut *self.state.pending.lock());
        drop(pending);
    }
}

/// Changing the rules.
impl Carry {
    /// Runs `add` alone, which adds `rule`, once `attach` has given the namespace its hook.
    pub(super) fn configure(
        &self,
        rule: &CarryRule,
        attach: impl FnOnce() -> Result,
        add: impl FnOnce() -> Result<(), RuleError>,
    ) -> Result<(), RuleError> {
        let mut hooked = self.hooked.lock();
        if hooked.is_none() {
            attach()?;
            *hooked = Some(HOOKED.add());
        }
        let watching = (rule.filters_input() || self.state.input.drains.any())
            .then(|| self.state.watch_input())
            .unwrap_or(Ok(()));
        watching
            .map_err(RuleError::from)
            .and_then(|()| add())
            .inspect_err(|_| self.state.work.wake())
    }

    /// Adds a named rule, or `replaces` the one that has its name. It takes up the connections that
    /// are open. This must run within [`Self::configure`].
    pub(super) fn add_named(
        &self,
        net: &Net,
        rule: &Arc<CarryRule>,
        replaces: bool,
    ) -> Result<(), RuleError> {
        let mut rules = self.state.rules.lock();
        let old = replaces
            .then(|| rules.take_named(&rule.name).ok_or(RuleError::NoSuchRule))
            .transpose()?;
        let added = rules.add_named(rule);
        drop(rules);
        drop(old);
        added?;
        self.match_all();
        self.take_up(net);
        Ok(())
    }

    /// Gives an end to each open connection that a rule matches, and that has none.
    fn take_up(&self, net: &Net) {
        TcpSock::for_each_connection(net, |sock| {
            if self.state.table.of_sock(sock).is_none() {
                let side = if sock.is_accepted() {
                    Side::Acceptor
                } else {
                    Side::Connector
                };
                self.state.admit(sock, side, |_| Origin::default());
            }
        });
    }

    /// On return no connection is carried for that rule alone.
    pub(crate) fn delete(&self, name: &Name) -> Result<(), RuleError> {
        let _hooked = self.hooked.lock();
        let run = self
            .rules_from(RUN_POSITION)
            .find(|(_, rule)| rule.name == *name);
        let mut rules = self.state.rules.lock();
        let old = rules
            .take_named(name)
            .or_else(|| rules.take_run(run.as_ref()?.1.id, true));
        drop(rules);
        let old = old.ok_or(RuleError::NoSuchRule)?;
        self.match_all();
        // Those that it kept from a rule for the other dialect have lost their ends.
        if old.selectors.policy.relayed {
            self.take_up(&*self.state.peers.net()?);
        }
        self.state.work.wake();
        Ok(())
    }

    pub(super) fn add_run(&self, rule: &Arc<CarryRule>) -> Result {
        let node = RBTreeNode::new(rule.id, rule.clone(), GFP_KERNEL_ACCOUNT)?;
        self.state.rules.lock().add_run(node);
        Ok(())
    }

    /// The processes of a run rule have all gone.
    pub(super) fn retire_run(&self, rule: &CarryRule) {
        let _rule = self.state.rules.lock().take_run(rule.id, false);
        self.state.work.wake();
    }

    fn match_all(&self) {
        for end in self.state.table.all() {
            self.state.match_again(&end);
            self.state.attend(&end);
        }
    }
}

/// The work item.
impl Carry {
    /// Gives a supervisor to each end that is old enough, or cannot wait. Says when the next will be.
    fn promote(&self, young: &mut KVVec<Arc<TcpEnd>>, now: Time) -> Option<Time> {
        let pending = core::mem::take(&mut *self.state.pending.lock());
        for end in pending {
            if young.push(end, GFP_KERNEL).is_err() {
                self.state.count(Counter::Missed);
            }
        }
        let mut next = None;
        young.retain(|end| {
            let (over, hurried) = end.with(|end| {
                (
                    end.switch.is_over(),
                    end.switch.withholds() || end.switch.wants_link(now),
                )
            });
            let due = end.born + UNSUPERVISED_FOR;
            let retry = match hurried || end.sock.is_kernel() || due <= now {
                _ if over => {
                    self.learn_from(end);
                    None
                }
                true => Supervisor::start(&self.state, end)
                    .err()
                    .map(|_| now + UNSUPERVISED_FOR),
                false => Some(due),
            };
            next = earliest([next, retry]);
            retry.is_some()
        });
        // Ends that come close together are promoted together.
        next.map(|due| due.max(now + UNSUPERVISED_FOR / 4))
    }

    /// A server that has only short connections must be known too, or they would not fail over.
    fn learn_from(&self, end: &Arc<TcpEnd>) {
        let server = end.server();
        if end.side == Side::Connector && end.with(|end| end.switch.tcp_reason()) == Reason::New {
            self.state
                .with_server(end, |record| record.handle_connected(server.port()));
            self.state.advise(end, false);
        }
    }

    /// Listens for claims while there may be any. Says when to look again.
    fn serve(&self, service: &mut Option<Service>, net: &Net, now: Time) -> Option<Time> {
        let last = Time(self.state.last_claimable.load(Relaxed));
        let until = (self.state.ends(Side::Acceptor) == 0).then_some(last + LISTENER_LINGER);
        if last == Time::default() || until.is_some_and(|until| until <= now) {
            self.state.listening.store(0, Relaxed);
            *service = None;
            // An end that came meanwhile may have seen that we still listened.
            return (last.0 != self.state.last_claimable.load(Relaxed)).then_some(now);
        }
        self.state.listening.store(1, Relaxed);
        if service.is_none() {
            *service = Service::listen(&self.state, net).ok();
        }
        service.take_if(|service| !service.admit(&self.state, net));
        earliest([until, service.is_none().then_some(now + REBIND_INTERVAL)])
    }

    /// See [`FirewallWatch::SWEEP_INTERVAL`]. Says when to call again.
    fn sweep(&self, next: &mut Time, now: Time) -> Option<Time> {
        if now >= *next {
            *next = now + FirewallWatch::SWEEP_INTERVAL;
            self.state.table.all().for_each(|end| end.sweep());
        }
        self.has_ends().then_some(*next)
    }

    fn has_ends(&self) -> bool {
        self.state.ends(Side::Connector) + self.state.ends(Side::Acceptor) > 0
    }

    /// A namespace that has nothing to carry does not pay for the hooks.
    fn unhook_if_idle(&self, net: &Net) {
        let is_idle = || !self.has_ends() && self.state.rules.lock().is_empty();
        // Whoever holds the lock is changing the rules, which may take long.
        match is_idle().then(|| self.hooked.try_lock()) {
            Some(Some(mut hooked)) if hooked.is_some() && is_idle() => {
                netfilter::detach(net, Place::Output);
                *hooked = None;
            }
            Some(None) => self.state.work.wake_within(REBIND_INTERVAL.0),
            _ => {}
        }
    }
}

impl Runnable for Carry {
    fn run(&self) {
        without_io(|| {
            let (housekeeping, now) = (&mut *self.housekeeping.lock(), clock::now());
            let (false, Ok(net)) = (housekeeping.exited, self.state.peers.net()) else {
                return;
            };
            let serving = self.serve(&mut housekeeping.service, &net, now);
            let promoting = self.promote(&mut housekeeping.young, now);
            for refiled in core::iter::from_fn(|| self.state.rules.lock().refile_listener()) {
                refiled.unwrap_or_else(|_| self.state.count(Counter::Missed));
            }
            self.unhook_if_idle(&net);
            let relaxing = self.state.input.relax(&net, now);
            let sweeping = self.sweep(&mut housekeeping.next_sweep, now);
            clock::wake_by(
                &self.state.work,
                now,
                earliest([serving, promoting, relaxing, sweeping]),
            );
        });
    }
}
