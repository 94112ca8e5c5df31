// SPDX-License-Identifier: GPL-2.0

//! A stream's membership of its peer.

use super::{Peer, PeerContext, PeerState, Rules};
use crate::traffic::Traffic;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed, Release};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::work::DelayedWork;
use proto::peer::{
    Destination, Handle, JoinError, JoinRequest, Member, MemberId, MemberList, Name, Path,
    PeerCommand, Placement, Rails, WayChoice,
};
use proto::settings::PeerSettings;
use proto::time::Time;

/// Which member of which peer a stream is. That changes only if two peers are merged.
struct Seat {
    peer: Arc<Peer>,
    id: MemberId,
}

/// What a stream and its peer share. The data path needs only the part that has no lock.
#[pin_data]
pub(crate) struct MemberShared {
    #[pin]
    seat: SpinLock<Seat>,
    /// The stream's work item.
    work: Arc<DelayedWork>,
    /// When the link last gave a sign of life.
    heard: Atomic<u64>,
    /// How many bytes the stream had moved by then.
    bytes_moved: Atomic<u64>,
    /// The peer has a command or new settings.
    notified: Atomic<u32>,
}

impl MemberShared {
    /// Has the stream look for a command.
    pub(super) fn notify(&self) {
        self.notified.store(1, Release);
        self.work.wake();
    }
}

/// A peer's end of the [`MemberShared`].
pub(crate) struct MemberHandle(pub(super) Arc<MemberShared>);

impl Handle for MemberHandle {
    fn heard(&self) -> Time {
        Time(self.0.heard.load(Relaxed))
    }

    fn bytes_moved(&self) -> u64 {
        self.0.bytes_moved.load(Relaxed)
    }
}

/// A peer's members. They are under its spinlock, so their memory is allocated and freed outside.
#[derive(Default)]
pub(crate) struct Members(KVVec<Member<MemberHandle>>);

impl Members {
    /// Makes room for one more, by exchanging its memory with that of `larger`, which is empty.
    /// If that is not enough, says what capacity it should have.
    fn make_room(&mut self, larger: &mut Self) -> Result<(), usize> {
        let len = self.0.len();
        if len < self.0.capacity() {
            return Ok(());
        } else if len >= larger.0.capacity() {
            return Err((2 * len).max(1));
        }
        while let Some(member) = self.0.pop() {
            larger.push(member);
        }
        larger.0.reverse();
        core::mem::swap(self, larger);
        Ok(())
    }

    /// Whether it has memory but no member.
    pub(super) fn is_spent(&self) -> bool {
        self.0.is_empty() && self.0.capacity() > 0
    }
}

impl MemberList for Members {
    type Handle = MemberHandle;
    type Rails = KBox<Rails>;

    fn all(&self) -> &[Member<MemberHandle>] {
        &self.0
    }

    fn all_mut(&mut self) -> &mut [Member<MemberHandle>] {
        &mut self.0
    }

    fn push(&mut self, member: Member<MemberHandle>) -> bool {
        self.0.push_within_capacity(member).is_ok()
    }

    fn remove(&mut self, index: usize) -> Option<Member<MemberHandle>> {
        self.0.remove(index).ok()
    }
}

/// Membership of a peer, from a connect until it has ended well, or its link is destroyed. Only making and dropping it
/// may sleep, and the methods that say so.
pub(crate) struct Membership {
    /// That of the peer which it joined.
    pub(crate) traffic: Arc<Traffic>,
    shared: Arc<MemberShared>,
}

/// Moves every member of `from` to `to`. None may join either meanwhile.
pub(super) fn merge(from: &Peer, to: &Arc<Peer>) -> Result {
    if from.state.lock().rules.has_rails() {
        to.give_ports();
    }
    let mut larger = Members::default();
    let sizes = [from, to].map(|peer| peer.state.lock().rules.size());
    loop {
        let next = from
            .state
            .lock()
            .rules
            .any_member()
            .map(|handle| handle.0.clone());
        let Some(shared) = next else { return Ok(()) };
        (larger.0).reserve(sizes[0] + sizes[1], GFP_KERNEL_ACCOUNT)?;
        let mut seat = shared.seat.lock();
        let Some(member) = from.drive(|rules, _| rules.take_member(seat.id)) else {
            continue;
        };
        let id = to.drive(|rules, cx| {
            rules.member_list().make_room(&mut larger).ok()?;
            rules.adopt(cx, member).ok()
        });
        *seat = Seat {
            peer: to.clone(),
            id: id.ok_or(ENOMEM)?,
        };
    }
}

