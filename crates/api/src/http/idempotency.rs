//! Runs a request that carries an `Idempotency-Key` once, however often it is sent.
//!
//! The record keeps the reply's shape and ids but no text, which a purge could not reach there.
//! A replay fills it in from what those ids name now.

use std::time::Duration;

use chrono::DateTime;
use futures::{FutureExt, future::BoxFuture};
use serde_json::{Map, Value, json};
use teamlore_core::{
    Code, Error, Result,
    id::{MemoryId, ProposalId},
    limits,
    memories::Glimpse,
    text::{sha256, shorten},
};
use teamlore_store::{Claim, Tx};
use tokio_util::task::AbortOnDropHandle;

use crate::{Entry, context::Context, dispatch::Reply};

const POLL: Duration = Duration::from_millis(100);
const POLLS: usize = 100;
const RENEWAL: Duration = Duration::from_secs(2);

/// Fields whose strings the server chose.
const NOT_TEXT: [&str; 14] = [
    "id",
    "code",
    "status",
    "kind",
    "action",
    "previous_status",
    "new_status",
    "next_step",
    "waiting_for",
    "outcome",
    "by",
    "why",
    "from",
    "to",
];

pub(super) async fn once(
    entry: &'static Entry,
    cx: Context,
    key: &str,
    mut input: Value,
) -> Result<Reply> {
    limits::chars("Idempotency-Key", key, 255)?;
    let key_hash = sha256(format!("{}\n{key}", cx.actor.credential));
    let request = {
        let mut request = json!([entry.spec.name, cx.default_project, input]);
        request.sort_all_objects();
        sha256(request.to_string())
    };
    for _ in 0..POLLS {
        let mut tx = cx.begin().await?;
        match tx.claim_request(&key_hash, &request, entry.is_repeatable).await? {
            Claim::Granted => {
                // Its own task, so that a client that hangs up leaves a finished record to retry against.
                let run = tokio::spawn(run(entry, cx, tx, key_hash, input.take()));
                return run.await.map_err(Error::internal)?;
            }
            Claim::Finished { http_status, reply } => {
                let (mut body, output) = (refill(&mut tx, reply).await?, (entry.output)());
                leave_empty(&mut body, &output.schema, &output.components);
                return Ok(Reply { http_status, body });
            }
            Claim::UsedForAnotherRequest => {
                let detail = "This Idempotency-Key was used for another request. Use a new one.";
                return Err(Error::new(Code::IdempotencyKeyReused, detail));
            }
            Claim::ReplyLost => {
                let detail = "This request was carried out, but its reply was lost. Look up what it changed.";
                return Err(Error::new(Code::AlreadyExists, detail));
            }
            Claim::Running => drop(tx),
        }
        tokio::time::sleep(POLL).await;
    }
    Err(Error::new(Code::InProgress, "This request is still running. Send it again shortly."))
}

async fn run(
    entry: &Entry,
    cx: Context,
    claim: Tx,
    key_hash: Vec<u8>,
    input: Value,
) -> Result<Reply> {
    claim.commit().await?;
    let mut acting = cx.clone();
    acting.request = Some(key_hash.clone());
    let renewing = AbortOnDropHandle::new(tokio::spawn(renew(cx.clone(), key_hash.clone())));
    let outcome = entry.call(acting, input).await;
    drop(renewing);
    let mut tx = cx.begin().await?;
    match &outcome {
        Ok(reply) => {
            tx.finish_request(&key_hash, reply.http_status, &skeleton(&reply.body)).await?
        }
        Err(_) => tx.release_request(&key_hash).await?,
    }
    tx.commit().await?;
    outcome
}

async fn renew(cx: Context, key_hash: Vec<u8>) {
    loop {
        tokio::time::sleep(RENEWAL).await;
        if let Ok(mut tx) = cx.begin().await
            && tx.renew_request(&key_hash).await.is_ok()
        {
            tx.commit().await.ok();
        }
    }
}

