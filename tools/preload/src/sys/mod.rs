// SPDX-License-Identifier: GPL-2.0

//! Safe forms of the calls that a replacement needs. None comes back into this library.

mod address;
mod fd;
mod thread;

use std::io;

use libc::c_int;

pub use address::read_address;
pub use fd::{epoll, socket, Fd, Identity, Value};
pub use thread::{at_fork, set_errno, Undisturbed};

pub fn check(result: c_int) -> io::Result<c_int> {
    if result == -1 {
        return Err(io::Error::last_os_error());
    }
    Ok(result)
}
