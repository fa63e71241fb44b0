//! Form controls, and the fields that a form or a query string sends.

use maud::{Markup, html};
use serde_json::{Map, Value};
use teamlore_api::Entry;
use teamlore_core::operation::{Method, Operation};

#[derive(Clone, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// Browsers send every line break as CRLF.
    pub fn parse(encoded: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(encoded)
                .map(|(name, value)| (name.into(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |it| it.0 == name).map(|it| it.1.as_str())
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).last().unwrap_or_default()
    }

    /// An empty value removes a field.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.retain(|it| it.0 != name);
        self.0.extend((!value.is_empty()).then(|| (name.into(), value.into())));
        self
    }

    /// `other`'s fields replace those of the same name.
    pub fn overlaid(mut self, other: &Self) -> Self {
        self.0.retain(|it| other.all(&it.0).next().is_none());
        self.0.extend(other.0.iter().cloned());
        self
    }

    pub fn without_those_in(mut self, other: &Self) -> Self {
        self.0.retain(|(name, value)| *value != other.get(name).replace("\r\n", "\n"));
        self
    }

    pub fn as_hidden(&self) -> Markup {
        html! { @for (name, value) in &self.0 { (crate::layout::hidden(name, value)) } }
    }

    pub fn on(&self, path: &str) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.0.iter().filter(|it| !it.1.is_empty()))
            .finish();
        if query.is_empty() { path.into() } else { format!("{path}?{query}") }
    }

    /// Those that an operation takes; its dispatcher gives them their types. In an edit, an empty one clears.
    /// Checkboxes with none ticked send nothing, so `NAME[]` says that they were there.
    pub fn input_of(&self, operation: &Entry) -> Value {
        let mut input = Map::new();
        let is_changed =
            |name: &&String| self.all(&format!("was.{name}")).all(|shown| shown != self.get(name));
        for name in operation.input["properties"]
            .as_object()
            .into_iter()
            .flat_map(Map::keys)
            .filter(is_changed)
        {
            match Vec::from_iter(
                self.all(name)
                    .filter(|it| !it.is_empty() || operation.spec.method == Method::Patch),
            )[..]
            {
                [] if self.all(&format!("{name}[]")).next().is_some() => {
                    input.insert(name.clone(), Value::Array(Vec::new()))
                }
                [] => None,
                [one] => input.insert(name.clone(), one.into()),
                ref several => input.insert(name.clone(), several.into()),
            };
        }
        input.into()
    }
}

/// The values that a field of `O` can have.
pub fn choices<O: Operation>(field: &str) -> Vec<&'static str> {
    let schema = teamlore_api::operation(O::SPEC.name)
        .map_or(&Value::Null, |it| &it.input["properties"][field]);
    schema.get("items").unwrap_or(schema)["enum"]
        .as_array()
        .into_iter()
        .flatten()
        .flat_map(Value::as_str)
        .collect()
}

/// With this, a field counts only if it is changed, so an old page cannot undo what was saved since.
pub fn as_shown(name: &str, value: &str) -> Markup {
    crate::layout::hidden(&format!("was.{name}"), value)
}

pub fn input(label: &str, name: &str, value: &str) -> Markup {
    html! { label { (label) input name=(name) value=(value) autocomplete="off"; } }
}

pub fn required(label: &str, name: &str) -> Markup {
    html! { label { (label) input name=(name) autocomplete="off" required; } }
}

/// A browser drops the first line break of a text area.
pub fn text_area(label: &str, name: &str, value: &str, rows: usize) -> Markup {
    html! { label { (label) textarea name=(name) rows=(rows) required { "\n" (value) } } }
}

/// Each option is a value and its words.
pub fn select<V: AsRef<str>, W: AsRef<str>>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (V, W)>,
    chosen: &str,
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                @for (value, words) in options { option value=(value.as_ref()) selected[value.as_ref() == chosen] { (words.as_ref()) } }
            }
        }
    }
}

pub fn one_of(label: &str, name: &str, values: &[&str], chosen: &str) -> Markup {
    select(label, name, values.iter().map(|it| (it, it.replace('_', " "))), chosen)
}

/// One of `values`, or any.
pub fn filter(label: &str, name: &str, values: &[&str], query: &Fields) -> Markup {
    select(
        label,
        name,
        [("", "any".into())].into_iter().chain(values.iter().map(|&it| (it, it.replace('_', " ")))),
        query.get(name),
    )
}

pub fn checkbox(label: &str, name: &str, value: &str, checked: bool) -> Markup {
    html! { label { input type="checkbox" name=(name) value=(value) checked[checked]; " " (label) } }
}

/// A button that `key` presses, and that sends its form to `action`.
pub fn keyed(words: &str, key: &str, action: &str, is_main: bool) -> Markup {
    html! { button.quiet[!is_main] formaction=(action) data-key=(key) aria-keyshortcuts=(key) { (words) (hint(key)) } }
}

pub fn hint(key: &str) -> Markup {
    html! { kbd aria-hidden="true" { (key) } }
}
