// SPDX-License-Identifier: GPL-2.0

//! The C entry points of a socket, each of which calls into a [`StreamSocket`].
//!
//! Every `extern "C"` function here has the same contract: the socket core
//! calls it, through the tables made below, for a socket that it keeps open.
#![allow(clippy::missing_safety_doc, reason = "stated once, above")]

use super::{MessageFlags, OptionValue, Sock, SocketQueue, Source, StreamSocket};
use crate::address::RawAddress;
use crate::namespace::Net;
use core::marker::PhantomData;
use core::mem::offset_of;
use core::ptr::{from_ref, null};
use core::slice;
use kernel::error::{from_result, to_result};
use kernel::iov::IovIterDest;
use kernel::prelude::*;
use kernel::sync::Arc;
use kernel::uaccess::UserSlice;

/// The memory of a socket, which the core allocates zeroed.
#[repr(C)]
struct Layout<T> {
    inet: sys::inet_sock,
    /// From [`Arc::into_raw`], between `init` or `accept` and `destroy`.
    stream: *const T,
    inet6: sys::ipv6_pinfo,
}

pub(super) struct Operations<T>(PhantomData<T>);

impl<T: StreamSocket> Operations<T> {
    pub(super) fn proto(owner: *mut sys::module, name: &CStr) -> sys::rsk_proto {
        let mut proto = sys::proto {
            owner,
            obj_size: size_of::<Layout<T>>() as u32,
            no_autobind: true,
            init: Some(Self::init),
            close: Some(Self::close),
            destroy: Some(Self::destroy),
            unhash: Some(Self::unhash),
            keepalive: Some(Self::keepalive),
            ..Default::default()
        };
        for (slot, byte) in proto
            .name
            .iter_mut()
            .rev()
            .skip(1)
            .rev()
            .zip(name.to_bytes())
        {
            *slot = *byte;
        }
        sys::rsk_proto {
            proto,
            ipv6_pinfo_offset: offset_of!(Layout<T>, inet6) as u32,
            ioctl: Some(Self::ioctl),
        }
    }

    pub(super) fn inet(owner: *mut sys::module) -> sys::rsk_proto_ops {
        let ops = sys::proto_ops {
            family: sys::AF_INET as c_int,
            owner,
            release: Some(sys::inet_release),
            ioctl: Some(sys::inet_ioctl),
            socketpair: Some(sys::sock_no_socketpair),
            mmap: Some(sys::sock_no_mmap),
            bind: Some(Self::bind),
            connect: Some(Self::connect),
            listen: Some(Self::listen),
            getname: Some(Self::getname),
            poll: Some(Self::poll),
            shutdown: Some(Self::shutdown),
            setsockopt: Some(Self::setsockopt),
            getsockopt: Some(Self::getsockopt),
            sendmsg: Some(Self::sendmsg),
            recvmsg: Some(Self::recvmsg),
            set_rcvlowat: Some(Self::set_rcvlowat),
            ..Default::default()
        };
        sys::rsk_proto_ops {
            ops,
            accept: Some(Self::accept),
            splice_eof: Some(Self::splice_eof),
        }
    }

    pub(super) fn inet6(owner: *mut sys::module) -> sys::rsk_proto_ops {
        let mut table = Self::inet(owner);
        table.ops.family = sys::AF_INET6 as c_int;
        table.ops.release = Some(sys::inet6_release);
        table.ops.ioctl = Some(sys::inet6_ioctl);
        table
    }

    /// `sk` must be one of ours, and stay open for `'a`.
    unsafe fn of_sk<'a>(sk: *mut sys::sock) -> &'a T {
        // SAFETY: An open socket owns a reference to its stream.
        unsafe { &*(*sk.cast::<Layout<T>>()).stream }
    }

    /// `socket` must be one of ours, and stay open for `'a`.
    unsafe fn of<'a>(socket: *mut sys::socket) -> &'a T {
        // SAFETY: The caller guarantees that the socket is ours and open, so its `sk` is too.
        unsafe { Self::of_sk((*socket).sk) }
    }

