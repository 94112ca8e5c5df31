// SPDX-License-Identifier: GPL-2.0

//! Giving a peer this node's ports, and probing its paths. All of this may sleep.

use super::Peer;
use crate::explain::local;
use crate::link::{LocalPorts, Route};
use crate::probe::{Answer, Asker, Probe};
use kernel::prelude::*;
use proto::cause::Cause;
use proto::peer::{PathFinding, PathProbe, Rails, UNUSED_PORT};
use proto::settings::PeerSettings;
use proto::wire::RAIL_PORT;

#[inline(never)] // Its large frame stays off the stack of the rest.
fn new_rails() -> Option<KBox<Rails>> {
    // The peer outlives the socket that happened to need this first, so no cgroup is charged.
    KBox::new(Rails::EMPTY, GFP_KERNEL).ok()
}

impl Peer {
    /// With no memory for this, its links keep to the route.
    pub(super) fn give_ports(&self) {
        let has_rails = self.state.lock().rules.has_rails();
        let mut room = (!has_rails).then(new_rails).flatten();
        let _ = self.peers.net().and_then(|net| {
            LocalPorts::with(&net, |ports| {
                self.drive(|rules, cx| rules.handle_ports(cx.now, ports, &mut room))
            })
        });
    }

    /// The same, if it has been given them before.
    pub(super) fn refresh_ports(&self) {
        if self.state.lock().rules.has_rails() {
            self.give_ports();
        }
    }

    /// Sends the probes that its paths wait for.
    pub(super) fn probe_paths(&self, settings: &PeerSettings) {
        let next = || self.state.lock().rules.take_path_probe(crate::clock::now());
        core::iter::from_fn(next).for_each(|probe| self.probe_path(probe, settings));
    }

    fn probe_path(&self, probe: PathProbe, settings: &PeerSettings) {
        let (peers, id) = (self.peers.clone(), self.id);
        let report = move |result: Result<Answer, Cause>| {
            let finding = match result {
                Ok(answer) => answer
                    .survey
                    .map_or(PathFinding::Answer, PathFinding::Survey),
                Err(cause) => PathFinding::Failure(cause),
            };
            if let Some(peer) = peers.peers_from(id).next().filter(|peer| peer.id == id) {
                peer.refresh_ports();
                peer.drive(|rules, cx| rules.handle_path_finding(cx, probe, finding));
            }
        };
        let (asker, port) = match probe.is_survey {
            true => (Asker::Surveyor(probe.home), RAIL_PORT),
            false => (Asker::Anyone, UNUSED_PORT),
        };
        let route = Route {
            timeout: probe.timeout,
            ..Route::new((probe.way.remote, port).into(), settings).by(probe.way)
        };
        if let Err(error) = Probe::start(
            self.peers.weak_net.clone(),
            self.peers.node,
            route,
            asker,
            report,
        ) {
            // Whatever the reason, it says nothing of the path.
            let finding = PathFinding::Failure(local(if error == EBUSY { EAGAIN } else { error }));
            self.drive(|rules, cx| rules.handle_path_finding(cx, probe, finding));
        }
    }
}
