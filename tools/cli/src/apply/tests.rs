// SPDX-License-Identifier: GPL-2.0

use std::fs;
use std::path::Path;

use super::file::{Config, Mistake};
use super::plan::{self, Change};
use super::service::{Service, ServiceAction};
use super::transaction::commit;
use super::{answers, input};
use crate::model::{Definition, Rule, Settings, Source};
use crate::netlink::{NetlinkError, Refusal};
use crate::resolver::Resolver;
use crate::uapi::MAX_RULES;

const EXAMPLE: &str = include_str!("../../examples/peers.toml");
const CARRY_EXAMPLE: &str = include_str!("../../examples/carry.toml");

const HOSTS: &[(&str, &str)] = &[
    ("vip", "192.0.2.100"),
    ("oss1", "2001:db8::11 192.0.2.11"),
    ("me", "192.0.2.10"),
    ("pool", "192.0.2.2 192.0.2.1"),
    ("debian", "127.0.1.1"),
];
const WITH_NAMES: &str = "[[carry]]\nname = 'nfs'\nnets = 'oss1, pool'\n\
    [access]\nallow = ['vip', 'OSS1']\n\
    [[peer]]\nname = 'vip'\naddresses = ['vip', 'oss1']\nsource = 'me'";

fn parse(text: &str) -> Result<Config, Mistake> {
    Config::parse(text, &mut Resolver::of(HOSTS))
}

