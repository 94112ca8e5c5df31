// SPDX-License-Identifier: GPL-2.0

use std::net::IpAddr;

use serde_json::{json, Value};

use super::settings::Source;
use super::*;
use crate::netlink::{Attributes, NetlinkError, Request};
use crate::output;
use crate::uapi::{
    cause, command, event, path, peer, rule, socket, Attribute, Dialect, Rails, Reason,
};

const FROM_A_NEWER_MODULE: Attribute = Attribute::new(999, "newer");

fn message() -> Request {
    Request::new(0)
}

fn attributes(message: Request) -> Vec<u8> {
    message.payload().unwrap().split_off(4)
}

fn nested(attribute: Attribute) -> Attribute {
    Attribute {
        id: attribute.id | netlink_packet_core::NLA_F_NESTED,
        ..attribute
    }
}

fn decode<T>(
    message: Request,
    decode: fn(&Attributes) -> Result<T, NetlinkError>,
) -> Result<T, NetlinkError> {
    decode(&Attributes::parse(&attributes(message))?)
}

fn as_json(value: &impl serde::Serialize) -> Value {
    let mut line = Vec::new();
    output::json(&mut line, value).unwrap();
    assert_eq!(line.iter().filter(|&&byte| byte == b'\n').count(), 1);
    serde_json::from_slice(&line).unwrap()
}

fn ip(text: &str) -> IpAddr {
    text.parse().unwrap()
}

#[test]
fn an_event_is_flat_and_omits_what_is_absent() {
    let why = message()
        .bytes(cause::KIND, 1u32.to_ne_bytes())
        .bytes(cause::CM_EVENT, 7u32.to_ne_bytes())
        .bytes(cause::CM_STATUS, (-110i32).to_ne_bytes())
        .string(cause::TEXT, "a \"text\"\n");
    let down = message()
        .bytes(event::KIND, 0u32.to_ne_bytes())
        .string(event::PEER, "oss")
        .address(event::ADDRESS, ip("192.0.2.1"))
        .bytes(event::TIME_NS, 5_000_000_000u64.to_ne_bytes())
        .bytes(nested(event::CAUSE), attributes(why));
    assert_eq!(
        as_json(&decode(down, Event::decode).unwrap()),
        json!({
            "event": "down", "peer": "oss", "address": "192.0.2.1", "time_ns": 5_000_000_000u64,
            "cause": "cm-event", "cm_event": 7, "cm_status": -110, "reason": "a \"text\"\n",
        })
    );
}

#[test]
fn what_a_newer_module_adds_breaks_nothing() {
    let newer = message()
        .bytes(FROM_A_NEWER_MODULE, [1, 2, 3])
        .bytes(socket::ID, 4u32.to_ne_bytes())
        .bytes(socket::STATE, 77u32.to_ne_bytes())
        .bytes(socket::KERNEL, []);
    assert_eq!(
        as_json(&decode(newer, Socket::decode).unwrap()),
        json!({"id": 4, "state": "unknown-77", "kernel": true})
    );
}

#[test]
fn a_malformed_message_names_the_attribute() {
    let short = decode(message().bytes(socket::ID, [1, 2, 3]), Socket::decode);
    assert!(matches!(short, Err(NetlinkError::Attribute("id"))));
    assert!(matches!(
        decode(message(), Socket::decode),
        Err(NetlinkError::Missing("id"))
    ));
}

#[test]
fn a_definition_is_read_back_as_it_was_sent() {
    let definition = Definition {
        name: "oss".to_owned(),
        addresses: vec![ip("2001:db8::1"), ip("192.0.2.1")],
        settings: Settings {
            heartbeat_ms: Some(0),
            death_timeout_ms: Some(300),
            connect_timeout_ms: Some(400),
            backoff_min_ms: Some(5),
            backoff_max_ms: Some(60),
            failback_ms: Some(7000),
            source: Some(Source::None),
            tos: Some(96),
            dialect: Some(Dialect::Beegfs),
            buffers: Some(3),
            buffer_size: Some(5000),
            rails: Some("ib1,ib0".parse().unwrap()),
        },
    };
    let reply = definition
        .request(command::PEER_GET)
        .bytes(peer::STATE, 1u32.to_ne_bytes());
    assert_eq!(decode(reply, Peer::decode).unwrap().definition, definition);
}

