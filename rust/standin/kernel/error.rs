// SPDX-License-Identifier: GPL-2.0

//! Errnos.
//!
//! C header: [`include/linux/err.h`](srctree/include/linux/err.h)

use crate::alloc::{AllocError, InsertError, PushError, RemoveError};
use crate::bindings;
use crate::ffi::c_int;
use core::convert::Infallible;
use core::fmt;
use core::num::{NonZeroI32, TryFromIntError};

/// A result whose error is an errno, unless it says otherwise.
pub type Result<T = (), E = Error> = core::result::Result<T, E>;

/// A negative errno.
///
/// # Invariants
///
/// It is from `-MAX_ERRNO` to -1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Error(NonZeroI32);

/// The errnos that have names here.
pub mod code {
    macro_rules! errnos {
        ($($name:ident)*) => {$(
            #[doc = concat!("`-", stringify!($name), "`")]
            pub const $name: super::Error =
                super::Error::checked(-(crate::bindings::$name as i32)).unwrap();
        )*};
    }

    errnos! {
        E2BIG
        EACCES EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT EAGAIN EALREADY EBUSY ECONNABORTED ECONNREFUSED
        ECONNRESET EEXIST EFAULT EHOSTUNREACH EINPROGRESS EINTR EINVAL EIO EISCONN EMSGSIZE
        ENAMETOOLONG ENETDOWN ENETRESET ENETUNREACH ENOBUFS ENODEV ENOENT ENOIOCTLCMD ENOLINK ENOMEM
        ENOPROTOOPT ENOSPC ENOTCONN ENOTSOCK EOPNOTSUPP EPERM EPIPE EPROTO EPROTONOSUPPORT
        ERANGE ERESTARTSYS ETIMEDOUT
    }
}

impl Error {
    const fn checked(errno: c_int) -> Option<Self> {
        match NonZeroI32::new(errno) {
            // INVARIANT: The guard.
            Some(value) if errno < 0 && errno >= -(bindings::MAX_ERRNO as c_int) => {
                Some(Self(value))
            }
            _ => None,
        }
    }

    /// The error for a negative errno. Any other number gives `EINVAL`.
    pub fn from_errno(errno: c_int) -> Self {
        Self::checked(errno).unwrap_or(code::EINVAL)
    }

    /// The negative errno.
    pub fn to_errno(self) -> c_int {
        self.0.get()
    }

    /// `ERR_PTR()`.
    pub fn to_ptr<T>(self) -> *mut T {
        core::ptr::without_provenance_mut(self.to_errno() as usize)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0; 32];
        // SAFETY: The buffer is writable for the size that is given.
        let len =
            unsafe { bindings::standin_errname(text.as_mut_ptr(), text.len(), self.to_errno()) };
        let name = (text.get(..len as usize)).and_then(|name| core::str::from_utf8(name).ok());
        f.write_str(name.unwrap_or_default().trim_start_matches('-'))
    }
}

impl From<AllocError> for Error {
    fn from(_: AllocError) -> Self {
        code::ENOMEM
    }
}

impl From<Infallible> for Error {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

macro_rules! invalid {
    ($([$($generic:ident)?] $type:ty),*) => {$(
        impl<$($generic)?> From<$type> for Error {
            fn from(_: $type) -> Self {
                code::EINVAL
            }
        }
    )*};
}

invalid!([] TryFromIntError, [] fmt::Error, [] RemoveError, [T] PushError<T>, [T] InsertError<T>);

/// The result of a C function that returns a negative errno for a failure.
pub fn to_result(status: c_int) -> Result {
    match status {
        0.. => Ok(()),
        _ => Err(Error::from_errno(status)),
    }
}

/// The result of a C function that returns an `ERR_PTR()` for a failure.
pub fn from_err_ptr<T>(pointer: *mut T) -> Result<*mut T> {
    let errno = c_int::try_from(pointer.addr() as isize).ok();
    errno.and_then(Error::checked).map_or(Ok(pointer), Err)
}

/// What a callback returns to C: the value that `f` gives, or its negative errno.
pub fn from_result<T: From<i16>>(f: impl FnOnce() -> Result<T>) -> T {
    // By the invariant, an errno fits.
    f().unwrap_or_else(|error| T::from(error.to_errno() as i16))
}
