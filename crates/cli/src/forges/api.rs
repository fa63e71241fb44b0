//! Calls a forge's REST API: follows its pages, waits out its rate limits, and keeps the token to its own address.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use indicatif::ProgressBar;
use reqwest::{
    Method, Response, StatusCode,
    header::{HeaderMap, HeaderName, HeaderValue, LINK, LOCATION},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::output;

const PAGE_ITEMS: usize = 100;
const TIMEOUT: Duration = Duration::from_secs(60);
/// How often a request is sent, after redirects, rate limits and faults of the forge.
const ATTEMPTS: u32 = 6;
/// GitHub asks for this when it names no time.
const USUAL_WAIT: Duration = Duration::from_secs(60);
/// Both forges renew their limits within an hour.
const LONGEST_WAIT: Duration = Duration::from_secs(3_700);
/// With no token, the limits are too low to be worth waiting for.
const LONGEST_WAIT_WITH_NO_TOKEN: Duration = Duration::from_secs(90);

pub struct Api {
    http: reqwest::Client,
    root: Url,
    /// The header that carries the token, or none.
    authorization: HeaderMap,
    /// The setting that holds the token, for messages.
    token_name: &'static str,
    /// Shows that a rate limit is being waited for.
    pub progress: ProgressBar,
}

/// Goes through the pages of a list.
pub struct Pages<'a> {
    api: &'a Api,
    next: Option<Url>,
    number: usize,
}

/// Returns the first of these headers that holds a number.
fn header(response: &Response, names: &[&str]) -> Option<i64> {
    names.iter().find_map(|name| response.headers().get(*name)?.to_str().ok()?.trim().parse().ok())
}

/// How long the reply's headers say to wait, if they tell of a rate limit.
fn wait_asked(response: &Response) -> Option<Duration> {
    let is_used_up = header(response, &["x-ratelimit-remaining", "ratelimit-remaining"]) == Some(0);
    let reset_at = header(response, &["x-ratelimit-reset", "ratelimit-reset"]);
    let seconds = match (header(response, &["retry-after"]), reset_at) {
        (Some(seconds), _) => seconds,
        (None, Some(time)) if is_used_up => time - Utc::now().timestamp() + 1,
        _ => return None,
    };
    Some(Duration::from_secs(seconds.max(1).unsigned_abs()))
}

impl Api {
    /// `token` is a header's name and value.
    pub fn new(
        root: Url,
        token_name: &'static str,
        token: Option<(HeaderName, String)>,
    ) -> Result<Self> {
        let mut authorization = HeaderMap::new();
        if let Some((name, value)) = token {
            let mut value = HeaderValue::try_from(value.trim())
                .with_context(|| format!("{token_name} is not a token"))?;
            value.set_sensitive(true);
            authorization.insert(name, value);
        }
        Ok(Self {
            http: teamlore_client::http(&root)?,
            root,
            authorization,
            token_name,
            progress: ProgressBar::hidden(),
        })
    }

    pub fn has_token(&self) -> bool {
        !self.authorization.is_empty()
    }

    fn url(&self, path: &str) -> Result<Url> {
        Ok(format!("{}/{path}", self.root.as_str().trim_end_matches('/')).parse()?)
    }

    async fn wait_out_limit(&self, wait: Duration) -> Result<()> {
        let seconds = wait.as_secs();
        ensure!(
            self.has_token() || wait <= LONGEST_WAIT_WITH_NO_TOKEN,
            "{} takes few requests without a token; set {}",
            self.root,
            self.token_name
        );
        ensure!(wait <= LONGEST_WAIT, "{} asks to wait for {seconds} seconds", self.root);
        self.progress.suspend(|| {
            output::warn(&format!("the forge's rate limit is reached; waiting {seconds} s"))
        });
        tokio::time::sleep(wait).await;
        Ok(())
    }

