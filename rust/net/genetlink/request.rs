// SPDX-License-Identifier: GPL-2.0

//! Reading a request, and answering it.

use super::message::{Envelope, Message, Packet};
use super::{Command, Family};
use crate::namespace::Net;
use core::marker::PhantomData;
use core::ptr::null;
use kernel::error::{from_result, to_result};
use kernel::prelude::*;
use kernel::sync::aref::ARef;

const ATTRIBUTE_HEADER_LEN: usize = size_of::<sys::nlattr>();
/// The netlink header and the generic one.
const HEADERS_LEN: usize = size_of::<sys::nlmsghdr>() + size_of::<sys::genlmsghdr>();

/// Why a request failed, for the extended acknowledgement.
///
/// # Examples
///
/// ```ignore
/// return Err(Failure::new(EBUSY, c"the peer is aborted"));
/// ```
pub struct Failure {
    error: Error,
    message: Option<&'static CStr>,
    /// Where the attribute at fault starts, among the request's attributes.
    offset: Option<usize>,
    missing: u32,
}

impl Failure {
    /// A failure of the request as a whole.
    pub fn new(error: Error, message: &'static CStr) -> Self {
        Self {
            message: Some(message),
            ..error.into()
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            error,
            message: None,
            offset: None,
            missing: 0,
        }
    }
}

/// An attribute that has passed its [`Rule`](super::Rule).
///
/// # Examples
///
/// ```ignore
/// if attribute.number() == 0 {
///     return Err(attribute.blame(EINVAL, c"it must not be zero"));
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Attribute<'a> {
    id: u32,
    offset: usize,
    /// Its payload.
    pub bytes: &'a [u8],
}

impl<'a> Attribute<'a> {
    /// Its value, if its rule is one of the integers.
    pub fn number(&self) -> u32 {
        match *self.bytes {
            [a] => a.into(),
            [a, b] => u16::from_ne_bytes([a, b]).into(),
            [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]),
            _ => 0,
        }
    }

    /// Its value without the final zero, if its rule is a string.
    pub fn text(&self) -> &'a [u8] {
        self.bytes.strip_suffix(&[0]).unwrap_or(self.bytes)
    }

    /// A failure that names this attribute.
    pub fn blame(&self, error: Error, message: &'static CStr) -> Failure {
        Failure {
            offset: Some(self.offset),
            ..Failure::new(error, message)
        }
    }
}

/// A request that is being handled.
///
/// # Examples
///
/// ```ignore
/// let port = request.require(A_PORT)?.number();
/// request.reply(|message| message.u32(A_PORT, port))?;
/// ```
///
/// # Invariants
///
/// `info` is valid for `'a`.
pub struct Request<'a> {
    info: *mut sys::genl_info,
    to: Envelope,
    attributes: &'a [u8],
    /// The sender's namespace.
    pub net: ARef<Net>,
}

impl<'a> Request<'a> {
    /// Every attribute of one type, in order.
    pub fn all(&self, id: u32) -> impl Iterator<Item = Attribute<'a>> {
        let (attributes, mut offset) = (self.attributes, 0);
        let next = move || {
            let [l0, l1, t0, t1] = *attributes.get(offset..)?.first_chunk()?;
            let len = usize::from(u16::from_ne_bytes([l0, l1]));
            let attribute = Attribute {
                id: u32::from(u16::from_ne_bytes([t0, t1])) & sys::NLA_TYPE_MASK as u32,
                offset,
                bytes: attributes.get(offset + ATTRIBUTE_HEADER_LEN..offset + len)?,
            };
            offset += len.next_multiple_of(ATTRIBUTE_HEADER_LEN);
            Some(attribute)
        };
        core::iter::from_fn(next).filter(move |attribute| attribute.id == id)
    }

    /// An optional attribute. If it is repeated, the last one counts.
    pub fn get(&self, id: u32) -> Option<Attribute<'a>> {
        self.all(id).last()
    }

    /// An attribute that must be there.
    pub fn require(&self, id: u32) -> Result<Attribute<'a>, Failure> {
        self.get(id).ok_or(Failure {
            missing: id,
            ..Failure::new(EINVAL, c"a required attribute is missing")
        })
    }

    /// Sends a reply with the attributes that `fill` adds.
    pub fn reply(&self, fill: impl FnOnce(&mut Message<'_>) -> Result) -> Result {
        let packet = Packet::new(sys::RSK_GENL_REPLY_LEN as usize, sys::RSK_GFP_KERNEL)?;
        // SAFETY: `info` is valid, and the reply takes over the new buffer.
        unsafe {
            Message::append(packet.as_ptr(), &self.to, fill)?;
            to_result(sys::rsk_genlmsg_reply(packet.into_raw(), self.info))
        }
    }
}

