//! Cuts a text at Markdown boundaries into pieces that fit a model's window.

use text_splitter::{ChunkConfig, ChunkSizer, MarkdownSplitter};

use crate::Piece;

/// Keeps a piece readable when its text makes few tokens, as a long unknown word does.
const MAX_BYTES_PER_TOKEN: usize = 8;

/// Far too long for any window. Counting exactly beyond this would make long texts slow to split.
const MAX_COUNTED_TOKENS: usize = 1_024;

/// Measures a text for the splitter, with a function that counts tokens.
struct TokenSizer<F>(F);

impl<F: Fn(&str) -> usize> ChunkSizer for TokenSizer<F> {
    fn size(&self, text: &str) -> usize {
        let at_least = text.len() / MAX_BYTES_PER_TOKEN;
        if at_least > MAX_COUNTED_TOKENS { at_least } else { self.0(text).max(at_least) }
    }
}

pub(crate) fn split(
    title: Option<&str>,
    content: &str,
    window: usize,
    count_tokens: impl Fn(&str) -> usize,
) -> Vec<Piece> {
    let heading = title.unwrap_or_default();
    let room = window.saturating_sub(count_tokens(heading)).max(window / 2);
    let splitter =
        MarkdownSplitter::new(ChunkConfig::new(room).with_sizer(TokenSizer(count_tokens)));
    let piece = |body: &str| Piece { heading: heading.to_owned(), body: body.to_owned() };
    at_long_lines(content).flat_map(|part| splitter.chunks(part)).map(piece).collect()
}

/// Cuts a text only inside its very long lines, at a space if there is one. The splitter reads to the
/// end of a line for each piece, which would take quadratic time.
fn at_long_lines(mut rest: &str) -> impl Iterator<Item = &str> {
    const MAX_LINE_BYTES: usize = 4_096;
    std::iter::from_fn(move || {
        let mut end = 0;
        for line in rest.split_inclusive('\n') {
            if line.len() > MAX_LINE_BYTES {
                let start = &line[..line.floor_char_boundary(MAX_LINE_BYTES)];
                let last_break = start.rfind(". ").or(start.rfind(' '));
                end += last_break.map_or(start.len(), |at| at + 1);
                break;
            }
            end += line.len();
        }
        let part;
        (part, rest) = rest.split_at(end);
        (end > 0).then_some(part)
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::split;

    #[test]
    fn an_endless_line_costs_no_more_for_each_piece_than_a_short_one() {
        let counted = std::cell::Cell::new(0);
        let content = "数据库迁移".repeat(20_000);
        let pieces = split(None, &content, 254, |text| {
            counted.set(counted.get() + 1);
            text.chars().count()
        });
        assert!(super::at_long_lines(&content).all(|part| part.len() <= 4_096));
        assert!(counted.get() < 100 * pieces.len());
        assert_eq!(String::from_iter(pieces.iter().map(|piece| piece.body.as_str())), content);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7411), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn pieces_fit_and_lose_nothing(content in "([a-z数]{1,6}|[ .]|\n|\n\n|\n# |\n- |\n```\n){0,200}") {
            let words = |text: &str| text.split_whitespace().count();
            let pieces = split(Some("Two words"), &content, 12, words);
            prop_assert!(pieces.iter().all(|piece| words(&piece.body) <= 10));
            let kept: String = pieces.iter().flat_map(|piece| piece.body.split_whitespace()).collect();
            prop_assert_eq!(kept, content.split_whitespace().collect::<String>());
        }
    }
}
