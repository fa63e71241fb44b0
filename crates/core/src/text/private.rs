//! What a person put between `<private>` tags, which must not be stored or sent on.

use regex::regex;

/// Follows the spans through the parts of one text, such as a conversation's turns.
#[derive(Clone, Copy, Debug, Default)]
pub struct PrivateSpans {
    depth: usize,
}

impl PrivateSpans {
    pub fn is_open(self) -> bool {
        self.depth > 0
    }

    /// Returns what `text` has outside the spans. A span that is never closed hides all the rest.
    pub fn outside(&mut self, text: &str) -> String {
        let mut kept = String::new();
        let mut from = 0;
        for tag in regex!(r"(?i)<(/\s*)?private(?:\s[^<>]*)?>").captures_iter(text) {
            if !self.is_open() {
                kept += &text[from..tag.get_match().start()];
                kept += "\n\n";
            }
            let closes = tag.get(1).is_some();
            self.depth = if closes { self.depth.saturating_sub(1) } else { self.depth + 1 };
            from = tag.get_match().end();
        }
        if !self.is_open() {
            kept += &text[from..];
        }
        kept
    }
}

pub fn without_private(text: &str) -> String {
    PrivateSpans::default().outside(text)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_span_hides_its_words_however_it_is_written_and_cut(
            opening in r#"<(private|PRIVATE|private reason="pay"|private\nid=1 )>"#,
            closing in "</(private|Private |private\n)>",
            cut in 0..4_usize,
        ) {
            let pieces = ["before ", &opening, "okapi", &closing, " after"];
            let mut spans = PrivateSpans::default();
            let kept = spans.outside(&pieces[..=cut].concat()) + &spans.outside(&pieces[cut + 1..].concat());
            prop_assert_eq!(Vec::from_iter(kept.split_whitespace()), ["before", "after"]);
        }
    }
}
