// SPDX-License-Identifier: GPL-2.0

//! A protocol's sockets, as a kernel caller sees them.

use super::mock::{module_users, register, Mock, Socket};
use super::{is_last, Counter};
use crate::address::AddressFamily::{self, Inet, Inet6};
use crate::address::RawAddress;
use crate::socket::Wake;
use core::net::{Ipv4Addr, SocketAddr};
use kernel::prelude::*;

const FAMILIES: [AddressFamily; 2] = [Inet, Inet6];
const IP: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// How often each callback has been called under RCU, with softirqs off.
static CALLS: [Counter; 4] = [const { Counter::zero() }; 4];

extern "C" fn callback<const N: usize>(_: *mut sys::sock) {
    // SAFETY: They only read lockdep's state for the current task.
    if unsafe { sys::rcu_read_lock_held() != 0 && sys::rcu_read_lock_bh_held() != 0 } {
        CALLS[N].bump();
    }
}

fn releases(mock: &Mock) -> usize {
    mock.script.lock().releases
}

#[kunit_tests(knet_socket)]
mod suite {
    use super::*;

    #[test]
    fn a_protocol_exists_only_while_it_is_registered() -> Result {
        let protocol = register()?;
        for family in FAMILIES {
            let mock = Mock::new()?;
            let _socket = Socket::open(family, &mock)?;
            assert!(mock.take_sock()?.family() == family);
        }
        drop(protocol);
        for family in FAMILIES {
            assert_eq!(Socket::create(family).err(), Some(EPROTONOSUPPORT));
        }
        Ok(())
    }

    #[test]
    fn a_close_releases_the_stream_once_and_lets_go_of_it() -> Result {
        let (_protocol, users) = (register()?, module_users());
        for family in FAMILIES {
            let mock = Mock::new()?;
            let socket = Socket::open(family, &mock)?;
            assert_eq!(releases(&mock), 0);
            drop(socket);
            assert_eq!((releases(&mock), module_users()), (1, users));
            assert!(is_last(mock));
        }
        Ok(())
    }

    #[test]
    fn a_failed_create_gives_its_error_and_leaves_nothing() -> Result {
        let (_protocol, users) = (register()?, module_users());
        for family in FAMILIES {
            assert_eq!(Socket::create(family).err(), Some(ENOBUFS));
            assert_eq!(module_users(), users);
        }
        Ok(())
    }

    #[test]
    fn a_sock_outlives_the_close_and_keeps_the_module() -> Result {
        let (_protocol, users, mock) = (register()?, module_users(), Mock::new()?);
        let socket = Socket::open(Inet, &mock)?;
        let sock = mock.take_sock()?;
        sock.set_state(sys::TCP_ESTABLISHED, false, false);
        drop(socket);
        assert_eq!((releases(&mock), module_users()), (1, users + 1));
        for wake in [Wake::State, Wake::Data, Wake::Space, Wake::Error] {
            sock.wake(wake);
        }
        assert_eq!(sock.inode(), 0);
        drop(sock);
        assert_eq!(module_users(), users);
        Ok(())
    }

    #[test]
    fn an_accepted_socket_inherits_from_its_listener_and_outlives_it() -> Result {
        let (_protocol, users) = (register()?, module_users());
        for family in FAMILIES {
            let (parent, child) = (Mock::new()?, Mock::new()?);
            let listener = Socket::open(family, &parent)?;
            parent.take_sock()?.set_buffers(12345, 54321);
            parent.script.lock().pending = Some(child.clone());
            let accepted = listener.accept()?;
            drop(listener);
            assert_eq!((releases(&parent), releases(&child)), (1, 0));
            let sock = child.take_sock()?;
            assert!(sock.family() == family && sock.is_kernel());
            assert_eq!(sock.send_buffer(), 12345);
            assert_eq!(accepted.state(), sys::SS_CONNECTED);
            drop((sock, accepted));
            assert_eq!((releases(&child), module_users()), (1, users));
            assert!(is_last(child));
        }
        Ok(())
    }

