// SPDX-License-Identifier: GPL-2.0

//! The commands on sockets.

use super::Printable;
use crate::carry::{put_reason, Carry, TcpEnd};
use crate::clients::Clients;
use crate::dialect;
use crate::explain::put_cause;
use crate::socket::{Socket, SocketList};
use crate::stream::StreamSummary;
use core::net::{Ipv4Addr, SocketAddr};
use kernel::prelude::*;
use kernel::rbtree::{RBTree, RBTreeNode};
use knet::context::{visible_uid, Process};
use knet::genetlink::{Dump, Failure, Message, Request, Rule};
use knet::namespace::PerNet;

/// Marks the position of a TCP connection in a dump, which has the module's own sockets first.
const TCP_POSITION: u64 = 1 << 63;

pub(super) const TARGETS: &[(u32, Rule)] = &[(sys::RDMASOCK_A_SOCKET_TARGET, Rule::Binary(8, 8))];

pub(super) fn kill(request: &Request<'_>) -> Result<(), Failure> {
    request.require(sys::RDMASOCK_A_SOCKET_TARGET)?;
    let mut ids = RBTree::new();
    for attribute in request.all(sys::RDMASOCK_A_SOCKET_TARGET) {
        let id = u64::from_ne_bytes(*attribute.bytes.first_chunk().ok_or(EINVAL)?);
        ids.insert(RBTreeNode::new(id, (), GFP_KERNEL_ACCOUNT)?);
    }
    let is_chosen = |id| ids.get(&id).is_some();
    let sockets = SocketList::of(&request.net)?;
    (sockets
        .starting_at(0)
        .filter(|socket| is_chosen(socket.owner.id)))
    .for_each(|socket| socket.kill());
    if let Some(carry) = Carry::get(&request.net) {
        (carry.ends_from(0).filter(|(_, end)| is_chosen(end.id)))
            .for_each(|(_, end)| carry.reset(&end));
    }
    Ok(())
}

pub(super) fn dump(dump: &mut Dump<'_>) -> Result {
    let client = (Clients::of(&dump.net)?.neediest()).unwrap_or(Ipv4Addr::UNSPECIFIED.into());
    for socket in SocketList::of(&dump.net)?.starting_at(dump.cursor) {
        dump.cursor = socket.owner.id;
        dump.entry(|message| {
            put_socket(message, &socket)?;
            (socket.shortage(client)).map_or(Ok(()), |shortage| {
                message.u32(sys::RDMASOCK_A_SOCKET_SHORTAGE, shortage as u32)
            })
        })?;
    }
    let Some(carry) = Carry::get(&dump.net) else {
        return Ok(());
    };
    for (position, end) in carry.ends_from(dump.cursor.saturating_sub(TCP_POSITION)) {
        dump.cursor = TCP_POSITION + position;
        dump.entry(|message| put_tcp_end(message, &end))?;
    }
    Ok(())
}

fn put_socket(message: &mut Message<'_>, socket: &Socket) -> Result {
    let (summary, inode) = socket.summary();
    let (memory, owner) = (&socket.owner.memory, &socket.owner.memory.owner);
    put_identity(
        message,
        socket.owner.id,
        inode,
        (owner.kernel, owner.process.uid()),
    )?;
    put_process(message, &owner.process)?;
    message.u32(
        sys::RDMASOCK_A_SOCKET_TRANSPORT,
        sys::RDMASOCK_TRANSPORT_RDMA,
    )?;
    put_stream(message, &summary, memory.used())
}

/// A carried connection has the figures of its link, which count its segments' headers too.
fn put_tcp_end(message: &mut Message<'_>, end: &TcpEnd) -> Result {
    let (sock, summary) = (&end.sock, end.summary());
    let inode = Some(sock.inode()).filter(|inode| *inode != 0);
    put_identity(
        message,
        end.id,
        inode,
        (sock.is_kernel(), visible_uid(sock.kernel_uid())),
    )?;
    end.owner()
        .map_or(Ok(()), |owner| put_process(message, &owner.process))?;
    message.text(sys::RDMASOCK_A_SOCKET_RULE, summary.rule.name.as_str())?;
    let transport = summary.reason.map_or(sys::RDMASOCK_TRANSPORT_RDMA, |_| {
        sys::RDMASOCK_TRANSPORT_TCP
    });
    message.u32(sys::RDMASOCK_A_SOCKET_TRANSPORT, transport)?;
    put_reason(
        message,
        (
            sys::RDMASOCK_A_SOCKET_REASON,
            sys::RDMASOCK_A_SOCKET_REASON_TEXT,
        ),
        summary.reason,
    )?;
    let link = summary.link.as_ref();
    let stream = StreamSummary {
        state: match sock.state() {
            sys::TCP_SYN_SENT | sys::TCP_SYN_RECV => sys::RDMASOCK_SOCKET_STATE_CONNECTING,
            sys::TCP_CLOSE => sys::RDMASOCK_SOCKET_STATE_CLOSED,
            sys::TCP_ESTABLISHED | sys::TCP_CLOSE_WAIT => sys::RDMASOCK_SOCKET_STATE_ESTABLISHED,
            _ => sys::RDMASOCK_SOCKET_STATE_CLOSING,
        },
        local: Some(end.ends.local),
        remote: Some(end.ends.remote),
        ..link.map(|link| link.stream.summary()).unwrap_or_default()
    };
    put_stream(
        message,
        &stream,
        link.map_or(0, |link| link.owner.memory.used()),
    )
}

