// SPDX-License-Identifier: GPL-2.0

//! What a namespace's hooks and work items share. None of it sleeps, unless it says so.

use super::end::{endpoints, server_of, Hidden, TcpEnd};
use super::input::Input;
use super::report::{self, reason_for, Counter};
use super::reset::PendingReset;
use super::rules::{Origin, RuleSet};
use super::servers::Servers;
use super::table::EndTable;
use crate::link::{Drains, Route};
use crate::peer::Peers;
use crate::probe::{Answer, Asker, Probe};
use crate::{clock, params, queues};
use core::net::{IpAddr, SocketAddr, SocketAddrV6};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed};
use kernel::sync::{new_spinlock_irq, Arc, SpinLockIrq};
use knet::namespace::PerNet;
use knet::tcp::TcpSock;
use knet::work::DelayedWork;
use proto::carry::{Advice, Reason, ServerRecord};
use proto::cause::Cause;
use proto::settings::Setting;
use proto::time::Duration;
use proto::wire::Side;

/// A connection that ends sooner than this is given no work item.
pub(super) const UNSUPERVISED_FOR: Duration = Duration::from_millis(100);
/// How long a server goes on listening for claims after its last connection. The listener keeps its
/// namespace from being freed, so it cannot stay for as long as the rule does.
pub(super) const LISTENER_LINGER: Duration = Duration::from_secs(10);

#[pin_data]
pub(super) struct CarryState {
    pub(super) peers: Arc<Peers>,
    /// The namespace's work item.
    pub(super) work: Arc<DelayedWork>,
    pub(super) table: Arc<EndTable>,
    pub(super) input: Arc<Input>,
    /// How many ends the table has: those of clients, and those of servers.
    ends: [Atomic<usize>; 2],
    /// When a server's end last came or went that a client could claim, or zero.
    pub(super) last_claimable: Atomic<u64>,
    pub(super) listening: Atomic<u32>,
    counters: [Atomic<u64>; Counter::ALL.len()],
    pub(super) rules: Arc<SpinLockIrq<RuleSet>>,
    #[pin]
    servers: SpinLockIrq<Servers>,
    /// Ends that may need a supervisor.
    #[pin]
    pub(super) pending: SpinLockIrq<KVec<Arc<TcpEnd>>>,
}

