//! Converts command-line text to the types of an operation's input.
//!
//! These use the server's own coercion, so the command line accepts the spellings that REST and MCP
//! accept (`Not-Useful`, `p1`, `2026-03-01`). They are not clap value parsers, because a bad value
//! must fail as a refusal by the server does: with exit code 1, and a problem document for `--json`.
//!
//! `field` is always the name of the input field, which the error message quotes.

use std::collections::HashMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use teamlore_core::{
    Error,
    operation::{Operation, fit, schema},
};
use utoipa::ToSchema;

pub fn optional<T>(field: &str, text: Option<String>) -> Result<Option<T>>
where
    T: DeserializeOwned + ToSchema,
{
    parse(field, text.into(), schema::inlined::<T>())
}

pub fn required<T>(field: &str, text: impl Into<Option<String>>) -> Result<T>
where
    T: DeserializeOwned + ToSchema,
{
    optional(field, text.into())?
        .ok_or_else(|| refusal(Error::invalid(format!("`{field}` is required."))))
}

pub fn optional_list<T>(field: &str, texts: Option<Vec<String>>) -> Result<Option<Vec<T>>>
where
    T: DeserializeOwned + ToSchema,
{
    parse(field, texts.into(), json!({ "type": "array", "items": schema::inlined::<T>() }))
}

pub fn list<T>(field: &str, texts: impl Into<Option<Vec<String>>>) -> Result<Vec<T>>
where
    T: DeserializeOwned + ToSchema,
{
    Ok(optional_list(field, texts.into())?.unwrap_or_default())
}

pub fn date_time(field: &str, text: Option<String>) -> Result<Option<DateTime<Utc>>> {
    parse(field, text.into(), json!({ "type": "string", "format": "date-time" }))
}

pub fn json_object(field: &str, text: Option<String>) -> Result<Option<Map<String, Value>>> {
    parse(field, text.into(), json!({ "type": "object" }))
}

/// Reads an operation's whole input from JSON that the user wrote.
pub fn whole_input<O: Operation>(fields: Map<String, Value>) -> Result<O> {
    fit(fields.into(), &schema::inlined::<O>()).map_err(refusal)
}

/// Wraps the value in an object, because the rules for empty values apply to an object's fields.
fn parse<T: DeserializeOwned>(field: &str, value: Value, schema: Value) -> Result<Option<T>> {
    let object_schema = json!({ "type": "object", "properties": { field: schema } });
    let mut object: HashMap<String, T> =
        fit(json!({ field: value }), &object_schema).map_err(refusal)?;
    Ok(object.remove(field))
}

fn refusal(error: Error) -> anyhow::Error {
    teamlore_client::Error::Refused(Box::new(error.into_problem())).into()
}

#[cfg(test)]
mod tests {
    use teamlore_core::{
        Code,
        memories::{Kind, feedback::Opinion},
        projects::ProjectRef,
        tasks::Priority,
    };

    use super::*;

    #[test]
    fn loose_spellings_are_accepted() {
        let vote: Opinion = required("vote", "Not-Useful".to_owned()).unwrap();
        assert_eq!(json!(vote), "not_useful");
        let priority: Priority = required("priority", "p1".to_owned()).unwrap();
        assert_eq!(json!(priority), "P1");
        let project: ProjectRef = required("project", "*".to_owned()).unwrap();
        assert_eq!(project, ProjectRef::WholeOrg);
        assert_eq!(list::<Kind>("kinds", vec![" Gotcha".to_owned()]).unwrap(), [Kind::Gotcha]);
        assert_eq!(optional::<Kind>("kind", Some(String::new())).unwrap(), None);
        assert!(date_time("expires_at", Some("2026-03-01".into())).unwrap().is_some());
        assert_eq!(json_object("metadata", Some(r#"{"a":1}"#.into())).unwrap().unwrap()["a"], 1);
    }

    #[test]
    fn a_bad_value_is_refused_with_the_allowed_values() {
        let error = optional::<Kind>("kind", Some("rumour".into())).unwrap_err();
        assert!(error.to_string().contains("`kind` must be one of: fact, decision"), "{error}");
        let refusal = error.downcast_ref::<teamlore_client::Error>().unwrap();
        assert_eq!(refusal.code(), Some(Code::InvalidInput));
    }
}
