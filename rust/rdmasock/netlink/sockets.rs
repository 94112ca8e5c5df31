// SPDX-License-Identifier: GPL-2.0

//! The dump of sockets.

use super::Printable;
use crate::dialect;
use crate::explain::put_cause;
use crate::socket::{Socket, SocketList};
use core::net::SocketAddr;
use kernel::prelude::*;
use knet::genetlink::{Dump, Message};

pub(super) fn dump(dump: &mut Dump<'_>) -> Result {
    for socket in SocketList::of(&dump.net)?.starting_at(dump.cursor) {
        dump.cursor = socket.owner.id;
        dump.entry(|message| put_socket(message, &socket))?;
    }
    Ok(())
}

fn put_socket(message: &mut Message<'_>, socket: &Socket) -> Result {
    let (summary, inode) = socket.summary();
    message.uint(sys::RDMASOCK_A_SOCKET_ID, socket.owner.id)?;
    if let Some(inode) = inode {
        message.uint(sys::RDMASOCK_A_SOCKET_INODE, inode as u64)?;
    }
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

    let owner = &socket.owner.memory.owner;
    message.flag(sys::RDMASOCK_A_SOCKET_KERNEL, owner.kernel)?;
    message.u32(sys::RDMASOCK_A_SOCKET_UID, owner.process.uid())?;
    message.u32(sys::RDMASOCK_A_SOCKET_PID, owner.process.pid())?;
    message.text(
        sys::RDMASOCK_A_SOCKET_COMMAND,
        Printable(owner.process.command()),
    )?;
    message.uint(
        sys::RDMASOCK_A_SOCKET_MEMORY,
        socket.owner.memory.used() as u64,
    )?;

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
    message.uint(sys::RDMASOCK_A_SOCKET_BYTES_SENT, summary.sent.completed)?;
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
