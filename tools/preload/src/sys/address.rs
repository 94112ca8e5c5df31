// SPDX-License-Identifier: GPL-2.0

//! Socket addresses, to and from their C form.

use std::net::{SocketAddr, SocketAddrV6};
use std::{mem, ptr};

use libc::{c_int, in6_addr, in_addr, sa_family_t, sockaddr, sockaddr_in, sockaddr_in6, socklen_t};

/// Reads an IPv4 or IPv6 address of any length that the kernel would take.
///
/// # Safety
///
/// `address` is null or points to `length` readable bytes.
pub unsafe fn read_address(address: *const sockaddr, length: socklen_t) -> Option<SocketAddr> {
    let length = (length as usize).min(size_of::<sockaddr_in6>());
    if address.is_null() || length < size_of::<sockaddr_in>() {
        return None;
    }
    // SAFETY: All zeros is a valid `sockaddr_in6`, and `length` bytes fit both it and `address`.
    let v6 = unsafe {
        let mut v6: sockaddr_in6 = mem::zeroed();
        ptr::copy_nonoverlapping(address.cast::<u8>(), (&raw mut v6).cast(), length);
        v6
    };
    let port = u16::from_be(v6.sin6_port);
    match c_int::from(v6.sin6_family) {
        libc::AF_INET => {
            // SAFETY: `sockaddr_in` is the smaller of the two, and any bytes are valid for it.
            let v4: sockaddr_in = unsafe { mem::transmute_copy(&v6) };
            Some((v4.sin_addr.s_addr.to_ne_bytes(), port).into())
        }
        // The scope came later than the rest, and is still optional.
        libc::AF_INET6 if length >= mem::offset_of!(sockaddr_in6, sin6_scope_id) => {
            let scope = if length == size_of::<sockaddr_in6>() {
                v6.sin6_scope_id
            } else {
                0
            };
            Some(
                SocketAddrV6::new(v6.sin6_addr.s6_addr.into(), port, v6.sin6_flowinfo, scope)
                    .into(),
            )
        }
        _ => None,
    }
}

/// Gives `call` a pointer to the C form of `address`, and its length.
pub fn with_raw<T>(address: SocketAddr, call: impl FnOnce(*const sockaddr, socklen_t) -> T) -> T {
    match address {
        SocketAddr::V4(address) => {
            let raw = sockaddr_in {
                sin_family: libc::AF_INET as sa_family_t,
                sin_port: address.port().to_be(),
                sin_addr: in_addr {
                    s_addr: u32::from_ne_bytes(address.ip().octets()),
                },
                sin_zero: [0; 8],
            };
            call((&raw const raw).cast(), size_of_val(&raw) as socklen_t)
        }
        SocketAddr::V6(address) => {
            let raw = sockaddr_in6 {
                sin6_family: libc::AF_INET6 as sa_family_t,
                sin6_port: address.port().to_be(),
                sin6_flowinfo: address.flowinfo(),
                sin6_addr: in6_addr {
                    s6_addr: address.ip().octets(),
                },
                sin6_scope_id: address.scope_id(),
            };
            call((&raw const raw).cast(), size_of_val(&raw) as socklen_t)
        }
    }
}
