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

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::regex;

pub use crate::text::{front_matter, plain};

/// The first and last line of something, counted from 1.
pub type Lines = [usize; 2];

const NO_BREAK_SPACE: char = '\u{a0}';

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
    let mut text = with_markdown_markers(text);
    let item_starts: Vec<usize> = parser(&text)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::Item)))
        .map(|(_, range)| range.start)
        .collect();
    for start in item_starts {
        let marker = text.len() - text[start..].trim_start().len();
        if text[marker..].starts_with(['*', '+']) {
            text.replace_range(marker..=marker, "-");
        }
    }
    text
}

/// Mends the bullets and no-break spaces that the parser would not take for markup. Code is left alone.
fn with_markdown_markers(text: &str) -> String {
    const SPACES: [char; 3] = [' ', '\t', NO_BREAK_SPACE];
    let marker_and_no_break_space = regex!(r"^(#{1,6}|[-*+]|\d+[.)])\u{a0}");
    let code_blocks: Vec<Range<usize>> = parser(text)
        .into_offset_iter()
        .filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_))))
        .map(|(_, range)| range)
        .collect();
    let is_in_code = |at: usize| {
        let next = code_blocks.partition_point(|block| block.end <= at);
        code_blocks.get(next).is_some_and(|block| block.contains(&at))
    };
    let mut mended = String::with_capacity(text.len());
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let rest = line.trim_start_matches([' ', '\t']);
        let indent = &line[..line.len() - rest.len()];
        if is_in_code(offset + indent.len()) {
            mended += line;
        } else if let Some(item) = rest.strip_prefix(['•', '◦', '▪', '‣', '●'])
            && item.starts_with(SPACES)
        {
            mended += &format!("{indent}- {}", item.trim_start_matches(SPACES));
        } else if marker_and_no_break_space.is_match(rest) {
            mended += &line.replacen(NO_BREAK_SPACE, " ", 1);
        } else {
            mended += line;
        }
        offset += line.len();
    }
    mended
}

/// The line breaks that leave a blank line between `file` and a block that is appended to it.
fn gap_after(file: &str, newline: &str) -> String {
    if file.is_empty() {
        String::new()
    } else if file.ends_with('\n') {
        newline.to_owned()
    } else {
        newline.repeat(2)
    }
}

/// Converts byte offsets in a text to line numbers.
struct LineIndex {
    newlines: Vec<usize>,
}

impl LineIndex {
    fn of(text: &str) -> Self {
        Self { newlines: text.match_indices('\n').map(|(at, _)| at).collect() }
    }

    /// Blank lines at either end of `range` do not count.
    fn lines(&self, text: &str, range: &Range<usize>) -> Lines {
        let piece = &text[range.clone()];
        let start = range.end - piece.trim_start().len();
        let end = range.start + piece.trim_end().len();
        let line_of = |at: usize| self.newlines.partition_point(|&newline| newline < at) + 1;
        [line_of(start), line_of(end.max(start))]
    }
}
