// SPDX-License-Identifier: GPL-2.0

//! `rdmasock carry`.

use std::collections::HashMap;
use std::io::Write;
use std::path::Path;

use crate::client::Client;
use crate::doctor::device_warning;
use crate::error::Error;
use crate::model::{
    parse_name, parse_rule_name, Rule, RuleEntry, RuleOptions, SelectionArguments, Socket,
};
use crate::netlink::NetlinkError;
use crate::node::Nodes;
use crate::output::{self, cell, list, Format};
use crate::uapi::{command, Transport};

const HEADINGS: [&str; 9] = [
    "RULE",
    "PORTS",
    "NETS",
    "DIALECT",
    "REQUIRE",
    "AWAIT-STANDBY",
    "RDMA",
    "TCP",
    "PID",
];

#[derive(clap::Subcommand)]
pub enum CarryAction {
    /// Add a rule; it takes up the connections that are already open too
    Add(RuleArguments),
    /// Replace the whole of a rule, without disturbing the connections that it still matches
    Set(RuleArguments),
    /// Delete a rule; its connections return to TCP, or in the BeeGFS dialect are reset
    #[command(alias = "delete")]
    Del {
        /// A rule's name
        #[arg(value_parser = parse_name)]
        name: String,
    },
    /// Show one rule, or all, with the number of connections on each transport
    #[command(visible_alias = "list", alias = "ls")]
    Show {
        /// A rule's name
        name: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct RuleArguments {
    /// What to call it; nfs, smb, ceph, beegfs, gluster, moosefs and nvme need no --port
    #[arg(value_parser = parse_rule_name)]
    name: String,
    #[command(flatten)]
    selection: SelectionArguments,
    #[command(flatten)]
    options: RuleOptions,
}

pub fn execute(
    action: Option<CarryAction>,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    match action.unwrap_or(CarryAction::Show { name: None }) {
        CarryAction::Add(arguments) => {
            define(command::CARRY_ADD, arguments)?;
            if let Some(warning) = device_warning(Path::new("/sys")) {
                output::note(warning);
            }
            Ok(())
        }
        CarryAction::Set(arguments) => define(command::CARRY_SET, arguments),
        CarryAction::Del { name } => Client::open()?
            .delete_rule(&name)
            .map_err(|error| about(name, error)),
        CarryAction::Show { name } => show(name, format, out),
    }
}

fn define(
    command: u8,
    RuleArguments {
        name,
        selection,
        options,
    }: RuleArguments,
) -> Result<(), Error> {
    let rule = Rule::new(name, Nodes::new().selection(selection)?, options)?;
    Client::open()?
        .define_rule(command, &rule)
        .map_err(|error| about(rule.name, error))
}

fn about(name: String, error: NetlinkError) -> Error {
    match error.errno() {
        Some(libc::ENOENT) => Error::NoRule(name),
        Some(libc::EEXIST) => Error::RuleExists(name),
        _ => Error::Rule(name, error),
    }
}

/// A rule, and how many of its connections are on each transport.
#[derive(serde::Serialize)]
struct Usage {
    #[serde(flatten)]
    entry: RuleEntry,
    rdma: usize,
    tcp: usize,
}

fn show(name: Option<String>, format: Format, out: &mut dyn Write) -> Result<(), Error> {
    let mut client = Client::open()?;
    let mut rules = client.rules()?;
    if let Some(name) = name {
        rules.retain(|entry| entry.rule.name == name);
        if rules.is_empty() {
            return Err(Error::NoRule(name));
        }
    }
    let usages = count(rules, &client.sockets()?);
    Ok(match format {
        Format::Json => output::json_array(out, &usages),
        Format::Text if usages.is_empty() => {
            writeln!(out, "No rules. `rdmasock carry add` makes one.")
        }
        Format::Text => output::table(out, HEADINGS, usages.iter().map(row)),
    }?)
}

fn count(rules: Vec<RuleEntry>, sockets: &[Socket]) -> Vec<Usage> {
    let mut transports: HashMap<_, Vec<_>> = HashMap::new();
    for socket in sockets {
        transports
            .entry(socket.rule.as_deref())
            .or_default()
            .extend(socket.transport);
    }
    let usage = |entry: RuleEntry| {
        let on = |transport| {
            let all = transports
                .get(&Some(entry.rule.name.as_str()))
                .into_iter()
                .flatten();
            all.filter(|&&found| found == transport).count()
        };
        Usage {
            rdma: on(Transport::Rdma),
            tcp: on(Transport::Tcp),
            entry,
        }
    };
    rules.into_iter().map(usage).collect()
}

fn row(Usage { entry, rdma, tcp }: &Usage) -> [String; 9] {
    let Rule {
        name,
        selection,
        dialect,
        await_standby,
    } = &entry.rule;
    let word = |yes| if yes { "yes" } else { "no" }.to_owned();
    [
        name.clone(),
        list(selection.ports()),
        list(selection.nets()),
        dialect.to_string(),
        word(selection.require),
        word(*await_standby),
        rdma.to_string(),
        tcp.to_string(),
        cell(entry.pid),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Selection;
    use crate::uapi::Reason;

    #[test]
    fn a_rule_is_shown_with_its_own_connections() {
        let rule = Rule::new(
            "nvme".to_owned(),
            Selection::new(vec![], vec![], true),
            RuleOptions::default(),
        )
        .unwrap();
        let sockets = [
            Socket::matched(1, "nvme", 4420, None),
            Socket::matched(2, "nvme", 4420, None),
            Socket::matched(3, "nvme", 8009, Some(Reason::Local)),
            Socket::matched(4, "nfs", 2049, None),
        ];
        let usages = count(vec![RuleEntry { rule, pid: None }], &sockets);
        assert_eq!(
            row(&usages[0]).join(" "),
            "nvme 4420,8009 any native yes no 2 1 -"
        );
        let mut json = Vec::new();
        output::json_array(&mut json, &usages).unwrap();
        assert_eq!(
            String::from_utf8(json).unwrap().trim(),
            r#"[{"name":"nvme","ports":["4420","8009"],"nets":[],"require":true,"dialect":"native","await_standby":false,"rdma":2,"tcp":1}]"#
        );
    }
}
