// SPDX-License-Identifier: GPL-2.0

//! Building a message.

use core::fmt::{self, Write};
use core::marker::PhantomData;
use core::net::IpAddr;
use core::ptr::NonNull;
use kernel::error::to_result;
use kernel::prelude::*;

/// # Invariants
///
/// This value owns the buffer.
pub(super) struct Packet(NonNull<sys::sk_buff>);

impl Packet {
    pub(super) fn new(len: usize, gfp: sys::gfp_t) -> Result<Self> {
        // SAFETY: Always safe to call. INVARIANT: The buffer is new.
        let skb = unsafe { sys::rsk_genlmsg_new(len, gfp) };
        NonNull::new(skb).map(Self).ok_or(ENOMEM)
    }

    pub(super) fn as_ptr(&self) -> *mut sys::sk_buff {
        self.0.as_ptr()
    }

    pub(super) fn into_raw(self) -> *mut sys::sk_buff {
        core::mem::ManuallyDrop::new(self).as_ptr()
    }
}

impl Drop for Packet {
    fn drop(&mut self) {
        // SAFETY: We own it.
        unsafe { sys::rsk_nlmsg_free(self.as_ptr()) };
    }
}

/// Whom a message is for, and what it is.
pub(super) struct Envelope {
    pub(super) family_id: c_int,
    pub(super) version: u32,
    pub(super) port: u32,
    pub(super) sequence: u32,
    pub(super) flags: u32,
    pub(super) command: u8,
}

/// A message that attributes can be added to. Each call gives `EMSGSIZE` if
/// there is no room.
///
/// # Examples
///
/// ```ignore
/// message.u32(A_STATE, state)?;
/// message.nest(A_CAUSE, |nest| nest.text(A_CAUSE_TEXT, cause))?;
/// ```
///
/// # Invariants
///
/// Nothing else uses the buffer for `'a`.
pub struct Message<'a>(*mut sys::sk_buff, PhantomData<&'a mut sys::sk_buff>);

impl Message<'_> {
    /// Appends a whole message to `skb`, or nothing.
    ///
    /// # Safety
    ///
    /// `skb` is valid, and nothing else uses it.
    pub(super) unsafe fn append(
        skb: *mut sys::sk_buff,
        to: &Envelope,
        fill: impl FnOnce(&mut Message<'_>) -> Result,
    ) -> Result {
        // SAFETY: The caller guarantees sole use of a valid `skb`, and the header is in it.
        unsafe {
            let flags = to.flags as c_int;
            let header = sys::rsk_genlmsg_put(
                skb,
                to.port,
                to.sequence,
                to.family_id,
                to.version,
                flags,
                to.command,
            );
            if header.is_null() {
                return Err(EMSGSIZE);
            }
            fill(&mut Message(skb, PhantomData))
                .inspect(|()| sys::rsk_genlmsg_end(skb, header))
                .inspect_err(|_| sys::rsk_genlmsg_cancel(skb, header))
        }
    }

    /// Adds bytes.
    pub fn bytes(&mut self, id: u32, bytes: &[u8]) -> Result {
        let len = i16::try_from(bytes.len()).map_err(|_| EMSGSIZE)?;
        // SAFETY: The buffer is ours, and `bytes` is readable for `len`.
        to_result(unsafe { sys::nla_put(self.0, id as c_int, len.into(), bytes.as_ptr().cast()) })
    }

    /// Adds a flag, if it is set.
    pub fn flag(&mut self, id: u32, set: bool) -> Result {
        match set {
            true => self.bytes(id, &[]),
            false => Ok(()),
        }
    }

    /// Adds a `u32`.
    pub fn u32(&mut self, id: u32, value: u32) -> Result {
        self.bytes(id, &value.to_ne_bytes())
    }

    /// Adds a `uint`: four bytes, or eight if it needs them.
    pub fn uint(&mut self, id: u32, value: u64) -> Result {
        match u32::try_from(value) {
            Ok(short) => self.u32(id, short),
            Err(_) => self.bytes(id, &value.to_ne_bytes()),
        }
    }

    /// Adds an address: 4 or 16 bytes in network order.
    pub fn address(&mut self, id: u32, ip: IpAddr) -> Result {
        match ip {
            IpAddr::V4(ip) => self.bytes(id, &ip.octets()),
            IpAddr::V6(ip) => self.bytes(id, &ip.octets()),
        }
    }

    /// Adds a string, cut short if it is very long.
    pub fn text(&mut self, id: u32, value: impl fmt::Display) -> Result {
        let mut text = Text([0; 160], 0);
        write!(text, "{value}")?;
        self.bytes(id, &text.0[..=text.1])
    }

    /// Adds the attributes that `fill` adds, as a nest.
    pub fn nest(&mut self, id: u32, fill: impl FnOnce(&mut Self) -> Result) -> Result {
        // SAFETY: The buffer is ours.
        let start = NonNull::new(unsafe { sys::rsk_nla_nest_start(self.0, id as c_int) });
        let start = start.ok_or(EMSGSIZE)?;
        fill(self)?;
        // SAFETY: The nest was started in this buffer.
        unsafe { sys::rsk_nla_nest_end(self.0, start.as_ptr()) };
        Ok(())
    }
}

/// Some text and its length, which leaves room for a zero.
struct Text([u8; 160], usize);

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let len = text.len().min(self.0.len() - 1 - self.1);
        self.0[self.1..][..len].copy_from_slice(&text.as_bytes()[..len]);
        self.1 += len;
        Ok(())
    }
}
