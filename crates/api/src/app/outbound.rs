//! Requests that leave the server.

use std::{io, net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use futures::{TryFutureExt, future::BoxFuture};
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, redirect::Policy};
use serde::de::DeserializeOwned;
use teamlore_core::{addresses::is_public, identity::oauth::is_loopback};
use url::Url;

use crate::Settings;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 256 * 1024;

fn builder() -> ClientBuilder {
    Client::builder().redirect(Policy::none()).timeout(TIMEOUT).user_agent("teamlore")
}

/// Returns a client for a URL that the operator configured, which may be on a private network.
pub(crate) fn trusting() -> Result<Client> {
    Ok(builder().build()?)
}

/// For a URL that someone else chose. The client connects only to the addresses checked here, so the
/// name cannot resolve to another in between.
pub(crate) async fn guarded(url: &Url, settings: &Settings) -> Result<Client> {
    // The operator vouches for these, so their addresses need no check, and a proxy may resolve them.
    let is_listed = |host: &str| {
        settings.allowed_hosts.iter().any(|allowed| allowed.trim().eq_ignore_ascii_case(host))
    };
    if url.host_str().is_some_and(is_listed) {
        return trusting();
    }
    let is_trusted = settings.trusts_loopback && is_loopback(url);
    ensure!(url.scheme() == "https" || is_trusted, "it is not an https URL");
    let (Some(host), Some(port)) = (url.host_str(), url.port_or_known_default()) else {
        bail!("it has no host");
    };
    let lookup = tokio::net::lookup_host(format!("{host}:{port}"));
    let addresses: Vec<SocketAddr> = match tokio::time::timeout(TIMEOUT, lookup).await {
        Ok(Ok(found)) => found.collect(),
        _ => Vec::new(),
    };
    // An unknown host and a private one get the same message, or a caller could map the names on
    // our network.
    let is_allowed =
        !addresses.is_empty() && (is_trusted || addresses.iter().all(|it| is_public(it.ip())));
    ensure!(is_allowed, "its host has no public address");
    Ok(builder().no_proxy().resolve_to_addrs(host, &addresses).build()?)
}

async fn bounded_body(mut response: Response) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= MAX_BYTES, "its reply is over {} KiB", MAX_BYTES / 1024);
    }
    Ok(body)
}

pub(crate) async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T> {
    let response = request.header("Accept", "application/json").send().await?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let body = bounded_body(response).await?;
    serde_json::from_slice(&body).ok().context("its reply is not the JSON that was expected")
}

/// Sends the `openidconnect` crate's requests through one of our clients, so that they have the same
/// limits on time, size and redirects.
pub(crate) struct OpenIdHttp(pub Client);

impl OpenIdHttp {
    async fn send(&self, request: HttpRequest) -> Result<HttpResponse> {
        let response = self.0.execute(request.try_into()?).await?;
        let mut reply = HttpResponse::default();
        *reply.status_mut() = response.status();
        *reply.headers_mut() = response.headers().clone();
        *reply.body_mut() = bounded_body(response).await?;
        Ok(reply)
    }
}

impl<'c> AsyncHttpClient<'c> for OpenIdHttp {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request).map_err(io::Error::other))
    }
}
