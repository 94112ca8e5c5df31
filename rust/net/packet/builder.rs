// SPDX-License-Identifier: GPL-2.0

//! Making a TCP packet, and giving it to the stack as if an interface had received it.

use super::OwnedSkBuff;
use crate::context::NoSoftirqs;
use crate::namespace::Net;
use crate::neighbour::HardwareAddress;
use crate::socket::Fragment;
use crate::tcp::TcpSock;
use core::net::IpAddr;
use core::ptr::NonNull;
use kernel::page::PAGE_SIZE;
use kernel::prelude::*;
use kernel::sync::rcu;

/// A payload up to this long goes in with the headers.
const INLINE_PAYLOAD: usize = 1024;

/// How a packet seems to arrive.
#[derive(Clone, Copy)]
pub struct Ingress {
    /// The index of the interface.
    pub interface: u32,
    /// The sender's hardware address.
    pub sender: HardwareAddress,
    /// Its destination, if this very node has sent it. Such a packet must come with its route.
    pub looped: Option<IpAddr>,
}

/// A page that bytes are being copied to.
///
/// # Invariants
///
/// This value holds the only reference to `page`, of which `len` bytes are filled.
struct OpenPage {
    page: NonNull<sys::page>,
    len: usize,
}

impl Drop for OpenPage {
    fn drop(&mut self) {
        // SAFETY: This is the reference of the invariant.
        unsafe { sys::rsk_put_page(self.page.as_ptr()) };
    }
}

/// A packet that is being filled. None of its methods sleeps.
///
/// # Examples
///
/// ```ignore
/// let mut packet = PacketBuilder::new(sock, ip_header, tcp_header, payload.len())?;
/// packet.copy(payload)?;
/// packet.deliver(&net, &ingress, mss)?;
/// ```
pub struct PacketBuilder {
    packet: OwnedSkBuff,
    open: Option<OpenPage>,
    flags: sys::gfp_t,
    ipv6: bool,
    payload: usize,
    /// How much of the payload has yet to be added.
    left: usize,
}

// SAFETY: It owns its packet and its page, which belong to no thread.
unsafe impl Send for PacketBuilder {}

impl PacketBuilder {
    /// A packet for `sock` with these headers, which so much `payload` will follow.
    pub fn new(sock: &TcpSock, ip: &[u8], tcp: &[u8], payload: usize) -> Result<Self> {
        let flags = sock.packet_flags();
        let inline = if payload <= INLINE_PAYLOAD {
            payload
        } else {
            0
        };
        let size = u32::try_from(ip.len() + tcp.len() + inline)?.saturating_add(sys::LL_MAX_HEADER);
        // SAFETY: The new packet is ours, and has room for a link's header and for these two.
        let packet = unsafe {
            let skb = NonNull::new(sys::rsk_alloc_skb(size, flags)).ok_or(ENOMEM)?;
            sys::rsk_skb_reserve(skb.as_ptr(), sys::LL_MAX_HEADER as c_int);
            for header in [ip, tcp] {
                sys::rsk_skb_put_data(skb.as_ptr(), header.as_ptr().cast(), header.len() as u32);
            }
            OwnedSkBuff::from_raw(skb)
        };
        Ok(Self {
            packet,
            open: None,
            flags,
            ipv6: ip.first().is_some_and(|first| first >> 4 == 6),
            payload,
            left: payload,
        })
    }