    unsafe extern "C" fn init(sk: *mut sys::sock) -> c_int {
        from_result(|| {
            // SAFETY: The core has initialised the socket, at our size. Whoever makes a socket
            // holds its namespace meanwhile, though a kernel socket may outlive that later.
            unsafe {
                let net = Net::try_get(sys::rsk_sock_net(sk)).ok_or(ENETDOWN)?;
                (*sk.cast::<Layout<T>>()).stream =
                    T::create(Sock::from_raw(sk).into(), &net)?.into_raw();
            }
            Ok(0)
        })
    }

    unsafe extern "C" fn close(sk: *mut sys::sock, _linger: c_long) {
        // SAFETY: The caller gives up its reference. This calls `destroy`.
        unsafe { sys::sk_common_release(sk) };
    }

    unsafe extern "C" fn destroy(sk: *mut sys::sock) {
        // SAFETY: No other call is in progress. The pointer is null if `init`
        // failed, and otherwise owns a reference.
        unsafe {
            Sock::from_raw(sk).mark_closed();
            let stream = core::mem::replace(&mut (*sk.cast::<Layout<T>>()).stream, null());
            if !stream.is_null() {
                Arc::from_raw(stream).release();
            }
            Sock::from_raw(sk).set_state(sys::TCP_CLOSE, true, true);
        }
    }

    extern "C" fn unhash(_: *mut sys::sock) {}

    unsafe extern "C" fn bind(
        socket: *mut sys::socket,
        address: *mut sys::rsk_sockaddr,
        len: c_int,
    ) -> c_int {
        // SAFETY: The core has copied the address into the kernel.
        let (stream, address) = unsafe { (Self::of(socket), bytes(address, len)) };
        status(stream.bind(address))
    }

    unsafe extern "C" fn connect(
        socket: *mut sys::socket,
        address: *mut sys::rsk_sockaddr,
        len: c_int,
        flags: c_int,
    ) -> c_int {
        // SAFETY: The core has copied the address into the kernel.
        let (stream, address) = unsafe { (Self::of(socket), bytes(address, len)) };
        let result = stream.connect(address, flags as u32 & sys::O_NONBLOCK != 0);
        let state = match result {
            Ok(()) if crate::address::is_unspec(address) => sys::SS_UNCONNECTED,
            Ok(()) => sys::SS_CONNECTED,
            Err(error) if error == EISCONN => return status(result),
            Err(error) if [EINPROGRESS, EALREADY, EINTR, ERESTARTSYS].contains(&error) => {
                sys::SS_CONNECTING
            }
            Err(_) => sys::SS_UNCONNECTED,
        };
        // SAFETY: The socket is open. Only kernel callers read this, as a hint.
        unsafe { (&raw mut (*socket).state).write_volatile(state) };
        status(result)
    }

    unsafe extern "C" fn listen(socket: *mut sys::socket, backlog: c_int) -> c_int {
        // SAFETY: The socket is open.
        status(unsafe { Self::of(socket) }.listen(backlog as u32))
    }

    unsafe extern "C" fn accept(
        socket: *mut sys::socket,
        new: *mut sys::socket,
        flags: c_int,
        kern: bool,
    ) -> c_int {
        // SAFETY: The listener is open, and `new` is a socket with no `sock` yet.
        // The steps are those of `inet_create`; the allocation comes first so
        // that its failure loses no connection.
        from_result(|| unsafe {
            let listener = (*socket).sk;
            let (family, proto) = (
                (*listener).__sk_common.skc_family,
                (*listener).sk_prot_creator,
            );
            let (net, kern) = (sys::rsk_sock_net(listener), kern.into());
            let sk = sys::sk_alloc(net, family.into(), sys::RSK_GFP_KERNEL, proto, kern);
            if sk.is_null() {
                return Err(ENOMEM);
            }
            let nonblocking = flags as u32 & sys::O_NONBLOCK != 0;
            let stream =
                (Self::of(socket).accept(nonblocking)).inspect_err(|_| sys::sk_free(sk))?;

            let layout = sk.cast::<Layout<T>>();
            sys::sock_init_data(core::ptr::null_mut(), sk);
            if u32::from(family) == sys::AF_INET6 {
                (*layout).inet.pinet6 = &raw mut (*layout).inet6;
            }
            let sock = Sock::from_raw(sk);
            sock.inherit(Sock::from_raw(listener));
            sys::rsk_sock_graft(sk, new);
            (*new).state = sys::SS_CONNECTED;
            stream.attach(sock.into());
            (*layout).stream = stream.into_raw();
            Ok(0)
        })
    }