#[test]
#[cfg(target_endian = "little")]
fn a_change_sends_only_what_is_given() {
    let settings = Settings {
        source: Some(Source::None),
        tos: Some(96),
        ..Settings::default()
    };
    let definition = Definition {
        name: "a".to_owned(),
        addresses: Vec::new(),
        settings,
    };
    assert_eq!(
        definition.request(command::PEER_SET).payload().unwrap(),
        b"\x03\x01\0\0\x06\0\x01\0a\0\0\0\x08\0\x08\0\0\0\0\0\x05\0\x09\0\x60\0\0\0"
    );
}

#[test]
fn a_time_needs_a_unit_and_must_be_in_range() {
    for (text, time) in [("50ms", 50), ("1.5s", 1500), ("1 MIN", 60_000), ("Off", 0)] {
        assert_eq!(Timer::HEARTBEAT.parse(text), Ok(time));
        assert_eq!(
            Timer::HEARTBEAT.parse(&Timer::HEARTBEAT.show(time)),
            Ok(time)
        );
    }
    for text in [
        "500", "49ms", "61s", "0s", "50500us", "never", "-1s", "", "50days",
    ] {
        assert_eq!(
            Timer::HEARTBEAT.parse(text),
            Err(Invalid::Time(Timer::HEARTBEAT)),
            "{text}"
        );
    }
}

#[test]
fn a_beegfs_socket_has_its_buffers() {
    let beegfs = message()
        .bytes(socket::ID, 4u32.to_ne_bytes())
        .bytes(socket::STATE, 7u32.to_ne_bytes())
        .bytes(socket::DIALECT, 1u32.to_ne_bytes())
        .bytes(socket::BUFFERS, 70u32.to_ne_bytes())
        .bytes(socket::BUFFER_SIZE, 8192u32.to_ne_bytes());
    assert_eq!(
        as_json(&decode(beegfs, Socket::decode).unwrap()),
        json!({
            "id": 4, "state": "established", "kernel": false,
            "dialect": "beegfs", "buffers": 70, "buffer_size": 8192,
        })
    );
}

#[test]
fn a_dialect_is_named_in_any_case() {
    assert_eq!(" BeeGFS".parse(), Ok(Dialect::Beegfs));
    for text in ["", "1", "bee", "unknown-3"] {
        assert_eq!(text.parse::<Dialect>(), Err(Invalid::Dialect), "{text}");
    }
}

#[test]
fn a_buffer_size_may_have_a_binary_unit_and_must_be_in_range() {
    for (text, size) in [
        ("4096", 4096),
        ("4097", 4097),
        ("8k", 8192),
        ("64 KiB", 65536),
        ("4M", 4 << 20),
    ] {
        assert_eq!(parse_buffer_size(text), Ok(size));
    }
    for text in [
        "", "k", "4095", "4194305", "-8k", "8kB", "8.192", "1.5M", "4097M", "8é",
    ] {
        assert_eq!(parse_buffer_size(text), Err(Invalid::BufferSize), "{text}");
    }
}

#[test]
fn the_buffers_hold_at_most_128_mib() {
    let check = |count, size| {
        let settings = Settings {
            buffers: Some(count),
            buffer_size: Some(size),
            ..Settings::default()
        };
        settings.check()
    };
    assert_eq!(check(8192, 16384), Ok(()));
    // The second product is 0 in 32 bits.
    for (count, size) in [(8192, 16385), (1024, 4 << 20)] {
        assert_eq!(check(count, size), Err(Invalid::BufferTotal(count, size)));
    }
}

#[test]
fn names_and_addresses_follow_the_modules_rules() {
    assert!(parse_name(&"x".repeat(63)).is_ok());
    for name in ["", "-a", "a b", "é", &"x".repeat(64)] {
        assert_eq!(parse_name(name), Err(Invalid::Name), "{name}");
    }
    assert_eq!(parse_name("192.0.2.1"), Err(Invalid::NameIsAddress));
    assert_eq!(parse_address("::ffff:192.0.2.1"), Ok(ip("192.0.2.1")));
    for text in [
        "::ffff:127.0.0.1",
        "0.0.0.0",
        "ff02::1",
        "255.255.255.255",
        "fe80::1",
    ] {
        assert!(
            matches!(parse_address(text), Err(Invalid::AddressKind(_))),
            "{text}"
        );
    }
}

