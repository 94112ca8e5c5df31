// SPDX-License-Identifier: GPL-2.0

//! Seeing the packets of a namespace once its firewall has let them pass.
//!
//! C header: [`include/linux/netfilter.h`](srctree/include/linux/netfilter.h)

use crate::namespace::{Net, PerNet, PerNetRegistration, Registry, WeakNet};
use crate::packet::{OwnedSkBuff, SkBuff};
use crate::route::Egress;
use crate::tcp::TcpSock;
use core::marker::PhantomData;
use core::ptr::NonNull;
use kernel::error::to_result;
use kernel::prelude::*;
use kernel::sync::{new_mutex, Arc, Mutex};
use kernel::types::Opaque;

/// After every other hook but conntrack's last, which only confirms what has passed.
const PRIORITY: c_int = c_int::MAX - 1;
/// One for each family.
const HOOKS: usize = 2;

/// Takes the TCP packets that are about to go to an interface. Like [`InputFilter`] it is called in
/// any context but a hard interrupt, and must not sleep.
pub trait OutputFilter: Send + Sync + 'static {
    /// `packet` is from `sock`. That is of another namespace if a bridge passes the packet on.
    fn sending<'a>(&self, sock: &TcpSock, packet: Outbound<'a>) -> Fate<'a>;
}

/// Takes the packets of any protocol that are about to go to a socket.
pub trait InputFilter: Send + Sync + 'static {
    /// Whether `packet` may go on.
    fn admits(&self, packet: &SkBuff) -> bool;
}

/// Which of a namespace's two filters is meant.
#[derive(Clone, Copy)]
pub enum Place {
    /// Its [`OutputFilter`].
    Output,
    /// Its [`InputFilter`].
    Input,
}

/// A packet whose fate has yet to be decided.
///
/// # Invariants
///
/// The packet is in a hook, which owns it for `'a`, and that runs in an RCU section.
pub struct Outbound<'a>(NonNull<sys::sk_buff>, PhantomData<&'a mut &'a ()>);

/// What has been decided for the [`Outbound`] of the same lifetime.
pub struct Fate<'a>(u32, PhantomData<&'a mut &'a ()>);

impl<'a> Outbound<'a> {
    /// What its route does.
    pub fn egress(&self) -> Option<Egress> {
        // SAFETY: By the invariant, the packet and its route are valid.
        unsafe { Egress::of(sys::rsk_skb_dst(self.0.as_ptr())) }
    }

    /// Whether it is a tunnel's packet, which has the socket's inside it.
    pub fn is_encapsulated(&self) -> bool {
        // SAFETY: By the invariant, the packet is valid.
        unsafe { sys::rsk_skb_encapsulation(self.0.as_ptr()) }
    }

    /// Replaces some of its bytes. Unless the interface is to compute its checksum, as for TCP's own
    /// packets, that becomes wrong.
    pub fn overwrite(&mut self, offset: usize, bytes: &[u8]) -> Result {
        let (skb, end) = (
            self.0.as_ptr(),
            c_int::try_from(offset.saturating_add(bytes.len()))?,
        );
        // SAFETY: By the invariant the packet is the hook's, and nothing of it is borrowed. The first
        // call checks the range, and makes those bytes this packet's alone.
        unsafe {
            to_result(sys::skb_ensure_writable(skb, end as c_uint))?;
            to_result(sys::skb_store_bits(
                skb,
                offset as c_int,
                bytes.as_ptr().cast(),
                bytes.len() as c_int,
            ))
        }
    }

    /// Lets it go on.
    #[inline]
    pub fn pass(self) -> Fate<'a> {
        Fate(sys::NF_ACCEPT, PhantomData)
    }

    /// Drops it, and tells its sender so.
    pub fn refuse(self) -> Fate<'a> {
        Fate(sys::NF_DROP, PhantomData)
    }

    /// Takes it. For its sender it has been sent, and is in an interface's queue until it is dropped.
    pub fn steal(self) -> (OwnedSkBuff, Fate<'a>) {
        // SAFETY: The hook gives up the packet by this verdict. Its route may be good only in this
        // RCU section, and is let go.
        unsafe {
            sys::rsk_skb_dst_drop(self.0.as_ptr());
            (
                OwnedSkBuff::from_raw(self.0),
                Fate(sys::NF_STOLEN, PhantomData),
            )
        }
    }
}

impl core::ops::Deref for Outbound<'_> {
    type Target = SkBuff;

    fn deref(&self) -> &SkBuff {
        // SAFETY: By the invariant nothing else has the packet, and it is borrowed.
        unsafe { SkBuff::from_raw(self.0.as_ptr()) }
    }
}

/// # Invariants
///
/// `operations` are registered in `net`, whose exit hooks have not finished. They point to `filter`.
struct Attached {
    net: NonNull<sys::net>,
    operations: Pin<KBox<Opaque<[sys::nf_hook_ops; HOOKS]>>>,
    _filter: Arc<dyn Send + Sync>,
}

// SAFETY: The operations are only touched by the kernel, under its own lock.
unsafe impl Send for Attached {}

