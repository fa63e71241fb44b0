//! How a row in an older format becomes one in today's.
//!
//! To change a record, add a step to `STEPS`. That raises `FORMAT`. Never edit a step that has been released.

use serde_json::{Map, Value};

/// Turns a row of the named table into the next format's, which may be in another table.
type Step = fn(table: &mut String, row: &mut Map<String, Value>);

/// The first leads from format 1 to format 2, and so on.
const STEPS: [Step; 2] = [to_format_2, to_format_3];

/// The format that this version writes. It reads every earlier one too.
pub const FORMAT: u32 = STEPS.len() as u32 + 1;

#[expect(clippy::ptr_arg, reason = "every step has one type")]
fn to_format_2(table: &mut String, row: &mut Map<String, Value>) {
    let (flags, nullable): (&[&str], &[&str]) = match table.as_str() {
        "entities" => (&["extracted"], &[]),
        "projects" => (&["confirm_on_merge"], &[]),
        "memories" | "memory_versions" => (&["branch_only"], &["branch", "commit"]),
        "proposals" => (&["has_overlap"], &["branch"]),
        "checked_commits" => (&[], &["branch"]),
        "votes" => (&["by_merge", "undone"], &[]),
        "origins" => (&[], &["stale"]),
        _ => return,
    };
    add_fields(row, flags, nullable);
}

fn to_format_3(table: &mut String, row: &mut Map<String, Value>) {
    let (flags, nullable): (&[&str], &[&str]) = match table.as_str() {
        "proposals" => (&["carried_over"], &[]),
        "projects" => (&[], &["default_branch"]),
        "memories" | "memory_versions" => {
            row.insert("needed_when".into(), Value::Array(Vec::new()));
            (&[], &["warn_on"])
        }
        "origins" => (&["by_reviewer"], &[]),
        "recalls" => (&[], &["moment", "tokens"]),
        "failures" => (&[], &["detached_ids"]),
        "commits" => {
            row.insert("part".into(), 0.into());
            (&[], &["pull_request"])
        }
        "checked_commits" => (&[], &["checked_event"]),
        "merged_notes" => {
            *table = "reported_files".into();
            let key = row.shift_remove("key").unwrap_or_default();
            row.extend([("path_hash".into(), key), ("repository".into(), "".into())]);
            (
                &["is_refused", "is_unseen"],
                &["path", "blob", "said", "words", "said_before", "retiring_version"],
            )
        }
        _ => return,
    };
    add_fields(row, flags, nullable);
}

/// Adds each of `flags` as false, and each of `nullable` as null.
fn add_fields(row: &mut Map<String, Value>, flags: &[&str], nullable: &[&str]) {
    row.extend(flags.iter().map(|&name| (name.into(), false.into())));
    row.extend(nullable.iter().map(|&name| (name.into(), Value::Null)));
}

/// `format` must be from 1 to [`FORMAT`].
pub(crate) fn upgrade(format: u32, table: &mut String, row: &mut Map<String, Value>) {
    for step in &STEPS[format as usize - 1..] {
        step(table, row);
    }
}
