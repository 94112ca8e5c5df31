// SPDX-License-Identifier: GPL-2.0

//! `rdmasock sockets`.

use std::io::Write;
use std::net::{IpAddr, SocketAddr};

use crate::client::Client;
use crate::error::Error;
use crate::model::Socket;
use crate::output::{self, cell, Format};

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

pub fn show(format: Format, out: &mut dyn Write) -> Result<(), Error> {
    let sockets = Client::open()?.sockets()?;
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
        cell(socket.device.as_ref()),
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
}
