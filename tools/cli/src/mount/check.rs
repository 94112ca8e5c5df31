// SPDX-License-Identifier: GPL-2.0

//! Finds a new mount's connections, and judges whether they are carried.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{fmt, fs, iter, process};

use crate::model::{run_number, Fallback, Ports, Selection, Socket};
use crate::netlink::NetlinkError;
use crate::output::cell;
use crate::uapi::Reason;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// How long a mount may take to make its first connection.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long its connections may take to get their links.
const LINK_TIMEOUT: Duration = Duration::from_secs(5);

/// How to tell the mount's connections from others.
pub enum Owner {
    /// Mounts of one server can share a connection, so an old one counts too.
    Kernel {
        ports: Selection,
        server: Option<IpAddr>,
    },
    /// The descendants of this process.
    Descendants {
        run_rule: Option<String>,
        earlier: HashSet<u64>,
    },
}

impl Owner {
    pub fn has(&self, socket: &Socket) -> bool {
        let Some(rule) = &socket.rule else {
            return false;
        };
        match self {
            Self::Kernel { ports, server } => {
                let remote = socket.remote_address.map(|address| address.to_canonical());
                socket
                    .remote_port
                    .is_some_and(|port| ports.lists(&Ports::one(port)))
                    && (server.is_none() || *server == remote)
            }
            Self::Descendants { run_rule, .. } if run_number(rule).is_some() => {
                run_rule.as_ref() == Some(rule)
            }
            // A named rule can match too, and be the one that is reported.
            Self::Descendants { earlier, .. } => {
                !earlier.contains(&socket.id)
                    && !socket.kernel
                    && socket.pid.is_none_or(is_descendant)
            }
        }
    }
}

fn is_descendant(pid: u32) -> bool {
    let parent = |pid: &u32| {
        let status = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status
            .lines()
            .find_map(|line| line.strip_prefix("PPid:"))?
            .trim()
            .parse()
            .ok()
    };
    iter::successors(Some(pid), parent).any(|ancestor| ancestor == process::id())
}

/// Why a mount is not known to be on RDMA.
#[derive(Debug)]
pub enum Problem {
    NoConnection,
    OnTcp {
        server: Option<SocketAddr>,
        fallback: Fallback,
    },
    Unreadable(NetlinkError),
}

impl Problem {
    /// How long after the mount it may still pass.
    fn timeout(&self) -> Duration {
        match self {
            Self::NoConnection => CONNECT_TIMEOUT,
            Self::OnTcp { fallback, .. } if is_transient(fallback.reason) => LINK_TIMEOUT,
            _ => Duration::ZERO,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoConnection => {
                f.write_str("no rule matched a connection of this mount, so it may be on TCP")
            }
            Self::OnTcp { server, fallback } => write!(
                f,
                "the connection to {} is on TCP: {fallback}",
                cell(*server)
            ),
            Self::Unreadable(error) => write!(f, "cannot tell whether it is on TCP: {error}"),
        }
    }
}

fn is_transient(reason: Reason) -> bool {
    matches!(reason, Reason::Connecting | Reason::New | Reason::Linking)
}

/// Looks at the sockets until the mount is carried, or its problem has had time to pass.
pub fn settle(
    owner: &Owner,
    mut sockets: impl FnMut() -> Result<Vec<Socket>, NetlinkError>,
    mut sleep: impl FnMut(Duration),
) -> Result<(), Problem> {
    let mut waited = Duration::ZERO;
    loop {
        match judge(owner, sockets().map_err(Problem::Unreadable)?) {
            Err(problem) if waited < problem.timeout() => sleep(POLL_INTERVAL),
            verdict => return verdict,
        }
        waited += POLL_INTERVAL;
    }
}

fn judge(owner: &Owner, mut sockets: Vec<Socket>) -> Result<(), Problem> {
    let reason = |socket: &Socket| socket.fallback.as_ref().map(|fallback| fallback.reason);
    sockets.retain(|socket| reason(socket) != Some(Reason::Ended) && owner.has(socket));
    if sockets.is_empty() {
        return Err(Problem::NoConnection);
    }
    let problems = sockets.into_iter().filter_map(|socket| {
        Some(Problem::OnTcp {
            server: socket
                .remote_address
                .zip(socket.remote_port)
                .map(SocketAddr::from),
            fallback: socket
                .fallback
                .filter(|fallback| fallback.reason != Reason::Local)?,
        })
    });
    problems.min_by_key(Problem::timeout).map_or(Ok(()), Err)
}
