//! Words how a memory's code has changed, so that a reader can judge whether it still holds.

use itertools::Itertools;

use super::as_data;
use crate::{
    memories::{Anchor, Missing},
    text::{injection::reads_like_an_order, secrets, shorten},
};

const LINES_CHARS: usize = 160;

/// Returns the lines of `text` that `other` lacks, as one short line.
fn lines_only_in(text: &str, other: &str) -> String {
    let is_shared = |line: &&str| other.lines().any(|theirs| theirs.trim() == *line);
    let own =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !is_shared(line)).join(" ");
    shorten(&secrets::mask(&own), LINES_CHARS)
}

/// `now` are the lines that took the place of its quote, if any did.
pub fn describe_change(anchor: &Anchor, missing: Missing, now: Option<&str>) -> String {
    let mut text = missing.in_words(&anchor.path);
    if let (Missing::Quote, Some(quote)) = (missing, &anchor.quote) {
        // Nobody has reviewed the code as a memory.
        let now = now.filter(|now| !reads_like_an_order(now)).unwrap_or_default();
        for (label, lines) in
            [("Was", lines_only_in(quote, now)), ("Now", lines_only_in(now, quote))]
        {
            if !lines.is_empty() {
                text += &format!("\n{label}: {lines}");
            }
        }
    }
    as_data(&text)
}
