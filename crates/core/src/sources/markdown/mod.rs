//! Reading the Markdown that teams write, and writing memories back as Markdown.

#[cfg(test)]
mod block_tests;
pub mod blocks;
pub mod headings;
pub mod marked;
pub mod nodes;
mod outline;
mod passages;
pub mod rules_block;
pub mod wording;

use std::{ops::Range, sync::LazyLock};

use crate::text::pattern;
pub use crate::text::{front_matter, plain};
use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;
use regex::regex;

/// The first and last line of something, counted from 1.
pub type Lines = [usize; 2];

static MARKER_AND_NO_BREAK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(#{1,6}|[-*+]|\d+[.)])\u{a0}"));

/// Whether a word is an `@path` that includes another file.
pub fn is_an_include(word: &str) -> bool {
    let include_pattern = regex!(r"^@[\w~./-]*[./][\w./-]*\w$|^@[A-Z]+$");
    word.starts_with('@') && include_pattern.is_match(word)
}

fn parser(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES)
}

/// Every bullet becomes `-`, also the `•` of a word processor, and a no-break space after a marker
/// becomes a plain one. Lines keep their numbers.
pub fn with_dashes(text: &str) -> String {
    let code: Vec<Range<usize>> = (parser(text).into_offset_iter())
        .filter_map(|(event, range)| {
            matches!(event, Event::Start(Tag::CodeBlock(_))).then_some(range)
        })
        .collect();
    let mut typed = String::with_capacity(text.len());
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let rest = line.trim_start_matches([' ', '\t']);
        let at = offset + line.len() - rest.len();
        let is_code =
            code.get(code.partition_point(|it| it.end <= at)).is_some_and(|it| it.contains(&at));
        match rest
            .strip_prefix(['•', '◦', '▪', '‣', '●'])
            .filter(|it| !is_code && it.starts_with([' ', '\t', '\u{a0}']))
        {
            Some(item) => {
                typed += &format!(
                    "{}- {}",
                    &line[..at - offset],
                    item.trim_start_matches([' ', '\t', '\u{a0}'])
                )
            }
            None if !is_code && MARKER_AND_NO_BREAK.is_match(rest) => {
                typed += &line.replacen('\u{a0}', " ", 1)
            }
            None => typed += line,
        }
        offset += line.len();
    }
    let items: Vec<usize> = (parser(&typed).into_offset_iter())
        .filter_map(|(event, range)| {
            matches!(event, Event::Start(Tag::Item)).then_some(range.start)
        })
        .collect();
    for start in items {
        let marker = typed.len() - typed[start..].trim_start().len();
        if typed[marker..].starts_with(['*', '+']) {
            typed.replace_range(marker..=marker, "-");
        }
    }
    typed
}

/// Converts byte offsets in a text to line numbers.
struct LineIndex(Vec<usize>);

impl LineIndex {
    fn of(text: &str) -> Self {
        Self(text.match_indices('\n').map(|(at, _)| at).collect())
    }

    fn lines(&self, text: &str, range: &Range<usize>) -> Lines {
        let piece = &text[range.clone()];
        let start = range.end - piece.trim_start().len();
        let end = range.start + piece.trim_end().len();
        [start, end.max(start)].map(|at| self.0.partition_point(|&newline| newline < at) + 1)
    }
}
