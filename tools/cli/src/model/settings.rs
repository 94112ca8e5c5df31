// SPDX-License-Identifier: GPL-2.0

//! A peer's settings. One that is absent is left as it is, or at its default.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr};
use std::str::FromStr;

use serde::Serialize;

use super::dialect::{check_buffers, parse_buffer_size, parse_buffers};
use super::{Host, Invalid, Milliseconds, RailChoice, Timer};
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::uapi::{peer, Dialect};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, clap::Args)]
#[group(skip)]
pub struct Settings {
    /// Interval between heartbeats, such as 500ms
    #[arg(long = "heartbeat", value_name = "TIME|off", value_parser = Timer::HEARTBEAT.parser())]
    pub heartbeat_ms: Option<u32>,
    /// How long the server may be silent before it is lost
    #[arg(long = "death-timeout", value_name = "TIME", value_parser = Timer::DEATH.parser())]
    pub death_timeout_ms: Option<u32>,
    /// How long a connect waits through a failover
    #[arg(long = "connect-timeout", value_name = "TIME", value_parser = Timer::CONNECT.parser())]
    pub connect_timeout_ms: Option<u32>,
    /// First pause between connect attempts
    #[arg(long = "backoff-min", value_name = "TIME", value_parser = Timer::BACKOFF_MIN.parser())]
    pub backoff_min_ms: Option<u32>,
    /// Longest pause between connect attempts
    #[arg(long = "backoff-max", value_name = "TIME", value_parser = Timer::BACKOFF_MAX.parser())]
    pub backoff_max_ms: Option<u32>,
    /// How long the first address must stay healthy before new connects return to it
    #[arg(long = "failback", value_name = "TIME|never", value_parser = Timer::FAILBACK.parser())]
    pub failback_ms: Option<u32>,
    /// Its option may be a host name, so the command resolves that and fills this in.
    #[arg(skip)]
    pub source: Option<Source>,
    /// Type of service; 0 leaves it to the device
    #[arg(long, value_name = "N", value_parser = Settings::parse_tos)]
    pub tos: Option<u8>,
    /// Wire format of new links, native by default; a BeeGFS server needs beegfs, or auto for either
    #[arg(long, value_name = "auto|native|beegfs")]
    pub dialect: Option<Dialect>,
    /// Number of buffers in the BeeGFS dialect, as its connRDMABufNum
    #[arg(long, value_name = "N", value_parser = parse_buffers)]
    pub buffers: Option<u32>,
    /// Size of each, as its connRDMABufSize: 8192, 64KiB, 1MiB
    #[arg(long, value_name = "BYTES", value_parser = parse_buffer_size)]
    pub buffer_size: Option<u32>,
    /// Local ports to use: all that reach the server (auto, the default), only the route's (off), or a list such as eth0,eth1
    #[arg(long, value_name = "auto|off|INTERFACES")]
    pub rails: Option<RailChoice>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Source<A = IpAddr> {
    None,
    Address(A),
}

/// Makes settings from two others, field by field.
macro_rules! combine {
    ($a:ident, $b:ident => $value:expr) => {
        combine!($a, $b => $value; heartbeat_ms death_timeout_ms connect_timeout_ms backoff_min_ms backoff_max_ms failback_ms source tos dialect buffers buffer_size rails)
    };
    ($a:ident, $b:ident => $value:expr; $($field:ident)*) => {
        Settings { $($field: { let ($a, $b) = ($a.$field.as_ref(), $b.$field.as_ref()); $value.cloned() }),* }
    };
}

impl Settings {
    pub fn parse_tos(text: &str) -> Result<u8, Invalid> {
        let text = text.trim().to_lowercase();
        let parsed = text
            .strip_prefix("0x")
            .map_or_else(|| text.parse(), |hex| u8::from_str_radix(hex, 16));
        parsed.map_err(|_| Invalid::Tos)
    }

    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        let source = attributes
            .get::<IpAddr>(peer::SOURCE)?
            .filter(|address| !address.is_unspecified());
        Ok(Self {
            heartbeat_ms: attributes.get(peer::HEARTBEAT_MS)?,
            death_timeout_ms: attributes.get(peer::DEATH_MS)?,
            connect_timeout_ms: attributes.get(peer::CONNECT_MS)?,
            backoff_min_ms: attributes.get(peer::BACKOFF_MIN_MS)?,
            backoff_max_ms: attributes.get(peer::BACKOFF_MAX_MS)?,
            failback_ms: attributes.get(peer::FAILBACK_MS)?,
            source: Some(source.map_or(Source::None, Source::Address)),
            tos: attributes.get(peer::TOS)?,
            dialect: attributes.get(peer::DIALECT)?,
            buffers: attributes.get(peer::BUFFERS)?,
            buffer_size: attributes.get(peer::BUFFER_SIZE)?,
            rails: RailChoice::decode(attributes)?,
        })
    }

