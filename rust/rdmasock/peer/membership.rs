// SPDX-License-Identifier: GPL-2.0

//! A stream's membership of its peer.

use super::{Peer, PeerContext, Rules};
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Full, Relaxed, Release};
use kernel::sync::Arc;
use knet::work::DelayedWork;
use proto::peer::{Handle, JoinError, Member, MemberId, MemberList, Name, PeerCommand};
use proto::settings::PeerSettings;
use proto::time::Time;

/// What a stream and its peer share without a lock, which keeps the peer's lock off the data path.
pub(crate) struct MemberShared {
    /// The stream's work item.
    work: Arc<DelayedWork>,
    /// When the link last gave a sign of life.
    heard: Atomic<u64>,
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

    fn all(&self) -> &[Member<MemberHandle>] {
        &self.0
    }

    fn all_mut(&mut self) -> &mut [Member<MemberHandle>] {
        &mut self.0
    }

    fn push(&mut self, member: Member<MemberHandle>) -> bool {
        self.0.push_within_capacity(member).is_ok()
    }

    fn remove(&mut self, index: usize) {
        let _ = self.0.remove(index);
    }
}

/// Membership of a peer, from a connect until its link is destroyed. Only making and dropping it
/// may sleep.
pub(crate) struct Membership {
    peer: Arc<Peer>,
    id: MemberId,
    shared: Arc<MemberShared>,
}

impl Membership {
    /// For a stream that connects to `port`, perhaps at `only` one address. The peer's commands wake `work`.
    pub(super) fn new(
        peer: Arc<Peer>,
        work: Arc<DelayedWork>,
        port: u16,
        only: Option<IpAddr>,
    ) -> Result<Self> {
        let shared = MemberShared {
            work,
            heard: Atomic::new(0),
            notified: Atomic::new(0),
        };
        let (shared, mut larger) = (Arc::new(shared, GFP_KERNEL_ACCOUNT)?, Members::default());
        loop {
            let joined = peer.drive(|rules, cx| {
                let room = rules.member_list().make_room(&mut larger);
                room.map(|()| {
                    rules
                        .join(cx.now, MemberHandle(shared.clone()), port)
                        .inspect(|id| rules.confine(*id, only))
                })
            });
            match joined {
                Ok(Ok(id)) => return Ok(Self { peer, id, shared }),
                Ok(Err(JoinError::Aborted)) => return Err(ECONNABORTED),
                Ok(Err(JoinError::NoMemory)) => return Err(ENOMEM),
                Err(capacity) => larger.0 = KVVec::with_capacity(capacity, GFP_KERNEL_ACCOUNT)?,
            }
        }
    }

    /// Notes when the link last gave a sign of life.
    pub(crate) fn set_heard(&self, time: Time) {
        self.shared.heard.store(time.0, Relaxed);
    }

    /// Ends the membership, if that has not been done.
    pub(crate) fn leave(&self) {
        self.report(Rules::leave);
    }

    /// Tells the peer something about this member.
    pub(crate) fn report<R>(
        &self,
        f: impl FnOnce(&mut Rules, &mut PeerContext<'_>, MemberId) -> R,
    ) -> R {
        self.peer.drive(|rules, cx| f(rules, cx, self.id))
    }

    /// The peer's settings and its command, if it has notified us since the last call.
    pub(crate) fn take_command(&self) -> Option<(PeerSettings, Option<PeerCommand>)> {
        (self.shared.notified.xchg(0, Full) != 0).then(|| {
            let rules = &mut self.peer.state.lock().rules;
            (*rules.settings(), rules.take_command(self.id))
        })
    }

    pub(crate) fn settings(&self) -> PeerSettings {
        *self.peer.state.lock().rules.settings()
    }

    /// The name that an operator gave the peer. An implicit one has none.
    pub(crate) fn chosen_name(&self) -> Option<Name> {
        self.peer.state.lock().chosen_name
    }

    pub(crate) fn peer_name(&self) -> Name {
        self.peer.state.lock().name()
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave();
    }
}
