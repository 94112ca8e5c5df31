// SPDX-License-Identifier: GPL-2.0

//! Adding a protocol to the two inet families.

use super::operations::Operations;
use super::StreamSocket;
use core::mem::ManuallyDrop;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::types::Opaque;

struct Tables {
    proto: sys::rsk_proto,
    inet_ops: sys::rsk_proto_ops,
    inet6_ops: sys::rsk_proto_ops,
    inet: sys::inet_protosw,
    inet6: sys::inet_protosw,
}

/// Keeps a [`StreamSocket`] protocol registered.
///
/// Every socket holds a reference to the module, and uses the tables that this owns. So if it is
/// dropped while the module has users, it only stops new sockets from being made: the tables are
/// leaked, and the module can never be unloaded.
///
/// # Examples
///
/// ```ignore
/// let protocol = ProtocolRegistration::new::<MySocket>(module, c"MINE", 259)?;
/// ```
///
/// # Invariants
///
/// The `proto` and both `inet_protosw` are registered.
pub struct ProtocolRegistration(ManuallyDrop<Pin<KBox<Opaque<Tables>>>>);

// SAFETY: The tables are only touched by the kernel, under its own locks.
unsafe impl Send for ProtocolRegistration {}
// SAFETY: A shared reference gives no access to the tables.
unsafe impl Sync for ProtocolRegistration {}

impl ProtocolRegistration {
    /// Has `socket(AF_INET or AF_INET6, SOCK_STREAM, protocol)` make a `T`.
    pub fn new<T: StreamSocket>(
        module: &'static ThisModule,
        name: &CStr,
        protocol: u16,
    ) -> Result<Self> {
        let tables = KBox::pin(Opaque::<Tables>::zeroed(), GFP_KERNEL)?;
        let owner = module.as_ptr().cast();
        let raw = tables.get();
        // SAFETY: The tables are valid as zeros, and not shared until they are
        // registered. They stay pinned until `drop` unregisters them.
        unsafe {
            (*raw).proto = Operations::<T>::proto(owner, name);
            (*raw).inet_ops = Operations::<T>::inet(owner);
            (*raw).inet6_ops = Operations::<T>::inet6(owner);
            sys::rsk_complete_proto(&raw mut (*raw).proto);
            sys::rsk_complete_proto_ops(&raw mut (*raw).inet_ops);
            sys::rsk_complete_proto_ops(&raw mut (*raw).inet6_ops);
            let prot = &raw mut (*raw).proto.proto;
            let switch = |ops| sys::inet_protosw {
                type_: sys::SOCK_STREAM as u16,
                protocol,
                prot,
                ops,
                ..Default::default()
            };
            (*raw).inet = switch(&raw const (*raw).inet_ops.ops);
            (*raw).inet6 = switch(&raw const (*raw).inet6_ops.ops);

            to_result(sys::proto_register(prot, 1))?;
            sys::inet_register_protosw(&raw mut (*raw).inet);
            // This fails only if IPv6 was disabled at boot, and then the entry
            // stays off every list, where unregistering leaves it alone.
            let list = &raw mut (*raw).inet6.list;
            ((*list).next, (*list).prev) = (list, list);
            sys::inet6_register_protosw(&raw mut (*raw).inet6);
        }
        Ok(Self(ManuallyDrop::new(tables)))
    }

    /// Unregisters the protocol, whatever users the module has.
    ///
    /// # Safety
    ///
    /// The protocol has no socket, and none is being made.
    #[cfg(kunit)]
    pub(crate) unsafe fn unregister(self) {
        let mut this = ManuallyDrop::new(self);
        // SAFETY: `this` is not dropped, and the caller guarantees that there is no socket.
        unsafe {
            this.withdraw();
            this.free();
        }
    }

    /// Lets no more sockets be made.
    ///
    /// # Safety
    ///
    /// It is called once, as this value ends.
    unsafe fn withdraw(&mut self) {
        let raw = self.0.get();
        // SAFETY: By the invariant they are registered, and this is the only call.
        unsafe {
            sys::inet6_unregister_protosw(&raw mut (*raw).inet6);
            sys::inet_unregister_protosw(&raw mut (*raw).inet);
        }
    }

    /// # Safety
    ///
    /// It is called once, after [`Self::withdraw`], and no socket is left.
    unsafe fn free(&mut self) {
        // SAFETY: The `proto` is still registered, and the caller guarantees that nothing uses
        // the tables.
        unsafe {
            sys::proto_unregister(&raw mut (*self.0.get()).proto.proto);
            ManuallyDrop::drop(&mut self.0);
        }
    }
}

impl Drop for ProtocolRegistration {
    fn drop(&mut self) {
        // SAFETY: This is the end of the value. The owner is a module that is running, and if it
        // has no user then no socket is left.
        unsafe {
            self.withdraw();
            let module = (*self.0.get()).proto.proto.owner;
            match sys::rsk_module_has_users(module) {
                true => sys::rsk_module_get(module),
                false => self.free(),
            }
        }
    }
}
