// SPDX-License-Identifier: GPL-2.0

//! `rdmasock doctor`: says why RDMA will not work here, and what to do.

mod checks;
mod host;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::panic::resume_unwind;
use std::path::Path;
use std::thread;

use crate::client::{Client, OpenError};
use crate::error::Error;
use crate::model::{self, Ping};
use crate::module::{self, Build};
use crate::netlink::NetlinkError;
use crate::node::{NodeError, Nodes};
use crate::output::{self, Format};
use host::Host;

pub use host::device_warning;

/// A quarter of the probes that the module allows at once.
const PINGS_AT_ONCE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Debug, serde::Serialize)]
struct Finding {
    check: &'static str,
    status: Status,
    message: String,
    advice: Option<&'static str>,
}

impl Finding {
    fn ok(check: &'static str, message: String) -> Self {
        Self {
            check,
            status: Status::Ok,
            message,
            advice: None,
        }
    }

    fn problem(check: &'static str, status: Status, message: String, advice: &'static str) -> Self {
        Self {
            check,
            status,
            message,
            advice: Some(advice),
        }
    }

    fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let status = match self.status {
            Status::Ok => "ok",
            Status::Warning => "warning",
            Status::Failed => "FAILED",
        };
        writeln!(out, "{status:8}{}", self.message)?;
        if let Some(advice) = self.advice {
            writeln!(out, "{:8}{advice}", "")?;
        }
        out.flush()
    }
}

pub fn execute(
    node: Option<model::Host>,
    format: Format,
    out: &mut dyn Write,
) -> Result<(), Error> {
    let mut findings = Vec::new();
    // The exit status is the verdict even if the reader leaves early.
    let mut written = Ok(());
    examine(node, &mut |finding| {
        if format == Format::Text && written.is_ok() {
            written = finding.write(out);
        }
        findings.push(finding);
    })?;
    if format == Format::Json {
        written = output::json_array(out, &findings);
    }
    if findings
        .iter()
        .any(|finding| finding.status == Status::Failed)
    {
        return Err(Error::Unhealthy);
    }
    Ok(written?)
}

fn examine(node: Option<model::Host>, report: &mut dyn FnMut(Finding)) -> Result<(), Error> {
    let mut client = match Client::open() {
        Err(OpenError::NotLoaded) => None,
        result => Some(result?),
    };
    report(checks::module(
        client.as_mut().map(Client::info).transpose()?,
    ));

    let folder = Path::new(module::SYSFS);
    if let Some(loaded) = Build::loaded(folder) {
        report(checks::version(&loaded, Build::installed()));
        let parameters =
            module::parameters(folder).map_err(|error| Error::File(folder.into(), error))?;
        checks::parameters(&parameters)
            .into_iter()
            .for_each(&mut *report);
    }

    let sysfs = Path::new("/sys");
    let host = Host::read(sysfs).map_err(|error| Error::File(sysfs.into(), error))?;
    checks::host(&host).into_iter().for_each(&mut *report);

    let sysctls = Path::new("/proc/sys");
    let rivals = host::arp_rivals(sysctls).map_err(|error| Error::File(sysctls.into(), error))?;
    rivals
        .map(checks::arp_rivals)
        .into_iter()
        .for_each(&mut *report);
    if let Some(client) = &mut client {
        let targets = match node.map(|node| Nodes::new().find(&node)) {
            Some(Ok(node)) => (node.addresses.into_iter())
                .map(|address| (address, Status::Failed))
                .collect(),
            Some(Err(error @ NodeError::Unknown(..))) => {
                report(checks::unknown_name(&error));
                return Ok(());
            }
            Some(Err(error)) => return Err(error.into()),
            None => peer_addresses(client)?,
        };
        for (address, severity, result) in ping_all(&Vec::from_iter(targets))? {
            let detour = result.as_ref().ok().and_then(|ping| {
                let source = host
                    .addresses
                    .iter()
                    .find(|gid| Some(gid.ip) == ping.source)?;
                let own = host::bypassed_device(sysfs, &source.interface, &ping.device)?;
                Some(checks::detour(ping, &own, severity))
            });
            report(detour.unwrap_or_else(|| checks::route(address, result, severity)));
        }
    }
    Ok(())
}

type Pinged = (IpAddr, Status, Result<Ping, NetlinkError>);

/// Pings several at a time, since each silent one takes its whole timeout.
fn ping_all(targets: &[(IpAddr, Status)]) -> Result<Vec<Pinged>, OpenError> {
    let ping_each = |share: &[(IpAddr, Status)]| {
        let mut client = Client::open()?;
        let ping = |&(address, severity): &_| (address, severity, client.ping(address, None, None));
        Ok::<Vec<Pinged>, OpenError>(share.iter().map(ping).collect())
    };
    thread::scope(|scope| {
        let shares = targets.chunks(targets.len().div_ceil(PINGS_AT_ONCE).max(1));
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(move || ping_each(share))));
        let mut results = Vec::new();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(results)
    })
}

/// Each address, with what its silence would mean. An implicit peer may be one that nobody wants.
fn peer_addresses(client: &mut Client) -> Result<BTreeMap<IpAddr, Status>, Error> {
    let mut targets = BTreeMap::new();
    for peer in client.peers()? {
        let is_unused = peer.implicit && peer.links == 0 && peer.waiters == 0;
        for address in peer.definition.addresses {
            let severity = targets.entry(address).or_insert(Status::Warning);
            if !is_unused {
                *severity = Status::Failed;
            }
        }
    }
    Ok(targets)
}
