// SPDX-License-Identifier: GPL-2.0

//! Finds what an argument names: an address, a peer, or else a host.

use std::net::IpAddr;

use crate::client::{Client, OpenError};
use crate::excerpt::excerpt;
use crate::model::{Host, Hosts, List, Network, Peer, Selection, SelectionArguments};
use crate::netlink::NetlinkError;
use crate::resolver::{ResolveError, Resolver};

#[derive(Debug, thiserror::Error)]
pub enum NodeError {
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Netlink(#[from] NetlinkError),
    #[error("peer {name}: {1}", name = excerpt(.0))]
    Peer(String, NetlinkError),
    #[error("no peer is named {name:?}, and {1}", name = excerpt(.0))]
    Unknown(String, ResolveError),
}

/// The addresses that a [`Host`] stands for.
pub struct Node {
    /// All of them; there is at least one.
    pub addresses: Vec<IpAddr>,
    /// The one that a peer is using, or else the first.
    pub current: IpAddr,
}

/// The module is asked only about names, so a command that has none need not reach it.
pub struct Nodes {
    client: Option<Client>,
    resolver: Resolver,
}

impl Nodes {
    pub fn new() -> Self {
        Self {
            client: None,
            resolver: Resolver::system(),
        }
    }

    /// A peer's name wins over a host's.
    pub fn find(&mut self, host: &Host) -> Result<Node, NodeError> {
        let (addresses, current) = match host {
            Host::Address(address) => (vec![*address], None),
            Host::Name(name) => match self.named_peer(name)? {
                Some(peer) => (peer.definition.addresses, peer.current),
                None => (self.resolve(name)?, None),
            },
        };
        let current = current.or(addresses.first().copied());
        Ok(Node {
            current: current.ok_or(NetlinkError::Missing("an address"))?,
            addresses,
        })
    }

    /// All the addresses of all of them.
    pub fn addresses(&mut self, hosts: &[Host]) -> Result<Vec<IpAddr>, NodeError> {
        let mut addresses = Vec::new();
        for host in hosts {
            addresses.extend(self.find(host)?.addresses);
        }
        Ok(addresses)
    }

    pub fn networks(&mut self, lists: Vec<List<Hosts>>) -> Result<Vec<Network>, NodeError> {
        let mut networks = Vec::new();
        for hosts in lists.into_iter().flat_map(|list| list.0) {
            match hosts {
                Hosts::Network(network) => networks.push(network),
                Hosts::Name(name) => {
                    let node = self.find(&Host::Name(name))?;
                    networks.extend(node.addresses.into_iter().map(Network::from));
                }
            }
        }
        Ok(networks)
    }

    pub fn selection(&mut self, arguments: SelectionArguments) -> Result<Selection, NodeError> {
        let ports = arguments.ports.into_iter().flat_map(|list| list.0);
        let nets = self.networks(arguments.nets)?;
        Ok(Selection::new(ports.collect(), nets, arguments.require))
    }

    /// The peer of that name, or else those that have that address or one of that host's.
    pub fn peers(&mut self, text: &str) -> Result<Vec<Peer>, NodeError> {
        if let Some(peer) = self.named_peer(text)? {
            return Ok(vec![peer]);
        }
        let addresses = match text.parse() {
            Ok(Host::Address(address)) => vec![address],
            Ok(Host::Name(name)) => self.resolve(&name)?,
            Err(_) => return Ok(Vec::new()),
        };
        let mut peers = self.client()?.peers()?;
        // A connect to a first address means that peer, whoever else has it as a fallback.
        let starts_there = |peer: &Peer| {
            let first = peer.definition.addresses.first();
            first.is_some_and(|first| addresses.contains(first))
        };
        if peers.iter().any(starts_there) {
            peers.retain(starts_there);
        } else {
            let is_wanted = |address| addresses.contains(&address);
            peers.retain(|peer| peer.definition.addresses.iter().copied().any(is_wanted));
        }
        Ok(peers)
    }

    fn named_peer(&mut self, name: &str) -> Result<Option<Peer>, NodeError> {
        match self.client()?.peer(name) {
            Ok(peer) => Ok(Some(peer)),
            Err(error) if error.errno() == Some(libc::ENOENT) => Ok(None),
            Err(error) => Err(NodeError::Peer(name.to_owned(), error)),
        }
    }

    fn resolve(&mut self, name: &str) -> Result<Vec<IpAddr>, NodeError> {
        (self.resolver.all(name)).map_err(|error| NodeError::Unknown(name.to_owned(), error))
    }

    fn client(&mut self) -> Result<&mut Client, OpenError> {
        let client = self.client.take().map_or_else(Client::open, Ok)?;
        Ok(self.client.insert(client))
    }
}
