// SPDX-License-Identifier: GPL-2.0

//! `rdmasock doctor`: says why a mount over RDMA would not work, and what to do.

mod checks;
mod host;
mod rails;
mod server;
#[cfg(test)]
mod tests;
mod visit;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::IpAddr;
use std::panic::resume_unwind;
use std::path::Path;
use std::thread;

use crate::client::{unless_too_old, Client, OpenError};
use crate::error::Error;
use crate::model::{self, Peer, Ping};
use crate::module::{self, Build};
use crate::netlink::NetlinkError;
use crate::node::{NodeError, Nodes};
use crate::output::{self, Format};
use host::Host;
use visit::{visit, Needs, Visit};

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

    fn into_error(self) -> Option<Error> {
        let advice = self.advice.filter(|_| self.status == Status::Failed)?;
        Some(Error::Diagnosis(self.message, advice))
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
    let subnets = host::ipv4_subnets().map_err(|error| Error::File(sysctls.into(), error))?;
    host::arp_rivals(&subnets, sysctls)
        .map(checks::arp_rivals)
        .into_iter()
        .chain(rails::shared_subnet(&host, &subnets, sysctls))
        .for_each(&mut *report);
    (host::failed_management_pairs(sysfs).into_iter())
        .map(checks::failed_management_pair)
        .for_each(&mut *report);
    if let Some(client) = &mut client {
        let needs = Needs::read(client)?;
        for socket in needs.sockets() {
            if let Some((port, shortage)) = socket.local_port.zip(socket.shortage) {
                report(server::full("this node", port, shortage));
            }
        }
        let drains = unless_too_old(client.drains())?.unwrap_or_default();
        drains
            .into_iter()
            .map(server::drained)
            .for_each(&mut *report);

        let targets: BTreeMap<_, _> = match node.map(|node| Nodes::new().find(&node)) {
            Some(Ok(node)) => (node.addresses.into_iter())
                .map(|address| (address, Status::Failed))
                .collect(),
            Some(Err(error @ NodeError::Unknown(..))) => {
                report(checks::unknown_name(&error));
                return Ok(());
            }
            Some(Err(error)) => return Err(error.into()),
            None => peer_addresses(&needs.peers),
        };
        for peer in &needs.peers {
            let addresses = &peer.definition.addresses;
            if addresses
                .iter()
                .any(|address| targets.contains_key(address))
            {
                rails::findings(peer, &host)
                    .into_iter()
                    .for_each(&mut *report);
            }
        }
        for (address, severity, result) in visit_all(&Vec::from_iter(targets), &needs)? {
            let findings = match result {
                Ok((ping, visit)) => match detour(&host, sysfs, &ping) {
                    Some(detour) => vec![detour],
                    None => [Finding::ok("route", ping.to_string())]
                        .into_iter()
                        .chain(server::findings(address, &visit, &needs))
                        .collect(),
                },
                Err(error)
                    if error.errno() != Some(libc::EPERM)
                        && rails::is_reached_otherwise(&needs.peers, address) =>
                {
                    vec![rails::excuse(checks::route(address, &error))]
                }
                Err(error) => vec![checks::route(address, &error)],
            };
            for mut finding in findings {
                finding.status = finding.status.min(severity);
                report(finding);
            }
        }
    }
    Ok(())
}

fn detour(host: &Host, sysfs: &Path, ping: &Ping) -> Option<Finding> {
    let source = (host.addresses.iter()).find(|gid| Some(gid.ip) == ping.source)?;
    let own = host::bypassed_device(sysfs, &source.interface, &ping.device)?;
    Some(checks::detour(ping, &own))
}

/// The error of a ping of `address` that has failed, with its cure.
pub fn diagnose_silence(address: IpAddr, error: NetlinkError) -> Error {
    let is_silence = error.errno() == Some(libc::ETIMEDOUT);
    let failed = is_silence.then(|| host::failed_management_pairs(Path::new("/sys")).pop());
    let finding = failed.flatten().map(checks::failed_management_pair);
    let diagnosis = (finding.unwrap_or_else(|| checks::route(address, &error))).into_error();
    diagnosis.unwrap_or(Error::Address(address, error))
}

/// Fails if the server that has answered `ping` could not serve this node, at its port if it has one.
pub fn diagnose_server(client: &mut Client, ping: &Ping) -> Result<(), Error> {
    let needs = Needs::read(client)?;
    let visit = visit(client, ping, &needs);
    let findings = server::path(ping.address, ping.port, &visit, &needs);
    (findings.into_iter().find_map(Finding::into_error)).map_or(Ok(()), Err)
}

type Visited = (IpAddr, Status, Result<(Ping, Visit), NetlinkError>);

/// Asks several at a time, since each silent one takes its whole timeout.
fn visit_all(targets: &[(IpAddr, Status)], needs: &Needs) -> Result<Vec<Visited>, OpenError> {
    let visit_each = |share: &[(IpAddr, Status)]| {
        let mut client = Client::open()?;
        let ask = |&(address, severity): &_| {
            let result = client.ping(address, None, None).map(|ping| {
                let visit = visit(&mut client, &ping, needs);
                (ping, visit)
            });
            (address, severity, result)
        };
        Ok::<Vec<Visited>, OpenError>(share.iter().map(ask).collect())
    };
    thread::scope(|scope| {
        let shares = targets.chunks(targets.len().div_ceil(PINGS_AT_ONCE).max(1));
        let threads = Vec::from_iter(shares.map(|share| scope.spawn(move || visit_each(share))));
        let mut results = Vec::new();
        for thread in threads {
            results.extend(thread.join().unwrap_or_else(|panic| resume_unwind(panic))?);
        }
        Ok(results)
    })
}

/// Each address, with the worst that a finding about it can be. An implicit peer may be one that nobody wants.
fn peer_addresses(peers: &[Peer]) -> BTreeMap<IpAddr, Status> {
    let mut targets = BTreeMap::new();
    for peer in peers {
        let is_unused = peer.implicit && peer.links == 0 && peer.waiters == 0;
        for &address in &peer.definition.addresses {
            let severity = targets.entry(address).or_insert(Status::Warning);
            if !is_unused {
                *severity = Status::Failed;
            }
        }
    }
    targets
}
