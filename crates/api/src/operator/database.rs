//! Opens the server's database, starting the managed PostgreSQL when needed, and keeps the data
//! folder's keys in step with it.

use std::sync::Arc;

use anyhow::{Result, ensure};
use teamlore_core::{access::Holder, projects::Slug};
use teamlore_embedded_pg::{Folders, Postgres};
use teamlore_store::{Options, Store};

use super::{
    data_files::{self, AGENT_KEY, OWNER_KEY},
    orgs::{self, DEFAULT_ORG, NewOrg},
};
use crate::{App, Models, Settings};

/// Where the database is, and how to connect to it.
pub struct Config {
    /// The operator's own PostgreSQL. Without it, the managed one in the data folder is used.
    pub url: Option<String>,
    pub folders: Folders,
    pub max_connections: u32,
    pub statement_cache: bool,
    pub index_cache_megabytes: u64,
}

pub struct Database {
    pub store: Store,
    pub folders: Folders,
    /// The managed PostgreSQL, if this process started it. Dropping it stops it.
    pub(super) postgres: Option<Postgres>,
}

impl Database {
    /// Opens the database for a server, creating the managed one if there is none yet.
    pub(super) async fn open_or_create(config: &Config) -> Result<Self> {
        let database = Self::connect(config, config.url.clone(), Options::default()).await?;
        database.store.prove_isolation(chrono::Utc::now()).await?;
        Ok(database)
    }

    /// Opens an existing database for one command, whether or not a server is using it.
    pub async fn open(config: &Config) -> Result<Self> {
        let url = config.url.clone().or(config.folders.running_url());
        ensure!(
            url.is_some() || config.folders.has_database(),
            "{} holds no database; run `teamlore serve` first, or set TEAMLORE_DATABASE_URL",
            config.folders.data.display()
        );
        Self::connect(config, url, Options::default()).await
    }

    /// Opens the managed database just after a backup has been restored into it.
    pub(super) async fn open_restored(config: &Config, postgres: &Postgres) -> Result<Self> {
        let options = Options { is_restored: true, ..Options::default() };
        Self::connect(config, Some(postgres.url()), options).await
    }

    /// Connects to `url`, or starts the managed PostgreSQL if there is none.
    async fn connect(config: &Config, url: Option<String>, options: Options) -> Result<Self> {
        let (url, postgres) = match url {
            Some(url) => (url, None),
            None => {
                let postgres = Postgres::start(&config.folders).await?;
                (postgres.url(), Some(postgres))
            }
        };
        let options = Options {
            max_connections: config.max_connections,
            statement_cache: config.statement_cache,
            index_cache_megabytes: config.index_cache_megabytes,
            ..options
        };
        let store = Store::open(&url, &options).await?;
        Ok(Self { store, folders: config.folders.clone(), postgres })
    }

    /// Builds an app for commands that need the embedder. It serves no requests, so any URL will do.
    pub fn app(&self, models: Models) -> Result<Arc<App>> {
        Ok(App::new(self.store.clone(), models, Settings::at("http://localhost".parse()?)))
    }

    /// Creates the org `default` if there is no org yet. Its keys are written before it is
    /// committed, so that a crash cannot leave an org that nobody can open.
    pub(super) async fn create_first_org(&self) -> Result<()> {
        if let Some(mut org) = NewOrg::first(&self.store).await? {
            data_files::write_key(&self.folders.data, OWNER_KEY, &org.owner_key)?;
            data_files::write_key(&self.folders.data, AGENT_KEY, &org.agent_key().await?)?;
            org.commit().await?;
            tracing::info!("Created the org `{DEFAULT_ORG}`");
        }
        Ok(())
    }

    /// Returns whether the data folder's owner key opens this database, or `None` if there is no key.
    pub(super) async fn accepts_owner_key(&self) -> Result<Option<bool>> {
        match data_files::owner_key(&self.folders.data) {
            Some(key) => Ok(Some(orgs::is_valid(&self.store, &key).await?)),
            None => Ok(None),
        }
    }

    /// Writes new keys to the data folder if a restore or an import over the org `default` has made
    /// the old ones useless. Returns whether it did.
    pub(super) async fn renew_local_keys(&self) -> Result<bool> {
        let slug = DEFAULT_ORG.parse()?;
        let needs_keys = match self.accepts_owner_key().await? {
            Some(is_accepted) => !is_accepted,
            // A folder with no key file gets keys only if it holds the managed database.
            None => self.folders.has_database(),
        };
        if !needs_keys || orgs::find(&self.store, &slug).await?.is_none() {
            return Ok(false);
        }
        self.replace_local_keys(&slug).await?;
        Ok(true)
    }

    /// Writes new keys for the org's longest-standing admin and their agent to the data folder.
    pub async fn replace_local_keys(&self, org: &Slug) -> Result<()> {
        for (file, holder) in [(OWNER_KEY, Holder::Person), (AGENT_KEY, Holder::Agent)] {
            let key = orgs::new_key(&self.store, org, holder).await?;
            data_files::write_key(&self.folders.data, file, &key)?;
        }
        Ok(())
    }
}
