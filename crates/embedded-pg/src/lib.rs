//! Installs, starts and stops the managed PostgreSQL.
//!
//! It listens only on a Unix socket in a folder that no other user can enter.

mod account;
mod dumps;
mod install;

use std::{
    convert::Infallible,
    fs::{self, File, TryLockError},
    io::ErrorKind,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};

use self::account::Account;

/// For new data folders. An existing one stays on the version that made it.
const MAJOR_VERSION: u32 = 18;
const SOCKET: &str = ".s.PGSQL.5432";
/// The smaller of Linux's and macOS's limits.
const MAX_SOCKET_PATH: usize = 103;

#[derive(Clone, Debug)]
pub struct Folders {
    pub data: PathBuf,
    pub cache: PathBuf,
}

impl Folders {
    /// Fills in the platform's folders; for root, ones that an unprivileged user can reach.
    pub fn resolve(data: Option<PathBuf>, cache: Option<PathBuf>) -> Result<Self> {
        let pick = |given: Option<PathBuf>, for_root: &str, for_user: Option<PathBuf>| {
            let base = if account::is_root() { Some(for_root.into()) } else { for_user };
            let folder = given.or(base.map(|base| base.join("teamlore")));
            let folder =
                folder.context("no home folder; set TEAMLORE_DATA_DIR and TEAMLORE_CACHE_DIR")?;
            anyhow::Ok(std::path::absolute(folder)?)
        };
        Ok(Self {
            data: pick(data, "/var/lib", dirs::data_local_dir())?,
            cache: pick(cache, "/var/cache", dirs::cache_dir())?,
        })
    }

    fn cluster(&self) -> PathBuf {
        self.data.join("postgres")
    }

    /// Returns the folder of PostgreSQL's programs, in the version that made the data folder.
    pub async fn programs(&self) -> Result<PathBuf> {
        let major = match fs::read_to_string(self.cluster().join("PG_VERSION")) {
            Ok(version) => {
                version.trim().parse().context("the data folder's PG_VERSION is damaged")?
            }
            Err(_) => MAJOR_VERSION,
        };
        install::programs(&self.cache, major).await
    }

    pub fn has_database(&self) -> bool {
        self.cluster().exists()
    }

    /// The URL of this data folder's PostgreSQL, if it is running.
    pub fn running_url(&self) -> Option<String> {
        let sockets = recorded_socket_folder(&self.cluster())?;
        UnixStream::connect(sockets.join(SOCKET)).ok().map(|_| url(&sockets))
    }
}

/// Stops when dropped.
pub struct Postgres {
    programs: PathBuf,
    cluster: PathBuf,
    sockets: PathBuf,
    account: Account,
    _data_folder_lock: File,
}

impl Postgres {
    /// Starts the data folder's PostgreSQL, creating it first or adopting one left running.
    pub async fn start(folders: &Folders) -> Result<Self> {
        let cluster = folders.cluster();
        let account = Account::for_cluster(&cluster)?;
        for (folder, setting) in
            [(&folders.data, "TEAMLORE_DATA_DIR"), (&folders.cache, "TEAMLORE_CACHE_DIR")]
        {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}; check {setting}", folder.display()))?;
            account.admit_to(folder, setting)?;
        }
        let lock = lock(&folders.data)?;
        let programs = folders.programs().await?;
        tokio::task::spawn_blocking(move || {
            if !cluster.exists() {
                create_cluster(&programs, &cluster, account)?;
            }
            let sockets = match adopt(&cluster)? {
                Some(sockets) => sockets,
                None => {
                    let sockets = socket_folder(&cluster)?;
                    launch(&programs, &cluster, &sockets, account)?;
                    sockets
                }
            };
            Ok(Self { programs, cluster, sockets, account, _data_folder_lock: lock })
        })
        .await?
    }

    pub fn url(&self) -> String {
        url(&self.sockets)
    }

    /// Starts it again whenever it has died. It never gives up, since a full disk can be cleared.
    pub async fn keep_running(&self) -> Infallible {
        loop {
            tokio::time::sleep(Duration::from_secs(2)).await;
            if UnixStream::connect(self.sockets.join(SOCKET)).is_ok() {
                continue;
            }
            tracing::warn!("PostgreSQL has stopped; starting it again");
            let programs = self.programs.clone();
            let cluster = self.cluster.clone();
            let sockets = self.sockets.clone();
            let account = self.account;
            let restart = move || match adopt(&cluster)? {
                Some(_) => Ok(()),
                None => launch(&programs, &cluster, &sockets, account),
            };
            if let Ok(Err(error)) = tokio::task::spawn_blocking(restart).await {
                tracing::error!("{error:#}. Is its disk full? Trying again");
            }
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let mut stop = self.account.command(self.programs.join("pg_ctl"));
        match run(stop.args(["stop", "--mode=fast", "--wait", "--pgdata"]).arg(&self.cluster)) {
            Ok(()) => drop(fs::remove_dir(&self.sockets)),
            Err(error) => tracing::warn!("PostgreSQL did not stop cleanly: {error:#}"),
        }
    }
}

