// SPDX-License-Identifier: GPL-2.0

//! Generic netlink, for any family.

mod attributes;
mod family;
mod request;
mod socket;

use std::{fmt, io};

use netlink_packet_core::{DecodeError, EncodeError};

pub use attributes::{Attribute, Attributes, Decode};
pub use family::Family;
pub use request::{Request, VERSION};
pub use socket::{Message, NetlinkSocket};

#[derive(Debug, thiserror::Error)]
pub enum NetlinkError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("netlink: {0}")]
    Io(#[from] io::Error),
    #[error("cannot make the request: {0}")]
    Encode(#[from] EncodeError),
    #[error("the kernel's answer is malformed: {0}")]
    Malformed(#[from] DecodeError),
    #[error("the kernel's answer lacks {0}")]
    Missing(&'static str),
    #[error("the kernel's answer has a malformed {0}")]
    Attribute(&'static str),
    #[error("the list kept changing while it was read; try again")]
    Unsteady,
    #[error(
        "the loaded rdmasock module is too old for this; reboot, or unload it and load the new one"
    )]
    UnknownCommand,
}

impl NetlinkError {
    pub fn errno(&self) -> Option<i32> {
        match self {
            Self::Refused(refusal) => Some(refusal.errno),
            Self::Io(error) => error.raw_os_error(),
            _ => None,
        }
    }
}

/// The kernel's error, with what its extended ack adds.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub struct Refusal {
    pub errno: i32,
    pub message: Option<String>,
    pub attribute: Option<&'static str>,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errno = io::Error::from_raw_os_error(self.errno);
        match &self.message {
            Some(message) => write!(f, "{message}")?,
            None if self.errno == libc::EPERM => {
                write!(f, "{errno}; changes and pings need CAP_NET_ADMIN")?
            }
            None => write!(f, "{errno}")?,
        }
        match self.attribute {
            Some(attribute) => write!(f, " (attribute {attribute})"),
            None => Ok(()),
        }
    }
}
