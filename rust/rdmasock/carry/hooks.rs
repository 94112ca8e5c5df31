// SPDX-License-Identifier: GPL-2.0

//! Where the kernel calls: for each packet, and for each change of a TCP socket's state. Any context
//! but a hard interrupt may be the caller, so all of this only leaves notes.

use super::descendants::Descendants;
use super::end::TcpEnd;
use super::namespace::{Carry, HOOKED};
use super::report::Counter;
use super::rules::{Origin, RunListener};
use super::table::EndTable;
use crate::clock;
use crate::memory::Owner;
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::netfilter::{self, Fate, Outbound, OutputFilter};
use knet::tcp::TcpSock;
use knet::tracepoint::TcpObserver;
use proto::carry::{Conduit, Endpoints, Reason, SegmentKind, TcpHeader};
use proto::wire::Side;

/// The most segments that wait for one link. TCP is told that any more could not be sent.
const MAX_QUEUED: usize = 256;
/// A connection that has moved this much is worth a link, however new it is.
const WORTHY_BYTES: u64 = 128 << 10;

pub(super) struct PacketHook {
    carry: Arc<Carry>,
    table: Arc<EndTable>,
}

impl PacketHook {
    pub(super) fn attach(net: &Net, carry: &Arc<Carry>) -> Result {
        let hook = Self {
            carry: carry.clone(),
            table: carry.state.table.clone(),
        };
        netfilter::attach_output(net, Arc::new(hook, GFP_KERNEL_ACCOUNT)?)
    }

    #[inline(never)]
    fn look_up<'a>(&self, sock: &TcpSock, packet: Outbound<'a>) -> Fate<'a> {
        let mut end = self.table.of_sock(sock);
        if sock.state() == sys::TCP_SYN_SENT {
            end = self.connecting(sock, end);
        } else if sock.state() == sys::TCP_SYN_RECV && end.is_none() {
            // With Fast Open a server answers before the handshake has ended.
            end = self.admit(sock, Side::Acceptor);
        }
        match end {
            Some(end) if !packet.is_encapsulated() => self.route(&end, packet),
            _ => packet.pass(),
        }
    }

    /// A connect is first seen at its SYN, by which time it has its port.
    fn connecting(&self, sock: &TcpSock, old: Option<Arc<TcpEnd>>) -> Option<Arc<TcpEnd>> {
        let open = old.filter(|end| !end.with(|end| end.switch.is_closed()));
        open.or_else(|| self.admit(sock, Side::Connector))
    }

    /// A packet can come this way from a socket of another namespace, which is none of ours.
    fn admit(&self, sock: &TcpSock, side: Side) -> Option<Arc<TcpEnd>> {
        let carry = Carry::get(&*sock.net()?).filter(|carry| Arc::ptr_eq(carry, &self.carry))?;
        carry
            .state
            .admit(sock, side, |named| origin(&carry, sock, named))
    }

    fn route<'a>(&self, end: &TcpEnd, mut packet: Outbound<'a>) -> Fate<'a> {
        let (head, offset) = (packet.head(), packet.transport_offset());
        let Some((sent, tcp)) = head
            .get(offset..)
            .and_then(|tcp| Endpoints::of_sent(head, tcp).zip(TcpHeader::parse(tcp)))
        else {
            return packet.pass();
        };
        let payload = packet.size() - offset - tcp.as_bytes().len();
        let kind = tcp.kind(payload);
        let (fate, _superseded) = end.with(|state| {
            state.passed = state.passed.wrapping_add(1);
            state.check_path(&end.sock, packet.egress());
            if sent != end.ends {
                state.obstruct(Reason::Translated);
            }
            if state.switch.reason() == Some(Reason::New)
                && end.sock.bytes_moved() >= WORTHY_BYTES
                && state.switch.handle_worthy()
            {
                state
                    .supervisor
                    .as_ref()
                    .unwrap_or(&self.carry.state.work)
                    .wake();
            }
            if let Some((sent, received)) =
                state.relayed_from.filter(|_| kind == SegmentKind::Reset)
            {
                // Without these the server would keep its idle connection until its keepalive failed.
                let numbers = [sent, received].map(u32::to_be_bytes);
                let _ = packet.overwrite(offset + TcpHeader::SEQUENCE, numbers.as_flattened());
            }
            if payload > 0 && state.switch.handle_payload(clock::now) {
                state.wake();
            }
            let question = state.switch.take_question(kind);
            if question.is_some() {
                let old = end.sock.first_unacknowledged().wrapping_sub(1);
                let _ = packet.overwrite(offset + TcpHeader::SEQUENCE, &old.to_be_bytes());
                if state.switch.owes_ack() {
                    state.wake();
                }
            }
            if kind == SegmentKind::Syn && payload > 0 && state.switch.withholds() {
                // Fast Open then sends a SYN with no data.
                return (packet.refuse(), None);
            } else if question == Some(Conduit::Wire) || !state.switch.diverts(kind) {
                return (packet.pass(), None);
            } else if state.queue.len() >= MAX_QUEUED && kind == SegmentKind::Data {
                return (packet.refuse(), None);
            }
            let (packet, fate) = packet.steal();
            state.wake_link();
            if kind == SegmentKind::Ack {
                return (fate, state.ack.replace(packet));
            }
            state.queue.push(packet);
            // A reset acknowledges nothing, but nothing matters after it.
            (fate, state.ack.take())
        });
        fate
    }
}

