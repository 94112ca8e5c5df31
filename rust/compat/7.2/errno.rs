// SPDX-License-Identifier: GPL-2.0

//! The errors that 7.2 has no constants for.

use kernel::error::Error;

macro_rules! errors {
    ($($name:ident)*) => {$(
        #[doc = concat!("`-", stringify!($name), "`")]
        // SAFETY: An `Error` is a negative errno and nothing else, as the sizes
        // show. Its constructor cannot be called in a constant.
        pub const $name: Error = unsafe {
            core::mem::transmute::<i32, Error>(-(kernel::bindings::$name as i32))
        };
    )*};
}

errors! {
    EADDRINUSE EADDRNOTAVAIL EAFNOSUPPORT EALREADY ECONNABORTED ECONNREFUSED ECONNRESET
    EHOSTUNREACH EINPROGRESS EISCONN ENAMETOOLONG ENETDOWN ENETRESET ENETUNREACH ENOBUFS
    ENOPROTOOPT ENOTCONN ENOTSOCK EOPNOTSUPP EPROTO EPROTONOSUPPORT
}
