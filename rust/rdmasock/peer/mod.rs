// SPDX-License-Identifier: GPL-2.0

//! Peers: the rules of `proto::peer`, with a lock, a timer and a network.

mod membership;
mod notifier;
mod rails;
mod subscribers;
mod table;

pub(crate) use membership::Membership;
pub(crate) use notifier::NetNotifier;
pub use subscribers::Subscriber;
pub(crate) use table::{Peers, TableError};

use crate::event::PeerEvent;
use crate::link::Route;
use crate::probe::{Answer, Asker, Probe};
use crate::traffic::Traffic;
use crate::{clock, params, queues, starvation};
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::neighbour::Neighbour;
use knet::work::{DelayedWork, Runnable};
use membership::{MemberHandle, Members};
use proto::cause::Cause;
use proto::peer::{Addresses, Caller, Context, Finding, Health, Name, PeerAction, Question, Topic};
use proto::settings::PeerSettings;
use proto::time::{Duration, Time};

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
    /// Whose limit an implicit peer counts towards.
    maker: Option<Caller>,
    /// When it last had a member.
    used: Time,
    /// When the rules were last polled.
    polled: Time,
    /// They have been told something since.
    has_news: bool,
    /// What is to be asked with a probe, by its topic.
    questions: [Option<Question>; 4],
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
        match core::mem::take(&mut self.has_news) {
            true => self.rules.poll(cx),
            false => self.rules.poll_again(cx),
        }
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
    pub(crate) traffic: Arc<Traffic>,
    work: Arc<DelayedWork>,
    /// For [`PeerChores`].
    chores: Arc<DelayedWork>,
    #[pin]
    pub(crate) state: SpinLock<PeerState>,
}

