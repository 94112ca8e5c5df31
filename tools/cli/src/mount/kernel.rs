// SPDX-License-Identifier: GPL-2.0

//! Filesystems whose client is in the kernel. They connect from kernel threads, which descend from
//! no command, so only a named rule reaches them.

use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::client::Client;
use crate::model::{awaits_standby, service_ports, Ports, Rule, Selection};
use crate::netlink::NetlinkError;
use crate::output;
use crate::uapi::{command, Dialect};

/// The rule that such a filesystem needs, or `None` for any other.
///
/// It never has `require`: it is for the whole node, and would reset other mounts' connections.
pub fn rule_for(filesystem: &str, port: Option<u16>) -> Option<Rule> {
    let service = match filesystem {
        "nfs" | "nfs4" => "nfs",
        "cifs" | "smb3" => "smb",
        "ceph" | "beegfs" => filesystem,
        _ => return None,
    };
    let usual = Selection::new(service_ports(service).to_vec(), Vec::new(), false);
    let (name, selection) = match port.map(Ports::one) {
        Some(port) if !usual.lists(&port) => (
            format!("{service}-{port}"),
            Selection::new(vec![port], Vec::new(), false),
        ),
        _ => (service.to_owned(), usual),
    };
    Some(Rule {
        name,
        selection,
        dialect: Dialect::Native,
        await_standby: awaits_standby(service, Dialect::Native),
    })
}

/// A rule with the name or the ports of `needed`. If it is narrower, that is the operator's choice.
pub fn equivalent<'a>(rules: &'a [Rule], needed: &Rule) -> Option<&'a Rule> {
    rules.iter().find(|rule| {
        rule.name.eq_ignore_ascii_case(&needed.name)
            || needed
                .selection
                .ports()
                .iter()
                .all(|ports| rule.selection.lists(ports))
    })
}

/// Returns the rule that is in force. If none can be added, the mount is still tried and checked.
pub fn ensure_rule(client: &mut Client, needed: &Rule) -> Result<Option<Rule>, NetlinkError> {
    if let Some(rule) = equivalent(&client.named_rules()?, needed) {
        return Ok(Some(rule.clone()));
    }
    match client.define_rule(command::CARRY_ADD, needed) {
        Ok(()) => output::note(format_args!(
            "added the rule `{needed}`; put it in /etc/rdmasock.toml, or applying that file will delete it"
        )),
        // Mounts run side by side at boot.
        Err(error) if error.errno() == Some(libc::EEXIST) => {}
        Err(error) => {
            output::note(format_args!("warning: cannot add the rule `{needed}`, so the kernel's connections may be on TCP: {error}"));
            return Ok(None);
        }
    }
    Ok(Some(needed.clone()))
}

/// The option `addr=` of the last mount on `target`. NFS and SMB report it.
pub fn server_address(mountinfo: &[u8], target: &Path) -> Option<IpAddr> {
    let mut escaped = Vec::new();
    for &byte in target.as_os_str().as_bytes() {
        match byte {
            b' ' | b'\t' | b'\n' | b'\\' => escaped.extend(format!("\\{byte:03o}").bytes()),
            _ => escaped.push(byte),
        }
    }
    let is_space = |byte: &u8| *byte == b' ';
    let line = mountinfo
        .rsplit(|&byte| byte == b'\n')
        .find(|line| line.split(is_space).nth(4) == Some(&escaped))?;
    let options = String::from_utf8_lossy(line.rsplit(is_space).next()?);
    let address = options
        .split(',')
        .find_map(|option| option.strip_prefix("addr="))?;
    address
        .parse()
        .ok()
        .map(|address: IpAddr| address.to_canonical())
}
