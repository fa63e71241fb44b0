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
        for (tag, from, to) in steps.iter().map(DiffOp::as_tag_tuple) {
            if tag != DiffTag::Equal {
                changes.removed.extend(old[from].iter().map(|&line| (to.start, line.to_owned())));
                changes.added.extend(to);
            }
        }
        changes
    }

    /// Whether the change is in the very lines that `anchor` quotes, or in the block that it names.
    pub fn are_at(&self, anchor: &Anchor, text: &str) -> bool {
        let mut places = self.added.iter().chain(self.removed.iter().map(|(place, _)| place));
        if let Some(quote) = &anchor.quote {
            let Some([first, last]) = Source::new(&anchor.file(), text).find(quote) else {
                return true;
            };
            return places.any(|&place| first <= place + NEAR_LINES && place <= last + NEAR_LINES);
        }
        let Some(name) = anchor.name().and_then(|name| name.rsplit(['.', ':']).next()) else {
            return false;
        };
        let has_name = |line: &str| {
            line.split(|c: char| !c.is_alphanumeric() && !"_-$".contains(c))
                .any(|word| word == name)
        };
        let lines = Vec::from_iter(text.lines());
        // A block opens at the nearest line above that is indented less. A signature's `)` opens none.
        let is_in_its_block = |&place: &usize| {
            let mut least = usize::MAX;
            let above = lines.iter().take(place + 1).rev();
            above.filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(')')).any(
                |line| {
                    let opens = indentation(line) < least;
                    least = least.min(indentation(line));
                    opens && has_name(line)
                },
            )
        };
        self.removed.iter().any(|(_, line)| has_name(line)) || places.any(is_in_its_block)
    }
}