    /// Adds a copy of `bytes`.
    pub fn copy(&mut self, mut bytes: &[u8]) -> Result {
        self.left = self.left.checked_sub(bytes.len()).ok_or(EMSGSIZE)?;
        if self.payload <= INLINE_PAYLOAD {
            // SAFETY: The packet is ours and has no fragment, and `new` made room for this payload.
            unsafe {
                sys::rsk_skb_put_data(
                    self.packet.as_ptr(),
                    bytes.as_ptr().cast(),
                    bytes.len() as u32,
                )
            };
            return Ok(());
        }
        while !bytes.is_empty() {
            let open = match &mut self.open {
                Some(open) => open,
                none => {
                    // SAFETY: These flags give a page that is always mapped.
                    let page = NonNull::new(unsafe { sys::rsk_alloc_page(self.flags) });
                    none.insert(OpenPage {
                        page: page.ok_or(ENOMEM)?,
                        len: 0,
                    })
                }
            };
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(PAGE_SIZE - open.len));
            // SAFETY: The page is ours alone, and has room for `part`.
            unsafe {
                let room = sys::rsk_page_address(open.page.as_ptr())
                    .cast::<u8>()
                    .add(open.len);
                room.copy_from_nonoverlapping(part.as_ptr(), part.len());
            }
            open.len += part.len();
            if open.len == PAGE_SIZE {
                self.close_page()?;
            }
        }
        Ok(())
    }

    /// Whether the next `len` bytes can be a fragment, with places left to copy all that follows.
    pub fn takes_fragment(&self, len: usize) -> bool {
        let used = self.fragments() + usize::from(self.open.is_some());
        self.payload > INLINE_PAYLOAD
            && used + 1 + self.left.saturating_sub(len).div_ceil(PAGE_SIZE)
                <= sys::RSK_MAX_SKB_FRAGS
    }

    /// Adds `fragment`, and charges the packet for its bytes alone. TCP sizes its window by what the
    /// first packets cost, and drops later ones that cost more for each byte.
    pub fn attach(&mut self, fragment: Fragment) -> Result {
        let size = fragment.size();
        if !self.takes_fragment(size) {
            return Err(EMSGSIZE);
        }
        self.left = self.left.checked_sub(size).ok_or(EMSGSIZE)?;
        self.close_page()?;
        let (page, offset) = fragment.into_raw();
        // SAFETY: The packet is ours and has a place left. It takes over the reference.
        unsafe {
            sys::rsk_skb_add_rx_frag(
                self.packet.as_ptr(),
                page,
                offset as c_int,
                size as c_int,
                size as u32,
            )
        };
        Ok(())
    }

    /// Has the stack take the packet, with its checksum verified. It
    /// stands for segments that had `segment_size` bytes each, unless that is zero.
    pub fn deliver(mut self, net: &Net, ingress: &Ingress, segment_size: u16) -> Result {
        let Ingress {
            interface,
            sender,
            looped,
        } = ingress;
        self.close_page()?;
        let (protocol, kind) = match self.ipv6 {
            true => (sys::ETH_P_IPV6, sys::SKB_GSO_TCPV6),
            false => (sys::ETH_P_IP, sys::SKB_GSO_TCPV4),
        };
        let (_rcu, _softirqs) = (rcu::read_lock(), NoSoftirqs::new());
        // SAFETY: RCU keeps the device. The packet is ours until the last call takes it, and has room
        // for any link's header. `sender` is as long as any hardware address, and the route comes with a reference.
        unsafe {
            let device = NonNull::new(sys::dev_get_by_index_rcu(net.as_ptr(), *interface as i32))
                .ok_or(ENODEV)?;
            if let Some(ip) = looped {
                sys::rsk_skb_dst_set(
                    self.packet.as_ptr(),
                    crate::route::RouteKey::to(*ip).look_up(net)?.0,
                );
            }
            let skb = self.packet.into_raw().as_ptr();
            if (1..self.payload).contains(&segment_size.into()) {
                let shared = sys::rsk_skb_shinfo(skb);
                ((*shared).gso_type, (*shared).gso_size) = (kind as c_uint, segment_size);
                (*shared).gso_segs = self.payload.div_ceil(segment_size.into()) as u16;
            }
            sys::rsk_skb_received_by(
                skb,
                device.as_ptr(),
                protocol as u16,
                sender.as_ptr().cast(),
            );
            sys::netif_receive_skb(skb);
        }
        Ok(())
    }

    fn fragments(&self) -> usize {
        // SAFETY: The packet is valid, and so has its shared part.
        unsafe { (*sys::rsk_skb_shinfo(self.packet.as_ptr())).nr_frags }.into()
    }

    fn close_page(&mut self) -> Result {
        let Some(open) = self.open.take() else {
            return Ok(());
        };
        if self.fragments() == sys::RSK_MAX_SKB_FRAGS {
            return Err(EMSGSIZE);
        }
        let open = core::mem::ManuallyDrop::new(open);
        // SAFETY: The packet is ours and has a place left. It takes over the reference.
        unsafe {
            sys::rsk_skb_add_rx_frag(
                self.packet.as_ptr(),
                open.page.as_ptr(),
                0,
                open.len as c_int,
                PAGE_SIZE as u32,
            );
        }
        Ok(())
    }
}
