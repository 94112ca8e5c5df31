// SPDX-License-Identifier: GPL-2.0

//! Who may make sockets in a network namespace, and which nodes may connect to its listeners.
//!
//! A request reaches a listener past the firewall, so this is all that keeps a node out.

use crate::log;
use core::net::IpAddr;
use kernel::prelude::*;
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use knet::credentials;
use knet::namespace::{Net, PerNet, Registry, WeakNet};
use proto::carry::{Network, Selection};

#[derive(Default)]
pub(crate) struct AccessRules {
    /// Sorted, and none within another. If there is none, any node may connect.
    pub(crate) networks: KVec<Network>,
    /// The group that a user must be in, as the kernel numbers groups.
    pub(crate) group: Option<u32>,
}

#[pin_data]
pub(crate) struct AccessControl {
    #[pin]
    pub(crate) rules: SpinLock<AccessRules>,
    pub(crate) rejected_requests: Atomic<u64>,
    pub(crate) denied_users: Atomic<u64>,
}

impl PerNet for AccessControl {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<AccessControl> = Registry::empty();
        &REGISTRY
    }

    fn create(_: WeakNet) -> Result<Arc<Self>> {
        let init = pin_init!(Self {
            rules <- new_spinlock!(AccessRules::default()),
            rejected_requests: Atomic::new(0),
            denied_users: Atomic::new(0),
        });
        Arc::pin_init(init, GFP_KERNEL_ACCOUNT)
    }

    fn exit(&self) {}
}

impl AccessControl {
    /// Gives `EACCES` unless the calling process may have links made for it.
    pub(crate) fn check_caller(net: &Net) -> Result {
        let access = Self::of(net)?;
        let group = access.rules.lock().group;
        if group.is_none_or(credentials::is_in_group) || credentials::may_administer(net) {
            return Ok(());
        }
        access.denied_users.add(1, Relaxed);
        log::denied_user(credentials::accountable_uid());
        Err(EACCES)
    }

    pub(crate) fn allows(&self, client: IpAddr) -> bool {
        let networks = &self.rules.lock().networks;
        Selection {
            ports: &[],
            networks,
        }
        .has_address(client)
    }
}
