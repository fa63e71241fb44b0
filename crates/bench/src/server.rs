//! A real server on a temporary database.

use std::{env, sync::Arc};

use anyhow::Result;
use teamlore_api::{App, Settings, Store, StoreOptions, admin::NewOrg, background};
use teamlore_client::Client;
use teamlore_embedded_pg::{Folders, Postgres};
use teamlore_models::{LocalEmbedder, default_model};
use tempfile::TempDir;
use url::Url;

pub struct Server {
    app: Arc<App>,
    url: Url,
    store: Store,
    // Dropped in this order: PostgreSQL stops before its folder goes.
    _postgres: Postgres,
    _folder: TempDir,
}

impl Server {
    pub async fn start() -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let cache = env::var_os("TEAMLORE_CACHE_DIR").map(Into::into);
        let folders = Folders::resolve(Some(folder.path().into()), cache)?;
        let postgres = Postgres::start(&folders).await?;
        let store = Store::open(&postgres.url(), &StoreOptions::default()).await?;
        let embedder = LocalEmbedder::load(&default_model(&folders.cache).await?)?;
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url: Url = format!("http://{}", listener.local_addr()?).parse()?;
        let settings = Settings::at(url.clone());
        let app = App::new(store.clone(), Arc::new(embedder), None, settings);
        tokio::spawn(
            axum::serve(listener, teamlore_api::router(Arc::clone(&app), axum::Router::new()))
                .into_future(),
        );
        Ok(Self { app, url, store, _postgres: postgres, _folder: folder })
    }

    pub async fn new_org(&self, slug: &str) -> Result<Client> {
        let key = NewOrg::named(&self.store, &slug.parse()?).await?.commit().await?;
        Ok(Client::new(self.url.clone(), key)?)
    }

    pub async fn finish_background_work(&self) -> Result<()> {
        while background::run_next_job(&self.app).await? {}
        Ok(())
    }
}
