//! What an agent is asked before it stops: to settle the memories that its change touched, and to store what it learned.

use anyhow::Result;
use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde_json::json;
use teamlore_core::{
    id::MemoryId,
    identity::members::WhoAmI,
    memories::{BrowseMemory, Missing},
    search::briefing::{Entry, Parts, as_data, describe_change},
    text::{injection::reads_like_an_order, shorten},
};

use super::{
    place::{Place, WARNINGS},
    record::Record,
};
use crate::{
    forges::{
        check::check_work,
        findings::{Outcome, Warning},
    },
    local::knowledge::Knowledge,
    settings::setting,
};

/// Every request starts so, and an agent may pass it back as a prompt.
pub const OPENING: &str = "Before you stop";
const SETTLE: &str = ", settle each unchecked memory above, since your change touched its code. Call teamlore's `mend` with its `id`: \
    with nothing else if it is still true, with `content` to reword it, or with `retire: true`.";
const COMPARE: &str = ", compare your change with the memories above. Correct the code, or if a memory is no longer true, \
call teamlore's `mend` with its `id`, and with `content` or `retire: true`.";
const REMEMBER: &str = ": if this work taught or decided something that a teammate would need and the code does not show, \
    such as a decision and its reason, a correction or a gotcha, store it with teamlore's `remember`.";
/// A script reads only the last message.
const ANSWER_AGAIN: &str = " Then give your final answer again, in full and in the same form.";
const MAX_TO_SETTLE: usize = 20;
const CONTENT_CHARS: usize = 300;

fn entry(id: &MemoryId, name: &str, section: &str, content: &str) -> Entry {
    let text = as_data(&shorten(content, CONTENT_CHARS));
    Entry { label: as_data(name), ..Entry::new(id.clone(), section, text) }
}

/// Returns the memories whose code the work has changed, unless the agent has been asked about them.
fn unsettled(outcome: &Outcome, record: &Record) -> Vec<Entry> {
    let mut entries = Vec::new();
    for finding in &outcome.findings {
        if finding.is_unsettled() && !record.asked_to_settle.contains(&finding.id) {
            let missing = finding.missing.unwrap_or(Missing::File);
            let change = describe_change(&finding.anchor, missing, finding.now.as_deref());
            entries.push(Entry {
                change: Some(change),
                ..entry(&finding.id, &finding.name, "", &finding.content)
            });
        }
    }
    entries
}

/// Returns the warnings, and the memories about the changed lines, that the agent has not been told.
/// A command may have made the changes, and then no hook has spoken of them.
fn not_yet_told(outcome: &Outcome, record: &Record) -> Vec<Entry> {
    let mut entries = Vec::new();
    for Warning { repeat, content, name } in &outcome.repeats {
        if record.warned.iter().all(|(id, _)| *id != repeat.id) {
            let content = format!("At {}:{}: {content}", repeat.path, repeat.line);
            entries.push(entry(&repeat.id, name, WARNINGS, &content));
        }
    }
    for finding in &outcome.findings {
        let was_told = record.told.memory_ids.contains(&finding.id);
        if finding.is_at_change && finding.missing.is_none() && !was_told {
            let section = "About the code that you changed";
            entries.push(entry(&finding.id, &finding.name, section, &finding.content));
        }
    }
    entries.retain(|entry| {
        !record.shown_at_stop.contains(&entry.id) && !reads_like_an_order(&entry.to_string())
    });
    entries
}

impl Place {
    /// Whether the session has changed a file, which a command may do as well as an editing tool.
    fn was_changed_in(&self, record: &Record, start: &str) -> bool {
        let Some(checkout) = &self.checkout else { return false };
        let is_new = |path: &String| {
            let path = checkout.root.join(path);
            // A deleted file has no time, so that of the nearest folder above it counts.
            let modified =
                path.ancestors().find_map(|above| above.symlink_metadata().ok()?.modified().ok());
            modified.map(DateTime::<Utc>::from) >= record.started_at
        };
        record.has_edited
            || checkout.touched_since(start).is_ok_and(|touched| touched.iter().any(is_new))
    }

    /// Returns each memory that the work has touched and that the agent has not been asked about.
    pub(super) async fn to_settle(&self, record: &mut Record) -> Result<Vec<Entry>> {
        let Some(checkout) = &self.checkout else { return Ok(Vec::new()) };
        let first_commit = record.first_commits.get(&checkout.root).map(String::as_str);
        let Some(start) = checkout.start_of_work(first_commit) else { return Ok(Vec::new()) };
        if !self.was_changed_in(record, &start) {
            return Ok(Vec::new());
        }
        let outcome =
            self.ask(async |knowledge| check_work(knowledge, checkout, &start).await).await?;
        let all = unsettled(&outcome, record).into_iter().chain(not_yet_told(&outcome, record));
        let entries = Vec::from_iter(all.unique_by(|entry| entry.id.clone()).take(MAX_TO_SETTLE));
        for entry in &entries {
            if entry.change.is_some() {
                record.asked_to_settle.insert(entry.id.clone());
            }
            record.shown_at_stop.insert(entry.id.clone());
        }
        Ok(entries)
    }

    /// The agent is reminded to store what it learned once, after an edit or a decision, unless the
    /// member has stored something since the session began.
    pub(super) async fn should_remind(&self, record: &Record) -> Result<bool> {
        if record.was_reminded || !(record.has_edited || record.has_decided) {
            return Ok(false);
        }
        let in_git = || self.checkout.as_ref()?.git(&["config", "--bool", "teamlore.remind"]);
        let choice = setting("TEAMLORE_REMIND").or_else(in_git);
        if choice.is_some_and(|value| ["false", "0", "off", "no"].contains(&value.trim())) {
            return Ok(false);
        }
        let has_stored_nothing = async |knowledge: &Knowledge| match knowledge {
            Knowledge::Files(files) => Ok(files
                .list()?
                .iter()
                .all(|file| Some(DateTime::<Utc>::from(file.modified)) < record.started_at)),
            Knowledge::Server(client) => {
                let own = BrowseMemory {
                    author: Some(client.call(&WhoAmI {}).await?.member),
                    since: serde_json::from_value(json!(record.started_at))?,
                    limit: Some(1),
                    ..BrowseMemory::default()
                };
                Ok(client.call(&own).await?.items.is_empty())
            }
        };
        self.ask(has_stored_nothing).await
    }
}

/// Returns nothing if there is nothing to ask.
pub fn request(to_settle: &Parts, reminds: bool) -> String {
    let mut requests = Vec::new();
    if !to_settle.is_empty() {
        requests.push(to_settle.text());
    }
    if to_settle.entries.iter().any(|entry| entry.change.is_some()) {
        requests.push(format!("{OPENING}{SETTLE}"));
    }
    if to_settle.entries.iter().any(|entry| entry.change.is_none()) {
        requests.push(format!("{OPENING}{COMPARE}"));
    }
    if reminds {
        requests.push(format!("{OPENING}{REMEMBER}"));
    }
    if requests.is_empty() { String::new() } else { requests.join("\n") + ANSWER_AGAIN }
}
