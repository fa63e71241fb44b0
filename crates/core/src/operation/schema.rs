//! Flat JSON schemas. Several MCP clients reject references, unions and lists of types.

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use utoipa::ToSchema;

/// The schema of `T` with references inlined and one `type` for each property.
pub fn inlined<T: ToSchema>() -> Value {
    let mut components = Vec::new();
    T::schemas(&mut components);
    let components = components.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    let mut schema = flatten(json!(T::schema()), &components);
    if schema.get("properties").is_none() {
        schema["properties"] = json!({});
    }
    schema
}

/// `components` holds the schemas that a `$ref` can name.
fn flatten(schema: Value, components: &HashMap<String, Value>) -> Value {
    let Value::Object(fields) = schema else { return schema };
    // What a `$ref` or a `oneOf` brings in is kept apart, so that the schema's own keys win.
    let mut inherited = Map::new();
    let mut own = Map::new();
    let flat_fields = |schema| match flatten(schema, components) {
        Value::Object(fields) => fields,
        _ => Map::new(),
    };
    for (key, value) in fields {
        match (key.as_str(), value) {
            ("$ref", Value::String(target)) => {
                let name = target.rsplit('/').next().unwrap_or_default();
                inherited.extend(flat_fields(components[name].clone()));
            }
            ("oneOf", Value::Array(choices)) => {
                for choice in choices {
                    if choice["type"] != "null" {
                        inherited.extend(flat_fields(choice));
                    }
                }
            }
            ("type", Value::Array(types)) => {
                if let Some(name) = types.into_iter().find(|name| name != "null") {
                    own.insert(key, name);
                }
            }
            ("properties", Value::Object(properties)) => {
                let flat = properties
                    .into_iter()
                    .map(|(name, property)| (name, flatten(property, components)));
                own.insert(key, flat.collect());
            }
            ("items", items) => {
                own.insert(key, flatten(items, components));
            }
            ("description", Value::String(text)) => {
                own.insert(key, text.replace('\n', " ").into());
            }
            // These are left out.
            ("format", format) if format != "date-time" => {}
            ("minimum", zero) if zero == 0 => {}
            ("examples" | "propertyNames" | "additionalProperties", _) => {}
            (_, value) => {
                own.insert(key, value);
            }
        }
    }
    inherited.extend(own);
    Value::Object(inherited)
}
