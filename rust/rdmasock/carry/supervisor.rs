// SPDX-License-Identifier: GPL-2.0

//! A work item that looks after one end: it helps a connect find a lost server, gets a client its
//! link, asks by the wire when that is silent, and resets a connection that must be carried and is
//! not, or whose standby has come.

use super::carrier::Carrier;
use super::end::{Hidden, TcpEnd};
use super::report::{reason_for, Counter};
use super::state::{link_addresses, CarryState};
use crate::{clock, explain, params, queues};
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use knet::count::{Count, Counted};
use knet::neighbour::Neighbour;
use knet::tcp_probe::TcpProbe;
use knet::work::{DelayedWork, Runnable};
use proto::carry::{next_look, Advice, Reason, Search};
use proto::settings::Setting;
use proto::time::{earliest, Duration, Time};
use proto::wire::Side;

/// How often a connect to a lost server is repeated. TCP's own pauses start at a second.
const SYN_INTERVAL: Duration = Duration::from_millis(100);
/// In a crowd each waits longer, so that there is no more than one SYN in this time.
const SYN_SPACING: Duration = Duration::from_millis(2);
/// How long an end waits that could not even begin a link.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The connects, in any namespace, that are being repeated.
static SEEKERS: Count = Count::zero();

struct SupervisorState {
    /// When the connect is next repeated.
    next_syn: Time,
    seeking: Option<Counted>,
    /// What asks whether the standby serves.
    probe: Option<TcpProbe>,
    connected: bool,
    /// Its data has been held back until now.
    withheld: bool,
    /// Since when the socket has been too busy to send an acknowledgement.
    busy_since: Option<Time>,
    /// It has been counted as a fallback since it was last carried.
    counted: bool,
    reported: Option<Reason>,
}

#[pin_data]
pub(super) struct Supervisor {
    namespace: Arc<CarryState>,
    end: Arc<TcpEnd>,
    work: Arc<DelayedWork>,
    /// Only the work item takes it.
    #[pin]
    state: Mutex<SupervisorState>,
}

impl Supervisor {
    /// Gives `end` one, unless it has one.
    pub(super) fn start(namespace: &Arc<CarryState>, end: &Arc<TcpEnd>) -> Result {
        let work = DelayedWork::new(&queues::SETUP)?;
        let state = SupervisorState {
            next_syn: end.born + SYN_INTERVAL,
            seeking: None,
            probe: None,
            connected: false,
            withheld: end.is_relayed && end.with(|end| end.switch.withholds()),
            busy_since: None,
            counted: false,
            reported: None,
        };
        let init = pin_init!(Self {
            namespace: namespace.clone(),
            end: end.clone(),
            work,
            state <- new_mutex!(state),
        });
        let supervisor = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        let work = supervisor.work.clone();
        if end.with(|end| Arc::ptr_eq(end.supervisor.get_or_insert_with(|| work.clone()), &work)) {
            work.start(supervisor);
            work.wake();
        }
        Ok(())
    }

    /// Repeats a connect whose server is sought. Says when to do so again.
    fn seek(&self, state: &mut SupervisorState, now: Time) -> Option<Time> {
        let end = &self.end;
        if end.sock.local() != end.ends.local {
            // `ip_dynaddr` has given the connect a new address, so no hook will find this end again.
            end.with(|end| end.switch.handle_closed());
            self.namespace.remove(end);
            return Some(now);
        } else if now >= end.born + params::default_settings().duration(Setting::Connect) {
            end.with(|end| end.hidden = Hidden::default());
            state.seeking = None;
            return Some(now + RETRY_INTERVAL);
        } else if now < state.next_syn {
            return Some(state.next_syn);
        }
        let hidden = self.namespace.hidden(end);
        let refused = end.with(|end| {
            // What has been hidden once stays so, though another connect may have got through.
            end.hidden.unreachable |= hidden.unreachable;
            end.hidden.refusal |= hidden.refusal;
            core::mem::take(&mut end.refused)
        });
        state.next_syn = now + syn_pause();
        if hidden.unreachable || state.seeking.is_some() {
            if state.seeking.replace(SEEKERS.add()).is_none() {
                // Without it the connect fails as TCP's would.
                let _ = self.namespace.watch_input();
            }
            self.search(now, refused);
            end.sock.repeat_syn();
        }
        Some(state.next_syn)
    }

    /// Asks the network who has the server's address, unless the last SYN was `refused`.
    fn search(&self, now: Time, refused: bool) {
        let search = self
            .namespace
            .with_server(&self.end, |record| record.search(now, refused));
        if let (Some(search), Ok(net)) = (search.flatten(), self.namespace.peers.net()) {
            let ask = match search {
                Search::Solicit => Neighbour::solicit,
                Search::Forget => Neighbour::forget,
            };
            let interface = self.end.with(|end| end.interface);
            Neighbour::with(&net, self.end.server().ip(), interface, ask);
        }
    }

    /// Says when to look again for the standby of a server that was lost `since` then, unless that
    /// serves or is no longer waited for.
    fn await_standby(&self, state: &mut SupervisorState, since: Time, now: Time) -> Option<Time> {
        let (end, port) = (&self.end, self.end.server().port());
        let limit = params::default_settings().duration(Setting::Connect);
        let is_awaited = self
            .namespace
            .with_server(end, |record| record.is_awaited(now, port, limit))?;
        if !is_awaited || now >= since + limit {
            return None;
        }
        state.seeking.get_or_insert_with(|| SEEKERS.add());
        if now >= state.next_syn || state.probe.as_ref().is_some_and(TcpProbe::is_connected) {
            let answer = state.probe.as_ref().and_then(TcpProbe::answer);
            if answer == Some(Ok(())) {
                self.namespace
                    .with_server(end, |record| record.handle_connected(port));
                self.namespace.wake_clients_of(end);
                return None;
            }
            state.next_syn = now + syn_pause();
            self.search(now, answer == Some(Err(ECONNREFUSED)));
            match (&state.probe, answer) {
                (Some(probe), None) => probe.sock().repeat_syn(),
                _ => state.probe = Some(self.probe().ok()?),
            }
        }
        Some(state.next_syn.min(now + syn_pause() / 4))
    }