    pub fn encode(&self, mut request: Request) -> Request {
        for (timer, time) in self.timers() {
            request = request.bytes(timer.attribute, time.to_ne_bytes());
        }
        request = match self.source {
            Some(Source::Address(address)) => request.address(peer::SOURCE, address),
            Some(Source::None) => request.address(peer::SOURCE, Ipv4Addr::UNSPECIFIED.into()),
            None => request,
        };
        if let Some(rails) = &self.rails {
            request = rails.encode(request);
        }
        let dialect = self.dialect.map(u32::from);
        request
            .optional(peer::TOS, self.tos.map(|tos| [tos]))
            .optional(peer::DIALECT, dialect.map(u32::to_ne_bytes))
            .optional(peer::BUFFERS, self.buffers.map(u32::to_ne_bytes))
            .optional(peer::BUFFER_SIZE, self.buffer_size.map(u32::to_ne_bytes))
    }

    /// These settings, with the gaps filled from `defaults`.
    pub fn or(&self, defaults: &Self) -> Self {
        let given = self;
        combine!(given, defaults => given.or(defaults))
    }

    /// Those of these settings that `other` does not share.
    pub fn unlike(&self, other: &Self) -> Self {
        let own = self;
        combine!(own, other => own.filter(|_| own != other))
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if let (Some(count), Some(size)) = (self.buffers, self.buffer_size) {
            check_buffers(count, size)?;
        }
        match (self.backoff_min_ms, self.backoff_max_ms) {
            (Some(min), Some(max)) if min > max => Err(Invalid::Backoff(
                Milliseconds(min.into()),
                Milliseconds(max.into()),
            )),
            _ => Ok(()),
        }
    }

    /// Whether a module that has these `defaults` knows all that is given.
    pub fn check_supported(&self, defaults: &Self) -> Result<(), Invalid> {
        match (&self.rails, &defaults.rails) {
            (Some(_), None) => Err(Invalid::RailsUnsupported),
            _ => Ok(()),
        }
    }

    /// Each setting's name and value, as a user would write them.
    pub fn words(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.timers()
            .map(|(timer, time)| (timer.key, timer.show(time)))
            .chain(word("source", self.source))
            .chain(word("tos", self.tos))
            .chain(word("dialect", self.dialect))
            .chain(word("buffers", self.buffers))
            .chain(word("buffer-size", self.buffer_size))
            .chain(word("rails", self.rails.as_ref()))
    }

    fn timers(&self) -> impl Iterator<Item = (Timer, u32)> {
        let timers = [
            (Timer::HEARTBEAT, self.heartbeat_ms),
            (Timer::DEATH, self.death_timeout_ms),
            (Timer::CONNECT, self.connect_timeout_ms),
            (Timer::BACKOFF_MIN, self.backoff_min_ms),
            (Timer::BACKOFF_MAX, self.backoff_max_ms),
            (Timer::FAILBACK, self.failback_ms),
        ];
        timers
            .into_iter()
            .filter_map(|(timer, time)| Some((timer, time?)))
    }
}

fn word(key: &str, value: Option<impl ToString>) -> Option<(&str, String)> {
    value.map(|value| (key, value.to_string()))
}

impl FromStr for Source<Host> {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self::None);
        }
        text.parse().map(Self::Address)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("none"),
            Self::Address(address) => address.fmt(f),
        }
    }
}
