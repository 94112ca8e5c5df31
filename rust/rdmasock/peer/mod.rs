// SPDX-License-Identifier: GPL-2.0

//! Peers: the rules of `proto::peer`, with a lock, a timer and a network.

mod membership;
mod notifier;
mod subscribers;
mod table;

pub(crate) use membership::Membership;
pub(crate) use notifier::NetNotifier;
pub use subscribers::Subscriber;
pub(crate) use table::{Peers, TableError};

use crate::event::PeerEvent;
use crate::link::Route;
use crate::probe::{Answer, Probe};
use crate::{clock, params, queues};
use core::net::{IpAddr, SocketAddr};
use kernel::prelude::*;
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::neighbour::Neighbour;
use knet::work::{DelayedWork, Runnable};
use membership::{MemberHandle, Members};
use proto::cause::Cause;
use proto::peer::{Addresses, Context, Health, Name, PeerAction};
use proto::settings::PeerSettings;
use proto::time::{earliest, Duration, Time};

/// The rules of one peer.
pub(crate) type Rules = proto::peer::PeerMachine<Members>;
/// What they need for one call.
pub(crate) type PeerContext<'a> = Context<'a, MemberHandle>;

/// A poll looks at every member. If each one's report had a poll of its own, a thousand
/// connects would cost a million looks. So polls are spaced by this much for each member
/// beyond a few, and reports that come together share one.
const POLL_SPACING: Duration = Duration(20_000);
const MAX_POLL_SPACING: Duration = Duration::from_millis(40);
const FEW: usize = 32;

pub(crate) struct PeerState {
    pub(crate) rules: Rules,
    /// The name that an operator gave it. An implicit peer has none.
    pub(crate) chosen_name: Option<Name>,
    /// The user whose limit an implicit peer counts towards.
    maker: Option<u32>,
    /// When it last had a member.
    used: Time,
    /// When the rules were last polled.
    polled: Time,
    /// An address that the work item is to probe.
    to_probe: Option<SocketAddr>,
}

impl PeerState {
    pub(crate) fn name(&self) -> Name {
        (self.chosen_name).unwrap_or_else(|| Name::implicit(self.rules.addresses().first()))
    }

    /// Polls the rules, unless that must wait. Says when to call again.
    fn poll(&mut self, cx: &mut PeerContext<'_>) -> Option<Time> {
        let crowd = self.rules.size().saturating_sub(FEW) as u64;
        let due = self.polled + (POLL_SPACING * crowd).min(MAX_POLL_SPACING);
        if cx.now < due {
            return Some(due);
        }
        self.polled = cx.now;
        self.rules.poll(cx)
    }

    /// When an implicit peer that nothing depends on is forgotten.
    fn expiry(&self) -> Option<Time> {
        let needed = !self.rules.is_unused() || self.rules.health() == Health::Aborted;
        (self.chosen_name.is_none() && !needed).then(|| self.used + params::implicit_expiry())
    }
}

#[pin_data]
pub(crate) struct Peer {
    pub(crate) id: u64,
    peers: Arc<Peers>,
    work: Arc<DelayedWork>,
    #[pin]
    pub(crate) state: SpinLock<PeerState>,
}

impl Peer {
    /// An implicit peer, whose work item has not been started.
    #[inline(never)] // Its large frame stays off the stack of the rest of a connect.
    fn new(peers: Arc<Peers>, id: u64, ip: IpAddr) -> Result<Arc<Self>> {
        let work = DelayedWork::new(&queues::PROMPT)?;
        let (addresses, seed) = (Addresses::implicit(ip), knet::context::random());
        let init = pin_init!(Self {
            id,
            peers,
            work,
            state <- new_spinlock!(PeerState {
                rules: Rules::new(Members::default(), addresses, params::default_settings(), seed),
                chosen_name: None,
                maker: None,
                used: clock::now(),
                polled: Time::default(),
                to_probe: None,
            }),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    /// Applies `f` to the rules, and carries out what follows from it. This does not sleep.
    pub(crate) fn drive<R>(&self, f: impl FnOnce(&mut Rules, &mut PeerContext<'_>) -> R) -> R {
        let state = &mut *self.state.lock();
        let (now, chosen_name) = (clock::now(), state.chosen_name);
        let first = state.rules.addresses().first();
        let mut to_probe = None;
        let mut out = |action: PeerAction<'_, MemberHandle>| match action {
            PeerAction::Wake(member) => member.0.notify(),
            PeerAction::Report(change, address) => {
                let name = chosen_name.unwrap_or_else(|| Name::implicit(first));
                let time = now;
                self.peers.announce(&PeerEvent {
                    name,
                    change,
                    address,
                    time,
                });
            }
            PeerAction::Forget(ip, interface) => self.ask(ip, interface, Neighbour::forget),
            PeerAction::Solicit(ip, interface) => self.ask(ip, interface, Neighbour::solicit),
            PeerAction::AnnounceSelf(ip, interface) => {
                self.ask(ip, interface, Neighbour::send_request)
            }
            PeerAction::Check(ip, port) => to_probe = Some((ip, port).into()),
        };
        let cx = &mut Context { now, out: &mut out };
        if !state.rules.is_unused() {
            state.used = now;
        }
        let result = f(&mut state.rules, cx);
        let deadline = state.poll(cx);
        clock::wake_by(&self.work, now, earliest([deadline, state.expiry()]));
        state.to_probe = to_probe.or(state.to_probe);
        if to_probe.is_some() || state.rules.member_list().is_spent() {
            self.work.wake();
        }
        result
    }

    fn ask(&self, ip: IpAddr, interface: u32, f: fn(&Neighbour)) {
        match self.peers.net() {
            Ok(net) if !knet::route::is_local(&net, ip) => {
                Neighbour::with(&net, ip, interface, f);
            }
            _ => {}
        }
    }

    /// Finds out whether the preferred address has its listener back.
    fn check(&self, route: Route) {
        let (peers, id) = (self.peers.clone(), self.id);
        let report = move |result: Result<Answer, Cause>| {
            let listening = result.is_ok_and(|answer| answer.listening);
            if let Some(peer) = peers.peers_from(id).next().filter(|peer| peer.id == id) {
                peer.drive(|rules, cx| rules.checked(cx, listening));
            }
        };
        if Probe::start(self.peers.weak_net.clone(), self.peers.node, route, report).is_err() {
            self.drive(|rules, cx| rules.checked(cx, false));
        }
    }

    /// Changes what an operator can change.
    fn define(&self, name: Option<Name>, addresses: Addresses, settings: PeerSettings) {
        self.state.lock().chosen_name = name;
        self.drive(|rules, cx| rules.configure(cx, addresses, settings));
    }
}

/// This judges the heartbeats, in `drive`. All that may sleep comes after that, and only the start
/// of a probe can hold up a peer that has links.
impl Runnable for Peer {
    fn run(&self) {
        let spent = self.drive(|rules, _| {
            let members = rules.member_list();
            members.is_spent().then(|| core::mem::take(members))
        });
        drop(spent);
        let mut state = self.state.lock();
        let (to_probe, expiry) = (state.to_probe.take(), state.expiry());
        let route = to_probe.map(|address| Route::new(address, state.rules.settings()));
        drop(state);
        knet::context::without_io(|| {
            if let Some(route) = route {
                self.check(route);
            }
            if expiry.is_some_and(|expiry| expiry <= clock::now()) {
                self.peers.forget_if_unused(self);
            }
        });
    }
}
