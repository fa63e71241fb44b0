//! The YAML at the top of a skill, a rule or a decision record.

use std::sync::LazyLock;

use crate::text::pattern;
use itertools::Itertools;
use regex::Regex;
use serde_json::{Map, Value};

static KEY: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?m)^["']?(\w[\w .-]*?)["']? *:(?:[ \t]|$)"#));

/// The front matter's text, without its fences, and all that follows it. `text` must be plain.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let (first, rest) = text.trim_start_matches('\n').split_once('\n')?;
    let mut length = 0;
    for line in rest.split_inclusive('\n').take_while(|_| first.trim_end() == "---") {
        if ["---", "..."].contains(&line.trim_end()) {
            let matter = &rest[..length];
            let first_line =
                matter.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#'));
            return first_line
                .is_some_and(|line| KEY.is_match(line))
                .then(|| (matter, &rest[length + line.len()..]));
        }
        length += line.len();
    }
    None
}

/// Key by key, because the tools that read these accept `globs: *.rs` and `description: Use: often`,
/// which YAML does not. Such a value is its text.
pub fn keys(matter: &str) -> Map<String, Value> {
    let starts: Vec<regex::Captures> = KEY.captures_iter(matter).collect();
    let mut keys = Map::new();
    for (index, key) in starts.iter().enumerate() {
        let whole = key.get_match();
        let end = starts.get(index + 1).map_or(matter.len(), |next| next.get_match().start());
        let parsed: Option<Map<String, Value>> =
            serde_saphyr::from_str(&matter[whole.start()..end]).ok();
        let as_written = || matter[whole.end()..end].split_whitespace().join(" ").into();
        keys.insert(
            key[1].to_owned(),
            parsed.and_then(|it| it.into_values().next()).unwrap_or_else(as_written),
        );
    }
    keys
}

/// A list, or a string of patterns between commas. The commas in `*.{ts,tsx}` separate nothing.
pub fn patterns(value: &Value) -> Vec<String> {
    let Value::String(text) = value else {
        return value.as_array().into_iter().flatten().flat_map(patterns).collect();
    };
    let mut depth = 0;
    let separates = |c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    };
    let listed = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
    let patterns = listed.split(separates).map(|it| it.trim().trim_matches(['"', '\'']).to_owned());
    patterns.filter(|it| !it.is_empty()).collect()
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
