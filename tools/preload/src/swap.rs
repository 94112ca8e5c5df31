// SPDX-License-Identifier: GPL-2.0

//! Replaces a socket under the program's descriptors.

use std::os::fd::OwnedFd;
use std::{fs, io};

use libc::{c_int, SOL_SOCKET};

use crate::options::{self, Changed};
use crate::sys::{self, Fd, Identity};
use crate::table::{self, Binding, Entry};

/// A new socket, set up like an old one. Until it is installed, the program sees no change.
pub struct Replacement {
    old: Fd,
    new: OwnedFd,
}

/// An old socket that is still open under another descriptor, here or in another process.
#[must_use]
pub struct Survivor {
    old: Identity,
    new: OwnedFd,
    binding: Binding,
}

impl Replacement {
    pub fn prepare(old: Fd, protocol: c_int) -> io::Result<Self> {
        let domain = old.int_option(SOL_SOCKET, libc::SO_DOMAIN)?;
        let pristine = sys::socket(domain, old.int_option(SOL_SOCKET, libc::SO_PROTOCOL)?)?;
        let changed = Changed::between((&pristine).into(), old);
        drop(pristine);

        let replacement = Self {
            old,
            new: sys::socket(domain, protocol)?,
        };
        let new = replacement.socket();
        // The same address in this thread's namespace could be another machine.
        if old.namespace()? != new.namespace()? {
            return Err(io::Error::from_raw_os_error(libc::EXDEV));
        }
        changed.apply(new)?;
        options::carry_buffers(old, new)?;
        options::carry_owner(old, new)?;
        Ok(replacement)
    }

    pub fn socket(&self) -> Fd {
        (&self.new).into()
    }

    /// `entry` is that of the old socket's descriptor.
    pub fn install(self, entry: &mut Entry, binding: Binding) -> io::Result<Option<Survivor>> {
        let old = self.old.identity()?;
        let flags = self.old.fcntl(libc::F_GETFL, 0)?;

        // Epoll reports an idle socket as hung up until its last descriptor closes. That shows
        // whether there are duplicates, without a search of every descriptor on every connect.
        let witness = sys::epoll()?;
        Fd::from(&witness).watch(self.old, libc::epoll_event { events: 0, u64: 0 })?;

        redirect(self.old, entry, self.socket(), binding)?;
        // O_ASYNC notes the descriptor that it is set through, for the signal to name.
        self.old.fcntl(libc::F_SETFL, flags)?;

        let survives = Fd::from(&witness).poll(libc::POLLIN)? != 0;
        Ok(survives.then_some(Survivor {
            old,
            new: self.new,
            binding,
        }))
    }
}

impl Survivor {
    /// Replaces this process's duplicates. It takes their locks, so the caller must hold none.
    pub fn replace_duplicates(self) -> io::Result<()> {
        // Without /proc they cannot be found. They stay unconnected, and so carry no data.
        let Ok(descriptors) = fs::read_dir("/proc/thread-self/fd") else {
            return Ok(());
        };
        let is_duplicate = |fd: Fd| fd.identity().is_ok_and(|identity| identity == self.old);
        let numbers =
            descriptors.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        for fd in numbers.map(Fd).filter(|&fd| is_duplicate(fd)) {
            table::with(fd, |entry| {
                // Another thread may have reused the number while this one waited for the lock.
                if !is_duplicate(fd) {
                    return Ok(());
                }
                redirect(fd, entry, (&self.new).into(), self.binding)
            })?;
        }
        Ok(())
    }
}

fn redirect(fd: Fd, entry: &mut Entry, new: Fd, binding: Binding) -> io::Result<()> {
    let identity = new.identity()?;
    // Epoll knows a registration by its file and its number, so only a live one can be removed.
    entry
        .watches
        .retain(|watch| watch.epoll.unwatch(fd).is_ok());
    let redirected = fd.redirect(new);
    if redirected.is_ok() {
        entry.socket = Some((identity, binding));
    }
    let watched = entry
        .watches
        .iter()
        .map(|watch| watch.epoll.watch(fd, watch.event));
    watched.fold(redirected, Result::and)
}
