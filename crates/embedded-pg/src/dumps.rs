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
        let mut dump = client(
            Account::for_cluster(&self.cluster())?,
            &self.programs().await?,
            "pg_dump",
            &sockets,
        );
        // Through a pipe: straight to a file, it would append its table of contents again.
        let mut dump = dump
            .args(["--format=custom", "postgres"])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()?;
        let copied =
            dump.stdout.take().map(|mut output| io::copy(&mut output, &mut file)).transpose();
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
    /// The dump goes into a database of its own, which replaces the old one only when it is whole.
    pub fn restore(&self, dump: &Path) -> Result<()> {
        let client = |program| client(self.account, &self.programs, program, &self.sockets);
        let sql = |statement: &str| {
            run(client("psql").args(["--no-psqlrc", "--dbname=template1", "--command", statement]))
        };
        let open = || File::open(dump).with_context(|| format!("cannot read {}", dump.display()));

        let contents = client("pg_restore").arg("--list").stdin(open()?).output()?;
        ensure!(
            String::from_utf8_lossy(&contents.stdout).contains("memory_versions"),
            "{} is damaged, or is not a backup of a Teamlore database",
            dump.display()
        );
        for statement in [
            "DROP DATABASE IF EXISTS restored",
            "DROP DATABASE IF EXISTS replaced",
            "CREATE DATABASE restored TEMPLATE template0",
        ] {
            sql(statement)?;
        }
        let mut restore = client("pg_restore");
        restore
            .args(["--dbname=restored", "--single-transaction", "--no-owner", "--no-privileges"])
            .stdin(open()?);
        run(&mut restore).context("the backup cannot be restored, so the database is as it was")?;
        run(client("psql").args([
            "--no-psqlrc",
            "--dbname=restored",
            "--command",
            "VACUUM ANALYZE",
        ]))?;
        sql(
            "ALTER DATABASE postgres RENAME TO replaced; ALTER DATABASE restored RENAME TO postgres",
        )?;
        sql("DROP DATABASE replaced")
    }
}
