// SPDX-License-Identifier: GPL-2.0

//! The setting that says which local ports a peer's links use.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use super::Invalid;
use crate::excerpt::excerpt;
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::uapi::{peer, Rails, MAX_RAILS};

pub const MAX_INTERFACE_LEN: usize = libc::IFNAMSIZ - 1;

/// Whoever writes one of these means a mode, and not an interface.
const MODE_WORDS: [&str; 9] = [
    "auto", "off", "on", "all", "none", "yes", "no", "true", "false",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RailChoice {
    /// Any but [`Rails::Listed`].
    Mode(Rails),
    /// The names of 1 to [`MAX_RAILS`] distinct interfaces.
    Listed(Vec<String>),
}

impl RailChoice {
    /// None if the module is too old for rails.
    pub fn decode(attributes: &Attributes) -> Result<Option<Self>, NetlinkError> {
        Ok(match attributes.get(peer::RAILS)? {
            Some(Rails::Listed) => Some(Self::Listed(attributes.all(peer::RAIL)?)),
            mode => mode.map(Self::Mode),
        })
    }

    pub fn encode(&self, request: Request) -> Request {
        let mode = match self {
            Self::Mode(mode) => *mode,
            Self::Listed(_) => Rails::Listed,
        };
        let request = request.bytes(peer::RAILS, u32::from(mode).to_ne_bytes());
        (self.interfaces().iter()).fold(request, |request, name| request.string(peer::RAIL, name))
    }

    pub fn interfaces(&self) -> &[String] {
        match self {
            Self::Mode(_) => &[],
            Self::Listed(names) => names,
        }
    }
}

impl FromStr for RailChoice {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        for mode in [Rails::Auto, Rails::Off] {
            if mode.to_string().eq_ignore_ascii_case(text.trim()) {
                return Ok(Self::Mode(mode));
            }
        }
        let mut names = Vec::new();
        for part in text.split(',') {
            let name = parse_interface(part.trim())?;
            if names.contains(&name) {
                return Err(Invalid::RepeatedInterface(name));
            }
            if names.len() == MAX_RAILS {
                return Err(Invalid::Rails);
            }
            names.push(name);
        }
        Ok(Self::Listed(names))
    }
}

/// The interface need not exist yet, so what is surely something else is refused here: a mode, a
/// count, an address, or a list with the wrong separator. The rest are the kernel's rules for a name.
fn parse_interface(name: &str) -> Result<String, Invalid> {
    let is_mode = MODE_WORDS
        .iter()
        .any(|word| word.eq_ignore_ascii_case(name));
    let is_number = name.chars().all(|c| c.is_ascii_digit());
    if name.is_empty() || is_mode || is_number || name.parse::<IpAddr>().is_ok() {
        return Err(Invalid::Rails);
    }
    let is_forbidden = |c: char| c.is_whitespace() || c.is_control() || "/:;".contains(c);
    if name.len() > MAX_INTERFACE_LEN || name.contains(is_forbidden) || [".", ".."].contains(&name)
    {
        return Err(Invalid::Interface(excerpt(name)));
    }
    Ok(name.to_owned())
}

impl fmt::Display for RailChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mode(mode) => mode.fmt(f),
            Self::Listed(names) => f.write_str(&names.join(",")),
        }
    }
}

impl Serialize for RailChoice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Mode(mode) => mode.serialize(serializer),
            Self::Listed(names) => names.serialize(serializer),
        }
    }
}