impl Peer {
    /// An implicit peer, whose work item has not been started.
    #[inline(never)] // Its large frame stays off the stack of the rest of a connect.
    fn new(peers: Arc<Peers>, id: u64, ip: IpAddr) -> Result<Arc<Self>> {
        let (work, chores) = (
            DelayedWork::new(&queues::PROMPT)?,
            DelayedWork::new(&queues::SETUP)?,
        );
        let (addresses, seed) = (Addresses::implicit(ip), knet::context::random());
        let traffic = Arc::new(Traffic::new(), GFP_KERNEL_ACCOUNT)?;
        let init = pin_init!(Self {
            id,
            traffic,
            peers,
            work,
            chores,
            state <- new_spinlock!(PeerState {
                rules: Rules::new(Members::default(), addresses, params::default_settings(), seed),
                chosen_name: None,
                maker: None,
                used: clock::now(),
                polled: Time::default(),
                has_news: true,
                questions: [None; 4],
            }),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    fn stop(&self) {
        self.work.stop();
        self.chores.stop();
    }

    /// Applies `f` to the rules, and carries out what follows from it. This does not sleep.
    pub(crate) fn drive<R>(&self, f: impl FnOnce(&mut Rules, &mut PeerContext<'_>) -> R) -> R {
        self.drive_with(true, f)
    }

    fn drive_with<R>(
        &self,
        is_news: bool,
        f: impl FnOnce(&mut Rules, &mut PeerContext<'_>) -> R,
    ) -> R {
        let state = &mut *self.state.lock();
        state.has_news |= is_news;
        let (now, chosen_name) = (clock::now(), state.chosen_name);
        let first = state.rules.addresses().first();
        let mut questions = state.questions;
        let mut out = |action: PeerAction<'_, MemberHandle>| match action {
            PeerAction::Wake(member) => member.0.notify(),
            PeerAction::Report(change, address, time) => {
                let name = chosen_name.unwrap_or_else(|| Name::implicit(first));
                self.peers.announce(&PeerEvent {
                    name,
                    change,
                    address,
                    time,
                });
            }
            PeerAction::Forget(ip, interface) => self.ask(ip, interface, Neighbour::forget),
            PeerAction::Doubt(ip, interface) => self.ask(ip, interface, Neighbour::doubt),
            PeerAction::Solicit(ip, interface) => self.ask(ip, interface, Neighbour::solicit),
            PeerAction::AnnounceSelf(ip, interface) => {
                self.ask(ip, interface, Neighbour::send_request)
            }
            PeerAction::Ask(question) => {
                questions[question.topic as usize] = Some(question);
                self.chores.wake();
            }
            PeerAction::ProbePaths => self.chores.wake(),
            PeerAction::TimeScheduler => starvation::IDLE.measure(now),
            PeerAction::TimeBusyThread => starvation::BUSY.measure(now),
        };
        let cx = &mut Context { now, out: &mut out };
        if !state.rules.is_unused() {
            state.used = now;
        }
        if let Some(at) = starvation::IDLE.latest(now) {
            state.rules.handle_starvation(at);
        }
        if let Some(at) = starvation::BUSY.latest(now) {
            state.rules.handle_contention(at);
        }
        let result = f(&mut state.rules, cx);
        let deadline = state.poll(cx);
        clock::wake_by(&self.work, now, deadline);
        clock::wake_by(&self.chores, now, state.expiry());
        state.questions = questions;
        if state.rules.member_list().is_spent() {
            self.chores.wake();
        }
        result
    }

    fn ask(&self, ip: IpAddr, interface: u32, f: fn(&Neighbour)) {
        match self.peers.net() {
            Ok(net) if !knet::route::is_local(&net, ip, interface) => {
                Neighbour::with(&net, ip, interface, f);
            }
            _ => {}
        }
    }

    fn probe(&self, question: Question, settings: &PeerSettings) {
        let (peers, id) = (self.peers.clone(), self.id);
        let report = move |result: Result<Answer, Cause>| {
            let finding = match result {
                Ok(answer) if answer.listening && !answer.draining => {
                    Finding::Listener(answer.node)
                }
                Ok(_) => Finding::Refusal,
                Err(_) => Finding::Silence,
            };
            if let Some(peer) = peers.peers_from(id).next().filter(|peer| peer.id == id) {
                peer.drive(|rules, cx| rules.handle_finding(cx, question, finding));
            }
        };
        let asker = match question.topic {
            Topic::Failback => Asker::Failback,
            Topic::Identity => Asker::Operator,
            Topic::Life | Topic::Return => Asker::Anyone,
        };
        let (net, route) = (
            self.peers.weak_net.clone(),
            Route {
                interface: question.interface,
                ..Route::new(question.server, settings)
            },
        );
        if Probe::start(net, self.peers.node, route, asker, report).is_err() {
            self.drive(|rules, cx| rules.handle_finding(cx, question, Finding::Silence));
        }
    }

    /// Changes what an operator can change.
    fn define(&self, name: Option<Name>, addresses: Addresses, settings: PeerSettings) {
        self.state.lock().chosen_name = name;
        self.drive(|rules, cx| rules.configure(cx, addresses, settings));
    }
}

/// This judges the heartbeats.
impl Runnable for Peer {
    fn run(&self) {
        self.drive_with(false, |_, _| ());
    }
}

/// Does all for a peer that may sleep.
struct PeerChores(Arc<Peer>);

impl Runnable for PeerChores {
    fn run(&self) {
        let (peer, now) = (&self.0, clock::now());
        let mut state = peer.state.lock();
        let members = state.rules.member_list();
        let spent = members.is_spent().then(|| core::mem::take(members));
        let (questions, expiry) = (core::mem::take(&mut state.questions), state.expiry());
        let settings = *state.rules.settings();
        drop(state);
        drop(spent);
        knet::context::without_io(|| {
            (questions.into_iter().flatten()).for_each(|question| peer.probe(question, &settings));
            peer.probe_paths(&settings);
            match expiry {
                Some(expiry) if expiry <= now => peer.peers.forget_if_unused(peer),
                _ => clock::wake_by(&peer.chores, now, expiry),
            }
        });
    }
}