impl Drop for Attached {
    fn drop(&mut self) {
        // SAFETY: By the invariant they are registered. The second call waits for those that run.
        unsafe {
            sys::nf_unregister_net_hooks(
                self.net.as_ptr(),
                self.operations.get().cast(),
                HOOKS as u32,
            );
            sys::synchronize_net();
        }
    }
}

/// A namespace's filters, by their places. They go when it does.
struct FilterSlot(Arc<Mutex<[Option<Attached>; 2]>>);

impl PerNet for FilterSlot {
    fn registry() -> &'static Registry<Self> {
        static REGISTRY: Registry<FilterSlot> = Registry::empty();
        &REGISTRY
    }

    fn create(_: WeakNet) -> Result<Arc<Self>> {
        let slot = Self(Arc::pin_init(new_mutex!([None, None]), GFP_KERNEL_ACCOUNT)?);
        Ok(Arc::new(slot, GFP_KERNEL_ACCOUNT)?)
    }

    fn exit(&self) {
        *self.0.lock() = [None, None];
    }
}

/// Lets each namespace have filters, until the result is dropped.
pub fn register() -> Result<PerNetRegistration> {
    Registry::<FilterSlot>::register()
}

/// Gives `net` an output filter, unless it has one.
///
/// # Examples
///
/// ```ignore
/// netfilter::attach_output(&net, filter)?;
/// netfilter::detach(&net, Place::Output);
/// ```
pub fn attach_output<T: OutputFilter>(net: &Net, filter: Arc<T>) -> Result {
    // SAFETY: The function takes a `T`.
    unsafe { attach(net, Place::Output, Some(sending::<T>), filter) }
}

/// Gives `net` an input filter, unless it has one.
pub fn attach_input<T: InputFilter>(net: &Net, filter: Arc<T>) -> Result {
    // SAFETY: The function takes a `T`.
    unsafe { attach(net, Place::Input, Some(arriving::<T>), filter) }
}

/// Takes a filter of `net` away. On return it is not being called.
pub fn detach(net: &Net, place: Place) {
    if let Some(slot) = Registry::<FilterSlot>::get(net) {
        slot.0.lock()[place as usize] = None;
    }
}

/// # Safety
///
/// `function` is a hook for this place, whose data is a `T`.
unsafe fn attach<T: Send + Sync + 'static>(
    net: &Net,
    place: Place,
    function: sys::nf_hookfn,
    filter: Arc<T>,
) -> Result {
    let slot = Registry::<FilterSlot>::get(net).ok_or(ENETDOWN)?;
    let mut slots = slot.0.lock();
    let attached @ None = &mut slots[place as usize] else {
        return Ok(());
    };
    let operations = [sys::NFPROTO_IPV4, sys::NFPROTO_IPV6].map(|family| sys::nf_hook_ops {
        hook: function,
        priv_: Arc::as_ptr(&filter).cast_mut().cast(),
        pf: family as u8,
        hooknum: match place {
            Place::Output => sys::NF_INET_POST_ROUTING,
            Place::Input => sys::NF_INET_LOCAL_IN,
        },
        priority: PRIORITY,
        ..Default::default()
    });
    let operations = KBox::pin(Opaque::new(operations), GFP_KERNEL_ACCOUNT)?;
    // SAFETY: The operations and the filter are kept until `Attached` unregisters them. A call that
    // fails may have registered one for a moment, so that is waited for.
    unsafe {
        to_result(sys::nf_register_net_hooks(
            net.as_ptr(),
            operations.get().cast(),
            HOOKS as u32,
        ))
        .inspect_err(|_| sys::synchronize_net())?;
    }
    // INVARIANT: The namespace is alive, so its exit hook has yet to empty the slot.
    *attached = Some(Attached {
        net: NonNull::from(net).cast(),
        operations,
        _filter: filter,
    });
    Ok(())
}

/// # Safety
///
/// For netfilter to call, with a `T` as its data.
unsafe extern "C" fn sending<T: OutputFilter>(
    filter: *mut c_void,
    skb: *mut sys::sk_buff,
    _: *const sys::nf_hook_state,
) -> c_uint {
    // SAFETY: The filter outlives the hook, which owns the packet. TCP holds a socket while it sends,
    // and a packet that is sent later, as from a firewall's queue, is made to hold it.
    unsafe {
        let Some(sock) = TcpSock::from_raw(sys::rsk_skb_sk(skb)) else {
            return sys::NF_ACCEPT;
        };
        (*filter.cast::<T>())
            .sending(sock, Outbound(NonNull::new_unchecked(skb), PhantomData))
            .0
    }
}

/// # Safety
///
/// For netfilter to call, with a `T` as its data.
unsafe extern "C" fn arriving<T: InputFilter>(
    filter: *mut c_void,
    skb: *mut sys::sk_buff,
    _: *const sys::nf_hook_state,
) -> c_uint {
    // SAFETY: The filter outlives the hook, which owns the packet.
    match unsafe { (*filter.cast::<T>()).admits(SkBuff::from_raw(skb)) } {
        true => sys::NF_ACCEPT,
        false => sys::NF_DROP,
    }
}
