// SPDX-License-Identifier: GPL-2.0

//! Parses and checks the file.

use std::collections::HashMap;
use std::net::IpAddr;
use std::str::FromStr;

use serde::Deserialize;
use toml::{Spanned, Value};

use super::sections::{self, Section, MAX_DEPTH, MAX_SECTION_KIB};
use crate::excerpt::{excerpt, shorten};
use crate::model::{
    check_addresses, parse_boolean, parse_buffer_size, parse_buffers, parse_group,
    parse_listener_memory, parse_memory, parse_name, parse_peer_count, parse_rule_dialect,
    parse_rule_name, Access, Definition, Host, Hosts, Invalid, Limits, List, Network, RailChoice,
    Rule, RuleOptions, Selection, Settings, Timer,
};
use crate::resolver::{ResolveError, Resolver};
use crate::uapi::MAX_RULES;

/// The module takes no more.
const MAX_PEERS: usize = 65536;
/// The parser's messages repeat keys and values. This leaves room for its list of the known keys.
const PARSER_MESSAGE_BYTES: usize = 400;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{line}: {cause}")]
pub struct Mistake {
    pub line: usize,
    pub cause: MistakeKind,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum MistakeKind {
    #[error("{0}")]
    Toml(String),
    #[error("{0}; found {1:?}, which is not ASCII")]
    Character(String, char),
    #[error("the file has NUL bytes; if it is UTF-16, save it as UTF-8")]
    Encoding,
    #[error("the file has no [[peer]] or [[carry]], nor any other table; to delete every named peer and rule, write `peer = []`")]
    Empty,
    #[error(
        "no peer or rule ends within the limit of {MAX_SECTION_KIB} KiB from here; is this the right file?"
    )]
    LongTable,
    #[error("brackets are nested deeper than the limit of {MAX_DEPTH}")]
    Deep,
    #[error("the file has more than the limit of {MAX_PEERS} peers")]
    TooManyPeers,
    #[error("{key}: {text:?}: {why}")]
    Value {
        key: &'static str,
        text: String,
        why: Box<Invalid>,
    },
    #[error("{0}: {1}")]
    Name(&'static str, Box<ResolveError>),
    #[error("peer {0}: {1}")]
    Peer(String, Box<Invalid>),
    #[error("peer {0} is already defined on line {1}")]
    SameName(String, usize),
    #[error("{0} is already the first address of the peer on line {1}")]
    SameAddress(IpAddr, usize),
    #[error("the file has more than the limit of {MAX_RULES} rules")]
    TooManyRules,
    #[error("rule {0}: {1}")]
    Rule(String, Box<Invalid>),
    #[error("rule {0} is already defined on line {1}")]
    SameRule(String, usize),
    #[error("[{0}] is already defined on line {1}")]
    SameTable(&'static str, usize),
    #[error("access: {0}")]
    Access(Box<Invalid>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Document {
    peer: Option<Vec<PeerTable>>,
    carry: Option<Vec<CarryTable>>,
    access: Option<Spanned<AccessTable>>,
    limits: Option<Spanned<LimitsTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [access] table")]
struct AccessTable {
    allow: Option<Spanned<Value>>,
    group: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a [limits] table"
)]
struct LimitsTable {
    user_memory: Option<Spanned<Value>>,
    listener_memory: Option<Spanned<Value>>,
    implicit_peers: Option<Spanned<Value>>,
}

/// Settings are read as any value, so that `heartbeat = 500` is told what it lacks.
#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a [[peer]] table"
)]
struct PeerTable {
    name: Spanned<String>,
    addresses: Spanned<Vec<Spanned<String>>>,
    heartbeat: Option<Spanned<Value>>,
    death_timeout: Option<Spanned<Value>>,
    connect_timeout: Option<Spanned<Value>>,
    backoff_min: Option<Spanned<Value>>,
    backoff_max: Option<Spanned<Value>>,
    failback: Option<Spanned<Value>>,
    source: Option<Spanned<Value>>,
    tos: Option<Spanned<Value>>,
    dialect: Option<Spanned<Value>>,
    buffers: Option<Spanned<Value>>,
    buffer_size: Option<Spanned<Value>>,
    rails: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    rename_all = "kebab-case",
    expecting = "a [[carry]] table"
)]
struct CarryTable {
    name: Spanned<String>,
    ports: Option<Spanned<Value>>,
    nets: Option<Spanned<Value>>,
    require: Option<Spanned<Value>>,
    dialect: Option<Spanned<Value>>,
    await_standby: Option<Spanned<Value>>,
}

