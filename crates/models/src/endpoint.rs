//! An OpenAI-compatible server, called with a timeout and a few retries.

use std::{
    sync::Mutex,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::{Response, StatusCode, Url, header::RETRY_AFTER, redirect::Policy};
use serde::de::DeserializeOwned;
use serde_json::Value;
use teamlore_core::text::{secrets, shorten};

const TRIES: u32 = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(600);

pub struct Endpoint {
    http: reqwest::Client,
    url: Url,
    pub model: String,
    key: Option<String>,
    /// The time limit for one call, retries included.
    pub(crate) timeout: Duration,
    /// Set by `Retry-After`, and obeyed by every call.
    not_before: Mutex<Instant>,
}

/// A server's refusal, with credentials masked.
#[derive(Debug)]
struct Refusal(StatusCode, String);

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "it answered {}: {}", self.0, shorten(&self.1, 300))
    }
}

impl std::error::Error for Refusal {}

/// Whether the server refused a request as malformed, and named one of `fields`. Servers differ in these.
pub(crate) fn objects_to(error: &anyhow::Error, fields: &[&str]) -> bool {
    error.downcast_ref().is_some_and(|Refusal(status, text)| {
        [StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY].contains(status)
            && fields.iter().any(|field| text.contains(field))
    })
}

fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = text.parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    seconds.or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
}

impl Endpoint {
    /// `url` is the API's base, such as `https://api.openai.com/v1`.
    pub fn new(url: Url, model: String, key: Option<String>, timeout: Duration) -> Result<Self> {
        let http = reqwest::Client::builder().redirect(Policy::none()).build()?;
        Ok(Self { http, url, model, key, timeout, not_before: Mutex::new(Instant::now()) })
    }

    fn pause(&self, at_least: Duration) -> Duration {
        let mut not_before = self.not_before.lock().expect("nothing panics while it is held");
        let now = Instant::now();
        *not_before = (*not_before).max(now + at_least.min(MAX_PAUSE));
        *not_before - now
    }

    /// Sends a request, and retries only the failures that may be temporary.
    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        mut body: Value,
        timeout: Duration,
    ) -> Result<T> {
        body["model"] = self.model.as_str().into();
        let mut url = self.url.clone();
        url.set_path(&format!(
            "{}/{path}",
            url.path().trim_end_matches('/').trim_end_matches(path).trim_end_matches('/')
        ));
        let deadline = Instant::now() + timeout;
        let mut failure = anyhow!("it asked for a pause");
        for attempt in 0..TRIES {
            let pause = self.pause(Duration::ZERO).max(FIRST_PAUSE * attempt * attempt);
            let Some(left) = deadline.checked_duration_since(Instant::now() + pause) else { break };
            tokio::time::sleep(pause).await;
            let request = self.http.post(url.clone()).timeout(left).json(&body);
            let response =
                match self.key.iter().fold(request, |it, key| it.bearer_auth(key)).send().await {
                    Ok(response) => response,
                    Err(error) => {
                        failure = error.without_url().into();
                        continue;
                    }
                };
            let status = response.status();
            let pause = retry_after(&response);
            let text = response.text().await.map_err(reqwest::Error::without_url)?;
            if status.is_success() {
                return serde_json::from_str(&text)
                    .ok()
                    .context("its reply is not in OpenAI's format");
            }
            let text = self.key.iter().fold(text, |text, key| text.replace(key, "…"));
            failure = Refusal(status, secrets::mask(&shorten(&text, 2_000))).into();
            let may_pass = status.is_server_error()
                || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
            ensure!(may_pass, failure);
            self.pause(pause.unwrap_or_default());
        }
        Err(failure)
    }
}
