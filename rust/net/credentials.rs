// SPDX-License-Identifier: GPL-2.0

//! What the calling task is allowed to do.
//!
//! C header: [`include/linux/cred.h`](srctree/include/linux/cred.h)

use crate::namespace::Net;
use core::ptr::NonNull;
use kernel::prelude::*;

/// The user whom the caller's use of shared resources counts for, as the kernel numbers users.
/// Whoever makes a user namespace can be many users in it, so those count for its maker. A namespace
/// that root has made is taken to hold real users.
pub fn accountable_uid() -> u32 {
    // SAFETY: The current task holds its user namespace, and each holds its parent.
    unsafe {
        let (mut uid, mut namespace) = (sys::rsk_current_uid(), sys::rsk_current_user_ns());
        while !namespace.is_null() {
            uid = Some(sys::rsk_user_ns_owner(namespace))
                .filter(|owner| *owner != 0)
                .unwrap_or(uid);
            namespace = sys::rsk_user_ns_parent(namespace);
        }
        uid
    }
}

/// Whether the caller could find out from `/proc` which processes of `kernel_uid` have a socket.
pub fn may_inspect(kernel_uid: u32) -> bool {
    // SAFETY: These read the current task, which holds its user namespace. The capability exists.
    unsafe {
        sys::rsk_current_uid() == kernel_uid
            || (sys::rsk_uid_has_mapping(kernel_uid)
                && sys::ns_capable_noaudit(sys::rsk_current_user_ns(), sys::CAP_SYS_PTRACE as i32))
    }
}

/// A group of the caller's numbering, as the kernel numbers groups.
pub fn kernel_gid(gid: u32) -> Option<u32> {
    // SAFETY: Any value is accepted.
    Some(unsafe { sys::rsk_make_kgid(gid) }).filter(|gid| *gid != u32::MAX)
}

/// The inverse of [`kernel_gid`].
pub fn visible_gid(kernel_gid: u32) -> u32 {
    // SAFETY: Any value is accepted.
    unsafe { sys::rsk_gid_in_current_ns(kernel_gid) }
}

/// Whether that is the caller's effective group, or one of its others.
pub fn is_in_group(kernel_gid: u32) -> bool {
    // SAFETY: It only reads the current task.
    unsafe { sys::rsk_in_egroup_p(kernel_gid) }
}

/// Whether the caller has `CAP_NET_ADMIN` over `net`.
pub fn may_administer(net: &Net) -> bool {
    // SAFETY: The namespace is valid, and the capability exists.
    unsafe { sys::rsk_net_capable(net.as_ptr(), sys::CAP_NET_ADMIN as i32) }
}

/// Whether TCP would let the caller bind to `port` in `net`.
pub fn may_bind(net: &Net, port: u16) -> bool {
    // SAFETY: The namespace is valid, and the capability exists.
    unsafe {
        port == 0
            || !sys::rsk_inet_port_requires_bind_service(net.as_ptr(), port)
            || sys::rsk_net_capable(net.as_ptr(), sys::CAP_NET_BIND_SERVICE as i32)
    }
}

/// Runs `f` with the kernel's own credentials.
pub fn as_kernel<R>(f: impl FnOnce() -> Result<R>) -> Result<R> {
    // SAFETY: It takes no pointer.
    let kernel = unsafe { sys::rsk_prepare_kernel_cred() };
    let kernel = NonNull::new(kernel.cast_mut()).ok_or(ENOMEM)?;
    // SAFETY: We hold a reference to the new credentials until the old ones are back.
    let own = unsafe { sys::rsk_override_creds(kernel.as_ptr()) };
    let result = f();
    // SAFETY: These are the two from above, on the same task.
    unsafe {
        sys::rsk_revert_creds(own);
        sys::rsk_put_cred(kernel.as_ptr());
    }
    result
}
