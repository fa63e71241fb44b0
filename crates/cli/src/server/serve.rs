//! `teamlore serve`.

use std::{
    net::{Ipv4Addr, SocketAddr},
    num::NonZeroU32,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use axum::serve::ListenerExt;
use clap::Args;
use futures::future::OptionFuture;
use teamlore_api::{
    App, Settings, Store, jobs,
    operator::orgs::{
        NewOrg, {self},
    },
};
use teamlore_core::text::tidy;
use teamlore_embedded_pg::{Folders, Postgres};
use teamlore_models::count_tokens;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;

use super::{
    Storage,
    data_files::{
        AGENT_KEY, OWNER_KEY, SERVER_URL, {self},
    },
    models::Models,
    sign_on::SignOn,
};
use crate::{logins::http_url, output};

/// How long open requests get to finish.
const GRACE: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Serve {
    /// The address to listen on.
    #[arg(
        long,
        env = "TEAMLORE_LISTEN",
        default_value = "127.0.0.1:7411",
        value_name = "HOST:PORT"
    )]
    listen: String,
    /// Where clients reach the server [default: from the listen address].
    #[arg(long, env = "TEAMLORE_PUBLIC_URL", value_name = "URL")]
    public_url: Option<String>,
    /// Where to serve /metrics, with no sign-in [default: nowhere].
    #[arg(long, env = "TEAMLORE_METRICS_LISTEN", value_name = "HOST:PORT")]
    metrics_listen: Option<String>,
    /// Requests a minute for one credential; 0 is no limit.
    #[arg(long, env = "TEAMLORE_RATE_LIMIT", default_value_t = 6_000, value_name = "N")]
    rate_limit: u32,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    models: Models,
    #[command(flatten)]
    sign_on: SignOn,
}

impl Serve {
    pub async fn run(self) -> Result<()> {
        super::start_logging(true);
        let stop = stop_on_signal()?;
        let folders = self.storage.folders()?;
        let providers = self.sign_on.providers()?;
        let public_url = tidy(self.public_url.clone()).map(|url| http_url(&url));
        let public_url = public_url.transpose().context("TEAMLORE_PUBLIC_URL")?;
        let listener = TcpListener::bind(&self.listen).await.with_context(|| {
            format!(
                "cannot listen on {}; is a server running? --listen sets the address",
                self.listen
            )
        })?;
        let metrics =
            OptionFuture::from(tidy(self.metrics_listen.clone()).map(TcpListener::bind)).await;
        let metrics = metrics.transpose().context("cannot listen on TEAMLORE_METRICS_LISTEN")?;
        let Some(prepared) = stop.run_until_cancelled(self.prepare(&folders)).await else {
            return Ok(());
        };
        let (postgres, store, models) = prepared?;

        let address = listener.local_addr()?;
        let public_url = public_url.unwrap_or(http_url(&format!("http://{address}"))?);
        let local_url = format!("http://{}", from_this_machine(address));
        data_files::write(&folders.data, SERVER_URL, &local_url)?;
        let settings = Settings {
            rate_limit: NonZeroU32::new(self.rate_limit),
            providers,
            advertises_iss: self.sign_on.advertise_iss,
            private_issuers: self.sign_on.private_issuers.clone(),
            ..Settings::at(public_url)
        };
        let shown_url = match settings.public_url.host_str() {
            Some("0.0.0.0" | "[::]") => &local_url,
            _ => settings.public_url.as_str().trim_end_matches('/'),
        };
        output::print(&welcome(shown_url, &folders.data))?;

        let app = App::new(store.clone(), models, settings);
        if let Some(listener) = metrics {
            tokio::spawn(
                axum::serve(listener, teamlore_api::transport::metrics::router(Arc::clone(&app)))
                    .into_future(),
            );
        }
        tokio::select! {
            served = serve(listener, app, stop) => served?,
            Some(never) = OptionFuture::from(postgres.as_ref().map(Postgres::keep_running)) => match never {},
        }
        tokio::time::timeout(Duration::from_secs(5), store.close()).await.ok();
        Ok(())
    }

    async fn prepare(
        &self,
        folders: &Folders,
    ) -> Result<(Option<Postgres>, Store, teamlore_api::Models)> {
        let models = self.models.load(&folders.cache).await?;
        let (url, postgres) = match self.storage.own_database() {
            Some(url) => (url, None),
            None => {
                let postgres = Postgres::start(folders).await?;
                (postgres.url(), Some(postgres))
            }
        };
        let store = self.storage.open(&url, false).await?;

        if let Some(mut org) = NewOrg::first(&store).await? {
            data_files::write_key(&folders.data, OWNER_KEY, &org.owner_key)?;
            data_files::write_key(&folders.data, AGENT_KEY, &org.agent_key().await?)?;
            org.commit().await?;
            tracing::info!("Created the org `default`");
        }
        if let Some(key) = data_files::owner_key(&folders.data)
            && !orgs::is_valid(&store, &key).await?
        {
            tracing::warn!(
                "{OWNER_KEY} does not open this database; `teamlore admin org key default` prints a key that does"
            );
        }
        // Loads the token counter's vocabulary before a recall has to wait for it.
        tokio::task::spawn_blocking(|| count_tokens("a"));
        Ok((postgres, store, models))
    }
}

async fn serve(listener: TcpListener, app: Arc<App>, stop: CancellationToken) -> Result<()> {
    let served = CancellationToken::new();
    let background = tokio::spawn(jobs::run(Arc::clone(&app), served.clone()));
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let routes = teamlore_console::router(Arc::clone(&app));
    let server = axum::serve(listener, routes.into_make_service_with_connect_info::<SocketAddr>())
        .with_graceful_shutdown(stop.clone().cancelled_owned());
    let out_of_time = async {
        stop.cancelled().await;
        app.closing.cancel();
        tokio::time::sleep(GRACE).await;
    };
    tokio::select! {
        outcome = server.into_future() => outcome?,
        () = out_of_time => tracing::warn!("Some requests did not finish in {GRACE:?}"),
    }
    served.cancel();
    Ok(background.await?)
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

fn from_this_machine(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        (Ipv4Addr::LOCALHOST, address.port()).into()
    } else {
        address
    }
}

fn welcome(url: &str, data: &Path) -> String {
    let ready = format!("Teamlore is ready at {url}, with its API reference at {url}/docs\n");
    let agent_key = data.join(AGENT_KEY);
    if !agent_key.exists() {
        return ready;
    }
    let quoted = |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
    let agent_key = quoted(&agent_key);
    let set_up = if Folders::resolve(None, None).is_ok_and(|usual| usual.data == data) {
        String::new()
    } else {
        format!("    export TEAMLORE_DATA_DIR={}\n", quoted(data))
    };
    format!(
        r#"{ready}
Connect an agent to {url}/mcp with the key in {agent_key}.
For Claude Code:

    claude mcp add --transport http teamlore {url}/mcp --header "Authorization: Bearer $(cat {agent_key})"

On this machine the command line needs no key:

{set_up}    teamlore remember "Staging deploys fail until the migrations have run."
    teamlore review
    teamlore recall "why does staging fail?"
    teamlore init              # in a repository: connect its editors
    teamlore members invite    # a link to sign in to the web console; with a name, a teammate's
"#
    )
}
