//! The pieces that pages are made of.

pub mod charts;
pub mod diagram;
pub mod forms;
mod markdown;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use maud::{Markup, html};
use teamlore_core::{
    access::{MemberKind, Role, Scope},
    identity::keys::Key,
    memories::{Author, Retired, Status, changes::by_words},
    projects::Slug,
    text::shorten,
};

pub use self::markdown::markdown;

/// A coloured label. The style sheet picks the colour from the label's text.
pub fn badge(word: impl ToString) -> Markup {
    let word = word.to_string();
    html! { span.badge data-word=(word) { (word.replace('_', " ")) } }
}

/// The badge that leads a memory. What is retired no longer has the standing of its status.
pub fn standing(status: Status, retired: Option<Retired>) -> Markup {
    retired.map_or_else(|| badge(status), badge)
}

/// A question about something final, which names it by its first words.
pub fn question(verb: &str, name: &str, consequence: &str) -> String {
    format!("{verb} “{}”? {consequence}", one_line(name, 80)).trim_end().into()
}

/// Leaves out the scopes that the key's member cannot use, as after a change of role.
pub fn usable_scopes(key: &Key, role: Role, kind: MemberKind) -> Vec<Scope> {
    let is_usable =
        |scope: &Scope| scope.why_unusable(role, kind, key.projects.is_some()).is_none();
    key.scopes.iter().copied().filter(is_usable).collect()
}

/// Shows a time as "5 min ago" or "in 2 days", or as a date if it is a month or more away.
pub fn when(time: DateTime<Utc>) -> Markup {
    const HOUR: i64 = 60;
    const DAY: i64 = 24 * HOUR;
    const MONTH: i64 = 30 * DAY;
    let minutes = (Utc::now() - time).num_minutes();
    let span =
        |text: String| if minutes > 0 { format!("{text} ago") } else { format!("in {text}") };
    let words = match minutes.abs() {
        0 => "just now".into(),
        distance @ ..HOUR => span(format!("{distance} min")),
        distance @ ..DAY => span(format!("{} h", distance / HOUR)),
        distance @ ..MONTH => span(count(distance / DAY, "day", "days")),
        _ => time.format("%-d %b %Y").to_string(),
    };
    html! { time datetime=(time.format("%FT%TZ")) title=(time.format("%F %R UTC")) { (words) } }
}

pub fn count(number: i64, one: &str, many: &str) -> String {
    format!("{number} {}", if number == 1 { one } else { many })
}

pub fn joined<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).join(", ")
}

/// Returns the start of `text` in at most `chars` characters, with single spaces between words.
pub fn one_line(text: &str, chars: usize) -> String {
    // Only the start is split into words, with room for the whitespace that is dropped.
    let start = shorten(text, 4 * chars);
    shorten(&start.split_whitespace().join(" "), chars)
}

/// The first characters of a commit's hash.
pub fn short_commit(commit: &str) -> &str {
    commit.get(..10).unwrap_or(commit)
}

pub fn place(project: Option<&Slug>) -> String {
    project.map_or_else(|| "whole org".into(), Slug::to_string)
}

pub fn author(author: Option<&Author>) -> Markup {
    html! {
        @if let Some(author) = author {
            (author.name)
            @if let Some(client) = &author.client { " via " (one_line(client, 30)) }
        } @else { "The curator" }
    }
}

/// Shows a source reference, as a link only if it is a web address.
pub fn source(text: &str) -> Markup {
    html! {
        @if markdown::is_web_address(text) {
            a href=(text) rel="noreferrer nofollow" { (one_line(text, 80)) }
        } @else {
            (text)
        }
    }
}

pub fn empty(words: &str) -> Markup {
    html! { p.empty { (words) } }
}

/// Text as it is stored, with a button that copies it.
pub fn copyable(text: &str) -> Markup {
    html! { div.copyable { pre { (text) } button.quiet type="button" data-copy { "Copy" } } }
}

/// A table that scrolls sideways on a narrow screen. A heading may be empty, over a column of buttons.
pub fn table(label: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        @if rows.0.is_empty() { (empty("None yet.")) } @else {
            div.scrolls tabindex="0" role="group" aria-label=(label) {
                table {
                    thead {
                        tr {
                            @for heading in headings {
                                @if heading.is_empty() { td {} } @else { th { (heading) } }
                            }
                        }
                    }
                    tbody { (rows) }
                }
            }
        }
    }
}

/// Terms and their values; one with no value is left out.
pub fn facts(facts: &[(&str, Markup)]) -> Markup {
    let filled = facts.iter().filter(|(_, value)| !value.0.is_empty());
    html! { dl { @for (term, value) in filled { dt { (term) } dd { (value) } } } }
}

pub fn text(value: impl ToString) -> Markup {
    html! { (value.to_string()) }
}

pub fn optional(value: Option<impl ToString>) -> Markup {
    value.map(text).unwrap_or_default()
}

/// A line of `by_words`, with its `[-old-]` and `{+new+}` marked.
fn changed_words(mut rest: &str) -> Markup {
    let mut pieces = Vec::new();
    while let Some(at) = [rest.find("[-"), rest.find("{+")].into_iter().flatten().min() {
        let is_old = rest[at..].starts_with('[');
        let closing = if is_old { "-]" } else { "+}" };
        let Some((words, after)) = rest[at + 2..].split_once(closing) else { break };
        pieces.push(html! {
            (rest[..at])
            @if is_old { del { (words) } } @else { ins { (words) } }
        });
        rest = after;
    }
    html! { @for piece in pieces { (piece) } (rest) }
}

pub fn diff(diff: &str) -> Markup {
    // Text that itself contains these marks must not be shown as if it had changed.
    let diff =
        if diff.contains("[-") || diff.contains("{+") { diff.into() } else { by_words(diff) };
    html! {
        div.diff {
            @for line in diff.lines() {
                @if let Some(words) = line.strip_prefix("~ ") {
                    div { "~ " (changed_words(words)) }
                } @else {
                    div.added[line.starts_with('+')].removed[line.starts_with('-')] { (line) }
                }
            }
        }
    }
}
