//! Backing up the managed database, and restoring it.

use std::{
    fs::File,
    io,
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};

use crate::{Folders, Postgres, account::Account, recorded_socket_folder, run};

fn client(account: Account, programs: &Path, program: &str, sockets: &Path) -> Command {
    let mut command = account.command(programs.join(program));
    command.env("PGHOST", sockets).env("PGUSER", "teamlore");
    command
}

impl Folders {
    /// Writes one moment of the running database, while it goes on serving.
    pub async fn dump(&self, mut file: File) -> Result<()> {
        let sockets = recorded_socket_folder(&self.cluster())
            .context("the managed PostgreSQL is not running")?;
        let account = Account::for_cluster(&self.cluster())?;
        let mut dump = client(account, &self.programs().await?, "pg_dump", &sockets);
        // Through a pipe: straight to a file, it would append its table of contents again.
        let mut dump = dump
            .args(["--format=custom", "postgres"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let copied = match dump.stdout.take() {
            Some(mut output) => io::copy(&mut output, &mut file),
            None => Ok(0),
        };
        let ended = dump.wait_with_output()?;
        copied.context("cannot write the backup")?;
        ensure!(
            ended.status.success(),
            "cannot back up the database: {}",
            String::from_utf8_lossy(&ended.stderr).trim()
        );
        Ok(())
    }
}

impl Postgres {
    fn sql(&self, statement: &str) -> Result<()> {
        let mut psql = client(self.account, &self.programs, "psql", &self.sockets);
        run(psql.args(["--no-psqlrc", "--dbname=template1", "--command", statement]))
    }

    /// The dump goes into a database of its own, which replaces the old one only when it is whole. So
    /// after an error the database is as it was. After a success, call [`Self::drop_replaced`].
    pub fn restore(&self, dump: &Path) -> Result<()> {
        let restored = self.load_and_swap(dump);
        if restored.is_err() {
            // It would go on filling the disk. The next restore tries again to drop it.
            self.sql("DROP DATABASE IF EXISTS restored").ok();
        }
        restored.context("the backup cannot be restored, so the database is as it was")
    }

    /// Frees the space of the database that a restore has replaced.
    pub fn drop_replaced(&self) -> Result<()> {
        self.sql("DROP DATABASE IF EXISTS replaced")
    }

    fn load_and_swap(&self, dump: &Path) -> Result<()> {
        let client = |program| client(self.account, &self.programs, program, &self.sockets);

        let open = || File::open(dump).with_context(|| format!("cannot read {}", dump.display()));

        let contents = client("pg_restore").arg("--list").stdin(open()?).output()?;
        ensure!(
            String::from_utf8_lossy(&contents.stdout).contains("memory_versions"),
            "{} is damaged, or is not a backup of a Teamlore database",
            dump.display()
        );
        self.drop_replaced()?;
        self.sql("DROP DATABASE IF EXISTS restored")?;
        self.sql("CREATE DATABASE restored TEMPLATE template0")?;
        let mut restore = client("pg_restore");
        restore
            .args(["--dbname=restored", "--single-transaction", "--no-owner", "--no-privileges"])
            .stdin(open()?);
        run(&mut restore)?;
        run(client("psql").args([
            "--no-psqlrc",
            "--dbname=restored",
            "--command",
            "VACUUM ANALYZE",
        ]))?;
        self.sql("ALTER DATABASE postgres RENAME TO replaced; ALTER DATABASE restored RENAME TO postgres")
    }
}
