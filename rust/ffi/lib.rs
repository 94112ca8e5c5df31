// SPDX-License-Identifier: GPL-2.0

//! The functions that `include/linux/rdmasock.h` declares and documents.

use core::net::IpAddr;
use kernel::error::from_result;
use kernel::prelude::*;
use kernel::sync::aref::ARef;
use kernel::sync::{rcu, Arc};
use knet::address::{from_in6, to_in6};
use knet::namespace::Net;
use proto::cause::Cause;
use proto::peer::{Addresses, Name};
use proto::settings::{PeerSettings, Setting};
use rdmasock::api::{self, PeerEvent, Subscriber, Subscription};

fn field(config: &mut sys::rdmasock_peer_config, setting: Setting) -> &mut u32 {
    match setting {
        Setting::Heartbeat => &mut config.heartbeat_ms,
        Setting::Death => &mut config.death_ms,
        Setting::Connect => &mut config.connect_ms,
        Setting::BackoffMin => &mut config.backoff_min_ms,
        Setting::BackoffMax => &mut config.backoff_max_ms,
        Setting::Failback => &mut config.failback_ms,
    }
}

fn definition(config: &sys::rdmasock_peer_config) -> Result<(Addresses, PeerSettings)> {
    let given = config.addresses.get(..config.address_count as usize);
    let (first, fallbacks) = given.and_then(|given| given.split_first()).ok_or(EINVAL)?;
    let mut addresses = Addresses::new(from_in6(first)).map_err(|_| EINVAL)?;
    for fallback in fallbacks {
        addresses.push(from_in6(fallback)).map_err(|_| EINVAL)?;
    }
    let given = |setting| Some(*field(&mut { *config }, setting));
    let mut settings = api::defaults().with(given).map_err(|_| ERANGE)?;
    let source = Some(from_in6(&config.source)).filter(|ip: &IpAddr| !ip.is_unspecified());
    settings.source = source
        .map(Addresses::usable)
        .transpose()
        .map_err(|_| EINVAL)?;
    settings.tos = config.tos;
    Ok((addresses, settings))
}

/// # Safety
///
/// `net` is a namespace, and `name` a C string that lives for `'a`.
unsafe fn arguments<'a>(net: *mut sys::net, name: *const c_char) -> Result<(ARef<Net>, &'a [u8])> {
    // SAFETY: The caller guarantees that `net` is a namespace, and `name` a C string for `'a`.
    let (net, name) = unsafe { (Net::try_get(net), CStr::from_char_ptr(name)) };
    Ok((net.ok_or(ENETDOWN)?, name.to_bytes()))
}

/// See the header.
#[no_mangle]
pub extern "C" fn rdmasock_protocol() -> c_int {
    api::protocol().into()
}

/// See the header.
///
/// # Safety
///
/// `config` is writable.
#[no_mangle]
pub unsafe extern "C" fn rdmasock_peer_defaults(config: *mut sys::rdmasock_peer_config) {
    let mut defaults = sys::rdmasock_peer_config::default();
    for setting in Setting::ALL {
        *field(&mut defaults, setting) = api::defaults().millis(setting);
    }
    // SAFETY: The caller guarantees that `config` is writable.
    unsafe { config.write(defaults) };
}

/// See the header.
///
/// # Safety
///
/// `net` is a namespace, `name` is a C string and `config` is readable.
#[no_mangle]
pub unsafe extern "C" fn rdmasock_peer_add(
    net: *mut sys::net,
    name: *const c_char,
    config: *const sys::rdmasock_peer_config,
) -> c_int {
    from_result(|| {
        // SAFETY: The caller guarantees that `net` is a namespace, `name` a C string and `config`
        // readable, and none is kept past this call.
        let ((net, name), config) = unsafe { (arguments(net, name)?, &*config) };
        let (addresses, settings) = definition(config)?;
        api::add_peer(&net, Name::chosen(name).ok_or(EINVAL)?, addresses, settings).map(|()| 0)
    })
}

/// See the header.
///
/// # Safety
///
/// `net` is a namespace, and `name` is a C string.
#[no_mangle]
pub unsafe extern "C" fn rdmasock_peer_del(net: *mut sys::net, name: *const c_char) -> c_int {
    from_result(|| {
        // SAFETY: The caller guarantees that `net` is a namespace and `name` a C string, for this
        // call.
        let (net, name) = unsafe { arguments(net, name) }?;
        api::delete_peer(&net, &Name::chosen(name).ok_or(ENOENT)?).map(|()| 0)
    })
}

/// # Invariants
///
/// The function may be called with the context, from any thread.
struct Callback {
    function: unsafe extern "C" fn(*mut c_void, *const sys::rdmasock_event),
    context: *mut c_void,
}

// SAFETY: By the invariant, any thread may call the function with the context.
unsafe impl Send for Callback {}
// SAFETY: A shared reference only allows that call, which any thread may make.
unsafe impl Sync for Callback {}

impl Subscriber for Callback {
    fn notify(&self, event: &PeerEvent) {
        let mut raw = sys::rdmasock_event {
            kind: event.kind(),
            address: to_in6(event.address),
            time_ns: event.time.0,
            outage_ms: event.outage().map_or(0, |outage| outage.as_millis()),
            ..Default::default()
        };
        if let Some((kind, error)) = event.cause().map(api::explain) {
            (raw.cause, raw.error) = (kind, error.to_errno());
        }
        match event.cause() {
            Some(Cause::Cm { event, status }) => (raw.cm_event, raw.cm_status) = (event, status),
            Some(Cause::Completion(status)) => raw.wc_status = status,
            _ => {}
        }
        // This has a debug kernel catch a callback that sleeps.
        let _rcu = rcu::read_lock();
        // SAFETY: By the invariant the function takes this context, and `raw` outlives the call.
        unsafe { (self.function)(self.context, &raw) };
    }
}

/// See the header.
///
/// # Safety
///
/// `net` is a namespace and `name` is a C string. `function` may be called with
/// `context` until the subscription is ended.
#[no_mangle]
pub unsafe extern "C" fn rdmasock_subscribe(
    net: *mut sys::net,
    name: *const c_char,
    function: sys::rdmasock_event_fn,
    context: *mut c_void,
) -> *mut Subscription {
    let subscribe = || -> Result<KBox<Subscription>> {
        // SAFETY: The caller guarantees that `net` is a namespace and `name` a C string, for this
        // call.
        let (net, name) = unsafe { arguments(net, name) }?;
        let (name, function) = Name::parse(name).zip(function).ok_or(EINVAL)?;
        // INVARIANT: The caller allows such calls until the subscription ends.
        let callback = Arc::new(Callback { function, context }, GFP_KERNEL)?;
        Ok(KBox::new(
            Subscription::new(&net, name, callback)?,
            GFP_KERNEL,
        )?)
    };
    subscribe().map_or_else(Error::to_ptr, KBox::into_raw)
}

/// See the header.
///
/// # Safety
///
/// `subscription` came from [`rdmasock_subscribe`], and is not used again.
#[no_mangle]
pub unsafe extern "C" fn rdmasock_unsubscribe(subscription: *mut Subscription) {
    // SAFETY: The caller guarantees that this is the box of `rdmasock_subscribe`, and gives it up.
    drop(unsafe { KBox::from_raw(subscription) });
}
