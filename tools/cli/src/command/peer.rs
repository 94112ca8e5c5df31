// SPDX-License-Identifier: GPL-2.0

//! `rdmasock peer`.

use std::convert::Infallible;
use std::io::{self, Write};
use std::net::IpAddr;

use super::overview::outage;
use crate::client::Client;
use crate::error::Error;
use crate::model::{
    check_addresses, parse_name, Definition, Host, Peer, PeerPath, Settings, Source,
};
use crate::netlink::NetlinkError;
use crate::node::Nodes;
use crate::output::{self, cell, Format};
use crate::resolver::Resolver;
use crate::uapi::command;

#[derive(clap::Subcommand)]
pub enum PeerAction {
    /// Define a peer; a connect to its first address then means the peer
    Add {
        /// What to call it
        #[arg(value_parser = parse_name)]
        name: String,
        /// The VIP first, then fallbacks; a host name stands for one address
        #[arg(value_name = "ADDRESS", required = true)]
        addresses: Vec<Host>,
        #[command(flatten)]
        settings: SettingsArguments,
    },
    /// Change what is given, and keep the rest
    Set {
        #[command(flatten)]
        peer: Name,
        /// These replace the whole list
        #[arg(value_name = "ADDRESS")]
        addresses: Vec<Host>,
        #[command(flatten)]
        settings: SettingsArguments,
    },
    /// Forget a peer; its links stay up
    #[command(alias = "delete")]
    Del(Name),
    /// Show one peer in full, or all
    #[command(visible_alias = "list", alias = "ls")]
    Show {
        /// A peer's name, one of its addresses, or a host name for one
        #[arg(value_parser = canonical)]
        name: Option<String>,
    },
    /// Fail the links on the current address and go to the next
    Failover(Target),
    /// Fail the peer's links and connects until `resume`
    Abort(Target),
    /// Allow connects again after `abort`
    Resume(Target),
}

#[derive(clap::Args)]
pub struct Name {
    /// A peer's name, or an implicit peer's address
    #[arg(value_parser = canonical)]
    name: String,
}

#[derive(clap::Args)]
pub struct Target {
    /// A peer's name, one of its addresses, or a host name for one
    #[arg(value_parser = canonical)]
    name: String,
}

#[derive(clap::Args)]
pub struct SettingsArguments {
    #[command(flatten)]
    settings: Settings,
    /// Local address, or its host name, for connects to addresses of its family
    #[arg(long, value_name = "ADDRESS|none")]
    source: Option<Source<Host>>,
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
        } => define(command::PEER_ADD, name, &addresses, settings),
        PeerAction::Set {
            peer: Name { name },
            addresses,
            settings,
        } => define(command::PEER_SET, name, &addresses, settings),
        PeerAction::Del(Name { name }) => order(command::PEER_DEL, name),
        PeerAction::Failover(target) => order(command::PEER_FAILOVER, only_peer(target)?),
        PeerAction::Abort(target) => order(command::PEER_ABORT, only_peer(target)?),
        PeerAction::Resume(target) => order(command::PEER_RESUME, only_peer(target)?),
        PeerAction::Show { name } => show(name, format, out),
    }
}

/// Names here are never peers' names, so that `peer set oss1 oss1` looks the host up again.
fn define(
    command: u8,
    name: String,
    hosts: &[Host],
    SettingsArguments {
        mut settings,
        source,
    }: SettingsArguments,
) -> Result<(), Error> {
    settings.check()?;
    let mut resolver = Resolver::system();
    let addresses = hosts.iter().map(|host| resolver.one(host));
    let addresses = addresses.collect::<Result<Vec<_>, _>>()?;
    settings.source = source.map(|given| resolver.source(&given)).transpose()?;
    if !addresses.is_empty() {
        check_addresses(&addresses)?;
    } else if settings == Settings::default() {
        return Err(Error::NoChange);
    }
    let definition = Definition {
        name,
        addresses,
        settings,
    };
    let mut client = Client::open()?;
    if definition.settings.rails.is_some() {
        definition
            .settings
            .check_supported(&client.info()?.defaults)?;
    }
    client
        .define(command, &definition)
        .map_err(|error| about(definition.name, error))
}

fn order(command: u8, name: String) -> Result<(), Error> {
    Client::open()?
        .order(command, &name)
        .map_err(|error| about(name, error))
}

