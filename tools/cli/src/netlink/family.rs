// SPDX-License-Identifier: GPL-2.0

//! Looks a family up with the generic netlink controller.

use super::{Attribute, Attributes, Message, NetlinkError, NetlinkSocket, Request};

const CONTROLLER: u16 = libc::GENL_ID_CTRL as u16;
const GET_FAMILY: u8 = libc::CTRL_CMD_GETFAMILY as u8;
const DEL_FAMILY: u8 = libc::CTRL_CMD_DELFAMILY as u8;
const ID: Attribute = Attribute::new(libc::CTRL_ATTR_FAMILY_ID as u16, "family-id");
const NAME: Attribute = Attribute::new(libc::CTRL_ATTR_FAMILY_NAME as u16, "family-name");
const GROUPS: Attribute = Attribute::new(libc::CTRL_ATTR_MCAST_GROUPS as u16, "mcast-groups");
const GROUP_ID: Attribute = Attribute::new(libc::CTRL_ATTR_MCAST_GRP_ID as u16, "group id");
const GROUP_NAME: Attribute = Attribute::new(libc::CTRL_ATTR_MCAST_GRP_NAME as u16, "group name");

pub struct Family {
    pub id: u16,
    groups: Vec<(String, u32)>,
}

impl Family {
    /// The group in which the controller announces that a family has come or gone.
    pub const ANNOUNCEMENTS: u32 = CONTROLLER as u32;

    pub fn find(socket: &mut NetlinkSocket, name: &str) -> Result<Option<Self>, NetlinkError> {
        let reply = match socket.call(CONTROLLER, &Request::new(GET_FAMILY).string(NAME, name)) {
            Err(error) if error.errno() == Some(libc::ENOENT) => return Ok(None),
            result => result?.ok_or(NetlinkError::Missing("the family"))?,
        };
        let attributes = reply.attributes()?;
        let mut groups = Vec::new();
        for group in attributes.nest(GROUPS)?.iter().flat_map(Attributes::values) {
            let group = Attributes::parse(group)?;
            groups.push((group.require(GROUP_NAME)?, group.require(GROUP_ID)?));
        }
        Ok(Some(Self {
            id: attributes.require(ID)?,
            groups,
        }))
    }

    pub fn group(&self, name: &'static str) -> Result<u32, NetlinkError> {
        let found = self.groups.iter().find(|(group, _)| group == name);
        found.map(|&(_, id)| id).ok_or(NetlinkError::Missing(name))
    }

    pub fn is_removed_by(&self, message: &Message) -> Result<bool, NetlinkError> {
        Ok(message.is(CONTROLLER, DEL_FAMILY) && message.attributes()?.get(ID)? == Some(self.id))
    }
}

/// The controller is in every kernel, so these run against a real one.
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_found_with_its_groups() {
        let family = Family::find(&mut NetlinkSocket::open().unwrap(), "nlctrl")
            .unwrap()
            .unwrap();
        assert_eq!(family.id, CONTROLLER);
        assert_eq!(family.group("notify").unwrap(), Family::ANNOUNCEMENTS);
    }

    #[test]
    fn a_missing_family_is_no_error() {
        assert!(
            Family::find(&mut NetlinkSocket::open().unwrap(), "no-such-family")
                .unwrap()
                .is_none()
        );
    }

    #[test]
    fn a_dump_is_read_to_its_end() {
        let mut socket = NetlinkSocket::open().unwrap();
        let dump = socket.dump(CONTROLLER, &Request::new(GET_FAMILY)).unwrap();
        let mut names = dump
            .iter()
            .map(|reply| reply.attributes().unwrap().require::<String>(NAME).unwrap());
        assert!(names.any(|name| name == "nlctrl"));
        assert!(Family::find(&mut socket, "nlctrl").unwrap().is_some());
    }

    #[test]
    fn a_refusal_has_the_kernels_message_and_names_the_attribute() {
        let request = Request::new(GET_FAMILY)
            .string(NAME, "nlctrl")
            .bytes(ID, [1]);
        let Err(NetlinkError::Refused(refusal)) =
            NetlinkSocket::open().unwrap().call(CONTROLLER, &request)
        else {
            panic!("one byte passed for a u16");
        };
        assert_eq!(refusal.attribute, Some("family-id"));
        assert!(refusal.message.is_some());
    }
}
