//! `warn_on`: a regular expression for a line that repeats the mistake which a memory is about.

use regex::bytes::Regex;
use serde::Serialize;

use super::{anchors::Anchored, source::Source};
use crate::{
    id::MemoryId,
    memories::{Anchor, Status, compile_warn_on},
    text::paths::{self, Paths},
};

/// Of one project, the oldest first. More would slow every edit.
pub const MAX_PATTERNS: usize = 200;
/// A longer line is generated.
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
    regex: Regex,
    /// The memory's folders and globs. With none, it applies to all code.
    scopes: Vec<String>,
}

/// Compiled once, and tried on many files.
pub struct Patterns(Vec<Pattern>);

impl Pattern {
    fn new(id: &MemoryId, warn_on: &str, anchors: &[Anchor]) -> Option<Self> {
        let scopes =
            anchors.iter().map(|anchor| anchor.path.clone()).filter(|path| paths::is_scope(path));
        Some(Self {
            id: id.clone(),
            regex: compile_warn_on(warn_on).ok()?,
            scopes: scopes.collect(),
        })
    }

    fn applies_to(&self, path: &str, covered: &Paths) -> bool {
        // Prose that speaks of a mistake does not make it, unless the memory is about such files.
        let is_prose = [".md", ".mdx", ".rst"].iter().any(|ending| path.ends_with(ending));
        let covers =
            |scope: &String| covered.cover(scope).is_some() && !(is_prose && scope.ends_with('/'));
        if self.scopes.is_empty() { !is_prose } else { self.scopes.iter().any(covers) }
    }
}

impl Patterns {
    /// Only confirmed memories warn.
    pub fn of(memories: &[Anchored]) -> Self {
        let confirmed = memories.iter().filter(|memory| memory.status == Status::Confirmed);
        let patterns =
            confirmed.filter_map(|it| Pattern::new(&it.id, it.warn_on.as_ref()?, &it.anchors));
        Self(patterns.take(MAX_PATTERNS).collect())
    }

    /// For trying a pattern before it is stored.
    pub fn one(warn_on: &str, anchors: &[Anchor]) -> Self {
        Self(Vec::from_iter(Pattern::new(&MemoryId::derived_from(""), warn_on, anchors)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply_to(&self, path: &str) -> bool {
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
        let covered = Paths::new(&[path.to_owned()]);
        let mut repeats = Vec::new();
        for pattern in self
            .0
            .iter()
            .filter(|it| !path.starts_with(".teamlore/") && it.applies_to(path, &covered))
        {
            for (index, line) in text.lines().enumerate() {
                if line.len() <= MAX_LINE_BYTES
                    && pattern.regex.is_match(line.as_bytes())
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
            let code = Vec::from_iter(Source::new(path, text).code_lines());
            let is_about_comments = |id: &MemoryId| {
                self.0.iter().any(|it| {
                    it.id == *id
                        && ["#", "//", "@ts-"].iter().any(|mark| it.regex.as_str().contains(mark))
                })
            };
            repeats.retain(|repeat| {
                code.binary_search(&(repeat.line - 1)).is_ok() || is_about_comments(&repeat.id)
            });
        }
        repeats
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
}
