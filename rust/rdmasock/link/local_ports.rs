// SPDX-License-Identifier: GPL-2.0

//! Which of a namespace's addresses are on RDMA ports.
//!
//! The connection manager is asked, by binding an id to each. Nothing announces that an address has
//! got its GID, so the answer is kept only for a moment.

use crate::{clock, queues};
use core::net::{IpAddr, SocketAddr};
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::interface::{self, Medium};
use knet::interface_address::InterfaceAddress;
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use knet::work::{DelayedWork, Runnable};
use proto::local_port::LocalPort;
use proto::time::{Duration, Time};
use rdma::CmId;

const LIFE: Duration = Duration::from_secs(1);
/// How many networks are looked at.
const MAX_CANDIDATES: usize = 64;

struct PortList {
    ports: KVec<LocalPort>,
    /// The value of `changes` that it is for, and when it is to be made anew.
    changes: u32,
    expires: Time,
    speeds_expire: Time,
}

#[pin_data]
pub(crate) struct LocalPorts {
    net: WeakNet,
    /// It asks for the speeds, since that takes the RTNL, for which no connect may wait.
    work: Arc<DelayedWork>,
    /// How often an address or an interface has changed.
    changes: Atomic<u32>,
    #[pin]
    list: SpinLock<PortList>,
}

impl PerNet for LocalPorts {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<LocalPorts> = Registry::empty();
        &REGISTRY
    }

    fn create(net: WeakNet) -> Result<Arc<Self>> {
        let work = DelayedWork::new(&queues::SLOW)?;
        let list = PortList {
            ports: KVec::new(),
            changes: 0,
            expires: Time::default(),
            speeds_expire: Time::default(),
        };
        let init =
            pin_init!(Self { net, work, changes: Atomic::new(0), list <- new_spinlock!(list) });
        let ports = Arc::pin_init(init, GFP_KERNEL_ACCOUNT)?;
        ports.work.start(ports.clone());
        Ok(ports)
    }

    fn exit(&self) {
        self.work.stop();
    }
}

impl LocalPorts {
    /// An address or an interface has changed. Any context may call this.
    pub(crate) fn invalidate(net: &Net) {
        Registry::<Self>::get(net).inspect(|ports| ports.changes.add(1, Relaxed));
    }

    /// See [`LocalPort::are_several`]. This may sleep.
    pub(crate) fn are_several(net: &Net, ip: IpAddr) -> bool {
        Self::up_to_date(net).is_ok_and(|this| LocalPort::are_several(&this.list.lock().ports, ip))
    }

    /// Calls `f` with the ports, under a spinlock. Their speeds may be known only at a later call.
    /// This may sleep.
    pub(crate) fn with<R>(net: &Net, f: impl FnOnce(&[LocalPort]) -> R) -> Result<R> {
        let (this, now) = (Self::up_to_date(net)?, clock::now());
        let mut list = this.list.lock();
        if list.speeds_expire <= now {
            list.speeds_expire = now + LIFE;
            this.work.wake();
        }
        Ok(f(&list.ports))
    }

    fn up_to_date(net: &Net) -> Result<Arc<Self>> {
        let (this, now) = (Self::of(net)?, clock::now());
        let (changes, mut list) = (this.changes.load(Relaxed), this.list.lock());
        let is_stale = list.changes != changes || list.expires <= now;
        // Others may go on with a list that has only grown old.
        if is_stale && list.expires != Time::default() {
            list.expires = now + LIFE;
        }
        drop(list);
        // If this fails, as for lack of memory, the old list will do.
        if let Some(Ok(mut ports)) = is_stale.then(|| this.find(net, false)) {
            let mut list = this.list.lock();
            copy_speeds(&list.ports, &mut ports);
            if core::mem::replace(&mut list.changes, changes) != changes {
                list.speeds_expire = now;
            }
            (list.ports, list.expires) = (ports, now + LIFE);
        }
        Ok(this)
    }

    fn find(&self, net: &Net, with_speeds: bool) -> Result<KVec<LocalPort>> {
        let mut ports = KVec::with_capacity(LocalPort::MAX, GFP_KERNEL)?;
        let mut devices = KVec::with_capacity(LocalPort::MAX, GFP_KERNEL)?;
        for mut port in candidates(net)? {
            let mut id = CmId::new(net, self.work.clone())?;
            let device = match id
                .bind(SocketAddr::new(port.address, 0), false, true)
                .map(|()| id.device())
            {
                Ok(Some(device)) if id.interface() == Some(port.interface) => device,
                Err(ENOMEM) => return Err(ENOMEM),
                _ => continue,
            };
            let key = (device.name(), device.port());
            port.id = devices
                .iter()
                .position(|known| *known == key)
                .unwrap_or(devices.len()) as u32;
            port.numa_node = device.numa_node();
            port.speed = if with_speeds { device.speed() } else { 0 };
            if ports.len() == LocalPort::MAX {
                break;
            }
            devices.push_within_capacity(key)?;
            ports.push_within_capacity(port)?;
        }
        Ok(ports)
    }
}

/// The oldest address of each network that an interface is attached to.
fn candidates(net: &Net) -> Result<KVec<LocalPort>> {
    let mut found: KVec<LocalPort> = KVec::with_capacity(MAX_CANDIDATES, GFP_KERNEL)?;
    InterfaceAddress::for_each(
        net,
        |InterfaceAddress {
             interface,
             name,
             ip,
             prefix_len,
         }| {
            let is_alone = prefix_len == if ip.is_ipv4() { 32 } else { 128 };
            if is_alone
                || interface::medium(net, interface) != Some(Medium::Wire)
                || interface::vrf(net, interface) != 0
            {
                return;
            }
            let port = LocalPort {
                id: 0,
                interface,
                name,
                address: ip,
                prefix_len,
                speed: 0,
                numa_node: -1,
            };
            match found
                .iter_mut()
                .find(|known| known.interface == interface && known.is_attached_to(ip))
            {
                // IPv6 lists the newest first.
                Some(known) if ip.is_ipv6() => *known = port,
                Some(_) => {}
                None => _ = found.push_within_capacity(port),
            }
        },
    );
    Ok(found)
}

fn copy_speeds(from: &[LocalPort], to: &mut [LocalPort]) {
    for port in to {
        let same = from.iter().find(|other| other.interface == port.interface);
        port.speed = same.map_or(port.speed, |other| other.speed);
    }
}

impl Runnable for LocalPorts {
    fn run(&self) {
        let measured = self
            .net
            .get()
            .map(|net| knet::context::without_io(|| self.find(&net, true)));
        if let Some(Ok(measured)) = measured {
            copy_speeds(&measured, &mut self.list.lock().ports);
        }
    }
}
