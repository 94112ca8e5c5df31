// SPDX-License-Identifier: GPL-2.0

//! Socket options.

use crate::dialect::{self, DialectOption};
use crate::stream::{LinkOptions, StreamSummary};
use kernel::prelude::*;
use kernel::time::Jiffies;
use knet::address::AddressFamily;
use knet::socket::{OptionValue, Sock};
use proto::connection::StreamOptions;
use proto::time::Duration;
use proto::watchdog::Limits;
use proto::window::BULK_ORDER;
use proto::wire::{Header, Sizes};
use sys::{IPPROTO_IP as IP, IPPROTO_IPV6 as IPV6, IPPROTO_TCP as TCP, SOL_RDMASOCK as OURS};

/// The most payload in one message.
const SEGMENT: i32 = (1 << BULK_ORDER) - Header::LEN as i32;
const ECN_BITS: i32 = 3;

#[derive(Clone, Copy)]
pub(super) struct Options {
    // Copies of `SOL_SOCKET` options, which a link may need after its socket has
    // gone, or before it has one.
    pub(super) reuse_address: bool,
    keepalive: bool,
    low_water: usize,
    send_buffer: usize,
    send_buffer_grows: bool,
    receive_buffer: Option<usize>,
    pub(super) send_timeout: Jiffies,
    pub(super) receive_timeout: Jiffies,

    pub(super) v6_only: bool,
    pub(super) free_bind: bool,
    pub(super) bind_no_port: bool,
    pub(super) link: LinkOptions,
    pub(super) cork: bool,
    user_timeout_ms: i32,
    keep_idle: u16,
    keep_interval: u16,
    keep_count: u16,

    // These are only remembered: no write ever waits for an acknowledgement.
    no_delay: bool,
    quick_ack: bool,
    defer_accept: i32,
}

impl Options {
    /// For a socket of the user `uid`.
    pub(super) fn new(sock: &Sock, uid: u32) -> Self {
        let mut options = Self {
            reuse_address: false,
            keepalive: false,
            low_water: 1,
            send_buffer: 1,
            send_buffer_grows: true,
            receive_buffer: None,
            send_timeout: 0,
            receive_timeout: 0,
            v6_only: sock.family() == AddressFamily::Inet6 && sock.v6_only(),
            free_bind: false,
            bind_no_port: false,
            link: LinkOptions {
                uid,
                ..LinkOptions::default()
            },
            cork: false,
            user_timeout_ms: 0,
            keep_idle: 7200,
            keep_interval: 75,
            keep_count: 9,
            no_delay: false,
            quick_ack: true,
            defer_accept: 0,
        };
        options.refresh(sock);
        options
    }

    pub(super) fn refresh(&mut self, sock: &Sock) {
        self.reuse_address = sock.reuse_address();
        self.link.interface = sock.bound_interface();
        self.keepalive = sock.keepalive();
        self.low_water = sock.low_water();
        self.send_buffer = sock.send_buffer();
        self.send_buffer_grows = !sock.has_chosen_send_buffer();
        self.receive_buffer = sock.receive_buffer();
        self.send_timeout = sock.send_timeout();
        self.receive_timeout = sock.receive_timeout();
    }

    pub(super) fn for_stream(&self) -> StreamOptions {
        let user_timeout = Duration::from_millis(self.user_timeout_ms as u32);
        StreamOptions {
            send_buffer: self.send_buffer,
            send_buffer_grows: self.send_buffer_grows,
            receive_buffer: self.receive_buffer,
            low_water: self.low_water,
            keepalive: self.keepalive.then(|| Limits {
                idle: Duration::from_secs(self.keep_idle),
                link_timeout: Duration::from_secs(self.keep_interval) * u64::from(self.keep_count),
            }),
            user_timeout: (self.user_timeout_ms > 0).then_some(user_timeout),
        }
    }

    fn set_sizes(&mut self, buffers: Option<u32>, buffer_size: Option<u32>) -> Result {
        Sizes::LEAST.with(buffers, buffer_size).ok_or(EINVAL)?;
        (self.link.buffers, self.link.buffer_size) = (buffers, buffer_size);
        Ok(())
    }

