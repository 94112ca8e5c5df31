// SPDX-License-Identifier: GPL-2.0

//! `rdmasock clients`.

use std::io::Write;

use crate::client::Client;
use crate::error::Error;
use crate::model::RemoteClient;
use crate::output::{self, cell, Format};
use crate::uapi::PeerState;

const HEADINGS: [&str; 9] = [
    "CLIENT",
    "STATE",
    "LINKS",
    "SENT",
    "RECEIVED",
    "REJECTED",
    "LAST-REJECTION",
    "LOSSES",
    "LAST-LOSS",
];

pub fn show(format: Format, out: &mut dyn Write) -> Result<(), Error> {
    let clients = Client::open()?.clients()?;
    Ok(match format {
        Format::Json => output::json_array(out, &clients),
        Format::Text => output::table(out, HEADINGS, clients.iter().map(row)),
    }?)
}

fn row(client: &RemoteClient) -> [String; 9] {
    let status = &client.status;
    [
        status.address.to_string(),
        cell(Some(status.state).filter(|state| *state != PeerState::Unknown)),
        status.links.to_string(),
        cell(client.traffic.map(|traffic| traffic.bytes_sent)),
        cell(client.traffic.map(|traffic| traffic.bytes_received)),
        client.rejected.to_string(),
        cell(client.rejection),
        status.losses.to_string(),
        cell(status.cause.as_ref()),
    ]
}
