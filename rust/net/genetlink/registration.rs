// SPDX-License-Identifier: GPL-2.0

//! Registering a family, and multicasting as it.

use super::message::{Envelope, Message, Packet};
use super::{request, Access, Command, Family, Rule};
use crate::namespace::Net;
use crate::published::{Publication, Published};
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::types::Opaque;

/// The largest multicast message.
const MULTICAST_LEN: usize = 512;

/// A command's policy, and the ranges that it points to.
struct Policy {
    rules: KVec<sys::nla_policy>,
    _ranges: KVec<sys::netlink_range_validation>,
}

impl Policy {
    fn new(command: &Command) -> Result<Self> {
        let mut rules = KVec::new();
        // It must never move: the rules point into it.
        let mut ranges = KVec::with_capacity(command.policy.len(), GFP_KERNEL)?;
        for (id, rule) in command.policy {
            while rules.len() <= *id as usize {
                rules.push(sys::nla_policy::default(), GFP_KERNEL)?;
            }
            let raw = &mut rules[*id as usize];
            raw.type_ = match *rule {
                Rule::Flag => sys::NLA_FLAG,
                Rule::U8 => sys::NLA_U8,
                Rule::U16 => sys::NLA_U16,
                Rule::U32(min, max) => {
                    let (min, max) = (min.into(), max.into());
                    ranges.push_within_capacity(sys::netlink_range_validation { min, max })?;
                    raw.validation_type = sys::NLA_VALIDATE_RANGE_PTR as u8;
                    raw.__bindgen_anon_1.range = ranges.as_mut_ptr().wrapping_add(ranges.len() - 1);
                    sys::NLA_U32
                }
                Rule::String(len) => {
                    raw.len = len;
                    sys::NLA_NUL_STRING
                }
                Rule::Binary(min, max) => {
                    raw.validation_type = sys::NLA_VALIDATE_RANGE as u8;
                    raw.__bindgen_anon_1.__bindgen_anon_1 =
                        sys::nla_policy__bindgen_ty_1__bindgen_ty_1 { min, max };
                    sys::NLA_BINARY
                }
            } as u8;
        }
        Ok(Self {
            rules,
            _ranges: ranges,
        })
    }
}

/// # Invariants
///
/// `family` is registered, and points into the other fields' allocations.
struct Registered {
    family: Pin<KBox<Opaque<sys::genl_family>>>,
    _group: KBox<sys::genl_multicast_group>,
    _policies: KVec<Policy>,
}

// SAFETY: Once registered, the tables are only read.
unsafe impl Send for Registered {}
// SAFETY: Sending to a family only reads its tables, so threads may do it concurrently.
unsafe impl Sync for Registered {}

impl Registered {
    fn new<F: Family>(module: &'static ThisModule) -> Result<Self> {
        let (mut commands, mut policies) = (KVec::new(), KVec::new());
        for command in F::COMMANDS {
            let admin = match command.access {
                Access::Anyone => 0,
                Access::NamespaceAdmin => sys::GENL_UNS_ADMIN_PERM,
                Access::Admin => sys::GENL_ADMIN_PERM,
            };
            let policy = Policy::new(command)?;
            let mut raw = sys::rsk_genl_command {
                cmd: command.id as u8,
                flags: admin as u8,
                doit: command.run.and(Some(request::run::<F>)),
                dumpit: command.dump.and(Some(request::dump::<F>)),
                ..Default::default()
            };
            if let Some(max) = policy.rules.len().checked_sub(1) {
                (raw.policy, raw.maxattr) = (policy.rules.as_ptr(), max as u32);
            }
            commands.push(raw, GFP_KERNEL)?;
            policies.push(policy, GFP_KERNEL)?;
        }
        let group = sys::genl_multicast_group {
            name: padded(F::GROUP)?,
            ..Default::default()
        };
        let group = KBox::new(group, GFP_KERNEL)?;
        let mut family = sys::genl_family {
            name: padded(F::NAME)?,
            version: F::VERSION,
            module: module.as_ptr().cast(),
            mcgrps: &*group,
            n_mcgrps: 1,
            ..Default::default()
        };
        family.set_netnsok(1);
        family.set_parallel_ops(1);
        let family = KBox::pin(Opaque::new(family), GFP_KERNEL)?;
        let count = commands.len().try_into()?;
        // SAFETY: The commands are copied. Their policies, and all that the family points to,
        // stay until `drop` unregisters it.
        to_result(unsafe {
            sys::rsk_genl_register_family(family.get(), commands.as_ptr(), count)
        })?;
        Ok(Self {
            family,
            _group: group,
            _policies: policies,
        })
    }
}

impl Drop for Registered {
    fn drop(&mut self) {
        // SAFETY: It is registered. This waits for the requests in progress.
        unsafe { sys::rsk_genl_unregister_family(self.family.get()) };
    }
}

fn padded<const N: usize>(name: &[u8]) -> Result<[u8; N]> {
    CStr::from_bytes_with_nul(name).map_err(|_| EINVAL)?;
    let mut padded = [0; N];
    (padded.get_mut(..name.len()).ok_or(ENAMETOOLONG)?).copy_from_slice(name);
    Ok(padded)
}

/// A family's multicast group.
///
/// # Examples
///
/// ```ignore
/// static EVENTS: Channel = Channel::closed();
/// let _family = EVENTS.open::<MyFamily>(module)?;
/// EVENTS.send(&net, CMD_EVENT, |message| message.u32(A_KIND, kind));
/// ```
pub struct Channel(Published<Registered>);

impl Channel {
    /// A channel whose family is not registered yet.
    pub const fn closed() -> Self {
        Self(Published::empty())
    }

    /// Registers `F`, with this as its group, until the result is dropped.
    pub fn open<F: Family>(
        &'static self,
        module: &'static ThisModule,
    ) -> Result<FamilyRegistration> {
        Ok(FamilyRegistration {
            _family: self.0.publish(Registered::new::<F>(module)?)?,
        })
    }

    /// Sends a message to the listeners in `net`. `fill` must not sleep. A listener that
    /// misses it, for lack of memory or of room, gets `ENOBUFS`.
    pub fn send(&self, net: &Net, command: u32, fill: impl FnOnce(&mut Message<'_>) -> Result) {
        self.0.with(|registered| {
            let family = registered.family.get();
            // SAFETY: Neither changes while the family is registered.
            let (family_id, version) = unsafe { ((*family).id, (*family).version) };
            let to = Envelope {
                family_id,
                version,
                port: 0,
                sequence: 0,
                flags: 0,
                command: command as u8,
            };
            let packet = Packet::new(MULTICAST_LEN, sys::RSK_GFP_ATOMIC).and_then(|packet| {
                // SAFETY: Nothing else has the new buffer.
                unsafe { Message::append(packet.as_ptr(), &to, fill) }.map(|()| packet)
            });
            // SAFETY: The family is registered, with one group, and takes the buffer over.
            unsafe {
                match packet {
                    Ok(packet) => {
                        sys::rsk_genlmsg_multicast(family, net.as_ptr(), packet.into_raw())
                    }
                    Err(_) => sys::rsk_genl_set_err(family, net.as_ptr(), ENOBUFS.to_errno()),
                }
            }
        });
    }
}

/// Keeps a [`Family`] registered.
pub struct FamilyRegistration {
    _family: Publication<Registered>,
}
