//! Starts the server, runs it until a signal arrives, and lets open requests finish.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{Router, serve::ListenerExt};
use futures::future::OptionFuture;
use teamlore_embedded_pg::Postgres;
use teamlore_models::count_tokens;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    data_files::{self, OWNER_KEY, SERVER_URL},
    database::{self, Database},
};
use crate::{App, Models, Settings, jobs};

/// How long open requests get to finish.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(60);
/// How long the database connections get to close after that.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Addresses {
    pub listen: String,
    pub metrics_listen: Option<String>,
    /// Where clients reach the server. Without it, the listen address is used.
    pub public_url: Option<Url>,
}

/// A server that has its sockets, models and database, and is ready to [`run`](Self::run).
pub struct Server {
    listener: TcpListener,
    metrics_listener: Option<TcpListener>,
    stop: CancellationToken,
    app: Arc<App>,
    database: Database,
}

impl Server {
    /// Returns `None` if a signal arrives first, since the first start downloads for minutes.
    /// `settings` is given the public URL, which may only be known once the port is bound.
    pub async fn start(
        addresses: Addresses,
        database: &database::Config,
        models: impl Future<Output = Result<Models>>,
        settings: impl FnOnce(Url) -> Settings,
    ) -> Result<Option<Self>> {
        let stop = stop_on_signal()?;
        let Addresses { listen, metrics_listen, public_url } = addresses;
        let listener = TcpListener::bind(&listen).await.with_context(|| {
            format!("cannot listen on {listen}; is a server running? --listen sets the address")
        })?;
        let mut metrics_listener = None;
        if let Some(address) = metrics_listen {
            let bound = TcpListener::bind(address).await;
            metrics_listener = Some(bound.context("cannot listen on TEAMLORE_METRICS_LISTEN")?);
        }
        let prepare = async { anyhow::Ok((models.await?, prepare_database(database).await?)) };
        let Some(prepared) = stop.run_until_cancelled(prepare).await else {
            return Ok(None);
        };
        let (models, database) = prepared?;
        // Loads the token counter's vocabulary now, so that the first recall does not wait for it.
        tokio::task::spawn_blocking(|| count_tokens("a"));

        let address = listener.local_addr()?;
        let public_url = match public_url {
            Some(url) => url,
            None => format!("http://{address}").parse()?,
        };
        let local_url = format!("http://{}", reachable_locally(address));
        data_files::write(&database.folders.data, SERVER_URL, &local_url)?;
        let app = App::new(database.store.clone(), models, settings(public_url));
        // Measures the model now, for the same reason.
        let indexer = app.indexer(None);
        tokio::spawn(async move { indexer.calibrate().await });
        Ok(Some(Self { listener, metrics_listener, stop, app, database }))
    }

    /// Returns a URL that a person can open: the public one, unless its host is a wildcard address.
    pub fn url(&self) -> String {
        self.app.settings.link_base()
    }

    /// Serves until a signal arrives. The routers are passed in because their modules import this one.
    pub async fn run(
        self,
        routes: impl FnOnce(Arc<App>) -> Router,
        metrics_routes: impl FnOnce(Arc<App>) -> Router,
    ) -> Result<()> {
        let Self { listener, metrics_listener, stop, app, database, .. } = self;
        if let Some(listener) = metrics_listener {
            tokio::spawn(axum::serve(listener, metrics_routes(Arc::clone(&app))).into_future());
        }
        let routes = routes(Arc::clone(&app));
        let supervisor = OptionFuture::from(database.postgres.as_ref().map(Postgres::keep_running));
        tokio::select! {
            served = serve(listener, routes, app, stop) => served?,
            Some(never) = supervisor => match never {},
        }
        tokio::time::timeout(CLOSE_TIMEOUT, database.store.close()).await.ok();
        Ok(())
    }
}

async fn prepare_database(config: &database::Config) -> Result<Database> {
    let database = Database::open_or_create(config).await?;
    database.create_first_org().await?;
    if database.accepts_owner_key().await? == Some(false) {
        tracing::warn!(
            "{OWNER_KEY} does not open this database; \
             `teamlore admin org key default --replace-files` renews it"
        );
    }
    Ok(database)
}

/// The background jobs stop after the requests do, so that they can save what the last ones did.
async fn serve(
    listener: TcpListener,
    routes: Router,
    app: Arc<App>,
    stop: CancellationToken,
) -> Result<()> {
    let stop_jobs = CancellationToken::new();
    let jobs = tokio::spawn(jobs::run(Arc::clone(&app), stop_jobs.clone()));
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let server = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(stop.clone().cancelled_owned());
    let out_of_time = async {
        stop.cancelled().await;
        app.closing.cancel();
        tokio::time::sleep(SHUTDOWN_TIMEOUT).await;
    };
    tokio::select! {
        outcome = server.into_future() => outcome?,
        () = out_of_time => tracing::warn!("Some requests did not finish in {SHUTDOWN_TIMEOUT:?}"),
    }
    stop_jobs.cancel();
    Ok(jobs.await?)
}

fn stop_on_signal() -> Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signals = signal(kind)?;
        let stop = stop.clone();
        tokio::spawn(async move {
            signals.recv().await;
            tracing::info!("Stopping");
            stop.cancel();
        });
    }
    Ok(stop)
}

/// Replaces a wildcard address, which can be listened on but not connected to, with localhost.
fn reachable_locally(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        (Ipv4Addr::LOCALHOST, address.port()).into()
    } else {
        address
    }
}
