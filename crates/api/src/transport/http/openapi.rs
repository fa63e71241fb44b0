//! The OpenAPI document, made from the operation list, and the page that shows it.

use std::collections::BTreeMap;

use axum::Router;
use serde_json::{Value, json};
use teamlore_core::{
    Code, Problem,
    operation::{Effect, schema},
    projects::CreatedProject,
};
use utoipa::PartialSchema;
use utoipa_swagger_ui::{Config, SwaggerUi};

use crate::{Endpoint, operations};

pub(super) fn routes() -> Router {
    // Without this, the page would send the document to a validator on the internet.
    let config = Config::new(["/openapi.json"]).validator_url("none");
    SwaggerUi::new("/docs")
        .external_url_unchecked("/openapi.json", document())
        .config(config)
        .into()
}

fn reference(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}

fn document() -> Value {
    let mut schemas = BTreeMap::from([
        ("Problem".to_owned(), json!(Problem::schema())),
        ("Code".to_owned(), json!(Code::schema())),
    ]);
    let mut paths = json!({});
    for entry in operations::all() {
        let output = (entry.output)();
        schemas.extend(output.components);
        let reply = reference(&output.name);
        schemas.insert(output.name, output.schema);
        let method = entry.spec.method.to_string().to_lowercase();
        paths[entry.spec.path][method] = operation(entry, &reply);
    }
    // The dispatcher adds this field to the reply of any write that names a new remote.
    schemas.insert("CreatedProject".into(), schema::inlined::<CreatedProject>());
    for entry in operations::all() {
        if entry.spec.effect != Effect::Reads
            && entry.input["properties"]["project"].is_object()
            && let Some(fields) =
                schemas.get_mut(&(entry.output)().name).and_then(|it| it.get_mut("properties"))
        {
            fields[CreatedProject::FIELD] =
                json!({ "type": "array", "items": reference("CreatedProject") });
        }
    }
    let mut document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Teamlore",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Shared memory for an engineering team and its AI agents.",
        },
        "security": [{ "key": [] }],
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": { "key": { "type": "http", "scheme": "bearer" } },
        },
    });
    open_free_form_objects(&mut document);
    document
}

/// Generators take an object with no properties to be always empty, unless it says otherwise.
fn open_free_form_objects(value: &mut Value) {
    if is_object(value)
        && value.get("properties").is_none()
        && value.get("additionalProperties").is_none()
    {
        value["additionalProperties"] = true.into();
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(open_free_form_objects),
        Value::Array(items) => items.iter_mut().for_each(open_free_form_objects),
        _ => {}
    }
}

fn is_object(schema: &Value) -> bool {
    schema["type"] == "object" || schema["type"][0] == "object"
}

fn needed_scopes(entry: &Endpoint) -> String {
    let instead = entry.other_scope.map(|scope| format!(", or else `{scope}`")).unwrap_or_default();
    let also = String::from_iter(entry.also_needs.iter().map(|scope| format!(", and `{scope}`")));
    format!("Needs the `{}` scope{instead}{also}.", entry.spec.scope)
}

/// Returns an operation's parameters, and its request body if it has one.
fn parameters_and_body(entry: &Endpoint) -> (Vec<Value>, Option<Value>) {
    let spec = entry.spec;
    let is_required =
        |name: &str| entry.input["required"].as_array().is_some_and(|it| it.contains(&name.into()));
    let mut parameters = Vec::new();
    let mut properties = json!({});
    let mut required = Vec::new();
    for (name, schema) in entry.input["properties"].as_object().into_iter().flatten() {
        let in_path = spec.path_fields().any(|field| field == name);
        if in_path || !spec.method.has_body() {
            let place = if in_path { "path" } else { "query" };
            // In a URL, an object is written as JSON text.
            let as_text = json!({
                "type": "string",
                "contentMediaType": "application/json",
                "description": schema["description"],
            });
            let schema = if is_object(schema) { &as_text } else { schema };
            parameters.push(
                json!({ "name": name, "in": place, "required": is_required(name), "schema": schema }),
            );
        } else {
            properties[name] = schema.clone();
            if is_required(name) {
                required.push(name);
            }
        }
    }
    if spec.effect != Effect::Reads {
        parameters.push(json!({
            "name": "Idempotency-Key",
            "in": "header",
            "description": "Runs the request once, however often it is sent within 24 hours.",
            "schema": { "type": "string" },
        }));
    }

    if !spec.method.has_body() {
        return (parameters, None);
    }
    let schema = json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    });
    let body = json!({
        "required": !required.is_empty(),
        "content": { "application/json": { "schema": schema } },
    });
    (parameters, Some(body))
}

fn operation(entry: &Endpoint, reply: &Value) -> Value {
    let spec = entry.spec;
    let (parameters, body) = parameters_and_body(entry);
    // The path's first segment after `/v1`.
    let tag = spec.path.split('/').nth(2);
    let mut responses = json!({});
    for &status in entry.statuses {
        responses[status.to_string()] = json!({
            "description": super::status(status).canonical_reason(),
            "content": { "application/json": { "schema": reply } },
        });
    }
    responses["default"] = json!({
        "description": "An error",
        "content": { "application/problem+json": { "schema": reference("Problem") } },
    });
    let mut operation = json!({
        "operationId": spec.name,
        "summary": entry.description,
        "description": needed_scopes(entry),
        "tags": [tag],
        "parameters": parameters,
        "responses": responses,
    });
    if let Some(body) = body {
        operation["requestBody"] = body;
    }
    operation
}
