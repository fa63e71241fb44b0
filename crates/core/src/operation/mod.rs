//! The contract of an operation, from which REST, OpenAPI, MCP and the client are derived.

pub mod catalog;
mod coerce;
pub mod for_agents;
pub mod schema;

use std::marker::PhantomData;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use utoipa::ToSchema;

use self::for_agents::ForAgents;
use crate::{
    Error, Result,
    access::Scope,
    text::{invisible::make_visible, secrets},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Method {
    Get,
    Post,
    Patch,
    Delete,
}

impl Method {
    /// Whether input travels as a JSON body rather than in the query string.
    pub fn has_body(self) -> bool {
        matches!(self, Self::Post | Self::Patch)
    }
}

/// What an operation does to stored data. MCP clients are told it, as hints on the tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Reads,
    Writes,
    Destroys,
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub name: &'static str,
    pub scope: Scope,
    pub effect: Effect,
    pub method: Method,
    /// Each `{field}` is filled from the input field of that name.
    pub path: &'static str,
}

impl Spec {
    /// The input fields that travel in the path.
    pub fn path_fields(&self) -> impl Iterator<Item = &'static str> {
        self.path.split('/').filter_map(path_field)
    }
}

/// Returns `id` for the path segment `{id}`, and `None` for a fixed segment.
pub fn path_field(segment: &str) -> Option<&str> {
    segment.strip_prefix('{')?.strip_suffix('}')
}

/// Implemented by an operation's input. Its doc comment is the operation's description.
pub trait Operation: Serialize + DeserializeOwned + ToSchema + Send + Sync + 'static {
    type Output: Serialize + DeserializeOwned + ToSchema + Send;

    const SPEC: Spec;

    /// Every HTTP status of a success; the first is the usual one.
    const STATUSES: &'static [u16] = &[200];

    /// The operation parses and screens its `items`, or a file's blocks, one by one, so that a bad one fails alone.
    const ITEMS_FAIL_ALONE: bool = false;

    /// With `ITEMS_FAIL_ALONE`, the JSON pointer to those items in its schema. The parser lets
    /// whatever is there pass unchecked.
    const ITEMS: &'static str = "/properties/items/items";

    /// Whether the parser refuses a write whose input holds a credential. It is false for an
    /// operation that screens or masks credentials itself, or is there to take one.
    const REFUSES_SECRETS: bool = !Self::ITEMS_FAIL_ALONE;

    /// Running it twice does no more than running it once.
    const IS_REPEATABLE: bool = false;

    /// A scope that is accepted in place of the one in `SPEC`.
    const OTHER_SCOPE: Option<Scope> = None;

    /// Further scopes that it needs. A write whose reply shows stored data lists `read` here.
    const ALSO_NEEDS: &'static [Scope] = &[];

    /// The fields that take a program's raw output, as text and as XML. They are cleaned rather than refused.
    const RAW_FIELDS: &'static [&'static str] = &[];

    /// What an agent gets in place of the plain input and reply.
    const FOR_AGENTS: ForAgents = ForAgents::USUAL;

    /// Normalises the input and applies the rules that need no stored state.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    /// A scope that only this input needs, such as `review` for an edit with `confirm`.
    fn scope_for_input(&self) -> Option<Scope> {
        None
    }

    /// Takes out of a reply the credential that is shown once, before it is kept for a repeat of the request.
    fn hide_credential(_reply: &mut Value) {}

    /// The HTTP status of this reply, which is one of `STATUSES`.
    fn status(_output: &Self::Output) -> u16 {
        Self::STATUSES[0]
    }
}

/// Turns loosely typed JSON into checked input that holds no credential, and nothing invisible.
pub struct Parser<O> {
    schema: Value,
    operation: PhantomData<fn() -> O>,
}

impl<O: Operation> Default for Parser<O> {
    fn default() -> Self {
        let mut schema = schema::inlined::<O>();
        if O::ITEMS_FAIL_ALONE
            && let Some(items) = schema.pointer_mut(O::ITEMS)
        {
            // The empty schema accepts anything.
            *items = json!({});
        }
        Self { schema, operation: PhantomData }
    }
}

/// Fits `input` to `schema`, which is the inlined one of `T`.
pub fn fit<T: DeserializeOwned>(input: Value, schema: &Value) -> Result<T> {
    deserialize(coerce::coerce(input, schema, "")?)
}

/// Like [`fit`], and takes out what is invisible.
pub fn fit_for_storing<T: DeserializeOwned>(input: Value, schema: &Value) -> Result<T> {
    let mut fitted = coerce::coerce(input, schema, "")?;
    make_visible(&mut fitted);
    deserialize(fitted)
}

fn deserialize<T: DeserializeOwned>(fitted: Value) -> Result<T> {
    serde_path_to_error::deserialize(fitted)
        .map_err(|error| Error::invalid(format!("`{}`: {}.", error.path(), error.inner())))
}

impl<O: Operation> Parser<O> {
    pub fn parse(&self, mut input: Value) -> Result<O> {
        for field in O::RAW_FIELDS {
            if let Some(Value::String(text)) = input.get_mut(field) {
                text.retain(|c| c != '\0');
            }
        }
        let mut input: O = match O::SPEC.effect {
            // A read may give its input back, as `export_markdown` does, and must then change no byte.
            Effect::Reads => fit(input, &self.schema)?,
            Effect::Writes | Effect::Destroys => fit_for_storing(input, &self.schema)?,
        };
        input.check()?;
        if O::SPEC.effect != Effect::Reads && O::REFUSES_SECRETS {
            secrets::screen(&serde_json::to_value(&input)?, "")?;
        }
        Ok(input)
    }
}
