//! `teamlore login` and `logout`.

use std::{collections::HashMap, env, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;
use teamlore_client::{Client, OAuth, Tokens};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use url::Url;

use crate::{
    commands::whoami,
    local::OfflineStore,
    logins::{Logins, Refresh, Server, has_owners_key},
    output,
    session::Session,
    settings::server_url,
};

const TIMEOUT: Duration = Duration::from_secs(600);
/// The most that is read of a request from the browser.
const MAX_REQUEST_BYTES: u64 = 64 * 1024;

#[derive(Args)]
pub struct Login {
    /// [default: the server in use]
    url: Option<String>,
    /// Show a code to type into a browser on any machine. The default without a display.
    #[arg(long)]
    device: bool,
}

fn has_browser() -> bool {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_display =
        cfg!(not(target_os = "linux")) || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY");
    is_set("BROWSER") || (has_display && !is_set("SSH_CONNECTION"))
}

impl Login {
    pub async fn run(self, json: bool) -> Result<()> {
        let named =
            self.url.map(|url| if url.contains("://") { url } else { format!("https://{url}") });
        let url = Server::find(named.as_deref())?.url;
        let oauth = OAuth::new(&url)?;
        let issuer = oauth.issuer().await?;
        ensure!(
            server_url(&issuer)?.origin() == url.origin(),
            "this server calls itself {issuer}. \
             Sign in there, or have its operator set TEAMLORE_PUBLIC_URL"
        );
        let signing_in = async {
            if self.device || !has_browser() {
                with_device_code(&oauth).await
            } else {
                in_browser(&oauth).await
            }
        };
        let tokens = tokio::time::timeout(TIMEOUT, signing_in)
            .await
            .context("nobody signed in within ten minutes")??;
        let client = Client::new(url.clone(), tokens.access_token.clone())?;
        if let Some(earlier) = Logins::set(&url, Some(tokens.into())).await? {
            oauth.revoke(&earlier.refresh_token).await.ok();
        }
        if has_owners_key(&url) {
            eprintln!(
                "Commands now use this sign-in, and no longer the owner's key on this machine. \
                 They can do only what you allowed; `teamlore logout` goes back to the owner's key."
            );
        }
        whoami(&Session { client, json }).await
    }
}

async fn with_device_code(oauth: &OAuth) -> Result<Tokens> {
    let show = |address: &str, code: &str| {
        eprintln!(
            "{}",
            output::escape_controls(&format!("Open {address} and type the code {code}"))
        );
        eprintln!("Tick `review` or `admin` there if you want them on the command line.");
    };
    Ok(oauth.with_device_code(show).await?)
}

async fn in_browser(oauth: &OAuth) -> Result<Tokens> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let redirect = format!("http://{}/callback", listener.local_addr()?);
    let sign_in = oauth.start_in_browser(redirect.parse()?);
    let url = &sign_in.url;
    eprintln!(
        "Sign in in your browser. If none opens, go to this address, or use --device:\n{url}"
    );
    match env::var("BROWSER") {
        Ok(browser) => open::with_detached(url.as_str(), browser).ok(),
        Err(_) => open::that_detached(url.as_str()).ok(),
    };
    // A browser opens connections that it never uses, so each is served on its own.
    let mut visits = JoinSet::new();
    let mut answer = loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (stream, _) = accepted?;
                visits.spawn(callback(stream, sign_in.state.clone()));
            }
            Some(Ok(Some(answer))) = visits.join_next() => break answer,
        }
    };
    match answer.remove("code") {
        Some(code) => Ok(oauth.redeem(code, sign_in).await?),
        None => bail!(
            "{}",
            answer.remove("error_description").unwrap_or("the sign-in was denied".into())
        ),
    }
}

/// Answers one request from the browser, and returns its query if that carries our `state`.
async fn callback(mut stream: TcpStream, state: String) -> Option<HashMap<String, String>> {
    let mut lines = BufReader::new((&mut stream).take(MAX_REQUEST_BYTES)).lines();
    // It reads like `GET /callback?code=…&state=… HTTP/1.1`.
    let request_line = lines.next_line().await.ok()??;
    // This skips the headers, which end with an empty line.
    while !lines.next_line().await.ok()??.is_empty() {}
    let target = request_line.split(' ').nth(1)?;
    let url = Url::parse(&format!("http://127.0.0.1{target}")).ok()?;
    let query: HashMap<String, String> = url.query_pairs().into_owned().collect();
    if query.get("state") != Some(&state) {
        return None;
    }
    let reply = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
                 You can go back to your terminal.\n";
    stream.write_all(reply.as_bytes()).await.ok();
    Some(query)
}

pub async fn logout(named: Option<String>, json: bool) -> Result<()> {
    let url = Server::find(named.as_deref())?.url;
    let local = OfflineStore::of(&Server::find(Some(url.as_str()))?);
    let login = Logins::set(&url, None)
        .await?
        .with_context(|| format!("you are not signed in to {url}"))?;
    local?.forget_snapshots(Duration::ZERO)?;
    let revoked = OAuth::new(&url)?.revoke(&login.refresh_token).await;
    revoked.context(
        "signed out here, but the server was not told; \
         revoke the command line on your account page",
    )?;
    if Server::find(Some(url.as_str()))?.credential(Refresh::IfExpiring).await.is_ok() {
        eprintln!(
            "Commands still reach it, with TEAMLORE_TOKEN or the owner's key on this machine."
        );
    }
    if json {
        output::print_json(&json!({ "signed_out_of": url.as_str() }))
    } else {
        output::print(&format!("Signed out of {url}"))
    }
}
