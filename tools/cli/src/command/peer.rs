// SPDX-License-Identifier: GPL-2.0

//! `rdmasock peer`.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::IpAddr;

use super::overview::outage;
use crate::client::Client;
use crate::error::Error;
use crate::model::{check_addresses, parse_address, parse_name, Definition, Peer, Settings};
use crate::netlink::NetlinkError;
use crate::output::{self, Format};
use crate::uapi::command;

#[derive(clap::Subcommand)]
pub enum PeerAction {
    /// Define a peer; a connect to its first address then means the peer
    Add {
        /// What to call it
        #[arg(value_parser = parse_name)]
        name: String,
        /// The VIP first, then fallbacks
        #[arg(value_name = "ADDRESS", required = true, value_parser = parse_address)]
        addresses: Vec<IpAddr>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Change what is given, and keep the rest
    Set {
        #[command(flatten)]
        peer: Name,
        /// These replace the whole list
        #[arg(value_name = "ADDRESS", value_parser = parse_address)]
        addresses: Vec<IpAddr>,
        #[command(flatten)]
        settings: Settings,
    },
    /// Forget a peer; its links stay up
    #[command(alias = "delete")]
    Del(Name),
    /// Show one peer in full, or all
    #[command(visible_alias = "list", alias = "ls")]
    Show {
        /// A peer's name, or an implicit peer's address
        #[arg(value_parser = canonical)]
        name: Option<String>,
    },
    /// Fail the links on the current address and go to the next
    Failover(Name),
    /// Fail the peer's links and connects until `resume`
    Abort(Name),
    /// Allow connects again after `abort`
    Resume(Name),
}

#[derive(clap::Args)]
pub struct Name {
    /// A peer's name, or an implicit peer's address
    #[arg(value_parser = canonical)]
    name: String,
}

/// An address has many spellings, and an implicit peer only one name.
pub(super) fn canonical(text: &str) -> Result<String, Infallible> {
    Ok(text.parse().map_or_else(
        |_| text.to_owned(),
        |address: IpAddr| address.to_canonical().to_string(),
    ))
}

pub fn execute(
    action: Option<PeerAction>,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    match action.unwrap_or(PeerAction::Show { name: None }) {
        PeerAction::Add {
            name,
            addresses,
            settings,
        } => define(
            command::PEER_ADD,
            Definition {
                name,
                addresses,
                settings,
            },
        ),
        PeerAction::Set {
            addresses,
            settings,
            ..
        } if addresses.is_empty() && settings == Settings::default() => Err(Error::NoChange),
        PeerAction::Set {
            peer: Name { name },
            addresses,
            settings,
        } => define(
            command::PEER_SET,
            Definition {
                name,
                addresses,
                settings,
            },
        ),
        PeerAction::Del(peer) => order(command::PEER_DEL, peer),
        PeerAction::Failover(peer) => order(command::PEER_FAILOVER, peer),
        PeerAction::Abort(peer) => order(command::PEER_ABORT, peer),
        PeerAction::Resume(peer) => order(command::PEER_RESUME, peer),
        PeerAction::Show { name } => show(name, format, out),
    }
}

fn define(command: u8, definition: Definition) -> Result<(), Error> {
    if !definition.addresses.is_empty() {
        check_addresses(&definition.addresses)?;
    }
    definition.settings.check()?;
    Client::open()?
        .define(command, &definition)
        .map_err(|error| about(definition.name, error))
}

fn order(command: u8, Name { name }: Name) -> Result<(), Error> {
    Client::open()?
        .order(command, &name)
        .map_err(|error| about(name, error))
}

fn about(name: String, error: NetlinkError) -> Error {
    match error.errno() {
        Some(libc::ENOENT) => Error::NoPeer(name),
        _ => Error::Peer(name, error),
    }
}

fn show(name: Option<String>, format: Format, out: &mut dyn Write) -> Result<(), Error> {
    let mut client = Client::open()?;
    let peers = match name {
        Some(name) => vec![client.peer(&name).map_err(|error| about(name, error))?],
        None => client.peers()?,
    };
    Ok(match format {
        Format::Json => output::json_array(out, &peers),
        Format::Text => peers.iter().try_for_each(|peer| describe(peer, out)),
    }?)
}

fn describe(peer: &Peer, out: &mut dyn Write) -> io::Result<()> {
    let Peer {
        definition,
        state,
        links,
        waiters,
        losses,
        attempts,
        ..
    } = peer;
    let implicit = if peer.implicit { " implicit" } else { "" };
    writeln!(out, "{}:{implicit} state {state} links {links} waiters {waiters} losses {losses} attempts {attempts}", definition.name)?;
    for &address in &definition.addresses {
        let current = if peer.current == Some(address) {
            " current"
        } else {
            ""
        };
        write!(out, "    address {address}{current}")?;
        match peer
            .statuses
            .iter()
            .find(|status| status.address == address)
        {
            Some(status) => writeln!(out, " {status}"),
            None => writeln!(out),
        }?;
    }
    let settings: Vec<_> = definition
        .settings
        .words()
        .map(|(key, value)| format!("{key} {value}"))
        .collect();
    for line in settings.chunks(3) {
        writeln!(out, "    {}", line.join(" "))?;
    }
    outage(peer).map_or(Ok(()), |outage| writeln!(out, "    outage {outage}"))
}