    /// Sets the option that has this level and name, for a socket that may be `unbound`.
    pub(super) fn set(
        &mut self,
        family: AddressFamily,
        unbound: bool,
        key: (u32, u32),
        value: Result<i32>,
    ) -> Result {
        let given = || value.map(|value| Some(value as u32).filter(|value| *value != 0));
        match key {
            (IPV6, _) if family == AddressFamily::Inet => return Err(ENOPROTOOPT),
            (IPV6, sys::IPV6_V6ONLY) if unbound => self.v6_only = value? != 0,
            (IPV6, sys::IPV6_V6ONLY) => return Err(EINVAL),
            (IPV6, sys::IPV6_TCLASS) => {
                self.link.tos.ipv6 = (within::<i32>(value, -1, 255)?.max(0) & !ECN_BITS) as u8;
            }
            (IP, sys::IP_FREEBIND) | (IPV6, sys::IPV6_FREEBIND) => self.free_bind = value? != 0,
            (IP, sys::IP_BIND_ADDRESS_NO_PORT) => self.bind_no_port = value? != 0,
            (IP, sys::IP_TOS) => self.link.tos.ipv4 = (value? & !ECN_BITS) as u8,
            (OURS, sys::RDMASOCK_DIALECT) => {
                self.link.dialect = DialectOption::Set(dialect::parse(value? as u32)?);
            }
            (OURS, sys::RDMASOCK_BUFFERS) => self.set_sizes(given()?, self.link.buffer_size)?,
            (OURS, sys::RDMASOCK_BUFFER_SIZE) => self.set_sizes(self.link.buffers, given()?)?,
            (TCP, sys::TCP_NODELAY) => self.no_delay = value? != 0,
            (TCP, sys::TCP_CORK) => self.cork = value? != 0,
            (TCP, sys::TCP_USER_TIMEOUT) => self.user_timeout_ms = within(value, 0, i32::MAX)?,
            (TCP, sys::TCP_KEEPIDLE) => self.keep_idle = within(value, 1, 32767)?,
            (TCP, sys::TCP_KEEPINTVL) => self.keep_interval = within(value, 1, 32767)?,
            (TCP, sys::TCP_KEEPCNT) => self.keep_count = within(value, 1, 127)?,
            (TCP, sys::TCP_QUICKACK) => self.quick_ack = value? != 0,
            (TCP, sys::TCP_DEFER_ACCEPT) => self.defer_accept = value?.max(0),
            (TCP, sys::TCP_MAXSEG) if value == Ok(0) => {}
            (TCP, sys::TCP_MAXSEG) => {
                within::<i32>(value, 88, 32767)?;
            }
            _ => return Err(ENOPROTOOPT),
        }
        Ok(())
    }

    /// Reads the option that has this level and name.
    pub(super) fn get(
        &self,
        family: AddressFamily,
        key: (u32, u32),
        summary: &StreamSummary,
        tcp_state: u32,
    ) -> Result<OptionValue> {
        let (dialect, buffers, buffer_size) = match summary.link {
            Some((profile, _)) => (
                Some(profile.dialect),
                profile.sizes.map(Sizes::count),
                profile.sizes.map(Sizes::buffer_len),
            ),
            None => (
                self.link.dialect.choice(),
                self.link.buffers,
                self.link.buffer_size,
            ),
        };
        Ok(OptionValue::Int(match key {
            (OURS, sys::RDMASOCK_DIALECT) => dialect::number(dialect) as i32,
            (OURS, sys::RDMASOCK_BUFFERS) => buffers.unwrap_or(0) as i32,
            (OURS, sys::RDMASOCK_BUFFER_SIZE) => buffer_size.unwrap_or(0) as i32,
            (IPV6, _) if family == AddressFamily::Inet => return Err(EOPNOTSUPP),
            (IPV6, sys::IPV6_V6ONLY) => self.v6_only.into(),
            (IPV6, sys::IPV6_TCLASS) => self.link.tos.ipv6.into(),
            (IP, sys::IP_TOS) => self.link.tos.ipv4.into(),
            (IP, sys::IP_FREEBIND) | (IPV6, sys::IPV6_FREEBIND) => self.free_bind.into(),
            (IP, sys::IP_BIND_ADDRESS_NO_PORT) => self.bind_no_port.into(),
            (TCP, sys::TCP_NODELAY) => self.no_delay.into(),
            (TCP, sys::TCP_CORK) => self.cork.into(),
            (TCP, sys::TCP_USER_TIMEOUT) => self.user_timeout_ms,
            (TCP, sys::TCP_KEEPIDLE) => self.keep_idle.into(),
            (TCP, sys::TCP_KEEPINTVL) => self.keep_interval.into(),
            (TCP, sys::TCP_KEEPCNT) => self.keep_count.into(),
            (TCP, sys::TCP_QUICKACK) => self.quick_ack.into(),
            (TCP, sys::TCP_DEFER_ACCEPT) => self.defer_accept,
            (TCP, sys::TCP_MAXSEG) => SEGMENT,
            (TCP, sys::TCP_CONGESTION) => {
                return Ok(OptionValue::Name(b"rdmasock\0\0\0\0\0\0\0\0"))
            }
            (TCP, sys::TCP_INFO) => return tcp_info(summary, tcp_state),
            (IP | IPV6 | TCP | OURS, _) => return Err(ENOPROTOOPT),
            _ if family == AddressFamily::Inet => return Err(EOPNOTSUPP),
            _ => return Err(ENOPROTOOPT),
        }))
    }
}

fn within<T: TryFrom<i32>>(value: Result<i32>, min: i32, max: i32) -> Result<T> {
    let value = Some(value?).filter(|value| (min..=max).contains(value));
    value.and_then(|value| value.try_into().ok()).ok_or(EINVAL)
}

/// The fields of `struct tcp_info` that mean something here.
fn tcp_info(summary: &StreamSummary, tcp_state: u32) -> Result<OptionValue> {
    let info = sys::tcp_info {
        tcpi_state: tcp_state as u8,
        tcpi_snd_mss: SEGMENT as u32,
        tcpi_rcv_mss: SEGMENT as u32,
        tcpi_snd_cwnd: summary.link.map_or(0, |(_, (ours, _))| ours),
        tcpi_bytes_acked: summary.sent.delivered,
        tcpi_bytes_received: summary.received,
        tcpi_notsent_bytes: summary.sent.unsent() as u32,
        ..Default::default()
    };
    Ok(OptionValue::TcpInfo(KBox::new(info, GFP_NOWAIT)?))
}