fn selection(ports: &str, nets: &str) -> Selection {
    Selection::new(
        ports
            .split_whitespace()
            .map(|text| text.parse().unwrap())
            .collect(),
        nets.split_whitespace()
            .map(|text| text.parse().unwrap())
            .collect(),
        false,
    )
}

#[test]
fn ranges_are_merged_and_contained_networks_dropped() {
    let given = selection(
        "65535 9 1-5 2-3 6 65000-65535",
        "2001:db8::1 192.0.2.128/25 10.1.0.0/16 10.0.0.0/9 10.0.0.0/8 192.0.2.0/25 ::/0",
    );
    assert_eq!(
        given.to_string(),
        " --port 1-6 --port 9 --port 65000-65535 --net 10.0.0.0/8 --net 192.0.2.0/25 --net 192.0.2.128/25 --net ::/0"
    );
}

#[test]
fn a_known_service_gets_its_ports_unless_it_is_given_some() {
    let rule = |name: &str, ports, nets| {
        Rule::new(name.to_owned(), selection(ports, nets), Default::default())
            .map(|rule| rule.to_string())
    };
    assert_eq!(
        rule("BeeGFS", "", "").unwrap(),
        "BeeGFS --port 8003-8005 --port 8008"
    );
    assert_eq!(
        rule("nfs", "", "::/0").unwrap(),
        "nfs --port 2049 --net ::/0"
    );
    assert_eq!(rule("nfs", "20490", "").unwrap(), "nfs --port 20490");
    assert_eq!(rule("db", "", "::/0").unwrap(), "db --net ::/0");
    assert_eq!(rule("db", "", ""), Err(Invalid::NoSelector));
}

#[test]
fn a_rule_is_read_back_as_it_was_sent() {
    let mut sent = Rule::new(
        "db".to_owned(),
        selection("1 80-90", "192.0.2.0/24 2001:db8::/32"),
        RuleOptions {
            dialect: Some(Dialect::Beegfs),
            await_standby: None,
        },
    )
    .unwrap();
    sent.selection.require = true;
    let named = decode(sent.request(0), RuleEntry::decode).unwrap();
    assert!(named.is_named() && named.rule == sent);
    let with_pid = sent.request(0).bytes(rule::PID, 7u32.to_ne_bytes());
    assert!(!decode(with_pid, RuleEntry::decode).unwrap().is_named());
}

#[test]
#[cfg(target_endian = "little")]
fn selectors_are_encoded_as_the_header_says() {
    assert_eq!(
        attributes(selection("1-258", "192.0.2.0/24").encode(message())),
        b"\x08\0\x02\0\x01\0\x02\x01\x09\0\x03\0\xc0\0\x02\0\x18\0\0\0"
    );
}

#[test]
fn the_reason_for_tcp_keeps_its_key_beside_a_cause() {
    let mut connection = Socket::matched(4, "nfs", 2049, Some(Reason::LinkFailed));
    let why = message()
        .bytes(cause::KIND, 3u32.to_ne_bytes())
        .string(cause::TEXT, "silent");
    let outer = message().bytes(nested(socket::CAUSE), attributes(why));
    connection.cause = decode(outer, |outer| Cause::decode(outer, socket::CAUSE)).unwrap();
    assert_eq!(
        as_json(&connection),
        json!({
            "id": 4, "state": "established", "kernel": false, "remote_address": "192.0.2.1",
            "remote_port": 2049, "transport": "tcp", "rule": "nfs", "cause": "heartbeat",
            "reason": "link-failed", "reason_text": "in words",
        })
    );
}

#[test]
fn an_on_tcp_event_gives_its_reason() {
    let on_tcp = message()
        .bytes(event::KIND, 7u32.to_ne_bytes())
        .string(event::PEER, "oss")
        .address(event::ADDRESS, ip("192.0.2.1"))
        .bytes(event::TIME_NS, 0u64.to_ne_bytes())
        .bytes(event::REASON, u32::from(Reason::Refused).to_ne_bytes())
        .string(event::REASON_TEXT, "no rule");
    let event = decode(on_tcp, Event::decode).unwrap();
    assert!(event
        .to_string()
        .ends_with("] oss on-tcp at 192.0.2.1: no rule (refused)"));
    assert_eq!(as_json(&event)["reason"], "refused");
}