impl Membership {
    /// The peer's commands wake `work`.
    pub(super) fn new(peer: Arc<Peer>, work: Arc<DelayedWork>, call: JoinRequest) -> Result<Self> {
        let seat = Seat {
            peer: peer.clone(),
            id: MemberId(0),
        };
        let init = pin_init!(MemberShared {
            seat <- new_spinlock!(seat),
            work,
            heard: Atomic::new(0),
            bytes_moved: Atomic::new(0),
            notified: Atomic::new(0),
        });
        let (shared, mut larger) = (Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?, Members::default());
        loop {
            let joined = peer.drive(|rules, cx| {
                let room = rules.member_list().make_room(&mut larger);
                room.map(|()| rules.join(cx.now, MemberHandle(shared.clone()), call))
            });
            match joined {
                Ok(Ok(id)) => {
                    shared.seat.lock().id = id;
                    return Ok(Self {
                        traffic: peer.traffic.clone(),
                        shared,
                    });
                }
                Ok(Err(JoinError::Aborted)) => return Err(ECONNABORTED),
                Ok(Err(JoinError::NoMemory)) => return Err(ENOMEM),
                Err(capacity) => larger.0 = KVVec::with_capacity(capacity, GFP_KERNEL_ACCOUNT)?,
            }
        }
    }

    /// Notes when the link last gave a sign of life, and how many bytes the stream has moved.
    pub(crate) fn set_heard(&self, time: Time, bytes_moved: u64) {
        self.shared.heard.store(time.0, Relaxed);
        self.shared.bytes_moved.store(bytes_moved, Relaxed);
    }

    /// Lets the peer use this node's other ports. This may sleep.
    pub(crate) fn give_ports(&self) {
        let peer = self.shared.seat.lock().peer.clone();
        peer.give_ports();
    }

    /// See `PeerMachine::choose_way`.
    pub(crate) fn choose_way(&self, placement: Placement) -> WayChoice {
        match self.with_peer(|peer, _| peer.rules.has_rails()) {
            true => self.report(|peer, cx, id| peer.choose_way(cx, id, placement)),
            false => WayChoice::Route,
        }
    }

    /// How many members the peer has.
    pub(crate) fn crowd(&self) -> usize {
        self.with_peer(|peer, _| peer.rules.size())
    }

    /// See `PeerMachine::destination`.
    pub(crate) fn destination(&self) -> Option<Destination> {
        self.with_peer(|peer, id| peer.rules.destination(id))
    }

    /// Ends the membership, if that has not been done.
    pub(crate) fn leave(&self) {
        if self.with_peer(|peer, id| peer.rules.has_member(id)) {
            self.report(Rules::leave);
        }
    }

    /// Tells the peer something about this member.
    pub(crate) fn report<R>(
        &self,
        f: impl FnOnce(&mut Rules, &mut PeerContext<'_>, MemberId) -> R,
    ) -> R {
        let seat = self.shared.seat.lock();
        seat.peer.drive(|rules, cx| f(rules, cx, seat.id))
    }

    /// Tells the peer how its attempt reaches the server.
    pub(crate) fn resolved(&self, path: Path) {
        if let Some(gateway) = path.gateway {
            let peers = self.shared.seat.lock().peer.peers.clone();
            peers.net_events.follow_gateway(gateway, path.interface);
        }
        self.report(|peer, cx, id| peer.resolved(cx, id, path));
    }

    fn with_peer<R>(&self, f: impl FnOnce(&mut PeerState, MemberId) -> R) -> R {
        let seat = self.shared.seat.lock();
        let mut state = seat.peer.state.lock();
        f(&mut state, seat.id)
    }

    /// The peer's settings and its command, if it has notified us since the last call.
    pub(crate) fn take_command(&self) -> Option<(PeerSettings, Option<PeerCommand>)> {
        (self.shared.notified.xchg(0, Full) != 0).then(|| {
            self.with_peer(|peer, id| (*peer.rules.settings(), peer.rules.take_command(id)))
        })
    }

    /// See `PeerMachine::alarm`.
    pub(crate) fn alarm(&self) -> Option<Time> {
        self.with_peer(|peer, id| peer.rules.alarm(id))
    }

    pub(crate) fn settings(&self) -> PeerSettings {
        self.with_peer(|peer, _| *peer.rules.settings())
    }

    /// The name that an operator gave the peer. An implicit one has none.
    pub(crate) fn chosen_name(&self) -> Option<Name> {
        self.with_peer(|peer, _| peer.chosen_name)
    }

    pub(crate) fn peer_name(&self) -> Name {
        self.with_peer(|peer, _| peer.name())
    }

    /// See `PeerMachine::moved_within_node`.
    pub(crate) fn moved_within_node(&self) -> Option<bool> {
        self.with_peer(|peer, _| peer.rules.moved_within_node())
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave();
    }
}
