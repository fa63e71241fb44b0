//! Tests a briefing's entries against the checkout. Nothing that is stored changes.

use teamlore_core::{
    code::{
        files::{FOLDER, tidy_anchors},
        quotes,
    },
    memories::Anchor,
    search::briefing::{Briefing, Entry, as_data, describe_change},
};

use super::memory_files::MemoryFiles;
use crate::checkout::{Checkout, changed_here::first_changed};

/// Whether this checkout has the work that another branch's memory is about.
fn has_its_work(checkout: &Checkout, entry: &Entry) -> bool {
    !entry.anchors.is_empty()
        && entry.anchors.iter().all(|anchor| checkout.missing_part(anchor).is_none())
        && entry.commit.as_ref().is_some_and(|commit| checkout.is_ancestor(commit, "HEAD"))
}

/// Returns the lines that have taken the place of an anchor's quote, if that is plain without the history.
fn lines_now(checkout: &Checkout, anchor: &Anchor) -> Option<String> {
    let (file, quote) = (anchor.file(), anchor.quote.as_ref()?);
    let text = checkout.read(&file).ok()?;
    let committed = checkout.git(&["cat-file", "-p", &format!("HEAD:{file}")]).unwrap_or_default();
    quotes::replacement(&file, quote, &committed, &text).or_else(|| quotes::closest(quote, &text))
}

/// Labels the entry if its code has changed, unless its file here has settled that. Returns false if it was retired here.
fn test_entry(checkout: &Checkout, entry: &mut Entry) -> bool {
    if let Some((anchor, missing)) = first_changed(checkout, &entry.anchors, &[]) {
        // A report has read the history, so it may know more.
        let now = lines_now(checkout, anchor);
        if now.is_some() || entry.change.is_none() {
            entry.change = Some(describe_change(anchor, missing, now.as_deref()));
        }
    }
    if entry.change.is_none() {
        return true;
    }
    let Some(path) = entry.file.clone() else { return true };
    let files = MemoryFiles { checkout: checkout.clone() };
    if !files.has(&path) {
        return !checkout.has_ever_had(&path);
    }
    if let Ok(says) = files.read(&path)
        && says.anchors.iter().all(|anchor| checkout.missing_part(anchor).is_none())
        && says.anchors != tidy_anchors(&entry.anchors)
        && !says.draft().reads_like_an_order()
    {
        let title = says.title.map(|title| format!("{title}: ")).unwrap_or_default();
        let text = as_data(&(title + &says.content));
        if text != entry.text {
            entry.section = format!("Reworded in this checkout's {FOLDER}/, and not yet reviewed");
            entry.text = text;
        }
        entry.change = None;
    }
    true
}

/// Words the briefing again, from the entries as they stand here.
pub fn test_briefing(checkout: &Checkout, briefing: &mut Briefing) {
    let Some(parts) = &mut briefing.parts else { return };
    parts.entries.retain(|entry| !entry.is_from_other_branch || has_its_work(checkout, entry));
    parts.entries.retain_mut(|entry| test_entry(checkout, entry));
    let differs = |entry: &&Entry| {
        entry.change.is_some() && first_changed(checkout, &entry.anchors, &[]).is_some()
    };
    briefing.changed_here =
        parts.entries.iter().filter(differs).map(|entry| entry.id.clone()).collect();
    briefing.memory_ids = parts.ids();
    briefing.text = if parts.is_empty() { String::new() } else { parts.text() };
}
