//! The system account that PostgreSQL runs as, since it refuses to run as root.

use std::{
    fs::{self, DirBuilder},
    os::unix::{
        fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown},
        process::CommandExt,
    },
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, bail};
use nix::unistd::{User, geteuid};

pub(crate) fn is_root() -> bool {
    geteuid().is_root()
}

/// The user and group to switch to; none unless this process is root.
#[derive(Clone, Copy)]
pub(crate) struct Account(Option<(u32, u32)>);

impl Account {
    /// A cluster stays with the account that owns it.
    pub fn for_cluster(cluster: &Path) -> Result<Self> {
        if !is_root() {
            return Ok(Self(None));
        }
        if let Some(folder) = fs::metadata(cluster).ok().filter(|folder| folder.uid() != 0) {
            return Ok(Self(Some((folder.uid(), folder.gid()))));
        }
        let user = ["teamlore", "postgres", "nobody"]
            .into_iter()
            .find_map(|name| User::from_name(name).ok().flatten())
            .context("PostgreSQL cannot run as root; create a user named `teamlore` for it")?;
        Ok(Self(Some((user.uid.as_raw(), user.gid.as_raw()))))
    }

    /// The command runs outside this process's group, so that Ctrl-C lets requests finish before
    /// PostgreSQL stops.
    pub fn command(self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("PATH", "/usr/bin:/bin").current_dir("/").stdin(Stdio::null());
        command.process_group(0);
        if let Some((user, group)) = self.0 {
            command.uid(user).gid(group);
        }
        command
    }

    /// Makes a folder that only this account can enter.
    pub fn create_private(self, folder: &Path) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        if let Some((user, group)) = self.0 {
            chown(folder, Some(user), Some(group))?;
        }
        Ok(())
    }

    /// Lets the account pass through `folder`, which is ours. The folders above it are not ours to open.
    pub fn admit_to(self, folder: &Path, setting: &str) -> Result<()> {
        if self.0.is_none() {
            return Ok(());
        }
        const GROUP_AND_OTHERS_MAY_ENTER: u32 = 0o011;
        let mode = fs::metadata(folder)?.mode();
        let wanted = mode | GROUP_AND_OTHERS_MAY_ENTER;
        if mode != wanted {
            fs::set_permissions(folder, fs::Permissions::from_mode(wanted))?;
        }
        if !self.command("test").arg("-x").arg(folder).status()?.success() {
            bail!(
                "PostgreSQL runs as an unprivileged user, who cannot reach {}. Set {setting} to a \
                 folder whose parents everyone may enter, or run Teamlore as another user than root",
                folder.display()
            );
        }
        Ok(())
    }
}
