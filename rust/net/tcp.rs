// SPDX-License-Identifier: GPL-2.0

//! TCP sockets that belong to someone else.
//!
//! C header: [`include/net/tcp.h`](srctree/include/net/tcp.h)

use crate::address::from_in6;
use crate::context::NoSoftirqs;
use crate::namespace::Net;
use crate::route::Egress;
use crate::socket::Sock;
use core::net::{IpAddr, Ipv4Addr, SocketAddr};
use core::ptr::NonNull;
use kernel::prelude::*;
use kernel::sync::aref::{ARef, AlwaysRefCounted};
use kernel::sync::rcu;
use kernel::types::Opaque;

/// Its address is the `sk_user_data` of every `TcpProbe`.
pub(crate) static PROBE_MARK: u64 = 0;

/// A TCP socket. Its owner may change it at any time, so what is read of it may be out of date.
///
/// # Examples
///
/// ```ignore
/// TcpSock::for_each_connection(&net, |sock| count += u32::from(sock.remote().port() == 2049));
/// ```
///
/// # Invariants
///
/// It is a full socket of TCP, and its memory is kept for as long as it is borrowed.
#[repr(transparent)]
pub struct TcpSock(Opaque<sys::tcp_sock>);

// SAFETY: Fields are read as C does without the socket lock, and are written only under it.
unsafe impl Send for TcpSock {}
// SAFETY: The same holds for several threads at once.
unsafe impl Sync for TcpSock {}

/// A counted reference to a [`TcpSock`]. A borrowed one may be kept only by its packets, with no
/// count left to add to, so [`TcpSock::hold`] can fail.
#[repr(transparent)]
pub struct HeldTcpSock(TcpSock);

// SAFETY: The count keeps a `struct sock`, and this type is reached only through `hold`.
unsafe impl AlwaysRefCounted for HeldTcpSock {
    fn inc_ref(&self) {
        // SAFETY: Someone holds a reference, so the count is above zero.
        unsafe { sys::rsk_sock_hold(self.0.as_ptr()) };
    }

    unsafe fn dec_ref(sock: NonNull<Self>) {
        // SAFETY: The caller gives up a reference.
        unsafe { sys::rsk_sock_put(sock.as_ptr().cast()) };
    }
}

impl core::ops::Deref for HeldTcpSock {
    type Target = TcpSock;

    fn deref(&self) -> &TcpSock {
        &self.0
    }
}

/// `READ_ONCE` of a field.
macro_rules! read_once {
    ($sock:expr, $($field:ident).+) => {
        // SAFETY: By the invariant the socket's memory is valid, and the field is plain data.
        unsafe { (&raw const (*$sock.0.get()).$($field).+).read_volatile() }
    };
}