    unsafe extern "C" fn getname(
        socket: *mut sys::socket,
        out: *mut sys::sockaddr,
        peer: c_int,
    ) -> c_int {
        from_result(|| {
            // SAFETY: The socket is open.
            let (stream, family) =
                unsafe { (Self::of(socket), Sock::from_raw((*socket).sk).family()) };
            let address = RawAddress::new(family.present(match peer {
                0 => stream.local_address(),
                _ => stream.remote_address(peer == 2)?,
            }));
            let bytes = address.as_bytes();
            // SAFETY: The caller has room for an address of the socket's family.
            unsafe { out.cast::<u8>().copy_from(bytes.as_ptr(), bytes.len()) };
            Ok(bytes.len() as c_int)
        })
    }

    unsafe extern "C" fn poll(
        file: *mut sys::file,
        socket: *mut sys::socket,
        table: *mut sys::poll_table_struct,
    ) -> sys::__poll_t {
        // SAFETY: These are the core's own arguments, and the socket is open.
        unsafe {
            sys::rsk_sock_poll_wait(file, socket, table);
            Self::of(socket).poll()
        }
    }

    unsafe extern "C" fn shutdown(socket: *mut sys::socket, how: c_int) -> c_int {
        // SAFETY: The socket is open.
        let stream = unsafe { Self::of(socket) };
        status(match how as u32 {
            sys::SHUT_RD => stream.shutdown(true, false),
            sys::SHUT_WR => stream.shutdown(false, true),
            sys::SHUT_RDWR => stream.shutdown(true, true),
            _ => Err(EINVAL),
        })
    }

    unsafe extern "C" fn sendmsg(
        socket: *mut sys::socket,
        msg: *mut sys::msghdr,
        _: usize,
    ) -> c_int {
        // SAFETY: The socket is open, and the message is ours for the call. Its iterator is
        // used only if it is a source.
        let (stream, sock, mut source, flags) = unsafe {
            if !(*msg).msg_iter.data_source {
                return EFAULT.to_errno();
            }
            let source = Source::new(&raw mut (*msg).msg_iter, (*msg).msg_flags);
            (
                Self::of(socket),
                Sock::from_raw((*socket).sk),
                source,
                (*msg).msg_flags,
            )
        };
        count(stream.send(sock, &mut source, MessageFlags(flags)))
    }

    unsafe extern "C" fn recvmsg(
        socket: *mut sys::socket,
        msg: *mut sys::msghdr,
        _: usize,
        flags: c_int,
    ) -> c_int {
        // SAFETY: The socket is open, and the message is ours for the call. Its iterator is
        // used only if it is a destination.
        let (stream, sock, sink) = unsafe {
            if (*msg).msg_iter.data_source {
                return EFAULT.to_errno();
            }
            (*msg).msg_namelen = 0;
            let sink = IovIterDest::from_raw((&raw mut (*msg).msg_iter).cast());
            (Self::of(socket), Sock::from_raw((*socket).sk), sink)
        };
        count(stream.receive(sock, sink, MessageFlags(flags as u32)))
    }

    unsafe extern "C" fn splice_eof(socket: *mut sys::socket) {
        // SAFETY: The socket is open.
        unsafe { Self::of(socket) }.flush();
    }

