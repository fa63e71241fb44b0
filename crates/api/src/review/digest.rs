//! Sets up and sends the daily digest.

use anyhow::ensure;
use chrono::TimeDelta;
use serde_json::json;
use teamlore_core::{
    Error, Result,
    id::OrgId,
    memories::{Preview, ProjectScope, Status},
    page::PageRequest,
    review::{
        ReviewQueue,
        digest::{self, Digest, GetDigest, SendDigest, SetDigest},
    },
};
use teamlore_store::{OrgTx, Viewer, Webhook};
use url::Url;

use crate::{
    App, Settings,
    app::{context::Context, outbound},
};

const DEFAULT_HOUR: u32 = 9;
const ITEMS_SHOWN: u32 = 5;
const RETRY: TimeDelta = TimeDelta::hours(1);

fn describe(webhook: Option<Webhook>) -> Digest {
    let Some(webhook) = webhook else { return Digest::default() };
    let url = Url::parse(&webhook.url).ok();
    Digest {
        host: url.and_then(|url| url.host_str().map(String::from)),
        hour: Some(webhook.hour),
        next_at: Some(webhook.next_at),
        failure: webhook.failure,
    }
}

pub(crate) async fn get(cx: Context, _: GetDigest) -> Result<Digest> {
    cx.begin().await?.digest().webhook().await.map(describe)
}

pub(crate) async fn set(cx: Context, SetDigest { url, hour }: SetDigest) -> Result<Digest> {
    if let Some(url) = &url {
        let allowed = async { outbound::guarded(&url.parse()?, cx.settings()).await };
        allowed.await.map_err(|error| Error::invalid(format!("`url` cannot be used: {error}.")))?;
    }
    let hour = hour.unwrap_or(DEFAULT_HOUR);
    let webhook = url.map(|url| Webhook {
        url,
        hour: hour as i32,
        next_at: digest::next_at(hour, cx.now()),
        failure: None,
    });
    let mut tx = cx.begin().await?;
    tx.digest().set_webhook(webhook.as_ref()).await?;
    tx.commit().await?;
    Ok(describe(webhook))
}

pub(crate) async fn send_now(cx: Context, _: SendDigest) -> Result<Digest> {
    let mut tx = cx.begin_for_team().await?;
    let webhook =
        tx.digest().webhook().await?.ok_or_else(|| Error::invalid_state("No webhook is set."))?;
    let (text, _) = compose(tx, cx.settings()).await?;
    let sent = post(&webhook.url, &text, cx.settings()).await;
    sent.map_err(|error| Error::invalid_state(format!("The digest was not delivered: {error}.")))?;
    Ok(describe(Some(webhook)))
}

/// Sends the digest if it is due and anything waits for review. Returns the time until the next
/// one, or `None` if the org has no webhook.
pub(crate) async fn send_if_due(app: &App, org: OrgId) -> Result<Option<TimeDelta>> {
    let now = app.clock.now();
    let mut tx = app.store.begin(Viewer::Team(org), now).await?;
    let Some(mut webhook) = tx.digest().webhook().await? else { return Ok(None) };
    if webhook.next_at <= now {
        let (text, waiting) = compose(tx, &app.settings).await?;
        let sent =
            if waiting > 0 { post(&webhook.url, &text, &app.settings).await } else { Ok(()) };
        webhook.next_at =
            if sent.is_ok() { digest::next_at(webhook.hour as u32, now) } else { now + RETRY };
        webhook.failure = sent.err().map(|error| error.to_string());
        let mut tx = app.store.begin(Viewer::Team(org), now).await?;
        tx.digest().record_delivery(&webhook).await?;
        tx.commit().await?;
    }
    Ok(Some(webhook.next_at - now))
}

/// Returns the digest's text, and how many items wait for review.
async fn compose(mut tx: OrgTx, settings: &Settings) -> Result<(String, i64)> {
    let org = tx.this_org().slug().await?;
    let policy = tx.this_org().policy().await?;
    let counts = tx.queue().count(&ReviewQueue::default(), ProjectScope::Active).await?;
    let page_request = PageRequest::new(None, Some(ITEMS_SHOWN))?;
    let first_page =
        tx.queue().list(&ReviewQueue::default(), ProjectScope::Active, None, page_request).await?;
    let ids = Vec::from_iter(first_page.items.iter().map(|item| &item.memory_id));
    let memories = tx.memories().by_id(&ids, Preview::CHARS).await?;
    let mut quotable = Vec::from_iter(ids.iter().filter_map(|&id| memories.get(id)));
    quotable.retain(|memory| {
        !memory.flagged && (policy.drafts_visible || memory.state.status == Status::Confirmed)
    });
    let link = format!("{}/orgs/{org}", settings.link_base());
    Ok((digest::message(&org, &link, &counts, &quotable), counts.all))
}

async fn post(url: &str, text: &str, settings: &Settings) -> anyhow::Result<()> {
    let url: Url = url.parse()?;
    let request = outbound::guarded(&url, settings)
        .await?
        .post(url)
        .json(&json!({ "text": text, "unfurl_links": false }));
    let status = request.send().await.map_err(reqwest::Error::without_url)?.status();
    ensure!(status.is_success(), "the webhook answered {status}");
    Ok(())
}
