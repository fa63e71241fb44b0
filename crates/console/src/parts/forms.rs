//! Form controls, and the fields that a form or a query string sends.

use std::{fmt::Display, str::FromStr};

use maud::{Markup, html};
use serde_json::{Map, Value};
use teamlore_api::Endpoint;
use teamlore_core::{
    Error, Result,
    operation::{Method, Operation, fit},
};

/// Names and values, in the order that they were sent. A name may occur several times.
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

    pub fn has(&self, name: &str) -> bool {
        self.all(name).next().is_some()
    }

    /// Returns the last value of a field, or an empty string if it has none.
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

    /// Like [`Self::with`], for several fields.
    pub fn with_all(self, fields: &[(&str, &str)]) -> Self {
        fields.iter().fold(self, |all, (name, value)| all.with(name, value))
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        self.0.retain(|(name, _)| !names.contains(&name.as_str()));
        self
    }

    /// `other`'s fields replace those of the same name.
    pub fn overlaid(mut self, other: &Self) -> Self {
        self.0.retain(|(name, _)| !other.has(name));
        self.0.extend(other.0.iter().cloned());
        self
    }

    /// Keeps the fields whose value differs from the one in `other`.
    pub fn changed_from(mut self, other: &Self) -> Self {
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
        for (name, schema) in operation.input["properties"].as_object().into_iter().flatten() {
            if self.differs_from_shown(name)
                && let Some(value) = self.json_value(name, schema, operation.spec.method)
            {
                input.insert(name.clone(), value);
            }
        }
        input.into()
    }

    /// Compares a field with the value that [`as_shown`] recorded. Without one, it counts as changed.
    fn differs_from_shown(&self, name: &str) -> bool {
        self.all(&format!("was.{name}")).all(|shown| shown != self.get(name))
    }

    fn json_value(&self, name: &str, schema: &Value, method: Method) -> Option<Value> {
        let is_edit = method == Method::Patch;
        let values: Vec<&str> =
            self.all(name).filter(|value| is_edit || !value.is_empty()).collect();
        match values[..] {
            [] if self.has(&format!("{name}[]")) => Some(Value::Array(Vec::new())),
            [] => None,
            // People type a large number as 2,000.
            [one] if schema.to_string().contains(r#""integer""#) => {
                Some(without_separators(one).into())
            }
            [one] => Some(one.into()),
            _ => Some(values.into()),
        }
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
    let Ok(operation) = teamlore_api::operation(O::SPEC.name) else { return Vec::new() };
    let schema = &operation.input["properties"][field];
    // A list has its values in the schema of its items.
    let values = &schema.get("items").unwrap_or(schema)["enum"];
    values.as_array().into_iter().flatten().filter_map(Value::as_str).collect()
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
            form method="post" action=(action) {
                (fields)
                div.row { button { (submit) } button.quiet type="reset" { "Discard" } }
            }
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
    drop_down(label, name, options, chosen, DropDown::Plain)
}

/// Like [`select`], for a list that grows with the org. A long one gets a search box.
pub fn picker<V: AsRef<str>, W: AsRef<str>>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (V, W)>,
    chosen: &str,
) -> Markup {
    drop_down(label, name, options, chosen, DropDown::Picker)
}

/// Like [`picker`], with nothing chosen at first. Its form is not sent until something is.
pub fn required_picker<V: AsRef<str>, W: AsRef<str>>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (V, W)>,
) -> Markup {
    drop_down(label, name, options, "", DropDown::RequiredPicker)
}

/// A list of checkboxes, for choosing several at once. A long one gets a search box.
pub fn several_of<'a>(
    legend: &str,
    name: &str,
    options: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Markup {
    html! {
        fieldset.several {
            legend { (legend) }
            div { @for (value, words) in options { (checkbox(words, name, value, false)) } }
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum DropDown {
    Plain,
    Picker,
    RequiredPicker,
}

fn drop_down<V: AsRef<str>, W: AsRef<str>>(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = (V, W)>,
    chosen: &str,
    kind: DropDown,
) -> Markup {
    let is_required = kind == DropDown::RequiredPicker;
    html! {
        label {
            (label)
            select name=(name) data-long[kind != DropDown::Plain] required[is_required] {
                @if is_required { option value="" { "Choose…" } }
                @for (value, words) in options {
                    option value=(value.as_ref()) selected[value.as_ref() == chosen] {
                        (words.as_ref())
                    }
                }
            }
        }
    }
}

pub fn one_of(label: &str, name: &str, values: &[&str], chosen: &str) -> Markup {
    select(label, name, values.iter().map(|it| (it, it.replace('_', " "))), chosen)
}

/// A drop-down that filters a list by one of `values`, with "any" as its first option.
pub fn filter(label: &str, name: &str, values: &[&str], query: &Fields) -> Markup {
    let options = values.iter().map(|&value| (value, value.replace('_', " ")));
    select(label, name, [("", "any".into())].into_iter().chain(options), query.get(name))
}

pub fn checkbox(label: &str, name: &str, value: &str, checked: bool) -> Markup {
    html! {
        label { input type="checkbox" name=(name) value=(value) checked[checked]; " " (label) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ButtonStyle {
    Main,
    Quiet,
}

/// A button that `key` presses, and that sends its form to `action`.
pub fn shortcut_button(words: &str, key: &str, action: &str, style: ButtonStyle) -> Markup {
    let is_quiet = style == ButtonStyle::Quiet;
    html! {
        button.quiet[is_quiet] formaction=(action) data-key=(key) aria-keyshortcuts=(key) {
            (words) (hint(key))
        }
    }
}

/// Shows a keyboard shortcut.
pub fn hint(key: &str) -> Markup {
    html! { kbd aria-hidden="true" { (key) } }
}
