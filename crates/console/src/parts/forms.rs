//! Form controls, and the fields that a form or a query string sends.

use std::{fmt::Display, str::FromStr};

use maud::{Markup, html};
use serde_json::{Map, Value};
use teamlore_api::Endpoint;
use teamlore_core::{
    Error, Result,
    operation::{Method, Operation, fit},
};

#[derive(Clone, Default)]
pub struct Fields(Vec<(String, String)>);

impl Fields {
    /// Parses a query string or a form body. Browsers send line breaks as CRLF, which become LF here.
    pub fn parse(encoded: &[u8]) -> Self {
        Self(
            form_urlencoded::parse(encoded)
                .map(|(name, value)| (name.into(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    pub fn all<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a str> {
        self.0.iter().filter(move |(field, _)| field == name).map(|(_, value)| value.as_str())
    }

    pub fn get(&self, name: &str) -> &str {
        self.all(name).last().unwrap_or_default()
    }

    /// Sets a field, or removes it if `value` is empty.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.0.retain(|(field, _)| field != name);
        if !value.is_empty() {
            self.0.push((name.into(), value.into()));
        }
        self
    }

    /// `other`'s fields replace those of the same name.
    pub fn overlaid(mut self, other: &Self) -> Self {
        self.0.retain(|(name, _)| other.all(name).next().is_none());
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

    pub fn to_url(&self, path: &str) -> String {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(self.0.iter().filter(|(_, value)| !value.is_empty()))
            .finish();
        if query.is_empty() { path.into() } else { format!("{path}?{query}") }
    }

    /// Parses the field `name`. Returns `None` if it is missing or empty.
    pub fn optional<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        parse_optional(name, self.get(name))
    }

    /// Returns the lines of a text area that are not blank.
    pub fn lines(&self, name: &str) -> Vec<String> {
        self.get(name)
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(String::from)
            .collect()
    }

    /// Parses the fields that `O` takes into its input, by the same rules as the REST API.
    pub fn to_input<O: Operation>(&self) -> Result<O> {
        let operation = teamlore_api::operation(O::SPEC.name)?;
        fit(self.to_untyped_input(operation), &operation.input)
    }

    /// Returns the fields that `operation` takes, as JSON strings. Empty ones are left out, except
    /// in an edit, where an empty field clears the value.
    ///
    /// A group of checkboxes with none ticked sends nothing, so a hidden `NAME[]` marks the group.
    pub fn to_untyped_input(&self, operation: &Endpoint) -> Value {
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
                // People type a large number as 2,000.
                [one]
                    if operation.input["properties"][name].to_string().contains(r#""integer""#) =>
                {
                    input.insert(name.clone(), without_separators(one).into())
                }
                [one] => input.insert(name.clone(), one.into()),
                ref several => input.insert(name.clone(), several.into()),
            };
        }
        input.into()
    }
}

fn without_separators(number: &str) -> String {
    let is_grouped = number.split(',').skip(1).all(|group| group.len() == 3);
    if is_grouped { number.replace(',', "") } else { number.into() }
}

/// Parses a value from a URL or a form. The error names the field, as the API's errors do.
pub fn parse_field<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T> {
    text.parse().map_err(|error| Error::invalid(format!("`{name}`: {error}.")))
}

/// Like [`parse_field`], but empty text is `None`.
pub fn parse_optional<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<Option<T>> {
    if text.is_empty() { Ok(None) } else { parse_field(name, text).map(Some) }
}

/// Returns the values that an enum field of `O` can have.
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

/// Records the value that a field was shown with. The field is then only saved if it was changed, so
/// an old page cannot undo what was saved since.
pub fn as_shown(name: &str, value: &str) -> Markup {
    crate::layout::hidden(&format!("was.{name}"), value)
}

pub fn input(label: &str, name: &str, value: &str) -> Markup {
    html! { label { (label) input name=(name) value=(value) autocomplete="off"; } }
}

pub fn required(label: &str, name: &str) -> Markup {
    html! { label { (label) input name=(name) autocomplete="off" required; } }
}

/// The value follows a line break, because a browser drops the first one in a text area.
pub fn text_area(label: &str, name: &str, value: &str, rows: usize) -> Markup {
    html! { label { (label) textarea name=(name) rows=(rows) required { "\n" (value) } } }
}

/// A text area that may be left empty.
pub fn optional_text_area(label: &str, name: &str, value: &str, rows: usize) -> Markup {
    html! { label { (label) textarea name=(name) rows=(rows) { "\n" (value) } } }
}

/// A button that opens a form.
pub fn expandable(words: &str, action: &str, fields: Markup, submit: &str) -> Markup {
    html! {
        details {
            summary.button { (words) }
            form method="post" action=(action) { (fields) div.row { button { (submit) } button.quiet type="reset" { "Discard" } } }
        }
    }
}

/// Each option is a value and its label.
pub fn select<V: AsRef<str>, W: AsRef<str>>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (V, W)>,
    chosen: &str,
) -> Markup {
    drop_down(label, name, options, chosen, Choosing::FromFew)
}

/// Like [`select`], for a list that grows with the org. A long one gets a search box.
pub fn picker<V: AsRef<str>, W: AsRef<str>>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (V, W)>,
    chosen: &str,
) -> Markup {
    drop_down(label, name, options, chosen, Choosing::FromMany)
}

/// Like [`picker`], with nothing chosen at first. Its form is not sent until something is.
pub fn required_picker<V: AsRef<str>, W: AsRef<str>>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (V, W)>,
) -> Markup {
    drop_down(label, name, options, "", Choosing::Deliberately)
}

/// A list of checkboxes, for choosing several at once. A long one gets a search box.
pub fn several_of<'a>(
    legend: &str,
    name: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! { fieldset.several { legend { (legend) } div { @for (value, words) in options { (checkbox(words, name, value, false)) } } } }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Choosing {
    FromFew,
    FromMany,
    Deliberately,
}

fn drop_down<V: AsRef<str>, W: AsRef<str>>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (V, W)>,
    chosen: &str,
    choosing: Choosing,
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) data-long[choosing != Choosing::FromFew] required[choosing == Choosing::Deliberately] {
                @if choosing == Choosing::Deliberately { option value="" { "Choose…" } }
                @for (value, words) in options { option value=(value.as_ref()) selected[value.as_ref() == chosen] { (words.as_ref()) } }
            }
        }
    }
}

pub fn one_of(label: &str, name: &str, values: &[&str], chosen: &str) -> Markup {
    select(label, name, values.iter().map(|it| (it, it.replace('_', " "))), chosen)
}

/// A drop-down that filters a list by one of `values`, with "any" as its first option.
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
pub fn shortcut_button(words: &str, key: &str, action: &str, is_main: bool) -> Markup {
    html! { button.quiet[!is_main] formaction=(action) data-key=(key) aria-keyshortcuts=(key) { (words) (hint(key)) } }
}

pub fn hint(key: &str) -> Markup {
    html! { kbd aria-hidden="true" { (key) } }
}