    /// Returns `None` if there is no such thing.
    async fn send(
        &self,
        method: Method,
        mut url: Url,
        body: Option<&Value>,
    ) -> Result<Option<Response>> {
        for attempt in 1..=ATTEMPTS {
            let mut request = self
                .http
                .request(method.clone(), url.clone())
                .headers(self.authorization.clone())
                .timeout(TIMEOUT);
            if let Some(body) = body {
                request = request.json(body);
            }
            // A comment may have been made although its reply was lost.
            let may_repeat = method != Method::POST && attempt <= ATTEMPTS / 2;
            let sent = request.send().await;
            let has_failed = match &sent {
                Ok(response) => response.status().is_server_error(),
                Err(_) => true,
            };
            if may_repeat && has_failed {
                tokio::time::sleep(Duration::from_secs(attempt.into())).await;
                continue;
            }
            let response = sent.with_context(|| format!("cannot reach {}", self.root))?;
            let status = response.status();
            if status.is_success() {
                return Ok(Some(response));
            }
            if status == StatusCode::NOT_FOUND {
                return Ok(None);
            }
            // A repository that was renamed answers from its new address.
            if status.is_redirection()
                && let Some(location) = response.headers().get(LOCATION)
            {
                url = url.join(location.to_str()?)?;
                ensure!(
                    url.origin() == self.root.origin(),
                    "{} redirects to another host, which is not followed",
                    self.root
                );
                continue;
            }
            let wait = self.wait_after_refusal(response, &url).await?;
            self.wait_out_limit(wait).await?;
        }
        bail!("{} did not answer {} in {ATTEMPTS} attempts", self.root, url.path())
    }

    /// Returns how long to wait if the refusal is for a rate limit. Any other is an error.
    async fn wait_after_refusal(&self, response: Response, url: &Url) -> Result<Duration> {
        let status = response.status();
        let asked = wait_asked(&response);
        let reply: Value = response.json().await.unwrap_or_default();
        let message = reply["message"].as_str().unwrap_or_default();
        let tells_of_limit = asked.is_some() || message.contains("rate limit");
        if status == StatusCode::TOO_MANY_REQUESTS
            || (status == StatusCode::FORBIDDEN && tells_of_limit)
        {
            return Ok(asked.unwrap_or(USUAL_WAIT));
        }
        let advice = if status.is_client_error() {
            format!("; check {}", self.token_name)
        } else {
            String::new()
        };
        let message = output::one_line(message, 200);
        bail!("{} answered {status} to {}: {message}{advice}", self.root, url.path())
    }

    fn missing(&self, url: &Url) -> String {
        format!("{} has no {}, or {} may not read it", self.root, url.path(), self.token_name)
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let url = self.url(path)?;
        let response = self.send(method, url.clone(), body).await?;
        Ok(response.with_context(|| self.missing(&url))?.json().await?)
    }

    pub fn pages(&self, path: &str) -> Result<Pages<'_>> {
        let mut url = self.url(path)?;
        url.query_pairs_mut().append_pair("per_page", &PAGE_ITEMS.to_string());
        Ok(Pages { api: self, next: Some(url), number: 1 })
    }

    /// Returns every item of a list. One that does not exist is empty.
    pub async fn all<T: DeserializeOwned>(&self, path: String) -> Result<Vec<T>> {
        let mut pages = self.pages(&path)?;
        let mut items = Vec::new();
        while let Some(page) = pages.next_if_any().await? {
            items.extend(page);
        }
        Ok(items)
    }
}

impl Pages<'_> {
    /// Returns `None` after the last page. A list that does not exist is an error.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>> {
        let Some(url) = self.next.clone() else { return Ok(None) };
        Ok(Some(self.next_if_any().await?.with_context(|| self.api.missing(&url))?))
    }

    async fn next_if_any<T: DeserializeOwned>(&mut self) -> Result<Option<Vec<T>>> {
        let Some(mut url) = self.next.take() else { return Ok(None) };
        let Some(response) = self.api.send(Method::GET, url.clone(), None).await? else {
            return Ok(None);
        };
        let links =
            response.headers().get(LINK).and_then(|links| links.to_str().ok()).map(String::from);
        let items: Vec<T> = response
            .json()
            .await
            .with_context(|| format!("cannot read the reply to {}", url.path()))?;
        self.number += 1;
        let next_query = match &links {
            // Only its query is taken, so that no link can lead the token to another host.
            Some(links) => regex::regex!(r#"<[^?>]*\?([^>]*)>;\s*rel="next""#)
                .captures(links)
                .map(|found| found[1].to_owned()),
            // With no links, a full page may have another after it.
            None if items.len() == PAGE_ITEMS => {
                let others = url
                    .query()
                    .unwrap_or_default()
                    .split('&')
                    .filter(|pair| !pair.starts_with("page="));
                Some(format!("{}&page={}", Vec::from_iter(others).join("&"), self.number))
            }
            None => None,
        };
        if let Some(query) = next_query.filter(|query| Some(query.as_str()) != url.query()) {
            url.set_query(Some(&query));
            self.next = Some(url);
        }
        Ok(Some(items))
    }
}
