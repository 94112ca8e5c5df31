// SPDX-License-Identifier: GPL-2.0

//! What `rdmasock.service` adds to `apply`: the last good settings, and a state for the mount helper.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use tempfile::NamedTempFile;

use super::{ApplyError, Names};
use crate::output;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ServiceAction {
    /// As start, with the addresses that the host names last had; mounts are not told
    Early,
    /// If the file cannot be applied, apply the last good copy, and still fail
    Start,
    /// If the file cannot be applied, change nothing
    Reload,
}

pub struct Service<'a> {
    pub last_good: &'a Path,
    /// `mount.rdmasock` refuses while this file's folder exists and the file does not.
    pub applied: &'a Path,
}

impl Service<'_> {
    pub fn system() -> Self {
        Self {
            last_good: Path::new("/var/lib/rdmasock/last-good.toml"),
            applied: Path::new("/run/rdmasock-service/applied"),
        }
    }

    /// `apply` returns the text that it applied, because the file may have changed since.
    pub fn execute(
        &self,
        action: ServiceAction,
        file: &Path,
        mut apply: impl FnMut(&Path, Names) -> Result<String, ApplyError>,
    ) -> Result<(), ApplyError> {
        let in_state = |error| ApplyError::File(self.applied.to_owned(), error);
        let recall = Names::Recall(self.last_good);
        if action == ServiceAction::Early {
            return (apply(file, recall).or_else(|_| apply(self.last_good, recall))).map(drop);
        } else if action == ServiceAction::Start {
            // This comes first, so that a start which is killed allows no mount.
            make_folder_of(self.applied).map_err(in_state)?;
        }
        match apply(file, Names::Resolve) {
            Ok(text) => {
                // The peers are right, so a full or read-only /var must not stop the mounts.
                if let Err(error) = replace(self.last_good, &text) {
                    let error = ApplyError::File(self.last_good.to_owned(), error);
                    output::note(format_args!("cannot keep the settings: {error}"));
                }
                self.allow_mounts().map_err(in_state)
            }
            Err(error) if action == ServiceAction::Reload => Err(error),
            Err(error) => {
                output::note(error);
                if let Err(error) = apply(self.last_good, recall) {
                    // It exists only after an earlier start.
                    let _ = fs::remove_file(self.applied);
                    return Err(ApplyError::NoSettings(error.into()));
                }
                self.allow_mounts().map_err(in_state)?;
                Err(ApplyError::LastGood(self.last_good.to_owned()))
            }
        }
    }

    fn allow_mounts(&self) -> io::Result<()> {
        make_folder_of(self.applied)?;
        fs::write(self.applied, "")
    }
}

fn make_folder_of(file: &Path) -> io::Result<&Path> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::create_dir_all(folder)?;
    Ok(folder)
}

/// A power cut leaves the old text or the new one.
fn replace(path: &Path, text: &str) -> io::Result<()> {
    let folder = make_folder_of(path)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(folder)?.sync_all()
}
