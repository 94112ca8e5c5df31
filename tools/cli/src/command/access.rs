// SPDX-License-Identifier: GPL-2.0

//! `rdmasock access`.

use std::io::Write;

use crate::client::Client;
use crate::error::Error;
use crate::model::{parse_group, Access, AccessReport, Hosts, List};
use crate::node::Nodes;
use crate::output::{self, Format};

#[derive(clap::Subcommand)]
pub enum AccessAction {
    /// Replace both settings; one that is left out lets everyone in. Links and sockets that exist stay
    Set {
        /// A network whose nodes may connect, such as 192.0.2.0/24, or a peer or host; repeat it, or use commas
        #[arg(long, value_name = "NET")]
        allow: Vec<List<Hosts>>,
        /// The group whose members may make sockets and use `rdmasock run`, as root always may
        #[arg(long, value_parser = parse_group)]
        group: Option<u32>,
    },
    /// Show both, and how often each has refused someone
    Show,
}

pub fn execute(
    action: Option<AccessAction>,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    if let Some(AccessAction::Set { allow, group }) = action {
        let access = Access::new(Nodes::new().networks(allow)?, group)?;
        return Ok(Client::open()?.set_access(&access)?);
    }
    let report = Client::open()?.access()?;
    Ok(match format {
        Format::Json => output::json(out, &report),
        Format::Text => output::table(
            out,
            ["SETTING", "VALUE", "REFUSALS"],
            rows(&report).into_iter(),
        ),
    }?)
}

fn rows(
    AccessReport {
        access,
        rejected_requests,
        denied_users,
    }: &AccessReport,
) -> [[String; 3]; 2] {
    [
        [
            "allow".to_owned(),
            output::list(&access.allow),
            rejected_requests.to_string(),
        ],
        [
            "group".to_owned(),
            output::list(access.group.as_slice()),
            denied_users.to_string(),
        ],
    ]
}
