//! Carries a proposed edit over to a version that its author had not seen.

use std::{ops::Range, time::Instant};

use serde_json::json;
use similar::{Algorithm, DiffOp, DiffTag, capture_diff_slices_deadline};

use super::diff::TIMEOUT;
use crate::{Result, memories::State};

pub struct CarriedOver {
    pub state: State,
    /// Both changed the same words or field. There, the proposal's value stands.
    pub has_overlap: bool,
}

/// A stretch of the base text's words, and the text that an edit puts in its place.
#[derive(PartialEq)]
struct Replacement {
    words: Range<usize>,
    text: String,
}

/// Returns what turns the words of `base` into those of `edited`.
fn replacements(base: &[&str], edited: &[&str]) -> Vec<Replacement> {
    // Past the deadline the stretches get longer, so the worst outcome is a needless overlap.
    let deadline = Some(Instant::now() + TIMEOUT);
    let steps = capture_diff_slices_deadline(Algorithm::Myers, base, edited, deadline);
    let changed = steps.iter().map(DiffOp::as_tag_tuple).filter(|(tag, ..)| *tag != DiffTag::Equal);
    changed.map(|(_, old, new)| Replacement { words: old, text: edited[new].concat() }).collect()
}

/// Merges word by word, since a memory is often one line. Returns `None` if the edits overlap.
fn merge_text(base: &str, current: &str, proposed: &str) -> Option<String> {
    if current == base || current == proposed {
        return Some(proposed.into());
    }
    if proposed == base {
        return Some(current.into());
    }
    let [base, current, proposed] = [base, current, proposed]
        .map(|text| Vec::from_iter(text.split_inclusive(char::is_whitespace)));
    let mut edits = replacements(&base, &current);
    edits.extend(replacements(&base, &proposed));
    edits.sort_by_key(|edit| (edit.words.start, edit.words.end));
    // An edit that both sides made counts once.
    edits.dedup();
    // Edits that merely touch count as overlapping too.
    if edits.array_windows().any(|[edit, next]| next.words.start <= edit.words.end) {
        return None;
    }
    let mut merged = String::new();
    let mut next_word = 0;
    for edit in edits {
        merged += &base[next_word..edit.words.start].concat();
        merged += &edit.text;
        next_word = edit.words.end;
    }
    Some(merged + &base[next_word..].concat())
}

/// Applies to `current` what `proposed` changes in `base`.
pub fn carry_over(base: &State, current: &State, proposed: &State) -> Result<CarriedOver> {
    let text = merge_text(&base.content, &current.content, &proposed.content);
    let mut has_overlap = text.is_none();
    // The other fields are compared as JSON, so that one loop covers them all.
    let base = json!(base);
    let mut merged = json!(current);
    for (name, value) in json!(proposed).as_object().into_iter().flatten() {
        if name != "content" && *value != base[name] {
            has_overlap |= merged[name] != base[name] && merged[name] != *value;
            merged[name] = value.clone();
        }
    }
    merged["content"] = text.unwrap_or_else(|| proposed.content.clone()).into();
    Ok(CarriedOver { state: serde_json::from_value(merged)?, has_overlap })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::memories::Remember;

    fn state(content: &str, importance: i16) -> State {
        State { content: content.into(), importance, ..Remember::default().draft() }
    }

    #[test]
    fn edits_to_other_words_and_fields_are_both_kept() {
        let base = state("Retry three times, and wait a minute.\nLog it.", 5);
        let current = state("Retry five times, and wait a minute.\nLog it.", 7);
        let carried =
            carry_over(&base, &current, &state("Retry three times, and wait an hour.\nLog it.", 5))
                .unwrap();
        assert_eq!(carried.state, state("Retry five times, and wait an hour.\nLog it.", 7));
        assert!(!carried.has_overlap);

        for proposed in
            [state("Retry ten times, and wait a minute.\nLog it.", 5), state(&base.content, 9)]
        {
            assert!(carry_over(&base, &current, &proposed).unwrap().has_overlap);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_edit_on_one_side_only_comes_through_unchanged(base in "[ab é\r\n]{0,30}", edited in "[ab é\r\n]{0,30}") {
            prop_assert_eq!(merge_text(&base, &base, &edited), Some(edited.clone()));
            prop_assert_eq!(merge_text(&base, &edited, &base), Some(edited));
        }
    }
}
