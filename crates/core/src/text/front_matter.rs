//! The YAML at the top of a skill, a rule or a decision record.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value};

use super::pattern;

static KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)^["']?(\w[\w .-]*?)["']? *:(?:[ \t]|$)"#));

/// The front matter's text, without its fences, and all that follows it. `text` must have been
/// through [`plain`](super::plain).
pub fn split(text: &str) -> Option<(&str, &str)> {
    let (first, rest) = text.trim_start_matches('\n').split_once('\n')?;
    if first.trim_end() != "---" {
        return None;
    }
    let mut length = 0;
    for line in rest.split_inclusive('\n') {
        if ["---", "..."].contains(&line.trim_end()) {
            let matter = &rest[..length];
            let body = &rest[length + line.len()..];
            // Text between two horizontal rules is no front matter, so it must open with a key.
            let first_line =
                matter.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#'))?;
            return KEY.is_match(first_line).then_some((matter, body));
        }
        length += line.len();
    }
    None
}

/// Parses each key by itself, because the tools that read these files accept `globs: *.rs` and
/// `description: Use: often`, which YAML does not. Such a value is taken as text.
pub fn keys(matter: &str) -> Map<String, Value> {
    let starts: Vec<regex::Captures> = KEY.captures_iter(matter).collect();
    let mut keys = Map::new();
    for (index, key) in starts.iter().enumerate() {
        let whole = key.get_match();
        let end = starts.get(index + 1).map_or(matter.len(), |next| next.get_match().start());
        let parsed: Option<Map<String, Value>> =
            serde_saphyr::from_str(&matter[whole.start()..end]).ok();
        let value = match parsed.and_then(|entry| entry.into_values().next()) {
            Some(value) => value,
            None => matter[whole.end()..end].split_whitespace().join(" ").into(),
        };
        keys.insert(key[1].to_owned(), value);
    }
    keys
}

/// A list, or a string of patterns between commas. The commas in `*.{ts,tsx}` separate nothing.
pub fn patterns(value: &Value) -> Vec<String> {
    let Value::String(text) = value else {
        return value.as_array().into_iter().flatten().flat_map(patterns).collect();
    };
    let listed = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let mut pieces = Vec::new();
    let mut start = 0;
    let mut open_braces = 0;
    for (at, c) in listed.char_indices() {
        match c {
            '{' => open_braces += 1,
            '}' => open_braces -= 1,
            ',' if open_braces == 0 => {
                pieces.push(&listed[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    pieces.push(&listed[start..]);
    let patterns = pieces.into_iter().map(|piece| piece.trim().trim_matches(['"', '\'']));
    patterns.filter(|pattern| !pattern.is_empty()).map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn values_are_read_as_their_tools_read_them() {
        let text = "---\nname: a\ndescription: Use when: x --- y\nnotes: |\n  one\n  ---\n  two\nglobs: **/*.{ts,tsx}, Makefile\ntools:\n- Read\n---\nBody\n---\n";
        let (matter, body) = split(text).unwrap();
        let keys = keys(matter);
        assert_eq!((body, &keys["description"]), ("Body\n---\n", &json!("Use when: x --- y")));
        assert_eq!((&keys["notes"], &keys["tools"]), (&json!("one\n---\ntwo\n"), &json!(["Read"])));
        assert_eq!(patterns(&keys["globs"]), ["**/*.{ts,tsx}", "Makefile"]);
        assert_eq!(split("---\nJust a line between rules.\n---\n"), None);
    }
}
