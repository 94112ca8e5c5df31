// SPDX-License-Identifier: GPL-2.0

//! The local addresses that an operator is about to move to another server.
//!
//! Their links say so to their clients, and a request for one is told to wait.

use super::{AddressWatchers, Welcome};
use crate::log::Shown;
use crate::{clock, queues};
use core::net::{IpAddr, SocketAddr};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_mutex, new_spinlock_irq, Arc, Mutex, SpinLockIrq};
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use knet::work::{DelayedWork, Runnable};
use proto::time::{Duration, Time};
use rdma::CmId;

const MAX_ADDRESSES: usize = 256;
/// For each user, so that none can take the place of another.
const MAX_STAND_INS: usize = 64;
/// An id keeps its namespace from being freed, so it cannot stay for as long as a drain may.
const STAND_IN_LIFE: Duration = Duration::from_secs(600);

/// The id of a listener that has closed during a drain. A service stops before its address moves,
/// and without this the connection manager would refuse its clients meanwhile.
struct StandIn {
    id: CmId,
    welcome: Welcome,
    uid: u32,
    until: Time,
}

/// Those of one network namespace.
#[pin_data]
pub(crate) struct Drains {
    net: WeakNet,
    work: Arc<DelayedWork>,
    /// The length of `addresses`, for those who must not pay for its lock.
    len: Atomic<usize>,
    #[pin]
    addresses: SpinLockIrq<KVec<IpAddr>>,
    #[pin]
    stand_ins: Mutex<KVec<StandIn>>,
}

impl PerNet for Drains {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<Drains> = Registry::empty();
        &REGISTRY
    }

    fn create(net: WeakNet) -> Result<Arc<Self>> {
        let work = DelayedWork::new(&queues::SETUP)?;
        let init = pin_init!(Self {
            net,
            work,
            len: Atomic::new(0),
            addresses <- new_spinlock_irq!(KVec::new()),
            stand_ins <- new_mutex!(KVec::new()),
        });
        let drains = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        drains.work.start(drains.clone());
        Ok(drains)
    }

    fn exit(&self) {
        self.stand_ins.lock().truncate(0);
        self.work.stop();
    }
}

/// Any context may call these.
impl Drains {
    pub(crate) fn any(&self) -> bool {
        self.len.load(Relaxed) > 0
    }

    pub(crate) fn contains(&self, ip: IpAddr) -> bool {
        self.any() && self.addresses.lock().contains(&ip)
    }

    pub(crate) fn is_drained(net: &Net, ip: IpAddr) -> bool {
        Self::of(net).is_ok_and(|drains| drains.contains(ip))
    }

    /// The address at `index` in the list.
    pub(crate) fn at(&self, index: usize) -> Option<IpAddr> {
        self.addresses.lock().get(index).copied()
    }

    /// Gives `ENOSPC` past the limit.
    pub(crate) fn begin(&self, net: &Net, ip: IpAddr) -> Result {
        let mut addresses = self.addresses.lock();
        if addresses.contains(&ip) {
            return Ok(());
        } else if addresses.len() == MAX_ADDRESSES {
            return Err(ENOSPC);
        }
        addresses.push(ip, GFP_ATOMIC)?;
        self.len.store(addresses.len(), Relaxed);
        drop(addresses);
        AddressWatchers::notify(net, Some(ip));
        if knet::context::may_log() {
            pr_info!(
                "{} is drained: connects wait for its next holder\n",
                Shown(ip)
            );
        }
        Ok(())
    }

    /// Ends the drain of `ip`, if it has one.
    pub(crate) fn end(&self, net: &Net, ip: IpAddr) {
        let mut addresses = self.addresses.lock();
        let before = addresses.len();
        addresses.retain(|other| *other != ip);
        if addresses.len() == before {
            return;
        }
        self.len.store(addresses.len(), Relaxed);
        drop(addresses);
        AddressWatchers::notify(net, Some(ip));
        self.work.wake();
        if knet::context::may_log() {
            pr_info!("{} is no longer drained\n", Shown(ip));
        }
    }
}

/// These sleep.
impl Drains {
    /// Takes the `id` of a listener that the user `uid` is closing, and keeps it while that is of use.
    pub(super) fn stand_in(&self, mut id: CmId, welcome: Welcome, uid: u32) {
        let mut stand_ins = self.stand_ins.lock();
        let own = stand_ins.iter().filter(|held| held.uid == uid).count();
        if own < MAX_STAND_INS && self.is_needed(&id) {
            id.hand_to(self.work.clone());
            let until = clock::now() + STAND_IN_LIFE;
            // With no memory for it, the port refuses.
            let _ = stand_ins.push(
                StandIn {
                    id,
                    welcome,
                    uid,
                    until,
                },
                GFP_KERNEL,
            );
            self.work.wake();
        }
    }

    /// Lets a socket be bound to `address`.
    pub(super) fn vacate(&self, address: SocketAddr) {
        let is_in_the_way = |held: SocketAddr| {
            let ips = [held.ip(), address.ip()];
            held.port() == address.port()
                && (ips[0] == ips[1] || ips.iter().any(IpAddr::is_unspecified))
        };
        (self.stand_ins.lock()).retain(|held| !held.id.local().is_some_and(is_in_the_way));
    }

    fn is_needed(&self, id: &CmId) -> bool {
        id.local().is_some_and(|local| match local.ip() {
            ip if ip.is_unspecified() => self.any(),
            ip => self.contains(ip),
        })
    }
}

impl Runnable for Drains {
    fn run(&self) {
        let Some(net) = self.net.get() else { return };
        knet::context::without_io(|| {
            let (mut stand_ins, now) = (self.stand_ins.lock(), clock::now());
            // A listener's only event is the removal of its device.
            stand_ins.retain(|held| {
                now < held.until && self.is_needed(&held.id) && held.id.event().is_none()
            });
            for held in stand_ins.iter_mut() {
                if let Some(request) = held.id.request() {
                    // One for another address is refused by being dropped.
                    if (request.id.local()).is_some_and(|local| self.contains(local.ip())) {
                        held.welcome.vet(&net, request);
                    }
                    self.work.wake();
                }
            }
            clock::wake_by(&self.work, now, stand_ins.first().map(|held| held.until));
        });
    }
}