#[derive(Debug)]
pub struct Config {
    pub peers: Peers,
    pub rules: Vec<Rule>,
    pub access: Access,
    pub limits: Limits,
}

/// The peers of a file, which still lack the module's defaults.
#[derive(Debug)]
pub struct Peers(Vec<Entry>);

#[derive(Debug)]
struct Entry {
    definition: Definition,
    /// Where to point if the backoff's bounds cross.
    backoff_line: usize,
    /// Where to point if the buffers are too much in all.
    buffers_line: usize,
    /// Where to point if the module is too old for rails.
    rails_line: usize,
}

/// What a name in a list of networks can mean: one of the file's peers, or else a host.
struct Scope<'a> {
    peers: &'a [Entry],
    resolver: &'a mut Resolver,
}

impl Scope<'_> {
    fn addresses(&mut self, name: &str) -> Result<Vec<IpAddr>, ResolveError> {
        let mut peers = self.peers.iter().map(|entry| &entry.definition);
        match peers.find(|peer| peer.name == name) {
            Some(peer) => Ok(peer.addresses.clone()),
            None => self.resolver.all(name),
        }
    }
}

impl Config {
    pub fn parse(text: &str, resolver: &mut Resolver) -> Result<Self, Mistake> {
        if let Some(offset) = text.find('\0') {
            return Err(Mistake {
                line: text[..offset].split('\n').count(),
                cause: MistakeKind::Encoding,
            });
        }
        let (mut names, mut first_addresses, mut entries) =
            (HashMap::new(), HashMap::new(), Vec::new());
        let (mut rule_lines, mut table_lines) = (HashMap::new(), HashMap::new());
        let mut limits = Limits::default();
        // These may name a peer that comes later in the file, so they are read last.
        let mut with_networks = Vec::new();
        sections::for_each(text, |section| {
            let document = section.document()?;
            let mut once = |name, offset| match table_lines.insert(name, section.line_at(offset)) {
                Some(line) => Err(section.mistake(offset, MistakeKind::SameTable(name, line))),
                None => Ok(()),
            };
            if let Some(table) = &document.access {
                once("access", table.span().start)?;
            }
            if let Some(table) = &document.limits {
                once("limits", table.span().start)?;
                limits = section.limits(table.get_ref())?;
            }
            for table in document.carry.iter().flatten() {
                let name = section.string("name", &table.name, parse_rule_name)?;
                let name_at = table.name.span().start;
                if let Some(line) = rule_lines.insert(name.clone(), section.line_at(name_at)) {
                    return Err(section.mistake(name_at, MistakeKind::SameRule(name, line)));
                }
                if rule_lines.len() > MAX_RULES {
                    return Err(section.mistake(name_at, MistakeKind::TooManyRules));
                }
            }
            for table in document.peer.iter().flatten() {
                let entry = section.entry(table, resolver)?;
                let (name, first) = (&entry.definition.name, entry.definition.addresses[0]);
                let (name_at, addresses_at) =
                    (table.name.span().start, table.addresses.span().start);
                if let Some(line) = names.insert(name.clone(), section.line_at(name_at)) {
                    return Err(section.mistake(name_at, MistakeKind::SameName(name.clone(), line)));
                }
                if let Some(line) = first_addresses.insert(first, section.line_at(name_at)) {
                    return Err(
                        section.mistake(addresses_at, MistakeKind::SameAddress(first, line))
                    );
                }
                if entries.len() == MAX_PEERS {
                    return Err(section.mistake(name_at, MistakeKind::TooManyPeers));
                }
                entries.push(entry);
            }
            if document.access.is_some() || document.carry.is_some_and(|all| !all.is_empty()) {
                with_networks.push(section);
            }
            Ok(())
        })?;

        let peers = &entries;
        let mut scope = Scope { peers, resolver };
        let (mut rules, mut access) = (Vec::new(), Access::default());
        for section in with_networks {
            let document = section.document()?;
            if let Some(table) = &document.access {
                access = section.access(table, &mut scope)?;
            }
            for table in document.carry.iter().flatten() {
                rules.push(section.rule(table, &mut scope)?);
            }
        }
        Ok(Self {
            peers: Peers(entries),
            rules,
            access,
            limits,
        })
    }
}

