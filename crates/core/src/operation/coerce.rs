//! Fits loosely typed input to its schema.
//!
//! Agents send arrays and numbers as strings, one-item arrays as scalars, and `null` for what they
//! leave out. Query strings have no types at all.

use serde_json::{Map, Value};

use crate::{
    Error, Result,
    text::{field_path, nearest, quote, shorten},
    time,
};

/// `path` names the value in errors, as in `anchors[0].path`. It is empty for the whole input.
pub(super) fn coerce(value: Value, schema: &Value, path: &str) -> Result<Value> {
    match schema["type"].as_str() {
        Some("object") => object(value, schema, path),
        Some("array") => array(value, schema, path),
        Some("string") => string(value, schema, path),
        Some(scalar) => number_or_boolean(value, scalar, path),
        None => Ok(value),
    }
}

fn mismatch(path: &str, expected: &str) -> Error {
    match path {
        "" => Error::invalid(format!("The input must be {expected}.")),
        _ => Error::invalid(format!("`{path}` must be {expected}.")),
    }
}

fn object(value: Value, schema: &Value, path: &str) -> Result<Value> {
    let fields = match value {
        Value::Object(fields) => Some(fields),
        Value::String(text) => fields_from_text(text, schema, path),
        _ => None,
    };
    let fields = fields.ok_or_else(|| mismatch(path, "a JSON object"))?;
    let Some(known) = schema["properties"].as_object() else {
        let free_form = Value::Object(fields);
        return if holds_nul(&free_form) { Err(nul_error(path)) } else { Ok(free_form) };
    };

    let mut fitted = Map::new();
    for (name, value) in fields {
        let Some(field_schema) = known.get(&name) else {
            return Err(unknown_field(&name, known, path));
        };
        let is_left_out = value.is_null() || (value == "" && !takes_empty_text(field_schema));
        if !is_left_out {
            let value = coerce(value, field_schema, &field_path(path, &name))?;
            fitted.insert(name, value);
        }
    }
    let mut required = schema["required"].as_array().into_iter().flatten().flat_map(Value::as_str);
    match required.find(|&name| !fitted.contains_key(name)) {
        Some(name) => Err(Error::invalid(format!("`{}` is required.", field_path(path, name)))),
        None => Ok(Value::Object(fitted)),
    }
}

/// Reads an object that was sent as a string.
fn fields_from_text(text: String, schema: &Value, path: &str) -> Option<Map<String, Value>> {
    if let Ok(fields) = serde_json::from_str(&text) {
        return Some(fields);
    }
    if path.is_empty() || text.starts_with('{') {
        return None;
    }
    // An inner object with one required field, such as an anchor, may be given as just that.
    let [Value::String(only)] = schema["required"].as_array()?.as_slice() else { return None };
    Some(Map::from_iter([(only.clone(), text.into())]))
}

/// Whether `""` is a value of this field, as it is of free text and of a list.
fn takes_empty_text(schema: &Value) -> bool {
    match schema["type"].as_str() {
        Some("array") => true,
        Some("string") | None => schema["enum"].is_null() && schema["format"].is_null(),
        Some(_) => false,
    }
}

fn unknown_field(name: &str, known: &Map<String, Value>, path: &str) -> Error {
    let names: Vec<&str> = known.keys().map(String::as_str).collect();
    let shown = field_path(path, &quote(name));
    if names.is_empty() {
        return Error::invalid(format!("Unknown field `{shown}`; this operation takes none."));
    }
    let hint = match field_meant(name, &names) {
        Some(meant) => format!("; the nearest is `{meant}`"),
        None => String::new(),
    };
    Error::invalid(format!("Unknown field `{shown}`{hint}. The fields are: {}.", names.join(", ")))
}

/// Guesses which of the `known` fields the caller meant by the unknown `name`.
fn field_meant<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    const MAX_COMPARED_CHARS: usize = 100;
    const CHARS_PER_TYPO: usize = 4;
    // These are other products' names for a memory's text and for a question.
    let synonyms: &[&str] = match name {
        "text" | "body" | "memory" | "fact" | "note" => &["content", "query", "task"],
        "q" | "question" | "search" => &["query", "task"],
        _ => &[],
    };
    if let Some(&synonym) = synonyms.iter().find(|synonym| known.contains(synonym)) {
        return Some(synonym);
    }
    let typed = shorten(name, MAX_COMPARED_CHARS).to_lowercase();
    let is_mistyped =
        |field: &&str| strsim::osa_distance(&typed, field) <= field.len().div_ceil(CHARS_PER_TYPO);
    nearest(name, known.iter().copied()).into_iter().find(is_mistyped)
}