impl TcpSock {
    /// `sk`, if it is a full socket of TCP.
    ///
    /// # Safety
    ///
    /// `sk` is null, or is a socket of any kind whose memory is kept for `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw<'a>(sk: *const sys::sock) -> Option<&'a Self> {
        // SAFETY: The caller guarantees the memory, and a `tcp_sock` starts with its `sock`.
        // Only a full socket has a type and a protocol.
        unsafe {
            let state = (&raw const (*NonNull::new(sk.cast_mut())?.as_ptr())
                .__sk_common
                .skc_state)
                .read_volatile();
            let is_tcp = !matches!(state.into(), sys::TCP_TIME_WAIT | sys::TCP_NEW_SYN_RECV)
                && ((*sk).sk_type.into(), (*sk).sk_protocol.into())
                    == (sys::SOCK_STREAM, sys::IPPROTO_TCP);
            is_tcp.then(|| &*sk.cast())
        }
    }

    /// Calls `f`, which must not sleep, with each connection of `net`. One that closes meanwhile
    /// changes its state only after its call. This sleeps between them.
    pub fn for_each_connection(net: &Net, mut f: impl FnMut(&Self)) {
        /// # Safety
        ///
        /// `sk` is in the table, whose lock is held, and `f` is a `&mut dyn FnMut(&TcpSock)`.
        unsafe extern "C" fn visit(sk: *mut sys::sock, f: *mut c_void) {
            // SAFETY: The caller guarantees both.
            unsafe { TcpSock::from_raw(sk).map(&mut *f.cast::<&mut dyn FnMut(&TcpSock)>()) };
        }

        let mut ours: &mut dyn FnMut(&Self) = &mut |sock| {
            if sock.is_in(net) {
                f(sock);
            }
        };
        // SAFETY: A live namespace has a table, which has these slots, and `visit` gets its closure.
        unsafe {
            for slot in 0..=sys::rsk_tcp_ehash_mask(net.as_ptr()) {
                sys::rsk_tcp_ehash_for_each(
                    net.as_ptr(),
                    slot,
                    Some(visit),
                    (&raw mut ours).cast(),
                );
                if slot % 1024 == 0 {
                    crate::work::cond_resched();
                }
            }
        }
    }

    /// Takes a reference, unless only packets are left of the socket.
    pub fn hold(&self) -> Option<ARef<HeldTcpSock>> {
        // SAFETY: The memory is valid, and success comes with a reference.
        unsafe {
            sys::rsk_sock_try_hold(self.as_ptr())
                .then(|| ARef::from_raw(NonNull::from(self).cast()))
        }
    }

    /// A number that no other socket has while this one is held.
    #[inline]
    pub fn key(&self) -> usize {
        self.0.get().addr()
    }

    /// Its namespace, unless that is being dismantled.
    pub fn net(&self) -> Option<ARef<Net>> {
        // SAFETY: A socket keeps the memory of its namespace, or is closed before that is freed.
        unsafe { Net::try_get(sys::rsk_sock_net(self.as_ptr())) }
    }

    /// Its `TCP_*` state.
    #[inline]
    pub fn state(&self) -> u32 {
        read_once!(self, inet_conn.icsk_inet.sk.__sk_common.skc_state).into()
    }

    /// Whether it is of `AF_INET6`, whatever addresses it has.
    #[inline]
    pub fn is_inet6(&self) -> bool {
        u32::from(read_once!(
            self,
            inet_conn.icsk_inet.sk.__sk_common.skc_family
        )) == sys::AF_INET6
    }

    /// Its own address. One that is v4-mapped is given as IPv4.
    pub fn local(&self) -> SocketAddr {
        let v4 = read_once!(
            self,
            inet_conn
                .icsk_inet
                .sk
                .__sk_common
                .__bindgen_anon_1
                .__bindgen_anon_1
                .skc_rcv_saddr
        );
        let v6 = || read_once!(self, inet_conn.icsk_inet.sk.__sk_common.skc_v6_rcv_saddr);
        (self.choose(v4, v6), self.local_port()).into()
    }

    /// That of the other end.
    #[inline]
    pub fn remote(&self) -> SocketAddr {
        let v4 = read_once!(
            self,
            inet_conn
                .icsk_inet
                .sk
                .__sk_common
                .__bindgen_anon_1
                .__bindgen_anon_1
                .skc_daddr
        );
        let v6 = || read_once!(self, inet_conn.icsk_inet.sk.__sk_common.skc_v6_daddr);
        (self.choose(v4, v6), self.remote_port()).into()
    }

    /// The port of [`Self::remote`].
    #[inline]
    pub fn remote_port(&self) -> u16 {
        u16::from_be(read_once!(
            self,
            inet_conn
                .icsk_inet
                .sk
                .__sk_common
                .__bindgen_anon_3
                .__bindgen_anon_1
                .skc_dport
        ))
    }

    /// The port of [`Self::local`].
    #[inline]
    pub fn local_port(&self) -> u16 {
        u16::from_be(read_once!(self, inet_conn.icsk_inet.inet_sport))
    }

    /// The port that it holds, or zero. [`Self::local_port`] goes on naming one that it has given back.
    pub fn bound_port(&self) -> u16 {
        read_once!(
            self,
            inet_conn
                .icsk_inet
                .sk
                .__sk_common
                .__bindgen_anon_3
                .__bindgen_anon_1
                .skc_num
        )
    }

    #[inline]
    fn choose(&self, v4: u32, v6: impl FnOnce() -> sys::in6_addr) -> IpAddr {
        match self.is_inet6() {
            true => from_in6(&v6()),
            false => Ipv4Addr::from(v4.to_ne_bytes()).into(),
        }
    }

    /// Whether a listener made it. Such a socket inherits the listener's backlog, and over IPv4 notes
    /// the interface of its SYN. No other has either.
    pub fn is_accepted(&self) -> bool {
        read_once!(self, inet_conn.icsk_inet.sk.sk_max_ack_backlog) != 0
            || read_once!(self, inet_conn.icsk_inet.mc_index) != 0
    }

    /// Whether its program has bound it to a device, or to one local address.
    pub fn has_chosen_path(&self) -> bool {
        // SAFETY: It only reads a field of the socket.
        self.core().bound_interface() != 0 || unsafe { sys::rsk_sk_locks_address(self.as_ptr()) }
    }

    /// Whether the kernel made it for its own use. Those that MPTCP and SMC make for a user have that
    /// user's id.
    pub fn is_kernel(&self) -> bool {
        self.core().is_kernel() && self.kernel_uid() == 0
    }

    /// The inode number that `/proc/PID/fd` shows, or zero.
    pub fn inode(&self) -> usize {
        self.core().inode()
    }

    /// Its owner, as the kernel numbers users.
    pub fn kernel_uid(&self) -> u32 {
        // SAFETY: It only reads a field of the socket.
        unsafe { sys::rsk_sk_uid(self.as_ptr()) }
    }

    /// `IP_TOS` or `IPV6_TCLASS`, whichever applies.
    pub fn tos(&self) -> u8 {
        match self.remote().is_ipv6() {
            // SAFETY: A socket with an IPv6 address has the IPv6 options.
            true => unsafe { sys::rsk_inet6_tclass(self.as_ptr()) },
            false => read_once!(self, inet_conn.icsk_inet.tos),
        }
    }

    /// How a packet for it is allocated. One that serves swap may use the memory reserves.
    pub(crate) fn packet_flags(&self) -> sys::gfp_t {
        // SAFETY: It only reads a field of the socket.
        unsafe { sys::rsk_sk_gfp_mask(self.as_ptr(), sys::RSK_GFP_PACKET) }
    }

    /// Whether it has a key of TCP-MD5 or TCP-AO.
    pub fn is_signed(&self) -> bool {
        // SAFETY: It only reads fields of the socket.
        unsafe { sys::rsk_tcp_has_keys(self.as_ptr()) }
    }

    /// Whether its packets have IP options or extension headers.
    pub fn has_ip_options(&self) -> bool {
        read_once!(self, inet_conn.icsk_ext_hdr_len) != 0
    }

    /// Whether its packets hold plain text, which the device or its driver is to encrypt.
    pub fn is_encrypted_by_device(&self) -> bool {
        // SAFETY: It only reads a field of the socket.
        unsafe { sys::rsk_sk_validates_xmit(self.as_ptr()) }
    }

    /// How its packets last left, if it remembers.
    pub fn egress(&self) -> Option<Egress> {
        let _rcu = rcu::read_lock();
        // SAFETY: RCU keeps the cached route.
        unsafe { Egress::of(sys::rsk_sk_dst_cache(self.as_ptr())) }
    }

    /// How many segments it has tried to send, and how many have reached it. Both wrap.
    pub fn segments(&self) -> (u32, u32) {
        (read_once!(self, segs_out), read_once!(self, segs_in))
    }

    /// The sequence number of the first byte that the other end has yet to acknowledge.
    pub fn first_unacknowledged(&self) -> u32 {
        read_once!(self, snd_una)
    }

    /// When it last accepted an acknowledgement, in jiffies. A segment with wrong numbers does not count.
    pub fn acknowledged_at(&self) -> u32 {
        read_once!(self, rcv_tstamp)
    }

    /// The sequence number of the next byte that it expects, and that at which its window ends. The
    /// second may be wrong while TCP is moving the window.
    pub fn receive_window(&self) -> (u32, u32) {
        let edge = read_once!(self, rcv_wup).wrapping_add(read_once!(self, rcv_wnd));
        (read_once!(self, rcv_nxt), edge)
    }

    /// Whether it has been shut both ways, so that TCP answers any more data with a reset.
    pub fn is_shut(&self) -> bool {
        let shutdown = read_once!(self, inet_conn.icsk_inet.sk.sk_shutdown);
        u32::from(shutdown) == sys::RCV_SHUTDOWN | sys::SEND_SHUTDOWN
    }

    /// The power of two by which it multiplies the other end's window.
    pub fn send_window_scale(&self) -> u8 {
        // SAFETY: It only reads a field of the socket.
        unsafe { sys::rsk_tcp_snd_wscale(self.as_ptr()) }
    }

    /// The longest segment that it has asked to be sent.
    pub fn advertised_mss(&self) -> u16 {
        read_once!(self, advmss)
    }

    /// Whether it has made its connection, and no data has reached either end.
    pub fn has_only_connected(&self) -> bool {
        (
            read_once!(self, bytes_acked),
            read_once!(self, bytes_received),
        ) == (1, 0)
    }

    /// Whether it is that of a `TcpProbe`.
    pub fn is_probe(&self) -> bool {
        let user_data = read_once!(self, inet_conn.icsk_inet.sk.sk_user_data);
        user_data.addr() == (&raw const PROBE_MARK).addr()
    }

    /// The memory of what it has received and has yet to be read, and the limit to that.
    pub fn receive_memory(&self) -> (u32, u32) {
        // SAFETY: It only reads a counter of the socket.
        let used = unsafe { sys::rsk_sk_rmem_alloc_get(self.as_ptr()) };
        (
            used.unsigned_abs(),
            read_once!(self, inet_conn.icsk_inet.sk.sk_rcvbuf).unsigned_abs(),
        )
    }

    /// How many bytes it has sent and received.
    pub fn bytes_moved(&self) -> u64 {
        read_once!(self, bytes_sent).wrapping_add(read_once!(self, bytes_received))
    }

    /// Whether its handshake has ended, and it has not closed.
    fn is_connected(&self) -> bool {
        !matches!(
            self.state(),
            sys::TCP_CLOSE | sys::TCP_LISTEN | sys::TCP_SYN_SENT | sys::TCP_SYN_RECV
        )
    }

    fn is_in(&self, net: &Net) -> bool {
        // SAFETY: It only reads a field of the socket.
        unsafe { sys::rsk_sock_net(self.as_ptr()) == net.as_ptr() }
    }

    pub(crate) fn core(&self) -> &Sock {
        // SAFETY: The socket is initialised, and no reference is taken through the result.
        unsafe { Sock::from_raw(self.as_ptr()) }
    }

    fn as_ptr(&self) -> *mut sys::sock {
        self.0.get().cast()
    }
}

