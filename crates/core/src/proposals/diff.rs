//! What a reviewer reads to see a change.

use std::time::Duration;

use serde_json::{Value, json};
use similar::TextDiff;

use crate::memories::State;

/// A line for each changed field, then the content's changed lines, led by `-` or `+`.
pub fn diff(before: Option<&State>, after: &State) -> String {
    let (old, new) = (json!(before), json!(after));
    let is_unset =
        |value: &Value| [json!(null), json!(false), json!([]), json!({})].contains(value);
    let mut text = String::new();
    for (name, value) in new.as_object().into_iter().flatten() {
        match before {
            _ if ["content", "project_id"].contains(&name.as_str()) => {}
            None if !is_unset(value) => text += &format!("{name}: {value}\n"),
            Some(_) if old[name] != *value => text += &format!("{name}: {} → {value}\n", old[name]),
            _ => {}
        }
    }
    let old: Vec<&str> = before.map_or("", |state| &state.content).lines().collect();
    let new: Vec<&str> = after.content.lines().collect();
    // Past the timeout the diff is coarser, but still right.
    let lines = TextDiff::configure().timeout(Duration::from_millis(500)).diff_slices(&old, &new);
    for (index, hunk) in lines.grouped_ops(2).iter().enumerate() {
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
    use crate::memories::Remember;

    #[test]
    fn shows_changed_fields_and_lines_only() {
        let before = Remember { content: "One\nTwo".into(), ..Remember::default() }.draft();
        let after = State { content: "One\nToo".into(), importance: 9, ..before.clone() };
        assert_eq!(diff(Some(&before), &after), "importance: 5 → 9\n  One\n- Two\n+ Too\n");
        assert_eq!(diff(Some(&before), &before), "");
    }
}