#[test]
fn rails_are_a_mode_or_the_names_of_interfaces() {
    for (text, expected) in [
        (" Auto", json!("auto")),
        ("OFF", json!("off")),
        ("enp129s0f1.4094", json!(["enp129s0f1.4094"])),
        ("ib1, Bond_0 ", json!(["ib1", "Bond_0"])),
        (
            "a,b,c,d,e,f,g,h",
            json!(["a", "b", "c", "d", "e", "f", "g", "h"]),
        ),
    ] {
        let rails: RailChoice = text.parse().unwrap();
        assert_eq!(as_json(&rails), expected);
        assert_eq!(rails.to_string().parse().as_ref(), Ok(&rails));
        let read_back = decode(rails.encode(message()), RailChoice::decode);
        assert_eq!(read_back.unwrap(), Some(rails));
    }
}

#[test]
fn what_cannot_be_meant_as_an_interface_is_refused() {
    for text in [
        "",
        "eth0,",
        "eth0,auto",
        "None",
        "on",
        "2",
        "192.0.2.10",
        "a,b,c,d,e,f,g,h,i",
    ] {
        assert_eq!(text.parse::<RailChoice>(), Err(Invalid::Rails), "{text}");
    }
    // The first two have 16 bytes.
    for name in [
        "enp129s0f10.4094",
        "éééééééé",
        "eth0 eth1",
        "eth0;eth1",
        "eth0:1",
        "mlx5_0/1",
        "..",
        "a\0b",
    ] {
        let refusal = Invalid::Interface(name.to_owned());
        assert_eq!(format!("ib0,{name}").parse::<RailChoice>(), Err(refusal));
    }
}

#[test]
fn the_rails_of_an_older_module_are_absent_and_those_of_a_newer_one_are_kept() {
    let older = message()
        .string(peer::NAME, "oss")
        .bytes(peer::STATE, 1u32.to_ne_bytes());
    let shown = as_json(&decode(older, Peer::decode).unwrap());
    for key in ["rails", "resumptions", "path_losses"] {
        assert_eq!(shown.get(key), None);
    }
    let newer = RailChoice::Mode(Rails::Newer(7));
    let read_back = decode(newer.encode(message()), RailChoice::decode);
    assert_eq!(as_json(&read_back.unwrap()), "unknown-7");
}

#[test]
fn a_path_is_flat_and_omits_what_is_absent() {
    let why = message()
        .bytes(cause::KIND, 3u32.to_ne_bytes())
        .string(cause::TEXT, "silent");
    let down = message()
        .address(path::ADDRESS, ip("192.0.2.100"))
        .string(path::INTERFACE, "eth1")
        .address(path::LOCAL, ip("203.0.113.10"))
        .address(path::REMOTE, ip("203.0.113.12"))
        .bytes(path::STATE, 2u32.to_ne_bytes())
        .bytes(path::LINKS, 0u32.to_ne_bytes())
        .bytes(path::LOSSES, 3u32.to_ne_bytes())
        .bytes(nested(path::CAUSE), attributes(why));
    let reply = message()
        .string(peer::NAME, "oss")
        .bytes(peer::STATE, 1u32.to_ne_bytes())
        .bytes(nested(peer::PATH), attributes(down));
    assert_eq!(
        as_json(&decode(reply, Peer::decode).unwrap())["paths"],
        json!([{
            "address": "192.0.2.100", "interface": "eth1", "local": "203.0.113.10",
            "remote": "203.0.113.12", "state": "down", "links": 0, "losses": 3,
            "cause": "heartbeat", "reason": "silent",
        }])
    );
}

#[test]
fn the_event_of_a_path_gives_both_its_ends() {
    let up = message()
        .bytes(event::KIND, 14u32.to_ne_bytes())
        .string(event::PEER, "oss")
        .address(event::ADDRESS, ip("192.0.2.100"))
        .bytes(event::TIME_NS, 0u64.to_ne_bytes())
        .address(event::PATH_LOCAL, ip("203.0.113.10"))
        .address(event::PATH_REMOTE, ip("203.0.113.12"));
    let line = decode(up, Event::decode).unwrap().to_string();
    assert!(
        line.ends_with("] oss path-up at 192.0.2.100 from 203.0.113.10 to 203.0.113.12"),
        "{line}"
    );
}