impl OutputFilter for PacketHook {
    /// Every TCP packet of the namespace pays for this, so it does little for one that has no end.
    #[inline]
    fn sending<'a>(&self, sock: &TcpSock, packet: Outbound<'a>) -> Fate<'a> {
        match matches!(sock.state(), sys::TCP_SYN_SENT | sys::TCP_SYN_RECV)
            || self.table.may_have(sock)
        {
            true => self.look_up(sock, packet),
            false => packet.pass(),
        }
    }
}

/// What is known of the current task, which has `sock`, if that is `wanted` or it has a run rule.
fn origin(carry: &Carry, sock: &TcpSock, wanted: bool) -> Origin {
    let run = Descendants::current_rule(carry);
    let owner = ((wanted || run.is_some()) && knet::context::in_task())
        .then(|| Owner::current(sock.is_kernel(), GFP_ATOMIC));
    Origin {
        owner: owner.and_then(Result::ok),
        run,
    }
}

pub(super) struct StateHook;

impl TcpObserver for StateHook {
    fn state_changing(sock: &TcpSock, old: u32, new: u32) {
        let matters = matches!(new, sys::TCP_ESTABLISHED | sys::TCP_LISTEN | sys::TCP_CLOSE)
            || matches!(new, sys::TCP_CLOSE_WAIT | sys::TCP_CLOSING)
            || (old, new) == (sys::TCP_SYN_RECV, sys::TCP_FIN_WAIT1);
        let Some(net) = (matters && old != new && HOOKED.get() > 0)
            .then(|| sock.net())
            .flatten()
        else {
            return;
        };
        let Some(carry) = Carry::get(&net) else {
            return;
        };
        match (old, new) {
            (_, sys::TCP_LISTEN) => listening(&carry, sock),
            (sys::TCP_LISTEN, _) => {
                let listener = carry.state.rules.lock().take_listener(sock);
                listener.inspect(|_| carry.state.work.wake());
            }
            (_, sys::TCP_ESTABLISHED | sys::TCP_FIN_WAIT1) => established(&carry, sock, old),
            (_, sys::TCP_CLOSE_WAIT | sys::TCP_CLOSING) => {
                let end = carry.state.table.of_sock(sock);
                end.inspect(|end| end.with(|end| end.switch.handle_fin()));
            }
            _ => closed(&carry, sock),
        }
    }
}

fn listening(carry: &Carry, sock: &TcpSock) {
    let origin = origin(carry, sock, false);
    let Some(sock) = origin.run.as_ref().and_then(|_| sock.hold()) else {
        return;
    };
    let added = carry
        .state
        .rules
        .lock()
        .add_listener(RunListener { sock, origin });
    added.unwrap_or_else(|_| carry.state.count(Counter::Missed));
    // It may be about to be given its port.
    carry
        .state
        .work
        .wake_within(super::state::UNSUPERVISED_FOR.0);
}

fn established(carry: &Carry, sock: &TcpSock, old: u32) {
    let open = carry
        .state
        .table
        .of_sock(sock)
        .filter(|end| !end.with(|end| end.switch.is_closed()));
    let side = if old == sys::TCP_SYN_SENT {
        Side::Connector
    } else {
        Side::Acceptor
    };
    if let Some(end) = open.or_else(|| carry.state.admit(sock, side, |_| Origin::default())) {
        end.with(|end| {
            end.switch.handle_established(clock::now());
            end.wake();
        });
    }
}

fn closed(carry: &Carry, sock: &TcpSock) {
    let Some(end) = carry.state.table.of_sock(sock) else {
        return;
    };
    let carried = end.with(|end| {
        end.switch.handle_closed();
        end.wake();
        end.switch.is_carried()
    });
    // Its carrier removes one that may yet send a reset.
    if !carried {
        carry.state.remove(&end);
    }
}
