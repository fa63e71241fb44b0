//! Finds where a quote has gone: to another file, or into other lines.

use std::{collections::HashSet, ops::Range};

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use similar::{Algorithm, DiffOp, DiffTag};

use super::source::Source;
use crate::{Error, Result, text::invisible::visible};

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Its words and marks, each between spaces. So a quote that ends in `30` is not found in `300`.
/// Formatters add and drop the comma that ends a list, so that one is left out.
pub fn squeezed(text: &str) -> String {
    let drop_comma = |out: &mut String| {
        if out.ends_with(" ,") {
            out.truncate(out.len() - 2);
        }
    };
    let mut out = String::with_capacity(text.len() * 3 / 2);
    let mut in_word = false;
    for c in visible(text).chars() {
        if c.is_whitespace() {
            in_word = false;
            continue;
        }
        if matches!(c, ')' | ']' | '}') {
            drop_comma(&mut out);
        }
        if !(in_word && is_word(c)) {
            out.push(' ');
        }
        in_word = is_word(c);
        out.push(c);
    }
    drop_comma(&mut out);
    out + " "
}

/// Returns the lines that a change from `old` to `new` put in the place of `quote`. There are none
/// if it deleted the quote, or wrote something unrelated there.
pub fn replacement(path: &str, quote: &str, old: &str, new: &str) -> Option<String> {
    let quoted = Source::new(path, old).find(quote)?;
    let quoted = *quoted.start()..quoted.end() + 1;
    let successors = lines_in_place_of(&quoted, old, new);
    let new_lines = Vec::from_iter(new.lines());
    let hunk = new_lines[*successors.first()?..=*successors.last()?].join("\n");

    let quote_words = word_set(quote);
    let kept_words = word_set(&hunk).intersection(&quote_words).count();
    let is_recognisable = 2 * kept_words >= quote_words.len();
    // The hunk of a larger rewrite holds more than the quote's successor.
    let is_about_as_long = successors.len() <= 2 * quoted.len() + 2;
    if is_about_as_long && is_recognisable { Some(hunk) } else { closest(quote, &hunk) }
}

/// Returns the numbers of the lines of `new` that stand where the `quoted` lines of `old` stood.
fn lines_in_place_of(quoted: &Range<usize>, old: &str, new: &str) -> Vec<usize> {
    let [old, new] = [old, new].map(|text| Vec::from_iter(text.lines().map(str::trim)));
    let hunks = similar::capture_diff_slices(Algorithm::Patience, &old, &new);
    let mut lines = Vec::new();
    for (tag, old_range, new_range) in hunks.iter().map(DiffOp::as_tag_tuple) {
        let shared = old_range.start.max(quoted.start)..old_range.end.min(quoted.end);
        if shared.is_empty() {
            let is_inside_quote = quoted.start < old_range.start && old_range.start < quoted.end;
            if tag == DiffTag::Insert && is_inside_quote {
                lines.extend(new_range);
            }
        } else if old_range.len() == new_range.len() {
            // Lines that were each replaced by one line keep their places.
            lines.extend(shared.map(|line| line - old_range.start + new_range.start));
        } else {
            lines.extend(new_range);
        }
    }
    lines
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word(c)).filter(|word| !word.is_empty())
}

fn word_set(text: &str) -> HashSet<&str> {
    words(text).collect()
}

/// Many quotes, looked for in one pass over each file.
pub struct Quotes {
    squeezed: AhoCorasick,
    /// Squeezing a text is slow, and needless if it has no quote's longest word.
    longest_words: AhoCorasick,
}

impl Quotes {
    pub fn new<'a>(quotes: impl Iterator<Item = &'a str>) -> Result<Self> {
        let quotes = Vec::from_iter(quotes.map(squeezed));
        let longest_words = quotes.iter().map(|quote| words(quote).max_by_key(|word| word.len()));
        let longest_words = AhoCorasick::new(longest_words.map(Option::unwrap_or_default));
        let squeezed =
            AhoCorasick::builder().kind(Some(AhoCorasickKind::ContiguousNFA)).build(&quotes);
        Ok(Self {
            squeezed: squeezed.map_err(Error::internal)?,
            longest_words: longest_words.map_err(Error::internal)?,
        })
    }

    /// Returns the index of each quote that the text holds, in the order that `new` was given them.
    pub fn in_text(&self, text: &str) -> HashSet<usize> {
        if !self.longest_words.is_match(text) {
            return HashSet::new();
        }
        self.squeezed
            .find_overlapping_iter(&squeezed(text))
            .map(|found| found.pattern().as_usize())
            .collect()
    }
}

