// SPDX-License-Identifier: GPL-2.0

//! Turns the family's YNL spec into the constants of `src/uapi.rs`.

use std::error::Error;
use std::fmt::{self, Write};
use std::path::PathBuf;
use std::{env, fs};

use yaml_rust2::{Yaml, YamlLoader};

const SPEC: &str = "../../Documentation/netlink/specs/rdmasock.yaml";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={SPEC}");
    let spec = YamlLoader::load_from_str(&fs::read_to_string(SPEC)?)?.remove(0);
    let mut output = Output::default();
    writeln!(output.code, "pub const FAMILY: &str = {:?};", name(&spec))?;
    writeln!(
        output.code,
        "pub const EVENTS: &str = {:?};",
        name(&spec["mcast-groups"]["list"][0])
    )?;
    for (definition, _) in numbered(&spec["definitions"], 0) {
        output.definition(definition)?;
    }
    for (set, _) in numbered(&spec["attribute-sets"], 0) {
        if set["subset-of"].is_badvalue() {
            output.attributes(set)?;
        }
    }
    output.commands(&spec["operations"]["list"])?;

    let Output { mut code, c_names } = output;
    writeln!(
        code,
        "#[cfg(test)] const C_NAMES: &[(&str, i64)] = &{c_names:?};"
    )?;
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("uapi.rs"),
        code,
    )?)
}

#[derive(Default)]
struct Output {
    code: String,
    /// Each value under the name that the header gives it, less `RDMASOCK_`.
    c_names: Vec<(String, i64)>,
}

impl Output {
    fn definition(&mut self, definition: &Yaml) -> fmt::Result {
        let outer = name(definition);
        if let Some(value) = definition["value"].as_i64() {
            self.c_names.push((upper(outer), value));
            return writeln!(self.code, "pub const {}: usize = {value};", upper(outer));
        }
        writeln!(self.code, "enumeration! {{ {}:", camel(outer))?;
        let first = definition["value-start"].as_i64().unwrap_or(0);
        for (entry, value) in numbered(&definition["entries"], first) {
            let name = name(entry);
            self.c_names
                .push((upper(&format!("{outer}-{name}")), value));
            writeln!(self.code, "{} = {value} {name:?},", camel(name))?;
        }
        writeln!(self.code, "}}")
    }

    fn attributes(&mut self, set: &Yaml) -> fmt::Result {
        let outer = name(set);
        writeln!(self.code, "pub mod {outer} {{ use super::Attribute;")?;
        for (attribute, id) in numbered(&set["attributes"], 1) {
            let name = name(attribute);
            let min = attribute["checks"]["min"].as_i64().unwrap_or(0);
            let max = attribute["checks"]["max"]
                .as_i64()
                .unwrap_or(u32::MAX.into());
            self.c_names.push((upper(&format!("a-{outer}-{name}")), id));
            let value = format!("Attribute {{ id: {id}, name: {name:?}, min: {min}, max: {max} }}");
            writeln!(self.code, "pub const {}: Attribute = {value};", upper(name))?;
        }
        writeln!(self.code, "}}")
    }

    fn commands(&mut self, operations: &Yaml) -> fmt::Result {
        writeln!(self.code, "pub mod command {{")?;
        for (operation, value) in numbered(operations, 1) {
            let name = upper(name(operation));
            writeln!(self.code, "pub const {name}: u8 = {value};")?;
            self.c_names.push((format!("CMD_{name}"), value));
        }
        writeln!(self.code, "}}")
    }
}

/// A list's items with their values: as in C, one more than the last unless stated.
fn numbered(list: &Yaml, first: i64) -> impl Iterator<Item = (&Yaml, i64)> {
    let items = list.as_vec().expect("the spec lacks a list");
    items.iter().scan(first - 1, |value, item| {
        *value = item["value"].as_i64().unwrap_or(*value + 1);
        Some((item, *value))
    })
}

fn name(item: &Yaml) -> &str {
    item["name"]
        .as_str()
        .expect("an item of the spec lacks a name")
}

fn upper(name: &str) -> String {
    name.to_uppercase().replace('-', "_")
}

fn camel(name: &str) -> String {
    name.split('-')
        .map(|word| word[..1].to_uppercase() + &word[1..])
        .collect()
}
