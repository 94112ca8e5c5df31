// SPDX-License-Identifier: GPL-2.0

//! Network namespaces, and state that is kept for each.
//!
//! C header: [`include/net/net_namespace.h`](srctree/include/net/net_namespace.h)

use crate::published::{Publication, Published};
use core::marker::PhantomData;
use core::ptr::NonNull;
use kernel::error::{from_result, to_result};
use kernel::prelude::*;
use kernel::sync::aref::{ARef, AlwaysRefCounted};
use kernel::sync::atomic::{Atomic, Relaxed};
use kernel::sync::{new_spinlock, Arc, SpinLock};
use kernel::types::Opaque;

/// A network namespace.
///
/// # Examples
///
/// ```ignore
/// fn is_ours(net: &WeakNet, ip: IpAddr) -> bool {
///     net.get().is_some_and(|net| knet::route::is_local(&net, ip, 0))
/// }
/// ```
///
/// # Invariants
///
/// Someone holds a reference to the namespace.
#[repr(transparent)]
pub struct Net(Opaque<sys::net>);

// SAFETY: A reference can be used and dropped on any thread.
unsafe impl Send for Net {}
// SAFETY: A namespace is shared by design: its parts have their own locks.
unsafe impl Sync for Net {}

// SAFETY: The count keeps a namespace, and every `Net` is reached through `try_get`.
unsafe impl AlwaysRefCounted for Net {
    fn inc_ref(&self) {
        // SAFETY: By the invariant, the count is above zero.
        unsafe { sys::rsk_get_net(self.as_ptr()) };
    }

    unsafe fn dec_ref(net: NonNull<Self>) {
        // SAFETY: The caller gives up a reference.
        unsafe { sys::rsk_put_net(net.as_ptr().cast()) };
    }
}

impl Net {
    /// Takes a reference, unless the namespace is being dismantled.
    ///
    /// # Safety
    ///
    /// The memory of `net` must be valid for the call.
    pub unsafe fn try_get(net: *mut sys::net) -> Option<ARef<Self>> {
        // SAFETY: The caller guarantees that the memory of `net` is valid. A result that is not
        // null comes with a reference.
        unsafe { NonNull::new(sys::rsk_maybe_get_net(net)).map(|net| ARef::from_raw(net.cast())) }
    }

    /// The initial namespace.
    pub fn initial() -> Result<ARef<Self>> {
        // SAFETY: It is a static.
        unsafe { Self::try_get(&raw mut sys::init_net) }.ok_or(ENETDOWN)
    }

    /// The namespace, valid for as long as `self` is.
    pub fn as_ptr(&self) -> *mut sys::net {
        self.0.get()
    }
}

/// # Invariants
///
/// The namespace's exit hooks have not finished.
struct Unexited(NonNull<sys::net>);

// SAFETY: It is only used to take a reference, which any thread may do.
unsafe impl Send for Unexited {}

/// A namespace, not kept alive. For process context.
///
/// # Examples
///
/// ```ignore
/// let net = weak_net.get().ok_or(ENETDOWN)?;
/// ```
#[derive(Clone)]
pub struct WeakNet(Arc<SpinLock<Option<Unexited>>>);

impl WeakNet {
    /// Each copy of this code would give the one lock class another name, which lockdep reports.
    #[inline(never)]
    fn new(net: Option<Unexited>) -> Result<Self> {
        Arc::pin_init(new_spinlock!(net), GFP_KERNEL_ACCOUNT).map(Self)
    }

    /// The namespace, if it is still alive.
    pub fn get(&self) -> Option<ARef<Net>> {
        let net = self.0.lock();
        // SAFETY: The exit hook takes this lock, so the memory is still valid.
        unsafe { Net::try_get(net.as_ref()?.0.as_ptr()) }
    }
}

/// State that each namespace has one of.
pub trait PerNet: Send + Sync + Sized + 'static {
    /// The static that finds this state.
    fn registry() -> &'static Registry<Self>;

    /// Makes the state for a new namespace, or for an old one at module load.
    fn create(net: WeakNet) -> Result<Arc<Self>>;

    /// The namespace, or the module, is going away.
    fn exit(&self);

    /// The state of `net`, or `ENETDOWN` if the module is going away. Any context may call this.
    fn of(net: &Net) -> Result<Arc<Self>> {
        Registry::get(net).ok_or(ENETDOWN)
    }
}

