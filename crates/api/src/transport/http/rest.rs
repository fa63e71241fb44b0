//! A route for each operation. The path, query string and body together make its input.

use std::borrow::Cow;

use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, RawPathParams, RawQuery, rejection::RawPathParamsRejection},
    http::HeaderMap,
    response::{IntoResponse, Response},
    routing::{MethodFilter, on},
};
use regex::{Captures, regex};
use serde_json::{Map, Value};
use teamlore_core::{
    Error, Result,
    operation::{Effect, Method},
};

use super::{Failure, header_text, idempotency, status};
use crate::{Endpoint, app::context::Context, operations};

type PathParams = Result<RawPathParams, RawPathParamsRejection>;

pub(super) fn routes() -> Router {
    let mut router = Router::new();
    for entry in operations::all() {
        let method = match entry.spec.method {
            Method::Get => MethodFilter::GET,
            Method::Post => MethodFilter::POST,
            Method::Patch => MethodFilter::PATCH,
            Method::Delete => MethodFilter::DELETE,
        };
        let handler = move |Extension(context), path, RawQuery(query), headers, body| {
            handle(entry, context, path, query, headers, body)
        };
        router = router.route(entry.spec.path, on(method, handler));
    }
    // Authentication has already applied the limit.
    router.layer(DefaultBodyLimit::disable())
}

async fn handle(
    entry: &'static Endpoint,
    context: Context,
    path: PathParams,
    query: Option<String>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Failure> {
    entry.admit(&context.actor)?;
    let mut input = if entry.raw_fields.is_empty() {
        body_fields(&body)?
    } else {
        raw_fields(entry, &headers, &body)?
    };
    nulls_to_clear(&mut input, entry);
    add_query(&mut input, query.as_deref().unwrap_or_default());
    let path = path.map_err(|error| Error::invalid(error.body_text()))?;
    for (name, value) in &path {
        let given = input.insert(name.into(), value.into());
        if given.is_some_and(|given| given != value) {
            let detail = format!("`{name}` differs from the one in the path.");
            return Err(Error::invalid(detail).into());
        }
    }
    let reply = match header_text(&headers, "Idempotency-Key")? {
        Some(key) if entry.spec.effect != Effect::Reads => {
            idempotency::once(entry, context, key, input.into()).await?
        }
        _ => entry.call(context, input.into()).await?,
    };
    Ok((status(reply.http_status), Json(reply.body)).into_response())
}

fn body_fields(body: &[u8]) -> Result<Map<String, Value>> {
    const BYTE_ORDER_MARK: &str = "\u{feff}";
    let body = body.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(body).trim_ascii();
    if body.is_empty() {
        return Ok(Map::new());
    }
    match serde_json::from_slice(body) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => Err(Error::invalid("The body must be a JSON object.")),
        Err(error) => {
            let hint = if error.to_string().contains("hex escape") {
                " It may hold half a surrogate pair."
            } else {
                ""
            };
            Err(Error::invalid(format!("The body is not valid JSON: {error}.{hint}")))
        }
    }
}

/// A program's output may be the whole body, and need not be valid Unicode.
fn raw_fields(entry: &Endpoint, headers: &HeaderMap, body: &[u8]) -> Result<Map<String, Value>> {
    let text = String::from_utf8_lossy(body);
    let content_type = header_text(headers, "Content-Type")?.unwrap_or_default();
    let field = if content_type.contains("xml") {
        entry.raw_fields.last()
    } else if content_type.starts_with("text/") {
        entry.raw_fields.first()
    } else {
        None
    };
    match field {
        Some(&field) => Ok(Map::from_iter([(field.into(), text.into())])),
        None => body_fields(without_lone_surrogates(&text).as_bytes()),
    }
}

/// Replaces each escaped half of a surrogate pair that stands alone, which `serde_json` refuses.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    // It matches a whole pair, a lone half (group 1), or an escaped backslash, which is skipped.
    let escape_pattern = regex!(r"(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\\\");
    escape_pattern.replace_all(json, |escape: &Captures| {
        if escape.get(1).is_some() { "\u{fffd}".into() } else { escape[0].to_owned() }
    })
}

/// Adds a query string to the input. A repeated name makes a list, and an empty value counts as
/// absent.
pub(super) fn add_query(input: &mut Map<String, Value>, query: &str) {
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        if value.is_empty() {
            continue;
        }
        match input.entry(name).or_insert(Value::Null) {
            slot @ Value::Null => *slot = value.into(),
            Value::Array(values) => values.push(value.into()),
            first => *first = Value::Array(vec![first.take(), value.into()]),
        }
    }
}

/// As in JSON Merge Patch, `null` unsets a field. Over MCP it only means that none was given.
fn nulls_to_clear(input: &mut Map<String, Value>, entry: &Endpoint) {
    let Some(clearable) = entry.input["properties"]["clear"]["items"]["enum"].as_array() else {
        return;
    };
    let is_null = |name: &&Value| name.as_str().and_then(|it| input.get(it)) == Some(&Value::Null);
    let cleared: Vec<Value> = clearable.iter().filter(is_null).cloned().collect();
    if let Value::Array(listed) = input.entry("clear").or_insert(Value::Array(Vec::new())) {
        listed.extend(cleared);
    }
}
