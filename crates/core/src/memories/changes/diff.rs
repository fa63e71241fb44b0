//! What a reviewer reads to see a change.

use std::{collections::BTreeSet, time::Duration};

use itertools::Itertools;
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use crate::memories::{Remember, State};

/// Past this, a diff is coarser but still right.
pub(super) const TIMEOUT: Duration = Duration::from_millis(200);

/// A line for each changed field, then the content's changed lines, led by `-` or `+`.
pub fn diff(before: Option<&State>, after: &State) -> String {
    let blank = Remember::default().draft();
    let old = json!(before.unwrap_or(&blank));
    let new = json!(after);
    let mut text = String::new();
    for (name, value) in new.as_object().into_iter().flatten() {
        // `content` and `attributes` follow below, and `project` already shows a move.
        if old[name] == *value || ["content", "project_id", "attributes"].contains(&name.as_str()) {
            continue;
        }
        text += &match &old[name] {
            Value::Null => format!("{name}: {}\n", shown(value)),
            earlier => format!("{name}: {} → {}\n", shown(earlier), shown(value)),
        };
    }
    text += &changed_lines(before.map_or("", |state| &state.content), &after.content);
    text + &changed_keys("attributes", &old["attributes"], &new["attributes"])
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => "none".into(),
        Value::String(text) if !text.contains('\n') => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(shown_item).join(", "),
        other => other.to_string(),
    }
}

/// A tag, a line of `when`, or an anchor. The quotes keep one item from passing for two.
fn shown_item(item: &Value) -> String {
    match (item.get("path"), item.get("quote")) {
        (Some(path), Some(quote)) => format!("{path} quoting {quote}"),
        (Some(path), None) => path.to_string(),
        _ => item.to_string(),
    }
}

/// Compares two JSON values key by key, so that a skill's changed file reads as lines.
fn changed_keys(path: &str, old: &Value, new: &Value) -> String {
    if old == new {
        return String::new();
    }
    if [old, new].iter().all(|value| value.is_object() || value.is_null()) {
        let objects = [old, new].into_iter().filter_map(Value::as_object);
        let names: BTreeSet<&String> = objects.flat_map(|object| object.keys()).collect();
        let inner = |name: &String| {
            changed_keys(&format!("{path}.{}", name.escape_debug()), &old[name], &new[name])
        };
        return names.into_iter().map(inner).collect();
    }
    let as_text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    format!("{path}:\n{}", changed_lines(&as_text(old), &as_text(new)))
}

/// Turns each long line that is replaced by another into one `~` line of `[-old-]{+new+}` words.
pub fn by_words(diff: &str) -> String {
    let mut lines = diff.lines().peekable();
    let mut text = String::new();
    while let Some(line) = lines.next() {
        if let Some(old) = line.strip_prefix("- ")
            && let Some(new) = lines.peek().and_then(|next| next.strip_prefix("+ "))
            && let Some(marked) = mark_changed_words(old, new)
        {
            text += &format!("~ {marked}\n");
            lines.next();
        } else {
            text += &format!("{line}\n");
        }
    }
    text
}

/// Returns `None` if the old line is short, or the two have too little in common.
fn mark_changed_words(old: &str, new: &str) -> Option<String> {
    const SHORT_LINE_BYTES: usize = 80;
    const MIN_SIMILARITY: f32 = 0.7;
    if old.len() <= SHORT_LINE_BYTES {
        return None;
    }
    let words = TextDiff::configure().timeout(TIMEOUT).diff_words(old, new);
    if words.ratio() <= MIN_SIMILARITY {
        return None;
    }
    let mut marked = String::new();
    for change in words.iter_all_changes() {
        match change.tag() {
            ChangeTag::Equal => marked += change.value(),
            ChangeTag::Delete => marked += &format!("[-{}-]", change.value()),
            ChangeTag::Insert => marked += &format!("{{+{}+}}", change.value()),
        }
    }
    // A run of changed words gets one pair of marks.
    Some(marked.replace("-][-", "").replace("+}{+", ""))
}

/// Returns the changed lines, led by `-` or `+`, with a few unchanged ones around them.
pub fn changed_lines(old: &str, new: &str) -> String {
    const CONTEXT_LINES: usize = 2;
    let mut text = String::new();
    let old: Vec<&str> = old.lines().collect();
    let new: Vec<&str> = new.lines().collect();
    let lines = TextDiff::configure().timeout(TIMEOUT).diff_slices(&old, &new);
    for (index, hunk) in lines.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if index > 0 {
            text += "…\n";
        }
        for change in hunk.iter().flat_map(|operation| lines.iter_changes(operation)) {
            text += &format!("{} {}\n", change.tag(), change.value());
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_changed_fields_and_lines_only() {
        let before = Remember { content: "One\nTwo".into(), ..Remember::default() }.draft();
        let after = State { content: "One\nToo".into(), importance: 9, ..before.clone() };
        assert_eq!(diff(Some(&before), &after), "importance: 5 → 9\n  One\n- Two\n+ Too\n");
        assert_eq!(diff(Some(&before), &before), "");
    }

    #[test]
    fn a_small_change_to_a_long_line_is_marked() {
        let rest = "and then a good many more words ".repeat(3);
        let marked = by_words(&format!("- Retry five times {rest}\n+ Retry two times {rest}\n"));
        assert_eq!(marked, format!("~ Retry [-five-]{{+two+}} times {rest}\n"));
    }
}
