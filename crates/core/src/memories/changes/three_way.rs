//! Carries a proposed edit over to a version that its author had not seen.

use serde_json::json;
use similar::TextMerge;

use crate::{Result, memories::State};

pub struct CarriedOver {
    pub state: State,
    /// Both changed the same words or field. There, the proposal's value stands.
    pub has_overlap: bool,
}

/// Merges word by word, since a memory is often one line. Returns `None` if the edits overlap.
fn merge_text(base: &str, current: &str, proposed: &str) -> Option<String> {
    // No stored text holds a NUL, so that can stand in for the text's own line breaks.
    let word_a_line = |text: &str| -> String {
        let words = text.split_inclusive(char::is_whitespace);
        words.map(|word| word.replace('\n', "\0") + "\n").collect()
    };
    let [base, current, proposed] = [base, current, proposed].map(word_a_line);
    let merge = TextMerge::from_lines(base.as_str(), current.as_str(), proposed.as_str());
    (!merge.is_conflicted()).then(|| merge.to_string().replace('\n', "").replace('\0', "\n"))
}

/// Applies to `current` what `proposed` changes in `base`.
pub fn carry_over(base: &State, current: &State, proposed: &State) -> Result<CarriedOver> {
    let text = merge_text(&base.content, &current.content, &proposed.content);
    let mut has_overlap = text.is_none();
    let (base, mut merged) = (json!(base), json!(current));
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
