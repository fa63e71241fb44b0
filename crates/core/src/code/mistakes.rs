//! `warn_on`: a regular expression for a line that repeats the mistake which a memory is about.

use std::sync::OnceLock;

use regex::bytes::Regex;
use regex_syntax::{ParserBuilder, hir::literal::Extractor};
use serde::Serialize;

use super::{anchors::Anchored, source::Source};
use crate::{
    id::MemoryId,
    memories::{Anchor, Status, compile_warn_on},
    text::paths::{self, Paths},
};

/// A longer line is taken to be generated, and is not tried.
const MAX_LINE_BYTES: usize = 2_000;

/// A line that repeats a mistake.
#[derive(Clone, Debug, Serialize)]
pub struct Repeat {
    pub id: MemoryId,
    pub path: String,
    /// Counted from 1.
    pub line: usize,
}

struct Pattern {
    id: MemoryId,
    warn_on: String,
    /// From [`starts_of_matches`].
    starts: OnceLock<Vec<String>>,
    /// Compiling takes far longer than matching, and most patterns never need it.
    regex: OnceLock<Option<Regex>>,
    /// The memory's folders and globs. With none, it applies to all code.
    scopes: Vec<String>,
}

/// Compiled once, and tried on many files.
pub struct Patterns(Vec<Pattern>);

/// Returns texts of which every match starts with one. That is the empty text if it may start with anything.
pub fn starts_of_matches(warn_on: &str) -> Vec<String> {
    const MAX_STARTS: usize = 32;
    let known = || -> Option<Vec<String>> {
        let parsed = ParserBuilder::new().unicode(false).utf8(false).build().parse(warn_on).ok()?;
        let starts = Extractor::new().limit_total(MAX_STARTS).extract(&parsed);
        let starts = starts.literals()?.iter();
        starts.map(|start| String::from_utf8(start.as_bytes().into()).ok()).collect()
    };
    known().unwrap_or_else(|| vec![String::new()])
}

impl Pattern {
    fn new(id: &MemoryId, warn_on: &str, anchors: &[Anchor]) -> Self {
        let scopes =
            anchors.iter().map(|anchor| anchor.path.clone()).filter(|path| paths::is_scope(path));
        Self {
            id: id.clone(),
            warn_on: warn_on.into(),
            starts: OnceLock::new(),
            regex: OnceLock::new(),
            scopes: scopes.collect(),
        }
    }

    /// Returns `None` if nothing in `text` can match.
    fn regex_for(&self, text: &str) -> Option<&Regex> {
        let starts = self.starts.get_or_init(|| starts_of_matches(&self.warn_on));
        if !starts.iter().any(|start| text.contains(start)) {
            return None;
        }
        self.regex.get_or_init(|| compile_warn_on(&self.warn_on).ok()).as_ref()
    }

    fn applies_to(&self, path: &str, covered: &Paths) -> bool {
        // Prose that speaks of a mistake does not make it, unless the memory is about such files.
        let is_prose = [".md", ".mdx", ".rst"].iter().any(|ending| path.ends_with(ending));
        if self.scopes.is_empty() {
            return !is_prose;
        }
        self.scopes.iter().any(|scope| {
            let is_folder = scope.ends_with('/');
            covered.cover(scope).is_some() && !(is_prose && is_folder)
        })
    }

    fn is_about_comments(&self) -> bool {
        ["#", "//", "@ts-"].iter().any(|mark| self.warn_on.contains(mark))
    }
}

impl Patterns {
    /// Only confirmed memories warn.
    pub fn of(memories: &[Anchored]) -> Self {
        let confirmed = memories.iter().filter(|memory| memory.status == Status::Confirmed);
        let patterns = confirmed.filter_map(|memory| {
            Some(Pattern::new(&memory.id, memory.warn_on.as_ref()?, &memory.anchors))
        });
        Self(patterns.collect())
    }

    /// For trying a pattern before it is stored.
    pub fn one(warn_on: &str, anchors: &[Anchor]) -> Self {
        Self(vec![Pattern::new(&MemoryId::derived_from(""), warn_on, anchors)])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn any_applies_to(&self, path: &str) -> bool {
        let covered = Paths::new(&[path.to_owned()]);
        self.0.iter().any(|pattern| pattern.applies_to(path, &covered))
    }

    /// Returns the lines of a file's `text` that repeat a mistake. `is_new` says which lines to try, by place and text.
    pub fn repeats(
        &self,
        path: &str,
        text: &str,
        is_new: impl Fn(usize, &str) -> bool,
    ) -> Vec<Repeat> {
        if path.starts_with(".teamlore/") {
            return Vec::new();
        }
        let covered = Paths::new(&[path.to_owned()]);
        let mut repeats = Vec::new();
        for pattern in self.0.iter().filter(|pattern| pattern.applies_to(path, &covered)) {
            let Some(regex) = pattern.regex_for(text) else { continue };
            for (index, line) in text.lines().enumerate() {
                if line.len() <= MAX_LINE_BYTES
                    && regex.is_match(line.as_bytes())
                    && is_new(index, line)
                {
                    repeats.push(Repeat {
                        id: pattern.id.clone(),
                        path: path.into(),
                        line: index + 1,
                    });
                }
            }
        }
        if !repeats.is_empty() {
            // A comment may well name the mistake, unless the mistake is a comment, such as `# noqa`.
            let code_lines = Vec::from_iter(Source::new(path, text).code_lines());
            repeats.retain(|repeat| {
                let is_code = code_lines.binary_search(&(repeat.line - 1)).is_ok();
                is_code
                    || self
                        .0
                        .iter()
                        .any(|pattern| pattern.id == repeat.id && pattern.is_about_comments())
            });
        }
        repeats
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_pattern_is_tried_on_new_code_under_its_folders_and_globs() {
        let text = "open(old)\n# never open(path)\nopen(new)\n";
        let lines = |anchor: &str, path: &str| {
            let patterns =
                Patterns::one(r"\bopen\(\w+\)", &[Anchor { path: anchor.into(), quote: None }]);
            Vec::from_iter(
                patterns
                    .repeats(path, text, |_, line| !line.contains("old"))
                    .iter()
                    .map(|it| it.line),
            )
        };
        assert_eq!(lines("src/a.py#read", "tools/b.py"), [3]);
        assert_eq!(lines("src/", "src/b.py"), [3]);
        assert!(
            lines("src/", "tools/b.py").is_empty() && lines("src/a.py", "README.md").is_empty()
        );
    }

    #[test]
    fn a_pattern_that_is_invalid_huge_or_matches_every_line_is_refused() {
        for (pattern, cause) in
            [("(?=a)", "look-around"), ("(a{500}){500}", "size limit"), ("a*", "every line")]
        {
            let error = compile_warn_on(pattern).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_match_is_skipped_to_save_compiling(
            warn_on in r"(\(\?i\))?\^?([abé]|\\b|\[ab\]|\(a\|b\)|\.|[ab][*?+]|\|){1,6}",
            line in "[abABé ]{0,8}",
        ) {
            let is_match = compile_warn_on(&warn_on).is_ok_and(|it| it.is_match(line.as_bytes()));
            let pattern = Pattern::new(&MemoryId::derived_from(""), &warn_on, &[]);
            prop_assert!(!is_match || pattern.regex_for(&line).is_some());
        }
    }
}
