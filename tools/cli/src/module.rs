// SPDX-License-Identifier: GPL-2.0

//! Which build of the module is loaded, and which is installed.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs, io};

pub const SYSFS: &str = "/sys/module/rdmasock";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Build {
    /// The first modules had none.
    pub version: Option<String>,
    /// A digest of the sources.
    pub srcversion: Option<String>,
}

impl Build {
    /// None if this `/sys` does not show the module.
    pub fn loaded(folder: &Path) -> Option<Self> {
        folder.is_dir().then(|| Self {
            version: value(&folder.join("version")).ok(),
            srcversion: value(&folder.join("srcversion")).ok(),
        })
    }

    /// The one that `modprobe` would load.
    pub fn installed() -> io::Result<Self> {
        // An ordinary user's PATH may lack it.
        let mut path = env::var_os("PATH").unwrap_or("/usr/bin".into());
        path.push(":/usr/sbin:/sbin");
        let mut modinfo = Command::new("modinfo");
        let output = modinfo.env("PATH", path).arg("rdmasock").output()?;
        if !output.status.success() {
            return Err(io::Error::other("it finds none"));
        }
        Ok(Self::from_modinfo(&String::from_utf8_lossy(&output.stdout)))
    }

    pub fn from_modinfo(text: &str) -> Self {
        let field = |key| {
            let found = text.lines().find_map(|line| line.strip_prefix(key));
            found.map(|value| value.trim().to_owned())
        };
        Self {
            version: field("version:"),
            srcversion: field("srcversion:"),
        }
    }

    /// The version's numbers, for ordering. They are none, and so the least, if it has no version.
    pub fn release(&self) -> Vec<u64> {
        let version = self.version.as_deref().unwrap_or_default();
        let numbers = version.split(['.', '-', '+']).take(3);
        numbers.map_while(|number| number.parse().ok()).collect()
    }
}

/// The values that the module was loaded with, by name. The first modules showed none.
pub fn parameters(folder: &Path) -> io::Result<BTreeMap<String, String>> {
    let entries = match fs::read_dir(folder.join("parameters")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(BTreeMap::new()),
        result => result?,
    };
    let parameter = |entry: io::Result<fs::DirEntry>| {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        Ok((name, value(&entry.path())?))
    };
    entries.map(parameter).collect()
}

fn value(path: &Path) -> io::Result<String> {
    Ok(fs::read_to_string(path)?.trim().to_owned())
}