/// What each namespace holds for us.
struct Slot<T> {
    net: WeakNet,
    state: Arc<T>,
}

/// Finds a namespace's [`PerNet`] state.
///
/// # Examples
///
/// ```ignore
/// let _registration = Registry::<MyState>::register()?;
/// let state: Arc<MyState> = Registry::get(&net).ok_or(ENETDOWN)?;
/// ```
pub struct Registry<T> {
    id: Atomic<u32>,
    /// Has a value while every live namespace has an initialised [`Slot`].
    ready: Published<()>,
    _state: PhantomData<fn() -> T>,
}

impl<T: PerNet> Registry<T> {
    /// A registry that finds nothing yet.
    pub const fn empty() -> Self {
        Self {
            id: Atomic::new(0),
            ready: Published::empty(),
            _state: PhantomData,
        }
    }

    /// The state of `net`. Any context may call this.
    pub fn get(net: &Net) -> Option<Arc<T>> {
        // SAFETY: The slot is initialised: `ready` is published and `net` alive.
        let get = |(): &()| unsafe { (*Self::slot(net.as_ptr())).state.clone() };
        T::registry().ready.with(get)
    }

    /// Gives every namespace its state, until the result is dropped.
    pub fn register() -> Result<PerNetRegistration> {
        let operations = sys::pernet_operations {
            init: Some(Self::init),
            exit: Some(Self::exit),
            id: T::registry().id.as_ptr(),
            size: size_of::<Slot<T>>(),
            ..Default::default()
        };
        if T::registry().ready.with(|()| ()).is_some() {
            return Err(EBUSY);
        }
        let operations = KBox::pin(Opaque::new(operations), GFP_KERNEL)?;
        // SAFETY: The operations are pinned until `Hooks` unregisters them.
        to_result(unsafe { sys::register_pernet_subsys(operations.get()) })?;
        let hooks = Hooks(operations);
        Ok(PerNetRegistration {
            _ready: T::registry().ready.publish(())?,
            _hooks: hooks,
        })
    }

    /// # Safety
    ///
    /// The hooks are registered, and `net` is valid.
    unsafe fn slot(net: *mut sys::net) -> *mut Slot<T> {
        // SAFETY: The caller guarantees that `net` is valid and the hooks registered, so the id is
        // ours.
        unsafe { sys::rsk_net_generic(net, T::registry().id.load(Relaxed)) }.cast()
    }

    /// # Safety
    ///
    /// For the kernel to call, as `pernet_operations::init`.
    unsafe extern "C" fn init(net: *mut sys::net) -> c_int {
        from_result(|| {
            // INVARIANT: `exit` clears it.
            let weak = WeakNet::new(NonNull::new(net).map(Unexited))?;
            let state = T::create(weak.clone()).inspect_err(|_| *weak.0.lock() = None)?;
            // SAFETY: The kernel has allocated a slot of the size that we gave.
            unsafe { Self::slot(net).write(Slot { net: weak, state }) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// For the kernel to call, as `pernet_operations::exit`.
    unsafe extern "C" fn exit(net: *mut sys::net) {
        // SAFETY: `init` wrote the slot. `get` can no longer reach it: either
        // `net` has no references, or `ready` has been withdrawn.
        let slot = unsafe { Self::slot(net).read() };
        *slot.net.0.lock() = None;
        slot.state.exit();
    }
}

/// # Invariants
///
/// The operations are registered.
struct Hooks(Pin<KBox<Opaque<sys::pernet_operations>>>);

// SAFETY: The operations are only touched by the kernel, under its own lock.
unsafe impl Send for Hooks {}
// SAFETY: A shared reference gives no access to the operations.
unsafe impl Sync for Hooks {}

impl Drop for Hooks {
    fn drop(&mut self) {
        // SAFETY: They are registered.
        unsafe { sys::unregister_pernet_subsys(self.0.get()) };
    }
}

/// Keeps a [`Registry`] registered.
pub struct PerNetRegistration {
    // Withdrawn before the hooks free the slots.
    _ready: Publication<()>,
    _hooks: Hooks,
}
