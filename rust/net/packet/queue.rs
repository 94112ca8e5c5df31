// SPDX-License-Identifier: GPL-2.0

//! A queue of packets that needs no memory of its own.

use super::OwnedSkBuff;
use core::ptr::{null_mut, NonNull};

/// First in, first out. It must not be dropped with interrupts off, unless it is empty.
///
/// # Examples
///
/// ```ignore
/// queue.push(packet);
/// while let Some(packet) = queue.pop() { /* ... */ }
/// ```
///
/// # Invariants
///
/// `ends` are the first and the last of `len` packets that this value owns. Each points to the next,
/// and the last to none.
#[derive(Default)]
pub struct PacketQueue {
    ends: Option<(NonNull<sys::sk_buff>, NonNull<sys::sk_buff>)>,
    len: usize,
}

// SAFETY: It owns its packets, which can be sent to another thread.
unsafe impl Send for PacketQueue {}

impl PacketQueue {
    /// How many packets there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Appends `packet`.
    pub fn push(&mut self, packet: OwnedSkBuff) {
        let new = packet.into_raw();
        // SAFETY: We own the new packet and the last.
        unsafe {
            *sys::rsk_skb_next(new.as_ptr()) = null_mut();
            if let Some((_, last)) = self.ends {
                *sys::rsk_skb_next(last.as_ptr()) = new.as_ptr();
            }
        }
        self.ends = Some((self.ends.map_or(new, |(first, _)| first), new));
        self.len += 1;
    }

    /// Takes the oldest packet.
    pub fn pop(&mut self) -> Option<OwnedSkBuff> {
        let (first, last) = self.ends?;
        // SAFETY: We own the first packet, which is then on no list.
        unsafe {
            let next = sys::rsk_skb_next(first.as_ptr()).replace(null_mut());
            (self.ends, self.len) = (NonNull::new(next).map(|next| (next, last)), self.len - 1);
            Some(OwnedSkBuff::from_raw(first))
        }
    }
}

impl Drop for PacketQueue {
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}
