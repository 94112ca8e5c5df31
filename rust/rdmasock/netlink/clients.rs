// SPDX-License-Identifier: GPL-2.0

//! The dump of clients.

use super::peers::put_status;
use crate::clients::Clients;
use kernel::prelude::*;
use knet::genetlink::Dump;
use knet::namespace::PerNet;

pub(super) fn dump(dump: &mut Dump<'_>) -> Result {
    let clients = Clients::of(&dump.net)?;
    while let Some(client) = clients.at(dump.cursor) {
        let state = *client.state.lock();
        dump.entry(|message| {
            put_status(message, sys::RDMASOCK_A_CLIENT_STATUS, &state.status)?;
            message.uint(sys::RDMASOCK_A_CLIENT_ACCEPTED, state.accepted)?;
            message.uint(sys::RDMASOCK_A_CLIENT_REJECTED, state.rejected)?;
            if let Some(rejection) = state.rejection {
                message.u32(sys::RDMASOCK_A_CLIENT_REJECTION, rejection)?;
            }
            client.traffic.put(message, sys::RDMASOCK_A_CLIENT_TRAFFIC)
        })?;
        dump.cursor = client.number + 1;
    }
    Ok(())
}
