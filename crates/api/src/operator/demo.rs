//! Fills an org with a team's two months of work, through the usual operations.

use std::{collections::HashMap, sync::Arc};

use chrono::TimeDelta;
use serde::Deserialize;
use serde_json::{Value, json};
use teamlore_core::{Error, Result, identity::keys::Secret};

use crate::{App, app::context::Resource, identity::authentication, jobs, operations};

const SECONDS_A_DAY: f64 = 86_400.0;

#[derive(Deserialize)]
struct DemoCall {
    days_ago: f64,
    /// Who calls: the name of the step that made their key.
    by: String,
    call: String,
    with: Value,
    /// Later steps refer to its reply as `$name/json/pointer`, and to its id as `$name`.
    name: Option<String>,
    /// The owner confirms the memory that it stores.
    #[serde(default)]
    confirm: bool,
}

/// Replaces each `$name` and `$name/json/pointer` in `value` with that part of an earlier reply.
fn resolve(value: &mut Value, replies: &HashMap<String, Value>) {
    match value {
        Value::String(text) if text.starts_with('$') => {
            let (name, pointer) = text[1..].split_once('/').unwrap_or((&text[1..], "id"));
            *value = replies
                .get(name)
                .and_then(|reply| reply.pointer(&format!("/{pointer}")))
                .cloned()
                .unwrap_or_default();
        }
        Value::Array(items) => items.iter_mut().for_each(|inner| resolve(inner, replies)),
        Value::Object(fields) => fields.values_mut().for_each(|inner| resolve(inner, replies)),
        _ => {}
    }
}

/// Replays the demo's steps. `app` must not be shared, because this turns its clock back.
pub async fn fill(app: Arc<App>, owner_key: &Secret) -> Result<()> {
    let mut replies =
        HashMap::from([("owner".to_owned(), json!({ "key": owner_key, "name": "console" }))]);
    let call = async |key: &Value, operation: &str, input: Value| {
        let secret = Secret::from(key["key"].as_str().unwrap_or_default());
        let mut cx = authentication::authenticate(Arc::clone(&app), &secret, Resource::All).await?;
        cx.name_client(key["name"].as_str().unwrap_or_default());
        let reply = operations::named(operation)?.call(cx, input).await;
        reply.map(|reply| reply.body).map_err(|error| {
            Error::invalid_state(format!("The demo's `{operation}` failed: {error}"))
        })
    };
    let today = app.clock.now();
    for line in include_str!("demo.jsonl").lines() {
        let mut step: DemoCall = serde_json::from_str(line)?;
        let step_time = today - TimeDelta::seconds((step.days_ago * SECONDS_A_DAY) as i64);
        app.clock.advance(step_time - app.clock.now());
        resolve(&mut step.with, &replies);
        let reply = call(&replies[&step.by], &step.call, step.with).await?;
        if step.confirm {
            app.clock.advance(TimeDelta::minutes(10));
            let review = json!({ "id": reply["id"], "version": 1, "status": "confirmed" });
            call(&replies["owner"], "review", review).await?;
        }
        if let Some(name) = step.name {
            replies.insert(name, reply);
        }
        jobs::write_usage(&app).await;
    }
    Ok(())
}
