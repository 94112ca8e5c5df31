// SPDX-License-Identifier: GPL-2.0

//! What mount(8) gives to a helper, and the command that it would have run without rdmasock.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;

use super::MountError;

/// Where mount(8) looks for helpers.
pub const HELPER_FOLDERS: [&str; 3] = ["/sbin", "/sbin/fs.d", "/sbin/fs"];

#[derive(Parser)]
#[command(no_binary_name = true, args_override_self = true)]
pub struct Invocation {
    source: OsString,
    pub target: PathBuf,
    #[arg(short)]
    sloppy: bool,
    #[arg(short)]
    fake: bool,
    #[arg(short)]
    no_mtab: bool,
    #[arg(short)]
    verbose: bool,
    #[arg(short, allow_hyphen_values = true)]
    options: Vec<OsString>,
    #[arg(short = 'N')]
    namespace: Option<OsString>,
    /// Without the leading `rdmasock.`, once it is parsed.
    #[arg(short = 't')]
    pub filesystem: String,
}

impl Invocation {
    pub fn from_words(words: Vec<OsString>) -> Result<Self, MountError> {
        let mut invocation = Self::try_parse_from(words).map_err(|_| MountError::Usage)?;
        let filesystem = invocation.filesystem.strip_prefix("rdmasock.");
        invocation.filesystem = filesystem
            .filter(|name| !name.is_empty() && !name.contains('/'))
            .ok_or(MountError::NoType)?
            .to_owned();
        Ok(invocation)
    }

    pub fn requires_rdma(&self) -> bool {
        self.options().any(|option| option == b"require")
    }

    pub fn makes_a_new_mount(&self) -> bool {
        !self.fake && !self.options().any(|option| option == b"remount")
    }

    /// The last `port=` counts, and 0 leaves the choice to the filesystem.
    pub fn port(&self) -> Option<u16> {
        let value = self
            .options()
            .filter_map(|option| option.strip_prefix(b"port="))
            .last()?;
        String::from_utf8_lossy(value)
            .parse()
            .ok()
            .filter(|&port| port != 0)
    }

    /// A comma between quotes, as in an SELinux context, is part of its option.
    fn options(&self) -> impl Iterator<Item = &[u8]> {
        self.options.iter().flat_map(|list| {
            let mut quoted = false;
            list.as_bytes().split(move |&byte| {
                quoted ^= byte == b'"';
                byte == b',' && !quoted
            })
        })
    }

    pub fn mount_command(&self, folders: &[impl AsRef<Path>]) -> Command {
        let operands = [&*self.source, self.target.as_os_str()];
        let Some((helper, has_whole_type)) = self.find_helper(folders) else {
            let mut command = Command::new("mount");
            command.args(["-i", "-t", &self.filesystem]);
            self.add_options(&mut command);
            command.arg("--").args(operands);
            return command;
        };
        let mut command = Command::new(helper);
        self.add_options(command.args(operands));
        if !has_whole_type {
            command.args(["-t", &self.filesystem]);
        }
        command
    }

    pub fn unmount_command(&self) -> Command {
        let mut command = Command::new("umount");
        self.add_namespace(&mut command);
        command.arg("--").arg(&self.target);
        command
    }

    /// As mount(8) does, tries the whole type and then the type without its last part.
    fn find_helper(&self, folders: &[impl AsRef<Path>]) -> Option<(PathBuf, bool)> {
        let whole = self.filesystem.as_str();
        let main = whole.rsplit_once('.').map(|(main, _)| main);
        folders.iter().find_map(|folder| {
            [whole].into_iter().chain(main).find_map(|name| {
                let path = folder.as_ref().join(format!("mount.{name}"));
                path.exists().then_some((path, name == whole))
            })
        })
    }

    fn add_options(&self, command: &mut Command) {
        let flags = [
            ("-s", self.sloppy),
            ("-f", self.fake),
            ("-n", self.no_mtab),
            ("-v", self.verbose),
        ];
        command.args(flags.iter().filter(|(_, set)| *set).map(|(flag, _)| flag));
        let kept: Vec<_> = self
            .options()
            .filter(|&option| option != b"require")
            .collect();
        if !kept.is_empty() {
            command.arg("-o").arg(OsStr::from_bytes(&kept.join(&b',')));
        }
        self.add_namespace(command);
    }

    fn add_namespace(&self, command: &mut Command) {
        if let Some(namespace) = &self.namespace {
            command.arg("-N").arg(namespace);
        }
    }
}