/// One page of a dump.
///
/// # Examples
///
/// ```ignore
/// for item in items_from(dump.cursor) {
///     dump.cursor = item.id;
///     dump.entry(|message| message.uint(A_ID, item.id))?;
/// }
/// ```
///
/// # Invariants
///
/// `skb` is valid and ours for `'a`.
pub struct Dump<'a> {
    skb: *mut sys::sk_buff,
    to: Envelope,
    has_entries: bool,
    _borrow: PhantomData<&'a mut sys::sk_buff>,
    /// The sender's namespace.
    pub net: ARef<Net>,
    /// Zero at first, and then as the page before left it.
    pub cursor: u64,
}

impl Dump<'_> {
    /// Adds an entry. Return its `EMSGSIZE` to be called again for a new page.
    pub fn entry(&mut self, fill: impl FnOnce(&mut Message<'_>) -> Result) -> Result {
        // SAFETY: By the invariant, `skb` is valid and nothing else uses it.
        unsafe { Message::append(self.skb, &self.to, fill) }.map(|()| self.has_entries = true)
    }
}

/// The command that a request gives, its sender's namespace, and the envelope for its answer.
///
/// # Safety
///
/// `header` is that of a request in progress, which came in `skb`.
unsafe fn route<F: Family>(
    skb: *const sys::sk_buff,
    header: *const sys::nlmsghdr,
    flags: u32,
) -> Result<(&'static Command, ARef<Net>, Envelope)> {
    // SAFETY: The core has checked that the generic header follows the netlink one. The
    // sender's socket keeps the namespace.
    let (to, net) = unsafe {
        let to = Envelope {
            family_id: (*header).nlmsg_type.into(),
            version: F::VERSION,
            port: sys::rsk_netlink_port(skb),
            sequence: (*header).nlmsg_seq,
            flags,
            command: (*header.add(1).cast::<sys::genlmsghdr>()).cmd,
        };
        (to, Net::try_get(sys::rsk_netlink_net(skb)))
    };
    let command = (F::COMMANDS.iter()).find(|command| command.id == to.command.into());
    Ok((command.ok_or(EOPNOTSUPP)?, net.ok_or(ENETDOWN)?, to))
}

/// # Safety
///
/// For generic netlink to call, as `doit`.
pub(super) unsafe extern "C" fn run<F: Family>(
    skb: *mut sys::sk_buff,
    info: *mut sys::genl_info,
) -> c_int {
    // SAFETY: The core has checked the message's length against its buffer.
    let message = unsafe {
        let header = (*info).nlhdr;
        core::slice::from_raw_parts(header.cast::<u8>(), (*header).nlmsg_len as usize)
    };
    let attributes = message.get(HEADERS_LEN..).unwrap_or_default();
    let handle = || {
        // SAFETY: The request is in progress.
        let (command, net, to) = unsafe { route::<F>(skb, (*info).nlhdr, 0) }?;
        command.run.ok_or(EOPNOTSUPP)?(&Request {
            info,
            to,
            attributes,
            net,
        })
    };
    let Err(failure) = handle() else { return 0 };
    let attribute = failure.offset.and_then(|offset| attributes.get(offset..));
    // SAFETY: The acknowledgement is ours to fill in, and the message is static.
    if let Some(ack) = unsafe { (*info).extack.as_mut() } {
        ack._msg = failure.message.map_or(null(), CStr::as_char_ptr);
        ack.bad_attr = attribute.map_or(null(), |bytes| bytes.as_ptr().cast());
        // SAFETY: The acknowledgement is valid.
        unsafe { sys::rsk_set_missing_attribute(ack, failure.missing as u16) };
    }
    failure.error.to_errno()
}

/// # Safety
///
/// For generic netlink to call, as `dumpit`.
pub(super) unsafe extern "C" fn dump<F: Family>(
    skb: *mut sys::sk_buff,
    callback: *mut sys::netlink_callback,
) -> c_int {
    // SAFETY: The dump is in progress; its buffer and its context are ours.
    from_result(|| unsafe {
        let (command, net, to) = route::<F>((*callback).skb, (*callback).nlh, sys::NLM_F_MULTI)?;
        let cursor = (&raw mut (*callback).__bindgen_anon_1).cast::<u64>();
        let mut dump = Dump {
            skb,
            to,
            has_entries: false,
            _borrow: PhantomData,
            net,
            cursor: cursor.read_unaligned(),
        };
        let result = command.dump.ok_or(EOPNOTSUPP)?(&mut dump);
        cursor.write_unaligned(dump.cursor);
        match result {
            // A positive number asks for another page.
            Err(EMSGSIZE) if dump.has_entries => Ok(1),
            result => result.map(|()| 0),
        }
    })
}