struct WordCounts {
    /// The words of a line that the quote has too.
    shared: usize,
    all: usize,
}

/// The lines of `file` that are most like a quote which it no longer holds, if any are close.
pub fn closest(quote: &str, file: &str) -> Option<String> {
    const MIN_LIKENESS: f32 = 0.6;
    const COMPARED_IN_FULL: usize = 8;
    let wanted = word_set(quote);
    let quote_words = words(quote).count();
    let lines = Vec::from_iter(file.lines());
    let counts = Vec::from_iter(lines.iter().map(|line| WordCounts {
        shared: words(line).filter(|word| wanted.contains(word)).count(),
        all: words(line).count(),
    }));

    // Each run of as many lines as the quote has gets a likeness from 0 to 1.
    let height = quote.trim().lines().count().clamp(1, lines.len().max(1));
    let mut alike = Vec::new();
    for (start, window) in counts.windows(height).enumerate() {
        let shared: usize = window.iter().map(|line| line.shared).sum();
        let all: usize = window.iter().map(|line| line.all).sum();
        let likeness = 2.0 * shared.min(quote_words) as f32 / (quote_words + all).max(1) as f32;
        if likeness >= MIN_LIKENESS {
            alike.push((start, likeness));
        }
    }
    alike.sort_by(|(_, a), (_, b)| b.total_cmp(a));

    // The counts include repeated words, so the best few are then compared by their different words.
    // `max_by_key` takes the last of equals, which `rev` makes the most alike.
    let best = alike.iter().take(COMPARED_IN_FULL);
    let texts = best.map(|&(start, _)| lines[start..start + height].join("\n"));
    texts.rev().max_by_key(|text| word_set(text).intersection(&wanted).count())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_replacement_is_the_hunk_and_never_a_lookalike_elsewhere() {
        let old = "fn read() {\n    let timeout = 30;\n}\nfn write() {\n    let timeout = 31;\n}";
        let quote = "let timeout = 30;";
        let changed = old.replace("30", "settings.timeout");
        assert_eq!(
            replacement("a.rs", quote, old, &changed).unwrap(),
            "    let timeout = settings.timeout;"
        );
        assert_eq!(
            replacement("a.rs", quote, old, &old.replace("    let timeout = 30;\n", "")),
            None
        );
        assert_eq!(replacement("a.rs", quote, old, &old.replace(quote, "wait_forever();")), None);
    }

    fn holds(quote: &str, file: &str) -> bool {
        !Quotes::new([quote].into_iter()).unwrap().in_text(file).is_empty()
    }

    #[test]
    fn a_longer_number_or_name_is_a_change() {
        assert!(!holds("timeout = 30", "timeout = 300") && !holds("retry()", "no_retry()"));
        assert_eq!(
            closest("let timeout = 30; // seconds", "fn a() {\n  let timeout = 60; // seconds\n}")
                .unwrap(),
            "  let timeout = 60; // seconds"
        );
        assert_eq!(closest("let timeout = 30;", "fn a() {}"), None);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn whitespace_never_matters_and_a_changed_word_always_does(tokens in prop::collection::vec(("[a-cé]{1,3}[(),=]", "[ \t\r\n]{0,3}"), 1..9), at: prop::sample::Index) {
            let quote: String = tokens.iter().map(|(token, _)| token.as_str()).collect();
            let file = |tokens: &[(String, String)]| String::from_iter(tokens.iter().map(|(token, gap)| format!("{gap}{token}")));
            prop_assert!(holds(&quote, &file(&tokens)));
            let mut changed = tokens.clone();
            at.get_mut(&mut changed).0.insert(0, 'x');
            prop_assert!(!holds(&quote, &file(&changed)));
        }
    }
}