/// A user can keep a socket locked for ever, by a page fault that never ends. So only one of these
/// waits for the lock.
impl HeldTcpSock {
    /// Whether a process has its lock. If not, whatever was being done to it has been finished.
    pub fn is_busy(&self) -> bool {
        self.try_locked(|| ()).is_none()
    }

    /// The sequence numbers of the first byte that it sent and of the first that it received, if it
    /// is connected. `active` says that it made the connection, so its SYN counts as acknowledged.
    ///
    /// Each is the difference of two fields that TCP advances in turn. They are wrong if TCP is
    /// stopped between the two for all of this call.
    pub fn first_sequence_numbers(&self, active: bool) -> Option<(u32, u32)> {
        let read = || {
            let sock = &self.0;
            let acknowledged = (read_once!(sock, bytes_acked) as u32).wrapping_sub(active.into());
            let sent = read_once!(sock, snd_una).wrapping_sub(acknowledged);
            let received =
                read_once!(sock, rcv_nxt).wrapping_sub(read_once!(sock, bytes_received) as u32);
            (sent, received)
        };
        if !self.is_connected() {
            return None;
        }
        let (first, second) = (self.try_locked(read).unwrap_or_else(read), read());
        Some(if first == second { first } else { read() })
    }

    /// If it is connecting and not busy, has its SYN sent again now, without bringing the end of its
    /// tries nearer.
    pub fn repeat_syn(&self) {
        self.try_locked(|| {
            let (sk, conn) = (
                self.0.as_ptr(),
                self.0.as_ptr().cast::<sys::inet_connection_sock>(),
            );
            // SAFETY: We hold the lock, under which TCP's own timer changes these fields. With a
            // count of one, that timer judges by the time that has passed.
            unsafe {
                if self.state() == sys::TCP_SYN_SENT
                    && u32::from((*conn).icsk_pending) == sys::ICSK_TIME_RETRANS
                    && sys::rsk_tcp_syn_retries(sk) > 1
                {
                    (&raw mut (*conn).icsk_retransmits)
                        .write_volatile((*conn).icsk_retransmits.min(1));
                    (&raw mut (*conn).icsk_backoff).write_volatile(0);
                    (&raw mut (*conn).icsk_rto).write_volatile(sys::RSK_TCP_TIMEOUT_INIT);
                    sys::rsk_tcp_reset_retransmit_timer(sk, 1);
                }
            }
        });
    }

