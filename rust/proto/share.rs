// SPDX-License-Identifier: GPL-2.0

//! Sharing a limit among users, or among remote nodes, however many they turn out to be.

/// Who a socket belongs to. No caller's connects can keep another's waiting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Caller {
    /// The kernel, which comes first.
    Kernel,
    /// The user with this id.
    User(u32),
}

/// An owner may hold so many times what it leaves free.
const GREED: usize = 7;

/// Whether one owner may hold `own` bytes, if that leaves `free` bytes of the limit. One owner alone
/// gets seven eighths, and however much the others have taken, a newcomer finds room.
pub fn is_fair(own: usize, free: usize) -> bool {
    own <= free.saturating_mul(GREED)
}

/// The same for memory whose size a remote node has chosen. Past three quarters of the `limit`
/// that is only for a node which has little.
pub fn may_claim(own: usize, free: usize, limit: usize) -> bool {
    free >= limit / 4 || own.saturating_mul(GREED) <= free
}
