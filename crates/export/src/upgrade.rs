//! How a row in an older format becomes one in today's.
//!
//! To change a record, add a step to `STEPS`. That raises `FORMAT`. Never edit a step that has been released.

use serde_json::{Map, Value};

/// Turns a row of the named table into the next format's.
type Step = fn(table: &str, row: &mut Map<String, Value>);

/// The first leads from format 1 to format 2, and so on.
const STEPS: [Step; 2] = [to_format_2, to_format_3];

/// The format that this version writes. It reads every earlier one too.
pub const FORMAT: u32 = STEPS.len() as u32 + 1;

fn to_format_2(table: &str, row: &mut Map<String, Value>) {
    let (flags, nullable): (&[&str], &[&str]) = match table {
        "entities" => (&["extracted"], &[]),
        "projects" => (&["confirm_on_merge"], &[]),
        "memories" | "memory_versions" => (&["branch_only"], &["branch", "commit"]),
        "proposals" => (&["has_overlap"], &["branch"]),
        "checked_commits" => (&[], &["branch"]),
        "votes" => (&["by_merge", "undone"], &[]),
        "origins" => (&[], &["stale"]),
        _ => return,
    };
    row.extend(flags.iter().map(|&name| (name.into(), false.into())));
    row.extend(nullable.iter().map(|&name| (name.into(), Value::Null)));
}

fn to_format_3(table: &str, row: &mut Map<String, Value>) {
    if table == "proposals" {
        row.insert("carried_over".into(), false.into());
    }
}

/// `format` must be from 1 to [`FORMAT`].
pub(crate) fn upgrade(format: u32, table: &str, row: &mut Map<String, Value>) {
    for step in &STEPS[format as usize - 1..] {
        step(table, row);
    }
}