    /// If it is not busy, has it send again now what it is waiting to have acknowledged.
    pub fn retransmit(&self) {
        self.try_locked(|| {
            let pending = read_once!(self.0, inet_conn.icsk_pending).into();
            if matches!(pending, sys::ICSK_TIME_RETRANS | sys::ICSK_TIME_LOSS_PROBE) {
                // SAFETY: We hold the lock, under which TCP sets this timer itself.
                unsafe { sys::rsk_tcp_reset_retransmit_timer(self.0.as_ptr(), 1) };
            }
        });
    }

    /// If it is connected, has it send a bare acknowledgement. Returns false if it is busy.
    pub fn send_ack(&self) -> bool {
        self.try_locked(|| {
            if self.is_connected() {
                // SAFETY: We hold the lock, under which TCP schedules its own acknowledgements.
                unsafe { sys::rsk_tcp_schedule_ack(self.0.as_ptr()) };
            }
        })
        .is_some()
    }

    /// Resets the connection, and gives its owner `error`. This sleeps while the socket is busy.
    pub fn abort(&self, error: Error) {
        let has_ulp = !read_once!(self.0, inet_conn.icsk_ulp_ops).is_null();
        if has_ulp && self.is_kernel() {
            // sunrpc counts as a writer while it waits for room, and kTLS's close waits this long for
            // writers. On Linux 6.12 a reset would so hang an NFS mount for ever.
            // SAFETY: We hold a reference, and C reads and writes this field without the lock.
            unsafe { (&raw mut (*self.0.as_ptr()).sk_sndtimeo).write_volatile(0) };
        }
        // SAFETY: We hold a reference, and it takes the lock itself.
        unsafe { sys::tcp_abort(self.0.as_ptr(), -error.to_errno()) };
    }

    /// Calls `f`, which must not sleep, with the lock that TCP's timers take, unless it is busy.
    fn try_locked<R>(&self, f: impl FnOnce() -> R) -> Option<R> {
        let (sk, _softirqs) = (self.0.as_ptr(), NoSoftirqs::new());
        // SAFETY: We hold a reference, and softirqs stay off until the lock has been released.
        unsafe {
            sys::rsk_bh_lock_sock(sk);
            let result = (!sys::rsk_sock_owned_by_user(sk)).then(f);
            sys::rsk_bh_unlock_sock(sk);
            result
        }
    }
}