impl CarryState {
    /// This sleeps.
    pub(super) fn new(peers: Arc<Peers>) -> Result<Arc<Self>> {
        let (work, table, rules) = (
            DelayedWork::new(&queues::SETUP)?,
            EndTable::new()?,
            RuleSet::new()?,
        );
        let rules = Arc::pin_init(new_spinlock_irq!(rules), GFP_KERNEL_ACCOUNT)?;
        let input = Input::new(table.clone(), rules.clone(), Drains::of(&*peers.net()?)?)?;
        let init = pin_init!(Self {
            peers,
            work,
            table,
            input,
            ends: [const { Atomic::new(0) }; 2],
            last_claimable: Atomic::new(0),
            listening: Atomic::new(0),
            counters: [const { Atomic::new(0) }; Counter::ALL.len()],
            rules,
            servers <- new_spinlock_irq!(Servers::new()),
            pending <- new_spinlock_irq!(KVec::new()),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    pub(super) fn count(&self, counter: Counter) {
        self.counters[counter as usize].add(1, Relaxed);
    }

    pub(super) fn counted(&self, counter: Counter) -> u64 {
        self.counters[counter as usize].load(Relaxed)
    }

    pub(super) fn ends(&self, side: Side) -> usize {
        self.ends[side as usize].load(Relaxed)
    }

    /// Gives `sock` an end, if a rule matches and it has none that is open. `origin` says what is
    /// known of a client's program. It is told whether a named rule matches, without which only a
    /// run rule is of interest.
    pub(super) fn admit(
        &self,
        sock: &TcpSock,
        side: Side,
        origin: impl FnOnce(bool) -> Origin,
    ) -> Option<Arc<TcpEnd>> {
        if sock.is_probe() {
            return None;
        }
        let server = server_of(&endpoints(sock), side);
        let origin = match side {
            Side::Connector => {
                let named = self.rules.lock().find(server, side, None).is_some();
                origin(named)
            }
            Side::Acceptor => self
                .rules
                .lock()
                .listener(server, Some(sock))
                .cloned()
                .unwrap_or_default(),
        };
        let rule = self
            .rules
            .lock()
            .find(server, side, origin.run.as_ref())?
            .clone();
        let end = TcpEnd::new(sock, side, origin, rule)
            .inspect_err(|_| self.count(Counter::Missed))
            .ok()?;
        self.begin(&end);

        // Under this lock the rules stay as they are, and nothing else gives the socket an end.
        let old = self
            .table
            .of_sock(sock)
            .filter(|old| old.with(|state| state.switch.is_closed()));
        let rules = self.rules.lock();
        let present = self.table.of_sock(sock);
        let is_free = present.as_ref().map(|end| end.id) == old.as_ref().map(|end| end.id);
        let inserted = is_free.then(|| self.table.insert(&end));
        let changed = rules
            .find(server, side, end.origin.run.as_ref())
            .map(|rule| rule.id);
        if inserted == Some(Ok(())) {
            self.ends[side as usize].add(1, Relaxed);
        }
        drop(rules);
        inserted?
            .inspect_err(|_| self.count(Counter::Missed))
            .ok()?;
        if changed != Some(end.with(|state| state.rule.id)) {
            self.match_again(&end);
        }
        self.attend(&end);
        Some(end)
    }

    fn begin(&self, end: &TcpEnd) {
        let (now, connecting) = (clock::now(), end.sock.state() == sys::TCP_SYN_SENT);
        let hidden = connecting.then(|| self.hidden(end)).unwrap_or_default();
        end.with(|state| {
            state.hidden = hidden;
            if end.server().ip().is_loopback() {
                state.obstruct(Reason::Local);
            }
            state.check_path(&end.sock, end.sock.egress());
            if !connecting {
                if end.is_relayed {
                    state.obstruct(Reason::Older);
                }
                state.switch.handle_established(now);
            }
        });
    }

    /// Lets ends hide what arrives, from now on for a while. This sleeps.
    pub(super) fn watch_input(&self) -> Result {
        self.input
            .watch(&*self.peers.net()?)
            .map(|()| self.work.wake_within(LISTENER_LINGER.0))
    }

    /// What a connect of `end` is to be kept from hearing.
    pub(super) fn hidden(&self, end: &TcpEnd) -> Hidden {
        let (now, server) = (clock::now(), end.server());
        let hidden = |record: &mut ServerRecord| {
            let limit = params::default_settings().duration(Setting::Connect);
            let refusal = record.is_awaited(now, server.port(), limit);
            Hidden {
                unreachable: record.is_sought(server.port()),
                refusal,
            }
        };
        self.servers
            .lock()
            .get(end.service())
            .map(hidden)
            .unwrap_or_default()
    }

    /// Has the namespace's work item do what a new or changed end needs.
    pub(super) fn attend(&self, end: &Arc<TcpEnd>) {
        let (reason, withholds, supervised) = end.with(|state| {
            (
                state.switch.reason(),
                state.switch.withholds(),
                state.supervisor.is_some(),
            )
        });
        if end.side == Side::Acceptor && reason == Some(Reason::Unclaimed) {
            self.last_claimable.store(end.born.0, Relaxed);
            if self.listening.load(Relaxed) == 0 {
                self.work.wake();
            }
        }
        if supervised
            || matches!(reason, Some(Reason::Local | Reason::Ended))
            || (end.side == Side::Acceptor && !withholds)
        {
            return;
        }
        if self.pending.lock().push(end.clone(), GFP_ATOMIC).is_err() {
            self.count(Counter::Missed);
        }
        match withholds || end.sock.is_kernel() {
            true => self.work.wake(),
            false => self.work.wake_within(UNSUPERVISED_FOR.0),
        }
    }

    /// Follows a change of the rules.
    pub(super) fn match_again(&self, end: &Arc<TcpEnd>) {
        let rule = self
            .rules
            .lock()
            .find(end.server(), end.side, end.origin.run.as_ref())
            .cloned();
        let policy = rule.as_ref().map(|rule| rule.selectors.policy);
        let (_old, needs_hooks) = end.with(|state| {
            state.switch.handle_rules(clock::now(), policy);
            state.wake();
            let old = rule.map(|rule| core::mem::replace(&mut state.rule, rule));
            (old, state.switch.needs_hooks())
        });
        if !needs_hooks {
            self.remove(end);
        }
    }

    /// Has the connection of `end` reset soon. This sleeps.
    pub(super) fn reset(&self, end: &Arc<TcpEnd>) {
        // A relayed one ends so even when its program closes it.
        if !end.is_relayed || end.sock.state() != sys::TCP_FIN_WAIT1 {
            self.count(Counter::Resets);
        }
        PendingReset::begin(end);
    }

    /// Takes `end` out of the table, if it is still there.
    pub(super) fn remove(&self, end: &Arc<TcpEnd>) {
        if self.table.remove(end) && self.ends[end.side as usize].fetch_sub(1, Full) == 1 {
            self.work.wake_within(LISTENER_LINGER.0);
        }
    }

    /// Calls `f` with the record of the server of `end`, unless there is no memory for one.
    pub(super) fn with_server<R>(
        &self,
        end: &TcpEnd,
        f: impl FnOnce(&mut ServerRecord) -> R,
    ) -> Option<R> {
        self.servers.lock().get_or_add(end.service()).map(f)
    }

    /// A client's `end` has got its link.
    pub(super) fn handle_carried(&self, end: &TcpEnd) {
        if self.with_server(end, |record| record.handle_carried(end.server().port())) == Some(true)
        {
            self.wake_clients_of(end);
        }
        self.announce(end, None);
    }

    /// Tells the operator that `end` is carried or why it is not, if that is news of its server.
    pub(super) fn announce(&self, end: &TcpEnd, reason: Option<Reason>) {
        if let (Some(true), Ok(net)) = (
            self.with_server(end, |record| record.is_news(reason)),
            self.peers.net(),
        ) {
            report::announce(&net, end, reason);
        }
    }

    /// Has each connection to the server of `client` look again at what is known of it.
    pub(super) fn wake_clients_of(&self, client: &TcpEnd) {
        for end in self
            .table
            .all()
            .filter(|end| end.side == Side::Connector && end.service() == client.service())
        {
            end.with(|state| state.supervisor.as_ref().map(|work| work.wake()));
        }
    }

    /// What a client's `end` is to do for a link. A probe that is due is started, so this sleeps.
    pub(super) fn advise(self: &Arc<Self>, end: &Arc<TcpEnd>, urgent: bool) -> Advice {
        let (now, server) = (clock::now(), end.server());
        let advice = self.with_server(end, |record| record.advise(now, server.port(), urgent));
        let Some(Advice::Probe(reason)) = advice else {
            return advice.unwrap_or(Advice::Wait(
                Reason::NoMemory,
                Some(now + Duration::from_secs(1)),
            ));
        };
        let interface = end.with(|state| state.link_interface());
        let (local, service) = link_addresses(end, interface);
        let route = Route {
            bound: Some(local),
            uid: end.sock.kernel_uid(),
            interface,
            ..Route::new(service, &params::default_settings())
        };
        let (state, asking) = (self.clone(), end.clone());
        let report = move |result| state.probed(&asking, result);
        if let Err(error) = Probe::start(
            self.peers.weak_net.clone(),
            self.peers.node,
            route,
            Asker::Anyone,
            report,
        ) {
            self.probed(end, Err(crate::explain::local(error)));
        }
        Advice::Wait(reason, None)
    }

    fn probed(&self, end: &TcpEnd, result: Result<Answer, Cause>) {
        let result = result
            .map_err(reason_for)
            .and_then(|answer| answer.listening.then_some(()).ok_or(Reason::Refused))
            .map_err(|reason| end.in_dialect(reason));
        if let Some(absence) = self
            .with_server(end, |record| record.handle_probe(clock::now(), result))
            .flatten()
        {
            self.announce(end, Some(absence));
        }
        self.wake_clients_of(end);
    }
}

/// Where a link for a client's `end` comes from, and where it goes.
pub(super) fn link_addresses(end: &TcpEnd, interface: u32) -> (SocketAddr, SocketAddr) {
    let scoped = |ip, port| match ip {
        IpAddr::V6(ip) if ip.is_unicast_link_local() => {
            SocketAddrV6::new(ip, port, 0, interface).into()
        }
        ip => SocketAddr::new(ip, port),
    };
    (
        scoped(end.ends.local.ip(), 0),
        scoped(end.ends.remote.ip(), end.service().port()),
    )
}
