//! Which lines of a file a change has touched.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use super::source::Source;
use crate::memories::Anchor;

/// Past this, a diff is coarser but still right.
const TIMEOUT: Duration = Duration::from_millis(200);
/// A quote is about the lines this near it too.
const NEAR_LINES: usize = 3;

/// Lines are compared without the space around them, and counted from 0 in the new text.
#[derive(Default)]
pub struct LineChanges {
    pub added: Vec<usize>,
    /// Each removed line, with the place where it stood.
    pub removed: Vec<(usize, String)>,
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

impl LineChanges {
    pub fn between(old: &str, new: &str) -> Self {
        let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines().map(str::trim)));
        let steps = capture_diff_slices_deadline(
            Algorithm::Patience,
            &old,
            &new,
            Some(Instant::now() + TIMEOUT),
        );
        let mut changes = Self::default();
        for (tag, old_range, new_range) in steps.iter().map(DiffOp::as_tag_tuple) {
            if tag != DiffTag::Equal {
                changes
                    .removed
                    .extend(old[old_range].iter().map(|&line| (new_range.start, line.to_owned())));
                changes.added.extend(new_range);
            }
        }
        changes
    }

    /// Whether the change is in the very lines that `anchor` quotes, or in the block that it names.
    pub fn touch(&self, anchor: &Anchor, text: &str) -> bool {
        let mut places = self.added.iter().chain(self.removed.iter().map(|(place, _)| place));
        if let Some(quote) = &anchor.quote {
            let Some(quoted) = Source::new(&anchor.file(), text).find(quote) else {
                return true;
            };
            let near = quoted.start().saturating_sub(NEAR_LINES)..=quoted.end() + NEAR_LINES;
            return places.any(|place| near.contains(place));
        }
        // Of `Client.charge`, the last part names the block.
        let Some(name) = anchor.name().and_then(|name| name.rsplit(['.', ':']).next()) else {
            return false;
        };
        let lines = Vec::from_iter(text.lines());
        self.removed.iter().any(|(_, line)| has_word(line, name))
            || places.any(|&place| is_in_block(&lines, place, name))
    }
}

fn has_word(line: &str, wanted: &str) -> bool {
    line.split(|c: char| !c.is_alphanumeric() && !"_-$".contains(c)).any(|word| word == wanted)
}

/// Whether `name` is in the line at `place`, or in one that opens a block around it.
fn is_in_block(lines: &[&str], place: usize, name: &str) -> bool {
    let mut least_indentation = usize::MAX;
    for line in lines.iter().take(place + 1).rev() {
        // A block opens at the nearest line above that is indented less. A signature's `)` opens none.
        if line.trim().is_empty() || line.trim_start().starts_with(')') {
            continue;
        }
        if indentation(line) < least_indentation {
            if has_word(line, name) {
                return true;
            }
            least_indentation = indentation(line);
        }
    }
    false
}
