// SPDX-License-Identifier: GPL-2.0

//! Finds out what a server that answers over RDMA could serve.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::host;
use crate::client::{unless_too_old, Client};
use crate::model::{service_ports, Checkup, Peer, Ping, Ports, Rule, Socket};
use crate::netlink::NetlinkError;
use crate::uapi::{Dialect, KNOCK_PORT};

/// A server starts to take checkups a moment after the knock, and takes only so many at once.
const PAUSE: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(10);
/// How many ports are asked of a server that does not answer the knock.
const MOST_PORTS: usize = 16;

/// What this node wants of its servers.
pub struct Needs {
    pub peers: Vec<Peer>,
    rules: Vec<Rule>,
    sockets: Vec<Socket>,
}

impl Needs {
    pub fn read(client: &mut Client) -> Result<Self, NetlinkError> {
        Ok(Self {
            peers: client.peers()?,
            rules: unless_too_old(client.named_rules())?.unwrap_or_default(),
            sockets: client.sockets()?,
        })
    }

    pub fn sockets(&self) -> &[Socket] {
        &self.sockets
    }

    /// The rules of this dialect that match connections to `address`.
    pub fn rules(&self, address: IpAddr, dialect: Dialect) -> impl Iterator<Item = &Rule> {
        (self.rules.iter())
            .filter(move |rule| rule.dialect == dialect && rule.selection.has_address(address))
    }

    /// Whether the server at `address` need not have rdmasock.
    pub fn allow_beegfs(&self, address: IpAddr) -> bool {
        let mut definitions = self.peers.iter().map(|peer| &peer.definition);
        self.rules(address, Dialect::Beegfs).next().is_some()
            || definitions.any(|it| {
                it.addresses.contains(&address) && it.settings.dialect != Some(Dialect::Native)
            })
    }

    /// The ports at which something is thought to listen over RDMA.
    fn ports(&self, address: IpAddr) -> BTreeSet<u16> {
        let in_use = (self.sockets.iter())
            .filter(|socket| socket.remote_address == Some(address) && socket.peer.is_some())
            .filter_map(|socket| socket.remote_port);
        let of_rules =
            (self.rules(address, Dialect::Beegfs)).flat_map(|rule| rule.selection.ports());
        let usual = service_ports("beegfs")
            .iter()
            .filter(|_| self.allow_beegfs(address));
        (in_use.chain(of_rules.chain(usual).flat_map(Ports::ends))).collect()
    }
}

/// What has been found.
#[derive(Debug)]
pub enum Visit {
    Reported(Checkup),
    /// It does not answer the knock. Something may listen at this port all the same.
    Stranger(Option<u16>),
    /// iWARP has no knock.
    Impossible,
    Failed(NetlinkError),
}

/// `ping` is the server's answer to a first question.
pub fn visit(client: &mut Client, ping: &Ping, needs: &Needs) -> Visit {
    let address = ping.address;
    if host::is_iwarp(&Path::new("/sys/class/infiniband").join(&ping.device)) {
        return Visit::Impossible;
    }
    let (deadline, mut reprieved) = (Instant::now() + PATIENCE, false);
    loop {
        match listens(client, address, KNOCK_PORT as u16) {
            Ok(true) => {}
            Ok(false) if ping.listening == Some(true) => return Visit::Stranger(ping.port),
            Ok(false) => {
                let mut ports = needs.ports(address).into_iter().take(MOST_PORTS);
                let found = ports.find(|port| listens(client, address, *port).unwrap_or(false));
                return Visit::Stranger(found);
            }
            Err(error) => return Visit::Failed(error),
        }
        match client.checkup(address) {
            Ok(checkup) => return Visit::Reported(checkup),
            Err(error)
                if matches!(error.errno(), Some(libc::ECONNREFUSED | libc::EBUSY))
                    && Instant::now() < deadline =>
            {
                sleep(PAUSE);
            }
            // A listener that is just closing rejects a request in the same way.
            Err(error) if error.errno() == Some(libc::ECONNRESET) && !reprieved => reprieved = true,
            Err(error) => return Visit::Failed(error),
        }
    }
}

fn listens(client: &mut Client, address: IpAddr, port: u16) -> Result<bool, NetlinkError> {
    Ok(client.ping(address, Some(port), None)?.listening == Some(true))
}