fn array(value: Value, schema: &Value, path: &str) -> Result<Value> {
    let items = match value {
        Value::Array(items) => items,
        Value::String(text) => match serde_json::from_str(&text) {
            Ok(Value::Array(items)) => items,
            Ok(item @ Value::Object(_)) => vec![item],
            _ => text.split(',').filter(|item| !item.trim().is_empty()).map(Value::from).collect(),
        },
        item => vec![item],
    };
    let fit = |(index, item)| coerce(item, &schema["items"], &format!("{path}[{index}]"));
    items.into_iter().enumerate().map(fit).collect()
}

fn string(value: Value, schema: &Value, path: &str) -> Result<Value> {
    let text = match value {
        Value::String(text) => text,
        Value::Number(number) => number.to_string(),
        _ => return Err(mismatch(path, "a string")),
    };
    if text.contains('\0') {
        return Err(nul_error(path));
    }
    if let Some(choices) = schema["enum"].as_array() {
        let choices: Vec<&str> = choices.iter().flat_map(Value::as_str).collect();
        let wanted = text.trim().to_lowercase().replace([' ', '-'], "_");
        return match choices.iter().find(|choice| choice.eq_ignore_ascii_case(&wanted)) {
            Some(&choice) => Ok(choice.into()),
            None => Err(mismatch(path, &format!("one of: {}", choices.join(", ")))),
        };
    }
    if schema["format"] == "date-time" {
        let instant = time::instant(&text).ok_or_else(|| {
            mismatch(path, "a date (2026-03-01) or a time (2026-03-01T09:00:00Z)")
        })?;
        return Ok(instant.to_rfc3339().into());
    }
    Ok(text.into())
}

fn number_or_boolean(value: Value, wanted: &str, path: &str) -> Result<Value> {
    let value = match value {
        Value::String(text) => serde_json::from_str(&text.to_lowercase()).unwrap_or_default(),
        other => other,
    };
    match (wanted, value.as_f64()) {
        ("boolean", _) if value.is_boolean() => Ok(value),
        ("boolean", _) => Err(mismatch(path, "true or false")),
        ("integer", Some(number)) if number.fract() == 0.0 => Ok((number as i64).into()),
        ("integer", _) => Err(mismatch(path, "a whole number")),
        (_, Some(_)) => Ok(value),
        (_, None) => Err(mismatch(path, "a number")),
    }
}

fn holds_nul(value: &Value) -> bool {
    match value {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(holds_nul),
        Value::Object(fields) => {
            fields.iter().any(|(name, value)| name.contains('\0') || holds_nul(value))
        }
        _ => false,
    }
}

fn nul_error(path: &str) -> Error {
    Error::invalid(format!("`{path}` holds a NUL character (U+0000); remove it."))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use crate::{
        Code,
        memories::{Kind, Remember},
        operation::Parser,
    };

    fn parse(input: Value) -> crate::Result<Remember> {
        Parser::default().parse(input)
    }

    #[test]
    fn loose_values_take_the_type_of_their_field() {
        for tags in [json!("[\"ci\",\"db\"]"), json!("ci, db"), json!([" CI ", "ci", "db"])] {
            let input = json!({
                "content": "[1, 2]", "tags": tags, "importance": "7", "kind": " Gotcha", "title": null,
            });
            let parsed = parse(input).unwrap();
            assert_eq!(parsed.content, "[1, 2]");
            assert_eq!(parsed.tags, ["ci", "db"]);
            assert_eq!((parsed.importance, parsed.kind), (Some(7), Some(Kind::Gotcha)));
        }
    }

    #[test]
    fn a_refusal_names_the_field_and_the_choices() {
        for (input, expected) in [
            (json!({"contnet": "x"}), "`contnet`; the nearest is `content`"),
            (json!({"text": "x"}), "`text`; the nearest is `content`"),
            (json!({"colour": "x"}), "`colour`. The fields are"),
            (json!({"content": "x", "kind": "rumour"}), "one of: fact, decision"),
            (json!({"content": "x", "anchors": [{"quote": "q"}]}), "`anchors[0].path` is required"),
            (json!({"content": "x", "attributes": {"a": ["\0"]}}), "`attributes` holds a NUL"),
            (json!({"content": " \n"}), "`content` is empty"),
        ] {
            let message = parse(input).unwrap_err().to_string();
            assert!(message.contains(expected), "{message}");
        }
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            any::<String>().prop_map(Value::from),
        ];
        leaf.prop_recursive(2, 8, 3, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec(("path|quote|x", inner), 0..3).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_value_is_accepted_without_nul_or_blamed_on_its_field(
            field in "content|tags|kind|importance|anchors|attributes|expires_at|project",
            value in any_json(),
        ) {
            let mut input = json!({"content": "x"});
            input[&field] = value;
            match parse(input) {
                Ok(parsed) => prop_assert!(!super::holds_nul(&json!(parsed))),
                Err(error) => {
                    prop_assert_ne!(error.code, Code::Internal);
                    prop_assert!(error.to_string().contains(&field), "{}", error);
                }
            }
        }
    }
}
