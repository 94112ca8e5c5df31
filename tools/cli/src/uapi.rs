// SPDX-License-Identifier: GPL-2.0

//! The numbers of the netlink family, generated from its spec.

use std::fmt;

pub use crate::netlink::Attribute;

const _: () = assert!(VERSION == crate::netlink::VERSION);

macro_rules! enumeration {
    ($type:ident: $($variant:ident = $value:literal $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum $type {
            $($variant,)*
            /// A value that a later module has added.
            Newer(u32),
        }

        impl $type {
            pub const KNOWN: &[Self] = &[$(Self::$variant),*];
        }

        impl From<$type> for u32 {
            fn from(value: $type) -> Self {
                match value {
                    $($type::$variant => $value,)*
                    $type::Newer(value) => value,
                }
            }
        }

        impl crate::netlink::Decode for $type {
            fn decode(bytes: &[u8]) -> Option<Self> {
                Some(match u32::decode(bytes)? {
                    $($value => Self::$variant,)*
                    value => Self::Newer(value),
                })
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                match self {
                    $(Self::$variant => f.pad($name),)*
                    Self::Newer(value) => f.pad(&format!("unknown-{value}")),
                }
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/uapi.rs"));

pub const VERSION: u8 = 1;

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::fs;
    use std::process::Command;

    use super::*;

    const HEADER: &str = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../include/uapi/linux/rdmasock.h"
    );

    #[test]
    fn the_header_gives_each_name_of_the_spec_its_value() {
        let numbers = C_NAMES
            .iter()
            .map(|(name, value)| format!("RDMASOCK_{name} == {value}"));
        let others = [
            format!("RDMASOCK_FAMILY_VERSION == {VERSION}"),
            format!("!__builtin_strcmp(RDMASOCK_FAMILY_NAME, {FAMILY:?})"),
            format!("!__builtin_strcmp(RDMASOCK_MCGRP_EVENTS, {EVENTS:?})"),
        ];
        let claims = numbers
            .chain(others)
            .map(|claim| format!("_Static_assert({claim}, {claim:?});"));
        let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
        fs::write(&source, claims.collect::<Vec<_>>().join("\n")).unwrap();

        let mut compiler = Command::new("cc");
        let result = compiler
            .args(["-fsyntax-only", "-include", HEADER])
            .arg(source.path())
            .output()
            .unwrap();
        assert!(
            result.status.success(),
            "{}",
            String::from_utf8_lossy(&result.stderr)
        );
    }

    #[test]
    fn the_spec_has_each_name_of_the_header() {
        let header = fs::read_to_string(HEADER).unwrap();
        let in_header: BTreeSet<_> = header
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
            .filter_map(|word| word.strip_prefix("RDMASOCK_"))
            .filter(|name| !name.ends_with("_MAX") && !name.ends_with('_'))
            .collect();
        let mut in_spec: BTreeSet<_> = C_NAMES.iter().map(|&(name, _)| name).collect();
        in_spec.extend(["FAMILY_NAME", "FAMILY_VERSION", "MCGRP_EVENTS"]);
        // Socket options are no part of netlink.
        in_spec.extend(["DIALECT", "BUFFERS", "BUFFER_SIZE"]);
        assert_eq!(
            in_header.difference(&in_spec).collect::<Vec<_>>(),
            [] as [&&str; 0]
        );
    }
}
