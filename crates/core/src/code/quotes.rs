//! Finds where a quote has gone: to another file, or into other lines.

use std::collections::HashSet;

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
    let [first, last] = Source::new(path, old).find(quote)?;
    let quoted = first..last + 1;
    let new_lines = Vec::from_iter(new.lines());
    let [before, after] = [old, new].map(|text| Vec::from_iter(text.lines().map(str::trim)));
    let hunks = similar::capture_diff_slices(Algorithm::Patience, &before, &after);
    let mut taken = Vec::new();
    for (tag, from, to) in hunks.iter().map(DiffOp::as_tag_tuple) {
        let shared = from.start.max(quoted.start)..from.end.min(quoted.end);
        match tag {
            DiffTag::Insert if quoted.start < from.start && from.start < quoted.end => {
                taken.extend(to)
            }
            _ if shared.is_empty() => {}
            // Lines that were each replaced by one line keep their places.
            _ if from.len() == to.len() => {
                taken.extend(shared.map(|line| line - from.start + to.start))
            }
            _ => taken.extend(to),
        }
    }
    let hunk = new_lines[*taken.first()?..=*taken.last()?].join("\n");
    let (words_now, words_then) =
        (HashSet::<&str>::from_iter(words(&hunk)), HashSet::from_iter(words(quote)));
    let is_recognisable = 2 * words_now.intersection(&words_then).count() >= words_then.len();
    // The hunk of a larger rewrite holds more than the quote's successor.
    if taken.len() <= 2 * quoted.len() + 2 && is_recognisable {
        Some(hunk)
    } else {
        closest(quote, &hunk)
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_word(c)).filter(|word| !word.is_empty())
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

    /// Which of them, by their places, a text holds.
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

/// The lines of `file` that are most like a quote which it no longer holds, if any are close.
pub fn closest(quote: &str, file: &str) -> Option<String> {
    const ALIKE: f32 = 0.6;
    let wanted = HashSet::<&str>::from_iter(words(quote));
    let lines = Vec::from_iter(file.lines());
    let counts =
        Vec::from_iter(lines.iter().map(|line| {
            (words(line).filter(|it| wanted.contains(it)).count(), words(line).count())
        }));
    let height = quote.trim().lines().count().clamp(1, lines.len().max(1));
    let size = words(quote).count();
    let likeness = |window: &[(usize, usize)]| {
        let (shared, all) =
            window.iter().fold((0, 0), |sum, line| (sum.0 + line.0, sum.1 + line.1));
        2.0 * shared.min(size) as f32 / (size + all).max(1) as f32
    };
    // The count passes over repeated words, so the best few are then compared in full.
    let mut best =
        Vec::from_iter(counts.windows(height).map(likeness).enumerate().filter(|it| it.1 >= ALIKE));
    best.sort_by(|a, b| b.1.total_cmp(&a.1));
    let texts = best.iter().take(8).map(|&(at, _)| lines[at..at + height].join("\n"));
    texts
        .rev()
        .max_by_key(|text| HashSet::<&str>::from_iter(words(text)).intersection(&wanted).count())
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
