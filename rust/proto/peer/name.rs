// SPDX-License-Identifier: GPL-2.0

//! A peer's name.

use core::fmt::{self, Write};
use core::net::IpAddr;

/// A name that is safe to print: an operator's, or an implicit peer's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name {
    bytes: [u8; Self::MAX_LEN],
    len: u8,
}

impl Name {
    /// The longest name.
    pub const MAX_LEN: usize = 63;

    /// Reads a name that an operator may give to a peer.
    pub fn chosen(text: &[u8]) -> Option<Self> {
        let allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
        let valid = text.first()?.is_ascii_alphanumeric() && text.iter().all(allowed);
        let text = core::str::from_utf8(text).ok()?;
        (valid && text.parse::<IpAddr>().is_err()).then(|| Self::format(text))?
    }

    /// Reads the name of any peer.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let address = core::str::from_utf8(text).ok()?.parse::<IpAddr>();
        match address {
            Ok(address) => Some(Self::implicit(address.to_canonical())),
            Err(_) => Self::chosen(text),
        }
    }

    /// The name of the implicit peer for `address`.
    pub fn implicit(address: IpAddr) -> Self {
        // An address is at most 45 characters long.
        Self::format(address).unwrap_or(Self::EMPTY)
    }

    /// The name `PREFIX-NUMBER`, for a short prefix.
    pub fn numbered(prefix: &str, number: u64) -> Self {
        Self::format(format_args!("{prefix}-{number}")).unwrap_or(Self::EMPTY)
    }

    /// The name as text.
    pub fn as_str(&self) -> &str {
        let bytes = self.bytes.get(..self.len.into()).unwrap_or_default();
        core::str::from_utf8(bytes).unwrap_or_default()
    }

    const EMPTY: Self = Self {
        bytes: [0; Self::MAX_LEN],
        len: 0,
    };

    fn format(value: impl fmt::Display) -> Option<Self> {
        let mut writer = NameWriter(Self::EMPTY);
        write!(writer, "{value}").ok().map(|()| writer.0)
    }
}

struct NameWriter(Name);

impl Write for NameWriter {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let start = usize::from(self.0.len);
        let room = self.0.bytes.get_mut(start..start + text.len());
        room.ok_or(fmt::Error)?.copy_from_slice(text.as_bytes());
        self.0.len += text.len() as u8;
        Ok(())
    }
}