impl Peers {
    pub fn with_defaults(self, defaults: &Settings) -> Result<Vec<Definition>, Mistake> {
        let complete = |Entry {
                            mut definition,
                            backoff_line,
                            buffers_line,
                            rails_line,
                        }| {
            definition.settings = definition.settings.or(defaults);
            let settings = &definition.settings;
            match settings.check().and(settings.check_supported(defaults)) {
                Ok(()) => Ok(definition),
                Err(why) => Err(Mistake {
                    line: match why {
                        Invalid::BufferTotal(..) => buffers_line,
                        Invalid::RailsUnsupported => rails_line,
                        _ => backoff_line,
                    },
                    cause: MistakeKind::Peer(definition.name, why.into()),
                }),
            }
        };
        self.0.into_iter().map(complete).collect()
    }
}

impl Section {
    fn document(&self) -> Result<Document, Mistake> {
        let document: Document = toml::from_str(&self.text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let message = shorten(error.message(), PARSER_MESSAGE_BYTES);
            // A no-break space or a curly quote looks right in an editor.
            let cause = match self.text.get(offset..).and_then(|rest| rest.chars().next()) {
                Some(found) if !found.is_ascii() => MistakeKind::Character(message, found),
                _ => MistakeKind::Toml(message),
            };
            self.mistake(offset, cause)
        })?;
        // An empty file is more likely an accident than an order to delete everything.
        if let Document {
            peer: None,
            carry: None,
            access: None,
            limits: None,
        } = document
        {
            return Err(self.mistake(0, MistakeKind::Empty));
        }
        Ok(document)
    }

    fn access(&self, table: &Spanned<AccessTable>, scope: &mut Scope) -> Result<Access, Mistake> {
        let AccessTable { allow, group } = table.get_ref();
        let (networks, group) = (
            self.networks("allow", allow, scope)?,
            self.setting("group", group, parse_group)?,
        );
        let access = match allow {
            Some(_) if networks.is_empty() => Err(Invalid::EmptyAllowList),
            _ => Access::new(networks, group),
        };
        let offset = allow.as_ref().map_or(table.span(), Spanned::span).start;
        access.map_err(|why| self.mistake(offset, MistakeKind::Access(why.into())))
    }

    fn limits(&self, table: &LimitsTable) -> Result<Limits, Mistake> {
        Ok(Limits {
            user_memory_mb: self.setting("user-memory", &table.user_memory, parse_memory)?,
            listener_memory_mb: self.setting(
                "listener-memory",
                &table.listener_memory,
                parse_listener_memory,
            )?,
            implicit_peers: self.setting(
                "implicit-peers",
                &table.implicit_peers,
                parse_peer_count,
            )?,
        })
    }

    fn rule(&self, table: &CarryTable, scope: &mut Scope) -> Result<Rule, Mistake> {
        let name = table.name.get_ref().clone();
        let require = self.setting("require", &table.require, parse_boolean)?;
        let selection = Selection::new(
            self.list("ports", &table.ports)?,
            self.networks("nets", &table.nets, scope)?,
            require.unwrap_or(false),
        );
        let options = RuleOptions {
            dialect: self.setting("dialect", &table.dialect, parse_rule_dialect)?,
            await_standby: self.setting("await-standby", &table.await_standby, parse_boolean)?,
        };
        Rule::new(name.clone(), selection, options).map_err(|why| {
            self.mistake(table.name.span().start, MistakeKind::Rule(name, why.into()))
        })
    }

    fn networks(
        &self,
        key: &'static str,
        value: &Option<Spanned<Value>>,
        scope: &mut Scope,
    ) -> Result<Vec<Network>, Mistake> {
        let offset = value.as_ref().map_or(0, |value| value.span().start);
        let mut networks = Vec::new();
        for hosts in self.list(key, value)? {
            match hosts {
                Hosts::Network(network) => networks.push(network),
                Hosts::Name(name) => {
                    let addresses = self.resolved(key, offset, scope.addresses(&name))?;
                    networks.extend(addresses.into_iter().map(Network::from));
                }
            }
        }
        Ok(networks)
    }

    fn resolved<T>(
        &self,
        key: &'static str,
        offset: usize,
        result: Result<T, ResolveError>,
    ) -> Result<T, Mistake> {
        result.map_err(|why| self.mistake(offset, MistakeKind::Name(key, why.into())))
    }

    /// An array or a single value. As on the command line, a string may hold several with commas.
    fn list<T: FromStr<Err = Invalid>>(
        &self,
        key: &'static str,
        value: &Option<Spanned<Value>>,
    ) -> Result<Vec<T>, Mistake> {
        let Some(value) = value else {
            return Ok(Vec::new());
        };
        let mut all = Vec::new();
        for item in as_items(value.get_ref()) {
            let text = Spanned::new(value.span(), as_text(item));
            all.extend(self.string(key, &text, List::from_str)?.0);
        }
        Ok(all)
    }

    /// The list is judged as a whole. Only a string can be a name.
    fn rails(&self, value: &Spanned<Value>) -> Result<RailChoice, Mistake> {
        let items = as_items(value.get_ref());
        let text = Vec::from_iter(items.iter().map(as_text)).join(",");
        self.string(
            "rails",
            &Spanned::new(value.span(), text),
            |text| match items.iter().all(Value::is_str) {
                true => text.parse(),
                false => Err(Invalid::Rails),
            },
        )
    }

    fn entry(&self, table: &PeerTable, resolver: &mut Resolver) -> Result<Entry, Mistake> {
        let name = self.string("name", &table.name, parse_name)?;
        let mut addresses = Vec::new();
        for text in table.addresses.get_ref() {
            let host = self.string("addresses", text, Host::from_str)?;
            addresses.push(self.resolved("addresses", text.span().start, resolver.one(&host))?);
        }
        check_addresses(&addresses).map_err(|why| {
            self.mistake(
                table.addresses.span().start,
                MistakeKind::Peer(name.clone(), why.into()),
            )
        })?;

        let source = self.setting("source", &table.source, str::parse)?;
        let source = source.zip(table.source.as_ref()).map(|(source, value)| {
            self.resolved("source", value.span().start, resolver.source(&source))
        });

        let time = |timer: Timer, value| self.setting(timer.key, value, timer.parser());
        let settings = Settings {
            heartbeat_ms: time(Timer::HEARTBEAT, &table.heartbeat)?,
            death_timeout_ms: time(Timer::DEATH, &table.death_timeout)?,
            connect_timeout_ms: time(Timer::CONNECT, &table.connect_timeout)?,
            backoff_min_ms: time(Timer::BACKOFF_MIN, &table.backoff_min)?,
            backoff_max_ms: time(Timer::BACKOFF_MAX, &table.backoff_max)?,
            failback_ms: time(Timer::FAILBACK, &table.failback)?,
            source: source.transpose()?,
            tos: self.setting("tos", &table.tos, Settings::parse_tos)?,
            dialect: self.setting("dialect", &table.dialect, str::parse)?,
            buffers: self.setting("buffers", &table.buffers, parse_buffers)?,
            buffer_size: self.setting("buffer-size", &table.buffer_size, parse_buffer_size)?,
            rails: table
                .rails
                .as_ref()
                .map(|value| self.rails(value))
                .transpose()?,
        };
        let line_of = |values: &[&Option<Spanned<Value>>]| {
            let given = values.iter().copied().flatten().next();
            self.line_at(given.map_or(table.name.span(), Spanned::span).start)
        };
        Ok(Entry {
            definition: Definition {
                name,
                addresses,
                settings,
            },
            backoff_line: line_of(&[&table.backoff_min, &table.backoff_max]),
            buffers_line: line_of(&[&table.buffers, &table.buffer_size]),
            rails_line: line_of(&[&table.rails]),
        })
    }

    fn string<T>(
        &self,
        key: &'static str,
        text: &Spanned<String>,
        parse: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<T, Mistake> {
        parse(text.get_ref()).map_err(|why| {
            self.mistake(
                text.span().start,
                MistakeKind::Value {
                    key,
                    text: excerpt(text.get_ref()),
                    why: why.into(),
                },
            )
        })
    }

    fn setting<T>(
        &self,
        key: &'static str,
        value: &Option<Spanned<Value>>,
        parse: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Mistake> {
        let Some(value) = value else {
            return Ok(None);
        };
        let text = Spanned::new(value.span(), as_text(value.get_ref()));
        self.string(key, &text, parse).map(Some)
    }
}

fn as_items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        single => std::slice::from_ref(single),
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Integer(number) => number.to_string(),
        Value::Boolean(value) => value.to_string(),
        other => format!("<{}>", other.type_str()),
    }
}
