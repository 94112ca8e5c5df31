// SPDX-License-Identifier: GPL-2.0

//! Decides, at each call that names an address, which protocol the socket must have.

use std::io;
use std::net::SocketAddr;

use libc::{c_int, SOL_SOCKET};

use crate::config;
use crate::swap::{Replacement, Survivor};
use crate::sys::{Fd, Undisturbed};
use crate::table::{self, Binding, Entry};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transport {
    Tcp,
    Rdma,
}

impl Transport {
    /// `None` for anything but a stream socket of one of the two.
    fn of(fd: Fd) -> Option<Self> {
        let transport = match fd.int_option(SOL_SOCKET, libc::SO_PROTOCOL).ok()? {
            protocol if Some(protocol) == config::get().protocol => Self::Rdma,
            libc::IPPROTO_TCP | libc::IPPROTO_MPTCP => Self::Tcp,
            _ => return None,
        };
        (fd.int_option(SOL_SOCKET, libc::SO_TYPE).ok()? == libc::SOCK_STREAM).then_some(transport)
    }

    fn chosen(selected: bool) -> Self {
        if selected {
            Self::Rdma
        } else {
            Self::Tcp
        }
    }

    fn for_destination(remote: SocketAddr) -> Self {
        Self::chosen(config::get().selection.has_destination(remote))
    }

    fn for_listener(fd: Fd, local: SocketAddr) -> Self {
        let v6_only = fd
            .int_option(libc::IPPROTO_IPV6, libc::IPV6_V6ONLY)
            .is_ok_and(|on| on != 0);
        Self::chosen(config::get().selection.has_listener(local, v6_only))
    }

    fn protocol(self) -> io::Result<c_int> {
        match self {
            Self::Tcp => Ok(libc::IPPROTO_TCP),
            Self::Rdma => config::get()
                .protocol
                .ok_or_else(|| io::Error::from_raw_os_error(libc::EPROTONOSUPPORT)),
        }
    }
}

/// A socket that the program made as TCP, and that is not listening, connecting or connected.
struct Idle<'a> {
    fd: Fd,
    entry: &'a mut Entry,
    transport: Transport,
    local: SocketAddr,
    binding: Binding,
}

impl<'a> Idle<'a> {
    fn find(fd: Fd, entry: &'a mut Entry) -> Option<Self> {
        let transport = Transport::of(fd)?;
        if fd.poll(0).ok()? & libc::POLLHUP == 0 || fd.remote_address().is_ok() {
            return None;
        }
        let (identity, local) = (fd.identity().ok()?, fd.local_address().ok()?);
        let binding = match entry.socket {
            Some((known, binding)) if known == identity => binding,
            // A program that asks for rdmasock itself keeps it.
            _ if transport == Transport::Rdma => return None,
            _ if local.port() != 0 => Binding::ThisPort,
            _ if !local.ip().is_unspecified() => Binding::AnyPort,
            _ => Binding::None,
        };
        Some(Self {
            fd,
            entry,
            transport,
            local,
            binding,
        })
    }

    /// Gives the socket the `wanted` transport, and calls `bind` on whichever socket has it.
    fn convert(
        &mut self,
        wanted: Transport,
        binding: Binding,
        bind: impl FnOnce(Fd) -> io::Result<()>,
    ) -> io::Result<Option<Survivor>> {
        if wanted == self.transport {
            bind(self.fd)?;
            self.entry.socket = Some((self.fd.identity()?, binding));
            return Ok(None);
        }
        let replacement = Replacement::prepare(self.fd, wanted.protocol()?)?;
        bind(replacement.socket())?;
        replacement.install(self.entry, binding)
    }

    /// Binds at once on the likely transport. A later move could find the port taken, or the
    /// privilege to take it gone.
    fn bind(&mut self, local: SocketAddr) -> io::Result<Option<Survivor>> {
        let likely = Transport::for_listener(self.fd, local);
        let bind = |fd: Fd| fd.bind(local);
        if local.port() != 0 {
            return self.convert(likely, Binding::ThisPort, bind);
        }
        // This may be the source of a connect that stays on TCP, and so have no RDMA device.
        // If it is not, the listen or connect that follows fails.
        self.convert(likely, Binding::AnyPort, bind)
            .or_else(|error| match likely {
                Transport::Rdma => self.convert(Transport::Tcp, Binding::AnyPort, bind),
                Transport::Tcp => Err(error),
            })
    }
}

/// Runs `work` if `fd` is idle.
fn if_idle(fd: Fd, work: impl FnOnce(Idle) -> io::Result<Option<Survivor>>) -> io::Result<()> {
    let _undisturbed = Undisturbed::begin();
    let survivor = table::with(fd, |entry| Idle::find(fd, entry).map_or(Ok(None), work))?;
    survivor.map_or(Ok(()), Survivor::replace_duplicates)
}

pub enum Bind {
    Done,
    NotOurs,
}

pub fn bind(fd: Fd, local: SocketAddr) -> io::Result<Bind> {
    let mut outcome = Bind::NotOurs;
    if_idle(fd, |mut idle| {
        // A replacement would take the second bind that the kernel must refuse.
        if idle.binding != Binding::None && idle.local.port() != 0 {
            return Ok(None);
        }
        outcome = Bind::Done;
        idle.bind(local)
    })?;
    Ok(outcome)
}

pub fn before_listen(fd: Fd) -> io::Result<()> {
    // The port that listen would pick has a say.
    if_idle(fd, |mut idle| match idle.local.port() {
        0 => idle.bind(idle.local),
        _ => Ok(None),
    })?;
    if_idle(fd, |mut idle| {
        let (wanted, local) = (Transport::for_listener(fd, idle.local), idle.local);
        if wanted == idle.transport {
            return Ok(None);
        }
        // Even a port that the kernel picked must stay: the program may have announced it.
        idle.convert(wanted, idle.binding, |new| new.bind(local))
    })
}

pub fn before_connect(fd: Fd, remote: SocketAddr) -> io::Result<()> {
    let wanted = Transport::for_destination(remote);
    if Transport::of(fd).is_none_or(|transport| transport == wanted) {
        return Ok(());
    }
    if_idle(fd, |mut idle| {
        if wanted == idle.transport {
            return Ok(None);
        }
        let (mut local, binding) = (idle.local, idle.binding);
        idle.convert(wanted, binding, |new| match binding {
            Binding::None => Ok(()),
            Binding::ThisPort => new.bind(local),
            // Each protocol has its own ports, so the one that was picked may be taken here.
            Binding::AnyPort => new.bind(local).or_else(|_| {
                local.set_port(0);
                new.bind(local)
            }),
        })
    })
}

/// A send with MSG_FASTOPEN connects by itself. The error is TCP's own when Fast Open is turned
/// off, which programs answer with a plain connect.
pub fn before_fast_open(fd: Fd, remote: SocketAddr) -> io::Result<()> {
    if Transport::of(fd).is_some() && Transport::for_destination(remote) == Transport::Rdma {
        return Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP));
    }
    Ok(())
}
