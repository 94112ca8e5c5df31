// SPDX-License-Identifier: GPL-2.0

//! Carries what a program has set on a socket over to its replacement.

use std::io;

use libc::*;

use crate::sys::{Fd, Value};

const SO_BUF_LOCK: c_int = 72;
const SOCK_SNDBUF_LOCK: c_int = 1;
const SOCK_RCVBUF_LOCK: c_int = 2;
const F_SETSIG: c_int = 10;
const F_GETSIG: c_int = 11;

/// IP_TOS overwrites SO_PRIORITY, so it comes first.
const CARRIED: [(c_int, &[c_int]); 4] = [
    (
        IPPROTO_IP,
        &[
            IP_TOS,
            IP_TTL,
            IP_FREEBIND,
            IP_TRANSPARENT,
            IP_BIND_ADDRESS_NO_PORT,
        ],
    ),
    (IPPROTO_IPV6, &[IPV6_V6ONLY, IPV6_TCLASS, IPV6_UNICAST_HOPS]),
    (
        SOL_SOCKET,
        &[
            SO_REUSEADDR,
            SO_REUSEPORT,
            SO_KEEPALIVE,
            SO_LINGER,
            SO_RCVTIMEO,
            SO_SNDTIMEO,
            SO_RCVLOWAT,
            SO_OOBINLINE,
            SO_DONTROUTE,
            SO_PRIORITY,
            SO_MARK,
            SO_BINDTODEVICE,
        ],
    ),
    (
        IPPROTO_TCP,
        &[
            TCP_NODELAY,
            TCP_CORK,
            TCP_USER_TIMEOUT,
            TCP_KEEPIDLE,
            TCP_KEEPINTVL,
            TCP_KEEPCNT,
            TCP_MAXSEG,
            TCP_QUICKACK,
            TCP_DEFER_ACCEPT,
            TCP_NOTSENT_LOWAT,
            TCP_CONGESTION,
        ],
    ),
];

/// The options in which a socket differs from a new one of its kind. Only these are carried, so
/// that one protocol's defaults do not become the other's settings.
pub struct Changed(Vec<(c_int, c_int, Value)>);

impl Changed {
    pub fn between(pristine: Fd, used: Fd) -> Self {
        let names = CARRIED
            .iter()
            .flat_map(|&(level, names)| names.iter().map(move |&name| (level, name)));
        let changed = names.filter_map(|(level, name)| {
            let value = used.option(level, name).ok()?;
            (value != pristine.option(level, name).ok()?).then_some((level, name, value))
        });
        Self(changed.collect())
    }

    pub fn apply(&self, new: Fd) -> io::Result<()> {
        for &(level, name, value) in &self.0 {
            match new.set_option(level, name, value) {
                // The program's own call has succeeded, and the option means nothing here.
                Err(error) if matches!(error.raw_os_error(), Some(ENOPROTOOPT | EOPNOTSUPP)) => {}
                result => result?,
            }
        }
        Ok(())
    }
}

/// Setting a buffer's size ends its tuning, so a size is carried only if the program set it.
pub fn carry_buffers(old: Fd, new: Fd) -> io::Result<()> {
    let locks = old.int_option(SOL_SOCKET, SO_BUF_LOCK)?;
    for (lock, name, forced) in [
        (SOCK_SNDBUF_LOCK, SO_SNDBUF, SO_SNDBUFFORCE),
        (SOCK_RCVBUF_LOCK, SO_RCVBUF, SO_RCVBUFFORCE),
    ] {
        if locks & lock != 0 {
            // The kernel reports twice what it was given.
            let size = old.int_option(SOL_SOCKET, name)?;
            new.set_option(SOL_SOCKET, name, (size / 2).into())?;
            if new.int_option(SOL_SOCKET, name)? < size {
                // A program that has since dropped its privilege gets the system's limit.
                let _ = new.set_option(SOL_SOCKET, forced, (size / 2).into());
            }
        }
    }
    Ok(())
}

/// Carries the target of SIGIO.
pub fn carry_owner(old: Fd, new: Fd) -> io::Result<()> {
    for (get, set) in [(F_GETOWN, F_SETOWN), (F_GETSIG, F_SETSIG)] {
        if let Some(value) = old.fcntl(get, 0).ok().filter(|&value| value != 0) {
            new.fcntl(set, value)?;
        }
    }
    Ok(())
}