fn url(sockets: &Path) -> String {
    let folder: String =
        url::form_urlencoded::byte_serialize(sockets.as_os_str().as_encoded_bytes()).collect();
    format!("postgres://teamlore@localhost:5432/postgres?sslmode=disable&host={folder}")
}

fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("cannot run {program}"))?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}

fn lock(data: &Path) -> Result<File> {
    let file = File::create(data.join("server.lock"))
        .with_context(|| format!("cannot write to {}; check TEAMLORE_DATA_DIR", data.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => bail!(
            "another Teamlore server is using {}; stop it, or set TEAMLORE_DATA_DIR to another folder",
            data.display()
        ),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

/// Built beside its place and renamed, so that an interrupted first start leaves nothing half made.
fn create_cluster(programs: &Path, cluster: &Path, account: Account) -> Result<()> {
    let partial = cluster.with_extension("partial");
    if partial.exists() {
        fs::remove_dir_all(&partial)?;
    }
    account.create_private(&partial)?;
    let mut initdb = account.command(programs.join("initdb"));
    initdb.args(["--username=teamlore", "--auth-local=trust", "--auth-host=reject"]);
    initdb.args(["--encoding=UTF8", "--locale=C"]);
    for setting in [
        "listen_addresses=",
        "shared_buffers=256MB",
        "work_mem=16MB",
        "maintenance_work_mem=256MB",
        "random_page_cost=1.1",
        "autovacuum_naptime=10s",
        // A failed statement's text and row would put memories in the log.
        "log_error_verbosity=terse",
        "log_min_error_statement=panic",
        "log_checkpoints=off",
    ] {
        initdb.args(["--set", setting]);
    }
    run(initdb.arg(&partial)).context("cannot create the database")?;
    Ok(fs::rename(partial, cluster)?)
}

fn recorded_socket_folder(cluster: &Path) -> Option<PathBuf> {
    const SOCKET_FOLDER_LINE: usize = 4;
    let status = fs::read_to_string(cluster.join("postmaster.pid")).ok()?;
    status.lines().nth(SOCKET_FOLDER_LINE).map(PathBuf::from)
}

/// Finds a PostgreSQL that outlived its server, and clears the traces of one that died with it.
fn adopt(cluster: &Path) -> Result<Option<PathBuf>> {
    let Some(sockets) = recorded_socket_folder(cluster) else { return Ok(None) };
    match UnixStream::connect(sockets.join(SOCKET)) {
        Ok(_) => return Ok(Some(sockets)),
        // Its process id may by now be another program's, which PostgreSQL would take for itself.
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            fs::remove_file(cluster.join("postmaster.pid"))?;
            drop(fs::remove_file(sockets.join(format!("{SOCKET}.lock"))));
        }
        Err(_) => {}
    }
    Ok(None)
}

fn socket_folder(cluster: &Path) -> Result<PathBuf> {
    let mut sockets = cluster.with_file_name("socket");
    let breaks_quoting = sockets.to_str().is_none_or(|path| path.contains(['"', '\n']));
    if breaks_quoting || sockets.join(SOCKET).as_os_str().len() > MAX_SOCKET_PATH {
        sockets = tempfile::Builder::new().prefix("teamlore-").tempdir_in("/tmp")?.keep();
        fs::set_permissions(&sockets, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
    }
    Ok(sockets)
}

fn launch(programs: &Path, cluster: &Path, sockets: &Path, account: Account) -> Result<()> {
    account.create_private(sockets)?;
    let log = cluster.join("server.log");
    let mut start = account.command(programs.join("pg_ctl"));
    start.args(["start", "--wait", "--timeout=600", "--log=server.log"]).current_dir(cluster);
    // pg_ctl hands its options to a shell, so paths travel in variables.
    start.env("PGDATA", cluster).env("SOCKETS", sockets).args(["-o", r#"-k "\"$SOCKETS\"""#]);

    // After a crash, the old server's workers take a moment to notice and leave.
    let mut attempts = 5;
    while let Err(error) = run(&mut start) {
        attempts -= 1;
        if attempts == 0 {
            return Err(error.context(format!("cannot start PostgreSQL; see {}", log.display())));
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}
