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
/// How much of a refusal is kept for [`objects_to`], and how much of that is shown.
const KEPT_REFUSAL_CHARS: usize = 2_000;
const SHOWN_REFUSAL_CHARS: usize = 300;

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
struct Refusal {
    status: StatusCode,
    text: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let text = shorten(&self.text, SHOWN_REFUSAL_CHARS);
        write!(formatter, "it answered {}: {text}", self.status)
    }
}

impl std::error::Error for Refusal {}

/// Whether the server refused a request as malformed, and named one of `fields`. Servers differ in these.
pub(crate) fn objects_to(error: &anyhow::Error, fields: &[&str]) -> bool {
    error.downcast_ref().is_some_and(|Refusal { status, text }| {
        [StatusCode::BAD_REQUEST, StatusCode::UNPROCESSABLE_ENTITY].contains(status)
            && fields.iter().any(|field| text.contains(field))
    })
}

/// The header holds either a number of seconds or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    if let Ok(seconds) = text.parse()
        && let Ok(pause) = Duration::try_from_secs_f64(seconds)
    {
        return Some(pause);
    }
    httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok()
}

impl Endpoint {
    /// `url` is the API's base, such as `https://api.openai.com/v1`.
    pub fn new(url: Url, model: String, key: Option<String>, timeout: Duration) -> Result<Self> {
        let http = reqwest::Client::builder().redirect(Policy::none()).build()?;
        Ok(Self { http, url, model, key, timeout, not_before: Mutex::new(Instant::now()) })
    }

    /// Makes every call wait at least this long from now, and returns how long they must wait.
    fn extend_pause(&self, at_least: Duration) -> Duration {
        let mut not_before = self.not_before.lock().expect("nothing panics while it is held");
        let now = Instant::now();
        *not_before = (*not_before).max(now + at_least.min(MAX_PAUSE));
        *not_before - now
    }

    /// The configured URL may already end in `path`.
    fn url_of(&self, path: &str) -> Url {
        let base =
            self.url.path().trim_end_matches('/').trim_end_matches(path).trim_end_matches('/');
        let mut url = self.url.clone();
        url.set_path(&format!("{base}/{path}"));
        url
    }

    fn refusal(&self, status: StatusCode, mut text: String) -> Refusal {
        if let Some(key) = &self.key {
            text = text.replace(key, "…");
        }
        Refusal { status, text: secrets::mask(&shorten(&text, KEPT_REFUSAL_CHARS)) }
    }

    /// Sends a request, and retries only the failures that may be temporary.
    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        mut body: Value,
        timeout: Duration,
    ) -> Result<T> {
        body["model"] = self.model.as_str().into();
        let url = self.url_of(path);
        let deadline = Instant::now() + timeout;
        // This stands if an earlier `Retry-After` leaves no time for even one attempt.
        let mut failure = anyhow!("it asked for a pause");
        for attempt in 0..TRIES {
            let backoff = FIRST_PAUSE * attempt * attempt;
            let pause = self.extend_pause(Duration::ZERO).max(backoff);
            let Some(time_left) = deadline.checked_duration_since(Instant::now() + pause) else {
                break;
            };
            tokio::time::sleep(pause).await;

            let mut request = self.http.post(url.clone()).timeout(time_left).json(&body);
            if let Some(key) = &self.key {
                request = request.bearer_auth(key);
            }
            let response = match request.send().await {
                Ok(response) => response,
                Err(error) => {
                    failure = error.without_url().into();
                    continue;
                }
            };
            let status = response.status();
            let asked_pause = retry_after(&response);
            let text = response.text().await.map_err(reqwest::Error::without_url)?;
            if status.is_success() {
                return serde_json::from_str(&text)
                    .ok()
                    .context("its reply is not in OpenAI's format");
            }

            failure = self.refusal(status, text).into();
            let may_be_temporary = status.is_server_error()
                || [StatusCode::TOO_MANY_REQUESTS, StatusCode::REQUEST_TIMEOUT].contains(&status);
            ensure!(may_be_temporary, failure);
            self.extend_pause(asked_pause.unwrap_or_default());
        }
        Err(failure)
    }
}
