//! What a person put between `<private>` tags, which must not be stored or sent on.

use std::ops::Range;

use regex::{Regex, regex};

/// Its one group is the slash of a closing tag.
fn tags() -> &'static Regex {
    regex!(r"(?i)<(/\s*)?private(?:\s[^<>]*)?>")
}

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
        for tag in tags().captures_iter(text) {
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

/// Finds the spans of a text that was written to be stored. Such a text may be about the tags, so a
/// tag that is never closed or follows a backtick does not count. Nor does a setting in XML, such
/// as `<private>true</private>`.
pub fn closed_spans(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::<Range<usize>>::new();
    let mut openings = Vec::new();
    for tag in tags().captures_iter(text) {
        let place = tag.get_match().range();
        let closes = tag.get(1).is_some();
        if !closes {
            if !text[..place.start].ends_with('`') {
                openings.push(place);
            }
        } else if let Some(opening) = openings.pop()
            && !matches!(&text[opening.end..place.start], "true" | "false")
        {
            // The spans inside this one become part of it.
            spans.truncate(spans.partition_point(|span| span.start < opening.start));
            spans.push(opening.start..place.end);
        }
    }
    spans
}

/// Removes the spans but for their line breaks, so that the lines after them keep their numbers.
pub fn without_closed_spans(text: &str) -> String {
    let mut kept = String::new();
    let mut from = 0;
    for span in closed_spans(text) {
        kept += &text[from..span.start];
        from = span.end;
        kept.extend(text[span].matches('\n'));
    }
    kept + &text[from..]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::text::secrets::mask;

    #[test]
    fn a_text_about_the_tags_has_no_span() {
        for text in [
            "macOS logs <private> in place of a value, and <private> again.",
            "Write `<private>words</private>`, or `<private>` and then `</private>`.",
            "<repository><private>true</private></repository>",
        ] {
            assert_eq!(mask(text), text);
        }
    }

    #[test]
    fn a_span_inside_another_goes_with_it() {
        let text = "a <private>b <private>c</private>\nd</private> e <private>f</private>";
        assert_eq!(mask(text), "a [redacted] e [redacted]");
        assert_eq!(without_closed_spans(text), "a \n e ");
    }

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
            prop_assert_eq!(mask(&pieces.concat()), "before [redacted] after");
        }
    }
}
