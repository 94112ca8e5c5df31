// SPDX-License-Identifier: GPL-2.0

//! One rdmasock socket, or one TCP connection that a rule matched.

use std::net::IpAddr;

use super::{Cause, Fallback};
use crate::netlink::{Attributes, NetlinkError};
use crate::uapi::{socket, Dialect, Shortage, SocketState, Transport};

#[derive(Debug, serde::Serialize)]
pub struct Socket {
    pub id: u64,
    pub state: SocketState,
    pub inode: Option<u64>,
    pub local_address: Option<IpAddr>,
    pub local_port: Option<u16>,
    pub remote_address: Option<IpAddr>,
    pub remote_port: Option<u16>,
    /// These two are the link's, if the stream can change its path.
    pub path_local: Option<IpAddr>,
    pub path_remote: Option<IpAddr>,
    pub peer: Option<String>,
    pub device: Option<String>,
    pub dialect: Option<Dialect>,
    pub buffers: Option<u32>,
    pub buffer_size: Option<u32>,
    pub uid: Option<u32>,
    pub pid: Option<u32>,
    pub command: Option<String>,
    pub kernel: bool,
    pub send_credits: Option<u32>,
    pub receive_credits: Option<u32>,
    pub send_queue: Option<u32>,
    pub receive_queue: Option<u32>,
    pub bytes_sent: Option<u64>,
    pub bytes_received: Option<u64>,
    pub messages_sent: Option<u64>,
    pub messages_received: Option<u64>,
    pub memory: Option<u64>,
    pub transport: Option<Transport>,
    pub rule: Option<String>,
    pub shortage: Option<Shortage>,
    #[serde(flatten)]
    pub cause: Option<Cause>,
    #[serde(flatten)]
    pub fallback: Option<Fallback>,
}

impl Socket {
    pub fn decode(attributes: &Attributes) -> Result<Self, NetlinkError> {
        Ok(Self {
            id: attributes.require(socket::ID)?,
            state: attributes.require(socket::STATE)?,
            inode: attributes.get(socket::INODE)?,
            local_address: attributes.get(socket::LOCAL_ADDRESS)?,
            local_port: attributes.get(socket::LOCAL_PORT)?,
            remote_address: attributes.get(socket::REMOTE_ADDRESS)?,
            remote_port: attributes.get(socket::REMOTE_PORT)?,
            path_local: attributes.get(socket::PATH_LOCAL)?,
            path_remote: attributes.get(socket::PATH_REMOTE)?,
            peer: attributes.get(socket::PEER)?,
            device: attributes.get(socket::DEVICE)?,
            dialect: attributes.get(socket::DIALECT)?,
            buffers: attributes.get(socket::BUFFERS)?,
            buffer_size: attributes.get(socket::BUFFER_SIZE)?,
            uid: attributes.get(socket::UID)?,
            pid: attributes.get(socket::PID)?,
            command: attributes.get(socket::COMMAND)?,
            kernel: attributes.flag(socket::KERNEL),
            send_credits: attributes.get(socket::SEND_CREDITS)?,
            receive_credits: attributes.get(socket::RECEIVE_CREDITS)?,
            send_queue: attributes.get(socket::SEND_QUEUE)?,
            receive_queue: attributes.get(socket::RECEIVE_QUEUE)?,
            bytes_sent: attributes.get(socket::BYTES_SENT)?,
            bytes_received: attributes.get(socket::BYTES_RECEIVED)?,
            messages_sent: attributes.get(socket::MESSAGES_SENT)?,
            messages_received: attributes.get(socket::MESSAGES_RECEIVED)?,
            memory: attributes.get(socket::MEMORY)?,
            cause: Cause::decode(attributes, socket::CAUSE)?,
            transport: attributes.get(socket::TRANSPORT)?,
            rule: attributes.get(socket::RULE)?,
            shortage: attributes.get(socket::SHORTAGE)?,
            fallback: Fallback::decode(attributes, socket::REASON, socket::REASON_TEXT)?,
        })
    }
}

#[cfg(test)]
impl Socket {
    /// A client's connection to 192.0.2.1, as the module would list it.
    pub fn matched(id: u32, rule: &str, port: u16, reason: Option<crate::uapi::Reason>) -> Self {
        let number = |value: u32| value.to_ne_bytes();
        let transport = reason.map_or(Transport::Rdma, |_| Transport::Tcp);
        let message = crate::netlink::Request::new(0)
            .bytes(socket::ID, number(id))
            .bytes(socket::STATE, number(SocketState::Established.into()))
            .address(socket::REMOTE_ADDRESS, [192, 0, 2, 1].into())
            .bytes(socket::REMOTE_PORT, port.to_ne_bytes())
            .bytes(socket::TRANSPORT, number(transport.into()))
            .string(socket::RULE, rule)
            .optional(socket::REASON, reason.map(u32::from).map(number))
            .optional(socket::REASON_TEXT, reason.map(|_| "in words\0"));
        Self::decode(&Attributes::parse(&message.payload().unwrap()[4..]).unwrap()).unwrap()
    }
}
