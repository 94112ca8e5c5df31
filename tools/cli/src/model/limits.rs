// SPDX-License-Identifier: GPL-2.0

//! What users and remote nodes may make this node hold.

use std::fmt;

use serde::Serialize;

use super::Invalid;
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::uapi::{command, limits};

/// Those that are absent stay as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, clap::Args)]
pub struct Limits {
    /// The memory that one unprivileged user's sockets may pin, such as 512MiB
    #[arg(long = "user-memory", value_name = "SIZE", value_parser = parse_memory)]
    pub user_memory_mb: Option<u32>,
    /// The same for all that root's and the kernel's listeners accept; auto for a quarter of memory
    #[arg(long = "listener-memory", value_name = "SIZE|auto", value_parser = parse_listener_memory)]
    pub listener_memory_mb: Option<u32>,
    /// The most implicit peers of one user in one network namespace
    #[arg(long, value_name = "N", value_parser = parse_peer_count)]
    pub implicit_peers: Option<u32>,
}

/// Gives MiB. A bare number could be meant as that or as bytes, so it is refused.
pub fn parse_memory(text: &str) -> Result<u32, Invalid> {
    let text = text.trim().to_lowercase();
    let (digits, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit: u32 = match unit {
        "m" | "mib" => 1,
        "g" | "gib" => 1 << 10,
        _ => return Err(Invalid::Memory),
    };
    let number = digits.trim().parse().ok();
    number
        .and_then(|number| unit.checked_mul(number))
        .ok_or(Invalid::Memory)
}

pub fn parse_listener_memory(text: &str) -> Result<u32, Invalid> {
    match text.trim().eq_ignore_ascii_case("auto") {
        true => Ok(0),
        false => Some(parse_memory(text)?)
            .filter(|size| *size != 0)
            .ok_or(Invalid::Memory),
    }
}

pub fn parse_peer_count(text: &str) -> Result<u32, Invalid> {
    (text.trim().parse().ok().filter(|count| *count != 0)).ok_or(Invalid::PeerCount)
}

impl Limits {
    /// Each with its option, and its value as that takes it.
    pub fn named(&self) -> [(&'static str, Option<String>); 3] {
        let size = |mebibytes| format!("{mebibytes}MiB");
        let size_or_auto = |mebibytes| {
            if mebibytes == 0 {
                "auto".to_owned()
            } else {
                size(mebibytes)
            }
        };
        [
            ("user-memory", self.user_memory_mb.map(size)),
            ("listener-memory", self.listener_memory_mb.map(size_or_auto)),
            (
                "implicit-peers",
                self.implicit_peers.map(|count| count.to_string()),
            ),
        ]
    }

    /// These, with those of `other` where they have none.
    pub fn or(self, other: Self) -> Self {
        Self {
            user_memory_mb: self.user_memory_mb.or(other.user_memory_mb),
            listener_memory_mb: self.listener_memory_mb.or(other.listener_memory_mb),
            implicit_peers: self.implicit_peers.or(other.implicit_peers),
        }
    }

    pub fn request(&self) -> Request {
        Request::new(command::LIMITS_SET)
            .optional(
                limits::USER_MEMORY_MB,
                self.user_memory_mb.map(u32::to_ne_bytes),
            )
            .optional(
                limits::LISTENER_MEMORY_MB,
                self.listener_memory_mb.map(u32::to_ne_bytes),
            )
            .optional(
                limits::IMPLICIT_PEERS,
                self.implicit_peers.map(u32::to_ne_bytes),
            )
    }
}

/// The options of `limits set`.
impl fmt::Display for Limits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.named().iter()).try_for_each(|(option, value)| {
            value
                .iter()
                .try_for_each(|value| write!(f, " --{option} {value}"))
        })
    }
}

/// What the module reports.
#[derive(Debug, Serialize)]
pub struct LimitsReport {
    #[serde(flatten)]
    pub limits: Limits,
    pub user_memory_hits: u64,
    pub listener_memory_hits: u64,
    pub implicit_peers_hits: u64,
    pub backlog_hits: u64,
}

impl LimitsReport {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            limits: Limits {
                user_memory_mb: attributes.get(limits::USER_MEMORY_MB)?,
                listener_memory_mb: attributes.get(limits::LISTENER_MEMORY_MB)?,
                implicit_peers: attributes.get(limits::IMPLICIT_PEERS)?,
            },
            user_memory_hits: attributes.require(limits::USER_MEMORY_HITS)?,
            listener_memory_hits: attributes.require(limits::LISTENER_MEMORY_HITS)?,
            implicit_peers_hits: attributes.require(limits::IMPLICIT_PEERS_HITS)?,
            backlog_hits: attributes.require(limits::BACKLOG_HITS)?,
        })
    }

    /// Each limit's name, its value, and how often it has been hit.
    pub fn rows(&self) -> impl Iterator<Item = (&'static str, Option<String>, u64)> {
        let hits = [
            self.user_memory_hits,
            self.listener_memory_hits,
            self.implicit_peers_hits,
            self.backlog_hits,
        ];
        let limits = self.limits.named().into_iter().chain([("backlog", None)]);
        limits
            .zip(hits)
            .map(|((name, value), hits)| (name, value, hits))
    }
}