    fn probe(&self) -> Result<TcpProbe> {
        let (local, mut server) = link_addresses(&self.end, self.end.with(|end| end.interface));
        server.set_port(self.end.server().port());
        TcpProbe::connect(&*self.namespace.peers.net()?, local, server)
    }

    /// Begins a link if one is wanted and may be had. Says when to look again.
    fn link(&self, now: Time) -> Option<Time> {
        let end = &self.end;
        let urgent = end.with(|state| {
            // A filesystem's connection is there to stay.
            if end.sock.is_kernel() {
                state.switch.handle_worthy();
            }
            state
                .switch
                .wants_link(now)
                .then(|| state.switch.is_required())
        })?;
        // With `TCP_DEFER_ACCEPT` a server has nothing to claim until it sees that data has been
        // sent. An acknowledgement shows that by its sequence number, while the data waits here.
        if urgent && !end.is_relayed && end.with(|state| !state.queue.is_empty()) {
            end.sock.send_ack();
        }
        let (reason, until) = match self.namespace.advise(end, urgent) {
            Advice::Link => (
                reason_for(explain::local(
                    Carrier::connect(&self.namespace, end).err()?,
                )),
                Some(now + RETRY_INTERVAL),
            ),
            Advice::Wait(reason, until) => (reason, until),
            Advice::Probe(reason) => (reason, None),
        };
        end.with(|end| end.switch.defer(reason));
        until
    }

    /// Has TCP send an acknowledgement, if the switch needs one. Says when to look again, if the switch does not.
    fn ask(&self, state: &mut SupervisorState, now: Time) -> Option<Time> {
        let end = &self.end;
        // The hook that hides a standby's answer must be there first.
        if end.with(|end| end.switch.is_doubting()) {
            // Without it that answer resets the connection, as on TCP.
            let _ = self.namespace.watch_input();
        }
        let is_due = end.with(|end| end.switch.poll_question(now) || end.switch.owes_ack());
        if is_due && !end.sock.send_ack() {
            return Some(next_look(*state.busy_since.get_or_insert(now), now));
        }
        state.busy_since = None;
        None
    }

    /// Counts and announces a fallback, if there has been one.
    fn report(&self, state: &mut SupervisorState, reason: Option<Reason>) {
        state.counted &= reason.is_some();
        // A server that closes its end releases the link too, so the next try tells more.
        let fallback = reason.filter(|reason| reason.is_fallback() && *reason != Reason::Released);
        if fallback.is_some() && core::mem::replace(&mut state.reported, fallback) != fallback {
            self.namespace.announce(&self.end, fallback);
        }
        if reason.is_none() {
            state.reported = None;
        } else if fallback.is_some() && !core::mem::replace(&mut state.counted, true) {
            self.namespace.count(Counter::Fallbacks);
        }
    }

    /// Does what is due for an end that may yet have a link, or has one. Says when to look again.
    fn attend(&self, state: &mut SupervisorState, now: Time) -> Option<Time> {
        let (end, mut retry) = (&self.end, None);
        if end.side == Side::Connector {
            if !core::mem::replace(&mut state.connected, true) {
                state.seeking = None;
                self.namespace
                    .with_server(end, |record| record.handle_connected(end.server().port()));
            }
            retry = earliest([self.ask(state, now), self.link(now)]);
        }
        let (reason, deadline) = end.with(|end| {
            end.switch.handle_timeout(now);
            (end.switch.reason(), end.switch.poll_timeout(now))
        });
        if end.side == Side::Connector {
            self.report(state, reason);
        }
        earliest([retry, deadline])
    }

    fn supervise(&self, state: &mut SupervisorState, now: Time) -> Option<Time> {
        let end = &self.end;
        let (connecting, over, waits_since) = end.with(|end| {
            (
                end.switch.is_connecting(),
                end.switch.is_over(),
                end.switch.waits_since(),
            )
        });
        let deadline = match waits_since {
            _ if over => None,
            _ if connecting => return self.seek(state, now),
            None => self.attend(state, now),
            Some(since) => match self.await_standby(state, since, now) {
                None => {
                    end.with(|end| end.switch.stop_waiting());
                    None
                }
                deadline => return deadline,
            },
        };
        (state.probe, state.seeking) = (None, None);
        let (doomed, guarded) = end.with(|end| (end.switch.take_doom(), end.switch.guards_input()));
        if doomed {
            self.namespace.reset(end);
        } else if !guarded && core::mem::take(&mut state.withheld) {
            // What was held back has been dropped, and TCP would wait before it sent that again.
            end.sock.retransmit();
        }
        if over {
            let _work = end.with(|end| end.supervisor.take());
            self.work.stop();
        }
        deadline
    }
}

/// How long to wait before the next SYN.
fn syn_pause() -> Duration {
    SYN_INTERVAL.max(SYN_SPACING * SEEKERS.get().into())
}

impl Runnable for Supervisor {
    fn run(&self) {
        knet::context::without_io(|| {
            let now = clock::now();
            clock::wake_by(&self.work, now, self.supervise(&mut self.state.lock(), now));
        });
    }
}