fn skeleton(reply: &Value) -> Value {
    match reply {
        Value::String(text)
            if text.parse::<MemoryId>().is_err()
                && text.parse::<ProposalId>().is_err()
                && DateTime::parse_from_rfc3339(text).is_err() =>
        {
            Value::Null
        }
        Value::Array(items) => items.iter().map(skeleton).collect(),
        Value::Object(fields) => (fields.iter())
            .map(|(name, value)| match name.as_str() {
                // Users choose even the field names in here.
                "attributes" | "metadata" => (name, Value::Null),
                "detail" if value.is_string() => {
                    (name, "This item failed; send it alone to see why.".into())
                }
                kept if NOT_TEXT.contains(&kept) => (name, value.clone()),
                _ => (name, skeleton(value)),
            })
            .collect(),
        scalar => scalar.clone(),
    }
}

fn refill(tx: &mut Tx, skeleton: Value) -> BoxFuture<'_, Result<Value>> {
    async move {
        match skeleton {
            Value::Array(items) => {
                let mut filled = Vec::new();
                for item in items {
                    filled.push(refill(tx, item).await?);
                }
                Ok(filled.into())
            }
            Value::Object(fields) => {
                let mut now = current(tx, &fields).await?;
                let mut filled = Map::new();
                for (name, kept) in fields {
                    let value = match now.get_mut(&name) {
                        Some(value) => value.take(),
                        None => refill(tx, kept).await?,
                    };
                    filled.insert(name, value);
                }
                Ok(filled.into())
            }
            scalar => Ok(scalar),
        }
    }
    .boxed()
}

/// Text that could not be filled in becomes empty wherever `schema` allows no null.
fn leave_empty(value: &mut Value, schema: &Value, components: &[(String, Value)]) {
    let name = schema["$ref"].as_str().and_then(|it| it.rsplit('/').next());
    let schema = components.iter().find(|it| Some(&*it.0) == name).map_or(schema, |it| &it.1);
    match value {
        Value::Null if schema["type"] == "string" => *value = json!(""),
        Value::Null if schema["type"] == "object" => *value = json!({}),
        Value::Array(items) => {
            items.iter_mut().for_each(|item| leave_empty(item, &schema["items"], components));
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                leave_empty(field, &schema["properties"][name], components);
            }
        }
        _ => {}
    }
    if !value.is_null() {
        for part in ["allOf", "oneOf"].iter().filter_map(|it| schema[it].as_array()).flatten() {
            leave_empty(value, part, components);
        }
    }
}

/// What the `id` among `fields` names now; null if the caller can no longer see it.
async fn current(tx: &mut Tx, fields: &Map<String, Value>) -> Result<Value> {
    if let Some(Value::String(code)) = fields.get("code") {
        return Ok(json!({ "title": code.replace('_', " ") }));
    }
    let id = fields.get("id").and_then(Value::as_str).unwrap_or_default();
    let found = if let Ok(id) = id.parse() {
        tx.memory(&id).await.map(|mut memory| {
            if !fields.contains_key("updated_at") {
                memory.state.content = shorten(&memory.state.content, Glimpse::CHARS);
            }
            json!(memory)
        })
    } else if let Ok(id) = id.parse() {
        tx.proposal(&id).await.map(|proposal| json!(proposal))
    } else if let Ok(id) = id.parse() {
        tx.entity(&id).await.map(|entity| json!(entity))
    } else if let Ok(id) = id.parse() {
        tx.task(&id).await.map(|task| json!(task))
    } else if let Ok(id) = id.parse() {
        tx.plan(&id).await.map(|plan| json!(plan))
    } else if let Ok(id) = id.parse() {
        // Its fixes are filled in from their own ids.
        tx.failure(&id).await.map(|failure| json!(failure)).map(|mut failure| {
            failure.as_object_mut().map(|fields| fields.remove("fixes"));
            failure
        })
    } else if let Ok(id) = id.parse() {
        tx.project(&id).await.map(|project| json!(project))
    } else if let Ok(id) = id.parse() {
        tx.member(&id).await.map(|member| json!(member))
    } else if let Ok(id) = id.parse() {
        tx.key(&id).await.map(|key| json!(key))
    } else {
        Ok(Value::Null)
    };
    found.or_else(|error| if error.code == Code::NotFound { Ok(Value::Null) } else { Err(error) })
}
