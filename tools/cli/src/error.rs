// SPDX-License-Identifier: GPL-2.0

//! Why a command failed.

use std::io;
use std::net::IpAddr;
use std::path::PathBuf;

use crate::apply::ApplyError;
use crate::client::OpenError;
use crate::excerpt::excerpt;
use crate::model;
use crate::mount::MountError;
use crate::netlink::NetlinkError;
use crate::node::NodeError;
use crate::resolver::ResolveError;
use crate::run::RunError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("the rdmasock module was unloaded")]
    Unloaded,
    #[error(transparent)]
    Netlink(#[from] NetlinkError),
    #[error("peer {name}: {1}", name = excerpt(.0))]
    Peer(String, NetlinkError),
    #[error("no peer is named {:?}", excerpt(.0))]
    NoPeer(String),
    #[error("no peer is named {:?}, or has such an address", excerpt(.0))]
    NoPeerAt(String),
    #[error("{text:?} could mean any of the peers {1}; name one", text = excerpt(.0))]
    SeveralPeers(String, String),
    #[error(transparent)]
    Node(#[from] NodeError),
    #[error(transparent)]
    Resolve(#[from] ResolveError),
    #[error("rule {name}: {1}", name = excerpt(.0))]
    Rule(String, NetlinkError),
    #[error("no rule is named {:?}", excerpt(.0))]
    NoRule(String),
    #[error("rule {0} already exists; `rdmasock carry set` replaces it")]
    RuleExists(String),
    #[error(transparent)]
    Invalid(#[from] model::Invalid),
    #[error("nothing to change: give addresses or a setting")]
    NoChange,
    #[error("{0}: {1}")]
    Address(IpAddr, NetlinkError),
    /// What is wrong, and its cure.
    #[error("{0}. {1}")]
    Diagnosis(String, &'static str),
    #[error("{0} answers, but has no listener on port {1}")]
    NoListener(IpAddr, u16),
    #[error("{path}: {1}", path = excerpt(.0))]
    File(PathBuf, io::Error),
    #[error(transparent)]
    Apply(#[from] ApplyError),
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    Mount(#[from] MountError),
    #[error("RDMA will not work as it should here")]
    Unhealthy,
    #[error("cannot write the output: {0}")]
    Output(#[from] io::Error),
}
