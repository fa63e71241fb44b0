//! A daily message to a chat channel, so that the queue is not forgotten.

use chrono::{DateTime, NaiveTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    limits,
    memories::Memory,
    operation::{Effect, Method, Operation, Spec},
    review::QueueHealth,
    text::shorten,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Digest {
    /// Of the webhook, whose URL is a secret. Null if there is no digest.
    pub host: Option<String>,
    /// In UTC.
    #[serde(default)]
    pub hour: Option<i32>,
    pub next_at: Option<DateTime<Utc>>,
    /// Why the last one was not delivered.
    pub failure: Option<String>,
}

/// Show where and when the daily digest of the review queue is sent.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct GetDigest {}

impl Operation for GetDigest {
    type Output = Digest;
    const SPEC: Spec = Spec {
        name: "get_digest",
        scope: Scope::Admin,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/digest",
    };
}

/// Send a daily digest of the review queue to a Slack-compatible webhook, or with no `url` stop it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SetDigest {
    pub url: Option<String>,
    /// In UTC; default 9.
    pub hour: Option<u32>,
}

impl Operation for SetDigest {
    type Output = Digest;
    const SPEC: Spec = Spec {
        name: "set_digest",
        scope: Scope::Admin,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/digest",
    };
    const REFUSES_SECRETS: bool = false;

    fn check(&mut self) -> Result<()> {
        self.url = crate::text::tidy(self.url.take());
        limits::chars("url", self.url.as_deref(), limits::NOTE_CHARS)?;
        limits::within("hour", self.hour, 0..=23)
    }
}

/// Send the digest now, to try its webhook.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct SendDigest {}

impl Operation for SendDigest {
    type Output = Digest;
    const SPEC: Spec = Spec {
        name: "send_digest",
        scope: Scope::Admin,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/digest/send",
    };
}

/// The first time after `now` that the clock strikes `hour`.
pub fn next_at(hour: u32, now: DateTime<Utc>) -> DateTime<Utc> {
    let today = now.date_naive().and_time(NaiveTime::MIN).and_utc() + TimeDelta::hours(hour.into());
    if today > now { today } else { today + TimeDelta::days(1) }
}

/// Writes the digest in Slack's markup. `console` is the URL of the org's pages, and `first` holds
/// the memories at the head of the queue.
pub fn message(org: &str, console: &str, counts: &QueueHealth, first: &[&Memory]) -> String {
    let mut text = format!("<{console}/review|Waiting for review in {org}: {}>", counts.all);
    for (label, count) in [
        ("drafts", counts.drafts),
        ("proposals", counts.proposals),
        ("in conflict", counts.in_conflict),
        ("stale", counts.stale),
    ] {
        if count > 0 {
            text += &format!("\n{label}: {count}");
        }
    }
    for memory in first {
        let id = &memory.id;
        let start = escaped_start(&memory.state.content);
        text += &format!("\n• <{console}/memories/{id}|{id}> {start}");
    }
    text
}

/// Returns the start of `text` on one line, escaped so that the chat makes no link or mention of it.
fn escaped_start(text: &str) -> String {
    const MAX_CHARS: usize = 120;
    let one_line = Vec::from_iter(text.split_whitespace()).join(" ");
    // U+200B is a zero-width space, which breaks a mention or a URL without showing.
    shorten(&one_line, MAX_CHARS)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('@', "@\u{200b}")
        .replace("](", "] (")
        .replace("://", ":\u{200b}//")
}
