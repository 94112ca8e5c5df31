// SPDX-License-Identifier: GPL-2.0

//! `rdmasock sockets`.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};

use nix::unistd::User;

use super::peer::canonical;
use crate::client::Client;
use crate::error::Error;
use crate::model::{Host, Socket};
use crate::node::{NodeError, Nodes};
use crate::output::{self, cell, Format};
use crate::uapi::SocketState;

const HEADINGS: [&str; 14] = [
    "STATE",
    "RECV-Q",
    "SEND-Q",
    "LOCAL",
    "REMOTE",
    "PEER",
    "DEVICE",
    "DIALECT",
    "CREDITS",
    "SENT",
    "RECEIVED",
    "OWNER",
    "TRANSPORT",
    "CAUSE",
];

#[derive(clap::Args)]
pub struct SocketsArguments {
    /// Accepted for those used to `ip`
    #[arg(hide = true, value_parser = ["show", "list", "ls"])]
    verb: Option<String>,
    #[command(flatten)]
    filter: Filter,
    /// Abort the sockets that are listed; it needs at least one filter
    #[arg(long, requires = "Filter")]
    kill: bool,
}

/// A socket must match each kind that is given, and any one value of that kind.
#[derive(clap::Args)]
struct Filter {
    /// Those that connect to this peer, given by its name, an address or a host name
    #[arg(long, value_name = "NAME", value_parser = canonical)]
    peer: Vec<String>,
    /// Those with this address, or one of this peer's or host's, at either end
    #[arg(long)]
    address: Vec<Host>,
    /// Those with this port at either end
    #[arg(long, value_delimiter = ',')]
    port: Vec<u16>,
    /// Those in this state, such as established or listening
    #[arg(long, value_delimiter = ',', value_parser = parse_state)]
    state: Vec<SocketState>,
    /// Those of this user, by name or number
    #[arg(long, value_parser = parse_user)]
    user: Vec<u32>,
}

impl Filter {
    /// Looks the names up, and gives the test for a socket.
    fn matcher(self) -> Result<impl Fn(&Socket) -> bool, NodeError> {
        fn any<T: PartialEq>(wanted: &[T], values: &[Option<T>]) -> bool {
            wanted.is_empty() || values.iter().flatten().any(|value| wanted.contains(value))
        }
        let mut nodes = Nodes::new();
        let addresses = nodes.addresses(&self.address)?;
        // What was given stays in the list, since an empty one would match every socket.
        let mut peers = self.peer.clone();
        for text in &self.peer {
            let found = nodes.peers(text)?;
            peers.extend(found.into_iter().map(|peer| peer.definition.name));
        }
        Ok(move |socket: &Socket| {
            any(&peers, &[socket.peer.clone()])
                && any(&addresses, &[socket.local_address, socket.remote_address])
                && any(&self.port, &[socket.local_port, socket.remote_port])
                && any(&self.state, &[Some(socket.state)])
                && any(&self.user, &[socket.uid.filter(|_| !socket.kernel)])
        })
    }
}

fn parse_state(text: &str) -> Result<SocketState, String> {
    let found = SocketState::KNOWN
        .iter()
        .find(|state| state.to_string().eq_ignore_ascii_case(text.trim()));
    found
        .copied()
        .ok_or_else(|| format!("expected one of {}", output::list(SocketState::KNOWN)))
}

fn parse_user(text: &str) -> Result<u32, &'static str> {
    let by_name = || Some(User::from_name(text).ok()??.uid.as_raw());
    text.parse()
        .ok()
        .or_else(by_name)
        .ok_or("expected the name or the number of a user")
}

pub fn execute(
    arguments: SocketsArguments,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let matches = arguments.filter.matcher()?;
    let mut client = Client::open()?;
    let mut sockets = client.sockets()?;
    sockets.retain(matches);
    if arguments.kill {
        client.kill(&sockets)?;
    }
    Ok(match format {
        Format::Json => output::json_array(out, &sockets),
        Format::Text => output::table(out, HEADINGS, sockets.iter().map(row)),
    }?)
}

fn row(socket: &Socket) -> [String; 14] {
    let credits = socket.send_credits.zip(socket.receive_credits);
    [
        socket.state.to_string(),
        cell(socket.receive_queue),
        cell(socket.send_queue),
        endpoint(socket.local_address, socket.local_port),
        endpoint(socket.remote_address, socket.remote_port),
        cell(socket.peer.as_ref()),
        device(socket),
        dialect(socket),
        cell(credits.map(|(send, receive)| format!("{send}/{receive}"))),
        cell(socket.bytes_sent),
        cell(socket.bytes_received),
        owner(socket),
        transport(socket),
        cause(socket),
    ]
}

fn endpoint(address: Option<IpAddr>, port: Option<u16>) -> String {
    cell(address.map(|address| SocketAddr::new(address, port.unwrap_or(0))))
}

fn device(socket: &Socket) -> String {
    let name = cell(socket.device.as_ref());
    match socket.path_local.zip(socket.path_remote) {
        Some((local, remote)) => format!("{name},{local}>{remote}"),
        None => name,
    }
}

fn dialect(socket: &Socket) -> String {
    let name = cell(socket.dialect);
    match socket.buffers.zip(socket.buffer_size) {
        Some((count, size)) => format!("{name},{count}x{size}"),
        None => name,
    }
}

fn transport(socket: &Socket) -> String {
    let name = cell(socket.transport);
    match &socket.fallback {
        Some(fallback) => format!("{name},{}", fallback.reason),
        None => name,
    }
}

fn cause(socket: &Socket) -> String {
    match (&socket.cause, &socket.fallback) {
        (None, Some(fallback)) => cell(fallback.reason_text.as_ref()),
        (cause, _) => cell(cause.as_ref()),
    }
}

fn owner(socket: &Socket) -> String {
    if socket.kernel {
        return "kernel".to_owned();
    }
    format!(
        "{},pid={},uid={}",
        cell(socket.command.as_ref()),
        cell(socket.pid),
        cell(socket.uid)
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::uapi::Reason;

    #[test]
    fn a_connection_on_tcp_shows_its_reason() {
        let end = |reason| row(&Socket::matched(1, "nfs", 2049, reason))[12..].join("|");
        assert_eq!(end(None), "rdma|-");
        assert_eq!(end(Some(Reason::NoDevice)), "tcp,no-device|in words");
    }

    #[test]
    fn a_stream_that_can_change_its_path_shows_its_links_addresses() {
        let mut socket = Socket::matched(1, "nfs", 2049, None);
        socket.device = Some("rxe1".to_owned());
        assert_eq!(row(&socket)[6], "rxe1");
        socket.path_local = Some([203, 0, 113, 10].into());
        socket.path_remote = Some([203, 0, 113, 1].into());
        assert_eq!(
            row(&socket)[4..7],
            ["192.0.2.1:2049", "-", "rxe1,203.0.113.10>203.0.113.1"]
        );
    }
}
