// SPDX-License-Identifier: GPL-2.0

//! Sends requests and collects their answers.

use std::collections::VecDeque;
use std::io;

use netlink_packet_core::{
    DefaultMessage, Emitable, ExtendedAckAttribute, NetlinkHeader, NetlinkMessage, NetlinkPayload,
    NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST,
};
use netlink_sys::{protocols::NETLINK_GENERIC, SocketAddr};

use super::request::GENERIC_HEADER_LEN;
use super::{Attributes, NetlinkError, Refusal, Request};

/// The kernel sizes the pages of a dump to the reader's buffer, up to 32 KiB.
const DATAGRAM: usize = 64 * 1024;
const EVENT_BUFFER: libc::c_int = 4 * 1024 * 1024;
const DUMP_TRIES: usize = 10;

pub struct Message(DefaultMessage);

impl Message {
    pub fn is(&self, family: u16, command: u8) -> bool {
        self.0.message_type() == family && self.0.payload().first() == Some(&command)
    }

    pub fn attributes(&self) -> Result<Attributes<'_>, NetlinkError> {
        Attributes::parse(
            self.0
                .payload()
                .get(GENERIC_HEADER_LEN..)
                .ok_or(NetlinkError::Missing("its header"))?,
        )
    }
}

pub struct NetlinkSocket {
    socket: netlink_sys::Socket,
    sequence: u32,
    unread: VecDeque<NetlinkMessage<DefaultMessage>>,
}

impl NetlinkSocket {
    pub fn open() -> Result<Self, NetlinkError> {
        let socket = netlink_sys::Socket::new(NETLINK_GENERIC)?;
        // A socket that is connected to the kernel takes no answer from another process.
        socket.connect(&SocketAddr::new(0, 0))?;
        socket.set_ext_ack(true)?;
        // An error would otherwise repeat the request, which can be longer than `DATAGRAM`.
        socket.set_cap_ack(true)?;
        Ok(Self {
            socket,
            sequence: 0,
            unread: VecDeque::new(),
        })
    }

    /// Sends a request that may have one reply.
    pub fn call(
        &mut self,
        family: u16,
        request: &Request,
    ) -> Result<Option<Message>, NetlinkError> {
        Ok(self.exchange(family, request, NLM_F_ACK)?.pop())
    }

    pub fn dump(&mut self, family: u16, request: &Request) -> Result<Vec<Message>, NetlinkError> {
        (0..DUMP_TRIES)
            .map(|_| self.exchange(family, request, NLM_F_DUMP))
            .find(|result| !matches!(result, Err(NetlinkError::Unsteady)))
            .unwrap_or(Err(NetlinkError::Unsteady))
    }

    pub fn subscribe(&mut self, group: u32) -> Result<(), NetlinkError> {
        self.socket.set_rx_buf_sz(EVENT_BUFFER)?;
        Ok(self.socket.add_membership(group)?)
    }

    /// Waits for a multicast message. ENOBUFS means that some were lost.
    pub fn notification(&mut self) -> Result<Message, NetlinkError> {
        loop {
            if let NetlinkPayload::InnerMessage(message) = self.receive()?.payload {
                return Ok(Message(message));
            }
        }
    }

    fn exchange(
        &mut self,
        family: u16,
        request: &Request,
        flags: u16,
    ) -> Result<Vec<Message>, NetlinkError> {
        self.sequence += 1;
        let header = NetlinkHeader::new(NLM_F_REQUEST | flags, self.sequence, 0);
        let mut datagram = Vec::new();
        NetlinkMessage::new(
            header,
            DefaultMessage::new(family, request.payload()?).into(),
        )
        .emit(&mut datagram)?;
        self.socket.send(&datagram, 0)?;

        let (mut replies, mut unsteady) = (Vec::new(), false);
        let (code, extended_ack) = loop {
            let (header, payload) = self.receive()?.into_parts();
            if header.sequence_number != self.sequence {
                continue;
            }
            unsteady |= header.flags & NLM_F_DUMP_INTR != 0;
            match payload {
                NetlinkPayload::InnerMessage(message) => replies.push(Message(message)),
                NetlinkPayload::Error(end) => break (end.code, end.extended_ack),
                NetlinkPayload::Done(end) => break (end.code.unwrap_or(0), end.extended_ack),
                _ => {}
            }
        };
        match code {
            ..0 => Err(refusal(code, extended_ack, request).into()),
            _ if unsteady => Err(NetlinkError::Unsteady),
            _ => Ok(replies),
        }
    }

    fn receive(&mut self) -> Result<NetlinkMessage<DefaultMessage>, NetlinkError> {
        loop {
            if let Some(message) = self.unread.pop_front() {
                return Ok(message);
            }
            let mut datagram = Vec::with_capacity(DATAGRAM);
            match self.socket.recv(&mut datagram, 0) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            let mut rest = datagram.as_slice();
            while !rest.is_empty() {
                let message = NetlinkMessage::deserialize(rest)?;
                rest = rest
                    .get((message.header.length as usize).next_multiple_of(4)..)
                    .unwrap_or_default();
                self.unread.push_back(message);
            }
        }
    }
}

fn refusal(code: i32, extended_ack: Vec<ExtendedAckAttribute>, request: &Request) -> Refusal {
    let mut refusal = Refusal {
        errno: code.saturating_neg(),
        message: None,
        attribute: None,
    };
    for detail in extended_ack {
        match detail {
            ExtendedAckAttribute::Msg(message) => refusal.message = Some(message),
            ExtendedAckAttribute::Offset(offset) => {
                refusal.attribute = request.attribute_at(offset as usize)
            }
            _ => {}
        }
    }
    refusal
}