    unsafe extern "C" fn ioctl(sk: *mut sys::sock, command: c_int, out: *mut c_int) -> c_int {
        from_result(|| {
            // SAFETY: The socket is open.
            let stream = unsafe { Self::of_sk(sk) };
            let len = match command as u32 {
                sys::FIONREAD => stream.queued(SocketQueue::Unread)?,
                sys::TIOCOUTQ => stream.queued(SocketQueue::Unacknowledged)?,
                sys::SIOCOUTQNSD => stream.queued(SocketQueue::Unsent)?,
                sys::SIOCATMARK => 0,
                _ => return Err(ENOIOCTLCMD),
            };
            // SAFETY: The core passes a kernel `int`, and copies it out.
            unsafe { out.write(len.try_into()?) };
            Ok(0)
        })
    }

    unsafe extern "C" fn setsockopt(
        socket: *mut sys::socket,
        level: c_int,
        name: c_int,
        value: sys::sockptr_t,
        len: c_uint,
    ) -> c_int {
        let mut int: c_int = 0;
        let read = match len as usize >= size_of_val(&int) {
            // SAFETY: `int` has this size, and the copy checks a user's pointer.
            true => to_result(unsafe {
                sys::rsk_copy_from_sockptr((&raw mut int).cast(), value, size_of_val(&int))
            }),
            false => Err(EINVAL),
        };
        // SAFETY: The socket is open.
        let stream = unsafe { Self::of(socket) };
        status(stream.set_option(level as u32, name as u32, read.map(|()| int)))
    }

    unsafe extern "C" fn getsockopt(
        socket: *mut sys::socket,
        level: c_int,
        name: c_int,
        out: *mut c_char,
        out_len: *mut c_int,
    ) -> c_int {
        from_result(|| {
            let len_slot = UserSlice::new(UserPtr::from_ptr(out_len.cast()), size_of::<c_int>());
            let (mut len_in, mut len_out) = len_slot.reader_writer();
            let room = usize::try_from(len_in.read::<c_int>()?)?;
            // SAFETY: The socket is open.
            let value = unsafe { Self::of(socket) }.option(level as u32, name as u32)?;
            let bytes = match &value {
                OptionValue::Int(int) => &int.to_ne_bytes(),
                OptionValue::Name(name) => *name,
                // SAFETY: A `tcp_info` is integers with no padding.
                OptionValue::TcpInfo(info) => unsafe {
                    slice::from_raw_parts(from_ref(&**info).cast(), size_of::<sys::tcp_info>())
                },
            };
            let bytes = &bytes[..bytes.len().min(room)];
            len_out.write(&(bytes.len() as c_int))?;
            let out = UserSlice::new(UserPtr::from_ptr(out.cast()), bytes.len());
            out.writer().write_slice(bytes).map(|()| 0)
        })
    }

    unsafe extern "C" fn set_rcvlowat(sk: *mut sys::sock, value: c_int) -> c_int {
        // SAFETY: The socket is open, and readers use `READ_ONCE`.
        unsafe {
            (&raw mut (*sk).sk_rcvlowat).write_volatile(value.max(1));
            Self::of_sk(sk).options_changed();
        }
        0
    }

    unsafe extern "C" fn keepalive(sk: *mut sys::sock, on: c_int) {
        // SAFETY: The socket is open and locked. The core sets the flag itself,
        // but only afterwards.
        unsafe {
            if on != 0 {
                sys::rsk_sock_set_flag(sk, sys::SOCK_KEEPOPEN);
            }
            Self::of_sk(sk).options_changed();
        }
    }
}

/// `address` must be readable for `len` bytes during `'a`.
unsafe fn bytes<'a>(address: *mut sys::rsk_sockaddr, len: c_int) -> &'a [u8] {
    // SAFETY: The caller guarantees that this many bytes are readable for `'a`.
    unsafe { slice::from_raw_parts(address.cast(), len.max(0) as usize) }
}

fn status(result: Result) -> c_int {
    count(result.map(|()| 0))
}

fn count(result: Result<usize>) -> c_int {
    from_result(|| Ok(result?.try_into()?))
}