/// There is at least one.
fn peers(text: &str) -> Result<Vec<Peer>, Error> {
    let peers = Nodes::new().peers(text)?;
    if peers.is_empty() {
        return Err(Error::NoPeerAt(text.to_owned()));
    }
    Ok(peers)
}

fn only_peer(Target { name }: Target) -> Result<String, Error> {
    let names = Vec::from_iter(peers(&name)?.into_iter().map(|peer| peer.definition.name));
    match <[String; 1]>::try_from(names) {
        Ok([only]) => Ok(only),
        Err(names) => Err(Error::SeveralPeers(name, names.join(", "))),
    }
}

fn about(name: String, error: NetlinkError) -> Error {
    match error.errno() {
        Some(libc::ENOENT) => Error::NoPeer(name),
        _ => Error::Peer(name, error),
    }
}

fn show(name: Option<String>, format: Format, out: &mut dyn Write) -> Result<(), Error> {
    let peers = match name {
        Some(name) => peers(&name)?,
        None => Client::open()?.peers()?,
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
    let draining = if peer.draining { " draining" } else { "" };
    writeln!(out, "{}:{implicit}{draining} state {state} links {links} waiters {waiters} losses {losses} attempts {attempts}", definition.name)?;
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
        .filter(|(key, _)| *key != "rails")
        .map(|(key, value)| format!("{key} {value}"))
        .collect();
    for line in settings.chunks(3) {
        writeln!(out, "    {}", line.join(" "))?;
    }
    if let Some(outage) = outage(peer) {
        writeln!(out, "    outage {outage}")?;
    }
    describe_rails(peer, out)
}

fn describe_rails(peer: &Peer, out: &mut dyn Write) -> io::Result<()> {
    if let Some(rails) = &peer.definition.settings.rails {
        let (resumptions, losses) = (cell(peer.resumptions), cell(peer.path_losses));
        writeln!(
            out,
            "    rails {rails} resumptions {resumptions} path-losses {losses}"
        )?;
    }
    if peer.paths.is_empty() {
        return Ok(());
    }
    let headings = [
        "    ADDRESS",
        "INTERFACE",
        "LOCAL",
        "REMOTE",
        "STATE",
        "LINKS",
        "SPEED",
        "LOSSES",
        "CAUSE",
    ];
    output::table(out, headings, peer.paths.iter().map(path_row))
}

fn path_row(path: &PeerPath) -> [String; 9] {
    [
        format!("    {}", path.address),
        path.interface.clone(),
        path.local.to_string(),
        path.remote.to_string(),
        path.state.to_string(),
        path.links.to_string(),
        cell(path.speed()),
        path.losses.to_string(),
        cell(path.cause.as_ref()),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::uapi::{CauseKind, PeerState};

    fn shown(peer: &Peer) -> String {
        let mut text = Vec::new();
        describe(peer, &mut text).unwrap();
        String::from_utf8(text).unwrap()
    }

    #[test]
    fn a_peer_ends_with_its_rails_and_a_table_of_its_paths() {
        let paths = vec![
            PeerPath::sample(0, 0, PeerState::Up, None),
            PeerPath::sample(0, 1, PeerState::Unknown, None),
            PeerPath::sample(1, 1, PeerState::Down, Some(CauseKind::Heartbeat)),
        ];
        let text = shown(&Peer::with_paths("eth0,eth1", paths));
        assert_eq!(
            Vec::from_iter(text.lines().skip(3)),
            [
                "    rails eth0,eth1 resumptions 5 path-losses 4",
                "    ADDRESS    INTERFACE  LOCAL       REMOTE     STATE    LINKS  SPEED    LOSSES  CAUSE",
                "    192.0.2.1  eth0       192.0.2.10  192.0.2.1  up       2      2.5Gb/s  0       -",
                "    192.0.2.1  eth0       192.0.2.10  192.0.2.2  unknown  0      -        0       -",
                "    192.0.2.1  eth1       192.0.2.11  192.0.2.2  down     0      2.5Gb/s  1       heartbeat",
            ]
        );
    }

    #[test]
    fn a_peer_with_no_path_has_no_table() {
        let text = shown(&Peer::with_paths("off", Vec::new()));
        assert!(
            text.ends_with("\n    rails off resumptions 5 path-losses 4\n"),
            "{text}"
        );
    }
}