    #[test]
    fn a_failed_accept_gives_its_error_and_leaves_nothing() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        let (listener, users) = (Socket::open(Inet, &mock)?, module_users());
        assert_eq!(listener.accept().err(), Some(EAGAIN));
        assert_eq!((releases(&mock), module_users()), (0, users));
        Ok(())
    }

    #[test]
    fn each_wake_calls_its_own_callback_in_the_context_of_tcp() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        let socket = Socket::open(Inet, &mock)?;
        let (sk, sock) = (socket.sk(), mock.take_sock()?);
        // SAFETY: The socket is open, and nothing else uses it.
        unsafe {
            (*sk).sk_state_change = Some(callback::<0>);
            (*sk).sk_data_ready = Some(callback::<1>);
            (*sk).sk_write_space = Some(callback::<2>);
            (*sk).sk_error_report = Some(callback::<3>);
        }
        let mut expected = CALLS.each_ref().map(Counter::get);
        let wakes = [Wake::State, Wake::Data, Wake::Space, Wake::Error];
        for (index, wake) in wakes.into_iter().enumerate() {
            sock.wake(wake);
            expected[index] += 1;
            assert_eq!(CALLS.each_ref().map(Counter::get), expected);
        }
        Ok(())
    }

    #[test]
    fn no_callback_is_called_after_the_close() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        let socket = Socket::open(Inet, &mock)?;
        let (sock, before) = (mock.take_sock()?, CALLS[1].get());
        // SAFETY: The socket is open, and nothing else uses it.
        unsafe { (*socket.sk()).sk_data_ready = Some(callback::<1>) };
        sock.wake(Wake::Data);
        drop(socket);
        sock.wake(Wake::Data);
        assert_eq!(CALLS[1].get(), before + 1);
        Ok(())
    }

    #[test]
    fn an_error_is_taken_once() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        let (_socket, sock) = (Socket::open(Inet, &mock)?, mock.take_sock()?);
        sock.set_error(Some(ECONNRESET));
        assert_eq!(sock.take_error(), Err(ECONNRESET));
        assert_eq!(sock.take_error(), Ok(()));
        Ok(())
    }

    #[test]
    fn an_ipv6_socket_shows_an_ipv4_address_as_mapped() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        let socket = Socket::open(Inet6, &mock)?;
        let mapped = SocketAddr::from((IP.to_ipv6_mapped(), 80));
        socket.bind(mapped)?;
        let bound = mock.script.lock().bound;
        assert_eq!(bound, Some((IP, 80).into()));
        assert_eq!(&socket.name()?[..], RawAddress::new(mapped).as_bytes());
        Ok(())
    }

    #[test]
    fn the_state_of_a_socket_follows_its_connects() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        let socket = Socket::open(Inet, &mock)?;
        let address = RawAddress::new((IP, 80).into());
        let started = socket.connect(address.as_bytes(), sys::O_NONBLOCK);
        assert_eq!(started, Err(EINPROGRESS));
        assert_eq!(socket.state(), sys::SS_CONNECTING);
        for (error, state) in [
            (Some(ECONNREFUSED), sys::SS_UNCONNECTED),
            (Some(EALREADY), sys::SS_CONNECTING),
            (None, sys::SS_CONNECTED),
            (Some(EISCONN), sys::SS_CONNECTED),
        ] {
            mock.script.lock().connect_error = error;
            assert_eq!(socket.connect(address.as_bytes(), 0).err(), error);
            assert_eq!(socket.state(), state);
        }
        mock.script.lock().connect_error = None;
        socket.connect(&[0; 16], 0)?;
        assert_eq!(socket.state(), sys::SS_UNCONNECTED);
        Ok(())
    }

    #[test]
    fn a_shutdown_names_its_directions() -> Result {
        let (_protocol, mock) = (register()?, Mock::new()?);
        let socket = Socket::open(Inet, &mock)?;
        for (how, expected) in [
            (sys::SHUT_RD, Some((true, false))),
            (sys::SHUT_WR, Some((false, true))),
            (sys::SHUT_RDWR, Some((true, true))),
            (sys::SHUT_RDWR + 1, None),
        ] {
            assert_eq!(socket.shutdown(how), expected.map(drop).ok_or(EINVAL));
            let shut = mock.script.lock().shut.take();
            assert_eq!(shut, expected);
        }
        Ok(())
    }
}
