// SPDX-License-Identifier: GPL-2.0

//! The end of a checkup that asks. It runs in its caller, which sleeps between the steps.

use super::CheckupLink;
use crate::explain::local;
use crate::link::{self, Route};
use crate::{clock, queues};
use kernel::prelude::*;
use kernel::sync::Arc;
use knet::namespace::Net;
use knet::wait_queue::WaitQueue;
use knet::work::{DelayedWork, Runnable};
use proto::cause::Cause;
use proto::checkup::CHECKUP_LEN;
use proto::time::Duration;
use proto::wire::{Hello, Proposal, Rejection};
use rdma::{Buffer, Completion, Device};

/// Why a checkup brought no report.
pub(crate) enum CheckupError {
    /// It got no link.
    Unlinked(Cause),
    /// The server's allow-list lacks this node.
    Forbidden,
    /// Not even a small message was acknowledged.
    NoData,
    /// A large one did not get there, or did not come back.
    NoLargeData,
}

impl From<Cause> for CheckupError {
    fn from(cause: Cause) -> Self {
        Self::Unlinked(cause)
    }
}

impl From<Error> for CheckupError {
    fn from(error: Error) -> Self {
        Self::Unlinked(local(error))
    }
}

/// Passes the wakes of a work item on to the caller.
#[pin_data]
struct Alarm {
    #[pin]
    sleepers: WaitQueue,
}

impl Runnable for Alarm {
    fn run(&self) {
        self.sleepers.wake_all();
    }
}

struct Waiter {
    alarm: Arc<Alarm>,
    work: Arc<DelayedWork>,
    /// How long each step may take.
    timeout: Duration,
}

impl Waiter {
    fn new(timeout: Duration) -> Result<Self> {
        let alarm = Arc::pin_init(
            pin_init!(Alarm { sleepers <- WaitQueue::new() }),
            GFP_KERNEL,
        )?;
        let work = DelayedWork::new(&queues::SETUP)?;
        work.start(alarm.clone());
        Ok(Self {
            alarm,
            work,
            timeout,
        })
    }

    /// Sleeps until `look` finds something, or gives none in time.
    fn until<R>(&self, mut look: impl FnMut() -> Option<R>) -> Result<Option<R>> {
        let deadline = clock::now() + self.timeout;
        loop {
            let (wakeups, now) = (self.alarm.sleepers.wakeups(), clock::now());
            match look() {
                None if now < deadline => clock::wake_by(&self.work, now, Some(deadline)),
                found => return Ok(found),
            }
            self.alarm.sleepers.wait_killable(wakeups)?;
        }
    }

    /// Waits for the next event of `link`, which must be a step towards a connection.
    fn progress(&self, link: &mut CheckupLink) -> Result<(), CheckupError> {
        let event = self
            .until(|| link.endpoint.event())?
            .ok_or(Cause::Timeout)?;
        match Rejection::decode(event.data()) {
            _ if event.is_progress() => Ok(()),
            Some(Rejection::Forbidden) => Err(CheckupError::Forbidden),
            _ => Err(Cause::from_cm(event.kind, event.status, event.data()).into()),
        }
    }

    fn completion(&self, link: &mut CheckupLink) -> Result<Option<Completion<()>>> {
        self.until(|| link.endpoint.qp_mut()?.poll())
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        self.work.stop();
    }
}

/// Has the server at the end of `route` send its report, for the namespace whose node is `node`.
pub(crate) fn ask(net: &Net, node: u64, route: &Route) -> Result<Buffer<()>, CheckupError> {
    let waiter = Waiter::new(route.timeout)?;
    let mut link = match connect(&waiter, (net, node), route, None) {
        Err(CheckupError::Unlinked(Cause::Mtu(mtu))) => {
            connect(&waiter, (net, node), route, Some(mtu))
        }
        result => result,
    }?;
    link.send(1)?;
    let Some(Completion::Sent(_)) = waiter.completion(&mut link)? else {
        return Err(CheckupError::NoData);
    };
    link.send(CHECKUP_LEN)?;
    loop {
        match waiter.completion(&mut link)? {
            Some(Completion::Sent(_)) => {}
            Some(Completion::Received(report)) => return Ok(report),
            _ => return Err(CheckupError::NoLargeData),
        }
    }
}

fn connect(
    waiter: &Waiter,
    (net, node): (&Net, u64),
    route: &Route,
    mtu: Option<u8>,
) -> Result<CheckupLink, CheckupError> {
    let id = route.resolve(net, waiter.work.clone())?;
    // Its request could not be withdrawn, and TCP finds the size of its packets by itself.
    if id.device().is_some_and(Device::is_iwarp) {
        return Err(EOPNOTSUPP.into());
    }
    let mut link = CheckupLink::new(id);
    waiter.progress(&mut link)?;
    link.endpoint.resolve_route(route.timeout_ms())?;
    waiter.progress(&mut link)?;
    mtu.inspect(|mtu| link.endpoint.limit_mtu(*mtu));
    link.prepare(|_| Ok(()))?;
    let ours = Proposal::request(node, 0, &route.settings);
    (link.endpoint).connect(&link::parameters(&ours, &mut [0; Hello::LEN]))?;
    waiter.progress(&mut link).map(|()| link)
}