fn put_identity(
    message: &mut Message<'_>,
    id: u64,
    inode: Option<usize>,
    (kernel, uid): (bool, u32),
) -> Result {
    message.uint(sys::RDMASOCK_A_SOCKET_ID, id)?;
    if let Some(inode) = inode {
        message.uint(sys::RDMASOCK_A_SOCKET_INODE, inode as u64)?;
    }
    message.flag(sys::RDMASOCK_A_SOCKET_KERNEL, kernel)?;
    message.u32(sys::RDMASOCK_A_SOCKET_UID, uid)
}

/// As with `ss`, a process is named only to those who may look into it.
fn put_process(message: &mut Message<'_>, process: &Process) -> Result {
    if !knet::credentials::may_inspect(process.kernel_uid()) {
        return Ok(());
    }
    message.u32(sys::RDMASOCK_A_SOCKET_PID, process.pid())?;
    message.text(sys::RDMASOCK_A_SOCKET_COMMAND, Printable(process.command()))
}

fn put_stream(message: &mut Message<'_>, summary: &StreamSummary, memory: usize) -> Result {
    message.u32(sys::RDMASOCK_A_SOCKET_STATE, summary.state)?;
    let local = (
        sys::RDMASOCK_A_SOCKET_LOCAL_ADDRESS,
        sys::RDMASOCK_A_SOCKET_LOCAL_PORT,
    );
    put_endpoint(message, local, summary.local)?;
    let remote = (
        sys::RDMASOCK_A_SOCKET_REMOTE_ADDRESS,
        sys::RDMASOCK_A_SOCKET_REMOTE_PORT,
    );
    put_endpoint(message, remote, summary.remote)?;
    if let Some(peer) = summary.peer {
        message.text(sys::RDMASOCK_A_SOCKET_PEER, peer.as_str())?;
    }
    if let Some(device) = summary.device {
        message.text(sys::RDMASOCK_A_SOCKET_DEVICE, Printable(&device))?;
    }
    if let Some((local, remote)) = summary.path {
        message.address(sys::RDMASOCK_A_SOCKET_PATH_LOCAL, local)?;
        message.address(sys::RDMASOCK_A_SOCKET_PATH_REMOTE, remote)?;
    }

    message.uint(sys::RDMASOCK_A_SOCKET_MEMORY, memory as u64)?;

    if let Some((profile, (ours, theirs))) = summary.link {
        message.u32(
            sys::RDMASOCK_A_SOCKET_DIALECT,
            dialect::number(Some(profile.dialect)),
        )?;
        message.u32(sys::RDMASOCK_A_SOCKET_SEND_CREDITS, ours)?;
        message.u32(sys::RDMASOCK_A_SOCKET_RECEIVE_CREDITS, theirs)?;
    }
    if let Some(sizes) = summary.link.and_then(|(profile, _)| profile.sizes) {
        message.u32(sys::RDMASOCK_A_SOCKET_BUFFERS, sizes.count())?;
        message.u32(sys::RDMASOCK_A_SOCKET_BUFFER_SIZE, sizes.buffer_len())?;
    }
    message.u32(
        sys::RDMASOCK_A_SOCKET_SEND_QUEUE,
        summary.sent.undelivered() as u32,
    )?;
    message.u32(sys::RDMASOCK_A_SOCKET_RECEIVE_QUEUE, summary.unread as u32)?;
    message.uint(sys::RDMASOCK_A_SOCKET_BYTES_SENT, summary.released)?;
    message.uint(sys::RDMASOCK_A_SOCKET_BYTES_RECEIVED, summary.received)?;
    message.uint(sys::RDMASOCK_A_SOCKET_MESSAGES_SENT, summary.messages_sent)?;
    message.uint(
        sys::RDMASOCK_A_SOCKET_MESSAGES_RECEIVED,
        summary.messages_received,
    )?;
    put_cause(message, sys::RDMASOCK_A_SOCKET_CAUSE, summary.failure)
}

fn put_endpoint(message: &mut Message<'_>, ids: (u32, u32), end: Option<SocketAddr>) -> Result {
    let Some(end) = end else { return Ok(()) };
    message.address(ids.0, end.ip())?;
    message.bytes(ids.1, &end.port().to_ne_bytes())
}