fn defaults() -> Settings {
    Settings {
        heartbeat_ms: Some(500),
        death_timeout_ms: Some(2000),
        connect_timeout_ms: Some(30_000),
        backoff_min_ms: Some(20),
        backoff_max_ms: Some(1000),
        failback_ms: Some(0),
        source: Some(Source::None),
        tos: Some(0),
        dialect: "native".parse().ok(),
        buffers: Some(70),
        buffer_size: Some(8192),
        rails: "auto".parse().ok(),
    }
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Definition>, String> {
    let text = input::decode(bytes.as_ref()).unwrap();
    let peers = parse(&text).and_then(|config| config.peers.with_defaults(&defaults()));
    peers.map_err(|mistake| mistake.to_string())
}

/// Peers from their names, the last bytes of their addresses, and more lines.
fn peers(list: &[(&str, u8, &str)]) -> Vec<Definition> {
    let table = |(name, host, more): &(&str, u8, &str)| {
        format!("[[peer]]\nname = '{name}'\naddresses = ['192.0.2.{host}']\n{more}\n")
    };
    read(list.iter().map(table).collect::<String>()).unwrap()
}

fn changes(present: &[Definition], wanted: &[Definition]) -> Vec<String> {
    plan::make(present, wanted, &defaults())
        .iter()
        .map(|step| step.change.to_string())
        .collect()
}

fn refusal(errno: i32) -> NetlinkError {
    Refusal {
        errno,
        message: Some("refused".to_owned()),
        attribute: None,
    }
    .into()
}

/// Makes a change by the module's rules.
fn send(peers: &mut Vec<Definition>, change: &Change) -> Result<(), NetlinkError> {
    match change {
        Change::Add(new) => peers.push(Definition {
            settings: new.settings.or(&defaults()),
            ..new.clone()
        }),
        Change::Del { name } => peers.retain(|peer| peer.name != *name),
        Change::Set(new) => {
            let peer = peers.iter_mut().find(|peer| peer.name == new.name).unwrap();
            peer.settings = new.settings.or(&peer.settings);
            if !new.addresses.is_empty() {
                peer.addresses = new.addresses.clone();
            }
        }
        other => panic!("`{other}` is not about a peer"),
    }
    peers.sort_by(|a, b| a.name.cmp(&b.name));
    for (index, peer) in peers.iter().enumerate() {
        let clashes =
            |other: &Definition| other.name == peer.name || other.addresses[0] == peer.addresses[0];
        assert!(
            !peers[..index].iter().any(clashes),
            "`{change}` would be refused"
        );
    }
    Ok(())
}

#[test]
fn the_example_is_read() {
    assert_eq!(
        changes(&[], &read(EXAMPLE).unwrap()),
        [
            "peer add meta 192.0.2.100 --rails eth0,eth1",
            "peer add storage 192.0.2.101 198.51.100.12 2001:db8::12 --heartbeat 250ms --death-timeout 1s \
             --connect-timeout 2min --backoff-min 10ms --backoff-max 500ms --failback 30s --source 192.0.2.10 --tos 96 \
             --dialect beegfs --buffers 128 --buffer-size 65536",
        ]
    );
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let text = format!("\u{feff}{}", EXAMPLE.replace('\n', "\r\n"));
    let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let ansi = [b"# caf\xe9\r\n", EXAMPLE.as_bytes()].concat();
    for bytes in [text.as_bytes(), &little, &big, &ansi] {
        assert_eq!(read(bytes), Ok(read(EXAMPLE).unwrap()));
    }
    assert!(read(&little[2..]).unwrap_err().contains("UTF-16"));
}

#[test]
fn a_mistake_has_its_line_and_cause() {
    let start = "[[peer]]\r\nname = 'a'\r\naddresses = ['192.0.2.1']\r\n";
    for (rest, expected) in [
        ("heartbeat = 500", "4: heartbeat: \"500\": expected a time with its unit"),
        ("\ndeath-timeout = '10ms'", "5: death-timeout: \"10ms\": expected a time with its unit, in whole milliseconds from 300ms to 10min"),
        ("tos = 256", "4: tos: \"256\": expected a number from 0 to 255"),
        ("source = '::1'", "4: source: \"::1\": RDMA cannot use a loopback address"),
        ("Heartbeat = '1s'", "4: unknown field `Heartbeat`, expected one of `name`"),
        ("tos = 1\nbackoff-min = '2s'", "5: peer a: backoff-min (2s) is more than backoff-max (1s)"),
        ("dialect = 'lustre'", "4: dialect: \"lustre\": expected auto, native or beegfs"),
        ("buffers = 2", "4: buffers: \"2\": expected a number from 3 to 8192"),
        ("buffer-size = 8", "4: buffer-size: \"8\": expected a number of bytes from 4096 to 4194304"),
        ("backoff-min = '1s'\nbuffer-size = '2MiB'", "5: peer a: buffers (70) times buffer-size (2097152) is more than 128 MiB"),
        ("rails = []", "4: rails: \"\": expected auto, off, or the names of 1 to 8 interfaces"),
        ("rails = false", "4: rails: \"false\": expected auto, off"),
        ("rails = [['eth0']]", "4: rails: \"<array>\": expected auto, off"),
        ("rails = ['eth0', 'off']", "4: rails: \"eth0,off\": expected auto, off"),
        ("rails = ['eth0', 'eth1,eth0']", "4: rails: \"eth0,eth1,eth0\": eth0 is listed twice"),
        ("rails = 'eth0 eth1'", "4: rails: \"eth0 eth1\": \"eth0 eth1\" is not an interface's name"),
        ("heartbeat = 1s", "4: string values must be quoted"),
        ("[[peer]]\nname = 'b'", "4: missing field `addresses`"),
        ("[[peer]]\nname = 'b'\naddresses = []", "6: peer b: a peer has 1 to 8 addresses"),
        ("[[peer]]\nname = 'b'\naddresses = [\n'192.0.2.2',\n'192.0.2.3/24']", "8: addresses: \"192.0.2.3/24\": expected an IPv4"),
        ("[[peer]]\nname = 'b'\naddresses = ['192.0.2.2', '::ffff:192.0.2.2']", "6: peer b: 192.0.2.2 is listed twice"),
        ("[[peer]]\nname = 'a'\naddresses = ['192.0.2.2']", "5: peer a is already defined on line 2"),
        ("[[peer]]\nname = 'b'\naddresses = ['192.0.2.1']", "6: 192.0.2.1 is already the first address of the peer on line 2"),
    ] {
        let message = read(format!("{start}{rest}")).unwrap_err();
        assert!(message.starts_with(expected), "{rest}: {message}");
    }
}

#[test]
fn a_character_that_only_looks_right_is_named() {
    for line in [
        "name =\u{a0}'a'",
        "name\u{a0}= 'a'",
        "name = \u{201c}a\u{201d}",
    ] {
        let message = read(format!("[[peer]]\n{line}")).unwrap_err();
        assert!(
            message.starts_with("2: ") && message.ends_with("not ASCII"),
            "{message}"
        );
    }
}

#[test]
fn peers_may_be_written_as_one_array() {
    let array = "# two\npeer = [\n  {name = 'a', addresses = ['192.0.2.1']}, # [[peer]],\n\n  \
                 {name = 'b', addresses = ['192.0.2.2'], tos = 8},\n]\n";
    assert_eq!(read(array), Ok(peers(&[("a", 1, ""), ("b", 2, "tos = 8")])));
    assert!(read(array.replace("= 8", "= -8"))
        .unwrap_err()
        .starts_with("5: tos"));
    assert!(read(array.replace("},\n]", "},,\n]")).is_err());
    for start in [array, "peer = []\n"] {
        let message = read(format!("{start}{EXAMPLE}")).unwrap_err();
        assert!(message.contains("duplicate key"), "{message}");
    }
}

#[test]
fn comments_and_spaces_do_not_count_towards_a_peers_limit() {
    let padding = format!(
        "{}tos ={}8\n",
        "  # a comment\n\n".repeat(20_000),
        " ".repeat(20_000)
    );
    assert_eq!(peers(&[("a", 1, &padding)]), peers(&[("a", 1, "tos = 8")]));
    let message = read(format!("[[peer]]\n{padding}tos = 9")).unwrap_err();
    assert!(message.starts_with("40003: duplicate key"), "{message}");
}

#[test]
fn the_service_falls_back_to_the_last_good_file_or_allows_no_mount() {
    let folder = tempfile::tempdir().unwrap();
    let [file, last_good, applied] =
        ["file", "var/last-good", "run/applied"].map(|name| folder.path().join(name));
    let service = Service {
        last_good: &last_good,
        applied: &applied,
    };
    // Returns whether it succeeded, what it applied, and whether mounts are allowed.
    let execute = |action, text: &str| {
        fs::write(&file, text).unwrap();
        let mut in_use = String::new();
        let result = service.execute(action, &file, |path: &Path, _| {
            let text = fs::read_to_string(path).ok().filter(|text| text != "bad");
            in_use = text.ok_or(NetlinkError::Missing("a good file"))?;
            Ok(in_use.clone())
        });
        (result.is_ok(), in_use, applied.exists())
    };
    assert_eq!(
        execute(ServiceAction::Start, "bad"),
        (false, "".into(), false)
    );
    assert!(applied.parent().unwrap().exists());
    assert_eq!(
        execute(ServiceAction::Start, "one"),
        (true, "one".into(), true)
    );
    assert_eq!(
        execute(ServiceAction::Reload, "two"),
        (true, "two".into(), true)
    );
    assert_eq!(
        execute(ServiceAction::Reload, "bad"),
        (false, "".into(), true)
    );
    fs::remove_file(&applied).unwrap();
    assert_eq!(
        execute(ServiceAction::Start, "bad"),
        (false, "two".into(), true)
    );

    fs::remove_file(&last_good).unwrap();
    fs::create_dir(&last_good).unwrap();
    assert_eq!(
        execute(ServiceAction::Start, "bad"),
        (false, "".into(), false)
    );
    assert_eq!(
        execute(ServiceAction::Start, "new"),
        (true, "new".into(), true)
    );
}

#[test]
fn deleting_every_peer_must_be_asked_for() {
    assert!(read("# nothing\n").unwrap_err().contains("peer = []"));
    assert_eq!(
        changes(&peers(&[("a", 1, "")]), &read("peer = []").unwrap()),
        ["peer del a"]
    );
}

#[test]
fn only_what_differs_is_changed_and_the_omitted_goes_back_to_its_default() {
    let present = peers(&[
        ("a", 1, "tos = 8"),
        ("b", 2, "heartbeat = 'off'\nsource = '192.0.2.9'\ntos = 8"),
    ]);
    let wanted = peers(&[("a", 1, "tos = 8"), ("b", 2, "tos = 8")]);
    assert_eq!(
        changes(&present, &wanted),
        ["peer set b --heartbeat 500ms --source none"]
    );
}

#[test]
fn a_file_that_names_no_dialect_means_the_default_one() {
    let plain = peers(&[("a", 1, "")]);
    let fixed = peers(&[("a", 1, "dialect = 'auto'\nbuffers = 3")]);
    assert_eq!(changes(&[], &plain), ["peer add a 192.0.2.1"]);
    assert_eq!(
        changes(&fixed, &plain),
        ["peer set a --dialect native --buffers 70"]
    );
}

#[test]
fn rails_change_only_if_they_mean_something_else() {
    let with = |line| peers(&[("a", 1, line)]);
    let listed = with("rails = ['eth0', 'eth1']");
    assert_eq!(changes(&listed, &with("rails = ' eth0, eth1'")), [""; 0]);
    assert_eq!(changes(&with(""), &with("rails = 'Auto'")), [""; 0]);
    for (line, value) in [
        ("", "auto"),
        ("rails = 'off'", "off"),
        ("rails = 'eth1'", "eth1"),
    ] {
        let plan = plan::make(&listed, &with(line), &defaults());
        assert_eq!(
            plan[0].change.to_string(),
            format!("peer set a --rails {value}")
        );
        assert_eq!(plan[0].undo.to_string(), "peer set a --rails eth0,eth1");
    }
}

#[test]
fn an_older_module_takes_a_file_unless_it_has_rails() {
    let older = Settings {
        rails: None,
        ..defaults()
    };
    let file = "[[peer]]\nname = 'a'\naddresses = ['192.0.2.1']\n";
    let read = |text: &str| parse(text).unwrap().peers.with_defaults(&older);
    assert_eq!(read(file).unwrap()[0].settings, older);
    let message = read(&format!("{file}rails = 'auto'"))
        .unwrap_err()
        .to_string();
    assert!(
        message.starts_with("4: peer a: the loaded rdmasock module is too old for rails"),
        "{message}"
    );
}

#[test]
fn every_rearrangement_is_reached_and_can_be_undone_from_any_step() {
    let present = peers(&[
        ("a", 1, "tos = 8"),
        ("b", 2, "source = '192.0.2.9'"),
        ("c", 3, "rails = ['eth1', 'eth0']"),
    ]);
    for names in [["a", "b", "c"], ["b", "c", "d"]] {
        for hosts in (0..64).map(|n| [n % 4 + 1, n / 4 % 4 + 1, n / 16 + 1]) {
            if hosts[0] == hosts[1] || hosts[1] == hosts[2] || hosts[0] == hosts[2] {
                continue;
            }
            let wanted =
                peers(&[0, 1, 2].map(|index| (names[index], hosts[index], "failback = '5s'")));
            let plan = plan::make(&present, &wanted, &defaults());
            for refused in 0..=plan.len() {
                let (mut state, mut sent) = (present.clone(), 0..);
                let result = commit(&plan, |change| match sent.next() == Some(refused) {
                    true => Err(refusal(libc::ENOMEM)),
                    false => send(&mut state, change),
                });
                assert_eq!(result.is_ok(), refused == plan.len());
                assert_eq!(&state, if result.is_ok() { &wanted } else { &present });
            }
        }
    }
}

#[test]
fn an_undo_that_fails_is_reported() {
    let plan = plan::make(
        &peers(&[("a", 1, "")]),
        &peers(&[("b", 2, "")]),
        &defaults(),
    );
    let refuse_adds = |change: &Change| match change {
        Change::Add(_) => Err(refusal(libc::ENOMEM)),
        _ => Ok(()),
    };
    let message = commit(&plan, refuse_adds).unwrap_err().to_string();
    assert!(
        message.contains("partly applied") && message.ends_with("`peer add a 192.0.2.1`: refused"),
        "{message}"
    );
}

fn rules(text: &str) -> Vec<Rule> {
    parse(text).unwrap().rules
}

fn rule_changes(present: &str, wanted: &str) -> Vec<String> {
    let plan = plan::for_rules(&rules(present), &rules(wanted));
    plan.iter().map(|step| step.change.to_string()).collect()
}

fn numbered_rules(numbers: std::ops::Range<usize>) -> String {
    let tables = numbers.map(|number| format!("[[carry]]\nname = 'r{number}'\nports = 80\n"));
    Vec::from_iter(tables).concat()
}

#[test]
fn the_example_of_rules_is_read_alone_and_beside_peers() {
    assert_eq!(
        rule_changes("carry = []", CARRY_EXAMPLE),
        [
            "carry add nfs --port 2049",
            "carry add db --port 5432 --port 6432-6439 --net 192.0.2.0/24 --net 2001:db8::/32 --require",
        ]
    );
    for both in [
        [EXAMPLE, CARRY_EXAMPLE].concat(),
        [CARRY_EXAMPLE, EXAMPLE].concat(),
    ] {
        assert_eq!(read(&both), read(EXAMPLE));
        assert_eq!(rules(&both), rules(CARRY_EXAMPLE));
    }
}

#[test]
fn the_shipped_file_is_read_with_its_rules_commented_in() {
    let shipped = include_str!("../../../../system/rdmasock.toml");
    assert_eq!(rules(shipped), []);
    let (start, end) = shipped.split_at(shipped.find("# [[carry]]").unwrap());
    let tables = end
        .lines()
        .filter(|line| line.contains(['[', '=']))
        .map(|line| &line[1..]);
    // The group of the example need not exist here.
    let end = Vec::from_iter(tables).join("\n").replace("\"rdma\"", "0");
    let config = parse(&format!("{start}{end}")).unwrap();
    assert_eq!(config.rules.len(), 2);
    assert_eq!(config.access.to_string(), " --allow 192.0.2.0/24 --group 0");
    assert_eq!(config.limits.to_string(), " --user-memory 256MiB");
}

#[test]
fn another_way_to_write_a_rule_is_no_change() {
    let rule = |rest: &str| format!("[[carry]]\nname = 'db'\n{rest}");
    let present = rule("ports = ['80-82']\nnets = ['192.0.2.0/24']\nrequire = true");
    for rest in [
        "ports = [82, 81, '80', 80]\nnets = '192.0.2.7/24'\nrequire = 'Yes'",
        "ports = ' 80 - 81, 82'\nnets = ['192.0.2.9 ', '192.0.2.0/24']\nrequire = 1",
    ] {
        assert_eq!(rule_changes(&present, &rule(rest)), [""; 0], "{rest}");
    }
    assert_eq!(
        rule_changes(&present, &rule("ports = 80")),
        ["carry set db --port 80"]
    );
}

#[test]
fn a_rules_dialect_and_name_decide_whether_it_awaits_the_standby_unless_it_says() {
    for (table, awaits, shown) in [
        ("name = 'nfs'", false, "nfs --port 2049"),
        (
            "name = 'nfs', await-standby = true",
            true,
            "nfs --port 2049 --await-standby",
        ),
        ("name = 'SMB'", true, "SMB --port 445"),
        (
            "name = 'smb', await-standby = 'No'",
            false,
            "smb --port 445 --await-standby=no",
        ),
        (
            "name = 'oss', dialect = ' BeeGFS'",
            true,
            "oss --port 8003 --port 8005 --dialect beegfs",
        ),
        (
            "name = 'beegfs', dialect = 'native'",
            true,
            "beegfs --port 8003-8005 --port 8008",
        ),
    ] {
        let file = format!("carry = [{{{table}}}]");
        assert_eq!(rules(&file)[0].await_standby, awaits, "{table}");
        assert_eq!(
            rule_changes("carry = []", &file),
            [format!("carry add {shown}")]
        );
    }
}

#[test]
fn rules_and_peers_may_each_be_one_array() {
    let peer = "peer = [{name = 'a', addresses = ['192.0.2.1']},\n{name = 'b', addresses = ['192.0.2.2']}]\n";
    let carry = "'carry'=[{name = 'nfs'}, {name = 'db', ports = [1, 3]},]\n";
    for text in [
        [peer, carry].concat(),
        [carry, peer].concat(),
        [peer, CARRY_EXAMPLE].concat(),
    ] {
        assert_eq!(read(&text), Ok(peers(&[("a", 1, ""), ("b", 2, "")])));
        assert_eq!(rules(&text).len(), 2);
    }
    for parts in [
        [peer, carry, "peer = []"],
        ["peer = []\n", CARRY_EXAMPLE, EXAMPLE],
    ] {
        assert!(read(parts.concat()).unwrap_err().contains("duplicate key"));
    }
}

#[test]
fn a_mistake_in_a_rule_has_its_line_and_cause() {
    let odd_ports = Vec::from_iter((1..130).step_by(2));
    for (rest, expected) in [
        (
            "name = 'db'",
            "5: rule db: give ports or networks, or name a known service: nfs, smb",
        ),
        ("name = 'nfs'", "5: rule nfs is already defined on line 3"),
        (
            "name = 'run-1'",
            "5: name: \"run-1\": names of the form run-N",
        ),
        (
            "name = 'db'\nports = [80, 0]",
            "6: ports: \"0\": expected a port",
        ),
        (
            "name = 'db'\nports = 80.443",
            "6: ports: \"<float>\": expected a port",
        ),
        (
            "name = 'db'\nnets = ''",
            "6: nets: \"\": expected an address",
        ),
        (
            "name = 'beegfs'\ndialect = 'auto'",
            "6: dialect: \"auto\": expected native or beegfs",
        ),
        ("name = 'db'\nport = 80", "6: unknown field `port`"),
        (
            "name = 'smb'\nrequire = 'maybe'",
            "6: require: \"maybe\": expected true or false",
        ),
        (
            &format!("name = 'db'\nports = {odd_ports:?}"),
            "5: rule db: there are more than the limit of 64 ranges",
        ),
    ] {
        let message = read(format!(
            "peer = []\n[[carry]]\nname = 'nfs'\n[[carry]]\n{rest}"
        ))
        .unwrap_err();
        assert!(message.starts_with(expected), "{rest}: {message}");
    }
    assert!(read(numbered_rules(0..MAX_RULES + 1))
        .unwrap_err()
        .contains("limit of 256 rules"));
}

#[test]
fn a_rule_is_deleted_last_unless_its_room_is_needed() {
    assert_eq!(
        rule_changes(&numbered_rules(0..1), &numbered_rules(1..2)),
        ["carry add r1 --port 80", "carry del r0"]
    );
    assert_eq!(
        rule_changes(
            &numbered_rules(0..MAX_RULES),
            &numbered_rules(2..MAX_RULES + 1)
        ),
        ["carry del r0", "carry add r256 --port 80", "carry del r1"]
    );
}

#[test]
fn a_refused_rule_undoes_the_peers_and_rules_before_it() {
    let mut plan = plan::make(&[], &peers(&[("a", 1, "")]), &defaults());
    plan.extend(plan::for_rules(
        &rules("carry = [{name = 'nfs'}, {name = 'smb'}]"),
        &rules("carry = [{name = 'nfs', require = true}, {name = 'db', ports = 1}]"),
    ));
    let mut sent = Vec::new();
    let result = commit(&plan, |change| {
        sent.push(change.to_string());
        match change {
            Change::CarryDel { name } if name == "smb" => Err(refusal(libc::ENOMEM)),
            _ => Ok(()),
        }
    });
    assert!(result.is_err());
    assert_eq!(
        sent[4..],
        ["carry set nfs --port 2049", "carry del db", "peer del a"]
    );
    assert_eq!(
        serde_json::to_string(&plan[1].change).unwrap(),
        r#"{"action":"carry-add","name":"db","ports":["1"],"nets":[],"require":false,"dialect":"native","await_standby":false}"#
    );
}

#[test]
fn access_and_limits_are_read_wherever_they_stand() {
    let access = "[access]\r\nallow = [\r\n\"192.0.2.7/24\",\r\n\"2001:DB8::/64, 192.0.2.9\"]\r\ngroup = 0\r\n";
    let limits = "[limits]\nuser-memory = \"1 gib\"\nlistener-memory = \"Auto\"\n";
    let (one, two) = (
        "[[peer]]\nname = \"a\"\naddresses = [\"192.0.2.1\"]\n",
        "[[carry]]\nname = \"nfs\"\n",
    );
    for parts in [
        [access, limits, one, two],
        [one, limits, two, access],
        ["peer = []\n", access, two, limits],
    ] {
        let config = parse(&parts.concat()).unwrap();
        assert_eq!(
            config.access.to_string(),
            " --allow 192.0.2.0/24 --allow 2001:db8::/64 --group 0"
        );
        assert_eq!(
            config.limits.to_string(),
            " --user-memory 1024MiB --listener-memory auto"
        );
        assert_eq!(config.rules.len(), 1);
    }
}

#[test]
fn a_mistake_in_access_or_limits_is_named_and_opens_nothing() {
    for (text, expected) in [
        (
            "[access]\nallow = []",
            "2: access: an empty list would allow every node",
        ),
        (
            "[access]\nallow = \"10.0.0.0/33\"",
            "2: allow: \"10.0.0.0/33\": expected an address",
        ),
        ("[access]\nalow = \"10.0.0.0/8\"", "2: unknown field `alow`"),
        (
            "[access]\ngroup = \"no such group\"",
            "2: group: \"no such group\": expected the name",
        ),
        (
            "[access]\ngroup = 1\n[[carry]]\nname = \"nfs\"\n[access]",
            "5: [access] is already defined on line 1",
        ),
        (
            "[limits]\nuser-memory = 512",
            "2: user-memory: \"512\": expected a size with its unit",
        ),
        (
            "[limits]\nimplicit-peers = 0",
            "2: implicit-peers: \"0\": expected a number from 1",
        ),
    ] {
        let mistake = parse(text).unwrap_err().to_string();
        assert!(mistake.starts_with(expected), "{mistake}");
    }
}

#[test]
fn a_name_is_a_host_in_a_peer_and_first_a_peer_of_the_file_in_a_network() {
    assert_eq!(
        changes(&[], &read(WITH_NAMES).unwrap()),
        ["peer add vip 192.0.2.100 192.0.2.11 --source 192.0.2.10"]
    );
    let config = parse(WITH_NAMES).unwrap();
    assert_eq!(
        config.rules[0].to_string(),
        "nfs --port 2049 --net 192.0.2.1/32 --net 192.0.2.2/32 --net 192.0.2.11/32 --net 2001:db8::11/128"
    );
    let config = parse(&WITH_NAMES.replace(", 'OSS1'", "")).unwrap();
    assert_eq!(
        config.access.to_string(),
        " --allow 192.0.2.11/32 --allow 192.0.2.100/32"
    );
}

#[test]
fn a_name_that_will_not_do_has_its_line_and_cause() {
    for (right, wrong, expected) in [
        ("pool", "gone", "3: nets: \"gone\" does not resolve"),
        (
            "OSS1",
            "debian",
            "5: allow: \"debian\" resolves to 127.0.1.1",
        ),
        ("'oss1']", "\n'pool']", "9: addresses: \"pool\" has several"),
        (
            "'oss1']",
            "'VIP']",
            "8: peer vip: 192.0.2.100 is listed twice",
        ),
        ("'me'", "'gone'", "9: source: \"gone\" does not resolve"),
        ("'me'", "1234", "9: source: \"1234\": expected an IPv4"),
    ] {
        let message = read(WITH_NAMES.replace(right, wrong)).unwrap_err();
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn the_kept_text_means_the_same_with_no_name_server() {
    let mut text = format!("# resolved: vip 192.0.2.99\n{WITH_NAMES}");
    assert!(Config::parse(&text, &mut answers::recall(&text)).is_err());
    let mut resolver = Resolver::of(HOSTS);
    let first = Config::parse(&text, &mut resolver).unwrap();
    answers::append(&mut text, &resolver);
    let again = Config::parse(&text, &mut answers::recall(&text)).unwrap();
    assert_eq!(format!("{again:?}"), format!("{first:?}"));
}
